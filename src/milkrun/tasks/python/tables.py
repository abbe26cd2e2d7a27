"""Gathers what a source gives into Arrow tables of a bounded size, in its order."""

from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain
from operator import itemgetter
from typing import Any

import pyarrow as pa

from milkrun.core.errors import MilkrunError
from milkrun.tasks.python.columns import cell, unfit_cell
from milkrun.tasks.python.frames import TABLE_BYTES, TABLE_ROWS, Columns, is_frame, pieces_of, table_of
from milkrun.tasks.python.values import SCALARS, UnfitValue, fields_of, json_text, type_name

# Weighing each row would take as long as converting it. A prime, so that no regular pattern of rows hides.
_WEIGHED_EVERY = 31
_VALUE_BYTES = 32
_ADVICE = "give dicts, dataclasses, named tuples, or Arrow, pandas or Polars frames"


class TableMaker:
    def __init__(self, send: Callable[[pa.Buffer], None]) -> None:
        """`send` is given each table as an IPC stream."""
        self._stream = _TableStream(send)
        self._rows: list[dict[Any, Any]] = []
        self._weight = 0
        self._made = 0

    def add(self, items: Iterable[Any]) -> None:
        """Each item is a row, a frame, or more of those."""
        rows = self._rows
        for item in items:
            # A function may fill one dict again and again, so what waits here is a copy.
            row = item.copy() if type(item) is dict else self._row_or_more(item)
            if row is None:
                continue
            if not SCALARS.issuperset(map(type, row.values())):
                self._freeze(row)
            rows.append(row)
            if len(rows) % _WEIGHED_EVERY == 1:
                self._weight += _WEIGHED_EVERY * _weight(row)
                if self._weight > TABLE_BYTES or len(rows) > TABLE_ROWS:
                    self.flush()

    def _row_or_more(self, item: Any) -> dict[Any, Any] | None:
        """Returns a row, and adds anything else."""
        if isinstance(item, list):
            self.add(item)
        elif (row := fields_of(item)) is not None:
            return row
        elif is_frame(item):
            self._write_rows()
            for columns in pieces_of(item):
                self._write(columns)
        elif isinstance(item, Generator):
            self.add(_yielded(item))
        elif isinstance(item, Iterable) and not isinstance(item, str | bytes | bytearray):
            self.add(item)
        else:
            raise MilkrunError(f"in place of row {self._next_row:,} there is {type_name(item)}; {_ADVICE}")
        return None

    @property
    def _next_row(self) -> int:
        return self._made + len(self._rows) + 1

    def _freeze(self, row: dict[Any, Any]) -> None:
        for name, value in row.items():
            if type(value) not in SCALARS:
                try:
                    row[name] = json_text(value) if type(value) in (dict, list) else cell(value)
                except UnfitValue as error:
                    raise unfit_cell(name, self._next_row, error) from None

    def flush(self) -> None:
        self._write_rows()
        self._stream.flush()

    def _write_rows(self) -> None:
        rows = self._rows
        if rows:
            if not all(rows):
                raise MilkrunError(f"row {self._made + rows.index({}) + 1:,} is an empty dict; leave it out")
            self._write(list(_columns_of(rows)))
            rows.clear()
            self._weight = 0

    def _write(self, columns: Columns) -> None:
        table = table_of(columns, self._made + 1)
        self._stream.write(table)
        self._made += len(table)


class _TableStream:
    """Joins small tables of one schema, since each costs a load as much as thousands of rows do."""

    def __init__(self, send: Callable[[pa.Buffer], None]) -> None:
        self._send = send
        self._schema: pa.Schema | None = None

    def write(self, table: pa.Table) -> None:
        """Copies it at once, since it may share its memory with an array that the function fills again."""
        if self._schema is not None and not (
            self._schema.equals(table.schema, check_metadata=True) and self._has_room(table)
        ):
            self.flush()
        if self._schema is None:
            self._schema, self._sink, self._length = table.schema, pa.BufferOutputStream(), 0
            self._writer = pa.ipc.new_stream(self._sink, table.schema)
        self._writer.write_table(table)
        self._length += len(table)
        if self._length >= TABLE_ROWS:
            self.flush()

    def _has_room(self, table: pa.Table) -> bool:
        return bool(self._length + len(table) <= TABLE_ROWS and self._sink.tell() + table.nbytes <= TABLE_BYTES)

    def flush(self) -> None:
        if self._schema is not None:
            self._schema = None
            self._writer.close()
            self._send(self._sink.getvalue())


def _yielded(generator: Generator[Any, None, Any]) -> Iterator[Any]:
    """A loop would drop the rows of a `return` without a word."""
    returned = yield from generator
    if not (returned is None or (isinstance(returned, list | tuple) and not returned)):
        raise MilkrunError(
            f"it yields rows, and also returned {type_name(returned)}, which would not be loaded; "
            'yield that too, or write "return" alone'
        )


def _weight(row: dict[Any, Any]) -> int:
    return sum([len(value) for value in row.values() if isinstance(value, str | bytes)]) + _VALUE_BYTES * len(row)


def _columns_of(rows: list[dict[Any, Any]]) -> Iterator[tuple[Any, list[Any]]]:
    for name in dict.fromkeys(chain.from_iterable(rows)):
        try:
            yield name, list(map(itemgetter(name), rows))
        except KeyError:
            yield name, [row.get(name) for row in rows]
