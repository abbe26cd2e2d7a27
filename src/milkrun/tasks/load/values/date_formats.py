"""Dates in other forms than ISO, and how to write them in ISO."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.core import clock
from milkrun.core.dateformats import MONTHS, TIME_OF_DAY, date_pattern
from milkrun.tasks.load.values import times
from milkrun.tasks.load.values.text import every, matches, where

_DAY, _MONTH = r"(?P<day>0?[1-9]|[12]\d|3[01])", r"(?P<month>0?[1-9]|1[0-2])"
_NAME, _YEAR = f"(?P<month>{'|'.join(MONTHS)})", r"(?P<year>\d{4})"

_CLEAR = [
    rf"{_YEAR}[/-]{_MONTH}[/-]{_DAY}{TIME_OF_DAY}",
    rf"{_YEAR}\.(?P<month>\d\d)\.(?P<day>\d\d){TIME_OF_DAY}",  # 2024.1.5 is a version.
    rf"{_DAY}(?:st|nd|rd|th|\.)?[ /-]?{_NAME}[.,]?[ /-]?{_YEAR}{TIME_OF_DAY}",
    rf"{_NAME}\.?[ /-]{_DAY}(?:st|nd|rd|th)?,?[ /-]{_YEAR}{TIME_OF_DAY}",
]
_DAY_FIRST = rf"{_DAY}[/.-]{_MONTH}[/.-]{_YEAR}{TIME_OF_DAY}"
_MONTH_FIRST = rf"{_MONTH}[/.-]{_DAY}[/.-]{_YEAR}{TIME_OF_DAY}"
_SHORT_YEAR = rf"(?:{_DAY}/{_DAY}/|[0-3]\d\.[01]\d\.|{_DAY}[ -]{_NAME}[ -])\d\d{TIME_OF_DAY}"
_TWO_DIGITS = r"(?P<year>\d\d)"
_SHORT_DAY_FIRST = rf"{_DAY}[/.]{_MONTH}[/.]{_TWO_DIGITS}{TIME_OF_DAY}"
_SHORT_MONTH_FIRST = rf"{_MONTH}[/.]{_DAY}[/.]{_TWO_DIGITS}{TIME_OF_DAY}"
_SHORT_NAMED = rf"{_DAY}[ -]{_NAME}[ -]{_TWO_DIGITS}{TIME_OF_DAY}"
_ORDERED = {"day first": [_DAY_FIRST, _SHORT_DAY_FIRST], "month first": [_MONTH_FIRST, _SHORT_MONTH_FIRST]}
FORMS = {order: [*_CLEAR, *forms, _SHORT_NAMED] for order, forms in _ORDERED.items()}

# From 1927 to 2173. A shorter number is likelier a year.
_DAY_COUNT = r"[1-9]\d{4}(?:[.,]\d+)?"
_DAYS_TO_1970 = 25569


def any_of(forms: Sequence[str]) -> str:
    unnamed = (re.sub(r"\?P<\w+>", "?:", form) for form in forms)
    return f"(?i:{'|'.join(unnamed)})"


ANY = any_of([*_CLEAR, _DAY_FIRST, _MONTH_FIRST, _SHORT_YEAR])


def forms_of(formats: Sequence[str]) -> list[str]:
    """What `date_format` allows: its own forms first, then those that cannot be misread."""
    return [*map(date_pattern, formats), *_CLEAR]


def are_iso(values: pa.Array) -> bool:
    return times.are_dates(values) or every(
        pc.match_substring_regex(values, r"\A\d{4}-\d\d-\d\d(?:\z|[T ]\d\d:[\d:.Z+-]*\z)")
    )


def exist(values: pa.Array) -> pa.Array:
    """Which values are a day of the calendar in either order."""
    real = (matches(in_iso(values, forms), f"{times.TIMESTAMP}|{times.ZONED}") for forms in FORMS.values())
    return reduce(pc.or_, real)


def fit(values: pa.Array, formats: Sequence[str]) -> pa.Array:
    """Which values are a day of the calendar under this `date_format`."""
    return matches(in_iso(values, forms_of(formats)), f"{times.TIMESTAMP}|{times.ZONED}")


def orders_of(values: pa.Array) -> dict[str, pa.Array]:
    """Which values show the order of day and month, and which leave it, or the century, open."""
    distinct = pc.dictionary_encode(values)
    texts = distinct.dictionary
    day_first, month_first = (pc.coalesce(*(_iso(texts, form) for form in forms)) for forms in _ORDERED.values())
    masks = {
        "day first": pc.and_(day_first.is_valid(), month_first.is_null()),
        "month first": pc.and_(month_first.is_valid(), day_first.is_null()),
        "either": pc.not_equal(day_first, month_first),
        **_short_years(texts),
    }
    return {order: mask.take(distinct.indices) for order, mask in masks.items()}


def _short_years(texts: pa.Array) -> dict[str, pa.Array]:
    """A year of two digits is plausible from 1969 to next year. Later ones could be births or due dates."""
    is_short = matches(texts, any_of([_SHORT_DAY_FIRST, _SHORT_MONTH_FIRST, _SHORT_NAMED]))
    if not is_short.true_count:
        return {}
    years = "|".join(f"{year % 100:02}" for year in range(1969, clock.now().year + 2))
    ends_plausibly = matches(texts, any_of([rf"\d+\W\w+\W(?:{years}){TIME_OF_DAY}"]))
    starts_plausibly = matches(texts, any_of([rf"(?:{years})\W(?:0[1-9]|1[0-2]|{_NAME})\W{_DAY}{TIME_OF_DAY}"]))
    return {
        "far year": pc.and_not(is_short, ends_plausibly),
        "year open": pc.and_(is_short, starts_plausibly),
        "year last": pc.and_not(is_short, starts_plausibly),
    }


def from_day_counts(values: pa.Array) -> pa.Array:
    """A spreadsheet's 45407 in ISO, with a fraction as the time to the second. Other values stay as they are."""
    days = pc.replace_substring(where(matches(values, _DAY_COUNT), values), ",", ".").cast(pa.float64())
    seconds = pc.round(pc.multiply(pc.subtract(days, _DAYS_TO_1970), 86400)).cast(pa.int64())
    moments = pc.replace_substring(seconds.cast(pa.timestamp("s")).cast(pa.string()), " 00:00:00", "")
    return pc.coalesce(moments, values)


