"""Keeps each change once in SQLite. The view current_rows has the tables as MySQL has them."""

import json
import sqlite3
from typing import Any

SCHEMA = """
CREATE TABLE IF NOT EXISTS changes (
    id TEXT PRIMARY KEY, source TEXT, epoch INTEGER, gsn INTEGER, op TEXT, name TEXT, key TEXT, row TEXT
);
CREATE INDEX IF NOT EXISTS by_row ON changes (source, name, key, epoch, gsn);

-- Comparing (epoch, gsn) puts a redelivered change, or a TRUNCATE from another topic, in its place.
CREATE VIEW IF NOT EXISTS current_rows AS
SELECT name, key, row FROM changes c
WHERE row IS NOT NULL
  AND NOT EXISTS (SELECT 1 FROM changes l WHERE (l.source, l.name, l.key) = (c.source, c.name, c.key)
                  AND (l.epoch, l.gsn) > (c.epoch, c.gsn))
  AND NOT EXISTS (SELECT 1 FROM changes l WHERE (l.source, l.name) = (c.source, c.name) AND l.key IS NULL
                  AND l.op = 'TRUNCATE' AND (l.epoch, l.gsn) > (c.epoch, c.gsn));
"""


class Refused(Exception):
    """A change that trying again would not help."""


class Store:
    def __init__(self, path: str) -> None:
        self.db = sqlite3.connect(path)
        self.db.executescript(SCHEMA)

    def add(self, batch: dict[str, Any]) -> None:
        """Stores all of a batch or none. A change that came before is ignored."""
        if batch["version"] != 1:
            raise Refused("only version 1 is understood")
        with self.db:
            self.db.executemany("INSERT OR IGNORE INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", map(columns, batch["changes"]))


def columns(change: dict[str, Any]) -> tuple[Any, ...]:
    name = change.get("shard_database", change["database"]) + "." + change.get("shard_table", change["table"])
    if ("before" in change or "after" in change) and (change.get("partial") or "key" not in change):
        raise Refused(f"{name} needs a primary key, and whole rows")
    key, row = (json.dumps(change[part]) if part in change else None for part in ("key", "after"))
    return change["id"], change["source"], change["epoch"], change["gsn"], change["op"], name, key, row
