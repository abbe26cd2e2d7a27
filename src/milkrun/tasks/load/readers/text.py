"""Turns a file's bytes into UTF-8. The encoding is never guessed."""

import codecs
import io
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

from milkrun.config.model.file_endings import ending_of
from milkrun.config.model.openpgp import without_pgp_ending
from milkrun.core.errors import MilkrunError
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.batches import InputFile

if TYPE_CHECKING:
    from typing_extensions import Buffer

# The mark of UTF-32 LE starts with that of UTF-16 LE, so it comes first.
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_CHUNK_BYTES = 1 << 20


def as_utf8(stream: BinaryIO, source: InputFile) -> BinaryIO:
    """Without its byte-order mark. UTF-8 passes unchecked: a reader calls `require_utf8` where it knows the line."""
    peeked = stream.peek(4)[:4] if isinstance(stream, io.BufferedReader) else b""
    if len(peeked) == 4 and not source.spec.encoding and not peeked.startswith(tuple(_MARKS)):
        source.understood["encoding"] = "utf-8"
        return stream
    head = stream.read(4)
    mark = next(filter(head.startswith, _MARKS), b"")
    encoding = source.understood["encoding"] = _MARKS.get(mark) or source.spec.encoding or "utf-8"
    head = head.removeprefix(mark)
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        return io.BufferedReader(_Stream(head, stream.read))
    chunks = filter(None, _recoded(head, stream, encoding, source.name))
    return io.BufferedReader(_Stream(b"", lambda _: next(chunks, b"")))


def require_utf8(data: bytes, name: str, first_line: int) -> None:
    """For whole lines. A zero byte is the sign of UTF-16 without its mark, or of a file that is not text."""
    position = data.find(b"\0")
    try:
        if not data.isascii():
            data.decode()
    except UnicodeDecodeError as error:
        position = error.start
    if position >= 0:
        raise _undecodable(name, first_line + count_lines(data[:position]), "UTF-8", data, position)


def text_keys(name: str, keys: dict[str, Any]) -> dict[str, Any]:
    """For advice. Text that is named like a workbook takes the keys of CSV only together with `format`."""
    return {**keys, "format": "csv"} if ending_of(without_pgp_ending(name)) == ".xls" else keys


def count_lines(data: bytes) -> int:
    return data.count(b"\n") + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)


def whole_lines(data: bytes) -> int:
    """Their length. A CR at the very end may be half of a line end."""
    newline = data.rfind(b"\n")
    return max(newline, data.rfind(b"\r", newline + 1, -1)) + 1


def _undecodable(name: str, line: int, encoding: str, data: bytes, position: int) -> MilkrunError:
    """The offer shows how the text would read, so that a person can judge it."""
    problem = f"{name}:{line}: this is not {encoding} text"
    if b"\0" in data:
        start = data[:200]
        even, odd = start[::2].count(0), start[1::2].count(0)
        if 8 * abs(even - odd) < len(start) or even + odd < 2:
            return refusal(
                f"{problem} (it has a zero byte); remove it, or export the file again", [], file=name, line=line
            )
        when, offer = "if it was saved as Unicode without a byte-order mark", "utf-16-le" if odd > even else "utf-16-be"
    else:
        offer = next(codec for codec in ("utf-8", "cp1252", "latin-1") if _decodes(data, codec))
        around = (
            data[max(0, position - 12) : position].splitlines()[-1:] + data[position : position + 12].splitlines()[:1]
        )
        when = f"name the encoding that it was saved in: if {b''.join(around).decode(offer, 'ignore')!r} reads right"
    return refusal(problem, [Advice(when, text_keys(name, {"encoding": offer}))], file=name, line=line)


def _decodes(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeDecodeError:
        return False
    return True


def _recoded(head: bytes, stream: BinaryIO, encoding: str, name: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    line, last_byte, chunk = 1, b"", head + stream.read(_CHUNK_BYTES)
    while True:
        try:
            text = decoder.decode(chunk, final=not chunk).encode()
        except UnicodeError as error:
            sound = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            line += count_lines(sound.decode(encoding, "ignore").encode())
            if codecs.lookup(encoding).name.startswith("utf"):
                problem = f'{name}:{line}: this is not {encoding} text; get a complete copy, or correct "encoding"'
                raise MilkrunError(problem, details={"file": name, "line": line}) from error
            raise _undecodable(name, line, encoding, chunk, len(sound)) from error
        yield text
        if not chunk:
            return
        line += count_lines(text) - (last_byte + text[:1] == b"\r\n")
        last_byte, chunk = text[-1:], stream.read(_CHUNK_BYTES)


class _Stream(io.RawIOBase):
    def __init__(self, head: bytes, more: Callable[[int], bytes]) -> None:
        self._waiting = memoryview(head)
        self._more = more

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "Buffer") -> int:
        space = memoryview(buffer)
        waiting = self._waiting or memoryview(self._more(min(len(space), _CHUNK_BYTES)))
        size = min(len(space), len(waiting))
        space[:size], self._waiting = waiting[:size], waiting[size:]
        return size
