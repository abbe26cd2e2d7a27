"""Keeps the list of undelivered runs true."""

from milkrun.config.pipelines import Pipeline
from milkrun.state.store import State


def sending_reports(pipeline: Pipeline) -> set[str]:
    return {name for name, task in pipeline.tasks.items() if task.report and task.report.send}


def track_delivery(state: State, pipeline: Pipeline, run_key: str, *, is_due: bool) -> None:
    """Call when a run's tasks or deliveries have changed. `is_due`: it was meant to send its reports just now."""
    if _has_delivered(state, pipeline, run_key):
        state.undelivered.remove(run_key)
    elif is_due or _was_tried(state, run_key):
        state.undelivered.add(run_key)


def _was_tried(state: State, run_key: str) -> bool:
    """As by a resend or a correction that did not get through."""
    record = state.runs.get(run_key)
    is_dismissed = record and record.undelivered == "dismissed"
    return not is_dismissed and bool(state.undelivered.unsent_deliveries(run_key, "pending", "failed", "unknown"))


def _has_delivered(state: State, pipeline: Pipeline, run_key: str) -> bool:
    """A later attempt that fails takes nothing away from those who have the report."""
    if not (reports := sending_reports(pipeline)):
        return True
    record = state.runs.get(run_key)
    tasks = state.runs.tasks(run_key)
    skipped = {each.task for each in tasks if each.status == "skipped"}
    # A report is not due while the time for its approval runs, nor are those after it.
    asking = {each.task for each in tasks if each.awaits_approval} & reports
    reports -= asking | pipeline.graph.descendants(*asking)
    is_built = (record and record.status == "succeeded") or reports <= {*state.runs.successes(run_key), *skipped}
    return bool(is_built) and not state.undelivered.unsent_deliveries(run_key)
