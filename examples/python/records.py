"""What the two readers share: their options, and the loop over a topic's records."""

import argparse
import sys
from collections.abc import Iterator

from confluent_kafka import Consumer, KafkaError, KafkaException, Message


def options_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--kafka", default="localhost:9092")
    parser.add_argument("--topic", required=True, help="such as cdc.shop; several, with commas")
    parser.add_argument("--table", help="print only this table's changes")
    parser.add_argument("--group", default="tidemark-example-python")
    parser.add_argument("--exit-at-end", action="store_true", help="do not wait for further changes")
    return parser


def header(record: Message, name: str) -> str:
    return dict(record.headers() or []).get(name, b"").decode()


def records(options: argparse.Namespace, expected_format: str) -> Iterator[Message]:
    """Yields each record at least once: it counts as read when the next is asked for."""
    consumer = Consumer(
        {
            "bootstrap.servers": options.kafka,
            "group.id": options.group,
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest",
            "enable.auto.offset.store": False,
            "enable.partition.eof": options.exit_at_end,
        }
    )
    consumer.subscribe(options.topic.split(","))
    ended = set()
    try:
        while not ended or len(ended) < len(consumer.assignment()):
            record = consumer.poll(1)
            if record is None:
                continue
            if error := record.error():
                if error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                ended.add((record.topic(), record.partition()))
                continue
            if (found := header(record, "tidemark.format")) != expected_format:
                sys.exit(f"{record.topic()} has a record in the format {found!r}, and this reads {expected_format}")
            yield record
            consumer.store_offsets(record)
    finally:
        consumer.close()
