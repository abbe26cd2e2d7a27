"""Carries out one pipeline's oldest request, or else one run of its backfill, on a thread of its own."""

import threading
from collections.abc import Callable

from milkrun.config.pipelines import Pipeline
from milkrun.core.errors import MilkrunError, describe
from milkrun.core.observer import Observer
from milkrun.core.stop import CANCELLED, Stop
from milkrun.core.text import count
from milkrun.resources import Resources
from milkrun.runner.alerts import Alerts
from milkrun.runner.controls import NOT_STARTED, record_missed
from milkrun.runner.entrances import Entrances
from milkrun.runner.plan import SERVE_STOPPED
from milkrun.runner.recovery import end_backfill, worker_lock
from milkrun.runner.requests import RequestArguments, runnable_backfills
from milkrun.runner.scheduler.catalog import ProjectFiles
from milkrun.runner.slots import Slot
from milkrun.runner.undelivered import sending_reports
from milkrun.state.actions import ActionOutcome
from milkrun.state.backfills import Backfill
from milkrun.state.requests import QueuedRequest
from milkrun.tasks.context import RunOptions


class Worker(threading.Thread):
    def __init__(
        self, catalog: ProjectFiles, pipeline: str, slot: Slot, observer: Observer, ended: Callable[[], None]
    ) -> None:
        super().__init__(daemon=True)
        self.slot = slot
        self.stop = Stop()
        self.has_ended = False
        # False if there was nothing that it could do, so that there is no hurry to try again.
        self.made_progress = False
        self.state_failed = False
        self._catalog = catalog
        self._pipeline = pipeline
        self._observer = observer
        self._ended = ended

    def run(self) -> None:
        try:
            with Resources(self._catalog.environment) as resources:
                lock = worker_lock(resources.environment.name, self._pipeline)
                with resources.state.locks.attempt(lock) as no_other_scheduler_has_it:
                    if no_other_scheduler_has_it:
                        self._serve(resources)
        except Exception as error:  # The state itself has failed. The request stays, for the next try.
            self.state_failed = True
            self._observer.note("", describe(error))
        finally:
            self.slot.give_up()
            self.has_ended = True
            self._ended()

    def _serve(self, resources: Resources) -> None:
        state, pipeline = resources.state, self._catalog.reread(self._pipeline)
        if pipeline is None:
            return
        # In one transaction, so that a cancel either drops the request or comes after `since`.
        with state.transaction():
            since, request = (
                state.actions.last_number(),
                next(iter(state.requests.waiting(pipeline.name, limit=1)), None),
            )
            if request and request.kind != "scheduled":  # What a person asked for is never repeated after a crash.
                state.requests.remove(request)
                state.actions.settle(request.action, "started")
        if request and request.kind == "scheduled":
            self._run_on_schedule(resources, pipeline, request, since)
        elif request:
            state.actions.settle(request.action, *self._outcome_of(resources, pipeline, request))
        elif jobs := [job for job in runnable_backfills(state) if job.pipeline == pipeline.name]:
            self._go_on_with(resources, pipeline, jobs[0])
        else:
            return
        self.made_progress = True

    def _entrances(self, resources: Resources, pipeline: Pipeline, options: RunOptions, since: int) -> Entrances:
        return Entrances(resources, pipeline, options, self._observer, self.stop, self.slot, since)

    def _run_on_schedule(self, resources: Resources, pipeline: Pipeline, request: QueuedRequest, since: int) -> None:
        state, environment = resources.state, resources.environment.name
        try:
            entrances = self._entrances(resources, pipeline, RunOptions(), since)
            if request.is_cancelled:
                record_missed(state, pipeline, environment, request, NOT_STARTED)
            elif "" in state.suspensions.of(pipeline.name):
                record_missed(state, pipeline, environment, request, "it was suspended")
            else:
                entrances.on_schedule(request.scheduled_at)
        except Exception as error:
            if self.stop.reason != SERVE_STOPPED:
                why = self._say_why_not(request.kind, error)
                record_missed(state, pipeline, environment, request, why)
                if not (self.stop.reason or sending_reports(pipeline)):  # Otherwise it is in the digest.
                    Alerts(resources, pipeline, Stop()).tell_once("refused", "could not be run", why)
        if self.stop.reason != SERVE_STOPPED:
            state.requests.remove(request)

    def _go_on_with(self, resources: Resources, pipeline: Pipeline, job: Backfill) -> None:
        try:
            self._entrances(resources, pipeline, RunOptions(), job.number).go_on_with(job)
        except Exception as error:
            if not self.stop.reason:
                end_backfill(resources.state, job, "failed", self._say_why_not("backfill", error))

    def _outcome_of(
        self, resources: Resources, pipeline: Pipeline, request: QueuedRequest
    ) -> tuple[ActionOutcome, str]:
        """A run that fails says so itself. The request has failed only if it did not get that far."""
        try:
            return self._carry_out(resources, pipeline, request)
        except Exception as error:
            why = self._say_why_not(request.kind, error)
            return "cancelled" if why == NOT_STARTED else "failed", why

    def _carry_out(self, resources: Resources, pipeline: Pipeline, request: QueuedRequest) -> tuple[ActionOutcome, str]:
        asked = RequestArguments.of(request)
        options = RunOptions(send=asked.send is not False, reload=asked.reload)
        entrances = self._entrances(resources, pipeline, options, request.action)
        record = resources.state.runs.get(asked.run_key)
        if not asked.run_key:
            result = entrances.run(None, request.scheduled_at, {}, ())
        elif record is None:
            raise MilkrunError("this run is no longer on record")
        elif request.kind == "resend":
            sent = entrances.resend(record, asked)
            made = f"{count(sent.sent, 'delivery', 'deliveries')} made" if sent.sent else "nothing went out"
            outcome: ActionOutcome = "done" if sent.status == "succeeded" else sent.status
            return outcome, "\n".join(filter(None, [made, sent.error, *sent.next_steps]))
        elif request.kind == "run":
            result = entrances.run_again(record, asked.tasks)
        elif retried := entrances.go_on(record, asked.send):
            result = retried
        else:
            return "done", "the run had succeeded meanwhile, so nothing was run"
        ending = {"partial": "left some tasks unfinished", "cancelled": "was cancelled"}.get(
            result.status, result.status
        )
        return "done", f"{'the task' if asked.tasks else 'that attempt'} {ending}"

    def _say_why_not(self, kind: str, error: Exception) -> str:
        why = NOT_STARTED if self.stop.reason == CANCELLED else describe(error)
        self._observer.note("", f"the {kind} request could not be carried out: {why}")
        return why
