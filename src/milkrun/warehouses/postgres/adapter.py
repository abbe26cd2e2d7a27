"""The Postgres adapter."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from itertools import takewhile
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import psycopg

from milkrun.core.errors import MilkrunError
from milkrun.core.parallel import in_parallel
from milkrun.core.postgres import translated
from milkrun.core.sqltext import first_word, literal
from milkrun.core.stop import Stop
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.postgres.dialect import PostgresDialect, read_type
from milkrun.warehouses.postgres.unaltered import unaltered_cursor
from milkrun.warehouses.remote import RemoteWarehouse, scratch_columns
from milkrun.warehouses.scripts import TransactionalWarehouse
from milkrun.warehouses.types import Column, Rows, Table, TableName


def fetched_by(connections: Sequence[Warehouse], queries: Sequence[str]) -> Generator[Rows | None, None, None]:
    """In order. None stands for a query that none of them ran to its end, which the caller runs itself."""
    if not connections:
        yield from [None] * len(queries)
        return
    idle: SimpleQueue[Warehouse] = SimpleQueue()
    for connection in connections:
        idle.put(connection)

    def fetched(query: str) -> Rows | None:
        connection = idle.get()
        try:
            return connection.fetch(query)
        except MilkrunError:
            return None
        finally:
            idle.put(connection)

    with ThreadPoolExecutor(len(connections)) as pool:
        yield from pool.map(fetched, queries)


if TYPE_CHECKING:
    import pyarrow as pa

Connection = psycopg.Connection[Any]

_SETTINGS = {"DateStyle": "ISO", "standard_conforming_strings": "on", "extra_float_digits": "1"}
_RELATIONS = """FROM pg_class AS class JOIN pg_namespace AS space ON space.oid = class.relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_|^information_schema$'"""
_CREATING_LOCK = 0x6D696C6B
_BEGIN_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_MOST_CONNECTIONS = 4


