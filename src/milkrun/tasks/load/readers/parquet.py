"""Reads Parquet as columns of text that remember their types, once it has checked that they fit in memory.

A dictionary, a run or a shared prefix is stored once and decoded many times, so the stored size says little.
"""

from collections.abc import Iterator
from functools import partial
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from milkrun.core.errors import MilkrunError
from milkrun.core.units import ByteSize
from milkrun.tasks.arrow_text import as_text
from milkrun.tasks.load.batches import BATCH_BYTES, OWN_TYPE, Batch, InputFile, Piece, placed, placed_schema
from milkrun.tasks.load.readers.compression import damaged
from milkrun.tasks.load.readers.limits import (
    DEEPEST_NESTING,
    PIECE_CELLS,
    column_names,
    largest_decompressed,
    require_plausible_size,
    too_deep,
)
from milkrun.tasks.load.values.text import largest
from milkrun.warehouses.types import MOST_DIGITS

ALWAYS_DECODED = ByteSize(2_000_000_000)
HIGHEST_DECODED_RATIO = 1000

_VALUE_BYTES = 8
# A dictionary of texts no longer than this is taken at its longest, which spares reading the column twice.
_SHORT_TEXT = 64
_USUAL_PIECE, _LARGEST_PIECE = 4 * BATCH_BYTES, 64 * BATCH_BYTES


class _Weight(NamedTuple):
    size: int
    # Of the texts that may be repeated.
    longest: int = 0


