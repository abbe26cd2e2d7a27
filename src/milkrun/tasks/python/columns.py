"""Turns one column of Python values into Arrow, without altering any.

Arrow's own inference would: it cuts the time off a datetime beside a date, and takes a naive datetime for UTC.
"""

from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from milkrun.core.errors import MilkrunError
from milkrun.tasks.python.values import SCALARS, JsonText, UnfitValue, json_text, scalar_text, simple

JSON = {b"type": b"json"}

_READY = SCALARS | {JsonText}
_NUMBERS = frozenset([int, float, Decimal])
_MOST_DIGITS = 38
_EXACT_IN_A_FLOAT = 2**53
_TYPES = {
    bool: pa.bool_(),
    float: pa.float64(),
    str: pa.string(),
    JsonText: pa.string(),
    bytes: pa.binary(),
    date: pa.date32(),
    timedelta: pa.duration("us"),
}
_FAMILIES: list[tuple[Any, str]] = [
    (bool, "a boolean"),
    (int | float | Decimal, "a number"),
    (bytes, "bytes"),
    (JsonText, "a dict or list"),
    (str, "text"),
    (date, "a date"),
    (timedelta, "a timedelta"),
]


def cell(value: Any) -> Any:
    """A value that can no longer change."""
    value = simple(value)
    return json_text(value) if type(value) in (dict, list) else value


def unfit_cell(name: str, row: int, problem: object) -> MilkrunError:
    return MilkrunError(f'"{name}" in row {row:,} {problem}')


def column_of(name: str, values: Sequence[Any], first_row: int) -> tuple[pa.Field, pa.Array]:
    """`first_row` is the number of the first value's row, for messages."""
    column = _PythonColumn(name, values, first_row)
    array = column.array()
    return pa.field(name, array.type, metadata=JSON if JsonText in column.kinds else None), array


class _PythonColumn:
    def __init__(self, name: str, values: Sequence[Any], first_row: int) -> None:
        self._name, self._first_row = name, first_row
        self._take(values)
        if not self.kinds <= _READY:
            self._take(self._each(cell))
        if float in self.kinds and not self.kinds <= _NUMBERS:
            # Where it cannot be a number, NaN is how pandas says that a value is missing.
            self._take([None if type(value) is float and value != value else value for value in self._values])

    def _take(self, values: Sequence[Any]) -> None:
        self._values = values
        self.kinds: set[type] = set(map(type, values)) - {type(None)}

    def _each(self, convert: Callable[[Any], Any]) -> list[Any]:
        converted: list[Any] = []
        try:
            for value in self._values:
                converted.append(None if value is None else convert(value))
        except UnfitValue as error:
            raise unfit_cell(self._name, self._first_row + len(converted), error) from None
        return converted

    def array(self) -> pa.Array:
        kinds = self.kinds
        if not kinds:
            return pa.nulls(len(self._values))
        if len(kinds) == 1 and (arrow_type := _TYPES.get(next(iter(kinds)))):
            return self._typed(arrow_type)
        if kinds <= _NUMBERS:
            return self._numbers()
        if JsonText in kinds and bytes not in kinds:
            self._values = self._each(lambda value: value if type(value) is JsonText else json_text(value))
            return self._typed(pa.string())
        if str in kinds and bytes not in kinds:
            return self._texts()
        return self._times()

    def _typed(self, arrow_type: pa.DataType) -> pa.Array:
        def try_alone(value: Any) -> None:
            try:
                pa.scalar(value, arrow_type)
            except UnicodeError:
                raise UnfitValue("holds half of a surrogate pair, which is no text; decode it properly") from None
            except (pa.ArrowException, OverflowError):
                raise UnfitValue(f"is out of the range of {arrow_type}; give it as text") from None

        try:
            return pa.array(self._values, arrow_type)
        except (UnicodeError, pa.ArrowException, OverflowError):
            self._each(try_alone)
            raise

    def _texts(self) -> pa.Array:
        self._values = self._each(scalar_text)
        return self._typed(pa.string())

    def _numbers(self) -> pa.Array:
        values = self._values
        if self.kinds == {int}:
            try:
                return pa.array(values, pa.int64())
            except (OverflowError, pa.ArrowInvalid):
                pass
        elif Decimal not in self.kinds and all(abs(each) <= _EXACT_IN_A_FLOAT for each in values if type(each) is int):
            return pa.array(values, pa.float64())
        if self.kinds != {Decimal}:
            values = self._each(lambda value: Decimal(repr(value) if type(value) is float else value))
        present = [value for value in values if value is not None]
        if all(map(Decimal.is_finite, present)):
            scale = _scale(present)
            if scale + max(*map(Decimal.adjusted, present), -1) < _MOST_DIGITS:
                return pa.array(values, pa.decimal128(_MOST_DIGITS, scale))
        return self._texts()

    def _times(self) -> pa.Array:
        """What is left is of one family of times, or does not go together."""
        present = [value for value in self._values if value is not None]
        is_plain = self.kinds in ({datetime}, {time})
        if not is_plain or len({value.utcoffset() is None for value in present}) > 1:
            self._require_one_family()
        first, unit = present[0], "us" if is_plain else "ns"
        if isinstance(first, timedelta):
            return self._typed(pa.duration(unit))
        if isinstance(first, time):
            return self._typed(pa.time64("us")) if first.utcoffset() is None else self._texts()
        return self._typed(pa.timestamp(unit, None if first.utcoffset() is None else "UTC"))

    def _require_one_family(self) -> None:
        rows: dict[str, int] = {}
        for row, value in enumerate(self._values, self._first_row):
            if value is not None and rows.setdefault(_family(value), row) and len(rows) > 1:
                (earlier, earlier_row), (family, _) = rows.items()
                problem = f"is {family}, but in row {earlier_row:,} it is {earlier}; give a column one type"
                raise unfit_cell(self._name, row, problem)


def _scale(values: list[Decimal]) -> int:
    """The most digits after the point. Most values have as many as the one before, which is quicker to ask."""
    scale, last = 0, Decimal(0)
    for value in values:
        if not value.same_quantum(last):
            scale, last = max(scale, -int(value.as_tuple().exponent)), value
    return scale


def _family(value: Any) -> str:
    if isinstance(value, datetime | time):
        noun = "a datetime" if isinstance(value, datetime) else "a time"
        return f"{noun} {'without' if value.utcoffset() is None else 'with'} a time zone"
    return next(words for kind, words in _FAMILIES if isinstance(value, kind))
