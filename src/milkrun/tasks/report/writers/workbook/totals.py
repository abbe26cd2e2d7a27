"""The row of totals below a table."""

from collections.abc import Sequence

from milkrun.core.formats import formatted
from milkrun.delivery.render.style import FAINT, INK
from milkrun.state.excerpts import Figure
from milkrun.tasks.report.figures import FUNCTION_NAMES
from milkrun.tasks.report.writers.workbook.design import BookDesign
from milkrun.tasks.report.writers.workbook.grid import CellGrid, letters, stored_number, text_content, value_content
from milkrun.tasks.report.writers.workbook.styles import CellStyle
from milkrun.tasks.report.writers.workbook.table import DIGIT, Measures, SheetTable, format_of

# Those that leave out the rows that a filter hides.
_SUBTOTALS = {"avg": 101, "count": 103, "max": 104, "min": 105, "sum": 109}
_LABEL = "Total"


def widened(widths: list[float], totals: Sequence[Figure | None]) -> list[float]:
    """A total is longer than its rows, and bold."""
    lengths = [len(formatted(each.text, each.kind, each.format)) if each else 0 for each in totals]
    return [max(width, DIGIT * min(length * 1.1 + 5, 60)) for width, length in zip(widths, lengths, strict=True)]


def add_totals(
    grid: CellGrid,
    design: BookDesign,
    table: SheetTable,
    measures: Measures,
    totals: Sequence[Figure | None],
    rows: range,
    files: int,
) -> None:
    """`rows` are those of this sheet. The totals are of all `files`."""
    styles, look = design.styles, design.look
    # Excel stretches a filter, a sort and a pivot table's source over every row that touches the table.
    grid.add_row(3)
    row, label_at = grid.add_row(22), totals.index(None) if None in totals else None
    for at, total in enumerate(totals):
        code = format_of(total) if total else None
        style = table.placed(at)._replace(format=code, bold=True, color=INK, fill=look.tint)
        style = style._replace(borders=(("top", "thin", look.accent_text),))
        if not table.is_styled and style.align == "right":
            style = style._replace(indent=0)
        if total is None:
            content = text_content(_LABEL) if at == label_at else "/>"
        elif rows and files == 1 and (formula := _formula(total, at, rows, measures)):
            content = formula
        else:
            content = value_content(total.text, total.kind, total.format)
        grid.put(row, at, content, styles.number(style))
    # Under the word "Total", an average must not pass for a sum.
    functions = {at: each.function for at, each in enumerate(totals) if each}
    if notes := {at: FUNCTION_NAMES[name] for at, name in functions.items() if name in FUNCTION_NAMES}:
        row = grid.add_row(14)
        for at, note in notes.items():
            grid.put(row, at, text_content(note), styles.number(table.placed(at)._replace(size=8, color=FAINT)))
    if files > 1:
        note = text_content(f"The totals are of all {files:,} files.")
        grid.put(grid.add_row(16), 0, note, styles.number(CellStyle(size=9, color=FAINT)))


def _formula(total: Figure, at: int, rows: range, measures: Measures) -> str | None:
    """Only where Excel would come to the same figure."""
    number = total.text and stored_number(total.text, total.kind, total.format)
    if not number or total.function not in _SUBTOTALS or at in measures.unreadable:
        return None
    cells = f"{letters(at)}{rows[0]}:{letters(at)}{rows[-1]}"
    return f"><f>SUBTOTAL({_SUBTOTALS[total.function]},{cells})</f><v>{number}</v></c>"
