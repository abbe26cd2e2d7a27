"""Looks at a workbook's XML before calamine does.

Calamine allocates the whole rectangle around a sheet's cells, which ends the process if that is vast,
and it reads a formula that was never calculated as an empty cell. Nor does it tell which rows are totals.
"""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

from milkrun.core.errors import MilkrunError
from milkrun.core.stop import Stop
from milkrun.core.units import ByteSize
from milkrun.tasks.load.batches import BATCH_BYTES, InputFile
from milkrun.tasks.load.readers.compression import damaged, opened_zip
from milkrun.tasks.load.readers.limits import LARGEST_WORKBOOK, LONGEST_RECORD, require_cells

_WORKBOOK = "xl/workbook.xml"
_PREFIX = re.compile(rb"<(/?)[\w.-]+:")
_PREFIXED_CELL = re.compile(rb":c[\s>]")
_VALUE = re.compile(rb"<(?:v|is|f)[\s>]")
# Cells that are only styled close themselves, and take no room.
_CELL = re.compile(rb"""<c\s(?:[^>]*?\s)??r\s*=\s*["']([A-Za-z]+)(\d{1,12})["'][^>]*+(?<!/)>(?!</)""")
_UNPLACED_CELL = re.compile(rb"<c(?=[\s>/])(?! r=)(?![^>]*\sr\s*=)")
_ROW = re.compile(rb"""<row(?=[\s>/])(?:[^>]*?\sr\s*=\s*["'](\d{1,12}))?""")
_SHARED = re.compile(rb"""\st=["']s["'][^>]*+>\s*<v>(\d{1,12})""")
_NO_RESULT = re.compile(rb"<f(?:\s[^>]*+(?<=/)>|[^>]*+>[^<]*+</f>)\s*+(<v\s*/>|<v></v>)?\s*</c>")
_FORMULA = re.compile(rb"<f[\s>/]")
_TRUE_RESULT = re.compile(rb"<f(?:\s[^>]*+(?<=/)>|[^>]*+>[^<]*+</f>)\s*+<v>(?!0</v>|</v>)")
_SUM = re.compile(rb"<f(?:\s[^>]*+)?>(SUBTOTAL\((?:9|109), ?|SUM\()\$?([A-Z]+)\$?\d+:\$?\2\$?(\d{1,12})\)</f>")
_TYPED_NUMBER = re.compile(rb"""<c\s(?![^>]*\bt=["'](?:s|str|inlineStr)["'])[^>]*+(?<!/)>\s*+<v>""")
_RANGE = re.compile(r"([A-Z]+)\d+:([A-Z]+)(\d{1,12})")


class MarkedTotal(NamedTuple):
    line: int
    # Those that the mark holds for, counted from 1.
    columns: range = range(1, 1 << 20)
    # SUM proves less: the payout at the end of a statement is a sum of the rows above, and may be data.
    is_proof: bool = True


class XlsxSurvey:
    def __init__(self, file: BinaryIO, source: InputFile) -> None:
        self._file, self._source = file, source
        self._formulas: dict[str, _Formulas] = {}
        self._shared: _SharedTexts | None = None
        with self._opened() as archive:
            book, parts = ElementTree.fromstring(archive.read(_WORKBOOK)), _linked_parts(archive, _WORKBOOK)
            self._parts = {
                sheet.attrib["name"]: parts[link]
                for sheet in book.iterfind("{*}sheets/{*}sheet")
                for key, link in sheet.items()
                if key.endswith("}id") and link
            }
        self.names = list(self._parts)
        self._is_uncalculated = any(
            each.get("fullCalcOnLoad") in ("1", "true") or each.get("calcOnSave") in ("0", "false")
            for each in book.iterfind("{*}calcPr")
        )

    def filled(self) -> list[str]:
        with self._opened() as archive:
            return [name for name in self.names if any(map(_VALUE.search, self._rows(archive, name)))]

    def require_safe(self, name: str) -> None:
        if name not in self._formulas:
            with self._opened() as archive:
                rows, formulas, where = partial(self._rows, archive, name), _Formulas(), self._where(name)
                cells = _check_cells(map(formulas.noted, rows()), where)
                self._shared = self._shared or _SharedTexts(archive)
                self._shared.check(rows(), cells, where)
            self._formulas[name] = formulas

    def require_results(self, name: str) -> None:
        formulas = self._formulas[name]
        if formulas.without_result:
            raise no_result(f"{self._where(name)}: {formulas.without_result} has no saved result")
        # Libraries that cannot calculate save 0, and leave the rest to whichever program opens the workbook.
        if self._is_uncalculated and formulas.exist and not formulas.have_true_result:
            raise no_result(f"{self._where(name)}: every formula was saved as 0, to be calculated when it is opened")

    def marked_totals(self, name: str) -> list[MarkedTotal]:
        marks = list(self._formulas[name].totals)
        with self._opened() as archive:
            for part in _linked_parts(archive, self._parts[name], "/table").values():
                table = ElementTree.fromstring(archive.read(part))
                if table.get("totalsRowCount") == "1" and (area := _RANGE.fullmatch(table.get("ref", ""))):
                    first, last = (_column_number(letters.encode()) for letters in area.groups()[:2])
                    marks.append(MarkedTotal(int(area[3]), range(first, last + 1)))
        return marks

    @contextmanager
    def _opened(self) -> Iterator[ZipFile]:
        with opened_zip(self._file, self._source.name) as archive:
            try:
                yield archive
            except (KeyError, ElementTree.ParseError) as error:
                raise damaged(self._source.name, error) from error

    def _rows(self, archive: ZipFile, name: str) -> Iterator[bytes]:
        return _whole_rows(archive, self._parts[name], self._where(name), self._source.stop)

    def _where(self, name: str) -> str:
        return f'{self._source.name}, sheet "{name}"'


