"""What can be wrong with how a pipeline's parts fit each other and the environment. Nothing here connects."""

import re
from collections.abc import Iterator
from itertools import chain, permutations
from zoneinfo import ZoneInfo

from milkrun.config.environment import NAME, Environment
from milkrun.config.graph import Graph
from milkrun.config.model.channels import escapes_redirect
from milkrun.config.model.load import Load
from milkrun.config.model.pipeline import PipelineFile
from milkrun.config.model.report import Report
from milkrun.config.schedules import counts_business_days, schedule_of
from milkrun.config.validate.native import native_problems
from milkrun.config.validate.read_only import read_only_problems
from milkrun.config.validate.sql import dialect_of
from milkrun.config.yaml import KeyPath
from milkrun.core.errors import MilkrunError, suggest
from milkrun.core.kinds import TASKS


def uses_row(template: str) -> bool:
    return bool(re.search(r"\{[{%].*\brow\b", template))


def load_problems(spec: PipelineFile, graph: Graph) -> Iterator[tuple[KeyPath, str]]:
    tasks = spec.tasks
    loads = {name: task.load for name, task in tasks.items() if task.load}
    for name, load in loads.items():
        if load.removes_others and tasks[name].for_each is not None and not uses_row(load.table):
            message = 'each row would replace what the row before it loaded; put {{ row.… }} in "table"'
            yield ("tasks", name, "load", "table"), f'{message}, or drop "for_each" and {load.all_at_once}'
    for (first, earlier), (name, load) in permutations(loads.items(), 2):
        same_table = earlier.table.lower() == load.table.lower() and (
            (tasks[first].warehouse or "default") == (tasks[name].warehouse or "default")
        )
        # Files in the mode replace start the ledger again, so the other load's files come back.
        removes = load.removes_others and not (load.mode == "replace" and load.reads_files and earlier.reads_files)
        if same_table and removes and not uses_row(load.table) and tasks[first].when is tasks[name].when is None:
            message = f'this would take away the rows that "{first}" loads into the same table'
            yield ("tasks", name, "load", "table"), f"{message}; give each a table, and union them in a sql task"
        rows_differ = uses_row(load.pattern or load.regex or "") and tasks[first].for_each != tasks[name].for_each
        if not load.reads_files or _files(earlier) != _files(load) or rows_differ:
            continue
        if load.purge and not _only_after(spec, graph, name, first):
            message = (
                f'this could delete files before "{first}" has loaded them; keep "purge" on the last load only, '
                'and put that "after" the others, with no "always" on the way'
            )
            yield ("tasks", name, "load", "purge"), message
        if same_table and earlier.part != load.part and first < name:
            message = f'"{first}" loads another part of the same files into this table, and a table takes a file once'
            yield ("tasks", name, "load", "table"), f"{message}; give each part a table, and union them in a sql task"


def _files(load: Load) -> tuple[str | None, ...]:
    return load.stage, load.pattern, load.regex


def _only_after(spec: PipelineFile, graph: Graph, name: str, first: str) -> bool:
    """Whether the task runs only once `first` has succeeded."""
    on_the_way = graph.descendants(first) & {name, *graph.ancestors(name)}
    return name in on_the_way and not any(spec.tasks[each].always for each in on_the_way)


_Found = Iterator[tuple[KeyPath, str]]


