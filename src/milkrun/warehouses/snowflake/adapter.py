"""The Snowflake adapter."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar
from zoneinfo import ZoneInfo

from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.registry import Lazy
from milkrun.core.sqltext import first_word, words
from milkrun.core.stop import Stop
from milkrun.core.unnamed_files import self_deleting_folder
from milkrun.warehouses.base import ScriptWatch
from milkrun.warehouses.remote import scratch_columns
from milkrun.warehouses.scripted import CHANGES_ROWS, ScriptedWarehouse, unless_refused
from milkrun.warehouses.scripts import UncommittedInserts, running_statement
from milkrun.warehouses.snowflake.catalog import Row, SnowflakeCatalog, name_of
from milkrun.warehouses.snowflake.changes import token_of
from milkrun.warehouses.snowflake.dialect import dialect_in, read_type, shown_name
from milkrun.warehouses.snowflake.procedures import stored_bodies
from milkrun.warehouses.snowflake.rewrite import rewrite
from milkrun.warehouses.snowflake.session import Session, stoppable
from milkrun.warehouses.snowflake.transactions import BEGIN, COMMIT, in_transactions, may_commit, may_leave_a_trace
from milkrun.warehouses.types import MOST_DIGITS, Column, ColumnType, Rows, Table, TableName, distinct_names

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

_LEAVES_NO_STATE = (
    *CHANGES_ROWS, "select", "with", "truncate", "copy", "comment", "begin", "commit", "rollback", "show", "describe",
    "list",
)  # fmt: skip
_UPLOAD_STAGE = "_MILKRUN_UPLOADS"


class Snowflake(ScriptedWarehouse):
    bulk = Lazy("milkrun.warehouses.snowflake.bulk:SnowflakeBulk")
    has_own_tasks = True

    def __init__(self, session: Session, zone: ZoneInfo, stop: Stop, tag: str, may_rewrite: Sequence[str]) -> None:
        super().__init__(zone, stop, may_rewrite)
        self.dialect = dialect_in(session.schema)
        self.database = session.database
        self.may_hold_state = False
        self._session = session
        self._tag = tag

    def _call(self, call: Callable[[], T]) -> T:
        self._stop.check()
        try:
            return stoppable(call, self._stop)
        except Stopped:
            self._session.cancel()
            raise
        except MilkrunError as error:
            self.may_hold_state |= error.retryable  # The session itself may be broken.
            raise

    def _run(self, statement: str) -> Any:
        return self._call(lambda: self._session.run(statement, self._tag))

    def _execute_now(self, statement: str) -> int:
        self.may_hold_state |= _may_leave_state(statement)
        cursor, word = self._run(statement), first_word(statement, "snowflake")
        if word == "copy":  # Its result has a row for each file.
            names = [column.name.lower() for column in cursor.description]
            files = self._call(cursor.fetchall) if "rows_loaded" in names else []
            return sum(int(file[names.index("rows_loaded")] or 0) for file in files)
        return cursor.rowcount or 0 if word in CHANGES_ROWS else 0

    def create_schema(self, name: TableName) -> None:
        """Snowflake asks for the privilege even when the schema exists, and moves the session into a new one."""
        *database, schema = name.parts
        if not SnowflakeCatalog(self, database[0] if database else self.database).has_schema(schema):
            self._run(f"CREATE SCHEMA IF NOT EXISTS {self.dialect.table(name)}")
            self._run(f"USE SCHEMA {self.dialect.table(TableName((self.database, self._session.schema)))}")

    def fetch(self, query: str) -> Rows:
        cursor = self._run(query)
        columns = _columns(cursor.description)
        kinds = [column.type.kind for column in columns]
        return Rows(columns, [tuple(map(self._plain, row, kinds)) for row in self._call(cursor.fetchall)])

    def _plain(self, value: Any, kind: str) -> Any:
        if value is None:
            return None
        match kind:
            case "integer":
                return int(value)
            case "binary":
                return bytes(value)
            case "timestamptz":
                return value.astimezone(self._zone)
        return value

    def stream(self, query: str, batch_rows: int = 100_000) -> Iterator[pa.RecordBatch]:
        from milkrun.warehouses.snowflake.batches import stable_batches

        cursor = self._run(query)
        for batch in stable_batches(self._chunks(cursor), _columns(cursor.description)):
            for start in range(0, len(batch) or 1, batch_rows):
                self._stop.check()
                yield batch.slice(start, batch_rows)

    def _chunks(self, cursor: Any) -> Iterator[pa.Table]:
        chunks = self._call(lambda: cursor.fetch_arrow_batches(force_microsecond_precision=True))
        received = 0
        while (chunk := self._call(lambda: next(chunks, None))) is not None:
            received += len(chunk)
            yield chunk
        # A chunk can arrive short, and the client counts only rows that are fetched one by one. See version 4.7.4 in
        # https://github.com/snowflakedb/snowflake-connector-python/blob/main/DESCRIPTION.md
        if received < (cursor.rowcount or 0):
            raise MilkrunError(f"Snowflake sent {received:,} of a result's {cursor.rowcount:,} rows", retryable=True)

    def columns_of(self, query: str) -> list[Column]:
        return _columns(self._call(lambda: self._session.describe(query)))

    def run_script(self, statements: Sequence[str], watch: ScriptWatch | None = None) -> int:
        watch = watch or ScriptWatch()
        changed, has_committed, inserts = 0, False, UncommittedInserts(watch)

        def send(step: str) -> int:
            if first_word(step, "snowflake") == "rollback":
                inserts.rolled_back()
            with inserts.committing() if may_commit(step) else nullcontext():
                return self._execute_now(step)

        if watch.before:
            watch.before()
        # Asked as the script goes, since it may create the procedures that it calls.
        steps = in_transactions(statements, partial(stored_bodies, self))
        with self._rolling_back():
            for position, statement in enumerate(statements):
                has_committed |= may_leave_a_trace(statement)
                with running_statement(position + 1, len(statements), has_committed=has_committed):
                    rows = sum(map(send, next(steps)))
                if rows:
                    inserts.added(position)
                changed += rows
            with inserts.committing():
                try:
                    if next(steps):
                        self._run(COMMIT)
                except MilkrunError as error:  # Not to be tried again: only the answer may have been lost.
                    raise type(error)(f"the commit may or may not have taken effect: {error}") from error
        return changed

    def _commit_together(self, statements: Sequence[str]) -> None:
        with self._rolling_back():
            for statement in (BEGIN, *statements, COMMIT):
                self._run(statement)

    @contextmanager
    def _rolling_back(self) -> Iterator[None]:
        """A failed statement leaves its transaction open."""
        try:
            yield
        except BaseException:
            self.may_hold_state = True
            with suppress(MilkrunError):  # Closing the session does it too.
                self._run("ROLLBACK")
            raise

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Snowflake has neither read-only transactions nor a snapshot that spans statements."""
        yield

    def _upload(self, rows: pa.RecordBatchReader) -> str:
        from milkrun.warehouses.snowflake.batches import parquet_files

        dialect, table = self.dialect, f"_MILKRUN_{os.urandom(6).hex().upper()}"
        types = (column.type for column in scratch_columns(rows.schema))
        columns = list(map(Column, distinct_names(rows.schema.names), types))
        declared = ", ".join(f"{dialect.name(column.name)} {dialect.type_name(column.type)}" for column in columns)
        self._run(f"CREATE TEMPORARY TABLE {table} ({declared})")
        self._run(f"CREATE TEMPORARY STAGE IF NOT EXISTS {_UPLOAD_STAGE}")
        place, sent = f"@{_UPLOAD_STAGE}/{table}/", 0
        with self_deleting_folder() as folder:
            for path, written in parquet_files(rows, columns, folder):
                # The place is new, so OVERWRITE only spares the client a look for an older file.
                options = "AUTO_COMPRESS = FALSE OVERWRITE = TRUE"
                self._run(f"PUT {dialect.literal(f'file://{path.as_posix()}')} {place} {options}")
                sent += written
        if sent:
            # By default the text `\N` would become NULL. For Parquet NULL_IF needs an entry, so it gets a random one.
            self._run(
                f"COPY INTO {table} FROM {place} "
                f"FILE_FORMAT = (TYPE = PARQUET USE_LOGICAL_TYPE = TRUE BINARY_AS_TEXT = FALSE NULL_IF = ('{table}')) "
                "MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE PURGE = TRUE"
            )
            if (arrived := self.value(f"SELECT COUNT(*) FROM {table}")) != sent:
                raise MilkrunError(f"Snowflake took {arrived:,} of the {sent:,} rows sent to it", retryable=True)
        return table

    def _alters_in_place(self, before: ColumnType, after: ColumnType) -> bool:
        return {before.kind, after.kind} <= {"integer", "decimal"} and before.scale == after.scale

    def _rewrite(self, table: Table, column: Column, values: str) -> None:
        rewrite(self, self._catalog_of(table.name), table, column, values)

    def _catalog_of(self, name: TableName) -> SnowflakeCatalog:
        return SnowflakeCatalog(self, self.dialect.new_name(name.parts[-3]) if len(name.parts) > 2 else self.database)

    def describe(self, name: TableName) -> Table | None:
        *database, schema, table = (self.dialect.default_schema, *name.parts)[-max(2, len(name.parts)) :]
        if len(database) > 1:
            return None
        dialect, database = self.dialect, list(map(self.dialect.new_name, database))
        spelled, wanted = TableName((schema, table)), dialect.new_table_name(TableName((schema, table)))
        if found := list(map(name_of, self._catalog_of(name).named("TERSE OBJECTS", name))):
            best = min(found, key=lambda own: [dialect.table(own) != dialect.table(each) for each in (spelled, wanted)])
            return self._described(TableName((*database, *best.parts)))
        return self._unlisted(TableName((*database, *wanted.parts)))

    def _unlisted(self, name: TableName) -> Table | None:
        """SHOW leaves out streams, and may cut its rows before it filters them. A missed ledger would double rows.

        https://docs.snowflake.com/en/sql-reference/sql/show-objects#usage-notes
        """
        with unless_refused():
            return self._described(name)
        return None

    def _described(self, name: TableName) -> Table:
        description = self._call(lambda: self._session.describe(f"SELECT * FROM {self.dialect.table(name)}"))
        columns = _columns(description)
        for at, field in enumerate(description):
            # A load must know how few digits such a column holds.
            if columns[at].type.kind == "integer" and field.precision < MOST_DIGITS:
                narrow = ColumnType("decimal", field.precision, 0, columns[at].type.native)
                columns[at] = Column(columns[at].name, narrow)
        return Table(name, columns)

    def tables(self) -> list[TableName]:
        rows = SnowflakeCatalog(self, self.database).listed("TERSE OBJECTS")
        own = (row for row in rows if row["schema_name"].upper() != "INFORMATION_SCHEMA" and row["kind"] != "TEMPORARY")
        return sorted(map(name_of, own))

    def view_definitions(self, names: Collection[TableName]) -> dict[TableName, str]:
        # A secure view has a text only for its owner: https://docs.snowflake.com/en/sql-reference/sql/show-views
        views = {}
        for name in names:
            with unless_refused():  # The database may be missing too.
                for row in self._catalog_of(name).named("VIEWS", name):
                    views[name] = row["text"] or ""
        return views

    def change_token(self, tables: Collection[TableName]) -> object | None:
        with unless_refused():
            found: list[Row] = []
            has_a_table = False
            for name in tables:
                catalog = self._catalog_of(name)
                has_a_table |= bool(rows := catalog.named("TABLES", name))
                rows = rows or catalog.named("VIEWS", name)
                # A name may be missing. A table that the role cannot see counts through its view.
                if not rows and self._unlisted(name):
                    return None
                found += rows
            # Nothing vouches for what a view reads unless its tables are named too.
            return token_of(self, found) if has_a_table else None
        return None

    def column_comments(self, table: TableName) -> dict[str, str]:
        found = self.fetch(f"SHOW COLUMNS IN TABLE {self.dialect.table(table)}").dicts()
        return {shown_name(row["column_name"]): row["comment"] for row in found if row["comment"]}


def _may_leave_state(statement: str) -> bool:
    """Such as settings or temporary objects in the session. Creating a schema also enters it."""
    match words(statement, "snowflake"):
        case ["drop" | "alter" | "create", kind, *_] if kind in ("table", "view"):
            return False
        case ["create", "or", "replace", kind, *_]:
            return kind not in ("table", "view")
    return first_word(statement, "snowflake") not in _LEAVES_NO_STATE


def _columns(description: Sequence[Any] | None) -> list[Column]:
    from snowflake.connector.constants import FIELD_ID_TO_NAME

    return [
        Column(shown_name(own.name), read_type(FIELD_ID_TO_NAME[own.type_code], own.precision or 0, own.scale or 0))
        for own in description or ()
    ]
