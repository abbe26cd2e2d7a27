"""Serves the page on a thread of its own."""

import socket
import threading
from contextlib import ExitStack, closing
from typing import Self

import uvicorn

from milkrun.api.project import Project
from milkrun.core.errors import MilkrunError, UsageError
from milkrun.core.redaction import hide
from milkrun.runner.page_links import record_url
from milkrun.runner.scheduler.loop import Scheduler
from milkrun.state.store import open_state
from milkrun.web.access_key import own_key, provide_key
from milkrun.web.app import application
from milkrun.web.origins import is_loopback
from milkrun.web.site import Site

_SECONDS_TO_FINISH = 3
# A browser cannot open "every address".
_FOR_A_BROWSER = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "[::]": "[::1]"}


class WebServer:
    """Listens inside its `with` block. With port 0 the system picks one, and `url` names it."""

    url: str
    # What became of the owner's key, if the log should say so.
    key_note: str
    has_key: bool

    def __init__(self, project: Project, scheduler: Scheduler, host: str, port: int, token: str | None) -> None:
        settings = scheduler.catalog.environment.serve
        if not (token or settings.people or settings.proxy or is_loopback(host)):
            raise UsageError(
                f'other machines could reach the page on "{host}", where nobody has a token; add "people" under '
                '"serve", set MILKRUN_TOKEN, or use 127.0.0.1'
            )
        if token:
            hide(token)
        self._project, self._scheduler = project, scheduler
        self._host, self._port, self._token = host, port, token or None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            listener = stack.enter_context(self._listen())
            host = f"[{self._host}]" if listener.family == socket.AF_INET6 else self._host
            port = listener.getsockname()[1]
            self.url = f"http://{host}:{port}"
            folder = self._scheduler.catalog.environment.work_folder
            self.key_note = provide_key(folder)
            self.has_key = own_key(folder) is not None
            record_url(folder, f"http://{_FOR_A_BROWSER.get(host, host)}:{port}")
            state = stack.enter_context(closing(open_state(self._scheduler.catalog.environment)))
            config = uvicorn.Config(
                application(Site(self._project, self._scheduler, state), self._host, self._token),
                log_config=None,
                log_level="error",
                access_log=False,  # It would hold signed links and sign-in addresses.
                lifespan="off",
                ws="none",
                server_header=False,
                timeout_graceful_shutdown=_SECONDS_TO_FINISH,
            )
            server = uvicorn.Server(config)
            thread = threading.Thread(target=server.run, args=([listener],), name="web", daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
        try:
            listener = socket.create_server((self._host, self._port), family=family)
        except (OSError, OverflowError) as error:
            reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
            raise MilkrunError(
                f"cannot listen on {self._host}, port {self._port}: {reason}; choose another --port or --host"
            ) from error
        # Otherwise a response's body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
