"""Format version 8: the logos that stored messages show."""

from milkrun.state.migrations.step import Step

STEPS: list[Step] = [
    """
    CREATE TABLE logos (
        environment TEXT NOT NULL,
        sha256 TEXT NOT NULL,
        contents TEXT NOT NULL,
        PRIMARY KEY (environment, sha256)
    );
    """
]
