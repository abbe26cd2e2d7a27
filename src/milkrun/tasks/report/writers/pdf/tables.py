"""A sheet's rows as parts.typ draws them.

A cell costs Typst ten times what its text does. So rows whose values each fit on a line are joined into runs, in
which a value is just its text and the space before it. Most runs become strips (strips.py), and only the other rows
get cells (cells.py).
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from operator import add, sub
from typing import Any

from milkrun.core.errors import MilkrunError
from milkrun.delivery.render.brand import text_on
from milkrun.delivery.render.style import INK
from milkrun.tasks.report.writers.pdf.cells import CellValue, boxed, cells_of
from milkrun.tasks.report.writers.pdf.fit import GAP, ColumnBand, Need, fit, fit_in_bands
from milkrun.tasks.report.writers.pdf.strips import Run, Strips
from milkrun.tasks.report.writers.pdf.widths import is_guessed_well, is_measured, widths_of

# Pages break between runs, so a page may end this many rows early.
_RUN_ROWS = 6
# A row with more lines may go on over the page.
_UNBROKEN_LINES = 12
# What Typst may be asked to hold for one file, counted in values that it must shape. One takes about 15 KB.
_MOST_EFFORT, _CELL_EFFORT = 100_000, 8
# Rounding must not wrap a value that fits.
_SLACK = 0.03
_LINE_BREAK = re.compile("\r\n?|[\x0b\x0c\x85\u2028\u2029]")
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
# Of a file that has all the rows, and of one that has the last of them.
TOTAL_LABELS = ("Total", "Total of all parts")

Data = dict[str, Any]


def printable(text: str) -> str:
    """No font draws a control character."""
    if text.isprintable():
        return text
    return _CONTROL.sub("\ufffd", _LINE_BREAK.sub("\n", text)).replace("\t", " ")


class TableColumn:
    def __init__(
        self,
        heading: str,
        texts: list[str],
        total: str = "",
        fills: Sequence[str | None] = (),
        *,
        is_number: bool,
        wraps: bool,
    ) -> None:
        self.heading, self.total = printable(heading), printable(total)
        self.is_number, self.fills = is_number, fills
        self.is_measured = is_measured("".join(texts))
        self.texts = texts if self.is_measured else list(map(printable, texts))
        self.widths = widths_of(self.texts)
        lines = self.widths if self.is_measured else widths_of("\n".join(self.texts).split("\n"))
        heading_width, total_width, *words = widths_of([self.heading, self.total, *self.heading.split()], bold=True)
        widest = max(max(lines, default=0), total_width)
        if wraps and self.is_measured:
            words += widths_of(list(set(" ".join(texts).split())))
        self.need = Need(widest + _SLACK, heading_width + _SLACK, max(words, default=0) + _SLACK, wraps)


class Tables:
    """Those of one file. `pages` are the widths on offer."""

    def __init__(self, pages: Sequence[float], accent: str, strips: Strips | None) -> None:
        self._pages, self._accent, self._strips = pages, accent, strips
        self._effort = 0.0

    def table(self, columns: list[TableColumn], fills: Sequence[str | None]) -> tuple[int, Data]:
        """With which of the pages it needs. `fills` has an item for each row."""
        if not (found := fit([column.need for column in columns], self._pages)):
            numbers = [str(number) for number in range(1, len(fills) + 1)]
            columns = [TableColumn("#", numbers, is_number=True, wraps=False), *columns]
            found = fit_in_bands([column.need for column in columns], self._pages)
        width = self._pages[found.page]
        bands = [self._band([columns[at] for at in band.columns], band, fills) for band in found.bands]
        return found.page, {"size": found.size, "width": width, "accent": _paint(self._accent), "bands": bands}

    def _band(self, columns: list[TableColumn], band: ColumnBand, fills: Sequence[str | None]) -> Data:
        totals = [column.total for column in columns]
        return {
            "headings": self._bold_row([column.heading for column in columns], columns, band),
            "totals": self._bold_row(totals, columns, band) if set(totals) - {"", *TOTAL_LABELS} else None,
            "pieces": list(self._pieces(columns, band, fills)),
        }

    def _pieces(self, columns: list[TableColumn], band: ColumnBand, fills: Sequence[str | None]) -> Iterator[Data]:
        with_cells: set[int] = set()
        with_boxes: set[int] = set()
        for column, room in zip(columns, band.widths, strict=True):
            if not column.is_measured or column.need.value > room + _SLACK / 2:
                for row, (text, width) in enumerate(zip(column.texts, column.widths, strict=True)):
                    if width > room or not is_guessed_well(text):
                        with_cells.add(row)
                    elif not is_measured(text):
                        with_boxes.add(row)
                        self._spend(1)
            with_cells.update(row for row, own in enumerate(column.fills) if own)
        spaced = _spaced(columns, band)
        for (is_plain, fill), group in groupby(range(len(fills)), lambda row: (row not in with_cells, fills[row])):
            rows, paint = list(group), _paint(fill)
            if not is_plain:
                yield from ({"paint": paint, **self._row(columns, band, row)} for row in rows)
                continue
            for start in range(rows[0], rows[-1] + 1, _RUN_ROWS):
                end = min(start + _RUN_ROWS, rows[-1] + 1)
                run, page = spaced[start:end], None
                if self._strips and with_boxes.isdisjoint(range(start, end)):
                    page = self._strips.add(run, band.edges[-1], paint[1] if paint else INK)
                yield {"paint": paint, "rows": len(run), **({"strip": page} if page else {"run": run})}

    def _bold_row(self, texts: list[str], columns: list[TableColumn], band: ColumnBand) -> list[Data]:
        own = zip(texts, widths_of(texts, bold=True), columns, strict=True)
        return self._cells([CellValue(text, width, column.is_number) for text, width, column in own], band, bold=True)

    def _row(self, columns: list[TableColumn], band: ColumnBand, row: int) -> Data:
        values = [
            CellValue(
                each.texts[row], each.widths[row], each.is_number, _paint(each.fills[row]) if each.fills else None
            )
            for each in columns
        ]
        lines = max(each.width / room + each.text.count("\n") for each, room in zip(values, band.widths, strict=True))
        return {"cells": self._cells(values, band), "tall": lines > _UNBROKEN_LINES}

    def _cells(self, values: list[CellValue], band: ColumnBand, *, bold: bool = False) -> list[Data]:
        cells = cells_of(values, band, bold=bold)
        self._spend(sum(_CELL_EFFORT + len(cell["text"]) / 20 for cell in cells if "text" in cell))
        return cells

    def _spend(self, effort: float) -> None:
        self._effort += effort
        if self._effort > _MOST_EFFORT:
            raise MilkrunError(
                f"one PDF file takes about {_MOST_EFFORT:,} values in scripts beyond Latin, Greek and Cyrillic, or "
                f"{_MOST_EFFORT // (_CELL_EFFORT + 2):,} that wrap or have a color of their own, and this has more; "
                'cut the rows into several files with "split_rows", or use "format: xlsx"'
            )


@lru_cache(maxsize=64)
def _paint(fill: str | None) -> tuple[str, str] | None:
    """With the ink that can be read on it."""
    return (fill, text_on(fill)) if fill else None


def _spaced(columns: list[TableColumn], band: ColumnBand) -> Run:
    """A column at a time, which is several times quicker."""
    ends = [0.0] * len(columns[0].texts)
    spaced = []
    for at, (column, start, room) in enumerate(zip(columns, band.starts, band.widths, strict=True)):
        values: Sequence[Any] = column.texts
        widths = column.widths
        if not column.is_measured:  # Its width is a guess, so such a value takes all the room.
            if not column.is_number and at + 1 < len(columns):
                room = band.starts[at + 1] - start - GAP
            values = [text if is_measured(text) else boxed(text, room, is_number=column.is_number) for text in values]
            widths = [width if isinstance(value, str) else room for value, width in zip(values, widths, strict=True)]
        lefts = [start + room - width for width in widths] if column.is_number else [start] * len(ends)
        spaced.append(zip(map(sub, lefts, ends), values, strict=True))
        ends = list(map(add, lefts, widths))
    return list(zip(*spaced, strict=True))
