"""The data of one PDF file, as a layout gets it. It holds no hidden column, and nothing of another recipient."""

import io
import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
from PIL import Image, ImageOps

from milkrun.config.logo import Logo
from milkrun.config.model.sheets import PrintSetup
from milkrun.core.formats import formatted, formatter
from milkrun.core.text import plain, shorten
from milkrun.delivery.render.brand import Look
from milkrun.delivery.render.chart_data import first_points
from milkrun.state.excerpts import ChartData, Figure
from milkrun.tasks.report.view import View, readable
from milkrun.tasks.report.writers.base import BuiltSheet, Cover
from milkrun.tasks.report.writers.pdf.engine import DATA, OWN
from milkrun.tasks.report.writers.pdf.strips import Strips
from milkrun.tasks.report.writers.pdf.tables import TOTAL_LABELS, Data, TableColumn, Tables, printable
from milkrun.tasks.report.writers.pdf.widths import widths_of
from milkrun.warehouses.types import distinct_names

# All in points.
_PAPERS = {"a4": (595.28, 841.89), "a3": (841.89, 1190.55), "letter": (612.0, 792.0), "legal": (612.0, 1008.0)}
_MARGIN, _SHEET_HEADING = 48.0, 30.0
_LOGO_BOX = (170, 36)
_LOGO_PIXELS_PER_POINT = 6
_FOOTER_SIZE, _PAGE_NUMBER_WIDTH = 7.5, 80
# A chart's text is 11 pixels high, which this makes about 8 points.
_CHART_PIXELS_PER_POINT = 1.4
_UNBROKEN = ("integer", "decimal", "float", "boolean", "date", "time", "timestamp", "timestamptz")
_LINES = msgspec.json.Decoder(list[str | None])


class FileOf(NamedTuple):
    """Which file: a recipient has several if their rows are split."""

    key: str
    part: int
    parts: int


class Documents:
    def __init__(self, look: Look, setup: PrintSetup, *, is_users: bool) -> None:
        self._look, self._colours, self._is_users = look, look.colours, is_users
        short, long = _PAPERS[setup.paper]
        papers = {"portrait": (short, long), "landscape": (long, short)}
        self._papers = [size for name, size in papers.items() if setup.orientation in (name, "auto")]
        self._widths = [width - 2 * _MARGIN for width, _ in self._papers]
        # By their path in the layout's folder.
        self.pictures: dict[str, bytes] = {}
        if logo := look.logo:
            self.pictures = {f"{OWN}/logo.{logo.type}": logo.content} if is_users else {f"{OWN}/logo.jpg": _small(logo)}
        self._brand = {
            "name": look.name and printable(look.name),
            "color": look.accent,
            "footer": printable(look.footer or ""),
            "logo": next((f"/{name}" for name in self.pictures), None),
            "logo_width": logo and logo.fitted(*_LOGO_BOX)[0],
        }
        room = 0.85 * (self._widths[0] - _PAGE_NUMBER_WIDTH) / _FOOTER_SIZE
        footer_lines = sum(math.ceil(width / room) or 1 for width in widths_of((look.footer or "").split("\n")))
        self._foot = _MARGIN + 1.3 * _FOOTER_SIZE * footer_lines

    def inputs(self, sheets: Sequence[BuiltSheet], cover: Cover, file: FileOf) -> dict[str, bytes]:
        """By their path in the layout's folder."""
        # A user's layout may choose another ink, and is tagged for screen readers.
        strips = None if self._is_users else Strips()
        tables = Tables(self._widths, self._look.accent, strips)
        made = [self._sheet(sheet, file, tables) for sheet in sheets if file.part <= len(sheet.cut_for(file.key).parts)]
        title = printable(cover.title or readable(cover.name))
        subtitle = cover.period + (f" · Part {file.part} of {file.parts}" if file.parts > 1 else "")
        sections = [
            {"width": width, "height": height, "sheets": [sheet["name"] for _, sheet in own]}
            for (width, height), own in groupby(made, lambda placed: self._papers[placed[0]])
        ]
        running = shorten(" ".join(title.split()), 50)
        data: Data = {
            "title": title,
            "subtitle": subtitle,
            "brand": self._brand,
            "sheets": {sheet["name"]: sheet for _, sheet in made},
            "page": {"margin": _MARGIN, "foot": self._foot, "running": running, "sections": sections},
        }
        if self._is_users:
            data |= {
                "period": cover.period,
                "part": file.part,
                "parts": file.parts,
                "row": row_of(cover),
                "values": {figure.name: _shown(figure) for figure in cover.values},
                "raw_values": {figure.name: figure.text for figure in cover.values},
            }
        return {DATA: msgspec.json.encode(data), f"{OWN}/strips.pdf": strips.pdf() if strips else b""}

    def _sheet(self, sheet: BuiltSheet, file: FileOf, tables: Tables) -> tuple[int, Data]:
        """With the paper that it needs. KPIs and charts open a sheet's first part, and the totals close its last."""
        view, parts = sheet.view, sheet.cut_for(file.key).parts
        rows = _LINES.decode_lines(parts[file.part - 1].path.read_bytes())
        stored = list(zip(*rows, strict=True)) or [()] * (2 * len(view.columns))
        texts = [
            list(map(formatter(column.type.kind, code), raw))
            for column, code, raw in zip(view.columns, view.formats, stored, strict=False)
        ]
        row_fills, cell_fills = _fills(view, rows)
        totals = sheet.totals_for(file.key) if file.part == len(parts) else []
        total_texts = _total_texts(totals, len(parts)) if totals else [""] * len(texts)
        columns = [
            TableColumn(heading, own, total, fills, is_number=type.is_number, wraps=type.kind not in _UNBROKEN)
            for (_, type), heading, own, total, fills in zip(
                view.columns, view.headings, texts, total_texts, cell_fills, strict=True
            )
        ]
        paper, drawn = tables.table(columns, row_fills)
        kpis, charts = (sheet.kpis_for(file.key), sheet.charts_for(file.key)) if file.part == 1 else ([], [])
        data = {
            "name": sheet.name,
            "row_count": len(rows),
            "kpis": [{"name": kpi.name, "label": printable(kpi.label), "text": _shown(kpi) or "–"} for kpi in kpis],
            "table": drawn,
            **self._charts(charts, paper),
        }
        if self._is_users:
            names = distinct_names([column.name or "_" for column in view.columns])
            data |= {
                "columns": [
                    {"name": name, "heading": column.heading, "is_number": column.is_number}
                    for name, column in zip(names, columns, strict=True)
                ],
                "rows": [dict(zip(names, row, strict=True)) for row in zip(*(c.texts for c in columns), strict=True)],
                "raw_rows": [dict(zip(names, row, strict=False)) for row in rows],
                "fills": row_fills,
                "totals": {name: _shown(total) for name, total in zip(names, totals, strict=False) if total},
            }
        return paper, data

    def _charts(self, charts: list[ChartData], paper: int) -> Data:
        width, height = self._widths[paper], self._papers[paper][1] - _MARGIN - self._foot - _SHEET_HEADING
        across = 2 if len(charts) > 1 and width > 600 else 1
        pictures, notes = [], []
        if charts:
            from milkrun.delivery.render.chart_values import why_no_chart

            for chart in charts:
                if svg := self._picture(chart, width / across, height):
                    pictures.append(svg)
                elif chart.total_points:
                    notes.append(printable(why_no_chart(chart)))
        return {"charts": pictures, "charts_across": across, "notes": notes}

    def _picture(self, chart: ChartData, width: float, most_height: float) -> str | None:
        """A bar chart grows with its bars. It keeps those that fit on a page, and says so."""
        from milkrun.delivery.render.chart_svg import chart_svg
        from milkrun.delivery.render.chart_values import drawn_part

        while svg := chart_svg(chart, self._colours, round(width * _CHART_PIXELS_PER_POINT)):
            height = float(svg.partition(' height="')[2].partition('"')[0]) / _CHART_PIXELS_PER_POINT
            if chart.type != "bar" or height <= most_height or len(chart.x) == 1:
                break
            chart = first_points(chart, len(drawn_part(chart).x) - 1)
        return svg