class Validator:
    def __init__(self, environment: Environment, spec: PipelineFile, graph: Graph) -> None:
        self._environment = environment
        self._spec = spec
        self._graph = graph

    def problems(self, *, whole: bool) -> _Found:
        """`whole` is false when keys were left out of the model, so that their absence proves nothing."""
        yield from chain(self._schedule(), self._edges(), self._unchecked_reports())
        if whole:
            yield from read_only_problems(self._spec, self._environment)
            yield from chain(self._owner(), self._tasks(), load_problems(self._spec, self._graph))

    def _owner(self) -> _Found:
        if owner := self._spec.on_failure:
            for message in self._environment.address_problems(owner.channel, owner.to):
                yield ("on_failure", "to"), message

    def _schedule(self) -> _Found:
        try:
            schedule_of(self._spec, self._environment, ZoneInfo("UTC"))
        except ValueError as error:
            yield ("schedule",), str(error)
        if self._spec.holidays and not counts_business_days(self._spec.schedule or ""):
            yield (
                ("holidays",),
                'this has no effect on a cron or interval; write "every business day at 06:00" or the like',
            )

    def _edges(self) -> _Found:
        tasks = self._spec.tasks
        for name, task in tasks.items():
            if not NAME.fullmatch(name):
                yield ("tasks", name), f'name the task "{name}" with letters, digits, _ and - only'
            for at, parent in enumerate(task.after):
                if parent not in tasks:
                    advice = "write several as [a, b]" if "," in parent else suggest(parent, set(tasks) - {name})
                    yield ("tasks", name, "after", at), f'no task named "{parent}"; {advice}'
        for cycle in self._graph.cycles():
            message = f'these tasks wait for each other in a cycle: {" → ".join(cycle)}; remove one "after"'
            yield ("tasks", cycle[1], "after"), message

    def _unchecked_reports(self) -> _Found:
        tasks, graph = self._spec.tasks, self._graph
        checks = {name for name, task in tasks.items() if task.check}
        reports = {name for name, task in tasks.items() if task.report}
        for name in graph.descendants(*checks) & (reports | graph.ancestors(*reports)):
            if tasks[name].always:
                check, report = min(checks & graph.ancestors(name)), min(reports & {name, *graph.descendants(name)})
                message = (
                    f'"always" would let the report "{report}" go out after the check "{check}" has '
                    'failed; remove it, or give the rules "severity: warn"'
                )
                yield ("tasks", name, "always"), message

    def _tasks(self) -> _Found:
        if not self._spec.tasks:
            yield ("tasks",), "there are no tasks; add one"
        for name, task in self._spec.tasks.items():
            needs_warehouse = TASKS.get(task.kind).needs_warehouse and task.warehouse is None
            if needs_warehouse and (problem := self._environment.lacks("warehouse", "default")):
                yield ("tasks", name), problem
            dialect = dialect_of(self._spec, task, self._environment)
            for path, message in native_problems(task, self._environment, dialect):
                yield ("tasks", name, *path), message
            if task.report:
                yield from chain(self._sends(name, task.report), self._pdf_layout(name, task.report))
                yield from self._made_files(name, task.report)
            if task.report and task.for_each is not None and not task.report.burst:
                location = f"{task.report.path} {task.report.name}"
                if not uses_row(location):
                    message = 'every row would write the same path; put {{ row.… }} in "name" or "path"'
                    yield ("tasks", name, "report", "name"), message

    def _made_files(self, task: str, report: Report) -> _Found:
        """Only the tasks above a report can vouch that its files are this run's."""
        programs = self._spec.programs
        if not (files := report.files) or files.fresh is False or programs & self._graph.ancestors(task):
            return
        beside = sorted(programs - self._graph.descendants(task))
        is_dated = re.search(r"\{[{%].*\b(run\W+(date|at|id)|period)\b", files.pattern)
        if files.fresh or (beside and not is_dated):
            maker = f'"after: {beside[0]}"' if len(beside) == 1 else '"after" with the task that makes them'
            message = f'this could send the files of an earlier run; add {maker}, or set "fresh: false"'
            yield ("tasks", task, "report", "files"), message

    def _pdf_layout(self, task: str, report: Report) -> _Found:
        if layout := report.template_for("pdf"):
            from milkrun.config.pdf_layouts import LayoutFiles

            try:
                LayoutFiles(self._environment.root, layout)
            except MilkrunError as error:
                yield ("tasks", task, "report", "template"), str(error)

    def _sends(self, task: str, report: Report) -> _Found:
        stage = self._environment.stages.get(report.stage)
        has_no_links = stage and "${" not in stage.url and stage.parts()[0] in ("", "sftp")
        for at, send in enumerate(report.send):
            path: KeyPath = ("tasks", task, "report", "send", at)
            channel = self._environment.channels.get(send.channel)
            if channel and channel.needs_addresses and not (send.to or send.cc or send.bcc or send.stage):
                yield path, 'nobody would get this message; add "to"'
            for message in self._environment.address_problems(send.channel, send.written_addresses):
                yield (*path, "to"), message
            for message in self._environment.address_problems(send.channel, send.reply_to):
                yield (*path, "reply_to"), message
            if not send.stage and (problem := escapes_redirect(self._environment.channels, send.channel)):
                yield (*path, "channel"), problem
            if send.attach == "link" and has_no_links and not self._environment.serve.base_url:
                message = f'the stage "{report.stage}" has no signed links; keep the report on S3, GCS or Azure'
                yield (*path, "attach"), f'{message}, set "base_url" under "serve", or remove "attach"'
