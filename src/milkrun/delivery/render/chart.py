"""An inline sheet's chart, as a PNG: Gmail and Outlook show no SVG."""

import io
import itertools
import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from msgspec.structs import replace
from PIL import Image, ImageDraw, ImageFont

from milkrun.config.model.sheets import Chart
from milkrun.core.text import count, shorten
from milkrun.delivery.render.chart_values import LARGEST, drawn_rows, values_of, why_no_chart
from milkrun.delivery.render.formats import formatted
from milkrun.delivery.render.style import COLOURS, FAINT, INK, RULE, WIDTH
from milkrun.state.excerpts import Excerpt

Point = tuple[float, float]
# Drawn at twice the size that is shown, which is sharp on dense screens and smooths the lines on others.
_SCALE = 2


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    # Pillow's own font has no accents, and a server often has no font at all.
    path = files("font_roboto") / "files" / "Roboto-Regular.ttf"
    return ImageFont.truetype(str(path), size * _SCALE, layout_engine=ImageFont.Layout.BASIC)


@cache
def _glyph(character: str) -> bytes:
    return bytes(_font(11).getmask(character))


def legible(text: str) -> bool:
    """Whether the font has every character. It draws the same box for each one that it lacks."""
    return all(each.isspace() or _glyph(each) != _glyph("\uffff") for each in set(text))


def width_of(text: str, size: int = 11) -> float:
    return _font(size).getlength(text) / _SCALE


def fitted(text: str, room: float, size: int = 11) -> str:
    text = shorten(" ".join(text.split()), 120)
    while len(text) > 1 and width_of(text, size) > room:
        text = shorten(text, len(text) - 1)
    return text


class Canvas:
    def __init__(self, height: float) -> None:
        self._image = Image.new("RGB", (WIDTH * _SCALE, round(height * _SCALE)), "white")
        self._draw = ImageDraw.Draw(self._image, "RGBA")

    def text(self, at: Point, text: str, anchor: str = "lm", size: int = 11, colour: str = FAINT) -> None:
        self._draw.text(_scaled([at])[0], text, colour, _font(size), anchor)

    def text_upwards(self, top: Point, text: str) -> None:
        mask = Image.new("L", (round(width_of(text) * _SCALE) + 2, 16 * _SCALE))
        ImageDraw.Draw(mask).text((0, 8 * _SCALE), text, 255, _font(11), "lm")
        corner = round((top[0] - 8) * _SCALE), round(top[1] * _SCALE)
        self._image.paste(FAINT, corner, mask.rotate(90, expand=True))

    def line(self, points: Sequence[Point], colour: str, width: float = 1) -> None:
        self._draw.line(_scaled(points), colour, round(width * _SCALE), joint="curve")

    def shape(self, points: Sequence[Point], colour: str) -> None:
        self._draw.polygon(_scaled(points), colour)

    def box(self, corner: Point, opposite: Point, colour: str) -> None:
        self.shape([corner, (corner[0], opposite[1]), opposite, (opposite[0], corner[1])], colour)

    def dot(self, centre: Point, radius: float, colour: str) -> None:
        self._draw.ellipse(_around(centre, radius), colour)

    def slice(self, centre: Point, radius: float, start: float, end: float, colour: str) -> None:
        """`start` and `end` are shares of the circle, from the top."""
        outline = "white" if 0.01 < end - start < 1 else None
        self._draw.pieslice(_around(centre, radius), start * 360 - 90, end * 360 - 90, colour, outline, _SCALE)

    def png(self) -> bytes:
        buffer = io.BytesIO()
        self._image.save(buffer, "PNG", compress_level=3)
        return buffer.getvalue()


def _scaled(points: Sequence[Point]) -> list[Point]:
    return [(x * _SCALE, y * _SCALE) for x, y in points]


def _around(centre: Point, radius: float) -> list[Point]:
    return _scaled([(centre[0] - radius, centre[1] - radius), (centre[0] + radius, centre[1] + radius)])


_STAND_INS = "This chart's font lacks some characters, so a row's or column's number stands for its name."
_ZERO_LINE = "#9aa5b1"
_LINE = 20
_TURNED_LABEL = 110


class _ChartSeries(NamedTuple):
    name: str
    # None is a gap.
    values: list[float | None]
    code: str | None
    colour: str


class _Axis(NamedTuple):
    ticks: list[float]
    labels: list[str]

    def between(self, start: float, end: float) -> Callable[[float], float]:
        low, high = self.ticks[0], self.ticks[-1]
        return lambda value: start + (value - low) / (high - low) * (end - start)


