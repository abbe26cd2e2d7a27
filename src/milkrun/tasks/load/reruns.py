"""What a run does when it has loaded the table before, or when another run has."""

import re
from datetime import datetime, timedelta
from typing import Literal

from milkrun.config.model.load import Load
from milkrun.config.pipelines import pipeline_files
from milkrun.config.sql_files import sql_text
from milkrun.config.templates.render import render_sql
from milkrun.config.templates.scope import scope_of
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.core.period import Period
from milkrun.core.run import ENDED_WELL, PARAM_PREFIX, Run
from milkrun.core.sqltext import tokens
from milkrun.core.text import count
from milkrun.state.writes import EVER
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.batch_ledger import BatchLedger, LoadedBatch
from milkrun.tasks.load.target import RUN_COLUMN, Target
from milkrun.tasks.load.turns import id_of
from milkrun.warehouses.base import Warehouse

# Whether a source picks its rows by the run's time, or gives those of the present. That is unknown of a function, and
# of a query on tables that other tasks may have built for this run.
Tense = Literal["dated", "present", "unknown"]


def query_for(run: Run, context: TaskContext, spec: Load) -> str:
    """Filled in, to be compared and not to be run."""
    text = sql_text(context.resources.environment.root, spec.query or "")
    return render_sql(text, scope_of(run, context.name, context.row), "duckdb").strip()


def _queries_of_two_times(context: TaskContext, spec: Load) -> tuple[str, str]:
    run, back = context.run, timedelta(days=400)
    earlier = run._replace(at=run.at - back, period=Period(run.period.start - back, run.period.end - back))
    return query_for(run, context, spec), query_for(earlier, context, spec)


def _without_select_lists(query: str) -> list[str]:
    """`{{ run.date }} as loaded_on` picks no rows."""
    kept, is_in_list = [], [False]
    for token in (each for each in tokens(query, "duckdb") if each.kind != "comment"):
        for part in re.findall(r"\w+|\S", token.text.lower()) if token.kind == "code" else [token.text]:
            if part == "(":
                is_in_list.append(is_in_list[-1])
            elif part == ")" and len(is_in_list) > 1:
                is_in_list.pop()
            elif part == "select" or (part in ("from", "where") and not any(is_in_list[:-1])):
                is_in_list[-1] = part == "select"
            kept += [] if is_in_list[-1] else [part]
    return kept


def tense_of(context: TaskContext, spec: Load) -> Tense:
    one, other = _queries_of_two_times(context, spec)
    if _without_select_lists(one) != _without_select_lists(other):
        return "dated"
    is_elsewhere = spec.query is not None and not is_inside(context, spec)
    return "present" if one == other and (spec.cursor or is_elsewhere) else "unknown"


def is_inside(context: TaskContext, spec: Load) -> bool:
    return spec.query is not None and spec.source in (None, context.task.warehouse or "default")


def sees(context: TaskContext, spec: Load, name: str) -> bool:
    """Whether the source's rows may depend on `params` or `period`."""
    text = sql_text(context.resources.environment.root, spec.query) if spec.query else spec.pattern or spec.regex
    return text is None or bool(re.search(rf"\{{[{{%][^}}]*\b{name}\b", text))


def time_of(run: Run) -> datetime:
    """A trial before its time sees the present, and must not keep the runs until then out of the table."""
    return min(run.at, clock.now())


def is_past(context: TaskContext) -> bool:
    """Whether the schedule's next time has come, so that the present is no longer this run's."""
    schedule = context.pipeline and context.pipeline.schedule
    return bool(schedule and schedule.next_after(context.run.at) <= clock.now())


def require_right_to_remove(context: TaskContext, spec: Load, target: Target) -> None:
    """For a load whose rows are about to take the place of others."""
    if not context.options.reload:
        _refuse_separate_run(context, spec, target)
        if spec.removes_others:
            _refuse_rows_of_other_pipelines(context, spec, target)


def _refuse_rows_of_other_pipelines(context: TaskContext, spec: Load, target: Target) -> None:
    writes = context.resources.state.writes.to_tables([id_of(context, target)], EVER)
    others = set(pipeline_files(context.resources.environment.root)) - {context.run.pipeline}
    for write in reversed(writes):
        if write.pipeline in others and write.how in ("add", "slice", "update", "replace"):
            raise MilkrunError(
                f"the run {write.run_name} has put rows into {target.name} too, and this load could take them away; "
                "give each pipeline a table and union them in a sql task, or run with --reload if those rows may go",
                details={"needs_reload": True},
            )
        # A snapshot has settled all keys, where a period leaves the rows of the other periods alone.
        if (
            spec.delete_missing
            and write.finished
            and (write.pipeline, write.task) == (context.run.pipeline, context.name)
        ):
            return


def _refuse_separate_run(context: TaskContext, spec: Load, target: Target) -> None:
    """The rows of a part of a month must not pass for the whole month's."""
    has_params = any(key.startswith(PARAM_PREFIX) for key in context.run.overrides)
    has_period = any(not key.startswith(PARAM_PREFIX) for key in context.run.overrides)
    is_narrowed = (has_params and sees(context, spec, "params")) or (
        has_period and (spec.mode == "period" or sees(context, spec, "period"))
    )
    if is_narrowed:
        raise MilkrunError(
            f"this run has its own period or params, and its rows would take the place of those in {target.name}; "
            "if they should, run with --reload, and otherwise run only the other tasks with --task",
            details={"needs_reload": True},
        )


