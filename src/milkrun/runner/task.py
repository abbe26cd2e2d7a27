"""Carries out one task: its condition, its rows, its retries and its timeout."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from milkrun.core import clock
from milkrun.core.errors import AwaitingApproval, MilkrunError, Stopped, Suspended, describe
from milkrun.core.redaction import redact_all
from milkrun.core.retry import with_retries
from milkrun.core.run import ENDED_WELL
from milkrun.core.table_ids import is_named, name_parts_of, warehouse_of
from milkrun.core.text import count, plain, some, text_of
from milkrun.core.units import Duration
from milkrun.runner.conditions import Condition, depends_on_row
from milkrun.runner.plan import Decision
from milkrun.runner.staging import reason_to_keep, refuse_half_built
from milkrun.state.runs import TaskRecord
from milkrun.tasks.context import TaskContext, TaskResult
from milkrun.tasks.registry import task_kind
from milkrun.warehouses.types import TableName

T = TypeVar("T")

MAX_ROWS = 100_000


class TaskExecution:
    def __init__(self, context: TaskContext, decision: Decision, context_of: Callable[[str], TaskContext]) -> None:
        self._context = context if decision.asks_when else replace(context, task=replace(context.task, when=None))
        self._decision = decision
        self._context_of = context_of
        self._kind = task_kind(context.task.kind)
        self._state = context.resources.state
        self._runs = self._state.runs
        self._retries: Counter[str] = Counter()

    def carry_out(self) -> TaskRecord:
        return self._recorded(self._context, self._whole)

    def _whole(self) -> TaskResult:
        keep = partial(reason_to_keep, decision=self._decision, context_of=self._context_of)
        if self._decision.staged_by and (reason := self._attempted(self._context, keep)):
            return self._sent_from_store() if self._context.task.report else TaskResult(reason)
        if self._decision.leads_to_report:
            self._attempted(self._context, refuse_half_built)
        if self._decision.checks:
            self._context = self._attempted(self._context, self._with_checks)
        return self._once(self._context) if self._context.task.for_each is None else self._all_rows()

    def _sent_from_store(self) -> TaskResult:
        from milkrun.tasks.report.task import send_stored

        context, send = self._context, partial(self._attempted, work=send_stored)
        if context.task.for_each is None:
            return send(context)
        items = [key.item for key in self._state.reports.of_run(context.run.key) if key.task == context.name]
        rows = (replace(context, item=item, all_items=items) for item in items)
        records = [self._recorded(row, partial(send, row)) for row in rows]
        context.stop.check()
        return _summed_up(records, kept=0)

    def _with_checks(self, attempt: TaskContext) -> TaskContext:
        passed = {record.task for record in self._runs.tasks(attempt.run.key) if record.status == "succeeded"}
        checks: list[TaskContext] = []
        for check in map(self._context_of, filter(passed.__contains__, self._decision.checks)):
            check.bills = attempt.bills
            if check.task.for_each is None:
                checks.append(check)
            else:
                skipped = {row.item for row in self._runs.items(check.run.key, check.name) if row.status == "skipped"}
                rows = _rows_by_id(replace(check, stop=attempt.stop))
                checks += (replace(check, row=row, item=item) for item, row in rows.items() if item not in skipped)
        own = attempt.task.queried_warehouse
        tables = sorted({table for check in checks for table in check.footprint.reads if warehouse_of(table) == own})
        names = tuple(TableName(name_parts_of(table)) for table in tables) if all(map(is_named, tables)) else None
        return replace(self._context, checks=tuple(checks), checked_tables=names)

    def _once(self, context: TaskContext) -> TaskResult:
        return self._unless_skipped(context, partial(self._attempted, context, self._work))

    def _work(self, context: TaskContext) -> TaskResult:
        with context.writing(context.footprint.declared):
            return self._kind.run(context)

    def _all_rows(self) -> TaskResult:
        if depends_on_row(self._context):
            return self._each_row(self._once)
        return self._unless_skipped(self._context, lambda: self._each_row(lambda row: self._attempted(row, self._work)))

    def _unless_skipped(self, context: TaskContext, work: Callable[[], TaskResult]) -> TaskResult:
        if context.task.when is None:
            return work()
        condition = self._attempted(context, partial(Condition, counts_as_changed=self._decision.counts_as_changed))
        if condition.why_false:
            return TaskResult(condition.why_false, skipped=True)
        with condition.acting_on_it(context):
            return work()

    def _recorded(self, context: TaskContext, work: Callable[[], TaskResult]) -> TaskRecord:
        record = TaskRecord(context.name, context.item, "running", started_at=clock.now())
        self._runs.save_task(context.run.key, record)
        earlier_bills = len(context.bills)
        try:
            result = work()
        except Suspended as error:
            record.status, record.headline, details = "held", str(error), error.details
            record.warnings = redact_all(error.warnings) if isinstance(error, AwaitingApproval) else []
        except Exception as error:
            record.status = "cancelled" if isinstance(error, Stopped) and context.stop.reason else "failed"
            record.error = describe(error)
            details = error.details if isinstance(error, MilkrunError) else {}
        else:
            record.status = "skipped" if result.skipped else "succeeded"
            record.headline, record.warnings = redact_all((result.headline, result.warnings))
            details = result.details
            if result.tell_owner:
                self._state.alerts.add_warnings(
                    context.run.key, [f"{context.name}: {each}" for each in record.warnings]
                )
        record.details = redact_all(plain(details | context.billed(earlier_bills)))
        record.attempts, record.ended_at = 1 + self._retries[context.item], clock.now()
        self._runs.save_task(context.run.key, record)
        return record

    def _attempted(self, context: TaskContext, work: Callable[[TaskContext], T]) -> T:
        task = context.task

        def attempt() -> T:
            if self._retries[context.item]:
                context.waiting(None)  # The try before may have timed out while it waited.
                context.check_controls()
            # A wait counts its timeout from the scheduled time, by itself.
            with context.stop.within(None if self._kind.sleeps else task.timeout) as stop:
                stop.check()
                return work(replace(context, stop=stop))

        def before_retry(error: MilkrunError, pause: Duration) -> None:
            self._retries[context.item] += 1
            context.resources.release_idle()
            context.note(f"{str(error).splitlines()[0]}; trying again in {pause}")

        return with_retries(
            attempt,
            retries=task.retries,
            delay=task.retry_delay,
            stop=context.stop,
            before_retry=before_retry,
        )

    def _each_row(self, work: Callable[[TaskContext], TaskResult]) -> TaskResult:
        context, run_key = self._context, self._context.run.key
        rows = self._attempted(context, _rows_by_id)
        if context.task.check and not rows:
            raise MilkrunError('for_each gives no rows, so nothing was checked; to allow that, add a "when"')
        earlier = self._runs.items(run_key, context.name)
        done = {
            record.item: record
            for record in earlier
            if self._decision.resumes_rows and record.item in rows and record.status in ENDED_WELL
        }
        self._runs.forget_items(run_key, context.name, {record.item for record in earlier} - set(done))
        records: list[TaskRecord] = []
        # Once one row has taken its part out of a checked table, the check no longer speaks of that table.
        changes_checked_rows = any(check.footprint.reads & context.footprint.writes.keys() for check in context.checks)
        for number, (item, row) in enumerate(rows.items(), 1):
            context.stop.check()
            context.check_controls()
            context.progress(f"row {number:,} of {len(rows):,}: {item}")
            for_row = replace(context, row=row, item=item, all_items=rows.keys())
            if (records or done) and changes_checked_rows:
                for_row.checks = ()
            records.append(done.get(item) or self._recorded(for_row, partial(work, for_row)))
        context.stop.check()
        return _summed_up(records, kept=len(done))


def _rows_by_id(context: TaskContext) -> dict[str, dict[str, Any]]:
    rows = context.task.for_each if isinstance(context.task.for_each, list) else []
    if source := context.task.for_each_query:
        with context.warehouse(source.warehouse, only_reads=True) as warehouse, warehouse.reading():
            rows = warehouse.first_rows(context.query(source.query, warehouse), MAX_ROWS + 1).dicts()
    if len(rows) > MAX_ROWS:
        raise MilkrunError(f"for_each gives more than {MAX_ROWS:,} rows; narrow its query")
    by_id: dict[str, dict[str, Any]] = {}
    for row in rows:
        column = next(iter(rows[0]))
        item = text_of(row.get(column))
        if not item or item in by_id:
            fault = f'holds "{item}" twice' if item else "is empty in one row"
            raise MilkrunError(
                f'the first column of for_each identifies each row, but "{column}" {fault}; put a unique column first'
            )
        by_id[item] = row
    return by_id


def _summed_up(records: list[TaskRecord], kept: int) -> TaskResult:
    if failed := [record for record in records if record.status == "failed"]:
        lines = [f"{record.item}: {record.error}" for record in failed[:20]]
        names = some([record.item for record in failed], 20)
        raise MilkrunError("\n".join([f"{len(failed):,} of {count(len(records), 'row')} failed: {names}", *lines]))
    warnings = [f"{record.item}: {warning}" for record in records for warning in record.warnings]
    if held := sorted((record for record in records if record.status == "held"), key=lambda row: row.awaits_approval):
        reason = held[0].headline
        raise AwaitingApproval(reason, warnings, {}) if held[0].awaits_approval else Suspended(reason)
    skipped = sum(record.status == "skipped" for record in records)
    remarks = [f"{number:,} {what}" for number, what in ((skipped, "skipped"), (kept, "done earlier")) if number]
    return TaskResult(
        ", ".join([f"ran for {count(len(records), 'row')}", *remarks]),
        warnings=warnings,
        skipped=0 < skipped == len(records),
    )
