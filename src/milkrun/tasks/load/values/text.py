"""Small steps on a column of text."""

import pyarrow as pa
import pyarrow.compute as pc

NO_TEXT = pa.scalar(None, pa.string())
# A formula that keeps a spreadsheet from dropping a code's zeros.
_WRAPPED = '="([^"]*)"'


def whole(column: pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` copies even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def unpadded(values: pa.Array) -> pa.Array:
    """For every type but text, spaces around a value mean nothing, and a blank is NULL."""
    text = bytes_of(values)
    trimmed = pc.ascii_trim(values, " \t") if b" " in text or b"\t" in text else values
    if pc.min(pc.binary_length(trimmed)).as_py() == 0:
        return pc.if_else(pc.equal(trimmed, ""), NO_TEXT, trimmed)
    return trimmed


def has_wrappers(cells: pa.Array) -> bool:
    """Whether a cell is written like `="00501"`."""
    return b"=" in bytes_of(cells) and bool(matches(cells, _WRAPPED).true_count)


def bytes_of(cells: pa.Array) -> bytes:
    """All cells run together. A search there costs far less than a kernel."""
    _, offsets, data = cells.buffers()
    if not len(cells) or data is None:
        return b""
    ends = memoryview(offsets).cast("B")[: 4 * (cells.offset + len(cells) + 1)].cast("i")
    return bytes(data[ends[cells.offset] : ends[-1]].to_pybytes())


def unwrapped(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(cells, '=""'), NO_TEXT, pc.replace_substring_regex(cells, rf"\A{_WRAPPED}\z", r"\1"))


def matches(values: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(values, rf"\A(?:{pattern})\z")


def every(mask: pa.Array) -> bool:
    """NULLs do not count."""
    return bool(pc.all(mask, min_count=0).as_py())


def where(mask: pa.Array, values: pa.Array) -> pa.Array:
    """NULL in place of the other values."""
    return values if every(mask) else pc.if_else(mask, values, pa.scalar(None, values.type))


def largest(numbers: pa.Array) -> int:
    return max(int(pc.max(numbers).as_py() or 0), 0)
