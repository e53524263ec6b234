"""Prints the changes in a canal-json topic, with the whole row before and after each."""

import json
import sys

from records import header, options_parser, records


def main() -> None:
    options = options_parser(__doc__).parse_args()
    for record in records(options, "canal-json/1"):
        message = json.loads(record.value())
        if options.table not in (None, message["table"]):
            continue
        identity = header(record, "tidemark.id")
        match message["type"]:
            case "INSERT":
                before, after = None, message["data"][0]
            case "UPDATE":
                before, after = message["data"][0] | message["old"][0], message["data"][0]
            case "DELETE":
                before, after = message["data"][0], None
            case other:
                sys.exit(f"change {identity} is {other}, not a whole row: see docs/consumers.md")
        names = {"id": identity, "database": message["database"], "table": message["table"]}
        print(json.dumps(names | {"before": before, "after": after}), flush=True)


if __name__ == "__main__":
    main()
