"""Fills in the web page's templates."""

import secrets
from datetime import datetime, tzinfo
from functools import partial
from typing import Any
from urllib.parse import quote

from jinja2 import PackageLoader
from starlette.requests import Request
from starlette.responses import HTMLResponse

from milkrun.core import clock
from milkrun.core.units import ByteSize, Duration
from milkrun.web.pages.render import PAGES
from milkrun.web.site import here, person_of, site_of

# Colour never carries a status alone.
SIGNS = {
    **dict.fromkeys(["succeeded", "passed", "sent"], "✓"),
    **dict.fromkeys(["failed", "broken"], "✕"),
    **dict.fromkeys(["running", "sending"], "▸"),
    **dict.fromkeys(["held", "suspended", "withheld"], "‖"),
    **dict.fromkeys(["warned", "missed", "partial"], "!"),
    **dict.fromkeys(["skipped", "cancelled"], "–"),
    "unknown": "?",
}
_ASKED = {
    **{action: f"The {action} was requested." for action in ("run", "retry", "resend", "backfill")},
    "cancel": "Cancelling was requested.",
    "suspend": "Suspended.",
    "resume": "Resumed.",
}


def path_of(pipeline: str, run_id: str | None = None) -> str:
    return f"/pipelines/{quote(pipeline, safe='')}" + (f"/runs/{quote(run_id, safe='')}" if run_id else "")


def took(record: Any) -> str:
    """Of a run or a task. One that is running has taken this long so far."""
    end = clock.now() if record.status == "running" else record.ended_at
    if not (record.started_at and end) or record.status == "missed":
        return ""
    return str(Duration(max((end - record.started_at).total_seconds(), 0)))


def _local(moment: datetime, zone: tzinfo) -> str:
    local = moment.astimezone(zone)
    day = "today" if local.date() == clock.now().astimezone(zone).date() else f"{local:%Y-%m-%d}"
    return f"{day} {local:%H:%M:%S}".removesuffix(":00") + f" {local:%Z}"


_TEMPLATES = PAGES.overlay(loader=PackageLoader("milkrun.web"), auto_reload=False)
_TEMPLATES.filters = {**PAGES.filters, "local": _local, "took": took, "size": ByteSize}
_TEMPLATES.globals = {**PAGES.globals, "path_of": path_of, "signs": SIGNS}


def bare_page(template: str, status: int, **values: Any) -> HTMLResponse:
    """One that tells nothing about the project."""
    return HTMLResponse(_TEMPLATES.get_template(template).render(values), status)


def page(request: Request, template: str, *, busy: bool, **values: Any) -> HTMLResponse:
    """A page that is `busy` refreshes itself more often."""
    site, asked = site_of(request), _ASKED.get(request.query_params.get("asked", ""))
    return bare_page(
        template,
        200,
        project=site.project.root.name,
        environment=site.environment.name,
        healthy=site.scheduler.is_healthy(),
        settings_problem=site.scheduler.catalog.settings_problem,
        refresh_seconds=1 if busy or asked else 10,
        asked=asked,
        here=partial(here, request),
        person=person_of(request),
        mark=secrets.token_hex(8),
        **values,
    )
