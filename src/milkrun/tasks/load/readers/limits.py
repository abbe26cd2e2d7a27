"""The limits and the column names that several formats share."""

from collections.abc import Sequence

from milkrun.core.errors import MilkrunError
from milkrun.core.units import ByteSize
from milkrun.tasks.load.batches import RESERVED
from milkrun.warehouses.types import distinct_names

LONGEST_RECORD = ByteSize(16_000_000)
MOST_COLUMNS = 10_000
MOST_CELLS = 25_000_000
LARGEST_WORKBOOK = ByteSize(2_000_000_000)
DEEPEST_NESTING = 64
# In one piece, however wide the rows are.
PIECE_CELLS = 500_000

# Real data shrinks 5 to 50 times. A ratio refuses a bomb early, and lets an honest file be of any size.
_HIGHEST_RATIO = 250
_ALWAYS_ALLOWED = ByteSize(100_000_000)


def largest_decompressed(compressed: int) -> int:
    return max(int(_ALWAYS_ALLOWED), compressed * _HIGHEST_RATIO)


def require_plausible_size(decompressed: int, compressed: int, name: str) -> None:
    if decompressed > largest_decompressed(compressed):
        raise MilkrunError(
            f"{name} unpacks to more than {_ALWAYS_ALLOWED} and more than {_HIGHEST_RATIO} times its size, "
            "which is the limit; if it is sound, save it without compression"
        )


def require_width(columns: int, where: str) -> None:
    if columns > MOST_COLUMNS:
        raise MilkrunError(f"{where} has more columns than the limit of {MOST_COLUMNS:,}")


def require_cells(height: int, width: int, where: str) -> None:
    if height * width > MOST_CELLS:
        raise MilkrunError(
            f"{where} reaches row {height:,} and column {width:,}, which is more than the limit of "
            f"{MOST_CELLS:,} cells; delete stray cells far from the table, or save it as CSV"
        )
    require_width(width, where)


def too_deep(where: str) -> MilkrunError:
    return MilkrunError(f"{where}: values are nested deeper than the limit of {DEEPEST_NESTING} levels")


def column_names(keys: Sequence[str], name: str) -> list[str]:
    """Keys that differ only in case or padding are numbered in sorted order, so that every file agrees."""
    require_width(len(keys), name)
    order = sorted(range(len(keys)), key=keys.__getitem__)
    wanted = [keys[position].strip() or f"column_{position + 1}" for position in order]
    names = dict(zip(order, distinct_names([*RESERVED, *wanted])[len(RESERVED) :], strict=True))
    return [names[position] for position in range(len(keys))]
