"""Passes over the titles above a header."""

from collections.abc import Sequence
from itertools import pairwise

from milkrun.core.errors import MilkrunError
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.batches import InputFile
from milkrun.tasks.load.readers.cells import (
    Row,
    bare_name,
    filled_count,
    fits_columns,
    heads_values,
    is_blank,
    is_like_data,
    is_year,
    kind_of,
)
from milkrun.tasks.load.readers.header_rows import repeats_under_groups


def usual_width(widths: list[int]) -> int:
    """Of equally common ones, the first."""
    return max(dict.fromkeys(widths), key=widths.count)


def header_position(rows: Sequence[Row], source: InputFile) -> int:
    """Of the header's first line."""
    if source.table_columns and not source.spec.header_rows and (position := _known_header(rows, source)):
        return position
    position = _below_titles(rows, source) if filled_count(rows[0]) < max(len(row.cells) for row in rows) else 0
    if _may_be_title_of_one_column(rows) or (position == 0 and _may_be_title_with_separator(rows)):
        raise _unsure(source, rows, 1, "this may be a title")
    if (height := source.spec.header_rows or 1) > 1:
        # An upper line with few labels passes for a title, and the header would then take in a row of data.
        while position and rows[position + height :] and _is_data_row(rows[position + height - 1 :]):
            position -= 1
    elif is_like_data(rows[position], rows[position + 1 :]):
        line = rows[position].line
        titles = {"skip_rows": line - 1} if position else {}
        raise refusal(
            f"{source.name}:{line}: this looks like data, not a header",
            [
                Advice("if the file has none", {"header": False, **titles}),
                Advice("if this is it", {"skip_rows": line - 1}),
            ],
        )
    return position


def _known_header(rows: Sequence[Row], source: InputFile) -> int:
    """A row with just the table's names, below lines that each fill fewer than half of its cells. Else 0."""
    known = set(map(bare_name, source.table_columns))
    position = next((place for place, row in enumerate(rows) if 2 * filled_count(row) >= len(known)), 0)
    if not position or {bare_name(cell) for cell in rows[position].cells if cell.strip()} != known:
        return 0
    return 0 if any(fits_columns(row, rows[position + 1 :]) for row in rows[:position]) else position


def _is_data_row(rows: Sequence[Row]) -> bool:
    return is_like_data(rows[0], rows[1:])


def _may_be_title_of_one_column(rows: Sequence[Row]) -> bool:
    """There a title is as wide as the header."""
    if len(rows) < 3 or rows[1].line == rows[0].line + 1 or any(filled_count(row) > 1 for row in rows):
        return False
    return heads_values(rows[1], rows[2:]) or any(" " in cell.strip() for cell in rows[0].cells)


def _may_be_title_with_separator(rows: Sequence[Row]) -> bool:
    """As `Sales, March` or `Report date,2024-03-01` is, set apart from a table that is no wider."""
    if len(rows) < 3 or rows[1].line == rows[0].line + 1 or any(map(kind_of, rows[1].cells)):
        return False
    is_prose = [any(cell.startswith(" ") for cell in row.cells[1:]) for row in rows[:2]]
    return is_prose == [True, False] or any(map(kind_of, rows[0].cells))