def row_of(cover: Cover) -> dict[str, Any]:
    """Whole numbers as text too, since JSON would round a long one."""
    values = {name: plain(value) for name, value in cover.row.items()}
    return {name: str(value) if type(value) in (int, float) else value for name, value in values.items()}


def _shown(figure: Figure) -> str:
    return printable(formatted(figure.text, figure.kind, figure.format))


def _total_texts(totals: list[Figure | None], parts: int) -> list[str]:
    """A figure that is no sum says what it is."""
    texts = [
        f"{'' if total.function == 'sum' else total.function} {_shown(total) or '–'}".lstrip() if total else ""
        for total in totals
    ]
    if None in totals:
        texts[totals.index(None)] = TOTAL_LABELS[parts > 1]
    return texts


def _fills(view: View, rows: list[list[str | None]]) -> tuple[list[str | None], list[list[str | None]]]:
    """For each row its colour, if all its cells have the same; and for each column those of the other rows."""
    width = len(view.columns)
    if not (view.rules and rows):
        return [None] * len(rows), [[]] * width
    of_rows = [row[width] if len(set(row[width:])) == 1 else None for row in rows]
    return of_rows, [
        [None if fill else row[width + at] for row, fill in zip(rows, of_rows, strict=True)] for at in range(width)
    ]


def _small(logo: Logo) -> bytes:
    """Typst packs a PNG anew for each file, but copies a JPEG."""
    with Image.open(io.BytesIO(logo.content)) as original:
        is_plain = original.format == "JPEG" and original.mode == "RGB" and not original.getexif()
        image = ImageOps.exif_transpose(original).convert("RGBA")
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    image.thumbnail((_LOGO_BOX[0] * _LOGO_PIXELS_PER_POINT, _LOGO_BOX[1] * _LOGO_PIXELS_PER_POINT))
    image.save(content := io.BytesIO(), "JPEG", quality=92, subsampling=0, optimize=True)
    return min(logo.content, content.getvalue(), key=len) if is_plain else content.getvalue()
