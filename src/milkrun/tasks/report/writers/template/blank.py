"""A template with its samples taken out, ready to be filled for any number of recipients."""

import io
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, combinations
from pathlib import Path

from milkrun.config.model.report import Report
from milkrun.state.excerpts import Figure
from milkrun.tasks.report.writers.template.body import RegionRows
from milkrun.tasks.report.writers.template.book import TemplateBook, TemplateSheet
from milkrun.tasks.report.writers.template.cells import KeptCells
from milkrun.tasks.report.writers.template.columns import Placement
from milkrun.tasks.report.writers.template.drawings import drawing_areas, follow_charts, follow_drawings
from milkrun.tasks.report.writers.template.follow import Follower
from milkrun.tasks.report.writers.template.holes import Filling, Holes, Stencil
from milkrun.tasks.report.writers.template.layout import SheetLayout
from milkrun.tasks.report.writers.template.package import Unfillable, child, ensure_child, every, remove, unset
from milkrun.tasks.report.writers.template.pivots import empty_pivots, pivots_on
from milkrun.tasks.report.writers.template.references import Area, area_of
from milkrun.tasks.report.writers.template.regions import Region
from milkrun.tasks.report.writers.template.rows import GrowingRows
from milkrun.tasks.report.writers.template.styles import CellStyles
from milkrun.tasks.report.writers.template.surroundings import follow_surroundings
from milkrun.tasks.report.writers.template.values import open_cells
from milkrun.tasks.report.writers.xlsx_zip import ZipPart

_CONTENT_TYPES = {
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml",
    "xlsm": "application/vnd.ms-excel.sheet.macroEnabled.main+xml",
}
# By the kind of part that holds old rows which cannot be taken out.
_REFUSED = {
    "powerPivotData": "it has a data model, which keeps its own copy of the rows; base its pivot tables on tables",
    "revisionHeaders": "it tracks changes, and so keeps what its cells held; stop sharing it in Excel",
}


class BlankWorkbook:
    def __init__(
        self, book: TemplateBook, placements: Sequence[Placement], values: Sequence[Figure], report: Report
    ) -> None:
        """It uses up `book`. Of `values` it takes only the names and the kinds."""
        package, holes, styles = book.package, Holes(), CellStyles(book)
        regions = [placement.region for placement in placements]
        _require_fillable(book, regions)
        for figure in values:
            open_cells(book, figure, regions, styles, holes)
        layouts = {
            name: SheetLayout(sheet, own, _floating(book, sheet))
            for name, sheet in book.sheets.items()
            if (own := [region for region in regions if region.sheet is sheet])
        }
        follower = Follower(book, layouts, holes)
        kept = KeptCells(book, follower)
        empty_pivots(book, follower, in_burst=bool(report.burst))
        follow_charts(package, follower)
        follower.names()
        rows_mark = f"{holes.mark}rows"
        self._growing: dict[str, GrowingRows] = {}
        still: dict[str, str] = {}
        for sheet in book.sheets.values():
            follow_drawings(package, sheet, follower)
            follow_surroundings(package, sheet, follower)
            child(sheet.root, "sheetData").text = rows_mark
            if patterns := [RegionRows(each, follower, styles) for each in placements if each.region.sheet is sheet]:
                rows = self._growing[sheet.part] = GrowingRows(sheet, patterns, kept, follower)
                ensure_child(sheet.root, "dimension", after=("sheetPr",)).set("ref", holes.add(rows.dimension))
            else:
                still[sheet.part] = kept.rows(sheet)
                if any(cell.hole for _, _, cell in sheet.cells()):  # It may lie outside what was in use.
                    remove(child(sheet.root, "dimension"))
        kept.drop_unused_strings()
        _drop_leftovers(book)
        ending = report.endings[report.format.index("xlsx")]
        package.content_type(book.part).set("ContentType", _CONTENT_TYPES[ending])
        # A sheet that grows has two stencils, with its rows between them.
        self._varying: dict[str, list[Stencil]] = {}
        fixed = io.BytesIO()
        with zipfile.ZipFile(fixed, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in package.contents():
                filled = content.replace(rows_mark.encode(), still[name].encode()) if name in still else content
                if holes.mark.encode() in filled:
                    halves = filled.decode(errors="surrogateescape").split(rows_mark)
                    self._varying[name] = [holes.stencil(half) for half in halves]
                else:
                    archive.writestr(zipfile.ZipInfo(name), filled, zipfile.ZIP_DEFLATED)
        # A zip of the parts that are the same for every recipient.
        self.fixed = fixed.getvalue()

    def require_room(self, counts: Mapping[str, int]) -> None:
        for rows in self._growing.values():
            rows.require_room(counts)

    def parts(self, filling: Filling, paths: Mapping[str, Path]) -> Iterator[ZipPart]:
        """`paths` has the scratch file of each region, by its key."""
        for name, stencils in self._varying.items():
            head, *tail = (stencil(filling).encode(errors="surrogateescape") for stencil in stencils)
            if rows := self._growing.get(name):
                size = sum(
                    paths[each.region.key].stat().st_size + filling.counts[each.region.key] * each.most_bytes
                    for each in rows.regions
                )
                yield name, chain([head], rows.chunks(filling, paths), tail), size
            else:
                yield name, [head], len(head)


def _require_fillable(book: TemplateBook, regions: Sequence[Region]) -> None:
    for kind, problem in _REFUSED.items():
        if book.package.of_kind(kind):
            raise Unfillable(problem)
    for one, other in combinations(regions, 2):
        if one.sheet is other.sheet and one.area.overlaps(other.area):
            raise Unfillable(f'"{one.key}" and "{other.key}" under "sheets" both fill {one.title}; keep one')
    for region in regions:
        for row, column, cell in region.sheet.cells(region.body):
            if "vm" in cell.attributes:
                raise Unfillable(
                    f"the sample in {region.sheet.address(row, column)} is a picture or a linked data type, which "
                    "the file would keep; type a plain value there"
                )
        for row, column, cell in region.sheet.cells(region.area._replace(top=region.body.bottom + 1)):
            if cell.is_constant and cell.kind == "n" and not book.has_name(region.sheet, row, column):
                raise Unfillable(
                    f"the total in {region.sheet.address(row, column)} is typed in, and would stay that of the "
                    f"samples of {region.title}; make it a formula"
                )


def _floating(book: TemplateBook, sheet: TemplateSheet) -> list[Area]:
    """What takes up room without cells of its own."""
    arrays = [area_of(it.formula_attributes["ref"]) for _, _, it in sheet.cells() if "ref" in it.formula_attributes]
    return [*drawing_areas(book.package, sheet), *(area for _, area in pivots_on(book, sheet)), *arrays]


def _drop_leftovers(book: TemplateBook) -> None:
    """What else was worked out from the samples. Excel calculates everything again when it opens the file."""
    package = book.package
    # `origin` leads to signatures of the whole file, which no longer hold. That of the macros does, and stays.
    package.unlink("", "thumbnail", "origin")
    package.unlink(book.part, "calcChain", "volatileDependencies")
    for root in map(package.xml, package.of_kind("externalLink")):
        remove(*every(root, "row", "values"))
    for root in map(package.xml, package.of_kind("custom-properties")):
        remove(*(each for each in root if each.get("linkTarget")))
    before = ("sheets", "functionGroups", "externalReferences", "definedNames")
    calculation = ensure_child(book.root, "calcPr", after=before)
    unset(calculation, "calcMode")
    calculation.set("fullCalcOnLoad", "1")
