"""The sql task."""

from milkrun.core.errors import MilkrunError
from milkrun.core.text import count, shorten
from milkrun.state.writes import ANY_TABLE
from milkrun.tasks.check.guard import verify_checks
from milkrun.tasks.context import TaskContext, TaskResult
from milkrun.tasks.footprint import script_writes, table_ids_in
from milkrun.tasks.inserts import InsertGuard
from milkrun.warehouses.base import RowsAdded

_SQL_KEPT = 20_000


def run_sql(context: TaskContext) -> TaskResult:
    assert context.task.sql is not None
    ids = table_ids_in(context.resources.environment, context.task.warehouse or "default")
    with context.warehouse(only_reads=context.only_selects(context.task.sql)) as warehouse:
        statements = context.script(context.task.sql, warehouse)
        script = [context.resources.analyzer.effects(each, warehouse.dialect.id) for each in statements]
        writes = script_writes(statements, script, ids, context.footprint.digest)
        if context.task.writes is not None:
            writes = [each for each in writes if each.table_id != ANY_TABLE]
        guard = InsertGuard(context, warehouse, script)
        if context.task.repeatable is False and guard.may_keep_result and guard.has_inserted():
            return TaskResult('done earlier, and marked "repeatable: false"')
        with verify_checks(context, warehouse) as verify, context.writing(writes) as started:
            try:
                changed = warehouse.run_script(statements, guard.watch(started)._replace(before=verify))
            except RowsAdded as error:
                raise MilkrunError(guard.refusals[error.position]) from None
    headline = count(len(statements), "statement") + (f", {count(changed, 'row')} changed" if changed else "")
    return TaskResult(headline, {"rows_changed": changed, "sql": shorten(";\n".join(statements), _SQL_KEPT)})