def reason_to_keep(
    context: TaskContext, spec: Load, target: Target, ledger: BatchLedger, batch: LoadedBatch, warehouse: Warehouse
) -> str | None:
    """Why the source need not be read. Raises if its rows would double others, or take the place of newer ones."""
    if spec.mode == "append" and not spec.cursor:
        return _Appending(context, spec, target, ledger, warehouse).reason_to_keep(batch)
    if not spec.takes_snapshots:
        return None
    own, reload = ledger.of_this_run(), context.options.reload
    tense, later = tense_of(context, spec), ledger.next_after(batch.as_of)
    if ledger.has_rows:
        require_right_to_remove(context, spec, target)
    if spec.mode == "merge":
        if later and tense != "present" and not reload:
            raise _overtaken(target, later, "To take the table back to this run's rows, run with --reload")
        return None
    # Even a dated query may show today's values of that date's rows, so only a person can say that it is right.
    may_reload = tense == "dated" or not later
    if reload and may_reload:
        return None
    if own and own.loaded_at >= context.run.at and (later or is_past(context)):
        again = "; if the source gives this run's rows, run with --reload" if may_reload else ""
        return f"done earlier: {target.name} has this run's versions{again}"
    if later:
        way = "If the query gives this run's rows, run with --reload" if may_reload else "Run the latest date instead"
        raise _overtaken(target, later, way)
    return None


def _overtaken(target: Target, later: LoadedBatch, way: str) -> MilkrunError:
    return MilkrunError(f"the later run {later.run_id} has loaded {target.name}, so this one would undo it. {way}")


def replaces_own_rows(context: TaskContext, own: LoadedBatch) -> bool:
    """A trial before the run's time has not seen all its rows."""
    return context.options.reload or own.loaded_at < context.run.at


def done_earlier(own: LoadedBatch, target: Target) -> str:
    return f"done earlier: this run has added {count(own.row_count, 'row')} to {target.name}"


class _Appending:
    """The mode append, with no cursor."""

    def __init__(self, context: TaskContext, spec: Load, target: Target, ledger: BatchLedger, warehouse: Warehouse):
        self._context = context
        self._spec = spec
        self._target = target
        self._ledger = ledger
        self._warehouse = warehouse
        self._mark = target.columns.get(RUN_COLUMN)

    def reason_to_keep(self, batch: LoadedBatch) -> str | None:
        context, target, own = self._context, self._target, self._ledger.of_this_run()
        if own and own.row_count and self._is_in_table(own):
            if own.source != batch.source and own.label != batch.label and not context.options.reload:
                raise MilkrunError(
                    f"{own.label!r} has added rows to {target.name} from another source, and may be this task under "
                    "its former name. If it is, run with --reload to replace them; if not, put it back for this run"
                )
            if not replaces_own_rows(context, own):
                # Within the warehouse, the rows can be compared with what the query gives now.
                if not is_inside(context, self._spec) or context.task.repeatable is False:
                    return f"{done_earlier(own, target)}; to replace them, run with --reload"
            elif not self._mark:
                raise MilkrunError(
                    f"this run has added {count(own.row_count, 'row')} to {target.name}, which has no column "
                    f"{RUN_COLUMN} to tell them apart, so they cannot be replaced; add it as text, and empty the table"
                )
        if not own:
            self._refuse_unrecorded_rows(batch)
        if not context.task.repeatable:
            self._refuse_same_rows(batch)
        self._refuse_leftovers()
        return None

    def _refuse_unrecorded_rows(self, batch: LoadedBatch) -> None:
        """The record goes by the table's name. Only a run from before its first entry needs this scan."""
        first = self._ledger.own_with_rows("ASC")
        is_early = self._ledger.has_rows and not (first and first.as_of <= batch.as_of)
        if is_early and self._mark and self._is_in_table(batch):
            raise MilkrunError(
                f"{self._target.name} has rows of this run from before it was renamed or copied, and they would be "
                f"there twice; to load them again, delete those whose {RUN_COLUMN} is {batch.label!r}"
            )

    def _refuse_same_rows(self, batch: LoadedBatch) -> None:
        one, other = _queries_of_two_times(self._context, self._spec)
        for earlier in filter(self._is_in_table, self._ledger.alike(batch, is_dated=one != other)):
            raise MilkrunError(
                f"the run {earlier.run_id} has added rows of this period to {self._target.name}, and they would be "
                "there twice. Use the mode period, or run only the other tasks with --task, or delete the rows whose "
                f'{RUN_COLUMN} is {earlier.label!r}. To add them all the same, give the task "repeatable: true"'
            )

    def _refuse_leftovers(self) -> None:
        """What a failed run has left in a staging table would be published with this run's rows."""
        context, target = self._context, self._target
        staging = context.footprint.staging.get(id_of(context, target))
        if not (staging and staging.emptied_by and self._mark and self._ledger.has_rows):
            return
        dialect, runs = self._warehouse.dialect, context.resources.state.runs
        labels = f"SELECT {dialect.name(self._mark.name)} FROM {dialect.table(target.place)}"
        for other in self._ledger.among(labels):
            found = runs.get(f"{context.run.environment}/{other.pipeline}/{other.run_id}")
            tasks = runs.tasks(found.run_key) if found and found.run_key != context.run.key else []
            if any(each.task in staging.emptied_by and each.status not in ENDED_WELL for each in tasks):
                raise MilkrunError(
                    f"{target.name} still holds rows of the run {other.run_id}, and they must not be published with "
                    f"this run's. Finish that run first, or delete the rows whose {RUN_COLUMN} is {other.label!r}"
                )

    def _is_in_table(self, batch: LoadedBatch) -> bool:
        """As far as the table tells."""
        dialect = self._warehouse.dialect
        is_marked = f"{dialect.name(self._mark.name)} = {dialect.literal(batch.label)}" if self._mark else "TRUE"
        query = f"SELECT 1 FROM {dialect.table(self._target.place)} WHERE {is_marked} LIMIT 1"
        return bool(self._warehouse.value(query))
