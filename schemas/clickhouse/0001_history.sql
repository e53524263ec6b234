-- A change can be inserted more than once, always with the same identity and
-- content. Merges drop the copies, and the view `history` hides them until then.
CREATE TABLE IF NOT EXISTS {database}.history_rows
(
    source         LowCardinality(String),
    epoch          UInt64 CODEC(Delta, LZ4),
    gsn            UInt64 CODEC(Delta, LZ4),
    uow            UInt64 CODEC(Delta, LZ4),
    time           DateTime64(6, 'UTC') CODEC(Delta, LZ4),
    commit_time    DateTime64(6, 'UTC') CODEC(Delta, LZ4),
    op             Enum8('INSERT' = 1, 'UPDATE' = 2, 'DELETE' = 3, 'SNAPSHOT' = 4, 'DDL' = 5, 'TRUNCATE' = 6, 'STATEMENT' = 7, 'GAP' = 8),
    key_change     Bool,
    database       LowCardinality(String),
    table          LowCardinality(String),
    shard_database LowCardinality(String),
    shard_table    LowCardinality(String),
    table_version  UInt64,
    key            String,
    after          String,
    -- The row before is `after` with all but its first and last bytes replaced.
    before_prefix  UInt32,
    before_middle  String,
    before_suffix  UInt32,
    exact          String,
    statement      String,
    gtid           String,
    server_id      UInt32,
    host           LowCardinality(String),
    thread         UInt32,
    file           LowCardinality(String),
    position       UInt64 CODEC(Delta, LZ4),
    row            UInt32,
    bytes          UInt64,
    loaded_at      DateTime('UTC'),
    INDEX by_key key TYPE bloom_filter(0.001) GRANULARITY 1,
    -- An import looks for its transactions by this.
    INDEX by_commit_time commit_time TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree
PARTITION BY toDate(time)
ORDER BY (source, epoch, gsn)
TTL loaded_at + toIntervalSecond(86400) RECOMPRESS CODEC(ZSTD(3)),
    loaded_at + toIntervalSecond(2592000)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    materialize_ttl_recalculate_only = 1, min_bytes_for_wide_part = 134217728, auto_statistics_types = '';

CREATE VIEW IF NOT EXISTS {database}.history AS
SELECT
    source, epoch, gsn, uow, time, commit_time, op, key_change,
    database, table, shard_database, shard_table, table_version, key,
    concat(substring(after, 1, before_prefix), before_middle, substring(after, length(after) - before_suffix + 1, before_suffix)) AS before,
    after, exact, statement, gtid, server_id, host, thread, file, position, row, bytes, loaded_at
FROM {database}.history_rows FINAL
-- Copies are equal, so they share a partition and pass or fail a filter together.
SETTINGS do_not_merge_across_partitions_select_final = 1, use_skip_indexes_if_final = 1, use_skip_indexes_if_final_exact_mode = 0;

CREATE TABLE IF NOT EXISTS {database}.definitions_rows
(
    version        UInt64,
    database       String,
    table          String,
    shard_database String,
    shard_table    String,
    definition     String
)
ENGINE = ReplacingMergeTree
ORDER BY version
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE VIEW IF NOT EXISTS {database}.definitions AS
SELECT * FROM {database}.definitions_rows FINAL;

-- A record that could not be read, or offsets that were gone from Kafka.
CREATE TABLE IF NOT EXISTS {database}.rejects_rows
(
    topic        String,
    partition    Int32,
    first_offset Int64,
    last_offset  Int64,
    id           String,
    reason       String,
    key          String,
    value        String CODEC(ZSTD(1)),
    headers      Array(Tuple(key String, value String)),
    rejected_at  DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY (topic, partition, first_offset, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE VIEW IF NOT EXISTS {database}.rejects AS
SELECT * FROM {database}.rejects_rows FINAL;

-- The retention settings that were last applied to history_rows.
CREATE TABLE IF NOT EXISTS {database}.settings
(
    name   String,
    value  String,
    set_at DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(set_at)
ORDER BY name
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
