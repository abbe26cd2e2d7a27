"""A run's place among the few that may work at once."""

import threading


class Slot:
    """Without a semaphore there is no limit. A run gives its place up while it only waits."""

    def __init__(self, places: threading.Semaphore | None = None) -> None:
        self._places = places
        self.is_held = False
        # The run could go on, and lacks only a place.
        self.is_wanted = False

    def try_to_take(self) -> bool:
        self.is_held = self.is_held or self._places is None or self._places.acquire(blocking=False)
        self.is_wanted = not self.is_held
        return self.is_held

    def give_up(self) -> None:
        if self.is_held and self._places:
            self._places.release()
        self.is_held = self.is_wanted = False
