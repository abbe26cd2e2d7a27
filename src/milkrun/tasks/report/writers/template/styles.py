"""The template's cell styles. One is added only where a date would show as a number."""

import copy

from lxml import etree

from milkrun.tasks.report.writers.template.book import TemplateBook, TemplateSheet
from milkrun.tasks.report.writers.template.package import MAIN, child, ensure_child, every
from milkrun.tasks.report.writers.xlsx_cells import default_format
from milkrun.warehouses.types import ColumnType

_GENERAL, _TEXT, _FIRST_CUSTOM = 0, 49, 164
_MOMENTS = ("date", "time", "timestamp", "timestamptz")


class CellStyles:
    def __init__(self, book: TemplateBook) -> None:
        part = next(iter(book.package.related(book.part, "styles")), "xl/styles.xml")
        self._root = book.package.xml(part)
        self._styles = child(self._root, "cellXfs")
        self._added: dict[tuple[int, str], int] = {}

    def _code(self, style: int) -> str:
        """Empty for most of the formats that are built in."""
        number = int(self._styles[style].get("numFmtId", _GENERAL))
        for each in self._root.iterfind("{*}numFmts/{*}numFmt"):
            if int(each.get("numFmtId")) == number:
                return str(each.get("formatCode")).lower()
        return {_GENERAL: "general", _TEXT: "@"}.get(number, "")

    def is_for_text(self, style: int) -> bool:
        return self._code(style) == "@"

    def showing(self, style: int, column_type: ColumnType, sheet: TemplateSheet, column: int) -> int:
        if column_type.kind not in _MOMENTS or self._code(style) not in ("general", "@"):
            return style
        code = default_format(column_type) or ""
        _widen(sheet, column, len(code) + 2)
        if (style, code) not in self._added:
            added = copy.deepcopy(self._styles[style])
            added.attrib.update({"numFmtId": str(self._add_format(code)), "applyNumberFormat": "1"})
            self._styles.append(added)
            self._styles.set("count", str(len(self._styles)))
            self._added[style, code] = len(self._styles) - 1
        return self._added[style, code]

    def _add_format(self, code: str) -> int:
        formats = ensure_child(self._root, "numFmts", after=())
        # Conditional formats take their numbers from the same range.
        number = max([_FIRST_CUSTOM, *(int(each.get("numFmtId")) + 1 for each in every(self._root, "numFmt"))])
        etree.SubElement(formats, f"{{{MAIN}}}numFmt", numFmtId=str(number), formatCode=code)
        formats.set("count", str(len(formats)))
        return number


def _widen(sheet: TemplateSheet, column: int, width: int) -> None:
    """A date that does not fit shows as ###. One element may stand for a run of columns, which is then cut up."""
    holder = ensure_child(sheet.root, "cols", after=("sheetPr", "dimension", "sheetViews", "sheetFormatPr"))
    own = next((each for each in holder if int(each.get("min")) <= column <= int(each.get("max"))), None)
    if own is None:
        own = etree.SubElement(holder, f"{{{MAIN}}}col", min=str(column), max=str(column))
    usual = next((each.get("defaultColWidth", 0) for each in every(sheet.root, "sheetFormatPr")), 0)
    for first, last in ((int(own.get("min")), column - 1), (column + 1, int(own.get("max")))):
        if first <= last:
            etree.SubElement(holder, own.tag, {**own.attrib, "min": str(first), "max": str(last)})
    wide = max(width, float(own.get("width", usual)))
    own.attrib.update({"min": str(column), "max": str(column), "width": f"{wide:g}", "customWidth": "1"})
    holder[:] = sorted(holder, key=lambda each: int(each.get("min")))
