"""Opens a report's formats. Several are written in one pass over the rows, so that all hold the same."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
from msgspec.structs import replace

from milkrun.config.model.report import Report
from milkrun.core.kinds import FORMATS
from milkrun.tasks.report.view import View
from milkrun.tasks.report.writers.base import EVERYBODY, BuiltSheet, Format, Part, PlannedFile, Setting, SheetWriter
from milkrun.warehouses.base import LocalRows


def format_for(report: Report, setting: Setting) -> Format:
    if len(report.format) > 1:
        return SeveralFormats(report, setting)
    if report.format == ["xlsx"] and report.template_for("xlsx"):
        from milkrun.tasks.report.writers.template.format import TemplateFormat

        return TemplateFormat(report, setting)
    found: Format = FORMATS.get(report.format[0]).open(report, setting)
    return found


class SeveralFormats(Format):
    def __init__(self, report: Report, setting: Setting) -> None:
        super().__init__(report, setting)
        self._formats = {name: format_for(replace(report, format=[name]), setting) for name in report.format}
        self.default_split_rows = min(
            filter(None, (it.default_split_rows for it in self._formats.values())), default=None
        )

    def writer(self, name: str, view: View, rows: LocalRows) -> SheetWriter:
        writers = {ending: each.writer(name, view, rows) for ending, each in self._formats.items()}
        return SheetWriter([sql for each in writers.values() for sql in each.selected], partial(_Parts, writers))

    def form(self) -> list[object]:
        return [each.form() for each in self._formats.values()]

    def form_for(self, key: str) -> list[object]:
        return [each.form_for(key) for each in self._formats.values()]

    def close(self) -> None:
        for each in self._formats.values():
            each.close()

    def files(self, sheets: Sequence[BuiltSheet], key: str) -> list[PlannedFile]:
        return [
            file._replace(ending=file.ending or ending)
            for ending, each in self._formats.items()
            for file in each.files(list(_as_written_by(ending, sheets, key)), key)
        ]


def _as_written_by(ending: str, sheets: Sequence[BuiltSheet], key: str) -> Iterator[BuiltSheet]:
    for sheet in sheets:
        cut, own_key = sheet.cut_for(key), EVERYBODY if sheet.spec.shared else key
        own = replace(cut, parts=[Part(_path_of(ending, part.path), part.rows) for part in cut.parts])
        yield sheet._replace(cuts={own_key: own}) if own_key in sheet.cuts else sheet._replace(cuts={}, empty=own)


def _path_of(ending: str, path: Path) -> Path:
    return path.with_name(f"{path.name}-{ending}")


class _Parts:
    """Hands each format the columns that it selected."""

    def __init__(self, writers: dict[str, SheetWriter], path: Path, rows_before: int) -> None:
        self._files = [each.open(_path_of(ending, path), rows_before) for ending, each in writers.items()]
        self._starts = [0, *accumulate(len(each.selected) for each in writers.values())]

    def write(self, batch: pa.RecordBatch) -> None:
        for at, file in enumerate(self._files):
            file.write(batch.select(range(self._starts[at], self._starts[at + 1])))

    def close(self) -> None:
        for file in self._files:
            file.close()
