"""The planner: from a pipeline, a run's history and a request to a decision for each task, with its reason.

It is pure: it reads no state, no clock and no warehouse. Every entrance uses it, and the executor only follows it.
"""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from milkrun.config.graph import Graph
from milkrun.config.pipelines import Pipeline
from milkrun.core.errors import UsageError, suggest
from milkrun.core.run import ENDED_WELL
from milkrun.core.table_ids import common_tables, in_any_warehouse
from milkrun.runner.history import History
from milkrun.runner.overwrites import lost_writes, needed_from, overwritten
from milkrun.state.runs import DIED, RunRecord, TaskRecord
from milkrun.state.writes import PastWrite
from milkrun.tasks.context import RunOptions
from milkrun.tasks.footprint import Footprint

SERVE_STOPPED = "the scheduler was stopped while it waited"
_MOST_ATTEMPTS_AFTER_DEATHS = 5
_CUT_SHORT = ("failed", "cancelled", "held")

# "named" is --task. A "step" is one task of a run whose order an outside scheduler, such as Airflow, looks after.
Extent = Literal["all", "unfinished", "named", "step"]
# "keep": its earlier result stands. "omit": it was not asked for.
Action = Literal["run", "keep", "skip", "hold", "omit"]


class Request(NamedTuple):
    extent: Extent
    options: RunOptions
    # Shown in the history. It decides nothing.
    started_by: str
    tasks: tuple[str, ...] = ()
    counts_towards_suspension: bool = False
    # A backfill does so once, at its end.
    tells_of_recovery: bool = True

    @property
    def sends_everything(self) -> bool:
        return self.options.send and self.extent != "named" and not self.options.resend


class Decision(Struct):
    action: Action
    reason: str
    asks_when: bool = True
    # `when: {changed: …}` counts as true, since the run has still to send a report after it.
    counts_as_changed: bool = False
    # Its for_each rows that have succeeded are not repeated.
    resumes_rows: bool = False
    # It is a report, or SQL on the way to one.
    leads_to_report: bool = False
    # Checks that it evaluates again, on the very rows that it reads.
    checks: tuple[str, ...] = ()
    # The staging tables that it uses, each with its load. If their rows are gone and no new ones come, it cannot run.
    staged_by: tuple[tuple[str, str], ...] = ()
    # In that case: when the earlier success that may then stand began.
    may_keep_from: datetime | None = None
    # It inserts those rows somewhere.
    adds_staged_rows: bool = False
    # With only some of those rows, it would take nothing away from a report or a table.
    works_row_by_row: bool = False
    # It clears such a table, after these tasks have published from it.
    clears_after: tuple[str, ...] = ()


class Plan(NamedTuple):
    # For every task, parents first.
    decisions: dict[str, Decision]
    # The tasks that get a new record, each after its nearest ancestors among them.
    graph: Graph
    footprints: Mapping[str, Footprint]
    # By task, why it would use rows that are not this run's. With any of these, the plan is not carried out.
    refusals: dict[str, str]


def make_plan(pipeline: Pipeline, footprints: Mapping[str, Footprint], history: History, request: Request) -> Plan:
    for name in request.tasks:
        if name not in pipeline.tasks:
            raise UsageError(f'{pipeline.name} has no task "{name}"; {suggest(name, pipeline.tasks)}')
    return _Planner(pipeline, footprints, history, request).plan()


def extent_on_schedule(
    record: RunRecord | None, tasks: Collection[TaskRecord], footprints: Mapping[str, Footprint]
) -> Extent | None:
    """A scheduled time runs once, however often it is asked. It goes on only if it was cut off at a safe point."""
    if record and record.status == "missed":  # It was cancelled or overtaken while it waited for its turn.
        return None
    if record is None or not record.live:  # An attempt before its time, or without sending, does not stand in for it.
        return "all"
    return "unfinished" if can_go_on(record, tasks, footprints) else None


def can_go_on(record: RunRecord, tasks: Collection[TaskRecord], footprints: Mapping[str, Footprint]) -> bool:
    """Whether a stop of the scheduler, or the death of its process, has cut the run off at a safe point."""
    failed = [task for task in tasks if task.status == "failed" and task.task in footprints]
    is_safe = all(str(task.error).startswith(DIED) and footprints[task.task].repeatable for task in failed)
    has_died = record.error == DIED and record.attempts < _MOST_ATTEMPTS_AFTER_DEATHS
    return record.error == SERVE_STOPPED or (has_died and is_safe)


