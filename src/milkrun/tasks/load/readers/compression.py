"""Decompresses gzip, zstd, bz2 and zip as a stream, up to a limit."""

import glob
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import IO, TYPE_CHECKING, Any, BinaryIO

import pyarrow as pa

from milkrun.core.errors import MilkrunError
from milkrun.core.text import some
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.batches import InputFile
from milkrun.tasks.load.readers.limits import require_plausible_size

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo


def damaged(name: str, reason: object) -> MilkrunError:
    return MilkrunError(f"{name} is cut short or damaged ({str(reason).strip()}); get a complete copy")


@contextmanager
def decompressed(file: BinaryIO, compression: str, name: str, source: InputFile) -> Iterator[tuple[BinaryIO, str]]:
    """The contents, and the name that tells their format."""
    source.understood["compression"] = compression
    if compression != "zip":
        with pa.CompressedInputStream(file, compression) as stream:
            yield io.BufferedReader(_LimitedStream(stream, source, (OSError,))), PurePosixPath(name).stem
        return
    with opened_zip(file, source.name) as archive:
        member = _member(archive, source)
        source.understood["member"] = member.filename
        require_plausible_size(member.file_size, source.path.stat().st_size, source.name)
        with archive.open(member) as stream:
            yield io.BufferedReader(_LimitedStream(stream, source, _zip_errors())), member.filename


@contextmanager
def opened_zip(file: BinaryIO, name: str) -> Iterator["ZipFile"]:
    from zipfile import ZipFile

    try:
        with ZipFile(file) as archive:
            if any(member.flag_bits & 1 for member in archive.infolist()):
                raise MilkrunError(f"{name} is encrypted; save it without a password")
            yield archive
    except NotImplementedError as error:
        raise MilkrunError(f"{name} cannot be unpacked ({error}); zip it with the method Deflate") from error
    except _zip_errors() as error:
        raise damaged(name, error) from error


def workbook_kind(archive: "ZipFile") -> str | None:
    parts = {"xl/workbook.xml": "xlsx", "xl/workbook.bin": "xlsb", "META-INF/manifest.xml": "ods"}
    return next((kind for part, kind in parts.items() if part in archive.namelist()), None)


def _zip_errors() -> tuple[type[Exception], ...]:
    from lzma import LZMAError
    from zipfile import BadZipFile

    return BadZipFile, EOFError, LZMAError, UnicodeDecodeError, zlib.error


def _member(archive: "ZipFile", source: InputFile) -> "ZipInfo":
    if kind := workbook_kind(archive):
        raise MilkrunError(f"{source.name} is a workbook; give it the ending .{kind}")
    members = [member for member in archive.infolist() if _is_data(member.filename)]
    if not members:
        raise MilkrunError(f"{source.name} holds no file")
    pattern = source.spec.member or "*"
    chosen = [
        member
        for member in members
        if any(
            name == pattern or fnmatchcase(name, pattern)
            for name in (member.filename, PurePosixPath(member.filename).name)
        )
    ]
    if len(chosen) != 1:
        names = some([member.filename for member in chosen or members])
        largest = sorted(chosen or members, key=lambda member: -member.file_size)[:5]
        ways = [Advice(f"for {member.filename}", {"member": glob.escape(member.filename)}) for member in largest]
        raise refusal(f"{source.name} holds {names}, and a load takes one file of an archive", ways)
    return chosen[0]


def _is_data(name: str) -> bool:
    path = PurePosixPath(name)
    return not (name.endswith("/") or "__MACOSX" in path.parts or path.name.startswith(".") or path.name == "Thumbs.db")


class _LimitedStream(io.RawIOBase):
    """Stops at the size limit, and turns the library's errors into messages."""

    def __init__(self, stream: IO[bytes], source: InputFile, errors: tuple[type[Exception], ...]) -> None:
        self._stream = stream
        self._name = source.name
        self._errors = errors
        self._compressed = source.path.stat().st_size
        self._decompressed = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read(len(buffer))
        except self._errors as error:
            raise damaged(self._name, error) from error
        self._decompressed += len(data)
        require_plausible_size(self._decompressed, self._compressed, self._name)
        buffer[: len(data)] = data
        return len(data)
