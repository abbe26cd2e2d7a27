"""The adapter for a database that SQLAlchemy reaches. Nothing here ever commits."""

from __future__ import annotations

import pickle
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, CursorResult, Engine, event
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.sqltext import DialectName, first_word, literal
from milkrun.core.stop import Stop
from milkrun.warehouses.read_only import ReadOnlyDatabase, ReadOnlyDialect, with_margin
from milkrun.warehouses.remote import UNTYPED
from milkrun.warehouses.sqlalchemy import recent
from milkrun.warehouses.sqlalchemy.columns import declared_in_sqlite, described
from milkrun.warehouses.types import Column

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

# Each starts a snapshot, in which the database itself refuses to write. Redshift's transactions are snapshots anyway.
_BEGIN: dict[str, str] = {
    "sqlite": "BEGIN",
    "postgres": "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "oracle": "SET TRANSACTION READ ONLY",
}
_ZONE = {"postgres": "SET TIME ZONE {}", "redshift": "SET timezone TO {}", "oracle": "ALTER SESSION SET TIME_ZONE = {}"}
# By SQLSTATE: the connection, a deadlock or conflict, resources, a shutdown, and a timeout.
_TRANSIENT_STATES = ("08", "40", "53", "57P", "HYT")
_TRANSIENT_WORDS = ("database is locked", "deadlock", "ora-01555")
_REFUSED = ("authentication failed", "login failed", "ora-01017", "does not exist", "pg_hba.conf", "not a database")
# JSON, JSONB and INTERVAL. As Python values they would lose digits and months.
_KEPT_AS_TEXT = (114, 3802, 1186)
_FETCHED_ROWS = 10_000
_SECONDS_TO_END = 2


