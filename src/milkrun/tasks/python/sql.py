"""Runs a function's SQL in milkrun's own process, which may be the only one that can open a DuckDB file."""

from typing import Any

from msgspec.structs import asdict, replace

from milkrun.config.templates.scope import Scope
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.tasks.check.guard import read_checked, verify_checks
from milkrun.tasks.context import TaskContext
from milkrun.tasks.inserts import InsertGuard
from milkrun.tasks.python.pipe import SqlRequest
from milkrun.warehouses.base import RowsAdded


class _ContextWithValues(TaskContext, kw_only=True):
    values: dict[str, Any]

    @property
    def scope(self) -> Scope:
        return super().scope | self.values


class FunctionSql:
    """Each request takes a connection and gives it back, so a slow function keeps nobody out of the warehouse."""

    def __init__(self, context: TaskContext, *, is_source: bool) -> None:
        self._context = context
        self._is_source = is_source
        # The tables that this call has cleared, or has been allowed to insert into.
        self._settled: set[str] = set()

    def answer(self, request: SqlRequest) -> list[dict[str, Any]] | int:
        context = _ContextWithValues(**asdict(self._context), values=request.values)
        is_own = request.warehouse in (None, context.task.warehouse or "default")
        if not is_own:
            context.checks = ()  # They speak of the task's own warehouse.
            context.task = replace(context.task, warehouse=request.warehouse)
        if request.is_query:
            with context.warehouse(only_reads=True) as warehouse:
                query = context.query(request.sql, warehouse)
                return read_checked(context, warehouse, lambda: warehouse.fetch_unaltered(query).dicts())
        if self._is_source:
            raise MilkrunError("the source of a load only reads; run the statements in a task before or after it")
        changed = self._execute(context, request.sql)
        if is_own and self._may_change_checked_rows():
            self._context = replace(self._context, checks=())
        return changed

    def _execute(self, context: TaskContext, sql: str) -> int:
        with context.warehouse() as warehouse:
            statements = context.script(sql, warehouse)
            script = [context.resources.analyzer.effects(each, warehouse.dialect.id) for each in statements]
            guard = InsertGuard(context, warehouse, script, self._settled)
            with verify_checks(context, warehouse) as verify:
                try:
                    changed = warehouse.run_script(statements, guard.watch(clock.now())._replace(before=verify))
                except RowsAdded as error:
                    raise MilkrunError(guard.refusals[error.position]) from None
        self._settled = guard.settled
        return changed

    def _may_change_checked_rows(self) -> bool:
        """A check no longer speaks of a table once the task itself has changed it."""
        own = self._context.footprint
        checked = {table for check in self._context.checks for table in check.footprint.reads}
        return bool(own.writes_anything_in or checked.intersection(own.writes))
