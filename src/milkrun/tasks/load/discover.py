"""Finds the files that a wait or a load means."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from milkrun.config.model.inboxes import download_problem, split_query, with_values_encoded
from milkrun.config.model.wait import Files
from milkrun.core.errors import MilkrunError, UsageError
from milkrun.core.paths import stage_path
from milkrun.core.period import Period
from milkrun.core.text import some
from milkrun.core.variables import VARIABLE
from milkrun.stages.base import Stage, StageFile
from milkrun.stages.folder import FolderStage
from milkrun.tasks.context import TaskContext, TaskResult
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.markers import Markers
from milkrun.tasks.load.patterns import fits, regex_reaches

# That much earlier, the year, quarter, month, day, weekday and time are all different.
_LONG_AGO = timedelta(days=500, hours=1, minutes=1, seconds=1)


class Source(NamedTuple):
    stage: Stage
    file: StageFile
    # What the `_file` column and messages call it.
    name: str
    # Its identity: the same through whichever stage it is reached.
    location: str
    # Its marker and its control file, as far as they are there.
    markers: tuple[StageFile, ...] = ()
    # The one that it still waits for, in words.
    lacks: str = ""

    def with_markers(self, markers: Markers, find: Callable[[str], StageFile | None]) -> "Source":
        if not (paths := markers.paths(self.file.path)):
            return self
        found = tuple(filter(None, map(find, paths)))
        return self._replace(markers=found, lacks=markers.lack(self.file, found))

    def is_unchanged(self) -> bool:
        now = self.stage.stat(self.file.path)
        return now is not None and now.version == self.file.version


class FileSelection:
    """The files that `stage` with `pattern` or `regex` names in this run."""

    def __init__(self, context: TaskContext, files: Files) -> None:
        self._stage = context.stage(str(files.stage))
        self._folder = _folder_location(self._stage.location(), context.resources.environment.root)
        self._if_missing = files.if_missing
        self._markers = Markers(context.task)
        self._prefix = ""
        # A name that serves every run is missing when the server no longer has it, though it was loaded before.
        self._must_stay = self._has_gone = False
        self._matches: Callable[[str], object]
        self._reaches: Callable[[str], bool]
        if not self._stage.can_list:
            pattern = files.pattern and context.render(with_values_encoded(files.pattern))
            if problem := download_problem(pattern, ignore_case=files.ignore_case):
                raise MilkrunError(f'"{pattern or files.regex}": {problem[1]}')
            name, query = split_query(str(pattern))
            self.text = stage_path(name) + (query and f"?{query}")
            self._matches = self.text.__eq__
            self._must_stay = bool(context.task.load) and not is_dated(context, str(files.pattern))
        elif files.regex is not None:
            self.text = context.render(files.regex)
            try:
                regex = re.compile(self.text, re.IGNORECASE if files.ignore_case else 0)
            except re.error as error:
                raise MilkrunError(f'"{self.text}" is not a regular expression: {error}') from error
            self._matches, self._reaches = regex.fullmatch, partial(regex_reaches, regex)
        else:
            self.text = stage_path(context.render(str(files.pattern)))
            # Windows and mainframes write DATA.CSV, and a file must not be passed over for that.
            fold = str.lower if files.ignore_case else with_small_ending
            patterns = fold(self.text).split("/")
            self._matches = lambda path: fits(fold(path).split("/"), patterns)
            self._reaches = lambda folder: fits(fold(folder).split("/")[:-1], patterns, is_folder=True)
            self._prefix = re.split(r"[*?[]|[^\W\d_]" if files.ignore_case else r"[*?[]|\.[^/]*$", self.text)[0]
        if self._stage.makes_up_folders:
            matches_name, self._prefix = self._matches, ""
            self._matches = lambda path: matches_name(path.rpartition("/")[2])

    def _is_needed(self, path: str) -> object:
        return self._reaches(path) if path.endswith("/") else self._matches(path)

    def sources(self) -> list[Source]:
        if not self._stage.can_list:
            return self._named_source()
        listed = {file.path: file for file in self._stage.needing_only(self._is_needed).files(self._prefix)}
        markers = self._markers.among(listed)

        @cache
        def find(path: str) -> StageFile | None:
            return listed.get(path) if path.startswith(self._prefix) else self._stage.stat(path)

        found = sorted(file for path, file in listed.items() if self._matches(path) and path not in markers)
        sources = (Source(self._stage, file, file.path, self._folder + file.path) for file in found)
        return [source.with_markers(self._markers, find) for source in sources]

    def _named_source(self) -> list[Source]:
        stage, path = self._stage, self.text
        file = stage.stat(path)
        self._has_gone = self._must_stay and not file
        if not file:
            return []
        source = Source(stage, file, stage.name_of(path), self._folder + path).with_markers(self._markers, stage.stat)
        # It was downloaded before its marker was seen, perhaps while it was still being written.
        if source.markers and not source.lacks and not source.is_unchanged():
            return [source._replace(lacks=f"a new {source.markers[0].path}, since it is still changing")]
        return [source]

    def among(self, locations: Iterable[str]) -> list[str]:
        """The paths of the matching files, whether or not they are still in the stage."""
        if self._has_gone:
            return []
        paths = (place.removeprefix(self._folder) for place in locations if _is_inside(place, self._folder))
        return sorted(filter(self._matches, paths))

    def missing(self, when: str = "") -> TaskResult:
        """Fails, unless something else was asked for."""
        message = f'no file in {self._stage.location()} matches "{self.text}"{when}'
        if self._if_missing != "fail":
            return TaskResult(message, {"rows": 0, "files": []}, skipped=self._if_missing == "skip")
        stage = self._stage.needing_only(lambda _: False)
        nearby = sorted(file.path for file in stage.files(self._prefix[: self._prefix.rfind("/") + 1]))
        seen = f"it holds {some(nearby[::-1], 3)}" if nearby else stage.why_empty()
        raise refusal(f"{message} ({seen})", [Advice("if the file is optional", {"if_missing": "skip"})])


def is_dated(context: TaskContext, template: str) -> bool:
    """Whether a run of another time would look for other names."""
    run, days = context.run, timedelta(days=_LONG_AGO.days)
    other = run._replace(at=run.at - _LONG_AGO, period=Period(run.period.start - days, run.period.end - days))
    try:
        return replace(context, run=other).render(template) != context.render(template)
    except MilkrunError:  # It can be filled in for one time and not for another.
        return True


def local_sources(context: TaskContext, paths: Sequence[Path]) -> list[Source]:
    """A file inside one of the project's folder stages gets the name that it has there."""
    environment = context.resources.environment
    folders = stage_folders(context)
    sources, markers = {}, Markers(context.task)
    stage_of = cache(lambda folder: FolderStage(folder, environment.root))
    for path in paths:
        stage = stage_of(path.absolute().parent)
        if not (file := stage.stat(path.name)):
            raise UsageError(f'there is no file "{path}"')
        location = _folder_location(stage.location(), environment.root) + path.name
        names = [location.removeprefix(folder) for folder in folders if _is_inside(location, folder)]
        source = Source(stage, file, min(names, key=len, default=location), location)
        sources[location] = source.with_markers(markers, stage.stat)
    if not (data := sorted(sources.keys() - markers.among(sources))):
        raise UsageError("these are only markers or control files; name the files that they go with")
    return [sources[location] for location in data]


def stage_folders(context: TaskContext) -> list[str]:
    environment = context.resources.environment
    return [
        _folder_location(str(environment.path(stage.url)), environment.root)
        for stage in environment.stages.values()
        if not stage.parts()[0] and not VARIABLE.search(stage.url)
    ]


def _folder_location(shown: str, root: Path) -> str:
    """Ends in `/`. Inside the project it is relative, so that the project can be moved."""
    if "://" in shown or shown.startswith("@"):
        return shown.rstrip("/") + "/"
    folder, root = (root / shown).resolve(), root.resolve()
    if folder.is_relative_to(root):
        return "".join(f"{part}/" for part in folder.relative_to(root).parts)
    return folder.as_posix().rstrip("/") + "/"


def _is_inside(location: str, folder: str) -> bool:
    return location.startswith(folder) if folder else not re.match(r"[/@]|\w+:/", location)


def with_small_ending(path: str) -> str:
    return re.sub(
        r"(?:\.[A-Za-z][A-Za-z0-9]{1,6}){1,2}(?i:\.gpg|\.pgp|\.asc)?$", lambda ending: ending[0].lower(), path
    )
