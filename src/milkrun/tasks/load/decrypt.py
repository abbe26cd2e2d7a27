"""Decrypts the files of a load before they are hashed, so that the ledger knows a file by its plain text."""

import hashlib
import io
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path, PosixPath
from typing import TYPE_CHECKING, Any, BinaryIO, Self

from milkrun.config.model.file_endings import companion_of
from milkrun.config.model.load import Load
from milkrun.config.model.openpgp import Decrypt
from milkrun.config.templates.render import render_with_variables
from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.openpgp.packets import is_encrypted
from milkrun.core.redaction import hide
from milkrun.core.unnamed_files import FilePart, append, unnamed_file
from milkrun.stages.base import Stage, changed_while_read
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.discover import Source

if TYPE_CHECKING:
    from milkrun.core.openpgp.decryption import Decrypter

_LARGEST_CONTROL_FILE = 1 << 20


class DecryptedPath(PosixPath):
    """The path of an encrypted file that opens as its plain text. Size limits go by `stat`, which is the file's own."""

    text: tuple[BinaryIO, int, int]
    # Of a bad file that `on_error` is to skip when it is read. It opens as it stands.
    problem: MilkrunError | None = None
    # The plain text of its control file, if that is encrypted too.
    control: bytes | None = None

    def open(self, *args: Any, **keys: Any) -> Any:
        return Path(self).open(*args, **keys) if self.problem else io.BufferedReader(FilePart(*self.text))


def open_control_file(data_file: Path, stage: Stage, path: str) -> AbstractContextManager[BinaryIO]:
    if isinstance(data_file, DecryptedPath) and data_file.control is not None:
        return io.BytesIO(data_file.control)
    return stage.open(path)


class _Keys(ExitStack):
    """Those of one `decrypt`. gpg starts when the first file needs it, and ends with the block."""

    def __init__(self, context: TaskContext, decrypt: Decrypt) -> None:
        super().__init__()
        self._context, self._decrypt = context, decrypt
        self._decrypter: Decrypter | None = None

    def decrypt(self, path: Path, name: str, write: Callable[[bytes], None], most: int | None = None) -> None:
        from milkrun.core.openpgp.decryption import BadEncryptedFile
        from milkrun.tasks.load.readers.limits import require_plausible_size

        decrypter = self._decrypter = self._decrypter or self._opened()
        size, written = path.stat().st_size, 0

        def limited(data: bytes) -> None:
            nonlocal written
            written += len(data)
            try:
                require_plausible_size(written, size, name)
            except MilkrunError as error:
                raise BadEncryptedFile(str(error)) from None
            if most and written > most:
                raise BadEncryptedFile(f'{name} is too large for a control file; correct "control_file"')
            write(data)

        with path.open("rb") as file:
            decrypter.decrypt(file, name, limited)

    def _opened(self) -> "Decrypter":
        from milkrun.core.openpgp.decryption import Decrypter
        from milkrun.core.openpgp.keyring import own_keyring
        from milkrun.core.openpgp.keys import read_keys

        context, root = self._context, self._context.resources.environment.root
        passphrases = [render_with_variables(each, context.scope) for each in self._decrypt.passphrase]
        for passphrase in passphrases:
            hide(passphrase)
        keys = [read_keys(render_with_variables(each, context.scope), each, root) for each in self._decrypt.key]
        return Decrypter(self.enter_context(own_keyring(context.stop, with_secrets=True)), keys, passphrases)


class PlainTexts(_Keys):
    """All lie in one unnamed file, since a load may have more files than a process can keep open.

    They can be read after the block, for as long as `scratch` lasts.
    """

    def __init__(self, context: TaskContext, spec: Load, scratch: Path) -> None:
        assert spec.decrypt
        super().__init__(context, spec.decrypt)
        self._spec, self._scratch = spec, scratch
        self._file = unnamed_file(scratch)
        # Files are fetched in several threads, and decrypted one at a time.
        self._turn = threading.Lock()
        self._is_over = False

    def __exit__(self, *error: Any) -> None:
        self._is_over = True  # After an error, a thread that is still fetching must not start gpg again.
        if error[0] and self._decrypter:
            self._decrypter.interrupt()
        with self._turn:
            super().__exit__(*error)

    def add(self, source: Source, path: Path) -> DecryptedPath:
        with self._turn:
            if self._is_over:
                raise Stopped("the load has ended")
            return self._add(source, path)

    def _add(self, source: Source, path: Path) -> DecryptedPath:
        from milkrun.core.openpgp.decryption import BadEncryptedFile

        decrypted, start = DecryptedPath(path), self._file.tell()
        try:
            self.decrypt(path, source.name, lambda data: append(self._file, data))
            decrypted.text = (self._file, start, self._file.tell() - start)
            decrypted.control = self._control(source)
        except BadEncryptedFile as error:
            self._file.truncate(self._file.seek(start))
            if source.stage.writes_in_place and not source.is_unchanged():
                raise changed_while_read(source.name) from None
            if self._spec.on_error != "skip_file":
                raise
            decrypted.problem = MilkrunError(str(error))
        return decrypted

    def _control(self, source: Source) -> bytes | None:
        if not self._spec.control_file:
            return None
        path = companion_of(source.file.path, self._spec.control_file)
        if not source.stage.stat(path) or not _is_encrypted(fetched := source.stage.fetch(path, self._scratch)):
            return None
        text = bytearray()
        self.decrypt(fetched, path, text.extend, _LARGEST_CONTROL_FILE)
        return bytes(text)


class PlainDigests:
    """For a wait, which must know a file by the same hash as its pipeline's loads. A block may be entered again."""

    def __init__(self, context: TaskContext) -> None:
        tasks = context.pipeline.tasks.values() if context.pipeline else ()
        specs = [task.load.decrypt for task in tasks if task.load and task.load.decrypt]
        self._context = context
        self._specs = [spec for at, spec in enumerate(specs) if spec not in specs[:at]]
        self._keys: list[_Keys] = []

    @property
    def has_keys(self) -> bool:
        return bool(self._specs)

    def __enter__(self) -> Self:
        self._keys = [_Keys(self._context, spec) for spec in self._specs]
        return self

    def __exit__(self, *_: object) -> None:
        while self._keys:
            self._keys.pop().close()

    def of(self, source: Source, path: Path) -> str | None:
        """None if it is not for decrypting. Empty if it cannot be decrypted, which its load is going to explain."""
        if not (self._keys and _is_encrypted(path)):
            return None
        for keys in self._keys:
            digest = hashlib.sha256()
            try:
                keys.decrypt(path, source.name, digest.update)
            except Stopped:
                raise
            except MilkrunError:
                continue
            return digest.hexdigest()
        return ""


def _is_encrypted(path: Path) -> bool:
    with path.open("rb") as file:
        return is_encrypted(file.read(4096))
