"""Tells a pipeline's owner when something changes: it starts to fail, fails in a new way, or recovers."""

from datetime import datetime

from milkrun.config.pipelines import Pipeline
from milkrun.core import clock
from milkrun.core.run import Run
from milkrun.core.stop import Stop
from milkrun.core.text import count, some, text_of
from milkrun.resources import Resources
from milkrun.runner import identity
from milkrun.runner.controls import Steering
from milkrun.runner.digests import describe_undelivered_runs
from milkrun.runner.notifier import REMIND_AFTER, Notifier
from milkrun.runner.page_links import link_to
from milkrun.runner.result import RunResult
from milkrun.runner.status import waiting_in_words
from milkrun.state.alerts import FailureAlert
from milkrun.state.backfills import Backfill


class Alerts(Notifier):
    def __init__(self, resources: Resources, pipeline: Pipeline, stop: Stop) -> None:
        super().__init__(resources, pipeline.name, pipeline.owner, stop, pipeline.params)
        self._pipeline = pipeline
        self._spec = pipeline.spec

    def of_dead_runs(self) -> None:
        runs, environment = self._state.runs, self._resources.environment.name
        for dead in runs.take_due_alerts(self._name):
            # Its params may no longer suit the file, and do not matter here.
            run = identity.recorded_run(self._pipeline._replace(params={}), environment, dead)
            advice = f"To go on from where it stopped: {run.command_line('retry')}"
            parts = [f"The run {run.id} failed: {dead.error}.", advice]
            told = self.tell_of(run, f"failed for {run.id}", parts)
            if self._owner and not told:
                runs.owe_alert(dead.run_key)

    def if_late(self, scheduled_at: datetime, now: datetime) -> str | None:
        """For a run that has not ended. Returns what the owner was told, if it was news."""
        if not self._is_late(scheduled_at, now):
            return None
        at = text_of(scheduled_at.astimezone(self._pipeline.zone))
        text = f"The run of {at} has not ended within its deadline of {self._spec.deadline}."
        waiting = [each for each in self._state.waiting.all() if each.pipeline == self._name]
        text = " ".join([text, *(f"{waiting_in_words(each, self._pipeline.zone)}." for each in waiting)])
        link = link_to(self._resources.environment, self._name, waiting[0].run_id if waiting else None)
        return text if self.tell_once("late", "is late", "\n\n".join(filter(None, [text, link]))) else None

    def _is_late(self, scheduled_at: datetime, now: datetime) -> bool:
        return bool(self._spec.deadline and (now - scheduled_at).total_seconds() > self._spec.deadline)

    def after(self, run: Run, result: RunResult, *, of_recovery: bool) -> None:
        warnings = self._state.alerts.take_warnings(run.key)
        if not self._owner:
            return
        self.of_dead_runs()
        if warnings:
            self.tell(f"has warnings for {run.id}", "\n\n".join([_heading(run), *warnings]))
        if self._spec.deadline and not self._is_late(run.at, clock.now()):
            self.clear("late")
        if result.status == "failed":
            self._of_failure(run, result)
        elif result.went_well and of_recovery:
            self._of_recovery(run, result)

    def after_backfill(self, job: Backfill, latest: tuple[Run, RunResult] | None) -> None:
        """Its first failure had an alert of its own."""
        if job.progress.unsuccessful > 1:
            subject = f"has ended a backfill in which {job.progress.unsuccessful:,} runs did not succeed"
            self.tell_of(None, subject, [f"The {job}: {job.progress}."])
        elif latest and not job.progress.unsuccessful:
            self._of_recovery(*latest)

    def _of_failure(self, run: Run, result: RunResult) -> None:
        now, failed, told = clock.now(), _faults(result), self._state.alerts.failure(self._name)
        alert = told or FailureAlert([], now, min(run.at, now), separate_runs_only=True)
        if told and failed <= set(told.failed) and now - told.told_at <= REMIND_AFTER:
            self.outcomes.append("the owner was told of this failure already")
        elif self.tell_of(run, f"failed for {run.id}: {result.error}", _failure_text(run, result)):
            alert.failed, alert.told_at = sorted(failed), now
        elif not told:
            return
        alert.latest_run_at = max(alert.latest_run_at, min(run.at, now))
        alert.separate_runs_only &= bool(run.overrides)
        self._state.alerts.set_failure(self._name, alert)

    def _of_recovery(self, run: Run, result: RunResult) -> None:
        """An earlier date, other params, or a run that held its mail back says nothing about what failed."""
        told = self._state.alerts.failure(self._name)
        if (
            not told
            or run.at < told.latest_run_at.replace(microsecond=0)
            or (run.overrides and not told.separate_runs_only)
        ):
            return
        left = len(self._state.undelivered.of(self._name))
        subject = "has recovered" + (f", but {count(left, 'run is', 'runs are')} undelivered" if left else "")
        has_withheld = any(each.status == "withheld" and not each.awaits_approval for each in result.deliveries)
        waits = any(each.awaits_approval for each in result.deliveries)
        text = "This run has built its report, which is waiting for approval." if waits else "This run succeeded."
        if not has_withheld and self.tell_of(run, subject, [_heading(run), text]):
            self._state.alerts.set_failure(self._name, None)

    def tell_of(self, run: Run | None, subject: str, paragraphs: list[str]) -> bool:
        """With a link to the run. It names the other undelivered runs too, which then need no digest."""
        undelivered = self._state.undelivered.of(self._name)
        link = link_to(self._resources.environment, self._name, run and run.id)
        if others := [each for each in undelivered if not run or each.run_key != run.key]:
            rest = describe_undelivered_runs(self._resources, self._pipeline, others)
            paragraphs = [*paragraphs, *filter(None, [link]), f"These runs have not delivered their reports:\n\n{rest}"]
        elif link:
            paragraphs = [*paragraphs, link]
        if not self.tell(subject, "\n\n".join(paragraphs)):
            return False
        self._state.undelivered.mark_told(undelivered)
        return True

    def count_towards_suspension(self, result: RunResult) -> None:
        limit, records = self._spec.suspend_after, self._state.alerts
        if limit is None or not (result.status == "failed" or result.went_well):
            return
        failures = 0 if result.went_well else 1 + records.failures_in_a_row(self._name)
        records.set_failures_in_a_row(self._name, failures)
        reason = f"suspended after {count(failures, 'failure')} in a row"
        if failures >= limit and "" not in self._state.suspensions.of(self._name):
            Steering(self._state, self._resources.environment, "suspend_after").suspend(self._name, reason)
            self.outcomes.append(f"{self._name} is {reason}")
            self.tell(
                f"is {reason}", f"Its schedule starts no more runs. Once it is fixed: milkrun resume {self._name}"
            )


def _faults(result: RunResult) -> set[str]:
    rows = (f"{row.task}/{row.item}" for rows in result.rows.values() for row in rows if row.status == "failed")
    return {*rows, *(name for name, task in result.tasks.items() if task.status == "failed")} or {""}


def _heading(run: Run) -> str:
    return f"Pipeline: {run.pipeline}\nRun: {text_of(run.local_time)}\nPeriod: {run.period}"


def _failure_text(run: Run, result: RunResult) -> list[str]:
    tasks = result.tasks.values()
    failures = [f"{task.task} failed:\n{task.error}" for task in tasks if task.status == "failed"]
    parts = [_heading(run), *(failures or [str(result.error)])]
    if warnings := [
        f"{task.task}: {warning.splitlines()[0]}" for task in tasks for warning in task.warnings if warning
    ]:
        parts.append("\n".join(["Warnings, which may tell why:", some(warnings, 5)]))
    if held := [task.task for task in tasks if task.status == "held"]:
        parts.append(f"Held back: {some(held, 20)}")
    return [*parts, *result.next_steps]
