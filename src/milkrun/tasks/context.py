"""What one attempt at a task is handed, and what it hands back."""

import errno
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from milkrun.config.model.pipeline import Task
from milkrun.config.pipelines import Pipeline
from milkrun.config.sql_files import sql_text
from milkrun.config.templates.render import render_sql, render_text
from milkrun.config.templates.scope import Scope, scope_of
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.core.observer import Observer
from milkrun.core.redaction import redact
from milkrun.core.run import Run
from milkrun.core.sqltext import DialectName, as_query, only_reads, single_query, split_statements, words
from milkrun.core.stop import Stop
from milkrun.core.unnamed_files import close_unnamed_files
from milkrun.core.waiting import Waiting
from milkrun.resources import Resources
from milkrun.stages.base import Stage
from milkrun.state.writes import TableWrite
from milkrun.tasks.footprint import Footprint
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import TableName


class TaskResult(Struct):
    # One line for people, such as "1,200 rows from 2 files into raw.claims".
    headline: str
    # Kept in the state and printed by --json: plain values, and small.
    details: dict[str, Any] = field(default_factory=dict)
    # Shown in the closing summary.
    warnings: list[str] = field(default_factory=list)
    # Also sends the warnings to the pipeline's owner.
    tell_owner: bool = False
    # Also skips what follows.
    skipped: bool = False


class RunOptions(Struct, frozen=True):
    """What was asked for on the command line, beyond which run."""

    send: bool = True
    resend: tuple[str, ...] = ()
    reload: bool = False


def _unset(_: Waiting | None) -> None:
    """Stands for a default that needs the context itself."""


