"""What a reader hands over, whatever the file's format."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from milkrun.config.model.load import Load
from milkrun.core.stop import Stop
from milkrun.tasks.load.advice import Advice
from milkrun.tasks.load.target import FILE_COLUMN as FILE_COLUMN
from milkrun.tasks.load.target import FILE_NUMBER as FILE_NUMBER
from milkrun.tasks.load.target import LINE as LINE
from milkrun.tasks.load.values.text import bytes_of

RESERVED = (FILE_COLUMN, FILE_NUMBER, LINE)

# The separator of a CSV file: a semicolon hints at decimal commas, and rejects are written with it.
DELIMITER = b"delimiter"
# The type that the file itself gives a column, spelled as in `columns`. Its text is in canonical form.
OWN_TYPE = b"type"
# The column's numbers were stored as numbers, so `1.234` has a decimal point whatever `decimal` says.
CANONICAL = b"canonical"

BATCH_BYTES = 4 << 20


class InputFile(NamedTuple):
    path: Path
    # For messages. Its ending tells the format and the compression.
    name: str
    # Its position in the load.
    number: int
    spec: Load
    # A folder for whatever has to be unpacked.
    scratch: Path
    # The reader fills this in, for `load --dry-run`: "format", "encoding", "delimiter", "header line" and so on.
    understood: dict[str, str]
    # A reader checks it wherever it works for long between two pieces.
    stop: Stop
    # The table's columns, in lower case. Empty for a new table.
    table_columns: Collection[str] = ()
    # The sheet that the table's earlier files were loaded from, if any.
    usual_sheet: str = ""
    # The first cell of their last total or trailer, if they had one.
    usual_total: str = ""


class BadRow(NamedTuple):
    file_number: int
    line: int
    reason: str
    # The whole row, as it stands in the file.
    raw: str
    # Keys with which it would not be a bad row.
    advice: Sequence[Advice] = ()


class TableFrame(NamedTuple):
    """Of a table that people lay out, so that it may hold totals and notes."""

    # How many empty columns stand to its left. The `raw` of a bad row has them.
    margin: int
    # The lines that the file itself calls totals.
    marked_totals: Collection[int] = ()
    # The lines whose formula adds up the cells above. That is no coincidence, but they may be data.
    marked_sums: Collection[int] = ()


class Batch(NamedTuple):
    """Columns of text. The schema's metadata may hold DELIMITER, and a field's OWN_TYPE or CANONICAL."""

    rows: pa.Table
    # Every row that had to be left out, in order.
    bad: Sequence[BadRow] = ()
    frame: TableFrame | None = None


# A reader cuts its file in order, and leaves the costly parsing to whichever thread calls the piece.
Piece = Callable[[], Batch]


def placed_schema(fields: Iterable[pa.Field]) -> pa.Schema:
    return pa.schema([*fields, (FILE_NUMBER, pa.int32()), (LINE, pa.int64())])


def placed(schema: pa.Schema, columns: Sequence[pa.Array], file_number: int, lines: pa.Array) -> pa.Table:
    """The schema is from `placed_schema`."""
    numbers = pa.repeat(pa.scalar(file_number, pa.int32()), len(lines))
    return pa.Table.from_arrays([*columns, numbers, lines], schema=schema)


def data_columns(rows: pa.Table) -> list[str]:
    return [name for name in rows.schema.names if name not in RESERVED]


def texts_of(cells: pa.ChunkedArray) -> Iterator[bytes]:
    return map(bytes_of, cells.chunks)


def _joined(tables: list[pa.Table]) -> pa.Table:
    return tables[0] if len(tables) == 1 else pa.concat_tables(tables).combine_chunks()


def combined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Joins small neighbours with the same columns, because each kernel call has a fixed cost."""
    waiting: list[pa.Table] = []
    size = 0
    for table in tables:
        if waiting and (size >= BATCH_BYTES // 2 or not table.schema.equals(waiting[0].schema, check_metadata=True)):
            yield _joined(waiting)
            waiting, size = [], 0
        waiting.append(table)
        size += table.get_total_buffer_size()
    if waiting:
        yield _joined(waiting)
