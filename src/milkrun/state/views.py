"""The reads behind the web page. Each goes by an index, so a long history does not slow it."""

from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct

from milkrun.state.database import Database, stamp
from milkrun.state.deliveries import HANDED_OVER
from milkrun.state.reports import ReportKey, Version
from milkrun.state.runs import RunRecord

_OF_PIPELINE = "FROM runs WHERE environment = ? AND pipeline = ? ORDER BY scheduled_at DESC, started_at DESC"


class RunLine(Struct):
    pipeline: str
    run_id: str
    status: str
    scheduled_at: datetime
    started_at: datetime
    ended_at: datetime | None
    started_by: str
    error: str | None


class BuiltVersion(NamedTuple):
    report: ReportKey
    version: Version


class PastDetails(NamedTuple):
    scheduled_at: datetime
    task: str
    # As JSON: a profile's are large, and a reader decodes only what it needs.
    details: str


_LINE = ", ".join(RunLine.__struct_fields__)


class Views:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def history(
        self, pipeline: str, limit: int, *, before: RunRecord | None = None, after: RunRecord | None = None
    ) -> list[RunLine]:
        """The latest first. A page begins at a run rather than a row number, so new runs do not move it."""
        where, values, order = "", [], "DESC"
        if edge := before or after:
            sign, order = ("<", "DESC") if before else (">", "ASC")
            where = f"AND scheduled_at {sign}= ? AND (scheduled_at, run_id) {sign} (?, ?)"
            values = [stamp(edge.scheduled_at), stamp(edge.scheduled_at), edge.run_id]
        rows = self._database.rows(
            f"""SELECT {_LINE} FROM runs WHERE environment = ? AND pipeline = ? {where}
                ORDER BY scheduled_at {order}, run_id {order} LIMIT ?""",
            *(self._environment, pipeline, *values, limit),
        )
        return msgspec.convert(rows if order == "DESC" else rows[::-1], list[RunLine])

    def latest_with_deliveries(self, pipeline: str, task: str) -> str | None:
        """That run's key. One with params of its own counts only if there is no other."""
        rows = self._database.rows(
            f"""SELECT run_key FROM (SELECT run_key, scheduled_at, overrides {_OF_PIPELINE} LIMIT 1000) AS recent
                WHERE EXISTS (SELECT 1 FROM deliveries WHERE deliveries.run_key = recent.run_key AND task = ?)
                ORDER BY overrides = '{{}}' DESC, scheduled_at DESC LIMIT 1""",
            *(self._environment, pipeline, task),
        )
        return rows[0]["run_key"] if rows else None

    def has_sent(self, run_key: str) -> bool:
        query = f"SELECT 1 FROM delivery_attempts WHERE run_key = ? AND status IN {HANDED_OVER} LIMIT 1"
        return bool(self._database.rows(query, run_key))

    def past_details(self, pipeline: str, tasks: list[str], runs: int) -> list[PastDetails]:
        """What these tasks left in the last `runs` runs, the oldest first."""
        if not tasks:
            return []
        rows = self._database.rows(
            f"""SELECT scheduled_at, task, details
                FROM (SELECT run_key, scheduled_at {_OF_PIPELINE} LIMIT ?) AS recent
                JOIN tasks ON tasks.run_key = recent.run_key
                WHERE item = '' AND task IN ({", ".join("?" * len(tasks))})""",
            *(self._environment, pipeline, runs, *tasks),
        )
        return sorted(
            PastDetails(datetime.fromisoformat(row["scheduled_at"]), row["task"], row["details"]) for row in rows
        )

    def versions(self, run_key: str, limit: int = 2**62, skip: int = 0) -> list[BuiltVersion]:
        rows = self._database.rows(
            """SELECT task, item, contents FROM report_versions WHERE run_key = ?
               ORDER BY task, item, burst_key, version DESC LIMIT ? OFFSET ?""",
            *(run_key, limit, skip),
        )
        return [
            BuiltVersion(
                ReportKey(run_key, row["task"], row["item"]), msgspec.json.decode(row["contents"], type=Version)
            )
            for row in rows
        ]

    def count_versions(self, run_key: str) -> tuple[int, int]:
        """How many there are, and the highest number among them."""
        query = "SELECT count(*) AS total, max(version) AS highest FROM report_versions WHERE run_key = ?"
        (row,) = self._database.rows(query, run_key)
        return row["total"], row["highest"] or 0
