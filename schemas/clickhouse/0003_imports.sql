-- One row for each binlog file that `tidemark import` has begun.
CREATE TABLE IF NOT EXISTS {database}.imports_rows
(
    source      String,
    epoch       UInt64,
    -- Taken from the file's first events, so neither its name nor its length matters.
    identity    String,
    file        String,
    server_id   UInt32,
    include     Array(String),
    exclude     Array(String),
    shards      Array(String),
    -- Those that it was imported with, and the id of their hash key.
    column_rules Array(String),
    -- The end of the last transaction that was imported, and its last change.
    position    UInt64,
    gsn         UInt64,
    -- Below gsn if changes were left out because history had them already.
    changes     UInt64,
    gtids       String,
    first_time  DateTime64(6, 'UTC'),
    last_time   DateTime64(6, 'UTC'),
    -- The size on disk of the copy that was read to its end; zero if none was.
    whole_size  Int64,
    -- History may hold rows above gsn, which the next import of the file removes.
    writing     Bool,
    revision    UInt64,
    imported_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (source, epoch)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE VIEW IF NOT EXISTS {database}.imports AS
SELECT * FROM {database}.imports_rows FINAL;
