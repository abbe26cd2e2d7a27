"""A value in an Excel number format. A format that is not wholly understood gives way to the default."""

import re
from collections.abc import Callable
from datetime import datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import NamedTuple

NUMBERS = ("integer", "decimal", "float")
# A float shows two decimals. One that is so small or huge that they would say nothing shows three digits.
FLOAT_FORMAT, SMALL_FLOAT, HUGE_FLOAT = "#,##0.00", Decimal("0.1"), Decimal("1e15")
_MOMENTS = ("date", "time", "timestamp", "timestamptz")
# Wide enough for the largest float.
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)

_LITERAL = re.compile(
    r'"([^"]*)"|\\(.)|\[\$([^]-]*)(?:-[0-9a-f]{1,4})?\]|([-+$€£¥₹() %])'
    r"|[_*].|\[(?:red|green|blue|black|cyan|magenta|yellow)\]",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    rf"(?P<before>(?:{_LITERAL.pattern})*)(?P<whole>[#0]+(?:,[#0]+)*)(?:\.(?P<fraction>(?=[0#])0*#*))?"
    rf"(?P<thousands>,*)(?P<after>(?:{_LITERAL.pattern})*)",
    re.IGNORECASE,
)
_TEXT = re.compile(rf"(?:{_LITERAL.pattern}|\?)+", re.IGNORECASE)
_DATE_PART = re.compile(r'y+|m+|d+|h+|s+|am/pm|"[^"]*"|\\.|.', re.IGNORECASE | re.DOTALL)
_DATE_FIELDS = {
    "yyyy": "{0.year:04}", "yy": "{0:%y}", "mmmm": "{0:%B}", "mmm": "{0:%b}", "mm": "{0:%m}", "m": "{0.month}",
    "dddd": "{0:%A}", "ddd": "{0:%a}", "dd": "{0:%d}", "d": "{0.day}", "hh": "{1:02}", "h": "{1}",
    "ss": "{0:%S}", "s": "{0.second}", "am/pm": "{0:%p}",
}  # fmt: skip
_MINUTES = {"mm": "{0:%M}", "m": "{0.minute}"}


class _Section(NamedTuple):
    before: str
    after: str
    # Of ten, for percents and thousands.
    power: int
    grouped: bool
    least_digits: int
    least_decimals: int
    # What it is rounded to. None: it has no digits.
    unit: Decimal | None


def formatted(text: str | None, kind: str, code: str | None) -> str:
    return formatter(kind, code)(text)


@lru_cache(maxsize=256)
def formatter(kind: str, code: str | None) -> Callable[[str | None], str]:
    """For a whole column, so that its format is read once."""
    if kind in NUMBERS:
        sections = _sections(code) if code else None

        def number(text: str | None) -> str:
            if text is None:
                return ""
            value = Decimal(text)
            shown = _number(value, sections) if sections else None
            return _plain_number(text, value, kind) if shown is None else shown

        return number
    if code and kind in _MOMENTS:
        day = "1900-01-01 " if kind == "time" else ""
        return lru_cache(maxsize=1024)(lambda text: "" if text is None else _moment(day + text, code) or text)
    return lambda text: text or ""


def is_understood(code: str, kind: str) -> bool:
    """False where it would give way to the default."""
    return all(_sections(code)[:3]) if kind in NUMBERS else bool(_moment("2000-01-01", code))


def _plain_number(text: str, value: Decimal, kind: str) -> str:
    """A whole number may be a year or an id, so it gets no separators."""
    if not value.is_finite() or (kind != "float" and "." not in text):
        return text
    if kind == "decimal":
        return f"{value:,f}"
    if value == 0 or SMALL_FLOAT <= abs(value) < HUGE_FLOAT:
        return _number(value, _sections(FLOAT_FORMAT)) or text
    return f"{float(value):.3g}"


def _number(value: Decimal, sections: tuple[_Section | None, ...]) -> str | None:
    if not value.is_finite():
        return None
    # Positive; negative; zero. A negative section supplies its own sign.
    at = 1 if value < 0 and len(sections) > 1 else 2 if not value and len(sections) > 2 else 0
    if not (sections[0] and (section := sections[at])):
        return None
    before, after, power, grouped, least_digits, least_decimals, unit = section
    if unit is None:
        return before
    size = _EXACT.quantize(_EXACT.scaleb(value, power) if power else value, unit).copy_abs()
    whole, _, fraction = format(size, ",f" if grouped else "f").partition(".")
    if len(fraction) > least_decimals:
        fraction = fraction.rstrip("0").ljust(least_decimals, "0")
    digits = (whole if grouped else whole.zfill(least_digits)) + (f".{fraction}" if fraction else "")
    # A section that marks a negative number by colour alone still needs a sign here.
    needs_sign = value < 0 and size and not (at == 1 and re.search(r"[-(]", before + after))
    return ("-" if needs_sign else "") + before + digits + after


@lru_cache(maxsize=256)
def _sections(code: str) -> tuple[_Section | None, ...]:
    """Only zero may be shown as mere text, such as the dash of an accounting format."""
    sections = [_section(each) for each in code.split(";")]
    if len(sections) > 2 and (found := _TEXT.fullmatch(code.split(";")[2][:60])):
        sections[2] = _Section("".join(map("".join, _LITERAL.findall(found[0]))), "", 0, False, 0, 0, None)
    return tuple(sections)


def _section(code: str) -> _Section | None:
    if len(code) > 60 or not (found := _NUMBER.fullmatch(code)):
        return None
    before, after = (_LITERAL.findall(found[side]) for side in ("before", "after"))
    whole, fraction = found["whole"], found["fraction"] or ""
    return _Section(
        "".join(map("".join, before)),
        "".join(map("".join, after)),
        2 * sum(bare == "%" for *_, bare in before + after) - 3 * len(found["thousands"]),
        "," in whole,
        whole.count("0"),
        fraction.count("0"),
        Decimal(1).scaleb(-len(fraction)),
    )


def _moment(text: str, code: str) -> str | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:  # Infinity, or a year outside 1 to 9999.
        return None
    parts = _DATE_PART.findall(code.removesuffix(";@"))
    fields = [part.lower() for part in parts if part[0].isalpha()]
    hour = (moment.hour % 12 or 12) if "am/pm" in fields else moment.hour
    shown, seen = [], 0
    for part in parts:
        if part.lower() in _DATE_FIELDS:
            # `m` is minutes after hours or before seconds, and else the month.
            in_time = (seen and fields[seen - 1][0] == "h") or fields[seen + 1 : seen + 2] in (["s"], ["ss"])
            names = {**_DATE_FIELDS, **_MINUTES} if in_time else _DATE_FIELDS
            shown.append(names[part.lower()].format(moment, hour))
            seen += 1
        elif part[0] in '"\\' or part in "-/:., ":
            shown.append(part.strip('"').removeprefix("\\"))
        else:
            return None
    return "".join(shown)
