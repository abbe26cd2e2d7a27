"""What `milkrun send` keeps back of a stored report, because of what has happened since it was built."""

from milkrun.config.pipelines import Pipeline
from milkrun.core.run import ENDED_WELL, Run
from milkrun.core.text import some
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.parcel import Parcel
from milkrun.delivery.recipients import RecipientList
from milkrun.state.deliveries import Recipient
from milkrun.state.reports import ReportKey, StoredReport
from milkrun.state.store import State
from milkrun.tasks.context import TaskContext
from milkrun.tasks.report.addressing import CurrentAddresses
from milkrun.tasks.report.deliver import is_incomplete
from milkrun.tasks.report.messages import send_digest


def keep_back(
    context: TaskContext,
    pipeline: Pipeline,
    recipients: RecipientList,
    parcels: dict[Recipient, Parcel],
    is_named: bool,
) -> str | None:
    """Takes out of `parcels` what may not leave, and says why."""
    state, run, stored = context.resources.state, context.run, recipients.report
    task, anyway = stored.key.task, f"add --task {stored.key.task} to send it anyway"
    if parcels and not is_named and task in state.suspensions.of(run.pipeline):
        parcels.clear()
        return f"the task is suspended; resume it, or {anyway}"
    # What somebody has had can always go again.
    if not (new := [who for who, parcel in parcels.items() if not recipients.was_delivered(parcel.version)]):
        return None
    if is_incomplete(state, run, stored):
        reason = f"it was built before its period was over; build it again: {to_build(run)}"
    elif not is_named and (doubt := _why_outdated(state, pipeline, stored.key)):
        reason = f"{doubt}; build it again ({to_build(run)}), or {anyway}"
    else:
        return None
    for who in new:
        del parcels[who]
    return reason


def _why_outdated(state: State, pipeline: Pipeline, key: ReportKey) -> str | None:
    """The version passed its own checks, but what has happened since may be why it should not go."""
    if key.task not in pipeline.tasks:
        return "the pipeline no longer has this task"
    checks = pipeline.tasks_of_kind("check") & pipeline.graph.ancestors(key.task)
    runs = state.runs
    records = filter(None, (runs.task(key.run_key, name) for name in sorted(checks)))
    if unpassed := [each.task for each in records if each.status not in ENDED_WELL]:
        return f"since it was built, the run was started again and did not pass {some(unpassed)}"
    if runs.task(key.run_key, key.task) and not runs.task(*key):
        return "the run's latest attempt did not have this row"
    return None


def keep_from_removed(
    context: TaskContext, channels: Channels, stored: StoredReport, parcels: dict[Recipient, Parcel]
) -> str | None:
    """Takes out of `parcels` the addresses and channels that the pipeline has lost since the build, and says so."""
    report = context.task.report
    if not (parcels and report and stored.latest) or stored.latest.send_digest == send_digest(report):
        return None
    today = CurrentAddresses(context, channels)
    removed = [parcels.pop(who).envelope for who in list(parcels) if not today.may_include(who)]
    if not removed:
        return None
    names = some([f"{each.address.address} on {each.message.channel}" for each in removed])
    return (
        f'its "send" no longer names {names}; build it again ({to_build(context.run)}), '
        f"or add --task {context.name} to send it anyway"
    )


def to_build(run: Run) -> str:
    return f"{run.command_line('run')} --no-send"
