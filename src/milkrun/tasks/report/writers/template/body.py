"""The pattern of a region's rows, learned from its samples: their styles, their formulas and their merged cells."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias
from xml.sax.saxutils import escape

from milkrun.tasks.report.writers.template.columns import Placement, formulas_of
from milkrun.tasks.report.writers.template.follow import Follower
from milkrun.tasks.report.writers.template.holes import Stencil
from milkrun.tasks.report.writers.template.package import Unfillable
from milkrun.tasks.report.writers.template.references import (
    LAST_ROW,
    CellReference,
    Corner,
    letters,
    references_in,
    split_formula,
)
from milkrun.tasks.report.writers.template.regions import Region
from milkrun.tasks.report.writers.template.styles import CellStyles

_MOST_BESIDE = 64


class RowNumber(NamedTuple):
    plus: int = 0


class QueryCell(NamedTuple):
    # Among the columns of the scratch file.
    at: int


class Banded(NamedTuple):
    """For the first row, the third and so on; and for the others."""

    odd: str
    even: str


RowPiece: TypeAlias = str | Stencil | RowNumber | QueryCell | Banded
# Runs of cells, each with its first column.
RowPattern: TypeAlias = list[tuple[int, list[RowPiece]]]
_EMPTY: list[RowPiece] = ["/>"]
_Sample: TypeAlias = tuple[int, list[str | CellReference]]


class RegionRows:
    def __init__(self, placement: Placement, follower: Follower, styles: CellStyles) -> None:
        region = self.region = placement.region
        self._follower = follower
        sheet, body = region.sheet, region.body
        layout = follower.layouts[sheet.name.lower()]
        # Blank cells beside the samples draw frames and backgrounds, which run on with the rows.
        beside = [column for column in sheet.rows.get(body.top, {}) if layout.owner(body.top, column) is region]
        beside = [column for column in beside if not body.holds(body.top, column)][:_MOST_BESIDE]
        columns = sorted({*beside, *region.headers})
        # For the first row, for the others, and for the blank one that stands in for no rows.
        self.first: RowPattern = []
        self.later: RowPattern = []
        self.blank: RowPattern = []
        for column, looks in zip(columns, _styles(region, columns), strict=True):
            contents: list[list[RowPiece]] = [_EMPTY] * 3
            if column in placement.sources:
                looks = [styles.showing(each, placement.sources[column][1].type, sheet, column) for each in looks]
                cell: list[RowPiece] = [QueryCell(list(placement.sources).index(column))]
                contents = [cell, cell, _EMPTY]
            elif column in region.headers and (calculated := self._calculated(column)):
                # With no rows, the closing balance is the opening one.
                contents = [*calculated, calculated[0] if _is_balance(region, column) else _EMPTY]
            odd, even = (f' s="{each}"' if each else "" for each in looks)
            style: RowPiece = odd if odd == even else Banded(odd, even)
            for pattern, content in zip((self.first, self.later, self.blank), contents, strict=True):
                # An address makes the file larger and slower, so only a cell after a gap has one.
                if column - 1 not in columns:
                    pattern.append((column, [f'<c r="{letters(column)}', RowNumber(), '"', style, *content]))
                else:
                    pattern[-1][1].extend(["<c", style, *content])
        shown = (sheet.row_attributes.get(row, {}) for row in region.samples)
        model = next((each for each in shown if each.get("hidden") not in ("1", "true")), {})
        # A height that nobody chose fitted the sample's text.
        kept = ("s", "customFormat", "outlineLevel", *(("ht", "customHeight") if _has_own_height(model) else ()))
        self.row_attributes = {name: value for name, value in model.items() if name in kept}
        # What a row takes besides the query's cells, or somewhat more.
        pieces = (piece for _, run in self.later for piece in run)
        self.most_bytes = 100 + sum(piece.size if isinstance(piece, Stencil) else 12 for piece in pieces)

    def _calculated(self, column: int) -> list[list[RowPiece]]:
        """The cell of the first row and of the others, after its style. Empty for a column with no formula."""
        region, formulas = self.region, formulas_of(self.region, column)
        samples = [(row, split_formula(text)) for row, text in zip(region.samples, formulas, strict=False) if text]
        if not samples:
            return []
        if None in formulas[1:]:
            raise self._uneven(column)
        if _is_balance(region, column) and not _reads_own_row(region, region.body.top, formulas[0] or ""):
            raise Unfillable(
                f"the balance in {region.sheet.address(region.body.top, column)} leaves out its own row, so it would "
                f"miss the first row of {region.title}; move the opening balance above the header, and add to it"
            )
        if not formulas[0]:
            return [_EMPTY, self._formula(column, samples)]
        # A running total may start in another way than it goes on.
        if len(samples) > 1 and _steps(samples) is None:
            row, pieces = samples[1]
            if not any(isinstance(it, CellReference) and it.area.top < row for it in pieces):
                raise self._uneven(column)
            return [self._formula(column, samples[:1]), self._formula(column, samples[1:])]
        return [self._formula(column, samples)] * 2

    def _formula(self, column: int, samples: Sequence[_Sample]) -> list[RowPiece]:
        region, follower = self.region, self._follower
        (row, pieces), steps = samples[0], _steps(samples)
        if steps is None:
            raise self._uneven(column)
        where, mark, text = region.sheet.address(row, column), f"{follower.holes.mark}_", ""
        for at, piece in enumerate(pieces):
            if isinstance(piece, str):
                text += piece
                continue
            is_own = piece.sheet.lower() in ("", region.sheet.name.lower())
            is_inside = is_own and region.body.left <= piece.area.left and piece.area.right <= region.body.right
            moving = (
                steps[at] if len(samples) > 1 else [is_inside and self._is_near(each, row) for each in piece.corners]
            )
            if not any(moving):
                text += str(piece)
                continue
            if not is_inside:
                raise Unfillable(
                    f"{where} refers to {piece}, and the samples under it to the cells under that, which are no part "
                    f"of {region.title}; look the value up, or fix the row with $"
                )
            text += piece.prefix + ":".join(
                corner.before_row
                + (
                    f"{mark}{corner.row - row + LAST_ROW}_"
                    if moves
                    else follower.row(region.sheet, corner.row, piece.area.left, is_end=bool(end))
                )
                for end, (corner, moves) in enumerate(zip(piece.corners, moving, strict=True))
            )
        parts = re.split(rf"{mark}([0-9]+)_", escape(follower.formula(text, region.sheet, where)))
        formula: list[RowPiece] = [
            RowNumber(int(part) - LAST_ROW) if at % 2 else follower.holes.stencil(part) for at, part in enumerate(parts)
        ]
        cell = region.sheet.cell(row, column)
        if cell.formula_attributes.get("t") != "array":
            return ["><f>", *formula, "</f></c>"]
        if len(set(cell.formula_attributes["ref"].split(":"))) > 1:
            raise Unfillable(f"the formula in {where} fills several cells of {region.title}; write it for one cell")
        spills = f' cm="{int(cell.attributes["cm"])}"' if "cm" in cell.attributes else ""
        return [f'{spills}><f t="array" ref="{letters(column)}', RowNumber(), '">', *formula, "</f></c>"]

    def _is_near(self, corner: Corner, row: int) -> bool:
        """With one sample to go by: a reference to its own row or to a neighbour moves with it, but not to a total."""
        is_total = (
            corner.row > self.region.body.bottom and not self.region.sheet.cell(corner.row, corner.column).is_blank
        )
        return bool(corner.row) and not corner.row_lock and abs(corner.row - row) <= 1 and not is_total

    def _uneven(self, column: int) -> Unfillable:
        name = self.region.headers[column] or letters(column)
        return Unfillable(
            f'the sample rows of {self.region.title} have different formulas in the column "{name}"; '
            "fill one formula down, and move any subtotals out of the rows"
        )


def _is_balance(region: Region, column: int) -> bool:
    """Whether the last sample works out this column from the cell above and a figure of its own row."""
    row = region.body.bottom
    formula = region.sheet.cell(row, column).formula or ""
    is_carried = any(it.area == (row - 1, column, row - 1, column) and not it.prefix for it in references_in(formula))
    return is_carried and _reads_own_row(region, row, formula)


def _reads_own_row(region: Region, row: int, formula: str) -> bool:
    """Text does not count: a number within a group compares that with the row above, and starts at 1."""
    figures = [at for _, at, cell in region.sheet.cells(region.body._replace(top=row, bottom=row)) if cell.kind == "n"]
    areas = [it.area for it in references_in(formula)]
    return "[#this row]" in formula.lower() or any(area.holds(row, at) for area in areas for at in figures)


def _has_own_height(attributes: dict[str, str]) -> bool:
    return attributes.get("customHeight") in ("1", "true")


def _steps(samples: Sequence[_Sample]) -> dict[int, list[bool]] | None:
    """For each reference, which of its corners move down with the samples. None if these are not one formula."""
    (top, first), (_, last) = samples[0], samples[-1]
    if len(first) != len(last):
        return None
    steps = {
        at: [one.row != other.row for one, other in zip(piece.corners, final.corners, strict=False)]
        for at, (piece, final) in enumerate(zip(first, last, strict=True))
        if isinstance(piece, CellReference) and isinstance(final, CellReference)
    }
    for row, pieces in samples[1:]:
        expected = [
            piece if isinstance(piece, str) else _stepped(piece, steps[at], row - top) for at, piece in enumerate(first)
        ]
        if pieces != expected:
            return None
    return steps


def _stepped(reference: CellReference, moving: list[bool], down: int) -> CellReference:
    pairs = zip(reference.corners, moving, strict=False)
    return reference._replace(corners=tuple(each._replace(row=each.row + down * moves) for each, moves in pairs))


def _styles(region: Region, columns: Sequence[int]) -> list[list[int]]:
    """Each column's style in odd rows and in even ones. One sample that was marked out sets no pattern."""
    rows = [tuple(region.sheet.cell(row, column).style for column in columns) for row in region.samples[:100]]
    # The last may have a line under it.
    alike = rows[:-1] if len(rows) > 3 else rows
    if len(alike) > 1 and all(row == alike[at % 2] for at, row in enumerate(alike)):
        return [list(pair) for pair in zip(*alike[:2], strict=True)]
    # Of styles that are as common, that of the second row: the first and the last often have lines of their own.
    return [[Counter(own).most_common(1)[0][0]] * 2 for own in zip(*rows[1:], rows[0], strict=True)]
