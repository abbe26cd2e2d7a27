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
    period_start: datetime
    period_end: datetime
    # The params that its source could see, as a digest. With a period or params of its own, a run is a separate one.
    params: str
    is_separate: bool
    row_count: int
    # A JSON list of those that it filled.
    column_names: str
    cursor_type: str | None
    cursor_value: str | None
    loaded_at: datetime

    @classmethod
    def of(cls, context: TaskContext, source: str, as_of: datetime, params: str = "") -> "LoadedBatch":
        """Before any row has come."""
        run, item = context.run, f" [{context.item}]" if context.item else ""
        label = f"{run.pipeline}.{context.name}{item} {run.id}"
        who = run.pipeline, context.name, context.item, run.id, label
        start, end = run.period.starts_at(run.zone), run.period.ends_at(run.zone)
        return cls(source, *who, as_of, start, end, params, bool(run.overrides), 0, "[]", None, None, clock.now())

    def having(self, rows: int, names: Iterable[str]) -> "LoadedBatch":
        listed = json.dumps([name.lower() for name in names], ensure_ascii=False)
        return self._replace(row_count=rows, column_names=listed, loaded_at=clock.now())

    @property
    def columns(self) -> list[str]:
        """In lower case."""
        return list(json.loads(self.column_names))


_TYPES = {
    **dict.fromkeys(("as_of", "period_start", "period_end", "loaded_at"), ColumnType("timestamptz")),
    "is_separate": ColumnType("boolean"),
    "row_count": ColumnType("integer"),
}
_COLUMNS = [Column(name, _TYPES.get(name, ColumnType("text"))) for name in ("table_name", *LoadedBatch._fields)]


class _Origin(NamedTuple):
    pipeline: str
    task: str
    item: str


class _Stretch(NamedTuple):
    """Of one origin's batches."""

    first: datetime
    last: datetime
    of_this_source: int