def no_result(problem: str) -> MilkrunError:
    return MilkrunError(
        f"{problem}; recalculate it in a spreadsheet program and save it, or write values in place of formulas"
    )


def _linked_parts(archive: ZipFile, part: str, kind: str = "") -> dict[str, str]:
    """By the id of the link."""
    paths = {name.lower(): name for name in archive.namelist()}
    folder, name = posixpath.split(part)
    links = paths.get(f"{folder}/_rels/{name}.rels".lower())
    targets = {
        link.attrib["Id"]: posixpath.normpath(posixpath.join("/", folder, link.attrib["Target"])).lstrip("/").lower()
        for link in (ElementTree.fromstring(archive.read(links)) if links else [])
        if link.get("Type", "").endswith(kind)
    }
    return {link: paths[target] for link, target in targets.items() if target in paths}


class _Formulas:
    """What the formulas of a sheet show."""

    def __init__(self) -> None:
        self.exist = self.have_true_result = False
        self.without_result = ""
        self.totals: list[MarkedTotal] = []

    def noted(self, data: bytes) -> bytes:
        if _FORMULA.search(data):
            self.exist = True
            self.have_true_result = self.have_true_result or bool(_TRUE_RESULT.search(data))
            self.without_result = self.without_result or _first_without_result(data)
            if b">SU" in data:
                self.totals += _summing_rows(data)
        return data


def _summing_rows(data: bytes) -> Iterator[MarkedTotal]:
    """Rows that add up their own column above them, and have no number typed in."""
    for row in data.split(b"</row>"):
        if (found := _SUM.search(row)) and not _TYPED_NUMBER.search(row):
            place = _CELL.match(row, row.rfind(b"<c", 0, found.start()))
            if place and place[1] == found[2] and (distance := int(place[2]) - int(found[3])) > 0:
                yield MarkedTotal(int(place[2]), is_proof=found[1] != b"SUM(" and distance == 1)


def _whole_rows(archive: ZipFile, part: str, where: str, stop: Stop) -> Iterator[bytes]:
    """Without namespace prefixes, which some programs put on every tag."""
    rest = b""
    with archive.open(part) as xml:
        while more := xml.read(BATCH_BYTES):
            stop.check()
            data = rest + more
            end = data.rfind(b"row>") + len(b"row>") if b"row>" in data else 0
            rest = data[end:]
            yield _unprefixed(data[:end])
            if len(rest) > 4 * LONGEST_RECORD:  # What follows the last row, such as hyperlinks, can be long too.
                raise MilkrunError(f"{where}: a row is longer than the limit of {ByteSize(4 * LONGEST_RECORD)} of XML")
    yield _unprefixed(rest)


def _unprefixed(data: bytes) -> bytes:
    return _PREFIX.sub(rb"<\1", data) if _PREFIXED_CELL.search(data) else data


def _check_cells(rows: Iterator[bytes], where: str) -> int:
    """Returns the size of their rectangle."""
    height = width = unplaced = row = 0
    for data in rows:
        if cells := _CELL.findall(data):
            width = max(width, *map(_column_number, {column for column, _ in cells}))
            height = max(height, *map(int, {line for _, line in cells}))
        if _UNPLACED_CELL.search(data):  # Such a cell follows the one before it.
            unplaced = max(unplaced, *(len(_UNPLACED_CELL.findall(cells)) for cells in data.split(b"</row>")))
            width = max(width, *(_column_number(column) for column in {b"A", *re.findall(rb'r="([A-Z]+)\d', data)}))
        for number in _ROW.findall(data):
            row = int(number) if number else row + 1
            height = max(height, row) if unplaced else height
        require_cells(height, width + unplaced, where)
    return height * (width + unplaced)


class _SharedTexts:
    """A text is stored once, but is copied into every cell that refers to it."""

    def __init__(self, archive: ZipFile) -> None:
        parts = (archive.read(name) for name in archive.namelist() if name.lower().endswith("sharedstrings.xml"))
        self._sizes = list(map(len, re.split(rb"<(?:\w+:)?si\b", b"".join(parts))[1:]))
        self._largest = max(self._sizes, default=0)

    def check(self, rows: Iterator[bytes], cells: int, where: str) -> None:
        if self._largest * cells <= LARGEST_WORKBOOK:
            return
        used = (int(index) for data in rows for index in _SHARED.findall(data))
        if sum(self._sizes[index] for index in used if index < len(self._sizes)) > LARGEST_WORKBOOK:
            raise MilkrunError(f"{where} holds more text than the limit of {LARGEST_WORKBOOK}; save it as CSV")


def _first_without_result(data: bytes) -> str:
    for formula in _NO_RESULT.finditer(data):
        cell = data[data.rfind(b"<c", 0, formula.start()) : formula.start()]
        if not (formula[1] and re.search(rb"""t=["']str["']""", cell)):  # That is a result of empty text.
            place = _CELL.match(cell)
            return f"the formula in {(place[1] + place[2]).decode()}" if place else "a formula"
    return ""


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper()[:8])))
