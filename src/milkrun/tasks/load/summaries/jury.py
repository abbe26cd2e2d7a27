"""Searches a file's rows for totals, trailers and notes."""

from bisect import bisect_left
from collections.abc import Collection, Iterable
from itertools import islice
from math import inf, prod

from milkrun.tasks.load.readers.cells import NO_VALUE, is_trailer_code, kind_of
from milkrun.tasks.load.summaries.arithmetic import CERTAIN, UNLIKELY, Sums, Tally
from milkrun.tasks.load.summaries.headings import headings_of
from milkrun.tasks.load.summaries.rows import FileRows
from milkrun.tasks.load.summaries.shapes import (
    APART,
    BELOW,
    GAP,
    NAMED,
    NUMBER,
    PROSE,
    RECORD,
    TEXT,
    WIDTH,
    Trait,
    has_own_key,
    is_indented_note,
    is_only_the_word,
    names_a_total,
    traits_of,
)
from milkrun.tasks.load.summaries.verdicts import (
    Verdict,
    are_totals,
    is_odd,
    of_a_last_row,
    of_a_lone_row,
    of_figures,
    of_words,
)

FOOTER_ROWS = 20
_ABOVE = "it stands above rows that it sums up"
# So many rows of a kind are tried before the kind is given up.
_TRIED = 4
# Labels stand at the left, so the traits of a wide table's other columns add nothing.
_MOST_TRAITS = 40


def verdicts_on(rows: FileRows, end: int, known: Collection[int]) -> dict[int, Verdict]:
    """Of the rows before `end`. Those in `known` are no data."""
    if end < 2:
        return {at: verdict for at, cells, _ in rows.fetch(range(end)) if (verdict := of_a_lone_row(rows, cells))}
    below = Jury(rows, end, known).verdicts()
    is_settled = any(each.outcome == "proved" and each.tally for each in below.values())
    return below if is_settled else _with_headings(rows, end, known) or below


def _with_headings(rows: FileRows, end: int, known: Collection[int]) -> dict[int, Verdict]:
    """Empty unless totals above their rows account for the whole table."""
    if not (headings := headings_of(rows, end)) or headings.end < end - FOOTER_ROWS:
        return {}
    (_, first, _), (_, second, _) = sorted(rows.fetch([0, 1]))
    signs = [_ABOVE] + [NAMED] * (names_a_total(first) and not _is_product(first, has_own_key(first, second)))
    below = Jury(rows, end, {*known, *headings.positions}).verdicts()
    if not all(at in below or at in known for at in range(headings.end, end)):
        return {}
    # A grand total that agrees only without them is a second sign.
    is_backed = any(each.outcome == "proved" and each.tally and each.tally.adds_up for each in below.values())
    is_backed |= NAMED in signs and headings.odds >= UNLIKELY
    if not (is_backed or NAMED in signs or headings.odds >= CERTAIN):
        return {}
    verdict = Verdict("proved" if is_backed else "doubtful", signs, Tally({}, [], headings.odds, 0))
    return below | dict.fromkeys(headings.positions, verdict)


