"""Keeps an INSERT from adding the same rows twice in one run."""

from collections.abc import Collection, Sequence
from datetime import datetime

from milkrun.config.pipelines import pipeline_files
from milkrun.core.sql_effects import Effects, Name
from milkrun.core.table_ids import name_parts_of, shown_table
from milkrun.state.writes import ANY_TABLE, Insert
from milkrun.tasks.context import TaskContext
from milkrun.tasks.footprint import origins, table_ids_in, views_among
from milkrun.tasks.load.ledger import Ledger
from milkrun.warehouses.base import ScriptWatch, Warehouse
from milkrun.warehouses.types import TableName


class InsertGuard:
    def __init__(
        self, context: TaskContext, warehouse: Warehouse, script: Sequence[Effects], settled: Collection[str] = ()
    ) -> None:
        """`settled` is for a task that runs several scripts: the tables that this attempt may go on adding to."""
        self._context = context
        self._warehouse = warehouse
        self._records = context.resources.state.writes
        self._ids = ids = table_ids_in(context.resources.environment, context.task.warehouse or "default")
        # Under "repeatable: false". A task that also empties a table has that still to do, as has a function.
        self.may_keep_result = not context.task.python and "empty" not in context.footprint.writes.values()
        # By position, the tables that a statement adds to with nothing in this task to guard it.
        self._unguarded: dict[int, list[str]] = {}
        # By position, why a statement must add no row.
        self.refusals: dict[int, str] = {}
        # What a later statement rebuilds, or cleans by looking at it, is guarded too.
        cleared = set(settled) | {
            ids(name)
            for each in script
            for name in (*each.replaces, *each.empties, *(set(each.deletes) & set(each.reads)))
        }
        sources: dict[str, set[str]] = {}
        for position, effects in enumerate(() if context.task.repeatable else script):
            read = origins(map(ids, effects.reads), sources)
            for name in effects.appends:
                if (target := ids(name)) not in cleared | read | context.footprint.consults:
                    self._unguarded.setdefault(position, []).append(target)
                    if self._would_double(name, read):
                        self.refusals[position] = _refusal(position, shown_table(target), self.may_keep_result)
            cleared.update(map(ids, () if effects.trims else effects.deletes))
            for name in (*effects.replaces, *effects.appends, *effects.views):
                sources.setdefault(ids(name), set()).update(read)
        # For the attempt's next script, if this one succeeds: with what it has cleared, and what it has put on record.
        self.settled = cleared

    def watch(self, started: datetime) -> ScriptWatch:
        own = self._context.run.key, self._context.name, self._context.item

        def may_commit(position: int) -> None:
            for table in self._unguarded[position]:
                self._records.add_insert(*own, table, started)
                self.settled.add(table)

        def undone(position: int) -> None:
            for table in self._unguarded[position]:
                self._records.remove_insert(*own, table, started)
                self.settled.discard(table)

        return ScriptWatch(None, self._unguarded.keys() - self.refusals, self.refusals, may_commit, undone)

    def _earlier(self, target: str) -> Insert | None:
        inserts = self._records.inserts(self._context.run, self._context.item)
        own = (each for each in inserts if each.table_id in (target, ANY_TABLE) and self._is_own(each))
        return max(own, key=lambda each: each.started_at, default=None)

    def _is_own(self, insert: Insert) -> bool:
        """A task or a pipeline that is gone may be this one, renamed."""
        context = self._context
        if insert.pipeline != context.run.pipeline:
            return insert.task == context.name and insert.pipeline not in pipeline_files(
                context.resources.environment.root
            )
        return insert.task == context.name or bool(context.pipeline and insert.task not in context.pipeline.tasks)

    def has_inserted(self) -> bool:
        """For certain: in an earlier attempt at this run, which went on to succeed."""
        context = self._context
        inserts = filter(None, (self._earlier(table) for tables in self._unguarded.values() for table in tables))
        last = self._records.last_finished(context.run, context.name, context.item)
        return bool(last and any(each.started_at == last.started_at for each in inserts))

    def _would_double(self, name: Name, read: set[str]) -> bool:
        context, target = self._context, self._ids(name)
        if not (insert := self._earlier(target)):
            return False
        since, rebuilt = insert.started_at, self._records.last_to(target, "replace", "empty")
        if rebuilt and rebuilt.started_at > since:
            return False
        own = self._records.by_other_tasks(context.run, context.name, since)
        sources = {each.table_id: set(each.sources) for each in own if each.how == "replace"}
        read = origins(read, sources)
        read = origins(read, sources | views_among(read, self._warehouse, self._ids, context.resources.analyzer))
        if target in read or any(each.table_id == target and each.how in ("slice", "delete") for each in own):
            return False
        return not any(self._holds_only_new_files(table, since) for table in read) and self._has_rows(name)

    def _holds_only_new_files(self, table: str, since: datetime) -> bool:
        """A staging table: its earlier rows are gone, and it has been filled only from files that are new."""
        fills = [each for each in self._records.to_tables([table], since) if each.how in ("add", "slice", "replace")]
        if not (fills and all(each.new_files for each in fills)):
            return False
        ledger = Ledger(self._warehouse, TableName(name_parts_of(table)))
        present = ledger.files_in_table()
        return present is not None and present <= {each.file for each in ledger.loads() if each.loaded_at > since}

    def _has_rows(self, name: Name) -> bool:
        warehouse = self._warehouse
        if table := warehouse.describe(TableName(name)):
            return bool(warehouse.value(f"SELECT 1 FROM {warehouse.dialect.table(table.name)} LIMIT 1"))
        return len(name) > 2  # A table in another database cannot be looked up.


def _refusal(position: int, table: str, may_keep_result: bool) -> str:
    keep = '"repeatable: false" to keep the first rows and go on, or ' if may_keep_result else ""
    return (
        f"statement {position + 1} was rolled back: this run has inserted into {table} before, or was cut off as it "
        "did, and the rows would be added again. Delete the rows that it inserts first, in the same task, as in "
        f'"delete from {table} where day = {{{{ period.start }}}}". Or set {keep}'
        '"repeatable: true" to add them again. To send a report again, use `milkrun send`'
    )
