"""What is in a project, and what has happened in it."""

from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import Struct

from milkrun.api.arguments import Day, Moment, as_date, as_time
from milkrun.api.deliveries import DeliveryFinder
from milkrun.config.pipelines import Pipeline, all_pipelines, find_pipeline, pipeline_files
from milkrun.core import clock
from milkrun.core.errors import ProjectError, UsageError, suggest
from milkrun.core.text import plain
from milkrun.core.variables import as_written
from milkrun.resources import Resources
from milkrun.runner.identity import in_utc
from milkrun.runner.recovery import close_all_dead_runs
from milkrun.runner.status import PipelineStatus, StatusNote, StatusReader, statuses_of
from milkrun.runner.unapproved import expire_overdue
from milkrun.state.actions import ActionRecord
from milkrun.state.approvals import Approval
from milkrun.state.deliveries import Delivery
from milkrun.state.logs import LogLine
from milkrun.state.reports import Build, ReportKey, StoredMessage, UpstreamTask, Version
from milkrun.state.runs import RunRecord, TaskRecord


class PipelineSummary(Struct):
    name: str
    schedule: str | None = None
    next_run: datetime | None = None
    tasks: int = 0
    last_run: RunRecord | None = None
    problems: tuple[str, ...] = ()
    # Its suspended tasks; the empty name stands for the pipeline.
    suspended: tuple[str, ...] = ()
    # All that apply, the most urgent first.
    statuses: tuple[str, ...] = ()
    needs_attention: bool = False
    # Why it has them.
    notes: tuple[StatusNote, ...] = ()


class StoredVersion(Struct):
    """One version of a report: its files and messages, what it was built from, and who has or awaits it."""

    report: ReportKey
    version: Version
    build: Build
    upstream: list[UpstreamTask]
    messages: list[StoredMessage]
    deliveries: list[Delivery]

    def as_json(self) -> dict[str, Any]:
        version, build = self.version, self.build
        return {
            "task": self.report.task,
            "item": self.report.item,
            "burst_key": version.burst_key,
            "version": version.number,
            "rows": version.rows,
            "files": plain(version.files),
            "messages": [
                {"channel": each.channel, "subject": each.subject, "text": each.text}
                | {kind: list(map(as_written, getattr(each, kind))) for kind in ("to", "cc", "bcc")}
                for each in self.messages
            ],
            "deliveries": plain(self.deliveries),
            "built_at": plain(build.built_at),
            "commit": build.commit,
            "queries": build.queries,
            "recipients_query": build.recipients_query,
            "upstream": plain(self.upstream),
        }


class Overview:
    def __init__(self, resources: Resources) -> None:
        self._environment = resources.environment
        self._state = resources.state
        self.zone = ZoneInfo(resources.environment.timezone)
        close_all_dead_runs(self._state)
        expire_overdue(resources, clock.now())
        self.search = DeliveryFinder(self._state)

    def pipelines(self) -> list[PipelineSummary]:
        statuses = statuses_of(self._state, self._environment, all_pipelines(self._environment), clock.now())
        return list(map(self._summary, statuses.values()))

    def _summary(self, status: PipelineStatus) -> PipelineSummary:
        summary = PipelineSummary(
            status.name,
            next_run=status.next_run,
            last_run=self.current_run(status.name),
            suspended=tuple(sorted(self._state.suspensions.of(status.name))),
            statuses=tuple(status.statuses),
            needs_attention=status.needs_attention,
            notes=tuple(status.notes),
        )
        if isinstance(status.found, Pipeline):
            summary.schedule, summary.tasks = status.found.spec.schedule, len(status.found.tasks)
        elif status.found:
            summary.problems = tuple(map(str, status.found.problems))
        return summary

    def notes(self, pipeline: str) -> list[StatusNote]:
        """How one pipeline stands."""
        found: Pipeline | ProjectError | None = None
        with suppress(UsageError):
            try:
                found = find_pipeline(self._environment, pipeline)
            except ProjectError as error:
                found = error
        return StatusReader(self._state, self._environment, clock.now()).of(pipeline, found).notes

    def current_run(self, pipeline: str) -> RunRecord | None:
        """The one that is running, or else the latest. One ahead of its time counts only if there is no other."""
        runs = self._state.runs
        running = (run for run in runs.running() if run.pipeline == pipeline)
        return next(running, None) or runs.latest(pipeline) or next(iter(runs.history(pipeline, limit=1)), None)

    def actions(self, pipeline: str | None = None, *, limit: int = 20) -> list[ActionRecord]:
        """Who pressed what, the latest first."""
        return self._state.actions.latest(pipeline, limit=limit)

    def history(
        self, pipeline: str | None = None, *, date: Day | None = None, at: Moment | None = None, limit: int = 20
    ) -> list[RunRecord]:
        """The latest first. A time with no offset is in the project's zone."""
        moment = as_time(at)
        records = self._state.runs.history(
            pipeline, on=as_date(date), at=moment and in_utc(moment, self.zone), limit=limit
        )
        if pipeline and not records and pipeline not in (known := pipeline_files(self._environment.root)):
            raise UsageError(f'no pipeline named "{pipeline}"; {suggest(pipeline, known)}')
        return records

    def tasks(self, run: RunRecord) -> list[TaskRecord]:
        return self._state.runs.tasks(run.run_key)

    def logs(self, run: RunRecord, task: str | None = None) -> list[LogLine]:
        """With the start and the end of each task's latest attempt."""
        lines = self._state.logs.of(run.run_key, task)
        for record in self.tasks(run):
            if task in (None, record.task) and record.started_at:
                lines.append(LogLine(record.task, record.started_at, "running"))
                if record.ended_at and not record.error:
                    lines.append(LogLine(record.task, record.ended_at, f"{record.status}: {record.headline}"))
        if not (task or lines) and run.error:  # A missed run has no tasks.
            lines.append(LogLine("", run.ended_at or run.started_at, f"{run.status}: {run.error}"))
        return sorted(lines, key=lambda line: line.at)

    def deliveries(self, run: RunRecord) -> list[Delivery]:
        return self._state.deliveries.of_run(run.run_key)

    def approvals(self, run: RunRecord) -> list[Approval]:
        """Its requests for approval; of each report, the oldest first."""
        return self._state.approvals.of_run(run.run_key)

    def approvals_behind(self, deliveries: list[Delivery]) -> list[Approval | None]:
        """For each delivery, the approval of its version, if it had one."""
        return self._state.approvals.behind(deliveries)

    def versions(self, run: RunRecord) -> list[StoredVersion]:
        """Of each report, the oldest first."""
        found: list[StoredVersion] = []
        for key in self._state.reports.of_run(run.run_key):
            stored, deliveries = self._state.reports.get(key), defaultdict(list)
            for each in self._state.deliveries.of_report(key):
                deliveries[each.burst_key, each.version].append(each)
            builds = {number: (build, self._state.reports.upstream(build)) for number, build in stored.builds.items()}
            found += (
                StoredVersion(key, each, *builds[each.build], stored.messages_of(each), deliveries[each.key])
                for _, each in sorted(stored.versions.items())
            )
        return found