class TaskContext(Struct, kw_only=True):
    resources: Resources
    run: Run
    name: str
    task: Task
    # None for a task on its own, such as `milkrun load`.
    pipeline: Pipeline | None = None
    # Checks that have passed, on tables that this task reads: one context for each check, or for each of its rows.
    # The task must use no row that they would fail, whoever has written since.
    checks: tuple["TaskContext", ...] = ()
    # The tables that those checks read, in lower case and through views. None if they are not all known.
    checked_tables: tuple[TableName, ...] | None = None
    footprint: Footprint = field(default_factory=Footprint)
    # Call it when the task goes on for a while without its tables, so that other runs may have them.
    release_tables: Callable[[], None] = lambda: None
    # Call it when the task starts to wait, or waits for something else, and with None before it works again.
    # Meanwhile its run leaves its place to others, so that last call may take a while. By default it writes a note.
    waiting: Callable[[Waiting | None], None] = _unset
    # Raises Stopped if the run has been cancelled, or the task suspended. Call it before each message.
    check_controls: Callable[[], None] = lambda: None
    # The dialect that the pipeline's SQL is written in, if it names one.
    dialect: DialectName | None = None
    options: RunOptions = field(default_factory=RunOptions)
    observer: Observer = field(default_factory=Observer)
    stop: Stop = field(default_factory=Stop)
    # Under for_each: the row, and its first value as text.
    row: dict[str, Any] | None = None
    item: str = ""
    # The same of all the task's rows.
    all_items: Collection[str] = ()
    # Emptied before each run, so that a killed process leaves nothing for long. None: the system's.
    scratch_root: Path | None = None
    # The claims on tables under which it runs; a milkrun that a command starts does not wait for them.
    claims: str = ""
    # The bytes billed for each connection that has ended. All copies of a task's context share the list.
    bills: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.waiting is _unset:
            self.waiting = self._note_waiting

    @property
    def scope(self) -> Scope:
        return scope_of(self.run, self.name, self.row)

    def scope_for(self, recipient: dict[str, Any] | None) -> Scope:
        """In a burst, `row` also holds the recipient's row."""
        return self.scope if recipient is None else scope_of(self.run, self.name, (self.row or {}) | recipient)

    def render(self, template: str) -> str:
        return render_text(template, self.scope)

    @contextmanager
    def warehouse(self, name: str | None = None, *, only_reads: bool = False) -> Iterator[Warehouse]:
        """A connection to the task's warehouse, or to another. Hold it no longer than the work needs.

        With `only_reads`, write nothing but temporary tables. It then shares a DuckDB file with other readers.
        """
        source = self.resources.warehouse(name or self.task.warehouse or "default")
        label = f"{self.run.pipeline}.{self.name}".strip(".")
        with source.connect(self.run.zone, self.stop, self.waiting, label, only_reads=only_reads) as warehouse:
            try:
                yield warehouse
            finally:
                if (billed := warehouse.bytes_billed()) is not None:
                    self.bills.append(billed)

    def billed(self, since: int = 0) -> dict[str, int]:
        """For a result's details. `since` is how long `bills` was when the work began."""
        return {"bytes_billed": sum(bills)} if (bills := self.bills[since:]) else {}

    def only_selects(self, source: str) -> bool:
        """Whether a user's statements, or those of their .sql file, can run on a connection that only reads."""
        name = self.task.warehouse or "default"
        self.resources.require("warehouse", name)
        if (settings := self.resources.environment.warehouses[name]).is_read_only:
            return True
        written_in = self.dialect or settings.dialect
        statements = split_statements(self._filled(source, written_in), written_in)
        return all(only_reads(each, written_in) and "nextval" not in words(each, written_in) for each in statements)

    def stage(self, name: str) -> Stage:
        """Its calls end when the task is stopped."""
        return self.resources.stage(name).stopped_by(self.stop)

    def script(self, source: str, warehouse: Warehouse) -> list[str]:
        """A user's statements, or those of their .sql file: filled in, and in the warehouse's dialect."""
        written_in = self._written_for(warehouse)
        statements = split_statements(self._filled(source, written_in), written_in)
        return [self._translated(statement, warehouse) for statement in statements]

    def query(self, source: str, warehouse: Warehouse) -> str:
        """The same for one query. Run it inside `warehouse.reading()`."""
        written_in = self._written_for(warehouse)
        return self._translated(single_query(self._filled(source, written_in), written_in), warehouse)

    def expression(self, source: str, warehouse: Warehouse, **names: Any) -> str:
        """The same for an expression, such as a `where`. It comes back in brackets."""
        written_in = self._written_for(warehouse)
        query = single_query(f"SELECT ({self._filled(source, written_in, **names)}\n)", written_in)
        return re.sub(r"^SELECT\s*", "", self._translated(query, warehouse))

    def condition(self, source: str, warehouse: Warehouse) -> str:
        """The same for a query or a bare expression. It comes back as a query."""
        written_in = self._written_for(warehouse)
        sql = as_query(self._filled(source, written_in), written_in)
        return self._translated(single_query(sql, written_in), warehouse)

    def is_true(self, source: str, warehouse: Warehouse) -> bool:
        """Asks a condition, which gives one boolean. NULL and no row are false."""
        query = self.condition(source, warehouse)
        with warehouse.reading():
            columns, rows = warehouse.first_rows(query, 2)
        answer = rows[0][0] if rows and columns else None
        # MySQL, SQL Server, Oracle and SQLite have no booleans.
        is_truth = isinstance(answer, bool | None) or (warehouse.is_read_only and answer in (0, 1))
        if len(columns) != 1 or len(rows) > 1 or not is_truth:
            raise MilkrunError("the condition must give one true or false, as `select count(*) > 0 from t` does")
        return bool(answer)

    @contextmanager
    def writing(self, writes: Sequence[TableWrite]) -> Iterator[datetime]:
        """Puts on record that the block writes these tables, so that other runs know whose rows they hold."""
        started = clock.now()
        if self.pipeline and writes:
            self.resources.state.writes.start(self.run, self.name, self.item, writes, started)
        yield started
        if self.pipeline and writes:
            self.resources.state.writes.finish(self.run, self.name, self.item, started)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder that is removed afterwards."""
        import tempfile

        if self.scratch_root:
            self.scratch_root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.scratch_root, prefix="milkrun-") as folder:
            try:
                yield Path(folder)
            except OSError as error:
                if error.filename or error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                    raise
                # A write that fails does not name its file.
                raise MilkrunError(
                    f"{os.strerror(error.errno)}, while working with scratch files in {Path(folder).parent}; "
                    "make room, and retry"
                ) from error
            finally:
                close_unnamed_files(Path(folder))

    def progress(self, text: str) -> None:
        self.observer.progress(self.name, self._labelled(text))

    def output(self, line: str) -> None:
        self.observer.output(self.name, self._labelled(line))

    def note(self, text: str) -> None:
        self.observer.note(self.name, self._labelled(text))

    def _note_waiting(self, waiting: Waiting | None) -> None:
        if waiting:
            self.note(f"waiting for {waiting.what}")

    def _labelled(self, text: str) -> str:
        return redact(f"{self.item}: {text}" if self.item else text)

    def _filled(self, source: str, dialect: DialectName, **names: Any) -> str:
        return render_sql(sql_text(self.resources.environment.root, source), self.scope | names, dialect)

    def _written_for(self, warehouse: Warehouse) -> DialectName:
        """A database that milkrun only reads always gets SQL in its own dialect."""
        return warehouse.dialect.id if warehouse.is_read_only else self.dialect or warehouse.dialect.id

    def _translated(self, statement: str, warehouse: Warehouse) -> str:
        if self._written_for(warehouse) == warehouse.dialect.id:
            return statement
        from milkrun.warehouses.translation import translate

        return translate(statement, self.dialect or "duckdb", warehouse.dialect.id)
