"""A mail server on loopback, for the bursts."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from aiosmtpd.controller import Controller


class Inbox:
    def __init__(self, port: int) -> None:
        self.port = port
        self._latest: dict[tuple[str, str], bytes] = {}

    async def handle_DATA(self, server: Any, session: Any, envelope: Any) -> str:
        self._latest[envelope.mail_from, envelope.rcpt_tos[0]] = envelope.content
        return "250 OK"

    def digests(self, sender: str, digest: Callable[[bytes], int]) -> dict[str, int]:
        """By recipient, of the latest mail from `sender` at example.com."""
        return {to: digest(mail) for (origin, to), mail in self._latest.items() if origin == f"{sender}@example.com"}


@contextmanager
def open_inbox() -> Iterator[Inbox]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        inbox = Inbox(probe.getsockname()[1])
    server = Controller(inbox, "127.0.0.1", inbox.port, server_hostname="localhost")
    server.start()
    try:
        yield inbox
    finally:
        server.stop()
