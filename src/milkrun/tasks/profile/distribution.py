"""Mean, standard deviation and a histogram, from the counts that a profile has made anyway."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

from milkrun.core.text import text_of
from milkrun.warehouses.types import ColumnType

BINS = 10
KINDS = ("integer", "decimal", "float", "date", "timestamp", "timestamptz")
_STEPPED = ("integer", "date")
# Sums of floats differ in their last digits with the order of adding.
_DIGITS = 12
_DIGITS_OF_A_WIDTH = 6

# Over the distinct values as numbers `x`, each `n` times.
AGGREGATES = {
    "low": "MIN(x)",
    "high": "MAX(x)",
    "numbers": "SUM(CASE WHEN x IS NOT NULL THEN n END)",
    "average": "SUM(x * n) / SUM(CASE WHEN x IS NOT NULL THEN n END)",
}


def with_edges(figures: str, column_type: ColumnType) -> str:
    """Adds `edge1` to `edge9`, where the bins after the first begin, to a query of the aggregates.

    They are rounded here, so that rows are compared with the very numbers that are printed.
    """
    if column_type.kind in _STEPPED:
        width, digits = f"CEIL((high - low + 1) / {BINS})", "0"
    elif column_type.is_number:
        width, digits = f"(high - low) / {BINS}", f"LEAST({_DIGITS_OF_A_WIDTH} - CEIL(LN(width) / LN(10)), 300)"
    else:  # Seconds, or microseconds.
        width, digits = f"(high - low) / {BINS}", "CASE WHEN width >= 10 THEN 0 ELSE 6 END"
    # A power of ten is exact as a float, and its inverse is not.
    up, down = (f"CASE WHEN width > 0 THEN POWER(10, GREATEST({sign}({digits}), 0)) END" for sign in ("", "-"))
    edges = (
        f"ROUND((low + {number} * width) * scale_up / scale_down) * scale_down / scale_up AS edge{number}"
        for number in range(1, BINS)
    )
    return f"""SELECT scaled.*, {", ".join(edges)} FROM (
        SELECT spaced.*, {up} AS scale_up, {down} AS scale_down FROM (
            SELECT measured.*, CASE WHEN high > low THEN {width} END AS width FROM ({figures}) AS measured
        ) AS spaced) AS scaled"""


def bin_sql(column_type: ColumnType) -> str:
    # On its way to a double, a decimal that equals an edge may land one step below it.
    x = "x + ABS(x) * 3e-16" if column_type.kind == "decimal" else "x"
    # A single-precision 0.7 is less than a double's.
    edge = f"CAST(edge{{}} AS {column_type.native})" if column_type.kind == "float" else "edge{}"
    branches = (f"WHEN {x} >= {edge.format(number)} THEN {number}" for number in range(BINS - 1, 0, -1))
    return f"CASE {' '.join(branches)} ELSE 0 END"


def distribution(
    figures: Mapping[str, Any], bins: Mapping[int, tuple[int, float]], column_type: ColumnType, zone: tzinfo
) -> dict[str, Any]:
    """`bins` holds each bin's rows, and their squared distances from the mean."""
    found: dict[str, Any] = {"mean": None, "stddev": None, "histogram": None}
    if not bins:
        return found
    rows = int(figures["numbers"])
    if column_type.is_number and rows == figures["not_null_count"]:  # With NaN or infinity there is no mean.
        found["mean"] = _rounded(figures["average"])
        if rows > 1:
            found["stddev"] = _rounded((sum(squares for _, squares in bins.values()) / (rows - 1)) ** 0.5)
    found["histogram"] = _histogram(
        figures, [bins.get(at, (0, 0))[0] for at in range(max(bins) + 1)], column_type, zone
    )
    return found


def _histogram(
    figures: Mapping[str, Any], counts: list[int], column_type: ColumnType, zone: tzinfo
) -> list[dict[str, Any]]:
    low, high = figures["low"], figures["high"]
    edges = [min(max(float(figures[f"edge{number}"]), low), high) for number in range(1, len(counts))]
    first, last = _edge(low, column_type, zone), _edge(high, column_type, zone)
    if column_type.is_number and figures["numbers"] == figures["not_null_count"]:
        # A double may have fewer digits than these, or more.
        first, last = (_without_zeros(figures[end]) for end in ("min_value", "max_value"))
    # A bin of whole numbers or days includes its last; any other ends where the next begins.
    short_of_next = 1 if column_type.kind in _STEPPED else 0
    starts = [first, *(_edge(edge, column_type, zone) for edge in edges)]
    ends = [*(_edge(edge - short_of_next, column_type, zone) for edge in edges), last]
    return [{"from": start, "to": end, "count": n} for start, end, n in zip(starts, ends, counts, strict=True)]


def _without_zeros(number: str) -> str:
    return number.rstrip("0").removesuffix(".") if "." in number and "e" not in number.lower() else number


def _rounded(number: float) -> float:
    return float(f"{number:.{_DIGITS}g}")


def _edge(number: float, column_type: ColumnType, zone: tzinfo) -> str:
    if column_type.kind == "date":
        return text_of(date(1970, 1, 1) + timedelta(days=number))
    if column_type.is_number:
        return str(int(number)) if column_type.kind == "integer" else repr(number + 0.0).removesuffix(".0")
    moment = datetime(1970, 1, 1) + timedelta(seconds=number)
    return str(moment.replace(tzinfo=UTC).astimezone(zone) if column_type.kind == "timestamptz" else moment)
