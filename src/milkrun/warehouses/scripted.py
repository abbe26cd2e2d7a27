"""A warehouse whose DDL is not transactional: Snowflake and BigQuery."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.sqltext import first_word
from milkrun.warehouses.bulk import bulk_of
from milkrun.warehouses.remote import RemoteWarehouse, arrow_type_of
from milkrun.warehouses.types import Column, ColumnType, Table, TableName, find_column

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

    import pyarrow as pa

    from milkrun.core.stop import Stop

CHANGES_ROWS = ("insert", "update", "delete", "merge")
# Well below the 1 MB of a query, since many literals are slow to plan: https://cloud.google.com/bigquery/quotas#query_jobs
_MOST_CHARACTERS_OF_ROWS = 100_000


@contextmanager
def unless_refused() -> Iterator[None]:
    """For a look at the catalog that one can do without. Only stops and transient errors leave the block."""
    try:
        yield
    except MilkrunError as error:
        if error.retryable or isinstance(error, Stopped):
            raise


class ScriptedWarehouse(RemoteWarehouse):
    """Inside `transaction`, DDL and scratch tables take effect at once, while each change of rows waits.

    All those are committed together at the end. So the block never sees its own rows, and its DDL must be additive.
    """

    has_transactional_ddl = False
    has_snapshots = False

    def __init__(self, zone: ZoneInfo, stop: Stop, may_rewrite: Sequence[str]) -> None:
        super().__init__(zone, stop)
        self._may_rewrite = may_rewrite
        self._held_back: list[str] | None = None
        self._tidying: list[Callable[[], object]] = []

    @abstractmethod
    def _execute_now(self, statement: str) -> int: ...

    @abstractmethod
    def _commit_together(self, statements: Sequence[str]) -> None:
        """All or none."""

    @abstractmethod
    def _upload(self, rows: pa.RecordBatchReader) -> str:
        """Fills a new scratch table that will not outlive a killed process for long. Returns its name, as SQL."""

    @abstractmethod
    def _alters_in_place(self, before: ColumnType, after: ColumnType) -> bool: ...

    @abstractmethod
    def _rewrite(self, table: Table, column: Column, values: str) -> None:
        """Replaces the table by a copy in which the column has its new type."""

    def execute(self, statement: str) -> int:
        if self._held_back is not None and first_word(statement, self.dialect.id) in CHANGES_ROWS:
            self._held_back.append(statement)
            return 0
        return self._execute_now(statement)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        held_back: list[str] = []
        self._held_back = held_back
        try:
            yield
            self._held_back = None
            if held_back:
                self._commit_together(held_back)
        finally:
            self._held_back = None
            self._tidy()

    @contextmanager
    def arrow_relation(self, rows: pa.RecordBatchReader | pa.Table) -> Iterator[str]:
        name = self._upload(rows.to_reader() if hasattr(rows, "to_reader") else rows)
        self._tidying.append(lambda: self._execute_now(f"DROP TABLE IF EXISTS {name}"))
        try:
            yield name
        finally:
            if self._held_back is None:
                self._tidy()

    @contextmanager
    def scratch_table(self, query: str, before: Callable[[], None] | None = None) -> Iterator[str]:
        if before:
            before()
        name = self.dialect.table(bulk_of(self).create_scratch(query))
        try:
            yield name
        finally:
            self._tidying.append(lambda: self._execute_now(f"DROP TABLE IF EXISTS {name}"))
            if self._held_back is None:
                self._tidy()

    @contextmanager
    def as_committed(self, table: TableName) -> Iterator[str]:
        name, held_back = self.dialect.table(table), self._held_back
        changes = re.compile(rf"\s*(INSERT INTO|UPDATE|DELETE FROM|MERGE INTO) {re.escape(name)}\s")
        mention = re.compile(rf"\b((?:INTO|UPDATE|FROM|JOIN) ){re.escape(name)}(?![.\w])")
        with self.scratch_table(f"SELECT * FROM {name}") as copy:
            for statement in filter(changes.match, held_back or ()):
                self._execute_now(mention.sub(lambda found: found[1] + copy, statement))
            self._held_back = None  # The caller may fill temporary tables of its own.
            tidying, self._tidying = self._tidying, []
            try:
                yield copy
            finally:
                self._held_back, self._tidying = held_back, tidying

    def insert_rows(self, table: TableName, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        if sum(map(len, self._inserts(table, columns, rows))) <= _MOST_CHARACTERS_OF_ROWS:
            super().insert_rows(table, columns, rows)
            return
        import pyarrow as pa

        self.require_loadable(table)
        stored = self.existing_table(str(table)).columns
        types = (arrow_type_of(find_column(stored, name, str(table)).type) for name in columns)
        arrays = [pa.array(values).cast(own) for values, own in zip(zip(*rows, strict=True), types, strict=True)]
        self.append(table, pa.table(arrays, names=list(columns)).to_reader())

    def retype_column(self, table: TableName, column: Column, values: str) -> None:
        """Neither warehouse can lock a table against inserts, so only the user can say that a rewrite is safe."""
        dialect, found = self.dialect, self.describe(table)
        if not found:
            raise MilkrunError(f"{table} was dropped while it was loaded; run again", retryable=True)
        type_name = dialect.type_name(column.type)
        if self._alters_in_place(find_column(found.columns, column.name, str(table)).type, column.type):
            change = f"ALTER COLUMN {dialect.name(column.name)} SET DATA TYPE {type_name}"
            self.execute(f"ALTER TABLE {dialect.table(table)} {change}")
        elif self._is_rewritable(table):
            self._rewrite(found, column, values)
        else:
            raise MilkrunError(
                f'"{column.name}" must become {type_name}, which takes a rewrite of {table}, and what another writer '
                f'changes meanwhile would be lost; if there is none, add {table} to the warehouse\'s "may_rewrite", '
                "or else change the column yourself"
            )

    def _is_rewritable(self, table: TableName) -> bool:
        name, own_schema = str(table).lower(), f"{self.dialect.default_schema}.".lower()
        patterns = (own.lower() if "." in own or own == "*" else own_schema + own.lower() for own in self._may_rewrite)
        return any(fnmatchcase(name, pattern) for pattern in patterns)

    def _tidy(self) -> None:
        while self._tidying:
            with suppress(MilkrunError):  # It expires by itself.
                self._tidying.pop()()
