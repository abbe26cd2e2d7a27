"""Reads one sheet of a workbook: .xlsx, .xlsb, .xls or .ods, whichever its contents are."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache, lru_cache, partial
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from milkrun.core.errors import MilkrunError
from milkrun.tasks.load.batches import LINE, Batch, InputFile, Piece, data_columns
from milkrun.tasks.load.readers.cell_formats import with_plain_number_formats
from milkrun.tasks.load.readers.compression import damaged, opened_zip, workbook_kind
from milkrun.tasks.load.readers.header import find_layout, with_rejected
from milkrun.tasks.load.readers.limits import LARGEST_WORKBOOK, PIECE_CELLS, require_plausible_size
from milkrun.tasks.load.readers.sheet_cells import first_rows, sheet_table
from milkrun.tasks.load.readers.sheet_choice import chosen_sheet
from milkrun.tasks.load.readers.strays import tidied
from milkrun.tasks.load.readers.workbook_trial import TrialSurvey
from milkrun.tasks.load.readers.xlsx_scan import MarkedTotal, XlsxSurvey


def read_workbook(file: BinaryIO, source: InputFile) -> Iterator[Piece]:
    with ExitStack() as stack:
        kind = source.understood["format"] = _kind(file, source)
        survey = XlsxSurvey(file, source) if kind == "xlsx" else TrialSurvey(file, kind, source)
        plain = stack.enter_context(with_plain_number_formats(file, kind, source))

        # Opening reads the texts of all sheets, so it is done once.
        @cache
        def opened() -> CalamineWorkbook:
            plain.seek(0)
            return stack.enter_context(CalamineWorkbook.from_filelike(plain))

        @lru_cache(maxsize=1)
        def sheet_named(name: str) -> CalamineSheet:
            survey.require_safe(name)
            try:
                return opened().get_sheet_by_name(name, load_merged_cells=False)
            except CalamineError as error:
                raise damaged(source.name, error) from error

        name = chosen_sheet(survey.names, survey.filled, lambda name: first_rows(sheet_named(name), source), source)
        source.understood["sheet"] = name
        sheet = sheet_named(name)
        survey.require_results(name)
        marks = survey.marked_totals(name)
    layout = find_layout(first_rows(sheet, source), source)
    table = sheet_table(sheet, layout, source)
    # Cut evenly, so that the last piece has enough rows to tell a total by.
    height = len(table) // (1 + len(table) * table.num_columns // PIECE_CELLS) + 1
    pieces = (partial(Batch, table.slice(start, height)) for start in range(0, max(len(table), 1), height))
    proofs = [mark for mark in marks if mark.is_proof]
    totals = _whole_rows_among(proofs, table, first_column=sheet.start[1] + 1 if sheet.start else 1)
    sums = [mark.line for mark in marks if not mark.is_proof]
    return with_rejected(tidied(pieces, layout, source, marked_totals=totals, marked_sums=sums), layout)


def _kind(file: BinaryIO, source: InputFile) -> str:
    size = file.seek(0, 2)
    file.seek(0)
    if file.read(2) != b"PK":
        return "xls"
    with opened_zip(file, source.name) as archive:
        decompressed = sum(member.file_size for member in archive.infolist())
        require_plausible_size(decompressed, size, source.name)
        if decompressed > LARGEST_WORKBOOK:
            raise MilkrunError(f"{source.name} unpacks to more than the limit of {LARGEST_WORKBOOK}; save it as CSV")
        if kind := workbook_kind(archive):
            return kind
    raise MilkrunError(f"{source.name} is a zip archive, but not a workbook; give it the ending .zip")


def _whole_rows_among(marks: list[MarkedTotal], table: pa.Table, first_column: int) -> list[int]:
    """Beside the totals row of one table there may be data of another."""
    if not marks:
        return []
    columns = {mark.line: mark.columns for mark in marks}
    names = data_columns(table)
    return [
        row[LINE]
        for row in table.filter(pc.is_in(table[LINE], pa.array(list(columns), pa.int64()))).to_pylist()
        if all(row[name] is None or place in columns[row[LINE]] for place, name in enumerate(names, first_column))
    ]
