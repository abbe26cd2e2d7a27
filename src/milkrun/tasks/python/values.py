"""A function's values in Python's own types. It imports none of the libraries that they may come from."""

import json
import sys
from collections.abc import Mapping, Set
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Any

from milkrun.core.errors import MilkrunError

SCALARS = frozenset([type(None), bool, int, float, Decimal, str, bytes, date, datetime, time, timedelta])

_quick_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


class JsonText(str):
    """A dict or a list, written out."""

    __slots__ = ()


class UnfitValue(Exception):
    """Says what is wrong with a value. The caller knows where it stands."""


def is_from(value: object, library: str, *classes: str) -> bool:
    """A library that has not been imported has made no value."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name, ()) for name in classes))


def type_name(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"


def fields_of(value: Any) -> dict[Any, Any] | None:
    """A new dict, if the value has named fields."""
    kind = type(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(kind, "_asdict"):  # Named tuples, and SQLAlchemy's rows.
        return dict(value._asdict())
    if hasattr(kind, "__dataclass_fields__"):
        from dataclasses import fields

        return {field.name: getattr(value, field.name) for field in fields(value)}
    if hasattr(kind, "__struct_fields__"):  # msgspec
        return {name: getattr(value, name) for name in value.__struct_fields__}
    return dict(value.model_dump()) if hasattr(kind, "model_dump") else None  # Pydantic


def simple(value: Any) -> Any:
    """One of SCALARS, a dict or a list, whose items are left as they are. A time with nanoseconds stays pandas's."""
    if type(value) in SCALARS or type(value) in (dict, list, JsonText):
        return value
    if isinstance(value, Enum):
        return scalar_text(simple(value.value))
    if is_from(value, "numpy", "generic", "ndarray"):
        return _from_numpy(value)
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if is_from(value, "pyarrow", "Scalar"):
        return simple(value.as_py())
    if (fields := fields_of(value)) is not None:
        return fields
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Set):  # In an order that is the same in each run.
        return sorted(value, key=json_text)
    return _without_subclass(value)


def _from_numpy(value: Any) -> Any:
    if value.dtype.kind not in "mM":
        # A long double gives itself.
        return str(value) if type(item := value.tolist()) is type(value) else simple(item)
    if value.ndim:
        return list(value)
    rounded = value.astype(f"{value.dtype.kind}8[us]")
    item = value.item() if value.dtype == "M8[D]" else rounded.item()
    return item if item is None or (rounded == value and type(item) is not int) else str(value)


def _without_subclass(value: Any) -> Any:
    match value:
        case str():
            return str.__str__(value)
        case int() | float() | Decimal():
            return next(kind for kind in (int, float, Decimal) if isinstance(value, kind))(value)
        case bytes() | bytearray() | memoryview():
            return bytes(value)
        case datetime() | timedelta() if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):
            return value
        case datetime():
            return _plain_datetime(value)
        case date():
            return date(value.year, value.month, value.day)
        case time():
            return time.fromisoformat(time.isoformat(value))
        case timedelta():
            return timedelta.__add__(timedelta(), value)
    if type(value).__str__ is object.__str__:  # Its text would be its address, or a picture of it.
        raise UnfitValue(f"is {type_name(value)}, which has no text of its own; convert it")
    return str.__str__(str(value))


def _plain_datetime(value: datetime) -> datetime:
    offset = value.utcoffset()
    zone = None if offset is None else timezone(offset)
    return datetime(value.year, value.month, value.day, value.hour, value.minute, value.second, value.microsecond, zone)


def scalar_text(value: Any) -> str:
    """With every digit."""
    match value:
        case bool():
            return "true" if value else "false"
        case int():
            return f"{Decimal(value):f}"  # `str` refuses more than 4,300 digits.
        case Decimal() if abs(value.adjusted()) < 1000:
            return f"{value:f}"
        case date() | time():
            return value.isoformat()
        case bytes():
            return value.hex()
    return str(value)


def json_text(value: Any) -> JsonText:
    """Numbers keep their digits. JSON has no NaN or infinity, so those become texts."""
    try:
        try:
            return JsonText(_quick_json(value))
        except (TypeError, ValueError):
            return JsonText(_json(value))
    except RecursionError:
        raise UnfitValue("contains itself, or is nested too deeply; flatten it") from None


def _json(value: Any) -> str:
    # As the quick way has it, a named tuple is an array, and an Enum of numbers a number.
    value = list(value) if isinstance(value, tuple) else value.value if isinstance(value, Enum) else value
    match value := simple(value):
        case None:
            return "null"
        case dict():
            return "{" + ",".join(f"{_json_key(key)}:{_json(item)}" for key, item in value.items()) + "}"
        case list():
            return "[" + ",".join(map(_json, value)) + "]"
        case int() | float() | Decimal() if Decimal(value).is_finite():
            return scalar_text(value)
    return _quick_json(scalar_text(value))


def _json_key(key: Any) -> str:
    return _quick_json("null" if key is None else scalar_text(simple(key)))


def for_sql(value: Any, name: str) -> Any:
    """A value for a template, which milkrun can read without importing anything of the function's."""
    try:
        return _plain(value)
    except UnfitValue as error:
        raise MilkrunError(f'the value "{name}" for the SQL {error}') from None


def _plain(value: Any) -> Any:
    match value := simple(value):
        case dict():
            return {scalar_text(simple(key)): _plain(item) for key, item in value.items()}
        case list():
            return list(map(_plain, value))
        case bytes():
            raise UnfitValue("is bytes, which SQL has no common spelling for; pass its .hex(), and decode that")
        case datetime() | timedelta() if type(value) not in SCALARS:
            raise UnfitValue("has nanoseconds, which would be lost; round it to microseconds")
        case datetime():
            return _plain_datetime(value)
        case time():
            return time.fromisoformat(value.isoformat())
    return value
