"""What milkrun asks of a warehouse. Loading, quality and reports are written once, above this."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

from milkrun.core.errors import MilkrunError, suggest
from milkrun.core.registry import Lazy
from milkrun.warehouses.dialect import Dialect
from milkrun.warehouses.types import Column, Rows, Table, TableName, find_column

if TYPE_CHECKING:
    from pathlib import Path

    import pyarrow as pa

    from milkrun.core.stop import Stop
    from milkrun.core.waiting import Waiting


class LocalRows(NamedTuple):
    """A query's rows where DuckDB can format them."""

    engine: Warehouse
    # What follows FROM. It may be read only once, and calls its columns c0, c1 and so on.
    relation: str
    # With the query's own names.
    columns: list[Column]


class ScriptWatch(NamedTuple):
    """What the caller of `run_script` wants to know and to prevent. Positions count the statements from 0."""

    # Called in the script's first transaction, before its statements, and reads what they will read.
    # On a warehouse without snapshots it is called just before the script.
    before: Callable[[], None] | None = None
    # The statements that `may_commit` and `undone` tell about.
    inserts: Collection[int] = ()
    # If one of these adds a row, its transaction is rolled back and RowsAdded is raised.
    must_add_nothing: Collection[int] = ()
    # For each of `inserts` that has added rows, or may add some: as late as possible before they become durable.
    may_commit: Callable[[int], None] = lambda _: None
    # After `may_commit`, once it is certain that the statement added nothing or was rolled back.
    undone: Callable[[int], None] = lambda _: None


class StorageLayout(NamedTuple):
    """How a table's rows are arranged, so that queries read fewer of them. It changes no result."""

    partition_by: str | None = None
    every: str = "day"
    cluster_by: tuple[str, ...] = ()

    def __str__(self) -> str:
        parts = [f"a partition for each {self.every} of {self.partition_by}"] if self.partition_by else []
        parts += [f"clustering by {', '.join(self.cluster_by)}"] if self.cluster_by else []
        return " and ".join(parts) or "no partitions by a date column, and no clustering"


class RowsAdded(MilkrunError):
    """A statement that had to add nothing has added rows, and was rolled back."""

    def __init__(self, position: int) -> None:
        super().__init__(f"statement {position + 1} would add rows, and was rolled back")
        self.position = position


@runtime_checkable
class SingleProcessSource(Protocol):
    """The source of a warehouse that only one process can open at a time."""

    def left_closed(self, stop: Stop, waiting: Callable[[Waiting | None], None]) -> AbstractContextManager[None]:
        """Waits until nobody uses the warehouse, and keeps this process's tasks out until the block ends."""


