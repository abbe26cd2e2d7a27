"""Points a rule's query at a copy of a table, where a transaction cannot see its own changes to the table."""

import sqlglot
from sqlglot import exp

from milkrun.core.errors import MilkrunError
from milkrun.core.table_ids import shown_table
from milkrun.tasks.context import TaskContext
from milkrun.tasks.footprint import origins, table_ids_in, views_among
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import TableName


def reading_copy(query: str, table: TableName, copy: str, context: TaskContext, warehouse: Warehouse) -> str:
    """Only the table's name is changed, so the rest of the query stays as it was written."""
    dialect, analyzer = warehouse.dialect, context.resources.analyzer
    ids = table_ids_in(context.resources.environment, context.task.warehouse or "default")
    effects = analyzer.effects(query, dialect.id)
    if effects.unknown:
        raise MilkrunError(f"milkrun cannot tell where the query reads {table}; check a staging table instead")
    own, read = ids(table.parts), set(map(ids, effects.reads))
    views = views_among(read - {own}, warehouse, ids, analyzer)
    for view in sorted(views.keys() & read):
        if own in origins([view], views):
            raise MilkrunError(f"the view {shown_table(view)} does not show the new rows yet; query {table} itself")
    if own not in read:
        return query
    tree = sqlglot.parse_one(query, read=dialect.id)
    local = {each.alias.lower() for each in tree.find_all(exp.CTE)}
    changes = []
    for found in tree.find_all(exp.Table):
        parts = [part.name for part in found.parts]
        if not parts or ids(parts[-2:]) != own:
            continue
        if len(parts) == 1 and parts[0].lower() in local:
            raise MilkrunError(f'a WITH query has the name of the table, "{parts[0]}"; give it another')
        places = [part.meta for part in found.parts if "start" in part.meta]
        alias = "" if found.alias else f" AS {found.parts[-1].sql(dialect.id)}"
        changes.append((min(each["start"] for each in places), max(each["end"] for each in places) + 1, copy + alias))
    for start, end, text in sorted(changes, reverse=True):
        query = query[:start] + text + query[end:]
    return query
