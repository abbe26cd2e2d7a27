"""What stands above a sheet's table: the title, the KPIs and the charts."""

import math
from collections.abc import Sequence

from milkrun.core.formats import formatted
from milkrun.delivery.render.brand import Look
from milkrun.delivery.render.style import FAINT, INK
from milkrun.state.excerpts import ChartData, Figure
from milkrun.tasks.report.writers.workbook.canvas import SheetCanvas
from milkrun.tasks.report.writers.workbook.drawing import Corner, SheetDrawing
from milkrun.tasks.report.writers.workbook.grid import CellGrid, text_content, value_content
from milkrun.tasks.report.writers.workbook.styles import CellStyle, StyleTable
from milkrun.tasks.report.writers.workbook.table import TALLEST_ROW, format_of

# Widths are in pixels, and the heights of rows in points.
PIXELS_PER_POINT = 4 / 3
_WITH_CHARTS, _WITHOUT_CHARTS = 980, 660
_LOGO_BOX, _GAP = (190, 48), 10
_MOST_CARDS_ACROSS = 5
_CHART_HEIGHT = 235
# Of an average letter in the title, and of a digit in a KPI.
_TITLE_LETTER, _KPI_DIGIT = 13.5, 14


def canvas_for(widths: Sequence[float], kpis: Sequence[Figure], *, has_charts: bool) -> SheetCanvas:
    across = math.ceil(len(kpis) / math.ceil(len(kpis) / _MOST_CARDS_ACROSS)) if kpis else 0
    needs = (max(_KPI_DIGIT * len(formatted(it.text, it.kind, it.format)), 7 * len(it.label)) for it in kpis)
    card = min(max(needs, default=0) + 36, 280)
    return SheetCanvas(widths, _WITH_CHARTS if has_charts else _WITHOUT_CHARTS, across, card)


class SheetTop:
    """Each method adds rows below the last."""

    def __init__(self, grid: CellGrid, canvas: SheetCanvas, styles: StyleTable, look: Look) -> None:
        self._grid, self._canvas, self._number, self._look = grid, canvas, styles.number, look

    def add_title(self, title: str, subtitle: str, drawing: SheetDrawing) -> None:
        grid, canvas, look = self._grid, self._canvas, self._look
        # Letters that take three bytes are about twice as wide.
        lengths = [_TITLE_LETTER * max(len(it), len(it.encode(errors="replace")) * 0.6) for it in title.splitlines()]
        if look.logo:
            size = look.logo.fitted(*_LOGO_BOX)
            is_beside = max(*lengths, 7 * len(subtitle)) + size[0] + 2 * _GAP < canvas.width
            if not is_beside:
                grid.add_row(size[1] / PIXELS_PER_POINT + 8)
            start = canvas.at(canvas.width - size[0] - 4 if is_beside else 2)
            drawing.add_logo(look.name or "Logo", (*start, 1, 6 + (_LOGO_BOX[1] - size[1]) / 2 * is_beside), size)
        lines = sum(math.ceil(length / canvas.width) or 1 for length in lengths)
        heading = CellStyle(size=18, bold=True, color=look.accent_text, align="left", wraps=True)
        self._across(min(7 + 23 * lines, TALLEST_ROW), title, heading)
        rule = (("bottom", "medium", look.accent),)
        self._across(21, subtitle, CellStyle(color=FAINT, align="left", vertical="top", borders=rule))
        grid.add_row(9)

    def add_kpis(self, kpis: Sequence[Figure]) -> None:
        grid, cards = self._grid, self._canvas.cards
        for first in range(0, len(kpis), len(cards) or 1):
            labels, values = grid.add_row(23), grid.add_row(35)
            for columns, kpi in zip(cards, kpis[first:], strict=False):
                # White borders are the gaps between the cards.
                sides = ["left"] * (columns is not cards[0]) + ["right"] * (columns is not cards[-1])
                borders = tuple((side, "thick", "#ffffff") for side in sides)
                card = CellStyle(fill=self._look.tint, align="center", shrinks=True, borders=borders)
                label = card._replace(color=FAINT)
                value = card._replace(format=format_of(kpi), size=18, bold=True, color=INK, vertical="center")
                content = text_content("–") if kpi.text is None else value_content(kpi.text, kpi.kind, kpi.format)
                grid.put(labels, columns.start, text_content(kpi.label), self._number(label), len(columns))
                grid.put(values, columns.start, content, self._number(value), len(columns))
            grid.add_row(9 if first + len(cards) >= len(kpis) else 3)

    def add_chart_rows(self, charts: Sequence[ChartData]) -> list[tuple[Corner, Corner, float]]:
        """Each chart's corners and width. It lies within one tall row, which no program cuts with a page break."""
        canvas, places = self._canvas, list[tuple[Corner, Corner, float]]()
        # Two abreast. Of an odd number, the first has a row to itself.
        for first in range(-(len(charts) % 2), len(charts), 2):
            abreast = charts[max(first, 0) : first + 2]
            bars = max(len(each.x) * (each.type == "bar") for each in abreast)
            height = min(max(_CHART_HEIGHT * max(canvas.width / _WITH_CHARTS, 1) ** 0.5, 70 + 14 * bars), TALLEST_ROW)
            row, width = self._grid.add_row(round(height)), (canvas.width + _GAP) / len(abreast) - _GAP
            for left in (at * (width + _GAP) for at in range(len(abreast))):
                bottom = round(height) * PIXELS_PER_POINT - _GAP - 2
                places.append(((*canvas.at(left + 1), row, 1), (*canvas.at(left + width), row, bottom), width))
        return places

    def _across(self, height: float, text: str, style: CellStyle) -> None:
        self._grid.put(self._grid.add_row(height), 0, text_content(text), self._number(style), self._canvas.span)
