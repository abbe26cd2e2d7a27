"""The page of `milkrun profile --html`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from milkrun.core.text import shorten, text_of
from milkrun.tasks.check.samples import shown
from milkrun.web.pages.render import render_page
from milkrun.web.pages.trends import CLASSES, CLASSES_OF_NUMBERS, WHOLE_TABLE, Row, Trends, trends_by_column

# All lines share these, so that a wide table with a long history still opens quickly.
_POINTS_ON_A_PAGE = 150_000
_POINTS_IN_A_LINE = (24, 730)
_VALUE_LENGTH = 200
# Earlier runs may have stored values that this page must not show.
_NO_SAMPLES = dict.fromkeys(["min_value", "max_value", "mean", "stddev", "custom"])


class _ProfiledTable(NamedTuple):
    name: str
    columns: list[tuple[Row, Trends | None]]
    trends: Trends | None


def profile_page(
    tables: Mapping[str, list[Row]], history: Mapping[str, list[Row]], where: str | None, *, samples: bool
) -> str:
    """`tables` holds each table's rows of metrics, and `history` those that earlier runs stored."""
    parts = [_table(name, rows, history.get(name, []), samples) for name, rows in tables.items()]
    trends = [trends for part in parts for _, trends in part.columns if trends]
    lines = sum(len(series.moving) for each in trends for series in each.series)
    fewest, most = _POINTS_IN_A_LINE
    return render_page(
        "profile.html",
        tables=parts,
        where=where,
        classes=CLASSES,
        classes_of_numbers=CLASSES_OF_NUMBERS,
        value=_value,
        most_points=min(max(_POINTS_ON_A_PAGE // (lines or 1), fewest), most),
    )


def _table(name: str, rows: list[Row], history: list[Row], samples: bool) -> _ProfiledTable:
    trends = trends_by_column(history if samples else (row | _NO_SAMPLES for row in history))
    return _ProfiledTable(
        name, [(row, trends.get(row["column_name"].lower())) for row in rows], trends.get(WHOLE_TABLE)
    )


def _value(value: Any, limit: int = _VALUE_LENGTH) -> str:
    return "" if value is None else shown(shorten(text_of(value), limit))