def draw_chart(excerpt: Excerpt) -> bytes | None:
    """None when there is nothing to draw. The sheet's table then says why."""
    if not (chart := excerpt.chart) or why_no_chart(excerpt):
        return None
    rows = drawn_rows(excerpt)
    title, labels, names, stand_ins = _wording(excerpt, chart, rows)
    series = [
        _ChartSeries(name, values_of(excerpt, y), excerpt.formats.get(y), colour)
        for y, name, colour in zip(chart.y, names, COLOURS, strict=False)
    ]
    drawable = [value for each in series for value in each.values if value is not None]
    cuts = _notes(excerpt, len(rows), len(series), sum(value < 0 for value in drawable))
    notes = [line for line in (" ".join(cuts), _STAND_INS if stand_ins else "") if line]
    legend = _legend_places(series) if len(series) > 1 else []
    top = 40 + (legend[-1][1] + _LINE if legend else 0)
    bottom = top + (len(rows) * (10 + 12 * len(series)) + 24 if chart.type == "bar" else 240)
    # A skipped date can be guessed from its neighbours, but a skipped name cannot.
    crowded = len(labels) > 7 and len(labels) * (max(map(width_of, labels)) + 10) > WIDTH - 80
    turned = chart.type == "column" and excerpt.kinds[excerpt.columns.index(chart.x)] == "text" and crowded
    below = min(max(map(width_of, labels)), _TURNED_LABEL) if turned else 0
    canvas = Canvas(bottom + below + _LINE * len(notes) + 4)
    canvas.text((0, 14), fitted(title, WIDTH, 14), size=14, colour=INK)
    for (left, down), each in zip(legend, series, strict=False):
        _key(canvas, (left, 38 + down), fitted(each.name, 200), each.colour)
    if chart.type == "pie":
        _pie(canvas, labels, series[0].values, top, bottom)
    else:
        axis = _axis(drawable, {each.code for each in series}, from_zero=chart.type != "line")
        if chart.type == "bar":
            _across(canvas, labels, series, axis, top, bottom - 24)
        else:
            centres = _upright(canvas, chart.type, series, axis, top, bottom - 24)
            (_turned_labels if turned else _level_labels)(canvas, labels, centres, bottom - 24)
    for at, line in enumerate(notes):
        canvas.text((0, bottom + below + 12 + _LINE * at), line)
    return canvas.png()


def _wording(excerpt: Excerpt, chart: Chart, rows: list[list[str | None]]) -> tuple[str, list[str], list[str], bool]:
    """The title, the rows' labels and the series' names; and whether a number stands in for any that is illegible."""
    columns = {name: name if legible(name) else f"column {at}" for at, name in enumerate(excerpt.columns, 1)}
    shown = replace(chart, x=columns[chart.x], y=[columns[name] for name in chart.y])
    title = shown.heading if legible(shown.heading) else replace(shown, title=None).heading
    x = excerpt.columns.index(chart.x)
    wanted = [formatted(row[x], excerpt.kinds[x], excerpt.formats.get(chart.x)) or "(blank)" for row in rows]
    labels = [label if legible(label) else f"row {at}" for at, label in enumerate(wanted, 1)]
    return title, labels, shown.y, (title, labels, shown.y) != (chart.heading, wanted, chart.y)


def _notes(excerpt: Excerpt, rows: int, series: int, negatives: int) -> list[str]:
    assert excerpt.chart
    notes = []
    if rows < excerpt.total_rows:
        notes.append(f"Only the first {rows:,} of {excerpt.total_rows:,} rows are drawn.")
    if series < len(excerpt.chart.y):
        notes.append(f"Only the first {series} of {len(excerpt.chart.y)} series are drawn.")
    if negatives and excerpt.chart.type == "pie":
        notes.append(f"Left out: {count(negatives, 'negative value')}.")
    return notes


def _axis(values: list[float], codes: set[str | None], *, from_zero: bool) -> _Axis:
    low, high = min(values), max(values)
    if from_zero or high - low <= abs(high) * 1e-9:
        low, high = min(low, 0), max(high, 0)
    high = high if high - low > 1 / LARGEST else low + 1
    rough = Decimal(high - low) / 5
    step = next(step for factor in (1, 2, 5, 10) if (step := Decimal(factor).scaleb(rough.adjusted())) >= rough)
    first, last = math.floor(Decimal(repr(low)) / step), math.ceil(Decimal(repr(high)) / step)
    ticks = [step.normalize() * number for number in range(first, last + 1)]
    labels = [f"{tick:,f}" if abs(step.adjusted()) < 13 else f"{tick:g}" for tick in ticks]
    if len(codes) == 1 and (code := codes.pop()):
        shown = [formatted(f"{tick:f}", "decimal", code) for tick in ticks]
        # A format that rounds would put a wrong figure beside a line.
        if all(
            _significant(text) == _significant(f"{tick:f}") and len(text) < 24 and legible(text)
            for text, tick in zip(shown, ticks, strict=True)
        ):
            labels = shown
    return _Axis([float(tick) for tick in ticks], labels)


def _significant(text: str) -> str:
    return "".join(filter(str.isdigit, text)).strip("0")


def _legend_places(series: list[_ChartSeries]) -> list[Point]:
    places, left, down = [], 0.0, 0.0
    for each in series:
        width = min(width_of(each.name), 200) + 32
        if left + width > WIDTH:
            left, down = 0, down + _LINE
        places.append((left, down))
        left += width
    return places


