"""How each pipeline stands now, and why. The page, /metrics, `list` and `logs` all show this."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Literal, NamedTuple, TypeVar, get_args
from zoneinfo import ZoneInfo

from msgspec import Struct

from milkrun.config.environment import Environment
from milkrun.config.pipelines import Pipeline
from milkrun.core.errors import ProjectError
from milkrun.core.schedule import Schedule
from milkrun.core.text import count, some
from milkrun.core.waiting import Waiting, short_time
from milkrun.runner import identity
from milkrun.state.approvals import Approval
from milkrun.state.backfills import Backfill
from milkrun.state.requests import QueuedRequest
from milkrun.state.runs import RunRecord
from milkrun.state.schedules import Suspension
from milkrun.state.store import State
from milkrun.state.undelivered import UndeliveredGroup
from milkrun.state.waiting import WaitingTask

# The most urgent first.
Trouble = Literal[
    "broken",
    "failed",
    "late",
    "blocked",
    "missed",
    "unsent",
    "cancelled",
    "partial",
    "suspended",
    "waiting",
    "unapproved",
]
TROUBLES: tuple[str, ...] = get_args(Trouble)
STATUSES = (*TROUBLES, "running", "queued", "succeeded", "new")

# The scheduler queues a time within a second.
_SCHEDULER_GRACE = timedelta(minutes=1)
_RUNS_NAMED = 3

T = TypeVar("T", RunRecord, QueuedRequest, Suspension, Backfill, WaitingTask, UndeliveredGroup, Approval)


class StatusNote(Struct):
    # One of STATUSES.
    status: str
    text: str
    # Empty unless it is about one run.
    run_id: str = ""


class PipelineStatus(NamedTuple):
    name: str
    # None if its file is gone.
    found: Pipeline | ProjectError | None
    zone: ZoneInfo
    # The latest that has ended.
    last_run: RunRecord | None
    next_run: datetime | None
    notes: list[StatusNote]
    queued: list[QueuedRequest]
    undelivered_runs: int
    # All that apply, the most urgent first.
    statuses: list[str]

    @property
    def needs_attention(self) -> bool:
        return self.statuses[0] in TROUBLES

    @property
    def is_busy(self) -> bool:
        return any(note.status in ("running", "queued", "waiting", "blocked") for note in self.notes)


def waiting_in_words(task: WaitingTask, zone: tzinfo) -> str:
    return f"{task.task} is {Waiting('waiting', task.what, task.until).in_words(zone)}"


def statuses_of(
    state: State, environment: Environment, pipelines: Mapping[str, Pipeline | ProjectError], now: datetime
) -> dict[str, PipelineStatus]:
    """Also of a pipeline whose file is gone, while there is something of it to cancel or to clear."""
    reader = StatusReader(state, environment, now)
    return {
        name: reader.of(name, pipelines.get(name)) for name in [*pipelines, *sorted(reader.active - set(pipelines))]
    }


class StatusReader:
    """Reads what is going on once, for all pipelines."""

    def __init__(self, state: State, environment: Environment, now: datetime) -> None:
        self._state = state
        self._environment = environment
        self._now = now
        self._running = _by_pipeline(state.runs.running())
        self._requests = _by_pipeline(each for each in state.requests.waiting() if not each.is_cancelled)
        self._suspensions = _by_pipeline(state.suspensions.all())
        self._backfills = _by_pipeline(state.backfills.running())
        self._waiting = _by_pipeline(state.waiting.all())
        self._undelivered = _by_pipeline(state.undelivered.groups())
        self._unapproved = _by_pipeline(state.approvals.waiting())
        self._followed = state.schedules.all()
        self._in_turn = state.queue.pipelines()
        self._working = sorted(self._running.keys() - self._waiting.keys())
        self.active = {*self._running, *self._requests, *self._suspensions, *self._backfills}

    def of(self, name: str, found: Pipeline | ProjectError | None) -> PipelineStatus:
        pipeline = found if isinstance(found, Pipeline) else None
        zone = pipeline.zone if pipeline else ZoneInfo(self._environment.timezone)
        last = self._state.runs.latest(name, ended=True)
        # A scheduled time stays in the queue while it runs.
        started = {run.scheduled_at for run in self._running[name]}
        queued = [each for each in self._requests[name] if each.kind != "scheduled" or each.scheduled_at not in started]
        is_suspended = any(not each.task for each in self._suspensions[name])
        schedule = pipeline.schedule if pipeline and not is_suspended else None
        followed = self._followed.get((name, identity.schedule_signature(pipeline))) if pipeline and schedule else None
        # The next time that a scheduler has not seen yet.
        due = _next_after(schedule, followed) if schedule and followed else None
        notes = [
            *self._of_file(found),
            *self._of_last_run(last),
            *self._of_earlier_runs(name, last),
            *(self._of_lateness(pipeline, due) if pipeline and schedule else ()),
            *self._of_work(name, zone, queued),
            *self._of_suspensions(name, found),
            *self._of_approvals(name, zone),
        ]
        notes.sort(key=lambda note: STATUSES.index(note.status))
        next_run = None
        if schedule:
            next_run = (due if due and due > self._now else schedule.next_after(self._now)).astimezone(zone)
        undelivered = sum(group.runs for group in self._undelivered[name])
        statuses = list(dict.fromkeys(note.status for note in notes)) or ["succeeded" if last else "new"]
        return PipelineStatus(name, found, zone, last, next_run, notes, queued, undelivered, statuses)

    def _of_file(self, found: Pipeline | ProjectError | None) -> Iterator[StatusNote]:
        if found is None:
            yield StatusNote("broken", "its file is gone")
        elif isinstance(found, ProjectError):
            yield from (StatusNote("broken", str(problem)) for problem in found.problems)

    def _of_last_run(self, run: RunRecord | None) -> Iterator[StatusNote]:
        if run is None:
            return
        if run.status != "succeeded":
            what = {"failed": "failed", "partial": "has tasks that did not run"}.get(run.status, f"was {run.status}")
            reason = f": {run.error}" if run.error and run.error != run.status else ""
            yield StatusNote(run.status, f"the run {run.run_id} {what}{reason}", run.run_id)
        elif unsent := self._state.undelivered.built_and_not_sent(run):
            waiting = count(unsent, "delivery is", "deliveries are")
            yield StatusNote("unsent", f"the run {run.run_id} was built and not sent: {waiting} waiting", run.run_id)

    def _of_earlier_runs(self, name: str, last: RunRecord | None) -> Iterator[StatusNote]:
        """Those that are undelivered. A later success does not make up for them."""
        for _, status, runs in self._undelivered[name]:
            if runs := runs - bool(last and last.is_undelivered and last.status == status):
                found = self._state.undelivered.of(name, _RUNS_NAMED + 1, status)
                ids = [run.run_id for run in found if not last or run.run_key != last.run_key][:_RUNS_NAMED]
                what = {
                    "missed": "missed",
                    "succeeded": "built and not sent",
                    "failed": "not delivered after a failure",
                    "cancelled": "cancelled before delivery",
                }.get(status, "held before delivery")
                listed = some(ids) + (f" and {runs - len(ids):,} more" if runs > len(ids) else "")
                text = f"{count(runs, 'other run was', 'other runs were')} {what}: {listed}"
                yield StatusNote(
                    "missed" if status == "missed" else "unsent", text, ids[0] if runs == 1 and ids else ""
                )

    def _of_lateness(self, pipeline: Pipeline, unseen: datetime | None) -> Iterator[StatusNote]:
        schedule, name, now = pipeline.schedule, pipeline.name, self._now
        assert schedule
        running = {run.scheduled_at: run for run in self._running[name]}
        if deadline := pipeline.spec.deadline:
            times = [each.scheduled_at for each in self._requests[name] if each.kind == "scheduled"]
            # One that cron has started is in no queue.
            times += [
                at for at, run in running.items() if run.attempts == 1 and run.live and at == schedule.latest(now)
            ]
            if times and (due := min(times) + timedelta(seconds=deadline)) < now:
                at, by = (short_time(moment, pipeline.zone) for moment in (min(times), due))
                run_id = running[min(times)].run_id if min(times) in running else ""
                yield StatusNote("late", f"the run of {at} was to end by {by}", run_id)
        if unseen and unseen < now - _SCHEDULER_GRACE:
            latest = schedule.latest(now - _SCHEDULER_GRACE)
            if not self._state.runs.history(name, at=latest, limit=1):
                at = short_time(latest, pipeline.zone)
                yield StatusNote("late", f"the run of {at} has not started; is the scheduler running?")

    def _of_work(self, name: str, zone: ZoneInfo, queued: list[QueuedRequest]) -> Iterator[StatusNote]:
        for task in self._waiting[name]:
            yield StatusNote(task.status, waiting_in_words(task, zone), task.run_id)
        for run in () if self._waiting[name] else self._running[name]:
            yield StatusNote("running", f"the run {run.run_id} began at {short_time(run.started_at, zone)}", run.run_id)
        if name in self._in_turn and not (self._running[name] or self._backfills[name] or queued):
            yield StatusNote("running", "it is sending stored reports, or about to run")
        for job in self._backfills[name]:
            if job.is_paused_by(self._suspensions[name]):
                yield StatusNote("suspended", f"the {job}, is paused: {job.progress}")
            else:
                yield StatusNote("running", f"the {job}: {job.progress}")
        if queued:
            others = [each for each in self._working if each != name]
            behind = "".join(f", behind the run {run.run_id}" for run in self._running[name][:1])
            if not behind and len(others) >= self._environment.serve.max_runs:
                behind = f", until one of {some(others)} has ended"
            yield StatusNote("queued", f"{count(len(queued), 'request is', 'requests are')} queued{behind}")

    def _of_approvals(self, name: str, zone: ZoneInfo) -> Iterator[StatusNote]:
        by_run = {each.run_id: each for each in self._unapproved[name]}
        for run_id, first in by_run.items():
            number = sum(each.run_id == run_id for each in self._unapproved[name])
            what = f"{first.report} of the run {run_id}" + (f", like {number - 1:,} more," if number > 1 else "")
            yield StatusNote("unapproved", f"{what} is {first.in_words(zone)}", run_id)

    def _of_suspensions(self, name: str, found: Pipeline | ProjectError | None) -> Iterator[StatusNote]:
        for _, task, reason, _ in self._suspensions[name]:
            text, target = f"{task or name} is {reason}", f"{name}.{task}" if task else name
            lacks_task = isinstance(found, Pipeline) and task and task not in found.tasks
            if (lacks_task or found is None) and not self._running[name]:
                text = (
                    f"{task or name} was {reason}, but there is no such {'task' if lacks_task else 'pipeline'} now, so "
                    f"nothing is held, not under a new name either; clear it with `milkrun resume {target}`"
                )
            yield StatusNote("suspended", text)


@lru_cache(maxsize=10_000)
def _next_after(schedule: Schedule, moment: datetime) -> datetime:
    """Each refresh of a page asks the same for every pipeline."""
    return schedule.next_after(moment)


def _by_pipeline(records: Iterable[T]) -> defaultdict[str, list[T]]:
    found = defaultdict(list)
    for record in records:
        found[record.pipeline].append(record)
    return found
