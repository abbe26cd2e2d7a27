"""Hands a pressed button to the scheduler, after asking if it would mail more than one person."""

import threading
from urllib.parse import parse_qsl, urlencode, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from milkrun.api.controls import Controls, NeedsConfirmation
from milkrun.core.errors import UsageError
from milkrun.resources import Resources
from milkrun.runner.page_links import path_of
from milkrun.state.backfills import BackfillScope
from milkrun.web.render import page
from milkrun.web.site import person_of, read_form, site_of

_PRESSES_REMEMBERED = 1000


class Buttons:
    def __init__(self) -> None:
        # Each drawing of a page marks its forms, so a double click or a repeated post resends no mail.
        self._actions: dict[int, int] = {}
        self._lock = threading.Lock()

    async def press(self, request: Request) -> Response:
        return await run_in_threadpool(self._answer, request, await read_form(request))

    def _answer(self, request: Request, form: dict[str, str]) -> Response:
        name = request.path_params["pipeline"]
        back = _way_back(form.get("back") or request.headers.get("referer", ""), path_of(name, form.get("run_id")))
        try:
            action = self._once(request, name, form)
        except NeedsConfirmation as question:
            fields = {key: value for key, value in form.items() if key not in ("action", "mark")}
            fields |= {"back": back, "confirmed": str(question.audience.deliveries)}
            return page(request, "confirm.html", busy=None, name=name, question=question, asked=form, fields=fields)
        return RedirectResponse(f"{back}{'&' if '?' in back else '?'}notice={action}" if action else back, 303)

    def _once(self, request: Request, name: str, form: dict[str, str]) -> int:
        """Returns the number of the action, or 0 for a button that is none."""
        site, press = site_of(request), hash((name, *form.items()))
        if form.get("action") == "read":
            site.state.actions.mark_read(_number(form, "notice") or 0)
            return 0
        with self._lock:
            if press not in self._actions or "mark" not in form:
                # The last good settings, so that a broken milkrun.yml stops no button.
                with Resources(site.environment) as resources:
                    controls = Controls(resources, person_of(request).name)
                    _act(controls, name, form)
                if len(self._actions) >= _PRESSES_REMEMBERED:
                    del self._actions[next(iter(self._actions))]
                self._actions[press] = controls.last_action
            return self._actions[press]


def _way_back(url: str, otherwise: str) -> str:
    """The page that the button was on, with the reader's place. It never leads to another site."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return otherwise
    if parts.path != "/" and not parts.path.startswith(("/pipelines/", "/deliveries")):
        return otherwise
    query = urlencode([pair for pair in parse_qsl(parts.query) if pair[0] != "notice"])
    return f"{parts.path}?{query}" if query else parts.path


def _number(form: dict[str, str], name: str) -> int | None:
    text = form.get(name, "")
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 16 else None


def _act(controls: Controls, name: str, form: dict[str, str]) -> None:
    def field(key: str) -> str:
        if key not in form:
            raise UsageError(f'"{key}" is empty; fill it in')
        return form[key]

    target = f"{name}.{form['task']}" if "task" in form else name
    send, confirmed = "withhold" not in form, _number(form, "confirmed")
    match field("action"):
        case "run" if "run_id" in form:
            reload, task = "reload" in form, form.get("task", "")
            controls.ask_to_run_again(name, form["run_id"], send=send, reload=reload, task=task, confirmed=confirmed)
        case "run" if "time" in form:
            controls.ask_to_run(name, at=f"{field('date')}T{form['time']}", send=send, confirmed=confirmed)
        case "run":
            controls.ask_to_run(name, date=form.get("date"), send=send, confirmed=confirmed)
        case "retry":
            controls.ask_to_retry(name, field("run_id"), send=send, confirmed=confirmed)
        case "resend" if "report" in form:
            delivery = form["report"], form.get("item", ""), form.get("key", ""), field("channel"), field("address")
            controls.ask_to_resend(name, field("run_id"), delivery, confirmed=confirmed)
        case "resend":
            controls.ask_to_resend(name, field("run_id"), field("who"), confirmed=confirmed)
        case "backfill" if "undelivered" in form:
            controls.ask_to_backfill(name, None, None, "undelivered", send=True, confirmed=confirmed)
        case "backfill":
            scope: BackfillScope = "all" if "everything" in form else "unfinished"
            controls.ask_to_backfill(
                name, field("first"), field("last"), scope, send="send" in form, confirmed=confirmed
            )
        case "cancel" if "backfill" in form:
            controls.cancel_backfill(name, _number(form, "backfill") or 0)
        case "cancel":
            controls.cancel(name, form.get("run_id", ""))
        case "suspend":
            controls.suspend(target)
        case "resume":
            controls.resume(target)
        case "dismiss":
            controls.dismiss(name, run_id=form.get("run_id", ""))
        case other:
            raise UsageError(f'there is no button "{other}"')
