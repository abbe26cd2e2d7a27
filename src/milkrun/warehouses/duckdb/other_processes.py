"""What the lock on a DuckDB file tells about the other processes that have it open."""

import os
import re
from pathlib import Path, PurePath
from typing import NamedTuple


class OtherProcess(NamedTuple):
    name: str
    only_reads: bool

    def __str__(self) -> str:
        return f"{self.name} is using" + (" read-only" if self.only_reads else "")


def process_in_the_way(error: Exception) -> OtherProcess | None:
    """None unless this is DuckDB's refusal to open a file that is locked."""
    text = str(error)
    if not any(sign in text for sign in ("Could not set lock", "used by another process")):
        return None
    # A process in another container has no name here.
    found = re.search(r"(?:is held|already open) in\s+(.+?) \(PID (\d+)\)", text)
    name = f"{PurePath(found[1]).name} (process {found[2]})" if found else "another process"
    return OtherProcess(name, "able to open this database in read-only mode" in text)


class ReadLock:
    """A second handle on the lock that DuckDB holds for this process, on a file that it has opened read-only.

    Closing any handle ends all of a process's locks on that file, so close this one only after DuckDB's.
    """

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDWR)

    def is_shared(self) -> bool:
        """Whether another process still has the file. A lock changes its kind without being let go."""
        import fcntl

        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return True
        fcntl.lockf(self._descriptor, fcntl.LOCK_SH)
        return False

    def close(self) -> None:
        os.close(self._descriptor)
