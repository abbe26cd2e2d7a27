"""What a sheet holds besides its cells: rules, filters, merged cells, links, page breaks and tables."""

from milkrun.tasks.report.writers.template.book import TemplateSheet, TemplateTable
from milkrun.tasks.report.writers.template.follow import Follower, Purpose
from milkrun.tasks.report.writers.template.holes import Filling
from milkrun.tasks.report.writers.template.layout import SheetLayout
from milkrun.tasks.report.writers.template.package import (
    RELATION_ID,
    Element,
    Package,
    Unfillable,
    child,
    every,
    remove,
    tag,
    unset,
)
from milkrun.tasks.report.writers.template.references import Area, area_of


def follow_surroundings(package: Package, sheet: TemplateSheet, follower: Follower) -> None:
    root, where = sheet.root, f'a rule of the sheet "{sheet.name}"'
    if layout := follower.layouts.get(sheet.name.lower()):
        _require_no_sparklines(sheet, layout)
        _merged_cells(sheet, layout, follower)
        _page_breaks(sheet, layout, follower)
        for holder in (root, *(table.root for table in sheet.tables)):
            _clear_filters(holder, layout)
    _links(package, sheet, follower)
    for element in every(root, "formula", "formula1", "formula2", "f"):
        if tag(element.getparent()) in ("sparkline", "sparklineGroup"):
            follower.text_of(element, sheet, f'a sparkline of the sheet "{sheet.name}"', Purpose.SERIES)
        else:
            follower.text_of(element, sheet, where, Purpose.RULE)
    for element in every(root, "cfvo", "controlPr"):
        for name in {"val", "linkedCell", "listFillRange"} & {*element.keys()}:
            element.set(name, follower.formula(element.get(name), sheet, where, Purpose.RULE))
    for element in every(root, "conditionalFormatting", "dataValidation", "protectedRange", "ignoredError"):
        follower.places(element, sheet, "sqref")
    for element in every(root, "sqref"):
        follower.text_of(element, sheet, where, Purpose.PLACE)
    for element in every(root, "inputCells"):
        follower.places(element, sheet, "r")
    _follow_filters(root, sheet, follower)
    for table in sheet.tables:
        _table(table, sheet, follower)


def _table(table: TemplateTable, sheet: TemplateSheet, follower: Follower) -> None:
    layout, where = follower.layouts.get(sheet.name.lower()), f'a formula of the table "{table.name}"'
    for region in layout.regions if layout else ():
        if region.table is table:
            table.root.set("ref", str(region.area))
            unset(table.root, "insertRow", "insertRowShift")
            for each in every(table.root, "autoFilter"):
                each.set("ref", str(region.area._replace(bottom=region.body.bottom)))
    follower.places(table.root, sheet, "ref")
    _follow_filters(table.root, sheet, follower)
    for element in every(table.root, "calculatedColumnFormula"):
        follower.text_of(element, sheet, where, Purpose.RULE)
    for element in every(table.root, "totalsRowFormula"):
        follower.text_of(element, sheet, where, Purpose.FIGURE)


def _follow_filters(holder: Element, sheet: TemplateSheet, follower: Follower) -> None:
    for element in every(holder, "autoFilter", "sortState", "sortCondition"):
        follower.places(element, sheet, "ref")


def _clear_filters(holder: Element, layout: SheetLayout) -> None:
    """A filter lists values of the samples, and would claim to hide rows that are shown."""
    for element in every(holder, "autoFilter", "sortState"):
        if element.get("ref") and any(area_of(element.get("ref")).overlaps(it.area) for it in layout.regions):
            for column in every(element, "filterColumn"):
                remove(*column)
                if not {"hiddenButton", "showButton"} & {*column.keys()}:
                    remove(column)
            remove(*every(element, "sortState"))
            for properties in every(holder, "sheetPr"):
                unset(properties, "filterMode")


def _require_no_sparklines(sheet: TemplateSheet, layout: SheetLayout) -> None:
    for sparkline in every(sheet.root, "sparkline"):
        area = area_of(child(sparkline, "sqref").text)
        if region := layout.owner(area.top, area.left):
            raise Unfillable(
                f"the sparkline in {sheet.address(area.top, area.left)} cannot be repeated in each row of "
                f"{region.title}; use a data bar there, or move it out of the rows"
            )


def _merged_cells(sheet: TemplateSheet, layout: SheetLayout, follower: Follower) -> None:
    """Those of the first sample are repeated in each row."""
    for element, area in zip(every(sheet.root, "mergeCell"), sheet.merged, strict=True):
        holder = element.getparent()
        unset(holder, "count")
        region = next((each for each in layout.regions if each.body.overlaps(area)), None)
        if region is None:
            follower.places(element, sheet, "ref")
            continue
        if area.top < area.bottom or not region.body.covers(area):
            raise Unfillable(f"the merged cells {area} cannot be repeated in each row of {region.title}; unmerge them")

        def in_each_row(filling: Filling, area: Area = area, key: str = region.key) -> str:
            top = layout.row(area.top, area.left, filling.counts)
            rows = range(top, top + max(filling.counts[key], 1))
            return "".join(f'<mergeCell ref="{area._replace(top=row, bottom=row)}"/>' for row in rows)

        remove(element)
        if area.top == region.body.top:
            holder.text = (holder.text or "").strip() + follower.holes.add(in_each_row)
    for holder in every(sheet.root, "mergeCells"):
        if not len(holder) and not (holder.text or "").strip():
            remove(holder)


def _page_breaks(sheet: TemplateSheet, layout: SheetLayout, follower: Follower) -> None:
    left = layout.regions[0].body.left
    for holder in every(sheet.root, "rowBreaks"):
        for each in list(holder):
            # It lies under the row that it names.
            row = int(each.get("id", 0))
            if (region := layout.owner(row, left)) and row < region.body.bottom:
                remove(each)
            else:
                each.set("id", follower.row(sheet, row, left, is_end=True))
        holder.set("count", str(len(holder)))
        holder.set("manualBreakCount", str(sum(each.get("man") in ("1", "true") for each in holder)))


def _links(package: Package, sheet: TemplateSheet, follower: Follower) -> None:
    """A link on a sample, or on a named cell, leads to the sample's address."""
    for link in every(sheet.root, "hyperlink"):
        area, holder = area_of(link.get("ref")), link.getparent()
        if follower.is_replaced(sheet, area.top, area.left):
            remove(link, holder if len(holder) == 1 else None)
            if link.get(RELATION_ID) and not any(it.get(RELATION_ID) == link.get(RELATION_ID) for it in holder):
                package.unlink(sheet.part, link.get(RELATION_ID))
            continue
        follower.places(link, sheet, "ref")
        if link.get("location") and not link.get(RELATION_ID):
            link.set("location", follower.formula(link.get("location"), sheet, "a link", Purpose.RULE))
