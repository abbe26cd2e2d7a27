"""The closing summary of a run: what failed, which files were written, and who got what."""

import os
import stat
import sys
from collections import Counter
from contextlib import suppress
from datetime import datetime
from textwrap import indent
from typing import TYPE_CHECKING

import click

from milkrun.cli.tables import coloured, harmless
from milkrun.core.text import count
from milkrun.core.units import ByteSize, Duration
from milkrun.runner.result import RunResult
from milkrun.state.deliveries import Delivery
from milkrun.state.runs import TaskRecord

if TYPE_CHECKING:
    from milkrun.runner.send import SendResult

_LISTED = 12


def print_summary(result: RunResult, *, pages: list[str] | None = None) -> None:
    """A preview, which has `pages`, lists everything; a run lists every problem, and the first few of the rest."""
    tasks = list(result.tasks.values())
    records = [*tasks, *(row for rows in result.rows.values() for row in rows)]
    limit = None if pages is not None else _LISTED
    _print_failures([task for task in tasks if task.status == "failed"], result.started_at)
    _section(coloured("held", "Warnings"), [f"{task.task}: {text}" for task in tasks for text in task.warnings])
    _section("Files", _first(_file_lines(records), limit, "files"))
    _section("Billed", _first(_bill_lines(tasks), limit, "tasks"))
    if pages is not None:
        _section("Messages (each mail is also an .eml file beside its page)", _first(pages, _LISTED, "pages"))
        _section("Would go to (nothing was sent)", [_whose(each) for each in result.deliveries])
    else:
        _print_deliveries(result.pipeline, result.deliveries, result.started_at)
    _section("Alerts", result.alerts)
    _section("Next", result.next_steps)
    click.echo("\n" + closing_line(result))


def _print_failures(failed: list[TaskRecord], since: datetime) -> None:
    """The progress lines have said why, unless the task failed in an earlier attempt."""
    said = []
    for task in failed:
        if task.ended_at and task.ended_at >= since and not _is_a_log_of_its_own():
            said.append(task.task)
        else:
            _section(coloured("failed", f"{task.task} failed"), str(task.error).splitlines())
    _section(coloured("failed", "Failed"), said)


def _is_a_log_of_its_own() -> bool:
    """Whether standard output is a file that the progress lines do not reach."""
    with suppress(OSError, ValueError):
        out, err = (os.fstat(stream.fileno()) for stream in (sys.stdout, sys.stderr))
        return stat.S_ISREG(out.st_mode) and not os.path.samestat(out, err)
    return False


def print_send_summary(result: "SendResult") -> None:
    _section(coloured("failed", "Not sent"), (result.error or "").splitlines())
    _section(coloured("held", "Warnings"), result.warnings)
    _print_deliveries(result.pipeline, result.deliveries, result.started_at)
    approved = (each for each in result.approvals if each.status == "approved")
    _section("Approved", _first([f"{each.report}: by {each.decided_by}" for each in approved], _LISTED, "approvals"))
    _section("Next", result.next_steps)
    verdict = click.style(coloured(result.status), bold=True)
    outcome = f"{count(result.sent, 'delivery', 'deliveries')} made" if result.sent else "nothing went out"
    click.echo(f"\nsend {verdict}: {outcome}; the run {result.run_id}: {coloured(result.run_status)}")


def _print_deliveries(pipeline: str, deliveries: list[Delivery], since: datetime) -> None:
    troubled = [_delivery_line(each, since) for each in deliveries if each.status not in ("sent", "withheld")]
    rest = [_delivery_line(each, since) for each in deliveries if each.status in ("sent", "withheld")]
    _section("Deliveries", [*troubled, *_first(rest, _LISTED, f"deliveries; see `milkrun deliveries {pipeline}`")])


def closing_line(result: RunResult) -> str:
    statuses = Counter(task.status for task in result.tasks.values())
    tally = ", ".join(f"{number} {status}" for status, number in statuses.items())
    if warnings := sum(len(task.warnings) for task in result.tasks.values()):
        tally += f"; {count(warnings, 'warning')}"
    billed = f", {ByteSize(result.bytes_billed)} billed" if result.bytes_billed else ""
    hidden_error = f": {harmless(result.error)}" if result.error and "failed" not in statuses else ""
    verdict = click.style(coloured(result.status), bold=True)
    run = f"{result.pipeline} {result.run_id}"
    outcome = f"{verdict} in {Duration(result.seconds)} (tasks: {tally}){billed}"
    if any(each.status == "waiting" and each.has_left for each in result.approvals):
        outcome += f"; {coloured('held', 'waiting for approval')}"
    if result.run_status != result.status:
        what = "the resend" if hidden_error else "the chosen tasks"
        return f"{what} {outcome}{hidden_error}; {run} as a whole is {coloured(result.run_status)}"
    return f"{run} {outcome}{hidden_error}"


def delivery_status(delivery: Delivery) -> str:
    return delivery.diversion or delivery.status


def _delivery_line(delivery: Delivery, since: datetime) -> str:
    status = delivery_status(delivery)
    outcome = delivery.detail if delivery.diversion else ": ".join(filter(None, [status, delivery.detail]))
    if delivery.status == "sent" and delivery.updated_at < since:
        outcome = f"already {outcome}"
    return f"{_whose(delivery)}: {outcome}"


def _whose(delivery: Delivery) -> str:
    version = f"v{delivery.version}" if delivery.version > 1 else ""
    what = " ".join(filter(None, [delivery.task, delivery.item, delivery.burst_key, version]))
    return f"{delivery.address} ({what})"


def _file_lines(records: list[TaskRecord]) -> list[str]:
    lines = []
    for file in (file for record in records for file in record.details.get("report_files", ())):
        rows = "" if file["rows"] is None else f"{count(file['rows'], 'row')}, "
        lines.append(f"{file['location']} ({rows}{ByteSize(file['size'])})")
    return lines


def _bill_lines(tasks: list[TaskRecord]) -> list[str]:
    dearest_first = sorted(tasks, key=lambda task: -(task.bytes_billed or 0))
    return [f"{task.task}: {ByteSize(task.bytes_billed)}" for task in dearest_first if task.bytes_billed]


def _first(lines: list[str], limit: int | None, rest: str) -> list[str]:
    if limit is None or len(lines) <= limit + 1:
        return lines
    return [*lines[:limit], f"and {len(lines) - limit:,} more {rest}"]


def _section(title: str, lines: list[str]) -> None:
    if lines:
        click.echo(f"\n{click.style(title, bold=True)}\n" + indent(harmless("\n".join(lines)), "  "))
