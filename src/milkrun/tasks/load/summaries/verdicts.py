"""Weighs the signs that a row is a total, a trailer or a note. docs/reference/totals.md has them as a table."""

from bisect import bisect_left
from collections.abc import Collection, Iterable
from itertools import islice
from math import inf, prod
from typing import Literal, NamedTuple

from milkrun.tasks.load.readers.header import kind_of
from milkrun.tasks.load.summaries.arithmetic import CERTAIN, UNLIKELY, Sums, Tally
from milkrun.tasks.load.summaries.rows import FileRows
from milkrun.tasks.load.summaries.shapes import APART, CAPTION, GAP, NAMED, PROSE, TEXT, WIDTH, WORDS, Trait, traits_of

FOOTER_ROWS = 20
_BELOW = "it stands below a total or a note"
# So many rows of a kind are tried before the kind is given up.
_TRIED = 4
# Labels stand at the left, so the traits of a wide table's other columns add nothing.
_MOST_TRAITS = 40

Outcome = Literal["proved", "doubtful", "disagrees"]


class Verdict(NamedTuple):
    outcome: Outcome
    signs: list[str]
    # None for a row with no figures.
    tally: Tally | None = None


def _is_odd(signs: Collection[str]) -> bool:
    return len(signs) > 1 or bool(set(signs) - {GAP, APART})


def _of_figures(signs: Collection[str], tally: Tally, odds: float, *, is_last: bool) -> Outcome | None:
    """None for a row of data."""
    labelled = NAMED in signs or CAPTION in signs
    # Unlike a gap or a blank line, which data often has.
    is_marked_out = labelled or WORDS in signs or WIDTH in signs
    weight = len(signs) + (CAPTION in signs)
    if tally.adds_up:
        if weight >= (1 if odds >= CERTAIN else 2 if odds >= UNLIKELY or labelled else 3):
            return "proved"
        backed = is_marked_out + (odds >= UNLIKELY) + is_last
        return "doubtful" if odds >= CERTAIN or weight > 1 or (weight and backed > 1) else None
    if set(signs) == {WIDTH, APART} and not tally.agreed:
        return None  # It stays a bad row.
    if weight > 1 or (weight and odds >= CERTAIN):
        return "disagrees"
    if odds >= CERTAIN**2:
        return "doubtful"
    return "disagrees" if weight and tally.size > (1 if is_marked_out else CERTAIN**3) else None


def _are_totals(sign: str, tallies: list[Tally], odds: float) -> bool:
    """Of rows that share a trait. `odds` are those of all that add up."""
    right = sum(tally.adds_up for tally in tallies)
    if right == len(tallies):
        return right > (0 if sign else 1)
    if all(tally.may_be_total for tally in tallies):
        return odds >= (UNLIKELY if sign else CERTAIN) or (
            len(tallies) > 1 and all(each.size == inf for each in tallies)
        )
    return bool(sign) and 2 * right >= len(tallies) and odds >= (UNLIKELY if sign == NAMED else CERTAIN**2)


def _of_words(signs: Collection[str], cells: list[str], has_figure_columns: bool) -> Outcome | None:
    if WIDTH in signs:  # It is not data in any case, but may be what is left of a row.
        return "proved" if set(signs) - {WIDTH, APART} else "doubtful" if APART in signs else None
    is_alone = len(cells) > 2 and GAP in signs and not any(cells[1:])
    weight = len(signs) + (PROSE in signs and is_alone and has_figure_columns)
    if weight > 2 and {PROSE, CAPTION, _BELOW} & set(signs):
        return "proved"
    return "doubtful" if weight > 1 or _BELOW in signs else None


