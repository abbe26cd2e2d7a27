"""Builds a workbook from a report's keys, and reads its figures back."""

import json

import openpyxl


def build(project, *args, code=0, **keys):
    """The files of an earlier call are replaced."""
    report = {"format": "xlsx", **{key: value for key, value in keys.items() if value is not None}}
    project.pipeline(json.dumps({"schedule": "daily", "tasks": {"r": {"report": report}}}, ensure_ascii=False))
    return project.run("--date", "2024-01-02", *args, code=code)


def built(project, pattern="*"):
    return sorted((project.root / "reports").rglob(f"{pattern}.xlsx"))


def sheet_of(book, name=None, *, formulas=False):
    workbook = openpyxl.load_workbook(book, data_only=not formulas)
    return workbook[name] if name else workbook.worksheets[0]


def row_of(sheet, first):
    """The first row that starts with this, or None."""
    return next((list(row) for row in sheet.values if row[0] == first), None)


def kpis_of(sheet):
    """A KPI is a large figure on a coloured card, below its label."""
    cards = (cell for row in sheet.iter_rows() for cell in row if cell.font.sz == 18 and cell.fill.fill_type)
    return {cell.offset(-1, 0).value: cell.value for cell in cards if cell.value is not None}
