"""The filters that show a number or a date in an Excel format."""

from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation
from typing import Any

from milkrun.core.formats import formatted, is_understood
from milkrun.core.text import shorten, text_of

_KINDS_AND_EXAMPLES = {
    "format_number": ("decimal", "'#,##0', '#,##0.00 \"EUR\"' or '0.0%'"),
    "format_date": ("timestamp", "'d mmm yyyy' or 'yyyy-mm-dd hh:mm'"),
}
FORMAT_FILTERS = frozenset(_KINDS_AND_EXAMPLES)
# A float that has more digits than this was not written or rounded so: it is what a division or a sum left.
_MEANT_DIGITS = 12
_LARGEST_POWER = 308


def format_problem(name: str, code: object) -> str | None:
    kind, examples = _KINDS_AND_EXAMPLES[name]
    if isinstance(code, str) and is_understood(code, kind):
        return None
    return f"{name} cannot show the format {shorten(repr(code), 60)}; write it as in Excel, like {examples}"


def format_number(value: Any, code: str | None = None) -> str | None:
    """Without a format, it gets thousands separators, and two decimals unless it is an integer."""
    if value is None:
        return None
    text = text_of(value)
    try:
        # As in Excel, 2.675 rounds up although the float is a little less.
        number = Decimal(f"{value:.15g}" if isinstance(value, float) else text)
    except InvalidOperation:
        raise TypeError(f'format_number takes a number, and "{shorten(text, 40)}" is none') from None
    if not number.is_finite() or abs(number.adjusted()) > _LARGEST_POWER:
        return text
    return _shown("format_number", f"{number:f}", code or ("#,##0" if isinstance(value, int) else "#,##0.00"))


def format_date(value: Any, code: str = "d mmm yyyy") -> str | None:
    if value is None:
        return None
    text = text_of(datetime.combine(date(1900, 1, 1), value) if isinstance(value, time) else value)
    try:
        datetime.fromisoformat(text)
    except ValueError:
        raise TypeError(f'format_date takes a date or a time, and "{shorten(text, 40)}" is none') from None
    return _shown("format_date", text, code)


def _shown(name: str, text: str, code: str) -> str:
    if problem := format_problem(name, code):
        raise ValueError(problem)
    return formatted(text, _KINDS_AND_EXAMPLES[name][0], code)


def readable(value: Any) -> Any:
    """For people: 168.22222222222223 becomes 168.22, while 0.125 stays."""
    if isinstance(value, list | tuple):
        return [readable(each) for each in value]
    if not isinstance(value, float) or len(Decimal(repr(value)).normalize().as_tuple().digits) <= _MEANT_DIGITS:
        return value
    sure = Decimal(f"{value:.15g}")
    if len(sure.normalize().as_tuple().digits) <= _MEANT_DIGITS:
        return sure
    return formatted(repr(value), "float", None).replace(",", "")
