"""Parquet."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from milkrun.tasks.report.view import View
from milkrun.tasks.report.writers.base import Format, SheetWriter
from milkrun.warehouses.base import LocalRows
from milkrun.warehouses.duckdb.dialect import DUCKDB
from milkrun.warehouses.types import Column, distinct_names

_ROW_GROUP_BYTES = 32 << 20


class ParquetFormat(Format):
    def writer(self, name: str, view: View, rows: LocalRows) -> SheetWriter:
        columns = rows.columns
        selected = [_value(f"c{at}", column) for at, column in enumerate(columns)]
        # A row of NULLs shows the types without touching the rows.
        nulls = ", ".join(f"CAST(NULL AS {column.type.native}) AS c{at}" for at, column in enumerate(columns))
        (batch,) = rows.engine.stream(f"SELECT {', '.join(selected)} FROM (SELECT {nulls})")
        schema = batch.rename_columns(distinct_names([column.name for column in columns])).schema
        return SheetWriter(selected, lambda path, _: _ParquetFile(path, schema))


def _value(expression: str, column: Column) -> str:
    if column.type.native.endswith("HUGEINT"):  # Arrow would take one of 39 digits for a decimal of 38.
        return f"CAST({expression} AS DECIMAL(38, 0))"
    # Arrow writes no interval to Parquet, not even inside a list; and it would drop a time's offset.
    is_text = column.type.kind == "other" or re.search(r"\b(INTERVAL|TIME WITH TIME ZONE)\b", column.type.native)
    return DUCKDB.text(expression, column.type) if is_text else expression


class _ParquetFile:
    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self._schema = schema
        self._writer = pq.ParquetWriter(path, schema)
        self._waiting: list[pa.RecordBatch] = []
        self._bytes = 0

    def write(self, batch: pa.RecordBatch) -> None:
        self._waiting.append(pa.record_batch(batch.columns[: len(self._schema)], schema=self._schema))
        self._bytes += batch.nbytes
        if self._bytes >= _ROW_GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._writer.close()

    def _flush(self) -> None:
        waiting, self._waiting, self._bytes = self._waiting, [], 0
        if waiting:
            self._writer.write_table(pa.Table.from_batches(waiting))
