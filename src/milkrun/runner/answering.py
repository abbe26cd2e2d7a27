"""Approving and rejecting, by command or on the approver's page."""

import re
from collections.abc import Collection
from datetime import tzinfo
from typing import Literal

import msgspec

from milkrun.core import clock
from milkrun.core.errors import UsageError, suggest
from milkrun.core.run import Run
from milkrun.core.text import count, some
from milkrun.delivery.answers import close_request, expire_if_due
from milkrun.runner.requests import RequestArguments
from milkrun.state.approvals import Approval
from milkrun.state.store import State

LONGEST_REASON = 1000

Answer = Literal["approved", "rejected"]


def checked_reason(reason: str) -> str:
    # Control characters, and bytes of another encoding, can be neither stored nor shown.
    words = re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", reason).split()
    if not 0 < len(reason := " ".join(words)) <= LONGEST_REASON:
        raise UsageError(f"a rejection needs a reason of 1 to {LONGEST_REASON:,} characters, which the owner is told")
    return reason


def record_answer(
    state: State, approval: Approval, answer: Answer, zone: tzinfo, person: str, reason: str = ""
) -> bool:
    """False if the request has had its answer, or is void or overdue."""
    with state.transaction(durable=True):
        if not close_request(state, expire_if_due(state, approval, zone, clock.now()), answer, zone, person, reason):
            return False
        kind = "approve" if answer == "approved" else "reject"
        number = state.actions.add(
            approval.pipeline, kind, person, "done", run_id=approval.run_id, target=str(approval.report)
        )
        state.actions.settle(number, "done", reason or count(approval.deliveries, "delivery", "deliveries"))
    return True


def queue_sending(state: State, approval: Approval) -> None:
    """For `milkrun serve`, of what has just been approved."""
    record = state.runs.get(approval.run_key)
    assert record
    number = state.actions.add(
        approval.pipeline, "resend", approval.decided_by, "queued", run_id=approval.run_id, target="approved"
    )
    asked = RequestArguments(approval.run_key, approval=approval.request)
    state.requests.add(approval.pipeline, "resend", record.scheduled_at, number, **msgspec.to_builtins(asked))


def requests_meant(state: State, run: Run, tasks: Collection[str], request: str | None) -> list[Approval]:
    """Those that are waiting, or else the latest of each report, so that the caller can say how they stand."""
    found = state.approvals.of_run(run.key)
    if not found:
        raise UsageError(
            f'nobody has been asked to approve a report of the run {run.id}; a report with "approve" asks when it '
            f"is to be sent, as by `{run.command_line('send')}`"
        )
    for name in set(tasks) - (known := {each.task for each in found}):
        raise UsageError(f'the run {run.id} has no request for approval of "{name}"; {suggest(name, known)}')
    found = [each for each in found if not tasks or each.task in tasks]
    if request is not None:
        if not (named := [each for each in found if each.request == request]):
            raise UsageError(f'the run {run.id} has no request "{request}"; see `milkrun approvals {run.pipeline}`')
        return named
    waiting = [each for each in found if each.status == "waiting"]
    if not tasks and len(names := sorted({each.task for each in waiting})) > 1:
        raise UsageError(
            f"several reports of the run {run.id} are waiting: {some(names)}; name those you mean, each after --task"
        )
    return waiting or list({each.report: each for each in found}.values())


def refusal(approval: Approval, run: Run) -> UsageError:
    """Why a request can have no answer."""
    if approval.status == "replaced":
        why = f"the request {approval.request} is void, since {approval.report} was built or asked about again"
        return UsageError(
            f"{why}; see `milkrun approvals {run.pipeline}`, and `{run.command_line('send')}` if none is waiting"
        )
    way_on = (
        "" if approval.status == "approved" else f"; for a new request, use `{run.command_line('send')} --ask-again`"
    )
    return UsageError(f"{approval.report} is {approval.in_words(run.zone)}{way_on}")
