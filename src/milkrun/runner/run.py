"""The life of a run: its turn, its plan, its start, its tasks, and the record of how it ended."""

import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial

from milkrun.config.pipelines import Pipeline
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.core.observer import Observer
from milkrun.core.paths import is_writable
from milkrun.core.redaction import redact
from milkrun.core.run import ENDED_WELL, Run, RunStatus
from milkrun.core.stop import Stop
from milkrun.core.text import count, some
from milkrun.delivery.answers import fail_for_refusals
from milkrun.resources import Resources
from milkrun.runner.alerts import Alerts
from milkrun.runner.conditions import advance_changes
from milkrun.runner.digests import Digests
from milkrun.runner.executor import Executor
from milkrun.runner.fixes import fixes_for
from milkrun.runner.footprints import footprints_of
from milkrun.runner.history import history_of
from milkrun.runner.overwrites import changed_too_late, overwritten
from milkrun.runner.plan import Plan, Request, make_plan
from milkrun.runner.recovery import close_dead_runs
from milkrun.runner.result import RunResult
from milkrun.runner.slots import Slot
from milkrun.runner.task_log import TaskLog
from milkrun.runner.unapproved import tell_of_unapproved
from milkrun.runner.undelivered import track_delivery
from milkrun.runner.watch import ControlWatch
from milkrun.state.reports import ReportKey
from milkrun.state.runs import TaskRecord
from milkrun.tasks.context import TaskContext
from milkrun.tasks.footprint import Footprint

ENDED_DURING_HAND_OVER = "the task ended during the hand-over"
_SECONDS_BETWEEN_LOOKS = 0.3


