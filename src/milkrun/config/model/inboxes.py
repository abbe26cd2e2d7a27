"""The stages that milkrun only reads: a mailbox, and a web server."""

import re
from typing import ClassVar

from milkrun.config.model.base import Problems, default
from milkrun.config.model.channels import OAuth
from milkrun.config.model.stages import StageSettings
from milkrun.core.units import ByteSize, Duration

_HOST = r"(?P<host>[\w.-]+|\[[\da-fA-F:]+\])(:(?P<port>\d{1,5}))?"
IMAP_SERVER = re.compile(rf"(?P<user>[^:\x00-\x1f]+)@{_HOST}")
WEB_SERVER = re.compile(_HOST)
_SENDER = re.compile(r'[^\s@<>,"]+@[^\s@<>,"]+')
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_TAG = re.compile(r"(?P<start>\{\{[-+]?)(?P<value>.*?)(?P<end>-?\}\})|\{%.*?%\}|\{#.*?#\}", re.DOTALL)
# With these a server may answer with a part of the file, or with none.
_OWN_HEADERS = ("range", "if-range", "if-none-match", "if-modified-since", "accept-encoding")


class MailboxSettings(StageSettings, kw_only=True):
    """An IMAP mailbox, whose attachments are the files: `imaps://user@host/folder`, or `imap://` for STARTTLS."""

    is_read_only: ClassVar[bool] = True

    senders: list[str] = []
    """Required: the From addresses whose mails count, such as `*@bank.example`. Display names are never compared."""
    password: str | None = None
    """The login's password. Write it as `${VAR}`."""
    oauth: OAuth | None = None
    """Logs in by XOAUTH2 instead of a password."""
    ca_file: str | None = None
    """A certificate authority of your own. Default: the system's."""
    max_age: Duration | None = None
    """Mails that were received longer ago are not looked at. Default: all are."""

    def problems(self) -> Problems:
        if problems := list(super().problems()):
            yield from problems
        elif "${" not in (authority := self.parts()[1]) and not IMAP_SERVER.fullmatch(authority):
            yield "url", "write this URL as imaps://user@host/folder"
        if not self.senders:
            yield "", 'anyone can write to a mailbox, so say whose files count; add senders: ["*@bank.example"]'
        for sender in self.senders:
            if "${" not in sender and not _SENDER.fullmatch(sender):
                yield "senders", f'"{sender}" is not an address; write it like feeds@bank.example or "*@bank.example"'
        if self.password is not None and self.oauth:
            yield "oauth", '"password" and "oauth" cannot stand together; keep one'
        if self.password is None and not self.oauth:
            yield "", 'a mailbox needs a login; add "password: ${VAR}" or "oauth"'
        if self.max_age is not None and self.max_age <= 0:
            yield "max_age", "no mail would count; write it like 30d"


class WebSettings(StageSettings, kw_only=True):
    """A folder on a web server, from which files are downloaded by name: `https://host/folder`."""

    is_read_only: ClassVar[bool] = True

    headers: dict[str, str] = {}
    """Sent with each request, such as `Authorization`, but never to another server. They are treated as secrets."""
    user: str | None = None
    """The name for HTTP's basic authentication."""
    password: str | None = None
    """Its password. Write it as `${VAR}`."""
    ca_file: str | None = None
    """A certificate authority of your own."""
    max_size: ByteSize = default(ByteSize(10_000_000_000))
    """A larger download is refused."""

    def problems(self) -> Problems:
        authority = re.split("[?#]", self.parts()[1])[0]
        if problems := list(super().problems()):
            yield from problems
        elif "${" not in authority and not WEB_SERVER.fullmatch(authority):
            yield "url", 'write this URL as https://host/folder; a login goes into "user" and "password"'
        if (self.user is None) != (self.password is None):
            yield "", 'a login needs both "user" and "password"'
        for name in self.headers:
            if not _HEADER_NAME.fullmatch(name):
                yield "headers", "a header's name holds only letters, digits and -; write them as {Name: value}"
            elif name.lower() in _OWN_HEADERS:
                yield "headers", f'milkrun decides on the header "{name}" itself; remove it'
            elif name.lower() == "authorization" and self.user is not None:
                yield "user", f'"user" and the header "{name}" cannot stand together; keep one'


def split_query(pattern: str) -> tuple[str, str]:
    """The path and the query of a download. A `?` that no `name=` follows is a glob's."""
    found = re.fullmatch(r"([^?]*)\?([^=/?]+=.*)", pattern, re.DOTALL)
    return (found[1], found[2]) if found else (pattern, "")


def with_values_encoded(template: str) -> str:
    """Each placeholder in a value of the query gets `urlencode`. Otherwise `?shop=AT&T` would ask for another shop."""

    def encoded(tag: re.Match[str]) -> str:
        before = _TAG.sub("x", template[: tag.start()])
        if not tag["value"] or "urlencode" in tag["value"] or not re.search(r"\?[^=/?]+=(.*&[^&=]*=)?[^&]*$", before):
            return tag[0]
        return f'{tag["start"]} (({tag["value"]}) ~ "") | urlencode {tag["end"]}'

    return _TAG.sub(encoded, template)


def download_problem(pattern: str | None, *, ignore_case: bool) -> tuple[str, str] | None:
    """The key that asks for a listing, and what to do. `pattern` is None where there is a regex."""
    reason = "a web server lists no files"
    if pattern is None:
        return "regex", f'{reason}; name the one file with "pattern"'
    if re.search(r"[*?]|\[.+\]", split_query(pattern)[0]):
        return "pattern", f'{reason}, so this glob cannot be matched; name one file, and use "for_each" for several'
    if ignore_case:
        return "ignore_case", f'{reason}, so the name must be exact; remove "ignore_case"'
    return None
