"""A workbook without its rows: styles, headers, filters and charts, made by XlsxWriter."""

import io
import re
import zipfile
from collections.abc import Sequence
from typing import Any, NamedTuple

import xlsxwriter
from xlsxwriter.utility import xl_col_to_name

from milkrun.config.model.sheets import Chart
from milkrun.delivery.render.style import COLOURS

# For the titles of numbers and dates. The indent keeps them clear of the filter buttons.
_TO_THE_RIGHT = {"align": "right", "indent": 2}
_GREY = "#5F6670"
# A frame serves every recipient, so each sheet's last row is a number that `filled` replaces.
_LAST_ROW_MARK = 1_000_000
_VARIES = re.compile(r"xl/(workbook|worksheets/sheet\d+|charts/chart\d+)\.xml")


class FrameSheet(NamedTuple):
    title: str
    columns: list[str]
    # Of each column.
    formats: list[str | None]
    widths: list[float]
    chart: Chart | None


class Frame:
    def __init__(self, sheets: Sequence[FrameSheet], number_formats: Sequence[str]) -> None:
        """The style of the first number format is 1, of the second 2, and so on."""
        self._sheets = sheets
        content = io.BytesIO()
        with xlsxwriter.Workbook(content, {"in_memory": True}) as workbook:
            for style, number_format in enumerate(number_formats, 1):
                # XlsxWriter numbers styles as they are first used, and has no public way to ask.
                assert workbook.add_format({"num_format": number_format})._get_xf_index() == style
            for position, sheet in enumerate(sheets):
                _add_sheet(workbook, sheet, _LAST_ROW_MARK + position - 1)
        fixed = io.BytesIO()
        with zipfile.ZipFile(content) as parts, zipfile.ZipFile(fixed, "w", zipfile.ZIP_DEFLATED) as archive:
            self._parts = {name: parts.read(name).decode() for name in parts.namelist() if _VARIES.match(name)}
            for name in parts.namelist():
                if name not in self._parts:
                    archive.writestr(name, parts.read(name))
        # A zip of the parts that are the same for every recipient, to be added to.
        self.fixed = fixed.getvalue()

    def filled(self, row_counts: Sequence[int]) -> list[tuple[str, bytes, int | None, bytes]]:
        """Each other part's name and text. A worksheet comes in two halves, with its position between them."""

        def last_row(mark: re.Match[str]) -> str:
            return f"{mark[1]}{max(row_counts[int(mark[2]) - _LAST_ROW_MARK], 1) + 1}"

        parts: list[tuple[str, bytes, int | None, bytes]] = []
        for name, text in self._parts.items():
            if worksheet := re.fullmatch(r"xl/worksheets/sheet(\d+)\.xml", name):
                position = int(worksheet[1]) - 1
                corner = f"{xl_col_to_name(len(self._sheets[position].columns) - 1)}{row_counts[position] + 1}"
                text = re.sub(r'(<(?:dimension|autoFilter) ref=")[^"]*', rf"\1A1:{corner}", text)
                head, end, tail = text.partition("</sheetData>")
                parts.append((name, head.encode(), position, (end + tail).encode()))
            else:
                parts.append((name, re.sub(r"(:\$[A-Z]+\$)(\d{7})(?=</)", last_row, text).encode(), None, b""))
        return parts


def _add_sheet(workbook: Any, sheet: FrameSheet, last_row: int) -> None:
    worksheet = workbook.add_worksheet(sheet.title)
    heading = {"bold": True, "font_color": "#FFFFFF", "bg_color": "#1F3A5F", "valign": "vcenter"}
    styles = {
        False: workbook.add_format(heading),
        True: workbook.add_format({**heading, **_TO_THE_RIGHT}),
    }
    for at, (name, width, number_format) in enumerate(zip(sheet.columns, sheet.widths, sheet.formats, strict=True)):
        worksheet.write_string(0, at, name, styles[number_format is not None])
        worksheet.set_column(at, at, width)
    worksheet.set_row(0, 21)
    worksheet.freeze_panes(1, 0)
    worksheet.autofilter(0, 0, last_row, len(sheet.columns) - 1)
    worksheet.repeat_rows(0)
    worksheet.set_landscape()
    worksheet.fit_to_pages(1, 0)
    if sheet.chart:
        chart = _chart(workbook, sheet, sheet.chart, last_row)
        worksheet.insert_chart(1, len(sheet.columns), chart, {"x_offset": 24, "y_offset": 8, "object_position": 3})


def _chart(workbook: Any, sheet: FrameSheet, spec: Chart, last_row: int) -> Any:
    chart = workbook.add_chart({"type": spec.type})
    x = sheet.columns.index(spec.x)
    for number, y in enumerate(map(sheet.columns.index, spec.y)):
        colour = COLOURS[number % len(COLOURS)]
        looks: dict[str, dict[str, Any]] = {
            "line": {"line": {"color": colour, "width": 2.25}},
            "area": {"fill": {"color": colour, "transparency": 35}},
            "pie": {"points": [{"fill": {"color": each}} for each in COLOURS], "data_labels": {"percentage": True}},
        }
        look = looks.get(spec.type, {"fill": {"color": colour}, "gap": 60})
        ranges = {key: [sheet.title, 1, at, last_row, at] for key, at in (("categories", x), ("values", y))}
        # Without this XlsxWriter would cache a million empty points; the reader takes them from the cells.
        no_cache: dict[str, Any] = {"categories_data": [], "values_data": []}
        chart.add_series({"name": [sheet.title, 0, y], **ranges, **no_cache, **look})
    # XlsxWriter takes a title with `!` or a leading `=` for a formula; a zero-width space prevents that.
    title = re.sub(r"^(?==)|(?<=!)", "\u200b", spec.title or f"{', '.join(spec.y)} by {spec.x}")
    chart.set_title({"name": title, "name_font": {"size": 13, "color": "#1F3A5F"}})
    chart.set_legend({"position": "bottom"} if len(spec.y) > 1 or spec.type == "pie" else {"none": True})
    chart.set_size({"width": 720, "height": 360})
    chart.set_chartarea({"border": {"color": "#D9DDE3"}})
    if spec.type != "pie":
        labels = {"num_font": {"color": _GREY}, "line": {"color": "#D9DDE3"}}
        categories = {**labels, "num_format": sheet.formats[x] or "General", "text_axis": True, "label_position": "low"}
        values = {
            **labels,
            "num_format": sheet.formats[sheet.columns.index(spec.y[0])] or "General",
            "major_gridlines": {"visible": True, "line": {"color": "#E8EAEE"}},
        }
        is_sideways = spec.type == "bar"
        chart.set_x_axis(values if is_sideways else categories)
        chart.set_y_axis({**categories, "reverse": True} if is_sideways else values)
    return chart
