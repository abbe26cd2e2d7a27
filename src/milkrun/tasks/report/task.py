"""The report task: it builds a report, stores it, and sends what is stored."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from milkrun.config.model.channels import WebhookSettings
from milkrun.config.model.report import Report
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.core.text import count
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.recipients import RecipientList
from milkrun.state.reports import Build, ReportKey, StoredReport
from milkrun.tasks.check.guard import read_checked
from milkrun.tasks.context import TaskContext, TaskResult
from milkrun.tasks.report.build import SheetBuilder
from milkrun.tasks.report.burst import Recipients
from milkrun.tasks.report.covers import Covers
from milkrun.tasks.report.deliver import deliver, is_incomplete, selection_of, send_context
from milkrun.tasks.report.figures import Values
from milkrun.tasks.report.legacy import with_messages
from milkrun.tasks.report.publish import FilePaths, Publisher
from milkrun.tasks.report.store import Built, ReportStore, quoted
from milkrun.tasks.report.writers.base import Setting
from milkrun.tasks.report.writers.several import format_for
from milkrun.warehouses.base import Warehouse


def run_report(context: TaskContext) -> TaskResult:
    report = context.task.report
    assert report is not None
    # The tables are let go before sending, so another try must not build again from what they hold by now.
    lets_go = context.task.for_each is None
    if lets_go and report.send and (build := _built_by_an_earlier_try(context)):
        result = send_stored(context)
        result.warnings = [*build.warnings, *result.warnings]
        return result
    layout = FilePaths(context, report)
    with Channels(context.resources) as channels:
        with _build(context, report, layout) as (built, publisher):
            store = ReportStore(context, report, layout.name, channels, built)
            recipients = store.store(publisher)
        if lets_go:
            context.release_tables()
        result = _result(context, recipients.report, store.emptied)
        result.warnings += store.warnings
        return deliver(context, channels, recipients, result)


def _built_by_an_earlier_try(context: TaskContext) -> Build | None:
    state, key = context.resources.state, ReportKey(context.run.key, context.name, context.item)
    if not (context.task.retries and (builds := state.reports.builds(key))):
        return None
    build = builds[max(builds)]
    start = record.started_at if (record := state.runs.task(*key)) else None
    return build if build.built_at and start and start < build.built_at <= clock.now() else None


def send_stored(context: TaskContext) -> TaskResult:
    """The report task without building: it delivers what is unsent from the stored versions."""
    key, selection = ReportKey(context.run.key, context.name, context.item), selection_of(context)
    with Channels(context.resources) as channels:
        stored = with_messages(context, channels, key)
        if not stored.builds:
            raise MilkrunError(f"{key} was never built in this run, so there is nothing to send; run it first")
        if selection and is_incomplete(context.resources.state, context.run, stored):
            raise MilkrunError(f"{key} was built before its period was over, so it is not sent; build it again")
        recipients = RecipientList(send_context(context), channels, stored)
        recipients.update_record(selection)
        result = _result(context, stored, ())
        result.headline += ", built earlier"
        return deliver(context, channels, recipients, result)


@contextmanager
def _build(context: TaskContext, report: Report, layout: FilePaths) -> Iterator[tuple[Built, Publisher]]:
    """The rows can be published inside the block."""
    # A preview's stages are folders, which no warehouse can reach.
    if report.native and not context.resources.environment.previewed_stages:
        from milkrun.tasks.report.native import NativePublisher, snapshot

        with snapshot(context, report) as rows:
            covers = Covers(context, report, layout.name, None, Values())
            built = Built([rows.sheet], {"": rows.query}, None, covers, format_for(report, Setting()))
            yield built, NativePublisher(context, report, layout, built.format, rows)
        return
    with context.scratch() as scratch:
        with context.warehouse(only_reads=True) as warehouse:
            built = read_checked(context, warehouse, lambda: _query(context, warehouse, report, layout.name, scratch))
        if report.send:
            context.resources.release_idle()
        yield built, Publisher(context, report, layout, built.format, built.sheets, scratch)


def _query(context: TaskContext, warehouse: Warehouse, report: Report, name: str, scratch: Path) -> Built:
    """It starts afresh each time: the parts of an earlier call are written over."""
    recipients, values = Recipients(context, report.burst, warehouse) if report.burst else None, Values()
    covers, environment = Covers(context, report, name, recipients, values), context.resources.environment
    form = format_for(_with_bom_decided(context, report), Setting(environment.root, environment.brand, covers.of))
    if report.values:
        values.read(warehouse, context.query(report.values, warehouse), recipients, scratch)
    builder, sheets = SheetBuilder(context, report, form, scratch, values), []
    queries = {name: context.query(sheet.query, warehouse) for name, sheet in report.all_sheets.items()}
    for sheet_name, spec in report.all_sheets.items():
        with builder.rows_of(warehouse, sheet_name, spec, queries[sheet_name], recipients) as rows:
            sheets.append(builder.build(rows, recipients))
    return Built(sheets, queries, recipients, covers, form)


def _with_bom_decided(context: TaskContext, report: Report) -> Report:
    """Excel needs the byte-order mark to read UTF-8; programs are better off without it."""
    if report.csv.bom is not None:
        return report
    channels = context.resources.environment.channels
    for_people = any(
        not (send.stage or isinstance(channels.get(send.channel), WebhookSettings)) for send in report.send
    )
    return replace(report, csv=replace(report.csv, bom=for_people))


def _result(context: TaskContext, stored: StoredReport, emptied: Sequence[str]) -> TaskResult:
    versions, burst = stored.current.values(), context.task.report and context.task.report.burst
    files = [
        {"location": context.resources.stage(file.stage).location(file.path), "rows": file.rows, "size": file.size}
        for version in versions
        for file in version.files
    ]
    rows = sum(version.rows for version in versions)
    headline = f"{count(rows, 'row')} in {count(len(files), 'file')}" if files else "no rows, so no file and no message"
    if files and burst and emptied:
        headline += f"; no rows, so nothing for the {burst.by} {quoted(emptied)}"
    return TaskResult(headline, {"rows": rows, "report_files": files})
