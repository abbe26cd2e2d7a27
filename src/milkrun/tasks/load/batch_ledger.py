"""`milkrun.batches`: one row for what a run took from a query, a function or a snapshot. It commits with the rows."""

import json
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from milkrun.config.pipelines import pipeline_files
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.ledger import table_key
from milkrun.tasks.load.target import Target
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import Column, ColumnType, TableName

BATCHES = TableName(("milkrun", "batches"))
FILES = "files"


class LoadedBatch(NamedTuple):
    # A digest of the query or the function with all that it was given, or FILES.
    source: str
    pipeline: str
    task: str
    item: str
    run_id: str
    # What its rows hold in the column `_run`, in the mode append.
    label: str
    # The time that its rows speak of.
    as_of: datetime
    row_count: int
    # A JSON list of those that it filled.
    column_names: str
    cursor_type: str | None
    cursor_value: str | None
    loaded_at: datetime

    @classmethod
    def of(cls, context: TaskContext, source: str, as_of: datetime) -> "LoadedBatch":
        """Before any row has come."""
        run, item = context.run, f" [{context.item}]" if context.item else ""
        label = f"{run.pipeline}.{context.name}{item} {run.id}"
        who = run.pipeline, context.name, context.item, run.id, label
        return cls(source, *who, as_of, 0, "[]", None, None, clock.now())

    def having(self, rows: int, names: Iterable[str]) -> "LoadedBatch":
        listed = json.dumps([name.lower() for name in names], ensure_ascii=False)
        return self._replace(row_count=rows, column_names=listed, loaded_at=clock.now())

    @property
    def columns(self) -> list[str]:
        """In lower case."""
        return list(json.loads(self.column_names))


_TYPES = {
    "as_of": ColumnType("timestamptz"),
    "loaded_at": ColumnType("timestamptz"),
    "row_count": ColumnType("integer"),
}
_COLUMNS = [Column(name, _TYPES.get(name, ColumnType("text"))) for name in ("table_name", *LoadedBatch._fields)]


class BatchLedger:
    """The batches of one table. They count only while it has rows, so that emptying it starts everything again.

    Make it before the table is changed.
    """

    def __init__(self, context: TaskContext, warehouse: Warehouse, target: Target) -> None:
        self._context = context
        self._warehouse = warehouse
        self._dialect = dialect = warehouse.dialect
        self._ledger = warehouse.own(BATCHES)
        self._key = table_key(target.name, warehouse)
        self._mine = self._equal(table_name=self._key)
        self._exists = warehouse.describe(self._ledger) is not None
        self.has_rows = bool(
            target.existing and warehouse.value(f"SELECT 1 FROM {dialect.table(target.place)} LIMIT 1")
        )

    def version(self) -> object:
        """It changes with every load."""
        newest = f"count(*), max({self._dialect.name('loaded_at')})"
        count, loaded_at = self._select(newest, "TRUE")[0] if self._counts else (0, None)
        return count, isinstance(loaded_at, datetime) and loaded_at.timestamp()

    def require_unchanged(self, refusal: MilkrunError) -> None:
        self._warehouse.require_unchanged(self._ledger, self._mine, ("label", "loaded_at"), refusal)

    def last_of(self, source: str) -> LoadedBatch | None:
        return self._first(self._equal(source=source), "loaded_at", "DESC")

    def of_this_run(self) -> LoadedBatch | None:
        return self._first(f"{self._equal(run_id=self._context.run.id)} AND {self._own}", "loaded_at", "DESC")

    def own_with_rows(self, order: str) -> LoadedBatch | None:
        """This task's first for ASC, and its last for DESC."""
        return self._first(f"{self._own} AND {self._dialect.name('row_count')} > 0", "loaded_at", order)

    def latest(self) -> LoadedBatch | None:
        return self._first("TRUE", "as_of", "DESC")

    def next_after(self, moment: datetime) -> LoadedBatch | None:
        return self._first(f"{self._dialect.name('as_of')} > {self._dialect.literal(moment)}", "as_of", "ASC")

    def labels_of_others(self) -> str | None:
        """A query for those of other tasks' batches. None if there are none."""
        if all(self._is_own(*each) for each in self._writers):
            return None
        ledger = self._dialect.table(self._ledger)
        return f"SELECT {self._dialect.name('label')} FROM {ledger} WHERE {self._mine} AND NOT {self._own}"

    def record(self, batch: LoadedBatch) -> None:
        """In place of this run's earlier one for that time."""
        warehouse, same = self._warehouse, self._equal(run_id=batch.run_id, as_of=batch.as_of)
        outdated = f"{self._own} AND {same}" if self.has_rows else "TRUE"
        warehouse.create_table(self._ledger, _COLUMNS)
        warehouse.execute(f"DELETE FROM {self._dialect.table(self._ledger)} WHERE {self._mine} AND {outdated}")
        warehouse.insert_rows(self._ledger, [column.name for column in _COLUMNS], [(self._key, *batch)])

    @property
    def _counts(self) -> bool:
        return self._exists and self.has_rows

    @cached_property
    def _writers(self) -> list[tuple[str, ...]]:
        names = ", ".join(map(self._dialect.name, ("pipeline", "task", "item")))
        return [tuple(map(str, row)) for row in self._select(f"DISTINCT {names}", "TRUE")] if self._counts else []

    @cached_property
    def _own(self) -> str:
        own = (each for each in self._writers if self._is_own(*each))
        conditions = [f"({self._equal(pipeline=pipeline, task=task, item=item)})" for pipeline, task, item in own]
        return f"({' OR '.join(conditions) or 'FALSE'})"

    def _is_own(self, pipeline: str, task: str, item: str) -> bool:
        """A task or a pipeline that is gone may be this one, renamed."""
        context = self._context
        if item != context.item:
            return False
        if pipeline != context.run.pipeline:
            return task == context.name and pipeline not in pipeline_files(context.resources.environment.root)
        return task == context.name or bool(context.pipeline and task not in context.pipeline.tasks)

    def _equal(self, **values: object) -> str:
        dialect = self._dialect
        return " AND ".join(f"{dialect.name(name)} = {dialect.literal(value)}" for name, value in values.items())

    def _first(self, condition: str, by: str, order: str) -> LoadedBatch | None:
        if not self._counts:
            return None
        names = ", ".join(map(self._dialect.name, LoadedBatch._fields))
        rows = self._select(names, f"{condition} ORDER BY {self._dialect.name(by)} {order} LIMIT 1")
        return LoadedBatch._make(rows[0]) if rows else None

    def _select(self, selected: str, rest: str) -> list[tuple[object, ...]]:
        query = f"SELECT {selected} FROM {self._dialect.table(self._ledger)} WHERE {self._mine} AND {rest}"
        return self._warehouse.fetch(query).rows
