"""Pivot tables keep a copy of their source, and their results as plain cells. Both go, and come back on opening."""

from collections.abc import Iterator

from lxml import etree

from milkrun.tasks.report.writers.template.book import TemplateBook, TemplateSheet
from milkrun.tasks.report.writers.template.follow import Follower
from milkrun.tasks.report.writers.template.package import (
    MAIN,
    RELATION_ID,
    Element,
    Unfillable,
    child,
    every,
    is_on,
    remove,
    unset,
)
from milkrun.tasks.report.writers.template.references import Area, area_of, only_reference

# The field that stands for "Values", and the items that stand for "previous" and "next".
_VALUES_FIELD = "4294967294"
_NEIGHBOURS = ("1048828", "1048829", "1048832")
_SOME_DAY, _NEXT_DAY = "2000-01-01T00:00:00", "2000-01-02T00:00:00"
_FILTER_IN_QUERY = "clear it, and filter in the query"


def pivots_on(book: TemplateBook, sheet: TemplateSheet) -> Iterator[tuple[str, Area]]:
    for part in book.package.related(sheet.part, "pivotTable"):
        yield part, area_of(child(book.package.xml(part), "location").get("ref"))


def empty_pivots(book: TemplateBook, follower: Follower, *, in_burst: bool) -> None:
    """In a burst also those on typed cells, since they still hold the samples that were deleted there."""
    package = book.package
    changing = [
        part for part in package.of_kind("pivotCacheDefinition") if _may_change(book, part, follower) or in_burst
    ]
    emptied = set()
    for sheet in book.sheets.values():
        for part, area in pivots_on(book, sheet):
            root, (cache,) = package.xml(part), package.related(part, "pivotCacheDefinition")
            follower.places(child(root, "location"), sheet, "ref")
            if cache in changing:
                _empty_table(root, package.xml(cache))
                sheet.clear(area)
                emptied.add(root.get("name"))
    for part in package.of_kind("pivotCacheDefinition"):
        source = every(package.xml(part), "worksheetSource")[0]
        if source.get("ref"):
            home = book.sheets.get(source.get("sheet", "").lower())
            source.set("ref", follower.formula(source.get("ref"), home, "the source of a pivot table"))
        if part in changing:
            package.unlink(part, "pivotCacheRecords")
            _empty_cache(package.xml(part))
    for root in map(package.xml, package.of_kind("slicerCache", "timelineCache")):
        if any(each.get("name") in emptied for each in every(root, "pivotTable")):
            _empty_slicer(root)


def _may_change(book: TemplateBook, part: str, follower: Follower) -> bool:
    source = next(iter(every(book.package.xml(part), "worksheetSource")), None)
    if source is None or source.get(RELATION_ID):
        raise Unfillable(
            "a pivot table takes its rows from outside the sheets, so it would keep its old ones; "
            "base it on one table of this workbook"
        )
    name, sheet = source.get("name", "").lower(), book.sheets.get(source.get("sheet", "").lower())
    places = [(sheet, area_of(source.get("ref")))] if sheet and source.get("ref") else []
    places += [(own, it.area) for own in book.sheets.values() for it in own.tables if it.name.lower() == name]
    for each in book.names:
        reference = only_reference(each.text or "") if each.get("name").lower() == name else None
        if reference and reference.sheet.lower() in book.sheets:
            places.append((book.sheets[reference.sheet.lower()], reference.area))
    for own, area in places:
        layout = follower.layouts.get(own.name.lower())
        if layout and any(region.area.overlaps(area) for region in layout.regions):
            return True
        if any(cell.formula is not None or cell.hole for _, _, cell in own.cells(area)):
            return True
    return not places


