"""What the names of a feed's files say about their order: by the dates in them, or else by their numbers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from functools import cache, cached_property
from typing import Any, NamedTuple

from milkrun.core import clock

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {spelling: at for at, name in enumerate(_MONTHS, 1) for spelling in (name, name[:3])} | {"sept": 9}
_MONTH_NAME = f"(?<![a-z])(?:{'|'.join(_MONTH_NUMBERS)})(?![a-z])"
_GAP = r"[-_./ ](?:[a-z]+=)?"
_YEAR, _SHORT_YEAR = r"(?P<y>(?:19|20)\d\d)", r"(?P<y>\d\d)"
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?![-\d])")
_SIXTIETHS = r"[-_:.h]?[0-5]\d"
# Only seconds have a fraction, so the 15320 in a_20270301_15320 is no time. An hour alone must touch its date.
_CLOCK = rf"(?:[01]\d|2[0-3])(?:{_SIXTIETHS}(?:{_SIXTIETHS}\d{{0,6}})?|(?<=\d{{10}}))"
_TIME = rf"(?:[-_t./ ]?(?P<time>{_CLOCK})(?:[-_. ]?(?P<half>[ap]m)(?![a-z]))?)?"


def _spellings(year: str, *orders: str) -> Iterator[tuple[str, str]]:
    for order in orders:
        # 2027_5 is more likely a year's fifth file than May's.
        digits, time = (r"\d\d?", _TIME) if "d" in order else (r"\d\d", "")
        for month, day, gap in ((digits, digits, _GAP), (r"\d\d", r"\d\d", ""), (_MONTH_NAME, digits, "[-_., ]*")):
            parts = {"y": year, "m": f"(?P<m>{month})", "d": f"(?P<d>{day})"}
            yield order, rf"(?<!\d){gap.join(parts[each] for each in order)}{time}(?!\d)"


@cache
def _kinds() -> list[list[tuple[str, re.Pattern[str]]]]:
    """Days, months, and days with a short year. A name is read as the first kind that it holds."""
    days = ("ymd", "dmy", "mdy")
    kinds = _spellings(_YEAR, *days), _spellings(_YEAR, "ym", "my"), _spellings(_SHORT_YEAR, *days)
    return [[(order, re.compile(spelling)) for order, spelling in kind] for kind in kinds]


# A day, and the digits of a time if one follows.
_Moments = list[tuple[date, str]]


class NameOrder(NamedTuple):
    # From each way to read the names: 1 if the first name is the later, and -1 if the second is.
    votes: set[int]
    # Whether they come from dates with a full year. Other numbers may as well be ids.
    is_dated: bool = False


def natural_key(name: str) -> tuple[list[Any], str]:
    """`part_9` comes before `part_10`, and `a.csv` before `a (1).csv`."""
    stem = re.sub(r"(\.[a-z]\w{1,6}){1,2}$", "", name.lower())
    parts = re.split(r"([0-9]+)", stem)
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], name


def sign(one: Any, other: Any) -> int:
    return int(one > other) - int(one < other)


class FeedNames:
    """One `31-12` among them shows that its like put the day first."""

    def __init__(self, names: Iterable[str]) -> None:
        self._dates = {name: _dates_in(name.lower()) for name in names}
        self._numbers = {name: _numbers_in(name) for name in self._dates}
        forms, alike = Counter(form for form, _ in self._numbers.values()), defaultdict(list)
        for name, (kind, readings) in self._dates.items():
            if readings:
                alike[kind, self._numbers[name][0]].append(readings)
        for (_, form), group in alike.items():
            if len(group) * 2 < forms[form]:  # Serial numbers, of which a few look like dates.
                for readings in group:
                    readings.clear()
            elif possible := set.intersection(*map(set, group)):
                for readings in group:
                    for order in readings.keys() - possible:
                        del readings[order]

    def form(self, name: str) -> tuple[str, ...]:
        """Equal for names that differ only in their numbers."""
        return self._numbers[name][0]

    @cached_property
    def counts_parts(self) -> bool:
        """`a_20270301_0001` is more likely a day's first part than its first minute."""
        return any(time == "0001" for name in self._dates for _, time in self.readings(name))

    def readings(self, name: str) -> set[tuple[date, str]]:
        """What the last date in the name may be, with the digits of its time. One with a short year may be an id."""
        kind, readings = self._dates[name]
        return {moments[-1] for moments in readings.values()} if kind < 2 else set()

    def compare(self, one: str, other: str) -> NameOrder:
        (kind, readings), (other_kind, other_readings) = self._dates[one], self._dates[other]
        if kind == other_kind:
            pairs = [(readings[order], other_readings[order]) for order in readings if order in other_readings]
            pairs = pairs or [(own, others) for own in readings.values() for others in other_readings.values()]
            if votes := {vote for pair in pairs for vote in _votes(*pair)}:
                return NameOrder(votes, is_dated=kind < 2)
        (form, numbers), (other_form, other_numbers) = self._numbers[one], self._numbers[other]
        numbered = list(zip(numbers, other_numbers, strict=True)) if form == other_form else []
        votes = {sign(*pair) for pair in numbered} - {0}
        # Q1_2027 follows Q4_2026.
        years = {sign(*pair) for pair in numbered if all(2000 <= number < 2100 for number in pair)} - {0}
        return NameOrder(years or votes)


def _votes(one: _Moments, other: _Moments) -> set[int]:
    """From the end, since a folder may hold a date too."""
    return {
        sign(day, other_day) or (sign(time, other_time) if len(time) == len(other_time) else 0)
        for (day, time), (other_day, other_time) in zip(reversed(one), reversed(other), strict=False)
    } - {0}


def _dates_in(name: str) -> tuple[int, dict[str, _Moments]]:
    """Their kind, and the dates for each order of year, month and day that gives any."""
    for kind, spellings in enumerate(_kinds()):
        readings: dict[str, _Moments] = {}
        for order, spelling in spellings:
            for found in spelling.finditer(name):
                with suppress(ValueError):
                    moment = _moment(found.groupdict())
                    readings.setdefault(order, []).append(moment)
        if readings:
            # The 1_2_2027 in shop_1_2_2027-03-04 is no date.
            return kind, {"ymd": readings["ymd"]} if kind == 0 and _ISO.search(name) and "ymd" in readings else readings
    return -1, {}


def _moment(parts: dict[str, str]) -> tuple[date, str]:
    year, month = int(parts["y"]), _MONTH_NUMBERS.get(parts["m"]) or int(parts["m"])
    if 100 > year > clock.now().year % 100 + 1:
        raise ValueError("the 31 of 31.12.26 is no year")
    day = date(year if year > 99 else 2000 + year, month, int(parts.get("d", 1)))
    time = re.sub(r"\D", "", parts.get("time") or "")
    if parts.get("half") and time[:2] <= "12":
        time = f"{int(time[:2]) % 12 + 12 * (parts['half'] == 'pm'):02}{time[2:]}"
    return day, time


def _numbers_in(name: str) -> tuple[tuple[str, ...], list[int]]:
    """The texts between its numbers, and those. A month counts as one, and the last is a browser's `(1)`, or 0."""
    copy = re.search(r" ?\((\d+)\)(?=[.\w]*$)", name)
    bare = (name[: copy.start()] + name[copy.end() :] if copy else name).lower()
    number = rf"[0-9]+|{_MONTH_NAME}"
    numbers = [_MONTH_NUMBERS.get(each) or int(each) for each in re.findall(number, bare)]
    return tuple(re.split(number, bare)), [*numbers, int(copy[1]) if copy else 0]
