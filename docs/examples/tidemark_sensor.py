"""An Airflow 3 sensor that waits until Tidemark has proved a day complete."""

import json
import os
from collections.abc import Sequence
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from airflow.sdk import BaseSensorOperator, Context
from airflow.sdk.exceptions import AirflowFailException


class TidemarkReadySensor(BaseSensorOperator):
    template_fields: Sequence[str] = ("day",)

    def __init__(self, *, url: str, tables: list[str], day: str, tz: str = "UTC", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.url, self.tables, self.day, self.tz = url, tables, day, tz

    def poke(self, context: Context) -> bool:
        query = urlencode({"table": self.tables, "day": self.day, "tz": self.tz}, doseq=True)
        headers = {"Authorization": "Bearer " + os.environ.get("TIDEMARK_API_TOKEN", "")}
        try:
            with urlopen(Request(f"{self.url}/v1/ready?{query}", headers=headers), timeout=30) as response:
                return json.load(response)["ready"] is True
        except HTTPError as refusal:
            body = refusal.read().decode()
            is_answer = refusal.headers.get_content_type() == "application/json"
            if refusal.code < 500 or (is_answer and json.loads(body)["code"] == "never"):
                raise AirflowFailException(body) from None  # waiting cannot help
            self.log.info("not ready: %s", body)
        except (OSError, HTTPException) as failure:
            self.log.info("Tidemark did not answer: %s", failure)
        return False
