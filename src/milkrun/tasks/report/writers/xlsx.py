"""XLSX. The rows are streamed to scratch files as XML, and then zipped into a frame that holds all the rest."""

import re
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.config.model.report import XLSX_COLUMNS, Report
from milkrun.config.model.sheets import Sheet
from milkrun.core.errors import MilkrunError
from milkrun.tasks.report.view import View
from milkrun.tasks.report.writers.base import BuiltSheet, Format, LineFile, Part, PlannedFile, Setting, SheetWriter
from milkrun.tasks.report.writers.xlsx_cells import LONGEST_TEXT, cell, default_format, text_length, too_long
from milkrun.tasks.report.writers.xlsx_frame import Frame, FrameSheet
from milkrun.tasks.report.writers.xlsx_zip import ZipPart, around, write_workbook
from milkrun.warehouses.base import LocalRows
from milkrun.warehouses.types import Column

_WIDEST_COLUMN = 60
_FIXED_WIDTHS = {"boolean": 6, "date": 10, "time": 8, "timestamp": 19, "timestamptz": 19}


class _Sizes:
    """The largest value of each column so far: a number's magnitude, or a text's length."""

    def __init__(self, title: str, spec: Sheet, columns: list[Column]) -> None:
        self.title, self.spec, self.columns = title, spec, columns
        self.formats = [spec.formats.get(column.name) or default_format(column.type) for column in columns]
        self.measured = [at for at, column in enumerate(columns) if column.type.kind not in _FIXED_WIDTHS]
        self.largest = dict.fromkeys(self.measured, 0.0)

    def measure(self, at: int) -> str:
        column_type = self.columns[at].type
        if column_type.is_number:
            return f"abs(CAST(c{at} AS DOUBLE))"
        return text_length(f"c{at}", column_type)

    def frame_sheet(self) -> FrameSheet:
        widths = [
            min(max(len(column.name) + 4, self._width(at) + 3), _WIDEST_COLUMN)
            for at, column in enumerate(self.columns)
        ]
        return FrameSheet(
            self.title,
            [column.name for column in self.columns],
            self.formats,
            widths,
            next(iter(self.spec.charts), None),
        )

    def _width(self, at: int) -> float:
        """Too narrow a column shows a number as ####."""
        column_type, number_format = self.columns[at].type, (self.formats[at] or "").partition(";")[0]
        if column_type.is_number:
            whole = len(f"{min(self.largest[at], 1e38):,.0f}")
            return (
                whole
                + 1
                + (
                    len(re.sub(r"^[#,0]+", "", number_format)) + 2 * number_format.count("%")
                    if number_format != "General"
                    else 8
                )
            )
        named_parts = 6 * len(re.findall("mmmm|dddd", number_format))
        return max(
            self.largest.get(at, 0) * 1.1, _FIXED_WIDTHS.get(column_type.kind, 0), len(number_format) + named_parts
        )


class _RowFile(LineFile):
    def __init__(self, sizes: _Sizes, path: Path, rows_before: int) -> None:
        super().__init__(path)
        self._sizes = sizes
        self._rows = rows_before

    def write(self, batch: pa.RecordBatch) -> None:
        sizes = self._sizes
        for at, measures in zip(sizes.measured, batch.columns[1:], strict=False):
            largest = pc.max(measures).as_py() or 0
            if largest > LONGEST_TEXT and not sizes.columns[at].type.is_number:
                row = self._rows + pc.index(measures, largest).as_py() + 1
                raise too_long(row, sizes.columns[at].name, sizes.title, largest)
            sizes.largest[at] = max(sizes.largest[at], largest)
        self._rows += len(batch)
        super().write(batch)


class XlsxFormat(Format):
    default_split_rows = 500_000

    def __init__(self, report: Report, setting: Setting) -> None:
        super().__init__(report, setting)
        self._sizes: dict[str, _Sizes] = {}
        self._number_formats: list[str] = []
        self._frames: dict[tuple[str, ...], Frame] = {}
        self._lock = threading.Lock()

    def writer(self, name: str, view: View, rows: LocalRows) -> SheetWriter:
        columns = rows.columns
        if len(columns) > XLSX_COLUMNS:
            raise MilkrunError(f"the query has {len(columns):,} columns, and a sheet holds {XLSX_COLUMNS:,}; use CSV")
        sizes = self._sizes[name] = _Sizes(name or "Report", view.spec, columns)
        cells = (cell(f"c{at}", column.type, self._style(sizes.formats[at])) for at, column in enumerate(columns))
        row = f"concat('<row>', {', '.join(cells)}, '</row>')"
        return SheetWriter([row, *map(sizes.measure, sizes.measured)], partial(_RowFile, sizes))

    def files(self, sheets: Sequence[BuiltSheet], key: str) -> list[PlannedFile]:
        """The second workbook holds the second part of each sheet that has one."""
        parts = {sheet.name: sheet.cut_for(key).parts for sheet in sheets}
        books = (
            {name: own[number] for name, own in parts.items() if number < len(own)}
            for number in range(max(map(len, parts.values())))
        )
        return [
            PlannedFile("", number, sum(part.rows for part in book.values()), partial(self._workbook, book))
            for number, book in enumerate(books, 1)
        ]

    def _style(self, number_format: str | None) -> int:
        if number_format is None:
            return 0
        if number_format not in self._number_formats:
            self._number_formats.append(number_format)
        return self._number_formats.index(number_format) + 1

    def _frame(self, names: tuple[str, ...]) -> Frame:
        with self._lock:
            if names not in self._frames:
                self._frames[names] = Frame([self._sizes[name].frame_sheet() for name in names], self._number_formats)
            return self._frames[names]

    def _workbook(self, book: dict[str, Part], path: Path, password: str | None) -> Path:
        parts, frame = list(book.values()), self._frame(tuple(book))
        zipped: list[ZipPart] = [
            (name, [head], 0)
            if at is None
            else (name, around(head, parts[at].path, tail), parts[at].path.stat().st_size)
            for name, head, at, tail in frame.filled([part.rows for part in parts])
        ]
        return write_workbook(path, frame.fixed, zipped, password)
