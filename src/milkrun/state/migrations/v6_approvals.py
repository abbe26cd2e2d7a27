"""Format version 6: which reports need an approval, the requests for one, and what each request covers.

The new version also keeps out older releases, which would send a report that is waiting for its approval.
"""

from milkrun.state.migrations.step import Step

STEPS: list[Step] = [
    """
    CREATE TABLE approval_terms (
        run_key TEXT NOT NULL,
        task TEXT NOT NULL,
        item TEXT NOT NULL,
        contents TEXT NOT NULL,
        PRIMARY KEY (run_key, task, item)
    );

    CREATE TABLE approvals (
        request TEXT PRIMARY KEY,
        run_key TEXT NOT NULL,
        task TEXT NOT NULL,
        item TEXT NOT NULL,
        number INTEGER NOT NULL,
        basis TEXT NOT NULL,
        status TEXT NOT NULL,
        approvers TEXT NOT NULL,
        deliveries INTEGER NOT NULL,
        asked_at TEXT NOT NULL,
        expires_at TEXT NOT NULL,
        decided_by TEXT NOT NULL,
        decided_at TEXT,
        reason TEXT NOT NULL,
        tell_owner_at TEXT
    );
    CREATE INDEX approvals_by_report ON approvals (run_key, task, item, number);
    CREATE INDEX approvals_waiting ON approvals (expires_at) WHERE status = 'waiting';
    CREATE INDEX approvals_untold ON approvals (tell_owner_at) WHERE tell_owner_at IS NOT NULL;

    CREATE TABLE approval_items (
        request TEXT NOT NULL,
        run_key TEXT NOT NULL,
        task TEXT NOT NULL,
        item TEXT NOT NULL,
        burst_key TEXT NOT NULL,
        channel TEXT NOT NULL,
        address_hash TEXT NOT NULL,
        address TEXT NOT NULL,
        version INTEGER NOT NULL,
        contents TEXT NOT NULL,
        message TEXT NOT NULL,
        seal TEXT NOT NULL,
        corrects INTEGER NOT NULL,
        PRIMARY KEY (request, burst_key, channel, address_hash)
    );
    """
]
