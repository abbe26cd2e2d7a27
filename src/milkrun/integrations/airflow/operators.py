"""The Airflow tasks. What runs a pipeline is imported only when one of them is executed."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from milkrun.core.errors import MilkrunError
from milkrun.core.observer import Observer
from milkrun.core.run import ENDED_WELL
from milkrun.core.stop import Stop

if TYPE_CHECKING:
    from milkrun.integrations.airflow.steps import Steps

# No task of a pipeline can have a dot in its name.
START, FINISH = "milkrun.start", "milkrun.finish"


class PipelineRef(NamedTuple):
    root: Path
    env: str
    pipeline: str


class MilkrunOperator(BaseOperator):
    """One step of a run: its start, its finish, or the task of the same name."""

    def __init__(self, *, source: PipelineRef, refusal: str = "", **keys: Any) -> None:
        # milkrun retries by itself: only transient errors, and only the rows of for_each that met one.
        super().__init__(retries=0, do_xcom_push=False, **keys)
        self._source = source
        self._refusal = refusal
        self._stop: Stop | None = None

    def execute(self, context: Any) -> None:
        from milkrun.api.project import Project
        from milkrun.integrations.airflow.steps import Steps
        from milkrun.integrations.airflow.trigger import trigger_of
        from milkrun.resources import Resources

        if self._refusal:
            self._tell_of_refusal()
            raise AirflowFailException(self._refusal)
        try:
            project = Project(self._source.root, self._source.env)
            self._stop = project.stop
            pipeline = project.pipeline(self._source.pipeline)
            trigger = trigger_of(context["dag_run"], pipeline)
            with Resources(project.environment()) as resources:
                self._take(Steps(resources, pipeline, trigger, _AirflowLog(self.log), project.stop))
        except MilkrunError as error:
            raise AirflowFailException(str(error)) from None

    def on_kill(self) -> None:
        if self._stop:
            self._stop.request("stopped by Airflow")

    def _tell_of_refusal(self) -> None:
        from milkrun.api.project import Project
        from milkrun.resources import Resources
        from milkrun.runner.notifier import Notifier

        root, env, pipeline = self._source
        with suppress(MilkrunError), Resources(Project(root, env).environment()) as resources:
            Notifier(resources, pipeline, resources.environment.owner, Stop()).of_broken_file(self._refusal)

    def _take(self, steps: Steps) -> None:
        if self.task_id == START:
            run = steps.start()
            self.log.info("the run %s covers %s", run.id, str(run.period))
        elif self.task_id == FINISH:
            result = steps.finish()
            if not result.succeeded:
                tasks = [task for task in result.tasks.values() if task.status not in ENDED_WELL]
                lines = [f"{task.task} {task.status}: {task.error or task.headline}" for task in tasks]
                raise MilkrunError("\n".join([f"the run {result.run_id}: {result.error or result.status}", *lines]))
        else:
            record = steps.carry_out(self.task_id)
            for warning in record.warnings:
                self.log.warning("%s", warning)
            # A trigger has no such parameters, since clearing a task would then send or load once more.
            if flag := re.search(r"--(resend|reload)\b", " ".join([record.error or "", *record.warnings])):
                self.log.warning("%s is given outside Airflow, to: %s", flag[0], steps.run().command_line("run"))
            if record.status == "skipped":
                raise AirflowSkipException(record.headline)
            if record.status != "succeeded":
                raise MilkrunError(f"{record.task} {record.status}: {record.error or record.headline}")


class _AirflowLog(Observer):
    def __init__(self, log: Any) -> None:
        self._log = log

    def task_changed(self, task: str, status: str, text: str) -> None:
        self.note(task, f"{status} {text}")

    def progress(self, task: str, text: str) -> None:
        self.note(task, text)

    def note(self, task: str, text: str) -> None:
        self._log.info("%s: %s", task or "milkrun", text)

    def run_recorded(self, status: str, text: str) -> None:
        self.note("", f"{status} {text}")
