"""Stored metrics, arranged as each column's trends."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from math import isfinite
from typing import Any, NamedTuple

from milkrun.core.text import shorten, text_of
from milkrun.web.pages.figures import figure

Row = dict[str, Any]

CLASSES = {
    "numeric_only_values_count": "digits only",
    "alphabets_only_values_count": "letters only",
    "alphanumeric_only_values_count": "letters and digits",
    "contains_special_char_count": "special characters",
    "blank_count": "blank",
}
# In a number, that is all that a special character can be.
CLASSES_OF_NUMBERS = CLASSES | {"contains_special_char_count": "with a point or sign"}
_LABELS = {
    "total_count": "rows",
    "not_null_count": "not null",
    "null_count": "nulls",
    "distinct_values_count": "distinct",
    "min_value": "min",
    "max_value": "max",
    "mean": "mean",
    "stddev": "std. deviation",
    "min_length": "min length",
    "max_length": "max length",
    **CLASSES,
}
_MOST_SERIES = 8
# In place of a column's name.
WHOLE_TABLE = ""


class Trend(NamedTuple):
    label: str
    points: list[tuple[float, float | None]]
    low: str
    high: str
    latest: str


class TableTrends(NamedTuple):
    """What one task has stored about one column."""

    source: str
    runs: int
    first: datetime
    last: datetime
    approximate: bool
    moving: list[Trend]
    # Label and value of the metrics that never moved.
    flat: list[tuple[str, str]]
    # Label and latest value of those that moved, but are no numbers.
    changed: list[tuple[str, str]]


class Trends(NamedTuple):
    series: list[TableTrends]
    left_out: int


def trends_by_column(history: Iterable[Row]) -> dict[str, Trends]:
    """By the column's name in lower case. Tasks are kept apart, since each may have a `where` of its own."""
    grouped: dict[str, dict[tuple[str, ...], list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in _with_whole_table(list(history)):
        grouped[row["column_name"].lower()][_source(row)].append(row)
    return {column: _trends(list(sources.values())) for column, sources in grouped.items()}


def _source(row: Row) -> tuple[str, ...]:
    return row["pipeline"], row["task"], row["item"]


def _with_whole_table(history: list[Row]) -> Iterator[Row]:
    """A custom metric on which all columns always agree is the table's, and moves to a row of its own."""
    firsts: dict[tuple[object, ...], Row] = {}
    agree: dict[str, bool] = {}
    for row in history:
        first = firsts.setdefault((*_source(row), row["run_at"]), row)
        for name, value in (row["custom"] or {}).items() if row is not first else ():
            agree[name] = agree.get(name, True) and value == (first["custom"] or {}).get(name)

    def custom(row: Row, *, of_the_table: bool) -> dict[str, Any]:
        return {name: value for name, value in (row["custom"] or {}).items() if agree.get(name, False) == of_the_table}

    yield from (row | {"custom": custom(row, of_the_table=False)} for row in history)
    for first in firsts.values():
        if own := custom(first, of_the_table=True):
            yield first | dict.fromkeys(_LABELS) | {"column_name": WHOLE_TABLE, "custom": own}


def _trends(sources: list[list[Row]]) -> Trends:
    shown = sorted(sources, key=lambda rows: rows[-1]["run_at"], reverse=True)[:_MOST_SERIES]
    return Trends([_series(rows) for rows in shown], len(sources) - len(shown))


def _series(rows: list[Row]) -> TableTrends:
    source = " · ".join(filter(None, (rows[0][key] for key in ("pipeline", "task", "item"))))
    approximate = any(row["approximate"] for row in rows)
    series = TableTrends(source, len(rows), rows[0]["run_at"], rows[-1]["run_at"], approximate, [], [], [])
    times = [row["run_at"].timestamp() for row in rows]
    has_numbers = any(row["mean"] is not None for row in rows)
    for label, values, may_be_drawn in _metrics(rows, has_numbers):
        if all(value == values[0] for value in values):
            if values[0] is not None:
                series.flat.append((label, _text(values[0])))
        elif may_be_drawn and (trend := _trend(label, times, values)):
            _add(series.moving, trend)
        else:
            series.changed.append((label, _text(values[-1])))
    return series


def _add(trends: list[Trend], new: Trend) -> None:
    """Metrics that agree in every run, such as rows and not null, share a line."""
    for place, trend in enumerate(trends):
        if trend.points == new.points:
            trends[place] = trend._replace(label=f"{trend.label} = {new.label}")
            return
    trends.append(new)


def _metrics(rows: list[Row], has_numbers: bool) -> Iterable[tuple[str, list[Any], bool]]:
    for metric, label in (_LABELS | (CLASSES_OF_NUMBERS if has_numbers else {})).items():
        # The least of a text column may look like a number, but is not the least number.
        yield label, [row[metric] for row in rows], has_numbers or metric not in ("min_value", "max_value")
    for name in dict.fromkeys(name for row in rows for name in row["custom"] or ()):
        yield name, [(row["custom"] or {}).get(name) for row in rows], True


def _trend(label: str, times: list[float], values: Sequence[Any]) -> Trend | None:
    numbers = [_number(value) for value in values]
    known = [(number, value) for number, value in zip(numbers, values, strict=True) if number is not None]
    if not known:
        return None
    low, high = (_text(pick(known, key=lambda pair: pair[0])[1]) for pick in (min, max))
    return Trend(label, list(zip(times, numbers, strict=True)), low, high, _text(values[-1]))


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if isfinite(number) else None


def _text(value: Any) -> str:
    if value is None:
        return "none"
    return figure(value) if type(value) in (int, float) else shorten(text_of(value), 40)
