"""Notices runs, backfills and requests whose process died."""

from milkrun.state.actions import ActionOutcome
from milkrun.state.backfills import Backfill, BackfillStatus
from milkrun.state.runs import DIED
from milkrun.state.store import State


def close_dead_runs(state: State, pipeline: str) -> None:
    """Call while holding the pipeline's turn: then a run that is marked as running cannot be."""
    for run_key in state.deliveries.being_sent().get(pipeline, ()):  # By a run, or by `milkrun send`.
        state.deliveries.abandon(run_key, f"{DIED} during the hand-over")
        state.undelivered.add(run_key)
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


def end_backfill(state: State, job: Backfill, status: BackfillStatus, why: str = "") -> bool:
    """False if it has ended already. A failure leaves a notice on the page, unless a terminal has shown it."""
    with state.transaction():
        if is_news := state.backfills.end(job, status):
            is_unseen = status == "failed" and bool(why or not job.ticket)
            outcome: ActionOutcome = "failed" if is_unseen else "cancelled" if status == "cancelled" else "done"
            # When it is cancelled, a run may still be going.
            summary = f"the {job}, was cancelled" if status == "cancelled" else f"{job}: {job.progress}"
            state.actions.settle(job.number, outcome, "; ".join(filter(None, [summary, why])))
    return is_news


def worker_lock(environment: str, pipeline: str) -> str:
    """The scheduler holds it while it carries out a request of the pipeline."""
    return f"serve/{environment}/{pipeline}"


def close_dead_requests(state: State, environment: str) -> None:
    for pipeline in {action.pipeline for action in state.actions.started_requests()}:
        with state.locks.attempt(worker_lock(environment, pipeline)) as nobody_works_on_it:
            for action in state.actions.started_requests() if nobody_works_on_it else ():
                if action.pipeline == pipeline:
                    state.actions.settle(action.number, "failed", f"{DIED} meanwhile; see how far it got")
