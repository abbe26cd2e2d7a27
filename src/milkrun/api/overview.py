"""What is in a project, and what has happened in it."""

from collections import defaultdict
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import Struct

from milkrun.api.arguments import Day, as_date
from milkrun.api.deliveries import DeliveryFinder
from milkrun.config.pipelines import all_pipelines, pipeline_files
from milkrun.core import clock
from milkrun.core.errors import ProjectError, UsageError, suggest
from milkrun.core.text import plain
from milkrun.core.variables import as_written
from milkrun.resources import Resources
from milkrun.runner.recovery import close_all_dead_runs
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
        self.search = DeliveryFinder(self._state)

    def pipelines(self) -> list[PipelineSummary]:
        summaries = []
        for name, found in all_pipelines(self._environment).items():
            summary = PipelineSummary(name, last_run=next(iter(self._state.runs.history(name, limit=1)), None))
            summary.suspended = tuple(sorted(self._state.suspensions.of(name)))
            if isinstance(found, ProjectError):
                summary.problems = tuple(map(str, found.problems))
            else:
                summary.schedule, summary.tasks = found.spec.schedule, len(found.tasks)
                if found.schedule and "" not in summary.suspended:
                    summary.next_run = found.schedule.next_after(clock.now()).astimezone(found.zone)
            summaries.append(summary)
        return summaries

    def history(self, pipeline: str | None = None, *, date: Day | None = None, limit: int = 20) -> list[RunRecord]:
        """The latest first."""
        records = self._state.runs.history(pipeline, on=as_date(date), limit=limit)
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
        return sorted(lines, key=lambda line: line.at)

    def deliveries(self, run: RunRecord) -> list[Delivery]:
        return self._state.deliveries.of_run(run.run_key)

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
