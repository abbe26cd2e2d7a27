"""What a chart is drawn on, and how much room its texts take."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files

from PIL import ImageFont

from milkrun.core.text import shorten
from milkrun.delivery.render.style import FAINT

Point = tuple[float, float]
TEXT_SIZE = 11
_MEASURED_SIZE = 100


class Canvas(ABC):
    """Lengths are in CSS pixels, from the top left. A colour is `#rrggbb`."""

    def __init__(self, width: float, height: float) -> None:
        self.width, self.height = width, height

    @staticmethod
    def can_write(text: str) -> bool:
        return True

    @abstractmethod
    def text(self, at: Point, text: str, align: str = "left", size: float = TEXT_SIZE, colour: str = FAINT) -> None:
        """`at` is at half the text's height; `align` is left, centre or right."""

    @abstractmethod
    def text_upwards(self, top: Point, text: str, size: float) -> None: ...

    @abstractmethod
    def line(self, points: Sequence[Point], colour: str, width: float = 1) -> None: ...

    @abstractmethod
    def shape(self, points: Sequence[Point], colour: str, opacity: float = 1) -> None: ...

    @abstractmethod
    def dot(self, centre: Point, radius: float, colour: str, opacity: float = 1) -> None: ...

    @abstractmethod
    def slice(self, centre: Point, radius: float, start: float, end: float, colour: str) -> None:
        """`start` and `end` are shares of the circle, from the top."""

    def box(self, corner: Point, opposite: Point, colour: str) -> None:
        self.shape([corner, (corner[0], opposite[1]), opposite, (opposite[0], corner[1])], colour)


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    # Pillow's own font has no accents, and a server often has no font at all.
    path = files("font_roboto") / "files" / "Roboto-Regular.ttf"
    return ImageFont.truetype(str(path), size, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=4096)
def _glyph(character: str) -> bytes:
    return bytes(font(22).getmask(character))


def is_in_font(character: str) -> bool:
    """The font draws the same box for each character that it lacks."""
    return character.isspace() or _glyph(character) != _glyph("\uffff")


@lru_cache(maxsize=4096)
def _advance(character: str) -> float:
    if is_in_font(character):
        return font(_MEASURED_SIZE).getlength(character) / _MEASURED_SIZE
    return 1 if unicodedata.east_asian_width(character) in "WF" else 0.65


def width_of(text: str, size: float = TEXT_SIZE) -> float:
    return sum(map(_advance, text)) * size


def fitted(text: str, room: float, size: float = TEXT_SIZE) -> str:
    text = shorten(" ".join(text.split()), 120)
    while len(text) > 1 and width_of(text, size) > room:
        text = shorten(text, len(text) - 1)
    return text


def wrapped(text: str, room: float, size: float = TEXT_SIZE) -> list[str]:
    lines: list[str] = []
    for word in text.split():
        if lines and width_of(f"{lines[-1]} {word}", size) <= room:
            lines[-1] += f" {word}"
        else:
            lines.append(fitted(word, room, size))
    return lines
