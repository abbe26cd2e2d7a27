"""Reads the start of a CSV file: what is to be skipped, the dialect and the header."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO, NamedTuple

from milkrun.core.errors import MilkrunError
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.batches import InputFile
from milkrun.tasks.load.readers.cells import Row
from milkrun.tasks.load.readers.csv_syntax import LINE_END, Grammar, ended, sniffed, too_long
from milkrun.tasks.load.readers.header import SAMPLE_ROWS, TableLayout, find_layout
from milkrun.tasks.load.readers.limits import LONGEST_RECORD, MOST_COLUMNS
from milkrun.tasks.load.readers.text import count_lines, require_utf8, text_keys, whole_lines

BAD_QUOTES = "a quoted field is not closed, or text follows its closing quote"

_FIRST_READ = 1 << 16
_LINE = re.compile(rf"[^\r\n]*+{LINE_END}".encode())
_SEPARATOR_LINE = re.compile(rf'(?i)"?sep=([^"\r\n\x80-\xff])"?[,;\t]*{LINE_END}'.encode())
_BLANK_LINES = re.compile(rf"(?:[ \t,;|]*+{LINE_END})*+".encode())
# That many lines that are not blank. One inside a quoted field counts too, so there are some to spare.
_SAMPLE = re.compile(rb"(?:[\s,;|]*+[^\r\n]++[\r\n]){%d}+\n?" % (SAMPLE_ROWS + 2))


class Head(NamedTuple):
    grammar: Grammar
    layout: TableLayout
    # What has been read beyond the header, and the line where that starts.
    rest: bytes
    line: int
    # Whether the first row of data has every field in quotes, and that by habit.
    starts_quoted: bool = False


class TextStart:
    """The part of the file that has been read and not yet passed over."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name = file, name
        self.data, self.line, self.is_all = b"", 1, False
        self.read_more()

    def read_more(self) -> None:
        if len(self.data) > LONGEST_RECORD:
            require_utf8(self.data[: whole_lines(self.data)] or self.data[:1], self._name, self.line)
            raise too_long(self._name, self.line)
        size = max(_FIRST_READ, len(self.data))
        more = self._file.read(size)
        self.is_all = len(more) < size
        self.data = ended(self.data + more) if self.is_all else self.data + more

    def pass_over(self, size: int) -> None:
        self.line += count_lines(self.data[:size])
        self.data = self.data[size:]

    def skip_to(self, line: int) -> None:
        while self.line < line and (self.data or not self.is_all):
            lines = islice(_LINE.finditer(self.data, 0, self._whole()), line - self.line)
            self.pass_over(max((found.end() for found in lines), default=0))
            if self.line < line and not self.is_all:
                self.read_more()

    def skip_blank_lines(self) -> None:
        while True:
            self.pass_over(_end(_BLANK_LINES.match(self.data, 0, self._whole())))
            if self.is_all or self._whole():
                return
            self.read_more()

    def sample(self) -> bytes:
        """Whole lines: enough to judge by, unless they are very long."""
        while True:
            size = _end(_SAMPLE.match(self.data, 0, self._whole()))
            if self.is_all or len(self.data) > LONGEST_RECORD or 0 < size < len(self.data) // 2:
                return self.data[: size or self._whole()]
            self.read_more()

    def _whole(self) -> int:
        return len(self.data) if self.is_all else whole_lines(self.data)


def read_head(file: BinaryIO, source: InputFile) -> Head:
    start, delimiter = TextStart(file, source.name), source.spec.delimiter
    if declared := _SEPARATOR_LINE.match(start.data):
        delimiter = delimiter or declared[1].decode()
        start.pass_over(declared.end())
    start.skip_to((source.spec.skip_rows or 0) + 1)
    start.skip_blank_lines()
    sample = start.sample()
    require_utf8(sample, source.name, start.line)
    grammar = sniffed(sample, delimiter, source, start.line)
    if not sample and not source.spec.header and 0 < (source.spec.skip_rows or 0) < start.line:
        # The skipped lines are its header, and a header alone loads no rows.
        return Head(grammar, TableLayout(start.line - 1, [], [], []), b"", start.line)
    records = list(islice(_records(start.data, len(sample), start.line, grammar), SAMPLE_ROWS))
    all_sound = bool(records) and grammar.accepts(start.data[: records[-1][1].end()])
    sound = records if all_sound else [(line, found) for line, found in records if grammar.accepts(found[0])]
    rows = [Row(line, grammar.cells(found[0], MOST_COLUMNS + 1)) for line, found in sound]
    broken = [] if all_sound else [line for line, found in records if (line, found) not in sound]
    if broken and (not sound or (source.spec.header and broken[0] < sound[0][0])):
        raise _broken_header(source, broken[0], rows)
    layout = find_layout(rows, source, grammar.delimiter)
    if layout.cells:
        if broken and broken[0] < layout.header_line:
            raise _broken_header(source, broken[0], rows)
        start.pass_over(dict(sound)[layout.header_line].end())
    first = next((found[0] for line, found in sound if line > layout.header_line), b"")
    starts_quoted = grammar.quotes and bool(grammar.all_quoted.fullmatch(first))
    # A writer that quotes only what it must, as Postgres does, may have had to quote all of one row.
    starts_quoted = starts_quoted and any(
        grammar.all_quoted.fullmatch(found[0]) and not all(_needs_quotes(cell, grammar) for cell in row.cells)
        for row, (_, found) in zip(rows, sound, strict=True)
    )
    return Head(grammar, layout, start.data, start.line, starts_quoted)


def _needs_quotes(cell: str, grammar: Grammar) -> bool:
    return not cell or any(sign in cell for sign in f'{grammar.delimiter}"\r\n')


def _broken_header(source: InputFile, line: int, rows: list[Row]) -> MilkrunError:
    ways = [Advice("if quotes are text in this file", text_keys(source.name, {"quotes": False}))]
    if any(row.line > line for row in rows) or not rows:
        ways.insert(0, Advice("if this line is a title", {"skip_rows": line}))
    return refusal(f"{source.name}:{line}: {BAD_QUOTES}", ways)


def _records(data: bytes, size: int, line: int, grammar: Grammar) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Those that start in the first `size` bytes and are not blank, each with its line."""
    position, end = 0, whole_lines(data) or len(data)
    while position < size and (found := grammar.record.match(data, position, end)):
        yield line, found
        following = _end(grammar.blanks.match(data, found.end(), end))
        line += count_lines(data[position:following])
        position = following


def _end(found: re.Match[bytes] | None) -> int:
    return found.end() if found else 0
