"""Turns rows into the points of a chart."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from milkrun.config.model.sheets import Chart
from milkrun.core.errors import MilkrunError
from milkrun.core.formats import NUMBERS, formatted
from milkrun.state.excerpts import ChartData, Series

LARGEST = 1e300
MOST_SERIES = 24
_MOMENTS = ("date", "timestamp", "timestamptz")
_NULL_SERIES = "(blank)"


class ChartColumn(NamedTuple):
    label: str
    kind: str
    format: str | None
    # Its first values, in text form.
    texts: Sequence[str | None]


def chart_data(chart: Chart, columns: Mapping[str, ChartColumn], total_rows: int) -> ChartData:
    """`columns` are keyed as the chart names them. A chart with `series` needs all the rows."""
    x, numbers = columns[chart.x], [columns[name] for name in (*chart.y, *chart.y2)]
    title = chart.title or _title(chart, columns)
    if chart.type == "scatter" and None in (places := list(map(_point, x.texts))):
        # A point without a place cannot be drawn.
        columns = {
            name: each._replace(texts=[text for text, at in zip(each.texts, places, strict=True) if at is not None])
            for name, each in columns.items()
            if name in chart.columns
        }
        return chart_data(chart, columns, total_rows - places.count(None))
    if chart.series:
        labels, series = _pivoted(title, x, numbers[0], columns[chart.series], total_rows, chart.type == "scatter")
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


def _title(chart: Chart, columns: Mapping[str, ChartColumn]) -> str:
    def within(name: str) -> str:
        """A heading that was made of the column's name loses its capital."""
        label = columns[name].label
        is_made = label not in (name, label.upper()) and label.lower() == name.lower().replace("_", " ")
        return label[0].lower() + label[1:] if is_made and label[1:2].islower() else label

    first, *others = (*chart.y, *chart.y2)
    by = " and ".join(map(within, filter(None, [chart.x, chart.series])))
    return f"{', '.join([columns[first].label, *map(within, others)])} by {by}"


def _point(text: str | None) -> float | None:
    return float(text) if text is not None and abs(float(text)) < LARGEST else None


def _pivoted(
    title: str, x: ChartColumn, y: ChartColumn, by: ChartColumn, total_rows: int, is_scatter: bool
) -> tuple[list[str | None], list[Series]]:
    """The series keep the order in which the rows first name them."""
    if total_rows > len(x.texts):
        raise MilkrunError(
            f'the chart "{title}" has {total_rows:,} rows, and one with "series" takes {len(x.texts):,}; '
            "sum them up in the query"
        )
    # In a scatter chart each row is a point, whatever its x.
    places: Sequence[str | int | None] = range(len(x.texts)) if is_scatter else x.texts
    points: dict[str | None, dict[str | int | None, float | None]] = {}
    for label, text, name in zip(places, y.texts, by.texts, strict=True):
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
    labels = list(x.texts) if is_scatter else _in_order(x, by)
    places = places if is_scatter else labels
    return labels, [
        Series(formatted(name, by.kind, by.format) or _NULL_SERIES, [own.get(at) for at in places], y.format)
        for name, own in points.items()
    ]


def _in_order(x: ChartColumn, by: ChartColumn) -> list[str | None]:
    """Dates ascend. All else keeps the query's order, even if the first series lacks the first label."""
    labels = list(dict.fromkeys(x.texts))
    if x.kind not in _MOMENTS and sum(1 for _ in groupby(x.texts)) == len(labels):
        return labels
    if x.kind in NUMBERS:
        return sorted(labels, key=lambda text: (_point(text) is None, _point(text) or 0))
    rank = {text: at for at, text in enumerate(sorted(labels, key=lambda text: (text is None, text)))}
    last: dict[str | None, str | None] = {}
    earlier: dict[str | None, list[str | None]] = {label: [] for label in labels}
    for text, name in zip(x.texts, by.texts, strict=True):
        if name in last:
            earlier[text].append(last[name])
        last[name] = text
    if x.kind != "text" or all(rank[before] < rank[text] for text in labels for before in earlier[text]):
        return list(rank)
    try:  # Such as the names of months.
        return list(TopologicalSorter(earlier).static_order())
    except CycleError:
        return labels
