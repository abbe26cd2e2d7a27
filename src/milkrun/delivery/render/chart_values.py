"""Which of a chart's values are drawn."""

from milkrun.delivery.render.chart_data import LARGEST, ChartColumn, chart_data, first_points
from milkrun.delivery.render.style import COLOURS
from milkrun.state.excerpts import ChartData, Excerpt


def charts_of(excerpt: Excerpt) -> list[ChartData]:
    if not excerpt.chart:
        return excerpt.charts
    columns = {
        name: ChartColumn(name, excerpt.kinds[at], excerpt.formats.get(name), [row[at] for row in excerpt.rows])
        for at, name in enumerate(excerpt.columns)
    }
    return [chart_data(excerpt.chart, columns, excerpt.total_rows)]


def drawn_part(data: ChartData) -> ChartData:
    """As many bars and columns as can be told apart, and named if they have names."""
    abreast = 1 if data.stacked else max(1, sum(not each.on_second_axis for each in data.series))
    if data.type == "bar":
        return first_points(data, min(30, len(COLOURS) * 20 // abreast))
    if data.type == "column":
        return first_points(data, 40 if data.x_kind == "text" else max(40, 400 // abreast))
    return data


def x_numbers(data: ChartData) -> list[float | None]:
    """Of a scatter chart."""
    return [float(text) if text is not None and abs(float(text)) < LARGEST else None for text in data.x]


def why_no_chart(data: ChartData) -> str:
    """Empty if there is something to draw."""
    data = drawn_part(data)
    places = x_numbers(data) if data.type == "scatter" else range(len(data.x))
    points = (point for each in data.series for point in zip(places, each.values, strict=True))
    values = [value for place, value in points if place is not None and value is not None]
    if values and (data.type != "pie" or max(values) > 0):
        return ""
    where = f" in the first {len(data.x):,} rows" if len(data.x) < data.total_points else ""
    return f'No chart "{data.title}": there is no value{" above zero" if values else ""}{where} to draw.'
