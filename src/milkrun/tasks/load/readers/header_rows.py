"""Headers of several lines: recognises their lower lines, and joins them into names."""

from collections.abc import Sequence
from itertools import pairwise

from milkrun.config.model.column_types import declared_type
from milkrun.config.model.load import Load
from milkrun.tasks.load.readers.cells import (
    NO_VALUE,
    Row,
    column_at,
    column_kind,
    is_year,
    is_year_as_name,
    kind_of,
    labels_of,
)

_MOST_LOWER_LINES = 4


def joined(lines: Sequence[Row]) -> Row:
    """A label with another below it also stands for the blank cells to its right, as a merged cell does."""
    if len(lines) == 1:
        return lines[0]
    width = max(len(row.cells) for row in lines)
    names, carried = [], [""] * len(lines)
    for column in zip(*((labels_of(row) + [""] * width)[:width] for row in lines), strict=True):
        own = [level for level, label in enumerate(column) if label]
        parts = [*carried[: own[0]], *column[own[0] :]] if own else []
        names.append(" ".join(dict.fromkeys(filter(None, parts))))
        carried = (parts[: own[-1] if own else 0] + [""] * len(lines))[: len(lines)]
    return Row(lines[-1].line, names)


def groups(upper: Row, lower: Row) -> list[list[str]]:
    """For each label that spans several columns, the cells below it."""
    labels, cells = labels_of(upper), labels_of(lower)
    starts = [place for place, label in enumerate(labels) if label and (not place or label != labels[place - 1])]
    spans = ([cell for cell in cells[start:end] if cell] for start, end in pairwise([*starts, len(labels)]))
    return [span for span in spans if len(span) > 1]


def repeats_under_groups(upper: Row, lower: Row) -> bool:
    """As `2023,2024,2023,2024` does under `Units` and `Sales`."""
    spans = groups(upper, lower)
    return any(len(set(span)) == len(span) and span == other[: len(span)] for span, other in pairwise(spans))


def lower_lines(header: Row, below: Sequence[Row], spec: Load) -> int:
    """How many of the rows under a header are labels too, such as units, and not data."""
    if not below:
        return 0
    has_groups = bool(groups(header, below[0]))
    if not has_groups and any(kind_of(cell) and not is_year(cell) for cell in below[0].cells):
        return 0
    for count in range(min(_MOST_LOWER_LINES, len(below) - 1), 0, -1):
        if all(_is_labels(row, header, below[count:], spec, has_groups=has_groups) for row in below[:count]):
            return count
    # Over columns of text, only the pattern tells. It does not if the rows below have it too.
    repeats = (repeats_under_groups(header, row) for row in below)
    return int(has_groups and next(repeats) and not any(repeats))


def is_proven_half(upper: Row, lower: Row, data: Sequence[Row]) -> bool:
    """Beyond standing over numbers, its labels repeat under each group, or leave room for an upper one."""
    cells, corner = labels_of(lower), labels_of(upper)[0]
    if corner and cells[0] not in ("", corner) and any(labels_of(upper)[1:2]):
        return False  # The first column has a name already, so this may be its first value.
    over_values = {cell for place, cell in enumerate(cells) if _is_label_over(cell, column_at(place, data))}
    leaves_room = bool(groups(upper, lower) and corner and not cells[0])
    return len(over_values) > 1 and (leaves_room or repeats_under_groups(upper, lower))


def may_well_be_data(row: Row, data: Sequence[Row]) -> bool:
    """A row with its first value and one odd cell, such as `tbd` over amounts."""
    cells = labels_of(row)
    odd = [place for place, cell in enumerate(cells) if _is_label_over(cell, column_at(place, data))]
    return bool(cells[0]) and len(odd) == 1 and (odd != [0] or len(cells) == 1)


def _is_label_over(cell: str, column: Sequence[str]) -> bool:
    kind = column_kind(column)
    return bool(cell and kind) and (kind_of(cell) != kind or is_year_as_name(cell, column))


def _is_labels(row: Row, header: Row, data: Sequence[Row], spec: Load, *, has_groups: bool) -> bool:
    """It has no value of its own, and has labels where the rows below have numbers or dates."""
    cells, names = labels_of(row), labels_of(header)
    if cells == names:  # That is a bad row wherever it stands.
        return False
    as_text = {name.lower() for name, kind in spec.columns.items() if declared_type(kind)[0] == "text"}
    lacks_first = not cells[0] and all(column_at(0, data))
    found = []
    for place, cell in enumerate(cells):
        if not cell or (place < len(names) and names[place].lower() in as_text):
            continue
        column = column_at(place, data)
        kind = column_kind(column)
        if own := kind_of(cell):
            is_period = is_year_as_name(cell, column) or own == "moment" != kind
            if not (kind and is_period and (has_groups or lacks_first)):
                return False
            found.append(cell)
        elif kind and cell not in column and cell not in spec.null_values and not cell[0].isdigit():
            # Alone in its row, a dash says "no unit" rather than "no value".
            is_label = not NO_VALUE.fullmatch(cell) or (lacks_first and set(cells) == {"", "-"})
            found += [cell] * is_label
    if not found:
        return False
    # One odd cell, such as `B45`, or one row to compare with, is too little on its own.
    has_words = len(set(found)) > 1 or not any(map(str.isdigit, found[0]))
    is_marked = any(cell[0] in "([" or not any(map(str.isalnum, cell)) for cell in found)
    return has_groups or lacks_first or is_marked or (has_words and len(data) > 1)
