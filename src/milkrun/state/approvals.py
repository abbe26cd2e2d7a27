"""The record of approvals: which reports need one, each request with all that it covers, and the answer."""

from collections.abc import Iterable, Mapping
from datetime import datetime, tzinfo
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from milkrun.core.redaction import redact
from milkrun.core.text import some
from milkrun.core.variables import Unfilled
from milkrun.core.waiting import short_time
from milkrun.state.database import Database, stamp
from milkrun.state.deliveries import (
    AFTER_APPROVAL,
    AWAITING_APPROVAL,
    HANDED_OVER,
    NOT_APPROVED,
    Delivery,
    DeliveryStatus,
    Recipient,
)
from milkrun.state.reports import OF_REPORT, ReportKey, contents_of

# "replaced": it had no answer when the report changed, or when it was asked again.
ApprovalStatus = Literal["waiting", "approved", "rejected", "expired", "replaced"]
REQUEST_FAILED = "the request for approval did not go through"


class ApprovalTerms(Struct):
    """A report's `approve`. It is stored, so that the report still needs it when the key or the task has gone."""

    by: list[Unfilled]
    within: float
    channel: str
    # The latest build when they were noted, and a hash of all that it would send.
    build: int = 0
    basis: str = ""


class Approver(Struct):
    """Somebody who is asked, and what became of that message."""

    address: str
    address_hash: str
    status: DeliveryStatus = "pending"
    detail: str = ""


class Approval(Struct, kw_only=True):
    """One request for approval."""

    # Random. A link names the request by it, and so outlives a rename.
    request: str
    run_key: str
    task: str
    item: str
    # Among those of its report.
    number: int
    basis: str
    status: ApprovalStatus = "waiting"
    approvers: list[Approver]
    # How many it covers.
    deliveries: int
    asked_at: datetime
    expires_at: datetime
    decided_by: str = ""
    decided_at: datetime | None = None
    reason: str = ""

    @property
    def report(self) -> ReportKey:
        return ReportKey(self.run_key, self.task, self.item)

    @property
    def pipeline(self) -> str:
        return self.run_key.split("/")[1]

    @property
    def run_id(self) -> str:
        return self.run_key.split("/")[2]

    @property
    def has_left(self) -> bool:
        """Whether any approver has the request, or may have."""
        return any(each.status in HANDED_OVER for each in self.approvers)

    def is_overdue(self, now: datetime) -> bool:
        return self.status == "waiting" and now > self.expires_at

    def in_words(self, zone: tzinfo) -> str:
        """It follows "The report is"."""
        who, end = some([each.address for each in self.approvers]), short_time(self.expires_at, zone)
        decided = self.decided_at and f"by {self.decided_by} at {short_time(self.decided_at, zone)}"
        return {
            "waiting": f"{AWAITING_APPROVAL} by {who}, until {end}"
            + ("" if self.has_left else ", but the request has not gone out"),
            "approved": f"approved {decided}",
            "rejected": f"{NOT_APPROVED}: rejected {decided}: {self.reason}",
            "expired": f"{NOT_APPROVED}: "
            + (f"{who} did not answer by {end}" if self.has_left else f"the request had not reached {who} by {end}"),
            "replaced": "no longer what was asked about",
        }[self.status]


class ApprovalItem(NamedTuple):
    """One delivery that a request covers."""

    burst_key: str
    channel: str
    address_hash: str
    address: str
    version: int
    # The version's digest of its rows, and a hash of the stored message.
    contents: str
    message: str
    # A hash of the recipient, the message and the bytes of the files. This is what gets approved.
    seal: str
    corrects: int

    @property
    def recipient(self) -> Recipient:
        return Recipient(self.burst_key, self.channel, self.address_hash)


_ITEM = ", ".join(ApprovalItem._fields)
_IS_MARKED = " OR ".join(f"detail LIKE '{start}%'" for start in (AWAITING_APPROVAL, NOT_APPROVED, AFTER_APPROVAL))


