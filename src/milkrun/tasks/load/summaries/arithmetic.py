"""Compares the figures of one row with the sums and the count of the rows above it."""

import re
from collections.abc import Collection, Mapping, Sequence
from math import inf, prod
from typing import NamedTuple

from milkrun.core.text import count
from milkrun.tasks.load.readers.cells import is_year
from milkrun.tasks.load.summaries.figures import Parts, StatedFigure, any_figure, figure, is_count
from milkrun.tasks.load.summaries.rows import FileRows
from milkrun.tasks.load.summaries.shapes import names_a_total

# Odds against a coincidence. A sum that is UNLIKELY backs another sign, and one that is CERTAIN is a sign itself.
UNLIKELY, CERTAIN = 20, 1000
# So many figures may stand in other columns than their own.
_MOST_MOVED = 12
MOST_COLUMNS = 50
# As in `(12 rows)` or `Records: 12`.
_COUNT_IN_WORDS = re.compile(r"\W*(?:(?:[^\W\d]+[\s:=]+){1,4}(\d+)|(\d+)(?: [^\W\d]+){1,3})\W*")
# As in `Total records: 3, total amount: $123.35`.
_TOTAL_IN_WORDS = re.compile(
    r"(?i:total)[^:=\d]{0,20}[:=] *(?:[A-Z]{3} )?(\S*\d)(?=(?: [A-Z]{3})?(?:\.?$|[,;] | [^:=\d]+[:=]))"
)


class Tally(NamedTuple):
    # By the cell's place, what it equals, in the notation of `trailer`.
    agreed: dict[int, str]
    # What is wrong with each of the other figures.
    wrong: list[str]
    odds: float
    # Above 1 if a figure that is not the sum is too large for a row. Infinite if it dwarfs them all.
    size: float
    # The first of the rows that it was compared with.
    start: int = 0
    # Whether each wrong figure is larger than the sum of three rows or more, as a total is when rows are missing.
    exceeds: bool = False
    is_rounded: bool = False
    # By the place of each column that adds up, the decimal mark that this takes, if it takes one.
    marks: Mapping[int, str] = {}

    @property
    def adds_up(self) -> bool:
        return bool(self.agreed) and not self.wrong

    @property
    def has_sum(self) -> bool:
        return any(what.partition("+")[0] != "rows" for what in self.agreed.values())

    @property
    def may_be_total(self) -> bool:
        return self.adds_up or self.size > 1 or self.odds >= CERTAIN


def figures_in(cells: Sequence[str]) -> dict[int, str]:
    """By their place. A cell that stands alone may have figures among its words, but a year is no count."""
    filled = {place: cell for place, cell in enumerate(cells) if cell}
    if figures := {place: cell for place, cell in filled.items() if any_figure(cell)}:
        return figures
    if len(filled) == 1:
        [(place, cell)] = filled.items()
        if stated := list(filter(any_figure, _TOTAL_IN_WORDS.findall(cell[:200]))):
            return dict(enumerate(stated, -len(stated)))  # They have no column of their own.
        if (found := _COUNT_IN_WORDS.fullmatch(cell[:80])) and (":" in cell or not is_year(found[1] or "")):
            return {place: found[1] or found[2]}
    return {}


class _Sum(NamedTuple):
    column: int
    # Empty if it adds up with either.
    mark: str
    odds: float
    is_rounded: bool


