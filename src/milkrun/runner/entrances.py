"""The ways to start a run: run, retry, backfill and the schedule. Each names a run and makes a request of it."""

from collections.abc import Sequence
from datetime import date, datetime
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from milkrun.config.pipelines import Pipeline
from milkrun.core.errors import MilkrunError, UsageError
from milkrun.core.observer import Observer
from milkrun.core.run import ENDED_WELL, Run
from milkrun.core.stop import Stop
from milkrun.core.variables import SENDING_FORBIDDEN, sending_allowed
from milkrun.resources import Resources
from milkrun.runner import identity
from milkrun.runner.alerts import Alerts
from milkrun.runner.backfill import Backfiller, BackfillRange, add_backfill, own_ticket
from milkrun.runner.controls import local_person
from milkrun.runner.identity import period_in
from milkrun.runner.plan import Extent, Request, extent_on_schedule
from milkrun.runner.recovery import close_all_dead_runs
from milkrun.runner.requests import RequestArguments
from milkrun.runner.result import DryRun, RunResult
from milkrun.runner.run import Runner
from milkrun.runner.slots import Slot
from milkrun.runner.undelivered import track_delivery
from milkrun.runner.watch import ControlWatch
from milkrun.state.approvals import Approval
from milkrun.state.backfills import Backfill, BackfillScope
from milkrun.state.runs import RunRecord
from milkrun.tasks.context import RunOptions

if TYPE_CHECKING:
    from milkrun.runner.send import Sender, SendResult


