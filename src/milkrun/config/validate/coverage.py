"""Finds the periods on which a schedule never reports."""

from datetime import date, datetime, timedelta
from itertools import pairwise

from milkrun.core.period import Period, PeriodUnit, period_of
from milkrun.core.schedule import Cron, Schedule, midnight

# The days of the longest such period, and how many periods are looked at.
_REACH = {"day": (1, 63), "week": (7, 60), "month": (31, 48), "quarter": (92, 16), "year": (366, 8)}
_NAMES = {"day": "%A %Y-%m-%d", "week": "the week of %Y-%m-%d", "month": "%B %Y", "quarter": "the quarter from %B %Y"}


def coverage_warning(schedule: Schedule, unit: PeriodUnit, now: datetime) -> str | None:
    """A schedule that plainly takes samples, such as every third month or one day a week, gets none."""
    if unit not in _REACH:
        return None
    covered = _coming_periods(schedule, unit, now)
    if unit == "day":  # Many have nothing to report on a weekend.
        covered = {period: has_run for period, has_run in covered.items() if period.start.weekday() < 5}
    missed = [period.start for period, has_run in covered.items() if not has_run]
    places = [at for at, has_run in enumerate(covered.values()) if has_run]
    steps = {later - earlier for earlier, later in pairwise(places)}
    takes_samples = len(missed) * 2 > len(covered) if unit == "day" else len(steps) <= 1 and steps != {1}
    if not missed or takes_samples:
        return None
    names = ", ".join(f"{start:{_NAMES.get(unit, '%Y')}}" for start in missed[:3]) + (" and more" if missed[3:] else "")
    return f"no run reports on {names}, since none is due in the {unit} after; {_advice(schedule, unit)}"


def _coming_periods(schedule: Schedule, unit: PeriodUnit, now: datetime) -> dict[Period, bool]:
    """Whether each has a run."""
    (days, number), zone = _REACH[unit], schedule.zone

    def reported_on(day: date) -> Period:
        return period_of(midnight(day, zone), zone, unit, None)

    period, covered = reported_on(now.astimezone(zone).date()), {}
    for _ in range(number):
        period = reported_on(period.end + timedelta(days=days))
        first_run = schedule.next_after(period.ends_at(zone) - timedelta(microseconds=1))
        covered[period] = period_of(first_run, zone, unit, schedule) == period
    return covered


def _advice(schedule: Schedule, unit: PeriodUnit) -> str:
    fields = schedule.expression.split() if isinstance(schedule, Cron) else []
    if fields and fields[2] in ("29", "30", "31"):
        return f'for the last day of each month, write L: "{" ".join([*fields[:2], "L", *fields[3:]])}"'
    return f'run it in every {unit}, or remove "period", so that each run covers all the time since the one before'
