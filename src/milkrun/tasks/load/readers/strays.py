"""The way out for readers of tables that people lay out. It takes out repeated headers and values outside the table,
and passes on what `summaries` needs to find totals."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.config.model.column_types import declared_type
from milkrun.tasks.load.advice import Advice
from milkrun.tasks.load.batches import DELIMITER, LINE, BadRow, Batch, InputFile, Piece, TableFrame, texts_of
from milkrun.tasks.load.readers.cells import column_kind
from milkrun.tasks.load.readers.header import SAMPLE_ROWS, TableLayout, table_names
from milkrun.tasks.load.readers.text import text_keys

REPEATS_HEADER = "the row repeats the header"

# Row positions, each with its reason.
_Found = Iterator[tuple[int, str]]


def tidied(
    pieces: Iterable[Piece],
    layout: TableLayout,
    source: InputFile,
    marked_totals: Collection[int] = (),
    marked_sums: Collection[int] = (),
) -> Iterator[Piece]:
    """The pieces have a column for each of the layout's names. The marks are as in `TableFrame`."""
    spare = set(layout.spare)
    margin = next((place for place, name in enumerate(layout.names) if name not in spare), 0)
    strays = _LayoutRows(layout, source, TableFrame(margin, marked_totals, marked_sums))
    return (partial(strays.sorted_out, piece) for piece in pieces)


class _LayoutRows:
    def __init__(self, layout: TableLayout, source: InputFile, frame: TableFrame) -> None:
        self._layout = layout
        self._source = source
        self._labels = {name: cell for name, cell in zip(layout.names, layout.cells, strict=False) if cell.strip()}
        self._frame = frame

    def sorted_out(self, piece: Piece) -> Batch:
        batch = piece()
        rows, bad = batch.rows, batch.bad
        reasons = dict([*self._outside_the_table(rows), *self._repeated_headers(rows)]) if len(rows) else {}
        if reasons:
            positions = pa.array(list(reasons), pa.int64())
            bad = sorted([*bad, *self._bad_rows(rows.take(positions), reasons.values())], key=lambda row: row.line)
            rows = rows.filter(pc.invert(pc.is_in(pa.arange(0, len(rows)), positions)))
        return Batch(rows.drop_columns(self._layout.spare) if self._layout.spare else rows, bad, self._frame)

    def _bad_rows(self, rows: pa.Table, reasons: Iterable[str]) -> Iterator[BadRow]:
        delimiter = (rows.schema.metadata or {}).get(DELIMITER, b",").decode()
        columns = [rows[name].to_pylist() for name in self._layout.names]
        for reason, line, *cells in zip(reasons, rows[LINE].to_pylist(), *columns, strict=True):
            text = io.StringIO()
            csv.writer(text, delimiter=delimiter).writerow(cells)
            yield BadRow(self._source.number, line, reason, text.getvalue().removesuffix("\r\n"), self._ways(reason))

    def _ways(self, reason: str) -> list[Advice]:
        if reason == REPEATS_HEADER:
            return []
        layout = self._layout
        names = table_names(["" if name in layout.spare else name for name in layout.names])
        keys = {"header": False, "skip_rows": layout.header_line, "column_order": names}
        keys |= {"header_rows": None} if self._source.spec.header_rows else {}
        return [Advice("to load that column too", text_keys(self._source.name, keys))]

    def _outside_the_table(self, rows: pa.Table) -> _Found:
        for name in self._layout.spare:
            if rows[name].null_count < len(rows):
                filled = pc.not_equal(pc.utf8_trim_whitespace(rows[name]), "")
                yield from _where(filled, "the row has a value in a column that has no header")

    def _repeated_headers(self, rows: pa.Table) -> _Found:
        if not self._labels:
            return
        name, label = next(iter(self._labels.items()))
        # One byte is found far quicker than a word, and a column of ids or dates has no letter.
        word = label.strip(' "\ufeff').encode()
        if not any(word[:1] in text and word in text for text in texts_of(rows[name])):
            return
        if len(self._labels) == 1 and (self._is_text(name) or not column_kind(_cells(rows, name))):
            return  # A lone word may well be a value.
        # Files that were joined end to end keep their byte-order marks.
        same = (
            pc.equal(pc.utf8_trim(rows[name], ' "\ufeff'), label.strip(' "\ufeff'))
            for name, label in self._labels.items()
        )
        yield from _where(reduce(pc.and_, same), REPEATS_HEADER)

    def _is_text(self, name: str) -> bool:
        declared = {key.lower(): text for key, text in self._source.spec.columns.items()}
        return name.lower() in declared and declared_type(declared[name.lower()])[0] == "text"


def _cells(rows: pa.Table, name: str) -> list[str]:
    return [cell or "" for cell in rows[name][:SAMPLE_ROWS].to_pylist()]


def _where(mask: pa.ChunkedArray, reason: str) -> _Found:
    return ((position, reason) for position in pc.indices_nonzero(mask).to_pylist())
