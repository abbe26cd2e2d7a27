"""Tells, from the record of writes alone, when tables no longer hold the rows that a run put there."""

from collections.abc import Collection, Iterator, Mapping

from milkrun.config.pipelines import Pipeline
from milkrun.core.table_ids import common_tables, in_any_warehouse, shown_table
from milkrun.runner.history import History
from milkrun.state.writes import ANY_TABLE, PastWrite
from milkrun.tasks.footprint import Footprint


def overwritten(
    pipeline: Pipeline, footprints: Mapping[str, Footprint], history: History, running: Collection[str]
) -> dict[str, str]:
    """By task among `running`: why it would read another run's rows, from a task above it that does not run."""
    found: dict[str, str] = {}
    left_out = pipeline.graph.ancestors(*running) - set(running) if history.writes else set()
    records = (record for name, record in history.records.items() if name in left_out)
    have_run = {record.task for record in records if record.started_at and record.status != "skipped"}
    foreign = _work_for_other_values(pipeline.name, left_out - have_run, footprints, history)
    for builder in sorted(left_out):
        footprint, has_run = footprints[builder], builder in have_run
        lost = list(lost_writes(pipeline.name, builder, footprint, history)) if has_run else foreign.get(builder, [])
        for reader in sorted(pipeline.graph.descendants(builder).intersection(running)) if lost else ():
            task = pipeline.tasks[reader]
            # Tidying up goes ahead, and so does work that was asked for alone, unless it leads to a verdict or a mail.
            if not (task.report or task.check) and (task.always or not has_run):
                continue
            needed = needed_from(footprint, footprints[reader])
            for write in lost if needed else ():
                if write.table_id == ANY_TABLE or common_tables(in_any_warehouse([write.table_id]), needed):
                    once_only = pipeline.tasks[builder].repeatable is False
                    found.setdefault(reader, _explained(write, builder, reader, once_only=once_only))
    return found


def changed_too_late(pipeline: Pipeline, footprints: Mapping[str, Footprint], running: Collection[str]) -> str | None:
    """Why a report cannot wait for approval: until then later runs would use its rows again, and new ones be lost."""
    graph, tasks = pipeline.graph, pipeline.tasks
    for name in (each for each in running if (report := tasks[each].report) and report.approve):
        above = [footprints[each] for each in (name, *graph.ancestors(name))]
        renewed = {table for each in above for table, how in each.writes.items() if how in ("empty", "replace")}
        used = {table for each in above for table in each.reads} - renewed
        for follower in sorted(each for each in graph.descendants(name) if not tasks[each].always):
            for table, how in footprints[follower].writes.items():
                # SQL that is the same for every run cannot tell this run's rows from those that came since.
                if table in used and (how == "empty" or (footprints[follower].is_fixed and how != "trim")):
                    return (
                        f"{follower} would {'empty' if how == 'empty' else 'change'} {shown_table(table)} only once "
                        f"{name} is approved. Until then later runs would use the same rows again, and rows that come "
                        f"meanwhile would be lost. Pick its rows by the run's period; or do it before {name}, "
                        'after copying what the report needs; or use "only_new" in its place'
                    )
    return None


def needed_from(builder: Footprint, reader: Footprint) -> set[str]:
    return common_tables(in_any_warehouse(builder.all_writes), in_any_warehouse(reader.reads))


def lost_writes(pipeline: str, name: str, footprint: Footprint, history: History) -> Iterator[PastWrite]:
    """The writes of other runs that may have undone what this run's task wrote."""
    record = history.records.get(name)
    starts = [record.started_at if record else None, history.successes.get(name)]
    # The rows of a for_each may come from several attempts, so the oldest of them counts.
    last_by_row = {each.item: each.started_at for each in history.own_writes.get(name, ())}
    since = min(last_by_row.values(), default=None) or max(filter(None, starts), default=None)
    if not (since and footprint.all_writes):
        return
    changes = history.changes_by_others
    for table in sorted({ANY_TABLE, *(changes if footprint.writes_anything_in else footprint.writes)}, reverse=True):
        for write in changes.get(table, ()):
            if write.started_at > since and _may_undo(write, write.pipeline == pipeline, history.own_digests):
                yield write


def _may_undo(write: PastWrite, is_same_pipeline: bool, own_digests: Collection[str]) -> bool:
    if write.table_id == ANY_TABLE:  # If every pipeline's commands counted, no retry would ever go on.
        return is_same_pipeline
    if write.how == "slice":
        return write.slice in own_digests
    # The very same SQL may keep a dimension up to date, or build a lookup table that two pipelines share.
    return write.digest not in own_digests or (is_same_pipeline and write.how not in ("update", "trim"))


def _work_for_other_values(
    pipeline: str, tasks: Collection[str], footprints: Mapping[str, Footprint], history: History
) -> dict[str, list[PastWrite]]:
    """Of tasks that have not run in this run: what they last rebuilt, if any did it for another date or param."""
    latest: dict[str, list[PastWrite]] = {}
    for write in history.writes:
        if write.pipeline == pipeline and write.task in tasks and write.how != "slice":
            together = [each for each in latest.get(write.task, []) if each.started_at == write.started_at]
            latest[write.task] = [*together, write]
    writes = [each for together in latest.values() for each in together if each.run_key != history.run_key]
    if all(each.digest == footprints[each.task].digest for each in writes):
        return {}
    return {name: [each for each in writes if each.task == name and each.how != "add"] for name in latest}


def _explained(write: PastWrite, builder: str, reader: str, *, once_only: bool) -> str:
    deed = f"overwritten {shown_table(write.table_id)}"
    if write.table_id == ANY_TABLE:
        deed = f'run "{write.task}", which may change any table unless its "writes" says which'
    fact = f"the run {write.run_name} has since {deed}, so {reader} might use that run's rows"
    if once_only:
        return f'{fact}. No run repeats "{builder}", so give it "writes", or else repeat it yourself with --task'
    return fact
