"""What a task does when the rows that were staged for it are no longer all there.

This is settled when the task's turn comes, and not in the plan, since a load above it may bring new files.
"""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from milkrun.core.errors import MilkrunError
from milkrun.core.table_ids import is_named, name_parts_of, shown_table, warehouse_of
from milkrun.core.text import some
from milkrun.runner.plan import Decision
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.ledger import FileLoad
from milkrun.warehouses.types import TableName


class _StagedRows(NamedTuple):
    table: str
    # This run's files that the table has rows of, and those whose rows have been cleared away.
    here: list[FileLoad]
    gone: list[FileLoad]
    # This run has loaded it, but another has since taken the place of those files, even in the ledger.
    is_superseded: bool


def reason_to_keep(context: TaskContext, decision: Decision, context_of: Callable[[str], TaskContext]) -> str | None:
    """None if the task is to run, or why its earlier result stands. Raises if it can do neither."""
    staged = [
        _staged(context, replace(context_of(load), stop=context.stop), table) for load, table in decision.staged_by
    ]
    here, gone = [each for rows in staged for each in rows.here], [each for rows in staged for each in rows.gone]
    spent = {rows.table for rows in staged if rows.gone or rows.is_superseded}
    names, success = some(sorted(map(shown_table, spent or {rows.table for rows in staged}))), decision.may_keep_from
    _refuse_to_drop_unpublished(context, decision, here)

    def has_used(files: list[FileLoad]) -> bool:
        return bool(success and all(each.loaded_at <= success for each in files)) and not _was_edited(context)

    if not spent:  # To add the same rows once more would be refused.
        is_published = here and decision.adds_staged_rows and has_used(here)
        return f"done earlier: nothing new was loaded into {names}" if is_published else None
    if has_used(gone) and not here:
        return f"done earlier: {names} has been emptied, and nothing new was loaded into it"
    # A late file cannot be joined to rows that have gone.
    is_joined = any(
        each & spent and len(each & {rows.table for rows in staged}) > 1 for each in context.footprint.sources.values()
    )
    if has_used(gone) and decision.works_row_by_row and not is_joined:
        return None
    files = some([each.file for each in gone]) or "this run's files"
    is_purged = not gone or any(each.purge == "done" for each in gone)
    raise MilkrunError(
        f"{names} does not hold the rows of {files}, and {context.name} could go wrong without them. If this run needs "
        f"them, {'put those files back on the stage as they were, and ' if is_purged else ''}load them again with "
        f'--reload. To run {context.name} on the table as it is, give it "repeatable: true" for this attempt',
        details={"needs_reload": not is_purged},
    )


def _staged(context: TaskContext, load: TaskContext, table_id: str) -> _StagedRows:
    from milkrun.tasks.load.staging import StagingTable

    state, spec = context.resources.state, load.task.load
    assert spec
    with load.warehouse(only_reads=True) as warehouse:
        table = StagingTable(load, warehouse, table_id)
        # With no file of its own, a task that replaces the period's rows would put none in their place.
        slices = {each for each, how in context.footprint.writes.items() if how == "slice"} - {table_id}
        needs_a_file = slices and spec.if_missing == "fail"
        # Of two files from one place, the later may be a correction.
        own = {each.location: each for each in sorted(table.own, key=lambda each: each.loaded_at)}
        wanted = list(own.values()) or (table.taken_by_others() if needs_a_file else [])
        present = table.ledger.files_in_table() if wanted else None
    if present is None:
        has_loaded = not wanted and load.task.for_each is None and state.writes.last_finished(load.run, load.name)
        cleared = state.writes.last_to(table_id, "empty", "replace")
        is_superseded = has_loaded and cleared and cleared.started_at > has_loaded.started_at
        return _StagedRows(table_id, [], [], bool(is_superseded) and not context.footprint.works_row_by_row({table_id}))
    here, gone = (
        [each for each in wanted if each.file in present],
        [each for each in wanted if each.file not in present],
    )
    # A person, a cleaning task or a later file of a merge may remove all the rows of one file. That is no loss.
    run, clearers = state.runs.get(load.run.key), load.footprint.staging[table_id].cleared_by
    if gone and (here or (run and all(each.loaded_at >= run.started_at for each in gone))):
        writes = state.writes.to_tables([table_id], min(each.loaded_at for each in gone))
        clearings = [each.started_at for each in writes if each.task in clearers or each.how in ("empty", "replace")]
        gone = [each for each in gone if clearings and clearings[-1] > each.loaded_at]
    return _StagedRows(table_id, here, gone, is_superseded=False)


def _was_edited(context: TaskContext) -> bool:
    last = context.resources.state.writes.last_finished(context.run, context.name)
    return bool(last and last.digest != context.footprint.digest)


def _refuse_to_drop_unpublished(context: TaskContext, decision: Decision, files: list[FileLoad]) -> None:
    """A task that has kept its earlier result has not published the files that came since."""
    for publisher in decision.clears_after:
        last = context.resources.state.writes.last_finished(context.run, publisher)
        if late := [each.file for each in files if last and each.loaded_at > last.started_at]:
            raise MilkrunError(
                f"{some(late)} was loaded after {publisher} last ran, so its rows would be removed before they are "
                f'published; let {publisher} run again, without "repeatable: false"'
            )


def refuse_half_built(context: TaskContext) -> None:
    """Another pipeline's run may have emptied a table, and failed before it filled it again."""
    state = context.resources.state
    for table in sorted(filter(is_named, context.footprint.reads)):
        last = state.writes.last_to(table)
        if not (last and last.how == "empty" and last.pipeline != context.run.pipeline):
            continue
        other = state.runs.get(last.run_key)
        with context.warehouse(warehouse_of(table), only_reads=True) as warehouse:
            found = (
                warehouse.describe(TableName(name_parts_of(table))) if other and other.status != "succeeded" else None
            )
            if found and not warehouse.value(f"SELECT 1 FROM {warehouse.dialect.table(found.name)} LIMIT 1"):
                raise MilkrunError(
                    f"the run {last.run_name} has emptied {shown_table(table)} and has not finished, so a report would "
                    "lack its rows; finish that run first"
                )
