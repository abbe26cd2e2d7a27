"""Waits for something that only one can have at a time, and says what is in the way."""

import time
from collections.abc import Callable

from milkrun.core.stop import Stop
from milkrun.core.waiting import Waiting

POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 0.5
# Tasks take turns all the time. A shorter wait for one is not worth a line in the log, or the run's place.
_MOMENT_SECONDS = 1.0


def wait_for_turn(
    try_to_take: Callable[[], Waiting | None],
    give_up: Callable[[], None],
    stop: Stop,
    waiting: Callable[[Waiting | None], None],
    pause: float = POLL_SECONDS,
) -> None:
    """Returns once `try_to_take`, which returns what is in its way, has succeeded. `give_up` undoes that."""
    while _had_to_say_so(try_to_take, stop, waiting, pause):
        # The run may now wait long for a place, and those who have the places may need the same thing.
        give_up()
        waiting(None)


def _had_to_say_so(
    try_to_take: Callable[[], Waiting | None], stop: Stop, waiting: Callable[[Waiting | None], None], pause: float
) -> bool:
    said, started = None, time.monotonic()
    while obstacle := try_to_take():
        waited, is_outside = time.monotonic() - started, obstacle.kind == "locked out"
        if obstacle != said and (is_outside or waited > _MOMENT_SECONDS):
            waiting(said := obstacle)
        stop.sleep(min(pause + waited / 2, _LONGEST_POLL_SECONDS) if is_outside else pause)
    return said is not None
