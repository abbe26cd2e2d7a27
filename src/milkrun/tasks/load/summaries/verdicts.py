"""Weighs the signs that a row is a total, a trailer or a note. docs/reference/totals.md has them as a table."""

import re
from collections.abc import Collection
from math import inf
from typing import Literal, NamedTuple

from milkrun.tasks.load.readers.cells import kind_of
from milkrun.tasks.load.summaries.arithmetic import CERTAIN, UNLIKELY, Tally, figures_in
from milkrun.tasks.load.summaries.figures import ONE, any_figure
from milkrun.tasks.load.summaries.rows import FileRows
from milkrun.tasks.load.summaries.shapes import (
    APART,
    BELOW,
    CAPTION,
    FAMILIAR,
    GAP,
    NAMED,
    PROSE,
    RECORD,
    TEXT,
    WIDTH,
    WORDS,
    is_only_the_word,
    is_surely_prose,
    names_a_total,
)

# The odds from which a last row stops the load by its arithmetic alone. Single digits hardly reach them by chance.
_TOO_UNLIKELY = 50
_ALONE = "it is the only row"

Outcome = Literal["proved", "doubtful", "disagrees"]


class Verdict(NamedTuple):
    outcome: Outcome
    signs: list[str]
    # None for a row with no figures.
    tally: Tally | None = None


def is_odd(signs: Collection[str]) -> bool:
    return len(signs) > 1 or bool(set(signs) - {GAP, APART})


def of_figures(signs: Collection[str], tally: Tally, odds: float, *, is_last: bool) -> Outcome | None:
    """None for a row of data."""
    labelled = bool({NAMED, CAPTION, FAMILIAR} & set(signs))
    # Unlike a gap or a blank line, which data often has.
    is_marked_out = labelled or bool({WORDS, WIDTH, RECORD} & set(signs))
    weight = len(signs) + (CAPTION in signs) + (FAMILIAR in signs)
    if tally.adds_up:
        if weight >= (1 if odds >= CERTAIN else 2 if odds >= UNLIKELY or labelled else 3):
            return "proved"
        backed = is_marked_out + (odds >= UNLIKELY) + is_last
        return "doubtful" if odds >= CERTAIN or weight > 1 or (weight and backed > 1) else None
    if set(signs) == {WIDTH, APART} and not tally.agreed:
        return None  # It stays a bad row.
    if weight > 1 or (weight and odds >= CERTAIN):
        return "disagrees"
    if odds >= CERTAIN * (UNLIKELY if len(tally.agreed) > 1 else CERTAIN):
        return "doubtful"
    return "disagrees" if weight and tally.size > (1 if is_marked_out else CERTAIN**3) else None


def of_a_last_row(signs: Collection[str], tally: Tally, above: int, *, is_new_table: bool) -> Outcome | None:
    """With no key of its own, it takes less. A table that exists knows what its totals are called."""
    if tally.adds_up:
        return "doubtful" if tally.odds >= _TOO_UNLIKELY and above > 2 and not tally.start else None
    return "disagrees" if is_new_table and (tally.size == inf or (GAP in signs and tally.exceeds)) else None


def are_totals(sign: str, tallies: list[Tally], odds: float) -> bool:
    """Of rows that share a trait. `odds` are those of all that add up."""
    right = sum(tally.adds_up for tally in tallies)
    if right == len(tallies):
        return right > (0 if sign else 1)
    if all(tally.may_be_total for tally in tallies):
        return odds >= (UNLIKELY if sign else CERTAIN) or (
            len(tallies) > 1 and all(each.size == inf for each in tallies)
        )
    return bool(sign) and 2 * right >= len(tallies) and odds >= (UNLIKELY if sign == NAMED else CERTAIN**2)


def of_words(signs: Collection[str], cells: list[str], has_figure_columns: bool) -> Outcome | None:
    if WIDTH in signs:  # It is not data in any case, but may be what is left of a row.
        return "proved" if set(signs) - {WIDTH, APART} else "doubtful" if APART in signs else None
    # Beside a single empty cell, a sentence may be a long title.
    is_alone = len(cells) > 1 + cells[0][:1].isalpha() and GAP in signs and not any(cells[1:])
    weight = len(signs) + (PROSE in signs and is_surely_prose(cells[0]) and is_alone and has_figure_columns)
    # Data has words for a missing number too, such as `pending`.
    is_excused = TEXT in signs and not {CAPTION, WORDS} & set(signs)
    if weight - is_excused > 2 and {PROSE, CAPTION, BELOW} & set(signs):
        return "proved"
    # Such as a sum of hours and minutes.
    is_unread = NAMED in signs and is_only_the_word(cells[0]) and any(map(str.isdigit, "".join(cells)))
    return "doubtful" if weight > 1 or BELOW in signs or is_unread else None


def of_a_lone_row(rows: FileRows, cells: list[str]) -> Verdict | None:
    """On a day with no rows a file may still have its trailer, with a sum of 0 and a count of at most its lines."""
    values = [found.value for cell in figures_in(cells).values() if (found := any_figure(cell))]
    is_named = names_a_total(cells)
    signs = [FAMILIAR] * (cells[0] == rows.usual_total != "") + [NAMED] * is_named + [WIDTH] * bool(rows.misfits)
    if 0 in values and set(values) <= {0, ONE, 2 * ONE}:
        nothing = Tally({0: "rows"}, [], 1, 0)
        # A short row may be what is left of a row of data.
        is_labelled = re.search(r"^[A-Z]+$|:$|\d \w", cells[0])
        if FAMILIAR in signs or (WIDTH in signs and is_labelled):
            return Verdict("proved", signs, nothing)
        if any(map(is_only_the_word, cells)):
            return Verdict("doubtful" if kind_of(cells[0]) else "proved", signs, nothing)
        is_code = cells[0].isalpha() and cells[0].isupper() and len(values) == 2 and not rows.has_table
        return Verdict("doubtful", [_ALONE], nothing) if is_code else None
    if values and (FAMILIAR in signs or (is_only_the_word(cells[0]) and "" in cells)):
        return Verdict("disagrees", signs, Tally({}, ["no row stands above it"], 1, 0))
    is_a_message = cells[0].count(" ") > 1 and len(cells) > 2 and not any(cells[1:])
    return Verdict("doubtful", [PROSE, _ALONE]) if is_a_message else None
