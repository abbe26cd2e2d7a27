"""A sheet's rows as parts.typ draws them.

A cell costs Typst ten times what its text does. So rows whose values each fit on a line are joined into runs, in
which a value is just its text and the space before it. Only the other rows get cells.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, groupby
from operator import add, le, sub
from typing import Any

from milkrun.delivery.render.brand import text_on
from milkrun.delivery.render.style import INK
from milkrun.tasks.report.writers.pdf.fit import INSET, Band, Need, fit, fit_in_bands
from milkrun.tasks.report.writers.pdf.strips import Run, Strips
from milkrun.tasks.report.writers.pdf.widths import is_measured, widths_of

# Pages break between runs, so a page may end this many rows early.
_RUN_ROWS = 6
# A row with more lines may go on over the page.
_UNBROKEN_LINES = 12
# Rounding must not wrap a value that fits.
_SLACK = 0.03
# They draw some Chinese characters in their own way.
_LANGUAGES = {"ja": re.compile("[\u3041-\u30ff]"), "ko": re.compile("[\uac00-\ud7a3]")}
# A space at which no line ends.
_CLINGS = re.compile(r"[(\[{¡¿‚„] | [)\]}»’”!?,.:;/]")
_LINE_BREAK = re.compile("\r\n?|[\x0b\x0c\x85\u2028\u2029]")
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ufffe\uffff]")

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

    def table(self, columns: list[TableColumn], fills: Sequence[str | None]) -> tuple[int, Data]:
        """With which of the pages it needs. `fills` has an item for each row."""
        if not (found := fit([column.need for column in columns], self._pages)):
            numbers = [str(number) for number in range(1, len(fills) + 1)]
            columns = [TableColumn("#", numbers, is_number=True, wraps=False), *columns]
            found = fit_in_bands([column.need for column in columns], self._pages)
        width = self._pages[found.page]
        bands = [
            self._band([columns[at] for at in band.columns], band, fills, width / found.size) for band in found.bands
        ]
        return found.page, {"size": found.size, "width": width, "accent": _paint(self._accent), "bands": bands}

    def _band(self, columns: list[TableColumn], band: Band, fills: Sequence[str | None], width: float) -> Data:
        totals = [column.total for column in columns]
        return {
            "widths": band.widths,
            "gap": band.gap,
            "inset": INSET,
            "numbers": [column.is_number for column in columns],
            "headings": _bold_row([column.heading for column in columns], columns, band),
            "totals": _bold_row(totals, columns, band) if any(totals) else None,
            "pieces": list(self._pieces(columns, band, fills, width)),
        }

    def _pieces(
        self, columns: list[TableColumn], band: Band, fills: Sequence[str | None], width: float
    ) -> Iterator[Data]:
        with_cells: set[int] = set()
        for column, room in zip(columns, band.widths, strict=True):
            if not column.is_measured or column.need.value > room + _SLACK / 2:
                sized = enumerate(zip(column.texts, column.widths, strict=True))
                with_cells.update(row for row, (text, own) in sized if own > room or not is_measured(text))
            with_cells.update(row for row, own in enumerate(column.fills) if own)
        spaced = _spaced([(column.texts, column.widths, column.is_number) for column in columns], band)
        for (is_plain, fill), group in groupby(range(len(fills)), lambda row: (row not in with_cells, fills[row])):
            rows, paint = list(group), _paint(fill)
            if not is_plain:
                yield from ({"paint": paint, **_row(columns, band, row)} for row in rows)
                continue
            for start in range(rows[0], rows[-1] + 1, _RUN_ROWS):
                run = spaced[start : min(start + _RUN_ROWS, rows[-1] + 1)]
                page = self._strips and self._strips.add(run, width, paint[1] if paint else INK)
                yield {"paint": paint, "rows": len(run), **({"strip": page} if page else {"run": run})}


@lru_cache(maxsize=64)
def _paint(fill: str | None) -> tuple[str, str] | None:
    """With the ink that can be read on it."""
    return (fill, text_on(fill)) if fill else None


def _spaced(columns: list[tuple[list[str], list[float], bool]], band: Band) -> Run:
    """Takes each column's texts, their widths, and whether they stand to the right."""
    starts = accumulate((width + band.gap for width in band.widths), initial=INSET)
    ends = [0.0] * len(columns[0][0])
    spaced = []
    for (texts, widths, is_number), start, room in zip(columns, starts, band.widths, strict=False):
        lefts = [start + room - width for width in widths] if is_number else [start] * len(ends)
        spaced.append(zip(map(sub, lefts, ends), texts, strict=True))
        ends = list(map(add, lefts, widths))
    return list(zip(*spaced, strict=True))


def _bold_row(texts: list[str], columns: list[TableColumn], band: Band) -> Data:
    widths = widths_of(texts, bold=True)
    if is_measured("".join(texts)) and all(map(le, widths, band.widths)):
        own = zip(texts, widths, columns, strict=True)
        return {"run": _spaced([([text], [width], column.is_number) for text, width, column in own], band)}
    return {"cells": [_cell(text, room, bold=True) for text, room in zip(texts, band.widths, strict=True)]}


def _row(columns: list[TableColumn], band: Band, row: int) -> Data:
    placed = list(zip(columns, band.widths, strict=True))
    lines = max(column.widths[row] / room + column.texts[row].count("\n") for column, room in placed)
    return {
        "cells": [_cell(column.texts[row], room) for column, room in placed],
        "paints": [_paint(column.fills[row]) if column.fills else None for column in columns],
        "tall": lines > _UNBROKEN_LINES,
    }


def _cell(text: str, room: float, *, bold: bool = False) -> str | Data:
    """Just its text, unless a word may be wider than the column."""
    words = [text] if _CLINGS.search(text) else text.split(" ")
    if is_measured(text.replace("\n", "")) and max(widths_of(words, bold=bold)) <= room:
        return text
    strong = (kind for kind in map(unicodedata.bidirectional, text) if kind in ("L", "R", "AL"))
    language = next((code for code, letters in _LANGUAGES.items() if letters.search(text)), "en")
    return {"text": text, "rtl": next(strong, "L") != "L", "language": language}
