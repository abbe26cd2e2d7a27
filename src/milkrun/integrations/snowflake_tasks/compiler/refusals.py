"""What a task graph cannot honour. What it can is listed, so that a new key is refused until it is."""

from collections.abc import Iterator

from msgspec import NODEFAULT
from msgspec.structs import fields

from milkrun.config.environment import Environment
from milkrun.config.model.base import Model
from milkrun.config.model.channels import SesSettings
from milkrun.config.model.load import Load, Wait
from milkrun.config.model.pipeline import Changed, PipelineFile, Task
from milkrun.config.model.quality import Check, Profile, Rule
from milkrun.config.model.report import CsvOptions, Report
from milkrun.config.pipelines import Pipeline
from milkrun.config.validate.native import is_ordered
from milkrun.config.yaml import KeyPath

_Found = Iterator[tuple[KeyPath, str]]

LONGEST_TIMEOUT = 7 * 86400
_MOST_TASKS, _MOST_LINKS = 1000, 100
_FILES = "stage pattern ignore_case if_missing"
_HONOURED: dict[type[Model], str] = {
    PipelineFile: "tasks description schedule timezone period suspend_after dialect params",
    Task: "wait load sql profile check report description after warehouse timeout when always reads writes",
    Wait: f"{_FILES} sql count interval",
    Load: f"{_FILES} native table mode key columns purge delimiter header trim null_values",
    Profile: "table columns where into samples",
    Check: "rules table where severity samples",
    Rule: "not_null unique row_count range accepted_values pattern references freshness sql "
    "name severity allow samples",
    Report: "native query stage path name if_empty csv send",
    CsvOptions: "delimiter escape_formulas",
}
# These values say what the graph does anyway.
_AGREEING: dict[str, tuple[object, ...]] = {
    "catchup": ("latest",), "format": ("csv",), "new_columns": ("fail",), "on_change": ("fail", "append", "skip"),
    "bom": (False,), "fresh": (False,), "repeatable": (True,), "settle": (0,),
    "duplicates": ("load",), "allow_empty": (True,),
}  # fmt: skip


def refusals(pipeline: Pipeline, environment: Environment) -> _Found:
    yield from _keys(pipeline.spec, ())
    if len(pipeline.tasks) + sum(map(has_gate, pipeline.tasks.values())) >= _MOST_TASKS:
        counted = "with its root and one for each condition"
        yield ("tasks",), f"a task graph holds at most {_MOST_TASKS:,} tasks, {counted}; split the pipeline"
    if sum(not parents for parents in pipeline.graph.parents.values()) > _MOST_LINKS:
        yield ("tasks",), f'at most {_MOST_LINKS} tasks can come first in a task graph; give the others an "after"'
    for name, task in pipeline.tasks.items():
        yield from _keys(task, ("tasks", name))
        for path, message in _combinations(pipeline, name, environment):
            yield ("tasks", name, *path), message


def has_gate(task: Task) -> bool:
    """WHEN cannot hold a query, so a task before this one asks, and hands the answer on."""
    files = task.wait or task.load
    return isinstance(task.when, str) or bool(files and files.if_missing == "skip")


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
    if isinstance(task.when, Changed):
        yield ("when",), 'Snowflake\'s tasks cannot honour "changed"; write the condition in SQL'
    if (task.timeout or 0) > LONGEST_TIMEOUT:
        yield ("timeout",), 'a Snowflake task has a "timeout" of at most 7 days; shorten it'
    if max(len(graph.parents[name]), len(graph.children[name])) > _MOST_LINKS:
        yield (), f"a Snowflake task has at most {_MOST_LINKS} parents and as many children; put a task between them"
    files = task.wait or task.load
    if files and files.if_missing == "continue":
        yield ("load", "if_missing"), 'Snowflake\'s tasks cannot honour "if_missing: continue"; use "skip" or "fail"'
    if task.always and (task.when is False or has_gate(task) or len(graph.ancestors(name)) < len(pipeline.tasks) - 1):
        yield ("always",), '"always" becomes FINALIZE, which follows all other tasks and has no condition; move it last'
    if report := task.report:
        by_ses = (
            not send.stage and isinstance(environment.channels[send.channel], SesSettings) for send in report.send
        )
        if report.send and (report.native or not all(by_ses)):
            yield ("report", "send"), 'only the Lambda handler can honour "send": use an "ses" channel, and no "native"'
        if report.if_empty == "skip" and graph.children[name]:
            yield ("report", "if_empty"), '"if_empty: skip" cannot skip the tasks that follow; give them a "when"'
        if report.query and is_ordered(report.query, environment, pipeline.spec.dialect or "snowflake"):
            yield ("report", "query"), "an unloaded report does not keep the order of its rows; remove ORDER BY"
