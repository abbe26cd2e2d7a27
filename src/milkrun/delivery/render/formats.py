"""A value in an Excel number format. A format that is not wholly understood gives way to the default."""

import re
from datetime import datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import NamedTuple

NUMBERS = ("integer", "decimal", "float")
# A float shows two decimals. One that is so small or huge that they would say nothing shows three digits.
FLOAT_FORMAT, SMALL_FLOAT, HUGE_FLOAT = "#,##0.00", Decimal("0.1"), Decimal("1e15")
_MOMENTS = ("date", "timestamp", "timestamptz")
# Wide enough for the largest float.
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)

_LITERAL = re.compile(
    r'"([^"]*)"|\\(.)|\[\$([^]-]*)(?:-[0-9a-f]{1,4})?\]|([-+$€£¥₹() %])'
    r"|[_*].|\[(?:red|green|blue|black|cyan|magenta|yellow)\]",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    rf"(?P<before>(?:{_LITERAL.pattern})*)(?P<whole>[#0]+(?:,[#0]+)*)(?:\.(?P<fraction>(?=[0#])0*#*))?"
    rf"(?P<after>(?:{_LITERAL.pattern})*)",
    re.IGNORECASE,
)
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
    percents: int
    grouped: bool
    least_digits: int
    least_decimals: int
    most_decimals: int


def formatted(text: str | None, kind: str, code: str | None) -> str:
    if text is None:
        return ""
    if kind in NUMBERS:
        value = Decimal(text)
        return (code and _number(value, code)) or _plain_number(text, value, kind)
    if code and kind in _MOMENTS:
        return _moment(text, code) or text
    return text


def _plain_number(text: str, value: Decimal, kind: str) -> str:
    """A whole number may be a year or an id, so it gets no separators."""
    if not value.is_finite() or (kind != "float" and "." not in text):
        return text
    if kind == "decimal":
        return f"{value:,f}"
    if value == 0 or SMALL_FLOAT <= abs(value) < HUGE_FLOAT:
        return _number(value, FLOAT_FORMAT) or text
    return f"{float(value):.3g}"


def _number(value: Decimal, code: str) -> str | None:
    if not value.is_finite():
        return None
    # Positive; negative; zero. A negative section supplies its own sign.
    codes = code.split(";")
    at = 1 if value < 0 and len(codes) > 1 else 2 if value == 0 and len(codes) > 2 else 0
    if not (_section(codes[0]) and (section := _section(codes[at]))):
        return None
    size = _EXACT.scaleb(value.copy_abs(), 2 * section.percents)
    size = _EXACT.quantize(size, Decimal(1).scaleb(-section.most_decimals))
    whole, _, fraction = f"{size:{',' * section.grouped}f}".partition(".")
    fraction = fraction.rstrip("0").ljust(section.least_decimals, "0")
    digits = whole.zfill(0 if section.grouped else section.least_digits) + (f".{fraction}" if fraction else "")
    # A section that marks a negative number by colour alone still needs a sign here.
    signed = at == 1 and re.search(r"[-(]", section.before + section.after)
    return "-" * (value < 0 and size != 0 and not signed) + section.before + digits + section.after


@lru_cache(maxsize=256)
def _section(code: str) -> _Section | None:
    if len(code) > 60 or not (found := _NUMBER.fullmatch(code)):
        return None
    before, after = (_LITERAL.findall(found[side]) for side in ("before", "after"))
    whole, fraction = found["whole"], found["fraction"] or ""
    return _Section(
        "".join(map("".join, before)),
        "".join(map("".join, after)),
        sum(bare == "%" for *_, bare in before + after),
        "," in whole,
        whole.count("0"),
        fraction.count("0"),
        len(fraction),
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
