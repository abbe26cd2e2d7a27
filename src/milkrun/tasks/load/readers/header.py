"""Finds the header among the first rows of a CSV file or a sheet, and names the columns."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from milkrun.core.errors import MilkrunError
from milkrun.core.text import count, shorten
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.batches import RESERVED, BadRow, Batch, InputFile, Piece
from milkrun.tasks.load.readers.cells import (
    Row,
    bare_name,
    cannot_be_names,
    column_at,
    column_kind,
    is_blank,
    is_underline,
    labels_of,
)
from milkrun.tasks.load.readers.header_rows import groups, is_proven_half, joined, lower_lines, may_well_be_data
from milkrun.tasks.load.readers.limits import require_width
from milkrun.tasks.load.readers.text import text_keys
from milkrun.tasks.load.readers.titles import header_position, usual_width
from milkrun.warehouses.types import distinct_names

# How many rows that are not blank `find_layout` needs to see.
SAMPLE_ROWS = 20


class TableLayout(NamedTuple):
    # The data starts after this line: the header's, or with `header: false` the last that is skipped.
    header_line: int
    # The header as it is written; empty with `header: false`.
    cells: Sequence[str]
    # One for each cell of a data row.
    names: list[str]
    # Those at either edge that have no header and no values. `strays.tidied` drops them.
    spare: list[str]
    # Rows of units under the header, which `on_error: continue` rejects. They stand above `header_line`.
    rejected: Sequence[BadRow] = ()


def find_layout(rows: Sequence[Row], source: InputFile, delimiter: str = ",") -> TableLayout:
    """From the first rows, with lines counted from 1. Blank rows and those of `skip_rows` may be left out."""
    spec, skipped = source.spec, source.spec.skip_rows or 0
    rows = [row for row in rows if row.line > skipped and not is_blank(row.cells)]
    if not rows:
        below = f' below the {skipped:,} of "skip_rows"' if skipped else ""
        raise MilkrunError(f"{source.name} is empty{below}; even a file with no rows needs its header line")
    for row in rows[:2]:
        require_width(len(row.cells), f"{source.name}:{row.line}: the row")
    if not spec.header or (_takes_unnamed_columns(source) and cannot_be_names(rows[0], rows[1:])):
        source.understood["header line"] = "none"
        widths = [len(row.cells) for row in rows]
        width = (len(spec.column_order) or max(widths)) if spec.short_rows == "pad" else usual_width(widths)
        require_width(width, source.name)
        return TableLayout(skipped, [], table_names([""] * width), [])
    position = header_position(rows, source) if spec.skip_rows is None else 0
    height = spec.header_rows or 1
    lines, data = rows[position : position + height], rows[position + height :]
    if len(lines) < height:
        raise MilkrunError(f'{source.name}:{lines[-1].line}: the header ends here; lower "header_rows"')
    header, rejected = joined(lines), []
    if data and is_underline(data[0]):
        header, data = header._replace(line=data[0].line), data[1:]
    require_width(len(header.cells), f"{source.name}:{header.line}: the row")
    lower = 0 if spec.header_rows else lower_lines(header, data, spec)
    if lower == 1 and is_proven_half(header, data[0], data[1:]) and not _was_loaded_alone(header, source):
        lines, data = [header, data[0]], data[1:]
        header = joined(lines)
    elif lower:
        units, data = data[:lower], data[lower:]
        reason = "the row looks like units or a second header"
        if spec.on_error != "continue" or groups(header, units[0]):
            problem = f"{source.name}:{units[0].line}: {reason} ({shorten(delimiter.join(units[0].cells), 80)!r})"
            raise refusal(problem, _ways_with_lower_lines(header, units, data, source, is_below_titles=position > 0))
        rejected = [BadRow(source.number, row.line, reason, delimiter.join(row.cells)) for row in units]
        header = header._replace(line=units[-1].line)
    source.understood["header line"] = str(lines[0].line) + (f" to {lines[-1].line}" if len(lines) > 1 else "")
    # In a short file the footer may outnumber the rows.
    footer = spec.skip_footer + (spec.trailer is not None or bool(source.usual_total)) if len(rows) < SAMPLE_ROWS else 0
    data = data[: max(0, len(data) - footer)]
    _require_names_for_fields(header, data, source)
    return _layout(header, data)._replace(rejected=rejected)


def with_rejected(pieces: Iterator[Piece], layout: TableLayout) -> Iterator[Piece]:
    def first(piece: Piece) -> Batch:
        batch = piece()
        return batch._replace(bad=[*layout.rejected, *batch.bad])

    if layout.rejected:
        yield partial(first, next(pieces))
    yield from pieces


def _takes_unnamed_columns(source: InputFile) -> bool:
    """Among files that have a header, one without must not start columns of its own."""
    spec = source.spec
    if spec.skip_rows is not None or spec.header_rows:
        return False
    names = [*source.table_columns, *map(str.lower, spec.columns)]
    return all(re.fullmatch(r"column_\d+", name) for name in names) and bool(source.table_columns or source.number == 0)


def _was_loaded_alone(header: Row, source: InputFile) -> bool:
    """Whether the table has its names from this line without the next."""
    known = set(map(bare_name, source.table_columns))
    return all(bare_name(name) in known for name in header.cells if name.strip())


def _ways_with_lower_lines(
    header: Row, lower: Sequence[Row], data: Sequence[Row], source: InputFile, *, is_below_titles: bool
) -> list[Advice]:
    titles = {"skip_rows": header.line - 1} if is_below_titles else {}
    join = Advice("to join the lines into names", {"header_rows": 1 + len(lower), **titles})
    keep = Advice("if it is data", {"header_rows": 1})
    skip = Advice(f"if line {lower[-1].line} alone is the header", {"skip_rows": lower[-1].line - 1})
    if _was_loaded_alone(header, source):  # Other names would not fit the table.
        return [keep]
    if len(header.cells) != len(lower[0].cells):
        return [skip, join, keep]
    return [keep, join, skip] if len(lower) == 1 and may_well_be_data(lower[0], data) else [join, keep, skip]


def _require_names_for_fields(header: Row, data: Sequence[Row], source: InputFile) -> None:
    """Where no row is as wide as the header, nothing tells which name belongs to which field."""
    labels = labels_of(header)
    named = max((place + 1 for place, label in enumerate(labels) if label), default=0)
    widths = [len(row.cells) for row in data]
    # A trailer may happen to be as wide as the header.
    if not data or any(named <= width <= len(labels) for width in (widths[:-1] if len(data) > 3 else widths)):
        return
    longer = [row for row in data if len(row.cells) > len(labels)]
    problem = f"{source.name}:{header.line}: the header has {count(len(labels), 'field')}, but the rows have"

    def by_position(names: list[str], **more: Any) -> dict[str, Any]:
        keys = {"header": False, "skip_rows": header.line, "column_order": table_names(names), **more}
        return text_keys(source.name, keys | ({"header_rows": None} if source.spec.header_rows else {}))

    if 2 * len(longer) > len(data):
        if all(is_blank(row.cells[len(labels) :]) for row in longer):
            return
        width = max(widths)
        require_width(width, source.name)
        blanks = [""] * (width - len(labels))
        pad = {"short_rows": "pad"} if any(len(row.cells) < width for row in longer) else {}
        ways = [
            Advice("if the last column has no name", by_position(labels + blanks, **pad)),
            Advice("if the first column has none", by_position(blanks + labels, **pad)),
        ]
        # R and pandas write row numbers under no name.
        numbers = column_at(0, longer)
        lacks_first = any(numbers == [str(first + step) for step in range(len(numbers))] for first in (0, 1))
        # Columns of the same name hold the same kind of value.
        lacks_first |= labels[:1] == labels[1:2] and column_kind(numbers) != column_kind(column_at(1, longer))
        raise refusal(
            f"{problem} {width}; if values hold the separator, quote them", ways[::-1] if lacks_first else ways
        )
    if source.spec.short_rows is None and not longer and len(data) > 1 and (width := usual_width(widths)) > 1:
        ways = [Advice("if they leave out their last fields", text_keys(source.name, {"short_rows": "pad"}))]
        if is_blank(labels[: named - width]):
            ways.insert(
                0, Advice("if the header starts with a spare separator", by_position(labels[named - width : named]))
            )
        raise refusal(f"{problem} {width}", ways)


def _layout(header: Row, below: Sequence[Row]) -> TableLayout:
    labels = labels_of(header)
    named = [place for place, label in enumerate(labels) if label] or [0]
    # A separator may follow the last name, the last value of each row, or both.
    fitting = [row.cells for row in below if len(row.cells) > named[-1] and is_blank(row.cells[len(labels) :])]
    widths = sorted(map(len, fitting), key=lambda width: width != len(labels))
    width = usual_width(widths or [len(labels)])
    if width != len(labels) and 2 * widths.count(width) <= len(below):
        width = len(labels)
    labels = (labels + [""] * width)[:width]
    unnamed = [*range(named[0]), *range(named[-1] + 1, width)]
    used = named + [at for at in unnamed if any(cells[at].strip() for cells in fitting if len(cells) == width)]
    first, last = min(used), max(used) + 1
    # The spare columns are named last, so that a margin does not change the names of the others.
    names = table_names(labels[first:last] + [""] * (width - last + first))
    kept, spare = names[: last - first], names[last - first :]
    return TableLayout(header.line, header.cells, spare[:first] + kept + spare[first:], spare)


def table_names(labels: Sequence[str]) -> list[str]:
    names = [label or f"column_{position}" for position, label in enumerate(labels, 1)]
    return distinct_names([*RESERVED, *names])[len(RESERVED) :]
