"""`Project`: the facade that the command and every other entrance use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from milkrun.api.arguments import Day, Moment, as_date, as_time
from milkrun.api.standalone import Workspace
from milkrun.api.templates import workbook_template_problems
from milkrun.config.environment import Environment, environment_from, read_environment
from milkrun.config.model.settings import Settings
from milkrun.config.pipelines import Findings, Pipeline, all_findings, find_pipeline
from milkrun.core.errors import Problem, UsageError
from milkrun.resources import Resources
from milkrun.runner import identity
from milkrun.runner.controls import local_person
from milkrun.runner.entrances import Entrances
from milkrun.runner.identity import overrides_of
from milkrun.runner.result import DryRun, RunResult
from milkrun.state.backfills import BackfillScope
from milkrun.state.data_folder import follow_data_folder, last_data_folder
from milkrun.state.store import last_used_state
from milkrun.tasks.context import RunOptions

if TYPE_CHECKING:
    from milkrun.api.approvals import Answering
    from milkrun.api.contract.examine import ContractReport
    from milkrun.api.controls import Controls
    from milkrun.api.doctor import Diagnosis
    from milkrun.api.overview import Overview
    from milkrun.runner.preview import Preview
    from milkrun.runner.send import SendResult
    from milkrun.state.approvals import Approval
    from milkrun.tasks.context import TaskResult


class Project(Workspace):
    """A folder with milkrun.yml and pipelines/, in one environment. Files are read anew by each call.

    A run that fails is returned, with its status. A wrong call or project raises UsageError.
    Call `stop.request(reason)` from another thread to cancel what is running, and every later call.
    """

    def pipeline(self, name: str) -> Pipeline:
        return find_pipeline(self.environment(), name)

    def validate(self) -> list[Problem]:
        return self.findings().problems

    def findings(self) -> Findings:
        """The problems that `validate` gives, and its notes."""
        return all_findings(self.root, self.env, lambda pipeline: workbook_template_problems(pipeline, self.root))

    def doctor(self) -> list[Diagnosis]:
        """Tries the state and each warehouse, stage and channel. It changes and sends nothing."""
        from milkrun.api.doctor import examine

        return examine(self.environment(), self.stop)

    def doctor_deep(self, warehouse: str | None = None, *, schema: str | None = None) -> ContractReport:
        """Tries every feature on each warehouse, or on one, in a new schema that it drops, or in an empty one."""
        from milkrun.api.contract.examine import examine_deeply

        return examine_deeply(self.environment(), warehouse, schema, self.observer, self.stop)

    def run(
        self,
        pipeline: str,
        *,
        date: Day | None = None,
        at: Moment | None = None,
        start: Day | None = None,
        end: Day | None = None,
        params: Mapping[str, Any] | None = None,
        tasks: Sequence[str] = (),
        send: bool = True,
        resend: Sequence[str] = (),
        reload: bool = False,
    ) -> RunResult:
        if resend and not send:
            raise UsageError("give --resend or --no-send, not both")
        with self._requests(pipeline, RunOptions(send, _names(resend), reload)) as requests:
            overrides = overrides_of(requests.pipeline, params or {}, as_date(start), as_date(end))
            return requests.run(as_date(date), as_time(at), overrides, _names(tasks))

    def retry(
        self,
        pipeline: str,
        *,
        date: Day | None = None,
        at: Moment | None = None,
        start: Day | None = None,
        end: Day | None = None,
        params: Mapping[str, Any] | None = None,
        send: bool | None = None,
        resend: Sequence[str] = (),
    ) -> RunResult | None:
        """Goes on from the failed tasks of the latest unfinished run. None when there is no such run."""
        with self._requests(pipeline, RunOptions(resend=_names(resend))) as requests:
            overrides = overrides_of(requests.pipeline, params or {}, as_date(start), as_date(end))
            return requests.retry(as_date(date), as_time(at), overrides, send)

    def send(
        self,
        pipeline: str,
        *,
        date: Day | None = None,
        at: Moment | None = None,
        start: Day | None = None,
        end: Day | None = None,
        params: Mapping[str, Any] | None = None,
        tasks: Sequence[str] = (),
        to: Sequence[str] = (),
        unknown: bool = False,
        changed: bool = False,
        everybody: bool = False,
        ask_again: bool = False,
    ) -> SendResult:
        """Sends the stored versions of a run's reports: by default, those that have not gone out. It runs no task."""
        from milkrun.runner import send

        environment = self.environment()
        found = find_pipeline(environment, pipeline)
        overrides = overrides_of(found, params or {}, as_date(start), as_date(end))
        selection = send.selection_of(
            _names(to), unknown=unknown, changed=changed, everybody=everybody, ask_again=ask_again
        )
        with Resources(environment) as resources:
            run = send.find_run(resources, found, as_date(date), as_time(at), overrides)
            return send.Sender(resources, found, self.observer, self.stop).send(run, selection, _names(tasks))

    def approve(
        self,
        pipeline: str,
        *,
        date: Day | None = None,
        at: Moment | None = None,
        start: Day | None = None,
        end: Day | None = None,
        params: Mapping[str, Any] | None = None,
        tasks: Sequence[str] = (),
        request: str | None = None,
    ) -> SendResult:
        """Approves the run's report that is waiting for it, in the name of this account, and sends what was built."""
        with self._answering(pipeline, date, at, start, end, params) as answering:
            return answering.approve(_names(tasks), request)

    def reject(
        self,
        pipeline: str,
        *,
        reason: str,
        date: Day | None = None,
        at: Moment | None = None,
        start: Day | None = None,
        end: Day | None = None,
        params: Mapping[str, Any] | None = None,
        tasks: Sequence[str] = (),
        request: str | None = None,
    ) -> list[Approval]:
        """Rejects it instead, and tells the owner. Returns the requests that were rejected."""
        with self._answering(pipeline, date, at, start, end, params) as answering:
            return answering.reject(_names(tasks), request, reason)

    def plan(
        self,
        pipeline: str,
        *,
        retry: bool = False,
        date: Day | None = None,
        at: Moment | None = None,
        start: Day | None = None,
        end: Day | None = None,
        params: Mapping[str, Any] | None = None,
        tasks: Sequence[str] = (),
        send: bool | None = None,
    ) -> DryRun | None:
        """What `run` would do with each task, or with `retry` what that would. None when there is nothing to retry."""
        with self._requests(pipeline, RunOptions(send=send is not False)) as requests:
            which = (
                as_date(date),
                as_time(at),
                overrides_of(requests.pipeline, params or {}, as_date(start), as_date(end)),
            )
            return requests.plan_retry(*which, send) if retry else requests.plan_run(*which, _names(tasks))

    def backfill(
        self,
        pipeline: str,
        first: Day | None = None,
        last: Day | None = None,
        *,
        everything: bool = False,
        send: bool = False,
        undelivered: bool = False,
    ) -> list[RunResult]:
        """Oldest first. A failed run does not stop the later ones. `undelivered` takes only those runs, and sends."""
        if everything and undelivered:
            raise UsageError("give --all or --undelivered, not both")
        scope: BackfillScope = "undelivered" if undelivered else "all" if everything else "unfinished"
        with self._requests(pipeline, RunOptions(send or undelivered)) as requests:
            return requests.backfill(as_date(first), as_date(last), scope)

    def preview(
        self,
        pipeline: str,
        *,
        date: Day | None = None,
        at: Moment | None = None,
        start: Day | None = None,
        end: Day | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> Preview:
        """Builds the reports and their messages into preview/. It records and sends nothing."""
        from milkrun.runner.preview import preview

        found = self.pipeline(pipeline)
        overrides = overrides_of(found, params or {}, as_date(start), as_date(end))
        run = identity.run_at(found, self.env, identity.scheduled_time(found, as_date(date), as_time(at)), overrides)
        environment = self.environment()
        follow_data_folder(environment)  # Writing the preview would create one that is not mounted.
        return preview(environment, found, run, self.observer, self.stop)

    def sql(self, sql: str, *, warehouse: str | None = None) -> list[dict[str, Any]]:
        """Runs the statements, and returns the rows of the last one."""
        from milkrun.api.queries import run_statements

        return run_statements(self, sql, warehouse).dicts()

    def load(self, files: Any, table: str, **keys: Any) -> TaskResult:
        from milkrun.api.load import load

        return load(self, files, table, **keys)

    def profile(self, target: Any, **keys: Any) -> list[dict[str, Any]]:
        from milkrun.api.profile import profile

        return profile(target, project=self, **keys)

    @contextmanager
    def overview(self) -> Iterator[Overview]:
        """What is in the project and what has happened: pipelines, runs, deliveries."""
        from milkrun.api.overview import Overview

        with Resources(self.environment()) as resources:
            yield Overview(resources)

    @contextmanager
    def controls(self) -> Iterator[Controls]:
        """Cancels, suspends, resumes and dismisses. These work also while the project's files are broken."""
        from milkrun.api.controls import Controls

        with Resources(self._environment_to_steer()) as resources:
            yield Controls(resources, local_person())

    def readable_environment(self) -> Environment:
        """As much of it as a broken milkrun.yml gives; failing that, only the data folder that was used last."""
        readable = None
        with suppress(UsageError):
            readable = read_environment(self.root, self.env)[0]
        if readable:
            return readable
        last = Settings(data_folder=str(last_data_folder(self.root, self.env)))
        return environment_from(last, self.root, self.env)

    def _environment_to_steer(self) -> Environment:
        """With a broken milkrun.yml, one that has only the state which this folder used last."""
        try:
            return self.environment()
        except UsageError:
            bare = self.readable_environment()
            # A URL with a password in it is noted nowhere.
            if (state := last_used_state(bare.work_folder)) is None and not (state := bare.state):
                raise
            return bare._replace(state=state)

    @contextmanager
    def _answering(
        self,
        name: str,
        date: Day | None,
        at: Moment | None,
        start: Day | None,
        end: Day | None,
        params: Mapping[str, Any] | None,
    ) -> Iterator[Answering]:
        from milkrun.api.approvals import Answering
        from milkrun.runner.send import find_run

        environment = self.environment()
        pipeline = find_pipeline(environment, name)
        overrides = overrides_of(pipeline, params or {}, as_date(start), as_date(end))
        with Resources(environment) as resources:
            run = find_run(resources, pipeline, as_date(date), as_time(at), overrides)
            yield Answering(resources, pipeline, run, self.observer, self.stop)

    @contextmanager
    def _requests(self, name: str, options: RunOptions) -> Iterator[Entrances]:
        environment = self.environment()
        pipeline = find_pipeline(environment, name)
        with Resources(environment) as resources:
            yield Entrances(resources, pipeline, options, self.observer, self.stop)


def _names(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
