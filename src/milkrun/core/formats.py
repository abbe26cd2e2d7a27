"""A value in an Excel number format. A format that is not wholly understood gives way to the default."""

import re
from collections.abc import Callable
from datetime import datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache, partial
from operator import eq, ge, gt, le, lt, ne
from typing import NamedTuple

NUMBERS = ("integer", "decimal", "float")
FLOAT_FORMAT, _SCIENTIFIC = "#,##0.00", "0.00E+00"
SMALL_FLOAT, _HUGE_FLOAT = Decimal("0.1"), Decimal("1e15")
# The format of a float whose size is below each bound. Where two decimals would say nothing, it shows three digits.
FLOAT_FORMATS = (
    (Decimal("1e-4"), _SCIENTIFIC),
    (Decimal("1e-3"), "0.000###"),
    (Decimal("1e-2"), "0.00###"),
    (SMALL_FLOAT, "0.00##"),
    (_HUGE_FLOAT, FLOAT_FORMAT),
    (Decimal("1e308"), _SCIENTIFIC),
)
_MOMENTS = ("date", "time", "timestamp", "timestamptz")
# Wide enough for the largest float.
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)

# What Excel keeps of a float.
_SURE_DIGITS, _GENERAL_DIGITS = 15, 10
_LONGEST_SECTION = 80

_COLOUR = r"\[(?:red|green|blue|black|cyan|magenta|yellow|white|color ?\d\d?)\]"
# Without quotes, a character stands for itself unless it is a code of numbers or dates.
_LITERAL = re.compile(
    r'"([^"]*)"|\\(.)|\[\$([^]-]*)(?:-[0-9a-f]{1,4}|-[a-z]{2}-[a-z]{2})?\]'
    rf'|([^"\\\[\]_*0-9#?.,;@/abdeghmnsy])|[_*].|{_COLOUR}',
    re.IGNORECASE,
)
_TEXT = rf"(?:{_LITERAL.pattern})*"
_NUMBER = re.compile(
    rf"(?P<before>{_TEXT})(?:(?P<general>general|@)|(?=[?,]*[#0])"
    r"(?P<whole>[#0?]+(?:,[#0?]+)*|[#0]+(?:(?:\) |[- ])[#0]+)+)"
    r"(?:\.(?P<fraction>(?=[0#?])0*[#?]*))?(?P<thousands>,*)(?P<exponent>e\+0+)?)"
    rf"(?P<after>{_TEXT})",
    re.IGNORECASE,
)
_MERE_TEXT = re.compile(rf"(?:{_LITERAL.pattern}|\?)*", re.IGNORECASE)
_SECTION = re.compile(r'(?:^|;)((?:"[^"]*"|[\\_*].|[^;])*)', re.DOTALL)
_CONDITION = re.compile(
    rf"(?:{_COLOUR})?\[(<=|>=|<>|[<>=]) ?([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{{1,3}})?)\]", re.IGNORECASE
)
_Comparison = Callable[[Decimal, Decimal], bool]
_COMPARISONS = {"<": lt, "<=": le, ">": gt, ">=": ge, "=": eq, "<>": ne}
# By the number of sections. Without conditions they are for positive numbers, negative ones and zero.
_UNLESS_SAID: dict[int, list[_Comparison | None]] = {1: [None], 2: [ge, None], 3: [gt, lt, None]}
_DATE_PART = re.compile(r'y+|m+|d+|h+|s+|(?<=s)\.0{1,3}|am/pm|"[^"]*"|\\.|.', re.IGNORECASE | re.DOTALL)
# A fraction of a second, and the offset of the pipeline's zone.
_BEYOND_SECONDS = re.compile(r"(?<=\d\d:\d\d:\d\d)[-+.][-+:\d]+$")
_LOCALE = re.compile(r"^\[\$-(?:[0-9a-f]{1,4}|[a-z]{2}-[a-z]{2})\]|;@$", re.IGNORECASE)
_DATE_FIELDS = {
    "yyyy": "{0.year:04}", "yy": "{0:%y}", "mmmm": "{0:%B}", "mmm": "{0:%b}", "mm": "{0:%m}", "m": "{0.month}",
    "dddd": "{0:%A}", "ddd": "{0:%a}", "dd": "{0:%d}", "d": "{0.day}", "hh": "{1:02}", "h": "{1}",
    "ss": "{0:%S}", "s": "{0.second}", "am/pm": "{0:%p}",
}  # fmt: skip
_MINUTES = {"mm": "{0:%M}", "m": "{0.minute}"}


