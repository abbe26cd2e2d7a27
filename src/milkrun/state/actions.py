"""Who pressed what, and what came of it.

Actions are numbered in order. So work knows, without comparing the clocks of two machines, whether a cancel or a
suspension came after it was asked for.
"""

from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from milkrun.core.redaction import redact
from milkrun.state.database import Database, stamp

ActionOutcome = Literal["queued", "started", "done", "failed", "cancelled"]


class ActionRecord(Struct):
    number: int
    pipeline: str
    # Empty if it is about the pipeline as a whole.
    run_id: str
    # Such as "retry" or "suspend".
    kind: str
    # A task, a backfill, or whom a resend is for.
    target: str
    person: str
    at: datetime
    outcome: ActionOutcome
    detail: str
    # It has failed, and nobody has marked that as read.
    unread: bool


class Actions:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def last_number(self) -> int:
        query = "SELECT max(number) AS number FROM actions WHERE environment = ?"
        return self._database.rows(query, self._environment)[0]["number"] or 0

    def add(
        self, pipeline: str, kind: str, person: str, outcome: ActionOutcome, *, run_id: str = "", target: str = ""
    ) -> int:
        with self._database.transaction():
            number = self.last_number() + 1
            self._database.execute(
                "INSERT INTO actions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, '', 0)",
                *(self._environment, number, pipeline, run_id, kind, redact(target), person, stamp(), outcome),
            )
        return number

    def settle(self, number: int, outcome: ActionOutcome, detail: str = "") -> None:
        self._database.execute(
            "UPDATE actions SET outcome = ?, detail = ?, unread = ? WHERE environment = ? AND number = ?",
            *(outcome, redact(detail), int(outcome == "failed"), self._environment, number),
        )

    def mark_read(self, number: int) -> None:
        statement = "UPDATE actions SET unread = 0 WHERE environment = ? AND number = ?"
        self._database.execute(statement, self._environment, number)

    def has_cancel_after(self, number: int, pipeline: str, target: str) -> bool:
        """Of the whole pipeline, or of `target`."""
        where = "pipeline = ? AND number > ? AND kind = 'cancel' AND target IN ('', ?)"
        return bool(self._select(where, pipeline, number, target, limit=1))

    def started_requests(self) -> list[ActionRecord]:
        return self._select("outcome = 'started' AND kind <> 'backfill'", limit=1000)

    def get(self, number: int) -> ActionRecord | None:
        return next(iter(self._select("number = ?", number, limit=1)), None)

    def latest(
        self, pipeline: str | None = None, run_id: str | None = None, *, unread: bool = False, limit: int
    ) -> list[ActionRecord]:
        given = {key: value for key, value in {"pipeline = ?": pipeline, "run_id = ?": run_id}.items() if value}
        return self._select(" AND ".join([*given, "unread = 1" if unread else "TRUE"]), *given.values(), limit=limit)

    def _select(self, where: str, *values: Any, limit: int) -> list[ActionRecord]:
        query = f"SELECT * FROM actions WHERE environment = ? AND {where} ORDER BY number DESC LIMIT {limit}"
        return msgspec.convert(self._database.rows(query, self._environment, *values), list[ActionRecord], strict=False)
