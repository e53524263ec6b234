-- What exists before capture begins, and so arrives as snapshot rows.

-- Ordinary values. The value cases have extremes, which make some columns unfit for a client's own types.
USE cases;
CREATE TABLE ordinary (
  id BIGINT UNSIGNED PRIMARY KEY, flag BOOL, small SMALLINT, price DECIMAL(38,10), ratio FLOAT, day DATE, clock TIME,
  fine_clock TIME(6), at DATETIME, at_ms DATETIME(3), at_us DATETIME(6), stamp TIMESTAMP(6) NULL, name VARCHAR(20), doc JSON
);
INSERT INTO ordinary VALUES
  (1, TRUE, -32768, -1234567890123456789012345678.0123456789, 1e-10, '1000-01-01', '00:00:00', '23:59:59.999999',
   '1000-01-01 00:00:00', '1969-12-31 23:59:59.999', '1582-10-10 01:02:03.000004', '1970-01-01 00:00:01.000001', ' a ', '{"k": [1]}'),
  (2, FALSE, 1, 0.5, 1e10, '9999-12-31', '23:59:59', '00:00:00.5',
   '9999-12-31 23:59:59', '2024-02-29 12:00:00', '9999-12-31 23:59:59.999999', '2038-01-19 03:14:07.999999', 'null', '"text"');
CREATE TABLE keyless (n INT, s VARCHAR(5));
INSERT INTO keyless VALUES (1, 'twin'), (1, 'twin'), (2, NULL);

-- The examples' database. Its tables have columns of the same name, with equal values and with other types.
USE shop;
CREATE TABLE orders (id BIGINT PRIMARY KEY, status ENUM('new', 'paid', 'sent') NOT NULL, total DECIMAL(10,2), placed DATETIME);
CREATE TABLE customers (id BIGINT PRIMARY KEY, status VARCHAR(10));
CREATE TABLE products (id VARCHAR(10) PRIMARY KEY, total JSON, placed POINT);
INSERT INTO orders VALUES (1, 'new', 10.10, '2026-01-01 10:00:01'), (2, 'new', 20.20, '2026-01-02 10:00:02'), (3, 'paid', 30.30, '2026-01-03 10:00:03');

-- What a stock reader must not take for a row.
USE odd;
CREATE TABLE partial (id INT PRIMARY KEY, a INT, b INT DEFAULT 5);
CREATE TABLE large (id INT PRIMARY KEY, body LONGTEXT);
CREATE TABLE orders LIKE shop.orders;
CREATE TABLE sound (id INT PRIMARY KEY);
