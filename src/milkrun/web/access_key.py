"""The key that signs sessions and sign-in addresses. Whoever can read its file is the page's owner."""

import os
from contextlib import suppress
from pathlib import Path

from milkrun.core.key_file import KEY_BYTES, create_key_file


def key_file(work_folder: Path) -> Path:
    return work_folder / "access.key"


def provide_key(work_folder: Path) -> str:
    """Leaves a key that only this account can read, or none at all. Returns what the log should say, if anything."""
    file = key_file(work_folder)
    try:
        # Another account may hold a copy already, so a change of mode would not be enough.
        if flaw := _flaw(file):
            file.unlink()
        if not file.exists():
            create_key_file(file)
        if _flaw(file):
            file.unlink()
            return f"{work_folder} is on a file system that keeps no file private, so only tokens can sign in"
    except OSError as error:
        return f"cannot write {file} ({error.strerror}), so only tokens can sign in"
    return flaw and f"{file} {flaw}, so it was replaced, and everybody is signed out"


def own_key(work_folder: Path) -> bytes | None:
    file = key_file(work_folder)
    with suppress(OSError):
        return None if _flaw(file) else file.read_bytes()
    return None


def _flaw(file: Path) -> str:
    try:
        status = file.lstat()
    except FileNotFoundError:
        return ""
    if os.name == "posix" and status.st_uid != os.geteuid():
        return "belonged to another account"
    if os.name == "posix" and status.st_mode & 0o077:
        return "was open to other accounts"
    return "was damaged" if status.st_size < KEY_BYTES else ""
