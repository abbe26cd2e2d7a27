"""Format version 3: the records of actions, backfills, waiting tasks and undelivered runs."""

import json
from collections import Counter
from datetime import UTC, datetime

from milkrun.state.migrations.step import Connection, Step

_TABLES = """
    CREATE TABLE actions (
        environment TEXT NOT NULL,
        number BIGINT NOT NULL,
        pipeline TEXT NOT NULL,
        run_id TEXT NOT NULL,
        kind TEXT NOT NULL,
        target TEXT NOT NULL,
        person TEXT NOT NULL,
        at TEXT NOT NULL,
        outcome TEXT NOT NULL,
        detail TEXT NOT NULL,
        unread INTEGER NOT NULL,
        PRIMARY KEY (environment, number)
    );
    CREATE INDEX actions_by_pipeline ON actions (environment, pipeline, number);
    CREATE INDEX actions_unread ON actions (environment, number) WHERE unread = 1;

    CREATE TABLE backfills (
        environment TEXT NOT NULL,
        number BIGINT NOT NULL,
        pipeline TEXT NOT NULL,
        first TEXT NOT NULL,
        last TEXT NOT NULL,
        scope TEXT NOT NULL,
        sends INTEGER NOT NULL,
        asked_at TEXT NOT NULL,
        ticket TEXT NOT NULL,
        status TEXT NOT NULL,
        progress TEXT NOT NULL,
        updated_at TEXT NOT NULL,
        PRIMARY KEY (environment, number)
    );
    CREATE INDEX backfills_by_status ON backfills (environment, status);

    CREATE TABLE waiting_tasks (
        run_key TEXT NOT NULL,
        task TEXT NOT NULL,
        kind TEXT NOT NULL,
        what TEXT NOT NULL,
        since TEXT NOT NULL,
        until TEXT,
        PRIMARY KEY (run_key, task)
    );

    ALTER TABLE requests ADD COLUMN action BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE suspensions ADD COLUMN action BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE external_runs ADD COLUMN last_action BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN undelivered TEXT NOT NULL DEFAULT '';
    CREATE INDEX runs_undelivered ON runs (environment, pipeline, scheduled_at, status, undelivered)
        WHERE undelivered IN ('untold', 'told');
    CREATE INDEX runs_untold ON runs (environment, pipeline, status) WHERE undelivered = 'untold';
    CREATE INDEX runs_by_date ON runs (environment, pipeline, run_date);
"""


def _take_over_refusals_and_backfills(state: Connection) -> None:
    numbers: Counter[str] = Counter()

    def add_action(row: dict[str, str], kind: str, at: str, outcome: str, detail: str) -> int:
        numbers[row["environment"]] += 1
        state.execute(
            "INSERT INTO actions VALUES (?, ?, ?, '', ?, '', '', ?, ?, ?, ?)",
            *(row["environment"], numbers[row["environment"]], row["pipeline"], kind, at, outcome, detail),
            int(outcome == "failed"),
        )
        return numbers[row["environment"]]

    for row in state.rows("SELECT * FROM refusals ORDER BY refused_at"):
        add_action(row, "request", row["refused_at"], "failed", row["reason"])
    now = datetime.now(UTC).isoformat(timespec="microseconds")
    for row in state.rows("SELECT * FROM requests WHERE kind = 'backfill' ORDER BY request_id"):
        asked, number = json.loads(row["arguments"]), add_action(row, "backfill", now, "queued", "")
        state.execute(
            "INSERT INTO backfills VALUES (?, ?, ?, ?, ?, ?, ?, ?, '', 'running', '{}', ?)",
            *(row["environment"], number, row["pipeline"], asked["first"], asked["last"]),
            *("all" if asked["everything"] else "unfinished", int(asked["send"]), now, now),
        )


STEPS: list[Step] = [
    _TABLES,
    _take_over_refusals_and_backfills,
    "DELETE FROM requests WHERE kind = 'backfill'; DROP TABLE refusals;",
]
