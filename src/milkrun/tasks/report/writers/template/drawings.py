"""What floats over a sheet: pictures, charts, text boxes, comments and controls."""

import re
from collections.abc import Iterator

from milkrun.tasks.report.writers.template.book import TemplateSheet
from milkrun.tasks.report.writers.template.follow import Follower, Purpose
from milkrun.tasks.report.writers.template.package import Element, Package, Unfillable, child, every, remove, tag
from milkrun.tasks.report.writers.template.references import Area, area_of

# Of a cell as Excel first shows it, in the units of a drawing.
_CELL_WIDTH, _CELL_HEIGHT = 609_600, 190_500
# These parts are not always well-formed XML, so they are changed as text.
_VML_SHAPE = re.compile(r"<((?:\w+:)?shape)\s[^>]*(?<!/)>.*?</\1>", re.DOTALL)
_VML_FIELD = re.compile(r"(<(?:\w+:)?(Row|Column|Anchor|Fmla\w+)>)([^<]*)")


def _anchors(package: Package, sheet: TemplateSheet) -> Iterator[tuple[Element, Area]]:
    for root in (sheet.root, *map(package.xml, package.related(sheet.part, "drawing"))):
        for start in every(root, "from"):
            anchor = start.getparent()
            top, left = (int(child(start, name).text) + 1 for name in ("row", "col"))
            if (end := child(anchor, "to")) is not None:
                # One that ends on a cell's edge does not cover that cell.
                bottom, right = (
                    int(child(end, name).text) + (int(child(end, f"{name}Off").text) > 0) for name in ("row", "col")
                )
            else:
                size = child(anchor, "ext")
                bottom, right = top + int(size.get("cy")) // _CELL_HEIGHT, left + int(size.get("cx")) // _CELL_WIDTH
            yield anchor, Area(top, left, max(top, bottom), max(left, right))


def drawing_areas(package: Package, sheet: TemplateSheet) -> list[Area]:
    return [area for _, area in _anchors(package, sheet)]


def follow_drawings(package: Package, sheet: TemplateSheet, follower: Follower) -> None:
    layout = follower.layouts.get(sheet.name.lower())
    for anchor, area in _anchors(package, sheet) if layout else ():
        for region in layout.regions if layout else ():
            if region.body.holds(area.top, area.left) and child(anchor, "pic") is not None:
                raise Unfillable(
                    f"the picture at {sheet.address(area.top, area.left)} lies on a sample row of {region.title}, "
                    "and every recipient would get it; move it, or delete it"
                )
        # Both ends move alike, so that it keeps its size.
        for row in (*anchor.findall("{*}from/{*}row"), *anchor.findall("{*}to/{*}row")):
            row.text = follower.row(sheet, area.top, area.left, int(row.text) - area.top)
    where = f'a drawing on the sheet "{sheet.name}"'
    for part in package.related(sheet.part, "drawing"):
        _linked_texts(package.xml(part), sheet, follower, where)
    for root in map(package.xml, package.related(sheet.part, "ctrlProp")):
        for name in (name for name in root.attrib if name.startswith("fmla")):
            root.set(name, follower.formula(root.get(name), sheet, where, Purpose.RULE))
    for root in map(package.xml, package.related(sheet.part, "comments", "threadedComment")):
        for comment in every(root, "comment", "threadedComment"):
            area = area_of(comment.get("ref"))
            if layout and layout.owner(area.top, area.left):
                remove(comment)
            else:
                follower.places(comment, sheet, "ref")
    for part in package.related(sheet.part, "vmlDrawing"):
        text = package.raw[part].decode(errors="surrogateescape")
        text = _VML_SHAPE.sub(lambda shape: _vml_shape(shape[0], sheet, follower), text)
        package.raw[part] = text.encode(errors="surrogateescape")


def _vml_shape(shape: str, sheet: TemplateSheet, follower: Follower) -> str:
    """The box of a comment, or a control."""
    fields = {found[2]: found[3] for found in _VML_FIELD.finditer(shape)}
    layout = follower.layouts.get(sheet.name.lower())
    # The column, an offset, the row and an offset, for each of two corners.
    corners = [int(number) for number in fields["Anchor"].split(",")] if "Anchor" in fields else [0] * 8
    row, column = int(fields.get("Row", corners[2])) + 1, int(fields.get("Column", corners[0])) + 1
    if "Row" in fields and layout and layout.owner(row, column):
        return ""

    def moved(found: re.Match[str]) -> str:
        if found[2] == "Row":
            return found[1] + follower.row(sheet, row, column, -1)
        if found[2] == "Anchor":
            numbers = (follower.row(sheet, row, column, n - row) if at in (2, 6) else n for at, n in enumerate(corners))
            return found[1] + ", ".join(map(str, numbers)) if layout else found[0]
        return found[1] + follower.formula(found[3], sheet, "a control", Purpose.RULE)

    return _VML_FIELD.sub(moved, shape)


def follow_charts(package: Package, follower: Follower) -> None:
    """Those on sheets of their own too. Their saved points are the samples', and a reader takes new ones from cells."""
    for root in map(package.xml, package.of_kind("chart", "chartEx")):
        for formula in every(root, "f", "sqref"):
            holder = formula.getparent()
            is_text = any(tag(each) in ("tx", "txfldGUID", "dlblFTEntry") for each in formula.iterancestors())
            follower.text_of(formula, None, "a chart", Purpose.FIGURE if is_text else Purpose.SERIES)
            remove(*(it for it in holder if tag(it) in ("numCache", "strCache", "multiLvlStrCache", "lvl", "v")))
        for cache in every(root, "dlblRangeCache", "dlblFieldTableCache"):
            remove(*every(cache, "pt"))
        for series in every(root, "ser"):
            if any(follower.holes.mark in (each.text or "") for each in every(series, "f")):
                # A label that was typed onto one point speaks of a sample.
                remove(*(it for it in every(series, "dLbl") if every(it, "t") and not every(it, "fld")))
        _clear_fields(root)
    for root in map(package.xml, package.of_kind("chartUserShapes")):
        _linked_texts(root, None, follower, "a text box in a chart")


def _linked_texts(root: Element, sheet: TemplateSheet | None, follower: Follower, where: str) -> None:
    if every(root, "cameraTool"):
        raise Unfillable(f"{where} is a picture of cells, which keeps what they showed; show the cells themselves")
    for shape in every(root, "sp"):
        if shape.get("textlink"):
            shape.set("textlink", follower.formula(shape.get("textlink"), sheet, where))
            for text in every(shape, "t"):
                text.text = ""


def _clear_fields(root: Element) -> None:
    for text in root.iterfind(".//{*}fld/{*}t"):
        text.text = ""
