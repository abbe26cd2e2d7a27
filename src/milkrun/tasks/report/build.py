"""Runs each query of a report once, and cuts its rows into scratch files: by recipient, then by size."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from milkrun.config.model.report import Report
from milkrun.config.model.sheets import Sheet
from milkrun.core.text import count
from milkrun.state.excerpts import TABLE_ROWS, Figure
from milkrun.state.reports import key_without_group
from milkrun.tasks.context import TaskContext
from milkrun.tasks.report.burst import Recipients
from milkrun.tasks.report.figures import SheetFigures, Values
from milkrun.tasks.report.view import View
from milkrun.tasks.report.writers.base import EVERYBODY, BuiltSheet, Cut, Format, Part, SheetWriter
from milkrun.warehouses.base import LocalRows, Warehouse
from milkrun.warehouses.duckdb.dialect import DUCKDB

# Small enough that rows of many kilobytes keep memory flat.
_BATCH_ROWS = 8192
_EXCERPT_CHARACTERS = 200
# Of each recipient, for charts.
_DRAWN_ROWS = 20_000


class SheetRows(NamedTuple):
    """A sheet's rows, before they are written."""

    name: str
    view: View
    engine: Warehouse
    # The query's columns as c0, c1 and so on, and then `_burst_key`. It may be read only once.
    relation: str
    is_cut: bool


class SheetBuilder:
    def __init__(self, context: TaskContext, report: Report, form: Format, scratch: Path, values: Values) -> None:
        self._context = context
        self._report = report
        self._format = form
        self._scratch = scratch
        self._values = values
        self._split_rows = report.split_rows or form.default_split_rows
        self._paths = (scratch / f"part-{number}" for number in itertools.count())

    @contextmanager
    def rows_of(
        self, warehouse: Warehouse, name: str, spec: Sheet, query: str, recipients: Recipients | None
    ) -> Iterator[SheetRows]:
        where = f'the sheet "{name}"' if name else "the report's query"
        spec = replace(spec, shared=bool((recipients or self._report.only_new) and spec.shared))
        recipients = None if spec.shared else recipients
        # In a database that milkrun only reads, the values may decide a column's type.
        declared = warehouse.columns_of(query) if recipients and not warehouse.is_read_only else None
        key_at = recipients.key_position(declared, where) if recipients and declared else None
        with warehouse.local_rows(query, self._scratch) as (engine, relation, columns):
            if recipients and not declared:
                key_at = recipients.key_position(columns, where)
            as_sql = partial(self._context.expression, warehouse=engine)
            view = View(spec, columns, where, is_designed=self._report.is_designed, as_sql=as_sql)
            view.check_rules(engine, relation)
            text = "''" if key_at is None else DUCKDB.text(f"c{key_at}", columns[key_at].type)
            # Through its bytes, so that no collation can mix two keys.
            keyed = f"(SELECT *, decode(encode({text})) AS _burst_key FROM {relation})"
            yield SheetRows(name, view, engine, keyed, key_at is not None)

    def build(self, rows: SheetRows, recipients: Recipients | None) -> BuiltSheet:
        name, view, engine, relation, is_cut = rows
        figures = SheetFigures(view, self._values)

        def figures_for(key: str, number: int) -> tuple[list[Figure | None], list[Figure]]:
            return figures.of(EVERYBODY if view.spec.shared else key, number, key_without_group(key))

        with ExitStack() as tables:
            if figures.needs_rows:
                relation = tables.enter_context(engine.temporary_table(f"SELECT * FROM {relation}"))
                figures.read(engine, relation)
            relation = view.relation(relation, "_burst_key")
            writer = self._format.writer(name, view, LocalRows(engine, relation, view.labelled_columns))
            sheet = BuiltSheet(name, view, {}, self._write(iter(()), writer, view), figures_for)
            batches_of_all = engine.stream(_select(writer, view, relation, is_cut=is_cut), _BATCH_ROWS)
            for key, own in itertools.groupby(self._slices(batches_of_all, name), lambda keyed: keyed[0]):
                batches = (batch for _, batch in own)
                if is_cut and recipients and key not in recipients.by_key:
                    recipients.unmatched[key] += sum(map(len, batches))
                else:
                    assert key is not None and key not in sheet.cuts
                    sheet.cuts[key] = self._write(batches, writer, view)
        return sheet

    def _slices(self, batches: Iterator[pa.RecordBatch], sheet: str) -> Iterator[tuple[str | None, pa.RecordBatch]]:
        """Batches in which all rows have one key."""
        rows = 0
        for batch in batches:
            rows += len(batch)
            self._context.progress(f"{count(rows, 'row')} written" + (f" to {sheet}" if sheet else ""))
            if "burst_key" not in batch.schema.names:
                yield EVERYBODY, batch
                continue
            runs = pc.run_end_encode(batch["burst_key"])
            bounds = itertools.pairwise([0, *runs.run_ends.to_pylist()])
            for key, (start, end) in zip(runs.values.to_pylist(), bounds, strict=True):
                yield key, batch[start:end]

    def _write(self, batches: Iterator[pa.RecordBatch], writer: SheetWriter, view: View) -> Cut:
        cut = Cut([Part(next(self._paths))])
        file = writer.open(cut.parts[-1].path, 0)
        try:
            for batch in batches:
                _keep_first_rows(cut, batch, view)
                cut.row_hashes = (cut.row_hashes + (pc.sum(batch["row_hash"]).as_py() or 0)) % 2**64
                while len(batch):
                    if cut.parts[-1].rows == self._split_rows:
                        file.close()
                        cut.parts.append(Part(next(self._paths)))
                        file = writer.open(cut.parts[-1].path, cut.rows)
                    room = self._split_rows - cut.parts[-1].rows if self._split_rows else len(batch)
                    taken, batch = batch[:room], batch[room:]
                    file.write(taken)
                    cut.parts[-1].rows += len(taken)
        finally:
            file.close()
        return cut


