"""What the scheduler looks after besides starting runs. It may send mail, so it has a thread of its own."""

from collections.abc import Callable
from datetime import datetime, timedelta

from milkrun.config.pipelines import Pipeline, unowned_warning
from milkrun.core.errors import ProjectError
from milkrun.core.stop import Stop
from milkrun.core.text import some, text_of
from milkrun.resources import Resources
from milkrun.runner import identity
from milkrun.runner.alerts import Alerts
from milkrun.runner.digests import Digests
from milkrun.runner.notifier import Notifier
from milkrun.runner.recovery import close_all_dead_runs, close_dead_requests, end_backfill
from milkrun.runner.requests import runnable_backfills
from milkrun.runner.scheduler.catalog import ProjectFiles
from milkrun.runner.unapproved import tell_of_unapproved
from milkrun.state.store import State

_SWEEP_EVERY = timedelta(seconds=30)
_RETRY_EVERY = timedelta(minutes=5)
_PRUNE_EVERY = timedelta(hours=6)
# After an outage all pipelines start at once, which must not split the digest of what they have missed.
_STARTING = timedelta(seconds=30)


class Upkeep:
    def __init__(self, catalog: ProjectFiles, state: State, say: Callable[[str, str], None]) -> None:
        self._catalog = catalog
        self._state = state
        self._say = say
        self._problems: dict[str, str] = {}
        self._edition: tuple[int, str] | None = None
        self._unowned: str | None = None
        self._absent: set[str] = set()
        self._last_done: dict[str, datetime] = {}
        self._started: datetime | None = None

    def step(self, now: datetime) -> None:
        edition, pipelines = (self._catalog.edition, self._catalog.settings_problem), self._catalog.pipelines()
        resources = Resources(self._catalog.environment, self._state)
        if edition != self._edition:
            self._report_problems(resources, pipelines)
            self._edition = edition
        self._follow_renames(resources, pipelines)
        for name in self._state.requests.pipelines_waiting():
            if isinstance(pipeline := pipelines.get(name), Pipeline) and pipeline.spec.deadline:
                self._report_if_late(resources, pipeline, now)
        if self._is_due("sweep", _SWEEP_EVERY, now):
            self._sweep(resources, pipelines, now)
        for outcome in tell_of_unapproved(resources, Stop(), now):
            self._say("", outcome)
        digests = Digests(resources, pipelines, Stop())
        self._started = self._started or now
        undelivered = digests.of_undelivered(now, all_or_none=now - self._started < _STARTING)
        for outcome in (*undelivered, *digests.of_locks(now)):
            self._say("", outcome)
        if self._is_due("prune", _PRUNE_EVERY, now):
            self._state.prune(now - timedelta(seconds=resources.environment.serve.keep_history))

    def _is_due(self, chore: str, every: timedelta, now: datetime) -> bool:
        if chore in self._last_done and now - self._last_done[chore] < every:
            return False
        self._last_done[chore] = now
        return True

    def _report_problems(self, resources: Resources, pipelines: dict[str, Pipeline | ProjectError]) -> None:
        problems = {name: str(found) for name, found in pipelines.items() if isinstance(found, ProjectError)}
        if self._catalog.settings_problem:
            problems["milkrun.yml"] = self._catalog.settings_problem
        for name in self._problems.keys() - problems.keys():
            self._say(name, "is fixed")
            Notifier(resources, name, None, Stop()).clear("broken")
        for name, problem in problems.items() - self._problems.items():
            self._say(name, f"is broken: {problem}")
            text = f"{problem}\n\nThe other pipelines go on."
            Notifier(resources, name, resources.environment.owner, Stop()).of_broken_file(text)
        self._problems = problems
        if (unowned := unowned_warning(resources.environment, pipelines.values())) and unowned != self._unowned:
            self._say("", f"warning: {unowned}")
        self._unowned = unowned

    def _follow_renames(self, resources: Resources, pipelines: dict[str, Pipeline | ProjectError]) -> None:
        """So that what is queued under a former name goes on at once."""
        if self._queued() - pipelines.keys():
            for pipeline in pipelines.values():
                if isinstance(pipeline, Pipeline):
                    identity.follow_rename(resources, pipeline, waits=False)

    def _queued(self) -> set[str]:
        return {*self._state.requests.pipelines_waiting(), *(job.pipeline for job in runnable_backfills(self._state))}

    def _report_if_late(self, resources: Resources, pipeline: Pipeline, now: datetime) -> None:
        for request in self._state.requests.waiting(pipeline.name, limit=1):
            alerts = Alerts(resources, pipeline, Stop())
            if request.kind == "scheduled" and (text := alerts.if_late(request.scheduled_at, now)):
                self._say(pipeline.name, text)

    def _sweep(self, resources: Resources, pipelines: dict[str, Pipeline | ProjectError], now: datetime) -> None:
        state = self._state
        close_all_dead_runs(state)
        close_dead_requests(state, resources.environment.name)
        # One that is still queued may yet be taken up again.
        for name in state.runs.pipelines_with_due_alerts() - set(state.requests.pipelines_waiting()):
            if isinstance(pipeline := pipelines.get(name), Pipeline) and self._is_due(
                f"alert/{name}", _RETRY_EVERY, now
            ):
                Alerts(resources, pipeline, Stop()).of_dead_runs()
        scheduled = {name for name, found in pipelines.items() if isinstance(found, ProjectError) or found.schedule}
        # Twice in a row, since a file is also gone for a moment while it is being replaced.
        absent = (
            (state.schedules.followed() - scheduled) | (self._queued() - set(pipelines))
        ) - state.queue.pipelines()
        for name in absent & self._absent:
            state.schedules.forget(name)
            if name not in pipelines:
                self._drop_what_is_queued(resources, name)
        self._absent = absent

    def _drop_what_is_queued(self, resources: Resources, name: str) -> None:
        state, why = self._state, "the pipeline's file is gone"
        waiting = state.requests.waiting(name)
        if times := [
            text_of(each.scheduled_at) for each in waiting if each.kind == "scheduled" and not each.is_cancelled
        ]:
            text = f"Its file is gone, so these scheduled times were not run: {some(times, 25)}."
            self._say(name, text)
            Notifier(resources, name, resources.environment.owner, Stop()).tell("could not be run", text)
        for request in waiting:
            state.requests.remove(request)
            state.actions.settle(request.action, "failed", why)
        for job in runnable_backfills(state):
            if job.pipeline == name:
                end_backfill(state, job, "failed", why)
