"""A quick look at a few rows, which spares an ordinary file the search for totals."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from math import sqrt

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.tasks.load.batches import LINE, texts_of
from milkrun.tasks.load.readers.cells import kind_of
from milkrun.tasks.load.summaries.arithmetic import MOST_COLUMNS
from milkrun.tasks.load.summaries.figures import ONE, Parts, StatedFigure, figure, readings
from milkrun.tasks.load.summaries.jury import FOOTER_ROWS
from milkrun.tasks.load.summaries.shapes import forms_of, has_own_key, is_indented_note, may_be_trailer, names_a_total

_WINDOW = 2 * FOOTER_ROWS
# Among the rows, a total's label stands in one of so many columns at the left, or among short values.
_LABELS = 4
_LONGEST_LABEL = 16
_LAST_ROWS = 5
_BLANKS = pa.array(["", " "])
_DIGITS = re.compile(r"\d+")
# Not a word, a code or a date.
_MAY_BE_FIGURE = re.compile(r"\D{0,5}\d[\d.,'’\s]*+\D{0,5}").fullmatch
_EITHER_MARK = re.compile(r",|\.\d{3}").search
_NEGATIVE = re.compile("[-−(]").search


class Screen:
    """Takes the batches of one file. It errs towards the search."""

    def __init__(self, width: int, null_values: Sequence[str], usual_total: str) -> None:
        self._width, self._null_values, self._usual_total = width, null_values, usual_total
        self._head: pa.Table | None = None
        self._first: list[str] = []
        self._tail: pa.Table | None = None
        self._count = 0
        # The columns that have had no empty cell yet.
        self._full = set(range(min(width, MOST_COLUMNS)))
        self._has_blank_line = self._has_blank_text = self._has_word_for_key = False
        self._is_suspect = False
        # Among negative figures a few rows say nothing of the sum: the column, row and figure of each such case.
        self._to_add_up: list[tuple[int, int, str, StatedFigure]] = []

    def add(self, rows: pa.Table) -> None:
        if not len(rows) or self._is_suspect:
            return
        self._first = self._first or self._row(rows, 0)
        if self._count <= _WINDOW:
            self._head = (pa.concat_tables([self._head, rows]) if self._head else rows).slice(0, _WINDOW + 2)
        before = len(self._tail) if self._tail else 0
        joined = pa.concat_tables([self._tail, rows]) if self._tail else rows
        self._is_suspect = self._has_the_word(rows)
        self._is_suspect = self._is_suspect or any(
            self._may_add_up(joined, at, self._count - before + at, self._row(joined, at), of_a_group=False)
            for at in set(self._first_oddities(joined))
        )
        self._count += len(rows)
        self._tail = joined.slice(max(0, len(joined) - _WINDOW - 2))

    def _first_oddities(self, rows: pa.Table) -> Iterator[int]:
        """The first row with each kind of them. If such rows are subtotals, that one is."""
        gappy = {place for place in self._full if rows.column(place).null_count}
        self._full -= gappy
        yield from (_first_gap(rows.column(place)) for place in gappy if self._first[place])
        if not self._has_blank_line and _spare_lines(rows):
            self._has_blank_line = True
            yield _first(pc.greater(pc.subtract(rows[LINE][1:], rows[LINE][:-1]), 1)) + 1
        # A subtotal leaves all its text cells but the label blank, so one column tells.
        texts = (place for place in range(self._width - 1, 0, -1) if self._first[place][:1].isalpha())
        if not self._has_blank_text and (place := next(texts, 0)):
            has_short_cells = (pc.min(pc.binary_length(rows.column(place))).as_py() or 0) < 2
            if has_short_cells and (at := _first(pc.is_in(rows.column(place), _BLANKS))) >= 0:
                self._has_blank_text = True
                yield at
        if not self._has_word_for_key and _DIGITS.search(self._first[0]):
            has_letters = any(text.translate(None, b"0123456789+-/.,: ") for text in texts_of(rows.column(0)))
            if has_letters and (at := _first(pc.match_substring_regex(rows.column(0), r"^\D+$"))) >= 0:
                self._has_word_for_key = True
                yield at

    def is_suspect(self, batches: Iterable[pa.Table]) -> bool:
        """Once it has taken them all."""
        if self._is_suspect or self._count == 1 or self._ends_oddly() or self._starts_oddly():
            return True
        return any(_is_sum(batches, *each) for each in self._to_add_up)

    def _starts_oddly(self) -> bool:
        """Whether the first row may be the total of rows below it."""
        if not (head := self._head) or self._count < 3:
            return False
        first = self._first
        if names_a_total(first):
            return True
        if has_own_key(first, self._row(head, 1, 1)):
            return False
        for place, cell in enumerate(first):
            for mark, stated in _figures(cell):
                cells = [text.strip() for text in head.column(place)[1:].to_pylist() if text]
                is_signed = bool(_NEGATIVE("".join([cell, *cells])))
                if is_signed and self._count > len(head):
                    return True
                # The next row may be a group of one, or the total of a first group.
                if cells[:1] == [cell] and len(cell) > 3:
                    return True
                if any(_may_be_sum(stated, each, mark, is_signed, True) for each in (cells, cells[1:])):
                    return True
        return False

    def _ends_oddly(self) -> bool:
        if not (tail := self._tail) or self._count < 2:
            return False
        first, last = self._first, self._row(tail, len(tail) - 1)
        if self._has_blank_lines(tail) or forms_of(last[0]) - forms_of(first[0]):
            return True
        if self._usual_total and self._usual_total in (cell.strip() for cell in tail.column(0).to_pylist() if cell):
            return True
        if last[0].count(" ") > first[0].count(" ") + 3:
            return True
        if names_a_total(last) or is_indented_note(last) or any(map(_clash, first, last)):
            return True
        above = self._row(tail, len(tail) - 2, 1)
        if "" in last and forms_of(above[0]) - forms_of(first[0]):
            return True
        if first[0] == above[0] and may_be_trailer(last, self._row(tail, len(tail) - 2), self._count - 1):
            return True
        if has_own_key(last, above) and "" not in last:
            return self._may_add_up(tail, len(tail) - 1, self._count - 1, ["", *last[1:]], of_a_group=False)
        # Above a grand total there may be a subtotal, and below it an average, a minimum and so on.
        return any(
            self._may_add_up(tail, len(tail) - up, self._count - up, self._row(tail, len(tail) - up), of_a_group=up < 3)
            for up in range(1, min(len(tail), _LAST_ROWS + 1))
        )

    def _has_blank_lines(self, rows: pa.Table) -> bool:
        if not (spare := _spare_lines(rows)):
            return False
        cells = (cell for place in range(self._width) for cell in rows.column(place)[:-1].to_pylist() if cell)
        return bool(spare != sum(cell.count("\n") for cell in cells))

    def _row(self, rows: pa.Table, position: int, width: int = 0) -> list[str]:
        cells = ((rows.column(place)[position].as_py() or "").strip() for place in range(width or self._width))
        return ["" if cell in self._null_values else cell for cell in cells]

    def _has_the_word(self, rows: pa.Table) -> bool:
        labels = (cell[:1].isalpha() and len(cell) <= _LONGEST_LABEL for cell in self._first[:MOST_COLUMNS])
        places = (place for place, may_be_label in enumerate(labels) if may_be_label or place < _LABELS)
        texts = (text for place in places for text in texts_of(rows.column(place)))
        return any((b"l" in text and b"otal" in text) or (b"L" in text and b"OTAL" in text) for text in texts)

    def _may_add_up(self, rows: pa.Table, at: int, position: int, row: list[str], *, of_a_group: bool) -> bool:
        """Small numbers often do, so it takes a long one, or half of the row's."""
        figures = fitting = 0
        for place, cell in enumerate(row):
            if not (stated := _figures(cell)):
                continue
            if (figures := figures + 1) > MOST_COLUMNS:
                break
            cells = list(filter(None, reversed(rows.column(place)[max(0, at - _WINDOW) : at].to_pylist())))
            is_signed = bool(_NEGATIVE("".join([cell, *cells])))
            if is_signed and position > _WINDOW:
                self._to_add_up += [(place, position, *each) for each in stated]
            if any(_may_be_sum(found, cells, mark, is_signed, of_a_group) for mark, found in stated):
                fitting += self._width if len(cell) > 3 else 1
        return 2 * fitting >= figures > 0