def _below_titles(rows: Sequence[Row], source: InputFile) -> int:
    """A title is much narrower than the table. It is passed over only if a plain header follows it."""
    # One row that is too wide says nothing, so two rows have to agree on the table's width.
    usual = usual_width([len(row.cells) for row in rows[len(rows) // 2 :]])
    if sum(len(row.cells) >= usual for row in rows) < 2:
        return 0
    counts = [filled_count(row) for row in rows]
    width = max(filled for filled, row in zip(counts, rows, strict=True) if len(row.cells) <= usual)
    position = next(place for place, filled in enumerate(counts) if 2 * filled > width)
    # A line of prose may hold separators, but it is shorter than the table's rows, and a blank line follows.
    for place in range(position + 1, min(len(rows) - 1, position + 5)):
        if rows[place].line > rows[place - 1].line + 1 and max(counts[:place]) < min(width, counts[place]):
            position = place if heads_values(rows[place], rows[place + 1 :]) else position
    if position == 0:
        return 0
    above, header, below = rows[position - 1], rows[position], rows[position + 1 :]
    is_adjacent = header.line == above.line + 1
    has_values = any(kind_of(cell) and not is_year(cell) for cell in header.cells)
    # Years are names where the columns below hold other numbers.
    has_years = sum(map(is_year, header.cells)) > 1 and bool(below) and not any(map(is_year, below[0].cells))
    is_plain = not any(map(kind_of, header.cells)) or (has_years and not has_values)
    passes_data = any(fits_columns(row, below) for row in rows[:position] if len(row.cells) == usual)
    is_grouped = is_adjacent and repeats_under_groups(above, header)
    is_header = (is_plain and (has_years or not is_adjacent)) or is_grouped or heads_values(header, below)
    if is_header and not passes_data:
        if not is_adjacent and _holds_a_table(rows[:position], width):
            raise _unsure(source, rows, position, f"the lines above line {header.line} may be a table of their own")
        is_upper_half = is_adjacent and len(above.cells) == len(header.cells) and _has_group_labels(above, header)
        return position - 1 if is_upper_half or is_grouped else position
    if any(map(kind_of, header.cells)) and position == 1 and _is_sparse_header(above, header):
        return 0
    raise _unsure(source, rows, position, "this line has fewer names than the rows have values")


def _holds_a_table(titles: Sequence[Row], width: int) -> bool:
    """Names with a row right below them. Pairs such as `Account,Ann` count only if they are not much narrower."""
    return any(
        (filled_count(upper) > 2 or 2 * filled_count(upper) > width)
        and (lower.line, len(lower.cells)) == (upper.line + 1, len(upper.cells))
        and filled_count(lower) > 1
        and not any(kind_of(cell) or cell.rstrip().endswith(":") for cell in upper.cells)
        for upper, lower in pairwise(titles)
    )


def _unsure(source: InputFile, rows: Sequence[Row], position: int, doubt: str) -> MilkrunError:
    first, other = rows[0], rows[position]
    ways = [
        Advice(f"if the header is line {other.line}", {"skip_rows": other.line - 1}),
        Advice("if this line is the header", {"skip_rows": first.line - 1}),
    ]
    if (height := source.spec.header_rows or 1) > 1:
        # The first full line is likelier the header's last than its first, and that reading costs no row of data.
        starts = dict.fromkeys(rows[place].line for place in (max(0, position - height + 1), position, 0))
        ways = [Advice(f"if the header starts at line {line}", {"skip_rows": line - 1}) for line in starts]
    elif _is_data_row(rows[position:]):
        no_header = Advice(f"if the rows start at line {other.line} with no header", {"header": False, **ways[0].keys})
        last = rows[position - 1]
        above = Advice(f"if the header is line {last.line}", {"skip_rows": last.line - 1})
        # A spreadsheet fills a title up with empty cells.
        is_title = 2 * len(last.cells) < len(other.cells) or (last.line + 1 < other.line and is_blank(last.cells[1:]))
        ways = [no_header, above, ways[0]] if is_title else [above, no_header, ways[0]]
    return refusal(f"{source.name}:{first.line}: {doubt}", ways)


def _has_group_labels(above: Row, header: Row) -> bool:
    first = next(place for place, cell in enumerate(header.cells) if cell.strip())
    return not is_blank(above.cells[first + 1 :]) and not any(map(kind_of, above.cells))


def _is_sparse_header(row: Row, data: Row) -> bool:
    """As `,total` is, over an index and a value. A lone first cell could as well be a title."""
    return len(row.cells) == len(data.cells) and (len(row.cells) == 2 or not is_blank(row.cells[1:]))
