-- One table of a database's topic, in the format canal-json.

-- A snapshot can repeat a row, and an update can come for a row not yet seen.
-- With this setting and the primary key, Flink lets the last change of each key win.
SET 'table.exec.source.cdc-events-duplicate' = 'true';

CREATE TABLE orders (
  id BIGINT,
  status STRING,
  total DECIMAL(10, 2),
  placed TIMESTAMP(0),
  PRIMARY KEY (id) NOT ENFORCED
) WITH (
  'connector' = 'kafka',
  'topic' = 'cdc.shop',
  'properties.bootstrap.servers' = 'localhost:9092',
  'properties.isolation.level' = 'read_committed',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'canal-json',
  'canal-json.table.include' = 'orders'
);

SELECT status, COUNT(*) AS orders, SUM(total) AS total, MAX(placed) AS latest FROM orders GROUP BY status;
