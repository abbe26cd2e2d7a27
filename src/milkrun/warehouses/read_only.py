"""What all the databases that milkrun only reads do alike.

They get the user's query as it was written. Whatever milkrun adds to it, such as text forms and hashes, is computed
on this machine, so that no SQL of milkrun's own has to be right for each of them.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import chain
from typing import TYPE_CHECKING, Any, NoReturn

from milkrun.core.errors import MilkrunError
from milkrun.core.sql_read_only import require_no_write
from milkrun.core.sqltext import DialectName, as_if_unquoted
from milkrun.warehouses.base import LocalRows, ScriptWatch
from milkrun.warehouses.dialect import Dialect
from milkrun.warehouses.remote import RemoteWarehouse, python_values
from milkrun.warehouses.types import MOST_DIGITS, Column, ColumnType, Rows, Table, TableName

if TYPE_CHECKING:
    from datetime import datetime
    from pathlib import Path
    from zoneinfo import ZoneInfo

    import pyarrow as pa


def _refuse(*_: object, **__: object) -> NoReturn:
    raise MilkrunError(
        "milkrun only runs queries on a mysql or sqlalchemy database; to change, check or profile its rows, "
        'copy them into a warehouse with a load that has "from" and "query"'
    )


def is_too_wide(column_type: ColumnType) -> bool:
    """A decimal that is streamed as text, since no Arrow decimal of milkrun's holds all that it may."""
    return column_type.kind == "decimal" and not 0 < column_type.precision <= MOST_DIGITS


class ReadOnlyDialect(Dialect):
    def __init__(self, name: DialectName) -> None:
        self.id = name
        self.default_schema = ""

    type_name = arrow_type = text = matches = as_float = sample = is_nan = row_hash = _refuse


class ReadOnlyDatabase(RemoteWarehouse):
    is_read_only = True

    @abstractmethod
    def _run(self, query: str, batch_rows: int) -> Generator[tuple[list[Column], pa.RecordBatch], None, None]:
        """At least one batch, each with the columns as they turned out."""

    @abstractmethod
    def _describe_query(self, query: str) -> list[Column]: ...

    @abstractmethod
    def describe_login(self) -> str:
        """For `doctor`."""

    def _checked_run(
        self, query: str, batch_rows: int = 100_000
    ) -> Generator[tuple[list[Column], pa.RecordBatch], None, None]:
        require_no_write(query, self.dialect.id)
        return self._run(query, batch_rows)

    def columns_of(self, query: str) -> list[Column]:
        require_no_write(query, self.dialect.id)
        return self._describe_query(query)

    def stream(self, query: str, batch_rows: int = 100_000) -> Iterator[pa.RecordBatch]:
        with closing(self._checked_run(query, batch_rows)) as results:
            yield from (batch for _, batch in results)

    @contextmanager
    def local_rows(self, query: str, scratch: Path) -> Iterator[LocalRows]:
        """What DuckDB holds only as text, such as JSON, has the kind "other" and the database's name for it."""
        from milkrun.warehouses.wide_decimals import narrowed

        with closing(self._checked_run(query)) as results:
            own, first = next(results)
            # A sum is declared with more than 38 digits, and hardly ever has them. It must stay a number.
            wide = {at: its.scale for at, (_, its) in enumerate(own) if is_too_wide(its)}
            batches = narrowed(chain([first], (batch for _, batch in results)), wide, scratch)
            with self._in_duckdb(batches, scratch) as rows:
                yield rows._replace(columns=list(map(_local_column, rows.columns, own)))

    def fetch(self, query: str) -> Rows:
        return self._fetch(query, None)

    def first_rows(self, query: str, most: int) -> Rows:
        """There is no LIMIT that all databases read, and in some a subquery loses its order."""
        return self._fetch(query, most)

    def _fetch(self, query: str, most: int | None) -> Rows:
        from decimal import Decimal

        import pyarrow as pa

        def values(column: Column, array: pa.Array) -> list[Any]:
            if pa.types.is_timestamp(array.type) and array.type.tz:
                return [each and _in_zone(each, self._zone) for each in python_values(array)]
            if is_too_wide(column.type) and pa.types.is_string(array.type):
                return [each if each is None else Decimal(each) for each in array.to_pylist()]
            return list(array.to_pylist())

        columns: list[Column] = []
        rows: list[tuple[Any, ...]] = []
        with closing(self._checked_run(query)) as results:
            for columns, batch in results:
                rows += zip(*map(values, columns, batch.columns), strict=True)
                if most is not None and len(rows) >= most:
                    break
        return Rows(columns, rows[:most])

    def run_script(self, statements: Sequence[str], watch: ScriptWatch | None = None) -> int:
        for statement in statements:
            require_no_write(statement, self.dialect.id)
        with self.reading():
            if watch and watch.before:
                watch.before()
            for statement in statements:
                for _ in self.stream(statement):
                    pass
        return 0

    def all_rows_of(self, table: str) -> str:
        """A query. A part of the name that stands in quotes keeps its case."""
        parts = TableName.read(table).parts
        spelled = (part if f'"{part}"' in table else as_if_unquoted(part, self.dialect.id) for part in parts)
        return f"SELECT * FROM {'.'.join(map(self.dialect.name, spelled))}"

    def describe(self, name: TableName) -> Table | None:
        """Only milkrun's own tables are asked for, and there are none."""
        return None

    def view_definitions(self, names: Collection[TableName]) -> dict[TableName, str]:
        """Views matter for what milkrun writes behind them, which is nothing here."""
        return {}

    def transaction(self) -> AbstractContextManager[None]:
        _refuse()

    execute = arrow_relation = append = tables = existing_table = column_comments = _refuse


def _in_zone(moment: datetime, zone: ZoneInfo) -> datetime:
    try:
        return moment.astimezone(zone)
    except OverflowError:  # The end of the year 9999, east of Greenwich.
        return moment


def _local_column(local: Column, own: Column) -> Column:
    if own.type.kind in ("nested", "other"):
        return Column(local.name, ColumnType("other", native=own.type.native))
    return local


def with_margin(lowest: object) -> object:
    """A float of four bytes is read as 0.7, but compared as 0.699999988."""
    return lowest - abs(lowest) / 2**20 if isinstance(lowest, float) and math.isfinite(lowest) else lowest
