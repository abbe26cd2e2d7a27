"""The first rows of an inline sheet, as a table."""

from collections.abc import Sequence

from milkrun.core.text import count, shorten
from milkrun.delivery.render.chart_values import charts_of, why_no_chart
from milkrun.delivery.render.formats import NUMBERS, formatted
from milkrun.delivery.render.style import as_html, element, note
from milkrun.state.excerpts import TABLE_ROWS, Excerpt

# Gmail clips a mail whose HTML passes about 100 KB, and a phone has little width.
_COLUMNS, _CHARACTERS = 8, 80


def table_html(excerpt: Excerpt) -> str:
    header, *rows = _cells(excerpt)
    styles = [
        "text-align:right;" * (kind in NUMBERS) + "white-space:nowrap;" * (kind in (*NUMBERS, "date"))
        for kind in excerpt.kinds
    ]

    def line(tag: str, cells: list[str]) -> str:
        return f"<tr>{''.join(element(tag, as_html(cell), styles[at]) for at, cell in enumerate(cells))}</tr>"

    lines = [line("th", header).replace("white-space:nowrap;", ""), *(line("td", row) for row in rows)]
    notes = _notes(excerpt)
    return element("table", "\n".join(lines), "width:100%;") + (note(notes) if notes else "")


def table_text(excerpt: Excerpt) -> str:
    table = aligned(_cells(excerpt), [kind in NUMBERS for kind in excerpt.kinds])
    return "\n\n".join(filter(None, [excerpt.sheet, table, _notes(excerpt)]))


def aligned(rows: list[list[str]], to_the_right: Sequence[bool]) -> str:
    """Columns of plain text, with a rule below the first row."""
    rows = [[" ".join(cell.splitlines()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join((cell.rjust if to_the_right[at] else cell.ljust)(widths[at]) for at, cell in enumerate(row)).rstrip()
        for row in rows
    )


def _cells(excerpt: Excerpt) -> list[list[str]]:
    def cell(text: str | None, at: int) -> str:
        shown = formatted(text, excerpt.kinds[at], excerpt.formats.get(excerpt.columns[at]))
        return shown if excerpt.kinds[at] in NUMBERS else shorten(shown, _CHARACTERS)

    rows = ([cell(text, at) for at, text in enumerate(row[:_COLUMNS])] for row in excerpt.rows[:TABLE_ROWS])
    return [excerpt.columns[:_COLUMNS], *rows]


def _notes(excerpt: Excerpt) -> str:
    if not excerpt.total_rows:
        return "No rows."
    cuts = [
        f"the first {shown} of {count(total, noun)}"
        for shown, total, noun in ((TABLE_ROWS, excerpt.total_rows, "row"), (_COLUMNS, len(excerpt.columns), "column"))
        if total > shown
    ]
    return " ".join(
        filter(None, [f"Showing {' and '.join(cuts)}." if cuts else "", *map(why_no_chart, charts_of(excerpt))])
    )
