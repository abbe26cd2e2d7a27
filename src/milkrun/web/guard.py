"""Decides who may read the page and press its buttons, and signs people in and out."""

import os
import socket

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from milkrun.core.errors import MilkrunError, describe
from milkrun.delivery.links import base_url
from milkrun.web import origins
from milkrun.web.access_key import own_key
from milkrun.web.people import BY_KEY, credential_of, people_by_credential, person_from_proxy
from milkrun.web.render import bare_page
from milkrun.web.sessions import SESSION_SECONDS, TICKET_MINUTES, Sessions
from milkrun.web.sign_in_address import SIGN_IN
from milkrun.web.site import Person, Site, read_form

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# A link carries its own proof, and the others tell nothing about the project.
_OPEN_TO_ALL = ("/files/", "/approvals/", "/static/", "/healthz/")
_SIGN_OUT = "/sign-out"
_READING = ("GET", "HEAD")


class Guard:
    def __init__(self, app: ASGIApp, site: Site, host: str, token: str | None) -> None:
        self._app, self._site, self._token = app, site, token
        self._own_names = {host.lower(), socket.gethostname().lower()}
        folder = site.environment.work_folder
        # Without a private file, sessions end with the process.
        self._sessions = Sessions(own_key(folder) or os.urandom(32), folder)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The guard looks into a form for a token, and the page then reads the same form.
        received: list[Message] = []

        async def receive_and_keep() -> Message:
            received.append(await receive())
            return received[-1]

        async def receive_again() -> Message:
            return received.pop(0) if received else await receive()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer: ASGIApp | None = None
        if not f"{scope['path']}/".startswith(_OPEN_TO_ALL):
            try:
                answer = await self._own_answer(Request(scope, receive_and_keep))
            except HTTPException as refusal:
                answer = _refusal(refusal.detail, refusal.status_code)
            except (MilkrunError, OSError) as error:
                answer = _refusal(describe(error), 503)
            except ClientDisconnect:
                return
        await (answer or self._app)(scope, receive_again, send_with_headers)

    async def _own_answer(self, request: Request) -> Response | None:
        """None lets the request through."""
        environment, path = self._site.environment, request.scope["path"]
        public, people = base_url(environment), people_by_credential(environment.serve, self._token)
        origins.require_same_origin(request, public)
        if person := _bearer(request, people):
            return _admit(request, person)
        origins.require_known_host(request, self._own_names, public)
        if path == "/metrics" and not (self._token or environment.serve.proxy) and origins.is_local(request, public):
            return None

        from_proxy = person_from_proxy(request.headers, environment.serve)
        person = from_proxy or self._signed_in(request, people)
        has_tokens = len(people) > 1
        if request.method == "GET" and path == SIGN_IN:
            ticket = request.query_params.get("ticket", "")
            if self._sessions.redeem(ticket):
                return self._start_session(request, BY_KEY, "/")
            return RedirectResponse("/", 303) if person else _sign_in_page(has_tokens, "ticket" if ticket else "")
        if request.method == "POST" and path == _SIGN_OUT:
            if from_proxy:
                raise HTTPException(400, "A proxy in front of this page signed you in, so sign out there.")
            return self._end_session(request)
        if request.method == "POST" and (token := (await read_form(request)).get("token")):
            if credential := credential_of(token, people):
                return self._start_session(request, credential, _address_asked_for(request))
            return _sign_in_page(has_tokens, "token")
        return _admit(request, person) if person else _sign_in_page(has_tokens)

    def _signed_in(self, request: Request, people: dict[str, Person]) -> Person | None:
        found = self._sessions.fingerprint_in(request.cookies.get(self._sessions.cookie_name, ""))
        return next((person for each, person in people.items() if self._sessions.fingerprint(each) == found), None)

    def _start_session(self, request: Request, credential: str, address: str) -> Response:
        response = RedirectResponse(address, 303)
        response.set_cookie(
            self._sessions.cookie_name,
            self._sessions.start(credential),
            max_age=SESSION_SECONDS,
            httponly=True,
            samesite="lax",
            secure=origins.is_https(request),
        )
        return response

    def _end_session(self, request: Request) -> Response:
        self._sessions.end(request.cookies.get(self._sessions.cookie_name, ""))
        response = RedirectResponse("/", 303)
        response.delete_cookie(self._sessions.cookie_name)
        return response


def _bearer(request: Request, people: dict[str, Person]) -> Person | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    credential = credential_of(token, people) if scheme.lower() == "bearer" else None
    return people[credential] if credential else None


def _admit(request: Request, person: Person) -> Response | None:
    if request.method not in _READING and not person.may_operate:
        return _refusal(
            f"You are signed in as {person.name}, a viewer, so nothing was changed. Ask an operator to do this.", 403
        )
    request.scope["milkrun.person"] = person
    return None


def _address_asked_for(request: Request) -> str:
    """The form posts to the page that was asked for. One slash keeps the way back on this site."""
    path, query = (str(request.scope[part], "latin-1") for part in ("raw_path", "query_string"))
    return "/" + path.lstrip("/\\") + (f"?{query}" if query else "")


def _sign_in_page(has_tokens: bool, wrong: str = "") -> Response:
    response = bare_page("sign_in.html", 401, has_tokens=has_tokens, wrong=wrong, minutes=TICKET_MINUTES)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _refusal(message: str, status: int) -> Response:
    return bare_page("refused.html", status, message=message)
