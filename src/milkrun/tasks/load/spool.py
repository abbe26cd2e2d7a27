"""Keeps batches between two passes: in memory up to a budget, and beyond it in files that have no name on disk."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from milkrun.core.errors import MilkrunError
from milkrun.core.stop import Stop
from milkrun.core.unnamed_files import FilePart, append, unnamed_file

MEMORY_BUDGET = 256 << 20
# A file's space is freed once all its batches are drained, but each file stays open until then. So they grow.
_SMALLEST_FILE, _FILE_SHARE = 64 << 20, 8
_ROW_GROUP = 122_880
_LARGEST_BATCH = 64 << 20


class _SpilledBatch(NamedTuple):
    file: BinaryIO
    start: int
    size: int


class Spool:
    def __init__(self, folder: Path, stop: Stop, budget: int | None = None) -> None:
        self._budget = budget or MEMORY_BUDGET
        self._folder = folder
        self._stop = stop
        self._kept: list[pa.Table | _SpilledBatch] = []
        self._files: list[BinaryIO] = []
        self._bytes = 0
        self.schemas: list[pa.Schema] = []

    def add(self, table: pa.Table) -> None:
        self._bytes += table.get_total_buffer_size()
        self._kept.append(table if self._bytes <= self._budget else self._written(table))
        self.schemas.append(table.schema)

    def __iter__(self) -> Iterator[pa.Table]:
        for kept in self._kept:
            self._stop.check()
            yield _read(kept)

    def drain(self) -> Iterator[pa.Table]:
        """The last pass, which frees the batches as it goes."""
        while self._kept:
            kept = self._kept.pop(0)
            while isinstance(kept, _SpilledBatch) and self._files[0] is not kept.file:
                self._files.pop(0).close()
            yield _read(kept)
        self.clear()

    def clear(self) -> None:
        self._kept.clear()
        while self._files:
            self._files.pop().close()

    def _written(self, table: pa.Table) -> _SpilledBatch:
        # Measured first, since a buffer that grows is copied each time.
        _serialize(table, measure := pa.MockOutputStream())
        _serialize(table, pa.FixedSizeBufferWriter(data := pa.allocate_buffer(measure.size())))
        try:
            if not self._files or self._files[-1].tell() > max(_SMALLEST_FILE, self._bytes // _FILE_SHARE):
                self._files.append(unnamed_file(self._folder))
            spilled = _SpilledBatch(self._files[-1], self._files[-1].tell(), data.size)
            append(spilled.file, data)
        except OSError as error:
            raise MilkrunError(f"cannot keep rows in {self._folder}: {error}; free some space") from error
        return spilled


def in_row_groups(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Each in one piece. DuckDB can compress whole row groups side by side, without moving rows again."""
    waiting = None
    for table in tables:
        waiting = table if waiting is None else pa.concat_tables([waiting, table])
        while len(waiting) >= _ROW_GROUP or (len(waiting) and waiting.nbytes > _LARGEST_BATCH):
            yield waiting[:_ROW_GROUP].combine_chunks()
            waiting = waiting[_ROW_GROUP:]
    if waiting is not None and len(waiting):
        yield waiting.combine_chunks()


def _serialize(table: pa.Table, sink: pa.NativeFile) -> None:
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)


def _read(kept: pa.Table | _SpilledBatch) -> pa.Table:
    if not isinstance(kept, _SpilledBatch):
        return kept
    data = pa.allocate_buffer(kept.size)
    io.BufferedReader(FilePart(*kept)).readinto(memoryview(data))
    return pa.ipc.open_stream(data).read_all()
