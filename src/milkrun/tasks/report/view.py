"""A sheet's description, applied to the columns that its query turned out to have."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from milkrun.config.model.sheets import Chart, Sheet
from milkrun.core.errors import MilkrunError
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.duckdb.dialect import DUCKDB
from milkrun.warehouses.types import Column, distinct_names, find_column

WHOLE_FORMAT = "#,##0"


class ColorRule(NamedTuple):
    """A `highlight`."""

    condition: str
    fill: str
    # Positions among the shown columns.
    columns: frozenset[int]


class View:
    """In `relation`, the shown columns come first, as c0, c1 and so on; then the hidden ones; then h0, h1 and so on."""

    def __init__(
        self,
        spec: Sheet,
        columns: Sequence[Column],
        where: str = "the query",
        *,
        is_designed: bool = False,
        as_sql: Callable[[str], str] = str,
    ) -> None:
        self.where, self._own, self._is_designed, self._as_sql = where, list(columns), is_designed, as_sql
        hidden = {self.column(name).name for name in spec.hide}
        # For each column of `relation`, its position in the query.
        self.order = sorted(range(len(columns)), key=lambda at: columns[at].name in hidden)
        self.all_columns = [columns[at] for at in self.order]
        self.columns = [column for column in self.all_columns if column.name not in hidden]
        if not self.columns:
            raise MilkrunError(f'"hide" leaves no column of {where}; show one at least')
        kpis = {name.lower(): name for name in spec.kpis if not self.has(name)}
        formats, labels = (
            {kpis.get(name.lower()) or self.column(name).name: text for name, text in texts.items()}
            for texts in (spec.formats, spec.labels)
        )
        charts = [self._with_real_names(chart) for chart in spec.all_charts]
        # A whole number may be a year or an id. One that is added up or drawn is an amount, and gets separators.
        totals = spec.totals if isinstance(spec.totals, Mapping) else dict.fromkeys(spec.totals, "sum")
        amounts = [name for name, how in totals.items() if how.strip().lower() == "sum"]
        amounts += (name for chart in charts for name in (*chart.y, *chart.y2) if is_designed or spec.charts)
        whole = [it.name for it in map(self.column, amounts) if it.type.kind != "float" and not it.type.scale]
        # Those that the user wrote.
        self.own_formats = formats
        formats = {name: WHOLE_FORMAT for name in whole if self.column(name).type.is_number} | formats
        # With the columns spelled as the query has them, and all charts under `charts`.
        self.spec = replace(spec, totals=totals, formats=formats, labels=labels, chart=None, charts=charts)
        # Of each shown column: its name in a file for programs, its heading for people, and its own number format.
        self.labels = [labels.get(column.name, column.name) for column in self.columns]
        self.headings = [self.heading(column.name) for column in self.columns]
        self.formats = [formats.get(column.name) for column in self.columns]
        for label in labels.values():
            if self.headings.count(label) > 1:
                raise MilkrunError(f'two columns of {where} would have the heading "{label}"; change "labels"')
        everything = frozenset(range(len(self.columns)))
        self.rules = [
            ColorRule(self.as_sql(each.when), each.fill, frozenset(map(self.shown_at, each.columns)) or everything)
            for each in spec.highlight
        ]

    def as_sql(self, expression: str) -> str:
        """Of a total, a KPI or a condition."""
        return f"({self._as_sql(expression)}\n)"

    def has(self, name: str) -> bool:
        return any(column.name.lower() == name.lower() for column in self._own)

    def column(self, name: str) -> Column:
        return find_column(self._own, name, self.where)

    def position(self, name: str) -> int:
        return self.all_columns.index(self.column(name))

    def shown_at(self, name: str) -> int:
        if (at := self.position(name)) >= len(self.columns):
            raise MilkrunError(f'"{name}" of {self.where} is hidden, so it can have no total or color; show it')
        return at

    def heading(self, name: str) -> str:
        return self.spec.labels.get(name, readable(name) if self._is_designed else name)

    @property
    def labelled_columns(self) -> list[Column]:
        return [column._replace(name=label) for column, label in zip(self.columns, self.labels, strict=True)]

    def rule_at(self, at: int) -> str | None:
        """SQL for the position in `rules` of the one that colors a row's cell, or NULL. None if none ever does."""
        cases = [f"WHEN h{number} THEN {number}" for number, rule in enumerate(self.rules) if at in rule.columns]
        return f"CASE {' '.join(cases)} END" if cases else None

    def check_reach(self, engine: Warehouse, sql: str) -> None:
        """In a burst, a window function or a subquery would see the rows of all recipients."""
        ((tree,),) = engine.fetch(f"SELECT json_serialize_sql({DUCKDB.literal(f'SELECT {sql}')})").rows
        for node, words in (("WINDOW", "window function"), ("SUBQUERY", "subquery")):
            if f'"class":"{node}"' in tree:
                raise MilkrunError(
                    f'"totals", "kpis" and "highlight" of {self.where} take no {words}, since they are of its rows '
                    'alone; select it in the query, and name that column in "hide"'
                )

    def check_rules(self, engine: Warehouse, rows: str) -> None:
        """So that an error names its condition, and not the long query that holds it. It reads no row."""
        for rule, spec in zip(self.rules, self.spec.highlight, strict=True):
            self.check_reach(engine, rule.condition)
            try:
                (result,) = engine.columns_of(f"SELECT {rule.condition} FROM {self.named(rows)} WHERE {rule.condition}")
                problem = "" if result.type.kind == "boolean" else f"it gives {result.type.native}"
            except MilkrunError as error:
                problem = str(error)
            if problem:
                raise MilkrunError(f'"highlight" of {self.where} needs a condition, not "{spec.when}": {problem}')

    def named(self, rows: str, *further: str) -> str:
        """For a user's SQL: the query's rows under their own names. `further` are columns that follow the query's."""
        names = ", ".join([*self._names, *further])
        return f"(SELECT * FROM {rows}) AS sheet({names})"

    def relation(self, rows: str, *further: str) -> str:
        """`rows` has the query's columns in its own order."""
        if not self.rules and self.order == sorted(self.order):
            return rows
        names = self._names
        selected = [f"{names[own]} AS c{at}" for at, own in enumerate(self.order)]
        selected += (f"coalesce({rule.condition}, FALSE) AS h{at}" for at, rule in enumerate(self.rules))
        return f"(SELECT {', '.join([*selected, *further])} FROM {self.named(rows, *further)})"

    @property
    def _names(self) -> list[str]:
        _, *names = distinct_names(["_burst_key", *(column.name or "_" for column in self._own)])
        return list(map(DUCKDB.name, names))

    def _with_real_names(self, chart: Chart) -> Chart:
        for column in map(self.column, [*chart.y, *chart.y2]):
            if not column.type.is_number:
                raise MilkrunError(
                    f'the chart of {self.where} needs numbers, but "{column.name}" is {column.type.native}; cast it'
                )
        x = self.column(chart.x)
        if chart.type == "scatter" and not x.type.is_number:
            raise MilkrunError(f'a scatter chart needs numbers in "x", but "{x.name}" of {self.where} has none')
        y, y2 = ([self.column(name).name for name in names] for names in (chart.y, chart.y2))
        return replace(chart, x=x.name, y=y, y2=y2, series=chart.series and self.column(chart.series).name)


def readable(name: str) -> str:
    """`paid_on`, and Snowflake's `PAID_ON`, become "Paid on". A name that somebody has styled stays."""
    if " " in name or not (name.islower() or (name.isupper() and ("_" in name or len(name) > 3))):
        return name
    words = ["ID" if word == "id" else word for word in name.lower().split("_") if word]
    text = " ".join(words)
    return text[:1].upper() + text[1:] or name
