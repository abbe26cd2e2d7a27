"""approve, reject and approvals."""

from typing import Any

import click
from msgspec.structs import asdict

from milkrun.cli.command import FAILED, Call, command
from milkrun.cli.records import _date, _limit, _say_if_cut, _shown_time
from milkrun.cli.run import names_a_run
from milkrun.cli.summary import print_send_summary
from milkrun.cli.tables import harmless, print_table
from milkrun.state.approvals import Approval

_tasks = click.option("--task", "tasks", metavar="NAME", multiple=True, help="Only this report. May be repeated.")
_request = click.option(
    "--request", metavar="ID", help="Only this request, as the approver's mail names it. It fails if that one is void."
)


@command()
@names_a_run
@_tasks
@_request
def approve(call: Call, pipeline: str, **which: Any) -> int:
    """Approve the report of a run of PIPELINE that is waiting for it, and send exactly what was built."""
    result = call.project.approve(pipeline, **which)
    if call.as_json:
        call.print_json(result.as_json())
    else:
        call.observer.run_ended()
        print_send_summary(result)
    return 0 if result.succeeded else FAILED


@command()
@names_a_run
@_tasks
@_request
@click.option("--reason", metavar="TEXT", required=True, help="Why. It goes on record, and to the owner.")
def reject(call: Call, pipeline: str, **which: Any) -> None:
    """Reject the report of a run of PIPELINE that is waiting for approval, and tell the owner."""
    rejected = call.project.reject(pipeline, **which)
    if call.as_json:
        call.print_json([_as_json(each) for each in rejected])
        return
    call.observer.run_ended()
    for each in rejected:
        click.echo(harmless(f"{each.report} of the run {each.run_id} was rejected by {each.decided_by}: {each.reason}"))


@command()
@click.argument("pipeline", required=False)
@_date
@_limit
def approvals(call: Call, pipeline: str | None, date: str | None, limit: int) -> None:
    """List the requests for approval of PIPELINE, or of any, with who answered and when. The latest run comes first."""
    with call.project.overview() as overview:
        runs = overview.history(pipeline, date=date, limit=limit)
        found = [each for run in runs for each in overview.approvals(run)]
    if call.as_json:
        call.print_json([_as_json(each) for each in found])
    else:
        rows = [
            (
                *(each.pipeline, each.run_id, str(each.report), each.request, each.deliveries, each.status),
                each.decided_by or [approver.address for approver in each.approvers],
                _shown_time(each.decided_at or each.asked_at, overview.zone),
                each.reason or (each.in_words(overview.zone) if each.status == "waiting" else ""),
            )
            for each in found
        ]
        print_table(["pipeline", "run", "report", "request", "deliveries", "status", "who", "when", "detail"], rows)
    _say_if_cut(len(runs), limit)


def _as_json(approval: Approval) -> dict[str, Any]:
    return {"pipeline": approval.pipeline, "run_id": approval.run_id, **asdict(approval)}
