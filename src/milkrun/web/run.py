"""One run: its tasks, files and deliveries."""

from collections.abc import Sequence

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from milkrun.config.graph import Graph
from milkrun.runner.fixes import fixes_for, other_fixes, should_send
from milkrun.runner.undelivered import sending_reports
from milkrun.state.reports import Build, ReportKey, UpstreamTask
from milkrun.state.runs import TaskRecord
from milkrun.state.store import State
from milkrun.state.views import BuiltVersion
from milkrun.web.deliveries import deliveries_card
from milkrun.web.graph import lay_out
from milkrun.web.render import page
from milkrun.web.site import PAGE_SIZE, page_from, page_of, rows_to_skip, site_of

_UNDER_WAY = ("running", "waiting", "blocked")
_SHOWN_FOR_A_RUN = ("late", "blocked", "waiting", "unapproved")
_ACTIONS_LISTED = 20


def run_page(request: Request) -> Response:
    site = site_of(request)
    state, run = site.state, site.run(**request.path_params)
    pipeline, tasks = site.pipeline(run.pipeline), state.runs.tasks(run.run_key)
    # The state does not keep a run's edges, so they are those of today's file.
    parents = pipeline.graph.parents if pipeline else {}
    waiting = {
        each.task: each.status
        for each in state.waiting.all()
        if (each.pipeline, each.run_id) == (run.pipeline, run.run_id)
    }
    # Such a status is only shown, never stored.
    tasks = [replace(task, status=waiting.get(task.task, task.status)) for task in tasks]
    chosen = _chosen(tasks, request.query_params.get("task"))
    items = state.runs.items(run.run_key, chosen.task) if chosen else []
    total, highest = state.views.count_versions(run.run_key)
    files = page_from(
        request, "files", state.views.versions(run.run_key, PAGE_SIZE + 1, rows_to_skip(request, "files")), total
    )
    standing = site.status(run.pipeline)
    notes = [note for note in standing.notes if note.run_id == run.run_id and note.status in _SHOWN_FOR_A_RUN]
    is_queued = any(each.scheduled_at == run.scheduled_at for each in standing.queued)
    actions = state.actions.latest(run.pipeline, run.run_id, limit=_ACTIONS_LISTED)
    fixes = fixes_for(state, pipeline, run) if pipeline else []
    return page(
        request,
        "run.html",
        busy=standing.is_busy,
        run=run,
        name=run.pipeline,
        pipeline=pipeline,
        zone=standing.zone,
        statuses=sorted({note.status for note in notes}) or [run.status],
        notes=notes,
        is_queued=is_queued,
        sends=should_send(run),
        sent_nothing=not run.sends and not state.views.has_sent(run.run_key),
        has_reports=bool(pipeline and sending_reports(pipeline)),
        fixes=fixes,
        other_fixes=other_fixes(pipeline, run, fixes) if pipeline else [],
        may_dismiss=run.is_undelivered
        or any((note.status, note.run_id) == ("unsent", run.run_id) for note in standing.notes),
        actions=actions,
        is_sending=standing.is_busy and any(each.outcome == "started" for each in actions),
        graph=lay_out(Graph({task.task: parents.get(task.task, ()) for task in tasks})),
        tasks={task.task: task for task in tasks},
        chosen=chosen,
        items=page_of(request, "items", sorted(items, key=lambda item: item.status != "failed")),
        log=state.logs.of(run.run_key, chosen.task if chosen else None),
        approvals=page_of(request, "approvals", state.approvals.of_run(run.run_key)[::-1]),
        files=files,
        has_several_versions=highest > 1,
        builds=_builds(state, files.rows),
        **deliveries_card(request, run),
    )


def whole_log(request: Request) -> Response:
    site = site_of(request)
    lines = site.state.logs.of(site.run(**request.path_params).run_key, request.query_params.get("task"))
    return PlainTextResponse("".join(f"{line.at:%Y-%m-%d %H:%M:%S} UTC {line.task}: {line.text}\n" for line in lines))


def _chosen(tasks: list[TaskRecord], name: str | None) -> TaskRecord | None:
    """The task that was asked for, or else the one that most needs looking at."""
    return min(
        reversed(tasks) if all(task.status == "succeeded" for task in tasks) else tasks,
        key=lambda task: (task.task != name, task.status != "failed", task.status not in _UNDER_WAY, not task.warnings),
        default=None,
    )


def _builds(state: State, versions: Sequence[BuiltVersion]) -> list[tuple[ReportKey, Build, list[UpstreamTask]]]:
    """Those that made these versions. Of build 0 nothing is known."""
    made = dict.fromkeys((report, version.build) for report, version in versions if version.build)
    builds = {report: state.reports.builds(report) for report in {report for report, _ in made}}
    return [(report, builds[report][number], state.reports.upstream(builds[report][number])) for report, number in made]
