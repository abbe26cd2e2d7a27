"""Values of `date_format` that fit some dates, to offer them. Nothing is read by them unasked."""

import re
from collections.abc import Iterable, Sequence
from itertools import combinations

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.core.dateformats import EXCEL, date_pattern, read_differently
from milkrun.tasks.load.values.text import matches

ORDERS = ("day first", "month first", "year first")

_LAYOUTS = {"day first": "dmy", "month first": "mdy", "year first": "ymd"}
_PARTS = re.compile(r"(\d{1,4}|[A-Za-z]{3,9})([ ,./-]{0,2})(\d\d?|[A-Za-z]{3,9})([ ,./-]{0,2})(\d{1,4})(?:[T, ].*)?")
_OPEN = r"(\d\d?[ ./-](?:\d\d?[./-]\d{4}|(?:\d\d?|[A-Za-z]+)[ ./-]\d\d))(?:[T, ].*)?"


def shapes_of(values: pa.Array) -> set[str]:
    """A stand-in, such as `11/11/1111`, for each way of writing a date that `date_format` would have to list."""
    distinct = pc.unique(values)
    dates = pc.unique(pc.replace_substring_regex(distinct.filter(matches(distinct, _OPEN)), rf"\A{_OPEN}\z", r"\1"))
    return set(pc.unique(pc.replace_substring_regex(dates, r"\d", "1")).to_pylist())


def format_of(value: str, order: str) -> str | None:
    """None if the value's parts cannot stand in this order."""
    if value.isdecimal():
        year = {6: "%y", 8: "%Y"}.get(len(value))
        return year and "".join(year if part == "y" else f"%{part}" for part in _LAYOUTS[order])
    if not (found := _PARTS.fullmatch(value)):
        return None
    first, gap, second, other_gap, third = found.groups()
    codes = [_code(text, part) for text, part in zip((first, second, third), _LAYOUTS[order], strict=True)]
    return f"{codes[0]}{gap}{codes[1]}{other_gap}{codes[2]}" if all(codes) else None


def _code(text: str, part: str) -> str | None:
    if not text.isdecimal():
        return "%b" if part == "m" else None
    if part == "y":
        return {2: "%y", 4: "%Y"}.get(len(text))
    return f"%{part}" if len(text) <= 2 else None


def formats_of(shapes: Iterable[str], order: str) -> list[str]:
    """A month's name in the middle leaves only the day to come first."""
    found = (format_of(shape, order) or format_of(shape, "day first") for shape in sorted(shapes))
    return list(dict.fromkeys(filter(None, found)))


def go_together(formats: Sequence[str]) -> bool:
    patterns = [date_pattern(each) for each in formats if each != EXCEL]
    return not any(read_differently(one, other) for one, other in combinations(patterns, 2))


def order_of(date_format: str) -> str | None:
    """None where the format says nothing about the order of a date like 03/04/2024."""
    pattern = date_pattern(date_format)
    first = re.findall(r"<(year|month|day)>", pattern)[0]
    if first == "year":
        return None if r"\d{4}" in pattern else "year first"
    return None if "jan" in pattern else f"{first} first"
