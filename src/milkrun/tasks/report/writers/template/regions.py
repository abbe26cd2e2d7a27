"""Finds where the rows of a query go: a table, a defined name or a sheet, with its header and its sample rows."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from milkrun.core.errors import suggest
from milkrun.tasks.report.writers.template.book import TemplateBook, TemplateSheet, TemplateTable, unescaped
from milkrun.tasks.report.writers.template.package import Unfillable, every
from milkrun.tasks.report.writers.template.references import LAST_ROW, Area, copied, references_in

# How far down a sheet its header may be.
_HEADER_ROWS = 200
_COMPARED_SAMPLES = 20
_ADDS_UP = re.compile(r"\b(SUM|SUBTOTAL|AVERAGE|COUNT|MIN|MAX|AGGREGATE)\w*\(", re.IGNORECASE)


@dataclass(eq=False)
class Region:
    # The key under `sheets`.
    key: str
    # As in `the table "Claims"`.
    title: str
    sheet: TemplateSheet
    # With its header and its totals row.
    area: Area
    # The sample rows: one at least, which may be blank.
    body: Area
    # By column. Empty for a column that has none.
    headers: dict[int, str]
    table: TemplateTable | None = None

    @property
    def samples(self) -> range:
        return range(self.body.top, self.body.bottom + 1)


def folded(header: str) -> str:
    """`Paid on` and `paid_on` are one header."""
    return re.sub(r"[\s_]+", "", header).casefold()


def find_region(book: TemplateBook, key: str, names: Collection[str] | None) -> Region | None:
    """`names` are the headers that the query could fill. Without them, the header of a plain sheet is not found."""
    tables = [(sheet, table) for sheet in book.sheets.values() for table in sheet.tables]
    for sheet, table in tables:
        if table.name.lower() == key.lower() or (not key and len(tables) == 1):
            return _of_table(book, key, sheet, table)
    if places := book.named(key):
        if len(places) > 1:
            raise Unfillable(f'the name "{key}" is defined for several sheets; give each a name of its own')
        return _of_name(book, key, *places[0])
    if not key and (tables or len(book.sheets) > 1):
        choices = ", ".join([table.name for _, table in tables] or [sheet.name for sheet in book.sheets.values()])
        raise Unfillable(
            f'the rows could go to any of {choices}; put the query under "sheets", with one of these names'
        )
    found = book.sheets.get(key.lower()) if key else next(iter(book.sheets.values()), None)
    if found is None:
        known = [*(table.name for _, table in tables), *book.own_names, *(each.name for each in book.sheets.values())]
        raise Unfillable(f'it has no table, defined name or sheet "{key}"; {suggest(key, known)}')
    if len(found.tables) > 1:
        choices = ", ".join(table.name for table in found.tables)
        raise Unfillable(f'the sheet "{found.name}" has the tables {choices}; name one of them under "sheets"')
    if found.tables:
        return _of_table(book, key, found, found.tables[0])
    return None if names is None else _of_sheet(book, key, found, {folded(name) for name in names})


def _of_table(book: TemplateBook, key: str, sheet: TemplateSheet, table: TemplateTable) -> Region:
    title, area, body = f'the table "{table.name}"', table.area, table.body
    if table.root.get("tableType", "worksheet") != "worksheet":
        raise Unfillable(f"{title} gets its rows from a connection, which would overwrite them; unlink it in Excel")
    if body.top > body.bottom:
        if area.bottom > body.bottom or _has_content(sheet, _row(body, body.top)):
            raise _no_room(title)
        area, body = area._replace(bottom=body.top), body._replace(bottom=body.top)
    columns = every(table.root, "tableColumn")
    headers = {column: unescaped(each.get("name")) for column, each in enumerate(columns, area.left)}
    region = Region(key, title, sheet, area, body, headers, table)
    if len(region.samples) > 1 and _is_totals_row(book, sheet, body, body.bottom):
        raise Unfillable(f'the last row of {title} adds up the others; turn on its "Total Row" in Excel instead')
    _require_no_stray_sample(book, region, area.bottom + 1)
    return region


def _of_name(book: TemplateBook, key: str, sheet: TemplateSheet, area: Area) -> Region:
    for table in sheet.tables:
        if table.area.overlaps(area):
            return _of_table(book, key, sheet, table)
    top = area.top
    # The name may cover the sample rows alone.
    first = [cell for _, _, cell in sheet.cells(_row(area, top)) if not cell.is_blank]
    if top > 1 and not (first and all(book.text(cell) is not None for cell in first)):
        top -= 1
    is_open = area.bottom in (top, LAST_ROW)
    header = _row(area, top)
    if not _has_content(sheet, header):
        raise Unfillable(f'the name "{key}" has no header; let it cover a row of headers and the sample rows under it')
    region = _under(book, key, f'the range "{key}"', sheet, header, None if is_open else area.bottom)
    _require_no_stray_sample(book, region, region.area.bottom + 1)
    return region


def _of_sheet(book: TemplateBook, key: str, sheet: TemplateSheet, names: set[str]) -> Region:
    matches = {
        row: [column for column, cell in sheet.rows[row].items() if folded(book.text(cell) or "") in names]
        for row in sorted(sheet.rows)[:_HEADER_ROWS]
    }
    top = max(matches, key=lambda row: len(matches[row]), default=0)
    if not matches.get(top):
        raise Unfillable(f'the sheet "{sheet.name}" has no row with the names of the query\'s columns; add a header')
    taken = {column for column, cell in sheet.rows[top].items() if not cell.is_blank}
    taken.update(*(range(each.left, each.right + 1) for each in sheet.merged if each.top <= top <= each.bottom))
    left, right = min(matches[top]), max(matches[top])
    while left - 1 in taken:
        left -= 1
    while right + 1 in taken:
        right += 1
    # A header may be merged with the row under it.
    bottom = max([top, *(each.bottom for each in sheet.merged if each.overlaps(Area(top, left, top, right)))])
    region = _under(book, key, f'the sheet "{sheet.name}"', sheet, Area(top, left, bottom, right), None)
    for row in sheet.rows:
        if row > region.area.bottom:
            _require_no_stray_sample(book, region, row)
    return region


def _under(book: TemplateBook, key: str, title: str, sheet: TemplateSheet, header: Area, end: int | None) -> Region:
    """The samples end above a totals row, and at `end` or else at the first blank row."""
    first = row = header.bottom + 1
    rows = header._replace(top=first)
    while row <= end if end else _has_content(sheet, _row(header, row)):
        if _is_totals_row(book, sheet, rows, row):
            break
        row += 1
    if row == first and _has_content(sheet, _row(header, first)):
        raise _no_room(title)
    body = rows._replace(bottom=max(row - 1, first))
    headers = {
        column: book.text(cell) or (cell.value or "")
        for column in range(header.left, header.right + 1)
        for cell in [sheet.cell(header.top, column)]
    }
    return Region(key, title, sheet, body._replace(top=header.top), body, headers)


def _is_totals_row(book: TemplateBook, sheet: TemplateSheet, body: Area, row: int) -> bool:
    """Whether a cell of it adds up the cells above it in its own column."""
    typed, above = (book.typed(sheet, at, body.left, body.right) for at in (row, row - 1))
    if typed == above and any(typed.values()):  # One more sample, with a balance such as SUM(D4,C5).
        return False
    for _, column, cell in sheet.cells(_row(body, row)):
        # A row number such as MAX(A$1:A2)+1 adds up too, but in every row.
        if not cell.formula or sheet.cell(row - 1, column).formula == copied(cell.formula, -1, 0):
            continue
        references = references_in(cell.formula)
        areas = [it.area for it in references if it.sheet.lower() in ("", sheet.name.lower())]
        own = [it for it in areas if it.left <= column <= it.right and body.top <= it.bottom < row]
        adds_up = _ADDS_UP.search(cell.formula)
        if adds_up and any(area.top <= body.top for area in own):
            return True
        # Under typed figures, SUM(Amounts) and C4+C5 are totals too.
        if row > body.top and above.get(column) and (len(own) > 1 or (adds_up and (own or not references))):
            return True
    return False


def _require_no_stray_sample(book: TemplateBook, region: Region, row: int) -> None:
    """A row that is typed like a sample, but stands outside the samples, would reach every recipient."""
    sheet, body = region.sheet, region.body
    typed = book.typed(sheet, row, body.left, body.right)
    typed = {column: kind for column, kind in typed.items() if not book.has_name(sheet, row, column)}
    if len(typed) < 2 or not any(typed.values()) or any(it.area.overlaps(_row(body, row)) for it in sheet.tables):
        return
    samples = [book.typed(sheet, at, body.left, body.right) for at in region.samples[:_COMPARED_SAMPLES]]
    if any(samples):
        # A label with one figure, such as a discount, is no sample with gaps.
        is_stray = any(typed == each or (len(typed) > 2 and typed.items() <= each.items()) for each in samples)
    else:  # The samples may start under a blank row.
        filled = [cell for _, _, cell in sheet.cells(_row(body, row)) if not cell.is_blank]
        is_stray = len(filled) >= min(len(region.headers), 3)
    if is_stray:
        raise Unfillable(
            f"the row at {sheet.address(row, body.left)} looks like a sample of {region.title}, whose rows end at row "
            f"{body.bottom}; delete it or the blank row or subtotal above it, or if it is to stay, make it a table"
        )


def _no_room(title: str) -> Unfillable:
    return Unfillable(f"{title} has no row under its header; insert one, which gives the rows their look")


def _row(area: Area, row: int) -> Area:
    return area._replace(top=row, bottom=row)


def _has_content(sheet: TemplateSheet, area: Area) -> bool:
    return any(not cell.is_blank for _, _, cell in sheet.cells(area))
