"""send."""

from typing import Any

import click

from milkrun.cli.command import FAILED, Call, command
from milkrun.cli.run import names_a_run
from milkrun.cli.summary import print_send_summary


@command()
@names_a_run
@click.option(
    "--task", "tasks", metavar="NAME", multiple=True, help="Only this report, even if it is suspended. May be repeated."
)
@click.option(
    "--to",
    metavar="ADDRESS",
    multiple=True,
    help="To this address alone: the version that it was given, or is waiting for. May be repeated.",
)
@click.option("--unknown", is_flag=True, help="Again, to those whose delivery is unknown.")
@click.option("--changed", is_flag=True, help="The newest version, as a correction, to those who have an older one.")
@click.option("--all", "everybody", is_flag=True, help="The newest version, to everybody.")
@click.option("--ask-again", is_flag=True, help="Make a new request for approval, also after a rejection or expiry.")
def send(call: Call, pipeline: str, **which: Any) -> int:
    """Send the stored reports of a run of PIPELINE that have not gone out yet.

    It runs no task and opens no warehouse, so what leaves is what was built.
    """
    result = call.project.send(pipeline, **which)
    if call.as_json:
        call.print_json(result.as_json())
    else:
        call.observer.run_ended()
        print_send_summary(result)
    return 0 if result.succeeded else FAILED
