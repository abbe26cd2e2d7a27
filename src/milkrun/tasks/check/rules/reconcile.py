"""reconcile: two queries give the same rows, matched by key.

The sides are stacked and grouped by key. Unlike a join, that reads each side once, keeps NULL keys, and
does not multiply rows when a key is repeated on both sides.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from milkrun.config.model.quality import Reconcile, Side
from milkrun.core.errors import MilkrunError
from milkrun.core.text import count, some
from milkrun.core.units import Margin
from milkrun.tasks.check.rules.base import CheckContext, Expectation, Failures, Finding
from milkrun.tasks.check.rules.comparison import carried, common_type, compared, differs
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.dialect import Dialect
from milkrun.warehouses.remote import with_own_names
from milkrun.warehouses.types import Column, ColumnType, distinct_names, find_column

_TEXT = ColumnType("text")
_AS_TEXT = ("binary", "nested", "other")


class Relation(NamedTuple):
    # Such as "the left query".
    name: str
    query: str
    columns: list[Column]

    def column(self, name: str) -> Column:
        found = find_column(self.columns, name, self.name)
        if sum(column.name.lower() == name.lower() for column in self.columns) > 1:
            raise MilkrunError(f'{self.name} has two columns named "{name}"; rename one')
        return found


def relation_of(side: str | Side, name: str, check: CheckContext) -> Relation:
    context, warehouse = check.context, check.warehouse
    side = Side(query=side) if isinstance(side, str) else side
    if side.warehouse in (None, context.task.warehouse or "default"):
        query = check.query(side.query)
        return Relation(name, query, warehouse.columns_of(query))
    # The rows wait in a file. Were one connection to pull straight from the other, two names for one DuckDB
    # file could each wait for threads that the other holds.
    with context.scratch() as folder:
        with context.warehouse(side.warehouse, only_reads=True) as source, source.reading():
            query, is_alike = context.query(side.query, source), source.dialect is warehouse.dialect
            with _readable(source, query, folder) as (engine, query, columns):
                if not is_alike:
                    query, columns = _portable(query, columns, engine.dialect)
                _spool(engine, query, folder / "rows.arrows")
        types = [its if is_alike else _TEXT if its.kind == "other" else its._replace(native="") for _, its in columns]
        return Relation(name, _copy(folder / "rows.arrows", columns, types, check), columns)


@contextmanager
def _readable(source: Warehouse, query: str, scratch: Path) -> Iterator[tuple[Warehouse, str, list[Column]]]:
    """A database that milkrun only reads gets no SQL of milkrun's own, so its rows pass through DuckDB."""
    if not source.is_read_only:
        yield source, query, source.columns_of(query)
        return
    with source.local_rows(query, scratch) as rows:
        yield rows.engine, with_own_names(rows), rows.columns


def _portable(query: str, columns: list[Column], dialect: Dialect) -> tuple[str, list[Column]]:
    """What has no like type on another kind of warehouse travels in its text form, as the kind "other"."""
    if not any(its.kind in _AS_TEXT for _, its in columns):
        return query, columns
    named = [(dialect.name(name), its) for name, its in columns]
    selected = (f"{dialect.text(name, its) if its.kind in _AS_TEXT else name} AS {name}" for name, its in named)
    travelling = [Column(name, its._replace(kind="other") if its.kind in _AS_TEXT else its) for name, its in columns]
    return f"SELECT {', '.join(selected)} FROM ({query}) AS side", travelling


def _spool(source: Warehouse, query: str, path: Path) -> None:
    """Writes no file when there is no row."""
    import pyarrow as pa

    batches = source.stream(query)
    if (first := next(batches, None)) is None:
        return
    with pa.ipc.new_stream(str(path), first.schema) as writer:
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(batch)


