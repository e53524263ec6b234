-- Replicas of quality write these tables side by side, and every write can be
-- repeated. A column `message` holds the protobuf message named beside it.

-- tidemark.v1.Progress
CREATE TABLE IF NOT EXISTS {database}.quality_progress
(
    source    String,
    stage     String,
    published Int64,
    watermark DateTime64(6, 'UTC'),
    message   String CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(published)
ORDER BY (source, stage)
SETTINGS old_parts_lifetime = 30;

-- tidemark.v1.Span. The times outlive it, to say which periods have expired.
CREATE TABLE IF NOT EXISTS {database}.quality_spans
(
    source    LowCardinality(String),
    epoch     UInt64,
    last_gsn  UInt64,
    first_gsn UInt64,
    last_time Int64,
    published DateTime('UTC'),
    expires   DateTime('UTC'),
    message   String CODEC(ZSTD(1)) TTL expires
)
ENGINE = ReplacingMergeTree
ORDER BY (source, epoch, last_gsn, first_gsn)
SETTINGS index_granularity = 128, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- tidemark.v1.Incident. The row with the highest (last_gsn, updated) holds, so
-- an acknowledgement never hides changes that it did not cover.
CREATE TABLE IF NOT EXISTS {database}.quality_incidents
(
    id        String,
    last_gsn  UInt64,
    updated   Int64,
    state     LowCardinality(String),
    message   String,
    stored_at DateTime64(6, 'UTC') DEFAULT now64(6),
    INDEX by_stored_at stored_at TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(updated)
ORDER BY (id, last_gsn)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The answers "ready", in case one has to be withdrawn.
CREATE TABLE IF NOT EXISTS {database}.quality_declarations
(
    pattern  String,
    stage    LowCardinality(String),
    since    Int64,
    until    Int64,
    declared Int64,
    -- The changes up to here were there when the answer was given.
    watermark Int64
)
ENGINE = MergeTree
ORDER BY (until, since, pattern, stage)
TTL toDateTime(intDiv(declared, 1000000)) + INTERVAL 90 DAY;

-- The events that the webhook has accepted.
CREATE TABLE IF NOT EXISTS {database}.quality_deliveries
(
    event        String,
    delivered_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY event
TTL delivered_at + INTERVAL 8 DAY;

-- tidemark.v1.Healing: the furthest of each kind for each table.
CREATE TABLE IF NOT EXISTS {database}.quality_healings
(
    source    String,
    kind      LowCardinality(String),
    database  String,
    table     String,
    -- The epoch, and then the snapshot's number or the gsn.
    reach     UInt128,
    message   String,
    stored_at DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(reach)
ORDER BY (source, kind, database, table)
SETTINGS old_parts_lifetime = 30, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The replicas that offer to heal. It only saves work, so it may be lost.
CREATE TABLE IF NOT EXISTS {database}.quality_healers
(
    replica String,
    since   Int64,
    seen_at DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(seen_at)
ORDER BY replica
TTL toDateTime(seen_at) + INTERVAL 1 DAY
SETTINGS old_parts_lifetime = 30;

-- tidemark.v1.StandingAcknowledgement, which is empty once it is removed.
CREATE TABLE IF NOT EXISTS {database}.quality_acknowledgements
(
    pattern   String,
    message   String,
    stored_at DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(stored_at)
ORDER BY pattern
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
