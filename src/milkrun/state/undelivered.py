"""The runs whose reports were due and have not all gone out. They stay listed until they do, or are dismissed."""

from datetime import datetime
from typing import NamedTuple

from milkrun.core.run import RunStatus
from milkrun.state.database import Database
from milkrun.state.deliveries import IS_WAITING, NOT_APPROVED, DeliveryStatus
from milkrun.state.runs import RunRecord, run_records

# As the index has it, or SQLite would not use that.
_LISTED = "undelivered IN ('untold', 'told')"
_UNSENT = f"({IS_WAITING} OR status = 'unknown' OR status = 'withheld' AND detail LIKE '{NOT_APPROVED}%')"


class UndeliveredGroup(NamedTuple):
    pipeline: str
    status: RunStatus
    runs: int


class Undelivered:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def add(self, run_key: str) -> None:
        self._database.execute(f"UPDATE runs SET undelivered = 'untold' WHERE run_key = ? AND NOT {_LISTED}", run_key)

    def remove(self, run_key: str) -> None:
        self._database.execute("UPDATE runs SET undelivered = '' WHERE run_key = ? AND undelivered <> ''", run_key)

    def dismiss(self, runs: list[RunRecord]) -> None:
        statement = "UPDATE runs SET undelivered = 'dismissed' WHERE run_key = ?"
        self._database.execute_many(statement, [(run.run_key,) for run in runs])

    def mark_told(self, runs: list[RunRecord]) -> None:
        statement = "UPDATE runs SET undelivered = 'told' WHERE run_key = ? AND undelivered = 'untold'"
        self._database.execute_many(statement, [(run.run_key,) for run in runs])

    def unsent_deliveries(self, run_key: str, *only: DeliveryStatus) -> int:
        which = f"status IN ({', '.join('?' * len(only))})" if only else _UNSENT
        query = f"SELECT count(*) AS unsent FROM deliveries WHERE run_key = ? AND {which}"
        return int(self._database.rows(query, run_key, *only)[0]["unsent"])

    def built_and_not_sent(self, run: RunRecord) -> int:
        """How many deliveries. In a pipeline's latest run they need attention even if they were never due."""
        return (
            self.unsent_deliveries(run.run_key) if run.status == "succeeded" and run.undelivered != "dismissed" else 0
        )

    def times(self, pipeline: str) -> list[datetime]:
        """Of those without params or a period of their own, the oldest first."""
        query = f"""SELECT scheduled_at FROM runs WHERE environment = ? AND pipeline = ? AND {_LISTED}
                    AND overrides = '{{}}' ORDER BY scheduled_at"""
        return [
            datetime.fromisoformat(row["scheduled_at"])
            for row in self._database.rows(query, self._environment, pipeline)
        ]

    def groups(self) -> list[UndeliveredGroup]:
        rows = self._database.rows(
            f"""SELECT pipeline, status, count(*) AS runs FROM runs
                WHERE environment = ? AND {_LISTED} AND status <> 'running' GROUP BY pipeline, status""",
            self._environment,
        )
        return [UndeliveredGroup(**row) for row in rows]

    def of(self, pipeline: str, limit: int = 1_000_000, status: str | None = None) -> list[RunRecord]:
        """Those that have ended, the latest first."""
        rows = self._database.rows(
            f"""SELECT * FROM runs WHERE environment = ? AND pipeline = ? AND {_LISTED}
                AND status {"=" if status else "<>"} ? ORDER BY scheduled_at DESC LIMIT ?""",
            *(self._environment, pipeline, status or "running", limit),
        )
        return run_records(rows)

    def pipelines_with_untold(self) -> set[str]:
        query = """SELECT DISTINCT pipeline FROM runs
                   WHERE environment = ? AND undelivered = 'untold' AND status <> 'running'"""
        return {row["pipeline"] for row in self._database.rows(query, self._environment)}
