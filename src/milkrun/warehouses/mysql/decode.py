"""From the rows of MySQL's binary protocol to Arrow, a column at a time.

A position for each row moves through the block from one column to the next, so Python touches no single value.
https://mariadb.com/kb/en/resultset-row/#binary-resultset-row
"""

import struct
from array import array
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from functools import cache, lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pymysql.constants import FIELD_TYPE, FLAG

from milkrun.core.errors import MilkrunError
from milkrun.warehouses.mysql.columns import INTEGERS, ResultField
from milkrun.warehouses.mysql.session import RowBlock
from milkrun.warehouses.read_only import is_too_wide
from milkrun.warehouses.remote import arrow_type_of
from milkrun.warehouses.types import Column, ColumnType

_EPOCH = date(1970, 1, 1).toordinal()
_DAY = 86_400_000_000
_DATES = (FIELD_TYPE.DATE, FIELD_TYPE.NEWDATE, FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP)
_FLOATS = {FIELD_TYPE.FLOAT: 4, FIELD_TYPE.DOUBLE: 8}


def schema_of(columns: Sequence[Column]) -> pa.Schema:
    return pa.schema([(name, _arrow_type(its)) for name, its in columns])


def _arrow_type(column_type: ColumnType) -> pa.DataType:
    return pa.string() if is_too_wide(column_type) else arrow_type_of(column_type)


def decoded(
    block: RowBlock, fields: Sequence[ResultField], columns: Sequence[Column], offset: timedelta
) -> pa.RecordBatch:
    """`offset` is that of the session's zone, in which the server sends a TIMESTAMP."""
    schema = schema_of(columns)
    if not block.starts:
        return pa.RecordBatch.from_arrays([pa.nulls(0, each.type) for each in schema], schema=schema)
    rows, arrays = _RowReader(block, len(fields)), []
    for number, (field, column) in enumerate(zip(fields, columns, strict=True)):
        try:
            arrays.append(_values(rows, rows.present(number), field, column, offset))
        except pa.ArrowInvalid as error:
            raise MilkrunError(
                f'the column "{column.name}" holds a value that is no {column.type.native} ({error}); '
                f"select it as CAST({_quoted(column.name)} AS {'BINARY' if column.type.kind == 'text' else 'CHAR'})"
            ) from error
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _quoted(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


@cache
def _n(number: int) -> pa.Scalar:
    """Given a plain number, each kernel would spend longer on finding its type than on a thousand rows."""
    return _array([number])[0]


def _array(numbers: Sequence[int]) -> pa.Array:
    """Unlike `pa.array`, this does not import pandas, which takes longer than a small copy."""
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(array("q", numbers))])


def _unless_null(present: pa.Array | None, values: pa.Array, otherwise: pa.Scalar) -> pa.Array:
    return values if present is None else pc.if_else(present, values, otherwise)


def _null(arrow_type: pa.DataType) -> pa.Scalar:
    return pa.nulls(1, arrow_type)[0]


def _bits(words: pa.Array, first: int, number: int) -> pa.Array:
    return pc.bit_wise_and(pc.shift_right(words, _n(first)) if first else words, _n((1 << number) - 1))


