"""A quick look at a few rows, which spares an ordinary file the search for totals."""

import re
from collections.abc import Sequence
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.tasks.load.batches import LINE
from milkrun.tasks.load.readers.header import kind_of
from milkrun.tasks.load.summaries.figures import ONE, figure
from milkrun.tasks.load.summaries.shapes import TOTAL, forms_of
from milkrun.tasks.load.summaries.verdicts import FOOTER_ROWS

_WINDOW = 2 * FOOTER_ROWS
_IS_TOTAL = re.compile(TOTAL).search
_DIGITS = re.compile(r"\d+")


class Screen:
    """Takes the batches of one file. It errs towards the search."""

    def __init__(self, width: int, null_values: Sequence[str]) -> None:
        self._width, self._null_values = width, null_values
        self._first: list[str] = []
        self._tail: pa.Table | None = None
        self._count = 0
        # The columns that have had no empty cell yet.
        self._full = set(range(width))
        self._is_suspect = False
        # Columns with negative figures, whose sum cannot be told from a few rows. Each with the row that may hold it.
        self.to_add_up: list[tuple[int, int, str]] = []

    def add(self, rows: pa.Table) -> None:
        if not len(rows) or self._is_suspect:
            return
        self._first = self._first or self._row(rows, 0)
        before = len(self._tail) if self._tail else 0
        joined = pa.concat_tables([self._tail, rows]) if self._tail else rows
        self._is_suspect = self._has_the_word(rows)
        # If a column's empty cells are those of subtotals, the first of them is.
        for place in [place for place in self._full if rows.column(place).null_count]:
            self._full.remove(place)
            if self._first[place] and not self._is_suspect:
                at = pc.index(rows.column(place).is_null(), True).as_py()
                self._is_suspect = self._may_add_up(joined, before + at, self._count + at)
        self._count += len(rows)
        self._tail = joined.slice(max(0, len(joined) - _WINDOW - 2))

    def is_suspect(self) -> bool:
        if self._is_suspect or not (tail := self._tail) or self._count < 2:
            return self._is_suspect
        first, last, lines = self._first, self._row(tail, len(tail) - 1), tail[LINE]
        if lines[-1].as_py() - lines[0].as_py() >= len(tail) or forms_of(last[0]) - forms_of(first[0]):
            return True
        for top, cell in zip(first, last, strict=True):
            if top and cell and (bool(_DIGITS.search(top)) != bool(_DIGITS.search(cell)) or _IS_TOTAL(cell)):
                return True
        if last[0].count(" ") > first[0].count(" ") + 3:
            return True
        if kind_of(last[0]) and all(cell or not top for top, cell in zip(first, last, strict=True)):
            return False  # It has an id or a date, and all else that a row has.
        # Above a grand total there may be a subtotal.
        return any(self._may_add_up(tail, len(tail) - up, self._count - up) for up in (1, 2))

    def _row(self, rows: pa.Table, position: int) -> list[str]:
        cells = ((rows.column(place)[position].as_py() or "").strip() for place in range(self._width))
        return ["" if cell in self._null_values else cell for cell in cells]

    def _has_the_word(self, rows: pa.Table) -> bool:
        """In the first column's bytes, which is much quicker than cell by cell."""
        texts = (bytes(chunk.buffers()[2] or b"") for chunk in rows.column(0).chunks)
        return any((b"l" in text and b"otal" in text) or (b"L" in text and b"OTAL" in text) for text in texts)

    def _may_add_up(self, rows: pa.Table, at: int, position: int) -> bool:
        start = max(0, at - _WINDOW)
        for place, cell in enumerate(self._row(rows, at)):
            mark = "," if cell.rfind(",") > cell.rfind(".") and not re.search(r",\d{3}\b", cell) else "."
            if not (stated := figure(cell, mark)) or not stated.value:
                continue
            cells = rows.column(place)[start:at].to_pylist()[::-1]
            parts = (part.value for text in cells if text and (part := figure(text.strip(), mark)))
            is_signed = any(text and ("-" in text or "(" in text or "−" in text) for text in (cell, *cells))
            if re.search(r"\d[.,]\d{3}\D*$", cell) and abs(stated.value) and "." in cell and "," not in cell:
                # The point may stand between thousands.
                thousands = [part.value for text in cells if text and (part := figure(text.strip(), ","))]
                if (other := figure(cell, ",")) and other.value in accumulate(thousands):
                    return True
            slack, total = _WINDOW * ONE // 10**stated.decimals // 4 if stated.decimals else 0, 0
            for number, total in enumerate(accumulate(parts)):
                if abs(total - stated.value) <= slack and (number or position == 1):
                    return True
                if total > stated.value and not is_signed:
                    break
            else:
                if is_signed and position > _WINDOW:
                    self.to_add_up.append((place, position, cell))
                elif abs(stated.value) > abs(total) and position > 5:
                    return True
        return False