class Jury:
    """Of the rows before `end`. Those in `known` are no data."""

    def __init__(self, rows: FileRows, end: int, known: Collection[int]) -> None:
        self._rows, self._end = rows, end
        self._out = set(known)
        self._traits = [trait for trait in traits_of(rows, end, max(FOOTER_ROWS, 2 * end // 3)) if trait.rows]
        self._members = [set(trait.rows) for trait in self._traits]
        self._cells: dict[int, list[str]] = {}
        self._verdicts: dict[int, Verdict] = {}

    def verdicts(self) -> dict[int, Verdict]:
        footer = range(max(1, self._end - FOOTER_ROWS), self._end)
        self._fetch([*footer, *(at for trait in self._traits for at in trait.rows[:_TRIED])])
        # The commonest first, since a grand total adds up only once its subtotals are known.
        for trait in sorted(self._traits[:_MOST_TRAITS], key=lambda trait: -len(trait.rows)):
            self._try_as_subtotals(trait)
        self._try_as_footer(footer)
        self._try_again()
        return dict(sorted(self._verdicts.items()))

    def _fetch(self, positions: Iterable[int]) -> None:
        if wanted := set(positions) - self._cells.keys():
            self._cells |= {at: cells for at, cells, _ in self._rows.fetch(wanted)}

    def _signs(self, position: int, out: Collection[int]) -> list[str]:
        """The traits of a row that no row of data above it has."""
        signs = []
        for trait, members in zip(self._traits, self._members, strict=True):
            if trait.sign and position in members:
                # Blank lines may stand on either side of a subtotal.
                above = islice(trait.rows, min(bisect_left(trait.rows, position), 100))
                if all(at in out or (trait.sign == APART and at - 1 in out) for at in above):
                    signs.append(trait.sign)
        return list(dict.fromkeys(signs))

    def _starts(self, position: int, out: Collection[int], ordered: list[int]) -> list[int]:
        """Where its rows may start: below the last total, or the last with as many totals above it, or at the top."""
        first = position
        while first - 1 in out and position - first < FOOTER_ROWS:
            first -= 1
        earlier = (ordered[at] for at in range(bisect_left(ordered, first) - 1, -1, -1))
        nearest = next(earlier, -1)

        def is_as_high(at: int) -> bool:
            return all(at - step in out for step in range(position - first + 1))

        as_high = nearest if is_as_high(nearest) else next(filter(is_as_high, earlier), -1)
        return [as_high + 1, 0, nearest + 1]

    def _try_as_subtotals(self, trait: Trait) -> None:
        """Rows that share a trait are totals if they mostly add up. Then one that does not has lost rows."""
        members = [at for at in trait.rows if at not in self._out and at]
        if not members or not self._rows.numeric or len(self._rows.names) < 2:
            return
        out = self._out | set(members)
        sums, ordered = Sums(self._rows, out), sorted(out)
        # A company called Total does not have empty cells in all of its rows and in no others.
        is_proved = trait.sign == NAMED and len(members) > 1 and Trait(GAP, trait.rows) in self._traits
        found: dict[int, tuple[list[str], Tally]] = {}
        right = 0
        for number, at in enumerate(members):
            if number >= _TRIED:
                is_plain = number == 10 * _TRIED and all(tally.odds <= 1 for _, tally in found.values())
                if not is_proved and (4 * right < number or is_plain):
                    return
                self._fetch(members if number == _TRIED else ())
            self._fetch([at])
            signs = self._signs(at, out)
            starts = self._starts(at, out, ordered)
            if tally := sums.tally(at, self._cells[at], starts, is_odd=_is_odd(signs)):
                found[at] = signs, tally
                right += tally.adds_up or tally.size == inf
        # Data may share one trait with the totals, but a total that is wrong shares them all.
        adding = {at for at, (_, tally) in found.items() if tally.adds_up}
        shared = [rows for each, rows in zip(self._traits, self._members, strict=True) if each.sign and adding <= rows]
        alike = [at for at in members if all(at in rows for rows in shared)]
        if adding and len(alike) < len(members):
            self._try_as_subtotals(Trait(trait.sign, alike))
            return
        tallies = [tally for _, tally in found.values()]
        odds = min(prod(tally.odds for tally in tallies if tally.adds_up), CERTAIN**3)
        if not (is_proved or _are_totals(trait.sign, tallies, odds)):
            return
        is_last = len(found) > 1 and members[-1] >= self._end - FOOTER_ROWS
        verdicts = {}
        for at, (signs, tally) in found.items():
            outcome = _of_figures(signs, tally, odds, is_last=is_last) if tally.adds_up else "disagrees"
            if not outcome:
                return
            verdicts[at] = Verdict(outcome, signs, tally)
        self._verdicts |= verdicts
        self._out |= verdicts.keys()

    def _try_as_footer(self, footer: range) -> None:
        """Its rows count only if no data follows them, or if a sum is beyond all doubt."""
        run: dict[int, Verdict] = {}
        sums = None
        for at in footer:
            if at in self._out:
                continue
            out = self._out | run.keys()
            cells, signs = self._cells[at], self._signs(at, out)
            if at in self._rows.misfits and WIDTH not in signs:
                signs.insert(0, WIDTH)
            follows = at - 1 in out and (at - 1 in run or at - 1 in self._verdicts)
            if not (signs or follows) and kind_of(cells[0]):  # It has an id or a date, and all else that a row has.
                sums, run = None if run else sums, {}
                continue
            sums = sums or Sums(self._rows, out)
            if tally := sums.tally(at, cells, self._starts(at, out, sorted(out))[1::-1], is_odd=_is_odd(signs)):
                outcome = _of_figures(signs, tally, tally.odds, is_last=True)
            else:
                if any(cells[place] for place in self._rows.numeric if place < len(cells)) and (
                    follows or PROSE in signs
                ):
                    signs.append(TEXT)
                signs += [_BELOW] if follows and signs else []
                outcome = _of_words(signs, cells, bool(self._rows.numeric))
            sums = None if outcome or run else sums
            run = run | {at: Verdict(outcome, signs, tally)} if outcome else {}
            if tally and tally.odds >= CERTAIN**2:
                self._verdicts |= run
                self._out |= run.keys()
        # Rows that outnumber those above them, and do not add up, are the table.
        if not run or sum(each.outcome == "disagrees" for each in run.values()) <= min(run):
            self._verdicts |= run

    def _try_again(self) -> None:
        """A total may have seemed wrong only because another one above it was not yet known."""
        if wrong := [at for at, verdict in self._verdicts.items() if verdict.outcome == "disagrees"]:
            out = self._out | self._verdicts.keys()
            sums, ordered = Sums(self._rows, out), sorted(out)
            for at in sorted(wrong):
                signs = self._signs(at, out)
                tally = sums.tally(at, self._cells[at], self._starts(at, out, ordered), is_odd=_is_odd(signs))
                if not (tally and tally.adds_up):
                    return
                outcome = _of_figures(signs, tally, tally.odds, is_last=True)
                self._verdicts[at] = Verdict(outcome or "doubtful", signs, tally)