def _empty_table(root: Element, cache: Element) -> None:
    title, fields = f'the pivot table "{root.get("name")}"', every(cache, "cacheField")
    if every(cache, "calculatedItem", "discretePr"):
        raise Unfillable(f"{title} groups or calculates with items of the samples; do that in a column of the query")
    chosen = {int(each.get("fld")) for each in every(root, "pageField") if each.get("item") is not None}
    for at, (field, source) in enumerate(zip(root.iterfind("{*}pivotFields/{*}pivotField"), fields, strict=True)):
        items = every(field, "item")
        if at in chosen or any(is_on(each.get("h")) and not is_on(each.get("m")) for each in items):
            raise Unfillable(f'{title} has a filter on items of "{source.get("name")}"; {_FILTER_IN_QUERY}')
        if not every(source, "rangePr") and (listed := [each for each in items if each.get("x") is not None]):
            remove(*listed[1:])
            listed[0].attrib.clear()
            listed[0].set("x", "0")
            listed[0].getparent().set("count", str(len(listed[0].getparent())))
    for field in every(root, "dataField"):
        compares = field.get("showDataAs") in ("difference", "percent", "percentDiff")
        if compares and field.get("baseItem", _NEIGHBOURS[-1]) not in _NEIGHBOURS:
            raise Unfillable(f'{title} compares "{field.get("name")}" with one sample; compare with the previous item')
    remove(*every(root, "rowItems", "colItems"))
    unset(root, RELATION_ID)  # openpyxl writes it, and the standard has none here.
    # What was set for one item has nothing left to apply to.
    for setting in every(root, "format", "conditionalFormat", "chartFormat", "autoSortScope"):
        if any(len(each) and each.get("field") != _VALUES_FIELD for each in every(setting, "reference")):
            holder = setting.getparent()
            remove(setting)
            if holder.get("count"):
                holder.set("count", str(len(holder)))
                remove(None if len(holder) else holder)


def _empty_cache(root: Element) -> None:
    """As Excel saves a pivot table over blank cells: each field that lists its items has one, which is blank."""
    unset(root, RELATION_ID, "recordCount", "refreshedBy", "refreshedDate", "refreshedDateIso", "enableRefresh")
    root.attrib.update({"refreshOnLoad": "1", "saveData": "0", "missingItemsLimit": "0"})
    for field in every(root, "cacheField"):
        if (items := child(field, "sharedItems")) is not None:
            is_listed, is_grouped = len(items) > 0, child(field, "fieldGroup") is not None
            is_date = is_on(items.get("containsDate"))
            items.clear()
            # A field stays grouped only if it keeps its type.
            kind, value = ("d", {"v": _SOME_DAY}) if is_date else ("n", {"v": "0"})
            if not is_grouped:
                kind, value = "m", {}
                items.attrib.update({"containsNonDate": "0", "containsString": "0", "containsBlank": "1"})
            elif is_date:
                items.attrib.update({"containsSemiMixedTypes": "0", "containsNonDate": "0", "containsDate": "1"})
                items.attrib.update({"containsString": "0", "minDate": _SOME_DAY, "maxDate": _NEXT_DAY})
            else:
                items.attrib.update({"containsSemiMixedTypes": "0", "containsString": "0", "containsNumber": "1"})
                items.attrib.update({"minValue": "0", "maxValue": "0"})
            if is_listed:
                etree.SubElement(items, f"{{{MAIN}}}{kind}", value)
                items.set("count", "1")
        for steps in every(field, "rangePr"):
            _empty_groups(steps)


def _empty_groups(steps: Element) -> None:
    """The first and the last group are named after the lowest and the highest sample."""
    unit = steps.get("groupBy", "range")
    for end, number, day in (("Start", "0", _SOME_DAY), ("End", "1", _NEXT_DAY)):
        if is_on(steps.get(f"auto{end}", "1")):
            steps.set(*((f"{end.lower()}Num", number) if unit == "range" else (f"{end.lower()}Date", day)))
    groups = every(steps.getparent(), "s")
    has_own_names = unit in ("range", "years") or float(steps.get("groupInterval", 1)) > 1
    for at, group in enumerate(groups):
        if at in (0, len(groups) - 1):
            group.set("v", ">" if at else "<")
        elif has_own_names:
            group.set("v", str(at))


def _empty_slicer(root: Element) -> None:
    items = every(root, "i")
    if every(root, "selection") or not all(is_on(each.get("s")) for each in items):
        raise Unfillable(f'the slicer or timeline on "{root.get("sourceName")}" has a filter; {_FILTER_IN_QUERY}')
    remove(*items[1:])
    for item in items[:1]:
        item.set("x", "0")
        item.getparent().set("count", "1")
    for bounds in every(root, "bounds"):
        bounds.attrib.update({"startDate": _SOME_DAY, "endDate": _NEXT_DAY})
