"""Who got what: the search across runs, one run's list, and one delivery."""

import csv
import io
import re
from collections import Counter
from typing import Any
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from milkrun.state.deliveries import SHOWN_STATUSES, Recipient
from milkrun.state.delivery_history import Standing
from milkrun.state.delivery_search import SearchWords, require_status
from milkrun.state.reports import ReportKey
from milkrun.state.runs import RunRecord
from milkrun.web.downloads import CUT_LINKS
from milkrun.web.render import page
from milkrun.web.site import PAGE_SIZE, Page, here, page_of, rows_to_skip, site_of

_OUTDATED = "outdated"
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
    task, item, *recipient = (
        request.query_params.get(name, "") for name in ("report", "item", "key", "channel", "address")
    )
    if not (standing := history.get(ReportKey(run.run_key, task, item), Recipient(*recipient))):
        raise HTTPException(404, "This run has no such delivery. Search for the address under Deliveries.")
    delivery, pipeline = standing.delivery, site.pipeline(run.pipeline)
    return page(
        request,
        "delivery.html",
        busy=run.status == "running" or bool(site.queued(run.pipeline)),
        run=run,
        name=run.pipeline,
        pipeline=pipeline,
        zone=site.zone(pipeline),
        standing=standing,
        delivery=delivery,
        version=history.versions(delivery.report, delivery.burst_key).get(delivery.version),
        attempts=history.attempts(delivery),
    )


def deliveries_card(request: Request, run: RunRecord) -> dict[str, Any]:
    """The values for run_deliveries.html."""
    everybody = site_of(request).state.delivery_history.of_run(run.run_key)
    counts = Counter(each.delivery.shown_status for each in everybody)
    counts[_OUTDATED] = sum(each.is_outdated for each in everybody)
    query = request.query_params
    return {
        "deliveries": page_of(request, "deliveries", _filtered(request, everybody)),
        "recipients": {
            "total": len(everybody),
            "counts": {status: counts[status] for status in (*SHOWN_STATUSES, _OUTDATED) if counts[status]},
            "groups": {
                "unsent": sum(each.delivery.is_waiting for each in everybody),
                "changed": sum(each.is_outdated and each.is_named for each in everybody),
                "unknown": counts["unknown"],
                "all": sum(each.is_named for each in everybody),
            },
            "shows_versions": any(each.delivery.version > 1 or each.is_outdated for each in everybody),
            "find": query.get("find", ""),
            "status": query.get("status", ""),
            "kept": {name: value for name, value in query.items() if name not in ("find", "deliveries", "asked")},
        },
    }


def _filtered(request: Request, standings: list[Standing]) -> list[Standing]:
    """Those in trouble first."""
    words, status = SearchWords(request.query_params.get("find", "")), request.query_params.get("status", "")
    require_status(status, (*SHOWN_STATUSES, _OUTDATED))
    if status == _OUTDATED:
        standings = [each for each in standings if each.is_outdated]
    elif status:
        standings = [each for each in standings if each.delivery.shown_status == status]
    if words.hashes:
        standings = [each for each in standings if words.match(each.delivery)]
    return sorted(standings, key=lambda each: each.delivery.status not in ("failed", "unknown"))


def deliveries_csv(request: Request) -> Response:
    """Every page of the run's list, as it is filtered."""
    site = site_of(request)
    run, text = site.run(**request.path_params), io.StringIO()
    writer, zone = csv.writer(text), site.zone(site.pipeline(run.pipeline))
    writer.writerow(
        ["address", "key", "report", "item", "channel", "status", "version_held", "outdated", "when", "detail"]
    )
    for standing in _filtered(request, site.state.delivery_history.of_run(run.run_key)):
        each = standing.delivery
        writer.writerow(
            [
                *map(_as_text, (each.address, each.burst_key, each.task, each.item, each.channel)),
                *(each.shown_status, standing.version_held, "true" if standing.is_outdated else "false"),
                *(each.updated_at.astimezone(zone).isoformat(timespec="seconds"), _as_text(each.detail)),
            ]
        )
    name = quote(f"{run.pipeline}-{run.run_id}-{request.query_params.get('status') or 'deliveries'}.csv", safe="")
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
