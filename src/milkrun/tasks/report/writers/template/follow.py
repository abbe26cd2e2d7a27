"""Rewrites formulas and addresses so that they follow the cells that they mean."""

import re
from collections.abc import Mapping
from enum import Enum, auto

from milkrun.tasks.report.writers.template.book import TemplateBook, TemplateSheet
from milkrun.tasks.report.writers.template.holes import Filling, Holes
from milkrun.tasks.report.writers.template.layout import RowCounts, SheetLayout
from milkrun.tasks.report.writers.template.package import Element, Unfillable
from milkrun.tasks.report.writers.template.references import (
    LAST_ROW,
    Area,
    CellReference,
    only_reference,
    reads_another_file,
    references_in,
    split_formula,
    texts_in,
)
from milkrun.tasks.report.writers.template.regions import Region

_OF_MANY = re.compile(r"(?i)\b((SUM|AVERAGE|COUNTA?|MIN|MAX|MEDIAN)\(|SUBTOTAL\([0-9]+, ?)$")
_TAKES_RANGES = re.compile(
    r"(?i)\b((SUM|COUNT|AVERAGE|STDEV|VAR|PERCENTILE|QUARTILE|RANK|SORT)[\w.]*|(MIN|MAX)(A|IFS)?|MEDIAN|LARGE|SMALL"
    r"|SUBTOTAL|AGGREGATE|PRODUCT|INDEX|X?MATCH|X?LOOKUP|FILTER|UNIQUE|ROWS|TEXTJOIN|X?NPV|X?IRR)\("
)


class Purpose(Enum):
    # It gives a figure, so a reference that could mean two things is refused.
    FIGURE = auto()
    # The same for a chart's series, where one cell is a range if there is one sample.
    SERIES = auto()
    # It is written for one cell and applied to many, so only the rows with a `$` stand for ranges.
    RULE = auto()
    # It says where something applies.
    PLACE = auto()


