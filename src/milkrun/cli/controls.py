"""cancel, suspend, resume, dismiss and actions."""

import click

from milkrun.api.arguments import as_date
from milkrun.cli.command import Call, command
from milkrun.cli.tables import print_table
from milkrun.core.text import count
from milkrun.core.waiting import short_time

_target = click.argument("target", metavar="PIPELINE[.TASK]")


@command()
@click.argument("pipeline")
def cancel(call: Call, pipeline: str) -> None:
    """Stop all that PIPELINE is doing, in whichever process: its run, its backfills and what is queued."""
    with call.project.controls() as controls:
        done = controls.cancel(pipeline)
    if call.as_json:
        call.print_json({"cancelling": done.running, "dropped": done.dropped, "backfills": done.backfills})
    else:
        click.echo("\n".join(done.lines) or f"{pipeline} is not running")


@command()
@_target
def suspend(call: Call, target: str) -> None:
    """Hold what PIPELINE is doing and start no scheduled runs; or hold its TASK in every run."""
    with call.project.controls() as controls:
        _say(call, target, controls.suspend(target), "is suspended", "was suspended already")


@command()
@_target
def resume(call: Call, target: str) -> None:
    """End the suspension of PIPELINE, or of its TASK. A schedule looks forward only."""
    with call.project.controls() as controls:
        _say(call, target, controls.resume(target), "is resumed", "was not suspended")


@command()
@click.argument("pipeline")
@click.option("--date", metavar="DAY", help="Only the runs of this date.")
def dismiss(call: Call, pipeline: str, date: str | None) -> None:
    """Say that PIPELINE's undelivered reports need not go out, so that they no longer need attention."""
    with call.project.controls() as controls:
        runs = controls.dismiss(pipeline, day=as_date(date))
    if call.as_json:
        call.print_json({"dismissed": runs})
    else:
        click.echo(f"dismissed {count(runs, 'undelivered run')}" if runs else f"{pipeline} has no such undelivered run")


@command()
@click.argument("pipeline", required=False)
@click.option("--limit", type=click.IntRange(1, 10**9), default=50, show_default=True, help="How many to list.")
def actions(call: Call, pipeline: str | None, limit: int) -> None:
    """List who pressed what for PIPELINE, or for any, the latest first."""
    with call.project.overview() as overview:
        found = overview.actions(pipeline, limit=limit)
    if call.as_json:
        call.print_json(found)
        return
    rows = [
        (
            *(short_time(each.at, overview.zone), each.person, f"{each.kind} {each.target}".strip()),
            *(each.pipeline, each.run_id, each.outcome, each.detail),
        )
        for each in found
    ]
    print_table(["when", "who", "what", "pipeline", "run", "status", "detail"], rows)


def _say(call: Call, target: str, changed: bool, if_changed: str, if_not: str) -> None:
    if call.as_json:
        call.print_json({"target": target, "changed": changed})
    else:
        click.echo(f"{target} {if_changed if changed else if_not}")
