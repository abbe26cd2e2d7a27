"""Rows from another database or a function. All are read first, so a slow or failing source never holds the table."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow as pa

from milkrun.core.errors import MilkrunError
from milkrun.tasks.check.guard import read_checked
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.batches import LINE
from milkrun.tasks.load.sources.arrow_types import BINARY_AS_HEX, DIGITS, JSON, TypeSurvey, converted, tagged
from milkrun.tasks.load.sources.columns import SourceLoad, columns_to_load, require_distinct
from milkrun.tasks.load.sources.cursor import Cursor
from milkrun.tasks.load.sources.rows import SourceRows, query_of
from milkrun.tasks.load.spool import Spool, in_row_groups
from milkrun.tasks.load.target import MARKS, TargetColumn
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.read_only import is_too_wide
from milkrun.warehouses.remote import column_type_of
from milkrun.warehouses.types import Column, ColumnType

_MEMORY_BUDGET = 32 << 20


class _Gathered:
    def __init__(self, context: TaskContext, load: SourceLoad, folder: Path) -> None:
        self._context = context
        self._source = load.source
        self.spool = Spool(folder, context.stop, _MEMORY_BUDGET)
        self.survey = TypeSurvey(has_own_types=load.spec.query is not None)
        self.number = 0

    def add(self, rows: pa.Table) -> None:
        require_distinct(rows.schema.names, self._source)
        self.survey.add(rows)
        if len(rows):
            self.spool.add(rows)
            self.number += len(rows)
            self._context.progress(f"reading: {self.number:,} rows")


@contextmanager
def rows_outside(context: TaskContext, load: SourceLoad, cursor: Cursor | None, folder: Path) -> Iterator[SourceRows]:
    """They take the table's types, and move the cursor, as they are written."""
    context.resources.release_idle()
    gathered = (_from_function if load.spec.python else _from_query)(context, load, cursor, folder)
    if load.spec.python and not gathered.survey.names:  # No row tells the columns.
        known = (load.target.columns[key].name for key in load.target.columns if key not in MARKS)
        gathered.survey.names = {name.lower(): name for name in (*known, *load.spec.columns)}
    if not gathered.survey.names:
        yield SourceRows({}, 0, [])
        return
    names, warnings = columns_to_load(load, list(gathered.survey.names.values()))
    planned = {key: gathered.survey.planned(context, load.target, name, warnings) for key, name in names.items()}

    failures: list[MilkrunError] = []

    def typed() -> Iterator[pa.Table]:
        done = 0
        for rows in gathered.spool.drain():
            context.stop.check()
            try:
                table = converted(rows, planned, load, context.run.zone.key)
                if cursor:
                    _follow(cursor, rows, table, planned, load)
            except MilkrunError as error:  # The warehouse's client would wrap it in a traceback.
                failures.append(error)
                raise
            if load.spec.python and load.spec.has_key:  # Of two rows with one key, the later wins.
                table = table.append_column(LINE, pa.arange(done, done + len(rows)))
            done += len(rows)
            yield table

    try:
        yield SourceRows(planned, gathered.number, warnings, batches=_reader(typed(), planned, load))
    except Exception:
        if failures:
            raise failures[0] from None
        raise


def _reader(tables: Iterator[pa.Table], planned: dict[str, TargetColumn], load: SourceLoad) -> pa.RecordBatchReader:
    schema = converted(pa.table({}), planned, load, "UTC").schema
    if load.spec.python and load.spec.has_key:
        schema = schema.append(pa.field(LINE, pa.int64()))
    batches = (batch for table in in_row_groups(tables) for batch in table.to_batches())
    return pa.RecordBatchReader.from_batches(schema, batches)


def _follow(
    cursor: Cursor, given: pa.Table, typed: pa.Table, planned: dict[str, TargetColumn], load: SourceLoad
) -> None:
    """A query is asked in its own types. A function gets what "columns" declares."""
    field = next((each for each in given.schema if each.name.lower() == cursor.name.lower()), None)
    if field and load.spec.query and not field.metadata:
        cursor.follow(given[field.name], Column(field.name, column_type_of(field.type)))
    elif field and (column := planned.get(cursor.name.lower())):
        cursor.follow(typed[column.name], Column(column.name, column.type))


def _from_function(context: TaskContext, load: SourceLoad, cursor: Cursor | None, folder: Path) -> _Gathered:
    from milkrun.tasks.python.rows import rows_of

    gathered = _Gathered(context, load, folder)
    with closing(rows_of(context, str(load.spec.python), cursor.start() if cursor else None)) as tables:
        for rows in tables:
            gathered.add(rows)
    return gathered


def _from_query(context: TaskContext, load: SourceLoad, cursor: Cursor | None, folder: Path) -> _Gathered:
    with context.warehouse(load.spec.source, only_reads=True) as warehouse:

        def read() -> _Gathered:
            gathered = _Gathered(context, load, folder)
            query, columns = query_of(context, load, warehouse, cursor)
            require_distinct([column.name for column in columns], load.source)
            if not warehouse.is_read_only:
                query = _in_portable_types(query, columns, warehouse)
            tags = [_tag_of(column.type) for column in columns]
            has_batch = False
            for batch in warehouse.stream(query):
                gathered.add(tagged(batch, [column.name for column in columns], tags))
                has_batch = True
            if not has_batch:
                gathered.survey.add_without_rows(columns, tags)
            return gathered

        return read_checked(context, warehouse, read)


def _tag_of(column_type: ColumnType) -> bytes | None:
    """What a column is, if it comes as text."""
    if column_type.kind == "nested" or column_type.native.upper() == "JSON":
        return JSON
    if column_type.kind == "binary":
        return BINARY_AS_HEX
    # DuckDB's client hands over its 128-bit integers as decimals that are too short for them.
    return DIGITS if is_too_wide(column_type) or column_type.native in ("HUGEINT", "UHUGEINT", "BIGNUMERIC") else None


def _in_portable_types(query: str, columns: list[Column], warehouse: Warehouse) -> str:
    """Whatever Arrow has no exact type for comes in its text form."""
    dialect = warehouse.dialect

    def is_spelled(own: ColumnType) -> bool:
        return own.kind in ("nested", "other") or _tag_of(own) == DIGITS

    def selected(column: Column) -> str:
        value = f"portable.{dialect.name(column.name)}"
        return (
            f"{dialect.text(value, column.type) if is_spelled(column.type) else value} AS {dialect.name(column.name)}"
        )

    if not any(is_spelled(column.type) for column in columns):
        return query
    return f"SELECT {', '.join(map(selected, columns))} FROM ({query}) AS portable"
