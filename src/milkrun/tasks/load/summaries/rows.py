"""All the rows of one file in their order, those of another width among them."""

import csv
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.tasks.load.batches import CANONICAL, DELIMITER, LINE, OWN_TYPE, BadRow, InputFile, TableFrame, data_columns
from milkrun.tasks.load.readers.strays import REPEATS_HEADER
from milkrun.tasks.load.rejects import raw_text
from milkrun.tasks.load.summaries.figures import Reading, any_figure, readings

_SAMPLE = 40
# Not a dash, a dot or `n/a`.
_HAS_VALUE = re.compile(r"(?i)(?!n/?a$)\W*\w").match


class FileRows:
    """Rows are known by their position, and columns by their place. The batches are read one column at a time."""

    def __init__(
        self, batches: Iterable[pa.Table], bad: Sequence[BadRow], frame: TableFrame, source: InputFile
    ) -> None:
        self._batches, self._spec = batches, source.spec
        self.usual_total, self.has_table = source.usual_total, bool(source.table_columns)
        parts = ((rows.schema, data_columns(rows), _copy(rows[LINE])) for rows in batches)
        schemas, names, lines = zip(*parts, strict=True)
        self.names: list[str] = list(dict.fromkeys(chain(*names)))
        self._schema = schemas[0]
        self.delimiter: str = (self._schema.metadata or {}).get(DELIMITER, b",").decode()
        self._headers = [row.line for row in bad if row.reason == REPEATS_HEADER]
        self._bad = {row.line: row for row in bad if row.reason != REPEATS_HEADER}
        self._bad_cells = {line: self._split(row.raw, frame.margin) for line, row in self._bad.items()}
        self.lines = pa.chunked_array([*lines, pa.array(self._bad, pa.int64())]).combine_chunks()
        self._order = pc.sort_indices(self.lines) if self._bad else None
        self.lines = self.lines.take(self._order) if self._bad else self.lines
        self.misfits = self.positions_of(self._bad)
        self.summed = self.positions_of(frame.marked_sums)
        # Their cells have shifted.
        self.too_wide = self.positions_of(
            [line for line, cells in self._bad_cells.items() if len(cells) > len(self.names)]
        )
        self._readings: dict[int, list[Reading]] = {}

    def __len__(self) -> int:
        return len(self.lines)

    def line(self, position: int) -> int:
        return int(self.lines[position].as_py())

    def positions_of(self, lines: Collection[int]) -> set[int]:
        return set(where(pc.is_in(self.lines, pa.array(list(lines), pa.int64())))) if lines else set()

    def column(self, place: int) -> pa.ChunkedArray:
        name = self.names[place]
        chunks = [
            _copy(rows[name]) if rows.schema.get_field_index(name) >= 0 else pa.nulls(len(rows), pa.string())
            for rows in self._batches
        ]
        others = [cells[place] if place < len(cells) else None for cells in self._bad_cells.values()]
        cells = pc.utf8_trim_whitespace(pa.chunked_array([*chunks, pa.array(others, pa.string())], pa.string()))
        cells = pc.if_else(pc.is_in(cells, pa.array(["", *self._spec.null_values])), None, cells)
        return cells.take(self._order) if self._bad else cells

    def readings(self, place: int) -> list[Reading]:
        if place not in self._readings:
            name = self.names[place]
            own = (self._schema.field(name).metadata if self._schema.get_field_index(name) >= 0 else None) or {}
            mark = "." if CANONICAL in own or OWN_TYPE in own else self._spec.decimal_of(name)
            self._readings[place] = readings(self.column(place), mark)
        return self._readings[place]

    def mask(self, positions: Collection[int]) -> pa.Array:
        return pc.is_in(pa.arange(0, len(self)), pa.array(list(positions), pa.int64()))

    def readings_without(self, place: int, mask: pa.Array) -> list[Reading]:
        return [each._replace(values=pc.if_else(mask, None, each.values)) for each in self.readings(place)]

    def depends_on_mark(self, place: int, without: Collection[int]) -> bool:
        """Whether it has a value such as 1.200, which may be either of two numbers."""
        either = pc.match_substring_regex(self.column(place), r"^[^.,]*[.,]\d{3}\D*$")
        return (pc.sum(either).as_py() or 0) > (pc.sum(either.take(pa.array(list(without), pa.int64()))).as_py() or 0)

    @cached_property
    def numeric(self) -> list[int]:
        """The columns whose first values are mostly numbers."""
        samples: list[list[str]] = [[] for _ in self.names]
        seen = 0
        for rows in self._batches:
            # The last row may be a trailer, which must not outvote a short file.
            rows = rows[: max(1, len(self) - 1) - seen]
            seen += len(rows)
            for name, sample in zip(self.names, samples, strict=True):
                if len(sample) < _SAMPLE:
                    cells = rows[name].drop_null()[: 5 * _SAMPLE].to_pylist()
                    sample += [cell for cell in cells if _HAS_VALUE(self._cell(cell))][: _SAMPLE - len(sample)]
            if min(map(len, samples)) >= _SAMPLE or seen >= len(self) - 1:
                break
        figures = [sum(any_figure(cell.strip()) is not None for cell in sample) for sample in samples]
        return [place for place, sample in enumerate(samples) if figures[place] and 2 * figures[place] >= len(sample)]

    def fetch(self, positions: Iterable[int]) -> Iterator[tuple[int, list[str], str]]:
        """Each with its cells and its text, in no order."""
        positions = list(positions)
        wanted = self.lines.take(pa.array(positions, pa.int64()))
        by_line = dict(zip(wanted.to_pylist(), positions, strict=True))
        for line in by_line.keys() & self._bad.keys():
            yield by_line[line], self._bad_cells[line], self._bad[line].raw
        for rows in self._batches:
            if len(rows := rows.filter(pc.is_in(rows[LINE], wanted))):
                columns = [rows[name].to_pylist() for name in (LINE, *self.names)]
                for raw, line, *cells in zip(raw_text(rows).to_pylist(), *columns, strict=True):
                    yield by_line[line], [self._cell(cell) for cell in cells], raw

    @cached_property
    def below_blank_lines(self) -> list[int]:
        steps = pc.subtract(self.lines[1:], self.lines[:-1]) if len(self) else self.lines
        if not len(above := pc.indices_nonzero(pc.greater(steps, 1))):
            return []
        # A value with line breaks leaves a gap in the lines too.
        breaks = (
            pc.count_substring_regex(self.column(place).take(above), r"\r\n?|\n").fill_null(0)
            for place in range(len(self.names))
        )
        found = above.filter(pc.greater(pc.subtract(steps.take(above), reduce(pc.add, breaks)), 1)).to_pylist()
        return [at + 1 for at in found if not (self._headers and self._is_above_header(at))]

    def _is_above_header(self, position: int) -> bool:
        return bisect_left(self._headers, self.line(position)) != bisect_left(self._headers, self.line(position + 1))

    def _cell(self, cell: str | None) -> str:
        cell = (cell or "").strip()
        return "" if cell in self._spec.null_values else cell

    def _split(self, raw: str, margin: int) -> list[str]:
        try:
            cells = next(csv.reader([re.sub(r"[\r\n]", " ", raw)], delimiter=self.delimiter), [])
        except csv.Error:
            cells = [raw]
        return [self._cell(cell) for cell in (cells if any(cells[:margin]) else cells[margin:])] or [""]


def where(mask: pa.Array | pa.ChunkedArray) -> list[int]:
    return list(pc.indices_nonzero(mask).to_pylist()) if len(mask) else []


def _copy(cells: pa.ChunkedArray) -> pa.Array:
    """A column that was read from disk would keep its whole batch in memory."""
    return pa.concat_arrays([*cells.chunks, pa.array([], cells.type)])
