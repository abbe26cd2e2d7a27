"""The stretch of time that a run reports on."""

from datetime import UTC, date, datetime, timedelta
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from milkrun.core.schedule import Schedule, midnight
from milkrun.core.text import text_of

PeriodUnit = Literal["hour", "day", "week", "month", "quarter", "year"]

_DAY = timedelta(days=1)
_MONTHS = {"month": 1, "quarter": 3, "year": 12}


class Period(NamedTuple):
    """Both ends are dates, or both are times in the pipeline's zone. `end` is excluded."""

    start: date
    end: date

    @property
    def last(self) -> date:
        if isinstance(self.end, datetime):
            return (self.end - timedelta(microseconds=1)).date()
        return self.end - _DAY

    def starts_at(self, zone: ZoneInfo) -> datetime:
        return self.start if isinstance(self.start, datetime) else midnight(self.start, zone)

    def ends_at(self, zone: ZoneInfo) -> datetime:
        return self.end if isinstance(self.end, datetime) else midnight(self.end, zone)

    def __str__(self) -> str:
        if isinstance(self.start, datetime):
            return f"{text_of(self.start)} to {text_of(self.end)}"
        return str(self.start) if self.start == self.last else f"{self.start} to {self.last}"


def period_of(at: datetime, zone: ZoneInfo, unit: PeriodUnit | None, schedule: Schedule | None) -> Period:
    local = at.astimezone(zone)
    if unit is None and schedule:
        before = schedule.previous(at).astimezone(zone)
        return Period(before.date(), local.date()) if schedule.daily_or_slower else Period(before, local)
    if unit == "hour":
        end = local.replace(minute=0, second=0, microsecond=0)
        return Period((end.astimezone(UTC) - timedelta(hours=1)).astimezone(zone), end)
    today = local.date()
    if unit is None or unit == "day":
        return Period(today - _DAY, today)
    if unit == "week":
        monday = today - today.weekday() * _DAY
        return Period(monday - 7 * _DAY, monday)
    length = _MONTHS[unit]
    end_month = (today.year * 12 + today.month - 1) // length * length
    return Period(_first_day(end_month - length), _first_day(end_month))


def has_one_time(at: datetime, zone: ZoneInfo, unit: PeriodUnit | None, schedule: Schedule | None) -> bool:
    """Whether the schedule reports exactly once on the period of a run at `at`, which need not be on the schedule."""
    if not (unit and schedule):
        return False
    before, after = schedule.latest(at), schedule.next_after(at)
    around = (schedule.previous(before), before, after, schedule.next_after(after))
    return [period_of(each, zone, unit, schedule) for each in around].count(period_of(at, zone, unit, schedule)) == 1


def _first_day(months_since_year_zero: int) -> date:
    year, month = divmod(months_since_year_zero, 12)
    return date(year, month + 1, 1)
