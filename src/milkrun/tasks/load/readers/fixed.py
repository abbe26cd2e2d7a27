"""Reads fixed-width text as text columns. Widths count characters."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.core.errors import MilkrunError
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.batches import BadRow, Batch, InputFile, Piece, placed, placed_schema
from milkrun.tasks.load.readers.cells import (
    Row,
    bare_name,
    fits_columns,
    heads_values,
    is_like_data,
    is_record_type,
    is_trailer_code,
    is_underline,
    kind_of,
)
from milkrun.tasks.load.readers.csv_head import TextStart
from milkrun.tasks.load.readers.csv_syntax import Block, blocks, grammar_of
from milkrun.tasks.load.readers.header import SAMPLE_ROWS, TableLayout, table_names
from milkrun.tasks.load.readers.limits import require_width
from milkrun.tasks.load.readers.strays import tidied
from milkrun.tasks.load.readers.text import as_utf8, require_utf8

_PAD = Advice("if lines may lack the spaces at their ends", {"short_rows": "pad"})


def read_fixed(file: BinaryIO, source: InputFile) -> Iterator[Piece]:
    file, spec = as_utf8(file, source), source.spec
    require_width(len(spec.widths), '"widths"')
    spans = list(pairwise([0, *accumulate(spec.widths.values())]))
    start = TextStart(file, source.name)
    start.skip_to((spec.skip_rows or 0) + 1)
    sample = start.sample()
    require_utf8(sample, source.name, start.line)
    lines = {line: text.decode() for line, text in enumerate(sample.splitlines(), start.line) if text.strip()}
    rows = [Row(line, [text[left:right] for left, right in spans]) for line, text in lines.items()][:SAMPLE_ROWS]
    if not rows and not (start.line > 1 and not spec.header):
        raise MilkrunError(f"{source.name} is empty; even a file with no rows needs its header line")
    first, height = _header(rows, source) if spec.header else (0, 0)
    header, data = rows[first : first + height], rows[first + height :]
    if len(header) < height:
        raise MilkrunError(f'{source.name}:{header[-1].line}: the header ends here; lower "header_rows"')
    source.understood["header line"] = str(header[0].line) if header else "none"
    header_line = header[-1].line if header else start.line - 1
    if header and data and is_underline(data[0]):
        header_line = data.pop(0).line
    start.skip_to(header_line + 1)
    cells = [cell.strip() for cell in header[0].cells] if header else []
    layout = TableLayout(header_line, cells, table_names(list(spec.widths)), [])
    lengths = {"pad": [range(spans[-1][1])], "reject": []}.get(
        spec.short_rows or "", _whole_lengths(header[:1], data, spans)
    )
    parse = partial(_parse, names=layout.names, spans=spans, lengths=lengths, source=source)
    pieces = blocks(start.data, start.line, file, source.name, grammar_of(",", quotes=False))
    filled = (block for position, block in enumerate(pieces) if position == 0 or block.data.strip())
    return tidied((partial(parse, block) for block in filled), layout, source)


def _header(rows: Sequence[Row], source: InputFile) -> tuple[int, int]:
    """Where it starts, and its height. The names come from `widths`, so a file may well have no header."""
    names, height = list(map(bare_name, source.spec.widths)), source.spec.header_rows

    def below(position: int) -> list[Row]:
        return [row for row in rows[position + 1 :] if not is_underline(row)]

    for position, row in enumerate(rows[: None if source.spec.skip_rows is None else 1]):
        labels = list(map(bare_name, row.cells))
        same = sum(len(label) > 0 and label == name for label, name in zip(labels, names, strict=True))
        if "".join(labels) == "".join(names) or (2 * same >= len(names) and not any(map(kind_of, row.cells))):
            data = below(position)
            if position == 0 or (
                heads_values(row, data) and not any(fits_columns(title, data) for title in rows[:position])
            ):
                return position, height or 1
            raise refusal(
                f"{source.name}:{rows[0].line}: this line stands above the header",
                [Advice("if it is a title", {"skip_rows": row.line - 1})],
            )
    if height:
        return 0, height
    if source.spec.skip_rows is None and _starts_with_header_record(rows):
        raise refusal(
            f"{source.name}:{rows[0].line}: this line has another record type than those below it",
            [
                Advice("if it is a header record", {"skip_rows": rows[0].line, "header": False}),
                Advice("if it is data", {"header": False}),
            ],
        )
    if is_like_data(rows[0], rows[1:]) or (len(rows) == 1 and any(map(kind_of, rows[0].cells))):
        return 0, 0
    ways = [Advice("if it is data", {"header": False}), Advice("if it is a header", {"header_rows": 1})]
    problem = f'{source.name}:{rows[0].line}: this line does not have the names of "widths", and may be data'
    # The header is the last line of words above the first row of values.
    top = next((place for place, row in enumerate(rows) if is_like_data(row, below(place))), len(rows))
    heads = [place for place in range(top) if not is_underline(rows[place])]
    if heads and heads_values(header := rows[heads[-1]], below(heads[-1])):
        keys = {"skip_rows": header.line - 1, "header_rows": 1}
        ways = [Advice(f"if the header is line {header.line}", keys), *ways] if heads[-1] else ways[::-1]
    raise refusal(problem, ways)


def _starts_with_header_record(rows: Sequence[Row]) -> bool:
    """As with H, D, D and T. The last line may be a trailer."""
    first, *others = (row.cells[0].strip() for row in rows)
    if not others or first in others or not all(map(is_record_type, (first, *others))):
        return False
    if first in ("H", "HD", "HDR") or not first.strip("0"):
        return len(set(others[:-1])) < 2 and (others[-1] == others[0] or is_trailer_code(others[-1]))
    # Another code may be that of the first branch, unless the line leaves a field empty that all others fill.
    details = [row for row, code in zip(rows[1:], others, strict=True) if code == others[0]]
    columns = zip(rows[0].cells, *(row.cells for row in details), strict=True)
    has_gap = any(not own.strip() and all(map(str.strip, below)) for own, *below in columns)
    return has_gap and len(details) >= max(2, len(others) - 1)


def _whole_lengths(header: Sequence[Row], data: Sequence[Row], spans: Sequence[tuple[int, int]]) -> list[range]:
    """The lengths at which a line is whole although it is short, because the file drops the spaces at a line's end."""
    texts = ["".join(row.cells) for row in data]
    # In bytes, since lines that were filled up by bytes are short too, and would be cut in the wrong places.
    short = sum(len("".join(row.cells).encode()) < spans[-1][1] for row in [*header, *data])
    if short < 2 or any(text.endswith(" ") for text in texts):
        return []
    lengths = [range(right, right + 1) for _, right in spans]
    for place, (left, right) in enumerate(spans):
        if any(row.cells[place].startswith(" ") and row.cells[place].strip() for row in data):
            continue  # Its values end where the field does.
        is_numbers = all(kind_of(row.cells[place]) for row in data if row.cells[place].strip())
        witnesses = data if is_numbers else [*header, *data]
        if sum(0 < len(row.cells[place].rstrip()) < right - left for row in witnesses) > 1:
            lengths.append(range(left + 1, right))
    return lengths


