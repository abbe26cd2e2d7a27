"""What no query replaces reaches every recipient. Rows and named cells must be marked for that.

A forgotten table of samples and a table of rates look alike, so only the template's author can tell them apart.
"""

from collections.abc import Sequence

from milkrun.state.excerpts import Figure
from milkrun.tasks.report.writers.template.book import TemplateBook, TemplateSheet
from milkrun.tasks.report.writers.template.package import Unfillable
from milkrun.tasks.report.writers.template.pivots import pivots_on
from milkrun.tasks.report.writers.template.references import Area
from milkrun.tasks.report.writers.template.regions import Region
from milkrun.tasks.report.writers.template.values import named_cells

_SHARED = "shared_"
_ADVICE = (
    "every recipient would get {what}; {fill}, delete {what}, or if all may see {what}, "
    f'select the cells in Excel and give them a name that starts with "{_SHARED}"'
)


def require_no_unfilled_rows(book: TemplateBook, sheet: TemplateSheet, regions: Sequence[Region]) -> None:
    settled = [each.area for each in regions if each.sheet is sheet]
    settled += [area for _, area in pivots_on(book, sheet)] + _shared(book, sheet)
    typed = {
        (row, column): book.text(cell) is None
        for row, column, cell in sheet.cells()
        if cell.is_constant and not book.has_name(sheet, row, column)
        if not any(area.holds(row, column) for area in settled)
    }
    advice = _ADVICE.format(what="them", fill='give them a query under "sheets"')
    for table in sheet.tables:
        if any(table.body.holds(*place) for place in typed):
            raise Unfillable(f'no query replaces the rows of the table "{table.name}", so {advice}')
    samples = [book.typed(sheet, it.body.top, it.body.left, it.body.right) for it in regions if it.sheet is sheet]
    for row, columns in sheet.runs():
        above, own, under = (
            {at: typed[it, at] for at in columns if (it, at) in typed} for it in range(row - 1, row + 2)
        )
        has_header = len(own) > 2 and all(above.get(column) is False for column in own)
        if len(own) > 1 and any(own.values()) and (has_header or own in (under, *samples)):
            raise Unfillable(f"no query replaces the rows from {sheet.address(row, columns[0])}, so {advice}")


def require_no_unfilled_names(
    book: TemplateBook, regions: Sequence[Region], values: Sequence[Figure], *, is_burst: bool
) -> None:
    """A name that no formula uses is there to be filled. A sample figure misleads also where it is no leak."""
    filled = [(each.sheet, each.area) for each in regions]
    filled += [place for each in values for place in named_cells(book, each.name)]
    for (title, row, column), name in book.cell_names.items():
        sheet = book.sheets[title.lower()]
        settled = [*_shared(book, sheet), *(area for own, area in filled if own is sheet)]
        cell = sheet.cell(row, column)
        is_typed = cell.is_constant and not any(area.holds(row, column) for area in settled)
        if is_typed and (is_burst or book.text(cell) is None) and not book.user_of(name):
            advice = _ADVICE.format(what="it", fill='select a column of that name under "values"')
            raise Unfillable(
                f'no value replaces what is typed in "{name}", at {sheet.address(row, column)}, so {advice}'
            )


def _shared(book: TemplateBook, sheet: TemplateSheet) -> list[Area]:
    named = [(name, area) for name, own, area in book.places if own is sheet]
    named += [(table.name.lower(), table.area) for table in sheet.tables]
    return [area for name, area in named if name.startswith(_SHARED)]