def _key(canvas: Canvas, at: Point, text: str, colour: str) -> None:
    canvas.box((at[0], at[1] - 5), (at[0] + 10, at[1] + 5), colour)
    canvas.text((at[0] + 16, at[1]), text, colour=INK)


def _upright(
    canvas: Canvas, kind: str, series: list[_ChartSeries], axis: _Axis, top: float, bottom: float
) -> list[float]:
    """Returns where each row stands."""
    left, y = max(map(width_of, axis.labels)) + 8, axis.between(bottom, top)
    for tick, label in zip(axis.ticks, axis.labels, strict=True):
        canvas.line([(left, y(tick)), (WIDTH, y(tick))], RULE if tick else _ZERO_LINE, 0.5)
        canvas.text((left - 8, y(tick)), label, "rm")
    rows = len(series[0].values)
    slot = (WIDTH - left) / rows
    centres = [left + slot * (at + 0.5) for at in range(rows)]
    width = min(slot * 0.75 / len(series), 56)
    for number, each in enumerate(series):
        runs = itertools.groupby(zip(centres, each.values, strict=True), lambda point: point[1] is None)
        for points in ([(x, y(value)) for x, value in run if value is not None] for _, run in runs):
            if kind == "column":
                offset = width * (number - len(series) / 2)
                for x, end in points:
                    canvas.box((x + offset, y(0)), (x + offset + width * 0.9, end), each.colour)
            elif points:
                if kind == "area":
                    canvas.shape([(points[0][0], y(0)), *points, (points[-1][0], y(0))], each.colour + "40")
                canvas.line(points, each.colour, 2)
                for point in points if slot > 16 or len(points) == 1 else ():
                    canvas.dot(point, 3, each.colour)
    return centres


def _turned_labels(canvas: Canvas, labels: list[str], centres: list[float], bottom: float) -> None:
    for centre, label in zip(centres, labels, strict=True):
        canvas.text_upwards((centre, bottom + 6), fitted(label, _TURNED_LABEL))


def _level_labels(canvas: Canvas, labels: list[str], centres: list[float], bottom: float) -> None:
    slot = (WIDTH - centres[-1]) * 2
    # Names are shortened to keep them all, while they stay readable. Otherwise some are skipped.
    every = 1 if slot >= 70 else math.ceil((min(width_of(max(labels, key=len)), 130) + 10) / slot)
    for centre, label in zip(centres[::every], labels[::every], strict=True):
        label = fitted(label, slot * every - 6)
        if (half := width_of(label) / 2) <= centre <= WIDTH - half:
            canvas.line([(centre, bottom), (centre, bottom + 4)], _ZERO_LINE, 0.5)
            canvas.text((centre, bottom + 14), label, "mm")


def _across(
    canvas: Canvas, labels: list[str], series: list[_ChartSeries], axis: _Axis, top: float, bottom: float
) -> None:
    labels, widest = [fitted(label, 170) for label in labels], max(map(width_of, axis.labels))
    left, right = max(*map(width_of, labels), widest / 2) + 10, WIDTH - widest / 2 - 2
    x, every = axis.between(left, right), math.ceil((widest + 8) * (len(axis.ticks) - 1) / (right - left))
    for at, tick in enumerate(axis.ticks):
        canvas.line([(x(tick), top), (x(tick), bottom)], RULE if tick else _ZERO_LINE, 0.5)
        if at % every == 0:
            canvas.text((x(tick), bottom + 12), axis.labels[at], "mm")
    slot = (bottom - top) / len(labels)
    for at, label in enumerate(labels):
        canvas.text((left - 8, top + slot * (at + 0.5)), label, "rm", colour=INK)
        for number, each in enumerate(series):
            if (value := each.values[at]) is not None:
                edge = top + slot * at + 5 + 12 * number
                canvas.box((x(0), edge), (x(value), edge + 11), each.colour)


def _pie(canvas: Canvas, labels: list[str], values: list[float | None], top: float, bottom: float) -> None:
    slices = [(label, value) for label, value in zip(labels, values, strict=True) if value and value > 0]
    if len(slices) > (kept := len(COLOURS) - 1) + 1:
        slices.sort(key=lambda each: -each[1])
        slices[kept:] = [(f"{len(slices) - kept:,} others", sum(value for _, value in slices[kept:]))]
    total, start = sum(value for _, value in slices), 0.0
    middle, radius = (top + bottom) / 2, (bottom - top) / 2 - 4
    for at, ((label, value), colour) in enumerate(zip(slices, COLOURS, strict=False)):
        canvas.slice((radius + 20, middle), radius, start, start + value / total, colour)
        start += value / total
        down = middle + (at - (len(slices) - 1) / 2) * 24
        _key(canvas, (300, down), fitted(label, 210), colour)
        canvas.text((WIDTH - 20, down), f"{value / total:.1%}", "rm")