class Approvals:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def terms(self, report: ReportKey) -> ApprovalTerms | None:
        rows = self._database.rows(f"SELECT contents FROM approval_terms WHERE {OF_REPORT}", *report)
        return msgspec.json.decode(rows[0]["contents"], type=ApprovalTerms) if rows else None

    def set_terms(self, report: ReportKey, terms: ApprovalTerms | None) -> None:
        with self._database.transaction():
            self._database.execute(f"DELETE FROM approval_terms WHERE {OF_REPORT}", *report)
            if terms:
                self._database.execute("INSERT INTO approval_terms VALUES (?, ?, ?, ?)", *report, _json(terms))

    def get(self, request: str) -> Approval | None:
        return next(iter(self._select("request = ?", request)), None)

    def of_report(self, report: ReportKey) -> list[Approval]:
        """The oldest first."""
        return self._select(OF_REPORT, *report)

    def of_run(self, run_key: str) -> list[Approval]:
        return self._select("run_key = ?", run_key)

    def waiting(self) -> list[Approval]:
        return self._select("status = 'waiting'")

    def untold(self, now: datetime) -> list[Approval]:
        """Those of which the owner is now to hear."""
        return self._select("tell_owner_at IS NOT NULL AND tell_owner_at <= ?", stamp(now))

    def tell_owner_at(self, approval: Approval, moment: datetime | None) -> None:
        statement = "UPDATE approvals SET tell_owner_at = ? WHERE request = ?"
        self._database.execute(statement, moment and stamp(moment), approval.request)

    def add(self, approval: Approval, items: Iterable[ApprovalItem]) -> None:
        with self._database.transaction():
            self._database.execute(
                "INSERT INTO approvals VALUES (?, ?, ?, ?, ?, ?, 'waiting', ?, ?, ?, ?, '', NULL, '', NULL)",
                *(approval.request, *approval.report, approval.number, approval.basis, _json(approval.approvers)),
                *(approval.deliveries, stamp(approval.asked_at), stamp(approval.expires_at)),
            )
            self._database.execute_many(
                "INSERT INTO approval_items VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [(approval.request, *approval.report, *item) for item in items],
            )

    def save_approvers(self, approval: Approval) -> None:
        """It is on disk when this returns."""
        with self._database.transaction(durable=True):
            statement = "UPDATE approvals SET approvers = ? WHERE request = ?"
            self._database.execute(statement, _json(approval.approvers), approval.request)

    def close(self, approval: Approval, status: ApprovalStatus, at: datetime, by: str = "", reason: str = "") -> bool:
        """False if it is no longer waiting: a request has one answer."""
        changed = self._database.execute(
            """UPDATE approvals SET status = ?, decided_at = ?, decided_by = ?, reason = ?
               WHERE request = ? AND status = 'waiting'""",
            *(status, stamp(at), by, redact(reason), approval.request),
        )
        if changed:
            approval.status, approval.decided_at, approval.decided_by, approval.reason = status, at, by, redact(reason)
        return bool(changed)

    def items(self, approval: Approval) -> list[ApprovalItem]:
        query = f"SELECT {_ITEM} FROM approval_items WHERE request = ? ORDER BY burst_key, channel, address"
        return [ApprovalItem(**row) for row in self._database.rows(query, approval.request)]

    def approved_seals(self, report: ReportKey) -> set[str]:
        query = f"""SELECT seal FROM approval_items WHERE request IN (
                        SELECT request FROM approvals WHERE {OF_REPORT} AND status = 'approved')"""
        return {row["seal"] for row in self._database.rows(query, *report)}

    def behind(self, deliveries: Iterable[Delivery]) -> list[Approval | None]:
        """For each delivery, the approval of the version that it stands at."""
        deliveries = list(deliveries)
        runs = {each.run_key for each in deliveries}
        reports = {each.report for run_key in runs for each in self.of_run(run_key)}
        found = {report: self._by_version(report) for report in reports}
        return [found.get(each.report, {}).get((each.recipient, each.version)) for each in deliveries]

    def _by_version(self, report: ReportKey) -> Mapping[tuple[Recipient, int], Approval]:
        numbers: dict[tuple[str, str], list[int]] = {}
        for row in self._database.rows(
            f"SELECT burst_key, version, digest FROM report_versions WHERE {OF_REPORT}", *report
        ):
            numbers.setdefault((row["burst_key"], contents_of(row["digest"])), []).append(row["version"])
        return {
            (item.recipient, number): approval
            for approval in self.of_report(report)
            if approval.status == "approved"
            for item in self.items(approval)
            for number in numbers.get((item.burst_key, item.contents), ())
        }

    def unmark(self, report: ReportKey) -> None:
        """Its deliveries no longer say how a request stands, and are simply unsent."""
        self._database.execute(
            f"UPDATE deliveries SET detail = '' WHERE {OF_REPORT} AND status = 'withheld' AND ({_IS_MARKED})", *report
        )

    def _select(self, where: str, *values: Any) -> list[Approval]:
        rows = self._database.rows(
            f"SELECT * FROM approvals WHERE {where} ORDER BY run_key, task, item, number", *values
        )
        own = (row for row in rows if row["run_key"].startswith(f"{self._environment}/"))
        return [msgspec.convert(row | {"approvers": msgspec.json.decode(row["approvers"])}, Approval) for row in own]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
