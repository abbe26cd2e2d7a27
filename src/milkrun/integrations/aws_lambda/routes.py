"""Finds the report that owns a path, or else the default route. Where there is doubt, it refuses."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from itertools import product
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from milkrun.config.model.channels import escapes_redirect
from milkrun.config.model.report import Report
from milkrun.config.model.send import Send
from milkrun.config.pipelines import Pipeline
from milkrun.config.templates.render import render_message
from milkrun.config.templates.scope import Scope
from milkrun.config.templates.validate import uses_name
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.core.paths import stage_path
from milkrun.core.run import Run
from milkrun.resources import Resources
from milkrun.runner.identity import refuse_early_sending, run_at, scheduled_time
from milkrun.tasks.context import TaskContext
from milkrun.tasks.report.publish import FilePaths

_DATED = re.compile(
    r"(?P<folder>(?:.*/)?)yyyy=(?P<year>\d{4})/mm=(?P<month>\d\d)/dd=(?P<day>\d\d)/"
    r"(?:run=(?P<run>[^/]*)/)?(?P<burst>[^/]*=[^/]*/)?(?P<file>.*)",
    re.DOTALL,
)
# From a template's first tag to its last, with the slashes that an empty value would swallow.
_TAGS = re.compile(r"/?\{[{%#].*[}%#]\}/?", re.DOTALL)
_NEEDS_APPROVAL = "its report needs approval, which only its run can ask for"
_NO_SEND = 'its report has no "send"'


class Route(NamedTuple):
    name: str
    sends: list[Send]
    scope: Scope
    zone: ZoneInfo
    # The subject, unless a send has its own.
    subject: str
    # Why the handler leaves the file alone.
    left_because: str = ""
    version: int = 1
    # The same for each version of this file of this run, with a folder run= or without.
    identity: str = ""
    # The report's own, which is then the default subject.
    title: str | None = None


def find_route(resources: Resources, pipelines: list[Pipeline], places: dict[str, str]) -> Route | None:
    """`places` has the file's path on each stage that holds it."""
    candidates = [
        (pipeline, name, task.report, dated)
        for pipeline in pipelines
        for name, task in pipeline.tasks.items()
        if task.report and (dated := _DATED.fullmatch(places.get(task.report.stage, "")))
        if _could_be(task.report.path or pipeline.name, dated["folder"].rstrip("/"))
    ]
    owners = [
        (f"{pipeline.name}.{name}", route)
        for pipeline, name, report, dated in candidates
        for route in _routes(resources, pipeline, name, report, dated)
    ]
    if len(owners) > 1:
        names = " and ".join(name for name, _ in owners)
        raise MilkrunError(f'it could be the file of {names}; give each a "name" or "path" of its own')
    if owners:
        return owners[0][1]
    if candidates:
        raise MilkrunError("it is in a report's folder, but no report writes a file of this name; rename or move it")
    return _default_route(resources, places)


def _default_route(resources: Resources, places: dict[str, str]) -> Route | None:
    route = resources.environment.default_route
    if not route or route.stage not in places:
        return None
    path = places[route.stage]
    dated = _DATED.fullmatch(path)
    if re.search("=[^/]*/", f"{dated['folder']}{dated['burst'] or ''}{dated['file']}" if dated else path):
        raise MilkrunError(
            "it has a folder COLUMN=VALUE, so it may be one recipient's part of a burst or a report with a faulty "
            "date; the default route never takes those"
        )
    for send in route.send:
        if problem := escapes_redirect(resources.environment.channels, send.channel):
            raise MilkrunError(problem)
    name = path.rpartition("/")[2]
    return Route(name, route.send, {}, ZoneInfo(resources.environment.timezone), name, identity=path)


def _could_be(template: str, text: str, ending: str = "") -> bool:
    """Whatever the template's values are."""
    literals = stage_path(_TAGS.sub("*", template).strip()).split("*")
    return bool(re.fullmatch(".*".join(map(re.escape, literals)) + ending, text, re.DOTALL))


