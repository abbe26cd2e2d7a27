"""The single figures of a report: its `values`, and each sheet's `totals` and `kpis`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from milkrun.core.errors import MilkrunError
from milkrun.core.formats import FLOAT_FORMAT, NUMBERS, SMALL_FLOAT
from milkrun.core.text import some
from milkrun.state.excerpts import Figure
from milkrun.tasks.report.burst import MAX_RECIPIENTS, Recipients
from milkrun.tasks.report.view import WHOLE_FORMAT, View, readable
from milkrun.tasks.report.writers.base import EVERYBODY
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.duckdb.dialect import DUCKDB
from milkrun.warehouses.types import Column

_FUNCTIONS = ("sum", "avg", "min", "max", "count")
FUNCTION_NAMES = {"avg": "average", "count": "count", "max": "maximum", "min": "minimum"}
_NO_AMOUNT = re.compile(r"(^|[_ ])(id|year|code|key|no)$", re.IGNORECASE)
_MOST_DECIMALS = 8
_VALUES = 'the query of "values"'


class ValueRow(NamedTuple):
    # For templates.
    by_name: dict[str, Any]
    figures: list[Figure]


class Values:
    """The rows of `values`. A recipient who has none gets NULLs."""

    def __init__(self) -> None:
        self.columns: list[Column] = []
        self._by_key: dict[str | None, tuple[Any, ...]] = {}

    def read(self, warehouse: Warehouse, query: str, recipients: Recipients | None, scratch: Path) -> None:
        with warehouse.local_rows(query, scratch) as local:
            self.columns = columns = local.columns
            key_at = recipients.key_position(columns, _VALUES, may_share=False) if recipients else None
            texts = ", ".join(DUCKDB.text(f"c{at}", column.type) for at, column in enumerate(columns))
            most = MAX_RECIPIENTS if recipients else 1
            rows = local.engine.fetch(f"SELECT *, {texts} FROM {local.relation} LIMIT {most + 1}").rows
        names = [column.name.lower() for column in columns]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise MilkrunError(f'{_VALUES} has the column "{repeated[0]}" twice; rename one')
        for row in rows:
            key = EVERYBODY if key_at is None else row[len(columns) + key_at]
            if key in self._by_key or len(rows) > most:
                whose = f' for the {columns[key_at].name} "{key}"' if key_at is not None else ""
                raise MilkrunError(f"{_VALUES} gives several rows{whose}; it must give one")
            self._by_key[key] = row

    def of(self, key: str) -> ValueRow:
        columns = self.columns
        row = self._by_key.get(key) or (None,) * (2 * len(columns))
        texts = zip(columns, row[len(columns) :], strict=True)
        figures = [Figure(name, readable(name), text, its.kind) for (name, its), text in texts]
        return ValueRow({column.name: value for column, value in zip(columns, row, strict=False)}, figures)


class _Aggregate(NamedTuple):
    name: str
    sql: str
    function: str = ""


class SheetFigures:
    """Works out a sheet's totals and KPIs for each recipient, from all of their rows."""

    def __init__(self, view: View, values: Values) -> None:
        self._view, self._values, spec = view, values, view.spec
        assert isinstance(spec.totals, Mapping)
        self._totals = {view.shown_at(name): self._aggregate(name, how) for name, how in spec.totals.items()}
        in_values = {column.name.lower(): at for at, column in enumerate(values.columns)}
        # Those that are a column's value in the only row.
        self._single: list[str] = []
        # A number is a position in `values`.
        self._kpis: list[tuple[str, _Aggregate | int]] = []
        for name in spec.kpis:
            own = view.column(name).name if view.has(name) else name
            if isinstance(spec.kpis, Mapping):
                self._kpis.append((own, self._aggregate(name, spec.kpis[name])))
            elif name.lower() in in_values:
                self._kpis.append((own, in_values[name.lower()]))
            elif not view.has(name):
                known = some([column.name for column in (*values.columns, *view.all_columns)])
                raise MilkrunError(
                    f'the KPI "{name}" is a column neither of {view.where} nor of "values"; name one of {known}, '
                    f'or say how to work it out, as in kpis: {{{name}: "sum(a) / sum(b)"}}'
                )
            elif total := self._totals.get(view.position(name)):
                self._kpis.append((own, total))
            else:
                self._single.append(own)
                self._kpis.append((own, _Aggregate(own, f"first({DUCKDB.name(own)})")))
        kpis = (each for _, each in self._kpis if isinstance(each, _Aggregate))
        self._aggregates = list(dict.fromkeys([*self._totals.values(), *kpis]))
        self._kinds: list[str] = []
        self._by_key: dict[str | None, Sequence[str | None]] = {}
        self._of_no_rows: Sequence[str | None] = ()

    @property
    def needs_rows(self) -> bool:
        return bool(self._aggregates)

    def _aggregate(self, name: str, how: str) -> _Aggregate:
        view, function = self._view, how.strip().lower()
        if function not in _FUNCTIONS:
            return _Aggregate(view.column(name).name if view.has(name) else name, view.as_sql(how))
        column = view.column(name)
        if function in ("sum", "avg") and not column.type.is_number:
            raise MilkrunError(f'"{column.name}" of {view.where} is {column.type.native}, which has no {function}')
        sql = f"{function}({DUCKDB.name(column.name)})"
        if function in ("sum", "avg") and column.type.kind == "float":
            # The plain sum of floats depends on the order in which threads finish. And 0.1 + 0.2 - 0.3 is zero.
            value = _as_written(DUCKDB.name(column.name))
            sql = f"CASE WHEN abs(fsum({value})) < fsum(abs({value}) * 1e-15) THEN 0 ELSE f{function}({value}) END"
        return _Aggregate(column.name, f"coalesce({sql}, 0)" if function == "sum" else sql, function)

    def read(self, engine: Warehouse, rows: str) -> None:
        """`rows` has the query's columns, and then `_burst_key`."""
        for each in self._aggregates:
            if not each.function:
                self._view.check_reach(engine, each.sql)
        named = self._view.named(rows, "_burst_key")
        selected = ", ".join(f"{each.sql} AS f{at}" for at, each in enumerate(self._aggregates))
        grouped = f"SELECT {selected}, _burst_key FROM {named} GROUP BY _burst_key"
        try:
            # HAVING refuses what would give several rows, such as unnest.
            checks = " OR ".join(f"{each.sql} IS NULL" for each in self._aggregates)
            columns = engine.columns_of(f"{grouped} HAVING {checks}")[:-1]
        except MilkrunError as error:
            raise MilkrunError(
                f'"totals" and "kpis" of {self._view.where} take {", ".join(_FUNCTIONS)}, or an aggregate such as '
                f"sum(a) / sum(b): {error}"
            ) from None
        self._kinds = [column.type.kind for column in columns]
        texts = ", ".join(_figure_text(f"f{at}", column) for at, column in enumerate(columns))
        self._by_key = {row[0]: row[1:] for row in engine.fetch(f"SELECT _burst_key, {texts} FROM ({grouped})").rows}
        # The count makes it one row even if each figure is a constant.
        of_no_rows = f"SELECT {selected}, count(*) FROM {named} WHERE FALSE"
        self._of_no_rows = engine.fetch(f"SELECT {texts} FROM ({of_no_rows})").rows[0]

    def of(self, key: str, rows: int, values_key: str) -> tuple[list[Figure | None], list[Figure]]:
        """The totals, one for each shown column or none at all; and the KPIs."""
        if self._single and rows > 1:
            name = self._single[0]
            raise MilkrunError(
                f'the KPI "{name}" is one figure, but {self._view.where} has {rows:,} rows. Say how they make one, as '
                f'in kpis: {{{name}: sum}} or {{{name}: "sum(a) / sum(b)"}}; or select it in "values"'
            )
        texts = self._by_key.get(key, self._of_no_rows)
        figures = {
            each: self._shown(each.name, Figure(each.name, "", text, kind, function=each.function), each.sql)
            for each, text, kind in zip(self._aggregates, texts, self._kinds, strict=True)
        }
        at_columns = range(len(self._view.columns) if self._totals else 0)
        totals = [figures[self._totals[at]] if at in self._totals else None for at in at_columns]
        kpis = [
            figures[each]
            if isinstance(each, _Aggregate)
            else self._shown(name, self._values.of(values_key).figures[each])
            for name, each in self._kpis
        ]
        return totals, list(map(self._as_kpi, kpis))

    def _shown(self, name: str, figure: Figure, sql: str = "") -> Figure:
        view, is_whole = self._view, figure.kind in ("integer", "decimal") and "." not in (figure.text or "")
        # The average of whole numbers keeps its decimals.
        code = (view.spec.formats if is_whole else view.own_formats).get(name)
        # A count of amounts is no amount, and the days between two dates are no date.
        is_count = figure.kind == "integer" and re.match(r"[(\s]*count", sql, re.IGNORECASE)
        if sql and view.has(name) and (is_count or view.column(name).type.is_number != (figure.kind in NUMBERS)):
            code = None
        if is_whole and (is_count or not _NO_AMOUNT.search(name)):
            code = code or WHOLE_FORMAT
        # Postgres gives an average sixteen decimals.
        if figure.kind == "decimal" and figure.text and len(figure.text.partition(".")[2]) > _MOST_DECIMALS:
            size = abs(float(figure.text))
            zeros = len(re.split("[1-9]", figure.text.partition(".")[2])[0])
            code = code or ("0.00" + "#" * min(zeros + 1, 28) if 0 < size < float(SMALL_FLOAT) else FLOAT_FORMAT)
        return replace(figure, label=view.spec.labels.get(name, readable(name)), format=code)

    def _as_kpi(self, figure: Figure) -> Figure:
        """Under the bare name of its column, an average would pass for a sum."""
        if figure.function not in FUNCTION_NAMES or figure.name in self._view.spec.labels:
            return figure
        return replace(figure, label=f"{figure.label} ({FUNCTION_NAMES[figure.function]})")


def _as_written(value: str) -> str:
    """A REAL that is shown as 1.1 counts as 1.1, and not as 1.100000024."""
    return f"if(typeof({value}) = 'FLOAT', CAST(CAST({value} AS VARCHAR) AS DOUBLE), {value})"


def _figure_text(value: str, column: Column) -> str:
    """A float keeps the 15 digits that it is sure of, so that equal rows give an equal figure."""
    if column.type.kind == "float":
        value = f"CASE WHEN isfinite({value}) THEN CAST(printf('%.15g', {_as_written(value)}) AS DOUBLE) END"
    return DUCKDB.text(value, column.type)
