"""run, retry, backfill and preview."""

from collections.abc import Callable
from typing import Any

import click

from milkrun.cli.command import FAILED, Call, command
from milkrun.cli.summary import closing_line, print_summary
from milkrun.cli.tables import harmless, print_table
from milkrun.core.text import count, some
from milkrun.runner.result import DryRun, RunResult


def _pairs(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f'write "{wrong[0]}" as NAME=VALUE')
    return dict(pair.split("=", 1) for pair in pairs)


_pipeline = click.argument("pipeline")
_date = click.option("--date", metavar="DAY", help="The one run on this date, such as 2025-01-31.")
_at = click.option("--at", metavar="TIME", help="The run at exactly this time, such as 2025-01-31T06:00.")
_start = click.option("--start", metavar="DAY", help="With --end, the separate run for this period.")
_end = click.option("--end", metavar="DAY", help="The last day of that period.")
_params = click.option(
    "--param",
    "params",
    metavar="K=V",
    multiple=True,
    callback=_pairs,
    help="The separate run with this value. May be repeated.",
)


def names_a_run(function: Callable[..., Any]) -> Callable[..., Any]:
    """The argument and the options by which a command is told its run."""
    return _pipeline(_date(_at(_start(_end(_params(function))))))


_resend = click.option(
    "--resend",
    metavar="WHO",
    multiple=True,
    help="Send again to: changed, unknown, all, or an address. May be repeated.",
)

_dry_run = click.option("--dry-run", is_flag=True, help="Show what would be done with each task, and why. Run nothing.")


def _show_plan(call: Call, plan: DryRun) -> int:
    if call.as_json:
        call.print_json(plan)
    else:
        fate = "sent" if plan.sends else "withheld"
        click.echo(f"{plan.pipeline} {plan.run_id}, period {plan.period}; reports would be {fate}\n")
        rows = [
            (
                name,
                task.action,
                task.reason + (f"; evaluates {some(task.checks)} again" if task.checks else ""),
                some(task.reads, 3),
                some(task.writes, 3),
            )
            for name, task in plan.tasks.items()
        ]
        print_table(["task", "action", "reason", "reads", "writes"], rows)
        click.echo(harmless(f"\nIt would be refused: {plan.refusal}") if plan.refusal else "\nNothing was run.")
    return FAILED if plan.refusal else 0


def finish(call: Call, result: RunResult, *, pages: list[str] | None = None) -> int:
    if call.as_json:
        call.print_json(result.as_json())
        for task in result.tasks.values():
            if task.error and "\n" in task.error:
                call.observer.note(task.task, task.error.partition("\n")[2])
    else:
        print_summary(result, pages=pages)
    return 0 if result.went_well else FAILED


@command()
@_pipeline
@_date
@_at
@_start
@_end
@click.option(
    "--task",
    "tasks",
    metavar="NAME",
    multiple=True,
    help="Only this task, and the checks that it needs. May be repeated.",
)
@_params
@click.option("--no-send", is_flag=True, help="Write the reports, and withhold their deliveries.")
@_resend
@click.option("--reload", is_flag=True, help="Load files again that were loaded before.")
@_dry_run
def run(
    call: Call, pipeline: str, no_send: bool, resend: tuple[str, ...], reload: bool, dry_run: bool, **which: Any
) -> int:
    """Run PIPELINE, by default for its latest time that is due.

    Running a run again executes its tasks again, but sends only what has not been delivered.
    """
    if dry_run and (plan := call.project.plan(pipeline, send=not no_send, **which)):
        return _show_plan(call, plan)
    return finish(call, call.project.run(pipeline, send=not no_send, resend=resend, reload=reload, **which))


@command()
@names_a_run
@click.option(
    "--send/--no-send", default=None, help="Send the reports, or withhold them. Default: as the failed attempt did."
)
@_resend
@_dry_run
def retry(call: Call, pipeline: str, resend: tuple[str, ...], dry_run: bool, **which: Any) -> int:
    """Go on from the failed tasks of PIPELINE's latest unfinished run."""
    if dry_run:
        if plan := call.project.plan(pipeline, retry=True, **which):
            return _show_plan(call, plan)
    elif result := call.project.retry(pipeline, resend=resend, **which):
        return finish(call, result)
    if call.as_json:
        call.print_json({"status": "nothing to retry", "tasks": {}})
    else:
        click.echo(
            f"nothing to retry: {pipeline} has no unfinished run" + (" then" if which["date"] or which["at"] else "")
        )
    return 0


@command()
@_pipeline
@click.option("--from", "first", metavar="DAY", help="The first run date.")
@click.option("--to", "last", metavar="DAY", help="The last run date.")
@click.option("--all", "everything", is_flag=True, help="Also repeat the runs that have succeeded.")
@click.option("--send", is_flag=True, help="Send the reports, those withheld earlier too.")
@click.option("--undelivered", is_flag=True, help="Only the undelivered runs, with sending. It needs no dates.")
def backfill(call: Call, pipeline: str, first: str | None, last: str | None, **which: bool) -> int:
    """Run PIPELINE for each past time in a range of dates, unless that run has succeeded."""
    if not (which["undelivered"] or (first and last)):
        raise click.UsageError("give --from and --to, or --undelivered")
    results = call.project.backfill(pipeline, first, last, **which)
    failed = [result for result in results if not result.went_well]
    if call.as_json:
        runs = [result.as_json() for result in results]
        call.print_json({"status": "failed" if failed or call.stop.reason else "succeeded", "runs": runs})
    else:
        for result in results:
            print_summary(result) if result in failed else click.echo(closing_line(result))
        dates = f" from {first} to {last}" if first and last else ""
        deliveries = [each for result in results for each in result.deliveries]
        withheld = sum(each.status == "withheld" and not each.follows_approval for each in deliveries)
        click.echo(
            f"\n{count(len(results), 'run')}{dates}, {len(failed):,} failed"
            + (f"; stopped early: {call.stop.reason}" if call.stop.reason else "")
            + (
                ""
                if results or call.stop.reason
                else "; none was due that has not succeeded (--all repeats those that have)"
            )
            + (f"; {count(withheld, 'delivery', 'deliveries')} withheld, which --send sends" if withheld else "")
        )
    return FAILED if failed or call.stop.reason else 0


@command()
@names_a_run
def preview(call: Call, pipeline: str, **which: Any) -> int:
    """Build PIPELINE's reports and mails into preview/, and list every address.

    It reads the tables as they are now. It changes and sends nothing.
    """
    result = call.project.preview(pipeline, **which)
    return finish(call, result, pages=[each.page for each in result.messages if each.page])
