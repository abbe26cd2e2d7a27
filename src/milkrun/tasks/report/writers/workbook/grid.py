"""The cells of a worksheet that do not come from the query's rows: headings, figures and a chart's points."""

import re
from collections import defaultdict
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from html import escape

from milkrun.core.errors import MilkrunError
from milkrun.core.formats import NUMBERS, formatted
from milkrun.tasks.report.writers.xlsx_cells import DIGITS, LONGEST_TEXT

DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
DRAWING = "http://schemas.openxmlformats.org/drawingml/2006"
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_DAY_ZERO, _FIRST_DAY, _DAY = datetime(1899, 12, 30), datetime(1900, 3, 1), timedelta(days=1)


def xml_text(text: str) -> str:
    """For an element, or an attribute, in which a line break would be read as a space."""
    text = escape(_NOT_IN_XML.sub("\ufffd", text))
    return text.replace("\n", "&#10;").replace("\r", "&#13;").replace("\t", "&#9;")


def shortened(text: str, most: int) -> str:
    """On one line."""
    text = " ".join(text.split())
    return text if len(text) <= most else text[: most - 1] + "…"


@lru_cache(maxsize=1024)
def letters(column: int) -> str:
    return (letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def reference(sheet: str, cells: str) -> str:
    """As XML text. A name that could pass for a cell or a value needs quotes."""
    is_plain = re.fullmatch("[A-Za-z]{3,}", sheet) and sheet.lower() not in ("true", "false")
    return xml_text((sheet if is_plain else "'" + sheet.replace("'", "''") + "'") + "!" + cells)


def column_range(column: int, first: int, last: int) -> str:
    return f"${letters(column)}${first}:${letters(column)}${last}"


def text_content(text: str) -> str:
    """All of a cell that follows its address and style."""
    if len(text) > LONGEST_TEXT // 2 and len(text.encode("utf-16-le", "replace")) > 2 * LONGEST_TEXT:
        raise MilkrunError(f'"{text[:30]}…" is too long for an Excel cell, which holds {LONGEST_TEXT:,} characters')
    # `_x0041_` would be read as an escape. Cut into two runs it is not, in any reader.
    runs = [f'<t xml:space="preserve">{each}</t>' for each in re.split("(?<=_)(?=x[0-9A-Fa-f]{4})", xml_text(text))]
    return f' t="inlineStr"><is>{runs[0] if len(runs) == 1 else "".join(f"<r>{run}</r>" for run in runs)}</is></c>'


def value_content(text: str | None, kind: str, number_format: str | None) -> str:
    if text is None:
        return "/>"
    if kind == "boolean":
        return f' t="b"><v>{int(text == "true")}</v></c>'
    number = stored_number(text, kind, number_format)
    return text_content(formatted(text, kind, number_format)) if number is None else f"><v>{number}</v></c>"


@lru_cache(maxsize=4096)
def stored_number(text: str, kind: str, number_format: str | None) -> str | None:
    """The number that Excel stores for a value in text form. None if it would then show another value."""
    if kind in NUMBERS:
        value = Decimal(text)
        if not value.is_finite() or (value and abs(value.adjusted()) > 300):
            return None
        if kind == "float" or len(text) <= DIGITS:
            return text
        digits = re.sub(r"\D", "", formatted(text, kind, number_format)).strip("0")
        return text if len(digits) <= DIGITS and value.adjusted() < DIGITS else None
    if kind not in ("date", "time", "timestamp", "timestamptz"):
        return None
    try:
        moment = datetime.fromisoformat(f"{_DAY_ZERO.date()} {text}" if kind == "time" else text).replace(tzinfo=None)
    except ValueError:  # Infinity, or a year outside 1 to 9999.
        return None
    if kind != "time" and moment < _FIRST_DAY:
        return None
    return str((moment.replace(microsecond=moment.microsecond // 1000 * 1000) - _DAY_ZERO) / _DAY).removesuffix(".0")


class CellGrid:
    """Rows are counted from 1, and columns from 0. A row's cells are put from left to right."""

    def __init__(self) -> None:
        self._cells: dict[int, list[str]] = defaultdict(list)
        # In points.
        self.heights: dict[int, float] = {}
        self.merged: list[str] = []
        self.last_row = 0

    def add_row(self, height: float) -> int:
        self.last_row += 1
        self.heights[self.last_row] = height
        return self.last_row

    def put(self, row: int, column: int, content: str, style: int = 0, span: int = 1) -> None:
        # A merged cell takes its borders from each cell that it covers.
        for at in range(column, column + span):
            self._cells[row].append(f'<c r="{letters(at)}{row}" s="{style}"{content if at == column else "/>"}')
        if span > 1:
            self.merged.append(f"{letters(column)}{row}:{letters(column + span - 1)}{row}")

    def xml(self, first: int = 1, last: int = 2**20) -> str:
        return "".join(
            f'<row r="{row}"'
            + (f' ht="{self.heights[row]:g}" customHeight="1">' if row in self.heights else ">")
            + "".join(self._cells.get(row, ()))
            + "</row>"
            for row in sorted(self._cells.keys() | self.heights.keys())
            if first <= row <= last
        )
