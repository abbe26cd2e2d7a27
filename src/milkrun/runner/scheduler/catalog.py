"""The project's files, kept in memory and read again when they change."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from milkrun.config.environment import SETTINGS_FILE, Environment
from milkrun.config.pipelines import Pipeline, pipeline_files, read_pipeline
from milkrun.core.errors import MilkrunError, ProjectError

_Stamp = tuple[int, int, int]

# What broke a pipeline may be in no file, such as a failed read.
_SECONDS_UNTIL_BROKEN_IS_READ_AGAIN = 60


class ProjectFiles:
    def __init__(self, read_environment: Callable[[], Environment]) -> None:
        self._read_environment = read_environment
        self.environment = read_environment()
        # What is wrong with milkrun.yml now. Until it is fixed, the last good one applies.
        self.settings_problem = ""
        # Goes up whenever a pipeline or the settings may have changed.
        self.edition = 0
        self._settings_stamp = _stamp(self.environment.root / SETTINGS_FILE)
        self._stamps: dict[str, _Stamp] = {}
        self._files: dict[str, list[Path]] = {}
        # By pipeline: the further files that it depends on, as they were before it was last read, and when that was.
        self._dependencies: dict[str, dict[Path, _Stamp]] = {}
        self._read_at: dict[str, float] = {}
        self._pipelines: dict[str, Pipeline | ProjectError] = {}
        self._lock = threading.RLock()
        self.refresh()

    def pipelines(self) -> dict[str, Pipeline | ProjectError]:
        """Never changed in place, so any thread may keep it."""
        return self._pipelines

    def refresh(self) -> None:
        with self._lock:
            known = {} if self._settings_changed() else self._stamps
            stamps = _stamps_in(self.environment.root / "pipelines")
            changed = {Path(name).stem for name in stamps.keys() | known.keys() if stamps.get(name) != known.get(name)}
            if stamps != known or stamps != self._stamps:
                self._stamps, self._files = stamps, pipeline_files(self.environment.root)
                kept = {name: found for name, found in self._pipelines.items() if name not in changed}
                self._pipelines = {name: kept.get(name) or self._read(name) for name in self._files}
                self.edition += 1
            stamp, long_ago = cache(_stamp), time.monotonic() - _SECONDS_UNTIL_BROKEN_IS_READ_AGAIN
            for name, found in self._pipelines.items():
                is_stale = any(stamp(path) != before for path, before in self._dependencies[name].items())
                if is_stale or (isinstance(found, ProjectError) and self._read_at[name] < long_ago):
                    self.reread(name)

    def reread(self, name: str) -> Pipeline | None:
        """As its files are this moment. None if it is broken or gone."""
        with self._lock:
            if name not in self._files:
                return None
            before, found = self._pipelines[name], self._read(name)
            if _essence(before) != _essence(found):
                self._pipelines = {**self._pipelines, name: found}
                self.edition += 1
            return found if isinstance(found, Pipeline) else None

    def _read(self, name: str) -> Pipeline | ProjectError:
        stamps: dict[Path, _Stamp] = {}
        self._dependencies[name], self._read_at[name] = stamps, time.monotonic()

        def depends_on(path: Path) -> None:
            stamps.setdefault(path, _stamp(path))

        try:
            return read_pipeline(self.environment, self._files[name], depends_on=depends_on)
        except ProjectError as error:
            return error

    def _settings_changed(self) -> bool:
        stamp = _stamp(self.environment.root / SETTINGS_FILE)
        if stamp == self._settings_stamp:
            return False
        self._settings_stamp, self.edition = stamp, self.edition + 1
        try:
            edited = self._read_environment()
        except MilkrunError as error:
            self.settings_problem = str(error)
            return False
        if edited.state != self.environment.state:
            self.settings_problem = f'{SETTINGS_FILE}: "state" has changed; restart to use it'
            return False
        self.environment, self.settings_problem = edited, ""
        return True


def _essence(found: Pipeline | ProjectError) -> object:
    return found.problems if isinstance(found, ProjectError) else found.spec


def _stamp(file: Path | os.DirEntry[str]) -> _Stamp:
    with suppress(OSError, ValueError):  # A name with a NUL in it is a ValueError.
        status = file.stat()
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size
    return 0, 0, 0


def _stamps_in(folder: Path) -> dict[str, _Stamp]:
    with suppress(OSError), os.scandir(folder) as entries:
        return {entry.name: _stamp(entry) for entry in entries}
    return {}
