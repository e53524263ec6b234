-- What the value cases lack: every type with and without NULL, the ways of partitioning, and key changes.
CREATE TABLE types (
  id INT PRIMARY KEY, t TINYINT, tu TINYINT UNSIGNED, s SMALLINT, su SMALLINT UNSIGNED, m MEDIUMINT, mu MEDIUMINT UNSIGNED, iu INT UNSIGNED, b BIGINT, bu BIGINT UNSIGNED,
  de DECIMAL(8,3), du DECIMAL(4,0) UNSIGNED, f FLOAT, d DOUBLE, b1 BIT(1), b9 BIT(9), y YEAR, da DATE, ti TIME(2), dt DATETIME(3), ts TIMESTAMP(4) NULL,
  c CHAR(4), v VARCHAR(40), tt TINYTEXT, tx TEXT, mt MEDIUMTEXT, lt LONGTEXT, bi BINARY(4), vb VARBINARY(4), tb TINYBLOB, bl BLOB, lb LONGBLOB,
  e ENUM('a', 'b'), se SET('a', 'b'), j JSON, g GEOMETRY, p POINT, gc GEOMETRYCOLLECTION
);
SET time_zone = '+00:00';
INSERT INTO types (id) VALUES (1);
INSERT INTO types VALUES (2, -1, 127, -1, 32767, -1, 8388607, 2147483647, -1, 9223372036854775807, -1.5, 7, 1, -0.001, 1, 258, 2027, '2027-01-04', '-01:02:03.04',
  '2027-01-04 05:06:07.089', '2027-07-04 01:00:00.5', 'é', CONCAT('"\\/<&>😀', CHAR(0, 8, 9, 10, 12, 13, 31, 127 USING utf8mb4), '\\b\\u0008'), 'a', 'b', 'c', 'd', 0x0100, 0x0100, 0xFF, 0x80, 0x08,
  'b', 'a,b', '{"a": [1, 2.5, "é\\n", null]}', POINT(1, 2), POINT(3, 4), GEOMETRYCOLLECTION(POINT(1, 2)));
UPDATE types SET tu = 128, su = 32768, mu = 8388608, iu = 2147483648, bu = 9223372036854775808, e = 'a', se = NULL, j = NULL, f = 1e7 WHERE id = 2;
UPDATE types SET v = 'was null' WHERE id = 1;
-- New York's clocks show both as 01:30.
UPDATE types SET ts = '2026-11-01 05:30:00' WHERE id = 2;
UPDATE types SET ts = '2026-11-01 06:30:00' WHERE id = 2;
DELETE FROM types WHERE id = 2;

CREATE TABLE floats (id INT PRIMARY KEY, f FLOAT, d DOUBLE);
INSERT INTO floats WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 400)
  SELECT i, (RAND(1) - 0.5) * POW(10, i % 26 - 7), (RAND(2) - 0.5) * POW(10, i % 26 - 7) FROM n;
INSERT INTO floats VALUES (1001, 0, -0e0), (1002, 9999999, 9999999.5), (1003, 0.00099, 1e-4), (1004, 1e10, 1e22), (1005, 1e-45, 1e100), (1006, 123456789, 2e23);

CREATE TABLE decimals (a DECIMAL(6,2) PRIMARY KEY, b DECIMAL(20,9), c DECIMAL(30,11), d DECIMAL(3,1), e DECIMAL(4,4));
INSERT INTO decimals VALUES (0, 0, 0, 0, 0), (700, 7, -7, 7, 0.7), (-0.5, 0.5, 0.5, 0.5, 0.0005), (1.01, 1e-9, 1e-10, -1, -0.05);

CREATE TABLE composite (a VARCHAR(9), b INT, c ENUM('x', 'y'), d BINARY(3), e TIMESTAMP, f DOUBLE, v INT, PRIMARY KEY (f, e, d, c, b, a));
INSERT INTO composite VALUES ('😀', 1, 'x', 0xFF, '2027-01-01', 1, 0), ('数据', 2, 'y', 0x01, '2027-06-01', 1e9, 0), ('', -3, 'y', 0x0102, '2001-01-01', 0.5, 0);
UPDATE composite SET b = b + 10, v = 1;
UPDATE composite SET c = 'x' WHERE c = 'y';
DELETE FROM composite;

CREATE TABLE by_columns (id INT PRIMARY KEY, region VARCHAR(20), n INT);
INSERT INTO by_columns VALUES (1, 'north', 1), (2, 'south', 2), (3, NULL, 3), (4, 'polygenelubricants', NULL), (5, 'east', 77);
UPDATE by_columns SET id = id + 100;
CREATE TABLE by_table (id INT PRIMARY KEY);
INSERT INTO by_table VALUES (1), (2), (3);
CREATE TABLE unmatched (id INT PRIMARY KEY);
INSERT INTO unmatched VALUES (1), (2), (3);
CREATE TABLE keyless (a INT, b INT);
INSERT INTO keyless VALUES (1, 1), (1, 1), (2, 2);
UPDATE keyless SET b = 3;

CREATE TABLE widths (id INT PRIMARY KEY, flag BOOL, z INT(5) ZEROFILL, f FLOAT(7,2));
INSERT INTO widths VALUES (1, TRUE, 42, 1.25);

CREATE TABLE partial (id INT PRIMARY KEY, n INT DEFAULT 5, body TEXT);
SET binlog_row_image = NOBLOB;
INSERT INTO partial VALUES (1, 1, 'kept');
UPDATE partial SET n = 2;
UPDATE partial SET body = 'changed';
DELETE FROM partial;
SET binlog_row_image = MINIMAL;
INSERT INTO partial (id) VALUES (2);
UPDATE partial SET id = 3;
DELETE FROM partial;
CREATE TABLE updated_minimally (id INT PRIMARY KEY, n INT);
INSERT INTO updated_minimally VALUES (1, 1);
UPDATE updated_minimally SET n = 2;
