"""Puts the columns of `values` into the cells that are named after them."""

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from xml.sax.saxutils import escape

from milkrun.state.excerpts import Figure
from milkrun.tasks.report.writers.template.book import TemplateBook, TemplateSheet
from milkrun.tasks.report.writers.template.holes import Filling, Holes
from milkrun.tasks.report.writers.template.package import Unfillable
from milkrun.tasks.report.writers.template.references import Area
from milkrun.tasks.report.writers.template.regions import Region, folded
from milkrun.tasks.report.writers.template.styles import CellStyles
from milkrun.tasks.report.writers.xlsx_cells import DIGITS, LONGEST_TEXT
from milkrun.warehouses.types import ColumnType

_DAY = timedelta(days=1)
# Day zero, and the first day that every program counts alike.
_CALENDARS = {False: (datetime(1899, 12, 30), datetime(1900, 3, 1)), True: (datetime(1904, 1, 1), datetime(1904, 1, 2))}


def named_cells(book: TemplateBook, name: str) -> list[tuple[TemplateSheet, Area]]:
    """`paid_total` also finds `PaidTotal`. A name such as `q1`, which Excel refuses, can be spelled `q1_`."""
    names = {each.lower() for each in book.own_names if folded(each) == folded(name)}
    return [place for each in ({name.lower()} & names or names) for place in book.named(each)]


def open_cells(book: TemplateBook, figure: Figure, regions: Sequence[Region], styles: CellStyles, holes: Holes) -> None:
    name = figure.name
    for sheet, area in named_cells(book, name):
        row, column = area.top, area.left
        cell, where = sheet.cell(row, column), f'the name "{name}" is for {sheet.name}!{area}'
        if (area.bottom, area.right) != (row, column) and area not in sheet.merged:
            raise Unfillable(f"{where}, and a value fills one cell; point the name at one")
        if cell.formula is not None:
            raise Unfillable(f"{where}, which has a formula; clear the cell, or rename the value")
        headers = [table.area._replace(bottom=table.body.top - 1) for table in sheet.tables]
        if any(it.holds(row, column) for it in (*headers, *(each.body for each in regions if each.sheet is sheet))):
            raise Unfillable(f"{where}, which is a table's header or a sample row; move it, or rename the value")
        if figure.kind == "text" and cell.is_constant and cell.kind == "n" and not styles.is_for_text(cell.style):
            raise Unfillable(f"{where}, which has a number, but the value is text; cast it, or type text in the cell")
        style = styles.showing(cell.style, ColumnType(figure.kind), sheet, column)  # type: ignore[arg-type]
        cell.clear()
        cell.hole = f' s="{style}"{holes.add(_value(name))}'
        sheet.rows.setdefault(row, {})[column] = cell


def _value(name: str) -> Callable[[Filling], str]:
    return lambda filling: filling.values[name]


def content_of(figure: Figure, *, counts_from_1904: bool) -> str:
    """All of its cell that follows the style. As in a row, what Excel cannot hold as a number becomes text."""
    text = figure.text
    if text is None:
        return "/>"
    if figure.kind == "boolean":
        return f' t="b"><v>{int(text == "true")}</v></c>'
    if (number := _number(text, figure.kind, *_CALENDARS[counts_from_1904])) is not None:
        return f"><v>{number}</v></c>"
    if (length := len(text.encode("utf-16-le")) // 2) > LONGEST_TEXT:
        raise Unfillable(
            f'the value "{figure.name}" has {length:,} characters, and a cell holds {LONGEST_TEXT:,}; shorten it'
        )
    spelled = re.sub(
        r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)", lambda odd: f"_x{ord(odd[0]):04X}_", escape(text)
    )
    return f' t="inlineStr"><is><t xml:space="preserve">{spelled}</t></is></c>'


def _number(text: str, kind: str, day_zero: datetime, first_day: datetime) -> str | float | None:
    try:
        match kind:
            case "integer" | "decimal" | "float":
                number = Decimal(text)
                return text if number.is_finite() and (kind == "float" or abs(number) < 10**DIGITS) else None
            case "time":
                return (datetime.combine(date.min, time.fromisoformat(text), None) - datetime.min) / _DAY
            case "date" | "timestamp" | "timestamptz":
                moment = datetime.fromisoformat(text)
                # Excel would round microseconds, perhaps into the next day.
                moment = moment.replace(tzinfo=None, microsecond=moment.microsecond // 1000 * 1000)
                return (moment - day_zero) / _DAY if moment >= first_day else None
    except ValueError:  # Such as infinity.
        pass
    return None
