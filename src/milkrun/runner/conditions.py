"""A task's `when`. A change that `when: {changed: …}` has seen counts until a report has carried it to its readers."""

from collections.abc import Iterator
from contextlib import contextmanager

from milkrun.config.model.pipeline import When
from milkrun.config.pipelines import Pipeline
from milkrun.config.sql_files import sql_text
from milkrun.config.templates.scope import is_template
from milkrun.core import clock
from milkrun.core.run import ENDED_WELL
from milkrun.state.changes import Change, ChangeKey, ChangeProgress
from milkrun.state.deliveries import HANDED_OVER
from milkrun.state.store import State
from milkrun.tasks.context import TaskContext
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.read_only import ReadOnlyDatabase
from milkrun.warehouses.types import Table, TableName


def depends_on_row(context: TaskContext) -> bool:
    when = context.task.when
    source = when.changed or when.sql if isinstance(when, When) else when
    if not isinstance(source, str):
        return False
    source = sql_text(context.resources.environment.root, source)
    if not is_template(source):
        return False
    from milkrun.config.templates.validate import uses_name

    return uses_name(source, "row")


class Condition:
    def __init__(self, context: TaskContext, *, counts_as_changed: bool) -> None:
        """Asks it."""
        self._fingerprint = ""
        when = context.task.when
        self._warehouse = when.warehouse if isinstance(when, When) else None
        if changed := context.task.changed_table:
            table = context.render(changed)
            self._key = ChangeKey(context.run.pipeline, context.name, context.item, table, ascii(context.run.overrides))
            changes = context.resources.state.changes
            last = changes.get(self._key)
            self._fingerprint, self._token = _fingerprint(context, self._warehouse, table, last)
            if last and last.fingerprint == self._fingerprint and last.token != self._token:
                changes.save_token(self._key, self._fingerprint, self._token)  # Rebuilt with the same rows.
            enough = ("handled",) if context.options.send else ("handled", "built")
            self._is_news = not (last and last.fingerprint == self._fingerprint and last.progress in enough)
            if last and last.fingerprint == self._fingerprint and _is_with_an_approver(context, last):
                self._is_news = False
            self.why_false = "" if self._is_news or counts_as_changed else f"{table} has not changed"
            return
        sql = when.sql if isinstance(when, When) else when
        if isinstance(sql, str):
            with context.warehouse(self._warehouse, only_reads=True) as warehouse:
                when = context.is_true(sql, warehouse)
        self.why_false = "" if when else '"when" is false'

    @contextmanager
    def acting_on_it(self, context: TaskContext) -> Iterator[None]:
        """Around the task's work."""
        if not (self._fingerprint and self._is_news):
            yield
            return
        changes = context.resources.state.changes
        change = Change(self._fingerprint, context.run.key, clock.now(), "seen", self._token)
        changes.save(self._key, change)
        yield
        if context.footprint.all_writes and not context.task.check:  # What the task itself has changed is no news.
            change.fingerprint, change.token = _fingerprint(context, self._warehouse, self._key.table_name, change)
            changes.save(self._key, change)


def _is_with_an_approver(context: TaskContext, change: Change) -> bool:
    """Another run's report will carry it if it is approved. If that is refused or expires, the change counts again."""
    if change.run_key == context.run.key or not context.pipeline:
        return False
    tasks = {context.name, *context.pipeline.graph.descendants(context.name)}
    return any(
        each.task in tasks and (each.task != context.name or context.item in ("", each.item))
        for each in context.resources.state.approvals.of_run(change.run_key)
        if each.status == "waiting" and each.has_left
    )


def advance_changes(state: State, pipeline: Pipeline) -> None:
    """Notes how far each change has got. Call before a run starts, since that resets the records which tell."""
    if not any(task.changed_table for task in pipeline.tasks.values()):
        return
    for key, change in state.changes.unhandled(pipeline.name).items():
        if key.task in pipeline.tasks and (progress := _progress(state, pipeline, key, change)):
            change.progress = progress
            state.changes.save(key, change)


def _progress(state: State, pipeline: Pipeline, key: ChangeKey, change: Change) -> ChangeProgress | None:
    tasks = {key.task, *pipeline.graph.descendants(key.task)}
    own_rows = state.runs.items(change.run_key, key.task) if key.item else []
    records = [
        each
        for each in (*state.runs.tasks(change.run_key), *own_rows)
        if each.task in tasks and (each.task != key.task or each.item == key.item)
    ]
    deliveries = [
        each
        for each in state.deliveries.of_run(change.run_key)
        if each.task in tasks and (each.task != key.task or key.item in ("", each.item))
    ]
    # A report that has reached some is that run's to finish, or the next run would send it to them again.
    carried = {each.task for each in deliveries if each.status in HANDED_OVER and each.updated_at >= change.seen_at}
    for record in records:
        if record.task == key.task:
            has_acted = record.status == "succeeded"
        else:
            is_since = record.started_at is None or record.started_at >= change.seen_at
            has_acted = record.status in ENDED_WELL and is_since
        if not (has_acted or record.task in carried):
            return None
    return "handled" if carried >= {each.task for each in deliveries} else "built"


def _fingerprint(context: TaskContext, warehouse_name: str | None, name: str, last: Change | None) -> tuple[str, str]:
    """A hash of the table's rows, and its change token. The rows are read only if the token cannot vouch for them."""
    with context.warehouse(warehouse_name, only_reads=True) as warehouse:
        if isinstance(warehouse, ReadOnlyDatabase):
            return _hashed_here(context, warehouse, name), ""
        table, dialect = warehouse.existing_table(name), warehouse.dialect
        token = _token(warehouse, table)  # Asked first, so that it is never newer than the hash.
        if token and last and last.token == token:
            return last.fingerprint, token
        row_hash = dialect.row_hash([dialect.name(column.name) for column in table.columns])
        with warehouse.reading():
            totals = warehouse.fetch(f"SELECT count(*), sum({row_hash}) FROM {dialect.table(table.name)}").rows
        if warehouse.has_met_a_row_policy():
            token = ""
    return ascii([*totals, *(column.name for column in table.columns)]), token


def _hashed_here(context: TaskContext, database: ReadOnlyDatabase, name: str) -> str:
    query = database.all_rows_of(name)
    with context.scratch() as scratch, database.reading(), database.local_rows(query, scratch) as rows:
        row_hash = rows.engine.dialect.row_hash([f"c{at}" for at in range(len(rows.columns))])
        totals = rows.engine.fetch(f"SELECT count(*), sum({row_hash}) FROM {rows.relation}").rows
    return ascii([*totals, *(column.name for column in rows.columns)])


def _token(warehouse: Warehouse, table: Table) -> str:
    """Empty for a view, whose rows may change with other tables or with the clock."""
    if warehouse.view_definitions([TableName(tuple(part.lower() for part in table.name.parts))]):
        return ""
    token = warehouse.change_token([table.name])
    return "" if token is None else ascii([token, *(column.name for column in table.columns)])