def _copy(path: Path, columns: list[Column], types: list[ColumnType], check: CheckContext) -> str:
    import pyarrow as pa

    warehouse, dialect = check.warehouse, check.dialect
    table = check.temporary_table(
        f"{dialect.name(column.name)} {dialect.type_name(column_type)}"
        for column, column_type in zip(columns, types, strict=True)
    )
    if path.exists():
        with pa.OSFile(str(path)) as file, warehouse.arrow_relation(pa.ipc.open_stream(file)) as rows:
            warehouse.execute(f"INSERT INTO {table} SELECT * FROM {rows}")
    return f"SELECT * FROM {table}"


DESCRIPTION = ("break", "column_name", "left_value", "right_value")
_COLUMNS_OF_A_MISSING_ROW = 20


class _Comparison(NamedTuple):
    """One way in which a key can break. After `condition` come the values of `DESCRIPTION`, as SQL."""

    condition: str
    kind: str
    column_name: str = "NULL"
    left_value: str = "NULL"
    right_value: str = "NULL"


class Differences:
    def __init__(
        self,
        left: Relation,
        right: Relation,
        key: list[str],
        values: list[str],
        tolerance: Margin | None,
        dialect: Dialect,
    ) -> None:
        self._sides = {"l": left, "r": right}
        self._key = key
        self._values = values
        self._tolerance = tolerance
        self._dialect = dialect
        self._key_aliases = ", ".join(f"k{number}" for number in range(len(key)))
        self._names = [dialect.name(name) for name in distinct_names([*key, *DESCRIPTION])]

    def keys(self) -> str:
        """One row per key: how often each side has it (l_rows, r_rows), and its values (l0, r0, l1, …)."""
        values = "".join(f", MAX({side}{n}) AS {side}{n}" for n in range(len(self._values)) for side in "lr")
        return f"""SELECT {self._key_aliases}, COUNT(l_row) AS l_rows, COUNT(r_row) AS r_rows{values}
            FROM ({self._half("l")} UNION ALL {self._half("r")}) AS stacked GROUP BY {self._key_aliases}"""

    def rows(self) -> str:
        """One row per break, in the order of the keys."""
        return f"{self._unordered()} ORDER BY {', '.join(f'broken.k{n}' for n in range(len(self._key)))}, tests.test"

    def tally(self) -> str:
        kind = self._names[len(self._key)]
        return f"SELECT {kind}, COUNT(*) FROM ({self._unordered()}) AS breaks GROUP BY {kind} ORDER BY {kind}"

    def _unordered(self) -> str:
        tests = self._tests()

        def chosen(part: int) -> str:
            return f"CASE tests.test {' '.join(f'WHEN {n} THEN {test[part]}' for n, test in enumerate(tests))} END"

        text = self._dialect.type_name(ColumnType("text"))
        shown = [f"broken.k{n}" for n in range(len(self._key))]
        shown += [f"CAST({chosen(part)} AS {text})" for part in range(1, len(_Comparison._fields))]
        numbers = " UNION ALL ".join(f"SELECT {n} AS test" for n in range(len(tests)))
        broken = " OR ".join(test.condition for test in tests)
        return f"""SELECT {", ".join(f"{value} AS {name}" for value, name in zip(shown, self._names, strict=True))}
            FROM (SELECT * FROM ({self.keys()}) AS by_key WHERE {broken}) AS broken
            CROSS JOIN ({numbers}) AS tests WHERE {chosen(0)}"""

    def _half(self, own: str) -> str:
        dialect, relation = self._dialect, self._sides[own]
        selected = [f"{'1' if side == own else 'NULL'} AS {side}_row" for side in "lr"]
        for number, name in enumerate(self._key):
            column, common = relation.column(name), self._common(name, as_key=True)
            selected.append(f"{compared(_in_side(column, dialect), column.type, common, dialect)} AS k{number}")
        for number, column in enumerate(map(relation.column, self._values)):
            value, _ = carried(_in_side(column, dialect), column.type, dialect)
            selected += [f"{value if side == own else 'NULL'} AS {side}{number}" for side in "lr"]
        return f"SELECT {', '.join(selected)} FROM ({relation.query}) AS side"

    def _tests(self) -> list[_Comparison]:
        literal = self._dialect.literal
        counts = {"left_value": self._row_count("l"), "right_value": self._row_count("r")}
        return [
            _Comparison("l_rows = 0", literal("missing on the left"), right_value=self._whole_row("r")),
            _Comparison("r_rows = 0", literal("missing on the right"), left_value=self._whole_row("l")),
            _Comparison("l_rows > 1", literal("repeated on the left"), **counts),
            _Comparison("r_rows > 1", literal("repeated on the right"), **counts),
            *(self._difference(number, name) for number, name in enumerate(self._values)),
        ]

    def _difference(self, number: int, name: str) -> _Comparison:
        dialect, common = self._dialect, self._common(name, as_key=False)
        left, right = (compared(*self._value(side, number), common, dialect) for side in "lr")
        # Of a repeated key, nobody can say which rows belong together.
        condition = f"(l_rows = 1 AND r_rows = 1 AND {differs(left, right, common, self._tolerance, dialect)})"
        texts = (dialect.text(*self._value(side, number)) for side in "lr")
        return _Comparison(condition, dialect.literal("different"), dialect.literal(name), *texts)

    def _whole_row(self, side: str) -> str:
        dialect = self._dialect
        parts = [
            f"{dialect.literal(f'{name}=')} || COALESCE({dialect.text(*self._value(side, number))}, 'NULL')"
            for number, name in enumerate(self._values[:_COLUMNS_OF_A_MISSING_ROW])
        ]
        if len(self._values) > len(parts):
            parts.append(dialect.literal(f"and {len(self._values) - len(parts):,} more"))
        row = " || ', ' || ".join(parts) or "NULL"
        return f"CASE WHEN {side}_rows = 1 THEN {row} ELSE {self._row_count(side)} END"

    def _row_count(self, side: str) -> str:
        number = self._dialect.text(f"{side}_rows", ColumnType("integer"))
        return f"{number} || CASE WHEN {side}_rows = 1 THEN ' row' ELSE ' rows' END"

    def _value(self, side: str, number: int) -> tuple[str, ColumnType]:
        alias = f"{side}{number}"
        return alias, carried(alias, self._sides[side].column(self._values[number]).type, self._dialect)[1]

    def _common(self, name: str, *, as_key: bool) -> ColumnType:
        return common_type(self._sides["l"].column(name), self._sides["r"].column(name), as_key=as_key)


