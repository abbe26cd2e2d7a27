"""The mode merge, for rows that have one for each key."""

from collections.abc import Mapping, Sequence

from milkrun.config.model.load import Load
from milkrun.tasks.load.modes.arrived import Arrived
from milkrun.tasks.load.modes.missing import require_plausible
from milkrun.tasks.load.target import MARKS
from milkrun.warehouses.types import Column


def merge_statement(table: str, rows: str, same_key: str, columns: Mapping[str, str], condition: str) -> str:
    """All as SQL. `columns` gives the table's name for each of the rows', and `condition` when to update one."""
    changes = ", ".join(f"{own} = arrived.{column}" for column, own in columns.items())
    return f"""MERGE INTO {table} AS present USING {rows} AS arrived ON {same_key}
        WHEN MATCHED {f"AND {condition}" if condition else ""} THEN UPDATE SET {changes}
        WHEN NOT MATCHED THEN INSERT ({", ".join(columns.values())})
            VALUES ({", ".join(f"arrived.{column}" for column in columns)})"""


def is_not_older(rows: Arrived, spec: Load) -> str:
    """Empty if every arrived row wins. A whole snapshot is the truth, whatever its rows say of their age."""
    if not spec.order_by or spec.delete_missing:
        return ""
    rank = rows.dialect.name(rows.column(spec.order_by, "order_by").name)
    return f"(present.{rank} IS NULL OR arrived.{rank} >= present.{rank})"


def upsert(rows: Arrived, spec: Load, keys: Sequence[Column]) -> int:
    """Returns how many rows it deleted."""
    rows.require_one_in_table(keys)
    missing = _missing(rows, keys)
    if deleted := rows.number_of(missing) if spec.delete_missing else 0:
        require_plausible(rows, spec, deleted, rows.number_of(rows.table))
        rows.warehouse.execute(f"DELETE FROM {missing}")
    names = {name: name for name in (rows.dialect.name(column.name) for column in rows.columns)}
    rows.warehouse.execute(
        merge_statement(rows.table, rows.relation, rows.same_key(keys), names, is_not_older(rows, spec))
    )
    return deleted


def rows_changed_by(rows: Arrived, keys: Sequence[Column]) -> int:
    """Of those that the table has."""
    values = [each for each in rows.columns if each not in keys and each.name.lower() not in MARKS]
    joined = f"{rows.table} AS present JOIN {rows.relation} AS arrived ON {rows.same_key(keys)}"
    return rows.number_of(f"{joined} WHERE {rows.differ(values)}")


def _missing(rows: Arrived, keys: Sequence[Column]) -> str:
    arrives = f"SELECT 1 FROM {rows.relation} AS arrived WHERE {rows.same_key(keys)}"
    return f"{rows.table} AS present WHERE NOT EXISTS ({arrives})"
