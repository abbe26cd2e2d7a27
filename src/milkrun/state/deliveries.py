"""The delivery record: who is to get which report, and what became of each attempt."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple, get_args

import msgspec
from msgspec import Struct

from milkrun.core.errors import MilkrunError
from milkrun.core.redaction import redact
from milkrun.core.text import shorten
from milkrun.state.database import Database, stamp
from milkrun.state.reports import OF_REPORT, ReportKey, contents_of
from milkrun.state.sent_messages import SentMessage, keep_message

# A withdrawn delivery is one that the report no longer calls for. It stays for its history alone.
DeliveryStatus = Literal["pending", "withheld", "sending", "sent", "failed", "unknown", "withdrawn"]

# The recipient has the report, or may have.
HANDED_OVER = ("sending", "sent", "unknown")
# How the detail of a withheld delivery begins while its report's approval decides about it.
AWAITING_APPROVAL, NOT_APPROVED, AFTER_APPROVAL = "waiting for approval", "not approved", "approved, and not sent yet"
# In SQL: a send would go to them. One that is withheld for a reason of its own, such as an empty report, is not.
IS_WAITING = f"(status IN ('pending', 'failed') OR status = 'withheld' AND detail IN ('', '{AFTER_APPROVAL}'))"

# A message that left, but not for its recipient: it was written to an outbox, or redirected. Its detail says so.
Diversion = Literal["written", "redirected"]
WRITTEN_TO = "written to "
REDIRECTED_TO = "redirected to "
_DIVERSIONS: dict[Diversion, str] = {"written": WRITTEN_TO, "redirected": REDIRECTED_TO}
SHOWN_STATUSES: tuple[str, ...] = (*get_args(DeliveryStatus), *_DIVERSIONS)

OF_DELIVERY = f"{OF_REPORT} AND burst_key = ? AND channel = ? AND address_hash = ?"
_IDENTITY = "run_key, task, item, burst_key, channel, address_hash"
_LONGEST_REPLY = 1000


def address_hash(address: str) -> str:
    return hashlib.sha256(address.casefold().encode()).hexdigest()[:32]


def diversion_of(detail: str) -> Diversion | None:
    return next((kind for kind, start in _DIVERSIONS.items() if detail.startswith(start)), None) if detail else None


def is_outdated(held: str, current: str) -> bool:
    """From the digests of the newest version that a recipient has, and of the latest build's for their burst key."""
    return contents_of(held) != contents_of(current)


def _search_text(report: ReportKey, burst_key: str, address: str) -> str:
    return f"{address} {burst_key} {report.item} {report.run_key.split('/')[1]}.{report.task} ".casefold()


class ClaimLost(MilkrunError):
    """Another sender has claimed the recipient first."""


class Recipient(NamedTuple):
    burst_key: str
    channel: str
    # An address may come from ${VAR}, so the record knows it by its hash and shows it redacted.
    address_hash: str

    @classmethod
    def of(cls, burst_key: str, channel: str, address: str) -> "Recipient":
        return cls(burst_key, channel, address_hash(address))


class Delivery(Struct):
    run_key: str
    task: str
    item: str
    burst_key: str
    channel: str
    address_hash: str
    address: str
    version: int
    status: DeliveryStatus
    attempts: int
    detail: str
    updated_at: datetime
    # Such a message has not reached the recipient, and is never said to have.
    diversion: Diversion | None = None

    def __post_init__(self) -> None:
        if self.status == "sent":
            self.diversion = diversion_of(self.detail)

    @property
    def pipeline(self) -> str:
        return self.run_key.split("/")[1]

    @property
    def run_id(self) -> str:
        return self.run_key.split("/")[2]

    @property
    def shown_status(self) -> str:
        return self.diversion or self.status

    @property
    def recipient(self) -> Recipient:
        return Recipient(self.burst_key, self.channel, self.address_hash)

    @property
    def report(self) -> ReportKey:
        return ReportKey(self.run_key, self.task, self.item)

    @property
    def is_held(self) -> bool:
        """Withheld for the reason in `detail`. It is sent only to someone who is asked for by name."""
        return self.status == "withheld" and bool(self.detail) and not self.follows_approval

    @property
    def follows_approval(self) -> bool:
        """Withheld, and `detail` says how the request for its approval stands."""
        return self.status == "withheld" and self.detail.startswith((AWAITING_APPROVAL, NOT_APPROVED, AFTER_APPROVAL))

    @property
    def lacks_approval(self) -> bool:
        return self.follows_approval and self.detail != AFTER_APPROVAL

    @property
    def awaits_approval(self) -> bool:
        return self.status == "withheld" and self.detail.startswith(AWAITING_APPROVAL)


