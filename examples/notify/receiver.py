"""A webhook receiver for tidemark notify.

WEBHOOK_SECRET=whsec_... python3 examples/notify/receiver.py 9900 changes.db
"""

import base64
import hmac
import json
import os
import sqlite3
import sys
import time
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

from store import Refused, Store

TOLERANCE_SECONDS = 300
MAX_BODY_BYTES = 64 << 20


def is_signed(key: bytes, headers: Message, body: bytes) -> bool:
    """Checks a Standard Webhooks signature. That project's libraries do the same."""
    timestamp = headers.get("webhook-timestamp", "")
    if not timestamp.isdecimal() or abs(time.time() - float(timestamp)) > TOLERANCE_SECONDS:
        return False
    signed = f"{headers.get('webhook-id')}.{timestamp}.".encode() + body
    wanted = b"v1," + base64.b64encode(hmac.digest(key, signed, "sha256"))
    return any(hmac.compare_digest(wanted, given.encode()) for given in headers.get("webhook-signature", "").split())


class Handler(BaseHTTPRequestHandler):
    timeout = 30
    key: bytes
    store: Store

    def do_POST(self) -> None:
        self.send_response(self.take())
        self.end_headers()

    def take(self) -> HTTPStatus:
        length = self.headers.get("content-length", "")
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE
        body = self.rfile.read(int(length))
        if not is_signed(self.key, self.headers, body):
            return HTTPStatus.UNAUTHORIZED
        try:
            self.store.add(json.loads(body))
        except Refused as why:
            self.log_error("refused: %s", why)
            return HTTPStatus.UNPROCESSABLE_ENTITY
        except sqlite3.OperationalError as why:  # locked, or the disk is full: no change is to blame
            self.log_error("unavailable: %s", why)
            return HTTPStatus.SERVICE_UNAVAILABLE
        return HTTPStatus.NO_CONTENT


if __name__ == "__main__":
    Handler.key = base64.b64decode(os.environ["WEBHOOK_SECRET"].removeprefix("whsec_"))
    Handler.store = Store(sys.argv[2])
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
