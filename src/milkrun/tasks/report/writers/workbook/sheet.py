"""One worksheet of one recipient's workbook: all that surrounds its rows."""

import math
from typing import NamedTuple

from milkrun.delivery.render.style import FAINT
from milkrun.tasks.report.writers.base import BuiltSheet
from milkrun.tasks.report.writers.workbook import points
from milkrun.tasks.report.writers.workbook.canvas import SheetCanvas
from milkrun.tasks.report.writers.workbook.chart_xml import chart_xml
from milkrun.tasks.report.writers.workbook.dashboard import SheetTop, canvas_for
from milkrun.tasks.report.writers.workbook.design import BookDesign
from milkrun.tasks.report.writers.workbook.drawing import Corner, SheetDrawing
from milkrun.tasks.report.writers.workbook.grid import (
    DECLARATION,
    MAIN,
    RELATIONSHIPS,
    CellGrid,
    letters,
    text_content,
)
from milkrun.tasks.report.writers.workbook.printing import fits_in_footer, pages
from milkrun.tasks.report.writers.workbook.styles import CellStyle
from milkrun.tasks.report.writers.workbook.table import DIGIT, ROW_HEIGHT, SheetTable
from milkrun.tasks.report.writers.workbook.totals import add_totals, widened

_PLAIN_HEADER = "#1f3a5f"
# In pixels.
_CHART_BESIDE = (720, 360)
# In points. Rows that are frozen beyond this would fill a small screen.
_MOST_FROZEN = 180


class SheetHeading(NamedTuple):
    title: str
    subtitle: str


