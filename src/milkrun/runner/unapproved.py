"""Ends the requests for approval whose time is up, and tells owners of those and of rejections."""

from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

from milkrun.config.environment import Environment
from milkrun.config.pipelines import Pipeline, find_pipeline
from milkrun.core.errors import MilkrunError
from milkrun.core.stop import Stop
from milkrun.delivery.answers import expire_if_due
from milkrun.resources import Resources
from milkrun.runner import identity
from milkrun.runner.notifier import Notifier
from milkrun.runner.page_links import link_to
from milkrun.state.alerts import TRY_AGAIN_AFTER
from milkrun.state.approvals import Approval


def _pipeline_of(environment: Environment, approval: Approval) -> Pipeline | None:
    with suppress(MilkrunError):
        return find_pipeline(environment, approval.pipeline)
    return None


def _zone(environment: Environment, pipeline: Pipeline | None) -> ZoneInfo:
    return pipeline.zone if pipeline else ZoneInfo(environment.timezone)


def expire_overdue(resources: Resources, now: datetime) -> None:
    environment, state = resources.environment, resources.state
    for approval in state.approvals.waiting():
        if approval.is_overdue(now):
            expire_if_due(state, approval, _zone(environment, _pipeline_of(environment, approval)), now)


def tell_of_unapproved(resources: Resources, stop: Stop, now: datetime) -> list[str]:
    """Of all pipelines, since without `serve` theirs may not run for a month. Returns what became of the messages."""
    state, outcomes = resources.state, []
    expire_overdue(resources, now)
    if not state.approvals.untold(now):
        return []
    # Of several processes only one finds them. If it fails or dies, they come up again.
    with state.transaction():
        for approval in (untold := state.approvals.untold(now)):
            state.approvals.tell_owner_at(approval, now + TRY_AGAIN_AFTER)
    for approval in untold:
        pipeline = _pipeline_of(resources.environment, approval)
        owner = pipeline.owner if pipeline else resources.environment.owner
        notifier = Notifier(resources, approval.pipeline, owner, stop, pipeline.params if pipeline else None)
        what = "was rejected" if approval.status == "rejected" else "was not approved in time"
        if notifier.tell(f"{what} for {approval.run_id}: {approval.report}", _text(resources, pipeline, approval)):
            state.undelivered.mark_told(list(filter(None, [state.runs.get(approval.run_key)])))
        elif owner:
            outcomes += notifier.outcomes
            continue
        state.approvals.tell_owner_at(approval, None)
        outcomes += notifier.outcomes
    return outcomes


def _text(resources: Resources, pipeline: Pipeline | None, approval: Approval) -> str:
    environment = resources.environment
    words = approval.in_words(_zone(environment, pipeline))
    parts = [f'The report "{approval.report}" of the run {approval.run_id} is {words}', "It has not been sent."]
    if pipeline and (record := resources.state.runs.get(approval.run_key)):
        # Its params may no longer suit the file, and do not matter here.
        run = identity.recorded_run(pipeline._replace(params={}), environment.name, record)
        parts.append(
            f"To build it again, and ask about it if it has changed: {run.command_line('run')}\n"
            f"To ask about the same report again: {run.command_line('send')} --ask-again"
        )
    return "\n\n".join(filter(None, [*parts, link_to(environment, approval.pipeline, approval.run_id)]))
