"""What the first rows of a table show: which cells are values, and which are labels over them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_NUMBER = re.compile(r"[-+−(]?[$€£¥]? ?[-+]?[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?[%$€£¥)-]?")
_MOMENT = re.compile(r"\d{1,4}[-/. ](?:\d\d?|[A-Za-z]{3})[-/. ]\d{1,4}(?:[ T]\d.*)?|\d\d?:\d\d[\d:.]*")
_YEAR = re.compile(r"(?:19|20)\d\d")
# What programs write among numbers for a value that is missing.
NO_VALUE = re.compile(r"(?i)#?n\.?/?a\.?|null|none|nil|nan|-?inf(?:inity)?|unknown|missing|\\N|[-–?.*]*|#.*[!?]")
_UNDERLINE = re.compile(r"[-= +]+")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b")) | dict.fromkeys(map(ord, "\xa0\u202f"), " ")


class Row(NamedTuple):
    line: int
    # An empty cell is "".
    cells: Sequence[str]


def kind_of(cell: str) -> str | None:
    """Loosely, in any country's spelling: enough to tell values from labels."""
    cell = cell.strip()
    return "moment" if _MOMENT.fullmatch(cell) else "number" if _NUMBER.fullmatch(cell) else None


def column_kind(cells: Sequence[str]) -> str | None:
    """The kind that nearly all of the filled cells have."""
    kinds = [kind_of(cell) for cell in cells if cell.strip()]
    return next((kind for kind in ("number", "moment") if kinds.count(kind) > 0.75 * len(kinds)), None)


def is_blank(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


def is_year(cell: str) -> bool:
    return bool(_YEAR.fullmatch(cell.strip()))


def is_year_as_name(cell: str, column: Sequence[str]) -> bool:
    """Over other years it is one of them."""
    values = [value for value in column if value]
    return is_year(cell) and not (values and all(map(is_year, values)))


def filled_count(row: Row) -> int:
    return sum(map(bool, map(str.strip, row.cells)))


def labels_of(row: Row) -> list[str]:
    return [(cell if cell.isascii() else cell.translate(_INVISIBLE)).strip() for cell in row.cells]


def bare_name(name: str) -> str:
    """For comparing names that a warehouse or a person may have spelled differently."""
    return re.sub(r"[\W_]", "", name.lower()) or name.strip()


def column_at(place: int, rows: Sequence[Row]) -> list[str]:
    return [row.cells[place].strip() for row in rows if place < len(row.cells)]


def heads_values(row: Row, below: Sequence[Row]) -> bool:
    values = [cell for cell in row.cells if kind_of(cell) and not is_year(cell)]
    return not values and any(not (kind_of(cell) or NO_VALUE.fullmatch(cell)) for cell, _ in _kinds_below(row, below))


def fits_columns(row: Row, below: Sequence[Row]) -> bool:
    pairs = _kinds_below(row, below)
    return bool(pairs) and all(kind_of(cell) == kind for cell, kind in pairs)


def is_like_data(row: Row, below: Sequence[Row]) -> bool:
    """Years and dates over columns of numbers are names."""
    if not any(map(kind_of, row.cells)):
        return False
    pairs = _kinds_below(row, below) if below else [(cell, kind_of(cell) or "") for cell in row.cells]
    if not all(kind_of(cell) == kind for cell, kind in pairs):
        return False
    years = [place for place, cell in enumerate(row.cells) if is_year(cell)]
    return not all(is_year(cell) for cell, _ in pairs) or (
        bool(pairs) and not any(is_year_as_name(row.cells[place], column_at(place, below)) for place in years)
    )


def cannot_be_names(row: Row, below: Sequence[Row]) -> bool:
    """Names may be numbers or dates, but they do not repeat, and they have fractions only as a scale."""
    cells = labels_of(row)
    # An empty corner is how a matrix starts.
    if len(below) < 3 or not is_like_data(row, below) or (not cells[0] and all(column_at(0, below))):
        return False
    words = [(place, cell) for place, cell in enumerate(cells) if cell and not kind_of(cell)]
    if words and not any(cell in column_at(place, below) for place, cell in words):
        return False
    values = list(filter(kind_of, cells))
    numbers = [float(cell) for cell in values if re.fullmatch(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?", cell)]
    rising = sorted(set(numbers))
    is_scale = (len(numbers) > 1 and numbers == rising) or (len(numbers) > 2 and numbers == rising[::-1])
    has_fraction = any(not number.is_integer() for number in numbers) or any(":" in cell for cell in values)
    return len(set(values)) < len(values) or (has_fraction and not is_scale)


def _kinds_below(row: Row, below: Sequence[Row]) -> list[tuple[str, str]]:
    """Each cell that stands over a column of numbers or dates, with that column's kind."""
    columns = zip(*(other.cells for other in below if len(other.cells) >= len(row.cells)), strict=False)
    pairs = zip(row.cells, map(column_kind, columns), strict=False)
    return [(cell.strip(), kind) for cell, kind in pairs if kind and cell.strip()]


def is_underline(row: Row) -> bool:
    """As sqlcmd and psql print below a header. A dash in each cell may be a row with no values."""
    return bool(_UNDERLINE.fullmatch("".join(row.cells))) and any(len(cell.strip()) > 2 for cell in row.cells)


def is_record_type(cell: str) -> bool:
    """Whether it may be the code that tells header, detail and trailer records apart."""
    return bool(re.fullmatch(r"[A-Z]{1,3}|[0-9]{1,2}", cell))


def is_trailer_code(cell: str) -> bool:
    return bool(re.fullmatch(r"T|TRL?|Z+|9+", cell))
