"""The styles of a workbook's cells."""

from functools import lru_cache
from typing import NamedTuple, TypeVar

from milkrun.tasks.report.writers.workbook.grid import DECLARATION, MAIN, xml_text

T = TypeVar("T")
_FIRST_OWN_FORMAT = 164
_SIDES = ("left", "right", "top", "bottom")


class CellStyle(NamedTuple):
    """Every colour is `#rrggbb`."""

    format: str | None = None
    # In points. 0: the workbook's.
    size: int = 0
    bold: bool = False
    color: str = "#000000"
    fill: str | None = None
    align: str = "general"
    indent: int = 0
    vertical: str = "bottom"
    wraps: bool = False
    shrinks: bool = False
    # The side, the weight and the colour of each.
    borders: tuple[tuple[str, str, str], ...] = ()


class StyleTable:
    """Numbers styles as they are first used."""

    def __init__(self, font: str, size: int) -> None:
        self.font, self._size = font, size
        self._numbers = {CellStyle(): 0}

    def number(self, style: CellStyle) -> int:
        return _position(self._numbers, style)

    def copy(self) -> "StyleTable":
        other = StyleTable(self.font, self._size)
        other._numbers = dict(self._numbers)
        return other

    def xml(self) -> str:
        return _stylesheet(tuple(self._numbers), self.font, self._size)


def _position(seen: dict[T, int], item: T) -> int:
    return seen.setdefault(item, len(seen))


def _color(tag: str, color: str) -> str:
    return f'<{tag} rgb="FF{color[1:].upper()}"/>'


@lru_cache(maxsize=32)
def _stylesheet(styles: tuple[CellStyle, ...], font: str, size: int) -> str:
    codes: dict[str, int] = {}
    fonts: dict[str, int] = {}
    borders: dict[str, int] = {}
    # Excel takes the first two for these, whatever they say.
    fills = {'<patternFill patternType="none"/>': 0, '<patternFill patternType="gray125"/>': 1}
    records = []
    for style in styles:
        code = _FIRST_OWN_FORMAT + _position(codes, style.format) if style.format and style.format != "General" else 0
        ink = _told_apart(style.color, code) if code and style.align == "right" else style.color
        face = f'<sz val="{style.size or size}"/>{_color("color", ink)}<name val="{font}"/><family val="2"/>'
        fill = style.fill and f'<patternFill patternType="solid">{_color("fgColor", style.fill)}</patternFill>'
        lines = {side: f'<{side} style="{how}">{_color("color", color)}</{side}>' for side, how, color in style.borders}
        border = "".join(lines.get(side, f"<{side}/>") for side in _SIDES) + "<diagonal/>"
        records.append(
            f'<xf numFmtId="{code}" fontId="{_position(fonts, "<b/>" * style.bold + face)}" '
            f'fillId="{_position(fills, fill) if fill else 0}" borderId="{_position(borders, border)}" xfId="0" '
            'applyNumberFormat="1" applyFont="1" applyFill="1" applyBorder="1" applyAlignment="1">'
            f"{_alignment(style)}</xf>"
        )
    formats = [f'<numFmt numFmtId="{_FIRST_OWN_FORMAT + at}" formatCode="{xml_text(it)}"/>' for it, at in codes.items()]
    lists = {
        "numFmts": formats,
        "fonts": [f"<font>{each}</font>" for each in fonts],
        "fills": [f"<fill>{each}</fill>" for each in fills],
        "borders": [f"<border>{each}</border>" for each in borders],
        "cellStyleXfs": ['<xf numFmtId="0" fontId="0" fillId="0" borderId="0"/>'],
        "cellXfs": records,
        "cellStyles": ['<cellStyle name="Normal" xfId="0" builtinId="0"/>'],
    }
    body = "".join(f'<{tag} count="{len(items)}">{"".join(items)}</{tag}>' for tag, items in lists.items() if items)
    return f'{DECLARATION}<styleSheet xmlns="{MAIN}">{body}</styleSheet>'


def _told_apart(color: str, code: int) -> str:
    """LibreOffice drops the indent of a number whose neighbour differs only in format. No eye sees this difference."""
    return f"#{int(color[1:], 16) ^ (code & 3) ^ (code & 12) << 6 ^ (code & 16) << 12:06x}"


def _alignment(style: CellStyle) -> str:
    attributes = [
        f' horizontal="{style.align}" indent="{style.indent}"' * (style.align != "general"),
        f' vertical="{style.vertical}"' * (style.vertical != "bottom"),
        ' wrapText="1"' * style.wraps,
        ' shrinkToFit="1"' * style.shrinks,
    ]
    return f"<alignment{''.join(attributes)}/>" if any(attributes) else ""
