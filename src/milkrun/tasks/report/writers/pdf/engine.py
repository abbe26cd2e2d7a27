"""Typst's compiler. Run as a program, it compiles a folder once for each line that it reads."""

import json
import re
import sys
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import typst

# In the folder that the compiler sees.
OWN = ".milkrun"
DATA, MADE = f"{OWN}/data.json", f"{OWN}/made.pdf"

_STREAM = re.compile(rb"/FlateDecode((?:(?!endobj).){0,400}?)>>\s*stream\r?\n", re.DOTALL)
_SHOWN = re.compile(rb"\(((?:[^\\()]|\\.|\((?:[^\\()]|\\.)*\))*)\)|<([0-9A-Fa-f]+)>", re.DOTALL)
_ESCAPE = re.compile(rb"\\(?:[0-7]{3}|.)", re.DOTALL)
_SPAN = re.compile(rb"/ActualText\s*<\w*>")
_NOT_DISPLAYED = re.compile(r'the text `?"(.+?)"`? could not be displayed')


class Refusal(Exception):
    """Its arguments are Typst's message, and its whole diagnosis."""


class NoGlyph(Exception):
    """Its argument is the text that no font has, or empty if that is unknown."""


def find_fonts(folders: Sequence[str]) -> typst.Fonts:
    """Of two fonts with one name Typst takes the system's, whose Roboto may have other widths than tables expect."""
    fonts = typst.Fonts(font_paths=list(folders))
    paths = [(font.family, Path(font.path).parent) for font in fonts.fonts() if font.path]
    if len({folder for family, folder in paths if family == "Roboto"}) == 1:
        return fonts
    others = {folder for _, folder in paths}
    outermost = sorted(str(folder) for folder in others if others.isdisjoint(folder.parents))
    return typst.Fonts(include_system_fonts=False, font_paths=[*folders, *outermost])


class Engine:
    """For one thread at a time. It keeps what two files have in common, and runs without Python's lock."""

    def __init__(self, folder: Path, main: str, fonts: typst.Fonts, *, tagged: bool) -> None:
        nowhere = folder / OWN / "packages"
        self._tagged = tagged
        self._new_compiler = partial(
            typst.Compiler, folder / main, folder, fonts, package_path=nowhere, package_cache_path=nowhere
        )
        self._compiler = self._new_compiler()

    def compile(self, *, may_lack_glyphs: bool = True) -> bytes:
        try:
            pdf = self._compiler.compile(format="pdf", pdf_tags=self._tagged)
        except typst.TypstError as error:
            raise Refusal(error.message, error.diagnostic) from None
        assert isinstance(pdf, bytes)
        if may_lack_glyphs and _may_have_empty_box(pdf):
            # Typst draws the box without a word, except in PDF/A, which is slower and allows less.
            try:
                self._compiler.compile(
                    format="pdf", pdf_tags=False, pdf_standards="a-3b", timestamp=0, sys_inputs={"probing": ""}
                )
            except typst.TypstError as error:
                found = _NOT_DISPLAYED.search(error.diagnostic)
                raise NoGlyph(found[1] if found else "") from None
            self._compiler = self._new_compiler()
        return pdf

    def close(self) -> None:
        pass


def _may_have_empty_box(pdf: bytes) -> bool:
    """Whether a page or drawing shows glyph 0. Only a font of pictures, such as emoji, has another use for it."""
    whole = memoryview(pdf)
    for stream in _STREAM.finditer(pdf):
        start = pdf.rfind(b" obj", 0, stream.start())
        if re.search(rb"/Subtype\s*/Image|/EmbeddedFile|/Length1", pdf[start : stream.end()]):
            continue
        with suppress(zlib.error):
            content = zlib.decompress(whole[stream.end() :])
            if b" Tf" in content and (rb"\000\000" in content or b"<" in content) and _shows_glyph_zero(content):
                return True
    return False


def _shows_glyph_zero(content: bytes) -> bool:
    for literal, digits in _SHOWN.findall(_SPAN.sub(b"", content)):
        if rb"\000\000" in literal or b"0000" in digits:
            codes = _ESCAPE.sub(_one_byte, literal) if literal else bytes.fromhex(digits.decode())
            if any(codes[at : at + 2] == b"\0\0" for at in range(0, len(codes), 2)):
                return True
    return False


def _one_byte(escape: re.Match[bytes]) -> bytes:
    return b"\0" if escape[0] == rb"\000" else b"?"


def _serve(folder: Path, main: str, font_folders: Sequence[str]) -> None:
    engine = Engine(folder, main, find_fonts(font_folders), tagged=True)
    for _ in sys.stdin:
        answer: list[str] = []
        try:
            (folder / MADE).write_bytes(engine.compile())
        except (Refusal, NoGlyph) as error:
            answer = [type(error).__name__, *error.args]
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
