"""The width of a text in ems, known before Typst sees it. Tables are set without kerning, so widths add up."""

import re
import unicodedata
from functools import cache
from importlib.resources import files
from pathlib import Path

from PIL import ImageFont

FONT_FOLDER = Path(str(files("font_roboto") / "files"))
# What Roboto has, and sets glyph by glyph from left to right: Latin with Vietnamese, Greek, Cyrillic, usual signs.
MEASURED = " -~\xa0-\xac\xae-\u017fƠơƯưȘ-țΆΈ-ΊΌΎ-ΡΣ-ώЀ-џҐґẠ-ỹ–—‘’‚“”„•…‰€™−"
_UNMEASURED = re.compile(f"[^{MEASURED}]")
# Line breaks, Arabic ligatures of whole phrases, and all beyond the basic plane, such as emoji.
_UNGUESSED = re.compile("[\n\ufb50-\ufdff\U00010000-\U0010ffff]")
_UNITS = 2048


def is_measured(text: str) -> bool:
    """Whether its width is exact, and it has one line."""
    return not _UNMEASURED.search(text)


def is_guessed_well(text: str) -> bool:
    """Whether it has one line, which is at most a little wider than `widths_of` says."""
    return not _UNGUESSED.search(text)


class _Advances(dict[str, float]):
    def __init__(self, weight: str) -> None:
        self._font = ImageFont.truetype(
            str(FONT_FOLDER / f"Roboto-{weight}.ttf"), _UNITS, layout_engine=ImageFont.Layout.BASIC
        )

    def __missing__(self, character: str) -> float:
        if is_measured(character):
            advance = self._font.getlength(character) / _UNITS
        elif unicodedata.category(character) in ("Mn", "Me", "Cf", "Cc"):
            advance = 0
        else:  # A generous guess. The letters of India and of East Asia are the wider ones.
            advance = 1.02 if unicodedata.east_asian_width(character) in "WF" else 0.9 if character > "\u07ff" else 0.7
        self[character] = advance
        return advance


@cache
def _advances(weight: str) -> _Advances:
    return _Advances(weight)


def widths_of(texts: list[str], *, bold: bool = False) -> list[float]:
    advance = _advances("Bold" if bold else "Regular").__getitem__
    return [sum(map(advance, text)) for text in texts]
