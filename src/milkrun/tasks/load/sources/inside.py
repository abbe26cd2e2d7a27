"""A query on the table's own warehouse. Its rows never leave it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.text import shorten, text_of
from milkrun.tasks.check.guard import verify_checks
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.sources.columns import SourceLoad, columns_to_load, require_distinct
from milkrun.tasks.load.sources.cursor import Cursor
from milkrun.tasks.load.sources.rows import SourceRows, query_of
from milkrun.tasks.load.target import Target, TargetColumn, same_type
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import Column, ColumnType, find_column


@contextmanager
def rows_inside(
    context: TaskContext, load: SourceLoad, warehouse: Warehouse, cursor: Cursor | None
) -> Iterator[SourceRows]:
    """The query runs once, so that all later steps see the same rows, even if it reads the table itself."""
    query, columns = query_of(context, load, warehouse, cursor)
    require_distinct([column.name for column in columns], load.source)
    names, warnings = columns_to_load(load, [column.name for column in columns])
    with ExitStack() as stack:
        with verify_checks(context, warehouse) as verify:
            scratch = stack.enter_context(warehouse.scratch_table(query, verify))
        if cursor:
            cursor.follow_table(warehouse, scratch, find_column(columns, cursor.name, load.source))
        given = {column.name.lower(): column for column in columns}
        planned = {key: _planned(context, load.target, given[key]) for key in names}
        selected = (_converted(warehouse, scratch, given[key], column, load) for key, column in planned.items())
        relation = f"(SELECT {', '.join(selected)} FROM {scratch} AS given)"
        yield SourceRows(planned, int(warehouse.value(f"SELECT count(*) FROM {scratch}")), warnings, relation=relation)


def _planned(context: TaskContext, target: Target, given: Column) -> TargetColumn:
    key = given.name.lower()
    if column := target.columns.get(key):
        if column.origin == "inferred" and given.type.precision and not same_type(given.type, column.type):
            from milkrun.tasks.load.schema import planned_column
            from milkrun.tasks.load.values.types import Evidence

            _, digits, places, _ = given.type
            return planned_column(
                context, target, given.name, Evidence(frozenset(["decimal"]), digits - places, places)
            )
        return column._replace(origin="declared")
    # The width of a literal or of today's source must not limit tomorrow's values.
    is_plain = given.type.kind == "text" or (
        given.type.kind == "integer" and given.type.native not in ("HUGEINT", "UHUGEINT", "UBIGINT")
    )
    own = target.declared.get(key) or (ColumnType(given.type.kind) if is_plain else given.type)
    return TargetColumn(
        target.dialect.new_name(given.name),
        own,
        "inferred" if own.precision and key not in target.declared else "declared",
    )


def _converted(warehouse: Warehouse, scratch: str, given: Column, column: TargetColumn, load: SourceLoad) -> str:
    """A cast rounds and cuts without a word, so each value must come back from it unchanged."""
    dialect, has, wants = warehouse.dialect, given.type, column.type
    value, name = f"given.{dialect.name(given.name)}", dialect.name(column.name)
    if dialect.type_name(has) == dialect.type_name(wants):
        return f"{value} AS {name}"
    if wants.kind == "text":
        return f"{dialect.text(value, has)} AS {name}"
    cast = dialect.from_text(value, wants) if has.kind == "text" else dialect.cast(value, wants)
    if dialect.holds_json(wants) or (has.kind == wants.kind == "integer"):  # These are exact, or raise.
        return f"{cast} AS {name}"
    changes = f"{dialect.cast(cast, has)} IS DISTINCT FROM {value}"
    if has.kind == "decimal" and wants.kind == "decimal" and wants.precision:  # BigQuery's cast takes no scale.
        changes += f" OR round({value}, {wants.scale}) <> {value}"
    problem = f'"{column.name}" is {dialect.type_name(wants)} in {load.target.name}'
    advice = f"and {load.source} gives {dialect.type_name(has)}; round or cast it in the query, or alter the column"
    try:
        found = warehouse.fetch(f"SELECT {value} FROM {scratch} AS given WHERE {changes} LIMIT 1").rows
    except MilkrunError as error:
        if error.retryable or isinstance(error, Stopped):
            raise
        raise MilkrunError(f"{problem}, {advice}. The warehouse says: {str(error).splitlines()[0]}") from error
    if found:
        raise MilkrunError(f"{problem}, which cannot hold {shorten(text_of(found[0][0]), 80)!r} exactly, {advice}")
    return f"{cast} AS {name}"
