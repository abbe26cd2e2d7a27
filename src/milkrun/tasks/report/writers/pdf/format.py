"""PDF. The rows are kept in text form, and each file is set when it is asked for."""

import io
import secrets
import unicodedata
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from milkrun.config.model.report import Report
from milkrun.config.pdf_layouts import LayoutFiles
from milkrun.core.errors import MilkrunError
from milkrun.core.extras import import_extra
from milkrun.delivery.render.brand import look_of
from milkrun.tasks.report.view import View
from milkrun.tasks.report.writers.base import BuiltSheet, Format, LineFile, PlannedFile, Setting, SheetWriter
from milkrun.tasks.report.writers.pdf.document import Documents, FileOf, row_of
from milkrun.tasks.report.writers.pdf.typesetter import Typesetter
from milkrun.warehouses.base import LocalRows
from milkrun.warehouses.duckdb.dialect import DUCKDB

# Of one file. Typst holds all its pages in memory.
MOST_ROWS, MOST_VALUES, MOST_BYTES = 20_000, 200_000, 10_000_000


def _check_size(what: str, rows: int, values: int, size: int) -> None:
    for amount, most, unit in ((rows, MOST_ROWS, "rows"), (values, MOST_VALUES, "values"), (size, MOST_BYTES, "bytes")):
        if amount > most:
            raise MilkrunError(
                f"{what} would put over {most:,} {unit} in one PDF file, which is the most that it takes; "
                'sum the rows up, cut them into several files with "split_rows", or use "format: xlsx"'
            )


class _RowFile(LineFile):
    """It refuses too many rows as they come, before the query has ended."""

    def __init__(self, view: View, path: Path, rows_before: int) -> None:
        super().__init__(path)
        self._view, self._rows = view, 0

    def write(self, batch: pa.RecordBatch) -> None:
        super().write(batch)
        self._rows += len(batch)
        _check_size(self._view.where, self._rows, self._rows * len(self._view.columns), self._file.tell())


class PdfFormat(Format):
    def __init__(self, report: Report, setting: Setting) -> None:
        super().__init__(report, setting)
        if report.password is not None:
            for module in ("pypdf", "cryptography"):
                import_extra(module, "pdf", "a PDF file with a password")
        layout = report.template_for("pdf")
        self._sources = LayoutFiles(setting.root, layout) if layout else None
        look = look_of(setting.brand, setting.root)
        self._form: list[object] = [look.name, look.accent, look.footer, look.logo and look.logo.sha256]
        self._form += [self._sources.digest()] if self._sources else []
        self._documents = Documents(look, report.print, is_users=bool(layout))
        self._typesetter = Typesetter(setting.root, self._sources, self._documents.pictures, setting.stop)

    def writer(self, name: str, view: View, rows: LocalRows) -> SheetWriter:
        """A line of JSON for each row: its texts and then, if any can have one, their colours."""
        items = [DUCKDB.text(f"c{at}", column.type) for at, column in enumerate(view.columns)]
        if view.rules:
            fills = ", ".join(DUCKDB.literal(rule.fill) for rule in view.rules)
            rules = map(view.rule_at, range(len(view.columns)))
            items += [f"[{fills}][1 + {rule}]" if rule else "NULL" for rule in rules]
        return SheetWriter([f"concat(json_array({', '.join(items)}), chr(10))"], partial(_RowFile, view))

    def form(self) -> list[object]:
        return self._form

    def form_for(self, key: str) -> list[object]:
        return [row_of(self.setting.cover(key))] if self._sources else []

    def files(self, sheets: Sequence[BuiltSheet], key: str) -> list[PlannedFile]:
        """The second file holds the second part of each sheet that has one."""
        cuts = [(len(sheet.columns), sheet.cut_for(key).parts) for sheet in sheets]
        number, planned = max(len(parts) for _, parts in cuts), []
        for at in range(number):
            own = [(width, parts[at]) for width, parts in cuts if at < len(parts)]
            rows = sum(part.rows for _, part in own)
            if len(own) > 1:
                values = sum(width * part.rows for width, part in own)
                _check_size("the sheets together", rows, values, sum(part.path.stat().st_size for _, part in own))
            planned.append(PlannedFile("", at + 1, rows, partial(self._make, sheets, FileOf(key, at + 1, number))))
        return planned

    def close(self) -> None:
        self._typesetter.close()

    def _make(self, sheets: Sequence[BuiltSheet], file: FileOf, path: Path, password: str | None) -> Path:
        try:
            inputs = self._documents.inputs(sheets, self.setting.cover(file.key), file)
            pdf = self._typesetter.pdf(inputs, path)
        except MilkrunError as error:
            if type(error) is not MilkrunError or not self._report.burst:
                raise
            raise MilkrunError(f'for the {self._report.burst.by} "{file.key}": {error}') from None
        path.write_bytes(_encrypted(pdf, password) if password else pdf)
        return path


def _encrypted(pdf: bytes, password: str) -> bytes:
    from pypdf import PdfWriter

    # Some readers change such characters before they try a password, and others do not.
    if not (password.isprintable() and unicodedata.is_normalized("NFKC", password)):
        raise MilkrunError(
            "the password has a control character, or one such as ½ that not every PDF reader takes; choose another"
        )
    writer = PdfWriter(clone_from=io.BytesIO(pdf))
    # AES-256 came after PDF 1.7.
    writer.pdf_header = "%PDF-2.0"
    # Given text, pypdf may log a character of it.
    writer.encrypt(password.encode(), secrets.token_hex(32), algorithm="AES-256")  # type: ignore[arg-type]
    writer.write(content := io.BytesIO())
    return content.getvalue()
