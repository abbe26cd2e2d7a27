"""history, deliveries, versions and logs: what has happened."""

from datetime import datetime
from zoneinfo import ZoneInfo

import click
from msgspec.structs import asdict

from milkrun.api.arguments import as_date
from milkrun.cli.command import Call, command
from milkrun.cli.summary import delivery_status
from milkrun.cli.tables import harmless, print_table
from milkrun.core.errors import UsageError, suggest
from milkrun.core.units import Duration

_pipeline = click.argument("pipeline", required=False)
_date = click.option("--date", metavar="DAY", help="Only the runs of this date.")
_limit = click.option(
    "--limit", type=click.IntRange(1, 10**9), default=50, show_default=True, help="How many runs to list."
)


def _shown_time(moment: datetime, zone: ZoneInfo) -> str:
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M:%S}"


def _say_if_cut(shown: int, limit: int) -> None:
    if shown == limit:
        click.echo(f"These are the latest {limit:,} runs; --limit shows more.", err=True)


def _task_history(call: Call, pipeline: str | None, date: str | None, limit: int) -> None:
    from milkrun.integrations.snowflake_tasks.deploy import task_history

    if pipeline is None:
        raise UsageError("--snowflake needs the name of a pipeline")
    rows = task_history(call.project, pipeline, as_date(date), limit)
    if call.as_json:
        call.print_json(rows)
    else:
        print_table(["run", "task", "attempt", "status", "error"], [tuple(row.values()) for row in rows])
    _say_if_cut(len({row["run"] for row in rows}), limit)


@command()
@_pipeline
@_date
@_limit
@click.option("--snowflake", is_flag=True, help="Read the TASK_HISTORY of a deployed pipeline.")
def history(call: Call, pipeline: str | None, date: str | None, limit: int, snowflake: bool) -> None:
    """List the runs of PIPELINE, or of all pipelines, the latest first."""
    if snowflake:
        _task_history(call, pipeline, date, limit)
        return
    with call.project.overview() as overview:
        runs = overview.history(pipeline, date=date, limit=limit)
        if call.as_json:
            call.print_json(
                [asdict(run) | {"tasks": {task.task: task for task in overview.tasks(run)}} for run in runs]
            )
        else:
            rows = [
                (
                    *(run.pipeline, run.scheduled_at.astimezone(overview.zone), run.status),
                    _shown_time(run.started_at, overview.zone),
                    run.ended_at and str(Duration((run.ended_at - run.started_at).total_seconds())),
                    [
                        *(f"{name}={value}" for name, value in run.overrides.items()),
                        *filter(None, [run.error]),
                        *{
                            f"{each.task} awaits approval"
                            for each in overview.approvals(run)
                            if each.status == "waiting"
                        },
                    ],
                )
                for run in runs
            ]
            print_table(["pipeline", "run", "status", "started", "took", "notes"], rows, right=["took"])
    _say_if_cut(len(runs), limit)


@command()
@_pipeline
@_date
@click.option("--find", metavar="TEXT", help="Search all runs for a part of an address, burst key, task or pipeline.")
@click.option("--status", metavar="STATUS", help="Search all runs for deliveries in this state, such as failed.")
@click.option(
    "--limit",
    type=click.IntRange(1, 10**9),
    default=50,
    show_default=True,
    help="How many runs to list; in a search, how many deliveries.",
)
def deliveries(
    call: Call, pipeline: str | None, date: str | None, find: str | None, status: str | None, limit: int
) -> None:
    """List who got which report of PIPELINE, or of any, the latest run first.

    A search also finds withdrawn deliveries. With --json, it gives each one's attempts, replies and messages.
    """
    is_search = find is not None or status is not None
    with call.project.overview() as overview:
        runs = overview.history(pipeline, date=date, limit=limit)
        if is_search:
            found = overview.search.find(find or "", pipeline=pipeline, date=date, status=status, limit=limit)
        else:
            found = [delivery for run in runs for delivery in overview.deliveries(run)]
        histories = [
            {"history": overview.search.attempts(each)} if is_search and call.as_json else {} for each in found
        ]
        approvals = overview.approvals_behind(found)
    if call.as_json:
        call.print_json(
            [
                {"pipeline": each.pipeline, "run_id": each.run_id, **asdict(each), **history}
                | ({"approved_by": approval.decided_by, "approved_at": approval.decided_at} if approval else {})
                for each, history, approval in zip(found, histories, approvals, strict=True)
            ]
        )
    else:
        rows = [
            (
                *(each.pipeline, each.run_id, " ".join(filter(None, [each.task, each.item, each.burst_key]))),
                *(each.address, each.channel, each.version, delivery_status(each)),
                _shown_time(each.updated_at, overview.zone),
                "; ".join(filter(None, [each.detail, approval.in_words(overview.zone) if approval else ""])),
            )
            for each, approval in zip(found, approvals, strict=True)
        ]
        print_table(["pipeline", "run", "report", "to", "channel", "version", "status", "when", "detail"], rows)
    if not is_search:
        _say_if_cut(len(runs), limit)
    elif len(found) == limit:
        click.echo(f"These are the latest {limit:,} deliveries; --limit shows more.", err=True)


@command()
@click.argument("pipeline")
@_date
@_limit
def versions(call: Call, pipeline: str, date: str | None, limit: int) -> None:
    """List the stored versions of PIPELINE's reports, the latest run first.

    With --json each comes with its messages, and the SQL, input files and check results that it was built from.
    """
    with call.project.overview() as overview:
        runs = overview.history(pipeline, date=date, limit=limit)
        found = [(run, stored) for run in runs for stored in overview.versions(run)]
    if call.as_json:
        call.print_json([{"pipeline": run.pipeline, "run_id": run.run_id, **each.as_json()} for run, each in found])
    else:
        rows = [
            (
                *(run.run_id, f"{each.report} {each.version.burst_key}".strip(), each.version.number),
                *(each.version.rows, each.build.built_at and _shown_time(each.build.built_at, overview.zone)),
                *((each.build.commit or "")[:10], [file.path for file in each.version.files]),
            )
            for run, each in found
        ]
        print_table(["run", "report", "version", "rows", "built", "commit", "files"], rows)
    _say_if_cut(len(runs), limit)


@command()
@click.argument("pipeline")
@_date
@click.option("--at", metavar="TIME", help="The run at exactly this time, such as 2025-01-31T06:00+00:00.")
@click.option("--task", metavar="NAME", help="Only this task's lines.")
def logs(call: Call, pipeline: str, date: str | None, at: str | None, task: str | None) -> None:
    """Print what the tasks of PIPELINE's latest run said and how each ended, and then what needs attention."""
    with call.project.overview() as overview:
        runs = overview.history(pipeline, date=date, at=at, limit=1)
        runs = runs if date or at or not runs else list(filter(None, [overview.current_run(pipeline)]))
        notes = overview.notes(pipeline)
        if runs and task and task not in (known := [record.task for record in overview.tasks(runs[0])]):
            raise UsageError(f'the run {runs[0].run_id} has no task "{task}"; {suggest(task, known)}')
        lines = overview.logs(runs[0], task) if runs else []
    if not runs:
        click.echo(f"{pipeline} has not run" + (f" for {date or at}" if date or at else " yet"), err=True)
    if call.as_json:
        call.print_json(lines)
    for line in () if call.as_json else lines:
        click.echo(harmless(f"{_shown_time(line.at, overview.zone)} {line.task or pipeline}: {line.text}"))
    for note in notes:
        click.echo(harmless(f"{note.status}: {note.text}"), err=True)
