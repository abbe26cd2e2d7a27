"""From a driver's Python values to Arrow. A column's type is decided only once all its values have been seen."""

import json
import math
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from milkrun.core.errors import MilkrunError
from milkrun.core.text import text_of
from milkrun.warehouses.read_only import is_too_wide
from milkrun.warehouses.remote import UNTYPED, arrow_type_of
from milkrun.warehouses.sqlalchemy.columns import JSON_ARRAY, KINDS, kind_of
from milkrun.warehouses.types import MOST_DIGITS, Column, ColumnType, Kind

_TIMES = ("date", "timestamp", "timestamptz")
# https://www.sqlite.org/lang_datefunc.html#time_values
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?( ?(Z|[+-]\d\d:?\d\d))?)?", re.ASCII)


def time_in(text: str) -> date | None:
    """A date or a datetime, in any of the ways in which SQLite spells them."""
    try:
        if found := _ISO.fullmatch(text):
            return datetime.fromisoformat(re.sub(r" (?=[Z+-])", "", text)) if found[1] else date.fromisoformat(text)
    except ValueError:
        pass
    return None


class ColumnSurvey:
    """`declared` is what the driver says, or the kind "other" with no `native`. SQLite's values need not follow it."""

    def __init__(self, column: Column) -> None:
        self._name, self._declared = column
        self._kinds: set[Kind] = set()
        # Of the texts, where they are declared as dates or times.
        self._spelled: set[Kind] = set()
        self._lowest = self._highest = 0
        # The most digits before and after the point.
        self._whole = self._fraction = 0

    def see(self, values: Sequence[Any]) -> Sequence[Any]:
        """Returns them in types of Python's own, which can wait in a file."""
        types = set(map(type, values)) - {type(None)}
        if types & {dict, list} or not types <= KINDS.keys():
            self._kinds |= {"binary" if each in (bytearray, memoryview) else kind_of(each) for each in types}
            values = list(map(_joined if self._declared.native == JSON_ARRAY else _plain, values))
        else:
            self._kinds |= {KINDS[each] for each in types - {datetime}}
        for python_type in set(map(type, values)) - {type(None)}:
            self._measure(kind_of(python_type), [each for each in values if type(each) is python_type])
        return values

    def _measure(self, kind: Kind, values: list[Any]) -> None:
        if kind == "integer":
            self._lowest, self._highest = min(self._lowest, min(values)), max(self._highest, max(values))
            self._whole = max(self._whole, len(str(max(-self._lowest, self._highest)).lstrip("0")))
        elif kind == "decimal" or (kind == "float" and self._declared.kind == "decimal"):
            for number in map(_decimal, set(values)):
                whole, _, fraction = f"{number:f}".lstrip("-0").partition(".")
                self._whole = max(self._whole, len(whole) if number.is_finite() else MOST_DIGITS + 1)
                self._fraction = max(self._fraction, len(fraction if kind == "decimal" else fraction.rstrip("0")))
        elif kind == "timestamp":
            self._kinds |= set(map(_kind_of_time, values))
        elif kind == "time" and any(each.tzinfo for each in values):
            self._kinds.add("other")
        elif kind == "text" and self._declared.kind in _TIMES:
            self._spelled |= {_kind_of_time(time_in(each)) for each in set(values)}

    def column(self) -> Column:
        if not self._kinds:
            return Column(self._name, self._declared._replace(native=self._declared.native or UNTYPED))
        found = self._type()
        is_as_declared = found.kind == self._declared.kind and self._declared.native
        return Column(self._name, found._replace(native=self._declared.native if is_as_declared else found.kind))

    def _type(self) -> ColumnType:
        kinds, declared = self._kinds, self._declared
        if kinds <= {"integer", "decimal", "float"}:
            return self._number()
        if kinds == {"text"}:
            if self._spelled in ({"date"}, {"timestamp"}, {"date", "timestamp"}):
                is_date = self._spelled == {"date"} and declared.kind == "date"
                return ColumnType("date" if is_date else "timestamp")
            if self._spelled == {"timestamptz"}:
                return ColumnType("timestamptz")
            return declared if declared.kind in ("nested", "other") and declared.native else ColumnType("text")
        if len(kinds) == 1:
            return ColumnType(min(kinds))
        if "binary" in kinds:
            raise MilkrunError(f'the column "{self._name}" holds both bytes and other values; cast it to one type')
        return ColumnType("text")

    def _number(self) -> ColumnType:
        kinds, declared, whole, fraction = self._kinds, self._declared, self._whole, self._fraction
        is_declared = declared.kind == "decimal" and declared.precision
        if is_declared and whole <= declared.precision - declared.scale and fraction <= declared.scale:
            return declared
        if "float" in kinds or (declared.kind == "float" and kinds == {"integer"}):
            is_exact = "decimal" not in kinds and max(-self._lowest, self._highest) <= 2**53
            return ColumnType("float" if is_exact else "text")
        if kinds == {"integer"} and -(2**63) <= self._lowest <= self._highest < 2**63:
            return ColumnType("integer")
        return ColumnType("decimal", max(whole + fraction, MOST_DIGITS), fraction)


def _kind_of_time(value: date | None) -> Kind:
    if isinstance(value, datetime):
        try:
            return "timestamptz" if value.tzinfo and value.astimezone(UTC) else "timestamp"
        except OverflowError:  # Such as 0001-01-01 00:00+01:00, which some programs write for "never".
            return "text"
    return "date" if value else "text"


def _decimal(number: float | Decimal) -> Decimal:
    return Decimal(repr(number) if isinstance(number, float) else number)


def _plain(value: Any) -> Any:
    match value:
        case dict() | list():
            return _json(value)
        case bytearray() | memoryview():
            return bytes(value)
        case timedelta():
            return f"PT{Decimal(value // timedelta(microseconds=1)).scaleb(-6).normalize():f}S"
    return value if value is None or kind_of(type(value)) != "other" else str(value)


def _joined(items: list[Any] | str | None) -> str | None:
    return f"[{','.join(_joined(each) or 'null' for each in items)}]" if isinstance(items, list) else items


def _json(value: Any) -> str:
    """With every digit of a decimal."""
    match value:
        case dict():
            return "{" + ",".join(f"{_json(str(key))}:{_json(item)}" for key, item in value.items()) + "}"
        case list() | tuple():
            return "[" + ",".join(map(_json, value)) + "]"
        case Decimal() if value.is_finite():
            return f"{value:f}"
    is_json = value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))
    return json.dumps(value if is_json else text_of(_plain(value)), ensure_ascii=False)


def as_array(values: Sequence[Any], column_type: ColumnType) -> pa.Array:
    kind = column_type.kind
    wanted = pa.string() if is_too_wide(column_type) else arrow_type_of(column_type)

    def converted(value: Any) -> Any:
        if kind == "decimal":
            value = _decimal(value)
        elif kind in _TIMES and isinstance(value, str):
            value = time_in(value)
        if kind == "timestamp" and not isinstance(value, datetime):
            return datetime.combine(value, time())
        if kind == "timestamptz":
            return value.astimezone(UTC)
        return text_of(value) if wanted == pa.string() else value

    if kind not in ("integer", "float", "boolean", "binary", "time"):
        values = [each if each is None else converted(each) for each in values]
    return pa.array(values, wanted)
