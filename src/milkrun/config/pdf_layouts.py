"""The files of a user's layout. Typst sees only copies, so what is refused here it cannot read."""

import hashlib
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from milkrun.config.environment import every_environment
from milkrun.config.model.channels import OutboxSettings
from milkrun.config.model.warehouses import DuckDBSettings
from milkrun.config.project_files import project_file, read_project_file
from milkrun.core.errors import MilkrunError

FONTS = "fonts"
NO_PACKAGES = "a layout cannot use packages; copy the package's files into the project, and import them by their path"
_LARGEST = 50_000_000
_PACKAGE = re.compile(r'^(?!\s*//).*\b(?:import|include)[\s(]*"(@[\w-]+/[^"]*)"', re.MULTILINE)
_FILE_NAME = re.compile(r'"([^"\n]+\.\w{2,5})"')
_MILKRUNS_OWN = re.compile(r"(?:^|/)(?:\.|yyyy=)|\.eml$", re.IGNORECASE)


class LayoutFiles:
    def __init__(self, root: Path, layout: str) -> None:
        self._root = root.resolve()
        # As the layout itself would name it.
        self.main = project_file(root, layout, _LARGEST).relative_to(self._root).as_posix()
        self._read: dict[str, bytes] = {}
        if self.main == "milkrun.typ":
            raise MilkrunError("milkrun.typ is the file that a layout imports its data from; rename the layout")
        self.read(self.main)

    def read(self, name: str) -> bytes:
        """Once, so that a file which changes during a burst is the same for everybody."""
        if name not in self._read:
            path = project_file(self._root, name, _LARGEST)
            if _MILKRUNS_OWN.search(path.relative_to(self._root).as_posix()) or self._is_private(path):
                raise MilkrunError(
                    f'"{name}" is hidden, or stands among stored data or reports, which may be other recipients\'; '
                    "keep what a layout needs in another folder"
                )
            content = read_project_file(self._root, name, _LARGEST)
            if name.lower().endswith(".typ") and (found := _PACKAGE.search(content.decode(errors="replace"))):
                raise MilkrunError(f"{name} imports {found[1]}, but {NO_PACKAGES}")
            self._read.setdefault(name, content)
        return self._read[name]

    def digest(self) -> str:
        """Of the layout and of the files that it names outright."""
        digests, waiting = {}, [self.main]
        while waiting:
            if (name := waiting.pop()) not in digests:
                with suppress(MilkrunError):  # The text may be no file's name.
                    content = self.read(name)
                    digests[name] = hashlib.sha256(content).hexdigest()
                    named = _FILE_NAME.findall(content.decode(errors="replace")) if name.endswith(".typ") else ()
                    waiting += (posixpath.normpath(posixpath.join("/", name, "..", each))[1:] for each in named)
        return hashlib.sha256(str(sorted(digests.items())).encode()).hexdigest()

    def _is_private(self, path: Path) -> bool:
        return any(place.samefile(each) for each in (path, *path.parents) for place in self._private)

    @cached_property
    def _private(self) -> list[Path]:
        """A stage may be the whole project, and then its dated folders are all that can be told apart."""
        places = {path.resolve() for path in self._stored_data() if path.exists()}
        return [path for path in places if not self._root.is_relative_to(path)]

    def _stored_data(self) -> Iterator[Path]:
        for environment in every_environment(self._root):
            places = [stage.url for stage in environment.stages.values() if not stage.parts()[0]]
            places += (each.path for each in environment.channels.values() if isinstance(each, OutboxSettings))
            places += (each.path for each in environment.warehouses.values() if isinstance(each, DuckDBSettings))
            for place in places:
                with suppress(MilkrunError):  # A variable that is set only where that environment runs.
                    yield environment.path(place)
