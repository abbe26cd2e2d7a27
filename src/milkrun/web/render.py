"""Fills in the web page's templates."""

import secrets
from datetime import datetime, tzinfo
from functools import partial
from typing import Any

from jinja2 import PackageLoader
from starlette.requests import Request
from starlette.responses import HTMLResponse

from milkrun.core import clock
from milkrun.core.units import ByteSize, Duration
from milkrun.runner.page_links import path_of
from milkrun.state.actions import ActionRecord
from milkrun.web import wording
from milkrun.web.pages.render import PAGES
from milkrun.web.site import here, person_of, site_of

# Colour never carries a status alone.
SIGNS = {
    **dict.fromkeys(["succeeded", "passed", "sent", "approved"], "✓"),
    **dict.fromkeys(["failed", "broken", "rejected", "expired"], "✕"),
    **dict.fromkeys(["waiting", "queued", "unapproved"], "…"),
    **dict.fromkeys(["running", "sending"], "▸"),
    **dict.fromkeys(["held", "suspended", "withheld", "blocked", "paused"], "‖"),
    **dict.fromkeys(["warned", "missed", "partial", "late", "unsent"], "!"),
    **dict.fromkeys(["skipped", "cancelled", "replaced"], "–"),
    "unknown": "?",
}
_UNREAD_SHOWN = 5


def took(record: Any) -> str:
    """Of a run or a task. One that is running has taken this long so far."""
    end = clock.now() if record.status in ("running", "waiting", "blocked") else record.ended_at
    if not (record.started_at and end) or record.status == "missed":
        return ""
    return str(Duration(max((end - record.started_at).total_seconds(), 0)))


def _local(moment: datetime, zone: tzinfo) -> str:
    local = moment.astimezone(zone)
    day = "today" if local.date() == clock.now().astimezone(zone).date() else f"{local:%Y-%m-%d}"
    return f"{day} {local:%H:%M:%S}".removesuffix(":00") + f" {local:%Z}"


_TEMPLATES = PAGES.overlay(loader=PackageLoader("milkrun.web"), auto_reload=False)
_TEMPLATES.filters = {
    **PAGES.filters,
    "local": _local,
    "took": took,
    "size": ByteSize,
    "with_buttons": wording.with_buttons,
}
_TEMPLATES.globals = {
    **PAGES.globals,
    "path_of": path_of,
    "signs": SIGNS,
    "buttons": wording.BUTTONS,
    "effects": wording.EFFECTS,
    "action_names": wording.ACTION_NAMES,
    "group_names": wording.GROUP_NAMES,
}


def bare_page(template: str, status: int, **values: Any) -> HTMLResponse:
    """One that tells nothing about the project."""
    return HTMLResponse(_TEMPLATES.get_template(template).render(values), status)


def page(request: Request, template: str, *, busy: bool | None, **values: Any) -> HTMLResponse:
    """A page that is `busy` refreshes itself more often, and with None it never does.

    It shows the notices of the pipeline `name` and of the `run`, if those are among the values.
    """
    site, name, run = site_of(request), values.get("name"), values.get("run")
    notices = [] if busy is None else _notices(request, name, run and run.run_id)
    is_awaited = any(each.outcome in ("queued", "started") for each in notices)
    return bare_page(
        template,
        200,
        project=site.project.root.name,
        environment=site.environment.name,
        healthy=site.scheduler.is_healthy(),
        settings_problem=site.scheduler.catalog.settings_problem,
        refresh_seconds=busy is not None and (1 if busy or is_awaited else 10),
        notice_list=notices,
        notice_zone=site.zone(site.pipeline(name or "")),
        has_run=lambda action: site.state.runs.get(f"{site.environment.name}/{action.pipeline}/{action.run_id}"),
        here=partial(here, request),
        person=person_of(request),
        mark=secrets.token_hex(8),
        **values,
    )


def _notices(request: Request, pipeline: str | None, run_id: str | None) -> list[ActionRecord]:
    """What came of the reader's last press, and each request that has failed until somebody marks it as read."""
    actions, number = site_of(request).state.actions, request.query_params.get("notice", "")
    notices = actions.latest(pipeline, run_id, unread=True, limit=_UNREAD_SHOWN)
    own = actions.get(int(number)) if number.isascii() and number.isdecimal() and len(number) < 16 else None
    if own and own not in notices and pipeline in (None, own.pipeline) and (not run_id or own.run_id in ("", run_id)):
        notices.insert(0, own)
    return notices
