"""Lays out a chart: its title, legend and notes, around the plot."""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import TypeVar

from milkrun.core.formats import formatted
from milkrun.core.text import count, shorten
from milkrun.delivery.render.canvas import Canvas, Point, fitted, width_of, wrapped
from milkrun.delivery.render.chart_plots import Drawn, draw_key, plot_for
from milkrun.delivery.render.chart_values import drawn_part, why_no_chart
from milkrun.delivery.render.style import INK
from milkrun.state.excerpts import ChartData

C = TypeVar("C", bound=Canvas)

_STAND_INS = "This chart's font lacks some characters, so a row's or series' number stands for its name."
_LINE, _TITLE_SIZE, _LONGEST_NAME = 17, 13, 180


def draw(data: ChartData, colours: Sequence[str], kind: type[C], width: float, height: float) -> C | None:
    """`height` is that of the plot, unless its rows decide it."""
    if why_no_chart(data):
        return None
    data = drawn_part(data)
    wanted = [
        [data.title],
        [data.x_label],
        [formatted(text, data.x_kind, data.x_format) or "(blank)" for text in data.x],
        [each.label for each in data.series],
    ]
    worded = [
        _written(texts, stand_in, kind.can_write)
        for texts, stand_in in zip(wanted, ("", "", "row {}", "series {}"), strict=True)
    ]
    (title,), (x_label,), labels, names = worded
    series = [
        Drawn(name + " (right)" * each.on_second_axis, each.values, each.format, colour, each.on_second_axis)
        for each, name, colour in zip(data.series, names, cycle(colours))
    ]
    plot = plot_for(data)(data, labels, x_label, series, colours, kind.can_write, width, height)
    titles = wrapped(shorten(title, 160), width, _TITLE_SIZE)
    # A lone series is named too, unless the title does that.
    is_named = len(series) == 1 and (data.type == "pie" or names[0].lower() in title.lower())
    legend = [] if is_named else _legend_places(series, width)
    said = [*_notes(data), *([_STAND_INS] if worded[2:] != wanted[2:] else [])]
    notes = [line for each in said for line in wrapped(each, width)]
    below_title = 4 + (_LINE + 1) * len(titles)
    top = below_title + 10 + (legend[-1][1] + _LINE if legend else 0)
    bottom = top + plot.height
    canvas = kind(width, round(bottom + _LINE * len(notes) + 4))
    for at, line in enumerate(titles):
        canvas.text((0, 10 + (_LINE + 1) * at), line, size=_TITLE_SIZE, colour=INK)
    for (left, down), each in zip(legend, series, strict=False):
        is_line = each.on_second_axis or data.type == "line"
        draw_key(canvas, (left, below_title + 8 + down), fitted(each.name, _LONGEST_NAME), each.colour, is_line=is_line)
    plot.draw(canvas, top)
    for at, line in enumerate(notes):
        canvas.text((0, bottom + 10 + _LINE * at), line)
    return canvas


def _written(texts: list[str], stand_in: str, can_write: Callable[[str], bool]) -> list[str]:
    return [text if can_write(text) else stand_in.format(at) for at, text in enumerate(texts, 1)]


def _notes(data: ChartData) -> list[str]:
    notes = []
    if len(data.x) < data.total_points:
        notes.append(f"Only the first {len(data.x):,} of {data.total_points:,} rows are drawn.")
    if data.type == "pie" and (negatives := sum((value or 0) < 0 for value in data.series[0].values)):
        notes.append(f"Left out: {count(negatives, 'negative value')}.")
    return notes


def _legend_places(series: list[Drawn], room: float) -> list[Point]:
    places, left, down = [], 0.0, 0.0
    for each in series:
        width = min(width_of(each.name), _LONGEST_NAME) + 14
        if left and left + width > room:
            left, down = 0, down + _LINE
        places.append((left, down))
        left += width + 12
    return places