class Follower:
    def __init__(self, book: TemplateBook, layouts: Mapping[str, SheetLayout], holes: Holes) -> None:
        """`layouts` has the sheets with regions, by their names in lower case."""
        self._book, self.layouts, self.holes = book, layouts, holes
        regions = [region for layout in layouts.values() for region in layout.regions]
        # Each region grows by another amount, so that a template is refused for all data or for none.
        self._trial = {region.key: len(region.samples) + 1009 + at for at, region in enumerate(regions)}

    def formula(self, text: str, home: TemplateSheet | None, where: str, purpose: Purpose = Purpose.FIGURE) -> str:
        """With holes. `home` is the sheet that a reference means if it names none."""
        self.require_followable(text, home, where, purpose)
        pieces = split_formula(text)
        result: list[str] = []
        for at, piece in enumerate(pieces):
            if isinstance(piece, CellReference):
                is_summed = _OF_MANY.search(str(pieces[at - 1])) and str(pieces[at + 1]).startswith(")")
                own = Purpose.SERIES if is_summed and purpose is Purpose.FIGURE else purpose
                may_be_range = len(piece.corners) == 1 and _TAKES_RANGES.search("".join(result))
                if own is Purpose.FIGURE and may_be_range and (region := self._with_one_sample(piece, home)):
                    raise Unfillable(
                        f"{where} refers to {piece}, which could mean the first row of {region.title} or all its "
                        "rows; add a second sample row, and refer to the first or to both"
                    )
                result.append(self.reference(piece, home, where, own))
            else:
                result.append(piece)
        return "".join(result)

    def require_followable(self, text: str, home: TemplateSheet | None, where: str, purpose: Purpose) -> None:
        if purpose in (Purpose.FIGURE, Purpose.SERIES) and reads_another_file(text):
            raise Unfillable(
                f"{where} reads another workbook, which recipients do not have, so its figure would be an old one; "
                'break the link in Excel, or bring the figure in through "values"'
            )
        for quoted in texts_in(text) if "INDIRECT(" in text.upper() else ():
            for reference in references_in(quoted):
                if self._moves(reference, (reference.sheet or (home.name if home else "")).lower()):
                    raise Unfillable(f"{where} has {reference} as text, which cannot follow the rows; drop INDIRECT")

    def text_of(self, element: Element, home: TemplateSheet | None, where: str, purpose: Purpose) -> None:
        if element.text:
            element.text = self.formula(element.text, home, where, purpose)

    def places(self, element: Element, home: TemplateSheet, *attributes: str) -> None:
        for name in attributes:
            if element.get(name):
                element.set(name, self.formula(element.get(name), home, "", Purpose.PLACE))

    def is_replaced(self, sheet: TemplateSheet, row: int, column: int) -> bool:
        """Whether the cell is a sample's, or a named one that gets a value."""
        layout = self.layouts.get(sheet.name.lower())
        return bool((layout and layout.owner(row, column)) or sheet.cell(row, column).hole)

    def row(self, sheet: TemplateSheet, row: int, column: int, plus: int = 0, *, is_end: bool = False) -> str:
        """The number of the row that a cell comes to be in."""
        layout = self.layouts.get(sheet.name.lower())
        if layout is None:
            return str(row + plus)
        move = layout.last_row if is_end else layout.row
        return self.holes.add(lambda filling: min(move(row, column, filling.counts), LAST_ROW) + plus)

    def reference(self, reference: CellReference, home: TemplateSheet | None, where: str, purpose: Purpose) -> str:
        name = (reference.sheet or (home.name if home else "")).lower()
        if ":" in name and any(self._moves(reference, each) for each in self._sheets_between(*name.split(":", 1))):
            raise Unfillable(f"{where} refers to {reference}, which moves on only some of these sheets; name each one")
        layout, area = self.layouts.get(name), reference.area
        if layout is None or not reference.corners[0].row:
            return str(reference)
        grows = len(reference.corners) > 1 or purpose in (Purpose.SERIES, Purpose.PLACE)
        if purpose is Purpose.RULE:
            grows = grows and bool(reference.corners[-1].row_lock)
        elif purpose is not Purpose.PLACE:
            self._require_one_meaning(reference, layout, where)
        elif len(reference.corners) == 1:
            owner = layout.owner(area.top, area.left)
            grows = owner is not None and area.top == owner.body.bottom

        def moved(filling: Filling) -> str:
            spans = _spans(layout, area, filling.counts, grows=grows)
            top, bottom = min(top for top, _ in spans), max(bottom for _, bottom in spans)
            # It was meant for later samples than there are rows. No cell is left for it but one that nobody uses.
            if top > bottom:
                top = bottom = LAST_ROW
            return str(reference.between(top, bottom)._replace(prefix=""))

        return reference.prefix + self.holes.add(moved)

    def _require_one_meaning(self, reference: CellReference, layout: SheetLayout, where: str) -> None:
        area = reference.area
        for region in layout.regions:
            body = region.body
            if area.shares_columns(body) and (
                body.top < area.top <= body.bottom or body.top < area.bottom < body.bottom
            ):
                raise Unfillable(
                    f"{where} refers to {reference}, which is only some of the sample rows of {region.title} "
                    f"(rows {body.top} to {body.bottom}); refer to all of them, or pick a row with INDEX, "
                    "such as the last with INDEX(range, ROWS(range))"
                )
        if len(_spans(layout, area, self._trial, grows=len(reference.corners) > 1)) > 1:
            raise Unfillable(
                f"{where} refers to {reference}, of which only some columns move when rows are added; "
                "split it into a range for each table"
            )

    def _moves(self, reference: CellReference, sheet: str) -> bool:
        layout, area = self.layouts.get(sheet), reference.area
        if layout is None or not reference.corners[0].row:
            return False
        return _spans(layout, area, self._trial, grows=len(reference.corners) > 1) != {(area.top, area.bottom)}

    def _sheets_between(self, first: str, last: str) -> list[str]:
        order = [name.lower() for name in self._book.order]
        return order[order.index(first) : order.index(last) + 1] if {first, last} <= {*order} else []

    def names(self) -> None:
        for element in self._book.names:
            name, text = element.get("name"), element.text or ""
            scope = element.get("localSheetId")
            home = self._book.sheets.get(self._book.order[int(scope)].lower()) if scope else None
            # Names that lead to other files are often left over, and matter only to a formula that uses them.
            if reads_another_file(text):
                if user := self._book.user_of(name):
                    self.require_followable(text, home, user, Purpose.FIGURE)
                continue
            is_place = name.startswith("_xlnm.")
            # A name for a column of one sample is a name for the column.
            is_series = name.startswith("_xlchart") or self._with_one_sample(only_reference(text), None)
            purpose = Purpose.PLACE if is_place else Purpose.SERIES if is_series else Purpose.FIGURE
            self.text_of(element, home, f'the name "{name}"', purpose)

    def _with_one_sample(self, reference: CellReference | None, home: TemplateSheet | None) -> Region | None:
        """The region whose only sample the reference starts in."""
        layout = self.layouts.get((reference.sheet or (home.name if home else "")).lower()) if reference else None
        owner = layout.owner(reference.area.top, reference.area.left) if layout and reference else None
        return owner if owner and len(owner.samples) == 1 else None


def _spans(layout: SheetLayout, area: Area, counts: RowCounts, *, grows: bool) -> set[tuple[int, int]]:
    """The first and the last row of the area in each lane that it reaches."""
    columns = (area.left, *(edge for edge in layout.edges if area.left < edge <= area.right))
    end = layout.last_row if grows else layout.row
    return {
        (min(layout.row(area.top, column, counts), LAST_ROW), min(end(area.bottom, column, counts), LAST_ROW))
        for column in columns
    }
