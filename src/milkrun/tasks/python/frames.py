"""Turns Arrow, pandas and Polars data into Arrow tables of plain columns."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import pyarrow as pa
from pyarrow import types

from milkrun.core.errors import MilkrunError
from milkrun.tasks.python.columns import JSON, column_of
from milkrun.tasks.python.values import is_from, type_name

TABLE_BYTES = 16_000_000
TABLE_ROWS = 50_000
_DIGITS_OF_A_SECOND = {"s": 0, "ms": 3, "us": 6, "ns": 9}

# An Arrow column, or Python values where Arrow would alter them.
_Values: TypeAlias = pa.Array | pa.ChunkedArray | list[Any]
Columns = list[tuple[Any, _Values]]


def is_frame(value: object) -> bool:
    if is_from(value, "pandas", "Series") or is_from(value, "polars", "Series"):
        return False
    return (
        hasattr(type(value), "__arrow_c_stream__")
        or is_from(value, "pandas", "DataFrame")
        or is_from(value, "polars", "DataFrame", "LazyFrame")
    )


def pieces_of(frame: Any) -> Iterator[Columns]:
    """Each is small enough for one table. A frame with no rows gives its columns."""
    if is_from(frame, "pandas", "DataFrame"):
        for start in range(0, len(frame) or 1, TABLE_ROWS):
            yield from _cut(list(_from_pandas(frame.iloc[start : start + TABLE_ROWS])))
    elif is_from(frame, "polars", "LazyFrame"):
        yield from pieces_of(frame.collect())
    elif is_from(frame, "polars", "DataFrame"):
        for start in range(0, len(frame) or 1, TABLE_ROWS):
            yield from _cut([(each.name, _from_polars(each)) for each in frame.slice(start, TABLE_ROWS).get_columns()])
    elif isinstance(frame, pa.Table | pa.RecordBatch):
        yield from _cut(list(zip(frame.schema.names, frame.columns, strict=True)))
    else:
        reader = frame if isinstance(frame, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(frame)
        is_empty = True
        for batch in reader:
            is_empty = False
            yield from pieces_of(batch)
        if is_empty:
            yield from pieces_of(reader.schema.empty_table())


def _cut(columns: Columns) -> Iterator[Columns]:
    if not columns:
        return
    length = len(columns[0][1])
    size = sum(_size(values) for _, values in columns)
    step = max(min(TABLE_ROWS, length * TABLE_BYTES // (size or 1)), 1)
    for start in range(0, length or 1, step):
        yield [(name, values[start : start + step]) for name, values in columns]


def _size(values: _Values) -> int:
    if isinstance(values, list):
        return sum(len(value) for value in values if isinstance(value, str | bytes))
    with suppress(pa.ArrowException):
        return int(values.nbytes)
    return int(values.get_total_buffer_size())


def _from_pandas(frame: Any) -> Iterator[tuple[Any, _Values]]:
    columns = list(frame.items())
    for level, name in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        if name is None and (index.empty or index.dtype.kind in "iu"):  # Positions.
            continue
        values = index.to_series(index=frame.index)
        # `set_index(…, drop=False)` leaves the same values in both places.
        if any(name in (None, label) and column.equals(values) for label, column in columns):
            continue
        if name is None:
            raise MilkrunError(
                f"the index of a pandas frame holds {index.dtype} values and has no name; make it a column with "
                '.rename_axis("name"), or leave it out with .reset_index(drop=True)'
            )
        yield name, _from_series(values)
    yield from ((label, _from_series(column)) for label, column in columns)


def _from_series(column: Any) -> _Values:
    # Periods and intervals would arrive as the numbers that stand for them.
    if column.dtype != object and not is_from(column.dtype, "pandas", "PeriodDtype", "IntervalDtype"):
        is_mixed = is_from(column.dtype, "pandas", "CategoricalDtype") and column.dtype.categories.dtype.kind == "O"
        with suppress(pa.ArrowException, TypeError, UnicodeError):
            if not is_mixed:
                return pa.array(column, from_pandas=True)
    missing = column.isna().tolist()
    return [None if is_missing else value for value, is_missing in zip(column.tolist(), missing, strict=True)]


def _from_polars(column: Any) -> _Values:
    # Arrow has no 128-bit integers, and would be given the addresses of objects.
    return column.to_list() if any(name in str(column.dtype) for name in ("Object", "Int128")) else column.to_arrow()


def require_names(names: Sequence[Any]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not isinstance(name, str):
            raise MilkrunError(f"the name of a column is {type_name(name)}; name each column with text")
        if not name.strip() or name != name.encode(errors="replace").decode():
            raise MilkrunError("the name of a column is empty, or is no valid text; rename it")
        if (earlier := seen.get(name.lower())) is not None:
            how = f'"{name}" occurs twice' if earlier == name else f'"{earlier}" and "{name}" differ only in case'
            raise MilkrunError(f"among the names of the columns, {how}; rename one")
        seen[name.lower()] = name


def table_of(columns: Columns, first_row: int) -> pa.Table:
    require_names([name for name, _ in columns])
    made = [_with_durations_spelt(*_column(str.__str__(name), values, first_row)) for name, values in columns]
    return pa.Table.from_arrays([array for _, array in made], schema=pa.schema([field for field, _ in made]))


def _with_durations_spelt(field: pa.Field, array: pa.Array) -> tuple[pa.Field, pa.Array]:
    """Not every warehouse has a type for them, and Arrow's bare count depends on the unit that a library chose."""
    if not types.is_duration(array.type):
        return field, array
    digits = _DIGITS_OF_A_SECOND[array.type.unit]

    def spelt(count: int) -> str:
        whole, part = divmod(abs(count), 10**digits)
        return f"{'-' * (count < 0)}{whole}.{part:0{digits}}".rstrip("0").rstrip(".") + " seconds"

    texts = [None if count is None else spelt(count) for count in array.cast(pa.int64()).to_pylist()]
    return field.with_type(pa.string()), pa.array(texts, pa.string())


