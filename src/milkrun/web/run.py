"""One run: its tasks, files and deliveries."""

from collections.abc import Sequence

from starlette.requests import Request
from starlette.responses import Response

from milkrun.config.graph import Graph
from milkrun.state.reports import Build, ReportKey, UpstreamTask
from milkrun.state.runs import TaskRecord
from milkrun.state.store import State
from milkrun.state.views import BuiltFile
from milkrun.web.deliveries import deliveries_card
from milkrun.web.graph import lay_out
from milkrun.web.render import page
from milkrun.web.site import page_of, site_of


def run_page(request: Request) -> Response:
    site = site_of(request)
    state, run = site.state, site.run(**request.path_params)
    pipeline, tasks = site.pipeline(run.pipeline), state.runs.tasks(run.run_key)
    # The state does not keep a run's edges, so they are those of today's file.
    parents = pipeline.graph.parents if pipeline else {}
    chosen = _chosen(tasks, request.query_params.get("task"))
    items = state.runs.items(run.run_key, chosen.task) if chosen else []
    all_files = state.views.files(run.run_key)
    files = page_of(request, "files", all_files)
    waiting = site.queued(run.pipeline)
    return page(
        request,
        "run.html",
        busy=run.status == "running" or bool(waiting),
        run=run,
        name=run.pipeline,
        pipeline=pipeline,
        zone=site.zone(pipeline),
        waiting=waiting,
        refusals=state.requests.refusals(run.pipeline),
        graph=lay_out(Graph({task.task: parents.get(task.task, ()) for task in tasks})),
        tasks={task.task: task for task in tasks},
        chosen=chosen,
        items=page_of(request, "items", sorted(items, key=lambda item: item.status != "failed")),
        log=state.logs.of(run.run_key, chosen.task if chosen else None),
        files=files,
        has_several_versions=any(each.version > 1 for each in all_files),
        builds=_builds(state, run.run_key, files.rows),
        **deliveries_card(request, run),
    )


def _chosen(tasks: list[TaskRecord], name: str | None) -> TaskRecord | None:
    """The task that was asked for, or else the one that most needs looking at."""
    return min(
        reversed(tasks) if all(task.status == "succeeded" for task in tasks) else tasks,
        key=lambda task: (task.task != name, task.status != "failed", task.status != "running", not task.warnings),
        default=None,
    )


def _builds(
    state: State, run_key: str, files: Sequence[BuiltFile]
) -> list[tuple[ReportKey, Build, list[UpstreamTask]]]:
    """Those that made these files. Of build 0 nothing is known."""
    made = dict.fromkeys((ReportKey(run_key, each.task, each.item), each.build) for each in files if each.build)
    builds = {report: state.reports.builds(report) for report in {report for report, _ in made}}
    return [(report, builds[report][number], state.reports.upstream(builds[report][number])) for report, number in made]
