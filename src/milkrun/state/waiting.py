"""What the tasks of running runs are waiting for."""

from datetime import datetime

import msgspec
from msgspec import Struct

from milkrun.core.redaction import redact
from milkrun.core.waiting import Waiting
from milkrun.state.database import Database, stamp


class WaitingTask(Struct):
    pipeline: str
    run_id: str
    task: str
    kind: str
    what: str
    since: datetime
    until: datetime | None

    @property
    def status(self) -> str:
        return "waiting" if self.kind == "waiting" else "blocked"


class WaitingTasks:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def set(self, run_key: str, task: str, waiting: Waiting | None) -> None:
        if waiting is None:
            self._database.execute("DELETE FROM waiting_tasks WHERE run_key = ? AND task = ?", run_key, task)
            return
        self._database.execute(
            """INSERT INTO waiting_tasks VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (run_key, task) DO UPDATE
               SET since = CASE waiting_tasks.kind WHEN excluded.kind THEN waiting_tasks.since ELSE excluded.since END,
                   kind = excluded.kind, what = excluded.what, until = excluded.until""",
            *(run_key, task, waiting.kind, redact(waiting.what), stamp(), waiting.until and stamp(waiting.until)),
        )

    def all(self) -> list[WaitingTask]:
        rows = self._database.rows(
            """SELECT pipeline, run_id, task, kind, what, since, until FROM waiting_tasks JOIN runs USING (run_key)
               WHERE environment = ? AND status = 'running' ORDER BY since""",
            self._environment,
        )
        return msgspec.convert(rows, list[WaitingTask])
