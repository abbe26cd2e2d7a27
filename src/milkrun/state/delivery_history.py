"""What the delivery record says to a person: who has which version, and what became of each attempt."""

from datetime import datetime

import msgspec
from msgspec import Struct

from milkrun.state.database import Database
from milkrun.state.deliveries import HANDED_OVER, OF_DELIVERY, Delivery, diversion_of
from milkrun.state.reports import OF_REPORT, ReportFile, ReportKey, Version
from milkrun.state.run_deliveries import RunDeliveries
from milkrun.state.sent_messages import SentMessage


class DeliveryAttempt(Struct):
    ended_at: datetime
    version: int
    # As it is shown: "written" or "redirected" for a message that left, but not for its recipient.
    status: str
    detail: str
    # The server's own words, where the channel gets any.
    reply: str
    message: SentMessage | None
    # False for an attempt from before replies and messages were kept.
    has_full_record: bool
    files: list[ReportFile]


class DeliveryHistory:
    """Unlike `Deliveries`, which decides what is sent, it includes the deliveries that were withdrawn."""

    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def of_run(self, run_key: str) -> RunDeliveries:
        return RunDeliveries(self._database, self._environment, run_key)

    def attempts(self, delivery: Delivery) -> list[DeliveryAttempt]:
        """The oldest first."""
        versions = self.versions(delivery.report, delivery.burst_key)
        rows = self._database.rows(
            f"""SELECT * FROM delivery_attempts LEFT JOIN sent_messages ON environment = ? AND digest = message_digest
                WHERE {OF_DELIVERY} ORDER BY ended_at""",
            *(self._environment, *delivery.report, *delivery.recipient),
        )
        return [
            DeliveryAttempt(
                ended_at=datetime.fromisoformat(row["ended_at"]),
                version=row["version"],
                status=diversion_of(row["detail"]) or row["status"],
                detail=row["detail"],
                reply=row["reply"],
                message=row["contents"] and msgspec.json.decode(row["contents"], type=SentMessage),
                has_full_record=row["message_digest"] is not None,
                files=versions[row["version"]].files if row["version"] in versions else [],
            )
            for row in rows
        ]

    def versions(self, report: ReportKey, burst_key: str) -> dict[int, Version]:
        rows = self._database.rows(
            f"SELECT * FROM report_versions WHERE {OF_REPORT} AND burst_key = ?", *report, burst_key
        )
        return {row["version"]: msgspec.json.decode(row["contents"], type=Version) for row in rows}

    def corrected_at(self, stage: str, path: str) -> datetime | None:
        """When other contents were sent in place of this file's. A version that was only built does not count."""
        owners = self._database.rows("SELECT * FROM report_paths WHERE path = ? AND stage = ?", path, stage)
        if not (owner := next((row for row in owners if row["run_key"].startswith(f"{self._environment}/")), None)):
            return None
        report, number = ReportKey(owner["run_key"], owner["task"], owner["item"]), owner["version"]
        left = self._database.rows(
            f"""SELECT version, status, detail, ended_at FROM delivery_attempts
                WHERE {OF_REPORT} AND burst_key = ? AND status IN {HANDED_OVER} ORDER BY version DESC, ended_at""",
            *(*report, owner["burst_key"]),
        )
        # What went to an outbox or a tester counts only while nothing has gone anywhere else.
        counted = [row for row in left if not diversion_of(row["detail"])] or left
        newest = next((row for row in counted if row["status"] == "sent"), None)
        if not newest or newest["version"] <= number:
            return None
        versions = self.versions(report, owner["burst_key"])
        is_corrected = versions[newest["version"]].contents != versions[number].contents
        return datetime.fromisoformat(newest["ended_at"]) if is_corrected else None
