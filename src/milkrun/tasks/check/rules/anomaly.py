"""anomaly: a profile metric is close to what its earlier good runs lead one to expect.

Medians keep one odd value from moving it. It allows for the day of the week, and for steady growth.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from math import isfinite
from statistics import fmean, median
from typing import Any, NamedTuple

from milkrun.config.model.quality import Anomaly
from milkrun.core.errors import MilkrunError
from milkrun.tasks.check.rules.base import CheckContext, Expectation, Finding
from milkrun.tasks.check.rules.earlier import earlier_observations
from milkrun.tasks.profile.metrics import measure

LEAST_HISTORY = 7
# Of each weekday, or each hour of the week.
_WEEKS_KEPT = 8
_ENOUGH_OF_A_WEEKDAY = 3
# Makes a median deviation comparable to a standard deviation.
_MEDIAN_TO_STANDARD = 1.4826
_LEAST_SPREAD = 0.005


class Point(NamedTuple):
    at: datetime  # in the pipeline's zone
    value: float


class Band(NamedTuple):
    low: float
    high: float


def expected_bands(history: Sequence[Point], at: datetime, deviations: float) -> list[Band]:
    """A value is usual in any one of them. With too little history there are none. The oldest comes first."""
    is_daily = all(later.at - earlier.at > timedelta(hours=20) for earlier, later in pairwise(history))

    def slot_of(moment: datetime) -> tuple[int, int]:
        return moment.weekday(), 0 if is_daily else moment.hour

    slots: dict[tuple[int, int], list[Point]] = defaultdict(list)
    for point in history:
        slots[slot_of(point.at)].append(point)
    # Within the first week, a slot that has not come up yet may well be unlike the others.
    if len(history) < LEAST_HISTORY or (slot_of(at) not in slots and at - history[0].at < timedelta(days=7)):
        return []
    weeks = _WEEKS_KEPT if len(slots) > 1 else _WEEKS_KEPT * 4
    series = _without_growth({slot: points[-weeks:] for slot, points in slots.items()}, at)
    everything = [value for values in series.values() for value in values]
    own = series.get(slot_of(at), [])
    is_relative = min(everything) > 0

    def band(centre: float, spread: float) -> Band:
        # A short history understates the spread.
        reach = (
            deviations
            * (1 + 7 / len(everything))
            * max(spread * (centre if is_relative else 1), abs(centre) * _LEAST_SPREAD)
        )
        return Band(centre - reach, centre + reach)

    overall = _spread([everything], is_relative)
    if len(own) < _ENOUGH_OF_A_WEEKDAY:
        first, *second = sorted(band(median(values), overall) for values in (everything, own) if values)
        overlap = second and second[0].low <= first.high
        return [Band(first.low, max(first.high, second[0].high))] if overlap else [first, *second]
    by_slot = _spread([values for values in series.values() if len(values) >= _ENOUGH_OF_A_WEEKDAY], is_relative)
    stands_out = abs(median(own) - median(everything)) > 2 * by_slot * (median(own) if is_relative else 1)
    return [band(median(own), by_slot) if by_slot < overall or stands_out else band(median(everything), overall)]


def _without_growth(slots: dict[tuple[int, int], list[Point]], at: datetime) -> dict[tuple[int, int], list[float]]:
    """Each value as it would be at `at`, if nearly every step has gone the same way."""
    steps = [pair for points in slots.values() for pair in pairwise(points)]
    if len(steps) < LEAST_HISTORY - 1:
        steps = list(pairwise(sorted(point for points in slots.values() for point in points)))
    slopes = [(b.value - a.value) / max((b.at - a.at).total_seconds(), 1) for a, b in steps]
    same_way = max(sum(slope > 0 for slope in slopes), sum(slope < 0 for slope in slopes))
    growth = median(slopes) if same_way >= 0.85 * len(slopes) else 0
    return {
        slot: [point.value + growth * (at - point.at).total_seconds() for point in points]
        for slot, points in slots.items()
    }


def _spread(groups: list[list[float]], is_relative: bool) -> float:
    """How far a value lies from the median of the others in its group."""
    distances = []
    for values in groups:
        whole = median(values)
        for position, value in enumerate(values):
            centre = median(values[:position] + values[position + 1 :]) if len(values) <= _WEEKS_KEPT else whole
            distances.append(abs(value - centre) / (centre if is_relative else 1))
    # Where most values are equal, the median distance is zero.
    return median(distances) * _MEDIAN_TO_STANDARD or fmean(distances) * 2


def anomaly(spec: Anomaly, check: CheckContext) -> Iterator[Expectation]:
    column = check.column(spec.column) if spec.column else None
    what = spec.sql or (f"{spec.metric} of {column.name}" if column else "total_count")
    label, topic = f"anomaly {what}", f"anomaly {check.subject.name}: {what}"
    observed = earlier_observations(check, spec, label, topic, spec.since)
    history = [Point(at, value) for at, value in observed if value is not None]
    bands = expected_bands(history, check.context.run.local_time, spec.deviations)

    def judge(value: Any) -> Finding:
        if column:
            (metrics,) = measure(check.warehouse, check.subject, [column], check.context.run.zone)
            value = metrics[spec.metric]
        number = _as_number(value, what)
        if not bands:
            remark = f"too little history to judge ({len(history)} of at least {LEAST_HISTORY} good runs, over a week)"
            return Finding(True, f"{_shown(number)}; {remark}", topic=topic, observed=number, remark=remark)
        is_usual = number is not None and any(low <= number <= high for low, high in bands)
        return Finding(is_usual, _shown(number), topic=topic, observed=number)

    ranges = " or ".join(f"{_shown(low)} to {_shown(high)}" for low, high in bands)
    aggregate = check.context.expression(spec.sql, check.warehouse) if spec.sql else "COUNT(*)"
    expected = f"{ranges}, going by {len(history):,} earlier runs" if bands else "nothing yet"
    yield Expectation(label, expected, judge, None if column else aggregate)


def _as_number(value: Any, what: str) -> float | None:
    try:
        number = None if value is None else float(value)
    except (TypeError, ValueError):
        raise MilkrunError(f"{what} is not a number, so it has no baseline") from None
    return number if number is not None and isfinite(number) else None


def _shown(number: float | None) -> str:
    if number is None:
        return "no value"
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"
