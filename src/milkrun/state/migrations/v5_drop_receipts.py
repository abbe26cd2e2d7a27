"""Format version 5: what each encrypted file of a drop holds.

The new version also keeps out older releases, which would pass over a stored message's `encryption` and drop it plain.
"""

from milkrun.state.migrations.step import Step

STEPS: list[Step] = [
    """
    CREATE TABLE drop_receipts (
        environment TEXT NOT NULL,
        sha256 TEXT NOT NULL,
        plain_sha256 TEXT NOT NULL,
        settings TEXT NOT NULL,
        PRIMARY KEY (environment, sha256)
    );
    """
]
