"""How far each schedule has been followed, and what is suspended."""

from datetime import datetime
from typing import NamedTuple

from milkrun.state.database import Database, stamp

_OWN = "environment = ? AND pipeline = ?"


class Schedules:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def followed_until(self, pipeline: str, signature: str) -> datetime | None:
        """None for a schedule that is new, or has been edited."""
        query = f"SELECT followed_until FROM schedules WHERE {_OWN} AND signature = ?"
        rows = self._database.rows(query, self._environment, pipeline, signature)
        return datetime.fromisoformat(rows[0]["followed_until"]) if rows else None

    def all(self) -> dict[tuple[str, str], datetime]:
        """By pipeline and signature, how far it has been followed."""
        rows = self._database.rows("SELECT * FROM schedules WHERE environment = ?", self._environment)
        return {(row["pipeline"], row["signature"]): datetime.fromisoformat(row["followed_until"]) for row in rows}

    def follow(self, pipeline: str, signature: str, until: datetime) -> None:
        self._database.execute(
            """INSERT INTO schedules VALUES (?, ?, ?, ?) ON CONFLICT (environment, pipeline)
               DO UPDATE SET signature = excluded.signature, followed_until = excluded.followed_until""",
            *(self._environment, pipeline, signature, stamp(until)),
        )

    def look_forward(self, pipeline: str) -> None:
        self._database.execute(
            f"UPDATE schedules SET followed_until = ? WHERE {_OWN} AND followed_until < ?",
            *(stamp(), self._environment, pipeline, stamp()),
        )

    def followed(self) -> set[str]:
        rows = self._database.rows("SELECT pipeline FROM schedules WHERE environment = ?", self._environment)
        return {row["pipeline"] for row in rows}

    def forget(self, pipeline: str) -> None:
        self._database.execute(f"DELETE FROM schedules WHERE {_OWN}", self._environment, pipeline)


class Suspension(NamedTuple):
    pipeline: str
    # Empty for the whole pipeline.
    task: str
    reason: str
    # The number of the action that made it.
    action: int

    def came_after(self, action: int) -> bool:
        return self.action > action


class Suspensions:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def all(self) -> list[Suspension]:
        return self._select("environment = ? ORDER BY task")

    def of(self, pipeline: str) -> dict[str, Suspension]:
        """By task."""
        return {each.task: each for each in self._select(_OWN, pipeline)}

    def save(self, suspension: Suspension) -> None:
        self._database.execute(
            """INSERT INTO suspensions VALUES (?, ?, ?, ?, ?) ON CONFLICT (environment, pipeline, task)
               DO UPDATE SET action = excluded.action""",
            *(self._environment, *suspension),
        )

    def remove(self, pipeline: str, task: str) -> bool:
        statement = f"DELETE FROM suspensions WHERE {_OWN} AND task = ?"
        return bool(self._database.execute(statement, self._environment, pipeline, task))

    def _select(self, where: str, *values: str) -> list[Suspension]:
        query = f"SELECT pipeline, task, reason, action FROM suspensions WHERE {where}"
        return [Suspension(**row) for row in self._database.rows(query, self._environment, *values)]
