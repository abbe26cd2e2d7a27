"""The record of runs and their tasks."""

import json
from collections.abc import Collection, Iterable, Sequence
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct, field

from milkrun.core import clock
from milkrun.core.period import Period
from milkrun.core.redaction import redact_all
from milkrun.core.run import Run, RunStatus, TaskStatus
from milkrun.core.text import text_of, to_json
from milkrun.state.database import Database, stamp

DIED = "its process died"


class RunRecord(Struct):
    run_key: str
    pipeline: str
    run_id: str
    scheduled_at: datetime
    run_date: date
    period_start: str
    period_end: str
    overrides: dict[str, str]
    status: RunStatus
    attempts: int
    started_by: str
    sends: bool
    # It has been started whole, with sending on, at or after its time.
    live: bool
    started_at: datetime
    ended_at: datetime | None
    error: str | None
    # Its reports were due and have not all gone out: the owner is "untold" or "told", or it was "dismissed".
    undelivered: str = ""

    @property
    def is_undelivered(self) -> bool:
        return self.undelivered in ("untold", "told")

    def period(self, zone: ZoneInfo) -> Period:
        start, end = (
            datetime.fromisoformat(text).astimezone(zone) if "T" in text else date.fromisoformat(text)
            for text in (self.period_start, self.period_end)
        )
        return Period(start, end)


class TaskRecord(Struct):
    task: str
    item: str = ""
    status: TaskStatus = "pending"
    attempts: int = 0
    started_at: datetime | None = None
    ended_at: datetime | None = None
    headline: str = ""
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def bytes_billed(self) -> int | None:
        """With its retries, and all its rows. None if it used no warehouse that bills by the byte."""
        billed: int | None = self.details.get("bytes_billed")
        return billed

    @property
    def awaits_approval(self) -> bool:
        """A report that is held, so that the tasks after it do not run before it has gone out."""
        return self.status == "held" and bool(self.details.get("awaits_approval"))


