"""Gathers what a source gives into Arrow tables of a bounded size, in its order."""

from collections.abc import Callable, Iterable, Iterator
from gc import is_tracked
from itertools import chain
from operator import itemgetter
from typing import Any

import pyarrow as pa

from milkrun.core.errors import MilkrunError
from milkrun.tasks.python.columns import cell, unfit_cell
from milkrun.tasks.python.frames import TABLE_BYTES, TABLE_ROWS, Columns, is_frame, pieces_of, table_of
from milkrun.tasks.python.values import SCALARS, UnfitValue, fields_of, type_name

# Weighing each row would take as long as converting it. A prime, so that no regular pattern of rows hides.
_WEIGHED_EVERY = 31
_VALUE_BYTES = 32
_ADVICE = "give dicts, dataclasses, named tuples, or Arrow, pandas or Polars frames"


class TableMaker:
    def __init__(self, send: Callable[[pa.Buffer], None]) -> None:
        """`send` is given each table as an IPC stream."""
        self._send = send
        self._rows: list[dict[Any, Any]] = []
        self._weight = 0
        self._sent = 0

    def add(self, items: Iterable[Any]) -> None:
        """Each item is a row, a frame, or more of those."""
        rows = self._rows
        for item in items:
            # A function may fill one dict again and again, so what waits here is a copy.
            row = item.copy() if type(item) is dict else self._row_or_more(item)
            if row is None:
                continue
            # The collector ignores most dicts that hold nothing but scalars, which spares looking at their values.
            if is_tracked(row) and not SCALARS.issuperset(map(type, row.values())):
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
            self.flush()
            for columns in pieces_of(item):
                self._send_table(columns)
        elif isinstance(item, Iterable) and not isinstance(item, str | bytes | bytearray):
            self.add(item)
        else:
            raise MilkrunError(f"in place of row {self._next_row:,} there is {type_name(item)}; {_ADVICE}")
        return None

    @property
    def _next_row(self) -> int:
        return self._sent + len(self._rows) + 1

    def _freeze(self, row: dict[Any, Any]) -> None:
        for name, value in row.items():
            if type(value) not in SCALARS:
                try:
                    row[name] = cell(value)
                except UnfitValue as error:
                    raise unfit_cell(name, self._next_row, error) from None

    def flush(self) -> None:
        rows = self._rows
        if rows:
            if not all(rows):
                raise MilkrunError(f"row {self._sent + rows.index({}) + 1:,} is an empty dict; leave it out")
            self._send_table(list(_columns_of(rows)))
            rows.clear()
            self._weight = 0

    def _send_table(self, columns: Columns) -> None:
        table = table_of(columns, self._sent + 1)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        self._send(sink.getvalue())
        self._sent += len(table)


def _weight(row: dict[Any, Any]) -> int:
    return sum([len(value) for value in row.values() if isinstance(value, str | bytes)]) + _VALUE_BYTES * len(row)


def _columns_of(rows: list[dict[Any, Any]]) -> Iterator[tuple[Any, list[Any]]]:
    for name in dict.fromkeys(chain.from_iterable(rows)):
        try:
            yield name, list(map(itemgetter(name), rows))
        except KeyError:
            yield name, [row.get(name) for row in rows]
