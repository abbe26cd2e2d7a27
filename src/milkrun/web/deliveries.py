"""Who got what: the search across runs, one run's list, and one delivery."""

import csv
import io
import re
from typing import Any
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from milkrun.state.deliveries import SHOWN_STATUSES
from milkrun.state.runs import RunRecord
from milkrun.web.downloads import CUT_LINKS
from milkrun.web.render import page
from milkrun.web.site import PAGE_SIZE, Page, here, page_of, rows_to_skip, site_of

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")


def search_page(request: Request) -> Response:
    """Pages start from a delivery and not from a count, so new deliveries do not move the reader's place."""
    site = site_of(request)
    text, pipeline, status = (request.query_params.get(name, "") for name in ("q", "pipeline", "status"))
    before, after = _position(request, "before"), _position(request, "after")
    hits = site.state.delivery_search.find(
        text, pipeline=pipeline, status=status, limit=PAGE_SIZE + (not after), before=before, after=after
    )
    shown, skipped = hits[:PAGE_SIZE], rows_to_skip(request, "page") if before or after else 0
    number, earlier, later = skipped // PAGE_SIZE + 1, None, None
    if shown and number > 2:
        earlier = here(request, page=number - 1, before=None, after=shown[0].position)
    elif before or after:
        earlier = here(request, page=None, before=None, after=None)
    if shown and (after or hits[PAGE_SIZE:]):
        later = here(request, page=number + 1, before=shown[-1].position, after=None)
    pipelines = site.scheduler.catalog.pipelines()
    return page(
        request,
        "deliveries.html",
        busy=False,
        text=text,
        chosen_pipeline=pipeline,
        chosen_status=status,
        pipeline_names=sorted({*pipelines, pipeline} - {""}),
        statuses=SHOWN_STATUSES,
        zones={name: site.zone(pipelines.get(name)) for name in {hit.delivery.pipeline for hit in shown}},
        found=Page([hit.delivery for hit in shown], skipped, None, earlier, later),
    )


def _position(request: Request, name: str) -> int:
    number = request.query_params.get(name, "")
    return int(number) if number.isdecimal() and len(number) < 18 else 0


def delivery_page(request: Request) -> Response:
    site = site_of(request)
    run, history = site.run(**request.path_params), site.state.delivery_history
    named = (request.query_params.get(name, "") for name in ("report", "item", "key", "channel", "address"))
    if not (standing := history.of_run(run.run_key).standing(*named)):
        raise HTTPException(404, "This run has no such delivery. Search for the address under Deliveries.")
    delivery, pipeline = standing.delivery, site.pipeline(run.pipeline)
    return page(
        request,
        "delivery.html",
        busy=site.status(run.pipeline).is_busy,
        run=run,
        name=run.pipeline,
        pipeline=pipeline,
        zone=site.zone(pipeline),
        standing=standing,
        delivery=delivery,
        version=history.versions(delivery.report, delivery.burst_key).get(delivery.version),
        attempts=history.attempts(delivery),
        approval=site.state.approvals.behind([delivery])[0],
    )


def deliveries_card(request: Request, run: RunRecord) -> dict[str, Any]:
    """The values for run_deliveries.html."""
    of_run, query = site_of(request).state.delivery_history.of_run(run.run_key), request.query_params
    text, status = query.get("find", ""), query.get("status", "")
    shown = page_of(request, "deliveries", of_run.positions(text, status))
    kept = {name: value for name, value in query.items() if name not in ("find", "deliveries", "notice")}
    return {
        "deliveries": shown._replace(rows=of_run.standings(shown.rows)),
        "recipients": {**of_run.counts()._asdict(), "find": text, "status": status, "kept": kept},
    }


def deliveries_csv(request: Request) -> Response:
    """Every page of the run's list, as it is filtered."""
    site = site_of(request)
    run, text = site.run(**request.path_params), io.StringIO()
    writer, zone = csv.writer(text), site.zone(site.pipeline(run.pipeline))
    writer.writerow(
        ["address", "key", "report", "item", "channel", "status", "version_held", "outdated", "when", "detail"]
    )
    of_run, query = site.state.delivery_history.of_run(run.run_key), request.query_params
    for standing in of_run.standings(of_run.positions(query.get("find", ""), query.get("status", ""))):
        each = standing.delivery
        writer.writerow(
            [
                *map(_as_text, (each.address, each.burst_key, each.task, each.item, each.channel)),
                *(each.shown_status, standing.version_held, "true" if standing.is_outdated else "false"),
                *(each.updated_at.astimezone(zone).isoformat(timespec="seconds"), _as_text(each.detail)),
            ]
        )
    name = quote(f"{run.pipeline}-{run.run_id}-{query.get('status') or 'deliveries'}.csv", safe="")
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
    return Response(text.getvalue().encode("utf-8-sig"), headers=headers, media_type="text/csv")


def _as_text(value: str) -> str:
    """A spreadsheet would run it as a formula."""
    return f"'{value}" if _FORMULA.match(value) else value


ROUTES = [
    Route("/deliveries", search_page),
    Route("/pipelines/{pipeline}/runs/{run_id}/delivery", delivery_page),
    Route("/pipelines/{pipeline}/runs/{run_id}/deliveries.csv", deliveries_csv),
    *CUT_LINKS,
]
