"""Lets a cancel or a suspension reach work that is under way. It reads only the state, never the project's files."""

from milkrun.core.errors import Suspended
from milkrun.core.stop import CANCELLED, Stop
from milkrun.state.store import State


class ControlWatch:
    """A cancel or a suspension applies to all that was asked for before it.

    What a person asks for afterwards overrides the suspension of the pipeline, and that of a task which they name.
    """

    def __init__(self, state: State, pipeline: str, stop: Stop, since: int | None = None, backfill: str = "") -> None:
        """`since` is the number of the latest action when the work was asked for. By default that is now."""
        self._state = state
        self._pipeline = pipeline
        self._stop = stop
        self._backfill = backfill
        self.since = state.actions.last_number() if since is None else since

    def look_for_cancel(self) -> bool:
        is_cancelled = self._state.actions.has_cancel_after(self.since, self._pipeline, self._backfill)
        if is_cancelled:
            self._stop.request(CANCELLED)
        return is_cancelled

    def check_for_cancel(self) -> None:
        if self.look_for_cancel():
            self._stop.check()

    def check(self, task: str, *, is_named: bool) -> None:
        """Raises Stopped after a cancel, and Suspended if the task is held."""
        self.check_for_cancel()
        suspensions = self._state.suspensions.of(self._pipeline)
        for each in filter(None, map(suspensions.get, ("", task))):
            is_overridden = not each.came_after(self.since) and (is_named or not each.task)
            if not is_overridden:
                raise Suspended(f"because {each.task or self._pipeline} is suspended")
