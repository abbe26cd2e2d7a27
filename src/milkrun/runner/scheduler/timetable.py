"""Turns the times that have fallen due into queued requests, each exactly once."""

from collections import deque
from datetime import datetime
from itertools import takewhile

from milkrun.config.pipelines import Pipeline
from milkrun.runner import identity
from milkrun.runner.controls import record_missed
from milkrun.state.store import State

# After a longer outage of a fast schedule, the times before these are neither run nor listed.
MOST_TIMES_CAUGHT_UP = 10_000


def queue_due_times(state: State, pipeline: Pipeline, environment: str, now: datetime) -> datetime:
    """Returns when to call again. One transaction moves the mark and queues, so two schedulers never both do."""
    schedule, name = pipeline.schedule, pipeline.name
    assert schedule
    signature = identity.schedule_signature(pipeline)
    with state.transaction():
        until = state.schedules.followed_until(name, signature)
        due: deque[datetime] = deque(maxlen=MOST_TIMES_CAUGHT_UP)
        if until and "" not in state.suspensions.of(name):
            due.extend(takewhile(lambda at: at <= now, schedule.times_after(until)))
        until = max(until or now, now)  # A clock that is set back must not bring a time round again.
        state.schedules.follow(name, signature, until)
        for at in due:
            state.requests.add(name, "scheduled", at)
        if due and not pipeline.catches_up_on_all:
            _keep_only_the_latest(state, pipeline, environment)
    return schedule.next_after(until)


def _keep_only_the_latest(state: State, pipeline: Pipeline, environment: str) -> None:
    for request in [each for each in state.requests.waiting(pipeline.name) if each.kind == "scheduled"][:-1]:
        if not state.runs.get(identity.run_at(pipeline, environment, request.scheduled_at).key):
            record_missed(state, pipeline, environment, request, "a later time was due as well")
