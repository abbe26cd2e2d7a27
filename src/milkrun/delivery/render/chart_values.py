"""Which of an inline sheet's values its chart draws."""

from milkrun.delivery.render.style import COLOURS
from milkrun.state.excerpts import CHART_POINTS, Excerpt

LARGEST = 1e300
_MOST_ROWS = {"bar": 20, "column": 40}


def drawn_rows(excerpt: Excerpt) -> list[list[str | None]]:
    assert excerpt.chart
    return excerpt.rows[: _MOST_ROWS.get(excerpt.chart.type, CHART_POINTS)]


def values_of(excerpt: Excerpt, column: str) -> list[float | None]:
    """None is a gap."""
    at = excerpt.columns.index(column)
    texts = (row[at] for row in drawn_rows(excerpt))
    return [float(text) if text is not None and abs(float(text)) < LARGEST else None for text in texts]


def why_no_chart(excerpt: Excerpt) -> str:
    """Empty if there is something to draw, or no chart was asked for."""
    if not (chart := excerpt.chart):
        return ""
    columns, rows = chart.y[: len(COLOURS)], len(drawn_rows(excerpt))
    values = [value for column in columns for value in values_of(excerpt, column) if value is not None]
    if values and (chart.type != "pie" or max(values) > 0):
        return ""
    where = f" in the first {rows:,} rows" if rows < excerpt.total_rows else ""
    return f"No chart: there is no value{' above zero' if values else ''} of {' or '.join(columns)}{where} to draw."