class Sums:
    """Of the rows that are not among `without`."""

    def __init__(self, rows: FileRows, without: Collection[int]) -> None:
        self._rows = rows
        self._out = rows.mask(without)
        self._readings = {place: rows.readings_without(place, self._out) for place in rows.numeric[:MOST_COLUMNS]}
        self._unchecked = set(rows.numeric[MOST_COLUMNS:])

    def tally(
        self, position: int, cells: Sequence[str], starts: Sequence[int], *, is_odd: bool, has_key: bool
    ) -> Tally | None:
        """Against the rows from whichever start fits best. None if the row has no figure.

        Only in a row of an odd shape may a figure be a count, or belong to another column. A key need be no sum.
        """
        figures = {place: cell for place, cell in figures_in(cells).items() if place not in self._unchecked}
        if not figures:
            return None
        tallies = []
        for start in dict.fromkeys(starts):
            tallies.append(self._against(start, position, figures, cells, is_odd, has_key))
            if tallies[-1].adds_up:
                break
        best = max(tallies, key=lambda tally: (tally.adds_up, len(tally.agreed)))
        return best if best.agreed or best.wrong else None

    def _against(
        self, start: int, end: int, figures: dict[int, str], cells: Sequence[str], is_odd: bool, has_key: bool
    ) -> Tally:
        rows = end - start - self._out[start:end].true_count
        parts = {place: [Parts(each, start, end) for each in found] for place, found in self._readings.items()}
        own = {at for at in figures if at in parts and figures[at] == cells[at] and end not in self._rows.misfits}
        sums: dict[int, _Sum] = {}
        for place, cell in figures.items():
            spelled = {mark: figure(cell, mark) for mark in ".,"}
            for column in [place] * (place in parts) + (list(parts) if is_odd and len(figures) <= _MOST_MOVED else []):
                if place not in sums and (column == place or not {place, column} <= own or len(figures) < len(parts)):
                    is_last = end == len(self._rows) - 1
                    agreeing = [
                        _Sum(column, each.mark, each.odds(stated), stated.value != each.sum)
                        for each in parts[column]
                        if (stated := _agreeing(each, spelled[each.mark], is_last=is_last))
                    ]
                    if agreeing:
                        sums[place] = agreeing[0] if len(agreeing) == 1 else agreeing[0]._replace(mark="")
        agreed = {place: self._rows.names[found.column] for place, found in sums.items()}
        figures = {place: cell for place, cell in figures.items() if place or not has_key}
        # Columns that repeat each other are one piece of evidence.
        each_odds = {found.odds for found in sums.values()}
        odds = max([prod(odds for odds in each_odds if odds >= UNLIKELY), *each_odds])
        # A count that includes the header or the trailer looks just like a missing row, unless a sum agrees.
        for extra in range(3 if is_odd or odds >= CERTAIN else 0) if sums else range(is_odd):
            if counts := [at for at in figures if at not in sums and is_count(figures[at], rows + extra)]:
                agreed[counts[0]] = f"rows+{extra}" if extra else "rows"
                odds *= 1 if (counts[0] in own and not sums) or (rows < 2 and (start or not sums)) else UNLIKELY
                break
        wrong, size, exceeds = [], 0.0, 0
        may_have_ratios = odds >= CERTAIN or (odds > 1 and names_a_total(cells))
        for place, cell in figures.items():
            is_sum_of_nothing = sums and place not in parts and not re.search("[1-9]", cell)
            if place in agreed or is_sum_of_nothing:
                continue
            if place in own and (stated := figure(cell, (each := parts[place][0]).mark)):
                is_ratio = may_have_ratios and (cell.endswith("%") or each.surround(stated))
                if not (sums and (each.average_to(stated) or is_ratio)):
                    wrong.append(f'"{self._rows.names[place]}" adds up to {each}, not to {cell}')
                size = max(size, _size(stated, each))
                exceeds += each.count > 2 and abs(stated.value) > abs(each.sum) and not each.have_both_signs
            elif len(agreed) == len(sums) or not sums:  # Beside a count and a sum, it may be a date or a serial number.
                wrong.append(f"its {cell} is neither the count of the {count(rows, 'row')} nor the sum of a column")
                largest = max((each.largest for found in parts.values() for each in found), default=0)
                if rows > 1 and largest and (stated := any_figure(cell)):
                    size = max(size, abs(stated.value) / largest)
        is_rounded = any(found.is_rounded for found in sums.values())
        marks = {found.column: found.mark for found in sums.values() if found.mark}
        return Tally(agreed, wrong, odds, size, start, exceeds == len(wrong), is_rounded, marks)


def _agreeing(parts: Parts, stated: StatedFigure | None, *, is_last: bool) -> StatedFigure | None:
    """A trailer may leave out the decimal mark, as in 12335 for 123.35."""
    if not (parts.count and stated):
        return None
    if parts.add_up_to(stated):
        return stated
    implied = StatedFigure(stated.value // 10**parts.decimals, parts.decimals)
    return implied if is_last and not stated.decimals and implied.value == parts.sum else None


def _size(stated: StatedFigure, parts: Parts) -> float:
    if abs(stated.value) > abs(parts.sum) > 5 * parts.largest:
        return inf
    if parts.have_both_signs:  # Their total may have any size.
        return CERTAIN
    usual = min(parts.largest, abs(parts.sum) // 2) if parts.count > 2 else parts.largest
    return abs(stated.value) / (usual or inf)
