"""A load's rows once they are in the warehouse, beside the table, where several statements can read them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from milkrun.core.errors import MilkrunError
from milkrun.core.text import shorten, text_of
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.target import FILE_COLUMN, Target
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import Column, find_column

if TYPE_CHECKING:
    import pyarrow as pa


class Arrived:
    """The columns have the table's names and types. In SQL the rows are called `arrived`, and the table's `present`."""

    def __init__(
        self, warehouse: Warehouse, target: Target, relation: str, columns: Sequence[Column], source: str, count: int
    ) -> None:
        self.warehouse = warehouse
        self.target = target
        self.dialect = warehouse.dialect
        self.table = warehouse.dialect.table(target.place)
        # What follows FROM. It may have more columns than those that go into the table.
        self.relation = relation
        self.columns = list(columns)
        # For messages, such as "the query".
        self.source = source
        self.count = count

    def column(self, name: str, key: str) -> Column:
        """The one that a key of the load names."""
        return find_column(self.columns, name, f'"{key}": {self.source}')

    def add_constant(self, column: Column, text: str | None = None) -> None:
        value = self.dialect.cast(self.dialect.literal(text), column.type)
        self.relation = (
            f"(SELECT arrived.*, {value} AS {self.dialect.name(column.name)} FROM {self.relation} AS arrived)"
        )
        self.columns.append(column)

    def listed(self, columns: Iterable[Column], of: str = "") -> str:
        return ", ".join(f"{of}{'.' if of else ''}{self.dialect.name(name)}" for name, _ in columns)

    def same_key(self, keys: Iterable[Column], one: str = "present", other: str = "arrived") -> str:
        return " AND ".join(f"{one}.{name} = {other}.{name}" for name in (self.dialect.name(key.name) for key in keys))

    def exact(self, column: Column, of: str) -> str:
        """The value in a form that every warehouse can compare and group, letter for letter."""
        value, kind = f"{of}.{self.dialect.name(column.name)}", column.type
        if kind.kind in ("nested", "other"):
            return self.dialect.text(value, kind)
        return self.dialect.comparable(value, kind) if kind.kind == "text" else value

    def differ(self, columns: Iterable[Column], one: str = "present", other: str = "arrived") -> str:
        tests = (f"({self.exact(each, one)} IS DISTINCT FROM {self.exact(each, other)})" for each in columns)
        return f"({' OR '.join(tests) or 'FALSE'})"

    def number_of(self, rows: str) -> int:
        """`rows` is what follows FROM."""
        return int(self.warehouse.value(f"SELECT count(*) FROM {rows}"))

    def insert(self) -> None:
        names = self.listed(self.columns)
        self.warehouse.execute(f"INSERT INTO {self.table} ({names}) SELECT {names} FROM {self.relation} AS arrived")

    def keep_first(self, keys: Sequence[Column], order: str) -> None:
        """Of the rows with one key, those that `order` puts first."""
        partition = ", ".join(self.dialect.partition_key(self.dialect.name(name), kind) for name, kind in keys)
        self.relation = f"""(SELECT * FROM (
                SELECT *, rank() OVER (PARTITION BY {partition} ORDER BY {order}) AS _milkrun_rank
                FROM {self.relation} AS arrived
            ) AS ranked WHERE _milkrun_rank = 1)"""

    def require_keys(self, keys: Sequence[Column]) -> None:
        """Every row has a key, and no other row has the same."""
        listed = self.listed(keys, "arrived")
        is_empty = " OR ".join(f"{self.listed([key], 'arrived')} IS NULL" for key in keys)
        found = self.warehouse.fetch(
            f"""SELECT count(*), {listed} FROM {self.relation} AS arrived
                GROUP BY {listed} HAVING count(*) > 1 OR {is_empty} LIMIT 1"""
        )
        for times, *values in found.rows:
            if None in values:
                name = keys[values.index(None)].name
                raise MilkrunError(f'{self.source} gives a row whose key "{name}" is NULL; fill it, or leave it out')
            dated = (each.name for each in self.columns if each.type.kind.startswith(("date", "timestamp")))
            raise refusal(
                f"{self.source} gives {times:,} rows with {shown_key(keys, values)}, and only one can be kept; "
                'add to "key" the columns that tell them apart',
                [Advice(f'if the row with the latest "{name}" should win', {"order_by": name}) for name in dated][:1],
            )

    def require_one_file_for_each(self, keys: Sequence[Column], advice: str) -> None:
        listed, file = self.listed(keys, "arrived"), f"arrived.{self.dialect.name(self.mark(FILE_COLUMN))}"
        found = self.warehouse.fetch(
            f"""SELECT min({file}), max({file}), {listed} FROM {self.relation} AS arrived
                GROUP BY {listed} HAVING min({file}) <> max({file}) LIMIT 1"""
        )
        for one, other, *values in found.rows:
            raise MilkrunError(f"{one} and {other} are of one time, and both have {shown_key(keys, values)}; {advice}")

    def require_one_in_table(self, keys: Sequence[Column], condition: str = "TRUE") -> None:
        """Of the arrived keys, among the rows that meet the condition."""
        listed = self.listed(keys, "present")
        found = self.warehouse.fetch(
            f"""SELECT count(*), {listed} FROM {self.table} AS present WHERE {condition}
                AND EXISTS (SELECT 1 FROM {self.relation} AS arrived WHERE {self.same_key(keys)})
                GROUP BY {listed} HAVING count(*) > 1 LIMIT 1"""
        )
        for times, *values in found.rows:
            raise MilkrunError(
                f"{self.target.name} already has {times:,} rows with {shown_key(keys, values)}, and needs one for each "
                'key; delete the extra rows, or add to "key" the columns that tell them apart'
            )

    def mark(self, name: str) -> str:
        """One of milkrun's own columns, as the table spells it."""
        own = (each.name for each in (self.target.existing.columns if self.target.existing else ()))
        return next((each for each in own if each.lower() == name), name)


def shown_key(keys: Sequence[Column], values: Sequence[object]) -> str:
    return ", ".join(f"{key.name} = {shorten(text_of(value), 60)!r}" for key, value in zip(keys, values, strict=True))


@contextmanager
def lent(warehouse: Warehouse, rows: "pa.RecordBatchReader", columns: Sequence[Column]) -> Iterator[str]:
    """A relation for `Arrived`. Rows may have more fields than `columns`, which stay as they are."""
    import pyarrow as pa

    dialect, types = warehouse.dialect, dict(columns)

    def selected(field: pa.Field) -> str:
        name, wanted = dialect.name(field.name), types.get(field.name)
        is_spelled = wanted and wanted.kind != "text" and pa.types.is_string(field.type)
        return f"{dialect.from_text(name, wanted)} AS {name}" if wanted and is_spelled else name

    with warehouse.arrow_relation(rows) as relation:
        query = f"SELECT {', '.join(map(selected, rows.schema))} FROM {relation} AS lent"
        with nullcontext(f"({query})") if warehouse.keeps_lent_rows else warehouse.scratch_table(query) as kept:
            yield kept
