"""What a field and a record are (RFC 4180 with any separator), which separator a file has, and where its records end.

Arrow's parser is fast, but accepts `"a"b` and a quote that never closes, and does not count lines.
So the grammar is checked here, and Arrow only gets what is known to be well formed.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.core.errors import MilkrunError
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.batches import BATCH_BYTES, InputFile
from milkrun.tasks.load.readers.header import SAMPLE_ROWS
from milkrun.tasks.load.readers.limits import LONGEST_RECORD
from milkrun.tasks.load.readers.text import count_lines, text_keys, whole_lines

LINE_END = r"(?:\r\n|\n|\r)"
# Arrow compiles a pattern for every call, which pays only on a long text. It leaves other threads free to run.
_WORTH_ARROW = 1 << 18


class Grammar:
    def __init__(self, delimiter: str, padding: str, *, quotes: bool) -> None:
        """`padding` is a pattern for the spaces that belong to each separator, or empty."""
        self.delimiter, self.padding, self.quotes = delimiter, padding, quotes
        mark = rf"\x{ord(delimiter):02x}"
        rest = rf"[^{mark}\r\n]*"
        indent, bare = (" *", rf' *(?:[^ "{mark}\r\n]{rest})?') if padding else ("", rf'(?:[^"{mark}\r\n]{rest})?')
        # For Arrow's RE2.
        quoted = '"(?:[^"]|"")*"'
        self.field = rf"(?:{indent}{quoted}|{bare})(?:{mark}|{LINE_END})"
        self.well_formed = rf"\A(?:{self.field})*\z"
        self.blank = rf"\A[ \t{mark}]*{LINE_END}\z"
        self.blank_if_quoted = rf'\A(?:[ \t{mark}]|"")*{LINE_END}\z'
        self._padded_field = rf"(?: *({quoted})|({bare}))(?:({mark}){padding}|({LINE_END}))"
        # For Python's `re`, which can list the records. Nothing backtracks, so that any input takes linear time.
        inside = r'[^"]*+(?:""[^"]*+)*+'
        opened = rf'{indent}"{inside}'
        field = rf'(?>{opened}"|{bare})'
        leading = rf"(?:{field}{mark})*+"
        # If the next quote after a broken field can only close one, the lines up to it may be that field's.
        doubtful = rf'(?:[^"]++(?<![ {mark}\r\n])"(?=[{mark}\r\n])[^\r\n]*+)?'
        self.record = _compiled(rf'{leading}(?:{field}{LINE_END}|{opened}(?:\Z|"[^\r\n]*+{doubtful}{LINE_END}))')
        self.unfinished = _compiled(rf"{leading}{opened}\Z")
        self.blanks = _compiled(rf"(?:[ \t{mark}]*+{LINE_END})*+")
        self.all_quoted = _compiled(rf'{mark}*+{opened}"(?:{mark}{opened}")*+[ {mark}]*+{LINE_END}')
        self._cell = re.compile(rf'(?:{indent}"({inside})"|({bare}))(?:{mark}|{LINE_END})')
        # Without padding it can go from quote to quote: each is inside an unquoted field, or opens a quoted one.
        by_quotes = rf'[^"]*+(?:(?:(?<=[^{mark}\r\n])"|{opened}"(?=[{mark}\r\n]))[^"]*+)*+'
        self._records = _compiled(rf"(?:{leading}{field}{LINE_END})*+" if padding else by_quotes)
        if not quotes:  # Then each line is a record, and none is broken.
            self.field, self.well_formed = rf"{rest}(?:{mark}|{LINE_END})", r"\A"
            self.record = _compiled(rf"[^\r\n]*+{LINE_END}")

    def accepts(self, data: bytes) -> bool:
        if not self.quotes or b'"' not in data:
            return True
        if len(data) < _WORTH_ARROW:
            return bool(self._records.fullmatch(data))
        if not self.padding and self.quotes_stand_at_field_ends(data):
            return True
        return bool(pc.match_substring_regex(_one_value(data), self.well_formed).true_count)

    def quotes_stand_at_field_ends(self, data: bytes) -> bool:
        """The usual case, proved in a third of the pattern's time. A doubled quote counts as closing and opening."""
        signs = pa.Array.from_buffers(pa.uint8(), len(data), [None, pa.py_buffer(data)])
        is_quote = pc.equal(signs, pa.scalar(ord('"'), pa.uint8()))
        before = (b"\n" if data.startswith(b'"') else b"") + _as_bytes(signs[:-1].filter(is_quote[1:]))
        after = _as_bytes(signs[1:].filter(is_quote[:-1]))
        strangers = (before[::2] + after[1::2]).translate(None, f'{self.delimiter}"\r\n'.encode())
        return len(before) % 2 == 0 and not strangers

    def cells(self, record: bytes, most: int) -> list[str]:
        """Of a well-formed record."""
        text = record.decode(errors="replace")
        if not self.quotes or '"' not in text:
            return text.rstrip("\r\n").split(self.delimiter, most)
        # The fields before the first quote need no pattern.
        *plain, opening = text[: text.index('"')].split(self.delimiter, most)
        parts = self._cell.split(text[text.index('"') - len(opening) :], most)
        return plain + [
            quoted.replace('""', '"') if quoted else bare or ""
            for quoted, bare in zip(parts[1::3], parts[2::3], strict=True)
        ]

    def unpadded(self, data: bytes) -> bytes:
        """Of well-formed records."""
        if not self.padding:
            return data
        plain: bytes = pc.replace_substring_regex(_one_value(data), self._padded_field, r"\1\2\3\4")[0].as_py()
        return plain


