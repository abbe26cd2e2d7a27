"""What a report asks of a file format.

DuckDB does the work on each value, on all cores: a format says what to select, and stores what comes back.
"""

from __future__ import annotations

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from msgspec import Struct, field

from milkrun.config.model.report import Report
from milkrun.config.model.sheets import Brand, Sheet
from milkrun.core.stop import Stop
from milkrun.core.text import plain
from milkrun.delivery.render.chart_data import ChartColumn, chart_data
from milkrun.state.excerpts import ChartData, Figure
from milkrun.tasks.report.view import View
from milkrun.warehouses.base import LocalRows
from milkrun.warehouses.types import Column

if TYPE_CHECKING:
    import pyarrow as pa

# The key of a report that is no burst, and of a shared sheet.
EVERYBODY = ""


class Part(Struct):
    """A scratch file with as many rows as one file of the report may have."""

    path: Path
    rows: int = 0


class Cut(Struct):
    """One recipient's rows of one sheet."""

    parts: list[Part]
    row_hashes: int = 0
    # In text form, for an inline sheet.
    first_rows: list[list[str | None]] = field(default_factory=list)
    first_fills: list[list[str | None]] = field(default_factory=list)
    # In text form: the first rows of the columns that charts draw.
    drawn: list[pa.RecordBatch] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)


class BuiltSheet(NamedTuple):
    name: str
    view: View
    cuts: dict[str, Cut]
    # The part of a recipient with no rows.
    empty: Cut
    # Takes a key and its number of rows. Gives the totals, one for each shown column or none at all; and the KPIs.
    figures: Callable[[str, int], tuple[list[Figure | None], list[Figure]]] = lambda *_: ([], [])

    @property
    def spec(self) -> Sheet:
        return self.view.spec

    @property
    def columns(self) -> list[Column]:
        return self.view.columns

    def cut_for(self, key: str) -> Cut:
        return self.cuts.get(EVERYBODY if self.spec.shared else key, self.empty)

    def totals_for(self, key: str) -> list[Figure | None]:
        """Of all the recipient's rows, in however many parts."""
        return self.figures(key, self.cut_for(key).rows)[0]

    def kpis_for(self, key: str) -> list[Figure]:
        return self.figures(key, self.cut_for(key).rows)[1]

    def charts_for(self, key: str) -> list[ChartData]:
        cut, view = self.cut_for(key), self.view
        columns = {
            name: ChartColumn(
                view.heading(name),
                view.column(name).type.kind,
                view.spec.formats.get(name),
                [text for batch in cut.drawn for text in batch[f"drawn_{view.position(name)}"].to_pylist()],
            )
            for name in {name for chart in view.spec.charts for name in chart.columns}
        }
        return [chart_data(chart, columns, cut.rows) for chart in view.spec.charts]


class Cover(NamedTuple):
    """What one recipient's files say besides the sheets."""

    # The report's name, and its `title` if it has one.
    name: str = ""
    title: str | None = None
    period: str = ""
    values: Sequence[Figure] = ()
    # The recipient's row in a burst, over the task's under `for_each`. It may hold an address or a password.
    row: Mapping[str, Any] = {}


class Setting(NamedTuple):
    """What a format may use besides the report's keys."""

    # The project's folder.
    root: Path = Path()
    brand: Brand = Brand()
    # Takes a burst key. It may be asked once all the sheets are built.
    cover: Callable[[str], Cover] = lambda _: Cover()
    stop: Stop = Stop()


class PartWriter(Protocol):
    def write(self, batch: pa.RecordBatch) -> None:
        """Its first columns are those that the format selected."""

    def close(self) -> None: ...


class SheetWriter(NamedTuple):
    selected: list[str]
    # Takes the part's path, and how many of the recipient's rows came before it.
    open: Callable[[Path, int], PartWriter]


class PlannedFile(NamedTuple):
    # For its name: empty where the sheets share a file, and counted from 1.
    sheet: str
    part: int
    rows: int | None
    # Takes a free scratch path and the password, and returns a finished file that may be moved.
    make: Callable[[Path, str | None], Path]
    # Of its name. Empty: the format's.
    ending: str = ""
    # For a file that has a name of its own.
    name: str = ""


class Format(ABC):
    default_split_rows: int | None = None

    def __init__(self, report: Report, setting: Setting) -> None:
        """`report` names this format alone."""
        self._report = report
        self.setting = setting
        self.options = report.options_of(report.format[0])

    @abstractmethod
    def writer(self, name: str, view: View, rows: LocalRows) -> SheetWriter:
        """`rows` lists the shown columns, under their labels. It must not be read here."""

    def form(self) -> list[object]:
        """The options that change what a recipient sees. It is part of stored digests, so keep its spelling."""
        return [plain(self.options)] if self.options else []

    def form_for(self, key: str) -> list[object]:
        """What else this recipient's files show, besides the sheets, the title and the values."""
        return []

    def close(self) -> None:  # noqa: B027
        """Called when no more files are made, also after an error."""

    def files(self, sheets: Sequence[BuiltSheet], key: str) -> list[PlannedFile]:
        """By default each part is a file as it stands."""
        return [
            PlannedFile(
                sheet.name if len(sheets) > 1 else "",
                number,
                part.rows,
                partial(_as_it_stands, part, is_shared=sheet.spec.shared or key not in sheet.cuts),
            )
            for sheet in sheets
            for number, part in enumerate(sheet.cut_for(key).parts, 1)
        ]


def _as_it_stands(part: Part, free_path: Path, password: str | None, *, is_shared: bool) -> Path:
    return shutil.copyfile(part.path, free_path) if is_shared else part.path


class LineFile:
    """Stores the first column's texts one after the other, straight from Arrow's buffer."""

    def __init__(self, path: Path, start: bytes = b"") -> None:
        self._file = path.open("wb")
        self._file.write(start)

    def write(self, batch: pa.RecordBatch) -> None:
        lines = batch.column(0)
        _, offsets, data = lines.buffers()
        ends = memoryview(offsets).cast("B").cast("i")
        self._file.write(data[ends[lines.offset] : ends[lines.offset + len(lines)]])

    def close(self) -> None:
        self._file.close()
