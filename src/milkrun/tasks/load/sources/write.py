"""Puts the rows of a query or a function into the table, as the load's mode says."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from milkrun.core.errors import MilkrunError
from milkrun.core.text import count
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.batch_ledger import BatchLedger, LoadedBatch
from milkrun.tasks.load.modes.arrived import Arrived, lent
from milkrun.tasks.load.modes.increment import Increment, are_rows_of
from milkrun.tasks.load.modes.keyed import apply_by_key, one_for_each_key
from milkrun.tasks.load.modes.period import replace_period
from milkrun.tasks.load.modes.upsert import rows_changed_by
from milkrun.tasks.load.reruns import replaces_own_rows, tense_of
from milkrun.tasks.load.sources.columns import SourceLoad
from milkrun.tasks.load.sources.rows import SourceRows
from milkrun.tasks.load.target import LINE, RUN_COLUMN
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import Column, ColumnType


class SourceWriter:
    """Inside the transaction, for a table that has its columns."""

    def __init__(
        self, context: TaskContext, load: SourceLoad, warehouse: Warehouse, ledger: BatchLedger, batch: LoadedBatch
    ) -> None:
        self._context = context
        self._load = load
        self._spec, self._target = load.spec, load.target
        self._warehouse = warehouse
        self._ledger = ledger
        self._batch = batch
        self._table = warehouse.dialect.table(load.target.place)
        self._is_marked = load.spec.mode == "append" and (not load.target.existing or RUN_COLUMN in load.target.columns)

    def appended_already(self, given: SourceRows) -> LoadedBatch | None:
        """This run's earlier batch, if it has these very rows. Raises if it has others that are to stay."""
        own = self._ledger.of_this_run() if self._spec.mode == "append" and not self._spec.cursor else None
        if not (own and own.row_count and given.relation) or replaces_own_rows(self._context, own):
            return None
        with self._arrived(given) as rows:
            mark = f"{rows.dialect.name(rows.mark(RUN_COLUMN))} = {rows.dialect.literal(own.label)}"
            if self._is_marked and not rows.number_of(f"{self._table} WHERE {mark}"):
                return None
            if are_rows_of(own.label, rows) if self._is_marked else own.row_count == rows.count:
                return own
        raise MilkrunError(
            f"this run has added {count(own.row_count, 'row')} to {self._target.name}, and {self._load.source} now "
            'gives other rows; run with --reload to replace them, or give the task "repeatable: false" to keep them',
            details={"needs_reload": True},
        )

    def write(self, given: SourceRows) -> tuple[int, str]:
        """Returns how many rows count as loaded, and what else the headline is to say."""
        spec = self._spec
        if spec.mode == "replace":
            self._clear(given)
        elif spec.mode == "append" and not spec.cursor:
            self._remove_own_rows()
        elif self._ledger.has_rows or spec.mode in ("period", "history") or not self._may_add_first():
            with self._arrived(given) as rows:
                return self._change(rows)
        self._add(given)
        if spec.has_key:
            rows = Arrived(self._warehouse, self._target, self._table, _columns(given), self._load.source, given.number)
            one_for_each_key(rows, spec)
        return given.number, ""

    def _may_add_first(self) -> bool:
        """Into an empty table rows go straight, which spares a first load a copy of them all."""
        spec = self._spec
        return not spec.has_key or (self._warehouse.has_transactional_ddl and not (spec.order_by or spec.python))

    def _clear(self, given: SourceRows) -> None:
        if self._ledger.has_rows and not (given.number or self._spec.allow_empty):
            raise refusal(
                f"{self._load.source} gives no rows, so {self._target.name} would be emptied",
                [Advice("if that is right", {"allow_empty": True})],
            )
        self._warehouse.execute(f"DELETE FROM {self._table} WHERE TRUE")

    def _remove_own_rows(self) -> None:
        if self._is_marked and (own := self._ledger.of_this_run()):
            dialect = self._warehouse.dialect
            mark = dialect.name(self._target.columns[RUN_COLUMN].name)
            self._warehouse.execute(f"DELETE FROM {self._table} WHERE {mark} = {dialect.literal(own.label)}")

    def _add(self, given: SourceRows) -> None:
        # Where DDL is not transactional, rows go through a scratch table anyway.
        if given.batches is None or not self._warehouse.has_transactional_ddl:
            with self._arrived(given) as rows:
                rows.insert()
            return
        import pyarrow as pa

        batches = given.batches
        if self._is_marked:
            label = pa.array([self._batch.label])
            field = pa.field(RUN_COLUMN, pa.dictionary(pa.int8(), pa.string()))
            zero = pa.scalar(0, pa.int8())
            marked = (
                each.append_column(field, pa.DictionaryArray.from_arrays(pa.repeat(zero, len(each)), label))
                for each in given.batches
            )
            batches = pa.RecordBatchReader.from_batches(given.batches.schema.append(field), marked)
        self._warehouse.append(self._target.place, batches)

    @contextmanager
    def _arrived(self, given: SourceRows) -> Iterator[Arrived]:
        warehouse, columns = self._warehouse, _columns(given)
        with nullcontext(given.relation) if given.relation else lent(warehouse, given.batches, columns) as relation:
            rows = Arrived(warehouse, self._target, relation, columns, self._load.source, given.number)
            if self._is_marked:
                rows.add_constant(Column(rows.mark(RUN_COLUMN), ColumnType("text")), self._batch.label)
            yield rows

    def _change(self, rows: Arrived) -> tuple[int, str]:
        spec, ledger = self._spec, self._ledger
        if spec.mode == "period":
            replaced = replace_period(rows, spec, self._context)
            return rows.count, f"in place of {count(replaced, 'row')}" if replaced else ""
        if spec.mode == "append":
            return self._add_increment(rows), ""
        by_cursor = [rows.column(spec.cursor, "cursor").name] if spec.cursor else []
        keys = one_for_each_key(rows, spec, *([*by_cursor, LINE] if spec.python and rows.count else []))
        if spec.mode == "merge" and not spec.delete_missing:
            self._refuse_older_rows(rows, keys)
        return rows.count, apply_by_key(rows, spec, keys, self._batch.as_of, ledger)

    def _add_increment(self, rows: Arrived) -> int:
        spec, ledger = self._spec, self._ledger
        increment = Increment(rows, rows.column(str(spec.cursor), "cursor"), ledger.labels_of_others())
        first = ledger.own_with_rows("ASC")
        names = first.columns if first else [column.name.lower() for column in rows.columns]
        return increment.add_new(names, repeats_nulls=spec.query is not None, reload=self._load.reload)

    def _refuse_older_rows(self, rows: Arrived, keys: list[Column]) -> None:
        spec, later = self._spec, self._ledger.next_after(self._batch.as_of)
        if not later or spec.order_by or self._load.reload or tense_of(self._context, spec) == "present":
            return
        if changed := rows_changed_by(rows, keys):
            raise MilkrunError(
                f"this run would change {count(changed, 'row')} of {self._target.name}, which the later run "
                f"{later.run_id} has loaded since, so older values might take the place of newer ones. If they are "
                'corrections, run with --reload; if a column tells which row is newer, name it in "order_by"',
                details={"needs_reload": True},
            )


def _columns(given: SourceRows) -> list[Column]:
    return [Column(column.name, column.type) for column in given.columns.values()]
