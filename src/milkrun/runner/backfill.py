"""A backfill: a job in the state that goes through a range of dates, one run at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from itertools import islice, takewhile
from typing import NamedTuple, Self

from milkrun.config.pipelines import Pipeline
from milkrun.core import clock
from milkrun.core.errors import Stopped, UsageError, describe
from milkrun.core.observer import Observer
from milkrun.core.run import Run
from milkrun.core.stop import CANCELLED, Stop
from milkrun.resources import Resources
from milkrun.runner import identity
from milkrun.runner.alerts import Alerts
from milkrun.runner.plan import SERVE_STOPPED, Extent, Request, can_go_on
from milkrun.runner.recovery import end_backfill
from milkrun.runner.result import RunResult
from milkrun.runner.run import Runner
from milkrun.runner.slots import Slot
from milkrun.runner.watch import ControlWatch
from milkrun.state.backfills import Backfill, BackfillProgress, BackfillScope
from milkrun.state.runs import RunRecord
from milkrun.state.store import State

MOST_RUNS = 100_000
_MOST_SKIPPED_AT_ONCE = 200


class BackfillRange(NamedTuple):
    first: date
    last: date
    scope: BackfillScope

    @classmethod
    def of(cls, state: State, pipeline: Pipeline, first: date | None, last: date | None, scope: BackfillScope) -> Self:
        """The undelivered runs need no dates."""
        if scope == "undelivered":
            if not (days := [at.astimezone(pipeline.zone).date() for at in state.undelivered.times(pipeline.name)]):
                raise UsageError(f"{pipeline.name} has no undelivered run")
            first, last = first or days[0], last or days[-1]
        if first is None or last is None or last < first:
            raise UsageError("a backfill needs a first day, and a last that is not before it")
        return cls(first, last, scope)

    def times(self, state: State, pipeline: Pipeline, now: datetime) -> Iterator[datetime]:
        times = identity.times_between(pipeline, self.first, self.last)
        if self.scope == "undelivered":
            listed = state.undelivered.times(pipeline.name)
            times = (at for at in listed if self.first <= at.astimezone(pipeline.zone).date() <= self.last)
        return takewhile(lambda at: at <= now, times)

    def count_runs(self, state: State, pipeline: Pipeline, now: datetime) -> int:
        runs = sum(1 for _ in islice(self.times(state, pipeline, now), MOST_RUNS + 1))
        if runs > MOST_RUNS:
            raise UsageError(f"{self.first} to {self.last} has more than {MOST_RUNS:,} runs; take fewer days")
        return runs


def add_backfill(
    state: State, pipeline: Pipeline, asked: BackfillRange, person: str, *, send: bool, ticket: str
) -> Backfill:
    now = clock.now()
    progress = BackfillProgress(total=asked.count_runs(state, pipeline, now))
    with state.transaction():
        number = state.actions.add(pipeline.name, "backfill", person, "started")
        job = Backfill(number, pipeline.name, *asked, send, now, ticket, "running", progress, now)
        state.backfills.add(job)
    return job


@contextmanager
def own_ticket(state: State) -> Iterator[str]:
    """A lock that shows the others that this process is alive."""
    ticket = os.urandom(12).hex()
    try:
        with state.locks.attempt(ticket):
            yield ticket
    finally:
        state.locks.forget(ticket)


class Backfiller:
    def __init__(
        self, resources: Resources, pipeline: Pipeline, job: Backfill, observer: Observer, stop: Stop, slot: Slot | None
    ) -> None:
        self._resources = resources
        self._state = resources.state
        self._pipeline = pipeline
        self._job = job
        self._range = BackfillRange(job.first, job.last, job.scope)
        self._stop = stop
        self._latest: tuple[Run, RunResult] | None = None
        self._watch = ControlWatch(self._state, pipeline.name, stop, job.number, job.name)
        self._runner = Runner(resources, pipeline, observer, stop, slot, self._watch)

    def run_all(self, request: Request) -> list[RunResult]:
        """For `milkrun backfill`. Nothing takes it up later, so a suspension ends it."""
        results = []
        try:
            for at in self._times_to_run():
                if result := self._do(at, request):
                    results.append(result)
        except Stopped:
            pass
        except Exception as error:
            end_backfill(self._state, self._job, "failed", describe(error))
            raise
        if not self._end_if_done():
            self._stop.request("a suspension" if self._is_paused() else CANCELLED)
            end_backfill(self._state, self._job, "cancelled")
        return results

    def run_next(self, request: Request) -> None:
        """For the scheduler, which may start something else between two runs."""
        for at in islice(self._times_to_run(), _MOST_SKIPPED_AT_ONCE):
            if self._do(at, request):
                break
        self._end_if_done()

    def _is_paused(self) -> bool:
        return self._job.is_paused_by(self._state.suspensions.of(self._pipeline.name).values())

    def _times_left(self) -> Iterator[datetime]:
        job, reached = self._job, self._job.progress.reached
        first = reached.astimezone(self._pipeline.zone).date() if reached else job.first
        times = self._range._replace(first=first).times(self._state, self._pipeline, job.asked_at)
        return (at for at in times if not reached or at > reached)

    def _times_to_run(self) -> Iterator[datetime]:
        """Until it is cancelled or suspended."""
        job = self._job
        if job.progress.total is None:
            job.progress.total = self._range.count_runs(self._state, self._pipeline, job.asked_at)
        for at in self._times_left():
            if self._watch.look_for_cancel() or self._stop.reason or self._is_paused():
                return
            yield at
            if job.progress.current == at:  # It had to leave that run unfinished.
                return

    def _end_if_done(self) -> bool:
        progress = self._job.progress
        if next(self._times_left(), None):
            return False
        progress.total = progress.done  # The schedule may have been edited since its times were counted.
        self._state.backfills.save_progress(self._job)
        if end_backfill(self._state, self._job, "failed" if progress.unsuccessful else "succeeded"):
            Alerts(self._resources, self._pipeline, self._stop).after_backfill(self._job, self._latest)
        return True

    def _do(self, at: datetime, request: Request) -> RunResult | None:
        run = identity.known_run_at(self._resources, self._pipeline, at, {})
        state, progress, result = self._state, self._job.progress, None
        # It joins the queue as of now, so a run that is waiting for its turn goes first.
        with self._runner.turn(clock.now()):
            record = state.runs.get(run.key)
            was_begun = bool(record and progress.current == at and record.attempts >= progress.attempt)
            if extent := self._extent(run, record, request, was_begun):
                if not was_begun:
                    progress.current, progress.attempt = at, 1 + (record.attempts if record else 0)
                    state.backfills.save_progress(self._job)
                result = self._runner.execute(run, request._replace(extent=extent, tells_of_recovery=False))
                self._latest = run, result
                if self._stop.reason == SERVE_STOPPED or (result.status == "partial" and self._is_paused()):
                    return result  # It goes on with this run later.
            status = result.status if result else record and record.status
            if not (result or was_begun):
                progress.skipped += 1
            elif status == "succeeded" or (result and result.only_awaits_approval):
                progress.succeeded += 1
            else:
                progress.unsuccessful += 1
            progress.reached, progress.current = at, None
            state.backfills.save_progress(self._job)
        return result

    def _extent(self, run: Run, record: RunRecord | None, request: Request, was_begun: bool) -> Extent | None:
        """None if there is nothing for it to do with this run."""
        if record is None:
            return "all"
        if was_begun:  # And cut off, by a crash, a stop or a suspension.
            tasks = self._state.runs.tasks(run.key)
            goes_on = record.status == "partial" or can_go_on(record, tasks, self._runner.footprints(run))
            return "unfinished" if goes_on else None
        # A run that waits for its approver is not built again unasked, which might void the request.
        is_done = record.status == "succeeded" or (record.status == "partial" and self._awaits_approval(run))
        if request.options.send:
            is_sent = is_done and not self._state.undelivered.unsent_deliveries(run.key)
            is_done = is_sent or record.undelivered == "dismissed"
        return None if is_done and self._job.scope != "all" else "all"

    def _awaits_approval(self, run: Run) -> bool:
        return any(each.awaits_approval for each in self._state.runs.tasks(run.key))
