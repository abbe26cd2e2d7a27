"""Steers pipelines from outside their process. Each call only changes the state, and returns at once.

None of them needs the project's files to be in order.
"""

import getpass
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from milkrun.config.environment import Environment
from milkrun.config.pipelines import Pipeline, find_pipeline, pipeline_files
from milkrun.core import clock
from milkrun.core.errors import UsageError, suggest
from milkrun.core.text import count, some
from milkrun.runner import identity
from milkrun.runner.recovery import close_all_dead_runs, end_backfill
from milkrun.runner.undelivered import track_delivery
from milkrun.state.requests import QueuedRequest
from milkrun.state.schedules import Suspension
from milkrun.state.store import State

NOT_STARTED = "cancelled before it started"


def local_person() -> str:
    """Who is at the terminal, for the record of actions."""
    with suppress(KeyError, OSError):  # In a container the account may have no name.
        return f"{getpass.getuser()} (terminal)"
    return "terminal"


def record_missed(state: State, pipeline: Pipeline, environment: str, request: QueuedRequest, why: str) -> None:
    """Takes a request off the queue. A scheduled time leaves a record, for `backfill` to find."""
    with state.transaction():
        if request.kind == "scheduled":
            run = identity.run_at(pipeline, environment, request.scheduled_at)
            state.runs.record_missed(run, why)
            track_delivery(state, pipeline, run.key, is_due=True)
        state.requests.remove(request)


class Cancellation(NamedTuple):
    # The ids of the runs that were told to stop.
    running: list[str]
    # How many that had not started were dropped.
    dropped: int
    backfills: list[str]
    # Stored reports were being sent.
    sending: bool

    @property
    def lines(self) -> list[str]:
        """None if nothing was going on."""
        return [
            *(f"told the run {run_id} to stop" for run_id in self.running),
            *(f"ended the {backfill}" for backfill in self.backfills),
            *([f"dropped {count(self.dropped, 'queued run')}"] if self.dropped else []),
            *(["told the sending to stop"] if self.sending else []),
        ]


class Steering:
    """Each call is recorded as an action of `person`. `last_action` is its number."""

    def __init__(self, state: State, environment: Environment, person: str) -> None:
        self._state = state
        self._environment = environment
        self._person = person
        self.last_action = 0

    def cancel(self, name: str, run_id: str = "") -> Cancellation:
        """All that the pipeline is doing, or is queued to do. `run_id` only says where the button was pressed."""
        state, pipeline = self._state, self._readable(name)
        close_all_dead_runs(state)
        is_idle = name not in state.queue.pipelines()
        with state.transaction():
            running = [run for run in state.runs.running() if run.pipeline == name]
            waiting = [request for request in state.requests.waiting(name) if not request.is_cancelled]
            backfills = state.backfills.running(name)
            for request in waiting:
                if pipeline:
                    record_missed(state, pipeline, self._environment.name, request, NOT_STARTED)
                elif request.kind == "scheduled":  # Only the file can tell which run that time is.
                    state.requests.add(name, "scheduled", request.scheduled_at, cancelled=True)
                state.requests.remove(request)
                state.actions.settle(request.action, "cancelled", NOT_STARTED)
            for job in backfills:
                end_backfill(state, job, "cancelled")
            started = {run.scheduled_at for run in running}
            dropped = sum(request.kind != "scheduled" or request.scheduled_at not in started for request in waiting)
            is_sending = not (is_idle or running or backfills)
            done = Cancellation([run.run_id for run in running], dropped, list(map(str, backfills)), is_sending)
            self._record(name, "cancel", "; ".join(done.lines) or "nothing was running or queued", run_id=run_id)
        return done

    def cancel_backfill(self, name: str, number: int) -> None:
        """With the run that it is at. The pipeline's other runs go on."""
        with self._state.transaction():
            job = next((job for job in self._state.backfills.running(name) if job.number == number), None)
            if job is None:
                raise UsageError("this backfill has ended already")
            end_backfill(self._state, job, "cancelled")
            self._record(name, "cancel", f"ended the {job}", target=job.name)

    def suspend(self, target: str, reason: str = "") -> bool:
        """Returns whether it was not suspended before."""
        name, task = self._pipeline_and_task(target)
        pipeline, state = self._readable(name), self._state
        if task and task not in (tasks := self._task_names(name, pipeline)):
            raise UsageError(f'{name} has no task "{task}"; {suggest(task, tasks)}')
        with state.transaction():
            is_news = task not in state.suspensions.of(name)
            self._record(name, "suspend", reason if is_news else "it was suspended already", target=task)
            reason = reason or f"suspended by {self._person} on {clock.now():%Y-%m-%d %H:%M} UTC"
            state.suspensions.save(Suspension(name, task, reason, self.last_action))
        return is_news

    def resume(self, target: str) -> bool:
        name, task = self._pipeline_and_task(target)
        state = self._state
        self._readable(name)
        with state.transaction():
            was_suspended = state.suspensions.remove(name, task)
            self._record(name, "resume", "" if was_suspended else "it was not suspended", target=task)
            if was_suspended and not task:
                state.schedules.look_forward(name)
                state.alerts.set_failures_in_a_row(name, 0)
        return was_suspended

    def dismiss(self, name: str, *, run_id: str = "", day: date | None = None) -> int:
        """Says that undelivered reports need not go out: all, or those of one run or date. Returns how many runs."""
        self._readable(name)
        state = self._state
        with state.transaction():
            runs, latest = state.undelivered.of(name), state.runs.latest(name, ended=True)
            if latest and not latest.is_undelivered and state.undelivered.built_and_not_sent(latest):
                runs.append(latest)
            runs = [run for run in runs if run_id in ("", run.run_id) and day in (None, run.run_date)]
            state.undelivered.dismiss(runs)
            self._record(name, "dismiss", some([run.run_id for run in runs]) or "none was undelivered", run_id=run_id)
        return len(runs)

    def _record(self, name: str, kind: str, detail: str, *, run_id: str = "", target: str = "") -> None:
        self.last_action = self._state.actions.add(name, kind, self._person, "done", run_id=run_id, target=target)
        self._state.actions.settle(self.last_action, "done", detail)

    def _pipeline_and_task(self, target: str) -> tuple[str, str]:
        is_whole = "." not in target or target in pipeline_files(self._environment.root)
        name, _, task = (target, "", "") if is_whole else target.rpartition(".")
        return name, task

    def _readable(self, name: str) -> Pipeline | None:
        """None if its file is broken or gone. A name that the state does not know either is refused."""
        state, files = self._state, pipeline_files(self._environment.root)
        is_on_record = state.runs.history(name, limit=1) or state.suspensions.of(name) or state.backfills.running(name)
        if not (name in files or is_on_record or state.requests.waiting(name, limit=1)):
            raise UsageError(f'no pipeline named "{name}" in pipelines/; {suggest(name, files)}')
        with suppress(UsageError):
            return find_pipeline(self._environment, name)
        return None

    def _task_names(self, name: str, pipeline: Pipeline | None) -> set[str]:
        """A run that is going has the tasks that the file had when it began."""
        runs = self._state.runs
        recorded = [run for run in runs.running() if run.pipeline == name]
        recorded += [] if pipeline else runs.history(name, limit=20)
        return {
            *(pipeline.tasks if pipeline else ()),
            *(each.task for run in recorded for each in runs.tasks(run.run_key)),
        }
