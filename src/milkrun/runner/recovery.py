"""Notices runs and backfills whose process died."""

from milkrun.state.actions import ActionOutcome
from milkrun.state.backfills import Backfill, BackfillStatus
from milkrun.state.runs import DIED
from milkrun.state.store import State


def close_dead_runs(state: State, pipeline: str) -> None:
    """Call while holding the pipeline's turn: then a run that is marked as running cannot be."""
    for run_key in state.deliveries.being_sent().get(pipeline, ()):  # By a run, or by `milkrun send`.
        state.deliveries.abandon(run_key, f"{DIED} during the hand-over")
    for record in state.runs.running():
        if record.pipeline == pipeline:
            state.runs.mark_died(record.run_key)


def close_all_dead_runs(state: State) -> None:
    for pipeline in {record.pipeline for record in state.runs.running()} | set(state.deliveries.being_sent()):
        with state.queue.if_free(pipeline) as nobody_is_running_it:
            if nobody_is_running_it:
                close_dead_runs(state, pipeline)
    for job in state.backfills.running():
        if job.ticket and _is_free(state, job.ticket):
            end_backfill(state, job, "failed", f"{DIED}; the same command goes on from there")
            state.locks.forget(job.ticket)


def _is_free(state: State, lock: str) -> bool:
    with state.locks.attempt(lock) as taken:
        return taken


def end_backfill(state: State, job: Backfill, status: BackfillStatus, why: str = "") -> None:
    """Unless it has ended already. One that could not get through its range leaves a notice on the page."""
    with state.transaction():
        if state.backfills.end(job, status):
            outcome: ActionOutcome = "failed" if why else "cancelled" if status == "cancelled" else "done"
            state.actions.settle(job.number, outcome, "; ".join(filter(None, [f"{job}: {job.progress}", why])))
