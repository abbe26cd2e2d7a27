"""One run of a pipeline at a time, oldest first, whichever process asks."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime

from milkrun.core.stop import Stop
from milkrun.state.database import Database, stamp
from milkrun.state.locks import Attempt, Locks, when_free


class RunQueue:
    def __init__(self, database: Database, locks: Locks, environment: str) -> None:
        self._database = database
        self._locks = locks
        self._environment = environment

    def if_free(self, pipeline: str) -> Attempt:
        return self._locks.attempt(self._key(pipeline))

    @contextmanager
    def take(
        self,
        pipeline: str,
        scheduled_at: datetime,
        stop: Stop,
        on_wait: Callable[[], None],
        check: Callable[[], None] = lambda: None,
    ) -> Iterator[None]:
        """`check` is called before each try, and may raise."""

        def attempt() -> Attempt:
            check()
            return self.if_free(pipeline) if self._first_in_line(pipeline, ticket) else nullcontext(False)

        # A waiter holds a lock named after its ticket, which shows the others that it is still alive.
        ticket = f"{time.time_ns():020}-{os.urandom(6).hex()}"
        try:
            with self._locks.attempt(ticket):
                self._database.execute(
                    "INSERT INTO queue VALUES (?, ?, ?)", ticket, self._key(pipeline), stamp(scheduled_at)
                )
                with when_free(attempt, stop, on_wait):
                    yield
        finally:
            self._discard(ticket)

    def pipelines(self) -> set[str]:
        """Those for which a living process has the turn, or waits for it."""
        rows, start = self._database.rows("SELECT * FROM queue"), self._key("")
        own = (row for row in rows if row["pipeline_key"].startswith(start))
        return {row["pipeline_key"].removeprefix(start) for row in own if self._is_alive(row["ticket"])}

    def _first_in_line(self, pipeline: str, ticket: str) -> bool:
        query = "SELECT ticket FROM queue WHERE pipeline_key = ? ORDER BY scheduled_at, ticket"
        for ahead in self._database.rows(query, self._key(pipeline)):
            if ahead["ticket"] == ticket:
                break
            if self._is_alive(ahead["ticket"]):
                return False
        return True

    def _is_alive(self, ticket: str) -> bool:
        with self._locks.attempt(ticket) as its_process_died:
            if not its_process_died:
                return True
        self._discard(ticket)
        return False

    def _discard(self, ticket: str) -> None:
        self._database.execute("DELETE FROM queue WHERE ticket = ?", ticket)
        self._locks.forget(ticket)

    def _key(self, pipeline: str) -> str:
        return f"{self._environment}/{pipeline}"