def piece_heights(file: BinaryIO, metadata: pq.FileMetaData, source: InputFile) -> list[int]:
    """How many rows of each row group to read at once. The file is then known to be safe to read."""
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    size = source.path.stat().st_size
    require_plausible_size(sum(group.total_byte_size for group in groups), size, source.name)
    scales, room, heights = _SizeEstimator(file, metadata, size), max(ALWAYS_DECODED, size * HIGHEST_DECODED_RATIO), []
    for number, group in enumerate(groups):
        decoded, longest = 1, [1] * (group.num_columns + 1)
        for column in range(group.num_columns):
            for weight in scales.weigh(number, column):
                source.stop.check()
                decoded, longest[column] = decoded + weight.size, max(longest[column], weight.longest)
                if decoded > room:
                    raise MilkrunError(
                        f"{source.name} decodes to more than {ALWAYS_DECODED} and more than {HIGHEST_DECODED_RATIO:,} "
                        "times its size, which is the limit; if it is sound, split it into several files"
                    )
        room -= decoded
        by_size = min(_USUAL_PIECE * group.num_rows // decoded, _LARGEST_PIECE // sum(longest))
        heights.append(max(min(PIECE_CELLS // len(longest), by_size), 1))
    return heights


class _SizeEstimator:
    def __init__(self, file: BinaryIO, metadata: pq.FileMetaData, size: int) -> None:
        self._metadata = metadata
        self._size = size
        self._decoding, self._not_decoding = (
            pq.ParquetFile(file, metadata=metadata, read_dictionary=columns, buffer_size=1 << 20, pre_buffer=False)
            for columns in (None, list(range(metadata.num_columns)))
        )

    def weigh(self, group: int, column: int) -> Iterator[_Weight]:
        """In parts, so that the caller can stop as soon as it is too much."""
        chunk, leaf = self._metadata.row_group(group).column(column), self._metadata.schema.column(column)
        # A nested value becomes JSON, which repeats its keys.
        keys = len(leaf.path) if leaf.path != leaf.name else 0
        yield _Weight(chunk.num_values * (max(_VALUE_BYTES, leaf.length or 0) + keys))
        if leaf.physical_type != "BYTE_ARRAY":
            return
        has_dictionary = any("DICTIONARY" in encoding for encoding in chunk.encodings)
        if not has_dictionary and "DELTA_BYTE_ARRAY" not in chunk.encodings:
            yield _Weight(chunk.total_uncompressed_size)
        elif any("DELTA" in encoding for encoding in chunk.encodings):
            # These can only be read decoded. No value is longer than all that is stored.
            height = largest_decompressed(self._size) // max(chunk.total_uncompressed_size, 1)
            yield from map(_weight, _leaves(self._decoding, group, column, min(max(height, 1), PIECE_CELLS)))
        elif 0 < (longest := self._longest_entry(group, column)) <= _SHORT_TEXT:
            yield _Weight(chunk.num_values * longest + chunk.total_uncompressed_size)
        else:
            yield from map(_weight, _leaves(self._not_decoding, group, column, PIECE_CELLS))

    def _longest_entry(self, group: int, column: int) -> int:
        """The first value brings the whole dictionary. 0 if the first row has none."""
        first = next(_leaves(self._not_decoding, group, column, 1), None)
        return largest(_lengths(first.dictionary)) if isinstance(first, pa.DictionaryArray) else 0


def _leaves(parquet: pq.ParquetFile, group: int, column: int, height: int) -> Iterator[pa.Array]:
    """The values of one stored column, out of the lists and structs around them."""
    for rows in parquet.reader.iter_batches(height, [group], column_indices=[column], use_threads=False):
        values = rows.column(0)
        while isinstance(values.type, pa.BaseExtensionType) or pa.types.is_nested(values.type):
            if isinstance(values.type, pa.BaseExtensionType):
                values = values.storage
            else:
                values = values.field(0) if pa.types.is_struct(values.type) else values.values
        yield values


def _weight(values: pa.Array) -> _Weight:
    is_encoded = isinstance(values, pa.DictionaryArray)
    lengths = _lengths(values.dictionary).take(values.indices) if is_encoded else _lengths(values)
    return _Weight(pc.sum(lengths).as_py() or 0, largest(lengths))


def _lengths(values: pa.Array) -> pa.Array:
    if pa.types.is_decimal(values.type):  # Some writers store these as texts too.
        return pa.repeat(values.type.byte_width, len(values))
    return pc.binary_length(values.cast(pa.large_binary()))


_PLAIN_TYPES = {
    "integer": types.is_integer,
    "float": types.is_floating,
    "boolean": types.is_boolean,
    "date": types.is_date,
    "time": types.is_time,
    "timestamp": types.is_timestamp,
}


def read_parquet(file: BinaryIO, source: InputFile) -> Iterator[Piece]:
    try:
        parquet = pq.ParquetFile(file, page_checksum_verification=True, buffer_size=1 << 20, pre_buffer=False)
        schema, metadata = parquet.schema_arrow, parquet.metadata
        names = column_names(schema.names, source.name)
        if any(_depth(kind) > DEEPEST_NESTING for kind in schema.types):
            raise too_deep(source.name)
        fields = list(map(_field, names, schema.types))
        done = 0
        for group, height in enumerate(piece_heights(file, metadata, source)):
            for rows in parquet.iter_batches(height, [group], use_threads=False):
                yield partial(_batch, rows, fields, done + 1, source)
                done += len(rows)
    except (OSError, UnicodeDecodeError, pa.ArrowException) as error:
        raise damaged(source.name, error) from error
    if done != metadata.num_rows:
        raise damaged(source.name, f"it has {done:,} of its {metadata.num_rows:,} rows")
    if not done:
        yield partial(_batch, pa.RecordBatch.from_pylist([], schema), fields, 1, source)


def _depth(kind: pa.DataType) -> int:
    return max((1 + _depth(kind.field(child).type) for child in range(kind.num_fields)), default=0)


def _field(name: str, kind: pa.DataType) -> pa.Field:
    return pa.field(name, pa.string(), metadata=None if types.is_null(kind) else {OWN_TYPE: _own_type(kind)})


def _own_type(kind: pa.DataType) -> str:
    if types.is_dictionary(kind):
        return _own_type(kind.value_type)
    if types.is_uint64(kind):
        return "decimal(20,0)"
    if types.is_decimal(kind) and kind.precision <= MOST_DIGITS:
        return f"decimal({kind.precision},{kind.scale})"
    if types.is_timestamp(kind) and kind.tz:
        return "timestamptz"
    return next((name for name, fits in _PLAIN_TYPES.items() if fits(kind)), "text")


def _batch(rows: pa.RecordBatch, fields: list[pa.Field], first: int, source: InputFile) -> Batch:
    columns = []
    for field, values in zip(fields, rows.columns, strict=True):
        try:
            columns.append(as_text(values))
            columns[-1].validate(full=True)
        except (pa.ArrowException, UnicodeDecodeError) as error:
            raise MilkrunError(
                f'{source.name}: the {values.type} column "{field.name}" cannot be read as text ({error}); '
                "write it as a string, such as hex, or leave it out"
            ) from error
    return Batch(placed(placed_schema(fields), columns, source.number, pa.arange(first, first + len(rows))))
