"""The copy that is kept of each message as it left."""

import hashlib
from typing import Literal

import msgspec
from msgspec import Struct

from milkrun.core.redaction import redact_all
from milkrun.state.database import Database


class SentFile(Struct):
    name: str
    size: int


class SentMessage(Struct, kw_only=True):
    """It holds no signed link, and an address that came from a variable stands as `${VAR}`."""

    # Only a mail has a sender, copies and a Message-ID.
    sender: str = ""
    to: list[str]
    cc: list[str] = []
    bcc: list[str] = []
    reply_to: list[str] = []
    message_id: str = ""
    subject: str
    text: str
    html: str | None = None
    # None: the message went alone.
    files_were: Literal["attached", "zipped", "linked", "dropped"] | None = None
    files: list[SentFile] = []


def keep_message(database: Database, environment: str, message: SentMessage) -> str:
    """Returns its digest. The recipients of one message share the copy."""
    contents = msgspec.json.encode(redact_all(msgspec.to_builtins(message)))
    digest = hashlib.sha256(contents).hexdigest()[:24]
    database.execute(
        "INSERT INTO sent_messages VALUES (?, ?, ?) ON CONFLICT DO NOTHING", environment, digest, contents.decode()
    )
    return digest
