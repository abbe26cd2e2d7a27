"""One folder of a mailbox: its mails from allowed senders, each asked about once, and their attachments."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from email.message import Message
from email.parser import HeaderParser
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from milkrun.core.errors import MilkrunError
from milkrun.core.stop import Stop
from milkrun.core.units import ByteSize
from milkrun.stages.mail_parts import MailPart, Senders, attachments_of, decoded, name_in_headers
from milkrun.stages.mail_paths import mail_folder
from milkrun.stages.remote import Client

# It is held in memory. Few servers take a mail of a fifth of this.
LARGEST_PART = ByteSize(250_000_000)
# imaplib refuses a line of more than 1 MB, and a search answers in one line.
_SEARCHED_AT_ONCE = 50_000
# Servers limit the length of a command.
_FETCHED_AT_ONCE = 500
_HEADERS = "BODY.PEEK[HEADER.FIELDS (FROM DATE MESSAGE-ID SUBJECT)]"
_DAY = 86400
_USUAL_ENDING = re.compile(r"\.(csv|tsv|txt|jsonl?|xml|parquet|xls.?|zip|gz|gpg|pgp|pdf|docx?|png|jpe?g)$", re.I)


class Mail(NamedTuple):
    uid: int
    received: int
    # By their paths.
    parts: dict[str, MailPart]


class ImapFolder:
    """For one thread at a time. Call `select` before the rest, whenever the connection may be new."""

    def __init__(self, name: str, senders: Senders, max_age: float | None) -> None:
        self._name, self._senders, self._max_age = name, senders, max_age
        self._state: dict[bytes, Any] = {}
        # By UID. None for a stranger's.
        self._mails: dict[int, Mail | None] = {}
        # A mail that was delivered twice gives a path two holders.
        self._holders: dict[str, list[Mail]] | None = None
        self.counts: Counter[str] = Counter()

    def select(self, client: Client, *, to_delete: bool = False) -> None:
        try:
            state = client.select_folder(self._name, readonly=not to_delete)
        except IMAPClientError as error:
            if type(error) is IMAPClientAbortError:
                raise
            raise MilkrunError(f"the folder cannot be opened ({error}); check the stage's url") from error
        if state.get(b"UIDVALIDITY") != self._state.get(b"UIDVALIDITY"):  # The numbers now stand for other mails.
            self._mails, self._holders = {}, None
        self._state = state

    def read(self, client: Client, stop: Stop) -> dict[str, list[Mail]]:
        oldest = time.time() - self._max_age if self._max_age else float("-inf")
        uids = sorted(self._search(client, oldest))
        unknown = [uid for uid in uids if uid not in self._mails]
        for start in range(0, len(unknown), _FETCHED_AT_ONCE):
            stop.check()
            self._learn(client, unknown[start : start + _FETCHED_AT_ONCE])
        mails = [mail for uid in uids if (mail := self._mails.get(uid)) and mail.received >= oldest]
        holders = defaultdict(list)
        for mail in mails:
            for path in mail.parts:
                holders[path].append(mail)
        self._holders, self.counts = dict(holders), Counter(all=len(uids), allowed=len(mails))
        return self._holders

    def holders(self, client: Client, path: str, stop: Stop) -> list[Mail]:
        """Those of the last listing that are still there."""
        known = (self.read(client, stop) if self._holders is None else self._holders).get(path, [])
        present = client.search(["UNDELETED", "UID", ",".join(str(mail.uid) for mail in known)]) if known else ()
        return [mail for mail in known if mail.uid in present]

    def content(self, client: Client, mail: Mail, path: str) -> bytes:
        part = mail.parts[path]
        if part.size > LARGEST_PART:
            raise MilkrunError(f"it is larger than the limit of {LARGEST_PART} for an attachment")
        answer = client.fetch([mail.uid], [f"BODY.PEEK[{part.section}]"]).get(mail.uid, {})
        content = answer.get(f"BODY[{part.section}]".encode())
        # Exchange only estimates sizes, so they cannot be compared.
        if not isinstance(content, bytes) or (part.size and not content):
            raise MilkrunError("the server gave nothing for it; run again", retryable=True)
        return decoded(content, part.encoding)

    def expunge(self, client: Client, mails: Sequence[Mail]) -> None:
        uids = [mail.uid for mail in mails]
        client.delete_messages(uids, silent=True)
        # A plain EXPUNGE would also remove what a person has marked as deleted, and may want back.
        if client.has_capability("UIDPLUS"):
            client.uid_expunge(uids)
        if client.search(["UNDELETED", "UID", ",".join(map(str, uids))]):
            raise MilkrunError("the server has kept the mail; check what the login may do in this folder")

    def _search(self, client: Client, oldest: float) -> Iterator[int]:
        """Not by FROM: servers match it by words or in an index that lags, and a mail must not be missed."""
        criteria: list[Any] = ["UNDELETED"]
        if oldest > _DAY:  # SINCE goes by the day, in a zone of the server's choice.
            criteria += ["SINCE", datetime.fromtimestamp(oldest - _DAY, UTC).date()]
        if self._state.get(b"EXISTS", 0) <= _SEARCHED_AT_ONCE:
            yield from client.search(criteria)
            return
        for first in range(min(client.search(["1"]), default=1), max(client.search(["*"])) + 1, _SEARCHED_AT_ONCE):
            yield from client.search([*criteria, "UID", f"{first}:{first + _SEARCHED_AT_ONCE - 1}"])

    def _learn(self, client: Client, uids: Sequence[int]) -> None:
        """Only an allowed sender's mail is looked into, so that a stranger's cannot break a listing."""
        allowed = {}
        for uid, answer in _fetched(client, uids, [_HEADERS]).items():
            text = next((value for key, value in answer.items() if key.startswith(b"BODY[")), None)
            if not isinstance(text, bytes):
                raise MilkrunError("the server gave no headers for a mail; run again", retryable=True)
            headers = HeaderParser().parsestr(text.decode(errors="replace"))
            if sender := self._senders.allowed_in(headers.get_all("From", [])):
                allowed[uid] = sender, headers
            else:
                self._mails[uid] = None
        for uid, answer in _fetched(client, list(allowed), ["INTERNALDATE", "BODYSTRUCTURE"]).items():
            if not (answer.get(b"INTERNALDATE") and answer.get(b"BODYSTRUCTURE")):
                raise MilkrunError("the server did not describe a mail; run again", retryable=True)
            parts = [_with_whole_name(client, uid, part) for part in attachments_of(answer[b"BODYSTRUCTURE"])]
            self._mails[uid] = _mail(uid, *allowed[uid], answer[b"INTERNALDATE"], parts)


def _with_whole_name(client: Client, uid: int, part: MailPart) -> MailPart:
    """A name such as `sales` or `sales.jan` may have been cut short, and no pattern would then match it."""
    if _USUAL_ENDING.search(part.name):
        return part
    answer = client.fetch([uid], [f"BODY.PEEK[{part.section}.MIME]"]).get(uid, {})
    name = name_in_headers(answer.get(f"BODY[{part.section}.MIME]".encode()) or b"")
    return part._replace(name=name or part.name)


def _fetched(client: Client, uids: Sequence[int], items: list[str]) -> dict[int, dict[bytes, Any]]:
    """A mail may be deleted meanwhile, but one that is there must not be left out."""
    answers: dict[int, dict[bytes, Any]] = client.fetch(uids, items)
    if (absent := [str(uid) for uid in uids if uid not in answers]) and client.search(["UID", ",".join(absent)]):
        raise MilkrunError("the server left out a mail; run again", retryable=True)
    return answers


def _mail(uid: int, sender: str, headers: Message, received: datetime, attachments: list[MailPart]) -> Mail:
    sent = _sent(headers)
    identity: list[object] = ["".join(headers.get(name, "").split()) for name in ("Message-ID", "Subject")]
    if not (sent and identity[0]):
        identity += [received.timestamp(), [(part.name, part.size) for part in attachments]]
    folder = mail_folder(sent or received, sender, repr(identity))
    parts, seen = {}, Counter[str]()
    for part in attachments:
        # A second file of one name keeps that name, or the pattern would pass it over.
        seen[part.name] += 1
        parts[f"{folder}{f'.{seen[part.name]}' if seen[part.name] > 1 else ''}/{part.name}"] = part
    return Mail(uid, int(received.timestamp()), parts)


def _sent(headers: Message) -> datetime | None:
    with suppress(ValueError, OverflowError, TypeError, IndexError):
        sent = parsedate_to_datetime(headers.get("Date", ""))
        if 1990 < sent.year < 9000:
            return sent if sent.tzinfo else sent.replace(tzinfo=UTC)
    return None
