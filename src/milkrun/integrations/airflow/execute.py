"""What milkrun does for one Airflow task."""

import os
import re
from collections.abc import Callable
from contextlib import suppress

from milkrun.api.project import Project
from milkrun.config.pipelines import Pipeline
from milkrun.core.errors import MilkrunError
from milkrun.core.observer import Observer
from milkrun.core.redaction import redact
from milkrun.core.run import ENDED_WELL
from milkrun.core.stop import Stop
from milkrun.core.variables import read_variable
from milkrun.integrations.airflow.catch_up import CatchUp
from milkrun.integrations.airflow.protocol import FINISH, START, Step
from milkrun.integrations.airflow.steps import Steps
from milkrun.integrations.airflow.ticks import is_due
from milkrun.integrations.airflow.trigger import trigger_of
from milkrun.resources import Resources
from milkrun.runner.notifier import Notifier
from milkrun.state.deliveries import AWAITING_APPROVAL

_NOT_DUE = "the pipeline's schedule has no time on this day"


class Skipped(Exception):
    """The Airflow task is to be marked as skipped, for this reason."""


def execute(project: Project, step: Step, write: Callable[[str], None]) -> None:
    """Raises MilkrunError if the task has failed. `write` takes a line for the task's log."""
    for name, value in step.secrets.items():
        os.environ[name] = value
        read_variable(name)  # Hides it, also if only a command or a cloud's client reads it.
    if step.problem:
        with suppress(MilkrunError), Resources(project.environment()) as resources:
            Notifier(resources, step.pipeline, resources.environment.owner, Stop()).of_broken_file(step.problem)
        raise MilkrunError(step.problem)
    pipeline = project.pipeline(step.pipeline)
    with Resources(project.environment()) as resources:
        _Execution(resources, pipeline, step, _TaskLog(write), project.stop).take()


class _Execution:
    def __init__(self, resources: Resources, pipeline: Pipeline, step: Step, log: Observer, stop: Stop) -> None:
        self._resources = resources
        self._pipeline = pipeline
        self._step = step
        self._log = log
        self._stop = stop
        self._trigger = trigger_of(step.dag_run, pipeline)
        self._steps = Steps(resources, pipeline, self._trigger, log, stop)

    def take(self) -> None:
        if self._step.task_id == START:
            self._start_if_due()
        elif self._step.task_id == FINISH:
            self._finish()
        else:
            self._carry_out(self._step.task_id)

    def _start_if_due(self) -> None:
        schedule, trigger = self._pipeline.schedule, self._trigger
        if not (self._step.is_exported and schedule and trigger.is_tick) or self._steps.has_started():
            self._start()
        elif trigger.is_scheduled:
            catch_up = CatchUp(self._resources, self._pipeline, trigger.moment)
            if catch_up.has_work:
                catch_up.run_earlier_times(self._log, self._stop)
                self._start()
            catch_up.done()
            if not catch_up.has_work:
                raise Skipped(_NOT_DUE)
        elif is_due(schedule, trigger.moment):
            self._start()
        else:
            raise Skipped(_NOT_DUE)

    def _start(self) -> None:
        run = self._steps.start()
        self._log.note("", f"the run {run.id} covers {run.period}")

    def _finish(self) -> None:
        result = self._steps.finish()
        if not result.went_well:
            tasks = [task for task in result.tasks.values() if task.status not in ENDED_WELL]
            lines = [f"{task.task} {task.status}: {task.error or task.headline}" for task in tasks]
            raise MilkrunError("\n".join([f"the run {result.run_id}: {result.error or result.status}", *lines]))

    def _carry_out(self, name: str) -> None:
        if name not in self._pipeline.tasks:
            raise MilkrunError(f'{self._pipeline.name} no longer has a task "{name}"; clear the whole DAG run')
        record = self._steps.carry_out(name)
        for warning in record.warnings:
            self._log.note(name, f"warning: {warning}")
        # A trigger has no such parameters, since clearing a task would then send or load once more.
        if flag := re.search(r"--(resend|reload)\b", " ".join([record.error or "", *record.warnings])):
            self._log.note(name, f"{flag[0]} is given outside Airflow, to: {self._steps.run().command_line('run')}")
        # No worker waits for an approver: approving sends the report, and runs the tasks after it.
        if record.status == "skipped" or (record.status == "held" and AWAITING_APPROVAL in record.headline):
            raise Skipped(record.headline)
        if record.status != "succeeded":
            raise MilkrunError(f"{record.task} {record.status}: {record.error or record.headline}")


class _TaskLog(Observer):
    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write

    def task_changed(self, task: str, status: str, text: str) -> None:
        self.note(task, f"{status} {text}")

    def progress(self, task: str, text: str) -> None:
        self.note(task, text)

    def output(self, task: str, line: str) -> None:
        self.note(task, line)

    def run_recorded(self, status: str, text: str) -> None:
        self.note("", f"{status} {text}")

    def note(self, task: str, text: str) -> None:
        with suppress(OSError):  # The worker has died, and the run must still be recorded.
            self._write(redact(f"{task or 'milkrun'}: {text}"))
