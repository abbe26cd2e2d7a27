"""Matches the columns of a query with the headers of its region."""

from collections.abc import Sequence
from typing import NamedTuple

from milkrun.core.errors import suggest
from milkrun.tasks.report.writers.template.book import TemplateBook
from milkrun.tasks.report.writers.template.package import Unfillable, child, every
from milkrun.tasks.report.writers.template.regions import Region, folded
from milkrun.tasks.report.writers.template.styles import CellStyles
from milkrun.warehouses.types import Column


class Placement(NamedTuple):
    """A query's rows in their region."""

    region: Region
    # By the sheet's column, from left to right: the position and the column in the query.
    sources: dict[int, tuple[int, Column]]


def formulas_of(region: Region, column: int) -> list[str | None]:
    """One for each sample, or none if the column is not calculated. A change from the row before has no first."""
    cells = [region.sheet.cell(row, column) for row in region.samples]
    if any(cell.is_constant for cell in cells):
        return []
    formulas = [cell.formula for cell in cells]
    while formulas and formulas[-1] is None:
        formulas.pop()
    if not formulas and region.table:
        declared = child(every(region.table.root, "tableColumn")[column - region.body.left], "calculatedColumnFormula")
        return [declared.text] if declared is not None and declared.text else []
    return formulas


def place(
    book: TemplateBook, region: Region, columns: Sequence[Column], labels: Sequence[str], burst_key: str | None
) -> Placement:
    """A header takes the column with that label, or else with that name. The key of a burst needs no header."""
    headers = {column: header for column, header in region.headers.items() if header.strip()}
    calculated = {column for column in region.headers if formulas_of(region, column)}
    styles = CellStyles(book)
    sources: dict[int, tuple[int, Column]] = {}
    for column, header in headers.items():
        found = _positions(header, labels) or _positions(header, [each.name for each in columns])
        whose = f'the column "{header}" of {region.title}'
        if len(found) > 1:
            raise Unfillable(f"several columns of the query fit {whose}; rename one, or hide it")
        if found and column in calculated:
            name = columns[found[0]].name
            raise Unfillable(f'{whose} has a formula, and the query has "{name}" too; put it under "hide"')
        if found:
            sources[column] = found[0], columns[found[0]]
            _require_same_sort(book, styles, region, column, columns[found[0]])
    used = {at for at, _ in sources.values()}
    spare = [each.name for at, each in enumerate(columns) if at not in used]
    for column, header in headers.items():
        if column not in sources and column not in calculated:
            raise Unfillable(
                f'{region.title} has the column "{header}", which the query lacks; select it, or give one of the '
                f'query\'s columns that name under "labels"' + (f" ({', '.join(spare)} to spare)" if spare else "")
            )
    for name in spare:
        if name.lower() != (burst_key or "").lower():
            raise Unfillable(
                f'{region.title} has no column for "{name}" of the query; add one, or put it under "hide". '
                f"For a header that it has, {suggest(name, headers.values())}"
            )
    if not sources:
        raise Unfillable(f"{region.title} has no header that fits a column of the query; add one")
    return Placement(region, sources)


def _positions(header: str, names: Sequence[str]) -> list[int]:
    exact = [at for at, name in enumerate(names) if name == header]
    return exact or [at for at, name in enumerate(names) if folded(name) == folded(header)]


def _require_same_sort(book: TemplateBook, styles: CellStyles, region: Region, column: int, source: Column) -> None:
    """Excel adds up a column of text to 0 without a word."""
    samples = [cell for row in region.samples if (cell := region.sheet.cell(row, column)).is_constant]
    are_numbers = all(cell.kind in ("n", "d") and not styles.is_for_text(cell.style) for cell in samples)
    if source.type.kind == "text" and samples and are_numbers:
        raise Unfillable(
            f'the column "{region.headers[column]}" of {region.title} has numbers or dates as samples, but '
            f'"{source.name}" is text, which formulas would pass over; cast it, or type the samples as text'
        )
