"""How far each cell of a sheet moves when its regions get more or fewer rows than they have samples.

The sheet is cut into lanes that stand side by side, and into layers that lie on each other. What lies under a region
moves with it, and what stands beside it stays. What is wider than a lane moves as far as the longest lane above it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from milkrun.tasks.report.writers.template.book import TemplateSheet
from milkrun.tasks.report.writers.template.package import Unfillable
from milkrun.tasks.report.writers.template.references import LAST_ROW, Area
from milkrun.tasks.report.writers.template.regions import Region

# The rows of each region, by its key.
RowCounts: TypeAlias = Mapping[str, int]


def growth(region: Region, counts: RowCounts) -> int:
    """A table cannot have no row, so a blank one stays."""
    return max(counts[region.key], 1) - len(region.samples)


class _Piece(NamedTuple):
    """Cells that must stay together."""

    area: Area
    region: Region | None = None


class _Lanes(NamedTuple):
    # Each with its first column. It reaches to the next, and the first also takes what is left of it.
    lanes: list[tuple[int, _Arrangement]]

    def at(self, column: int) -> _Arrangement:
        return next((lane for left, lane in reversed(self.lanes) if left <= column), self.lanes[0][1])


class _Layers(NamedTuple):
    upper: _Arrangement
    last_row: int
    lower: _Arrangement

    def at(self, row: int) -> _Arrangement:
        return self.upper if row <= self.last_row else self.lower


_Arrangement: TypeAlias = Region | _Lanes | _Layers | None


class SheetLayout:
    def __init__(self, sheet: TemplateSheet, regions: Sequence[Region], drawings: Iterable[Area]) -> None:
        self.regions = regions
        pieces = [*(_Piece(region.area, region) for region in regions), *_other_pieces(sheet, regions)]
        floating = [_Piece(area) for area in drawings if not any(area.overlaps(each.area) for each in regions)]
        try:
            self._arrangement = _arrange(pieces + floating)
        except Unfillable:  # A picture may lie over anything.
            self._arrangement = _arrange(pieces)
        # Columns move alike from one of these to the next.
        self.edges = sorted(_edges(self._arrangement))

    def owner(self, row: int, column: int) -> Region | None:
        """The region that repeats this cell in each of its rows. It may be a blank one beside it."""
        node = self._arrangement
        while isinstance(node, _Lanes | _Layers):
            node = node.at(column) if isinstance(node, _Lanes) else node.at(row)
        return node if node and row in node.samples else None

    def row(self, row: int, column: int, counts: RowCounts) -> int:
        """Where a cell comes to be. A sample row keeps its place among the region's rows."""
        node, moved = self._arrangement, row
        while isinstance(node, _Lanes | _Layers):
            if isinstance(node, _Lanes):
                node = node.at(column)
            elif row <= node.last_row:
                node = node.upper
            else:
                moved += _growth(node.upper, counts)
                node = node.lower
        return moved + growth(node, counts) if node and row > node.body.bottom else moved

    def last_row(self, row: int, column: int, counts: RowCounts) -> int:
        """The same for the end of a range, which grows if it is the last sample."""
        if row == LAST_ROW:
            return row
        moved, region = self.row(row, column, counts), self.owner(row, column)
        if region:
            end = moved + region.body.bottom - row + growth(region, counts)
            moved = end if row == region.body.bottom else min(moved, end)
        return min(moved, LAST_ROW)


def _growth(node: _Arrangement, counts: RowCounts) -> int:
    if isinstance(node, _Lanes):
        return max(_growth(lane, counts) for _, lane in node.lanes)
    if isinstance(node, _Layers):
        return _growth(node.upper, counts) + _growth(node.lower, counts)
    return growth(node, counts) if node else 0


def _edges(node: _Arrangement) -> set[int]:
    if isinstance(node, _Lanes):
        return {edge for left, lane in node.lanes for edge in (left, *_edges(lane))}
    return _edges(node.upper) | _edges(node.lower) if isinstance(node, _Layers) else set()


def _other_pieces(sheet: TemplateSheet, regions: Sequence[Region]) -> list[_Piece]:
    areas = [*sheet.merged, *(table.area for table in sheet.tables)]
    areas = [area for area in areas if not any(area.overlaps(region.area) for region in regions)]
    areas += [Area(row, run[0], row, run[-1]) for row, run in sheet.runs([region.area for region in regions])]
    return [_Piece(area) for area in areas]


def _arrange(pieces: list[_Piece]) -> _Arrangement:
    regions = [piece.region for piece in pieces if piece.region]
    if not regions:
        return None
    first = min(regions, key=lambda region: region.body.top)
    pieces = [piece for piece in pieces if piece.area.bottom >= first.body.top]
    if len(pieces) == 1:
        return first
    lanes = _apart(pieces, "left", "right")
    if bridges := list(_bridges(lanes, first)):
        pieces += bridges
        lanes = _apart(pieces, "left", "right")
    if len(lanes) > 1:
        return _Lanes([(lane[0].area.left, _arrange(lane)) for lane in lanes])
    layers = _apart(pieces, "top", "bottom")
    if len(layers) == 1:
        raise Unfillable(
            f"{first.title} cannot grow without tearing apart what stands beside and under it; "
            "leave a free row or column between them"
        )
    # The upper layer reaches down to the first thing that closes the gap between its lanes.
    taken, covered = 0, 0
    for layer in layers[:-1]:
        for area, _ in layer:
            covered |= (1 << 2 * area.right + 1) - (1 << 2 * area.left)
        is_closed = (covered & ~(covered << 1)).bit_count() == 1
        if taken and is_closed:
            break
        taken += 1
    upper, lower = ([piece for layer in part for piece in layer] for part in (layers[:taken], layers[taken:]))
    return _Layers(_arrange(upper), max(piece.area.bottom for piece in upper), _arrange(lower))


def _bridges(lanes: list[list[_Piece]], first: Region) -> Iterator[_Piece]:
    """A lane that starts level with something under the region moves with that, as two signatures do."""
    own = next(lane for lane in lanes if any(piece.region is first for piece in lane))
    under = {piece.area.top: piece.area.left for piece in own if piece.area.top > first.area.bottom}
    for lane in lanes:
        start = min(piece.area for piece in lane)
        if lane is not own and start.top in under:
            left, right = sorted((start.left, under[start.top]))
            yield _Piece(Area(start.top, left, start.top, right))


def _apart(pieces: list[_Piece], start: str, end: str) -> list[list[_Piece]]:
    """In groups that a straight line can part."""
    groups: list[list[_Piece]] = []
    reach = 0
    for piece in sorted(pieces, key=lambda each: getattr(each.area, start)):
        if getattr(piece.area, start) > reach:
            groups.append([])
        groups[-1].append(piece)
        reach = max(reach, getattr(piece.area, end))
    return groups
