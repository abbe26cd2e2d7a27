"""Hands out connections to one Postgres database."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

import psycopg

from milkrun.config.model.warehouses import PostgresSettings
from milkrun.core.postgres import connect
from milkrun.core.stop import Stop
from milkrun.core.waiting import Waiting
from milkrun.warehouses.postgres.adapter import Connection, Postgres


class PostgresSource:
    def __init__(self, settings: PostgresSettings, root: Path) -> None:
        self._url = settings.url
        self._spare: list[Connection] = []

    @contextmanager
    def connect(
        self,
        zone: ZoneInfo,
        stop: Stop,
        waiting: Callable[[Waiting | None], None],
        label: str = "",
        *,
        only_reads: bool = False,
    ) -> Iterator[Postgres]:
        connection = self._take()

        def cancel() -> None:
            with suppress(psycopg.Error):
                connection.cancel_safe(timeout=5)

        try:
            with stop.interrupting(cancel):
                yield Postgres(connection, zone, stop, label, partial(self.connect, zone, stop, waiting, label))
        except BaseException:
            connection.close()
            raise
        self._spare.append(connection)

    def probe(self, stop: Stop) -> str:
        with closing(connect(self._url)) as connection:
            info = connection.info
            return f"logged in to {info.dbname} as {info.user} (Postgres {info.server_version // 10_000})"

    def release_idle(self) -> None:
        """A connection keeps nobody out."""

    def close(self) -> None:
        while self._spare:
            self._spare.pop().close()

    def _take(self) -> Connection:
        with suppress(IndexError):
            spare = self._spare.pop()
            with suppress(psycopg.Error):
                spare.execute("DISCARD ALL")  # It also shows that the server has not hung up.
                return spare
            spare.close()
        return connect(self._url)
