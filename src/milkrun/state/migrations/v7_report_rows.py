"""Format version 7: which rows each version of an `only_new` report holds."""

from milkrun.state.migrations.step import Step

STEPS: list[Step] = [
    """
    CREATE TABLE report_rows (
        run_key TEXT NOT NULL,
        task TEXT NOT NULL,
        item TEXT NOT NULL,
        burst_key TEXT NOT NULL,
        version INTEGER NOT NULL,
        signature TEXT NOT NULL,
        sheets TEXT NOT NULL,
        aliases TEXT NOT NULL,
        row_ids TEXT NOT NULL,
        PRIMARY KEY (run_key, task, item, burst_key, version)
    );
    CREATE INDEX report_rows_by_item ON report_rows (item, task, signature, run_key, sheets);
    """
]
