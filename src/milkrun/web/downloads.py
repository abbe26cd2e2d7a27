"""Streams report files from their stages."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from urllib.parse import quote
from zoneinfo import ZoneInfo

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from milkrun.config.environment import Environment
from milkrun.core import clock
from milkrun.delivery.links import read_grant
from milkrun.resources import Resources
from milkrun.web.render import bare_page
from milkrun.web.site import site_of

_CHUNK = 1 << 20
CHANGED = "This file was removed or changed after it was built."
_COPY_IT_WHOLE = (
    "A mail program may have split it over two lines. Copy all of it, up to the end of the file's name, into the "
    "address bar. If that does not help, ask its sender for a new link."
)


def report_file(request: Request) -> Response:
    """Only a file that the run is on record as having built."""
    site = site_of(request)
    run = site.run(**request.path_params)
    wanted = request.query_params.get("stage"), request.query_params.get("path")
    for file in (file for _, version in site.state.views.versions(run.run_key) for file in version.files):
        if (file.stage, file.path) == wanted:
            return Download(site.environment, file.stage, file.path, file.size)
    raise HTTPException(404, "This run built no such file.")


def linked_file(request: Request) -> Response:
    site, name = site_of(request), request.path_params["name"]
    environment = site.environment
    if not (grant := read_grant(environment, request.path_params["signed"])):
        raise HTTPException(404, f"This link is incomplete, or no longer valid. {_COPY_IT_WHOLE}")
    if grant.path.rpartition("/")[2] != name:
        return _cut_link(request)
    if clock.now().timestamp() > grant.expires:
        raise HTTPException(410, "This link has expired. Ask its sender for a new one.")
    if "as_sent" not in request.query_params and (
        at := site.state.delivery_history.corrected_at(grant.stage, grant.path)
    ):
        # Not 200, or a program that fetches the link would take this page for the file.
        return bare_page("corrected.html", 409, file_name=name, at=at.astimezone(ZoneInfo(environment.timezone)))
    return Download(environment, grant.stage, grant.path, grant.size)


def _cut_link(request: Request) -> Response:
    raise HTTPException(404, f"This link is incomplete. {_COPY_IT_WHOLE}")


CUT_LINKS = [Route(path, _cut_link) for path in ("/files/", "/files/{signed}", "/files/{signed}/")]


class Download(StreamingResponse):
    def __init__(self, environment: Environment, stage_name: str, path: str, size: int, name: str = "") -> None:
        with ExitStack() as stack:
            stage = stack.enter_context(Resources(environment)).stage(stage_name)
            stored = stage.stat(path)
            if not (stored and stage.is_same_size(stored.size, size)):
                raise HTTPException(410, CHANGED)
            self._file = stack.enter_context(stage.open(path))
            # A listing's size may be rounded up, and so may `size`, if the warehouse wrote the file.
            length = self._file.seek(0, os.SEEK_END)
            if not stage.is_same_size(length, size):
                raise HTTPException(410, CHANGED)
            self._file.seek(0)
            self._stack = stack.pop_all()
        name = quote(name or path.rpartition("/")[2], safe="")
        headers = {"Content-Length": str(length), "Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
        super().__init__(self._chunks(), headers=headers, media_type="application/octet-stream")

    def _chunks(self) -> Iterator[bytes]:
        while chunk := self._file.read(_CHUNK):
            yield chunk

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._stack:
            await super().__call__(scope, receive, send)