class SQLAlchemyDatabase(ReadOnlyDatabase):
    def __init__(self, engine: Engine, dialect: DialectName, zone: ZoneInfo, stop: Stop) -> None:
        super().__init__(zone, stop)
        self.dialect = ReadOnlyDialect(dialect)
        self.has_snapshots = dialect in (*_BEGIN, "redshift")
        self._engine = engine
        self._connection: Connection | None = None
        self._driver: Any = None
        self._cursor: Any = None
        self._worker: threading.Thread | None = None
        self._is_reading = False
        event.listen(engine, "before_cursor_execute", lambda _, cursor, *__: setattr(self, "_cursor", cursor))

    def open(self) -> None:
        def connect() -> None:
            self._connection = self._engine.connect()
            self._driver = self._connection.connection.driver_connection
            if self.dialect.id == "sqlite":
                self._execute("PRAGMA query_only = ON")
                self._execute("SELECT 1 FROM sqlite_master LIMIT 1").close()
            _keep_as_text(self._driver, self._engine.driver)

        try:
            self._call(connect)
        except Stopped:
            raise
        except MilkrunError as error:
            is_refused = any(sign in str(error).lower() for sign in _REFUSED)
            may_pass = error.retryable if self.dialect.id == "sqlite" else isinstance(error.__cause__, DBAPIError)
            raise MilkrunError(
                f'cannot connect to the database: {error}; check its "url"', retryable=may_pass and not is_refused
            ) from error

    def close(self) -> None:
        if self._is_idle() and self._connection:  # Otherwise the driver still has it, and drops it afterwards.
            with suppress(Exception):
                self._connection.close()

    def cancel(self) -> None:
        """From another thread. The standard for drivers has no call for it, so each has its own, or none."""
        for owner, name in ((self._driver, "interrupt"), (self._driver, "cancel"), (self._cursor, "cancel")):
            with suppress(Exception):
                getattr(owner, name)()
                return

    def _is_idle(self) -> bool:
        return not (self._worker and self._worker.is_alive())

    def _call(self, work: Callable[[], T]) -> T:
        """On a thread of its own, so that a stop also ends a task whose driver cannot be interrupted."""
        results: list[T] = []
        errors: list[Exception] = []

        def attempt() -> None:
            try:
                results.append(work())
            except Exception as error:
                errors.append(error)

        self._stop.check()
        self._worker = worker = threading.Thread(target=attempt, daemon=True)
        worker.start()
        while worker.is_alive() and not self._stop.reason:
            worker.join(0.05)
        worker.join(_SECONDS_TO_END)
        if not results:
            self._stop.check()
            if not errors:  # The reason is set a moment before the stop itself.
                raise Stopped(self._stop.reason)
            raise _translated(errors[0]) from errors[0]
        return results[0]

    def _execute(self, statement: str, *, streamed: bool = False) -> CursorResult[Any]:
        assert self._connection
        # With no parameters, neither SQLAlchemy nor the driver looks for :name or %s in the text.
        options = {"no_parameters": True, "stream_results": streamed}
        return self._connection.exec_driver_sql(statement, execution_options=options)

    @contextmanager
    def reading(self) -> Iterator[None]:
        if self._is_reading:
            yield
            return

        def begin() -> None:
            if statement := _BEGIN.get(self.dialect.id):
                self._execute(statement)
            if statement := _ZONE.get(self.dialect.id):  # A rollback would undo it.
                self._execute(statement.format(literal(self._zone.key, self.dialect.id)))

        self._is_reading = True
        try:
            self._call(begin)
            yield
        finally:
            self._is_reading = False
            if self._is_idle() and self._connection:
                with suppress(Exception):
                    self._connection.rollback()

    def describe_login(self) -> str:
        url, version = self._engine.url, self._engine.dialect.server_version_info or ()
        server = f"{self._engine.name} {'.'.join(map(str, version[:3]))}".strip()
        opened = f"opened {url.database or 'the database'}" + (f" as {url.username}" if url.username else "")
        return f"{opened} ({server}, through {self._engine.driver}); milkrun only reads it"

    def _describe_query(self, query: str) -> list[Column]:
        """A column whose type the driver does not tell has the kind "other"."""
        rows = recent.subquery(query, self.dialect.id)

        def ask() -> list[Column]:
            result, columns = self._start(f"SELECT * FROM {rows} WHERE 1 = 0" if rows else query)
            result.close()
            return [Column(name, its._replace(native=its.native or UNTYPED)) for name, its in columns]

        with self.reading():
            return self._call(ask)

    def _start(self, query: str) -> tuple[CursorResult[Any], list[Column]]:
        is_select = first_word(query, self.dialect.id) in ("select", "with")
        declared = self._declared_in_sqlite(query) if is_select and self.dialect.id == "sqlite" else []
        result = self._execute(query, streamed=is_select)
        if not result.returns_rows:
            raise MilkrunError("the statement gives no rows; write a query")
        columns = [described(each, self.dialect.id) for each in self._cursor.description]
        for at, native in enumerate(declared):
            columns[at] = Column(columns[at].name, declared_in_sqlite(native))
        return result, columns

    def _declared_in_sqlite(self, query: str) -> list[str]:
        """Python's driver tells no types, but a view has them. A temporary one is not in the database's file."""
        self._execute("PRAGMA query_only = OFF")
        try:
            self._execute(f"CREATE TEMPORARY VIEW milkrun_described AS {query}")
            try:
                types = [row.type for row in self._execute("PRAGMA temp.table_info(milkrun_described)")]
            finally:
                self._execute("DROP VIEW temp.milkrun_described")
        finally:
            self._execute("PRAGMA query_only = ON")
        return types

    def _run(self, query: str, batch_rows: int) -> Generator[tuple[list[Column], pa.RecordBatch], None, None]:
        import pyarrow as pa

        from milkrun.warehouses.sqlalchemy.values import ColumnSurvey, as_array

        with tempfile.TemporaryFile() as spool:
            with self.reading():
                result, declared = self._call(lambda: self._start(query))
                surveys, blocks = list(map(ColumnSurvey, declared)), 0
                while rows := self._call(lambda: result.fetchmany(min(batch_rows, _FETCHED_ROWS))):
                    by_column = zip(surveys, zip(*rows, strict=True), strict=True)
                    pickle.dump([survey.see(values) for survey, values in by_column], spool)
                    blocks += 1
            columns = [survey.column() for survey in surveys]
            spool.seek(0)
            for _ in range(max(blocks, 1)):
                self._stop.check()
                block = pickle.load(spool) if blocks else [()] * len(columns)
                arrays = [as_array(values, column.type) for values, column in zip(block, columns, strict=True)]
                yield columns, pa.RecordBatch.from_arrays(arrays, [column.name for column in columns])

    def rows_since(self, query: str, column: Column, lowest: object) -> str:
        return recent.rows_since(query, column.name, with_margin(lowest), self.dialect.id)


def _keep_as_text(connection: Any, driver: str) -> None:
    if driver == "psycopg":
        for oid in _KEPT_AS_TEXT:
            connection.adapters.register_loader(oid, import_module("psycopg.types.string").TextLoader)
    elif driver == "psycopg2":
        extensions = import_module("psycopg2.extensions")
        extensions.register_type(extensions.new_type(_KEPT_AS_TEXT, "AS_TEXT", lambda text, _: text), connection)


def _translated(error: Exception) -> MilkrunError:
    """SQLAlchemy's own message would repeat the whole statement."""
    if isinstance(error, MilkrunError):
        return error
    cause = getattr(error, "orig", None) or error
    reason = " ".join(str(cause.args[0] if isinstance(cause, SQLAlchemyError) and cause.args else cause).split())
    if getattr(error, "connection_invalidated", False):
        return MilkrunError(
            f"the connection to the database was lost ({reason}); try again once it is back", retryable=True
        )
    states = (getattr(cause, "sqlstate", None), getattr(cause, "pgcode", None), *cause.args[:1])
    has_state = any(isinstance(each, str) and len(each) == 5 and each.startswith(_TRANSIENT_STATES) for each in states)
    return MilkrunError(reason, retryable=has_state or any(word in reason.lower() for word in _TRANSIENT_WORDS))
