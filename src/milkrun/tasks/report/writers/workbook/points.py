"""Where a chart's points stand: in the table if they can, and else on a hidden sheet."""

from collections.abc import Collection

from msgspec.structs import replace

from milkrun.config.model.sheets import Chart
from milkrun.state.excerpts import ChartData
from milkrun.tasks.report.writers.workbook.chart_xml import ChartCells
from milkrun.tasks.report.writers.workbook.grid import (
    DECLARATION,
    MAIN,
    CellGrid,
    column_range,
    letters,
    reference,
    text_content,
    value_content,
)
from milkrun.tasks.report.writers.workbook.styles import CellStyle, StyleTable
from milkrun.tasks.report.writers.workbook.table import Measures, SheetTable
from milkrun.tasks.report.writers.xlsx_cells import default_format


def x_format(table: SheetTable, chart: Chart, data: ChartData) -> str | None:
    return data.x_format or default_format(table.view.column(chart.x).type)


def are_rows(table: SheetTable, chart: Chart) -> bool:
    """Whether each of its points is a row of the table. A scatter chart skips a row that has no `x`."""
    return chart.type != "scatter" and _is_shown(table, chart)


def of_part(data: ChartData, before: int, rows: int) -> ChartData:
    """Only the points among a sheet's first rows are known here. Excel reads the others from the table."""
    own = slice(before, before + rows)
    series = [replace(each, values=each.values[own]) for each in data.series]
    return replace(data, x=data.x[own], series=series, total_points=rows)


def _is_shown(table: SheetTable, chart: Chart) -> bool:
    return not chart.series and max(map(table.view.position, chart.columns)) < len(table.view.columns)


def in_table(
    table: SheetTable, measures: Measures, chart: Chart, data: ChartData, header: int, rows: int
) -> ChartCells | None:
    """Such a chart follows the filter. Excel would draw a number that is written as text as zero."""
    x, *ys = map(table.view.position, [chart.x, *chart.y, *chart.y2])
    unreadable = measures.unreadable & {*ys, *([x] if chart.type == "scatter" else ())}
    if not _is_shown(table, chart) or unreadable or rows != data.total_points or _negatives(data):
        return None
    return _cells(table.title, x, ys, header, rows, x_format(table, chart, data))


def as_drawn(data: ChartData) -> ChartData:
    """Its title says what it leaves out."""
    notes = [f"first {len(data.x):,} of {data.total_points:,}"] * (len(data.x) < data.total_points)
    series = data.series
    if negatives := _negatives(data):
        notes.append(f"without {negatives:,} below zero")
        series = [replace(each, values=[None if (it or 0) < 0 else it for it in each.values]) for each in series]
    return replace(data, series=series, title=f"{data.title} ({', '.join(notes)})") if notes else data


def _negatives(data: ChartData) -> int:
    """Excel would draw a loss as a slice like any other."""
    return sum((value or 0) < 0 for value in data.series[0].values) if data.type == "pie" else 0


def _cells(sheet: str, x: int, ys: Collection[int], header: int, points: int, code: str | None) -> ChartCells:
    first, *others = (reference(sheet, column_range(at, header + 1, header + points)) for at in (x, *ys))
    return ChartCells(first, [reference(sheet, f"${letters(at)}${header}") for at in ys], others, points, code)


class PointSheet:
    """The charts of a workbook, side by side."""

    def __init__(self, taken: Collection[str], styles: StyleTable) -> None:
        self.name, lowered = "Chart data", {name.lower() for name in taken}
        while self.name.lower() in lowered:
            self.name += "_"
        self._styles, self._grid, self.columns = styles, CellGrid(), 0

    def add(self, data: ChartData, code: str | None) -> ChartCells:
        grid, number, x = self._grid, self._styles.number, self.columns
        bold, style = number(CellStyle(bold=True)), number(CellStyle(code))
        grid.put(1, x, text_content(data.x_label), bold)
        for row, text in enumerate(data.x, 2):
            is_number = text and data.type == "scatter"
            grid.put(row, x, value_content(text, "float" if is_number else data.x_kind, None), style)
        for at, series in enumerate(data.series, x + 1):
            grid.put(1, at, text_content(series.label), bold)
            style = number(CellStyle(series.format))
            for row, value in enumerate(series.values, 2):
                if value is not None:
                    grid.put(row, at, f"><v>{value}</v></c>", style)
        self.columns += len(data.series) + 2
        return _cells(self.name, x, range(x + 1, self.columns - 1), 1, len(data.x), code)

    def xml(self) -> str:
        columns = f'<cols><col min="1" max="{self.columns}" width="20" customWidth="1"/></cols>'
        return f'{DECLARATION}<worksheet xmlns="{MAIN}">{columns}<sheetData>{self._grid.xml()}</sheetData></worksheet>'
