"""The path of an attachment: a folder that stands for its mail, and its own name.

The folder is made of the mail's headers, since a server numbers its mails anew when it is rebuilt or moved.
"""

import hashlib
import re
from datetime import UTC, datetime
from typing import NamedTuple

_PATH = re.compile(r"(\d{4}-\d\d-\d\dT\d{6}Z)_([^/]*)_([a-p]{12})(?:\.\d+)?/([^/]+)\Z")
_LETTERS = str.maketrans("0123456789abcdef", "abcdefghijklmnop")


class MailPath(NamedTuple):
    # As text that sorts by time.
    sent: str
    sender: str
    mark: str
    name: str


def mail_folder(sent: datetime, sender: str, identity: str) -> str:
    mark = hashlib.sha256(identity.encode(errors="backslashreplace")).hexdigest()[:12].translate(_LETTERS)
    return f"{sent.astimezone(UTC):%Y-%m-%dT%H%M%SZ}_{re.sub(r'[^a-z0-9@.+_-]', '_', sender)}_{mark}"


def mail_path(location: str) -> MailPath | None:
    """None for a file of any other kind of stage."""
    found = _PATH.search(location) if location.startswith(("imap://", "imaps://")) else None
    return MailPath(*found.groups()) if found else None


def own_name(file: str) -> str:
    """A `_file` without its mail, whose time would pass for a date in the name."""
    return found[4] if (found := _PATH.search(file)) else file


def sent_at(file: str) -> datetime | None:
    """For the `_file` of an attachment."""
    return datetime.strptime(found[1], "%Y-%m-%dT%H%M%S%z") if (found := _PATH.search(file)) else None


def mail_order(one: MailPath, one_received: float, other: MailPath, other_received: float) -> int:
    """1 if the first is the newer, -1 if it is the older, and 0 if the sender's clock and the server's disagree."""
    by_sender = (one.sent > other.sent) - (one.sent < other.sent)
    by_server = (one_received > other_received) - (one_received < other_received)
    return max(-1, min(1, by_sender + by_server))
