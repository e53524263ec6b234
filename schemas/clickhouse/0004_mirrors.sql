-- What the loader that keeps the mirrors knows, as JSON: one row for how far they
-- have come, and one for each table. A loader that takes over writes all of them
-- again under a higher term, and only the highest term counts.
CREATE TABLE IF NOT EXISTS {database}.mirror_state
(
    name     String,
    term     UInt64,
    serial   UInt64,
    revision UInt128 MATERIALIZED bitShiftLeft(toUInt128(term), 64) + serial,
    state    String
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY name
SETTINGS index_granularity = 128, old_parts_lifetime = 30, auto_statistics_types = '',
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
