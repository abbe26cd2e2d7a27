"""A folder of an IMAP mailbox, whose files are the attachments of the mails from allowed senders."""

import socket
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from milkrun.config.environment import Environment
from milkrun.config.model.inboxes import MailboxSettings
from milkrun.core.background import until_stopped
from milkrun.core.errors import MilkrunError
from milkrun.core.redaction import redact
from milkrun.core.retry import with_retries
from milkrun.core.text import count, shorten
from milkrun.core.variables import expand
from milkrun.stages.base import Stage, StageFile
from milkrun.stages.imap_folder import ImapFolder, Mail
from milkrun.stages.imap_login import ImapLogin
from milkrun.stages.mail_parts import Senders
from milkrun.stages.remote import FIRST_DELAY, RETRIES, Client

T = TypeVar("T")


class ImapStage(Stage):
    writes_in_place = False
    makes_up_folders = True

    def __init__(self, settings: MailboxSettings, environment: Environment) -> None:
        self._login = ImapLogin(settings, environment)
        name = settings.parts()[2]
        self._name = "INBOX" if name.upper() in ("", "INBOX") else name
        self._folder = ImapFolder(self._name, Senders(list(map(expand, settings.senders))), settings.max_age)
        # At most one, since providers allow a user few. In a list, so that every view of the stage shares it.
        self._idle: list[Client] = []
        self._lock = threading.Lock()

    def files(self, prefix: str = "") -> Iterator[StageFile]:
        holders = self._do("list", "", lambda client: self._folder.read(client, self._stop))
        return (_described(path, mails) for path, mails in holders.items() if path.startswith(prefix))

    def why_empty(self) -> str:
        return f"it has {self._census()}, and no attachment"

    def _census(self) -> str:
        counts = self._folder.counts
        return f'{count(counts["all"], "mail")}, {counts["allowed"]:,} of them from "senders"'

    def stat(self, path: str) -> StageFile | None:
        mails = self._do("read", path, lambda client: self._folder.holders(client, path, self._stop))
        return _described(path, mails) if mails else None

    def fetch(self, path: str, scratch: Path) -> Path:
        def download(client: Client) -> bytes:
            if not (mails := self._folder.holders(client, path, self._stop)):
                raise MilkrunError("its mail is no longer in the folder")
            content = self._folder.content(client, mails[0], path)
            if any(self._folder.content(client, mail, path) != content for mail in mails[1:]):
                raise MilkrunError(
                    "mails with one Message-ID, date and subject hold different contents for it; "
                    "move the wrong one out of the folder"
                )
            return content

        target = scratch / uuid.uuid4().hex
        target.write_bytes(self._do("read", path, download))
        return target

    def deleted_with(self, path: str) -> list[StageFile]:
        def others(client: Client) -> list[StageFile]:
            paths = {each for mail in self._folder.holders(client, path, self._stop) for each in mail.parts} - {path}
            found = {each: self._folder.holders(client, each, self._stop) for each in sorted(paths)}
            return [_described(each, mails) for each, mails in found.items() if mails]

        return self._do("read", path, others)

    def delete(self, path: str) -> None:
        def expunge(client: Client) -> None:
            if mails := self._folder.holders(client, path, self._stop):
                self._folder.expunge(client, mails)

        self._do("delete", path, expunge, to_delete=True)

    def put(self, source: Path, path: str) -> None:
        raise MilkrunError(f"milkrun only reads {self.location()}; write to a folder, a bucket or SFTP")

    def location(self, path: str = "") -> str:
        return f"{self._login.url}/{self._name}/{path}".removesuffix("/")

    def probe(self, *, must_exist: bool) -> str:
        files = count(len(list(self.files())), "attachment")
        return f"logged in; {self.location()} has {self._census()}, with {files}"

    def close(self) -> None:
        while self._idle:
            client = self._idle.pop()
            with suppress(Exception):  # The work is done, and a bad goodbye must not fail it.
                client.socket().settimeout(2)
                client.logout()
            _hang_up(client)

    def _do(self, doing: str, path: str, action: Callable[[Client], T], *, to_delete: bool = False) -> T:
        def talk() -> T:
            with self._lock:
                self._stop.check()
                client = self._idle.pop() if self._idle else self._login.connect()
                try:
                    with self._stop.interrupting(lambda: _interrupt(client)):
                        self._folder.select(client, to_delete=to_delete)
                        result = action(client)
                except BaseException:
                    _hang_up(client)
                    raise
                self._idle.append(client)
                return result

        def attempt() -> T:
            try:
                return until_stopped(talk, self._stop)
            except (OSError, IMAPClientError, MilkrunError, UnicodeError, RecursionError) as error:
                self._stop.check()
                reason, retryable = _explain(error)
                raise MilkrunError(f"cannot {doing} {self.location(path)}: {reason}", retryable=retryable) from error

        return with_retries(attempt, retries=RETRIES, delay=FIRST_DELAY, stop=self._stop)


def _explain(error: Exception) -> tuple[str, bool]:
    """The reason, and whether the error is transient."""
    if isinstance(error, MilkrunError):
        return str(error), error.retryable
    said = shorten(redact(str(error)), 300)
    if isinstance(error, OSError | IMAPClientAbortError):
        return f"the connection failed ({said})", True
    # A server that is busy or throttles refuses a command just as one does that never will take it.
    return said, isinstance(error, IMAPClientError)


def _described(path: str, mails: list[Mail]) -> StageFile:
    sizes, received = [mail.parts[path].size for mail in mails], [mail.received for mail in mails]
    # A further copy of the mail changes the version, so that the copies are compared.
    return StageFile(path, sizes[0], min(received), f"{sum(sizes)}:{min(received)}")


def _interrupt(client: Client) -> None:
    with suppress(OSError):
        socket.socket.shutdown(client.socket(), socket.SHUT_RDWR)  # That of ssl is not safe beside a read.


def _hang_up(client: Client) -> None:
    with suppress(OSError):
        client.shutdown()
