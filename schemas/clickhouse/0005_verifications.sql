-- tidemark.v1.Verification: the last of each logical table.
CREATE TABLE IF NOT EXISTS {database}.quality_verifications
(
    database  String,
    table     String,
    message   String,
    stored_at DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(stored_at)
ORDER BY (database, table)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The replicas that offer to verify. It only saves work, so it may be lost.
CREATE TABLE IF NOT EXISTS {database}.quality_verifiers
(
    replica String,
    since   Int64,
    seen_at DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(seen_at)
ORDER BY replica
TTL toDateTime(seen_at) + INTERVAL 1 DAY
SETTINGS old_parts_lifetime = 30;
