"""Prints the changes in an avro topic whose schemas are in a registry."""

import base64
import json
import re
import sys
from datetime import date, time
from decimal import Decimal

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from records import header, options_parser, records

ESCAPE = re.compile(r"_x([0-9A-F]{4,6})_")


def mysql_name(avro_name: str) -> str:
    return ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), avro_name)


def with_mysql_names(row: dict[str, object] | None) -> dict[str, object] | None:
    return row and {mysql_name(name): value for name, value in row.items()}


def as_text(value: Decimal | date | time | bytes) -> str:
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat()


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--registry", default="http://localhost:8081")
    options = parser.parse_args()
    # With no reader's schema, each record is read with that of its own table.
    deserialize = AvroDeserializer(SchemaRegistryClient({"url": options.registry}))
    for record in records(options, "avro/1"):
        change = deserialize(record.value(), SerializationContext(record.topic(), MessageField.VALUE))
        table = mysql_name(change["logicalTable"])
        if options.table not in (None, table):
            continue
        identity = header(record, "tidemark.id")
        if change["op"] not in ("INSERT", "UPDATE", "DELETE", "SNAPSHOT"):
            sys.exit(f"change {identity} is {change['op']}, not a whole row: see docs/consumers.md")
        names = {"id": identity, "database": change["database"], "table": table}
        rows = {image: with_mysql_names(change[image]) for image in ("before", "after")}
        print(json.dumps(names | rows, default=as_text), flush=True)


if __name__ == "__main__":
    main()
