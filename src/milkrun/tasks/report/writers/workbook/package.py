"""Joins worksheets, charts and styles into the parts of one file."""

import io
import zipfile
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from milkrun.tasks.report.writers.workbook.design import BookDesign
from milkrun.tasks.report.writers.workbook.grid import DECLARATION, MAIN, RELATIONSHIPS, reference, xml_text
from milkrun.tasks.report.writers.workbook.sheet import Worksheet
from milkrun.tasks.report.writers.xlsx_zip import ZipPart, around, write_workbook

_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
# By the start of a part's name.
_CONTENT_TYPES = {
    "xl/workbook": "spreadsheetml.sheet.main",
    "xl/styles": "spreadsheetml.styles",
    "xl/worksheets/sheet": "spreadsheetml.worksheet",
    "xl/drawings/drawing": "drawing",
    "xl/charts/chart": "drawingml.chart",
}


def write_book(sheets: Sequence[Worksheet], design: BookDesign, path: Path, password: str | None) -> Path:
    # Those that many recipients have in common, and those that hold one's own rows.
    common: dict[str, str | bytes] = {"xl/styles.xml": design.styles.xml()}
    own: list[ZipPart] = [("xl/workbook.xml", [_workbook(sheets, design).encode()], 0)]
    charts = 0
    for number, sheet in enumerate(sheets, 1):
        (head, tail), rows = sheet.halves(is_first=number == 1), sheet.part.path
        own.append((f"xl/worksheets/sheet{number}.xml", around(head, rows, tail), rows.stat().st_size))
        links = []
        for chart in sheet.drawing.contents:
            if chart:
                charts += 1
                own.append((f"xl/charts/chart{charts}.xml", [chart.encode()], 0))
                links.append(("chart", f"../charts/chart{charts}.xml"))
            elif logo := design.look.logo:
                common[f"xl/media/logo.{logo.type}"] = logo.content
                links.append(("image", f"../media/logo.{logo.type}"))
        if links:
            drawing = f"drawing{number}.xml"
            own.append((f"xl/drawings/{drawing}", [sheet.drawing.xml().encode()], 0))
            common[f"xl/drawings/_rels/{drawing}.rels"] = _links(links)
            common[f"xl/worksheets/_rels/sheet{number}.xml.rels"] = _links([("drawing", f"../drawings/{drawing}")])
    count = len(sheets) + bool(design.points.columns)
    if design.points.columns:
        own.append((f"xl/worksheets/sheet{count}.xml", [design.points.xml().encode()], 0))
    fixed = _zipped(tuple(common.items()), tuple(name for name, _, _ in own), count)
    return write_workbook(path, fixed, own, password)


def _workbook(sheets: Sequence[Worksheet], design: BookDesign) -> str:
    tabs = [f'name="{xml_text(sheet.name)}"' for sheet in sheets]
    # Hidden, so that it is not printed with the rest.
    tabs += [f'name="{design.points.name}" state="hidden"'] * bool(design.points.columns)
    listed = "".join(f'<sheet {tab} sheetId="{number}" r:id="rId{number}"/>' for number, tab in enumerate(tabs, 1))
    names = "".join(
        f'<definedName name="_xlnm.{name}" localSheetId="{at}" hidden="{int(name.startswith("_"))}">'
        f"{reference(sheet.name, cells)}</definedName>"
        for at, sheet in enumerate(sheets)
        for name, cells in sheet.names().items()
    )
    return (
        f'{DECLARATION}<workbook xmlns="{MAIN}" xmlns:r="{RELATIONSHIPS}"><workbookPr/>'
        '<bookViews><workbookView xWindow="240" yWindow="15" windowWidth="24000" windowHeight="14000"/></bookViews>'
        f"<sheets>{listed}</sheets><definedNames>{names}</definedNames></workbook>"
    )


def _links(targets: Iterable[tuple[str, str]]) -> str:
    links = "".join(
        f'<Relationship Id="rId{number}" Type="{RELATIONSHIPS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets, 1)
    )
    return f'{DECLARATION}<Relationships xmlns="{_PACKAGE}/relationships">{links}</Relationships>'


@lru_cache(maxsize=16)
def _zipped(common: tuple[tuple[str, str | bytes], ...], others: tuple[str, ...], sheets: int) -> bytes:
    endings = {"rels": "application/vnd.openxmlformats-package.relationships+xml", "xml": "application/xml"}
    endings |= {"png": "image/png", "jpeg": "image/jpeg"}
    types = [f'<Default Extension="{ending}" ContentType="{kind}"/>' for ending, kind in endings.items()]
    types += (
        f'<Override PartName="/{name}" ContentType="application/vnd.openxmlformats-officedocument.{kind}+xml"/>'
        for name in (*dict(common), *others)
        for start, kind in _CONTENT_TYPES.items()
        if name.startswith(start)
    )
    tabs = [("worksheet", f"worksheets/sheet{number + 1}.xml") for number in range(sheets)]
    parts = {
        "[Content_Types].xml": f'{DECLARATION}<Types xmlns="{_PACKAGE}/content-types">{"".join(types)}</Types>',
        "_rels/.rels": _links([("officeDocument", "xl/workbook.xml")]),
        "xl/_rels/workbook.xml.rels": _links([*tabs, ("styles", "styles.xml")]),
        **dict(common),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return content.getvalue()
