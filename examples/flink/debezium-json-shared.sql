-- One table of a database's topic, in the format debezium-json, from:
--   tidemark capture --format debezium-json --debezium decimal.handling.mode=string
-- Flink's reader of that format cannot pick a table, so this reads the envelope as plain JSON.

-- A DATETIME comes as milliseconds, counted as if it were in UTC.
SET 'table.local-time-zone' = 'UTC';

-- Every column is a STRING, since another table may have one of the same name and another type.
CREATE TABLE shop (
  `before` ROW<id STRING>,
  `after` ROW<id STRING, status STRING, total STRING, placed STRING>,
  `source` ROW<`table` STRING>,
  op STRING,
  arrived AS PROCTIME()
) WITH (
  'connector' = 'kafka',
  'topic' = 'cdc.shop',
  'properties.bootstrap.servers' = 'localhost:9092',
  'properties.isolation.level' = 'read_committed',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'json'
);

-- The op of a partial row or a stub fails the cast, which stops the job before it loses that change.
CREATE VIEW order_changes AS
SELECT CAST(CASE WHEN op IN ('c', 'r', 'u') THEN `after`.id WHEN op = 'd' THEN `before`.id ELSE op END AS BIGINT) AS id,
  `after`.status AS status, CAST(`after`.total AS DECIMAL(10, 2)) AS total, CAST(`after`.placed AS BIGINT) AS placed, op, arrived
FROM shop WHERE `source`.`table` = 'orders';

-- The last change of each key wins.
CREATE VIEW orders AS
SELECT id, status, total, placed
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY arrived DESC) AS newest FROM order_changes)
WHERE newest = 1 AND op <> 'd';

SELECT status, COUNT(*) AS orders, SUM(total) AS total, CAST(TO_TIMESTAMP_LTZ(MAX(placed), 3) AS TIMESTAMP(0)) AS latest
FROM orders GROUP BY status;
