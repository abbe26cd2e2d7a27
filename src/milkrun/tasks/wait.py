"""The wait task."""

from collections.abc import Callable, Iterator
from datetime import timedelta

from milkrun.config.model.wait import Files, Wait
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.core.text import count, shorten, some
from milkrun.core.units import Duration
from milkrun.core.waiting import Waiting
from milkrun.tasks.context import TaskContext, TaskResult
from milkrun.tasks.fresh_files import FreshFiles, Match
from milkrun.tasks.load.discover import FileSelection, Source, is_dated
from milkrun.tasks.load.ledger import LoadedFile, loaded_files
from milkrun.tasks.load.readiness import lacking, settled
from milkrun.tasks.load.task import MOST_LISTED
from milkrun.tasks.pauses import pausing

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30.0


def run_wait(context: TaskContext) -> TaskResult:
    spec = context.task.wait
    assert spec
    with pausing(context) as paused:
        return _wait_for_files(paused, spec) if spec.sql is None else _wait_for_query(paused, spec, spec.sql)


def _wait_for_files(context: TaskContext, spec: Wait) -> TaskResult:
    ledgers = _Ledgers(context)
    patterns = [_AwaitedFiles(context, spec, files, ledgers) for files in spec.file_sets()]
    unmet = patterns

    def missing() -> str:
        return f"{' and '.join(pattern.missing() for pattern in unmet)} in {spec.stage}"

    for _ in _looks(context, spec, missing):
        unmet = [pattern for pattern in patterns if not pattern.look()]
        if not unmet:
            for pattern in patterns:
                pattern.record()
            paths = sorted({match.path for pattern in patterns for match in pattern.counted})
            details = {"files": paths[:MOST_LISTED], "file_count": len(paths)}
            left = [f"not counted: {lacking(pattern.unmarked)}" for pattern in patterns if pattern.unmarked]
            return TaskResult(f"found {some(paths, 3)}", details, left)
    if len(unmet) == 1 and not (unmet[0].matches or unmet[0].unmarked):
        return unmet[0].selection.missing(_how_late(context))
    return _give_up(spec, "; ".join(pattern.shortfall() for pattern in unmet))


class _Ledgers:
    """Each is read once, and only if it is needed, so that the warehouse is free during the wait."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._files: dict[str, list[LoadedFile]] = {}

    def of_own_loads(self) -> list[LoadedFile]:
        tasks = self._context.pipeline.tasks.values() if self._context.pipeline else ()
        return self._read({task.warehouse or "default" for task in tasks if task.load and task.load.reads_files})

    def of_any_load(self) -> list[LoadedFile]:
        return self._read({*self._files, self._context.task.warehouse or "default"})

    def _read(self, warehouses: set[str]) -> list[LoadedFile]:
        for name in warehouses - set(self._files):
            with self._context.warehouse(name, only_reads=True) as warehouse:
                self._files[name] = loaded_files(warehouse)
        return sorted((file for name in warehouses for file in self._files[name]), key=lambda file: file.loaded_at)


class _AwaitedFiles:
    def __init__(self, context: TaskContext, spec: Wait, files: Files, ledgers: _Ledgers) -> None:
        self._context, self._spec, self._ledgers = context, spec, ledgers
        self.selection = FileSelection(context, files)
        is_fresh = not is_dated(context, str(files.pattern or files.regex)) if spec.fresh is None else spec.fresh
        self._fresh = FreshFiles(context, self.selection, spec.count, ledgers.of_own_loads()) if is_fresh else None
        self.matches: list[Match] = []
        self.counted: list[Match] = []
        self.unmarked: list[Source] = []

    def look(self) -> bool:
        """Whether enough files are there."""
        sources = settled(self._context, self._spec.settle, self.selection.sources)
        self.unmarked = [source for source in sources if source.lacks]
        if self.unmarked:  # A file that is loaded as it stands needs no marker.
            loaded = {(file.location, file.version) for file in self._ledgers.of_own_loads()}
            self.unmarked = [each for each in self.unmarked if (each.location, each.file.version) not in loaded]
        unmarked = {source.location for source in self.unmarked}
        present = [Match.in_stage(source) for source in sources if source.location not in unmarked]
        return self._suffices(present) or self._suffices([*present, *self._gone({each.location for each in sources})])

    def record(self) -> None:
        if self._fresh:
            self._fresh.record(self.matches, self.counted)

    def missing(self) -> str:
        number = self._spec.count - len(self.counted)
        files = "more file" if self.counted else "new file" if self.matches else "file"
        is_plain = number == 1 and not self.matches
        what = self.selection.text if is_plain else f"{count(number, files)} like {self.selection.text}"
        return f"{what} ({lacking(self.unmarked)})" if self.unmarked else what

    def shortfall(self) -> str:
        place = self._context.stage(str(self._spec.stage)).location()
        used = sorted({match.path for match in self.matches} - {match.path for match in self.counted}, reverse=True)
        files = "ready file" if self.unmarked else "new file" if used else "file"
        found = f"only {len(self.counted):,} of {count(self._spec.count, files)}" if self.counted else f"no {files}"
        verb = "match" if len(self.counted) > 1 else "matches"
        message = f'{found} in {place} {verb} "{self.selection.text}"{_how_late(self._context)}'
        if self.unmarked:
            message += f", since {lacking(self.unmarked)}"
        elif used:
            message += f' (another run has used {some(used, 3)}); to accept such a file, add "fresh: false"'
        return message

    def _suffices(self, matches: list[Match]) -> bool:
        self.matches, self.counted = matches, self._fresh.among(matches) if self._fresh else matches
        return len(self.counted) >= self._spec.count

    def _gone(self, present: set[str]) -> list[Match]:
        """A file that was loaded counts even after it has left the stage."""
        latest = {file.location: file for file in self._ledgers.of_any_load() if file.location not in present}
        return [Match.gone(path, file) for place, file in latest.items() for path in self.selection.among([place])]


def _wait_for_query(context: TaskContext, spec: Wait, sql: str) -> TaskResult:
    condition = f'"{shorten(" ".join(sql.split()), 120)}"'
    for _ in _looks(context, spec, lambda: f"{condition} to be true"):
        with context.warehouse(only_reads=True) as warehouse:
            if context.is_true(sql, warehouse):
                return TaskResult("the condition is true")
    return _give_up(spec, f"the condition {condition} is not true{_how_late(context)}")


def _give_up(spec: Wait, message: str) -> TaskResult:
    if spec.if_missing == "skip":
        return TaskResult(message, skipped=True)
    raise MilkrunError(message)


def _looks(context: TaskContext, spec: Wait, awaited: Callable[[], str]) -> Iterator[None]:
    """Yields at once, then after each pause, and a last time when the timeout has passed."""
    pause = spec.interval or _FIRST_PAUSE
    while True:
        yield
        left = (context.task.timeout or 0) - (clock.now() - context.run.at).total_seconds()
        if not context.task.timeout or left <= 0:
            return
        context.waiting(Waiting("waiting", awaited(), context.run.at + timedelta(seconds=context.task.timeout)))
        context.progress(f"waiting up to {Duration(left)} more for {awaited()}")
        context.resources.release_idle()
        context.stop.sleep(min(pause, left))
        pause = spec.interval or min(pause * 1.5, _LONGEST_PAUSE)


def _how_late(context: TaskContext) -> str:
    return f", {context.task.timeout} after the scheduled time" if context.task.timeout else ""
