"""The second half of the report task: it sends what is stored, and tells how that went."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from functools import partial

from milkrun.config.templates.render import render_unfilled
from milkrun.core import clock
from milkrun.core.errors import AwaitingApproval, MilkrunError
from milkrun.core.run import Run
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.context import SendContext
from milkrun.delivery.dispatch import Dispatch, describe_undelivered
from milkrun.delivery.recipients import RecipientList, Selection
from milkrun.state.approvals import ApprovalTerms
from milkrun.state.deliveries import HANDED_OVER, Delivery, Recipient
from milkrun.state.reports import StoredReport
from milkrun.state.store import State
from milkrun.tasks.context import TaskContext, TaskResult


def send_context(context: TaskContext) -> SendContext:
    return SendContext(
        *(context.resources, context.run, context.stop, context.progress, context.scratch, context.check_controls),
        short_links=[],
        approval_terms=partial(_approval_terms, context),
        keys_by_stage=context.task.report.keys_by_stage if context.task.report else {},
    )


def _approval_terms(context: TaskContext, stored: ApprovalTerms | None) -> ApprovalTerms | None:
    if not (approve := context.task.report and context.task.report.approve):
        return None
    try:
        by = [render_unfilled(each, context.scope) for each in approve.by]
    except MilkrunError:
        if not (stored and context.item and context.row is None):  # `milkrun send` has no for_each row.
            raise
        by = stored.by
    return ApprovalTerms(by, float(approve.within), approve.channel)


def selection_of(context: TaskContext) -> Selection | None:
    return Selection.of_run(context.options.resend) if context.options.send else None


def is_incomplete(state: State, run: Run, stored: StoredReport) -> bool:
    """Whether it was last built before its period was over."""
    record = state.runs.get(run.key)  # Build 0 has no time of its own.
    built_at = (stored.latest and stored.latest.built_at) or (record and record.started_at)
    return bool(built_at and not run.overrides and built_at < run.period.ends_at(run.zone))


def deliver(context: TaskContext, channels: Channels, recipients: RecipientList, result: TaskResult) -> TaskResult:
    """Adds the outcome to `result`. Raises when anybody is left failed or unknown."""
    sending, state = send_context(context), context.resources.state
    stored, outcomes, holdup = recipients.report, {}, None
    try:
        if selection := selection_of(context):
            run = state.runs.get(context.run.key)
            parcels = recipients.select(selection)
            for who in _handed_over_since(run.started_at, recipients) if run else ():
                parcels.pop(who, None)
            dispatch = Dispatch(sending, channels, recipients, parcels)
            outcomes = dispatch.deliver()
            holdup = dispatch.ask_for_approval(selection)
        deliveries = state.deliveries.of_report(stored.key)
        if trouble := describe_undelivered(deliveries):
            raise MilkrunError(trouble, retryable=any(outcome.retryable for outcome in outcomes.values()))
        if holdup and holdup.is_failure:
            raise MilkrunError(holdup.text, retryable=holdup.retryable)
    except MilkrunError as error:
        error.details = result.details
        raise
    finally:  # Those who did get a link have it also if the task fails.
        if short_links := sending.short_links[:1]:
            state.alerts.add_warnings(context.run.key, [f"{context.name}: {short_links[0]}"])
    result.warnings += short_links
    result.headline += f"; {_summary(context, deliveries, outcomes)}" if deliveries else ""
    faulty = (each.address for who, each in recipients.named.items() if each.address.problem and not selection)
    result.warnings += [f"{each.address!r} is {each.problem}" for each in faulty] + recipients.warnings()
    if holdup and not any(each.awaits_approval for each in deliveries):
        result.warnings.append(f"what was to be sent again is {holdup.text}")
    elif holdup and context.pipeline and context.pipeline.graph.children[context.name]:
        # The tasks after a report may count on its having gone out.
        raise AwaitingApproval(f"because {context.name} is {holdup.text}", result.warnings, result.details)
    return result


def _handed_over_since(start: datetime, recipients: RecipientList) -> set[Recipient]:
    """By an earlier try of this task: one `--resend` is one message, however many `retries` it takes."""
    now = clock.now()
    deliveries = recipients.deliveries.items()
    return {who for who, each in deliveries if each.status in HANDED_OVER and start < each.updated_at <= now}


def _summary(context: TaskContext, deliveries: list[Delivery], tried: Collection[Recipient]) -> str:
    def word(delivery: Delivery) -> str:
        if context.resources.environment.previewed_stages:
            return "would be sent"
        if delivery.awaits_approval:
            return delivery.detail
        if delivery.status == "sent" and delivery.recipient not in tried:
            return f"{delivery.diversion or 'delivered'} earlier"
        return "written to the outbox" if delivery.diversion == "written" else delivery.diversion or delivery.status

    return ", ".join(f"{number:,} {what}" for what, number in Counter(map(word, deliveries)).items())