@cache
def grammar_of(delimiter: str, padding: str = "", *, quotes: bool = True) -> Grammar:
    return Grammar(delimiter, padding, quotes=quotes)


def _compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode())


def _as_bytes(signs: pa.Array) -> bytes:
    return bytes(signs.buffers()[1][: len(signs)])


def _one_value(data: bytes) -> pa.Array:
    """Without a copy."""
    offsets = pa.array([0, len(data)], pa.int32()).buffers()[1]
    return pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)])


class Block(NamedTuple):
    """Whole records, each with its line end."""

    data: bytes
    first_line: int
    lines: int
    well_formed: bool


def blocks(start: bytes, line: int, file: BinaryIO, name: str, grammar: Grammar) -> Iterator[Block]:
    """Of `start`, which is at `line`, and then of the rest of the file. At least one."""
    chunk = file.read(BATCH_BYTES)
    # A short last chunk joins the one before it, so that a totals row has rows above it to be compared with.
    while chunk and len(following := file.read(BATCH_BYTES)) == BATCH_BYTES:
        cut = whole_lines(chunk)
        whole, start = (b"".join((start, memoryview(chunk)[:cut])), chunk[cut:]) if cut else (b"", start + chunk)
        if not (well_formed := grammar.accepts(whole)):
            last = grammar.record.findall(whole)[-1]
            if grammar.unfinished.match(last):
                whole, start = whole[: -len(last)], last + start
                well_formed = grammar.accepts(whole)
        if whole:
            block = Block(whole, line, count_lines(whole), well_formed)
            yield block
            line += block.lines
        if len(start) > LONGEST_RECORD:
            raise too_long(name, line)
        chunk = following
    whole = ended(b"".join((start, chunk, following)) if chunk else start)
    yield Block(whole, line, count_lines(whole), grammar.accepts(whole))


def ended(data: bytes) -> bytes:
    """The end of a file, with one line end and without the Ctrl-Z that old Windows programs add."""
    data = data.rstrip(b"\r\n").removesuffix(b"\x1a").rstrip(b"\r\n")
    return data and data + b"\n"


def too_long(name: str, line: int) -> MilkrunError:
    return MilkrunError(
        f"{name}:{line}: the row is longer than {LONGEST_RECORD}; look for a quote that is never closed"
    )


_COMMON = ",;\t|"
# A file that these separate would pass for a single column.
_RARE = "~^\x01\x1f"
_QUOTED = re.compile(rb'"(?<![^,;\t|\r\n ]")[^"]*+(?:""[^"]*+)*+"?')


def sniffed(sample: bytes, delimiter: str | None, source: InputFile, line: int) -> Grammar:
    """The sample starts at `line`."""
    # What is inside quotes says nothing about the separator.
    text = _QUOTED.sub(b'"', sample).decode("latin-1").replace("\r", "\n")
    lines = [text for text in text.split("\n") if text.strip(" " + _COMMON)][:SAMPLE_ROWS]
    delimiter = delimiter or _delimiter(lines, source, line)
    if not source.spec.quotes:
        return grammar_of(delimiter, quotes=False)
    return grammar_of(delimiter, _padding(lines, delimiter))


def _delimiter(lines: list[str], source: InputFile, line: int) -> str:
    text = "".join(lines)
    fits = {mark: fit for mark in _COMMON if mark in text and (fit := _fit(lines, mark))}
    best = [mark for mark in fits if fits[mark] == max(fits.values())]
    if source.name.lower().endswith((".tsv", ".tab")) and ("\t" in fits or not best or not source.spec.header):
        return "\t"
    if len(best) == 1:
        return best[0]
    if doubtful := best or [mark for mark in _RARE if len(lines) > 1 and all(mark in text for text in lines)]:
        # A comma is the likeliest to be part of a value.
        ways = [
            Advice(f"if it is {mark!r}", text_keys(source.name, {"delimiter": "tab" if mark == "\t" else mark}))
            for mark in sorted(doubtful, key=",".__eq__)
        ]
        raise refusal(f"{source.name}:{line}: the separator of the columns is not clear", ways)
    return ","


def _fit(lines: list[str], mark: str) -> tuple[int, int, int] | None:
    """The separator is in the most lines: the header has it too, unlike a decimal comma. Then, the most evenly."""
    counts = [line.count(mark) for line in lines]
    present = [count for count in counts if count]
    gaps = len(counts) - counts.index(present[0]) - len(present)
    if not counts[0] and len(present) <= max(gaps, 1):
        return None
    return len(present), max(map(present.count, set(present))), -gaps


def _padding(lines: list[str], delimiter: str) -> str:
    """Spaces are padding only if they follow every separator, the header's too. Quoted and empty fields may lack it."""
    rows = [line for line in lines if delimiter in line]
    # A title has fewer separators than the header.
    header = max((row.rstrip(delimiter) for row in rows), key=lambda row: row.count(delimiter), default="")
    if delimiter == " " or delimiter + " " not in header:
        return ""
    mark = re.escape(delimiter)
    if re.search(rf'{mark}[^ "{mark}\n]', "\n".join(rows)):
        return ""
    # Where the header has runs of them, they line up the columns.
    return " *" if delimiter + "  " in header else " ?"
