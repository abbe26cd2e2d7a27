"""How a run stands, for callers and for --json."""

from datetime import date, datetime
from typing import Any

from msgspec import Struct, field
from msgspec.structs import asdict

from milkrun.core.run import ENDED_WELL, Run, RunStatus
from milkrun.core.table_ids import shown_table
from milkrun.core.text import plain
from milkrun.runner.plan import Action, Plan, Request
from milkrun.state.approvals import Approval
from milkrun.state.deliveries import Delivery
from milkrun.state.runs import TaskRecord


class RunResult(Struct, kw_only=True):
    pipeline: str
    run_id: str
    at: datetime
    period: dict[str, date]
    date: date
    # Of the tasks that were asked for.
    status: RunStatus
    # Of all the run's tasks, as `history` shows it.
    run_status: RunStatus
    error: str | None = None
    started_at: datetime
    seconds: float = 0.0
    tasks: dict[str, TaskRecord] = field(default_factory=dict)
    # The rows of each task with for_each.
    rows: dict[str, list[TaskRecord]] = field(default_factory=dict)
    deliveries: list[Delivery] = field(default_factory=list)
    # Its requests for approval.
    approvals: list[Approval] = field(default_factory=list)
    # For a run that has failed: how to go on, as sentences.
    next_steps: list[str] = field(default_factory=list)
    # What the owner was told, or why they could not be.
    alerts: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, run: Run, status: RunStatus, **rest: Any) -> "RunResult":
        period = {"start": run.period.start, "end": run.period.end, "last": run.period.last}
        return cls(
            pipeline=run.pipeline,
            run_id=run.id,
            at=run.local_time,
            date=run.date,
            period=period,
            status=status,
            run_status=status,
            **rest,
        )

    @property
    def succeeded(self) -> bool:
        return self.status == "succeeded"

    @property
    def only_awaits_approval(self) -> bool:
        """It is partial for no other reason than that tasks are held until a report is approved."""
        left = [task for task in self.tasks.values() if task.status not in ENDED_WELL]
        reasons = {task.headline for task in left if task.awaits_approval}
        return self.status == "partial" and all(task.status == "held" and task.headline in reasons for task in left)

    @property
    def went_well(self) -> bool:
        return self.succeeded or self.only_awaits_approval

    @property
    def bytes_billed(self) -> int | None:
        """Of the latest attempt at each task. None if none used a warehouse that bills by the byte."""
        bills = [task.bytes_billed for task in self.tasks.values() if task.bytes_billed is not None]
        return sum(bills) if bills else None

    def as_json(self) -> dict[str, Any]:
        json: dict[str, Any] = plain(asdict(self)) | {"bytes_billed": self.bytes_billed}
        for name, rows in json.pop("rows").items():
            json["tasks"][name]["rows"] = rows
        return json


class PlannedTask(Struct):
    action: Action
    reason: str
    reads: list[str]
    writes: list[str]
    # The checks that it would evaluate again, on the rows that it reads.
    checks: list[str]


class DryRun(Struct):
    """What a run or a retry would do."""

    pipeline: str
    run_id: str
    period: str
    sends: bool
    tasks: dict[str, PlannedTask]
    # Why it would not start at all.
    refusal: str | None

    @classmethod
    def of(cls, run: Run, request: Request, plan: Plan, refusal: str | None) -> "DryRun":
        tasks = {}
        for name, decision in plan.decisions.items():
            footprint = plan.footprints[name]
            reads, writes = (sorted(set(map(shown_table, each))) for each in (footprint.reads, footprint.all_writes))
            tasks[name] = PlannedTask(decision.action, decision.reason, reads, writes, list(decision.checks))
        return cls(run.pipeline, run.id, str(run.period), request.options.send, tasks, refusal)
