"""A worker for tidemark notify.

tidemark notify --notify-command 'python3 examples/notify/worker.py changes.db'
"""

import json
import sqlite3
import sys

from store import Refused, Store


def main() -> None:
    store = Store(sys.argv[1])
    for line in sys.stdin.buffer:
        batch = json.loads(line)
        try:
            store.add(batch)
            answer = {"ack": batch["id"]}
        except Refused as why:
            answer = {"refuse": batch["id"], "reason": str(why)}
        except sqlite3.OperationalError as why:  # locked, or the disk is full: no change is to blame
            answer = {"retry": batch["id"], "reason": str(why)}
        # Standard output is for answers alone. Print anything else to standard error.
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