class Worksheet:
    def __init__(
        self, design: BookDesign, table: SheetTable, sheet: BuiltSheet, key: str, at: int, heading: SheetHeading | None
    ) -> None:
        """`at` counts the sheet's parts from 0. Without a heading, the header is in the first row."""
        parts = sheet.cut_for(key).parts
        self._design, self._table, self._heading = design, table, heading
        self.name, self.part, self.drawing, self._grid = table.title, parts[at], SheetDrawing(), CellGrid()
        self._measures = table.measures[self.part.path]
        kpis = sheet.kpis_for(key) if sheet.spec.kpis and at == 0 else []
        totals = sheet.totals_for(key) if sheet.spec.totals and at == len(parts) - 1 else []
        before = sum(part.rows for part in parts[:at])
        # Beside the table, a chart is of that table's rows. Above it, it is of all the parts, like the KPIs.
        is_of_part = not heading and len(parts) > 1 and all(points.are_rows(table, it) for it in sheet.spec.charts)
        charts = sheet.charts_for(key) if sheet.spec.charts and (at == 0 or is_of_part) else []
        charts = [points.of_part(data, before, self.part.rows) for data in charts] if is_of_part else charts
        drawn = [(chart, data) for chart, data in zip(sheet.spec.charts, charts, strict=False) if data.total_points]

        widths = table.widths(self._measures)
        widths = widened(widths, totals) if totals else widths
        self._canvas = canvas_for(widths, kpis, has_charts=bool(drawn)) if heading else SheetCanvas(widths)
        places: list[tuple[Corner, Corner | tuple[float, float], float]] = []
        if heading:
            top = SheetTop(self._grid, self._canvas, design.styles, design.look)
            top.add_title(*heading, self.drawing)
            top.add_kpis(kpis)
            places += top.add_chart_rows([data for _, data in drawn])
        elif drawn:
            places.append(((len(widths), 24, 2, 8), _CHART_BESIDE, _CHART_BESIDE[0]))
        self._header = self._add_header()
        self._is_frozen = sum(self._grid.heights.values()) <= _MOST_FROZEN
        rows = range(self._header + 1, self._header + 1 + self.part.rows)
        self._grid.last_row += len(rows)
        for (chart, data), place in zip(drawn, places, strict=True):
            cells = points.in_table(table, self._measures, chart, data, self._header, len(rows))
            if not cells and not data.x:
                continue
            if not cells:
                data = points.as_drawn(data)
                cells = design.points.add(data, points.x_format(table, chart, data))
            xml = chart_xml(data, cells, design.look, design.styles.font, place[2])
            self.drawing.add_chart(xml, data.title, place[0], place[1])
        if heading and not rows:
            self._add_note("There are no rows.", table.placed(0)._replace(align="left", indent=1, color=FAINT))
        if totals:
            add_totals(self._grid, design, table, self._measures, totals, rows, len(parts))
        self._last_printed = self._add_footer()

    def _add_header(self) -> int:
        table, look, row = self._table, self._design.look, self._grid.add_row(self._table.header_height)
        fill, color = (look.accent, look.on_accent) if table.is_styled else (_PLAIN_HEADER, "#ffffff")
        for at, (content, style) in enumerate(table.header(fill, color)):
            self._grid.put(row, at, content, self._design.styles.number(style))
        return row

    def _add_note(self, text: str, style: CellStyle) -> None:
        lines = math.ceil(len(text) * 6.5 / self._canvas.width)
        row = self._grid.add_row(min(ROW_HEIGHT + 12 * (lines - 1), 400))
        style = style._replace(wraps=True)
        self._grid.put(row, 0, text_content(text), self._design.styles.number(style), self._canvas.span)

    def _add_footer(self) -> int:
        """The brand's, for the screen. Returns the last row to print: on paper it is below each page, if it fits."""
        footer, last = self._design.look.footer, self._grid.last_row
        if not footer or (fits_in_footer(footer) and not self._heading):
            return last
        self._grid.add_row(10)
        self._add_note(footer, CellStyle(size=9, color=FAINT, align="left", vertical="top"))
        return last if fits_in_footer(footer) else self._grid.last_row

    def names(self) -> dict[str, str]:
        """The ranges that Excel keeps under names of its own."""
        header, columns = self._header, len(self._table.view.columns)
        names = {"_FilterDatabase": f"$A${header}:${letters(columns - 1)}${header + self.part.rows}"}
        if self._heading:
            names["Print_Area"] = f"$A$1:${letters(len(self._canvas.widths) - 1)}${self._last_printed}"
        return names | {"Print_Titles": f"${header}:${header}"}

    def halves(self, *, is_first: bool) -> tuple[bytes, bytes]:
        """The XML before its rows, and after them."""
        grid, canvas, header, design = self._grid, self._canvas, self._header, self._design
        beside = _CHART_BESIDE[0] + 24 if self.drawing.contents and not self._heading else 0
        width = canvas.whole_width + beside
        unbroken = canvas.width if self._heading else width if beside else 0
        footer = design.look.footer
        lines = [footer] if footer and fits_in_footer(footer) else []
        lines.append(self._heading.title if self._heading else "")
        is_fitted, setup = pages(design.setup, width, unbroken, lines, design.styles.font)
        view = ' showGridLines="0"' * self._table.is_styled + ' tabSelected="1"' * is_first
        pane = f'<pane ySplit="{header}" topLeftCell="A{header + 1}" activePane="bottomLeft" state="frozen"/>'
        columns = "".join(
            f'<col min="{at}" max="{at}" width="{pixels / DIGIT:.2f}" customWidth="1"/>'
            for at, pixels in enumerate(canvas.widths, 1)
        )
        head = (
            f'{DECLARATION}<worksheet xmlns="{MAIN}" xmlns:r="{RELATIONSHIPS}">'
            f'<sheetPr><pageSetUpPr fitToPage="{int(is_fitted)}"/></sheetPr>'
            f'<dimension ref="A1:{letters(max(canvas.span, len(self._table.formats)) - 1)}{grid.last_row}"/>'
            f'<sheetViews><sheetView{view} workbookViewId="0">{pane * self._is_frozen}</sheetView></sheetViews>'
            f'<sheetFormatPr defaultRowHeight="15"/><cols>{columns}</cols><sheetData>{grid.xml(last=header)}'
        )
        merged = "".join(f'<mergeCell ref="{cells}"/>' for cells in grid.merged)
        tail = (
            f"{grid.xml(header + 1)}</sheetData>"
            f'<autoFilter ref="{self.names()["_FilterDatabase"].replace("$", "")}"/>'
            + f'<mergeCells count="{len(grid.merged)}">{merged}</mergeCells>' * bool(merged)
            + '<printOptions horizontalCentered="1"/>' * bool(self._heading)
            + setup
            + '<drawing r:id="rId1"/>' * bool(self.drawing.contents)
        )
        return head.encode(), f"{tail}</worksheet>".encode()