class BatchLedger:
    """The batches of one table. They count only while it has rows, so that emptying it starts everything again.

    Make it before the table is changed.
    """

    def __init__(self, context: TaskContext, warehouse: Warehouse, target: Target, source: str) -> None:
        self._source = source
        self._is_history = bool(context.task.load and context.task.load.mode == "history")
        self._context = context
        self._warehouse = warehouse
        self._dialect = dialect = warehouse.dialect
        self._ledger = warehouse.own(BATCHES)
        self._key = table_key(target.name, warehouse)
        self._mine = self._equal(table_name=self._key)
        any_row = f"SELECT 1 FROM {dialect.table(target.place)} LIMIT 1"
        self.has_rows = bool(target.existing and warehouse.value(any_row))
        self._counts = bool(target.existing and warehouse.describe(self._ledger))
        if self._counts and not self.has_rows:  # Unless a snapshot with no rows has emptied it.
            last = self._first("TRUE", "loaded_at", "DESC")
            self._counts = bool(last and not last.row_count and context.task.load and context.task.load.delete_missing)

    def version(self) -> object:
        """It changes with every load."""
        newest = f"count(*), max({self._dialect.name('loaded_at')})"
        count, loaded_at = self._select(newest, "TRUE")[0] if self._counts else (0, None)
        return count, isinstance(loaded_at, datetime) and loaded_at.timestamp()

    def require_unchanged(self, refusal: MilkrunError) -> None:
        self._warehouse.require_unchanged(self._ledger, self._mine, ("label", "loaded_at"), refusal)

    def last_of_source(self) -> LoadedBatch | None:
        return self._first(self._equal(source=self._source), "loaded_at", "DESC")

    def of_this_run(self) -> LoadedBatch | None:
        return self._first(f"{self._equal(run_id=self._context.run.id)} AND {self._own}", "loaded_at", "DESC")

    def own_with_rows(self, order: str) -> LoadedBatch | None:
        """This task's first for ASC, and its last for DESC."""
        return self._first(f"{self._own} AND {self._dialect.name('row_count')} > 0", "loaded_at", order)

    def alike(self, batch: LoadedBatch, *, is_dated: bool) -> list[LoadedBatch]:
        """This task's in other runs that may have the same rows, by their query or by a period that was asked for."""
        name, literal = self._dialect.name, self._dialect.literal
        overlaps = f"""{name("period_start")} < {literal(batch.period_end)}
            AND {name("period_end")} > {literal(batch.period_start)}
            AND {self._equal(params=batch.params)} AND {"TRUE" if batch.is_separate else name("is_separate")}"""
        is_same = self._equal(source=batch.source) if is_dated else "FALSE"
        others = f"{self._own} AND NOT ({self._equal(run_id=batch.run_id)}) AND {name('row_count')} > 0"
        return self._all(f"{others} AND ({is_same} OR ({overlaps})) ORDER BY {name('loaded_at')}")

    def among(self, labels: str) -> list[LoadedBatch]:
        """`labels` is a query."""
        return self._all(f"{self._dialect.name('label')} IN ({labels})")

    def latest(self) -> LoadedBatch | None:
        return self._first("TRUE", "as_of", "DESC")

    def next_after(self, moment: datetime) -> LoadedBatch | None:
        return self._first(f"{self._dialect.name('as_of')} > {self._dialect.literal(moment)}", "as_of", "ASC")

    def labels_of_others(self) -> str | None:
        """A query for those of other tasks' batches. None if there are none."""
        if self._own_origins.issuperset(self._origins):
            return None
        ledger, label = self._dialect.table(self._ledger), self._dialect.name("label")
        return f"SELECT {label} AS _milkrun_label FROM {ledger} WHERE {self._mine} AND NOT {self._own}"

    def record(self, batch: LoadedBatch, *, forget_others: bool = False) -> None:
        """In place of this run's earlier one."""
        warehouse, same = self._warehouse, self._equal(run_id=batch.run_id)
        if batch.source == FILES or self._is_history:  # Each time that was loaded counts.
            same += f" AND {self._equal(as_of=batch.as_of)}"
        outdated = f"{self._own} AND {same}" if self._counts and not forget_others else "TRUE"
        warehouse.create_table(self._ledger, _COLUMNS)
        warehouse.execute(f"DELETE FROM {self._dialect.table(self._ledger)} WHERE {self._mine} AND {outdated}")
        warehouse.insert_rows(self._ledger, [column.name for column in _COLUMNS], [(self._key, *batch)])

    @cached_property
    def _origins(self) -> dict[_Origin, _Stretch]:
        name, source = self._dialect.name, self._equal(source=self._source)
        who, as_of = ", ".join(map(name, _Origin._fields)), name("as_of")
        selected = f"{who}, min({as_of}), max({as_of}), count(CASE WHEN {source} THEN 1 END)"
        rows = self._select(selected, f"TRUE GROUP BY {who}") if self._counts else []
        return {_Origin._make(row[:3]): _Stretch._make(row[3:]) for row in rows}

    @cached_property
    def _own_origins(self) -> set[_Origin]:
        """A pipeline, task or row that is gone may be this one, renamed.

        It is if it had the same source. Failing that, it is unless it was another row, or has run beside this one.
        """
        context = self._context
        this = _Origin(context.run.pipeline, context.name, context.item)
        gone = {origin: stretch for origin, stretch in self._origins.items() if self._is_gone(origin)}
        own = self._origins.get(this)
        earlier = {
            origin
            for origin, stretch in gone.items()
            if (origin.item == this.item or "" in (origin.item, this.item))
            and not (own and stretch.last.timestamp() >= own.first.timestamp())
        }
        return {this, *({origin for origin, stretch in gone.items() if stretch.of_this_source} or earlier)}

    @cached_property
    def _own(self) -> str:
        return f"({' OR '.join(f'({self._equal(**each._asdict())})' for each in sorted(self._own_origins))})"

    def _is_gone(self, origin: _Origin) -> bool:
        context = self._context
        if origin.pipeline != context.run.pipeline:
            return origin.pipeline not in pipeline_files(context.resources.environment.root)
        if origin.task != context.name:
            return bool(context.pipeline and origin.task not in context.pipeline.tasks)
        return origin.item != context.item and origin.item not in context.all_items

    def _equal(self, **values: object) -> str:
        dialect = self._dialect
        return " AND ".join(f"{dialect.name(name)} = {dialect.literal(value)}" for name, value in values.items())

    def _first(self, condition: str, by: str, order: str) -> LoadedBatch | None:
        return next(iter(self._all(f"{condition} ORDER BY {self._dialect.name(by)} {order} LIMIT 1")), None)

    def _all(self, rest: str) -> list[LoadedBatch]:
        names = ", ".join(map(self._dialect.name, LoadedBatch._fields))
        return list(map(LoadedBatch._make, self._select(names, rest))) if self._counts else []

    def _select(self, selected: str, rest: str) -> list[tuple[object, ...]]:
        query = f"SELECT {selected} FROM {self._dialect.table(self._ledger)} WHERE {self._mine} AND {rest}"
        return self._warehouse.fetch(query).rows
