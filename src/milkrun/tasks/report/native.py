"""`native: true`: the warehouse writes a CSV report to its stage itself."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from milkrun.config.model.report import Report
from milkrun.core.errors import MilkrunError
from milkrun.core.sqltext import ExactName
from milkrun.stages.base import Stage, StageFile
from milkrun.state.reports import ReportFile, StoredReport, Version
from milkrun.tasks.check.guard import read_checked
from milkrun.tasks.context import TaskContext
from milkrun.tasks.report.publish import FilePaths, Publisher
from milkrun.tasks.report.view import View
from milkrun.tasks.report.writers.base import EVERYBODY, BuiltSheet, Cut, Format, Part
from milkrun.tasks.report.writers.csv import FORMULA_START, HARMLESS
from milkrun.warehouses.bulk import Bulk, bulk_of
from milkrun.warehouses.dialect import Dialect
from milkrun.warehouses.types import Column


def as_text(dialect: Dialect, column: Column, *, escape_formulas: bool) -> str:
    text = dialect.text(dialect.name(column.name), column.type)
    if not escape_formulas or column.type.kind not in ("text", "other"):
        return text
    is_formula = f"{dialect.matches(text, FORMULA_START)} AND NOT ({dialect.matches(text, f'^{HARMLESS}$')})"
    return f"CASE WHEN {is_formula} THEN CHR(39) || {text} ELSE {text} END"


def as_texts(dialect: Dialect, query: str, columns: list[Column], *, escape_formulas: bool) -> str:
    """The query's values as a CSV file shows them, in columns called c0, c1 and so on."""
    texts = (as_text(dialect, column, escape_formulas=escape_formulas) for column in columns)
    return f"SELECT {', '.join(f'{text} AS c{at}' for at, text in enumerate(texts))} FROM ({query}\n) AS q"


class Snapshot(NamedTuple):
    """The query's rows in a scratch table, so that the count, the digest and the file are of the same rows."""

    bulk: Bulk
    table: str
    sheet: BuiltSheet
    query: str


@contextmanager
def snapshot(context: TaskContext, report: Report) -> Iterator[Snapshot]:
    (spec,) = report.all_sheets.values()
    with context.warehouse() as warehouse, ExitStack() as tables:
        bulk, dialect, query = bulk_of(warehouse), warehouse.dialect, context.query(spec.query, warehouse)
        columns = _fit_for_a_header(warehouse.columns_of(query))
        texts = as_texts(dialect, query, columns, escape_formulas=report.csv.escape_formulas)
        table = dialect.table(read_checked(context, warehouse, lambda: tables.enter_context(bulk.scratch(texts))))
        row_hash = dialect.row_hash([f"c{at}" for at in range(len(columns))])
        rows, hashes = warehouse.fetch(f"SELECT count(*), sum({row_hash}) FROM {table}").rows[0]
        cut = Cut([Part(Path(), int(rows))], int(hashes or 0))
        yield Snapshot(bulk, table, BuiltSheet("", View(spec, columns), {EVERYBODY: cut}, cut), query)


class NativePublisher(Publisher):
    def __init__(self, context: TaskContext, report: Report, layout: FilePaths, form: Format, rows: Snapshot) -> None:
        super().__init__(context, report, layout, form, [rows.sheet], Path())
        self._snapshot = rows
        # By the first file of an export, the path that the warehouse is given for it.
        self._targets: dict[str, str] = {}

    def _files(self, burst_key: str, label: int) -> list[ReportFile]:
        path = self._layout.path(burst_key, label, "", None)
        self._targets[first := self._snapshot.bulk.first_part(path)] = path
        return [ReportFile(self._report.stage, first, None, 0)]

    def _write(self, stored: StoredReport, made: list[Version], passwords: Mapping[str, str | None]) -> None:
        for version in made:
            (first,) = version.files
            parts = self._export(self._targets[first.path])
            # The engine does not say how it spread the rows over several files.
            rows = None if parts[1:] else version.rows
            version.files = [ReportFile(first.stage, part.path, rows, part.size) for part in parts]
            for file in version.files if first.sent_as else ():
                file.sent_as = re.sub(rf"(.*)_v{version.number}", r"\1", file.name)
            self._claim(stored, [version])

    def _export(self, path: str) -> list[StageFile]:
        bulk, table, sheet, _ = self._snapshot
        query = _titled(bulk.warehouse.dialect, table, sheet)
        self._clear(bulk, path)
        try:
            bulk.export(query, self._stage.location(path), self._report.csv.delimiter, header=sheet.empty.rows > 0)
        except MilkrunError:
            with suppress(MilkrunError):  # The first fault is the one to tell of, and a rerun clears again.
                self._clear(bulk, path)
            raise
        if not (parts := self._parts(bulk, path)):
            raise MilkrunError(f"the warehouse wrote no file at {self._stage.location(path)}")
        return parts

    @property
    def _unstopped(self) -> Stage:
        """The parts of a cancelled export must go too."""
        return self._context.resources.stage(self._report.stage)

    def _parts(self, bulk: Bulk, path: str) -> list[StageFile]:
        return sorted(
            file for file in self._unstopped.files(path.removesuffix(".csv")) if bulk.is_part(file.path, path)
        )

    def _clear(self, bulk: Bulk, path: str) -> None:
        """An export overwrites only the parts that it writes again."""
        for part in self._parts(bulk, path):
            self._unstopped.delete(part.path)


def _titled(dialect: Dialect, table: str, sheet: BuiltSheet) -> str:
    """With no rows an engine may write no file, so the header is then exported as a row."""
    names = [column.name for column in sheet.columns]
    if not sheet.empty.rows:
        return "SELECT " + ", ".join(f"{dialect.literal(name)} AS c{at}" for at, name in enumerate(names))
    return (
        f"SELECT {', '.join(f'c{at} AS {dialect.name(ExactName(name))}' for at, name in enumerate(names))} FROM {table}"
    )


def _fit_for_a_header(columns: list[Column]) -> list[Column]:
    """The engine writes the header, and escapes nothing in it."""
    names = [column.name.lower() for column in columns]
    for name in names:
        if names.count(name) > 1 or not re.fullmatch(r"\w[\w ]*", name):
            raise MilkrunError(
                f'a native report cannot have the header "{name}"; give each column a name of its own, '
                "of letters, digits, spaces and _"
            )
    return columns
