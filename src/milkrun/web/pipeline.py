"""One pipeline: how it stands, its history, trends and buttons."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from milkrun.state.store import State
from milkrun.web.render import page
from milkrun.web.site import PAGE_SIZE, Page, here, site_of
from milkrun.web.trends import RUNS_IN_A_TREND, trends_of

_LISTED = 10


def pipeline_page(request: Request) -> Response:
    site, name = site_of(request), request.path_params["pipeline"]
    state, pipeline, status = site.state, site.pipeline(name), site.status(name)
    runs = _history(request, state, f"{site.environment.name}/{name}", name)
    suspended, backfills = state.suspensions.of(name), state.backfills.latest(name, _LISTED)
    if not (status.found or runs.rows or status.is_busy or suspended):
        raise HTTPException(404, f'There is no pipeline named "{name}".')
    measuring = [task for task, spec in (pipeline.tasks if pipeline else {}).items() if spec.kind != "sql"]
    return page(
        request,
        "pipeline.html",
        busy=status.is_busy,
        can_cancel=status.is_busy or any(job.status == "running" for job in backfills),
        name=name,
        pipeline=pipeline,
        standing=status,
        zone=status.zone,
        suspended=suspended,
        backfills=backfills,
        undelivered=state.undelivered.of(name, _LISTED),
        actions=state.actions.latest(name, limit=_LISTED),
        runs=runs,
        trends=trends_of(state.views.past_details(name, measuring, RUNS_IN_A_TREND)),
    )


def _history(request: Request, state: State, key: str, name: str) -> Page:
    before, after = (state.runs.get(f"{key}/{request.query_params.get(edge, '')}") for edge in ("before", "after"))
    rows = state.views.history(name, PAGE_SIZE + 1, before=before, after=after)
    if after and len(rows) <= PAGE_SIZE:  # It is back at the latest runs.
        after, rows = None, state.views.history(name, PAGE_SIZE + 1)
    has_older, rows = bool(after) or len(rows) > PAGE_SIZE, rows[1:] if after else rows[:PAGE_SIZE]
    newer = here(request, before=None, after=rows[0].run_id if rows else None) if before or after else None
    return Page(rows, None, None, newer, here(request, before=rows[-1].run_id, after=None) if has_older else None)
