"""The plot of each type of chart, with its axes."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from milkrun.delivery.render.canvas import TEXT_SIZE, Canvas, Point, fitted, width_of
from milkrun.delivery.render.chart_axis import Axis, axis_for
from milkrun.delivery.render.chart_values import x_numbers
from milkrun.delivery.render.style import INK, RULE
from milkrun.state.excerpts import ChartData

_ZERO_LINE = "#9aa5b1"
# The room for level labels below an axis, and the longest label that is turned.
_LABELS, _TURNED_LABEL = 22, 100
_SLICES = 8

# Where a bar starts and ends. None is a gap.
Span = tuple[float, float] | None
Scale = Callable[[float], float]


class Drawn(NamedTuple):
    name: str
    # None is a gap.
    values: list[float | None]
    code: str | None
    colour: str
    on_second_axis: bool


def draw_key(canvas: Canvas, at: Point, text: str, colour: str, *, is_line: bool = False) -> None:
    half = 1.5 if is_line else 4.5
    canvas.box((at[0], at[1] - half), (at[0] + 9, at[1] + half), colour)
    canvas.text((at[0] + 14, at[1]), text, colour=INK)


@dataclass
class Plot(ABC):
    data: ChartData
    labels: list[str]
    x_label: str
    series: list[Drawn]
    colours: Sequence[str]
    can_write: Callable[[str], bool]
    width: float
    usual_height: float

    @property
    def height(self) -> float:
        return self.usual_height

    @abstractmethod
    def draw(self, canvas: Canvas, top: float) -> None: ...

    @cached_property
    def spans(self) -> list[tuple[Drawn, list[Span]]]:
        """Of the series on the first axis. Stacked, negative values pile up downwards."""
        reached: dict[tuple[int, bool], float] = {}

        def span(at: int, value: float | None) -> Span:
            if value is None:
                return None
            start = reached.get((at, value < 0), 0)
            if self.data.stacked:
                reached[at, value < 0] = start + value
            return start, start + value

        first = (each for each in self.series if not each.on_second_axis)
        return [(each, list(itertools.starmap(span, enumerate(each.values)))) for each in first]

    @cached_property
    def axis(self) -> Axis:
        ends = [span[1] for _, spans in self.spans for span in spans if span]
        from_zero = self.data.type not in ("line", "scatter")
        return axis_for(ends, {each.code for each, _ in self.spans}, self.can_write, from_zero=from_zero)

    @property
    def abreast(self) -> int:
        return 1 if self.data.stacked else len(self.spans)

    @property
    def left(self) -> float:
        return max(map(width_of, self.axis.labels)) + 7

    def grid(self, canvas: Canvas, right: float, y: Scale) -> None:
        for tick, label in zip(self.axis.ticks, self.axis.labels, strict=True):
            canvas.line([(self.left, y(tick)), (right, y(tick))], RULE if tick else _ZERO_LINE, 0.6)
            canvas.text((self.left - 6, y(tick)), label, "right")


class _Upright(Plot):
    """Lines, columns and areas."""

    @cached_property
    def second(self) -> Axis | None:
        series = [each for each in self.series if each.on_second_axis]
        if not (values := [value for each in series for value in each.values if value is not None]):
            return None
        steps = len(self.axis.ticks) - 1
        return axis_for(values, {each.code for each in series}, self.can_write, from_zero=False, steps=steps)

    @cached_property
    def right(self) -> float:
        return self.width - (max(map(width_of, self.second.labels)) + 7 if self.second else 0)

    @cached_property
    def slot(self) -> float:
        return (self.right - self.left) / len(self.labels)

    @cached_property
    def widest(self) -> float:
        return max(map(width_of, self.labels))

    @property
    def turns_labels(self) -> bool:
        """A skipped date can be guessed from its neighbours, but a skipped name cannot."""
        has_names = self.data.type == "column" and self.data.x_kind == "text"
        return has_names and self.slot < min(self.widest + 4, 64)

    @property
    def height(self) -> float:
        return self.usual_height + (max(min(self.widest, _TURNED_LABEL) - 12, 0) if self.turns_labels else 0)

    def draw(self, canvas: Canvas, top: float) -> None:
        bottom, left = top + self.usual_height - _LABELS, self.left
        y, centres = self.axis.between(bottom, top), [left + self.slot * (at + 0.5) for at in range(len(self.labels))]
        self.grid(canvas, self.right, y)
        if self.data.type == "column":
            self._columns(canvas, centres, y)
        elif self.data.stacked:
            self._layers(canvas, centres, y)
        else:
            for each, _ in self.spans:
                self._line(canvas, each, centres, y)
        if self.second:
            y = self.second.between(bottom, top)
            for tick, label in zip(self.second.ticks, self.second.labels, strict=True):
                canvas.text((self.right + 6, y(tick)), label)
            for each in self.series[len(self.spans) :]:
                self._line(canvas, each, centres, y)
        self._names(canvas, centres, bottom)

    def _columns(self, canvas: Canvas, centres: list[float], y: Scale) -> None:
        width = min(self.slot * 0.75 / self.abreast, 48)
        for number, (each, spans) in enumerate(self.spans):
            offset = width * (number % self.abreast - self.abreast / 2 + 0.05)
            for x, span in zip(centres, spans, strict=True):
                if span:
                    canvas.box((x + offset, y(span[0])), (x + offset + width * 0.9, y(span[1])), each.colour)

    def _layers(self, canvas: Canvas, centres: list[float], y: Scale) -> None:
        """A stacked area. A gap adds nothing to the pile."""
        if len(centres) == 1:
            self._columns(canvas, centres, y)
            return
        for part in (max, min):
            reached = [0.0] * len(centres)
            for each, _ in self.spans:
                below, reached = reached, [a + part(b or 0, 0) for a, b in zip(reached, each.values, strict=True)]
                if below != reached:
                    upper, lower = (list(zip(centres, map(y, edge), strict=True)) for edge in (reached, below))
                    canvas.shape([*upper, *reversed(lower)], each.colour)

    def _line(self, canvas: Canvas, series: Drawn, centres: list[float], y: Scale) -> None:
        runs = itertools.groupby(zip(centres, series.values, strict=True), lambda point: point[1] is None)
        for points in filter(None, ([(x, y(value)) for x, value in run if value is not None] for _, run in runs)):
            if self.data.type == "area" and not series.on_second_axis:
                canvas.shape([(points[0][0], y(0)), *points, (points[-1][0], y(0))], series.colour, 0.25)
            canvas.line(points, series.colour, 1.7)
            for point in points if self.slot > 16 or len(points) == 1 else ():
                canvas.dot(point, 2.5, series.colour)

    def _names(self, canvas: Canvas, centres: list[float], bottom: float) -> None:
        if self.turns_labels:
            for centre, label in zip(centres, self.labels, strict=True):
                canvas.text_upwards((centre, bottom + 6), fitted(label, _TURNED_LABEL), min(TEXT_SIZE, self.slot))
            return
        # Names are shortened to keep them all, while they stay readable. Otherwise some are skipped.
        keeps_all = self.data.x_kind == "text" and self.slot >= min(self.widest + 4, 64)
        every = 1 if keeps_all else math.ceil((min(self.widest, 140) + 10) / self.slot)
        for centre, label in zip(centres[::every], self.labels[::every], strict=True):
            label = fitted(label, self.slot * every - 3)
            if (half := width_of(label) / 2) <= centre <= self.width - half:
                canvas.line([(centre, bottom), (centre, bottom + 4)], _ZERO_LINE, 0.6)
                canvas.text((centre, bottom + 13), label, "centre")


def _level_axis(canvas: Canvas, axis: Axis, left: float, top: float, bottom: float) -> Scale:
    widest = max(map(width_of, axis.labels))
    left, right = max(left, widest / 2), canvas.width - widest / 2 - 2
    x, every = axis.between(left, right), math.ceil((widest + 8) * (len(axis.ticks) - 1) / (right - left))
    for at, tick in enumerate(axis.ticks):
        canvas.line([(x(tick), top), (x(tick), bottom)], RULE if tick else _ZERO_LINE, 0.6)
        if at % every == 0:
            canvas.text((x(tick), bottom + 12), axis.labels[at], "centre")
    return x


class _Bars(Plot):
    @property
    def thickness(self) -> float:
        return 13 if self.abreast == 1 else 9 if self.abreast <= 4 else 6

    @property
    def slot(self) -> float:
        return 7 + self.thickness * self.abreast

    @property
    def height(self) -> float:
        return len(self.labels) * self.slot + _LABELS

    def draw(self, canvas: Canvas, top: float) -> None:
        labels = [fitted(label, self.width / 3) for label in self.labels]
        left = max(map(width_of, labels)) + 7
        x = _level_axis(canvas, self.axis, left, top, top + self.height - _LABELS)
        for at, label in enumerate(labels):
            canvas.text((left - 6, top + self.slot * (at + 0.5)), label, "right", colour=INK)
            for number, (each, spans) in enumerate(self.spans):
                if span := spans[at]:
                    edge = top + self.slot * at + 4 + self.thickness * (number % self.abreast)
                    canvas.box((x(span[0]), edge), (x(span[1]), edge + self.thickness - 1), each.colour)


class _Scatter(Plot):
    @property
    def height(self) -> float:
        return self.usual_height + 14

    def draw(self, canvas: Canvas, top: float) -> None:
        bottom, places = top + self.usual_height - _LABELS, x_numbers(self.data)
        # Whole numbers may be years.
        code = self.data.x_format or ("0" if self.data.x_kind == "integer" else None)
        across = axis_for([each for each in places if each is not None], {code}, self.can_write, from_zero=False)
        x, y = _level_axis(canvas, across, self.left, top, bottom), self.axis.between(bottom, top)
        self.grid(canvas, x(across.ticks[-1]), y)
        canvas.text(((self.left + self.width) / 2, bottom + 28), fitted(self.x_label, self.width / 2), "centre")
        for each in self.series:
            for place, value in zip(places, each.values, strict=True):
                if place is not None and value is not None:
                    canvas.dot((x(place), y(value)), 3, each.colour, 0.75 if len(places) > 30 else 1)


class _Pie(Plot):
    @property
    def height(self) -> float:
        return max(min(self.usual_height, self.width * 0.4), _SLICES * 19)

    def draw(self, canvas: Canvas, top: float) -> None:
        named = zip(self.labels, self.series[0].values, strict=True)
        slices = [(label, value) for label, value in named if value and value > 0]
        if len(slices) > (kept := _SLICES - 1) + 1:
            slices.sort(key=lambda each: -each[1])
            slices[kept:] = [(f"{len(slices) - kept:,} others", sum(value for _, value in slices[kept:]))]
        total, start = sum(value for _, value in slices), 0.0
        middle, radius = top + self.height / 2, min(self.height / 2 - 3, self.width * 0.2)
        left = 2 * radius + 24
        right = min(self.width - 1, left + max(width_of(label) for label, _ in slices) + 80)
        for at, ((label, value), colour) in enumerate(zip(slices, itertools.cycle(self.colours))):
            canvas.slice((radius + 2, middle), radius, start, start + value / total, colour)
            start += value / total
            down = middle + (at - (len(slices) - 1) / 2) * 19
            draw_key(canvas, (left, down), fitted(label, right - left - 58), colour)
            canvas.text((right, down), f"{value / total:.1%}", "right")


def plot_for(data: ChartData) -> type[Plot]:
    plots: dict[str, type[Plot]] = {"bar": _Bars, "scatter": _Scatter, "pie": _Pie}
    return plots.get(data.type, _Upright)
