"""Words an exception from a function, with the user's lines and without milkrun's."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path
from traceback import FrameSummary, StackSummary, TracebackException

from milkrun.core.errors import MilkrunError
from milkrun.tasks.python.imports import is_project_file
from milkrun.tasks.python.pipe import Failed

_MILKRUN = str(Path(__file__).parents[2]) + "/"


def failure_of(error: BaseException, function: str, root: str) -> Failed:
    """The message has the project's frames. Those of its libraries are printed, and so reach the log."""
    trace = TracebackException.from_exception(error)

    def is_users(frame: FrameSummary) -> bool:
        return is_project_file(frame.filename, root) and not frame.filename.startswith(_MILKRUN)

    def with_libraries(frames: StackSummary) -> list[FrameSummary]:
        called = dropwhile(lambda frame: not is_users(frame), frames) if any(map(is_users, frames)) else frames
        return [frame for frame in called if not frame.filename.startswith((_MILKRUN, "<frozen importlib"))]

    is_ours = isinstance(error, MilkrunError)
    if not is_ours:
        with suppress(OSError, ValueError):  # The function may have closed it.
            print(_formatted(trace, with_libraries, root), file=sys.__stderr__)
    lines = _formatted(trace, lambda frames: list(filter(is_users, frames)), root)
    place = next((f" at {each.filename}:{each.lineno}" for each in reversed(trace.stack)), "").replace(f"{root}/", "")
    if isinstance(error, MilkrunError):
        return Failed(f"{function}{place}: {error}", error.retryable)
    if isinstance(error, SystemExit):
        what = f"called sys.exit({'' if error.code is None else repr(error.code)}){place} before it had ended"
        return Failed(f"{function} {what}; return from it, or raise an exception", retryable=True)
    reason = str(trace).strip().partition("\n")[0]
    headline = f"{function} raised {type(error).__name__}{place}" + (f": {reason}" if reason else "")
    # Only the function knows why it failed, so `retries` is taken at its word, as for a command.
    return Failed(f"{headline}\n{lines}", retryable=True)


def _formatted(trace: TracebackException, keep: Callable[[StackSummary], list[FrameSummary]], root: str) -> str:
    """Drops the other frames from `trace` for good."""
    for each in _linked(trace):
        each.stack = StackSummary.from_list(keep(each.stack))
    return "".join(trace.format()).replace(f'File "{root}/', 'File "').rstrip()


def _linked(trace: TracebackException) -> Iterator[TracebackException]:
    waiting = [trace]
    while waiting:
        yield (each := waiting.pop())
        waiting += filter(None, [each.__cause__, each.__context__, *(each.exceptions or ())])
