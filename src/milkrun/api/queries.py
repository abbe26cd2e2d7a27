"""SQL on its own, outside any pipeline."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from milkrun.api.standalone import Workspace
from milkrun.config.model.pipeline import Task
from milkrun.core.errors import UsageError
from milkrun.core.sqltext import first_word, only_reads
from milkrun.tasks.context import TaskContext
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import Rows


@contextmanager
def last_query(
    project: Workspace, sql: str, warehouse_name: str | None
) -> Iterator[tuple[TaskContext, Warehouse, str]]:
    """Runs all but a closing query, which is handed over. It is empty when the last statement is no query."""
    with (
        project.standalone("sql", Task(sql=sql, warehouse=warehouse_name)) as context,
        context.warehouse(only_reads=context.only_selects(sql)) as warehouse,
    ):
        statements = context.script(sql, warehouse)
        if not statements:
            raise UsageError("there is no SQL to run")
        last, dialect = statements[-1], warehouse.dialect.id
        query = statements.pop() if only_reads(last, dialect) or first_word(last, dialect) == "explain" else ""
        if statements:
            warehouse.run_script(statements)
        yield context, warehouse, query


def run_statements(project: Workspace, sql: str, warehouse_name: str | None = None) -> Rows:
    with last_query(project, sql, warehouse_name) as (_, warehouse, query):
        return warehouse.fetch_unaltered(query) if query else Rows([], [])


def export(project: Workspace, sql: str, output: Path, warehouse_name: str | None = None) -> int:
    """Writes the rows of the last statement in the format that the file's ending names. Returns how many."""
    from milkrun.tasks.report.export import export_query, format_of

    report = format_of(output)
    with last_query(project, sql, warehouse_name) as (context, warehouse, query):
        if not query:
            raise UsageError("the last statement is no query, so there is nothing to write")
        return export_query(context, warehouse, query, report, output)
