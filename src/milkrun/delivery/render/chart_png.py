"""A chart as a PNG, for messages: Gmail and Outlook show no SVG."""

import io
from collections.abc import Sequence

from PIL import Image, ImageDraw

from milkrun.delivery.render.canvas import TEXT_SIZE, Canvas, Point, font, is_in_font
from milkrun.delivery.render.chart import draw
from milkrun.delivery.render.style import FAINT
from milkrun.state.excerpts import ChartData

# Laid out narrow, so that its texts can be read on a phone. Three pixels for one keep it sharp on a wider screen.
_WIDTH, _SCALE = 400, 3
_ANCHORS = {"left": "lm", "centre": "mm", "right": "rm"}


class PngCanvas(Canvas):
    def __init__(self, width: float, height: float) -> None:
        super().__init__(width, height)
        self._image = Image.new("RGB", (round(width * _SCALE), round(height * _SCALE)), "white")
        self._draw = ImageDraw.Draw(self._image, "RGBA")

    @staticmethod
    def can_write(text: str) -> bool:
        return all(map(is_in_font, set(text)))

    def text(self, at: Point, text: str, align: str = "left", size: float = TEXT_SIZE, colour: str = FAINT) -> None:
        self._draw.text(_scaled([at])[0], text, colour, font(round(size * _SCALE)), _ANCHORS[align])

    def text_upwards(self, top: Point, text: str, size: float) -> None:
        face = font(round(size * _SCALE))
        mask = Image.new("L", (round(face.getlength(text)) + 2, 16 * _SCALE))
        ImageDraw.Draw(mask).text((0, 8 * _SCALE), text, 255, face, "lm")
        corner = round((top[0] - 8) * _SCALE), round(top[1] * _SCALE)
        self._image.paste(FAINT, corner, mask.rotate(90, expand=True))

    def line(self, points: Sequence[Point], colour: str, width: float = 1) -> None:
        self._draw.line(_scaled(points), colour, round(width * _SCALE), joint="curve")

    def shape(self, points: Sequence[Point], colour: str, opacity: float = 1) -> None:
        self._draw.polygon(_scaled(points), _with_opacity(colour, opacity))

    def dot(self, centre: Point, radius: float, colour: str, opacity: float = 1) -> None:
        self._draw.ellipse(_around(centre, radius), _with_opacity(colour, opacity))

    def slice(self, centre: Point, radius: float, start: float, end: float, colour: str) -> None:
        outline = "white" if 0.01 < end - start < 1 else None
        self._draw.pieslice(_around(centre, radius), start * 360 - 90, end * 360 - 90, colour, outline, 2)

    def png(self) -> bytes:
        buffer = io.BytesIO()
        self._image.save(buffer, "PNG", compress_level=3)
        return buffer.getvalue()


def chart_png(data: ChartData, colours: Sequence[str]) -> bytes | None:
    """None when there is nothing to draw, and `why_no_chart` says why."""
    canvas = draw(data, colours, PngCanvas, _WIDTH, 200)
    return canvas.png() if canvas else None


def _with_opacity(colour: str, opacity: float) -> str:
    return f"{colour}{round(opacity * 255):02x}"


def _scaled(points: Sequence[Point]) -> list[Point]:
    return [(x * _SCALE, y * _SCALE) for x, y in points]


def _around(centre: Point, radius: float) -> list[Point]:
    return _scaled([(centre[0] - radius, centre[1] - radius), (centre[0] + radius, centre[1] + radius)])
