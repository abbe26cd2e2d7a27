"""The format xlsx with a `template`."""

import re
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.config.model.report import Report
from milkrun.config.project_files import read_project_file
from milkrun.core.errors import suggest
from milkrun.state.excerpts import Figure
from milkrun.tasks.report.view import View
from milkrun.tasks.report.writers.base import BuiltSheet, Format, Part, PlannedFile, Setting, SheetWriter
from milkrun.tasks.report.writers.template.blank import BlankWorkbook
from milkrun.tasks.report.writers.template.columns import Placement, place
from milkrun.tasks.report.writers.template.holes import Filling
from milkrun.tasks.report.writers.template.opening import naming, open_template
from milkrun.tasks.report.writers.template.package import LARGEST_TEMPLATE, Unfillable
from milkrun.tasks.report.writers.template.regions import find_region
from milkrun.tasks.report.writers.template.unfilled import require_no_unfilled_names, require_no_unfilled_rows
from milkrun.tasks.report.writers.template.values import content_of, named_cells
from milkrun.tasks.report.writers.xlsx_cells import DIGITS, LONGEST_TEXT, cell_content, text_length, too_long
from milkrun.tasks.report.writers.xlsx_zip import write_workbook
from milkrun.warehouses.base import LocalRows
from milkrun.warehouses.duckdb.dialect import DUCKDB
from milkrun.warehouses.types import Column, ColumnType

# Between the two days that Excel can count from.
_DAYS_TO_1904 = 1462


class _CellFile:
    """Keeps the cells of each column apart, since their row and their style are not known yet."""

    def __init__(self, placement: Placement, texts: Sequence[Column], path: Path, rows_before: int) -> None:
        self._placement, self._texts, self._rows = placement, texts, rows_before
        self._schema = pa.schema([(str(column), pa.string()) for column in placement.sources])
        self._file = pa.OSFile(str(path), "wb")
        self._writer = pa.ipc.new_stream(self._file, self._schema)

    def write(self, batch: pa.RecordBatch) -> None:
        columns, width = batch.columns, len(self._schema)
        for column, lengths in zip(self._texts, columns[width:], strict=False):
            if (longest := pc.max(lengths).as_py() or 0) > LONGEST_TEXT:
                row = self._rows + pc.index(lengths, longest).as_py() + 1
                raise too_long(row, column.name, self._placement.region.sheet.name, longest)
        self._rows += len(batch)
        self._writer.write_batch(pa.RecordBatch.from_arrays(columns[:width], schema=self._schema))

    def close(self) -> None:
        if not self._file.closed:
            self._writer.close()
            self._file.close()


