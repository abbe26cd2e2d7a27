"""Answers "did they get it?" across all runs."""

from milkrun.api.arguments import Day, as_date
from milkrun.state.deliveries import Delivery
from milkrun.state.delivery_history import DeliveryAttempt
from milkrun.state.delivery_search import require_status
from milkrun.state.store import State

_ALL = 10**9


class DeliveryFinder:
    def __init__(self, state: State) -> None:
        self._state = state

    def find(
        self,
        text: str,
        *,
        pipeline: str | None = None,
        date: Day | None = None,
        status: str | None = None,
        limit: int = 50,
    ) -> list[Delivery]:
        """By parts of the address, burst key, for_each row, task or pipeline. The latest first."""
        state = self._state
        if date is None:
            hits = state.delivery_search.find(text, pipeline=pipeline or "", status=status or "", limit=limit)
            return [hit.delivery for hit in hits]
        require_status(status or "")
        runs = state.runs.history(pipeline, on=as_date(date), limit=_ALL)
        of_day = (state.delivery_history.of_run(run.run_key) for run in runs)
        found = (each for of_run in of_day for each in of_run.standings(of_run.positions(text, status or "")[:limit]))
        return [each.delivery for each in found][:limit]

    def attempts(self, delivery: Delivery) -> list[DeliveryAttempt]:
        """The oldest first."""
        return self._state.delivery_history.attempts(delivery)