class Postgres(RemoteWarehouse, TransactionalWarehouse):
    def __init__(
        self,
        connection: Connection,
        zone: ZoneInfo,
        stop: Stop,
        label: str,
        another: Callable[[], AbstractContextManager[Postgres]],
    ) -> None:
        super().__init__(zone, stop)
        self._connection = connection
        self._another = another
        self._held_tables: list[str] = []
        self._type_names: dict[tuple[int, int], str] = {}
        settings = {**_SETTINGS, "TimeZone": zone.key, "application_name": f"milkrun {label}"}
        changes = (f"set_config('{name}', {literal(value, 'postgres')}, false)" for name, value in settings.items())
        self.dialect = PostgresDialect(
            self._run(f"SELECT current_schema(), {', '.join(changes)}").fetchall()[0][0] or "public"
        )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        self._stop.check()
        try:
            yield
        except psycopg.Error as error:
            self._stop.check()
            raise translated(error) from error

    def _run(self, statement: str) -> psycopg.Cursor[Any]:
        with self._errors():
            return self._connection.execute(statement.encode())

    def execute(self, statement: str) -> int:
        changed = self._run(statement).rowcount
        return 0 if first_word(statement, "postgres") == "select" else max(changed, 0)

    def fetch(self, query: str) -> Rows:
        return self._rows(self._run(query))

    def fetch_unaltered(self, query: str) -> Rows:
        with self._errors():
            return self._rows(unaltered_cursor(self._connection).execute(query.encode()))

    def _rows(self, cursor: psycopg.Cursor[Any]) -> Rows:
        with self._errors():
            return Rows(self._columns(cursor), cursor.fetchall() if cursor.description else [])

    def fetch_each(self, queries: Sequence[str]) -> Iterator[Rows]:
        """Postgres does most of a profile's query on one core, so other connections share this one's snapshot."""
        # As many processes as the server's owner allows one query.
        allowed = min(1 + int(self.value("SHOW max_parallel_workers_per_gather")), len(queries), _MOST_CONNECTIONS)
        with ExitStack() as stack:
            others = []
            with suppress(MilkrunError):  # The server or the role may have no connection to spare.
                for _ in range(allowed if allowed > 1 else 0):
                    others.append(stack.enter_context(self._on_my_snapshot()))
            results = stack.enter_context(closing(fetched_by(others, queries)))
            for query, rows in zip(queries, results, strict=True):
                yield rows or self.fetch(query)

    @contextmanager
    def _on_my_snapshot(self) -> Iterator[Postgres]:
        snapshot = self.dialect.literal(self.value("SELECT pg_export_snapshot()"))
        with self._another() as other:
            try:
                # Without the timeout it could queue for ever behind an ALTER that waits for this connection.
                other.execute(f"{_BEGIN_READING}; SET TRANSACTION SNAPSHOT {snapshot}; SET LOCAL lock_timeout = '1s'")
                yield other
            finally:
                other._roll_back()

    def columns_of(self, query: str) -> list[Column]:
        return self.fetch(f"SELECT * FROM ({query}) AS described LIMIT 0").columns

    def _columns(self, cursor: psycopg.Cursor[Any]) -> list[Column]:
        result, names = cursor.pgresult, [column.name for column in cursor.description or ()]
        assert result
        types = [(result.ftype(at), result.fmod(at)) for at in range(len(names))]
        if unknown := list(set(types) - set(self._type_names)):
            asked = ", ".join(f"format_type({oid}, NULLIF({modifier}, -1))" for oid, modifier in unknown)
            self._type_names.update(zip(unknown, self._run(f"SELECT {asked}").fetchall()[0], strict=True))
        return [Column(name, read_type(self._type_names[its])) for name, its in zip(names, types, strict=True)]

    def stream(self, query: str, batch_rows: int = 100_000) -> Iterator[pa.RecordBatch]:
        from milkrun.warehouses.postgres.copy_out import AS_TEXT, batches_of, blocks_of

        columns = self.columns_of(query)
        names = [f"c{at}" for at in range(len(columns))]
        selected = (
            self.dialect.text(name, its) if its.kind in AS_TEXT else name
            for name, (_, its) in zip(names, columns, strict=True)
        )
        statement = (
            f"COPY (SELECT {', '.join(selected)} FROM ({query}) AS copied({', '.join(names)})) TO STDOUT (FORMAT csv)"
        )
        with self._errors(), self._connection.cursor().copy(statement.encode()) as copy:
            for batch in batches_of(blocks_of(self._lines(copy)), columns):
                self._stop.check()
                yield batch

    def _lines(self, copy: psycopg.Copy) -> Iterator[Any]:
        """Postgres sends a message for each row, and psycopg's own loop takes several times as long over them."""
        take = self._connection.pgconn.get_copy_data
        while line := copy.read():  # It waits for more, and deals with the end.
            yield line
            while (taken := take(1))[0] > 0:
                yield taken[1]
            if taken[0] < 0:
                self._finish_copy()
                return

    def _finish_copy(self) -> None:
        """A query that fails late ends its rows like one that has succeeded, and only its result tells."""
        for result in list(iter(self._connection.pgconn.get_result, None)):
            if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
                raise psycopg.errors.error_from_result(result)

    def append(self, table: TableName, rows: pa.RecordBatchReader) -> int:
        return self._copy_in(self.dialect.table(table), self.names_in(table, rows.schema.names), rows)

    def _copy_in(self, table: str, names: Sequence[str], rows: pa.RecordBatchReader) -> int:
        from milkrun.warehouses.postgres.copy_in import as_lines

        statement = f"COPY {table} ({', '.join(map(self.dialect.name, names))}) FROM STDIN"
        with self._errors(), self._connection.cursor() as cursor:
            with cursor.copy(statement.encode()) as copy:
                for lines in in_parallel(as_lines, rows):  # The next ones are spelled while the server reads.
                    self._stop.check()
                    copy.write(lines)
            return cursor.rowcount

    @contextmanager
    def arrow_relation(self, rows: pa.RecordBatchReader | pa.Table) -> Iterator[str]:
        name, dialect = f"_milkrun_{os.urandom(6).hex()}", self.dialect
        declared = (
            f"{dialect.name(column.name)} {dialect.type_name(column.type)}" for column in scratch_columns(rows.schema)
        )
        self.execute(f"CREATE TEMPORARY TABLE {name} ({', '.join(declared)})")
        self._copy_in(name, rows.schema.names, rows.to_reader() if hasattr(rows, "to_reader") else rows)
        self.execute(f"ANALYZE {name}")
        yield name
        self.execute(f"DROP TABLE {name}")

    def _script_transaction(self, *, as_snapshot: bool) -> AbstractContextManager[None]:
        return self._snapshot("BEGIN ISOLATION LEVEL REPEATABLE READ") if as_snapshot else self.transaction()

    def _fits_no_transaction(self, code: list[str]) -> bool:
        match list(takewhile(lambda word: word != "(", code)):
            case ["vacuum", *_] | ["create" | "drop", "database", *_] | ["alter", "system", *_]:
                return True
            case ["create" | "drop" | "reindex", *rest]:
                return "concurrently" in rest
        return False

    def _is_refusal(self, error: MilkrunError) -> bool:
        return not self._connection.broken

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._between("BEGIN"):
            yield

    def reading(self) -> AbstractContextManager[None]:
        return self._snapshot(_BEGIN_READING)

    @contextmanager
    def hold_tables(self, tables: Collection[TableName]) -> Iterator[None]:
        # To an older snapshot, a table that was truncated and filled again looks empty:
        # https://www.postgresql.org/docs/current/mvcc-caveats.html
        found = self.fetch(
            f"""SELECT nspname, relname {_RELATIONS} AND {self._is_among(tables)} AND relkind IN ('r', 'p', 'v')
                AND has_schema_privilege(space.oid, 'USAGE') AND has_table_privilege(class.oid, 'SELECT')
                ORDER BY 1, 2"""
        )
        self._held_tables = [self.dialect.table(TableName(row)) for row in found.rows]
        try:
            yield
        finally:
            self._held_tables = []

    @contextmanager
    def _snapshot(self, begin: str) -> Iterator[None]:
        with self._between(begin):
            if self._held_tables:  # It waits for a TRUNCATE to commit. Only the first query takes the snapshot.
                self.execute(f"LOCK TABLE {', '.join(self._held_tables)} IN ACCESS SHARE MODE")
            yield

    @contextmanager
    def _between(self, begin: str) -> Iterator[None]:
        self.execute(begin)
        try:
            yield
        except BaseException:
            self._roll_back()
            raise
        try:
            outcome = self._run("COMMIT").statusmessage
        except MilkrunError as error:
            if self._connection.broken:  # It may have gone through, so it must not be repeated unasked.
                raise MilkrunError(
                    f"the connection was lost during the commit, which may have taken effect: {error}"
                ) from error
            raise
        if outcome != "COMMIT":
            raise MilkrunError("Postgres rolled the transaction back, after an earlier error in it")

    def _roll_back(self) -> None:
        if self._connection.info.transaction_status == psycopg.pq.TransactionStatus.ACTIVE:
            self._connection.close()  # A COPY was left half read.
        with suppress(psycopg.Error):
            self._connection.execute("ROLLBACK")

    def create_table(self, name: TableName, columns: Iterable[Column]) -> None:
        # Asking first needs no right to create, and the lock keeps two first runs from colliding.
        if self.describe(name) is None:
            self.execute(f"SELECT pg_advisory_xact_lock({_CREATING_LOCK})")
            super().create_table(name, columns)

    def create_schema(self, name: TableName) -> None:
        if not self.value(f"SELECT 1 FROM pg_namespace WHERE nspname = {self.dialect.literal(name.parts[-1])}"):
            super().create_schema(name)

    def describe(self, name: TableName) -> Table | None:
        schema, table = map(self.dialect.literal, (self.dialect.default_schema, *name.parts)[-2:])
        found = self.fetch(
            f"""SELECT nspname, relname {_RELATIONS}
                AND lower(nspname) = lower({schema}) AND lower(relname) = lower({table})
                ORDER BY nspname = {schema} DESC, relname = {table} DESC"""
        ).rows
        if not found or len(name.parts) > 2:
            return None
        return Table(TableName(found[0]), self.columns_of(f"SELECT * FROM {self.dialect.table(TableName(found[0]))}"))

    def tables(self) -> list[TableName]:
        return [TableName(row) for row in self.fetch(f"SELECT nspname, relname {_RELATIONS} ORDER BY 1, 2").rows]

    def view_definitions(self, names: Collection[TableName]) -> dict[TableName, str]:
        found = self.fetch(
            f"""SELECT lower(nspname), lower(relname), pg_get_viewdef(class.oid) {_RELATIONS}
                AND relkind = 'v' AND {self._is_among(names)}"""
        )
        views = {(schema, view): sql for schema, view, sql in found.rows}
        return {name: sql for name in names if (sql := views.get(self.dialect.schema_and_table(name)))}

    def _is_among(self, names: Collection[TableName]) -> str:
        """A condition on `_RELATIONS`."""
        pairs = (f"({', '.join(map(self.dialect.literal, self.dialect.schema_and_table(name)))})" for name in names)
        return f"(lower(nspname), lower(relname)) IN ({', '.join(pairs)})" if names else "FALSE"

    def change_token(self, tables: Collection[TableName]) -> object | None:
        """Every commit on the server changes its snapshot, and its start tells it from another server.

        A foreign table's rows are elsewhere, also where it is a partition. A row policy may depend on the clock.
        """
        token: str | None = self.value(
            f"""SELECT concat(txid_current_snapshot(), ' ', extract(epoch FROM pg_postmaster_start_time()))
                WHERE NOT EXISTS (
                    SELECT {_RELATIONS} AND {self._is_among(tables)} AND (
                      relkind = 'f' OR relrowsecurity
                      OR relhassubclass AND EXISTS (SELECT FROM pg_inherits, pg_foreign_table WHERE ftrelid = inhrelid)
                    )
                )"""
        )
        return token

    def column_comments(self, table: TableName) -> dict[str, str]:
        found = self.fetch(
            f"""SELECT attname, col_description(attrelid, attnum) FROM pg_attribute
                WHERE attrelid = CAST({self.dialect.literal(self.dialect.table(table))} AS regclass) AND attnum > 0"""
        )
        return {name: comment for name, comment in found.rows if comment}