def _figures(cell: str) -> list[tuple[str, StatedFigure]]:
    """Under each decimal mark that it may have. Zero says nothing."""
    if not _MAY_BE_FIGURE(cell):
        return []
    marks = ".," if _EITHER_MARK(cell) else "."
    return [(mark, found) for mark in marks if (found := figure(cell, mark)) and found.value]


def _spare_lines(rows: pa.Table) -> int:
    """Blank lines, and line breaks in values."""
    return int(rows[LINE][-1].as_py() - rows[LINE][0].as_py() + 1 - len(rows))


def _first(mask: pa.ChunkedArray) -> int:
    return int(pc.index(mask, True).as_py())


def _first_gap(cells: pa.ChunkedArray) -> int:
    top = cells[:_WINDOW].to_pylist()  # Quicker than a kernel's call.
    return int(top.index(None) if None in top else _first(cells.is_null()))


def _clash(one: str, other: str) -> bool:
    """Whether one is words, and the other a number or a date."""
    words, value = (other, one) if _DIGITS.search(one) else (one, other)
    return bool(words and not _DIGITS.search(words) and kind_of(value))


def _may_be_sum(stated: StatedFigure, cells: list[str], mark: str, is_signed: bool, of_a_group: bool) -> bool:
    """The cells are those beside it, the nearest first."""
    slack, total = len(cells) * ONE // 10**stated.decimals // 2 if stated.decimals else 0, 0
    for number, total in enumerate(accumulate(part.value for text in cells if (part := figure(text.strip(), mark)))):
        if of_a_group and number and abs(total - stated.value) <= slack:
            return True
        if total > stated.value + slack and not is_signed:
            return False
    if not stated.decimals and total and stated.value in (100 * total, 1000 * total):  # Implied decimals.
        return True
    return abs(total - stated.value) <= slack or (stated.value > total > 0 and not is_signed)


def _is_sum(batches: Iterable[pa.Table], place: int, position: int, mark: str, stated: StatedFigure) -> bool:
    """Roughly, of all the rows above it."""
    total, seen = 0.0, 0
    for rows in batches:
        if seen >= position:
            break
        cells = rows.column(place)[: position - seen]
        seen += len(cells)
        try:
            total += (pc.sum(cells.cast(pa.float64())).as_py() or 0) if mark == "." else _sum(cells, mark)
        except pa.ArrowInvalid:
            total += _sum(cells, mark)
    units = (ONE,) if stated.decimals else (ONE, 100 * ONE, 1000 * ONE)
    return any(abs(total - stated.value / unit) <= 0.02 * sqrt(position) + 1e-9 * abs(total) for unit in units)


def _sum(cells: pa.ChunkedArray, mark: str) -> float:
    return Parts(readings(cells, mark)[0]).sum / ONE if len(cells) else 0