def in_iso(values: pa.Array, forms: Sequence[str]) -> pa.Array:
    """What has none of the forms stays as it is."""
    distinct = pc.dictionary_encode(values)
    texts, found = distinct.dictionary, pa.nulls(len(distinct.dictionary), pa.string())
    for candidate in _candidates(texts, forms):
        if not (found := pc.coalesce(found, candidate)).null_count:
            break
    return pc.coalesce(found, texts).take(distinct.indices)


def _candidates(texts: pa.Array, forms: Sequence[str]) -> Iterator[pa.Array]:
    """The first one that has a value wins."""
    yield from (_iso(texts, form) for form in forms if form not in _CLEAR)
    yield where(matches(texts, f"{times.TIMESTAMP}|{times.ZONED}"), texts)
    yield from (_iso(texts, form) for form in _CLEAR)


def _iso(values: pa.Array, form: str) -> pa.Array:
    """NULL for a value that does not have the form."""
    if not matches(values, any_of([form])).true_count:  # Matching costs a tenth of taking apart.
        return pa.nulls(len(values), pa.string())
    found = pc.extract_regex(values, rf"(?i)\A(?:{form})\z")
    parts = dict(zip(found.type.names, found.flatten(), strict=True))
    blank = pc.utf8_slice_codeunits(parts["year"], 0, 0)
    year, month, day, hour, minute, second, half, zone = (
        parts.get(name, blank) for name in ("year", "month", "day", "hour", "minute", "second", "half", "zone")
    )
    # As strptime has it, 69 is the first two-digit year of the last century.
    century = pc.if_else(pc.equal(pc.binary_length(year), 2), pc.if_else(pc.less(year, "69"), "20", "19"), "")
    by_name = pc.index_in(pc.utf8_slice_codeunits(pc.ascii_lower(month), 0, 3), pa.array([name[:3] for name in MONTHS]))
    month = pc.coalesce(pc.add(by_name, 1).cast(pa.string()), month)
    date = _joined(century, year, "-", _two(month), "-", _two(day))
    hours = _two(hour).cast(pa.int32())
    on_the_dial = pc.and_(pc.not_equal(half, ""), pc.less_equal(hours, 12))
    afternoon = pc.if_else(pc.equal(pc.ascii_lower(half), "pm"), 12, 0)
    hours = pc.if_else(on_the_dial, pc.add(pc.if_else(pc.equal(hours, 12), 0, hours), afternoon), hours)
    zone = pc.replace_substring_regex(zone, "(?i)UTC|z", "Z")
    time = _joined(" ", _two(hours.cast(pa.string())), ":", _two(minute), ":", _two(second), zone)
    return _joined(date, pc.if_else(pc.equal(hour, ""), "", time))


def _two(digits: pa.Array) -> pa.Array:
    return pc.ascii_lpad(digits, 2, "0")


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