class Warehouse(ABC):
    """One connection, in the pipeline's time zone, for one thread.

    Every method raises MilkrunError, marked as retryable or not, and Stopped once the task is stopped.
    """

    dialect: Dialect
    # Makes its Bulk, if it can read and write a stage's files by itself.
    bulk: Lazy | None = None
    # Without it, a transaction does not see its own rows, and `execute` in one cannot count them.
    has_transactional_ddl = True
    # Whether all the queries inside `reading` see the same data.
    has_snapshots = True
    # Whether a pipeline can be deployed into it, and then loads tables with no milkrun process.
    has_own_tasks = False
    # Whether several statements can read what `arrow_relation` lends.
    keeps_lent_rows = False
    # Whether it arranges a table as a StorageLayout says.
    has_layouts = False
    # An application's database, which milkrun only queries. Whatever would write raises.
    is_read_only = False
    # Where milkrun keeps its own tables. Only `doctor --deep` changes it, to leave the real ones alone.
    own_schema = "milkrun"

    def own(self, table: TableName) -> TableName:
        """One of milkrun's own tables, as this connection has it."""
        return TableName((self.own_schema, table.parts[-1]))

    def bytes_billed(self) -> int | None:
        """For this connection's work so far. None where queries are not billed by their bytes."""
        return None

    @abstractmethod
    def execute(self, statement: str) -> int:
        """Returns how many rows it changed."""

    @abstractmethod
    def fetch(self, query: str) -> Rows: ...

    def fetch_unaltered(self, query: str) -> Rows:
        """For a user's own query: a value that Python cannot hold comes as text."""
        return self.fetch(query)

    def first_rows(self, query: str, most: int) -> Rows:
        """As `fetch_unaltered`. If there were more rows, the connection may be of no further use."""
        return self.fetch_unaltered(f"SELECT * FROM ({query}) AS limited LIMIT {most}")

    def fetch_each(self, queries: Sequence[str]) -> Iterator[Rows]:
        """In order, inside `reading`. A warehouse that gives a query one core may run several at once."""
        return map(self.fetch, queries)

    @abstractmethod
    def stream(self, query: str, batch_rows: int = 100_000) -> Iterator[pa.RecordBatch]:
        """The connection serves nothing else until the last batch is taken."""

    @abstractmethod
    def columns_of(self, query: str) -> list[Column]:
        """Without running it. Repeated names are kept as they are."""

    def rows_since(self, query: str, column: Column, lowest: object) -> str:
        """The query, limited to the rows whose column is NULL or at least `lowest`. It may give more, never fewer."""
        name = self.dialect.name(column.name)
        condition = f"{name} >= {self.dialect.literal(lowest)} OR {name} IS NULL"
        if column.type.kind == "text":  # The cursor is the greatest by code point, which a collation may not follow.
            condition += f" OR {self.dialect.comparable(name, column.type)} >= {self.dialect.literal(lowest)}"
        return f"SELECT * FROM ({query}) AS recent WHERE {condition}"

    @abstractmethod
    def run_script(self, statements: Sequence[str], watch: ScriptWatch | None = None) -> int:
        """Runs a user's statements in one transaction, and returns how many rows they changed."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def reading(self) -> AbstractContextManager[None]:
        """Inside the block all queries see the same data, and none can write."""

    def require_unchanged(self, table: TableName, where: str, columns: Sequence[str], refusal: MilkrunError) -> None:
        """Call it once in a transaction, before reading these rows. The table may not exist yet.

        A warehouse that tries a commit again after a conflict raises `refusal` instead, if they have changed since.
        """
        return

    def require_loadable(self, table: TableName) -> None:
        """Raises if rows from this machine cannot reach the table, before any is sent."""
        return

    def hold_tables(self, tables: Collection[TableName]) -> AbstractContextManager[None]:
        """A snapshot that begins inside the block stays true of these tables, even if somebody truncates them."""
        return nullcontext()

    def change_token(self, tables: Collection[TableName]) -> object | None:
        """Two equal tokens prove that none of the tables changed between them. None if the warehouse cannot tell.

        Ask outside a transaction. The names are as for `view_definitions`. With a view, name its tables too.
        """
        return None

    def has_met_a_row_policy(self) -> bool:
        """In this connection's queries, where only those show one. Its rows can change while the token does not."""
        return False

    @abstractmethod
    def arrow_relation(self, rows: pa.RecordBatchReader | pa.Table) -> AbstractContextManager[str]:
        """Lends rows to the warehouse, under a name that one statement can select from."""

    @abstractmethod
    def local_rows(self, query: str, scratch: Path) -> AbstractContextManager[LocalRows]: ...

    def append(self, table: TableName, rows: pa.RecordBatchReader) -> int:
        """Into the columns that have the rows' names. Returns how many, as `execute` does."""
        names = ", ".join(map(self.dialect.name, self.names_in(table, rows.schema.names)))
        with self.arrow_relation(rows) as relation:
            selected = ", ".join(map(self.dialect.name, rows.schema.names))
            return self.execute(f"INSERT INTO {self.dialect.table(table)} ({names}) SELECT {selected} FROM {relation}")

    def names_in(self, table: TableName, names: Sequence[str]) -> list[str]:
        """As the table spells them."""
        found = self.describe(table)
        return [find_column(found.columns if found else [], name, str(table)).name for name in names]

    @contextmanager
    def temporary_table(self, query: str, before: Callable[[], None] | None = None) -> Iterator[str]:
        """The query's rows, under a name that only this connection sees. `before` is as in ScriptWatch."""
        name = self.dialect.name(f"_milkrun_{os.urandom(6).hex()}")
        create = f"CREATE TEMPORARY TABLE {name} AS {query}"
        if before:
            self.run_script([create], ScriptWatch(before))
        else:
            self.execute(create)
        try:
            yield name
        finally:
            with suppress(MilkrunError):  # It ends with the connection in any case.
                self.execute(f"DROP TABLE {name}")

    def scratch_table(self, query: str, before: Callable[[], None] | None = None) -> AbstractContextManager[str]:
        """The same, for the changes of a transaction to read. It lasts until those are committed."""
        return self.temporary_table(query, before)

    def as_committed(self, table: TableName) -> AbstractContextManager[str | None]:
        """Inside a transaction: a copy of the table with its changes so far. None if the table itself shows them."""
        return nullcontext()

    @abstractmethod
    def describe(self, name: TableName) -> Table | None:
        """Whatever the case of the name."""

    @abstractmethod
    def tables(self) -> list[TableName]:
        """Tables and views, each with its schema."""

    @abstractmethod
    def view_definitions(self, names: Collection[TableName]) -> dict[TableName, str]:
        """The SQL of those that are views: a query, or the whole CREATE VIEW. Missing tables are left out.

        The names are in lower case, and one without a schema is in the default schema. The SQL is empty where the
        warehouse hides it.
        """

    @abstractmethod
    def column_comments(self, table: TableName) -> dict[str, str]:
        """By column name. `table` is spelled as `describe` gives it."""

    def comment_on_column(self, table: TableName, column: str, comment: str) -> None:
        name = f"{self.dialect.table(table)}.{self.dialect.name(column)}"
        self.execute(f"COMMENT ON COLUMN {name} IS {self.dialect.literal(comment)}")

    def add_column(self, table: TableName, column: Column) -> None:
        name, type_name = self.dialect.name(column.name), self.dialect.type_name(column.type)
        self.execute(f"ALTER TABLE {self.dialect.table(table)} ADD COLUMN {name} {type_name}")

    def retype_column(self, table: TableName, column: Column, values: str) -> None:
        """`values` is an expression for what the column holds afterwards."""
        name, type_name = self.dialect.name(column.name), self.dialect.type_name(column.type)
        change = f"ALTER COLUMN {name} TYPE {type_name} USING CAST({values} AS {type_name})"
        self.execute(f"ALTER TABLE {self.dialect.table(table)} {change}")

    def existing_table(self, name: str) -> Table:
        if table := self.describe(TableName.read(name)):
            return table
        known = [str(table).removeprefix(f"{self.dialect.default_schema}.") for table in self.tables()]
        in_another_schema = [table for table in known if table.lower().endswith(f".{name.lower()}")]
        raise MilkrunError(f'no table named "{name}"; {suggest((in_another_schema or [name])[0], known)}')

    def value(self, query: str) -> Any:
        """The first value of the first row, or None when there is no row."""
        rows = self.fetch(query).rows
        return rows[0][0] if rows else None

    def create_schema(self, name: TableName) -> None:
        self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.dialect.table(name)}")

    def create_table(self, name: TableName, columns: Iterable[Column]) -> None:
        """Creates the table and its schema, where they are missing."""
        dialect = self.dialect
        if len(name.parts) > 1:
            self.create_schema(TableName(name.parts[:-1]))
        declared = ", ".join(f"{dialect.name(column.name)} {dialect.type_name(column.type)}" for column in columns)
        self.execute(f"CREATE TABLE IF NOT EXISTS {dialect.table(name)} ({declared})")

    def create_table_with(self, name: TableName, columns: Sequence[Column], layout: StorageLayout) -> None:
        """As `create_table`. The layout counts only with `has_layouts`."""
        self.create_table(name, columns)

    def layout_of(self, table: TableName) -> StorageLayout:
        return StorageLayout()

    def insert_rows(self, table: TableName, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        """For rows of Python values, such as a task's results. Bulk data goes through `append`."""
        for statement in self._inserts(table, columns, rows):
            self.execute(statement)

    def _inserts(self, table: TableName, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> Iterator[str]:
        dialect = self.dialect
        into = f"INSERT INTO {dialect.table(table)} ({', '.join(map(dialect.name, columns))}) VALUES "
        for start in range(0, len(rows), 500):
            spelled = (f"({', '.join(map(dialect.literal, row))})" for row in rows[start : start + 500])
            yield into + ", ".join(spelled)
