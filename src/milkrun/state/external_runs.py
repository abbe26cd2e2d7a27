"""Which of milkrun's runs each run of an outside scheduler, such as Airflow, stands for."""

from datetime import datetime

from milkrun.state.database import Database, stamp


class ExternalRuns:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def run_key(self, external_id: str) -> str | None:
        query = "SELECT run_key FROM external_runs WHERE environment = ? AND external_id = ?"
        return next((row["run_key"] for row in self._database.rows(query, self._environment, external_id)), None)

    def last_action(self, external_id: str) -> int:
        """The number of the latest action when it was saved. A later cancel or suspension applies to it."""
        query = "SELECT last_action FROM external_runs WHERE environment = ? AND external_id = ?"
        return int(self._database.rows(query, self._environment, external_id)[0]["last_action"])

    def save(self, external_id: str, run_key: str, last_action: int) -> None:
        self._database.execute(
            """INSERT INTO external_runs VALUES (?, ?, ?, ?, ?) ON CONFLICT (environment, external_id) DO UPDATE
               SET run_key = excluded.run_key, updated_at = excluded.updated_at, last_action = excluded.last_action""",
            *(self._environment, external_id, run_key, stamp(), last_action),
        )

    def prune(self, before: datetime) -> None:
        statement = "DELETE FROM external_runs WHERE environment = ? AND updated_at < ?"
        self._database.execute(statement, self._environment, stamp(before))
