"""Decimals that come as text, because their type allows more than 38 digits."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.warehouses.types import MOST_DIGITS

_PARTS = r"^-?0*(?P<whole>\d*)(?:\.(?P<fraction>\d*?)0*)?$"


def narrowed(batches: Iterator[pa.RecordBatch], wide: dict[int, int], scratch: Path) -> Iterator[pa.RecordBatch]:
    """Each such column as a decimal if all its values fit one, and otherwise as it is. Meanwhile the rows wait.

    `wide` has their declared scales, by position.
    """
    if not wide:
        yield from batches
        return
    before, after = dict.fromkeys(wide, 0), dict.fromkeys(wide, 0)
    with tempfile.TemporaryFile(dir=scratch) as spool:
        writer = None
        for batch in batches:
            writer = writer or pa.ipc.new_stream(spool, batch.schema)
            writer.write_batch(batch)
            for at in wide:
                parts = pc.extract_regex(batch.column(at), _PARTS)
                whole, fraction = (pc.max(pc.binary_length(part)).as_py() or 0 for part in parts.flatten())
                if parts.null_count > batch.column(at).null_count:  # Such as NaN.
                    whole = MOST_DIGITS + 1
                before[at], after[at] = max(before[at], whole), max(after[at], fraction)
        assert writer
        writer.close()
        spool.seek(0)
        fitting = [at for at in wide if before[at] + after[at] <= MOST_DIGITS]
        scales = {at: max(after[at], min(wide[at], MOST_DIGITS - before[at])) for at in fitting}
        for batch in pa.ipc.open_stream(spool):
            for at, scale in scales.items():
                # Arrow would count the zeros at the end among the digits.
                texts = pc.replace_substring_regex(batch.column(at), r"(\.\d*[1-9])0+$|\.0+$", r"\1")
                batch = batch.set_column(at, batch.schema.names[at], texts.cast(pa.decimal128(MOST_DIGITS, scale)))
            yield batch