def _in_side(column: Column, dialect: Dialect) -> str:
    """Qualified, since a side's own columns may be called k0 or l1 too."""
    return f"side.{dialect.name(column.name)}"


def reconcile(spec: Reconcile, check: CheckContext) -> Iterator[Expectation]:
    render = check.context.render
    left = relation_of(spec.left, "the left query", check)
    right = relation_of(spec.right, "the right query", check)
    key = list(dict.fromkeys(left.column(render(name)).name for name in spec.key))
    names = _all_columns(left, right) if spec.columns is None else map(render, spec.columns)
    values = [name for name in dict.fromkeys(left.column(name).name for name in names) if name not in key]
    breaks = Differences(left, right, key, values, spec.tolerance, check.dialect)

    def judge(_: None) -> Finding:
        tally = check.warehouse.fetch(breaks.tally()).rows
        number = sum(times for _, times in tally)
        kinds = ", ".join(f"{times:,} {kind}" for kind, times in tally)
        return Finding(not number, count(number, "break") + (f" ({kinds})" if tally else ""), number)

    expected = "the same rows on both sides" + (f", numbers within {spec.tolerance}" if spec.tolerance else "")
    failures = Failures(breaks.rows(), out_of=breaks.keys())
    yield Expectation(f"reconcile {', '.join(key)}", expected, judge, failures=failures)


def _all_columns(left: Relation, right: Relation) -> list[str]:
    """A column on one side only is refused: to pass over it would hide a misspelt alias."""
    on_left, on_right = ({column.name.lower() for column in side.columns} for side in (left, right))
    if lone := sorted(on_left ^ on_right):
        raise MilkrunError(
            f'only one side has {some(lone)}; give both the same columns, or list those to compare in "columns"'
        )
    return [column.name for column in left.columns]