class _RowReader:
    """`present` is None where no row has NULL, which takes no room in a row."""

    def __init__(self, block: RowBlock, columns: int) -> None:
        self._data, self._count = pa.py_buffer(block.data), len(block.starts)
        self._bytes = pa.Array.from_buffers(pa.uint8(), self._data.size, [None, self._data])
        self._words = pa.Array.from_buffers(pa.uint64(), self._data.size // 8, [None, self._data])
        starts = pa.Array.from_buffers(pa.int64(), self._count, [None, pa.py_buffer(block.starts)])
        # After the packet's header and a zero comes a bit for each column, from the third bit on.
        self._null_bits = pc.add(starts, _n(5))
        self._null_byte = starts
        self.at = pc.add(self._null_bits, _n((columns + 9) // 8))
        self._evens = pc.cumulative_sum(pa.repeat(_n(2), self._count), start=_n(-2))

    def present(self, column: int) -> pa.Array | None:
        """Ask for each column in turn."""
        byte, bit = divmod(column + 2, 8)
        if not (column and bit):
            self._null_byte = self.byte(pc.add(self._null_bits, _n(byte)))
        present = pc.equal(pc.bit_wise_and(self._null_byte, _n(1 << bit)), _n(0))
        return present if present.false_count else None

    def byte(self, at: pa.Array) -> pa.Array:
        return self._bytes.take(at).cast(pa.int64())

    def word(self, at: pa.Array) -> pa.Array:
        """The eight bytes from each position, out of the two aligned words that they lie in."""
        index, shift = pc.shift_right(at, _n(3)), pc.shift_left(_bits(at, 0, 3), _n(3))
        low = pc.shift_right(self._words.take(index), shift.view(pa.uint64())).view(pa.int64())
        high = pc.shift_left(self._words[1:].take(index), pc.subtract(_n(63), shift).view(pa.uint64()))
        return pc.bit_wise_or(low, pc.add(high, high).view(pa.int64()))

    def fixed(self, size: int, present: pa.Array | None) -> pa.Array:
        """Its bytes are the lowest of each word."""
        words = self.word(self.at)
        self.at = pc.add(self.at, _n(size) if present is None else pc.if_else(present, _n(size), _n(0)))
        return _unless_null(present, words, _null(pa.int64()))

    def span(self, present: pa.Array | None) -> tuple[pa.Array, pa.Array]:
        """Of a value that follows its length: where it starts, and that length."""
        length = _unless_null(present, self.byte(self.at), _n(0))
        prefix = _n(1) if present is None else present.cast(pa.int64())
        if pc.max(length).as_py() > 250:  # Then that byte says how many more hold the length.
            first, word = length, self.word(self.at)
            for mark, size, bits in ((252, 3, 16), (253, 4, 24), (254, 9, 48)):
                is_marked = pc.equal(first, _n(mark))
                length = pc.if_else(is_marked, _bits(word, 8, bits), length)
                prefix = pc.if_else(is_marked, _n(size), prefix)
        start = pc.add(self.at, prefix)
        self.at = pc.add(start, length)
        return start, length

    def binary(self, present: pa.Array | None) -> pa.Array:
        start, _ = self.span(present)
        # Read as 32-bit offsets, these cut the whole block into values and the gaps between them.
        offsets = pc.bit_wise_or(start, pc.shift_left(self.at, _n(32))).buffers()[1]
        pieces = pa.Array.from_buffers(pa.binary(), 2 * self._count - 1, [None, offsets, self._data])
        return pieces.take(_unless_null(present, self._evens, _null(pa.int64())))


def _values(
    rows: _RowReader, present: pa.Array | None, field: ResultField, column: Column, offset: timedelta
) -> pa.Array:
    wanted = _arrow_type(column.type)
    if field.code in INTEGERS:
        size = INTEGERS[field.code][1]
        own = pa.type_for_alias(f"{'u' if field.is_unsigned else ''}int{8 * size}")
        return rows.fixed(size, present).cast(own, safe=False).cast(wanted)
    if field.code in _FLOATS:
        words = rows.fixed(_FLOATS[field.code], present)
        if field.code == FIELD_TYPE.DOUBLE:
            return words.view(wanted)
        # By the shortest digits that mean this very float, so that 0.1 does not become 0.10000000149.
        return words.cast(pa.int32(), safe=False).view(pa.float32()).cast(pa.string()).cast(wanted)
    if field.code in _DATES:
        return _moments(rows, present, column, offset if field.code == FIELD_TYPE.TIMESTAMP else timedelta())
    values = rows.binary(present)
    if field.code == FIELD_TYPE.TIME:
        return _each_distinct(values, _duration, pa.string()).cast(wanted)
    if field.code == FIELD_TYPE.BIT:
        if field.flags & FLAG.BINARY:  # It was described as a plain column, and has turned out not to be one.
            raise MilkrunError(
                f'the server may send the BIT column "{column.name}" as bits or as digits; '
                f"select it as CAST({_quoted(column.name)} AS UNSIGNED)"
            )
        return _each_distinct(values, int.from_bytes, pa.uint64()).cast(wanted)
    return values.view(pa.string()).cast(wanted) if pa.types.is_decimal(wanted) else values.cast(wanted)


def _each_distinct(values: pa.Array, convert: Callable[[bytes], Any], result: pa.DataType) -> pa.Array:
    encoded = values.dictionary_encode()
    return pa.array(list(map(convert, encoded.dictionary.to_pylist())), result).take(encoded.indices)


def _duration(value: bytes) -> str:
    is_negative, days, hours, minutes, seconds, fraction = struct.unpack("<?IBBBI", value.ljust(12, b"\0"))
    text = f"{'-' if is_negative else ''}{24 * days + hours:02}:{minutes:02}:{seconds:02}"
    return f"{text}.{fraction:06}".rstrip("0") if fraction else text


def _moments(rows: _RowReader, present: pa.Array | None, column: Column, offset: timedelta) -> pa.Array:
    """Year, month and day; then the time of day, and then its microseconds, each unless it is zero."""
    start, length = rows.span(present)
    word = rows.word(start)
    # '0000-00-00' has no bytes at all.
    packed = pc.if_else(pc.greater(length, _n(0)), _bits(word, 0, 32), _null(pa.int64())).dictionary_encode()
    try:
        days = _array(list(map(_days, packed.dictionary.to_pylist()))).take(packed.indices)
    except ValueError as error:
        name = _quoted(column.name)
        raise MilkrunError(
            f'the column "{column.name}" holds {error}, which is no date; '
            f"to keep it as text, select CAST({name} AS CHAR), and to have NULL for it, {name} + INTERVAL 0 DAY"
        ) from error
    if column.type.kind == "date":
        return days.cast(pa.int32()).view(pa.date32())
    minutes = pc.add(pc.multiply(_bits(word, 32, 8), _n(60)), _bits(word, 40, 8))
    seconds = pc.add(pc.multiply(minutes, _n(60)), _bits(word, 48, 8))
    time = pc.if_else(pc.greater(length, _n(4)), pc.multiply(seconds, _n(1_000_000)), _n(0))
    fraction = pc.if_else(pc.greater(length, _n(7)), _bits(rows.word(pc.add(start, _n(7))), 0, 32), _n(0))
    wall = pc.add(pc.multiply(days, _n(_DAY)), pc.add(time, fraction))
    return pc.subtract(wall, _n(offset // timedelta(microseconds=1))).view(_arrow_type(column.type))


@lru_cache(1 << 15)
def _days(packed: int) -> int:
    year, month, day = packed & 0xFFFF, packed >> 16 & 0xFF, packed >> 24
    try:
        return date(year, month, day).toordinal() - _EPOCH
    except ValueError:
        raise ValueError(f"{year:04}-{month:02}-{day:02}") from None
