"""Steering: what the buttons of the web page, and the commands cancel, suspend, resume and dismiss, do."""

from datetime import datetime

import msgspec

from milkrun.api.arguments import Day, Moment, as_date, as_time
from milkrun.config.pipelines import Pipeline, find_pipeline
from milkrun.core import clock
from milkrun.core.errors import UsageError, suggest
from milkrun.core.observer import Observer
from milkrun.core.run import Run
from milkrun.core.stop import Stop
from milkrun.resources import Resources
from milkrun.runner import identity
from milkrun.runner.audience import Audience, audience_of_run
from milkrun.runner.backfill import BackfillRange, add_backfill
from milkrun.runner.controls import Steering
from milkrun.runner.requests import RequestArguments
from milkrun.state.backfills import BackfillScope
from milkrun.state.reports import ReportKey
from milkrun.state.requests import RequestKind
from milkrun.state.runs import RunRecord


class NeedsConfirmation(UsageError):
    """The request would mail more than one person. Ask again, with `audience.deliveries` as `confirmed`."""

    def __init__(self, audience: Audience, runs: int = 1) -> None:
        super().__init__(f"this would make {audience.deliveries:,} deliveries; confirm that number")
        self.audience = audience
        self.runs = runs


class Controls(Steering):
    """The `ask_` methods queue work for `milkrun serve`. Asking again for what is still queued adds nothing."""

    def __init__(self, resources: Resources, person: str) -> None:
        super().__init__(resources.state, resources.environment, person)
        self._resources = resources

    def ask_to_run(
        self, name: str, *, date: Day | None = None, at: Moment | None = None, send: bool, confirmed: int | None
    ) -> None:
        pipeline = find_pipeline(self._environment, name)
        when = identity.scheduled_time(pipeline, as_date(date), as_time(at))
        run = identity.known_run_at(self._resources, pipeline, when, {})
        if send:
            self._check_sending(pipeline, run, (), confirmed)
        self._queue(run, when, "run", RequestArguments(send=send), "run" if send else "build")

    def ask_to_run_again(
        self, name: str, run_id: str, *, send: bool, reload: bool, task: str = "", confirmed: int | None
    ) -> None:
        pipeline, record, run = self._recorded(name, run_id)
        if task and task not in pipeline.tasks:
            raise UsageError(f'{name} has no task "{task}"; {suggest(task, pipeline.tasks)}')
        asked = RequestArguments(record.run_key, send, reload, (task,) if task else ())
        if send:
            self._check_sending(pipeline, run, asked.tasks, confirmed)
        self._queue(run, run.at, "run", asked, "reload" if reload else "run" if send else "build", task)

    def ask_to_retry(self, name: str, run_id: str, *, send: bool, confirmed: int | None) -> None:
        pipeline, record, run = self._recorded(name, run_id)
        if record.status in ("succeeded", "running"):
            raise UsageError(f"the run {run_id} {'is running' if record.status == 'running' else 'has succeeded'}")
        if send:
            self._check_sending(pipeline, run, (), confirmed)
        self._queue(run, run.at, "retry", RequestArguments(record.run_key, send), "retry")

    def ask_to_resend(
        self, name: str, run_id: str, who: str | tuple[str, str, str, str, str], *, confirmed: int | None
    ) -> None:
        """`who` is "unsent", what --resend takes, or one delivery as in RequestArguments."""
        from milkrun.runner.send import Sender

        pipeline, record, run = self._recorded(name, run_id)
        identity.refuse_early_sending(pipeline, run, "wait until it is")
        asked = RequestArguments(record.run_key)
        if isinstance(who, str):
            asked.resend, target = (who,), who
        else:
            asked.delivery, target = who, self._address_of(asked, who)
        for action in self._state.actions.latest(name, run_id, limit=100):
            if (action.kind, action.target, action.outcome) == ("resend", target, "started"):
                raise UsageError(f"{action.person} has asked for this already, and it is being sent")
        audience = Audience.of(Sender(self._resources, pipeline, Observer(), Stop()).recipients(run, asked.selection()))
        if who != "ask again":  # That mails only the approvers.
            _require_confirmation(audience, confirmed)
        asked.at_most = audience.deliveries
        self._queue(run, run.at, "resend", asked, "resend", target)

    def ask_to_backfill(
        self, name: str, first: Day | None, last: Day | None, scope: BackfillScope, *, send: bool, confirmed: int | None
    ) -> None:
        pipeline, state = find_pipeline(self._environment, name), self._state
        asked = BackfillRange.of(state, pipeline, as_date(first), as_date(last), scope)
        if not (runs := asked.count_runs(state, pipeline, clock.now())):
            raise UsageError(f"{name} has no past run from {asked.first} to {asked.last}")
        if send:
            first_run = identity.run_at(
                pipeline, self._environment.name, next(asked.times(state, pipeline, clock.now()))
            )
            each = audience_of_run(state, pipeline, first_run, as_if_new=True)
            _require_confirmation(each._replace(deliveries=each.deliveries * runs), confirmed, runs)
        with state.transaction():
            same = (
                job
                for job in state.backfills.running(name)
                if (job.first, job.last, job.scope, job.sends) == (*asked, send)
            )
            job = next(same, None) or add_backfill(state, pipeline, asked, self._person, send=send, ticket="")
        self.last_action = job.number

    def _recorded(self, name: str, run_id: str) -> tuple[Pipeline, RunRecord, Run]:
        pipeline = find_pipeline(self._environment, name)
        if not (record := self._state.runs.get(f"{self._environment.name}/{name}/{run_id}")):
            raise UsageError(f'{name} has no run "{run_id}"')
        return pipeline, record, identity.recorded_run(pipeline, self._environment.name, record)

    def _address_of(self, asked: RequestArguments, delivery: tuple[str, str, str, str, str]) -> str:
        report = ReportKey(asked.run_key, *delivery[:2])
        for each in self._state.deliveries.of_report(report):
            if each.recipient == delivery[2:]:
                return each.address
        raise UsageError("this run no longer has that delivery")

    def _check_sending(self, pipeline: Pipeline, run: Run, tasks: tuple[str, ...], confirmed: int | None) -> None:
        identity.refuse_early_sending(pipeline, run)
        _require_confirmation(audience_of_run(self._state, pipeline, run, tasks), confirmed)

    def _queue(
        self, run: Run, when: datetime, kind: RequestKind, asked: RequestArguments, action: str, target: str = ""
    ) -> None:
        state = self._state
        with state.transaction():
            for each in state.requests.waiting(run.pipeline):
                if (each.kind, each.scheduled_at, RequestArguments.of(each)) == (kind, when, asked):
                    self.last_action = each.action
                    return
            self.last_action = state.actions.add(
                run.pipeline, action, self._person, "queued", run_id=run.id, target=target
            )
            state.requests.add(run.pipeline, kind, when, self.last_action, **msgspec.to_builtins(asked))


def _require_confirmation(audience: Audience, confirmed: int | None, runs: int = 1) -> None:
    """A number that has changed since the person saw it is asked again."""
    if audience.may_be_several and confirmed != audience.deliveries:
        raise NeedsConfirmation(audience, runs)
