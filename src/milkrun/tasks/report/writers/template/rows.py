"""Writes the rows of a sheet that has regions. Arrow joins the query's cells with the pattern, a batch at a time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.tasks.report.writers.template.body import Banded, QueryCell, RegionRows, RowNumber, RowPattern, RowPiece
from milkrun.tasks.report.writers.template.book import TemplateSheet
from milkrun.tasks.report.writers.template.cells import KeptCells, attributes_xml
from milkrun.tasks.report.writers.template.follow import Follower
from milkrun.tasks.report.writers.template.holes import Filling, Stencil
from milkrun.tasks.report.writers.template.layout import RowCounts
from milkrun.tasks.report.writers.template.package import Unfillable
from milkrun.tasks.report.writers.template.references import LAST_ROW, Area, letters


class _Feed:
    """One region's rows, as they are read from their scratch file."""

    def __init__(self, rows: RegionRows, top: int, count: int, batches: Iterator[pa.RecordBatch]) -> None:
        self.rows, self.top, self.count, self._batches = rows, top, count, batches
        self.bottom = top + max(count, 1) - 1
        self._batch: Any = ()

    def ready(self) -> int:
        """How many rows can be taken at once."""
        while self.count and not len(self._batch):
            self._batch = next(self._batches)
        return len(self._batch) or 1

    def take(self, row: int, size: int, filling: Filling) -> list[tuple[int, list[Any]]]:
        pattern = self.rows.blank if not self.count else self.rows.first if row == self.top else self.rows.later
        taken, self._batch = self._batch[:size], self._batch[size:]
        numbers: dict[int, Any] = {}

        def resolved(piece: RowPiece) -> Any:
            match piece:
                case QueryCell(at):
                    return taken.column(at)
                case RowNumber(plus):
                    if plus not in numbers:
                        numbers[plus] = _numbers(row + plus, size)
                    return numbers[plus]
                case Banded(odd, even):
                    places = pa.arange(row - self.top, row - self.top + size)
                    return pa.array([odd, even]).take(pc.bit_wise_and(places, 1))
                case Stencil():
                    return piece(filling)
            return piece

        return [(column, [resolved(piece) for piece in pieces]) for column, pieces in pattern]


