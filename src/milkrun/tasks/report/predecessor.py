"""Recognises a report that was built for this period under another name, so that nobody is mailed it twice."""

from collections.abc import Collection, Iterable, Iterator

from milkrun.config.pipelines import pipeline_files
from milkrun.core.period import has_one_time
from milkrun.state.deliveries import Recipient
from milkrun.state.reports import Build, ReportKey, StoredReport
from milkrun.tasks.context import TaskContext


def adopt_predecessor(
    context: TaskContext,
    key: ReportKey,
    build: Build,
    digests: Iterable[tuple[str, str]],
    recipients: Collection[Recipient],
) -> dict[str, str]:
    """Moves the records of a former report to this one, which has none, if it is surely the same.

    Where it only may be, returns the reason for that doubt, by burst key.
    """
    state = context.resources.state
    doubts: dict[str, str] = {}
    if not (gone := list(_gone_reports(context, key))):
        return {}
    contents = {(burst_key, digest.partition(".")[0]) for burst_key, digest in digests}
    # Several may have the same contents, so the one with this task's and row's name comes first.
    gone.sort(key=lambda each: (each[0].task != key.task, each[0].item != key.item))
    for former, same_pipeline in gone:
        served = {who.address_hash for who in state.deliveries.received(former)}
        in_common = [who for who in recipients if who.address_hash in served]
        # Another pipeline's report that has not gone out yet is known by whom it is for.
        its_own = (
            served if served or same_pipeline else {each.address_hash for each in state.deliveries.of_report(former)}
        )
        if its_own and its_own.isdisjoint(who.address_hash for who in recipients):
            continue
        stored = state.reports.get(former)
        # Another pipeline may fill the same tables with something else, so there the query proves nothing.
        if _had_contents(stored, contents) or (same_pipeline and _had(stored, "queries", build)):
            state.renames.move_report(former, key)
            return {}
        # Nothing is known of the columns of build 0.
        is_alike = _had(stored, "columns", build) or 0 in stored.builds
        if is_alike and (same_pipeline or former.task == key.task):
            if not served and state.approvals.terms(former):  # A new name must not be a way round its approver.
                state.renames.move_report(former, key)
                return {}
            doubt = f'"{former}" of the run {former.run_key.partition("/")[2]} went to the same address, and is gone'
            doubts |= {who.burst_key: doubt for who in in_common}
    return doubts


def _had_contents(stored: StoredReport, contents: set[tuple[str, str]]) -> bool:
    """All empty reports are much the same."""
    return any(each.rows != 0 and (each.burst_key, each.contents) in contents for each in stored.versions.values())


def _had(stored: StoredReport, what: str, build: Build) -> bool:
    return any(getattr(each, what) == getattr(build, what) for each in stored.builds.values())


def _gone_reports(context: TaskContext, key: ReportKey) -> Iterator[tuple[ReportKey, bool]]:
    """The reports of this period that nothing will build again, each with whether it was this pipeline's."""
    state, pipeline, run = context.resources.state, context.pipeline, context.run
    if not pipeline:
        return
    present, record = None, state.runs.get(run.key)
    for run_key, name in state.renames.runs_with_reports_like(run).items():
        if run_key == run.key:
            for other in state.reports.of_run(run_key) if record and record.attempts > 1 else ():
                is_former_row = other.task == key.task and other != key and other.item not in context.all_items
                if other.task not in pipeline.tasks or is_former_row:
                    yield other, True
        elif name == pipeline.name:
            # The schedule has moved, and this run is the one that it left behind, or was not led to the other.
            if "start" not in run.overrides and has_one_time(run.at, run.zone, pipeline.spec.period, pipeline.schedule):
                yield from ((other, True) for other in state.reports.of_run(run_key) if other[1:] == key[1:])
        elif name not in (present := present or pipeline_files(context.resources.environment.root)):
            yield from ((other, False) for other in state.reports.of_run(run_key))