class Entrances:
    def __init__(
        self,
        resources: Resources,
        pipeline: Pipeline,
        options: RunOptions,
        observer: Observer,
        stop: Stop,
        slot: Slot | None = None,
        since: int | None = None,
    ) -> None:
        """`since` is the number of the latest action when this was asked for, if that was not just now."""
        self.pipeline = pipeline
        self._resources = resources
        self._state = resources.state
        self._environment = resources.environment.name
        self._options = options
        self._observer = observer
        self._stop = stop
        self._slot = slot
        watch = ControlWatch(self._state, pipeline.name, stop, since)
        self._runner = Runner(resources, pipeline, observer, stop, slot, watch)
        identity.follow_rename(resources, pipeline)

    def run(
        self, day: date | None, at: datetime | None, overrides: dict[str, str], tasks: tuple[str, ...]
    ) -> RunResult:
        run, is_new, request = self._asked_to_run(day, at, overrides, tasks)
        with self._runner.turn(run.at):
            if not (day or at) and (earlier := self._run_for_the_period(overrides)):  # It may have come meanwhile.
                run, is_new = earlier, False
            # Each request for "now" is a run of its own, also when two come within one second.
            while is_new and self._state.runs.get(run.key):
                self._stop.sleep(0.05)
                run = self._run_at(identity.scheduled_time(self.pipeline, None, None), overrides)
            return self._execute(run, request)

    def run_again(self, record: RunRecord, tasks: tuple[str, ...]) -> RunResult:
        """A run that is on record, with the params and period that it had."""
        run = identity.recorded_run(self.pipeline, self._environment, record)
        request = self._request_to_run(run, tasks)
        with self._runner.turn(run.at):
            return self._execute(run, request)

    def plan_run(
        self, day: date | None, at: datetime | None, overrides: dict[str, str], tasks: tuple[str, ...]
    ) -> DryRun:
        run, _, request = self._asked_to_run(day, at, overrides, tasks)
        return self._dry_run(run, request)

    def _asked_to_run(
        self, day: date | None, at: datetime | None, overrides: dict[str, str], tasks: tuple[str, ...]
    ) -> tuple[Run, bool, Request]:
        """Also says whether it is a new run of a pipeline with no schedule."""
        pipeline = self.pipeline
        earlier = None if day or at else self._run_for_the_period(overrides)
        run = earlier or self._named_run(day, at, overrides)
        is_new = not (day or at or earlier or pipeline.schedule)
        if is_new and self._options.resend:
            raise UsageError(
                f"{pipeline.name} has no schedule, so this would be a new run that sends to everybody; "
                f"name the earlier one with --at (see `milkrun history {pipeline.name}`)"
            )
        return run, is_new, self._request_to_run(run, tasks)

    def _request_to_run(self, run: Run, tasks: tuple[str, ...]) -> Request:
        self._refuse_strangers(run, tasks)
        request = self._request("named" if tasks else "all", "task" if tasks else "run", self._options.send)
        if request.options.send:
            identity.refuse_early_sending(self.pipeline, run)
        return request._replace(tasks=tasks, counts_towards_suspension=not tasks)

    def _named_run(self, day: date | None, at: datetime | None, overrides: dict[str, str]) -> Run:
        try:
            return self._run_at(identity.scheduled_time(self.pipeline, day, at), overrides)
        except UsageError:  # A run that is on record can still be named after its time has left the schedule.
            moment = at and identity.in_utc(at, self.pipeline.zone)
            found = self._state.runs.history(self.pipeline.name, on=day, at=moment, overrides=overrides, limit=2)
            if (day and at) or len(found) != 1 or found[0].overrides != overrides or self._has_times_on(day):
                raise
            return identity.recorded_run(self.pipeline, self._environment, found[0])

    def _has_times_on(self, day: date | None) -> bool:
        return bool(day and any(identity.times_between(self.pipeline, day, day)))

    def _run_for_the_period(self, overrides: dict[str, str]) -> Run | None:
        """A period that is asked for again names the same run, however many scheduled times have passed."""
        found = (
            self._state.runs.history(self.pipeline.name, overrides=overrides, limit=1) if period_in(overrides) else []
        )
        return identity.recorded_run(self.pipeline, self._environment, found[0]) if found else None

    def retry(
        self, day: date | None, at: datetime | None, overrides: dict[str, str], send: bool | None
    ) -> RunResult | None:
        """Unless `send` says otherwise, it sends only if the attempt that failed would have."""
        latest = partial(self._latest, day, at, overrides)
        found = latest(unfinished=True)
        result = self.go_on(found[0], send) if found else None
        if result is None and self._options.resend:
            for record in latest():  # It has succeeded, so only the send is left.
                run = identity.recorded_run(self.pipeline, self._environment, record)
                self._refuse_strangers(run)
                request = self._asked_to_retry(run, record, send is not False)
                with self._runner.turn(run.at):
                    return self._sender().resend_only(run, request)
            raise UsageError(f"{self.pipeline.name} has no such run to send again; see `milkrun history`")
        return result

    def plan_retry(
        self, day: date | None, at: datetime | None, overrides: dict[str, str], send: bool | None
    ) -> DryRun | None:
        for record in self._latest(day, at, overrides, unfinished=True):
            run = identity.recorded_run(self.pipeline, self._environment, record)
            return self._dry_run(run, self._asked_to_retry(run, record, send))
        return None

    def _latest(
        self, day: date | None, at: datetime | None, overrides: dict[str, str], *, unfinished: bool = False
    ) -> list[RunRecord]:
        close_all_dead_runs(self._state)
        at = at and identity.in_utc(at, self.pipeline.zone)
        return self._state.runs.history(
            self.pipeline.name, on=day, at=at, overrides=overrides, unfinished=unfinished, limit=1
        )

    def go_on(self, record: RunRecord, send: bool | None) -> RunResult | None:
        run = identity.recorded_run(self.pipeline, self._environment, record)
        self._refuse_strangers(run)
        with self._runner.turn(run.at):
            record = self._state.runs.get(run.key) or record
            if record.status == "succeeded":  # Another process finished it meanwhile.
                return None
            return self._execute(run, self._asked_to_retry(run, record, send))

    def _asked_to_retry(self, run: Run, record: RunRecord, send: bool | None) -> Request:
        request = self._request("unfinished", "retry", record.sends if send is None else send)
        if request.options.resend and not request.options.send:
            raise UsageError("this attempt would withhold its reports, so --resend would send nothing; add --send")
        if request.options.send:
            identity.refuse_early_sending(self.pipeline, run)
        return request

    def resend(self, record: RunRecord, asked: RequestArguments) -> "SendResult":
        run = identity.recorded_run(self.pipeline, self._environment, record)
        if approval := self._state.approvals.get(asked.approval):
            return self.after_approval(run, [approval])
        return self._sender().send(run, asked.selection(), at_most=asked.at_most)

    def after_approval(self, run: Run, approved: Sequence[Approval]) -> "SendResult":
        """Sends what they cover, and then runs the tasks that were held for it."""
        result = self._sender().send_approved(run, approved)
        # Whoever has approved is seldom the one who can put it right.
        alerts = Alerts(self._resources, self.pipeline, self._stop)
        if result.status == "failed":
            advice = f"Once it is fixed, to send the rest: {run.command_line('send')}"
            alerts.tell_of(run, f"did not deliver what was approved for {run.id}", [str(result.error), advice])
        record = self._state.runs.get(run.key)
        if not (record and record.status == "partial" and self._are_only_followers_left(run)):
            return result
        try:
            rest = self.go_on(record, None)
        except MilkrunError as error:
            problem: str | None = f"the tasks after the report did not run: {error}"
            result.next_steps = []  # A retry would be refused as well.
            alerts.tell(f"could not finish {run.id}", str(problem))
        else:
            result.run_status, result.next_steps = (rest.run_status, rest.next_steps) if rest else ("succeeded", [])
            problem = rest.error and f"after the report, {rest.error}" if rest else None
        if problem:
            result.status, result.error = "failed", "\n".join(filter(None, [result.error, problem]))
        track_delivery(self._state, self.pipeline, run.key, is_due=True)
        return result

    def _are_only_followers_left(self, run: Run) -> bool:
        """Anything more is for `retry`, which may build a report again."""
        asked = {each.task for each in self._state.approvals.of_run(run.key)} & self.pipeline.tasks.keys()
        followers = self.pipeline.graph.descendants(*asked)
        left = [each for each in self._state.runs.tasks(run.key) if each.status not in ENDED_WELL]
        return all(each.status == "held" and each.task in followers and not each.awaits_approval for each in left)

    def on_schedule(self, at: datetime) -> None:
        run = self._run_at(at, {})
        with self._runner.turn(at):
            record, tasks = self._state.runs.get(run.key), self._state.runs.tasks(run.key)
            if extent := extent_on_schedule(record, tasks, self._runner.footprints(run) if tasks else {}):
                request = self._request(extent, "schedule", self._options.send)
                self._runner.execute(run, request._replace(counts_towards_suspension=True))
            else:
                Alerts(self._resources, self.pipeline, self._stop).of_dead_runs()

    def backfill(self, first: date | None, last: date | None, scope: BackfillScope) -> list[RunResult]:
        asked = BackfillRange.of(self._state, self.pipeline, first, last, scope)
        request = self._request("all", "backfill", self._options.send)
        with own_ticket(self._state) as ticket:
            job = add_backfill(
                self._state, self.pipeline, asked, local_person(), send=request.options.send, ticket=ticket
            )
            return self._backfiller(job).run_all(request)

    def go_on_with(self, job: Backfill) -> None:
        """One more of its runs."""
        self._backfiller(job).run_next(self._request("all", "backfill", job.sends))

    def _backfiller(self, job: Backfill) -> Backfiller:
        return Backfiller(self._resources, self.pipeline, job, self._observer, self._stop, self._slot)

    def _request(self, extent: Extent, started_by: str, send: bool) -> Request:
        if send and not sending_allowed():
            if self._options.resend:
                raise UsageError(f"cannot resend: {SENDING_FORBIDDEN}")
            self._observer.note("", f"nothing is sent: {SENDING_FORBIDDEN}")
        return Request(extent, replace(self._options, send=send and sending_allowed()), started_by)

    def _dry_run(self, run: Run, request: Request) -> DryRun:
        plan = self._runner.plan(run, request)
        return DryRun.of(run, request, plan, self._runner.refusal(run, plan))

    def _execute(self, run: Run, request: Request) -> RunResult:
        return (
            self._sender().run_and_resend(run, request) if self._options.resend else self._runner.execute(run, request)
        )

    def _refuse_strangers(self, run: Run, tasks: tuple[str, ...] = ()) -> None:
        if self._options.resend:
            self._sender().refuse_strangers(run, self._options.resend, tasks)

    def _sender(self) -> "Sender":
        from milkrun.runner.send import Sender  # A run with no report loads no channel.

        return Sender(self._resources, self.pipeline, self._observer, self._stop, self._runner)

    def _run_at(self, at: datetime, overrides: dict[str, str]) -> Run:
        return identity.known_run_at(self._resources, self.pipeline, at, overrides)
