"""What each encrypted file that was dropped holds. Its bytes differ at every try, and only the partner can open it."""

from typing import NamedTuple

from milkrun.state.database import Database


class DropReceipt(NamedTuple):
    plain_sha256: str
    # The keys that it is for, and whatever else shapes the encrypted file.
    settings: str


class DropReceipts:
    """By the encrypted file's SHA-256."""

    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def add(self, sha256: str, receipt: DropReceipt) -> None:
        with self._database.transaction(durable=True):
            self._database.execute("INSERT INTO drop_receipts VALUES (?, ?, ?, ?)", self._environment, sha256, *receipt)

    def get(self, sha256: str) -> DropReceipt | None:
        query = "SELECT plain_sha256, settings FROM drop_receipts WHERE environment = ? AND sha256 = ?"
        rows = self._database.rows(query, self._environment, sha256)
        return DropReceipt(**rows[0]) if rows else None
