"""Writes files whose rows count as one whole: all of a period, or a snapshot."""

from collections.abc import Iterator
from datetime import datetime

import pyarrow as pa

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.core.text import count, some, text_of
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.batch_ledger import FILES, BatchLedger, LoadedBatch
from milkrun.tasks.load.modes.arrived import Arrived, lent
from milkrun.tasks.load.modes.keyed import apply_by_key, one_for_each_key
from milkrun.tasks.load.modes.period import replace_period
from milkrun.tasks.load.prepare import Prepared
from milkrun.tasks.load.reruns import is_past, require_right_to_remove, time_of
from milkrun.tasks.load.spool import in_row_groups
from milkrun.tasks.load.target import FILE_COLUMN, FILE_NUMBER, LINE, MARKS, Target
from milkrun.tasks.load.values.types import arrow_type
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import Column, ColumnType


def write_as_a_whole(
    context: TaskContext, warehouse: Warehouse, spec: Load, target: Target, prepared: Prepared, at: datetime | None
) -> tuple[str, list[str]]:
    """Returns a remark for the headline, and warnings. `at` is the time in the files' names, if they have one."""
    names = prepared.reading.names
    source, number = some(names, 3), prepared.good_rows.total()
    # A file with no rows may have no header either.
    filled = prepared.plan.columns or {key: each for key, each in target.columns.items() if key not in MARKS}
    if not filled:
        raise MilkrunError(f"{source} has neither rows nor columns, so {target.name} cannot be created from it")
    columns = [Column(column.name, column.type) for column in filled.values()]
    lacking = [
        (key, file)
        for file, header in prepared.reading.headers.items()
        if header
        for key in filled
        if key not in map(str.lower, header)
    ]
    with lent(warehouse, _all_rows(prepared, columns, target), columns) as relation:
        rows = Arrived(warehouse, target, relation, columns, source, number)
        if not target.existing or FILE_COLUMN in target.columns:
            rows.columns.append(Column(rows.mark(FILE_COLUMN), ColumnType("text")))
        if spec.mode == "period":
            replaced = replace_period(rows, spec, context, files=None if context.options.reload else names)
            return f"in place of {count(replaced, 'row')}" if replaced else "", []
        ledger = BatchLedger(context, warehouse, target, FILES)
        as_of = at or time_of(context.run)
        later = ledger.next_after(as_of)
        if ledger.has_rows:
            require_right_to_remove(context, spec, target)
        if at is None and not context.options.reload and (later or (is_past(context) and ledger.of_this_run())):
            raise MilkrunError(
                f"{source} has no date in its name, and may be newer than this run; run the latest date to load it, "
                "or this one with --reload if the file is this run's",
                details={"needs_reload": True},
            )
        if later and spec.mode == "merge":
            return "no change", [f"{source} came after the snapshot of {text_of(later.as_of)}, so it changed nothing"]
        if not later and (latest := ledger.latest()):
            lacking += [(key, 0) for key in latest.columns if key in target.columns and key not in filled]
        for key, file in lacking:
            if key not in map(str.lower, spec.ignore_changes):
                raise MilkrunError(
                    f'{names[file]} lacks the column "{key}", whose values would all count as removed; '
                    f"add it to the file, or drop it from {target.name}"
                )
        if len(names) > 1:
            rows.require_one_file_for_each([rows.column(name, "key") for name in spec.key], _ADVICE[at is None])
        keys = one_for_each_key(rows, spec, LINE)
        superseded = number - rows.number_of(f"{rows.relation} AS arrived")
        remarks = [
            apply_by_key(rows, spec, keys, as_of, ledger, names),
            f"{count(superseded, 'row')} superseded by a later one" if superseded else "",
        ]
        own = (column.name for column in rows.columns if column.name.lower() not in MARKS)
        ledger.record(LoadedBatch.of(context, FILES, as_of).having(number, own))
    return ", ".join(filter(None, remarks)), []


_ADVICE = {
    False: "if one corrects the other, take the other away and run with --reload",
    True: 'put its date in the name of each file, or let "pattern" match only one',
}


def _all_rows(prepared: Prepared, columns: list[Column], target: Target) -> pa.RecordBatchReader:
    """With NULL for a column that a file lacks."""
    types = {field.name: field.type for schema in prepared.typed.schemas for field in schema}
    fields = [
        (name, types.get(name) or arrow_type(target.dialect.arrow_type(own) or "string", own)) for name, own in columns
    ]
    schema = pa.schema([*fields, (FILE_NUMBER, pa.int32()), (LINE, pa.int64())])

    def complete(rows: pa.Table) -> pa.Table:
        values = [
            rows[each.name] if each.name in rows.schema.names else pa.nulls(len(rows), each.type) for each in schema
        ]
        return pa.table(values, schema=schema)

    batches = with_file_names(map(complete, prepared.typed.drain()), pa.array(prepared.reading.names, pa.string()))
    named = schema.append(pa.field(FILE_COLUMN, pa.dictionary(pa.int32(), pa.string())))
    return pa.RecordBatchReader.from_batches(named, batches)


def with_file_names(tables: Iterator[pa.Table], names: pa.Array) -> Iterator[pa.RecordBatch]:
    for rows in in_row_groups(tables):
        files = pa.DictionaryArray.from_arrays(rows[FILE_NUMBER].combine_chunks(), names, safe=False)
        yield from rows.append_column(FILE_COLUMN, files).to_batches()
