"""Totals that stand above their rows, as in a pivot table or a table of statistics."""

from math import prod
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.tasks.load.summaries.arithmetic import CERTAIN, MOST_COLUMNS
from milkrun.tasks.load.summaries.figures import MOST_DECIMALS, ONE, Parts, Reading, StatedFigure
from milkrun.tasks.load.summaries.rows import FileRows

# The groups whose odds are worked out. More would prove nothing new.
_WEIGHED = 10


class Headings(NamedTuple):
    positions: list[int]
    # Where the last group ends.
    end: int
    odds: float


def headings_of(rows: FileRows, end: int) -> Headings | None:
    """The groups that follow each other from the top, in the column where they reach furthest."""
    found = [
        _groups(reading._replace(values=reading.values[:end]), first)
        for place in rows.numeric[:MOST_COLUMNS]
        for reading in rows.readings(place)
        for first in (0, 1)
    ]
    return max(filter(None, found), key=lambda each: (each.end, len(each.positions), each.odds), default=None)


def _groups(reading: Reading, first: int) -> Headings | None:
    """With `first` at 1, the top row is the total of the groups' totals."""
    # In units of the last digit, where floats add up exactly.
    unit = ONE / 10 ** min(reading.decimals, MOST_DECIMALS)
    values = pc.round(pc.divide(reading.values.cast(pa.float64()), unit)).fill_null(0).combine_chunks()
    running = pc.cumulative_sum(values)
    heads, at = [], first
    while at < len(values) - 1 and (stated := values[at].as_py()):
        if (last := pc.index(running, running[at].as_py() + stated, at + 1).as_py()) < 0:
            break
        heads.append(at)
        at = last + 1
        while at < len(values) and not values[at].as_py():
            at += 1
    if not heads or (first and pc.sum(values.take(heads)).as_py() != values[0].as_py()):
        return None
    odds = (
        Parts(reading, head + 1, below).odds(StatedFigure(int(reading.values[head].as_py()), reading.decimals))
        for head, below in zip(heads[:_WEIGHED], [*heads[1:], at], strict=False)
    )
    return Headings([0] * first + heads, at, min(prod(odds), CERTAIN**3))