def _select(writer: SheetWriter, view: View, rows: str, *, is_cut: bool) -> str:
    columns, shown = view.all_columns, range(len(view.columns))
    texts = [DUCKDB.text(f"c{at}", column.type) for at, column in enumerate(columns)]
    selected = [f"{expression} AS s{at}" for at, expression in enumerate(writer.selected)]
    drawn = sorted({view.position(name) for chart in view.spec.charts for name in chart.columns})
    # A change in a hidden column that nothing shows is no change of the report.
    hashed = [*(f"c{at}" for at in sorted({*shown, *drawn})), *(f"h{at}" for at in range(len(view.rules)))]
    selected.append(f"{DUCKDB.row_hash(hashed)} AS row_hash")
    selected += (f"{texts[at]} AS drawn_{at}" for at in drawn)
    if view.spec.inline:
        limit = _EXCERPT_CHARACTERS
        shortened = (
            f"if(length({text}) > {limit}, left({text}, {limit}) || '…', {text})" for text in texts[: len(shown)]
        )
        selected.append(f"[{', '.join(shortened)}] AS texts")
        if view.rules:
            selected.append(f"[{', '.join(view.rule_at(at) or 'NULL' for at in shown)}] AS rules")
    if not is_cut:
        return f"SELECT {', '.join(selected)} FROM {rows}"
    # In the query's own order within a key.
    numbered = f"SELECT *, row_number() OVER () AS position FROM {rows}"
    ordered = f"SELECT * FROM ({numbered}) ORDER BY encode(_burst_key), position"
    return f"SELECT {', '.join(selected)}, _burst_key AS burst_key FROM ({ordered})"


def _keep_first_rows(cut: Cut, batch: pa.RecordBatch, view: View) -> None:
    if view.spec.charts and cut.rows < _DRAWN_ROWS:
        names = [name for name in batch.schema.names if name.startswith("drawn_")]
        cut.drawn.append(batch.select(names)[: _DRAWN_ROWS - cut.rows])
    if view.spec.inline and cut.rows < TABLE_ROWS:
        first = batch[: TABLE_ROWS - cut.rows]
        cut.first_rows += first["texts"].to_pylist()
        for rules in first["rules"].to_pylist() if view.rules else ():
            cut.first_fills.append([None if at is None else view.rules[at].fill for at in rules])
