"""What a run does when it has loaded the table before, or when a later run has."""

import re
from typing import Literal

from milkrun.config.model.load import Load
from milkrun.config.sql_files import sql_text
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.core.text import count
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.batch_ledger import BatchLedger, LoadedBatch
from milkrun.tasks.load.target import RUN_COLUMN, Target
from milkrun.warehouses.base import Warehouse

# Whether a source gives the rows of the run's time, or those of the present. Of a function or a query on tables that
# other tasks may have built for this run, that is unknown.
Tense = Literal["dated", "present", "unknown"]


def tense_of(context: TaskContext, spec: Load) -> Tense:
    if spec.cursor:
        return "present"
    if spec.query is None:
        return "unknown"
    if re.search(r"\{[{%][^}]*\b(run|period)\b", sql_text(context.resources.environment.root, spec.query)):
        return "dated"
    return "unknown" if spec.source in (None, context.task.warehouse or "default") else "present"


def is_past(context: TaskContext) -> bool:
    """Whether the schedule's next time has come, so that the present is no longer this run's."""
    schedule = context.pipeline and context.pipeline.schedule
    return bool(schedule and schedule.next_after(context.run.at) <= clock.now())


def reason_to_keep(
    context: TaskContext, spec: Load, target: Target, ledger: BatchLedger, warehouse: Warehouse
) -> str | None:
    """Why the source need not be read. Raises if its rows would take the place of newer ones."""
    own, reload = ledger.of_this_run(), context.options.reload
    if spec.mode == "append" and not spec.cursor:
        return _appended_earlier(context, own, target, warehouse) if own else None
    if not spec.takes_snapshots:
        return None
    tense, later = tense_of(context, spec), ledger.next_after(own.as_of if own else context.run.at)
    if spec.mode == "merge":
        if later and tense != "present" and not reload:
            raise _overtaken(target, later, "To take the table back to this run's rows, run with --reload")
        return None
    if tense == "dated" or (reload and not (later and tense == "present")):
        return None
    if own and (later or is_past(context)) and not reload:
        again = "" if later and tense == "present" else "; if the source gives this run's rows, --reload reads it again"
        return f"done earlier: {target.name} has this run's versions{again}"
    if later:
        way = "If the source gives this run's rows, run with --reload" if tense == "unknown" else "Run the latest date"
        raise _overtaken(target, later, way)
    return None


def _overtaken(target: Target, later: LoadedBatch, way: str) -> MilkrunError:
    return MilkrunError(f"the later run {later.run_id} has loaded {target.name}, so this one would undo it. {way}")


def _appended_earlier(context: TaskContext, own: LoadedBatch, target: Target, warehouse: Warehouse) -> str | None:
    dialect, is_marked = warehouse.dialect, RUN_COLUMN in target.columns
    if not own.row_count:
        return None
    # A trial before the run's time has not seen all its rows.
    if context.options.reload or own.loaded_at < context.run.at:
        if not is_marked:
            raise MilkrunError(
                f"this run has added {count(own.row_count, 'row')} to {target.name}, which has no column {RUN_COLUMN} "
                "to tell them apart, so they cannot be replaced; add that column as text, and empty the table"
            )
        return None
    if is_marked:
        mark = f"{dialect.name(target.columns[RUN_COLUMN].name)} = {dialect.literal(own.label)}"
        if not warehouse.value(f"SELECT 1 FROM {dialect.table(target.place)} WHERE {mark} LIMIT 1"):
            return None
    _refuse_if_files_came_since(context, own, target)
    return f"done earlier: this run has added {count(own.row_count, 'row')} to {target.name}; --reload replaces them"


def _refuse_if_files_came_since(context: TaskContext, own: LoadedBatch, target: Target) -> None:
    pipeline = context.pipeline
    for name in sorted(pipeline.graph.ancestors(context.name)) if pipeline else ():
        load = pipeline.tasks[name].load if pipeline else None
        last = context.resources.state.writes.last_finished(context.run, name) if load and load.reads_files else None
        if last and last.how == "add" and last.started_at > own.loaded_at:
            raise MilkrunError(
                f"{name} has loaded files since this run added its rows to {target.name}, which may now lack some; "
                "run with --reload to replace this run's rows",
                details={"needs_reload": True},
            )
