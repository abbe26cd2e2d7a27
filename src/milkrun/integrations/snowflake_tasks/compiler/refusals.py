"""What a task graph cannot honour. What it can is listed, so that a new key is refused until it is."""

from collections.abc import Iterator
from itertools import pairwise

from msgspec import NODEFAULT
from msgspec.structs import fields

from milkrun.config.environment import Environment
from milkrun.config.model.base import Model
from milkrun.config.model.channels import SesSettings
from milkrun.config.model.load import Load
from milkrun.config.model.pipeline import PipelineFile, Task, When
from milkrun.config.model.quality import Check, Profile, Rule
from milkrun.config.model.report import CsvOptions, Report
from milkrun.config.model.wait import Wait
from milkrun.config.pipelines import Pipeline
from milkrun.config.validate.native import AGREEING_LOAD_KEYS, SNOWFLAKE_READING_KEYS, is_ordered, reading_problems
from milkrun.config.yaml import KeyPath

_Found = Iterator[tuple[KeyPath, str]]

LONGEST_TIMEOUT = 7 * 86400
_MOST_LINKS, _MOST_RETRIES = 100, 30
_FILES = "stage pattern regex ignore_case if_missing"
_HONOURED: dict[type[Model], str] = {
    PipelineFile: "tasks description schedule timezone period suspend_after dialect params",
    Task: "wait load sql profile check report description after warehouse timeout retries when always reads writes",
    Wait: f"{_FILES} sql count interval",
    Load: f"{_FILES} native table mode key columns purge delimiter header trim null_values column_order on_error "
    + " ".join(SNOWFLAKE_READING_KEYS),
    Profile: "table columns where into samples",
    Check: "rules table where severity samples",
    Rule: "not_null unique row_count range accepted_values pattern references freshness sql "
    "name severity allow samples",
    Report: "native query stage path name if_empty csv send",
    CsvOptions: "delimiter escape_formulas",
}
# These values say what the graph does anyway.
_AGREEING: dict[str, tuple[object, ...]] = {
    "catchup": ("latest",), "on_change": ("fail", "append", "skip"),
    "bom": (False,), "fresh": (False,), "repeatable": (True,), "settle": (0,),
    "duplicates": ("load",), "allow_empty": (True,), **{key: (own,) for key, own in AGREEING_LOAD_KEYS.items()},
}  # fmt: skip


def refusals(pipeline: Pipeline, environment: Environment) -> _Found:
    yield from _keys(pipeline.spec, ())
    yield from _finalizer_problems(pipeline)
    if sum(not parents for parents in pipeline.graph.parents.values()) > _MOST_LINKS:
        yield ("tasks",), f'at most {_MOST_LINKS} tasks can come first in a task graph; give the others an "after"'
    for name, task in pipeline.tasks.items():
        yield from _keys(task, ("tasks", name))
        for path, message in _combinations(pipeline, name, environment):
            yield ("tasks", name, *path), message


def finalizer_of(pipeline: Pipeline) -> list[str]:
    """The task with `always` and those after it, in their order."""
    always = [name for name, task in pipeline.tasks.items() if task.always]
    members = {*always, *pipeline.graph.descendants(*always)}
    return [name for name in pipeline.graph.order() if name in members]


def _finalizer_problems(pipeline: Pipeline) -> _Found:
    if not (last := finalizer_of(pipeline)):
        return
    graph, tasks = pipeline.graph, pipeline.tasks
    is_a_row = all(graph.parents[later] == [name] and not tasks[later].always for name, later in pairwise(last))
    if not is_a_row or len(graph.ancestors(last[0])) + len(last) < len(tasks):
        problem = '"always" becomes FINALIZE, of which a graph has one'
        yield ("tasks", last[0], "always"), f"{problem}; put it after all other tasks, or before a single row of them"


def _honoured(value: object) -> str:
    """A model that a plug-in has added a key to is a subclass."""
    return next((keys for model, keys in _HONOURED.items() if isinstance(value, model)), "")


def _keys(model: Model, path: KeyPath) -> _Found:
    honoured = _honoured(model).split() + (["for_each"] if isinstance(model, Task) and model.report else [])
    for field in fields(model):
        name, value = field.name, getattr(model, field.name)
        usual = field.default if field.default_factory is NODEFAULT else field.default_factory()
        if name not in honoured and value != usual and value not in _AGREEING.get(name, ()):
            problem = f'Snowflake\'s tasks cannot honour "{name}"'
            yield (*path, name), f"{problem}; remove it, or let milkrun run the pipeline"
        elif _honoured(value):
            yield from _keys(value, (*path, name))
        elif name == "rules":
            yield from (found for at, rule in enumerate(value) for found in _keys(rule, (*path, name, at)))


def _combinations(pipeline: Pipeline, name: str, environment: Environment) -> _Found:
    task, graph, first = pipeline.tasks[name], pipeline.graph, next(iter(pipeline.tasks.values()))
    if (task.warehouse or "default") != (first.warehouse or "default"):
        yield ("warehouse",), 'a task graph lives in one "warehouse"; give all tasks the same'
    if task.changed_table:
        yield ("when",), 'Snowflake\'s tasks cannot honour "changed"; write the condition in SQL'
    elif isinstance(task.when, When):
        yield ("when",), 'a task graph asks only its own warehouse; write the condition straight after "when"'
    if (task.timeout or 0) > LONGEST_TIMEOUT:
        yield ("timeout",), 'a Snowflake task has a "timeout" of at most 7 days; shorten it'
    if max(len(graph.parents[name]), len(graph.children[name])) > _MOST_LINKS:
        yield (), f"a Snowflake task has at most {_MOST_LINKS} parents and as many children; put a task between them"
    if task.retries > _MOST_RETRIES or task.retries != first.retries:
        yield ("retries",), f'a task graph has one number of "retries", up to {_MOST_RETRIES}; give all tasks the same'
    if task.load and task.load.mode == "history":
        yield ("load", "mode"), "Snowflake's tasks cannot honour the mode history; let milkrun run the pipeline"
    if task.load:
        yield from ((("load", *path), message) for path, message in reading_problems(task.load))
    if report := task.report:
        by_ses = (
            not send.stage and isinstance(environment.channels[send.channel], SesSettings) for send in report.send
        )
        if report.send and (report.native or not all(by_ses)):
            yield ("report", "send"), 'only the Lambda handler can honour "send": use an "ses" channel, and no "native"'
        for at in (at for at, send in enumerate(report.send) if send.attachments):
            problem = 'the Lambda handler cannot honour "attachments"; remove them, or let milkrun run the pipeline'
            yield ("report", "send", at, "attachments"), problem
        if report.if_empty == "skip" and graph.children[name]:
            yield ("report", "if_empty"), '"if_empty: skip" cannot skip the tasks that follow; give them a "when"'
        if report.query and is_ordered(report.query, environment, pipeline.spec.dialect or "snowflake"):
            yield ("report", "query"), "an unloaded report does not keep the order of its rows; remove ORDER BY"