def _is_product(cells: list[str], has_key: bool) -> bool:
    """With the word "total" in its name."""
    return has_key and not any(map(is_only_the_word, cells))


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
        self._try_below_the_total(footer)
        return dict(sorted(self._verdicts.items()))

    def _fetch(self, positions: Iterable[int]) -> None:
        """Each with the row before it."""
        if wanted := {at for each in positions for at in (each, max(0, each - 1)) if at not in self._cells}:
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
        if NAMED in signs and _is_product(self._cells[position], self._has_own_key(position)):
            signs = [sign for sign in signs if sign != NAMED]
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
            if tally := self._tally(sums, at, starts, signs):
                found[at] = signs, tally
                right += tally.adds_up or tally.size == inf
        if len(alike := self._alike(members, {at: tally for at, (_, tally) in found.items()})) < len(members):
            self._try_as_subtotals(Trait(trait.sign, alike))
            return
        tallies = [tally for _, tally in found.values()]
        odds = min(prod(tally.odds for tally in tallies if tally.adds_up), CERTAIN**3)
        if not (is_proved or are_totals(trait.sign, tallies, odds)):
            return
        is_last = len(found) > 1 and members[-1] >= self._end - FOOTER_ROWS
        verdicts = {}
        for at, (signs, tally) in found.items():
            outcome = of_figures(signs, tally, odds, is_last=is_last) if tally.adds_up else "disagrees"
            if not outcome:
                return
            verdicts[at] = self._spared(at, Verdict(outcome, signs, tally))
        self._verdicts |= verdicts
        self._out |= verdicts.keys()

    def _alike(self, members: list[int], tallies: dict[int, Tally]) -> list[int]:
        """Data may share one trait with the totals, but a total that is wrong shares them all.

        And a row that merely repeats the one above it is no total unless it has the label of the others.
        """
        adding = {at for at, tally in tallies.items() if tally.adds_up}
        sums = {at for at in adding if tallies[at].odds > 1}
        # The blank line below a total sets the next row of data apart too.
        members = [at for at in members if at - 1 not in sums or at not in tallies or tallies[at].may_be_total]
        for trait, rows in zip(self._traits, self._members, strict=True):
            if adding and trait.sign and adding <= rows:
                members = [at for at in members if at in rows]
            elif sums <= rows and (sums if trait.sign == NAMED else len(sums) > 1 and not trait.sign):
                members = [at for at in members if at in rows or at not in adding]
        return members

    def _try_as_footer(self, footer: range) -> None:
        """Its rows count only if no data follows them, or if a sum is hardly a coincidence."""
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
            sums = sums or Sums(self._rows, out)
            if tally := self._tally(sums, at, self._starts(at, out, sorted(out))[1::-1], signs):
                if signs == [RECORD] and not (is_trailer_code(cells[0]) or tally.has_sum):
                    signs = []  # The code of the next shop, and a quantity.
                outcome = of_figures(signs, tally, tally.odds, is_last=True)
                if not (outcome or self._rows.numeric):
                    outcome = of_words(signs, cells, has_figure_columns=False)
                if not (outcome or self._has_own_key(at)):
                    outcome = of_a_last_row(signs, tally, at, is_new_table=not self._rows.has_table)
            else:
                signs += [PROSE] if signs and is_indented_note(cells) else []
                in_numbers = (cells[place] for place in self._rows.numeric if place < len(cells))
                if (follows or PROSE in signs) and not all(map(NO_VALUE.fullmatch, in_numbers)):
                    signs.append(TEXT)
                signs += [BELOW] if follows and signs else []
                outcome = of_words(signs, cells, bool(self._rows.numeric))
            sums = None if outcome or run else sums
            run = run | {at: self._spared(at, Verdict(outcome, signs, tally))} if outcome else {}
            if tally and tally.odds >= CERTAIN**2:
                self._verdicts |= run
                self._out |= run.keys()
            elif at in run and tally and tally.adds_up and tally.odds >= 10 * CERTAIN and not self._has_own_key(at):
                self._verdicts[at] = run[at]._replace(outcome="doubtful")  # Unless no data follows it.
        # Rows that outnumber those above them, and do not add up, are the table.
        if not run or sum(each.outcome == "disagrees" for each in run.values()) <= min(run):
            self._verdicts |= run

    def _tally(self, sums: Sums, position: int, starts: list[int], signs: list[str]) -> Tally | None:
        tally = sums.tally(
            position, self._cells[position], starts, is_odd=is_odd(signs), has_key=self._has_own_key(position)
        )
        # A formula leaves no room for a coincidence, however plain the sum.
        return tally._replace(odds=CERTAIN**2) if tally and tally.adds_up and position in self._rows.summed else tally

    def _has_own_key(self, position: int) -> bool:
        self._fetch([position])
        return position not in self._rows.misfits and has_own_key(self._cells[position], self._cells[position - 1])

    def _spared(self, position: int, verdict: Verdict) -> Verdict:
        """A payment of the invoices above it adds up too, and may have a gap. But it says more than a total does."""
        if verdict.outcome != "proved":
            return verdict
        is_thin = not verdict.tally or (set(verdict.signs) <= {NUMBER, GAP} and verdict.tally.odds < CERTAIN)
        if is_thin and self._has_own_key(position):
            return verdict._replace(outcome="doubtful")
        if is_odd(verdict.signs) or not verdict.tally:
            return verdict
        rest = [cell for place, cell in enumerate(self._cells[position]) if cell and place not in verdict.tally.agreed]
        is_bare = len(rest) < 2 and not any(map(str.isdigit, "".join(rest))) and not self._has_own_key(position)
        return verdict if is_bare else verdict._replace(outcome="doubtful")

    def _try_below_the_total(self, footer: range) -> None:
        """What follows the total of the whole table, such as VAT or an average, is hardly data."""
        totals = [at for at, each in self._verdicts.items() if each.tally and each.outcome == "proved"]
        if not totals or (last := max(totals)) not in footer or "sub" in " ".join(self._cells[last]).lower():
            return
        if (tally := self._verdicts[last].tally) and not tally.start and 2 * last >= self._end:
            for at in range(last + 1, self._end):
                if at not in self._out and not kind_of(self._cells[at][0]):
                    self._verdicts.setdefault(at, Verdict("doubtful", [BELOW]))

    def _try_again(self) -> None:
        """A total may have seemed wrong only because another one above it was not yet known."""
        if wrong := [at for at, verdict in self._verdicts.items() if verdict.outcome == "disagrees"]:
            out = self._out | self._verdicts.keys()
            sums, ordered = Sums(self._rows, out), sorted(out)
            for at in sorted(wrong):
                signs = self._signs(at, out)
                tally = self._tally(sums, at, self._starts(at, out, ordered), signs)
                if not (tally and tally.adds_up):
                    return
                outcome = of_figures(signs, tally, tally.odds, is_last=True)
                self._verdicts[at] = Verdict(outcome or "doubtful", signs, tally)