class TemplateFormat(Format):
    def __init__(self, report: Report, setting: Setting) -> None:
        super().__init__(report, setting)
        self._name, self._book = open_template(report, setting.root)
        self._placements: dict[str, Placement] = {}
        self._blank: BlankWorkbook | None = None
        self._lock = threading.Lock()

    def writer(self, name: str, view: View, rows: LocalRows) -> SheetWriter:
        burst_key = self._report.burst.by if self._report.burst else None
        with naming(self._name):
            region = find_region(self._book, name, [*view.labels, *(column.name for column in view.columns)])
            assert region is not None
            placement = self._placements[name] = place(self._book, region, view.columns, view.labels, burst_key)
        sources = placement.sources.values()
        texts = [(at, column) for at, column in sources if column.type.kind in ("text", "nested", "binary", "other")]
        selected = [self._cell(f"c{at}", column.type) for at, column in sources]
        selected += (text_length(f"c{at}", column.type) for at, column in texts)
        return SheetWriter(selected, partial(_CellFile, placement, [column for _, column in texts]))

    def _cell(self, value: str, column_type: ColumnType) -> str:
        content = cell_content(value, column_type)
        if column_type.kind == "decimal" and column_type.scale and not 0 < column_type.precision <= DIGITS:
            # As text it would keep all its digits, but drop out of the template's sums.
            number = f"concat('><v>', {DUCKDB.text(value, column_type)}, '</v></c>')"
            return f"CASE WHEN {value} IS NULL THEN '/>' ELSE {number} END"
        if self._book.counts_from_1904 and column_type.kind in ("date", "timestamp", "timestamptz"):
            local = value if column_type.kind == "date" else f"CAST({value} AS TIMESTAMP)"
            days = _DAYS_TO_1904 if column_type.kind == "date" else f"INTERVAL {_DAYS_TO_1904} DAY"
            shifted = cell_content(f"({local} - {days})", column_type)
            as_text = cell_content(DUCKDB.text(value, column_type), ColumnType("text"))
            fits = f"{local} BETWEEN TIMESTAMP '1904-03-02' AND TIMESTAMP '9999-12-31 23:59:59'"
            return f"CASE WHEN {fits} THEN {shifted} ELSE {as_text} END"
        return content

    def form(self) -> list[object]:
        return [self._book.package.digest]

    def files(self, sheets: Sequence[BuiltSheet], key: str) -> list[PlannedFile]:
        cuts = {sheet.name: sheet.cut_for(key) for sheet in sheets}
        with naming(self._name):
            figures = self._figures(key)
            blank = self._prepared(sheets, key)
            counts = {name: cut.rows for name, cut in cuts.items()}
            blank.require_room(counts)
            if any(len(cut.parts) > 1 for cut in cuts.values()):
                raise Unfillable("its totals would be wrong for a part of the rows; write the other format on its own")
            values = {each.name: content_of(each, counts_from_1904=self._book.counts_from_1904) for each in figures}
        make = partial(_workbook, blank, Filling(counts, values), {name: cut.parts[0] for name, cut in cuts.items()})
        return [PlannedFile("", 1, sum(counts.values()), make, self._report.endings[0])]

    def _figures(self, key: str) -> list[Figure]:
        """Those that have a cell. The title goes into one named `title`, unless a value does."""
        cover = self.setting.cover(key)
        figures = {"title": Figure("title", "", cover.title, "text")} if cover.title is not None else {}
        figures |= {each.name.lower(): each for each in cover.values}
        return [each for each in figures.values() if named_cells(self._book, each.name)]

    def _prepared(self, sheets: Sequence[BuiltSheet], key: str) -> BlankWorkbook:
        with self._lock:
            if self._blank is None:
                self._require_used(self.setting.cover(key).values, sheets)
                placements = list(self._placements.values())
                figures = self._figures(key)
                regions = [each.region for each in placements]
                if self._report.burst:
                    for sheet in self._book.sheets.values():
                        require_no_unfilled_rows(self._book, sheet, regions)
                require_no_unfilled_names(self._book, regions, figures, is_burst=bool(self._report.burst))
                self._blank = BlankWorkbook(self._book, placements, figures, self._report)
            return self._blank

    def _require_used(self, values: Sequence[Figure], sheets: Sequence[BuiltSheet]) -> None:
        """A value that shows nowhere is most likely misspelled, and its cell would keep the sample."""
        report = self._report
        texts = " ".join(str(text) for text in (report.title, *report.send))
        shown = {name.lower() for name in re.findall(r"""\bvalues(?:\.|\[\\?["'])(\w+)""", texts)}
        if layout := report.template_for("pdf"):
            source = read_project_file(self.setting.root, layout, LARGEST_TEMPLATE).decode(errors="replace")
            shown.update(re.findall(r"\w+", source.lower()))
        shown.update(name.lower() for sheet in sheets for name in sheet.spec.kpis)
        shown.add(report.burst.by.lower() if report.burst else "")
        for figure in values:
            if figure.name.lower() not in shown and not named_cells(self._book, figure.name):
                raise Unfillable(
                    f'it has no cell named "{figure.name}" for that column of "values"; name one, or drop the '
                    f"column. For a name that it has, {suggest(figure.name, self._book.own_names)}"
                )


def _workbook(blank: BlankWorkbook, filling: Filling, parts: dict[str, Part], path: Path, password: str | None) -> Path:
    paths = {name: part.path for name, part in parts.items()}
    return write_workbook(path, blank.fixed, blank.parts(filling, paths), password)
