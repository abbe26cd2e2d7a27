"""The modes that go by a key: merge and history."""

from collections.abc import Sequence
from datetime import datetime

from milkrun.config.model.load import Load
from milkrun.core.text import count
from milkrun.tasks.load.batch_ledger import BatchLedger
from milkrun.tasks.load.modes.arrived import Arrived
from milkrun.tasks.load.modes.history import Versions
from milkrun.tasks.load.modes.upsert import upsert
from milkrun.warehouses.types import Column


def one_for_each_key(rows: Arrived, spec: Load, *then_by: str) -> list[Column]:
    """Returns the key. Of two rows, that with the higher `order_by` wins, and then that with the higher `then_by`."""
    keys = [rows.column(name, "key") for name in spec.key]
    ranks = [rows.column(spec.order_by, "order_by").name] if spec.order_by else []
    if ranks := [*ranks, *then_by]:
        rows.keep_first(keys, ", ".join(f"{rows.dialect.name(name)} DESC NULLS LAST" for name in ranks))
    rows.require_keys(keys)
    return keys


def apply_by_key(
    rows: Arrived, spec: Load, keys: Sequence[Column], at: datetime, ledger: BatchLedger, files: Sequence[str] = ()
) -> str:
    """Returns what has changed, for the headline."""
    if spec.mode == "history":
        later, latest = ledger.next_after(at), ledger.latest()
        # A snapshot from before a column was added has no values for it.
        for key in set(latest.columns if latest else ()) - {each.name.lower() for each in rows.columns}:
            if column := rows.target.columns.get(key):
                rows.add_constant(Column(column.name, column.type))
        return str(Versions(rows, spec, keys, at, files).apply(later.as_of if later else None))
    deleted = upsert(rows, spec, keys)
    return f"{count(deleted, 'row')} deleted" if deleted else ""
