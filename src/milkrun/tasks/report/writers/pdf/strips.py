"""Runs of plain rows, written straight as the pages of a small PDF file that Typst places like pictures.

Shaping a table's text is two thirds of Typst's work, and rows in the Western European alphabet need none. They stay
text that can be searched and copied. The syntax is that of ISO 32000-1, sections 7.5, 9.4 and 9.6.
"""

import io
import threading
import zlib
from collections.abc import Sequence
from functools import cache

from milkrun.tasks.report.writers.pdf.widths import FONT_FOLDER, widths_of

# A row's height and its baseline from the top, in ems.
PITCH, BASELINE = 1.8, 1.25
# The catalogue, the list of pages, and the font's three.
_FIXED_OBJECTS = 5
# They stand for the brackets round a value until the brackets within it are escaped. No plain row holds them.
_OPEN, _CLOSE = "\x01", "\x02"
_ONE_AT_A_TIME = threading.Lock()

# Each value, with the space before it.
Run = Sequence[Sequence[tuple[float, str]]]


class Strips:
    def __init__(self) -> None:
        self._objects: list[bytes] = []

    def add(self, run: Run, width: float, ink: str) -> int | None:
        """Its page. None if it has letters that the font lacks."""
        height = PITCH * len(run)
        lines = "".join(
            f"1 0 0 1 0 {height - PITCH * at - BASELINE:.2f} Tm[{_shown(row)}]TJ\n" for at, row in enumerate(run)
        )
        for old, new in (("\\", r"\\"), ("(", r"\("), (")", r"\)"), (_OPEN, "("), (_CLOSE, ")")):
            lines = lines.replace(old, new)
        try:
            content = f"{_colour(ink)} rg BT/R 1 Tf\n{lines}ET".encode("ascii" if lines.isascii() else "cp1252")
        except UnicodeEncodeError:
            return None
        following = _FIXED_OBJECTS + len(self._objects) + 2
        page = b"/Type/Page/Parent 2 0 R/MediaBox[0 0 %.3f %.2f]/Resources<</Font<</R 3 0 R>>>>/Contents %d 0 R"
        self._objects += [b"<<%s>>" % (page % (width, height, following)), _stream(content)]
        return len(self._objects) // 2

    def pdf(self) -> bytes:
        if not self._objects:
            return b""
        pages = [b"%d 0 R" % (_FIXED_OBJECTS + 1 + at) for at in range(0, len(self._objects), 2)]
        tree = b"<</Type/Pages/Count %d/Kids[%s]>>" % (len(pages), b" ".join(pages))
        with _ONE_AT_A_TIME:
            font = _font(126 if all(map(bytes.isascii, self._objects)) else 255)
        file, places = bytearray(b"%PDF-1.4\n"), []
        for number, each in enumerate([b"<</Type/Catalog/Pages 2 0 R>>", tree, *font, *self._objects], 1):
            places.append(b"%010d 00000 n \n" % len(file))
            file += b"%d 0 obj\n%s\nendobj\n" % (number, each)
        size = len(places) + 1
        end = b"xref\n0 %d\n0000000000 65535 f \n%strailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n"
        return bytes(file + end % (size, b"".join(places), size, len(file)))


def _shown(row: Sequence[tuple[float, str]]) -> str:
    return "".join([f"{round(-1000 * space)}{_OPEN}{text}{_CLOSE}" for space, text in row])


@cache
def _colour(ink: str) -> str:
    return " ".join(f"{part / 255:.3f}" for part in bytes.fromhex(ink[1:]))


def _stream(content: bytes, keys: bytes = b"") -> bytes:
    return b"<</Length %d%s>>\nstream\n%s\nendstream" % (len(content), keys, content)


@cache
def _font(last: int) -> list[bytes]:
    """With all letters up to the code `last`, so that it tells nothing of other recipients' rows."""
    from fontTools.subset import Options, Subsetter
    from fontTools.ttLib import TTFont

    letters = bytes(range(32, last + 1)).decode("cp1252", errors="replace")
    with TTFont(FONT_FOLDER / "Roboto-Regular.ttf", recalcBBoxes=False, recalcTimestamp=False) as font:
        # Reading them would take longer than all the rest.
        for shaping in ("GDEF", "GPOS", "GSUB"):
            del font[shaping]
        subsetter = Subsetter(Options(hinting=False))
        subsetter.populate(text=letters)
        subsetter.subset(font)
        font.save(program := io.BytesIO())
    widths = " ".join(f"{1000 * width:.2f}" for width in widths_of(list(letters))).encode()
    return [
        b"<</Type/Font/Subtype/TrueType/BaseFont/MLKRUN+Roboto-Regular/Encoding/WinAnsiEncoding"
        b"/FirstChar 32/LastChar %d/Widths[%s]/FontDescriptor 4 0 R>>" % (last, widths),
        b"<</Type/FontDescriptor/FontName/MLKRUN+Roboto-Regular/Flags 32/FontBBox[-737 -271 1149 1056]"
        b"/ItalicAngle 0/Ascent 928/Descent -244/CapHeight 711/StemV 95/FontFile2 5 0 R>>",
        _stream(zlib.compress(program.getvalue()), b"/Filter/FlateDecode/Length1 %d" % program.tell()),
    ]
