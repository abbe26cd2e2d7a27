"""Loads into one table take turns."""

from collections.abc import Iterator
from contextlib import contextmanager

from milkrun.config.model.load import Load
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.core.waiting import Waiting
from milkrun.state.writes import TableWrite
from milkrun.tasks.context import TaskContext
from milkrun.tasks.footprint import load_write, table_ids_in
from milkrun.tasks.load.target import Target
from milkrun.warehouses.types import TableName


@contextmanager
def turn_at(context: TaskContext, spec: Load) -> Iterator[TableName]:
    """Keeps other loads out of the table from reading its ledger until writing it."""
    name = TableName.read(context.render(spec.table))
    if len(name.parts) > 2:
        raise MilkrunError(f'"{name}" has too many parts; write it like orders or raw.orders')

    has_waited = False

    def step_aside() -> None:
        nonlocal has_waited
        has_waited = True
        context.waiting(Waiting("blocked", f"another load into {name}"))
        context.resources.release_idle()

    # Named by the last part alone, so that every spelling of a table takes the same lock.
    with context.resources.state.locks.hold(f"load/{name.parts[-1].lower()}", context.stop, step_aside):
        # A load that needs this lock leaves its place as this one did, so the two cannot wait for each other.
        if has_waited:
            context.waiting(None)
        yield name


def overtaken(target: Target) -> MilkrunError:
    """The lock does not reach a project that shares this warehouse but not this state."""
    return MilkrunError(f"another load into {target.name} came first; run again", retryable=True)


def claim_table(context: TaskContext, spec: Load, target: Target) -> None:
    """Two loads of a run, or two rows of a for_each, must not take away each other's rows."""
    is_file_replace = spec.mode == "replace" and spec.reads_files  # It starts the files' ledger again.
    if not (context.pipeline and spec.removes_others and (context.item or not is_file_replace)):
        return
    state, loads = context.resources.state, context.pipeline.tasks_of_kind("load") - {context.name}
    for write in state.writes.to_tables([id_of(context, target)], state.writes.first_of(context.run) or clock.now()):
        if write.run_key == context.run.key and write.task in loads and write.finished and not is_file_replace:
            raise MilkrunError(
                f"{write.task} has loaded {target.name} in this run, and this load would take its rows away; "
                "give each a table, and union them in a sql task"
            )
        is_another_row = (write.run_key, write.task) == (context.run.key, context.name) and write.item != context.item
        if is_another_row and any(
            row.item == write.item and "table" in row.details for row in state.runs.items(context.run.key, context.name)
        ):
            raise MilkrunError(
                f'the row "{write.item}" has just made up {target.name}, and this one would replace its rows; '
                f'make "table" differ for each row, or drop "for_each" and {spec.all_at_once}'
            )


def id_of(context: TaskContext, target: Target) -> str:
    return table_ids_in(context.resources.environment, context.task.warehouse or "default")(target.name.parts)


def write_of(context: TaskContext, spec: Load, target: Target, *, new_files: bool = False) -> TableWrite:
    """For the record of which run wrote the table."""
    digest, sources = context.footprint.digest, tuple(sorted(context.footprint.reads if spec.query else ()))
    period = str(context.run.period) if spec.mode == "period" else ""
    return TableWrite(id_of(context, target), load_write(spec), digest, sources, new_files, period)
