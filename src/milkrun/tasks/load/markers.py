"""The files that go with a data file: its `ready` marker and its control file."""

import re
from collections.abc import Iterable
from functools import cache

from milkrun.config.model.file_endings import companion_of
from milkrun.config.model.pipeline import Task
from milkrun.stages.base import Stage, StageFile

_PLACEHOLDER = re.compile(r"\{(?:name|stem)\}")


class Markers:
    def __init__(self, task: Task) -> None:
        files = task.load or task.wait
        self._ready = files.ready if files else None
        self._templates = [each for each in (self._ready, task.load and task.load.control_file) if each]
        # A template with no text of its own, such as {stem}, would fit every name.
        worded = (each for each in self._templates if _PLACEHOLDER.sub("", each))
        forms = ("[^/]+".join(map(re.escape, _PLACEHOLDER.split(each))) for each in worded)
        self._form = re.compile(f"(?:.*/)?(?:{'|'.join(forms)})")

    def paths(self, path: str) -> list[str]:
        return [companion_of(path, template) for template in self._templates]

    def among(self, paths: Iterable[str]) -> set[str]:
        """Those that are markers, even of a file that is not there."""
        if not self._templates:
            return set()
        listed = set(paths)
        of_others = {marker for path in listed for marker in self.paths(path) if marker != path}
        return {path for path in listed if path in of_others or self._form.fullmatch(path)}

    def lack(self, file: StageFile, found: Iterable[StageFile]) -> str:
        """What the file still waits for, if anything."""
        by_path = {marker.path: marker for marker in found}
        for template, path in zip(self._templates, self.paths(file.path), strict=True):
            if path not in by_path:
                return path
            # A control file may be sent first, and its totals tell whether it is this file's.
            if template == self._ready and by_path[path].modified < file.modified:
                return f"a new {path}, since that one is older than the file"
        return ""

    def left_behind(self, stage: Stage, purged: Iterable[str]) -> set[str]:
        """The markers of these files that no other file needs. One such as `_SUCCESS` serves a whole folder."""

        @cache
        def needed(folder: str) -> set[str]:
            # A marker lies beside its file, so no subfolder matters.
            beside = stage.needing_only(lambda path: "/" not in path.removeprefix(folder))
            paths = {file.path for file in beside.files(folder)}
            return {marker for path in paths - self.among(paths) for marker in self.paths(path)}

        return {each for path in purged for each in self.paths(path) if each not in needed(path[: path.rfind("/") + 1])}
