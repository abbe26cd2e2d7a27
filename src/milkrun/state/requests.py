"""The queue of runs that `serve` is to start: scheduled times, and what people asked for on its page."""

import json
import os
import time
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from milkrun.core.text import to_json
from milkrun.state.database import Database, stamp

RequestKind = Literal["scheduled", "run", "retry", "resend"]


class QueuedRequest(Struct):
    request_id: str
    pipeline: str
    kind: RequestKind
    scheduled_at: datetime
    arguments: dict[str, Any]
    # The number of the action that asked for it. 0 for a scheduled time.
    action: int

    @property
    def is_cancelled(self) -> bool:
        """A scheduled time that is to be recorded as missed, once its pipeline's file can be read again."""
        return bool(self.arguments.get("cancelled"))


class Requests:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def add(self, pipeline: str, kind: RequestKind, scheduled_at: datetime, action: int = 0, **arguments: Any) -> None:
        self._database.execute(
            "INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(f"{time.time_ns():020}-{os.urandom(4).hex()}", self._environment, pipeline, kind),
            *(stamp(scheduled_at), to_json(arguments), action),
        )

    def waiting(self, pipeline: str | None = None, *, limit: int = 100_000) -> list[QueuedRequest]:
        """The oldest first. A scheduled time stays here until its run has ended."""
        rows = self._database.rows(
            f"""SELECT * FROM requests WHERE environment = ? {"AND pipeline = ?" if pipeline else ""}
                ORDER BY scheduled_at, request_id LIMIT ?""",
            *(self._environment, *filter(None, [pipeline]), limit),
        )
        return msgspec.convert([row | {"arguments": json.loads(row["arguments"])} for row in rows], list[QueuedRequest])

    def pipelines_waiting(self) -> list[str]:
        """The one that has waited longest comes first."""
        query = "SELECT pipeline FROM requests WHERE environment = ? GROUP BY pipeline ORDER BY min(scheduled_at)"
        return [row["pipeline"] for row in self._database.rows(query, self._environment)]

    def remove(self, request: QueuedRequest) -> None:
        self._database.execute("DELETE FROM requests WHERE request_id = ?", request.request_id)
