"""Keeps numbers from being read as dates.

Calamine takes any number format with a bare d, e, h, m, s or y for a date's, such as `#,##0.00 CHF`, and then does
not give the stored number. So it reads a copy of the workbook, in which those formats are plain.
"""

import re
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from html import unescape
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile

from milkrun.tasks.load.batches import InputFile
from milkrun.tasks.load.readers.compression import damaged, opened_zip

_LITERAL = re.compile(r'"[^"]*+"|[\\_*].|\[(?![hms]+\])[^\]]*+\]', re.IGNORECASE)
_PART_OF_DATE = re.compile(r"[ymdhstz]+|[ap]m?|e+")
_FORMAT_CODE = re.compile(rb"""(\sformatCode\s*=\s*)(["'])(.*?)\2""", re.DOTALL)
# The types of records, from [MS-XLS] and [MS-XLSB].
_XLS_FORMAT, _XLS_END, _XLSB_FORMAT = 0x041E, 0x000A, 0x002C


def passes_for_a_date(code: str) -> bool:
    """Whether it is a number's format with bare letters, other than those of an exponent."""
    bare = _LITERAL.sub(" ", code).lower().partition(";")[0].strip()
    words = re.findall(r"[a-z]+", re.sub(r"general|(?<=[0#?.])e[-+]", "", bare))
    if not words or not re.search(r"[#?0@]|general", bare):
        return False
    # A date's format may have zeros too: fractions of a second, or fixed parts as in `yyyy-mm-01` and `h:00`.
    starts_as_date = re.match(r"\[?[a-z]", bare) and (len(words) > 1 or re.match(r"[\[\]hs]+[:.,]0|(?:hh|ss) 0", bare))
    return not (all(map(_PART_OF_DATE.fullmatch, words)) and ("yy" in bare or starts_as_date))


@contextmanager
def with_plain_number_formats(file: BinaryIO, kind: str, source: InputFile) -> Iterator[BinaryIO]:
    """In .ods each cell states its own type."""
    changed = {} if kind == "ods" else _xls_changes(file, source) if kind == "xls" else _zip_changes(file, source)
    if not changed:
        yield file
        return
    source.scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=source.scratch) as copy:
        (_copy_xls if kind == "xls" else _copy_zip)(file, copy, changed, source)
        yield copy


def _zip_changes(file: BinaryIO, source: InputFile) -> dict[str, bytes]:
    changed = {}
    with opened_zip(file, source.name) as archive:
        for name in archive.namelist():
            if plain := {"xl/styles.xml": _plain_xml, "xl/styles.bin": _plain_xlsb}.get(name.lower()):
                styles = archive.read(name)
                if (fixed := plain(styles)) != styles:
                    changed[name] = fixed
    return changed


def _copy_zip(file: BinaryIO, copy: BinaryIO, changed: dict[str, bytes], source: InputFile) -> None:
    with opened_zip(file, source.name) as archive, ZipFile(copy, "w", ZIP_DEFLATED, compresslevel=1) as target:
        for name in dict.fromkeys(archive.namelist()):
            source.stop.check()
            if name in changed:
                target.writestr(name, changed[name])
            else:
                with archive.open(name) as old, target.open(name, "w") as new:
                    shutil.copyfileobj(old, new)


def _plain_xml(styles: bytes) -> bytes:
    def plain(found: re.Match[bytes]) -> bytes:
        return found[1] + b'"0"' if passes_for_a_date(unescape(found[3].decode(errors="replace"))) else found[0]

    return _FORMAT_CODE.sub(plain, styles)


def _plain_xlsb(styles: bytes) -> bytes:
    """A record is its type, its size and its body. A format's body is a number, a length and the code."""
    data, position = bytearray(styles), 0
    while position < len(data):
        record, position = _variable_integer(styles, position, 2)
        size, position = _variable_integer(styles, position, 4)
        if record == _XLSB_FORMAT:
            _blank_out(data, position + 6, position + size, "utf-16-le")
        position += size
    return bytes(data)


def _variable_integer(data: bytes, position: int, longest: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(data[position : position + longest]):
        value, position = value | (byte & 0x7F) << 7 * place, position + 1
        if byte < 0x80:
            break
    return value, position


def _xls_changes(file: BinaryIO, source: InputFile) -> dict[str, bytes]:
    import olefile  # type: ignore[import-untyped]

    try:
        storage = olefile.OleFileIO(file)
        streams = {name: storage.openstream(name).read() for name in ("Workbook", "Book") if storage.exists(name)}
    except (OSError, ValueError, IndexError, struct.error) as error:
        raise damaged(source.name, error) from error
    return {name: fixed for name, stream in streams.items() if (fixed := _plain_xls(stream)) != stream}


def _copy_xls(file: BinaryIO, copy: BinaryIO, changed: dict[str, bytes], source: InputFile) -> None:
    import olefile

    file.seek(0)
    shutil.copyfileobj(file, copy)
    try:
        storage = olefile.OleFileIO(copy, write_mode=True)
        for name, stream in changed.items():
            storage.write_stream(name, stream)
    except (OSError, ValueError, IndexError) as error:
        raise damaged(source.name, error) from error


def _plain_xls(stream: bytes) -> bytes:
    """The formats stand before the first end record. Since Excel 97 a flag tells if their text is UTF-16."""
    data, position, is_97 = bytearray(stream), 0, stream[4:6] == b"\x00\x06"
    while position + 4 <= len(data):
        record, size = struct.unpack_from("<HH", data, position)
        position += 4
        if record == _XLS_END:
            break
        if record == _XLS_FORMAT and size > 4 and position + size <= len(data):
            is_wide = is_97 and data[position + 4] & 1
            _blank_out(data, position + (5 if is_97 else 3), position + size, "utf-16-le" if is_wide else "latin-1")
        position += size
    return bytes(data)


def _blank_out(data: bytearray, start: int, end: int, encoding: str) -> None:
    code = data[start:end]
    if passes_for_a_date(code.decode(encoding, "replace")):
        data[start:end] = ("0" * len(code)).encode(encoding)[: len(code)]
