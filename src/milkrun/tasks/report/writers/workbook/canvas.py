"""The widths of a sheet's columns, which its table shares with the title, the KPIs and the charts above it."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise

# In pixels, as all sizes here. Beyond the widest, a table runs on to the right of what stands above it.
_WIDEST = 1400
# A table of few columns looks lost if they are stretched further.
_WIDEST_STRETCHED = 240


class SheetCanvas:
    def __init__(self, widths: Sequence[float], least: float = 0, cards: int = 0, least_card: float = 0) -> None:
        """Stretches the columns, or adds some, until they make `least` pixels and `cards` equal groups."""
        self.widths = list(widths)
        edges = list(accumulate(widths))
        # How many columns the title and the charts cover.
        self.span = min(len(widths), bisect_left(edges, _WIDEST) + 1)
        width = max(least, edges[self.span - 1], cards * least_card)
        # The columns of each KPI.
        self.cards = self._grouped(cards, width, least_card) if cards else []
        if not cards:
            self._stretch(range(self.span), min(width, _WIDEST_STRETCHED * self.span))
            if (rest := width - sum(self.widths[: self.span])) > 1:
                self.widths.append(rest)
                self.span += 1
        if least and self.span == len(self.widths):
            self.widths.append(3)  # Or the edge of the print would cut off a chart's border.
        self._edges = [0, *accumulate(self.widths)]
        self.width, self.whole_width = self._edges[self.span], self._edges[-1]

    def at(self, x: float) -> tuple[int, float]:
        """The column in which a point lies, and how far in. An edge stays one where columns come out wider."""
        column = max(bisect_left(self._edges, x + 0.5) - 1, 0)
        return column, max(x - self._edges[column], 0)

    def _grouped(self, cards: int, width: float, least_card: float) -> list[range]:
        self.span = max(self.span, cards)
        self.widths += [1.0] * (self.span - len(self.widths))
        edges = [0, *accumulate(self.widths[: self.span])]
        cuts = [0]
        for left in range(cards - 1, 0, -1):
            goal = edges[cuts[-1]] + (edges[-1] - edges[cuts[-1]]) / (left + 1)
            # A spare column is best put under the first card, where text to the left meets a number to the right.
            goal += 0.35 * edges[-1] / self.span * (len(cuts) == 1 and self.span == cards + 1)
            cuts.append(min((abs(edges[at] - goal), at) for at in range(cuts[-1] + 1, self.span - left + 1))[1])
        groups = [range(*bounds) for bounds in pairwise([*cuts, self.span])]
        needed = [max(edges[group.stop] - edges[group.start], least_card) for group in groups]
        # Equal cards look best, unless one wide column would make them all huge.
        each = max(needed) if cards * max(needed) <= 1.2 * width else least_card
        for group in groups:
            self._stretch(group, max(each, _share(width, needed)))
        return groups

    def _stretch(self, columns: range, width: float) -> None:
        spare = max(width - sum(self.widths[at] for at in columns), 0)
        for at in columns:
            self.widths[at] += spare / len(columns)


def _share(width: float, needed: list[float]) -> float:
    """What is left for each of those that do not need more."""
    needed = sorted(needed)
    while len(needed) > 1 and needed[-1] > width / len(needed):
        width -= needed.pop()
    return width / len(needed)
