"""Turns the cells of a sheet into text columns."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from itertools import islice
from operator import attrgetter
from types import NoneType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineSheet, CellError

from milkrun.tasks.load.batches import CANONICAL, LINE, OWN_TYPE, InputFile, placed, placed_schema
from milkrun.tasks.load.readers.cells import Row, is_blank
from milkrun.tasks.load.readers.header import SAMPLE_ROWS, TableLayout
from milkrun.tasks.load.readers.limits import PIECE_CELLS
from milkrun.tasks.load.values.number_formats import LIKE_THOUSANDS, written_with
from milkrun.tasks.load.values.text import every, matches, unpadded, whole

_LARGEST_EXACT = 2**53
# Groups of digits, a decimal comma, or a negative as accountants write it.
_SPELLED_AS_TEXT = r"\d[,'’ \x{a0}\x{202f}]\d|^\s*[−(]\d|\d-\s*$"


def first_rows(sheet: CalamineSheet, source: InputFile) -> list[Row]:
    """Those that are not blank or skipped."""
    rows = (Row(line, [_text(cell) or "" for cell in cells]) for line, cells in enumerate(_rows(sheet), 1))
    filled = (row for row in islice(rows, source.spec.skip_rows, None) if not is_blank(row.cells))
    return list(islice(filled, SAMPLE_ROWS))


def _rows(sheet: CalamineSheet) -> Iterator[Sequence[object]]:
    """From row 1, and from the first column in use."""
    return sheet.iter_rows(preserve_errors=True, empty_as_none=True) if sheet.start else iter(())


def sheet_table(sheet: CalamineSheet, layout: TableLayout, source: InputFile) -> pa.Table:
    rows = islice(_rows(sheet), layout.header_line, None)
    read = [_SheetColumn() for _ in range(sheet.width)]
    while block := list(islice(rows, PIECE_CELLS // sheet.width)):
        source.stop.check()
        for column, cells in zip(read, zip(*block, strict=True), strict=True):
            column.add(cells)
    # The layout leaves out columns at the right that look empty from the top, but a value may stand further down.
    beyond = [f"_milkrun_beyond_{position}" for position in range(len(layout.names), len(read))]
    layout.names.extend(beyond)
    layout.spare.extend(beyond)
    marked = [(name, column, source.spec.decimal_of(name)) for name, column in zip(layout.names, read, strict=True)]
    columns = [column.spelled(mark) for _, column, mark in marked]
    fields = [pa.field(name, pa.string(), metadata=column.metadata(mark)) for name, column, mark in marked]
    first = layout.header_line + 1
    table = placed(placed_schema(fields), columns, source.number, pa.arange(first, first + len(columns[0])))
    filled = reduce(pc.or_, (pc.not_equal(pc.utf8_trim_whitespace(column), "").fill_null(False) for column in columns))
    if len(layout.names) - len(layout.spare) == 1:  # As in CSV, the gaps in a single column are NULLs.
        filled = pc.less_equal(table[LINE], pc.max(table[LINE].filter(filled)))
    return table.filter(filled)


class _SheetColumn:
    """Cells as text, and what they were stored as."""

    def __init__(self) -> None:
        self._chunks: list[pa.Array] = []
        self._is_float: list[pa.Array] = []
        self._kinds: set[type] = set()
        self._stores_like_thousands = False

    @property
    def text(self) -> pa.ChunkedArray:
        return pa.chunked_array(self._chunks, pa.string())

    def add(self, cells: Sequence[object]) -> None:
        kinds = set(map(type, cells)) - {NoneType}
        self._kinds |= kinds
        self._chunks.append(text := pa.array(cells if kinds <= {str} else list(map(_text, cells)), pa.string()))
        is_mixed = float in kinds and not kinds <= {int, float}
        is_float = (
            pa.array([type(cell) is float for cell in cells]) if is_mixed else pa.repeat(float in kinds, len(cells))
        )
        self._is_float.append(is_float)
        if float in kinds:
            self._stores_like_thousands |= _holds(text.filter(is_float), LIKE_THOUSANDS)

    def spelled(self, decimal: str | None) -> pa.ChunkedArray:
        """Among numbers typed with a decimal comma, the stored ones get one too."""
        text = self.text
        if decimal != "," or float not in self._kinds or self.metadata(decimal):
            return text
        is_float = pa.chunked_array(self._is_float)
        typed = text.filter(pc.and_not(pc.match_substring_regex(text, r"\d"), is_float))
        if not every(matches(unpadded(whole(typed)), written_with(","))):
            return text
        return pc.if_else(is_float, pc.replace_substring(text, ".", ","), text)

    def metadata(self, decimal: str | None) -> dict[bytes, str] | None:
        if self._kinds == {time}:
            return {OWN_TYPE: "time"}
        if self._kinds == {str} and pc.all(pc.ascii_is_decimal(self.text)).as_py():
            return {OWN_TYPE: "text"}  # Codes, even if none starts with 0 today.
        # Numbers typed as text need their spelling worked out, unless a stored 1.234 could then pass for thousands.
        spelled = f"{_SPELLED_AS_TEXT}|{LIKE_THOUSANDS}" if decimal == "," else _SPELLED_AS_TEXT
        if str in self._kinds and not self._stores_like_thousands and _holds(self.text, spelled):
            return None
        return {CANONICAL: "true"} if self._kinds & {int, float} else None


def _holds(text: pa.Array | pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def _number(value: float) -> str:
    """At 15 digits, as Excel shows it. A whole number that is stored exactly may be an id, and keeps them all."""
    if value.is_integer() and abs(value) <= _LARGEST_EXACT:
        return str(int(value))
    text = f"{value:.15g}"
    return f"{Decimal(text):f}" if "e" in text and 1e-10 <= abs(value) < 1e20 else text


def _duration(value: timedelta) -> str:
    hours, rest = divmod(abs(value), timedelta(hours=1))
    return f"{'-' if value < timedelta() else ''}{hours:02}{str(rest)[1:]}"


_TEXTS: dict[type, Callable[[Any], str | None]] = {
    NoneType: lambda _: None,
    str: str,
    int: str,
    float: _number,
    bool: lambda value: "true" if value else "false",
    date: str,
    time: str,
    datetime: str,
    timedelta: _duration,
    CellError: attrgetter("value"),
}


def _text(cell: object) -> str | None:
    return _TEXTS[type(cell)](cell)
