"""Hands out connections to one MySQL or MariaDB database."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import pymysql

from milkrun.config.model.warehouses import MySQLSettings
from milkrun.core.errors import MilkrunError
from milkrun.core.stop import Stop
from milkrun.core.variables import expand
from milkrun.core.waiting import Waiting
from milkrun.warehouses.mysql.adapter import MySQL
from milkrun.warehouses.mysql.session import MySQLSession, translated
from milkrun.warehouses.mysql.url import options_of

_WHERE_AM_I = "SELECT CONNECTION_ID(), @@hostname, @@port, @@server_id"
_SECONDS_TO_KILL = 5


class MySQLSource:
    def __init__(self, settings: MySQLSettings, root: Path) -> None:
        self._url = settings.url
        self._root = root

    @contextmanager
    def connect(
        self,
        zone: ZoneInfo,
        stop: Stop,
        waiting: Callable[[Waiting | None], None],
        label: str = "",
        *,
        only_reads: bool = False,
    ) -> Iterator[MySQL]:
        with connected(options_of(expand(self._url), self._root), zone, stop, label) as database:
            yield database

    def probe(self, stop: Stop) -> str:
        with self.connect(ZoneInfo("UTC"), stop, lambda _: None) as database:
            return database.describe_login()

    def release_idle(self) -> None:
        """A connection keeps nobody out."""

    def close(self) -> None:
        """It keeps no connection."""


@contextmanager
def connected(options: dict[str, Any], zone: ZoneInfo, stop: Stop, label: str) -> Iterator[MySQL]:
    session, once = MySQLSession(options | {"program_name": f"milkrun {label}".strip()}), threading.Lock()
    place: list[Any] = []

    def end_query() -> None:
        """A server that is busy with a query does not notice that its client has gone."""
        session.hang_up()
        if place and once.acquire(blocking=False):
            _kill(options, *place)

    with closing(session), stop.interrupting(end_query):
        try:
            session.open()
            place += session.ask(_WHERE_AM_I)[0]
        except (pymysql.Error, RuntimeError) as error:  # RuntimeError: a way to log in needs another library.
            stop.check()
            raise _refusal(error) from error
        yield MySQL(session, zone, stop, end_query)


def _refusal(error: Exception) -> MilkrunError:
    import ssl

    cause = getattr(error, "original_exception", None)
    reason = str(error.args[-1] or "the server hung up") if error.args else str(error)
    may_pass = isinstance(error, pymysql.Error) and translated(error).retryable
    return MilkrunError(
        f'cannot connect to MySQL: {reason}; check its "url"',
        retryable=may_pass and not isinstance(cause, ssl.SSLCertVerificationError),
    )


def _kill(options: dict[str, Any], connection: int, *server: object) -> None:
    with (
        suppress(pymysql.Error, RuntimeError),
        closing(MySQLSession(options | {"connect_timeout": _SECONDS_TO_KILL})) as other,
    ):
        other.open(patient=False)
        # Behind a load balancer this may be another server, where the number is somebody else's.
        if other.ask(_WHERE_AM_I)[0][1:] == server:
            other.ask(f"KILL CONNECTION {connection:d}")
