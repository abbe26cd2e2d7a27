"""A load from a query or a function: the rows, their entry in the ledger and the cursor commit together."""

from collections.abc import Iterator
from contextlib import contextmanager

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.core.text import count, text_of
from milkrun.tasks.context import TaskContext, TaskResult
from milkrun.tasks.footprint import digest_of
from milkrun.tasks.load.audit import Audit
from milkrun.tasks.load.batch_ledger import BatchLedger, LoadedBatch
from milkrun.tasks.load.layout import layout_warnings
from milkrun.tasks.load.modes import VERBS
from milkrun.tasks.load.reruns import done_earlier, is_inside, query_for, reason_to_keep, sees, time_of
from milkrun.tasks.load.shape import shape
from milkrun.tasks.load.sources.columns import SourceLoad
from milkrun.tasks.load.sources.cursor import Cursor
from milkrun.tasks.load.sources.inside import rows_inside
from milkrun.tasks.load.sources.rows import SourceRows
from milkrun.tasks.load.sources.write import SourceWriter
from milkrun.tasks.load.target import MARKS, RUN_COLUMN, Target, read_target
from milkrun.tasks.load.turns import claim_table, id_of, overtaken, turn_at, write_of
from milkrun.warehouses.base import Warehouse


def load_from_source(context: TaskContext, spec: Load) -> TaskResult:
    reload, identity = context.options.reload, _identity(context, spec)
    with turn_at(context, spec) as name:
        with context.warehouse(only_reads=True) as warehouse:
            target = read_target(warehouse, name, spec)
            ledger = BatchLedger(context, warehouse, target, identity)
            version, own, last = ledger.version(), ledger.of_this_run(), ledger.own_with_rows("DESC")
            # A daily run stays the same when its schedule moves by an hour.
            as_of = own.as_of if own and own.loaded_at >= context.run.at else time_of(context.run)
            batch = LoadedBatch.of(context, identity, as_of, _params(context, spec))
            kept = reason_to_keep(context, spec, target, ledger, batch, warehouse)
            cursor = (
                Cursor(spec, None if reload else ledger.last_of_source(), context.run.zone) if spec.cursor else None
            )
        audit = Audit(context, spec, target)
        if kept:
            audit.judge_unchanged()
            return audit.added_to(TaskResult(kept, {"table": str(name), "rows": 0}))
        _refuse_cursor_into_staging(context, spec, target)
        claim_table(context, spec, target)
        source = spec.python or (f"the query on {spec.source}" if spec.source else "the query")
        load = SourceLoad(spec, target, source, last.columns if last else (), reload)
        with _reading(context, load, cursor) as (warehouse, given):
            if given.columns:
                with context.writing([write_of(context, spec, target)]), audit.around(warehouse):
                    result = _commit(context, load, warehouse, given, batch, cursor, audit, version)
            else:
                result = TaskResult(
                    f"no rows from {source}, so {name} was not created", {"table": str(name), "rows": 0}
                )
        if not given.columns and spec.rules:
            raise MilkrunError(f'{result.headline}, and its rules cannot be checked; declare its "columns"')
    if not (given.number or spec.cursor):
        result.warnings.append(f"{source} gave no rows")
    return audit.added_to(result)


def _identity(context: TaskContext, spec: Load) -> str:
    """A cursor holds for one source only. One that is changed reads from the start, which doubles nothing."""
    if spec.query is None:
        given = [context.row, sorted(context.run.params.items()), sorted(context.task.env.items())]
        return digest_of([str(spec.python), str(spec.cursor).lower(), ascii(given)])
    return digest_of([spec.source or "", str(spec.cursor).lower(), query_for(context.run, context, spec)])


def _params(context: TaskContext, spec: Load) -> str:
    return digest_of([ascii(sorted(context.run.params.items()))]) if sees(context, spec, "params") else ""


def _refuse_cursor_into_staging(context: TaskContext, spec: Load, target: Target) -> None:
    staging = context.footprint.staging.get(id_of(context, target))
    if spec.cursor and staging and staging.emptied_by:
        raise MilkrunError(
            f"{min(staging.emptied_by)} empties {target.name}, and the cursor of an empty table starts again, so every "
            "run would bring all rows; load into a table that keeps them, and select each period's from that"
        )


@contextmanager
def _reading(context: TaskContext, load: SourceLoad, cursor: Cursor | None) -> Iterator[tuple[Warehouse, SourceRows]]:
    spec, target = load.spec, load.target
    if is_inside(context, spec):
        with context.warehouse() as warehouse, rows_inside(context, load, warehouse, cursor) as given:
            yield warehouse, given
        return
    # Within one warehouse, Arrow need not be imported.
    from milkrun.tasks.load.sources.outside import rows_outside

    with context.scratch() as folder, rows_outside(context, load, cursor, folder) as given:
        context.progress(f"writing to {target.name}")
        with context.warehouse() as warehouse:
            yield warehouse, given


def _commit(
    context: TaskContext,
    load: SourceLoad,
    warehouse: Warehouse,
    given: SourceRows,
    batch: LoadedBatch,
    cursor: Cursor | None,
    audit: Audit,
    version: object,
) -> TaskResult:
    spec, target = load.spec, load.target
    with warehouse.transaction():
        ledger = BatchLedger(context, warehouse, target, batch.source)
        ledger.require_unchanged(overtaken(target))
        if ledger.version() != version:
            raise overtaken(target)
        shape(warehouse, spec, target, given.columns, RUN_COLUMN if spec.mode == "append" else None)
        writer = SourceWriter(context, load, warehouse, ledger, batch)
        if own := writer.appended_already(given):
            audit.judge(warehouse)
            return TaskResult(done_earlier(own, target), {"table": str(target.name), "rows": 0})
        loaded, remark = writer.write(given)
        audit.judge(warehouse)
        batch = batch.having(loaded, (key for key in given.columns if key not in MARKS))
        ledger.record(cursor.stored_in(batch) if cursor else batch, forget_others=spec.mode == "replace")
    parts = [f"{count(loaded, 'row')} from {load.source} {VERBS[spec.mode]} {target.name}", remark]
    details: dict[str, object] = {"table": str(target.name), "rows": loaded}
    if cursor and cursor.position is not None:
        details["cursor"] = text_of(cursor.position)
        parts.append(f"{cursor.name} up to {details['cursor']}")
    return TaskResult(
        ", ".join(filter(None, parts)), details, given.warnings + layout_warnings(warehouse, spec, target)
    )
