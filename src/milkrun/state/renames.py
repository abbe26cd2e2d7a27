"""Lets records follow a pipeline or a report that has been renamed. Without them it would be mailed again."""

from typing import Any

from milkrun.core.run import Run
from milkrun.core.text import text_of, to_json
from milkrun.state.database import Database
from milkrun.state.deliveries import Recipient, make_searchable
from milkrun.state.reports import OF_REPORT, ReportKey

_OF_A_REPORT = (
    "report_builds",
    "report_versions",
    "report_messages",
    "report_paths",
    "report_rows",
    "deliveries",
    "delivery_attempts",
    "approval_terms",
    "approvals",
    "approval_items",
)


class Renames:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def pipelines_defined_as(self, definition: str) -> set[str]:
        """Those that have run from a file with this hash."""
        query = "SELECT DISTINCT pipeline FROM runs WHERE definition = ? AND environment = ?"
        return {row["pipeline"] for row in self._database.rows(query, definition, self._environment)}

    def runs_with_reports_like(self, run: Run) -> dict[str, str]:
        """The runs with this one's period and overrides that have built a report: by key, their pipeline."""
        rows = self._database.rows(
            """SELECT run_key, pipeline FROM runs
               WHERE environment = ? AND period_start = ? AND period_end = ? AND overrides = ?
                   AND EXISTS (SELECT 1 FROM report_versions WHERE report_versions.run_key = runs.run_key)
               ORDER BY started_at DESC""",
            *(self._environment, *map(text_of, run.period), to_json(dict(sorted(run.overrides.items())))),
        )
        return {row["run_key"]: row["pipeline"] for row in rows}

    def runs_with_inserts_like(self, run: Run) -> list[str]:
        """The keys of this pipeline's runs that have this one's period and overrides, and have inserted rows."""
        rows = self._database.rows(
            """SELECT run_key FROM runs
               WHERE environment = ? AND pipeline = ? AND period_start = ? AND period_end = ? AND overrides = ?
                   AND EXISTS (SELECT 1 FROM inserts WHERE inserts.run_key = runs.run_key)
               ORDER BY started_at DESC""",
            *(self._environment, run.pipeline, *map(text_of, run.period), to_json(dict(sorted(run.overrides.items())))),
        )
        return [row["run_key"] for row in rows]

    def move_report(self, old: ReportKey, new: ReportKey) -> None:
        """`new` has no versions."""
        database = self._database
        with database.transaction():
            for table in ("report_builds", "approval_terms"):
                database.execute(f"DELETE FROM {table} WHERE {OF_REPORT}", *new)
            # Such a delivery was withdrawn. Its attempts join those of the one that takes its place.
            database.execute(
                f"""DELETE FROM deliveries WHERE {OF_REPORT} AND (burst_key, channel, address_hash) IN (
                        SELECT burst_key, channel, address_hash FROM deliveries WHERE {OF_REPORT})""",
                *(*new, *old),
            )
            for table in _OF_A_REPORT:
                statement = f"UPDATE {table} SET run_key = ?, task = ?, item = ? WHERE {OF_REPORT}"
                database.execute(statement, *new, *old)
            moved = database.rows(
                f"""UPDATE deliveries SET pipeline_key = ? WHERE {OF_REPORT}
                    RETURNING address, burst_key, channel, address_hash""",
                *(new.run_key.rpartition("/")[0], *new),
            )
            addresses = {Recipient(*map(row.__getitem__, Recipient._fields)): row["address"] for row in moved}
            make_searchable(database, new, addresses)

    def move_pipeline(self, old: str, new: str) -> None:
        """In every table that names a pipeline or a run. `new` has no runs; its other records win over `old`'s."""
        database, start = self._database, f"{self._environment}/{old}/"
        own = ("environment = ? AND pipeline = ?", self._environment, old)

        def insert_renamed(table: str, rows: list[dict[str, Any]]) -> None:
            for row in rows:
                row["pipeline"] = new
                if (row.get("run_key") or "").startswith(start):
                    row["run_key"] = f"{self._environment}/{new}/{row['run_key'].removeprefix(start)}"
                names, marks = ", ".join(f'"{name}"' for name in row), ", ".join("?" * len(row))
                database.execute(
                    f"INSERT INTO {table} ({names}) VALUES ({marks}) ON CONFLICT DO NOTHING", *row.values()
                )

        with database.transaction():
            tables = database.tables()
            # Other tables refer to the runs, so those stand under both names until the end.
            insert_renamed("runs", database.rows(f"SELECT * FROM runs WHERE {own[0]}", *own[1:]))
            database.execute(
                f"UPDATE deliveries SET pipeline_key = ? WHERE run_key IN (SELECT run_key FROM runs WHERE {own[0]})",
                *(f"{self._environment}/{new}", *own[1:]),
            )
            # A search finds them under either name.
            renamed = database.rows(f"SELECT DISTINCT task FROM delivery_recipients WHERE {own[0]}", *own[1:])
            database.execute_many(
                f"UPDATE delivery_recipients SET search_text = search_text || ? WHERE {own[0]} AND task = ?",
                [(f"{new}.{row['task']} ".casefold(), *own[1:], row["task"]) for row in renamed],
            )
            for table, columns in tables.items():
                if table != "runs" and {"environment", "pipeline"} <= columns:
                    insert_renamed(table, database.rows(f"DELETE FROM {table} WHERE {own[0]} RETURNING *", *own[1:]))
                elif table != "runs" and "run_key" in columns:
                    database.execute(
                        f"""UPDATE {table} SET run_key = CAST(? AS TEXT) || substr(run_key, {len(start) + 1})
                            WHERE run_key IN (SELECT run_key FROM runs WHERE {own[0]})""",
                        *(f"{self._environment}/{new}/", *own[1:]),
                    )
            database.execute(f"DELETE FROM runs WHERE {own[0]}", *own[1:])
