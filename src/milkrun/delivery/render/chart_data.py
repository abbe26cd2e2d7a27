"""Turns rows into the points of a chart."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from milkrun.config.model.sheets import Chart
from milkrun.core.errors import MilkrunError
from milkrun.core.formats import formatted
from milkrun.state.excerpts import ChartData, Series

LARGEST = 1e300
MOST_SERIES = 24
_NULL_SERIES = "(none)"


class ChartColumn(NamedTuple):
    label: str
    kind: str
    format: str | None
    # Its first values, in text form.
    texts: Sequence[str | None]


def chart_data(chart: Chart, columns: Mapping[str, ChartColumn], total_rows: int) -> ChartData:
    """`columns` are keyed as the chart names them. A chart with `series` needs all the rows."""
    x, numbers = columns[chart.x], [columns[name] for name in (*chart.y, *chart.y2)]
    title = chart.title or f"{', '.join(each.label for each in numbers)} by {x.label}"
    if chart.series:
        labels, series = _pivoted(title, x, numbers[0], columns[chart.series], total_rows)
    else:
        labels = list(x.texts)
        series = [
            Series(each.label, list(map(_point, each.texts)), each.format, at >= len(chart.y))
            for at, each in enumerate(numbers)
        ]
    return ChartData(
        type=chart.type,
        title=title,
        stacked=chart.stacked,
        x_label=x.label,
        x_kind=x.kind,
        x_format=x.format,
        x=labels,
        series=series,
        total_points=len(labels) if chart.series else total_rows,
    )


def first_points(chart: ChartData, most: int) -> ChartData:
    return replace(chart, x=chart.x[:most], series=[replace(each, values=each.values[:most]) for each in chart.series])


def _point(text: str | None) -> float | None:
    return float(text) if text is not None and abs(float(text)) < LARGEST else None


def _pivoted(
    title: str, x: ChartColumn, y: ChartColumn, by: ChartColumn, total_rows: int
) -> tuple[list[str | None], list[Series]]:
    """Both `x` and the series keep the order in which the rows first name them."""
    if total_rows > len(x.texts):
        raise MilkrunError(
            f'the chart "{title}" has {total_rows:,} rows, and one with "series" takes {len(x.texts):,}; '
            "sum them up in the query"
        )
    points: dict[str | None, dict[str | None, float | None]] = {}
    for label, text, name in zip(x.texts, y.texts, by.texts, strict=True):
        own = points.setdefault(name, {})
        if label in own:  # To add them up would be wrong for a ratio or a price.
            raise MilkrunError(
                f'the chart "{title}" has two rows for one {x.label} and {by.label}; group the query by both'
            )
        own[label] = _point(text)
    if len(points) > MOST_SERIES:
        raise MilkrunError(
            f'the chart "{title}" would have {len(points):,} series, and at most {MOST_SERIES} can be told apart; '
            f"join the smaller values of {by.label} in the query"
        )
    labels = list(dict.fromkeys(x.texts))
    return labels, [
        Series(formatted(name, by.kind, by.format) or _NULL_SERIES, [own.get(label) for label in labels], y.format)
        for name, own in points.items()
    ]
