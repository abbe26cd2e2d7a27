"""What each encrypted file that was dropped holds. Its bytes differ at every try, and only the partner can open it."""

import msgspec
from msgspec import Struct

from milkrun.state.database import Database


class DropReceipt(Struct):
    plain_sha256: str
    # The keys that it is for, and whatever else shapes the encrypted file.
    settings: list[str]


class DropReceipts:
    """By the encrypted file's SHA-256. They lie with the copies of sent messages, whose digests are shorter."""

    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def add(self, sha256: str, receipt: DropReceipt) -> None:
        contents = msgspec.json.encode(receipt).decode()
        self._database.execute(
            "INSERT INTO sent_messages VALUES (?, ?, ?) ON CONFLICT DO NOTHING", self._environment, sha256, contents
        )

    def get(self, sha256: str) -> DropReceipt | None:
        query = "SELECT contents FROM sent_messages WHERE environment = ? AND digest = ?"
        rows = self._database.rows(query, self._environment, sha256)
        return msgspec.json.decode(rows[0]["contents"], type=DropReceipt) if rows else None
