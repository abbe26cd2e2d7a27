"""Makes a file that holds a random secret key."""

import os
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

KEY_BYTES = 32


def create_key_file(path: Path) -> None:
    # A temporary file is its owner's alone. Linked into place, it appears whole, and the first of two processes wins.
    path.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=path.parent, buffering=0) as draft, suppress(FileExistsError):
        draft.write(os.urandom(KEY_BYTES))
        os.fsync(draft.fileno())
        path.hardlink_to(draft.name)