def _column(name: str, values: _Values, first_row: int) -> tuple[pa.Field, pa.Array]:
    if isinstance(values, list):
        return column_of(name, values, first_row)
    try:
        array, is_json = _plain(values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values)
    except (pa.ArrowException, UnicodeError):
        return column_of(name, values.to_pylist(), first_row)
    return pa.field(name, array.type, metadata=JSON if is_json else None), array


def _plain(values: pa.Array) -> tuple[pa.Array, bool]:
    """And whether it is JSON. Raises ArrowException for what has to go through Python's values."""
    kind = values.type
    if types.is_dictionary(kind):
        entries, is_json = _plain(values.dictionary)
        return entries.take(values.indices), is_json
    if isinstance(kind, pa.JsonType):
        return values.storage.cast(pa.string()), True
    if isinstance(kind, pa.BaseExtensionType) or types.is_interval(kind) or _is_indirect(kind):
        raise pa.ArrowNotImplementedError(str(kind))
    if types.is_nested(kind):
        from milkrun.tasks.arrow_text import as_text

        text = as_text(values)
        text.validate(full=True)
        return text, True
    if types.is_large_string(kind) or types.is_string_view(kind):
        return values.cast(pa.string()), False
    if types.is_large_binary(kind) or types.is_binary_view(kind) or types.is_fixed_size_binary(kind):
        return values.cast(pa.binary()), False
    return values.cast(pa.timestamp(kind.unit, "UTC")) if types.is_timestamp(kind) and kind.tz else values, False


def _is_indirect(kind: pa.DataType) -> bool:
    """Or a struct with no fields. Arrow cannot work on a whole column of those."""
    children = [kind.field(at).type for at in range(kind.num_fields)]
    is_empty = types.is_struct(kind) and not children
    return is_empty or types.is_union(kind) or types.is_run_end_encoded(kind) or any(map(_is_indirect, children))
