"""From Arrow to the text format of Postgres's COPY, which the server reads in two thirds of the time of CSV."""

import pyarrow as pa
import pyarrow.compute as pc

# The backslash comes first, since the others bring new ones.
_ESCAPES = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"}


def as_lines(batch: pa.RecordBatch) -> memoryview:
    if not len(batch):
        return memoryview(b"")
    *fields, last = map(_field, batch.columns)
    ended = _joined(last, pa.scalar("\n", pa.large_string()), separator="")
    lines = _joined(*fields, ended, separator="\t")
    return memoryview(lines.buffers()[2])[: pc.sum(pc.binary_length(lines)).as_py()]


def _joined(*parts: pa.Array | pa.Scalar, separator: str) -> pa.Array:
    between = pa.scalar(separator, pa.large_string())
    return pc.binary_join_element_wise(*parts, between, null_handling="replace", null_replacement=r"\N")


def _field(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _field(column.dictionary).take(column.indices)
    if pa.types.is_binary(column.type):
        spelled = [None if value is None else rf"\\x{value.hex()}" for value in column.to_pylist()]
        return pa.array(spelled, pa.large_string())
    texts = column.cast(pa.large_string())
    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return texts
    # Looking through the bytes costs far less than replacing in each value.
    present = bytes(texts.buffers()[2] or b"")
    for sign, escaped in _ESCAPES.items():
        if sign.encode() in present:
            texts = pc.replace_substring(texts, sign, escaped)
    return texts
