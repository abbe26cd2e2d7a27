"""What a query or a function has given, ready to be written."""

from typing import TYPE_CHECKING, NamedTuple

from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.sources.columns import SourceLoad
from milkrun.tasks.load.sources.cursor import Cursor
from milkrun.tasks.load.target import TargetColumn
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import Column, find_column

if TYPE_CHECKING:
    import pyarrow as pa


class SourceRows(NamedTuple):
    # By name in lower case. Empty if a function gave no row.
    columns: dict[str, TargetColumn]
    number: int
    warnings: list[str]
    # One of the two, with the table's names and types: SQL for rows that are in the warehouse, or rows to send.
    relation: str | None = None
    batches: "pa.RecordBatchReader | None" = None


def query_of(
    context: TaskContext, load: SourceLoad, warehouse: Warehouse, cursor: Cursor | None
) -> tuple[str, list[Column]]:
    """The load's query, limited to what the cursor has not passed, and its columns."""
    query = context.query(str(load.spec.query), warehouse)
    columns = warehouse.columns_of(query)
    if cursor:
        column = find_column(columns, cursor.name, f'"cursor": {load.source}')
        # Some drivers tell a column's type only by its values.
        if (lowest := cursor.start(None if column.type.kind == "other" else column)) is not None:
            query = warehouse.rows_since(query, column, lowest)
    return query, columns