class Runs:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def start(self, run: Run, started_by: str, definition: str, *, sends: bool, is_whole: bool) -> None:
        """Marks the run as running. Only an attempt at the whole run decides whether a later retry sends.

        `definition` is a hash of the pipeline's file.
        """
        self._database.execute(
            f"""INSERT INTO runs (run_key, environment, pipeline, run_id, scheduled_at, run_date, period_start,
                    period_end, overrides, status, attempts, started_by, sends, started_at, live, definition)
                VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 'running', 1, ?, ?, ?, ?, ?)
                ON CONFLICT (run_key) DO UPDATE SET status = 'running', attempts = runs.attempts + 1,
                    scheduled_at = excluded.scheduled_at, period_start = excluded.period_start,
                    period_end = excluded.period_end, started_by = excluded.started_by,
                    started_at = excluded.started_at, sends = {"excluded" if is_whole else "runs"}.sends,
                    live = CASE runs.live WHEN 1 THEN 1 ELSE excluded.live END,
                    definition = excluded.definition, ended_at = NULL, error = NULL, alert_due = 0""",
            *(run.key, run.environment, run.pipeline, run.id, stamp(run.at), text_of(run.date)),
            *(*map(text_of, run.period), _in_order(run.overrides), started_by, int(sends), stamp()),
            int(sends and is_whole and run.at <= clock.now()),
            definition,
        )

    def set_tasks(self, run_key: str, tasks: Sequence[str], pending: Collection[str]) -> None:
        """Gives the run a record for each of `tasks`, and for no other. Those not in `pending` stay as they are."""
        database = self._database
        with database.transaction():
            recorded = {record.task for record in self.tasks(run_key)}
            database.execute_many(
                "DELETE FROM tasks WHERE run_key = ? AND task = ?", [(run_key, name) for name in recorded - set(tasks)]
            )
            for name in recorded.intersection(pending):
                self.save_task(run_key, TaskRecord(name))
            database.execute_many(
                """INSERT INTO tasks VALUES (?, ?, '', ?, 'pending', 0, NULL, NULL, '', NULL, '[]', '{}', NULL)
                   ON CONFLICT (run_key, task, item) DO UPDATE SET position = excluded.position""",
                [(run_key, name, position) for position, name in enumerate(tasks)],
            )

    def reopen(self, run_key: str) -> None:
        """Marks the run as running again, within the same attempt."""
        statement = "UPDATE runs SET status = 'running', ended_at = NULL, error = NULL WHERE run_key = ?"
        self._database.execute(statement, run_key)

    def record_missed(self, run: Run, why: str) -> None:
        """Unless it has a record already."""
        with self._database.transaction():
            if not self.get(run.key):
                self.start(run, "schedule", "", sends=True, is_whole=False)
                self.finish(run.key, "missed", why)

    def prune(self, before: datetime) -> None:
        """Drops the task records of old runs that succeeded; never a run's own line, or its deliveries."""
        old = """SELECT run_key FROM runs WHERE environment = ? AND status = 'succeeded' AND ended_at < ?
                 AND run_key IN (SELECT run_key FROM tasks) LIMIT 1000"""
        # A few at a time, so that no run waits for the state.
        while self._database.execute(f"DELETE FROM tasks WHERE run_key IN ({old})", self._environment, stamp(before)):
            pass

    def fail_afterwards(self, run_key: str, error: str) -> None:
        """Of a run that has ended."""
        self._database.execute("UPDATE runs SET status = 'failed', error = ? WHERE run_key = ?", error, run_key)

    def finish(self, run_key: str, status: RunStatus, error: str | None) -> None:
        self._database.execute("DELETE FROM waiting_tasks WHERE run_key = ?", run_key)
        self._database.execute(
            "UPDATE runs SET status = ?, error = ?, ended_at = ? WHERE run_key = ?",
            *(status, redact_all(error), stamp(), run_key),
        )

    def save_task(self, run_key: str, record: TaskRecord) -> None:
        """The record holds plain values, from which secrets have been removed."""
        succeeded_at = stamp(record.started_at) if record.status == "succeeded" else None
        self._database.execute(
            """INSERT INTO tasks VALUES (?, ?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?, ?)
               ON CONFLICT (run_key, task, item) DO UPDATE SET status = excluded.status,
                   attempts = excluded.attempts, started_at = excluded.started_at, ended_at = excluded.ended_at,
                   headline = excluded.headline, error = excluded.error, warnings = excluded.warnings,
                   details = excluded.details, succeeded_at = coalesce(excluded.succeeded_at, tasks.succeeded_at)""",
            *(run_key, record.task, record.item, record.status, record.attempts),
            *(moment and stamp(moment) for moment in (record.started_at, record.ended_at)),
            *(record.headline, record.error, json.dumps(record.warnings), json.dumps(record.details), succeeded_at),
        )

    def tasks(self, run_key: str) -> list[TaskRecord]:
        return self._tasks("run_key = ? AND item = ''", run_key)

    def items(self, run_key: str, task: str) -> list[TaskRecord]:
        """The rows of a task with for_each."""
        return self._tasks("run_key = ? AND task = ? AND item <> ''", run_key, task)

    def task(self, run_key: str, task: str, item: str = "") -> TaskRecord | None:
        """With `item`, one row of a task with for_each."""
        return next(iter(self._tasks("run_key = ? AND task = ? AND item = ?", run_key, task, item)), None)

    def first_items(self, run_key: str, task: str, limit: int) -> list[TaskRecord]:
        first = "SELECT item FROM tasks WHERE run_key = ? AND task = ? AND item <> '' ORDER BY item LIMIT ?"
        return self._tasks(f"run_key = ? AND task = ? AND item IN ({first})", run_key, task, run_key, task, limit)

    def forget_items(self, run_key: str, task: str, items: Collection[str]) -> None:
        self._database.execute_many(
            "DELETE FROM tasks WHERE run_key = ? AND task = ? AND item = ?",
            [(run_key, task, item) for item in items],
        )

    def pruned_tasks(self, run_key: str, names: Iterable[str]) -> list[TaskRecord]:
        """For a run with no task records: if it has succeeded, so have its tasks."""
        run = self.get(run_key)
        if not (run and run.status == "succeeded"):
            return []
        return [
            TaskRecord(name, "", "succeeded", 1, run.ended_at, run.ended_at, "its details were pruned")
            for name in names
        ]

    def successes(self, run_key: str) -> dict[str, datetime]:
        """By task, the start of its latest success. Unlike its record, that outlasts a later attempt."""
        query = "SELECT task, succeeded_at FROM tasks WHERE run_key = ? AND item = '' AND succeeded_at IS NOT NULL"
        return {row["task"]: datetime.fromisoformat(row["succeeded_at"]) for row in self._database.rows(query, run_key)}

    def get(self, run_key: str) -> RunRecord | None:
        return next(iter(self._runs("run_key = ?", run_key)), None)

    def history(
        self,
        pipeline: str | None = None,
        *,
        on: date | None = None,
        at: datetime | None = None,
        overrides: dict[str, str] | None = None,
        unfinished: bool = False,
        limit: int = 20,
    ) -> list[RunRecord]:
        """The latest first: by scheduled time for one pipeline, by start for all."""
        conditions = {
            "pipeline = ?": pipeline,
            "run_date = ?": on and text_of(on),
            "scheduled_at = ?": at and stamp(at),
            "overrides = ?": overrides and _in_order(overrides),
            "status <> ?": unfinished and "succeeded",
        }
        given = {condition: value for condition, value in conditions.items() if value}
        order = "scheduled_at DESC, started_at DESC" if pipeline else "started_at DESC"
        return self._runs(f"{' AND '.join(given) or 'TRUE'} ORDER BY {order} LIMIT ?", *given.values(), limit)

    def latest(self, pipeline: str, *, ended: bool = False) -> RunRecord | None:
        """The run that speaks for the pipeline: not one ahead of its time, nor one with params beside a plain one."""
        where = f"""pipeline = ? AND scheduled_at <= started_at {"AND status <> 'running'" if ended else ""}
                    ORDER BY scheduled_at DESC, overrides = '{{}}' DESC, started_at DESC LIMIT 1"""
        return next(iter(self._runs(where, pipeline)), None)

    def running(self) -> list[RunRecord]:
        return self._runs("status = 'running'")

    def mark_died(self, run_key: str) -> None:
        database = self._database
        with database.transaction():
            database.execute(
                """UPDATE tasks SET status = 'failed', error = ?
                   WHERE run_key = ? AND status = 'running'""",
                f"{DIED} while it was running, so it may have taken effect",
                run_key,
            )
            database.execute("UPDATE tasks SET status = 'held' WHERE run_key = ? AND status = 'pending'", run_key)
            self.owe_alert(run_key)
            self.finish(run_key, "failed", DIED)

    def owe_alert(self, run_key: str) -> None:
        self._database.execute("UPDATE runs SET alert_due = 1 WHERE run_key = ?", run_key)

    def pipelines_with_due_alerts(self) -> set[str]:
        return {record.pipeline for record in self._runs("status = 'failed' AND alert_due = 1")}

    def take_due_alerts(self, pipeline: str) -> list[RunRecord]:
        """The runs that died without their owner being told. Each is returned once."""
        due = self._runs("status = 'failed' AND pipeline = ? AND alert_due = 1", pipeline)
        taking = "UPDATE runs SET alert_due = 0 WHERE run_key = ? AND alert_due = 1"
        return [record for record in due if self._database.execute(taking, record.run_key)]

    def _runs(self, where: str, *values: Any) -> list[RunRecord]:
        rows = self._database.rows(f"SELECT * FROM runs WHERE environment = ? AND {where}", self._environment, *values)
        return run_records(rows)

    def _tasks(self, where: str, *values: Any) -> list[TaskRecord]:
        rows = self._database.rows(f"SELECT * FROM tasks WHERE {where} ORDER BY position, started_at", *values)
        return msgspec.convert([_decoded(row, "warnings", "details") for row in rows], list[TaskRecord])


def run_records(rows: list[dict[str, Any]]) -> list[RunRecord]:
    return msgspec.convert([_decoded(row, "overrides") for row in rows], list[RunRecord], strict=False)


def _in_order(overrides: dict[str, str]) -> str:
    return to_json(dict(sorted(overrides.items())))


def _decoded(row: dict[str, Any], *json_columns: str) -> dict[str, Any]:
    return row | {column: json.loads(row[column]) for column in json_columns}
