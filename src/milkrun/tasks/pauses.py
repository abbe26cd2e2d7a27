"""For a task that pauses again and again: tells its run only when what it waits for changes."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from milkrun.core.errors import Stopped
from milkrun.core.waiting import Waiting
from milkrun.tasks.context import TaskContext


@contextmanager
def pausing(context: TaskContext) -> Iterator[TaskContext]:
    """The context's `waiting` passes on only what differs from its last call. The wait ends with the block."""
    last: Waiting | None = None

    def tell(waiting: Waiting | None) -> None:
        nonlocal last
        if waiting != last:
            last = waiting
            context.waiting(waiting)

    try:
        yield replace(context, waiting=tell)
    except Exception as error:
        if not isinstance(error, Stopped):  # A task that was stopped must not wait for a place, only to end.
            tell(None)
        raise
    tell(None)
