"""Tells when a file is complete: it is still, nobody has it open for writing, and its markers are there."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta

from milkrun.core import clock
from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.stop import CANCELLED
from milkrun.core.text import some
from milkrun.core.units import Duration
from milkrun.core.waiting import Waiting
from milkrun.stages.base import Stage
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.discover import Source
from milkrun.tasks.pauses import pausing

_PATIENCE = Duration(1800)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0


def writers(context: TaskContext, sources: Iterable[Source]) -> dict[str, str]:
    """By location: who has the file, or one of its markers, open for writing."""
    by_stage: dict[Stage, list[tuple[str, str]]] = defaultdict(list)
    for source in sources:
        by_stage[source.stage] += [(source.location, file.path) for file in (source.file, *source.markers)]
    # A Python program that loads its own temporary file would wait for itself.
    caller = None if context.pipeline else os.getpid()
    found = {}
    for stage, files in by_stage.items():
        processes = stage.writers({path for _, path in files})
        for location, path in files:
            if others := [str(each) for each in processes.get(path, ()) if each.pid != caller]:
                found[location] = some(others, 3)
    return found


def lacking(sources: Sequence[Source]) -> str:
    return some([f"{source.name} lacks {source.lacks}" for source in sources], 3)


def settled(
    context: TaskContext,
    settle: Duration,
    look: Callable[[], list[Source]],
    is_loaded: Callable[[Source], bool] = lambda _: False,
    *,
    awaits_markers: bool = False,
) -> list[Source]:
    """The files that were there at first, once each is still and closed. Leaving one out would hide it from the run.

    Unless it awaits markers, some may still lack theirs. A file that is loaded as it stands needs none.
    """

    def listed() -> list[Source]:
        return [each._replace(lacks="") if each.lacks and is_loaded(each) else each for each in look()]

    sources, started, pause = listed(), time.monotonic(), _FIRST_PAUSE
    awaited = {source.location for source in sources}
    held: dict[str, str] = {}
    # A server's clock may be ahead of ours, so having watched a file for long enough counts too.
    watched_since: dict[tuple[str, str], float] = {}

    def time_left(source: Source) -> float:
        watched = time.monotonic() - watched_since.setdefault((source.location, source.file.version), time.monotonic())
        return settle - max(time.time() - source.file.modified, watched) if source.stage.writes_in_place else 0

    def is_complete(source: Source) -> bool:
        return time_left(source) <= 0 and source.location not in held and not (awaits_markers and source.lacks)

    def unsettled() -> list[Source]:
        nonlocal held
        held = writers(context, (source for source in sources if not is_loaded(source)))
        return [source for source in sources if source.location in awaited and not is_complete(source)]

    def look_again() -> None:
        nonlocal sources, awaited
        sources = listed()
        # One that has vanished may have been renamed on completion, so its successor is awaited instead.
        if not awaited <= (present := {source.location for source in sources}):
            awaited = present

    files, patience = context.task.load or context.task.wait, timedelta(seconds=max(_PATIENCE, 2 * settle))
    place = f" in {files.stage}" if files and files.stage else ""
    until = None if context.task.load and context.task.timeout else clock.now() + patience
    while unsettled():
        with pausing(context) as paused:
            while fresh := unsettled():
                names = some([source.name for source in fresh], 3)
                what, problem = f"{names}{place} to be still for {settle}", f"{names} kept changing"
                if first := next((source for source in fresh if source.location in held), None):
                    what = f"{held[first.location]} to finish writing {first.name}{place}"
                    problem = f"{held[first.location]} kept {first.name} open for writing"
                elif awaits_markers and (unmarked := [source for source in fresh if source.lacks]):
                    what = f"markers{place}: {lacking(unmarked)}"
                if until and time.monotonic() - started > patience.total_seconds():
                    raise MilkrunError(f"{problem} for {_PATIENCE}; run again once it is complete", retryable=True)
                paused.waiting(Waiting("waiting", what, until))
                context.resources.release_idle()
                left = max(map(time_left, fresh))
                try:
                    context.stop.sleep(left if left > 0 else pause)
                except Stopped as stop:
                    if context.stop.reason == CANCELLED:
                        raise
                    raise Stopped(f"{stop}, waiting for {what}") from None
                pause = min(pause * 1.5, _LONGEST_PAUSE)
                look_again()
        look_again()  # The run may have waited long for its place.
    return list(filter(is_complete, sources))
