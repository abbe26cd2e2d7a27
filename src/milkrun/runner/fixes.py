"""How to go on with a run that has not done its job. The terminal shows these as commands, and the page as buttons."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from milkrun.config.pipelines import Pipeline
from milkrun.core.redaction import redact
from milkrun.core.run import Run
from milkrun.runner.undelivered import sending_reports
from milkrun.state.approvals import REQUEST_FAILED, Approval
from milkrun.state.deliveries import NOT_APPROVED
from milkrun.state.runs import RunRecord, TaskRecord
from milkrun.state.store import State

FixKind = Literal["retry", "run", "reload", "build", "send", "resend unknown", "ask again"]


class Fix(NamedTuple):
    # When it suits, as the start of a sentence.
    when: str
    kind: FixKind

    def command_line(self, run: Run, record: RunRecord) -> str:
        withheld = "" if should_send(record) else " --no-send"
        command, options = {
            "retry": ("retry", " --send" if should_send(record) and not record.sends else ""),
            "run": ("run", withheld),
            "reload": ("run", f" --reload{withheld}"),
            "build": ("run", " --no-send"),
            "send": ("send", ""),
            "ask again": ("send", " --ask-again"),
            "resend unknown": ("retry", " --resend unknown"),
        }[self.kind]
        return redact(run.command_line(command) + options)


def should_send(record: RunRecord) -> bool:
    """Advice never turns a run that was only to build into one that mails."""
    return record.sends or record.is_undelivered


def fixes_for(state: State, pipeline: Pipeline, record: RunRecord) -> list[Fix]:
    """The likeliest first."""
    latest = {each.report: each for each in state.approvals.of_run(record.run_key)}.values()
    if record.status in ("failed", "partial", "succeeded") and (fixes := _about_approval(state, record, latest)):
        return fixes
    match record.status:
        case "failed":
            return _after_failure(state, pipeline, record.run_key)
        case "missed":
            return [Fix("To catch up", "retry")]
        case "cancelled":
            return [Fix("To go on from where it stopped", "retry")]
        case "partial":
            return [Fix("To run the tasks that are left, once none is suspended", "retry")]
        case "succeeded" if state.undelivered.unsent_deliveries(record.run_key):
            return [Fix("To send what was built", "send")]
    return []


def other_fixes(pipeline: Pipeline, record: RunRecord, suggested: Collection[Fix]) -> list[Fix]:
    """What else can be done with a run that has ended."""
    possible = {
        Fix("If its cause has gone", "retry"): record.status != "succeeded",
        Fix("If a late file has come, or SQL was fixed", "run"): True,
        Fix("If a file was corrected after it was loaded", "reload"): bool(pipeline.tasks_of_kind("load")),
        Fix("To look at the reports first", "build"): should_send(record) and bool(sending_reports(pipeline)),
    }
    return [fix for fix, applies in possible.items() if applies and all(fix.kind != each.kind for each in suggested)]


def _about_approval(state: State, record: RunRecord, latest: Collection[Approval]) -> list[Fix]:
    """Nothing if the run has any other trouble."""
    if not (asking := [each for each in latest if each.status in ("waiting", "rejected", "expired")]):
        return []
    tasks = state.runs.tasks(record.run_key)
    errors = (each.error or "" for each in tasks if each.status == "failed")
    if any(NOT_APPROVED not in error and REQUEST_FAILED not in error for error in errors):
        return []
    again = Fix("To ask about the same report again", "ask again")
    if any(each.status != "waiting" for each in asking):
        has_unsent = state.undelivered.unsent_deliveries(record.run_key)
        return [Fix("If you fix the data or the report", "run"), again] if has_unsent else []
    approvers = [approver for each in asking for approver in each.approvers]
    if any(each.status in ("pending", "failed") for each in approvers):
        return []
    return [Fix("If the request for approval has not arrived", "ask again")]


def _after_failure(state: State, pipeline: Pipeline, run_key: str) -> list[Fix]:
    """What makes a check fail often lies in a task that succeeded, which a retry would not repeat."""
    failed = {each.task: each for each in state.runs.tasks(run_key) if each.status == "failed"}
    records = [*failed.values(), *(row for name in failed for row in state.runs.items(run_key, name))]
    if _any_needs(records, "reload"):
        return [Fix("To load the rows again, as they are now", "reload"), Fix("If you fix it in another way", "retry")]
    if _any_needs(records, "review"):
        return [Fix("To build it without sending", "build"), Fix("If you restore the state", "retry")]
    if _any_needs(records, "send"):
        return [Fix("To send what was built", "send"), Fix("To give up the rows that have gone", "build")]
    if _any_needs(records, "files"):
        return [Fix("To make the files again", "run"), Fix("If you fix it in another way", "retry")]
    if state.undelivered.unsent_deliveries(run_key, "unknown"):
        return [Fix("If the unknown deliveries have not arrived", "resend unknown")]
    graph, known = pipeline.graph, failed.keys() & pipeline.tasks.keys()
    above_checks = graph.ancestors(*known & pipeline.tasks_of_kind("check"))
    if any(pipeline.tasks[name].kind not in ("wait", "check") for name in above_checks):
        return [
            Fix("If you fix a file or SQL before the check", "run"),
            Fix("If you fix the table or the rule", "retry"),
        ]
    if any((load := pipeline.tasks[name].load) and load.reads_files for name in graph.ancestors(*known)):
        return [Fix("Once it is fixed", "retry"), Fix("If you fix a file that was loaded", "run")]
    return [Fix("Once it is fixed", "retry")]


def _any_needs(records: Collection[TaskRecord], what: str) -> bool:
    return any(record.details.get(f"needs_{what}") for record in records)
