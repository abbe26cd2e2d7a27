"""`milkrun send`: sends a run's stored reports. It runs no task, and opens no warehouse."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import asdict

from milkrun.config.model.pipeline import Task
from milkrun.config.pipelines import Pipeline
from milkrun.core import clock
from milkrun.core.errors import MilkrunError, UsageError, suggest
from milkrun.core.observer import Observer
from milkrun.core.redaction import redact, redact_all
from milkrun.core.run import ENDED_WELL, Run, RunStatus
from milkrun.core.stop import Stop
from milkrun.core.text import count, plain, some
from milkrun.core.variables import SENDING_FORBIDDEN, sending_allowed
from milkrun.delivery.answers import fail_report
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.dispatch import Dispatch, describe_undelivered
from milkrun.delivery.recipients import GROUPS, RecipientList, Selection, is_among
from milkrun.resources import Resources
from milkrun.runner import identity
from milkrun.runner.alerts import Alerts
from milkrun.runner.cleared_failures import UNFINISHED, clear_failure, clear_failure_of_rows
from milkrun.runner.kept_back import keep_back, keep_from_removed, to_build
from milkrun.runner.plan import Request
from milkrun.runner.result import RunResult
from milkrun.runner.run import Runner
from milkrun.runner.task_log import TaskLog
from milkrun.runner.undelivered import track_delivery
from milkrun.state.approvals import Approval
from milkrun.state.deliveries import Delivery, Recipient
from milkrun.state.reports import ReportKey
from milkrun.state.runs import TaskRecord
from milkrun.tasks.context import TaskContext
from milkrun.tasks.report.deliver import send_context
from milkrun.tasks.report.legacy import REBUILD, with_messages

_RUNS_OF_A_DAY = 100_000


class SendResult(Struct, kw_only=True):
    pipeline: str
    run_id: str
    # Of this send.
    status: Literal["succeeded", "failed", "cancelled"] = "succeeded"
    # Of the run, as `history` shows it.
    run_status: RunStatus
    error: str | None = None
    started_at: datetime
    # How many deliveries went out.
    sent: int = 0
    # Those that it was about, as they stand afterwards.
    deliveries: list[Delivery] = field(default_factory=list)
    # The part of `error` that no delivery shows: why a report was not tried.
    refusals: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # The run's requests for approval, as they stand afterwards.
    approvals: list[Approval] = field(default_factory=list)
    next_steps: list[str] = field(default_factory=list)

    @property
    def succeeded(self) -> bool:
        return self.status == "succeeded"

    def as_json(self) -> dict[str, Any]:
        json: dict[str, Any] = plain(asdict(self))
        return json


def selection_of(to: Sequence[str], *, unknown: bool, changed: bool, everybody: bool, ask_again: bool) -> Selection:
    """Beside a group, `to` narrows it."""
    if wrong := [each for each in to if each in GROUPS]:
        raise UsageError(f"--to takes an address; did you mean --{wrong[0]}?")
    groups = tuple(word for word, given in (("unknown", unknown), ("changed", changed), ("all", everybody)) if given)
    return Selection(unsent=not (to or groups), again=groups or tuple(to), only=tuple(to), asks_again=ask_again)


def find_run(
    resources: Resources, pipeline: Pipeline, day: date | None, at: datetime | None, overrides: dict[str, str]
) -> Run:
    """The run that `milkrun run` would mean, except that a send never starts a new one."""
    identity.follow_rename(resources, pipeline)
    runs, environment = resources.state.runs, resources.environment.name
    is_latest = not (day or at) and (not pipeline.schedule or identity.period_in(overrides))
    if is_latest or bool(day) != bool(at):
        moment = at and identity.in_utc(at, pipeline.zone)
        found = runs.history(pipeline.name, on=day, at=moment, overrides=overrides, limit=_RUNS_OF_A_DAY)
        found = [each for each in found if each.overrides == overrides and each.status != "missed"]
        if len(found) == 1 or (found and is_latest):
            return identity.recorded_run(pipeline, environment, found[0])
    run = identity.known_run_at(resources, pipeline, identity.scheduled_time(pipeline, day, at), overrides)
    if not runs.get(run.key):
        raise UsageError(
            f"{pipeline.name} has no run {run.id}, so nothing is stored to send; run it, or name another with "
            f"--date or --at (see `milkrun history {pipeline.name}`)"
        )
    return run


class Sender:
    def __init__(
        self, resources: Resources, pipeline: Pipeline, observer: Observer, stop: Stop, runner: Runner | None = None
    ) -> None:
        self._resources = resources
        self._state = resources.state
        self._pipeline = pipeline
        self._observer = observer
        self._stop = stop
        self._runner = runner or Runner(resources, pipeline, observer, stop)
        # The warnings that the owner has yet to be told.
        self._short_links: list[str] = []

    def send(
        self, run: Run, selection: Selection, tasks: Collection[str] = (), *, at_most: int | None = None
    ) -> SendResult:
        """A report that is named in `tasks` is sent even if it is suspended, or a later attempt went wrong.

        `at_most` is the number of deliveries that somebody has agreed to.
        """
        if not sending_allowed():
            raise UsageError(f"nothing is sent: {SENDING_FORBIDDEN}")
        identity.refuse_early_sending(self._pipeline, run, "wait until it is")
        with self._runner.turn(run.at):
            if not (built := {key.task for key in self._reports(run)}):
                raise UsageError(f"the run {run.id} has stored no report; build it first: {to_build(run)}")
            for name in set(tasks) - built:
                raise UsageError(f'the run {run.id} has stored no report "{name}"; {suggest(name, built)}')
            self.refuse_strangers(run, selection.only, tasks)
            if at_most is not None and (found := len(self.recipients(run, selection))) > at_most:
                raise UsageError(f"it would now make {found:,} deliveries instead of {at_most:,}, so nothing was sent")
            reports = [selection.one[0]] if selection.one else self._reports(run, tasks)
            return self._send(run, reports, selection, tasks)

    def send_approved(self, run: Run, approvals: Sequence[Approval]) -> SendResult:
        """What is still unsent of all that they cover, and nothing else."""
        items = {each.report: self._state.approvals.items(each) for each in approvals}
        covered = {report: {item.recipient for item in its} for report, its in items.items()}
        with self._runner.turn(run.at):
            result = self._send(run, list(covered), Selection(unsent=True, approved=covered), ())
            # This is the sending that the task had left undone. A correction leaves its run as it is.
            for report in covered if result.status == "failed" else ():
                first = {item.recipient for item in items[report] if not item.corrects}
                own = [each for each in result.deliveries if each.report == report and each.recipient in first]
                if trouble := describe_undelivered(own):
                    with self._state.transaction():
                        fail_report(self._state, report, f"was approved, but {trouble}")
                    result.run_status = "failed"
        terms = ((each, self._state.approvals.terms(each.report)) for each in approvals)
        if result.succeeded and (
            changed := [str(each.report) for each, now in terms if now and now.basis != each.basis]
        ):
            result.status = "failed"
            result.error = redact(
                f"{some(changed)} has changed since it was asked about, so this approval does not cover it; "
                f"`{run.command_line('send')}` asks for a new one"
            )
        return result

    def recipients(self, run: Run, selection: Selection) -> list[Recipient]:
        """One for each delivery that `send` would make, at most."""
        found: list[Recipient] = []
        with Channels(self._resources) as channels:
            for key in [selection.one[0]] if selection.one else self._reports(run):
                context = self._context(run, key, is_named=False)
                with suppress(MilkrunError):  # `send` will say so.
                    stored = with_messages(context, channels, key)
                    found += RecipientList(send_context(context), channels, stored).select(selection)
        return found

    def run_and_resend(self, run: Run, request: Request) -> RunResult:
        """`--resend`, inside the pipeline's turn. Report tasks send for themselves, and this for all the others."""
        if request.extent == "unfinished" and (refusal := self._runner.refusal(run, self._runner.plan(run, request))):
            result = self.resend_only(run, request)  # What is stored needs none of the tables that are gone.
            result.next_steps = [refusal] if result.run_status == "failed" else result.next_steps
            return result
        sends: list[SendResult] = []

        def send_the_rest(ended: dict[str, TaskRecord]) -> None:
            record = self._state.runs.get(run.key)
            assert record
            rows = [row for name in ended for row in self._state.runs.items(run.key, name)]
            done = {
                (each.task, each.item)
                for each in (*ended.values(), *rows)
                if "report_files" in each.details and each.started_at and each.started_at >= record.started_at
            }
            rest = [key for key in self._reports(run, request.tasks) if key[1:] not in done and not self._stop.reason]
            # Naming a task lifts its suspension, but must not get it past a check that has just failed.
            has_failed = any(each.status == "failed" for each in ended.values())
            selection = Selection.of_resend(request.options.resend)
            # Whoever asks for the newest version means the one that this attempt was to build.
            unbuilt = {name for name, each in ended.items() if each.status not in ENDED_WELL}
            kept = {(row.task, row.item) for row in rows if row.status == "succeeded"}
            stale = {key for key in rest if key.task in unbuilt and key[1:] not in kept}
            stale = stale if has_failed and selection.wants_newest else set()
            rest = [key for key in rest if key not in stale]
            sent = self._send(run, rest, selection, () if has_failed else request.tasks)
            if stale:
                why = f"this attempt did not build {some(sorted(map(str, stale)))}"
                sent.error = "\n".join(filter(None, [sent.error, why]))
            sends.append(sent)

        return _with_send(self._runner.execute(run, request, send_the_rest), sends[0], request)

    def resend_only(self, run: Run, request: Request) -> RunResult:
        """`--resend` for a run in which no task is to run, inside the pipeline's turn."""
        sent = self._send(run, self._reports(run), Selection.of_resend(request.options.resend), ())
        record = self._state.runs.get(run.key)
        assert record
        result = RunResult.of(
            run,
            record.status,
            error=record.error,
            started_at=sent.started_at,
            seconds=round((clock.now() - sent.started_at).total_seconds(), 3),
            tasks={each.task: each for each in self._state.runs.tasks(run.key)},
            deliveries=self._state.deliveries.of_run(run.key),
            approvals=sent.approvals,
            next_steps=sent.next_steps,
        )
        return _with_send(result, sent, request)

    def refuse_strangers(self, run: Run, asked: Collection[str], tasks: Collection[str] = ()) -> None:
        """A misspelt address would otherwise send nothing, and succeed."""
        known = [each for each in self._state.deliveries.of_run(run.key) if not tasks or each.task in tasks]
        for address in set(asked) - set(GROUPS):
            if not any(is_among(each.recipient, each.address, [address]) for each in known):
                nearest = suggest(address, [*(GROUPS if "@" not in address else ()), *(each.address for each in known)])
                raise UsageError(f'the run {run.id} has no delivery to "{address}"; {nearest}')

    def _reports(self, run: Run, tasks: Collection[str] = ()) -> list[ReportKey]:
        return [key for key in self._state.reports.of_run(run.key) if not tasks or key.task in tasks]

    def _send(self, run: Run, reports: Sequence[ReportKey], selection: Selection, named: Collection[str]) -> SendResult:
        """A report that cannot be sent does not keep the others back."""
        result = SendResult(pipeline=run.pipeline, run_id=run.id, run_status="running", started_at=clock.now())
        undelivered: list[str] = []
        before = self._task_statuses(run)
        with Channels(self._resources) as channels:
            for key in reports:
                try:
                    if problem := self._send_report(run, channels, key, selection, key.task in named, result):
                        undelivered.append(f"{key}: {problem}")
                except MilkrunError as error:
                    result.refusals.append(f"{key}: {error}")
                    if self._stop.reason:
                        break
        if self._short_links:
            text, self._short_links = "\n\n".join(self._short_links), []
            Alerts(self._resources, self._pipeline, self._stop).tell(f"has warnings for {run.id}", text)
        sent_now = (
            each for each in result.deliveries if each.status == "sent" and each.updated_at >= result.started_at
        )
        for task in {each.task for each in sent_now if each.item}:
            clear_failure_of_rows(self._state, run, task)
        result.refusals, result.warnings = redact_all((result.refusals, result.warnings))
        if problems := [*result.refusals, *undelivered]:
            result.status, result.error = "cancelled" if self._stop.reason else "failed", "\n".join(problems)
        record = self._state.runs.get(run.key)
        assert record
        result.run_status, result.approvals = record.status, self._state.approvals.of_run(run.key)
        # Only ever for the better: what this send failed to deliver shows on the delivery alone.
        after = self._task_statuses(run)
        if result.sent and record.status in UNFINISHED and (after != before or set(after) <= ENDED_WELL):
            result.run_status = self._runner.record_outcome(run)[0]
            if result.run_status == "partial":
                result.next_steps.append(redact(f"For the tasks that were held: {run.command_line('retry')}"))
        track_delivery(self._state, self._pipeline, run.key, is_due=bool(undelivered))
        return result

    def _task_statuses(self, run: Run) -> list[str]:
        return [each.status for each in self._state.runs.tasks(run.key)]

    def _context(self, run: Run, key: ReportKey, *, is_named: bool) -> TaskContext:
        return TaskContext(
            resources=self._resources,
            run=run,
            name=key.task,
            item=key.item,
            task=self._pipeline.tasks.get(key.task) or Task(),
            observer=TaskLog(self._state.logs, run, self._observer),
            stop=self._stop,
            check_controls=partial(self._runner.watch.check, key.task, is_named=is_named),
        )

    def _send_report(
        self, run: Run, channels: Channels, key: ReportKey, selection: Selection, is_named: bool, result: SendResult
    ) -> str | None:
        """Adds to `result`, and describes the deliveries that did not go through."""

        def concerned() -> list[Delivery]:
            deliveries = self._state.deliveries.of_report(key)
            return [each for each in deliveries if selection.admits(each.recipient, each.address)]

        if not concerned():
            return None
        context = self._context(run, key, is_named=is_named)
        sending, stored = send_context(context), with_messages(context, channels, key)
        if selection.wants_newest and not all(map(stored.messages_of, stored.current.values())):
            raise MilkrunError(f"its newest version {REBUILD}")
        recipients = RecipientList(sending, channels, stored)
        # A variable or a channel may have changed since the build.
        recipients.update_record(Selection())
        if selection.is_narrow and not concerned():
            raise MilkrunError(f"its messages no longer go to {some(selection.only) or 'this address'}")
        parcels = recipients.select(selection)
        if refusal := keep_back(context, self._pipeline, recipients, parcels, is_named):
            result.refusals.append(f"{key}: {refusal}")
        is_asked_by_name = is_named or selection.is_narrow
        if not is_asked_by_name and (refusal := keep_from_removed(context, channels, stored, parcels)):
            result.refusals.append(f"{key}: {refusal}")
        # Beforehand, so that the run is listed also if this process dies.
        if not selection.is_narrow and any(recipients.lacks(who, parcel) for who, parcel in parcels.items()):
            self._state.undelivered.add(run.key)
        started, dispatch = clock.now(), Dispatch(sending, channels, recipients, parcels)
        try:
            outcomes = dispatch.deliver()
        finally:  # What has left counts also if the rest is stopped.
            deliveries = concerned()
            tried = (each for each in deliveries if each.recipient in parcels and each.updated_at >= started)
            sent = sum(each.status == "sent" for each in tried)
            result.deliveries += deliveries
            result.sent += sent
            if sending.short_links:
                result.warnings.append(warning := f"{key}: {sending.short_links[0]}")
                self._short_links.append(warning)
        if holdup := dispatch.ask_for_approval(selection):
            if holdup.is_news:
                result.next_steps.append(f"{key} is {holdup.text}")
            else:
                result.refusals.append(f"{key}: {holdup.text if holdup.is_failure else f'it is {holdup.text}'}")
        if outcomes:
            context.note(f"made {sent:,} of {count(len(outcomes), 'delivery', 'deliveries')} from the stored files")
        if sent:
            clear_failure(self._state, stored)
        if not selection.is_narrow:
            result.warnings += [f"{key}: {warning}" for warning in recipients.warnings()]
        # Whoever asks for all that is unsent must also hear of what is unknown.
        return describe_undelivered([each for each in concerned() if selection.unsent or each.recipient in outcomes])


def _with_send(result: RunResult, sent: SendResult, request: Request) -> RunResult:
    """The command fails if the resend did, whatever the run's own status."""
    deliveries = [each for each in result.deliveries if not request.tasks or each.task in request.tasks]
    tried = [each for each in deliveries if each.updated_at >= result.started_at and each.status != "withheld"]
    missed = [
        address
        for address in Selection.of_resend(request.options.resend).addresses
        if not any(is_among(each.recipient, each.address, [address]) for each in tried)
    ]
    if sent.error:
        problem = sent.error
    elif not deliveries:
        problem = "--resend sent nothing, since these tasks have no deliveries in this run"
    elif missed and any(each.status == "waiting" for each in result.approvals):
        problem = redact(f"--resend sent nothing to {some(missed)}, since the report is waiting for approval")
    elif missed:
        problem = redact(f"--resend sent nothing to {some(missed)}, whom these reports do not address now")
    else:
        return result
    if result.status in ("succeeded", "partial"):
        result.status, result.error = "failed", problem
    elif sent.error:
        result.next_steps.append(f"Not resent: {problem}")
    return result
