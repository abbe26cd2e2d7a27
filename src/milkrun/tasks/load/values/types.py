"""Finds the type that holds every value of a column of text, and converts the column to it."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.config.model.column_types import declared_type
from milkrun.tasks.load.values import numbers, times
from milkrun.tasks.load.values.text import every, largest, matches, unpadded, where
from milkrun.warehouses.types import MOST_DIGITS, ColumnType, Kind

# Narrowest first, each with the spellings that can mean nothing else.
SPELLINGS: dict[Kind, str] = {
    "integer": numbers.EVIDENT,
    "decimal": numbers.EVIDENT,
    "float": numbers.EVIDENT,
    "boolean": "(?i:true|false)",
    "date": times.TIMESTAMP,
    "timestamp": times.TIMESTAMP,
    "timestamptz": times.ZONED,
    "time": times.TIME,
}
# A decimal of up to this many digits fits in 64 bits, which warehouses compute with faster.
_SHORT_DECIMAL = 18


class Evidence(NamedTuple):
    """What the values seen so far allow. With no values, that is every kind."""

    kinds: frozenset[Kind] = frozenset(SPELLINGS)
    before_point: int = 0
    after_point: int = 0
    has_exponents: bool = False

    def joined(self, other: "Evidence") -> "Evidence":
        return Evidence(
            self.kinds & other.kinds,
            max(self.before_point, other.before_point),
            max(self.after_point, other.after_point),
            self.has_exponents or other.has_exponents,
        )

    @property
    def has_values(self) -> bool:
        return len(self.kinds) < len(SPELLINGS)

    @property
    def type(self) -> ColumnType:
        digits = self.before_point + self.after_point
        kinds = self.kinds if self.has_values else frozenset()
        if digits > MOST_DIGITS or (self.has_exponents and "float" in kinds):
            kinds -= {"decimal"}
        kind: Kind = next((kind for kind in SPELLINGS if kind in kinds), "text")
        if kind == "decimal":
            return ColumnType(kind, _SHORT_DECIMAL if digits <= _SHORT_DECIMAL else MOST_DIGITS, self.after_point)
        return ColumnType(kind)


TEXT = Evidence(frozenset())


def evident(values: pa.Array, kind: Kind) -> pa.Array:
    """NULL in place of the values that do not have the kind's spelling. The usual cases need no pattern."""
    if SPELLINGS[kind] == numbers.EVIDENT and every(pc.ascii_is_decimal(values)) and numbers.are_whole(values):
        return values
    if kind == "date" and times.are_dates(values):
        return values
    return where(matches(values, SPELLINGS[kind]), values)


def evidence_of(text: pa.Array, only: Kind | None = None) -> Evidence:
    """With `only`, values that could never go into a column of that kind are passed over."""
    values = unpadded(text).drop_null()
    if only:
        values = evident(values, only).drop_null()
    if only == "integer" and not every(pc.ascii_is_decimal(values)):
        values = values.filter(pc.invert(matches(values, numbers.ROUNDED_ID)))
    if not len(values):
        return Evidence()
    first = values[:1]
    if every(matches(first, numbers.EVIDENT)):
        return _of_numbers(values)
    if every(matches(first, times.DATE)) and times.are_dates(values):
        return Evidence(frozenset(["date", "timestamp"]))
    for kind in ("timestamp", "timestamptz", "boolean"):
        if every(matches(first, SPELLINGS[kind])) and every(matches(values, SPELLINGS[kind])):
            return Evidence(frozenset([kind]))
    return TEXT


def evidence_of_type(own_type: str, text: pa.Array) -> Evidence:
    """For a column whose type the file itself gives."""
    kind, precision, scale = declared_type(own_type)
    if kind == "integer":
        return evidence_of(text).joined(Evidence(frozenset(["integer", "decimal", "float"])))
    wider = {"date": ["timestamp"]}.get(kind, [])
    return Evidence(frozenset(each for each in SPELLINGS if each in (kind, *wider)), precision - scale, scale)


def _of_numbers(values: pa.Array) -> Evidence:
    kinds: set[Kind] = {"decimal"}
    has_exponents = False
    if numbers.are_whole(values):
        before, after = largest(pc.binary_length(pc.ascii_ltrim(values, "-"))), 0
        if before <= _SHORT_DECIMAL or not numbers.to_integer(values, pa.int64()).null_count:
            kinds.add("integer")
    elif every(matches(values, numbers.PLAIN)):
        before, after = numbers.plain_width(values)
    elif every(matches(values, numbers.EVIDENT)):
        others = values.filter(pc.invert(matches(values, numbers.ROUNDED_ID)))
        if 0 < len(others) < len(values) and numbers.are_whole(others):
            return TEXT
        digits, has_exponents = numbers.Digits.of(values), True
        before, after = largest(digits.before_point), largest(digits.after_point)
        if digits.significant.null_count:
            kinds.clear()
    else:
        return TEXT
    short = before + after <= numbers.FLOAT_DIGITS
    if short or not numbers.to_float(values, pa.float64()).null_count:
        kinds.add("float")
    return Evidence(frozenset(kinds), before, after, has_exponents)


_TRUE, _FALSE = ["true", "t", "yes", "y", "1"], ["false", "f", "no", "n", "0"]


class Converter(NamedTuple):
    type: ColumnType
    arrow_type: pa.DataType
    zone: str
    # `007` is 7 in a column that a person declared an integer, but not in one where milkrun guessed so.
    evident_only: bool

    def convert(self, text: pa.Array) -> tuple[pa.Array, pa.Array | None]:
        """The values, with NULL for those that do not fit, and if there are any such, which."""
        if self.arrow_type == pa.string() and self.type.kind != "decimal":
            return text, None
        values = unpadded(text)
        # A date or a timestamp is read in no other spelling anyway.
        is_strict = self.evident_only and self.type.kind not in ("date", "timestamp")
        typed = self._typed(evident(values, self.type.kind) if is_strict else values)
        if typed.null_count == values.null_count:
            return typed, None
        return typed, pc.and_(values.is_valid(), typed.is_null())

    def _typed(self, values: pa.Array) -> pa.Array:
        match self.type.kind:
            case "integer":
                return numbers.to_integer(values, self.arrow_type)
            case "decimal" if not self.type.precision:  # It takes any digits, so they go as they are written.
                return where(matches(values, numbers.PLAIN), values)
            case "decimal":
                return numbers.to_decimal(values, self.arrow_type)
            case "float":
                return numbers.to_float(values, self.arrow_type)
            case "date":
                return times.to_date(values)
            case "time":
                return times.to_time(values)
            case "timestamp":
                return times.to_timestamp(values, self.arrow_type)
            case "timestamptz":
                return times.to_zoned(values, self.zone)
        return pc.less(pc.index_in(pc.ascii_lower(values), pa.array(_TRUE + _FALSE)), len(_TRUE))


def arrow_type(name: str, column_type: ColumnType) -> pa.DataType:
    if name == "decimal128":
        return pa.decimal128(column_type.precision, column_type.scale)
    return pa.type_for_alias(name)