class GrowingRows:
    def __init__(
        self, sheet: TemplateSheet, regions: Sequence[RegionRows], kept: KeptCells, follower: Follower
    ) -> None:
        self.regions = regions
        self._sheet = sheet
        layout = self._layout = follower.layouts[sheet.name.lower()]
        cells = [(row, column, cell) for row, column, cell in sheet.cells() if not layout.owner(row, column)]
        self._cells = [
            (row, column, follower.holes.stencil(kept.after_address(sheet, row, column))) for row, column, _ in cells
        ]
        # A filter may have hidden samples.
        self._attributes = {
            row: _shown(own) if any(row in each.region.samples for each in regions) else own
            for row, own in sheet.row_attributes.items()
        }
        # The lowest cell of each column, and the lowest that is not blank.
        self._lowest = {column: row for row, column, _ in sorted(cells, key=lambda each: each[0])}
        self._lowest_used = {at: row for row, at, cell in sorted(cells, key=lambda each: each[0]) if not cell.is_blank}

    def _last_row(self, counts: RowCounts, lowest: Mapping[int, int]) -> int:
        layout, regions = self._layout, [each.region for each in self.regions]
        ends = (layout.row(it.body.top, it.body.left, counts) + max(counts[it.key], 1) - 1 for it in regions)
        return max([*ends, *(layout.row(row, column, counts) for column, row in lowest.items())])

    def require_room(self, counts: RowCounts) -> None:
        if (last := self._last_row(counts, self._lowest_used)) > LAST_ROW:
            region = max((each.region for each in self.regions), key=lambda it: counts[it.key])
            raise Unfillable(
                f'with {counts[region.key]:,} rows in {region.title}, the sheet "{self._sheet.name}" would reach row '
                f"{last:,}, and Excel has {LAST_ROW:,}; select fewer rows, or use CSV"
            )

    def dimension(self, filling: Filling) -> Area:
        """Some readers stop where the sheet says that it ends."""
        runs: RowPattern = [run for each in self.regions for run in each.blank]
        right = max([*self._lowest, *(each.region.body.right for each in self.regions), *(run[0] for run in runs)])
        return Area(1, 1, min(self._last_row(filling.counts, self._lowest), LAST_ROW), right)

    def chunks(self, filling: Filling, paths: Mapping[str, Path]) -> Iterator[bytes]:
        cells, attributes = self._kept_rows(filling)
        with ExitStack() as files:
            feeds = []
            for rows in self.regions:
                body, key = rows.region.body, rows.region.key
                batches = pa.ipc.open_stream(files.enter_context(pa.OSFile(str(paths[key]))))
                top = self._layout.row(body.top, body.left, filling.counts)
                feeds.append(_Feed(rows, top, filling.counts[key], iter(batches)))
            # Between two of these, all rows are alike.
            cuts = {cut for row in attributes for cut in (row, row + 1)}
            cuts.update(cut for feed in feeds for cut in (feed.top, feed.top + 1, feed.bottom + 1))
            for row, end in pairwise(sorted(cuts)):
                if active := [feed for feed in feeds if feed.top <= row <= feed.bottom]:
                    # A row that was hidden beside the samples must not hide the query's.
                    start = attributes_xml(_shown(attributes.get(row, {})) | active[0].rows.row_attributes)
                    yield from _joined(active, range(row, end), start, cells.get(row, []), filling)
                elif row in attributes:
                    content = "".join(text for _, text in sorted(cells.get(row, [])))
                    yield f'<row r="{row}"{attributes_xml(attributes[row])}>{content}</row>'.encode()

    def _kept_rows(self, filling: Filling) -> tuple[dict[int, list[tuple[int, str]]], dict[int, dict[str, str]]]:
        """By their new numbers: their cells, and their attributes."""
        layout, left = self._layout, self.regions[0].region.body.left
        cells: dict[int, list[tuple[int, str]]] = defaultdict(list)
        attributes = {
            layout.row(row, left, filling.counts): own
            for row, own in self._attributes.items()
            if own and not layout.owner(row, left)
        }
        for row, column, rest in self._cells:
            moved = layout.row(row, column, filling.counts)
            cells[moved].append((column, f'<c r="{letters(column)}{moved}"{rest(filling)}'))
            attributes.setdefault(moved, self._attributes.get(row, {}))
        return cells, {row: own for row, own in attributes.items() if row <= LAST_ROW}


def _joined(
    feeds: Sequence[_Feed], rows: range, attributes: str, kept: list[tuple[int, str]], filling: Filling
) -> Iterator[bytes]:
    row = rows.start
    while row < rows.stop:
        size = min(rows.stop - row, *(feed.ready() for feed in feeds))
        runs = [*((at, [text]) for at, text in kept), *(run for it in feeds for run in it.take(row, size, filling))]
        pieces = ['<row r="', _numbers(row, size), f'"{attributes}>']
        pieces += [piece for _, run in sorted(runs, key=lambda run: run[0]) for piece in run]
        merged = [
            piece
            for is_text, alike in groupby([*pieces, "</row>"], lambda piece: isinstance(piece, str))
            for piece in ([pa.scalar("".join(alike), pa.string())] if is_text else alike)
        ]
        lines = pc.binary_join_element_wise(*merged, pa.scalar("", pa.string()))
        _, offsets, data = lines.buffers()
        yield data[: memoryview(offsets).cast("B").cast("i")[size]]
        row += size


def _numbers(first: int, size: int) -> Any:
    return pa.arange(first, first + size).cast(pa.string())


def _shown(attributes: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in attributes.items() if name != "hidden"}
