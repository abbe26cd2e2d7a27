"""How a Python value reads as text, in templates, messages and JSON."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import msgspec


def text_of(value: object, *, to_the_second: bool = False) -> str:
    if type(value) in (str, int):  # By far the most, in a large result.
        return str(value)
    match value:
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case datetime() | time():
            return value.isoformat(timespec="seconds" if to_the_second else "auto")
        case date():
            return value.isoformat()
        case Decimal():
            return f"{value:f}"
        case bytes():
            return value.hex()
        case list() | tuple():
            return ", ".join(text_of(item, to_the_second=to_the_second) for item in value)
        case dict():
            return to_json(value)
    return str(value)


def plain(value: Any) -> Any:
    """The value in JSON's own types. Decimals, dates, NaN and infinity become text, and so stay exact."""
    if value is None or isinstance(value, (str, int)):
        return value
    match value:
        case float():
            return float(value) if value - value == 0 else str(value)
        case msgspec.Struct():
            return plain(msgspec.structs.asdict(value))
        case dict():
            return {text_of(key): plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
    return text_of(value)


def to_json(value: Any, *, indent: int | None = None) -> str:
    import json

    text = json.dumps(plain(value), ensure_ascii=False)
    if indent is None:
        return text
    # The standard library's own indenting is several times slower. A file's name may hold bytes that are no text.
    return msgspec.json.format(text.encode(errors="replace"), indent=indent).decode()


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(items: Sequence[str], limit: int = 5) -> str:
    """A list for a message. It says how many it leaves out."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest


def quoted(items: Iterable[str], limit: int = 5) -> str:
    return some([f'"{item}"' for item in items], limit)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def float_or_text(number: str) -> float | str:
    """Where a float would lose digits it stays text, as decimals do in all results."""
    return float(number) if Decimal(repr(float(number))) == Decimal(number) else number
