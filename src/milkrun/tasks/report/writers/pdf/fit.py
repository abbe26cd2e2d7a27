"""Finds the page, type size and column widths at which a table can be read. Lengths are in ems of its type."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

# Between the table's edge and its text, and the least between two columns.
_INSET, GAP = 0.6, 1.3
# A text column is not squeezed below these: the first while a wider page may still help.
_COMFORTABLE, _TIGHT = 20.0, 11.0
# Longer words are broken. A number this long has about 50 digits.
_LONGEST_WORD, _LONGEST_NUMBER = 18.0, 36.0
_SIZES: tuple[float, ...] = (8.5, 8.0, 7.5)


class Need(NamedTuple):
    """What a column needs: for its widest value and its heading, each on one line, and for its widest word."""

    value: float
    heading: float
    word: float
    wraps: bool

    def at_least(self, text_width: float) -> float:
        value = min(self.value, text_width if self.wraps else _LONGEST_NUMBER)
        # So that a long heading over short values does not become a tower.
        return max(value, min(self.word, _LONGEST_WORD), min(self.heading / 3, _TIGHT), 1.0)


class ColumnBand(NamedTuple):
    """The columns that stand side by side."""

    columns: list[int]
    widths: list[float]
    # Where each column's text may start; and the borders of the cells, from 0 to the table's width.
    starts: list[float]
    edges: list[float]


class Fit(NamedTuple):
    # Which of the offered widths.
    page: int
    size: float
    bands: list[ColumnBand]


def fit(needs: Sequence[Need], pages: Sequence[float]) -> Fit | None:
    """With all columns side by side. `pages` are the widths in points to choose from, narrowest first."""
    # Wrapping a long text is better than turning the page.
    ways = ((math.inf, _SIZES), (_COMFORTABLE, _SIZES[1:]))
    squeezes = [(page, width, sizes) for page in range(len(pages)) for width, sizes in ways]
    for page, text_width, sizes in [*squeezes, (len(pages) - 1, _TIGHT, _SIZES[-1:])]:
        least = [need.at_least(text_width) for need in needs]
        for size in sizes:
            if _span(least) <= pages[page] / size:
                return Fit(page, size, [_band(list(range(len(needs))), needs, least, pages[page] / size)])
    return None


def fit_in_bands(needs: Sequence[Need], pages: Sequence[float]) -> Fit:
    """Each band repeats the first column, which numbers the rows, and the second if there is room."""
    size = _SIZES[-1]
    room = pages[-1] / size
    least = [need.at_least(_TIGHT) for need in needs]
    repeated = [0, 1] if _span([*least[:2], max(least)]) <= room else [0]
    groups = [list(repeated)]
    for at in range(len(repeated), len(needs)):
        if len(groups[-1]) > len(repeated) and _span([least[each] for each in [*groups[-1], at]]) > room:
            groups.append(list(repeated))
        groups[-1].append(at)
    return Fit(len(pages) - 1, size, [_band(group, needs, least, room) for group in groups])


def _span(widths: Sequence[float]) -> float:
    return sum(widths) + GAP * (len(widths) - 1) + 2 * _INSET


def _band(columns: list[int], needs: Sequence[Need], least: Sequence[float], room: float) -> ColumnBand:
    """Spare room goes to wrapped values, then to wrapped headings, and then between the columns."""
    widths = [least[at] for at in columns]
    for wanted in ([needs[at].value for at in columns], [needs[at].heading for at in columns]):
        spare = max(room - _span(widths), 0)
        lacking = sorted((want - widths[at], at) for at, want in enumerate(wanted) if want > widths[at])
        for served, (lack, at) in enumerate(lacking):
            given = min(lack, spare / (len(lacking) - served))
            widths[at] += given
            spare -= given
    if len(widths) == 1:
        return ColumnBand(columns, [room - 2 * _INSET], [_INSET], [0, room])
    gap = GAP + (room - _span(widths)) / (len(widths) - 1)
    starts = list(accumulate((width + gap for width in widths[:-1]), initial=_INSET))
    return ColumnBand(columns, widths, starts, [0, *(start - gap / 2 for start in starts[1:]), room])
