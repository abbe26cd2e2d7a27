"""The report task: it builds a report, stores it, and sends what is stored."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from milkrun.config.model.channels import WebhookSettings
from milkrun.config.model.report import Report
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.core.text import count, quoted
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.recipients import RecipientList
from milkrun.state.reports import Build, ReportKey, StoredReport
from milkrun.tasks.check.guard import read_checked
from milkrun.tasks.context import TaskContext, TaskResult
from milkrun.tasks.report.addressing import Addressing
from milkrun.tasks.report.build import SheetBuilder
from milkrun.tasks.report.burst import Recipients
from milkrun.tasks.report.covers import Covers
from milkrun.tasks.report.deliver import deliver, is_incomplete, selection_of, send_context
from milkrun.tasks.report.figures import Values
from milkrun.tasks.report.legacy import with_messages
from milkrun.tasks.report.only_new import NewRows
from milkrun.tasks.report.publish import FilePaths, Publisher
from milkrun.tasks.report.store import Built, ReportStore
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
        with _build(context, report, layout, channels) as (built, publisher):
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
def _build(
    context: TaskContext, report: Report, layout: FilePaths, channels: Channels
) -> Iterator[tuple[Built, Publisher]]:
    """The rows can be published inside the block."""
    # A preview's stages are folders, which no warehouse can reach.
    if report.native and not context.resources.environment.previewed_stages:
        from milkrun.tasks.report.native import NativePublisher, snapshot

        with snapshot(context, report) as rows:
            covers = Covers(context, report, layout.name, None, Values())
            built = Built(
                [rows.sheet],
                {"": rows.query},
                None,
                covers,
                Addressing(context, report, covers),
                format_for(report, Setting()),
            )
            yield built, NativePublisher(context, report, layout, built.format, rows)
        return
    with context.scratch() as scratch:
        build = partial(_query, context, report, layout.name, channels, scratch)
        if report.files and not (report.burst or report.values or report.address_queries):
            built = build(None)
        else:
            with context.warehouse(only_reads=True) as warehouse:
                built = read_checked(context, warehouse, partial(build, warehouse))
        if report.send:
            context.resources.release_idle()
        with closing(built.format):
            yield built, Publisher(context, report, layout, built.format, built.sheets, scratch)


def _query(
    context: TaskContext, report: Report, name: str, channels: Channels, scratch: Path, warehouse: Warehouse | None
) -> Built:
    """It starts afresh each time: the parts of an earlier call are written over."""
    recipients = Recipients(context, report.burst, warehouse) if report.burst and warehouse else None
    values, environment = Values(), context.resources.environment
    covers = Covers(context, report, name, recipients, values)
    addressing = Addressing(context, report, covers)
    setting = Setting(environment.root, environment.brand, covers.of, context.stop)
    if warehouse:
        addressing.read(warehouse, recipients, scratch)
        if report.values:
            values.read(warehouse, context.query(report.values, warehouse), recipients, scratch)
    if report.files:
        from milkrun.tasks.report.made_files import MadeFiles

        files = MadeFiles(context, report, setting)
        files.collect(covers, scratch)
        return Built([], {"": files.origin}, recipients, covers, addressing, files, warnings=files.warnings)
    assert warehouse
    form = format_for(_with_bom_decided(context, report), setting)
    builder = SheetBuilder(context, report, form, scratch, values)
    queries = {name: context.query(sheet.query, warehouse) for name, sheet in report.all_sheets.items()}
    to_open = [builder.rows_of(warehouse, *each, queries[each[0]], recipients) for each in report.all_sheets.items()]
    new_rows, sheets = NewRows(context, report, channels, covers, addressing) if report.only_new else None, []
    if new_rows:
        with ExitStack() as tables:
            sheets = [builder.build(rows, recipients) for rows in new_rows.narrowed(to_open, tables)]
    else:
        for opening in to_open:
            with opening as rows:
                sheets.append(builder.build(rows, recipients))
    return Built(sheets, queries, recipients, covers, addressing, form, new_rows, new_rows.warnings if new_rows else ())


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
    rows, made = sum(version.rows or 0 for version in versions), context.task.report and context.task.report.files
    what, amount = "no files" if made else "no rows", count(len(files), "file")
    headline = amount if made else f"{count(rows, 'row')} in {amount}"
    if not files:
        headline = "no files, so no message" if made else "no rows, so no file and no message"
    elif burst and emptied:
        headline += f"; {what}, so nothing for the {burst.by} {quoted(emptied)}"
    return TaskResult(headline, {"rows": rows, "report_files": files})
