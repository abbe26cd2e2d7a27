"""The adapter for MySQL and MariaDB."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import pymysql

from milkrun.core.errors import MilkrunError
from milkrun.core.parallel import in_parallel
from milkrun.core.sqltext import first_word, outer_words, words
from milkrun.core.stop import Stop
from milkrun.warehouses.mysql.columns import ResultField
from milkrun.warehouses.mysql.session import MySQLSession, translated
from milkrun.warehouses.mysql.zones import enter_zone, require_no_local_times, wall_time
from milkrun.warehouses.read_only import ReadOnlyDatabase, ReadOnlyDialect, with_margin
from milkrun.warehouses.types import Column, ColumnType

if TYPE_CHECKING:
    import pyarrow as pa

_ALL_ROWS = 2**64 - 1
# With these, the server would read a value otherwise than milkrun has spelled it, or alter what it sends.
_DROPPED_MODES = {"NO_BACKSLASH_ESCAPES", "PAD_CHAR_TO_FULL_LENGTH", "EMPTY_STRING_IS_NULL"}
# Warnings that a value or the result was cut short: by GROUP_CONCAT, by max_allowed_packet, by a limit on recursion.
_CUT_SHORT = (1260, 1301, 1931)
_OFTEN_CUT_SHORT = frozenset(["recursive", "examined", "group_concat", "json_arrayagg", "json_objectagg", "repeat"])
# The most that a server counts, and can be told to keep. By default MariaDB keeps 64.
_MOST_WARNINGS = 65_535
# No clock has been put back by more.
_CLOCK_CHANGE = timedelta(hours=3)


class MySQL(ReadOnlyDatabase):
    dialect = ReadOnlyDialect("mysql")

    def __init__(self, session: MySQLSession, zone: ZoneInfo, stop: Stop, end_query: Callable[[], None]) -> None:
        super().__init__(zone, stop)
        self._session = session
        self._end_query = end_query
        self._is_reading = False
        # Those that `rows_since` has made, each with the user's own.
        self._narrowed: dict[str, str] = {}
        with self._errors():
            modes = [each for each in session.ask("SELECT @@sql_mode")[0][0].split(",") if each not in _DROPPED_MODES]
            # The server drops a client that has not taken its rows for net_write_timeout seconds.
            session.ask(
                f"SET sql_mode = {self.dialect.literal(','.join(modes))}, sql_select_limit = {_ALL_ROWS}, "
                f"group_concat_max_len = {2**30}, net_write_timeout = 3600, sql_auto_is_null = 0"
            )
            with suppress(pymysql.Error):  # A server may keep this setting for its administrators.
                session.ask(f"SET max_error_count = {_MOST_WARNINGS}")
            session.ask("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            self._session_zone = enter_zone(session, zone)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        self._stop.check()
        try:
            yield
        except pymysql.Error as error:
            self._stop.check()
            raise translated(error) from error

    @contextmanager
    def reading(self) -> Iterator[None]:
        if self._is_reading:
            yield
            return
        with self._errors():
            self._session.ask("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
        self._is_reading = True
        try:
            yield
        finally:
            self._is_reading = False
            if self._session.is_sending:
                self._abandon()
            with suppress(pymysql.Error):
                self._session.ask("ROLLBACK")

    def describe_login(self) -> str:
        database, user, version = self.fetch("SELECT DATABASE(), CURRENT_USER(), VERSION()").rows[0]
        server = f"{'MariaDB' if 'MariaDB' in version else 'MySQL'} {version.partition('-')[0]}"
        encryption = "with TLS" if self._session.is_encrypted else "without TLS"
        return f"logged in to {database or 'no database'} as {user} ({server}, {encryption}); milkrun only reads it"

    def _describe_query(self, query: str) -> list[Column]:
        with self._errors():
            statement, fields = self._session.prepare(query)
            self._session.forget(statement)
            return [Column(field.name, self._type_of(field)) for field in fields]

    def _type_of(self, field: ResultField) -> ColumnType:
        if field.may_be_json:
            *table, column = map(self.dialect.name, field.origin)
            try:
                definition = self._session.ask(f"SHOW CREATE TABLE {'.'.join(table)}")[0][1]
            except pymysql.Error as error:  # Such as a subquery's name, or a right to some columns only.
                if translated(error).retryable:
                    raise
                return field.type
            if re.search(rf"CHECK \(json_valid\(.{re.escape(column[1:-1])}.\)\)", definition):
                return ColumnType("nested", native="json")
        return field.type

    def _run(self, query: str, batch_rows: int) -> Generator[tuple[list[Column], pa.RecordBatch], None, None]:
        from milkrun.warehouses.mysql.decode import decoded

        session, (offset, is_the_pipelines) = self._session, self._session_zone
        if session.is_sending:
            self._abandon()
        with self._errors():
            if not is_the_pipelines:
                require_no_local_times(session, self._narrowed.get(query, query), self._zone)
            statement, described = session.prepare(query)
            declared = [Column(field.name, self._type_of(field)) for field in described]
            forms = {at: form for at, field in enumerate(described) if (form := _unambiguous(field, offset))}
            if is_wrapped := bool(forms) and first_word(query, "mysql") != "show":
                session.forget(statement)
                statement, _ = session.prepare(self._wrapped(query, described, forms))
            fields = session.execute(statement)
            # Running it may give a column another type, and some statements have no columns before they run.
            columns = [Column(field.name, field.type) for field in fields]
            for at, (name, its) in enumerate(declared if len(declared) == len(fields) else ()):
                is_kept = (is_wrapped and at in forms) or its.kind == "nested"
                columns[at] = Column(name, its if is_kept else columns[at].type)
            decode = partial(decoded, fields=fields, columns=columns, offset=offset or timedelta())
            try:
                # On other threads, so that the server is not kept waiting to send.
                for batch in in_parallel(decode, session.blocks(batch_rows)):
                    self._stop.check()
                    yield columns, batch
            finally:
                if session.is_sending:
                    self._abandon()
                elif session.is_open:
                    with suppress(pymysql.Error):
                        session.forget(statement)
            self._require_whole(query)

    def _abandon(self) -> None:
        """The rest of a result cannot be skipped, only read."""
        self._end_query()
        self._session.close()

    def _require_whole(self, query: str) -> None:
        if not (counted := self._session.warnings):
            return
        kept = self._session.ask("SHOW WARNINGS")
        for _, code, reason in kept:
            if code in _CUT_SHORT:
                raise MilkrunError(f"the server cut the result short ({reason}); raise that limit, or ask for less")
        if (len(kept) < counted or counted == _MOST_WARNINGS) and _OFTEN_CUT_SHORT & {*words(query, "mysql")}:
            raise MilkrunError(
                "the query causes more warnings than the server keeps, and one may have said that the result was cut "
                "short; remove their cause" + (f", such as this: {kept[0][2]}" if kept else "")
            )

    def _wrapped(self, query: str, fields: list[ResultField], forms: dict[int, str]) -> str:
        outer = outer_words(query, "mysql")
        if "order" in outer and not {"limit", "fetch", "offset"} & {*outer[outer.index("order") :]}:
            query += f" LIMIT {_ALL_ROWS}"  # Without one, MariaDB ignores the order of a subquery.
        names = [self.dialect.name(field.name) for field in fields]
        opening, rows = "", f"({query}) AS own"
        if len({name.lower() for name in names}) < len(names) or any(len(name) > 66 for name in names):
            names = [f"c{at}" for at in range(len(fields))]
            opening, rows = f"WITH milkrun_own ({', '.join(names)}) AS ({query}) ", "milkrun_own"
        selected = (forms.get(at, "{}").format(name) for at, name in enumerate(names))
        return f"{opening}SELECT {', '.join(selected)} FROM {rows}"

    def rows_since(self, query: str, column: Column, lowest: object) -> str:
        name, offset = self.dialect.name(column.name), self._session_zone.offset
        if isinstance(lowest, datetime) and lowest.tzinfo:
            if column.type.kind == "timestamptz" and offset is not None:
                lowest = wall_time(lowest, offset)
            else:
                lowest = lowest.astimezone(self._zone).replace(tzinfo=None) - _CLOCK_CHANGE
        value = self.dialect.literal(with_margin(lowest))
        conditions = [f"{name} >= {value}", f"{name} IS NULL"]
        if column.type.kind in ("date", "timestamp", "timestamptz"):
            conditions.append(f"{name} < '1000-01-01'")  # A zero date, which is NULL to milkrun.
        elif isinstance(lowest, str):  # The cursor is the greatest by code point, which a collation may not follow.
            conditions.append(f"CAST(CONVERT({name} USING utf8mb4) AS BINARY) >= CAST({value} AS BINARY)")
        narrowed = f"SELECT * FROM ({query}) AS recent WHERE {' OR '.join(conditions)}"
        self._narrowed[narrowed] = query
        return narrowed


def _unambiguous(field: ResultField, offset: timedelta | None) -> str | None:
    """How to select a column whose own form on the wire could mean two values."""
    # When the clocks go back, two moments have one wall time.
    if field.type.kind == "timestamptz" and offset is None:
        return "CAST(NULLIF(UNIX_TIMESTAMP({}), 0) * 1000000 AS SIGNED)"
    return "CAST({} AS UNSIGNED)" if field.is_computed_bit else None
