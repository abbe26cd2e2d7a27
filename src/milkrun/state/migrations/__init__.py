"""The state's tables. A released migration never changes: add the next one.

Times are ISO text in UTC. `item` is the for_each row's id, and `burst_key` the recipient's; both are empty
where there is none. The SQL keeps to what SQLite and Postgres share.
"""

from collections.abc import Sequence

from milkrun.state.migrations import (
    v1,
    v2_reports,
    v2_runs,
    v2_waits,
    v3_deliveries,
    v3_operations,
    v4_changes,
    v5_drop_receipts,
    v6_approvals,
    v7_report_rows,
    v8_logos,
)
from milkrun.state.migrations.step import Step

MIGRATIONS: list[Sequence[Step]] = [
    v1.STEPS,
    [*v2_waits.STEPS, *v2_runs.STEPS, *v2_reports.STEPS],
    [*v3_operations.STEPS, *v3_deliveries.STEPS],
    v4_changes.STEPS,
    v5_drop_receipts.STEPS,
    v6_approvals.STEPS,
    v7_report_rows.STEPS,
    v8_logos.STEPS,
]
