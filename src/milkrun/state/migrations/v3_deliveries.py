"""Format version 3: the records of deliveries."""

from milkrun.state.migrations.step import Connection, Step

_IDENTITY = "run_key, task, item, burst_key, channel, address_hash"
_RECIPIENT = "address_hash, burst_key, task, item, pipeline_key"
# A query uses these indexes only if it spells the expression alike.
_SHOWN_STATUS = """(CASE WHEN status <> 'sent' THEN status WHEN substr(detail, 1, 11) = 'written to ' THEN 'written'
    WHEN substr(detail, 1, 14) = 'redirected to ' THEN 'redirected' ELSE status END)"""


def _same_delivery(other: str) -> str:
    return " AND ".join(f"deliveries.{column} = {other}.{column}" for column in _IDENTITY.split(", "))


def _list_recipients(connection: Connection) -> None:
    """SQLite folds the case of ASCII letters only."""
    texts: dict[tuple[str, ...], list[str]] = {}
    for row in connection.rows(f"SELECT DISTINCT {_RECIPIENT}, address FROM deliveries"):
        environment, _, pipeline = row["pipeline_key"].partition("/")
        key = (row["address_hash"], row["burst_key"], row["task"], row["item"], environment, pipeline)
        text = f"{row['address']} {row['burst_key']} {row['item']} {pipeline}.{row['task']} "
        texts.setdefault(key, []).append(text.casefold())
    for recipient, found in texts.items():
        connection.execute("INSERT INTO delivery_recipients VALUES (?, ?, ?, ?, ?, ?, ?)", *recipient, "".join(found))


STEPS: list[Step] = [
    # Earlier versions deleted a delivery that was withdrawn, and left its attempts.
    f"""
    DROP INDEX delivery_attempts_by_report;
    CREATE INDEX delivery_attempts_by_delivery ON delivery_attempts ({_IDENTITY});
    INSERT INTO deliveries
    SELECT {_IDENTITY}, max(address), max(version), 'withdrawn', count(*), '', max(ended_at) FROM delivery_attempts
    WHERE NOT EXISTS (SELECT 1 FROM deliveries WHERE {_same_delivery("delivery_attempts")}) GROUP BY {_IDENTITY};
    """,
    f"""
    CREATE TABLE sent_messages (
        environment TEXT NOT NULL,
        digest TEXT NOT NULL,
        contents TEXT NOT NULL,
        PRIMARY KEY (environment, digest)
    );
    ALTER TABLE delivery_attempts ADD COLUMN reply TEXT NOT NULL DEFAULT '';
    ALTER TABLE delivery_attempts ADD COLUMN message_digest TEXT;
    ALTER TABLE deliveries ADD COLUMN message_digest TEXT;
    ALTER TABLE deliveries ADD COLUMN is_named INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE deliveries ADD COLUMN pipeline_key TEXT NOT NULL DEFAULT '';
    ALTER TABLE deliveries ADD COLUMN position BIGINT NOT NULL DEFAULT 0;
    UPDATE deliveries SET pipeline_key = numbered.pipeline_key, position = numbered.position
    FROM (
        SELECT {_IDENTITY}, environment || '/' || pipeline AS pipeline_key,
            row_number() OVER (ORDER BY started_at, run_key, task DESC, item DESC, burst_key DESC) AS position
        FROM deliveries JOIN runs USING (run_key)
    ) AS numbered WHERE {_same_delivery("numbered")};

    CREATE INDEX deliveries_in_order ON deliveries (position);
    CREATE INDEX deliveries_by_shown_status ON deliveries ({_SHOWN_STATUS}, position);
    CREATE INDEX deliveries_by_recipient ON deliveries ({_RECIPIENT}, position);
    CREATE INDEX deliveries_by_recipient_and_status ON deliveries ({_RECIPIENT}, {_SHOWN_STATUS}, position);
    CREATE INDEX report_paths_by_path ON report_paths (path);

    CREATE TABLE delivery_recipients (
        address_hash TEXT NOT NULL,
        burst_key TEXT NOT NULL,
        task TEXT NOT NULL,
        item TEXT NOT NULL,
        environment TEXT NOT NULL,
        pipeline TEXT NOT NULL,
        search_text TEXT NOT NULL,
        PRIMARY KEY (address_hash, burst_key, task, item, environment, pipeline)
    );
    """,
    _list_recipients,
]
