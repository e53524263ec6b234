"""For each line of a reader's schema, a writer's and a record in hexadecimal, prints the reader's last column."""

import datetime
import io
import json
import sys

import fastavro
from fastavro.read import SchemaResolutionError

for line in sys.stdin:
    reader, writer, record = line.split("\t")
    try:
        change = fastavro.schemaless_reader(io.BytesIO(bytes.fromhex(record)), json.loads(writer), json.loads(reader))
    except SchemaResolutionError:
        print("fails")
        continue
    fields = {field["name"]: field["type"] for field in json.loads(reader)["fields"]}
    name = fields["types"]["fields"][-1]["name"]
    value = change["after"][name]
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    elif isinstance(value, datetime.date):
        value = value.isoformat()
    print("absent" if value is None and change["types"][name] == "ABSENT" else value)
