"""Reads CSV as text columns."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import lru_cache, partial
from itertools import chain, islice
from threading import Lock
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from milkrun.core.text import count
from milkrun.tasks.load.advice import Advice
from milkrun.tasks.load.batches import DELIMITER, BadRow, Batch, InputFile, Piece, data_columns, placed, placed_schema
from milkrun.tasks.load.readers.cells import Row, heads_values
from milkrun.tasks.load.readers.csv_head import BAD_QUOTES, Head, read_head
from milkrun.tasks.load.readers.csv_syntax import LINE_END, Block, Grammar, blocks, too_long
from milkrun.tasks.load.readers.header import SAMPLE_ROWS, with_rejected
from milkrun.tasks.load.readers.limits import LONGEST_RECORD, MOST_COLUMNS
from milkrun.tasks.load.readers.strays import tidied
from milkrun.tasks.load.readers.text import as_utf8, require_utf8, text_keys

Opener = Callable[[], AbstractContextManager[BinaryIO]]


def read_csv(file: BinaryIO, source: InputFile, reopen: Opener | None = None) -> Iterator[Piece]:
    """`reopen` gives the same bytes once more, where they are not those of the source's path."""
    file = as_utf8(file, source)
    head = read_head(file, source)
    delimiter = "tab" if head.grammar.delimiter == "\t" else head.grammar.delimiter
    source.understood["delimiter"] = delimiter + (" followed by spaces" if head.grammar.padding else "")
    pieces = _pieces(file, head, source, reopen or (lambda: source.path.open("rb")))
    return with_rejected(tidied(pieces, head.layout, source), head.layout)


def _pieces(file: BinaryIO, head: Head, source: InputFile, reopen: Opener) -> Iterator[Piece]:
    parse: Callable[[Block], Batch] = _Parser(head, source).parse
    rest = blocks(head.rest, head.line, file, source.name, head.grammar)
    if head.starts_quoted:
        start = list(islice(rest, 2))
        again = partial(iter, start) if len(start) == 1 else partial(_blocks_again, reopen, source)
        parse, rest = _QuotedParser(head, source, again).parse, chain(start, rest)
    for position, block in enumerate(rest):
        # Excel may save a million empty rows, and the last piece has to be the one with the last values.
        if position == 0 or len(head.layout.names) == 1 or not head.grammar.blanks.fullmatch(block.data):
            yield partial(parse, block)


def _blocks_again(reopen: Opener, source: InputFile) -> Iterator[Block]:
    source = source._replace(understood={})
    with reopen() as raw:
        file = as_utf8(raw, source)
        head = read_head(file, source)
        for block in blocks(head.rest, head.line, file, source.name, head.grammar):
            source.stop.check()
            yield block


class _QuotedParser:
    """A file that quotes every field has only `""` for NULL, unless it leaves a field empty anywhere.

    That takes a pass over the whole file, which is made when the first `""` turns up.
    """

    def __init__(self, head: Head, source: InputFile, all_blocks: Callable[[], Iterator[Block]]) -> None:
        self._with_texts, self._with_nulls = _Parser(head, source), _Parser(head, source, quoted_nulls=True)
        self._all_blocks = all_blocks
        self._lock = Lock()
        self._settled: _Parser | None = None

    def parse(self, block: Block) -> Batch:
        if self._settled is None:
            batch = self._with_texts.parse(block)
            if all(pc.min(pc.binary_length(batch.rows[name])).as_py() != 0 for name in data_columns(batch.rows)):
                return batch
            with self._lock:
                if self._settled is None:
                    has_nulls = any(map(self._with_texts.has_empty_field, self._all_blocks()))
                    self._settled = self._with_texts if has_nulls else self._with_nulls
        return self._settled.parse(block)


