"""Turns a file's data into PDF. The data reaches Typst as JSON, and never as source."""

import os
import re
import threading
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import typst

from milkrun.config.pdf_layouts import FONTS, NO_PACKAGES, LayoutFiles
from milkrun.core.errors import MilkrunError
from milkrun.core.parallel import CORES
from milkrun.core.stop import Stop
from milkrun.core.text import count, shorten
from milkrun.tasks.report.writers.pdf.engine import DATA, OWN, Engine, NoGlyph, Refusal, find_fonts
from milkrun.tasks.report.writers.pdf.isolated import IsolatedEngine
from milkrun.tasks.report.writers.pdf.widths import FONT_FOLDER, is_measured

_DEFAULT = f"{OWN}/default.typ"
_FIXED = {
    f"{OWN}/parts.typ": (files(__package__) / "parts.typ").read_bytes(),
    "milkrun.typ": (
        f'#import "{OWN}/parts.typ": chart, kpi-tiles, sheet-table, statement\n#let data = json("{DATA}")'
    ).encode(),
    _DEFAULT: b'#import "/milkrun.typ": data, statement\n#statement(data)',
}
_NOT_FOUND = re.compile(r"searched at (.+?)\)*$")
_PLACE = re.compile(r"┌─ (.+):(\d+):\d+")
# Each costs a compilation.
_MOST_FILES = 500


class _Desk(NamedTuple):
    """A compiler with its folder, which holds one recipient's data at a time."""

    folder: Path
    engine: Engine | IsolatedEngine


class Typesetter:
    def __init__(self, root: Path, sources: LayoutFiles | None, pictures: Mapping[str, bytes], stop: Stop) -> None:
        self._sources, self._stop = sources, stop
        self._files = {**_FIXED, **pictures}
        self._font_folders = _font_folders(root)
        self._free: list[_Desk] = []
        self._lock = threading.Lock()
        # More would only take memory.
        self._places = threading.Semaphore(CORES)

    def pdf(self, inputs: Mapping[str, bytes], free_path: Path) -> bytes:
        with self._desk(free_path) as desk:
            for name, content in inputs.items():
                _overwrite(desk.folder / name, content)
            is_plain = not self._sources and is_measured(inputs[DATA].decode())
            for _ in range(_MOST_FILES):
                self._stop.check()
                try:
                    return desk.engine.compile(may_lack_glyphs=not is_plain)
                except NoGlyph as error:
                    raise _no_font(error.args[0]) from None
                except Refusal as error:
                    self._fetch_or_raise(desk.folder, *error.args)
        raise MilkrunError(f"the layout reads over {_MOST_FILES} files; join some of them")

    def close(self) -> None:
        while self._free:
            self._free.pop().engine.close()

    @contextmanager
    def _desk(self, free_path: Path) -> Iterator[_Desk]:
        with self._places:
            with self._lock:
                desk = self._free.pop() if self._free else self._new_desk(free_path.with_suffix(".typst").resolve())
            try:
                yield desk
            except BaseException:
                desk.engine.close()
                raise
            self._free.append(desk)

    def _new_desk(self, folder: Path) -> _Desk:
        for name, content in self._files.items():
            _put(folder / name, content)
        if not (sources := self._sources):
            # Tags could not describe a run of rows as a table.
            return _Desk(folder, Engine(folder, _DEFAULT, self._fonts, tagged=False))
        _put(folder / sources.main, sources.read(sources.main))
        return _Desk(folder, IsolatedEngine(folder, sources.main, self._font_folders, self._stop))

    @cached_property
    def _fonts(self) -> typst.Fonts:
        return find_fonts(self._font_folders)

    def _fetch_or_raise(self, folder: Path, message: str, diagnosis: str) -> None:
        """Copies in the project's file that Typst has missed."""
        places = ((Path(name).resolve(), name, line) for name, line in _PLACE.findall(diagnosis))
        shown = (
            f"{path.relative_to(folder).as_posix() if path.is_relative_to(folder) else name}:{line}"
            for path, name, line in places
            if OWN not in Path(name).parts[-2:]
        )
        where = next(shown, self._sources.main if self._sources else "the PDF file could not be made")
        wanted = Path(found[1]) if (found := _NOT_FOUND.search(message)) else None
        if self._sources and wanted and wanted.is_relative_to(folder) and not wanted.exists():
            try:
                return _put(wanted, self._sources.read(wanted.relative_to(folder).as_posix()))
            except MilkrunError as error:
                message = str(error)
        elif re.match("failed to (download|load) package|package not found", message):
            message = NO_PACKAGES
        elif "project root" in message:
            message = "a layout reads nothing outside the project folder; copy the file in"
        raise MilkrunError(f"{where}: {shorten(message.replace(f'{folder}/', ''), 500)}")


def probe(root: Path) -> str:
    families = find_fonts(_font_folders(root)).families()
    return f"Typst {version('typst')} has {count(len(set(families)), 'font family', 'font families')}"


def _font_folders(root: Path) -> list[str]:
    return [str(FONT_FOLDER), str(root.absolute() / FONTS)]


def _put(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def _overwrite(path: Path, content: bytes) -> None:
    """A new file costs more, and ext4 writes one to the disk at once if it is emptied and filled again."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.write(content)
        file.truncate()


def _no_font(text: str) -> MilkrunError:
    text = re.sub(r"\\u\{(\w+)\}", lambda escape: chr(int(escape[1], 16)), text)
    names = ", ".join(f"U+{ord(each):04X} {unicodedata.name(each, '')}".strip() for each in text[:4])
    what = f'the character "{text}" ({names})' if text else "one of the characters"
    return MilkrunError(
        f"no font has {what}, so the PDF file would show an empty box. Put a font that has it in the project's "
        f'folder "{FONTS}", or install one, such as Noto; or remove the character in the query'
    )
