"""The record of backfills: what was asked for, and how far each has got."""

from collections.abc import Iterable
from datetime import date, datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from milkrun.core.text import count
from milkrun.state.database import Database, stamp
from milkrun.state.schedules import Suspension

BackfillStatus = Literal["running", "succeeded", "failed", "cancelled"]
# Which runs of its dates it takes.
BackfillScope = Literal["unfinished", "all", "undelivered"]


class BackfillProgress(Struct):
    # None until its times have been counted.
    total: int | None = None
    succeeded: int = 0
    unsuccessful: int = 0
    # Runs that had succeeded before, or were dismissed.
    skipped: int = 0
    # The last scheduled time that it is done with.
    reached: datetime | None = None
    # The time that it has begun, and the number of its attempt at that run. They tell where to go on after a crash.
    current: datetime | None = None
    attempt: int = 0

    @property
    def done(self) -> int:
        return self.succeeded + self.unsuccessful + self.skipped

    @property
    def left(self) -> int:
        return max((self.total or 0) - self.done, 0)

    def __str__(self) -> str:
        if self.total is None:
            return "not started"
        rest = {"did not succeed": self.unsuccessful, "needed nothing": self.skipped}
        remarks = (f"{number:,} {what}" for what, number in rest.items() if number)
        return ", ".join([f"{self.done:,} of {count(self.total, 'run')} done", *remarks])


class Backfill(Struct):
    # That of the action which asked for it.
    number: int
    pipeline: str
    first: date
    last: date
    scope: BackfillScope
    sends: bool
    asked_at: datetime
    # The lock that a `milkrun backfill` holds while it lives. Empty if the scheduler carries it out.
    ticket: str
    status: BackfillStatus
    progress: BackfillProgress
    updated_at: datetime

    @property
    def name(self) -> str:
        return f"backfill {self.number}"

    def is_paused_by(self, suspensions: Iterable[Suspension]) -> bool:
        """Those of its pipeline and its tasks. One that was there before it was asked for does not count."""
        return self.status == "running" and any(each.came_after(self.number) for each in suspensions)

    def __str__(self) -> str:
        runs = "the undelivered runs of " if self.scope == "undelivered" else ""
        return f"backfill of {runs}{self.first} to {self.last}, {'with' if self.sends else 'without'} sending"


class Backfills:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def add(self, backfill: Backfill) -> None:
        self._database.execute(
            "INSERT INTO backfills VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(self._environment, backfill.number, backfill.pipeline, str(backfill.first), str(backfill.last)),
            *(backfill.scope, int(backfill.sends), stamp(backfill.asked_at), backfill.ticket),
            *(backfill.status, msgspec.json.encode(backfill.progress).decode(), stamp()),
        )

    def save_progress(self, backfill: Backfill) -> None:
        self._database.execute(
            "UPDATE backfills SET progress = ?, updated_at = ? WHERE environment = ? AND number = ?",
            *(msgspec.json.encode(backfill.progress).decode(), stamp(), self._environment, backfill.number),
        )

    def end(self, backfill: Backfill, status: BackfillStatus) -> bool:
        """False if it has ended already."""
        statement = """UPDATE backfills SET status = ?, updated_at = ?
                       WHERE environment = ? AND number = ? AND status = 'running'"""
        return bool(self._database.execute(statement, status, stamp(), self._environment, backfill.number))

    def running(self, pipeline: str | None = None) -> list[Backfill]:
        """In the order in which they were asked for."""
        return [
            each for each in self._select("status = 'running' ORDER BY number") if pipeline in (None, each.pipeline)
        ]

    def latest(self, pipeline: str, limit: int) -> list[Backfill]:
        """Those that are running come first."""
        return self._select("pipeline = ? ORDER BY status = 'running' DESC, number DESC LIMIT ?", pipeline, limit)

    def _select(self, where: str, *values: Any) -> list[Backfill]:
        rows = self._database.rows(
            f"SELECT * FROM backfills WHERE environment = ? AND {where}", self._environment, *values
        )
        decoded = [row | {"progress": msgspec.json.decode(row["progress"])} for row in rows]
        return msgspec.convert(decoded, list[Backfill], strict=False)
