"""A sheet's rows: the SQL that gives their XML, and what is measured on the way."""

import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple, cast

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.core.errors import MilkrunError
from milkrun.core.formats import FLOAT_FORMAT, FLOAT_FORMATS, SMALL_FLOAT, float_format
from milkrun.delivery.render.brand import text_on
from milkrun.delivery.render.style import INK, RULE
from milkrun.state.excerpts import Figure
from milkrun.tasks.report.view import View
from milkrun.tasks.report.writers.base import LineFile
from milkrun.tasks.report.writers.workbook.grid import text_content
from milkrun.tasks.report.writers.workbook.styles import CellStyle, StyleTable
from milkrun.tasks.report.writers.xlsx_cells import (
    LONGEST_TEXT,
    cell,
    cell_content,
    default_format,
    is_passed_over,
    text_length,
    too_long,
)
from milkrun.warehouses.duckdb.dialect import DUCKDB
from milkrun.warehouses.types import ColumnType, Kind

# The pixels of a digit, which is Excel's unit of width.
DIGIT = 7
# In points.
ROW_HEIGHT, _LINE_HEIGHT, TALLEST_ROW = 19, 13, 405
# Leaves room for what stands above and below the rows.
MOST_DRESSED_ROWS = 1_048_000
_WIDEST_COLUMN, _LINE_LENGTH = 60, 52
# Without it, LibreOffice would show 1 and 0.
_BOOLEAN_FORMAT = '"TRUE";"TRUE";"FALSE"'
_FIXED_WIDTHS = {"boolean": 6, "date": 10, "time": 8, "timestamp": 19, "timestamptz": 19}


class Measures(NamedTuple):
    """Of one part, so that no recipient's file depends on another's rows."""

    # By column: a number's magnitude, or a text's length.
    largest: dict[int, float]
    # The columns that a total or a chart reads, and in which it might miss a value.
    unreadable: set[int]


