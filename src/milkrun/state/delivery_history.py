"""What the delivery record says to a person: who has which version, and what became of each attempt."""

from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from milkrun.state.database import Database
from milkrun.state.deliveries import HANDED_OVER, OF_DELIVERY, Delivery, Recipient, diversion_of, is_outdated
from milkrun.state.reports import OF_REPORT, Build, ReportFile, ReportKey, Version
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


class Standing(Struct, gc=False):
    """A delivery, and where it leaves its recipient."""

    delivery: Delivery
    # The newest version that they have, or may have.
    version_held: int | None
    is_outdated: bool
    # By the report's latest build.
    is_named: bool


class _Report(NamedTuple):
    """By burst key, the current version's number; and each version's digest. Empty while there are only first ones."""

    current: dict[str, int]
    digests: dict[tuple[str, int], str]


class DeliveryHistory:
    """Unlike `Deliveries`, which decides what is sent, it includes the deliveries that were withdrawn."""

    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def of_run(self, run_key: str) -> list[Standing]:
        return self._standings("run_key = ?", run_key)

    def get(self, report: ReportKey, recipient: Recipient) -> Standing | None:
        found = self._standings(f"{OF_REPORT} AND burst_key = ?", *report, recipient.burst_key)
        return next((each for each in found if each.delivery.recipient == recipient), None)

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

    def _standings(self, where: str, *values: Any) -> list[Standing]:
        rows = self._database.rows(
            f"""SELECT run_key, task, item, burst_key, channel, address_hash, address, version, status, attempts,
                    detail, updated_at, is_named,
                    CASE WHEN status IN {HANDED_OVER} AND attempts <= 1 THEN version ELSE (
                        SELECT max(version) FROM delivery_attempts AS a
                        WHERE a.run_key = d.run_key AND a.task = d.task AND a.item = d.item
                            AND a.burst_key = d.burst_key AND a.channel = d.channel
                            AND a.address_hash = d.address_hash AND a.status IN {HANDED_OVER}
                    ) END AS held
                FROM deliveries AS d WHERE {where} ORDER BY task, item, burst_key, channel, address""",
            *values,
        )
        reports = self._reports_with_several_versions(where, *values)
        standings = []
        for row, each in zip(rows, msgspec.convert(rows, list[Delivery]), strict=True):
            held, outdated = row["held"], False
            if each.status == "sending":  # That attempt is not on record yet.
                held = max(held or 0, each.version)
            if held and (report := reports.get((each.task, each.item))):
                current = report.current.get(each.burst_key, held)
                outdated = current != held and is_outdated(
                    report.digests[each.burst_key, held], report.digests[each.burst_key, current]
                )
            standings.append(Standing(each, held, outdated, bool(row["is_named"]) and each.status != "withdrawn"))
        return standings

    def _reports_with_several_versions(self, where: str, *values: Any) -> dict[tuple[str, str], _Report]:
        database, found = self._database, {}
        for key in database.rows(
            f"SELECT DISTINCT run_key, task, item FROM report_versions WHERE {where} AND version > 1", *values
        ):
            (latest,) = database.rows(
                f"SELECT contents FROM report_builds WHERE {OF_REPORT} ORDER BY build DESC LIMIT 1", *key.values()
            )
            rows = database.rows(
                f"SELECT burst_key, version, digest FROM report_versions WHERE {where} AND task = ? AND item = ?",
                *(*values, key["task"], key["item"]),
            )
            found[key["task"], key["item"]] = _Report(
                msgspec.json.decode(latest["contents"], type=Build).versions,
                {(row["burst_key"], row["version"]): row["digest"] for row in rows},
            )
        return found
