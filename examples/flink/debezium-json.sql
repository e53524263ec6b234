-- A table in the format debezium-json. Flink's reader of it cannot pick a table, so capture gives this one a topic:
--   tidemark capture --format debezium-json --debezium decimal.handling.mode=string --shards shop.orders=orders.orders

-- A snapshot can repeat a row, and an update can come for a row not yet seen.
-- With this setting and the primary key, Flink lets the last change of each key win.
SET 'table.exec.source.cdc-events-duplicate' = 'true';
-- A DATETIME comes as milliseconds, counted as if it were in UTC.
SET 'table.local-time-zone' = 'UTC';

CREATE TABLE orders (
  id BIGINT,
  status STRING,
  total DECIMAL(10, 2),
  placed BIGINT,
  PRIMARY KEY (id) NOT ENFORCED
) WITH (
  'connector' = 'kafka',
  'topic' = 'cdc.orders',
  'properties.bootstrap.servers' = 'localhost:9092',
  'properties.isolation.level' = 'read_committed',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'debezium-json',
  'debezium-json.timestamp-format.standard' = 'ISO-8601'
);

SELECT status, COUNT(*) AS orders, SUM(total) AS total, CAST(TO_TIMESTAMP_LTZ(MAX(placed), 3) AS TIMESTAMP(0)) AS latest
FROM orders GROUP BY status;
