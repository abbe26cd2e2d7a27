"""XLSX. The rows are streamed to scratch files as XML, and then zipped together with all that surrounds them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from milkrun.config.model.report import XLSX_COLUMNS, Report
from milkrun.config.model.sheets import Brand, PrintSetup
from milkrun.core.errors import MilkrunError
from milkrun.delivery.render.brand import Look, look_of
from milkrun.tasks.report.view import View, readable
from milkrun.tasks.report.writers.base import BuiltSheet, Format, PlannedFile, Setting, SheetWriter
from milkrun.tasks.report.writers.workbook.design import BookDesign
from milkrun.tasks.report.writers.workbook.package import write_book
from milkrun.tasks.report.writers.workbook.points import PointSheet
from milkrun.tasks.report.writers.workbook.sheet import SheetHeading, Worksheet
from milkrun.tasks.report.writers.workbook.styles import StyleTable
from milkrun.tasks.report.writers.workbook.table import RowFile, SheetTable
from milkrun.warehouses.base import LocalRows


class XlsxFormat(Format):
    default_split_rows = 500_000

    def __init__(self, report: Report, setting: Setting) -> None:
        super().__init__(report, setting)
        # The sheets whose header is not in the first row.
        self._headed = {
            name for name, sheet in report.all_sheets.items() if report.title is not None or sheet.kpis or sheet.charts
        }
        # A plain export may be read by a program, so a project's brand leaves it alone.
        self._is_styled = report.is_designed or bool(self._headed)
        brand = setting.brand if self._headed else Brand(color=setting.brand.color, footer=setting.brand.footer)
        self._look = look_of(brand, setting.root) if self._is_styled else Look()
        self._setup = report.print if self._is_styled or report.print != PrintSetup() else None
        # Arial, or a font of the same widths, is on every system, so that a designed sheet looks the same.
        self._styles = StyleTable("Arial", 10) if self._is_styled else StyleTable("Calibri", 11)
        self._tables: dict[str, SheetTable] = {}

    def writer(self, name: str, view: View, rows: LocalRows) -> SheetWriter:
        if (columns := len(rows.columns)) > XLSX_COLUMNS:
            raise MilkrunError(f"the query has {columns:,} columns, and a sheet holds {XLSX_COLUMNS:,}; use CSV")
        is_dressed = self._is_styled or bool(view.spec.totals)
        table = SheetTable(name or "Report", view, self._styles, is_styled=self._is_styled, is_dressed=is_dressed)
        self._tables[name] = table
        return SheetWriter(table.selected(), partial(RowFile, table))

    def form(self) -> list[object]:
        look = self._look
        return [[look.name, look.logo and look.logo.sha256, look.accent, look.footer]] if look != Look() else []

    def files(self, sheets: Sequence[BuiltSheet], key: str) -> list[PlannedFile]:
        """The second workbook holds the second part of each sheet that has one."""
        files = []
        for at in range(max(len(sheet.cut_for(key).parts) for sheet in sheets)):
            own = [sheet for sheet in sheets if at < len(sheet.cut_for(key).parts)]
            rows = sum(sheet.cut_for(key).parts[at].rows for sheet in own)
            files.append(PlannedFile("", at + 1, rows, partial(self._workbook, own, key, at)))
        return files

    def _workbook(self, sheets: list[BuiltSheet], key: str, at: int, path: Path, password: str | None) -> Path:
        # A copy, since the styles that one recipient's figures need are no business of the next.
        styles = self._styles.copy()
        design = BookDesign(self._look, self._setup, styles, PointSheet(self._tables, styles))
        worksheets = [
            Worksheet(design, self._tables[sheet.name], sheet, key, at, self._heading(sheet, key, at))
            for sheet in sheets
        ]
        return write_book(worksheets, design, path, password)

    def _heading(self, sheet: BuiltSheet, key: str, at: int) -> SheetHeading | None:
        if sheet.name not in self._headed:
            return None
        cover, look, parts = self.setting.cover(key), self._look, len(sheet.cut_for(key).parts)
        title = cover.title or sheet.name or readable(cover.name)
        notes = [
            None if look.logo else look.name,
            sheet.name if sheet.name != title else None,
            cover.period,
            f"Part {at + 1:,} of {parts:,}" if parts > 1 else None,
        ]
        return SheetHeading(title, "  ·  ".join(filter(None, notes)))
