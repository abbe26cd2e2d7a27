"""Marks a report task as succeeded once a later send has made the deliveries that it lacked."""

from msgspec.structs import replace

from milkrun.core import clock
from milkrun.core.run import ENDED_WELL, Run
from milkrun.state.deliveries import AWAITING_APPROVAL
from milkrun.state.reports import StoredReport
from milkrun.state.runs import TaskRecord
from milkrun.state.store import State

UNFINISHED = ("failed", "cancelled", "partial", "held")


def clear_failure(state: State, stored: StoredReport) -> None:
    """A task or row that had built its report, and lacked only these deliveries, has now succeeded."""
    deliveries = state.deliveries.of_report(stored.key)
    if any(each.status not in ("sent", "withheld") or each.follows_approval for each in deliveries):
        return
    record = state.runs.task(*stored.key)
    if record and record.status in UNFINISHED and _had_built(record, stored):
        state.runs.save_task(stored.key.run_key, _succeeded(record))
    elif record and record.status == "succeeded" and AWAITING_APPROVAL in record.headline:
        built = record.headline.partition(";")[0]
        state.runs.save_task(stored.key.run_key, replace(record, headline=f"{built}; sent once it was approved"))


def clear_failure_of_rows(state: State, run: Run, task: str) -> None:
    """A task with for_each has succeeded once all its rows have. One that was cut off never started some."""
    runs = state.runs
    record = runs.task(run.key, task)
    if record and (record.status == "failed" or record.awaits_approval) and record.ended_at:
        rows = runs.items(run.key, task)
        if rows and all(row.status in ENDED_WELL for row in rows):
            runs.save_task(run.key, _succeeded(record))


def _had_built(record: TaskRecord, stored: StoredReport) -> bool:
    """A task whose process died has left no details."""
    built_at = stored.latest and stored.latest.built_at
    # With `needs_send` it has failed so as to keep what an earlier attempt built.
    has_details = "report_files" in record.details or "needs_send" in record.details
    return has_details or bool(built_at and record.started_at and built_at >= record.started_at)


def _succeeded(record: TaskRecord) -> TaskRecord:
    headline = "the last deliveries were made from the stored files"
    headline = "sent once it was approved" if record.awaits_approval else headline
    return replace(record, status="succeeded", error=None, headline=headline, ended_at=record.ended_at or clock.now())