def _routes(
    resources: Resources, pipeline: Pipeline, name: str, report: Report, dated: re.Match[str]
) -> Iterator[Route]:
    task, extension = pipeline.tasks[name], "." + dated["file"].rpartition(".")[2]
    if report.files or extension[1:] not in report.endings or bool(report.burst) != bool(dated["burst"]):
        return
    stem = (report.name or name).removesuffix(extension)
    could_be_named_so = _could_be(stem, dated["file"].removesuffix(extension), "(_.*)?")
    is_driven = task.for_each_query is not None
    needs_a_run = report.only_new or report.values or report.address_queries
    if report.burst or is_driven or report.native or needs_a_run:
        if not could_be_named_so:
            return
        if report.approve:
            yield Route(name, [], {}, pipeline.zone, "", _NEEDS_APPROVAL)
            return
        # The warehouse writes a native report, so a run cannot mark its files as its own.
        if report.native or not report.send:
            yield Route(name, [], {}, pipeline.zone, "", "its run mails a native report" if report.send else _NO_SEND)
            return
        if report.burst or needs_a_run or _needs_the_row(report):
            raise MilkrunError(
                f"it could be a file of {pipeline.name}.{name}, whose folder or message depends on rows in the "
                "warehouse; only `milkrun run` can mail that report"
            )
    try:
        run = _run_of(pipeline, resources.environment.name, dated)
    except MilkrunError:
        if could_be_named_so:
            raise
        return
    as_in_the_path = run._replace(only_run_of_its_date=not dated["run"])
    rows: Sequence[dict[str, Any] | None] = task.for_each if isinstance(task.for_each, list) else [None]
    if is_driven:
        # Only the name comes from the row, and the file has it.
        report, rows = replace(report, name="{{ row.name }}"), [{"name": dated["file"]}]
    for row in rows:
        context = TaskContext(resources=resources, run=as_in_the_path, name=name, task=task, row=row)
        layout = FilePaths(context, report)
        if shape := _shape_at(layout, report, dated.string):
            version, sheet, part = shape
            if report.send:
                _refuse_if_early(pipeline, run)
            subject, left_because = f"{layout.name}: {run.period}", "" if report.send else _NO_SEND
            left_because = _NEEDS_APPROVAL if report.approve else left_because
            identity = f"{dated['folder']}{run.id}/{layout.path('', 1, sheet, part, extension[1:]).rpartition('/')[2]}"
            title = None if left_because else render_message(report.title or "", context.scope).strip()
            yield Route(
                layout.name, report.send, context.scope, run.zone, subject, left_because, version, identity, title
            )


def _refuse_if_early(pipeline: Pipeline, run: Run) -> None:
    """Mailed now, it would take the place of that run's real report."""
    early = f"it is dated ahead: the run {run.id} of {pipeline.name}, for {run.period}, is not due; check the date"
    if run.date > clock.now().astimezone(run.zone).date():
        raise MilkrunError(early)
    try:
        refuse_early_sending(pipeline, run)
    except MilkrunError as error:
        raise MilkrunError(early) from error


def _needs_the_row(report: Report) -> bool:
    templates = [report.path, report.title]
    for send in report.send:
        templates += [*send.written_addresses, *send.reply_to, send.sender, send.subject, send.body]
    return any(uses_name(template, "row") for template in templates if template)


def _run_of(pipeline: Pipeline, environment: str, dated: re.Match[str]) -> Run:
    try:
        day = date(int(dated["year"]), int(dated["month"]), int(dated["day"]))
        at = datetime.strptime(dated["run"], "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC) if dated["run"] else None
        return run_at(pipeline, environment, scheduled_time(pipeline, None if at else day, at))
    except (ValueError, OverflowError) as error:
        raise MilkrunError("its folders do not tell which run and period it is of; check the date and run=") from error


def _shape_at(layout: FilePaths, report: Report, path: str) -> tuple[int, str, int | None] | None:
    """The version, sheet and part. None unless the report would write exactly this path."""
    numbers = {int(digits) for digits in re.findall(r"_v?(\d{1,9})(?=[_.])", path.rpartition("/")[2])}
    parts = numbers if report.split_rows or "xlsx" in report.format else set()
    shapes = product([1, *numbers], ["", *report.all_sheets], [None, *parts])
    return next((shape for shape in shapes if layout.path("", *shape, path.rpartition(".")[2]) == path), None)
