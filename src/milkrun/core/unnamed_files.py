"""Scratch files that have no name on disk, so that nothing of them outlives the process, however it ends."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from weakref import WeakKeyDictionary

_folders: WeakKeyDictionary[BinaryIO, Path] = WeakKeyDictionary()
_lock = threading.Lock()
# It waits for a line, or for the end of its input, which also comes when milkrun is killed.
_DELETER = 'trap "" HUP INT TERM; read -r _; rm -rf -- "$1"'


def unnamed_file(folder: Path) -> BinaryIO:
    """On the disk of `folder`. It lasts until it is closed, by its user or by `close_unnamed_files`."""
    import tempfile

    folder.mkdir(parents=True, exist_ok=True)
    file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
    with _lock:
        _folders[file] = folder
    return file


@contextmanager
def self_deleting_folder() -> Iterator[Path]:
    """For a program that needs its files to have names. It is deleted afterwards, and also after a SIGKILL."""
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory(prefix="milkrun-") as folder:
        quiet: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        command = ["/bin/sh", "-c", _DELETER, "milkrun-cleaner", folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **quiet) as cleaner:
            try:
                yield Path(folder)
            finally:
                cleaner.communicate(b"\n")


def close_unnamed_files(under: Path) -> None:
    """In a process that lives on, a traceback could keep them open for long."""
    with _lock:
        for file in [file for file, folder in _folders.items() if folder.is_relative_to(under)]:
            del _folders[file]
            file.close()


def append(file: BinaryIO, data: Any) -> None:
    """An unbuffered file may take only a part at a time."""
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


class FilePart(io.RawIOBase):
    """Reads a range of a file as if it were all of it. Several may read one file at once."""

    def __init__(self, file: BinaryIO, start: int, size: int) -> None:
        self._file, self._start, self._size = file, start, size
        self._at = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (at := offset + (0, self._at, self._size)[whence]) < 0:
            raise OSError("cannot seek before the start of the file")
        self._at = at
        return at

    def readinto(self, buffer: Any) -> int:
        wanted = memoryview(buffer).cast("B")[: max(self._size - self._at, 0)]
        got = os.preadv(self._file.fileno(), [wanted], self._start + self._at)
        self._at += got
        return got
