"""What every warehouse on another machine does alike."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import chain
from typing import TYPE_CHECKING, Any

from milkrun.core.errors import MilkrunError
from milkrun.warehouses.base import LocalRows, Warehouse
from milkrun.warehouses.types import MOST_DIGITS, Column, ColumnType, distinct_names

if TYPE_CHECKING:
    from pathlib import Path
    from zoneinfo import ZoneInfo

    import pyarrow as pa

    from milkrun.core.stop import Stop

# For sorting a burst. Beyond it, rows spill to the scratch folder.
_LOCAL_MEMORY = "400MB"
# The `native` of a local column that has no type, since the database tells none and it holds no value.
UNTYPED = "unknown"


def arrow_type_of(column_type: ColumnType) -> pa.DataType:
    """The one Arrow type in which a column of this type is streamed. What has none goes in its text form."""
    import pyarrow as pa

    if column_type.kind == "decimal":
        return pa.decimal128(column_type.precision or MOST_DIGITS, column_type.scale)
    return {
        "integer": pa.int64(),
        "float": pa.float64(),
        "boolean": pa.bool_(),
        "date": pa.date32(),
        "time": pa.time64("us"),
        "timestamp": pa.timestamp("us"),
        "timestamptz": pa.timestamp("us", "UTC"),
        "binary": pa.binary(),
    }.get(column_type.kind, pa.string())


def column_type_of(arrow_type: pa.DataType) -> ColumnType:
    """For a scratch table that is to hold Arrow rows."""
    import pyarrow as pa

    types = pa.types
    if types.is_decimal(arrow_type):
        return ColumnType("decimal", arrow_type.precision, arrow_type.scale)
    if types.is_timestamp(arrow_type):
        return ColumnType("timestamptz" if arrow_type.tz else "timestamp")
    tests = {
        ColumnType("integer"): types.is_integer,
        ColumnType("float"): types.is_floating,
        ColumnType("boolean"): types.is_boolean,
        ColumnType("date"): types.is_date,
        ColumnType("time"): types.is_time,
        ColumnType("binary"): types.is_binary,
    }
    return next((found for found, test in tests.items() if test(arrow_type)), ColumnType("text"))


def python_values(values: pa.Array) -> list[Any]:
    """For values that may have a time zone."""
    import pyarrow as pa

    # At the first such value Arrow looks for pandas, and stumbles once if the command has blocked that import.
    with suppress(AttributeError):
        pa.scalar(0, pa.timestamp("us", "UTC")).as_py()
    return list(values.to_pylist())


def scratch_columns(schema: pa.Schema) -> list[Column]:
    return [Column(field.name, column_type_of(field.type)) for field in schema]


def with_own_names(rows: LocalRows) -> str:
    """A query for `rows.engine`."""
    name, names = rows.engine.dialect.name, distinct_names([column.name for column in rows.columns])
    return f"SELECT {', '.join(f'c{at} AS {name(each)}' for at, each in enumerate(names))} FROM {rows.relation}"


class RemoteWarehouse(Warehouse):
    """`stream` yields at least one batch, and all its batches have one schema."""

    keeps_lent_rows = True

    def __init__(self, zone: ZoneInfo, stop: Stop) -> None:
        self._zone = zone
        self._stop = stop

    def local_rows(self, query: str, scratch: Path) -> AbstractContextManager[LocalRows]:
        return self._in_duckdb(self.stream(query), scratch)

    @contextmanager
    def _in_duckdb(self, batches: Iterator[pa.RecordBatch], scratch: Path) -> Iterator[LocalRows]:
        import pyarrow as pa

        from milkrun.warehouses.duckdb.source import scratch_duckdb

        first, failures = next(batches), list[MilkrunError]()
        names = [f"c{at}" for at in range(first.num_columns)]

        def renamed() -> Iterator[pa.RecordBatch]:
            try:
                for batch in chain([first], batches):
                    yield batch.rename_columns(names)
            except MilkrunError as error:  # DuckDB would pass on its text, but not whether it may pass.
                failures.append(error)
                raise

        reader = pa.RecordBatchReader.from_batches(first.rename_columns(names).schema, renamed())
        with scratch_duckdb(scratch, _LOCAL_MEMORY, self._zone, self._stop) as engine:
            try:
                with engine.arrow_relation(reader) as relation:
                    types = [column.type for column in engine.columns_of(f"SELECT * FROM {relation}")]
                    yield LocalRows(engine, relation, list(map(Column, first.schema.names, types)))
            except MilkrunError as error:
                raise next(iter(failures), error) from None
