"""Packs a workbook's parts into its file."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from zlib_ng import zlib_ng

_ZIP_LIMIT = 2**31 - 2**20
# Such a file is quicker made in memory, and written at once.
_SMALL = 4 << 20
# msoffcrypto damages a file of up to this size. No workbook is so small unless it is compressed.
_TOO_SMALL = 4096

# Its name, its content, and roughly its size.
ZipPart = tuple[str, Iterable[bytes], int]


def write_workbook(path: Path, fixed: bytes, parts: Iterable[ZipPart], password: str | None) -> Path:
    """`fixed` is a zip of the parts that are the same for every recipient, so that they are compressed only once."""
    content, parts = io.BytesIO(fixed), list(parts)
    is_in_memory = password or sum(size for _, _, size in parts) < _SMALL
    if not is_in_memory:
        path.write_bytes(fixed)
    with zipfile.ZipFile(content if is_in_memory else path, "a", zipfile.ZIP_DEFLATED) as archive:
        for name, chunks, size in parts:
            # Excel may offer to repair a ZIP64 file, so it is used only where it must be.
            with archive.open(name, "w", force_zip64=size > _ZIP_LIMIT) as part:
                # Twice as quick as zlib. zipfile has no public way to choose, and works without this too.
                part._compressor = zlib_ng.compressobj(2, wbits=-15)  # type: ignore[attr-defined]
                for chunk in chunks:
                    part.write(chunk)
    if password:
        from msoffcrypto.format.ooxml import OOXMLFile

        with path.open("wb") as encrypted:
            OOXMLFile(content if content.tell() > _TOO_SMALL else _uncompressed(content)).encrypt(password, encrypted)
    elif is_in_memory:
        path.write_bytes(content.getbuffer())
    return path


def _uncompressed(content: io.BytesIO) -> io.BytesIO:
    larger = io.BytesIO()
    with zipfile.ZipFile(content) as parts, zipfile.ZipFile(larger, "w") as archive:
        for name in parts.namelist():
            archive.writestr(name, parts.read(name))
    return larger


def around(head: bytes, rows: Path, tail: bytes) -> Iterator[bytes]:
    """A worksheet whose rows are in a scratch file."""
    yield head
    with rows.open("rb") as file:
        while chunk := file.read(1 << 20):
            yield chunk
    yield tail
