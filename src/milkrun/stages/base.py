"""What milkrun asks of a place where files live."""

import copy
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from milkrun.core.errors import MilkrunError
from milkrun.core.stop import Stop
from milkrun.stages.open_files import WritingProcess

LONGEST_LINK = timedelta(days=7)


class StageFile(NamedTuple):
    path: str
    size: int
    modified: float  # seconds since the epoch
    # Changes whenever the contents may have: an ETag, or the size and time of the last change.
    version: str
    # The same for the same bytes, however often they are uploaded. Empty where a listing has no such hash.
    checksum: str = ""


def modified_in(version: str) -> float | None:
    """The time in a version from a folder, an SFTP server or a Snowflake stage. Those of a bucket hold none."""
    if found := re.fullmatch(r"\d+:(\d+):\d+", version):
        seconds, nanoseconds = divmod(int(found[1]), 10**9)
        return seconds + nanoseconds * 1e-9  # As os.stat rounds it.
    found = re.fullmatch(r"(?:\d+:|.+-\d+-)(\d+(?:\.\d+)?)", version)
    return float(found[1]) if found else None


class Link(NamedTuple):
    url: str
    # It works at least until then, unless the key that signed it is revoked.
    expires: datetime


class MayHaveArrived(MilkrunError):
    """An upload failed after the other side had been given some of it."""


class Stage(ABC):
    """Paths are relative, with `/`. Every method raises MilkrunError, marked as retryable or not.

    Methods may be called from several threads at once.
    """

    # How many threads should fetch or put at once.
    parallel_transfers: int = 1
    # Whether a file can be seen while it is still being written, so that it needs to settle.
    writes_in_place: bool = True
    # Without a listing, a pattern names one file, which `stat` is asked for.
    can_list: bool = True
    # Whether its folders are of its own making, so that a pattern is compared with a file's name alone.
    makes_up_folders: bool = False
    _stop = Stop()
    _is_needed: Callable[[str], object] | None = None

    def stopped_by(self, stop: Stop) -> Self:
        """The same stage over the same connections, whose remote calls raise Stopped as soon as `stop` fires."""
        view = copy.copy(self)
        view._stop = stop
        return view

    def needing_only(self, is_needed: Callable[[str], object]) -> Self:
        """The same stage, whose listings pass over what they may not read unless it `is_needed`.

        That is given the path of a file, or of a subfolder with a `/` at its end.
        """
        view = copy.copy(self)
        view._is_needed = is_needed
        return view

    def _pass_over(self, error: OSError, *paths: str) -> None:
        """For a listing that may not read something. `paths` has both forms if it may be a file or a folder."""
        if self._is_needed is None or any(map(self._is_needed, paths)):
            raise MilkrunError(
                f"files may be missed, since {paths[0]} cannot be read ({error.strerror or error}); "
                "ask for access to it, or narrow the pattern so that it cannot match there"
            ) from error

    @abstractmethod
    def files(self, prefix: str = "") -> Iterator[StageFile]:
        """Every file whose path starts with `prefix`, at any depth."""

    @abstractmethod
    def stat(self, path: str) -> StageFile | None: ...

    def why_empty(self) -> str:
        """For a message, after a listing that gave nothing."""
        return "the folder is empty or missing"

    def name_of(self, path: str) -> str:
        """What the `_file` column and messages call the file."""
        return path

    def deleted_with(self, path: str) -> list[StageFile]:
        """The other files that `delete` takes away with this one."""
        return []

    def is_same_size(self, one: int, other: int) -> bool:
        """Whether both can be sizes of one file. A listing need not count bytes as `open` does."""
        return one == other

    def writers(self, paths: Collection[str]) -> dict[str, list[WritingProcess]]:
        """Those of the files that are open for writing, as far as the stage can tell."""
        return {}

    def can_fetch(self) -> bool:
        """False for a stage whose files only a warehouse can read."""
        return True

    def open(self, path: str) -> BinaryIO:
        """A copy, so that an error is raised here and not in the middle of the caller's reading."""
        import tempfile

        with tempfile.TemporaryDirectory() as scratch, self.fetch(path, Path(scratch)).open("rb") as fetched:
            detached = tempfile.TemporaryFile()  # noqa: SIM115
            shutil.copyfileobj(fetched, detached)
        detached.seek(0)
        return detached

    @abstractmethod
    def fetch(self, path: str, scratch: Path) -> Path:
        """A local file with these contents, to read only. It is copied into `scratch` if it must be."""

    @abstractmethod
    def put(self, source: Path, path: str) -> None:
        """The file appears whole or not at all. `source` may be moved."""

    def put_once(self, source: Path, path: str) -> None:
        """Like `put`, with no second try: somebody may take the file away as soon as it is there.

        An error that is neither retryable, Stopped nor MayHaveArrived means that nobody can have it.
        """
        self.put(source, path)

    @abstractmethod
    def delete(self, path: str) -> None:
        """A missing file is no error."""

    @abstractmethod
    def location(self, path: str = "") -> str:
        """Where the file is, for people."""

    def probe(self, *, must_exist: bool) -> str:
        """Tries the stage without changing it, and says what it found. `must_exist`: files are expected in it."""
        # With a prefix that nothing has, a listing is quick however full the stage is.
        list(self.files(".milkrun-doctor"))
        return f"listed {self.location()}; writing was not tried"

    def link(self, path: str, lifetime: float) -> Link | None:
        """A signed link for `lifetime` seconds, or for as long as the signer allows. None where there are no links."""
        return None

    def close(self) -> None:
        """Ends its connections."""
        return


def changed_while_read(name: str) -> MilkrunError:
    return MilkrunError(f"{name} changed while it was read; run again once it is complete", retryable=True)