class _Section(NamedTuple):
    before: str
    after: str
    # Shows a number that has no sign. None: the section is mere text.
    digits: Callable[[Decimal], str] | None
    # It takes the numbers that compare so with `bound`. None: all that are left.
    compare: _Comparison | None = None
    bound: Decimal = Decimal(0)
    # Whether its own text tells that the number is negative.
    is_signed: bool = False


def formatted(text: str | None, kind: str, code: str | None) -> str:
    return formatter(kind, code)(text)


@lru_cache(maxsize=256)
def formatter(kind: str, code: str | None) -> Callable[[str | None], str]:
    """For a whole column, so that its format is read once."""
    if kind in NUMBERS:
        sections = _sections(code) if code else ()

        def number(text: str | None) -> str:
            if text is None:
                return ""
            # As in Excel, 1.2649999999999999 is 1.265, and so rounds up.
            value = Decimal(f"{float(text):.{_SURE_DIGITS}g}" if kind == "float" and len(text) > _SURE_DIGITS else text)
            if not value.is_finite():
                return text
            shown = _number(value, sections)
            return _plain_number(text, value, kind) if shown is None else shown

        return number
    if code and kind in _MOMENTS:
        day = "1900-01-01 " if kind == "time" else ""
        return lru_cache(maxsize=1024)(lambda text: "" if text is None else _moment(day + text, code) or text)
    if kind in _MOMENTS and kind != "date":
        return lambda text: _BEYOND_SECONDS.sub("", text or "")
    return lambda text: text or ""


def is_understood(code: str, kind: str) -> bool:
    """False where it would give way to the default."""
    return bool(_sections(code) if kind in NUMBERS else _moment("2000-01-01", code))


def float_format(size: Decimal) -> str:
    if not size or SMALL_FLOAT <= size < _HUGE_FLOAT:
        return FLOAT_FORMAT
    return next((code for top, code in FLOAT_FORMATS if size < top), _SCIENTIFIC)


def _plain_number(text: str, value: Decimal, kind: str) -> str:
    """A whole number may be a year or an id, so it gets no separators."""
    if kind != "float":
        return f"{value:,f}" if "." in text else text
    return _number(value, _sections(float_format(abs(value)))) or text


def _number(value: Decimal, sections: tuple[_Section, ...]) -> str | None:
    for before, after, digits, compare, bound, is_signed in sections:
        if compare is None or compare(value, bound):
            if digits is None:
                return before
            shown = digits(value.copy_abs())
            return ("-" if value < 0 and not is_signed and shown.strip("0.,") else "") + before + shown + after
    return None


@lru_cache(maxsize=256)
def _sections(code: str) -> tuple[_Section, ...]:
    """In the order in which they are tried. None at all, unless each is understood."""
    codes = _SECTION.findall(f'""{code}' if code.startswith(";") else code)[:3]
    if len(codes) > 1 and "@" in codes[-1]:  # For text.
        codes.pop()
    conditions = [_CONDITION.match(each) for each in codes]
    sections: list[_Section] = []
    for each, condition, compare in zip(codes, conditions, _UNLESS_SAID[len(codes)], strict=True):
        section = _section(each[condition.end() if condition else 0 :])
        if not section or (len(codes) == 1 and not section.digits):
            return ()
        bound, marks = Decimal(condition[2] if condition else 0), (section.before + section.after).strip()
        compare = _COMPARISONS[condition[1]] if condition else compare
        # A negative section supplies its own sign, such as "Cr". A colour alone is not enough here.
        if len(sections) == 1 and not any(conditions):
            is_signed = marks not in sections[0].before + sections[0].after or "-" in marks
        else:
            is_signed = compare in (lt, le) and bound <= 0 and bool(re.search("[-(]", marks))
        sections.append(section._replace(compare=compare, bound=bound, is_signed=is_signed))
    return tuple(sections)


