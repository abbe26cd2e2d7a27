"""How a sheet is printed."""

from typing import NamedTuple

from milkrun.config.model.sheets import PrintSetup
from milkrun.delivery.render.style import FAINT
from milkrun.tasks.report.writers.workbook.grid import shortened, xml_text

# Excel's number for each, and its sides in inches.
_PAPERS = {"a4": (9, 8.27, 11.69), "a3": (8, 11.69, 16.54), "letter": (1, 8.5, 11), "legal": (5, 8.5, 14)}
_MARGIN, _PIXELS_PER_INCH = 0.5, 96
# Below the first scale the page is turned, and below the second a table goes on over further pages.
_LEAST_UPRIGHT, _LEAST_READABLE = 0.65, 0.5
# Excel takes 255 characters in a footer, with its codes, and calls a file with more damaged.
_FOOTER_ROOM = 180


class SheetPages(NamedTuple):
    is_fitted: bool
    xml: str


def fits_in_footer(text: str) -> bool:
    return _length(_literal(text)) <= _FOOTER_ROOM


def pages(setup: PrintSetup | None, width: float, unbroken: float, lines: list[str], font: str) -> SheetPages:
    """`width` is the sheet's in pixels, of which `unbroken` must stay on one page. No `setup`: the printer's paper."""
    number, *sides = _PAPERS[setup.paper if setup else "a4"]
    short, long = ((side - 2 * _MARGIN) * _PIXELS_PER_INCH for side in sides)
    orientation = setup.orientation if setup else "landscape"
    if orientation == "auto":
        orientation = "portrait" if short / width >= _LEAST_UPRIGHT else "landscape"
    room = short if orientation == "portrait" else long
    is_fitted = room / width >= _LEAST_READABLE or unbroken >= width
    # Programs differ by some percent in how wide they print a column.
    scale = max(int(100 * min(_LEAST_READABLE, 0.85 * room / max(unbroken, 1))), 10)
    size = 'fitToHeight="0"' if is_fitted else f'scale="{scale}" pageOrder="overThenDown"'
    paper = f'paperSize="{number}" ' * bool(setup)
    return SheetPages(
        is_fitted,
        f'<pageMargins left="{_MARGIN}" right="{_MARGIN}" top="0.55" bottom="0.8" header="0.3" footer="0.35"/>'
        f'<pageSetup {paper}orientation="{orientation}" {size}/>'
        f'<headerFooter scaleWithDoc="0"><oddFooter>{xml_text(_footer(lines, font))}</oddFooter></headerFooter>',
    )


def _footer(lines: list[str], font: str) -> str:
    """The last line shares its place with the page number, and is shortened as need be."""
    *above, last = lines
    left = "".join(_literal(line) + "\n" for line in above)
    last = shortened(last, 90)
    while last and _length(left + _literal(last)) > _FOOTER_ROOM:
        last = shortened(last, len(last) - 1) if len(last) > 8 else ""
    # The font comes last, since digits that follow a size or a colour would be taken for a part of it.
    look = f'&8&K{FAINT[1:].upper()}&"{font},Regular"'
    return f"&L{look}{left}{_literal(last)}&R{look}Page &P of &N"


def _literal(text: str) -> str:
    return " ".join(text.split()).replace("&", "&&")


def _length(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2
