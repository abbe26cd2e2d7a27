"""How a query's rows are shown. One description serves the workbook, the PDF and the mail."""

import re
from typing import Literal

from milkrun.config.model.base import Expression, Model, Problems, Query

_HEX_COLOR = re.compile(r"#[0-9a-fA-F]{6}")
# Pale, so that text stays readable on them, also in print.
HIGHLIGHT_COLORS = {
    "red": "#fbd9d9",
    "orange": "#fde3c8",
    "yellow": "#fdf3bf",
    "green": "#d6f0dc",
    "blue": "#d9e8fb",
    "gray": "#e6e8eb",
    "grey": "#e6e8eb",
}


class Brand(Model, kw_only=True):
    """The look of mails, PDF files and workbooks."""

    name: str | None = None
    """Stands where there is no logo, and for the logo where pictures are not shown."""
    logo: str | None = None
    """A PNG or JPEG file in the project."""
    color: str | None = None
    """Of headers and of a chart's first series, such as `"#0b5cad"`."""
    footer: str | None = None
    """A line of text below each mail and page."""

    def problems(self) -> Problems:
        if self.color is not None and not _HEX_COLOR.fullmatch(self.color):
            yield "color", 'write the color in quotes, like "#0b5cad"'


class Chart(Model, kw_only=True):
    """A chart of the sheet's rows: a series for each `y` column, over `x`."""

    type: Literal["line", "column", "bar", "area", "pie", "scatter"] = "line"
    """`column` is upright, and `bar` lies on its side."""
    x: str
    """The column that labels the rows."""
    y: list[str]
    """The columns of numbers."""
    y2: list[str] = []
    """Columns of numbers that are drawn as lines, against a second axis."""
    series: str | None = None
    """Draws a series of `y` for each value of this column."""
    stacked: bool = False
    """Piles up the series of a `column`, `bar` or `area` chart."""
    title: str | None = None
    """Default: made of the columns' names."""

    @property
    def columns(self) -> list[str]:
        return [self.x, *self.y, *self.y2, *([self.series] if self.series else [])]

    def problems(self) -> Problems:
        if not self.y or (self.type == "pie" and len(self.y) > 1):
            yield "y", 'name one column in "y"' + ("; a pie has no more" if self.y else " at least")
        if self.series and self.type == "pie":
            yield "series", 'a pie has one series, and its slices come from "x"; remove "series"'
        elif self.series and (len(self.y) > 1 or self.y2):
            yield "series", '"series" splits one column of numbers; name one in "y", and none in "y2"'
        if self.stacked and self.type not in ("column", "bar", "area"):
            yield "stacked", "only a column, bar or area chart can be stacked"
        if self.y2 and self.type not in ("line", "column", "area"):
            yield "y2", "only a line, column or area chart has a second axis"


class Highlight(Model, kw_only=True):
    """Colors the rows for which a condition holds."""

    when: Expression
    """A condition on the row's columns, hidden ones too."""
    color: str = "yellow"
    """`red`, `orange`, `yellow`, `green`, `blue`, `gray`, or a color such as `"#ffe0e0"`."""
    columns: list[str] = []
    """The cells to color. Default: the whole row."""

    @property
    def fill(self) -> str:
        return HIGHLIGHT_COLORS.get(self.color.lower(), self.color.lower())

    def problems(self) -> Problems:
        if not _HEX_COLOR.fullmatch(self.fill):
            yield "color", 'the color is red, orange, yellow, green, blue or gray, or one in quotes like "#ffe0e0"'


class PrintSetup(Model, kw_only=True):
    """The pages of a PDF file, and of a workbook when it is printed."""

    paper: Literal["a4", "a3", "letter", "legal"] = "a4"
    """The size of the paper."""
    orientation: Literal["auto", "portrait", "landscape"] = "auto"
    """`auto` turns the page for a wide table."""


class Presentation(Model, kw_only=True):
    labels: dict[str, str] = {}
    """A heading for each column or KPI named."""
    hide: list[str] = []
    """Columns that are left out of the files and the message. A burst, a chart or a condition may still use them."""
    formats: dict[str, str] = {}
    """An Excel number format for each column or KPI named, such as `0.0%`."""
    totals: list[str] | dict[str, Expression] = []
    """Columns to sum below the rows; or for each column `sum`, `avg`, `min`, `max`, `count` or an SQL aggregate."""
    kpis: list[str] | dict[str, Expression] = []
    """Figures to show large above the rows: names from `values`, `totals` or a sheet of one row; or as in `totals`."""
    highlight: list[Highlight] = []
    """Colors rows. The first condition that holds decides."""
    chart: Chart | None = None
    """One chart."""
    charts: list[Chart] = []
    """Several charts."""
    inline: bool = False
    """The KPIs, the charts and the first rows also appear in the message."""

    @property
    def all_charts(self) -> list[Chart]:
        return [self.chart, *self.charts] if self.chart else self.charts

    def given(self, *keys: str) -> list[str]:
        """Those of these keys, or of all that describe a sheet, that are set."""
        return [key for key in keys or Presentation.__struct_fields__ if getattr(self, key)]


class Sheet(Presentation, kw_only=True):
    """One query of a report."""

    query: Query
    """The query, or its `.sql` file."""
    shared: bool = False
    """Everybody gets the whole sheet: neither `burst` nor `only_new` cuts it."""