class Runner:
    def __init__(
        self,
        resources: Resources,
        pipeline: Pipeline,
        observer: Observer,
        stop: Stop,
        slot: Slot | None = None,
        watch: ControlWatch | None = None,
    ) -> None:
        """Only the scheduler gives a `slot`."""
        self._resources = resources
        self._state = resources.state
        self._pipeline = pipeline
        self._observer = observer
        self._stop = stop
        self._slot = slot or Slot()
        # The scheduler writes one digest for all pipelines.
        self._writes_digests = slot is None
        self.watch = watch or ControlWatch(self._state, pipeline.name, stop)
        self._last_look = 0.0
        self._scratch = resources.environment.work_folder / "scratch" / pipeline.name

    @contextmanager
    def turn(self, scheduled_at: datetime) -> Iterator[None]:
        """Inside the block no other run of the pipeline executes, in any process."""
        name = self._pipeline.name

        def say_waiting() -> None:
            self._resources.release_idle()
            self._slot.give_up()
            self._state.claim(name, _inherited_claims()).give_up_inherited()
            self._observer.note("", f"waiting for another run of {name} to end")

        with self._state.queue.take(name, scheduled_at, self._stop, say_waiting, self.watch.check_for_cancel):
            close_dead_runs(self._state, name)
            for outcome in tell_of_unapproved(self._resources, self._stop, clock.now()):
                self._observer.note("", outcome)
            shutil.rmtree(self._scratch, ignore_errors=True)
            yield

    def footprints(self, run: Run) -> dict[str, Footprint]:
        return footprints_of(self._resources, self._pipeline, run, self._stop)

    def plan(self, run: Run, request: Request) -> Plan:
        """It changes nothing."""
        footprints = self.footprints(run)
        history = history_of(self._state, run, footprints, is_partial=request.extent != "all")
        return make_plan(self._pipeline, footprints, history, request)

    def refusal(self, run: Run, plan: Plan) -> str | None:
        too_late = changed_too_late(self._pipeline, plan.footprints, plan.graph.parents)
        return too_late or next((self._with_way_out(run, why) for why in plan.refusals.values()), None)

    def execute(
        self, run: Run, request: Request, afterwards: Callable[[dict[str, TaskRecord]], None] = lambda _: None
    ) -> RunResult:
        """A whole attempt. Call inside `turn`. `afterwards` gets the tasks' records before the outcome is decided."""
        started, plan = clock.now(), self.plan(run, request)
        if refusal := self.refusal(run, plan):
            raise MilkrunError(refusal)
        with self._state.transaction():
            self.begin(run, request, plan)
            # From its start, so that it is on the list also if its process dies.
            track_delivery(self._state, self._pipeline, run.key, is_due=request.sends_everything)
        chosen = [name for name in plan.decisions if name in plan.graph.parents]
        self._observer.run_started(run, chosen)
        ended = self.carry_out(run, request, plan)
        afterwards(ended)
        result = self.conclude(run, request, ended, started)
        if request.extent == "named":
            result.tasks = {name: result.tasks[name] for name in chosen}
            result.rows = {name: rows for name, rows in result.rows.items() if name in chosen}
            result.status, result.error = outcome_of_tasks(result.tasks.values())
        result.seconds = round((clock.now() - started).total_seconds(), 3)
        return result

    def begin(self, run: Run, request: Request, plan: Plan) -> None:
        """Starts a new attempt at the run."""
        with self._state.transaction():
            advance_changes(self._state, self._pipeline)
            runs = self._state.runs
            for record in () if runs.tasks(run.key) else runs.pruned_tasks(run.key, plan.decisions):
                runs.save_task(run.key, record)
            is_whole = request.extent != "named"
            runs.start(
                run, request.started_by, self._pipeline.definition, sends=request.options.send, is_whole=is_whole
            )
            self.reset(run, plan)

    def reset(self, run: Run, plan: Plan) -> None:
        """Marks the plan's tasks as pending."""
        runs = self._state.runs
        runs.set_tasks(run.key, list(plan.decisions), plan.graph.parents)
        for name in plan.graph.parents:
            if self._pipeline.tasks[name].for_each is not None and not plan.decisions[name].resumes_rows:
                runs.forget_items(run.key, name, [row.item for row in runs.items(run.key, name)])

    def carry_out(self, run: Run, request: Request, plan: Plan) -> dict[str, TaskRecord]:
        """Returns when the plan's tasks have ended."""
        state, pipeline, observer = self._state, self._pipeline, TaskLog(self._state.logs, run, self._observer)
        inherited = _inherited_claims()
        claim = state.claim(f"{run.pipeline} {run.id}", inherited)

        def context_of(name: str) -> TaskContext:
            return TaskContext(
                resources=self._resources,
                run=run,
                name=name,
                task=pipeline.tasks[name],
                pipeline=pipeline,
                footprint=plan.footprints[name],
                dialect=pipeline.spec.dialect,
                options=request.options,
                observer=observer,
                stop=self._stop,
                claims=" ".join([*inherited, claim.ticket]),
                scratch_root=self._scratch if is_writable(self._scratch) else None,
                check_controls=partial(self.watch.check, name, is_named=request.extent == "named"),
            )

        def overwritten_meanwhile(remaining: Collection[str]) -> dict[str, str]:
            if not pipeline.graph.ancestors(*remaining).difference(remaining):
                return {}
            history = history_of(state, run, plan.footprints, is_partial=False)
            found = overwritten(pipeline, plan.footprints, history, remaining)
            return {name: self._with_way_out(run, why) for name, why in found.items()}

        executor = Executor(plan, context_of, self._slot, claim, overwritten_meanwhile)
        try:
            executor.finish(self._resources.release_idle, self._look_around)
        except BaseException:
            self._stop.request("interrupted")
            raise
        finally:
            self._observer.run_ended()
        self._resources.release_idle()
        return executor.records

    def conclude(
        self, run: Run, request: Request, ended: dict[str, TaskRecord], started: datetime, way_on: str = ""
    ) -> RunResult:
        """Records the run's status, and tells its owner."""
        state = self._state
        status, error, tasks = self.record_outcome(run, ended, is_due=request.sends_everything)
        deliveries = state.deliveries.of_run(run.key)
        result = RunResult.of(run, status, error=error, started_at=started, tasks=tasks, deliveries=deliveries)
        result.approvals = state.approvals.of_run(run.key)
        for name in tasks:
            if self._pipeline.tasks[name].for_each is not None:
                result.rows[name] = state.runs.items(run.key, name)
        if status == "failed":
            result.next_steps = [f"Once it is fixed: {way_on}"] if way_on else self._next_steps(run)
        elif any(each.status == "waiting" for each in result.approvals):
            result.next_steps = [redact(f"It goes out once it is approved, as by: {run.command_line('approve')}")]
        alerts = Alerts(self._resources, self._pipeline, self._stop)
        alerts.after(run, result, of_recovery=request.tells_of_recovery)
        if request.counts_towards_suspension:
            alerts.count_towards_suspension(result)
        result.alerts = alerts.outcomes + self._write_digest()
        self._observer.run_recorded(status, "; ".join(filter(None, [error, *result.alerts])))
        return result

    def record_outcome(
        self, run: Run, ended: dict[str, TaskRecord] | None = None, *, is_due: bool = False
    ) -> tuple[RunStatus, str | None, dict[str, TaskRecord]]:
        """Works out the run's status from its tasks and deliveries. `ended` counts even if the state missed it."""
        state = self._state
        state.deliveries.abandon(run.key, ENDED_DURING_HAND_OVER)
        tasks = {record.task: record for record in state.runs.tasks(run.key)} | (ended or {})
        status, error = outcome_of_tasks(tasks.values())
        # A skipped report must not hide that an earlier attempt at this run left somebody without it.
        if status == "succeeded" and (unsent := self._unsent(run)):
            status, error = (
                "failed",
                (
                    f"{count(len(unsent), 'delivery', 'deliveries')} of a report that was skipped this time never "
                    f"went through ({some(unsent)})"
                ),
            )
        error = self._stop.reason if status == "cancelled" else error
        with state.transaction():
            state.runs.finish(run.key, status, error)
            if fail_for_refusals(state, run.key, run.zone) and (record := state.runs.get(run.key)):
                status, error = record.status, record.error
                tasks |= {each.task: each for each in state.runs.tasks(run.key) if each.status == "failed"}
            track_delivery(state, self._pipeline, run.key, is_due=is_due)
        return status, error, tasks

    def _with_way_out(self, run: Run, refusal: str) -> str:
        whole = run.command_line("run")
        return redact(f"{refusal}. To run every task for that date, on the files and tables as they are now: {whole}")

    def _next_steps(self, run: Run) -> list[str]:
        record = self._state.runs.get(run.key)
        assert record
        return [
            f"{fix.when}: {fix.command_line(run, record)}" for fix in fixes_for(self._state, self._pipeline, record)
        ]

    def _look_around(self) -> None:
        if time.monotonic() - self._last_look > _SECONDS_BETWEEN_LOOKS:
            self._last_look = time.monotonic()
            self.watch.look_for_cancel()
            for outcome in self._write_digest(of_locks_only=True):
                self._observer.note("", outcome)

    def _write_digest(self, *, of_locks_only: bool = False) -> list[str]:
        if not (self._writes_digests and self._pipeline.owner):
            return []
        digests = Digests(self._resources, {self._pipeline.name: self._pipeline}, self._stop, has_turn=True)
        return digests.of_locks(clock.now()) if of_locks_only else digests.of_undelivered(clock.now())

    def _unsent(self, run: Run) -> list[str]:
        """A task or a for_each row that has been removed has nothing to send any more."""
        state, unsent = self._state, []
        for each in state.deliveries.of_run(run.key):
            if each.status in ("pending", "failed", "unknown"):
                items = ["", *(row.item for row in state.runs.items(run.key, each.task))]
                if each.task in self._pipeline.tasks and each.item in items:
                    unsent.append(each.address)
                elif each.status != "unknown":
                    state.deliveries.withdraw(ReportKey(run.key, each.task, each.item), [each.recipient])
        return unsent


def _inherited_claims() -> list[str]:
    """Those of the runs whose command has started this process."""
    return os.environ.get("MILKRUN_CLAIMS", "").split()


def outcome_of_tasks(tasks: Collection[TaskRecord]) -> tuple[RunStatus, str | None]:
    statuses = {task.status for task in tasks}
    if "failed" in statuses:
        return "failed", some([task.task for task in tasks if task.status == "failed"]) + " failed"
    if "cancelled" in statuses:
        return "cancelled", None
    return "succeeded" if statuses <= ENDED_WELL else "partial", None