class _Parser:
    def __init__(self, head: Head, source: InputFile, *, quoted_nulls: bool = False) -> None:
        self._grammar, self._names, self._source = head.grammar, head.layout.names, source
        self._header_width, self._spare = len(head.layout.cells), head.layout.spare
        self._first_line = head.line
        self._arrow = _arrow_settings(tuple(self._names), head.grammar, quoted_nulls)
        self._quoted_nulls, self._starts_quoted = quoted_nulls, head.starts_quoted

    def has_empty_field(self, block: Block) -> bool:
        """One without quotes, in a row that is whole."""
        rows = self.parse(block, may_pad=False).rows
        return any(rows[name].null_count for name in self._names if name not in self._spare)

    def parse(self, block: Block, *, may_pad: bool = True) -> Batch:
        require_utf8(block.data, self._source.name, block.first_line)
        if block.well_formed and len(block.data) <= LONGEST_RECORD:
            with suppress(pa.ArrowInvalid):  # Some row has too many fields, or too few.
                rows = self._fields(block.data)
                if len(rows) == block.lines and not _may_have_blank_rows(rows):
                    return Batch(self._placed(rows, pa.arange(block.first_line, block.first_line + len(rows))))
        return self._parse_by_record(block, pads=may_pad and self._source.spec.short_rows == "pad")

    def _parse_by_record(self, block: Block, *, pads: bool) -> Batch:
        """Slower, for a block with bad rows, blank rows or line breaks inside values."""
        records = pa.array(self._grammar.record.findall(block.data), pa.binary())
        heights = pc.count_substring_regex(records, LINE_END).cast(pa.int64())
        lines = pc.subtract(pc.cumulative_sum(heights, start=block.first_line), heights)
        if (place := pc.index(pc.greater(pc.binary_length(records), int(LONGEST_RECORD)), True).as_py()) >= 0:
            raise too_long(self._source.name, lines[place].as_py())
        if len(self._names) > 1:  # In a file of one column, an empty line is a NULL.
            blank = self._grammar.blank_if_quoted if self._quoted_nulls else self._grammar.blank
            filled = pc.invert(pc.match_substring_regex(records, blank))
            records, lines = records.filter(filled), lines.filter(filled)
        good = pc.match_substring_regex(records, self._grammar.well_formed)
        try:
            rows, widths = self._fields(_joined(records.filter(good))), pc.if_else(good, len(self._names), 0)
        except pa.ArrowInvalid:
            widths = pc.if_else(good, pc.count_substring_regex(records, self._grammar.field), 0)
            if pads:
                missing = pc.if_else(good, pc.max_element_wise(pc.subtract(len(self._names), widths), 0), 0)
                records, widths = self._padded(records, missing), pc.add(widths, missing)
            good = pc.equal(widths, len(self._names))
            rows = self._fields(_joined(records.filter(good)))
        left_out = (column.filter(pc.invert(good)).to_pylist() for column in (records, lines, widths))
        bad = [row for record in zip(*left_out, strict=True) for row in self._bad_rows(*record)]
        # A preamble of names and values can be longer than the rows that the header is looked for in.
        if len(bad) > max(len(rows), 2) and block.first_line == self._first_line and self._starts_a_table(bad):
            bad[0] = bad[0]._replace(advice=[Advice("if this line is the header", {"skip_rows": bad[0].line - 1})])
        return Batch(self._placed(rows, lines.filter(good)), bad)

    def _starts_a_table(self, bad: list[BadRow]) -> bool:
        rows = [Row(row.line, self._grammar.cells(f"{row.raw}\n".encode(), MOST_COLUMNS)) for row in bad[:SAMPLE_ROWS]]
        return len({row.reason for row in bad}) == 1 and bad[0].reason != BAD_QUOTES and heads_values(rows[0], rows[1:])

    def _padded(self, records: pa.Array, missing: pa.Array) -> pa.Array:
        ends = pc.binary_repeat(self._grammar.delimiter.encode(), missing)
        unended = pc.replace_substring_regex(records, rf"{LINE_END}\z", "", max_replacements=1)
        return pc.if_else(pc.greater(missing, 0), pc.binary_join_element_wise(unended, ends, b"\n", b""), records)

    def _bad_rows(self, record: bytes, line: int, width: int) -> Iterator[BadRow]:
        """A record with broken quotes has no width, and no telling where it ends, so each of its lines is listed."""
        number, wanted = self._source.number, len(self._names)
        if width:
            others = "the header has" if self._header_width == wanted else "the other rows have"
            reason = f"the row has {count(width, 'field')}, but {others} {wanted}"
            pad = Advice("if rows may leave out their last fields", text_keys(self._source.name, {"short_rows": "pad"}))
            yield BadRow(number, line, reason, record.decode().rstrip("\r\n"), [pad] if width < wanted else [])
            return
        inside = f"the line may be part of the broken quoted field of line {line}"
        # Where other fields are quoted, or these quotes hide separators, the key would break rows that are sound.
        literal = Advice("if no field of this file is quoted", text_keys(self._source.name, {"quotes": False}))
        fits = record.splitlines()[0].count(self._grammar.delimiter.encode()) == wanted - 1
        advice = [literal] if fits and not self._starts_quoted else []
        for offset, text in enumerate(record.splitlines()):
            if text.strip():
                yield BadRow(number, line + offset, inside if offset else BAD_QUOTES, text.decode(), advice)

    def _fields(self, data: bytes) -> pa.Table:
        if not data:
            return self._arrow.fields.empty_table()
        data = self._grammar.unpadded(data)
        if data.startswith(BOM_UTF8):  # Here it is part of a value, but Arrow drops the first that it sees.
            data = BOM_UTF8 + data
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=self._names, use_threads=False, block_size=len(data) + 1),
            self._arrow.parsing,
            self._arrow.converting,
        )

    def _placed(self, fields: pa.Table, lines: pa.Array) -> pa.Table:
        return placed(self._arrow.placed, fields.columns, self._source.number, lines)


class _ArrowSettings(NamedTuple):
    fields: pa.Schema
    placed: pa.Schema
    parsing: pyarrow.csv.ParseOptions
    converting: pyarrow.csv.ConvertOptions


# The files of a feed share them, and they cost as much to make as a small file does to parse.
@lru_cache(maxsize=4)
def _arrow_settings(names: tuple[str, ...], grammar: Grammar, quoted_nulls: bool) -> _ArrowSettings:
    fields = pa.schema([(name, pa.string()) for name in names])
    return _ArrowSettings(
        fields,
        placed_schema(fields).with_metadata({DELIMITER: grammar.delimiter}),
        pyarrow.csv.ParseOptions(
            delimiter=grammar.delimiter,
            quote_char='"' if grammar.quotes else False,
            newlines_in_values=True,
            ignore_empty_lines=False,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=fields,
            check_utf8=False,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=quoted_nulls,
        ),
    )


def _may_have_blank_rows(rows: pa.Table) -> bool:
    if rows.num_columns == 1:
        return False
    blank = None
    for column in rows.itercolumns():
        here = pc.ascii_is_space(column)
        here = here.fill_null(True) if column.null_count else here
        blank = here if blank is None else pc.and_(blank, here)
        if not any(chunk.true_count for chunk in blank.chunks):
            return False
    return True


def _joined(records: pa.Array) -> bytes:
    # A record that ends in CR must not meet the LF of an empty one, which would make them one line end.
    return b"".join([record + b"\n" if record[-1] == 13 else record for record in records.to_pylist()])