class SheetTable:
    def __init__(self, title: str, view: View, styles: StyleTable, *, is_styled: bool, is_dressed: bool) -> None:
        """`is_styled`: made to be read. `is_dressed`: more than the header and the rows may stand on the sheet."""
        self.title, self.view, self.is_styled, self.is_dressed = title, view, is_styled, is_dressed
        self._styles, self._types = styles, [column.type for column in view.columns]
        self.formats = [
            own or (FLOAT_FORMAT if its.kind == "float" else default_format(its))
            for own, its in zip(view.formats, self._types, strict=True)
        ]
        self.measured = [at for at, its in enumerate(self._types) if its.kind not in _FIXED_WIDTHS]
        read = [*view.spec.totals, *(name for chart in view.spec.charts for name in chart.columns)]
        self.watched = sorted(at for at in set(map(view.position, read)) if at < len(self._types))
        self.measures: dict[Path, Measures] = {}
        self._header: list[tuple[str, CellStyle]] = []
        self._heading_lines = [1 + len(each) // _LINE_LENGTH + each.count("\n") for each in view.headings]
        more_lines = max(self._heading_lines) - 1
        self.header_height = min((24 if is_styled else 21) + (_LINE_HEIGHT + 2) * more_lines, TALLEST_ROW)
        self._least = [self._least_width(at) for at in range(len(self._types))]

    def selected(self) -> list[str]:
        """The row, and then what `RowFile` measures."""
        start = "'<row>'"
        if self.is_styled:
            # Not every program fits a row to its wrapped text.
            lines = ", ".join(["1", *filter(None, map(self._lines, self.measured))])
            height = f"least({ROW_HEIGHT - _LINE_HEIGHT} + {_LINE_HEIGHT} * greatest({lines}), {TALLEST_ROW})"
            start = f"""'<row ht="', {height}, '" customHeight="1">'"""
        return [
            f"concat({start}, {', '.join(map(self._cell, range(len(self._types))))}, '</row>')",
            *map(self._size, self.measured),
            *(is_passed_over(f"c{at}", self._types[at], rounds=self._rounds(at)) for at in self.watched),
        ]

    def placed(self, at: int) -> CellStyle:
        """How a column's heading, rows and total are aligned. The indent keeps a heading clear of its button."""
        if self._types[at].is_number or (self.formats[at] and not self.is_styled):
            return CellStyle(align="right", indent=2, vertical="center")
        return CellStyle(align="left", indent=int(self.is_styled), vertical="center")

    def header(self, fill: str, color: str) -> list[tuple[str, CellStyle]]:
        """Each cell's content and style. They are made once, for all recipients."""
        self._header = self._header or [
            (text_content(heading), self.placed(at)._replace(bold=True, color=color, fill=fill, wraps=lines > 1))
            for at, (heading, lines) in enumerate(zip(self.view.headings, self._heading_lines, strict=True))
        ]
        return self._header

    def widths(self, measures: Measures) -> list[float]:
        """In pixels. Too narrow a column shows a number as ####."""
        widths, padding = [], 5 if self.is_styled else 3.7
        for at, (heading, least) in enumerate(zip(self.view.headings, self._least, strict=True)):
            largest = measures.largest.get(at, 0)
            if self._types[at].is_number:
                width: float = least + len(f"{min(largest, 1e38):,.0f}")
            else:
                width = max(least, largest * 1.1)
            widths.append(DIGIT * min(max(len(heading) + 1, width) + padding, _WIDEST_COLUMN))
        return widths

    def _least_width(self, at: int) -> int:
        """Of a number: all but its whole part."""
        codes = (self.formats[at] or "").split(";")
        code = codes[0]
        if not self._types[at].is_number:
            return max(_FIXED_WIDTHS.get(self._types[at].kind, 0), len(code) + 6 * len(re.findall("mmmm|dddd", code)))
        if code == "General":
            return 9
        rests = (re.sub(r'^[#,0]+|\[[^$][^]]*\]|"', "", each) for each in codes)
        return 1 + max(len(rest) + 2 * rest.count("%") for rest in rests) + 2 * self._is_plain_float(at)

    def _is_plain_float(self, at: int) -> bool:
        return self._types[at].kind == "float" and not self.view.formats[at]

    def _rounds(self, at: int) -> bool:
        # Postgres gives a ratio twenty digits. As text, it could not take the format that was asked for.
        return self.is_styled and bool(self.view.formats[at])

    def _size(self, at: int) -> str:
        if self._types[at].is_number:
            return f"abs(CAST(c{at} AS DOUBLE))"
        length, text = text_length(f"c{at}", self._types[at]), DUCKDB.text(f"c{at}", self._types[at])
        # The letters that take three bytes are about two digits wide.
        wide = f"least(coalesce(strlen({text}), 0) * 2 // 3, 999)"
        # Capitals are wider than digits, which the padding makes up for only in a short text.
        is_capitals = f"strlen({text}) > 12 AND {text} = upper({text}) AND {text} <> lower({text})"
        wide += f", if({is_capitals}, least(length({text}) * 6 // 5, 999), 0)"
        return f"greatest({length}, {wide})" if self.is_styled else length

    def _lines(self, at: int) -> str | None:
        """SQL for how many a text takes, at most."""
        if not self.is_styled or self._types[at].kind in _FIXED_WIDTHS or self._types[at].is_number:
            return None
        text = DUCKDB.text(f"c{at}", self._types[at])
        breaks = f"if(contains({text}, chr(10)), strlen({text}) - strlen(replace({text}, chr(10), '')), 0)"
        return f"1 + {self._size(at)} // {_LINE_LENGTH} + {breaks}"

    def _cell(self, at: int) -> str:
        value, its, style = f"c{at}", self._types[at], CellStyle(self.formats[at])
        is_colored = any(at in rule.columns for rule in self.view.rules)
        if its.kind == "boolean":
            style = CellStyle(style.format or _BOOLEAN_FORMAT)
        if not (self.is_styled or is_colored or self._is_plain_float(at)):
            return cell(value, its, self._styles.number(style))
        if self.is_styled:
            style = self.placed(at)._replace(format=style.format, color=INK, borders=(("bottom", "thin", RULE),))
        number = self._style_number(at, style)
        if is_colored:
            cases = (
                f"WHEN h{order} THEN {self._style_number(at, style._replace(fill=rule.fill, color=text_on(rule.fill)))}"
                for order, rule in enumerate(self.view.rules)
                if at in rule.columns
            )
            number = f"CASE {' '.join(cases)} ELSE {number} END"
        whole = f"""concat('<c s="', {number}, '"', {cell_content(value, its, rounds=self._rounds(at))})"""
        if is_colored or not self._is_plain_float(at):
            return whole
        # Nearly every float takes this short way.
        usual = f"""concat('<c s="{self._styles.number(style)}"><v>', {value}, '</v></c>')"""
        return f"CASE WHEN {_magnitude(value)} BETWEEN {SMALL_FLOAT} AND 1e14 THEN {usual} ELSE {whole} END"

    def _style_number(self, at: int, style: CellStyle) -> str:
        """SQL for it, since it may depend on the value."""
        cases = []
        if self._is_plain_float(at):
            cases.append((f"c{at} = 0", style))
            cases += ((f"{_magnitude(f'c{at}')} < {top:e}", style._replace(format=code)) for top, code in FLOAT_FORMATS)
        elif lines := self._lines(at):
            cases.append((f"{lines} > 1", style._replace(wraps=True)))
        whens = " ".join(f"WHEN {condition} THEN '{self._styles.number(each)}'" for condition, each in cases)
        usual = f"'{self._styles.number(style)}'"
        return f"CASE {whens} ELSE {usual} END" if cases else usual


def _magnitude(value: str) -> str:
    return f"abs(CAST({value} AS DOUBLE))"


def format_of(figure: Figure) -> str | None:
    if figure.format or figure.text is None:
        return figure.format
    if figure.kind == "boolean":
        return _BOOLEAN_FORMAT
    if figure.kind == "float":
        size = Decimal(figure.text).copy_abs()
        return float_format(size) if size.is_finite() else FLOAT_FORMAT
    return default_format(ColumnType(cast("Kind", figure.kind), scale=len(figure.text.partition(".")[2])))


class RowFile(LineFile):
    def __init__(self, table: SheetTable, path: Path, rows_before: int) -> None:
        super().__init__(path)
        self._table, self._before, self._rows = table, rows_before, 0
        self._measures = table.measures[path] = Measures(dict.fromkeys(table.measured, 0.0), set())

    def write(self, batch: pa.RecordBatch) -> None:
        table, (sizes, unreadable), columns = self._table, self._measures, batch.columns
        for at, own in zip(table.measured, columns[1:], strict=False):
            largest = pc.max(own).as_py() or 0
            if largest > LONGEST_TEXT and not table.view.columns[at].type.is_number:
                row = self._before + self._rows + pc.index(own, largest).as_py() + 1
                raise too_long(row, table.view.columns[at].name, table.title, largest)
            sizes[at] = max(sizes[at], largest)
        flags = zip(table.watched, columns[1 + len(table.measured) :], strict=False)
        unreadable.update(at for at, own in flags if own.true_count)
        self._rows += len(batch)
        if table.is_dressed and self._rows > MOST_DRESSED_ROWS:
            raise MilkrunError(
                f'the rows leave no room on the sheet "{table.title}" for its title, figures and charts; '
                f'set "split_rows" to {MOST_DRESSED_ROWS:,} or less'
            )
        super().write(batch)
