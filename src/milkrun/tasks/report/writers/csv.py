"""CSV."""

from collections.abc import Iterable

from milkrun.tasks.report.view import View
from milkrun.tasks.report.writers.base import Format, LineFile, SheetWriter
from milkrun.warehouses.base import LocalRows
from milkrun.warehouses.duckdb.dialect import DUCKDB
from milkrun.warehouses.types import ColumnType

FORMULA_START = r"^[=+\-@＝＋－＠\t\r\n]"
# Signed numbers and phone numbers, which a spreadsheet cannot run.
HARMLESS = r"[+-][0-9 ().,/-]*([eE][+-]?[0-9]+)?%?"
_TEXT = ColumnType("text")


class CsvFormat(Format):
    def writer(self, name: str, view: View, rows: LocalRows) -> SheetWriter:
        columns = rows.columns
        titles = rows.engine.value("SELECT " + self._line((DUCKDB.literal(column.name), _TEXT) for column in columns))
        header = titles.encode("utf-8-sig" if self._report.csv.bom else "utf-8")
        line = self._line((f"c{at}", column.type) for at, column in enumerate(columns))
        return SheetWriter([line], lambda path, _: LineFile(path, header))

    def form(self) -> list[object]:
        options = self._report.csv
        return [options.delimiter, options.null_text, bool(options.bom), options.escape_formulas]

    def _line(self, values: Iterable[tuple[str, ColumnType]]) -> str:
        separator = f", {DUCKDB.literal(self._report.csv.delimiter)}, "
        return f"concat({separator.join(self._field(*value) for value in values)}, chr(10))"

    def _field(self, expression: str, column_type: ColumnType) -> str:
        options, text = self._report.csv, DUCKDB.text(expression, column_type)
        is_free_text = column_type.kind in ("text", "other")
        if (
            is_free_text
            or column_type.kind in ("nested", "binary")
            or options.delimiter not in ",;|\t"
            or options.null_text
        ):
            text = self._quoted_if_needed(text, may_be_formula=is_free_text and options.escape_formulas)
        return f"coalesce({text}, {DUCKDB.literal(options.null_text)})" if options.null_text else text

    def _quoted_if_needed(self, text: str, *, may_be_formula: bool) -> str:
        options = self._report.csv
        doubled = f"""replace({text}, '"', '""') || '"'"""
        # Four searches take half the time of one regular expression.
        reasons = [f"contains({text}, {DUCKDB.literal(sign)})" for sign in (options.delimiter, '"', "\n", "\r")]
        reasons += [f"{text} = {DUCKDB.literal(value)}" for value in {"", options.null_text}]
        formula = f"""WHEN {_is_formula(text)} THEN '"''' || {doubled} """ if may_be_formula else ""
        return f"""CASE {formula}WHEN {" OR ".join(reasons)} THEN '"' || {doubled} ELSE {text} END"""


def _is_formula(text: str) -> str:
    # The comparisons spare nearly every value the regular expressions.
    return (
        f"CASE WHEN {text} >= 'A' AND {text} < '＋' OR {text} >= '0' AND {text} < '=' THEN FALSE "
        f"ELSE regexp_matches({text}, '{FORMULA_START}') AND NOT regexp_full_match({text}, '{HARMLESS}') END"
    )
