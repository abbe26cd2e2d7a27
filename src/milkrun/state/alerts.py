"""What owners have been told, so that they hear of each thing once, and what they are still to hear."""

import json
import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, Literal

import msgspec
from msgspec import Struct

from milkrun.state.database import Database, stamp

Topic = Literal["broken", "late", "refused", "locked out", "undelivered"]

# After an alert that could not be sent.
TRY_AGAIN_AFTER = timedelta(minutes=5)


class FailureAlert(Struct):
    # The tasks, and for_each rows, that it named.
    failed: list[str]
    told_at: datetime
    # The scheduled time of the latest run that has failed.
    latest_run_at: datetime
    # All that has failed had params or a period of its own.
    separate_runs_only: bool


class AlertRecords:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def told_at(self, pipeline: str, topic: Topic) -> datetime | None:
        row = self._get("alerts", pipeline=pipeline, topic=topic)
        return datetime.fromisoformat(row["told_at"]) if row else None

    def set_told_at(self, pipeline: str, topic: Topic, at: datetime | None) -> None:
        self._set("alerts", (stamp(at),) if at else None, pipeline=pipeline, topic=topic)

    def is_time(self, pipeline: str, topic: Topic, pause: timedelta, now: datetime) -> bool:
        told_at = self.told_at(pipeline, topic)
        return told_at is None or now - told_at >= pause

    def claim(self, pipeline: str, topic: Topic, pause: timedelta, now: datetime) -> bool:
        """Whether the caller is to tell the owner now. Of several processes, only one is."""
        if not self.is_time(pipeline, topic, pause, now):
            return False
        with self._database.transaction():
            if is_time := self.is_time(pipeline, topic, pause, now):
                self.set_told_at(pipeline, topic, now)
        return is_time

    def give_back(self, pipeline: str, topic: Topic, pause: timedelta, now: datetime) -> None:
        """The alert could not be sent, so its pause is to end in a few minutes."""
        self.set_told_at(pipeline, topic, now - pause + TRY_AGAIN_AFTER)

    def failure(self, pipeline: str) -> FailureAlert | None:
        row = self._get("failure_alerts", pipeline=pipeline)
        return msgspec.convert(row | {"failed": json.loads(row["failed"])}, FailureAlert, strict=False) if row else None

    def set_failure(self, pipeline: str, alert: FailureAlert | None) -> None:
        values = None
        if alert:
            times = stamp(alert.told_at), stamp(alert.latest_run_at)
            values = json.dumps(alert.failed), *times, int(alert.separate_runs_only)
        self._set("failure_alerts", values, pipeline=pipeline)

    def failures_in_a_row(self, pipeline: str) -> int:
        return int(self._get("failure_counts", pipeline=pipeline).get("failures", 0))

    def set_failures_in_a_row(self, pipeline: str, failures: int) -> None:
        self._set("failure_counts", (failures,), pipeline=pipeline)

    def skipped_files(self, pipeline: str, task: str, item: str) -> list[str]:
        """The hashes of the files that this load last skipped."""
        return list(
            json.loads(self._get("skipped_files", pipeline=pipeline, task=task, item=item).get("digests", "[]"))
        )

    def set_skipped_files(self, pipeline: str, task: str, item: str, digests: list[str]) -> None:
        self._set("skipped_files", (json.dumps(digests),), pipeline=pipeline, task=task, item=item)

    def add_warnings(self, run_key: str, texts: Iterable[str]) -> None:
        """They are sent together when the run ends."""
        rows = [(run_key, time.time_ns(), text) for text in texts]
        self._database.execute_many("INSERT INTO warnings_to_send VALUES (?, ?, ?)", rows)

    def take_warnings(self, run_key: str) -> list[str]:
        rows = self._database.rows("SELECT text FROM warnings_to_send WHERE run_key = ? ORDER BY position", run_key)
        if rows:
            self._database.execute("DELETE FROM warnings_to_send WHERE run_key = ?", run_key)
        return [row["text"] for row in rows]

    def _get(self, table: str, **key: str) -> dict[str, Any]:
        rows = self._database.rows(f"SELECT * FROM {table} WHERE {_where(key)}", self._environment, *key.values())
        return rows[0] if rows else {}

    def _set(self, table: str, values: tuple[object, ...] | None, **key: str) -> None:
        """With no values the row is removed."""
        whose = self._environment, *key.values()
        with self._database.transaction():
            self._database.execute(f"DELETE FROM {table} WHERE {_where(key)}", *whose)
            if values:
                marks = ", ".join("?" * (len(whose) + len(values)))
                self._database.execute(f"INSERT INTO {table} VALUES ({marks})", *whose, *values)


def _where(key: Iterable[str]) -> str:
    return " AND ".join(f"{column} = ?" for column in ("environment", *key))