def outdated_tasks(
    pipeline: Pipeline, footprints: Mapping[str, Footprint], records: Mapping[str, TaskRecord]
) -> set[str]:
    """Those that ended well, but before a task above them ran again."""
    outdated = set()
    # By task, the latest start of the work that it, or any task above it, has done.
    latest: dict[str, list[datetime]] = {}
    for name in pipeline.graph.order():
        record = records.get(name) or TaskRecord(name)
        above = [moment for parent in pipeline.graph.parents[name] for moment in latest[parent]]
        if record.status in ENDED_WELL and record.started_at and above and max(above) > record.started_at:
            outdated.add(name)
        if record.started_at and record.status != "skipped" and not _only_looks(pipeline, footprints, name):
            above.append(record.started_at)
        latest[name] = [max(above)] if above else []
    return {name for name in outdated if pipeline.tasks[name].repeatable is not False}


def _only_looks(pipeline: Pipeline, footprints: Mapping[str, Footprint], name: str) -> bool:
    """To repeat such a task gives those after it nothing new to work on."""
    return pipeline.tasks[name].check is not None and not footprints[name].writes


class _Planner:
    def __init__(self, pipeline: Pipeline, footprints: Mapping[str, Footprint], history: History, request: Request):
        self._pipeline = pipeline
        self._tasks, self._graph = pipeline.tasks, pipeline.graph
        self._footprints = footprints
        self._history = history
        self._request = request
        self._status = {
            name: history.records[name].status if name in history.records else "pending" for name in self._tasks
        }
        self._outdated = outdated_tasks(pipeline, footprints, history.records)
        self._checks, reports = pipeline.tasks_of_kind("check"), pipeline.tasks_of_kind("report")
        self._towards_reports = reports | self._graph.ancestors(*reports)
        self._staging_loads = {name for name, each in footprints.items() if each.staging and self._reads_files(name)}
        self._decisions: dict[str, Decision] = {}

    def plan(self) -> Plan:
        decisions = self._decisions
        decide = {"all": self._all, "unfinished": self._unfinished, "named": self._named, "step": self._step}
        for name in self._graph.order():
            decisions[name] = decide[self._request.extent](name)
        for name in self._running():
            self._add_checks(name)
        # Naming a task overrides its suspension.
        for name in () if self._request.extent == "named" else self._running() & set(self._history.suspended):
            decisions[name] = Decision("hold", f"because {name} is suspended")
        running = self._running()
        for name in running:
            self._complete(name)
        refusals = self._after_failures(running) | overwritten(self._pipeline, self._footprints, self._history, running)
        recorded = {name for name, decision in decisions.items() if decision.action not in ("keep", "omit")}
        return Plan(decisions, _part_of(self._graph, recorded), self._footprints, refusals)

    def _reads_files(self, name: str) -> bool:
        load = self._tasks[name].load
        return bool(load and load.reads_files)

    def _running(self) -> set[str]:
        return {name for name, decision in self._decisions.items() if decision.action == "run"}

    def _is_done(self, name: str) -> bool:
        return self._status[name] in ENDED_WELL and name not in self._outdated

    def _all(self, name: str) -> Decision:
        return self._once_only(name) or Decision(
            "run",
            "the whole run was asked for" if self._status[name] == "pending" else "the whole run is repeated",
            resumes_rows=self._tasks[name].repeatable is False,
        )

    def _once_only(self, name: str) -> Decision | None:
        if self._tasks[name].repeatable is False and self._status[name] == "succeeded":
            return Decision("keep", 'it has succeeded, and is marked "repeatable: false"')
        return None

    def _unfinished(self, name: str) -> Decision:
        task, status, parents = self._tasks[name], self._status[name], self._graph.parents[name]
        if kept := self._once_only(name):
            return kept
        redone = sorted(each for each in self._graph.ancestors(name) if self._decisions[each].action == "run")
        # What follows a check that failed only when it was repeated had used rows that passed.
        renewed = [each for each in redone if task.always or not _only_looks(self._pipeline, self._footprints, each)]
        if self._is_done(name) and not renewed:
            return Decision("keep", "it has succeeded" if status == "succeeded" else "it was skipped")
        if not task.always and any(self._stays_skipped(parent) for parent in parents):
            return Decision("skip", "follows a skipped task")
        if status in ENDED_WELL:
            return Decision("run", f"it follows {renewed[0]}" if renewed else "a task above it has run since")
        reason = {"failed": "it failed", "cancelled": "it was cancelled"}.get(status, "it has not run")
        return Decision("run", reason, resumes_rows=not redone or task.repeatable is False)

    def _stays_skipped(self, name: str) -> bool:
        action = self._decisions[name].action
        return action == "skip" or (action == "keep" and self._status[name] == "skipped")

    def _named(self, name: str) -> Decision:
        if name not in self._request.tasks:
            return Decision("omit", "it was not asked for")
        is_guard = name in self._checks and self._graph.descendants(name) & set(self._request.tasks)
        return Decision("run", "it was asked for", asks_when=not (is_guard and name in self._towards_reports))

    def _step(self, name: str) -> Decision:
        if name not in self._request.tasks:
            return Decision("omit", "it is another step")
        if kept := self._once_only(name):
            return kept
        awaited = [] if self._tasks[name].always else list(self._graph.parents[name])
        if name in self._towards_reports:  # A check may have failed when it was repeated for another task.
            awaited += sorted(self._graph.ancestors(name) & self._checks)
        records = [
            TaskRecord(each) if each in self._outdated else self._history.records.get(each) or TaskRecord(each)
            for each in awaited
        ]
        if passed_over := held_or_skipped(records):
            return Decision("hold" if passed_over[0] == "held" else "skip", passed_over[1])
        return Decision("run", "its step has come", resumes_rows=self._status[name] in _CUT_SHORT)

    def _add_checks(self, name: str) -> None:
        """Nothing on the way to a report runs before its checks have passed, or goes on later on an old verdict."""
        if name not in self._towards_reports or name in self._checks:
            return
        extent, guards = self._request.extent, set(self._guards(name))
        is_first_try = extent == "step" and self._status[name] == "pending"
        for check in self._graph.ancestors(name) & self._checks:
            if self._status[check] == "succeeded" and check not in self._outdated:
                is_needed = check in guards and not is_first_try
            else:  # Any other request has run it already, or holds what follows it.
                is_needed = extent == "named"
            if is_needed and self._decisions[check].action != "run":
                self._decisions[check] = Decision("run", f"{name} needs it to pass", asks_when=False)

    def _guards(self, name: str) -> Iterator[str]:
        """The checks above the task that speak of rows which it reads."""
        above = self._graph.ancestors(name) if self._checks else set()
        for check in sorted(above & self._checks):
            checked = self._footprints[check].reads
            # A task in between that changes the checked table, as one that empties a staging table, ends the verdict.
            between = above & self._graph.descendants(check)
            is_spent = any(checked & self._footprints[each].writes.keys() for each in between)
            if not is_spent and common_tables(
                in_any_warehouse(checked), in_any_warehouse(self._footprints[name].reads)
            ):
                yield check

    def _complete(self, name: str) -> None:
        decision, task, history = self._decisions[name], self._tasks[name], self._history
        decision.leads_to_report = name in self._towards_reports and bool(
            task.report or task.sql or task.python or (task.load and not task.load.reads_files)
        )
        if decision.leads_to_report:
            own = task.queried_warehouse
            decision.checks = tuple(
                each for each in self._guards(name) if (self._tasks[each].warehouse or "default") == own
            )
        if task.changed_table:
            decision.counts_as_changed = self._request.options.send and any(
                report in history.unsent for report in (name, *self._graph.descendants(name))
            )
        if task.when is not None and name in self._checks & self._towards_reports and self._request.extent != "all":
            # Its `when` was true once in this run, and a report must not get past it now because that has changed.
            decision.asks_when &= self._status[name] not in ("succeeded", "failed")
        lost = list(lost_writes(self._pipeline.name, name, self._footprints[name], history)) if history.writes else []
        decision.resumes_rows &= task.repeatable is False or not lost
        if self._staging_loads and not (self._reads_files(name) or task.repeatable):
            self._add_staging(name, decision, lost)

    def _add_staging(self, name: str, decision: Decision, lost: list[PastWrite]) -> None:
        footprints, above = self._footprints, self._graph.ancestors(name)
        footprint, reads, tables = footprints[name], set(footprints[name].reads), set()
        decision.adds_staged_rows = "add" in footprint.writes.values() and not self._tasks[name].profile
        # Rows that it inserts may come by way of tables that are rebuilt from the staging table.
        for each in reversed(self._decisions) if decision.adds_staged_rows else ():
            if each in above and any(footprints[each].writes.get(table) == "replace" for table in reads):
                reads |= footprints[each].reads
        for load in sorted(above & self._staging_loads):
            between = above & self._graph.descendants(load)
            for table, staging in footprints[load].staging.items():
                if (name in staging.cleaned_by or common_tables({table}, reads)) and not between & staging.cleared_by:
                    decision.staged_by += ((load, table),)
                    tables.add(table)
                    readers = (each for each in sorted(between) if table in footprints[each].reads)
                    decision.clears_after += tuple(readers) if name in staging.cleared_by else ()
        # Later updates of a dimension are in order. A table that was rebuilt holds another run's rows for the report.
        is_rebuilt = any(each.how in ("replace", "empty") and each.table_id not in tables for each in lost)
        is_rebuilt |= any(each.how == "unknown" and each.task == name for each in lost)
        is_a_step = bool(decision.staged_by) and self._is_step_to_inserts(name, tables)
        decision.works_row_by_row = is_a_step or self._works_row_by_row(name, tables)
        if is_a_step or not (is_rebuilt and name in self._towards_reports):
            decision.may_keep_from = self._history.successes.get(name)

    def _works_row_by_row(self, name: str, tables: set[str]) -> bool:
        task = self._tasks[name]
        return bool(task.check) or (not task.report and self._footprints[name].works_row_by_row(tables))

    def _is_step_to_inserts(self, name: str, staged: set[str]) -> bool:
        """It rebuilds tables only for later tasks to insert their rows elsewhere."""
        footprint, after = self._footprints[name], self._graph.descendants(name)
        readers = {each: self._footprints[each] for each in after if needed_from(footprint, self._footprints[each])}
        inserted = {table for each in readers.values() if "add" in each.writes.values() for table in each.reads}
        return (
            set(footprint.writes.values()) == {"replace"}
            and footprint.works_row_by_row(staged, may_replace=True)
            and inserted.issuperset(footprint.writes)
            and all(self._works_row_by_row(reader, set(footprint.writes)) for reader in readers)
        )

    def _after_failures(self, running: set[str]) -> dict[str, str]:
        refusals = {}
        for report in running & self._pipeline.tasks_of_kind("report") if self._request.extent == "named" else ():
            for name in sorted(self._graph.ancestors(report) - running):
                if fault := self._why_not_built(name, report):
                    refusals[report] = (
                        f"{name} {fault} in this run, so {report} would be built on old rows; name it with --task too"
                    )
        return refusals

    def _why_not_built(self, name: str, report: str) -> str | None:
        status, footprint = self._status[name], self._footprints[name]
        if status in ("failed", "cancelled") and self._history.records[name].started_at:
            return "failed" if status == "failed" else "was cancelled"
        if not needed_from(footprint, self._footprints[report]):
            return None
        if status in ("held", "cancelled"):
            return f"was {status}"
        # With --no-send a report may still be built on rows that came in another way, and looked at before it goes.
        is_dated = not footprint.is_fixed and self._pipeline.schedule and self._request.options.send
        return "has not run" if status == "pending" and is_dated else None


def held_or_skipped(parents: Collection[TaskRecord]) -> tuple[Literal["held", "skipped"], str] | None:
    """What becomes of a task without `always`, and why, if its parents keep it from running."""
    for parent in parents:
        if parent.status not in ENDED_WELL:
            fault = {"failed": "failed", "cancelled": "was cancelled"}.get(parent.status, "has not run")
            return "held", parent.headline if parent.status == "held" else f"because {parent.task} {fault}"
    return ("skipped", "follows a skipped task") if any(parent.status == "skipped" for parent in parents) else None


def _part_of(graph: Graph, chosen: Collection[str]) -> Graph:
    """The chosen tasks, each after its nearest chosen ancestors."""
    nearest: dict[str, set[str]] = {}
    for task in graph.order():
        nearest[task] = set().union(*({up} if up in chosen else nearest[up] for up in graph.parents[task]))
    return Graph({task: sorted(nearest[task]) for task in graph.parents if task in chosen})