def _parse(
    block: Block, names: list[str], spans: Sequence[tuple[int, int]], lengths: Sequence[range], source: InputFile
) -> Batch:
    require_utf8(block.data, source.name, block.first_line)
    texts = pa.array(block.data.splitlines(), pa.binary()).cast(pa.string())
    lines = pa.arange(block.first_line, block.first_line + len(texts))
    total, length, used = spans[-1][1], pc.utf8_length(texts), pc.utf8_length(pc.utf8_rtrim_whitespace(texts))
    is_whole = pc.greater_equal(length, total)
    for allowed in lengths:
        is_whole = pc.or_(is_whole, pc.and_(pc.greater_equal(length, allowed.start), pc.less(length, allowed.stop)))
    if lengths and source.spec.short_rows is None and not block.data.isascii():
        may_be_shifted = pc.if_else(pc.and_not(pc.less(length, total), pc.string_is_ascii(texts)), texts, "")
        is_whole = pc.and_not(is_whole, pa.array([_counts_bytes(text, spans) for text in may_be_shifted.to_pylist()]))
    is_filled, fits = pc.greater(used, 0), pc.and_(is_whole, pc.less_equal(used, total))
    is_good, is_bad = pc.and_(is_filled, fits), pc.and_not(is_filled, fits)
    bad = [
        BadRow(
            source.number,
            line,
            _misfit(text, spans),
            text,
            [_PAD] if len(text.encode()) < total and not _counts_bytes(text, spans) else [],
        )
        for line, text in zip(lines.filter(is_bad).to_pylist(), texts.filter(is_bad).to_pylist(), strict=True)
    ]
    texts = texts.filter(is_good)
    cells = (pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(texts, left, right)) for left, right in spans)
    columns = [pc.if_else(pc.equal(column, ""), None, column) for column in cells]
    return Batch(
        placed(
            placed_schema(pa.field(name, pa.string()) for name in names), columns, source.number, lines.filter(is_good)
        ),
        bad,
    )


def _counts_bytes(text: str, spans: Sequence[tuple[int, int]]) -> bool:
    """Whether a cut by characters splits more values than a cut by bytes."""

    def splits(line: bytes) -> int:
        return sum(right < len(line) and b" " not in line[right - 1 : right + 1] for _, right in spans)

    return not text.isascii() and splits(text.encode("ascii", "replace")) > splits(text.encode())


def _misfit(text: str, spans: Sequence[tuple[int, int]]) -> str:
    reason = f'the line has {len(text):,} characters, but "widths" add up to {spans[-1][1]:,}'
    counts_bytes = len(text.encode()) == spans[-1][1] or _counts_bytes(text, spans)
    return f"{reason}; its writer seems to count bytes, not characters" if counts_bytes else reason
