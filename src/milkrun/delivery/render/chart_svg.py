"""A chart as an SVG drawing, for PDF files."""

import math
import re
from collections.abc import Sequence
from html import escape

from milkrun.delivery.render.canvas import TEXT_SIZE, Canvas, Point
from milkrun.delivery.render.chart import draw
from milkrun.delivery.render.style import FAINT
from milkrun.state.excerpts import ChartData

_ANCHORS = {"left": "start", "centre": "middle", "right": "end"}
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
# From the middle of a line of text to its baseline, as a share of its size.
_TO_BASELINE = 0.35


class SvgCanvas(Canvas):
    def __init__(self, width: float, height: float) -> None:
        super().__init__(width, height)
        self._parts: list[str] = []

    def text(self, at: Point, text: str, align: str = "left", size: float = TEXT_SIZE, colour: str = FAINT) -> None:
        self._text(f'x="{at[0]:.1f}" y="{at[1] + size * _TO_BASELINE:.1f}"', text, align, size, colour)

    def text_upwards(self, top: Point, text: str, size: float) -> None:
        place = f'transform="translate({top[0] + size * _TO_BASELINE:.1f} {top[1]:.1f}) rotate(-90)"'
        self._text(place, text, "right", size, FAINT)

    def _text(self, place: str, text: str, align: str, size: float, colour: str) -> None:
        self._parts.append(
            f'<text {place} text-anchor="{_ANCHORS[align]}" font-size="{size:.3g}" fill="{colour}">'
            f"{escape(_NOT_IN_XML.sub(' ', text))}</text>"
        )

    def line(self, points: Sequence[Point], colour: str, width: float = 1) -> None:
        self._parts.append(
            f'<polyline points="{_listed(points)}" fill="none" stroke="{colour}" stroke-width="{width}"/>'
        )

    def shape(self, points: Sequence[Point], colour: str, opacity: float = 1) -> None:
        self._parts.append(f'<polygon points="{_listed(points)}" {_fill(colour, opacity)}/>')

    def dot(self, centre: Point, radius: float, colour: str, opacity: float = 1) -> None:
        self._parts.append(f'<circle cx="{centre[0]:.1f}" cy="{centre[1]:.1f}" r="{radius}" {_fill(colour, opacity)}/>')

    def slice(self, centre: Point, radius: float, start: float, end: float, colour: str) -> None:
        # In two arcs, since one whose ends meet would not be drawn.
        angles = (share * math.tau for share in (start, (start + end) / 2, end))
        first, *others = (
            _listed([(centre[0] + radius * math.sin(a), centre[1] - radius * math.cos(a))]) for a in angles
        )
        arcs = "".join(f"A{radius:.2f},{radius:.2f} 0 0 1 {point}" for point in others)
        outline = ' stroke="#ffffff"' if 0.01 < end - start < 1 else ""
        self._parts.append(f'<path d="M{_listed([centre])}L{first}{arcs}Z" fill="{colour}"{outline}/>')

    def svg(self, fonts: str) -> str:
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{self.width:g}" height="{self.height:g}" '
            f'viewBox="0 0 {self.width:g} {self.height:g}" font-family="{escape(fonts)}" stroke-linejoin="round">'
            f"{''.join(self._parts)}</svg>"
        )


def chart_svg(
    data: ChartData, colours: Sequence[str], width: float = 600, height: float = 220, fonts: str = "Roboto, sans-serif"
) -> str | None:
    """None when there is nothing to draw. The title, the legend and any notes add to `height`."""
    canvas = draw(data, colours, SvgCanvas, width, height)
    return canvas.svg(fonts) if canvas else None


def _fill(colour: str, opacity: float) -> str:
    return f'fill="{colour}"' + (f' fill-opacity="{opacity}"' if opacity < 1 else "")


def _listed(points: Sequence[Point]) -> str:
    return " ".join(f"{x:.2f},{y:.2f}" for x, y in points)
