"""Builds a pipeline's reports into preview/, with a state that is thrown away."""

import shutil
import tempfile
from pathlib import Path

from msgspec import field
from msgspec.structs import asdict, replace

from milkrun.config.environment import Environment
from milkrun.config.graph import Graph
from milkrun.config.model.stages import StageSettings
from milkrun.config.pipelines import Pipeline
from milkrun.core.errors import UsageError
from milkrun.core.observer import Observer
from milkrun.core.redaction import redact
from milkrun.core.run import Run
from milkrun.core.stop import Stop
from milkrun.core.text import some
from milkrun.resources import Resources
from milkrun.runner.plan import Request
from milkrun.runner.preview_mails import MessageWriter, PreviewedMessage
from milkrun.runner.result import RunResult
from milkrun.runner.run import Runner
from milkrun.state.sqlite import FileLocks, SqliteDatabase
from milkrun.state.store import State
from milkrun.tasks.context import RunOptions


class Preview(RunResult, kw_only=True):
    messages: list[PreviewedMessage] = field(default_factory=list)


def preview(environment: Environment, pipeline: Pipeline, run: Run, observer: Observer, stop: Stop) -> Preview:
    reports = {name: replace(task, when=None) for name, task in pipeline.tasks.items() if task.report}
    if not reports:
        raise UsageError(f"{pipeline.name} has no report to preview")
    has_other_tasks = len(reports) < len(pipeline.tasks)
    graph = Graph(dict.fromkeys(reports, ()))
    pipeline = pipeline._replace(spec=replace(pipeline.spec, tasks=reports), graph=graph, owner=None)
    folder = environment.data_folder / "preview" / pipeline.name
    shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix="milkrun-") as scratch:
        stages = {name: StageSettings(url=str(folder / name)) for name in environment.stages}
        state = State(SqliteDatabase(None), FileLocks(Path(scratch)), environment.name)
        stand_in = environment._replace(stages=stages, work_folder=Path(scratch), previewed_stages=environment.stages)
        with Resources(environment) as real, Resources(stand_in, state, real) as resources:
            runner = Runner(resources, pipeline, observer, stop)
            result = runner.execute(run, Request("all", RunOptions(send=False), "preview"))
            messages = [] if stop.reason else MessageWriter(resources, pipeline, run, stop, folder).write_all()
    advice = f"A preview runs only the reports. To build their tables: {run.command_line('run')} --no-send"
    result.next_steps = [redact(advice)] if has_other_tasks and result.status == "failed" else []
    for each in messages:
        if each.problem:
            result.tasks[each.task].warnings.append(f"the message to {some(each.addresses)} would fail: {each.problem}")
    return Preview(**asdict(result), messages=messages)
