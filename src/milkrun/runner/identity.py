"""Which run is meant: from a date, a time, the clock or a record, with the params and period that were asked for."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from milkrun.config.bind import Use
from milkrun.config.pipelines import Pipeline, pipeline_files
from milkrun.config.sql_files import sql_text
from milkrun.config.yaml import plain_value
from milkrun.core import clock
from milkrun.core.errors import MilkrunError, UsageError, suggest
from milkrun.core.period import Period, has_one_time, period_of
from milkrun.core.run import PARAM_PREFIX, Run
from milkrun.core.schedule import midnight
from milkrun.core.stop import Stop
from milkrun.core.text import text_of
from milkrun.resources import Resources
from milkrun.runner.recovery import close_dead_runs
from milkrun.state.runs import RunRecord
from milkrun.state.store import State


def overrides_of(pipeline: Pipeline, params: Mapping[str, Any], start: date | None, end: date | None) -> dict[str, str]:
    if (start is None) != (end is None):
        raise UsageError("a period needs both a start and an end; both days are included")
    overrides = {}
    if start and end:
        if end < start:
            raise UsageError(f"the end {end} is before the start {start}")
        overrides = {"start": text_of(start), "end": text_of(end)}
    known = {name.lower(): name for name in pipeline.params}
    for given, value in params.items():
        if not (name := known.get(given.lower())):
            raise UsageError(f'{pipeline.name} has no param "{given}"; {suggest(given, pipeline.params)}')
        # Read and written once more, so that two spellings of a value name one run.
        typed = _typed_like(pipeline.params[name], name, _written(name, value))
        if typed != pipeline.params[name]:
            overrides[PARAM_PREFIX + name] = _written(name, typed)
    return overrides


def period_in(overrides: dict[str, str]) -> Period | None:
    if "start" not in overrides:
        return None
    return Period(date.fromisoformat(overrides["start"]), date.fromisoformat(overrides["end"]) + timedelta(days=1))


def params_with(pipeline: Pipeline, overrides: dict[str, str]) -> dict[str, Any]:
    return {
        name: _typed_like(default, name, overrides[PARAM_PREFIX + name])
        if PARAM_PREFIX + name in overrides
        else default
        for name, default in pipeline.params.items()
    }


def _written(name: str, value: Any) -> str:
    if value is None:
        raise UsageError(f'the param "{name}" cannot be set to nothing; leave it out, or give it a value')
    if not isinstance(value, list | tuple):
        return text_of(Decimal(repr(value)) if isinstance(value, float) else value)
    items = [_written(name, item) for item in value]
    # Otherwise it would come back as other items, without a word.
    if wrong := [item for item in items if "," in item or item != item.strip() or not item]:
        raise UsageError(
            f'the list "{name}" cannot be given the item "{wrong[0]}", since commas and the spaces around them '
            "separate its items; put such a list in the pipeline's params"
        )
    return ",".join(items)


def _typed_like(default: Any, name: str, text: str) -> Any:
    if isinstance(default, str):
        return text
    if isinstance(default, list):
        parts = filter(None, map(str.strip, text.split(",")))
        return [_typed_like(next(iter(default), None), name, part) for part in parts]
    value = plain_value(text)
    both_numbers = {type(default), type(value)} <= {int, Decimal}
    if default is not None and type(value) is not type(default) and not both_numbers:
        raise UsageError(f'the param "{name}" takes a value like {text_of(default)}, not "{text}"')
    return value


_DAY = timedelta(days=1)


def scheduled_time(pipeline: Pipeline, day: date | None, at: datetime | None) -> datetime:
    """With neither given: the latest time that is due, or now for a pipeline with no schedule."""
    schedule = pipeline.schedule
    if day and at:
        raise UsageError("give --date or --at, not both")
    if at:
        at = in_utc(at, pipeline.zone)
        if schedule and schedule.latest(at) != at:
            raise _not_scheduled(pipeline, f"at {text_of(at.astimezone(pipeline.zone))}", at)
        return at
    if day is None:
        return schedule.latest(clock.now()) if schedule else clock.now().replace(microsecond=0)
    times = list(times_between(pipeline, day, day))
    if not times:
        raise _not_scheduled(pipeline, f"on {day}", midnight(day, pipeline.zone))
    if len(times) > 1:
        raise UsageError(
            f"{pipeline.name} has {len(times):,} runs on {day}; name one, as in "
            f"--at {text_of(times[0].astimezone(pipeline.zone))}, or take them all with `milkrun backfill`"
        )
    return times[0]


def schedule_signature(pipeline: Pipeline) -> str:
    """It changes when the schedule is edited."""
    return " ".join([*str(pipeline.spec.schedule).lower().split(), pipeline.zone.key])


def in_utc(at: datetime, zone: ZoneInfo) -> datetime:
    """A time with no offset is taken to be in `zone`."""
    return (at if at.tzinfo else at.replace(tzinfo=zone)).astimezone(UTC).replace(microsecond=0)


def times_between(pipeline: Pipeline, first: date, last: date) -> Iterator[datetime]:
    """Both days included. A pipeline with no schedule has one run a day, at midnight."""
    if pipeline.schedule:
        return pipeline.schedule.times_on(first, last)
    return (midnight(first + offset * _DAY, pipeline.zone) for offset in range((last - first).days + 1))


def run_at(pipeline: Pipeline, environment: str, at: datetime, overrides: dict[str, str] | None = None) -> Run:
    overrides, schedule, zone = overrides or {}, pipeline.schedule, pipeline.zone
    period = period_in(overrides) or period_of(at, zone, pipeline.spec.period, schedule)
    params = params_with(pipeline, overrides)
    day = at.astimezone(zone).date()
    # A 24-hour interval can fall twice on a 25-hour day.
    alone = bool(schedule and schedule.daily_or_slower and len(list(times_between(pipeline, day, day))) <= 1)
    return Run(pipeline.name, environment, at, zone, period, params, overrides, alone and not overrides)


def known_run_at(resources: Resources, pipeline: Pipeline, at: datetime, overrides: dict[str, str]) -> Run:
    """A run keeps its name, and so its deliveries, when its pipeline is renamed or its schedule changes."""
    follow_rename(resources, pipeline)
    state, environment = resources.state, resources.environment.name
    run = run_at(pipeline, environment, at, overrides)
    # The schedule has gained or lost another time that day.
    for record in state.runs.history(pipeline.name, at=at) if not overrides else ():
        if not record.overrides and record.run_id != run.id:
            return recorded_run(pipeline, environment, record)
    moved = _before_the_schedule_moved(state, pipeline, run)
    return recorded_run(pipeline, environment, moved) if moved else run


def _before_the_schedule_moved(state: State, pipeline: Pipeline, run: Run) -> RunRecord | None:
    """The run that has built this period's reports or inserted its rows, at a time that is no longer on the schedule.

    One that did neither is left behind: the schedule may have moved because its files came too late.
    """
    if period_in(run.overrides) or not has_one_time(run.at, run.zone, pipeline.spec.period, pipeline.schedule):
        return None
    keys = [key for key, name in state.renames.runs_with_reports_like(run).items() if name == pipeline.name]
    keys += state.renames.runs_with_inserts_like(run)
    record = state.runs.get(keys[0]) if keys and run.key not in keys else None
    return record if record and record.scheduled_at <= clock.now() else None


def follow_rename(resources: Resources, pipeline: Pipeline, *, waits: bool = True) -> None:
    """A pipeline with no runs takes over the records of one whose file had the very same text, and is gone.

    A run under the former name may still be going. Unless it `waits` for that, it then does nothing.
    """
    state, root = resources.state, resources.environment.root

    def former_names() -> set[str]:
        if state.runs.history(pipeline.name, limit=1):
            return set()
        names = state.renames.pipelines_defined_as(pipeline.definition)
        return names and names - set(pipeline_files(root))

    if len(names := former_names()) != 1:
        return
    # Files that differ only in their names are different pipelines, if they use their names.
    if any("run.pipeline" in _full_text(root, use) for use in pipeline.uses):
        return
    (former,) = names
    turn = state.queue.take(former, clock.now(), Stop(), lambda: None) if waits else state.queue.if_free(former)
    with turn as is_free, state.transaction():
        if (waits or is_free) and former_names() == names:
            close_dead_runs(state, former)
            state.renames.move_pipeline(former, pipeline.name)


def _full_text(root: Path, use: Use) -> str:
    with suppress(MilkrunError):  # It only looks like the name of a .sql file.
        return sql_text(root, use.text)
    return use.text


def recorded_run(pipeline: Pipeline, environment: str, record: RunRecord) -> Run:
    """The run with the name and period that it had, even if the schedule has changed since."""
    run = run_at(pipeline, environment, record.scheduled_at, record.overrides)
    return run._replace(period=record.period(pipeline.zone), only_run_of_its_date="T" not in record.run_id)


def refuse_early_sending(pipeline: Pipeline, run: Run, way_out: str = "add --no-send") -> None:
    """A report sent before its period is over would count as delivered, and the whole one would never go."""
    sends = any(task.report and task.report.send for task in pipeline.tasks.values())
    if sends and not run.overrides and run.period.ends_at(run.zone) > clock.now():
        raise UsageError(
            f"the period of this run ({run.period}) is not over, so its reports would be incomplete; "
            f"check the date, or {way_out}"
        )


def _not_scheduled(pipeline: Pipeline, when: str, near: datetime) -> UsageError:
    assert pipeline.schedule
    before, after = (
        text_of(at.astimezone(pipeline.zone))
        for at in (pipeline.schedule.latest(near), pipeline.schedule.next_after(near))
    )
    return UsageError(
        f'{pipeline.name} ("{pipeline.spec.schedule}") has no run {when}; the nearest are {before} and {after}'
    )
