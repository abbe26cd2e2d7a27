"""A row that is not just one line of measured text: a value wraps, has its own colour, or must be shaped."""

import re
import unicodedata
from itertools import groupby
from typing import Any, NamedTuple

from milkrun.tasks.report.writers.pdf.fit import ColumnBand
from milkrun.tasks.report.writers.pdf.widths import is_measured, widths_of

# They draw some Chinese characters in their own way.
_LANGUAGES = {"ja": re.compile("[\u3041-\u30ff]"), "ko": re.compile("[\uac00-\ud7a3]")}
# A space at which no line ends.
_CLINGS = re.compile(r"[(\[{¡¿‚„] | [)\]}»’”!?,.:;/]")
_WORD = re.compile("[^ \n]+")
# Typst's time grows with the square of a word's length.
_ENDLESS_WORD = re.compile(r"(\S{2000})(?=\S)")


class CellValue(NamedTuple):
    text: str
    width: float
    is_number: bool
    paint: tuple[str, str] | None = None


def cells_of(values: list[CellValue], band: ColumnBand, *, bold: bool) -> list[dict[str, Any]]:
    """Plain values that stand side by side share a cell, as a run."""

    def is_plain(at: int) -> bool:
        value = values[at]
        return value.width <= band.widths[at] and not value.paint and is_measured(value.text)

    cells: list[dict[str, Any]] = []
    for plain, group in groupby(range(len(values)), is_plain):
        columns = list(group)
        cells += [_run(values, band, columns)] if plain else (_cell(values[at], band, at, bold=bold) for at in columns)
    return cells


def _run(values: list[CellValue], band: ColumnBand, columns: list[int]) -> dict[str, Any]:
    end, spaced = band.edges[columns[0]], []
    for at in columns:
        text, width, is_number, _ = values[at]
        left = band.starts[at] + (band.widths[at] - width if is_number else 0)
        spaced.append((left - end, text))
        end = left + width
    return {"width": band.edges[columns[-1] + 1] - band.edges[columns[0]], "run": [spaced]}


def _cell(value: CellValue, band: ColumnBand, at: int, *, bold: bool) -> dict[str, Any]:
    text, room = value.text, band.widths[at]
    cell = {
        "width": band.edges[at + 1] - band.edges[at],
        "left": band.starts[at] - band.edges[at],
        "paint": value.paint,
    }
    if is_measured(text.replace("\n", "")) and not _CLINGS.search(text):
        text = _WORD.sub(lambda word: _broken(word[0], room, bold=bold), text)
        return {**cell, "text": text, "room": room, "is_number": value.is_number}
    return {**cell, **boxed(_ENDLESS_WORD.sub("\\1\n", text), room, is_number=value.is_number)}


def boxed(text: str, room: float, *, is_number: bool) -> dict[str, Any]:
    """A value that Typst measures."""
    strong = (kind for kind in map(unicodedata.bidirectional, text) if kind in ("L", "R", "AL"))
    language = next((code for code, letters in _LANGUAGES.items() if letters.search(text)), "en")
    return {"text": text, "room": room, "is_number": is_number, "rtl": next(strong, "L") != "L", "language": language}


def _broken(word: str, room: float, *, bold: bool) -> str:
    if widths_of([word], bold=bold)[0] <= room:
        return word
    letters, taken = [], 0.0
    for letter, width in zip(word, widths_of(list(word), bold=bold), strict=True):
        if taken and taken + width > room - 0.01:
            letters.append("\n")
            taken = 0
        letters.append(letter)
        taken += width
    return "".join(letters)
