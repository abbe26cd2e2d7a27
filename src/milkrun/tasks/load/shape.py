"""Creates a load's table, or adds and widens its columns."""

from collections.abc import Mapping, Sequence

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.tasks.load.layout import layout_for
from milkrun.tasks.load.target import FILE_COLUMN, VALIDITY, Target, TargetColumn, same_type
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import Column, ColumnType

# For each column that is added or commented on, DuckDB keeps a copy of the table's definition until the commit.
WIDE_TABLE = 1000
MOST_ADDED_TO_A_WIDE_TABLE = 100


def create(warehouse: Warehouse, spec: Load, target: Target, columns: Sequence[Column], mark: str | None) -> None:
    """Leaves an existing table as it is. `mark` names a column that is to tell where each row is from."""
    if warehouse.describe(target.name) != target.existing:
        raise MilkrunError(f"{target.name} was altered while its rows were read; run again", retryable=True)
    own = [Column(name, ColumnType("timestamptz")) for name in VALIDITY if spec.mode == "history"]
    if taken := {name.lower() for name, _ in columns} & {name for name, _ in own}:
        raise MilkrunError(f'the mode history fills the column "{min(taken)}" itself; rename it, or leave it out')
    if not target.existing:
        created = [*columns, *own, *([Column(mark, ColumnType("text"))] if mark else [])]
        warehouse.create_table_with(target.place, created, layout_for(spec, created, str(target.name)))


def shape(
    warehouse: Warehouse, spec: Load, target: Target, planned: Mapping[str, TargetColumn], mark: str | None
) -> None:
    """As `create`, and gives an existing table the planned columns, which are listed by name in lower case."""
    is_wide = len((target.columns.keys() | planned.keys()) - {FILE_COLUMN}) > WIDE_TABLE
    added = len(planned.keys() - target.columns.keys())
    if is_wide and target.existing and added > MOST_ADDED_TO_A_WIDE_TABLE:
        raise MilkrunError(
            f"the load brings {added:,} new columns, and the limit for a table of more than {WIDE_TABLE:,} is "
            f"{MOST_ADDED_TO_A_WIDE_TABLE}; add them to {target.name} yourself, or load into a new table"
        )
    create(warehouse, spec, target, [Column(column.name, column.type) for column in planned.values()], mark)
    for key, column in planned.items():
        before = target.columns.get(key)
        if target.existing and not before:
            warehouse.add_column(target.place, Column(column.name, column.type))
        elif before and not same_type(before.type, column.type):
            name = target.dialect.name(column.name)
            values = f"NULLIF(trim({name}), '')" if before.origin == "empty" else name
            if column.type.kind == "text":
                values = target.dialect.text(name, before.type)
            warehouse.retype_column(target.place, Column(column.name, column.type), values)
        if column.origin != "declared" and column != before and not is_wide:
            warehouse.comment_on_column(target.place, column.name, column.comment(target.dialect))
