"""What a report shows besides its rows, and what is kept of an inline sheet."""

from msgspec import Struct

from milkrun.config.model.sheets import Chart

# How many rows of an inline sheet a message shows, and how many points of a chart.
TABLE_ROWS, CHART_POINTS = 20, 500


class Figure(Struct, omit_defaults=True):
    """One value: a total, a KPI, or a column of `values`."""

    name: str
    label: str
    # In text form. None is NULL.
    text: str | None
    # "integer", "date", "text" and so on.
    kind: str
    # An Excel number format. None: the default for its kind.
    format: str | None = None
    # "sum", "avg", "min", "max" or "count" if it is that of the column `name`.
    function: str = ""


class Series(Struct, omit_defaults=True):
    label: str
    # One for each x. None is a gap.
    values: list[float | None]
    format: str | None = None
    on_second_axis: bool = False


class ChartData(Struct, kw_only=True, omit_defaults=True):
    """A chart with its points."""

    type: str
    title: str
    stacked: bool = False
    x_label: str
    x_kind: str
    x_format: str | None = None
    # In text form.
    x: list[str | None]
    series: list[Series]
    # `x` may hold only the first of these.
    total_points: int


class Excerpt(Struct, omit_defaults=True):
    """The first rows of an `inline` sheet, kept so that a later message shows what the files hold."""

    sheet: str
    # Their headings.
    columns: list[str]
    # Of each column: "integer", "date", "text" and so on.
    kinds: list[str]
    # In text form. As many of `total_rows` as a message shows.
    rows: list[list[str | None]]
    total_rows: int
    # By heading.
    formats: dict[str, str]
    # Only in records of format version 1, where `rows` are also its points.
    chart: Chart | None = None
    charts: list[ChartData] = []
    kpis: list[Figure] = []
    # Of all the rows: one for each column, or none at all.
    totals: list[Figure | None] = []
    # The color of each cell of `rows`, or none at all.
    fills: list[list[str | None]] = []
