-- What happens once the first snapshots are done.

USE cases;
INSERT INTO ordinary (id) VALUES (3), (4), (18446744073709551615);
UPDATE ordinary SET flag = TRUE, price = 7, day = '2024-02-29', clock = '12:00:00', at = '2024-02-29 12:00:00', name = '' WHERE id > 2;
UPDATE ordinary SET price = NULL, name = NULL WHERE id = 3;
UPDATE ordinary SET id = 5, small = 5 WHERE id = 2;
UPDATE ordinary SET small = 6 WHERE id = 5;
DELETE FROM ordinary WHERE id = 4;
INSERT INTO keyless VALUES (1, 'twin');
UPDATE keyless SET s = 'one' WHERE n = 1 LIMIT 1;
DELETE FROM keyless WHERE n = 2;

USE shop;
INSERT INTO orders VALUES (4, 'new', 40.40, '2026-01-04 10:00:04'), (5, 'new', 50.50, '2026-01-05 10:00:05'), (6, 'new', NULL, NULL);
UPDATE orders SET status = 'paid' WHERE id IN (1, 4);
UPDATE orders SET id = 7 WHERE id = 2;
INSERT INTO customers VALUES (1, 'new'), (3, 'paid'), (8, 'gold');
INSERT INTO products VALUES ('kettle', '{"stock": 3}', POINT(1, 2));
DELETE FROM customers WHERE id = 3;

USE odd;
SET binlog_rows_query_log_events = ON;
INSERT INTO sound VALUES (1);
INSERT INTO large VALUES (1, REPEAT('x', 1500000));
SET binlog_row_image = MINIMAL;
INSERT INTO partial (id, a) VALUES (1, 1);
UPDATE partial SET a = NULL;
DELETE FROM partial;
INSERT INTO orders (id) VALUES (1);
SET binlog_row_image = FULL;
INSERT INTO sound VALUES (2);

-- Notices of each kind that SQL can cause.
USE ddl;
CREATE TABLE parent (id INT PRIMARY KEY, note TEXT, day DATE);
CREATE TABLE child (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE);
INSERT INTO parent VALUES (1, 'a', NULL);
DELETE FROM parent;
ALTER TABLE parent CHANGE note remark TEXT, ADD tax DECIMAL(4,2) NOT NULL DEFAULT 0.2, ADD later INT, ADD twice INT AS (id * 2), MODIFY day DATETIME;
TRUNCATE child;
RENAME TABLE child TO kid;
DROP TABLE kid;
ALTER DATABASE ddl CHARSET latin1;
