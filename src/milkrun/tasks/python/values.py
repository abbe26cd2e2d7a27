"""A function's values in Python's own types. It imports none of the libraries that they may come from."""

import json
import sys
from collections.abc import Callable, Mapping, Set
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from math import isfinite
from typing import Any, NoReturn

import msgspec

from milkrun.core.errors import MilkrunError

SCALARS = frozenset([type(None), bool, int, float, Decimal, str, bytes, date, datetime, time, timedelta])

_TYPES_KEPT = 1_000
_quoted = json.JSONEncoder(ensure_ascii=False).encode
_encode, _decode = msgspec.json.Encoder(order="deterministic").encode, msgspec.json.Decoder().decode


class JsonText(str):
    """A dict or a list, written out."""

    __slots__ = ()


_SIMPLE = SCALARS | {dict, list, JsonText}


class UnfitValue(Exception):
    """Says what is wrong with a value. The caller knows where it stands."""


def is_from(value: object, library: str, *classes: str) -> bool:
    return isinstance(value, _classes(library, *classes))


def _classes(library: str, *names: str) -> tuple[Any, ...]:
    """A library that has not been imported has made no value."""
    module = sys.modules.get(library)
    return tuple(getattr(module, name, ()) for name in names) if module else ()


def type_name(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"


def fields_of(value: Any) -> dict[Any, Any] | None:
    """A new dict, if the value has named fields."""
    read = _field_reader(value.__class__)
    return read(value) if read else None


@lru_cache(_TYPES_KEPT)
def _field_reader(kind: Any) -> Callable[[Any], dict[Any, Any]] | None:
    if issubclass(kind, Mapping):
        return dict
    if hasattr(kind, "_asdict"):  # Named tuples, and SQLAlchemy's rows.
        return lambda value: dict(value._asdict())
    if hasattr(kind, "__dataclass_fields__"):
        from dataclasses import fields

        names = [field.name for field in fields(kind)]
    elif hasattr(kind, "__struct_fields__"):  # msgspec
        names = kind.__struct_fields__
    else:
        return (lambda value: dict(value.model_dump())) if hasattr(kind, "model_dump") else None  # Pydantic
    return lambda value: {name: getattr(value, name) for name in names}


def simple(value: Any) -> Any:
    """One of SCALARS, a dict or a list, whose items are left as they are. A time with nanoseconds stays pandas's."""
    return value if type(value) in _SIMPLE else _simplifier(value.__class__)(value)


@lru_cache(_TYPES_KEPT)
def _simplifier(kind: Any) -> Callable[[Any], Any]:
    """Chosen once for each type, since choosing takes several times as long as converting."""
    if issubclass(kind, Enum):
        return lambda value: scalar_text(simple(value.value))
    if issubclass(kind, _classes("numpy", "generic", "ndarray")):
        return _from_numpy
    if (pandas := sys.modules.get("pandas")) and kind in (type(pandas.NA), type(pandas.NaT)):
        return lambda _: None
    if issubclass(kind, _classes("pyarrow", "Scalar")):
        return lambda value: simple(value.as_py())
    if read := _field_reader(kind):
        return read
    if issubclass(kind, list | tuple):
        return list
    if issubclass(kind, Set):  # In an order that is the same in each run.
        return lambda value: sorted(value, key=json_text)
    if issubclass(kind, (*SCALARS, bytearray, memoryview)):
        return _without_subclass
    # The text of a frame or a column shows only its first and last values.
    is_columnar = any(
        hasattr(kind, name) for name in ("__array__", "__arrow_c_array__", "__arrow_c_stream__", "collect")
    )
    return _refuse if is_columnar or kind.__str__ is object.__str__ else lambda value: str.__str__(str(value))


def _refuse(value: Any) -> NoReturn:
    raise UnfitValue(f"is {type_name(value)}, which has no text of its own; convert it")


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
    return timedelta.__add__(timedelta(), value)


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
    """Numbers keep their digits, and NaN and infinity become texts. Keys are sorted, so equal dicts are equal texts."""
    try:
        return JsonText(_quick_json(value) or _json(value))
    except RecursionError:
        raise UnfitValue("contains itself, or is nested too deeply; flatten it") from None


def _quick_json(value: Any) -> str | None:
    """Only if it reads back the same, since msgspec writes NaN as null and a decimal as a text."""
    try:
        encoded = _encode(value)
        return encoded.decode() if _decode(encoded) == value else None
    except (TypeError, ValueError, OverflowError, msgspec.MsgspecError):
        return None


def _json(value: Any) -> str:
    # A named tuple is an array, and an Enum of numbers a number.
    value = list(value) if isinstance(value, tuple) else value.value if isinstance(value, Enum) else value
    match value := simple(value):
        case None:
            return "null"
        case dict():
            members = ((_json_key(key), _json(item)) for key, item in value.items())
            return (
                "{"
                + ",".join(f"{key}:{item}" for key, item in sorted(members, key=lambda each: _decode(each[0])))
                + "}"
            )
        case list():
            return "[" + ",".join(map(_json, value)) + "]"
        case float() if isfinite(value):
            return _encode(value).decode()  # Spelt as the quick way spells it.
        case int() | Decimal() if Decimal(value).is_finite():
            return scalar_text(value)
    return _quoted(scalar_text(value))


def _json_key(key: Any) -> str:
    return _quoted("null" if key is None else scalar_text(simple(key)))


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
