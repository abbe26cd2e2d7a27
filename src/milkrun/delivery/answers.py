"""What the answer to a request for approval, or the lack of one, does to the record of its deliveries and its run."""

from collections.abc import Iterable
from datetime import datetime, tzinfo

from msgspec.structs import replace

from milkrun.core import clock
from milkrun.state.approvals import Approval, ApprovalItem, ApprovalStatus
from milkrun.state.deliveries import AFTER_APPROVAL, HANDED_OVER, NOT_APPROVED, Due
from milkrun.state.reports import ReportKey
from milkrun.state.store import State


def close_request(
    state: State, approval: Approval, status: ApprovalStatus, zone: tzinfo, by: str = "", reason: str = ""
) -> bool:
    """False if it was no longer waiting."""
    now = clock.now()
    with state.transaction(durable=True):
        if not state.approvals.close(approval, status, now, by, reason):
            return False
        if mark_deliveries(state, approval, state.approvals.items(approval), zone):
            state.undelivered.add(approval.run_key)
            if status != "approved":
                fail_report(state, approval.report, f"is {approval.in_words(zone)}")
        if status != "approved":
            state.approvals.tell_owner_at(approval, now)
    return True


def expire_if_due(state: State, approval: Approval, zone: tzinfo, now: datetime) -> Approval:
    """Returns it as it stands afterwards."""
    if approval.is_overdue(now):
        close_request(state, approval, "expired", zone)
        return state.approvals.get(approval.request) or approval
    return approval


def mark_deliveries(state: State, approval: Approval, items: Iterable[ApprovalItem], zone: tzinfo) -> int:
    """Makes them say how their request stands. Returns how many do.

    Whoever has an earlier version keeps that record until the next is approved.
    """
    is_approved = approval.status == "approved"
    detail = AFTER_APPROVAL if is_approved else approval.in_words(zone)
    before = {each.recipient: each for each in state.deliveries.of_report(approval.report)}
    due = {
        item.recipient: Due(item.address, item.version, "withheld", detail)
        for item in items
        if is_approved or item.recipient not in before or before[item.recipient].status not in HANDED_OVER
    }
    changed = {who: each for who, each in due.items() if who not in before or before[who].detail != detail}
    state.deliveries.set_due(approval.report, changed)
    return len(due)


def fail_for_refusals(state: State, run_key: str, zone: tzinfo) -> bool:
    """For those that came while the attempt that has just ended was busy with other tasks. False if there are none."""
    if not (latest := {each.report: each for each in state.approvals.of_run(run_key)}):
        return False
    run, refused = state.runs.get(run_key), []
    for report, approval in latest.items():
        is_recent = run and approval.decided_at and approval.decided_at >= run.started_at
        if is_recent and any(each.detail.startswith(NOT_APPROVED) for each in state.deliveries.of_report(report)):
            refused.append(fail_report(state, report, f"is {approval.in_words(zone)}"))
    return any(refused)


def fail_report(state: State, report: ReportKey, predicate: str) -> bool:
    """Fails its task and its run, unless that is under way. `predicate` follows the report's name."""
    runs = state.runs
    if not (run := runs.get(report.run_key)) or run.status == "running":
        return False
    for item in dict.fromkeys([report.item, ""]):
        if (record := runs.task(run.run_key, report.task, item)) and record.status in ("succeeded", "held"):
            error = f"{'it' if item == report.item else report.item} {predicate}"
            runs.save_task(run.run_key, replace(record, status="failed", headline="", error=error))
    if run.status != "failed":
        runs.fail_afterwards(run.run_key, f"{report} {predicate.splitlines()[0]}")
    return True