def _section(code: str) -> _Section | None:
    if len(code) > _LONGEST_SECTION:
        return None
    if not (found := _NUMBER.fullmatch(code)):
        text = "".join(map("".join, _LITERAL.findall(code)))
        return _Section(text, "", None) if _MERE_TEXT.fullmatch(code) else None
    before, after = (_LITERAL.findall(found[side]) for side in ("before", "after"))
    digits: Callable[[Decimal], str] = _general
    if not found["general"]:
        power = 2 * sum(bare == "%" for *_, bare in before + after) - 3 * len(found["thousands"])
        digits = _fixed(found["whole"], found["fraction"] or "", power)
    if exponent := found["exponent"]:
        if len(found["whole"]) > 1 or power:
            return None
        digits = partial(_scientific, digits, len(found["fraction"] or ""), exponent)
    return _Section("".join(map("".join, before)), "".join(map("".join, after)), digits)


def _fixed(whole_code: str, fraction_code: str, power: int) -> Callable[[Decimal], str]:
    """`power` is of ten, for percents and thousands."""
    unit, least_decimals = Decimal(1).scaleb(-len(fraction_code)), fraction_code.count("0")
    style = ",f" if "," in whole_code else "f"
    least_digits = 0 if "," in whole_code else whole_code.count("0")
    # As in 000-00-0000: from the right, how many digits follow each mark.
    marks = [(it[0], len(re.findall("[#0]", whole_code[it.end() :]))) for it in re.finditer("[-) ]+", whole_code)]

    def digits(size: Decimal) -> str:
        rounded = _EXACT.quantize(_EXACT.scaleb(size, power) if power else size, unit)
        whole, _, fraction = format(rounded, style).partition(".")
        if len(fraction) > least_decimals:
            fraction = fraction.rstrip("0").ljust(least_decimals, "0")
        whole = whole.zfill(least_digits)
        for mark, following in marks:
            whole = f"{whole[:-following]}{mark}{whole[-following:]}".lstrip()
        return f"{whole}.{fraction}" if fraction else whole

    return digits


def _scientific(digits: Callable[[Decimal], str], decimals: int, code: str, size: Decimal) -> str:
    size = Context(prec=decimals + 1, rounding=ROUND_HALF_UP).plus(size)
    power = size.adjusted() if size else 0
    return f"{digits(size.scaleb(-power, _EXACT))}{code[0]}{power:+0{len(code) - 1}}"


def _general(size: Decimal) -> str:
    unit = Decimal(1).scaleb(min(size.adjusted() + 1 - _GENERAL_DIGITS, 0))
    return f"{_EXACT.normalize(_EXACT.quantize(size, unit)):f}"


def _moment(text: str, code: str) -> str | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:  # Infinity, or a year outside 1 to 9999.
        return None
    parts = _DATE_PART.findall(_LOCALE.sub("", code))
    fields = [part.lower() for part in parts if part.lower() in _DATE_FIELDS]
    hour = (moment.hour % 12 or 12) if "am/pm" in fields else moment.hour
    shown, seen = [], 0
    for part in parts:
        if part.lower() in _DATE_FIELDS:
            # `m` is minutes after hours or before seconds, and else the month.
            in_time = (seen and fields[seen - 1][0] == "h") or fields[seen + 1 : seen + 2] in (["s"], ["ss"])
            names = {**_DATE_FIELDS, **_MINUTES} if in_time else _DATE_FIELDS
            shown.append(names[part.lower()].format(moment, hour))
            seen += 1
        elif part.startswith(".0"):
            shown.append(f".{moment.microsecond:06}"[: len(part)])
        elif part[0] in '"\\' or part in "-/:.,()'TZ \n" or not part.isascii():
            shown.append(part.strip('"').removeprefix("\\"))
        else:
            return None
    return "".join(shown)