class Due(NamedTuple):
    """What a recipient is waiting for."""

    address: str
    version: int
    status: DeliveryStatus
    detail: str = ""


class Settled(NamedTuple):
    """How an attempt ended."""

    status: DeliveryStatus
    detail: str
    reply: str = ""


def make_searchable(database: Database, report: ReportKey, addresses: Mapping[Recipient, str]) -> None:
    """`addresses` are redacted. One that was `${VAR}` on some days and written out on others is found as both."""
    environment, pipeline, _ = report.run_key.split("/")
    database.execute_many(
        """INSERT INTO delivery_recipients AS known VALUES (?, ?, ?, ?, ?, ?, ?)
           ON CONFLICT (address_hash, burst_key, task, item, environment, pipeline)
           DO UPDATE SET search_text = known.search_text || excluded.search_text
           WHERE replace(known.search_text, excluded.search_text, '') = known.search_text""",
        [
            (hashed, burst_key, *report[1:], environment, pipeline, _search_text(report, burst_key, address))
            for (burst_key, _, hashed), address in addresses.items()
        ],
    )


class Deliveries:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def of_report(self, report: ReportKey) -> list[Delivery]:
        return self._select(OF_REPORT, *report)

    def of_run(self, run_key: str) -> list[Delivery]:
        return self._select("run_key = ?", run_key)

    def received(self, report: ReportKey) -> dict[Recipient, list[int]]:
        """The versions that each recipient has, or may have, the oldest first."""
        where = f"{OF_REPORT} AND status IN {HANDED_OVER}"
        found: dict[Recipient, list[int]] = {}
        for row in self._database.rows(
            f"""SELECT burst_key, channel, address_hash, version FROM deliveries WHERE {where}
                UNION SELECT burst_key, channel, address_hash, version FROM delivery_attempts WHERE {where}
                ORDER BY version""",
            *(*report, *report),
        ):
            number = row.pop("version")
            found.setdefault(Recipient(**row), []).append(number)
        return found

    def being_sent(self) -> dict[str, list[str]]:
        """By pipeline, the runs with a delivery that is being handed over."""
        found: dict[str, list[str]] = {}
        for row in self._database.rows("SELECT DISTINCT run_key FROM deliveries WHERE status = 'sending'"):
            environment, pipeline, _ = row["run_key"].split("/")
            if environment == self._environment:
                found.setdefault(pipeline, []).append(row["run_key"])
        return found

    def times_handed_over(self, report: ReportKey) -> Counter[Recipient]:
        query = f"SELECT burst_key, channel, address_hash FROM delivery_attempts WHERE {OF_REPORT} AND status IN "
        return Counter(Recipient(**row) for row in self._database.rows(query + str(HANDED_OVER), *report))

    def set_due(self, report: ReportKey, due: Mapping[Recipient, Due]) -> None:
        database, pipeline_key = self._database, report.run_key.rpartition("/")[0]
        shown = {who: redact(what.address) for who, what in due.items()}
        with database.transaction():
            # A search lists the highest position first.
            top = (database.rows("SELECT max(position) AS top FROM deliveries")[0]["top"] or 0) + len(due)
            database.execute_many(
                f"""INSERT INTO deliveries
                        ({_IDENTITY}, address, version, status, detail, updated_at, pipeline_key, position, attempts)
                    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)
                    ON CONFLICT ({_IDENTITY}) DO UPDATE SET version = excluded.version, status = excluded.status,
                        detail = excluded.detail, updated_at = excluded.updated_at""",
                [
                    (*report, *who, shown[who], version, status, redact(detail), stamp(), pipeline_key, top - at)
                    for at, (who, (_, version, status, detail)) in enumerate(due.items())
                ],
            )
            make_searchable(database, report, shown)

    def set_unnamed(self, report: ReportKey, recipients: Iterable[Recipient]) -> None:
        """Those whom the latest build does not name. They get no correction."""
        with self._database.transaction():
            self._database.execute(f"UPDATE deliveries SET is_named = 1 WHERE {OF_REPORT} AND is_named = 0", *report)
            self._database.execute_many(
                f"UPDATE deliveries SET is_named = 0 WHERE {OF_DELIVERY}", [(*report, *who) for who in recipients]
            )

    def withdraw(self, report: ReportKey, recipients: Iterable[Recipient]) -> None:
        """For recipients who are to get nothing more. One who got an earlier message keeps that record."""
        database = self._database
        with database.transaction():
            for recipient in recipients:
                earlier = database.rows(
                    f"""SELECT version, status, detail, ended_at FROM delivery_attempts
                        WHERE {OF_DELIVERY} AND status IN {HANDED_OVER} ORDER BY ended_at DESC LIMIT 1""",
                    *(*report, *recipient),
                )
                if earlier:
                    database.execute(
                        f"""UPDATE deliveries SET version = ?, status = ?, detail = ?, updated_at = ?
                            WHERE {OF_DELIVERY}""",
                        *(*earlier[0].values(), *report, *recipient),
                    )
                else:
                    database.execute(
                        f"UPDATE deliveries SET status = 'withdrawn', detail = '', updated_at = ? WHERE {OF_DELIVERY}",
                        *(stamp(), *report, *recipient),
                    )

    def disregard(self, report: ReportKey, diverted: Iterable[Delivery]) -> None:
        """Leaves each recipient with the record of what really reached them, or withdrawn."""
        with self._database.transaction():
            for delivery in diverted:
                for start in _DIVERSIONS.values():
                    self._database.execute(
                        f"""UPDATE delivery_attempts SET status = 'diverted'
                            WHERE {OF_DELIVERY} AND status = 'sent' AND detail LIKE ?""",
                        *(*report, *delivery.recipient, f"{start}%"),
                    )
                self.withdraw(report, [delivery.recipient])

    def change_channel(self, report: ReportKey, recipient: Recipient, channel: str) -> None:
        with self._database.transaction():
            # A withdrawn delivery on that channel gives way, and its attempts join the others.
            self._database.execute(
                f"DELETE FROM deliveries WHERE {OF_DELIVERY} AND status = 'withdrawn'",
                *(*report, *recipient._replace(channel=channel)),
            )
            for table in ("deliveries", "delivery_attempts"):
                self._database.execute(
                    f"UPDATE {table} SET channel = ? WHERE {OF_DELIVERY}", channel, *report, *recipient
                )

    def claim(self, report: ReportKey, recipients: Sequence[Recipient], message: SentMessage) -> None:
        """Marks the moment from which these recipients may have the message. It is on disk before they can."""
        with self._database.transaction(durable=True):
            digest = keep_message(self._database, self._environment, message)
            for recipient in recipients:
                claimed = self._database.execute(
                    f"""UPDATE deliveries SET status = 'sending', updated_at = ?, message_digest = ?
                        WHERE {OF_DELIVERY} AND status IN ('pending', 'failed')""",
                    *(stamp(), digest, *report, *recipient),
                )
                if not claimed:
                    raise ClaimLost("another process is sending this report; nothing was sent from here")

    def settle(
        self, report: ReportKey, outcomes: Mapping[Recipient, Settled], message: SentMessage | None = None
    ) -> None:
        """`message` is for those who were not claimed; the others' is on record already."""
        database = self._database
        with database.transaction():
            digest = keep_message(database, self._environment, message) if message else ""
            for recipient, (status, detail, reply) in outcomes.items():
                database.execute(
                    f"""UPDATE deliveries SET status = ?, detail = ?, updated_at = ?, attempts = attempts + 1,
                            message_digest = CASE status WHEN 'sending' THEN message_digest ELSE ? END
                        WHERE {OF_DELIVERY}""",
                    *(status, redact(detail), stamp(), digest, *report, *recipient),
                )
                database.execute(
                    f"""INSERT INTO delivery_attempts
                        SELECT {_IDENTITY}, address, version, status, detail, updated_at, ?, message_digest
                        FROM deliveries WHERE {OF_DELIVERY}""",
                    *(shorten(redact(reply), _LONGEST_REPLY), *report, *recipient),
                )

    def abandon(self, run_key: str, why: str) -> None:
        """Whatever was being handed over when the run ended may or may not have arrived."""
        for delivery in self._select("run_key = ? AND status = 'sending'", run_key):
            self.settle(delivery.report, {delivery.recipient: Settled("unknown", why)})

    def _select(self, where: str, *values: Any) -> list[Delivery]:
        query = f"""SELECT * FROM deliveries WHERE {where} AND status <> 'withdrawn'
                    ORDER BY task, item, burst_key, channel, address"""
        return msgspec.convert(self._database.rows(query, *values), list[Delivery])
