"""A `date_format`, as strptime or as SQL spells it, turned into a regular expression with named parts."""

import re

# The `date_format` for a spreadsheet's day counts, which has no pattern.
EXCEL = "excel"

MONTHS = [
    "jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?", "july?", "aug(?:ust)?",
    "sep(?:t|tember)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?",
]  # fmt: skip
_HALF, _ZONE = "(?P<half>[AP]M)", r"(?P<zone>Z|UTC|[+-]\d\d:?\d\d)"
TIME_OF_DAY = rf"(?:(?:T|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?{_HALF}? ?{_ZONE}?)?"

_PARTS = {
    spelling: pattern
    for spellings, pattern in {
        "%Y YYYY": r"(?P<year>\d{4})",
        "%y YY": r"(?P<year>\d\d)",
        "%B %b MONTH MMMM MMM MON": f"(?P<month>{'|'.join(MONTHS)})",
        "%H %I HH24 HH12 HH": r"(?P<hour>\d\d?)",
        "%M MI": r"(?P<minute>\d\d)",
        "%S.%f %S SS": r"(?P<second>\d\d(?:\.\d+)?)",
        "%m %-m MM M": r"(?P<month>0?[1-9]|1[0-2])",
        "%d %-d DD D": r"(?P<day>0?[1-9]|[12]\d|3[01])",
        "%p AM PM": _HALF,
        "%z": _ZONE,
        "%a %A": "[a-z]+",
    }.items()
    for spelling in spellings.split()
}


def date_pattern(date_format: str) -> str:
    """Raises ValueError, with the fix. A format with no time of day allows one after the date."""
    is_strptime = "%" in date_format
    text = date_format if is_strptime else re.sub(r"(?<=:)MM", "MI", date_format.upper())
    spellings = sorted((each for each in _PARTS if each.startswith("%") == is_strptime), key=len, reverse=True)
    pieces = re.split(f"({'|'.join(map(re.escape, spellings))})", text)
    pattern = "".join(_PARTS[piece] if at % 2 else re.escape(piece) for at, piece in enumerate(pieces))
    named = re.findall(r"\?P<(\w+)>", pattern)
    if not {"year", "month", "day"} <= set(named) or len(named) > len(set(named)) or "%" in "".join(pieces[::2]):
        raise ValueError(f'"{date_format}" is not a date format; write it like "%d/%m/%Y" or "DD/MM/YYYY"')
    if any(not between for between in pieces[2:-1:2]):  # With nothing between them, parts need all their digits.
        pattern = pattern.replace("0?", "0").replace(r"\d\d?", r"\d\d")
    return pattern + (TIME_OF_DAY if len(named) == 3 else "")


def read_differently(one: str, other: str) -> bool:
    """Whether a value fits both patterns, with day, month and year in other places."""
    (date, order, time), (other_date, other_order, other_time) = _shape(one), _shape(other)
    return date == other_date and order != other_order and (time == other_time or TIME_OF_DAY in (time, other_time))


def _shape(pattern: str) -> tuple[str, list[str], str]:
    """The date with its two-digit parts made alike, the order of its parts, and what follows it."""
    parts = list(re.finditer(r"\(\?P<(year|month|day)>", pattern))
    end = pattern.index(")", parts[-1].end()) + 1
    date = re.sub(r"\(\?P<\w+>(?:0[^)]*|\\d\\d)\)", "NN", pattern[:end])
    return date, [part[1] for part in parts], pattern[end:]
