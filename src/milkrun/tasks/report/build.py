"""Runs each query of a report once, and cuts its rows into scratch files: by recipient, then by size."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from milkrun.config.model.report import Report, Sheet
from milkrun.core.errors import MilkrunError
from milkrun.core.kinds import FORMATS
from milkrun.core.text import count
from milkrun.state.reports import CHART_ROWS, TABLE_ROWS
from milkrun.tasks.context import TaskContext
from milkrun.tasks.report.burst import Recipients
from milkrun.tasks.report.writers.base import EVERYBODY, BuiltSheet, Cut, Format, Part, SheetWriter
from milkrun.warehouses.base import LocalRows, Warehouse
from milkrun.warehouses.types import Column, find_column

# Small enough that rows of many kilobytes keep memory flat.
_BATCH_ROWS = 8192
_EXCERPT_CHARACTERS = 200


def format_for(report: Report) -> Format:
    found: Format = FORMATS.get(report.format).open(report)
    return found


class SheetBuilder:
    def __init__(self, context: TaskContext, warehouse: Warehouse, report: Report, form: Format, scratch: Path) -> None:
        self._context = context
        self._warehouse = warehouse
        self._format = form
        self._scratch = scratch
        self._split_rows = report.split_rows or form.default_split_rows
        self._paths = (scratch / f"part-{number}" for number in itertools.count())

    def build(self, name: str, spec: Sheet, query: str, recipients: Recipients | None) -> BuiltSheet:
        where = f'the sheet "{name}"' if name else "the report's query"
        spec = replace(spec, shared=bool(recipients and spec.shared))
        recipients = None if spec.shared else recipients
        # In a database that milkrun only reads, the values may decide a column's type.
        declared = self._warehouse.columns_of(query) if recipients and not self._warehouse.is_read_only else None
        key_at = recipients.key_position(declared, where) if recipients and declared else None
        with self._warehouse.local_rows(query, self._scratch) as rows:
            if recipients and not declared:
                key_at = recipients.key_position(rows.columns, where)
            return self._cut(name, _with_real_names(spec, rows.columns, where), rows, recipients, key_at)

    def _cut(
        self, name: str, spec: Sheet, rows: LocalRows, recipients: Recipients | None, key_at: int | None
    ) -> BuiltSheet:
        writer = self._format.writer(name, spec, rows)
        sheet = BuiltSheet(name, spec, rows.columns, {}, self._write(iter(()), writer, spec))
        batches_of_all = rows.engine.stream(self._select(writer, spec, rows, key_at), _BATCH_ROWS)
        for key, own in itertools.groupby(self._slices(batches_of_all, name), lambda keyed: keyed[0]):
            batches = (batch for _, batch in own)
            if recipients and key not in recipients.by_key:
                recipients.unmatched[key] += sum(map(len, batches))
            else:
                assert key is not None and key not in sheet.cuts
                sheet.cuts[key] = self._write(batches, writer, spec)
        return sheet

    def _select(self, writer: SheetWriter, spec: Sheet, local: LocalRows, key_at: int | None) -> str:
        dialect, rows, columns = local.engine.dialect, local.relation, local.columns
        texts = [dialect.text(f"c{at}", column.type) for at, column in enumerate(columns)]
        selected = [f"{expression} AS s{at}" for at, expression in enumerate(writer.selected)]
        selected.append(f"{dialect.row_hash([f'c{at}' for at in range(len(columns))])} AS row_hash")
        if spec.inline:
            limit = _EXCERPT_CHARACTERS
            shortened = (f"if(length({text}) > {limit}, left({text}, {limit}) || '…', {text})" for text in texts)
            selected.append(f"[{', '.join(shortened)}] AS texts")
        if key_at is None:
            return f"SELECT {', '.join(selected)} FROM {rows}"
        # By its bytes, so that no collation can mix two keys; and in the query's own order within a key.
        numbered = f"SELECT *, row_number() OVER () AS position FROM {rows}"
        ordered = f"SELECT * FROM ({numbered}) ORDER BY encode({texts[key_at]}), position"
        return f"SELECT {', '.join(selected)}, {texts[key_at]} AS burst_key FROM ({ordered})"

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

    def _write(self, batches: Iterator[pa.RecordBatch], writer: SheetWriter, spec: Sheet) -> Cut:
        kept = CHART_ROWS if spec.chart else TABLE_ROWS
        cut = Cut([Part(next(self._paths))])
        file = writer.open(cut.parts[-1].path, 0)
        try:
            for batch in batches:
                cut.row_hashes = (cut.row_hashes + (pc.sum(batch["row_hash"]).as_py() or 0)) % 2**64
                if "texts" in batch.schema.names:
                    cut.first_rows += batch["texts"][: kept - len(cut.first_rows)].to_pylist()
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


def _with_real_names(spec: Sheet, columns: list[Column], where: str) -> Sheet:
    """`formats` and `chart` with the columns spelled as the query has them."""
    formats = {find_column(columns, name, where).name: text for name, text in spec.formats.items()}
    if spec.chart is None:
        return replace(spec, formats=formats)
    series = [find_column(columns, name, where) for name in spec.chart.y]
    for column in series:
        if not column.type.is_number:
            raise MilkrunError(
                f'the chart of {where} needs numbers, but "{column.name}" is {column.type.native}; cast it'
            )
    chart = replace(spec.chart, x=find_column(columns, spec.chart.x, where).name, y=[column.name for column in series])
    return replace(spec, formats=formats, chart=chart)
