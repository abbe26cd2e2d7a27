"""A pipeline file."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta

from milkrun.config.model.base import (
    FunctionName,
    Model,
    Positive,
    Problems,
    Query,
    Script,
    SecretTemplate,
    TableRead,
    TableWritten,
    WarehouseName,
    ZoneName,
    default,
    exactly_one,
)
from milkrun.config.model.load import Load
from milkrun.config.model.quality import Check, Profile, Side
from milkrun.config.model.report import Report
from milkrun.config.model.settings import Holidays, Owner
from milkrun.config.model.wait import Wait
from milkrun.core.kinds import TASKS
from milkrun.core.period import PeriodUnit
from milkrun.core.sqltext import WarehouseDialect
from milkrun.core.units import Duration

TASK_KINDS = ("wait", "load", "sql", "profile", "check", "report", "command", "python")

Condition = Annotated[str, Meta(extra={"role": "condition"})]


class When(Model, kw_only=True):
    """A table that must have changed, or a condition on another warehouse."""

    changed: TableRead | None = None
    """True when this table's rows differ from when the task last succeeded."""
    sql: Condition | None = None
    """A query or an expression that gives true or false."""
    warehouse: WarehouseName | None = None
    """Where it is asked. Default: the task's."""

    def problems(self) -> Problems:
        yield from exactly_one(self, "changed", "sql")


class Task(Model, kw_only=True):
    """One step: exactly one of wait, load, sql, profile, check, report, command and python."""

    extended_by = TASKS

    wait: Wait | None = None
    """Wait until a file has arrived, or a query is true."""
    load: Load | None = None
    """Fill a table from files, a query or a Python function."""
    sql: Script | None = None
    """Run statements, in one transaction where the warehouse allows it."""
    profile: Profile | None = None
    """Measure the columns of tables."""
    check: Check | None = None
    """Test data against rules. A failure holds the tasks that follow."""
    report: Report | None = None
    """Write query results to files, and send them."""
    command: list[SecretTemplate] | None = None
    """Run a program with no shell, given as its words: `[dbt, build]`."""
    python: FunctionName | None = None
    """Call a function in the project, given as `module:function`."""

    description: str = ""
    """A note for readers."""
    after: list[str] = []
    """The tasks that must end first."""
    warehouse: WarehouseName | None = None
    """Where its SQL runs. Default: the one named `default`."""
    env: dict[str, SecretTemplate] = {}
    """More environment variables for a `command` or a Python function."""
    retries: Annotated[int, Meta(ge=0, le=100)] = 0
    """How many more tries follow a transient error, such as a lost connection."""
    retry_delay: Duration = default(Duration(5))
    """The pause before the first retry. It doubles each time, up to an hour."""
    timeout: Duration | None = None
    """The limit for each try and each row. For a `wait`, how long after the scheduled time it keeps looking."""
    when: bool | Condition | When | None = None
    """False or NULL skips the task and what follows it."""
    always: bool = False
    """Run once the parents have ended, however they ended. Refused between a check and a report."""
    for_each: Query | Side | list[dict[str, Any]] | None = None
    """Run once for each row, which templates see as `row`. Its first column identifies it."""
    reads: list[TableRead] | None = None
    """The tables that it reads, where milkrun cannot see them: in a `command`, a `CALL` or SQL that it cannot parse."""
    writes: list[TableWritten] | None = None
    """The same for the tables that it changes. `[]` says that it changes none."""
    repeatable: bool | None = None
    """`true`: running it twice in one run does no harm. `false`: once it has succeeded, that run does not repeat it.
    Default: as its SQL shows."""

    @property
    def kind(self) -> str:
        return next((kind for kind in TASK_KINDS + self.added_keys if getattr(self, kind) is not None), "")

    @property
    def settings(self) -> Any:
        """The value under the key of its kind."""
        return getattr(self, self.kind)

    @property
    def changed_table(self) -> str | None:
        return self.when.changed if isinstance(self.when, When) else None

    @property
    def queried_warehouse(self) -> str:
        """Where its own query runs."""
        return (self.load and self.load.source) or self.warehouse or "default"

    @property
    def for_each_query(self) -> Side | None:
        if isinstance(self.for_each, str):
            return Side(query=self.for_each)
        return self.for_each if isinstance(self.for_each, Side) else None

    def problems(self) -> Problems:
        yield from exactly_one(self, *TASK_KINDS, *self.added_keys)
        if self.env and self.command is None and not (self.python or (self.load and self.load.python)):
            yield "env", '"env" is for commands and Python functions only; remove it'
        if self.command == [] or (self.command and re.match(r"[\w.-]+ ", self.command[0])):
            yield "command", "no shell splits a command; write its words as a list, such as [dbt, build]"
        if isinstance(self.for_each, list) and not all(self.for_each):
            yield "for_each", "a row is empty; give each row at least the key that identifies it"


class PipelineFile(Model, kw_only=True):
    """A milkrun pipeline: a graph of tasks with an optional schedule."""

    tasks: dict[str, Task]
    """The steps. Name them with letters, digits, `_` and `-`."""
    description: str = ""
    """A note for readers."""
    schedule: str | None = None
    """Five cron fields, `every 15m` or `business day 3 at 07:00`. Default: on demand."""
    timezone: ZoneName | None = None
    """Of its schedule, periods and warehouse connections. Default: the project's."""
    period: PeriodUnit | None = None
    """A run reports on the last whole one before it. Default: since the previous scheduled time, or with no schedule
    the day before."""
    holidays: Holidays | None = None
    """For a schedule of business days. Default: the project's."""
    catchup: Literal["all", "latest"] | None = None
    """After downtime, run every missed time or only the last. Default: `all` for daily or slower schedules, else
    `latest`."""
    deadline: Duration | None = None
    """`milkrun serve` tells the owner when a run has not ended this long after its time."""
    suspend_after: Positive | None = None
    """Suspend the pipeline after this many failed runs in a row, and tell the owner."""
    dialect: WarehouseDialect | None = None
    """The dialect of its SQL, which is translated for a warehouse that speaks another. Default: the warehouse's."""
    params: dict[str, Any] = {}
    """Values for templates, which `--param` overrides."""
    on_failure: Owner | None = None
    """Its owner. Default: the project's."""

    @property
    def programs(self) -> set[str]:
        """The tasks that may make files."""
        return {name for name, task in self.tasks.items() if task.kind in ("command", "python")}
