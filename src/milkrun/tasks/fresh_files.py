"""Tells the files that have come for this run from those that other runs of its pipeline have used."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from milkrun.config.pipelines import pipeline_files
from milkrun.core import clock
from milkrun.stages.folder import FolderStage
from milkrun.state.waits import FileUse
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.arrivals import digest_of
from milkrun.tasks.load.decrypt import PlainDigests
from milkrun.tasks.load.discover import FileSelection, Source
from milkrun.tasks.load.ledger import LoadedFile


class Match(NamedTuple):
    """A file that fits a wait's pattern: in the stage, or loaded and gone."""

    path: str
    location: str
    version: str
    size: int
    arrived: datetime
    source: Source | None = None
    sha256: str = ""

    @classmethod
    def in_stage(cls, source: Source) -> "Match":
        file = source.file
        return cls(
            source.name, source.location, file.version, file.size, datetime.fromtimestamp(file.modified, UTC), source
        )

    @classmethod
    def gone(cls, path: str, file: LoadedFile) -> "Match":
        return cls(path, file.location, file.version, file.size, file.loaded_at, None, file.sha256)


class FreshFiles:
    """For one pattern of one wait. Call `among` at each look, and `record` once the wait is over."""

    def __init__(
        self, context: TaskContext, selection: FileSelection, count: int, loaded: Sequence[LoadedFile]
    ) -> None:
        self._context = context
        self._run = context.run
        self._selection = selection
        self._count = count
        self._state = context.resources.state
        self._v1 = self._state.waits.v1_wait(self._run.pipeline, context.name, context.item)
        # What a pipeline that no longer exists has loaded may be this one's, under its former name.
        others = {"", *pipeline_files(context.resources.environment.root)} - {self._run.pipeline}
        self._loaded = [file for file in loaded if file.pipeline not in others and selection.among([file.location])]
        self._digests: dict[tuple[str, str], str] = {}
        self._plain = PlainDigests(context)
        self._uses: dict[str, list[FileUse]] = {}
        self._own: set[str] = set()
        self._last_found: datetime | None = None

    def among(self, matches: Sequence[Match]) -> list[Match]:
        self._read_uses()
        if self._is_rerun():
            own = [match for match in matches if match.location in self._own]
            return own if len(own) >= self._count else list(matches)
        with self._plain:
            return [match for match in matches if self._is_fresh(match)]

    def record(self, matches: Sequence[Match], fresh: Sequence[Match]) -> None:
        with self._plain:
            self._record(matches, fresh)

    def _record(self, matches: Sequence[Match], fresh: Sequence[Match]) -> None:
        new = [match for match in matches if self._is_new(match)]
        # Files that are known already go first, so that a backfill leaves today's file to today's run.
        by_age = sorted(fresh, key=lambda match: (self._is_new(match), match.arrived, match.path))
        needed = set() if self._is_rerun() else set(by_age[: self._count])
        later = {place for place, uses in self._uses.items() if any(use.run_at > self._run.at for use in uses)}
        needed |= {match for match in new if match.location in self._own - later}  # Corrections of its own files.
        # The latest run uses all that has come. A run of an older date leaves what it does not need.
        spare = set(new) - needed if not later or not needed.isdisjoint(new) else set()
        now, run = clock.now(), self._run
        uses = [
            FileUse(
                run.key, run.at, each.location, each.version, each.size, self._cheap_digest(each), now, each in spare
            )
            for each in needed | spare
        ]
        self._state.waits.record(run.pipeline, uses)

    def _read_uses(self) -> None:
        found = [use for use in self._state.waits.uses(self._run.pipeline) if self._selection.among([use.location])]
        uses = [*found, *self._uses_by_loads(found)]
        trials = {at for at in {use.run_at for use in uses} if self._is_trial(at)}
        self._uses = defaultdict(list)
        for use in sorted(uses, key=lambda use: use.found_at):
            # A run that was started ahead of its time takes nothing from the runs before it.
            if use.run_at not in trials and use.run_at <= max(use.found_at, self._run.at):
                self._uses[use.location].append(use)
        kept = [use for uses in self._uses.values() for use in uses]
        self._own = {use.location for use in kept if self._is_own(use) and not use.spare}
        ends = [use.found_at for use in kept if not self._is_own(use)] + ([self._v1.ended_at] if self._v1 else [])
        self._last_found = max(ends, default=None)

    def _uses_by_loads(self, found: list[FileUse]) -> list[FileUse]:
        """A load may take a file that came after its wait had ended, or before waits kept a record."""
        known = {(use.location, use.version) for use in found}
        first = min((use.found_at for use in found), default=None)
        uses = []
        for file in self._loaded:
            if (file.location, file.version) in known:
                self._digests[file.location, file.version] = file.sha256
            elif not (
                # As in `record`: what an older run loads on its way is still there for the run that it came for.
                first
                and first < file.loaded_at
                and any(use.run_at > file.run_at and use.found_at < file.loaded_at for use in found)
            ):
                uses.append(
                    FileUse("", file.run_at, file.location, file.version, file.size, file.sha256, file.loaded_at)
                )
        return uses

    def _is_own(self, use: FileUse) -> bool:
        """Runs of one scheduled time share their files, whatever their params."""
        return use.run_at == self._run.at or use.run_key == self._run.key

    def _is_trial(self, at: datetime) -> bool:
        """With no schedule each start is a run of its own. One that failed, only previewed or had other params
        leaves its files to the next start on that day.
        """
        run, pipeline = self._run, self._context.pipeline
        if (pipeline and pipeline.schedule) or at == run.at or at.astimezone(run.zone).date() != run.date:
            return False
        return not any(
            other.status == "succeeded" and other.sends and other.overrides == run.overrides
            for other in self._state.runs.history(run.pipeline, at=at)
        )

    def _is_rerun(self) -> bool:
        return len(self._own) >= self._count or bool(self._v1 and self._run.at <= self._v1.run_at)

    def _is_fresh(self, match: Match) -> bool:
        uses = self._uses_of(match)
        return all(self._is_own(use) or self._may_take(match, use) for use in uses) if uses else self._is_new(match)

    def _may_take(self, match: Match, use: FileUse) -> bool:
        """When several runs are overdue, the first to start finds the files of all."""
        run = self._run
        if not use.spare or run.at > use.found_at:
            return False
        came_in_time = use.run_at < match.arrived <= run.at + timedelta(seconds=self._context.task.timeout or 0)
        # It may also be a second file of the earlier run, so a run that sends goes by when it came.
        return run.at < use.run_at or came_in_time or not self._context.options.send

    def _is_new(self, match: Match) -> bool:
        if self._uses_of(match):
            return False
        if match.source is None:
            return self._last_found is None or match.arrived > self._last_found
        if (v1 := self._v1) and match.location not in self._uses and match.arrived <= v1.ended_at:
            return match.path not in v1.files and v1.file_count <= len(v1.files)
        return True

    def _uses_of(self, match: Match) -> list[FileUse]:
        """Of these very contents, as far as can be told."""
        here = self._uses.get(match.location, [])
        version = match.version
        if here and all(use.version != version for use in here):
            last = here[-1]
            digest = last.sha256 or self._digests.get((last.location, last.version))
            # The same text need not be as long each time it is encrypted.
            if digest and (last.size == match.size or self._plain.has_keys) and digest == self._digest(match):
                version = last.version
        return [use for use in here if use.version == version]

    def _cheap_digest(self, match: Match) -> str:
        """No file is downloaded only to be remembered."""
        return self._digest(match) if match.source and isinstance(match.source.stage, FolderStage) else match.sha256

    def _digest(self, match: Match) -> str:
        key = (match.location, match.version)
        if match.source and key not in self._digests:
            with self._context.scratch() as scratch:
                path = match.source.stage.fetch(match.source.file.path, scratch)
                plain = self._plain.of(match.source, path)
                self._digests[key] = digest_of(match.source, path) if plain is None else plain
        return self._digests.get(key, match.sha256)
