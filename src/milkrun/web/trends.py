"""How the figures in a pipeline's task details moved over its last runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from milkrun.state.views import PastDetails
from milkrun.tasks.check.labels import numbered

RUNS_IN_A_TREND = 30


class _RuleDetails(Struct):
    rule: str
    status: str
    failing_count: int | None = None


class _ColumnDetails(Struct):
    table_name: str
    column_name: str
    total_count: int
    null_count: int


class _Details(Struct):
    rules: tuple[_RuleDetails, ...] = ()
    metrics: tuple[_ColumnDetails, ...] = ()
    rows: int | None = None
    rejected: int | None = None


class TaskTrend(NamedTuple):
    task: str
    label: str
    points: list[tuple[float, int]]


def trends_of(history: Sequence[PastDetails]) -> list[TaskTrend]:
    """Failing rules come first. A figure that was always zero is left out."""
    lines: dict[tuple[int, str, str], dict[float, int]] = defaultdict(dict)
    for scheduled_at, task, details in history:
        moment = scheduled_at.timestamp()
        for rank, label, value in _figures(msgspec.json.decode(details, type=_Details)):
            if value is not None:
                lines[rank, task, label][moment] = value
    return [
        TaskTrend(task, label, list(points.items()))
        for (_, task, label), points in sorted(lines.items())
        if len(points) > 1 and any(points.values())
    ]


def _figures(details: _Details) -> Iterator[tuple[int, str, int | None]]:
    # Stored results are not trusted to have distinct labels: two figures under one label would lose one.
    for rule, label in zip(details.rules, numbered(rule.rule for rule in details.rules), strict=True):
        # A rule such as row_count fails as a whole, which counts as one failure.
        yield 0, f"failures of {label}", rule.failing_count or int(rule.status != "passed")
    yield 1, "rejected rows", details.rejected
    yield 2, "rows", details.rows
    for column in details.metrics:
        yield 2, f"rows of {column.table_name}", column.total_count
        yield 3, f"nulls in {column.table_name}.{column.column_name}", column.null_count
