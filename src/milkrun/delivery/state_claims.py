"""The state as the courier's store: one report's deliveries, each attempt with a copy of its message."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

from milkrun.delivery.channels.base import Outcome
from milkrun.delivery.channels.drop import DROP
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.copies import copy_of
from milkrun.delivery.courier import ClaimStore, Letter
from milkrun.delivery.message import Message
from milkrun.delivery.parcel import Parcel
from milkrun.state.deliveries import HANDED_OVER, Deliveries, Due, Recipient, Settled
from milkrun.state.reports import ReportKey
from milkrun.state.sent_messages import SentMessage


class StateClaims(ClaimStore[Recipient]):
    def __init__(
        self, record: Deliveries, channels: Channels, report: ReportKey, parcels: Mapping[Recipient, Parcel]
    ) -> None:
        self._record = record
        self._channels = channels
        self._report = report
        self._parcels = parcels
        self._times_handed_over = record.times_handed_over(report)
        self._resends: dict[Recipient, Due] = {}
        # Of the attempt that is under way.
        self._copy: SentMessage | None = None
        self._claimed = 0

    def set_pending(self) -> None:
        """Puts on record all who lack the report."""
        parcels = self._parcels
        due = {who: Due(each.envelope.address.address, each.version.number, "pending") for who, each in parcels.items()}
        # A plain resend is due only in its own moment. If it is cut off, no later run takes it up and mails twice.
        has_it = {each.recipient for each in self._record.of_report(self._report) if each.status in HANDED_OVER}
        self._resends = {who: due.pop(who) for who in has_it & due.keys() if not parcels[who].corrects}
        self._record.set_due(self._report, due)

    def call_off_corrections(self) -> None:
        """Otherwise the next run would send the rest of them unasked."""
        unreached = {each.recipient for each in self._record.of_report(self._report) if each.status == "pending"}
        self._record.withdraw(self._report, unreached & self._parcels.keys() & self._times_handed_over.keys())

    def prepare(self, letter: Letter[Recipient]) -> Message:
        message = letter.message._replace(facts={**letter.message.facts, "delivery_id": self._delivery_id(letter)})
        leaving, heading = self._channels.as_it_leaves(letter.channel, message, list(letter.recipients))
        self._copy, self._claimed = copy_of(leaving, heading, is_drop=letter.channel.startswith(DROP)), 0
        return message._replace(message_id=heading.message_id)

    def claim(self, recipients: Sequence[Recipient]) -> None:
        assert self._copy
        self._make_due(recipients)
        self._record.claim(self._report, recipients, self._copy)
        self._claimed += len(recipients)

    def settle(self, outcomes: Mapping[Recipient, Outcome]) -> None:
        copy, self._copy = self._copy, None
        self._make_due(outcomes)
        settled = {who: Settled(was.status, was.detail, was.reply) for who, was in outcomes.items()}
        self._record.settle(self._report, settled, copy if self._claimed < len(settled) else None)

    def _make_due(self, recipients: Iterable[Recipient]) -> None:
        if due := {who: self._resends.pop(who) for who in recipients if who in self._resends}:
            self._record.set_due(self._report, due)

    def _delivery_id(self, letter: Letter[Recipient]) -> str:
        """Only a hand-over or a new version changes it, so a receiver can tell a retry from a resend."""
        due = sorted(
            (*who, self._parcels[who].version.number, self._times_handed_over[who])
            for who in letter.recipients.values()
        )
        return hashlib.sha256(ascii((*self._report, due)).encode()).hexdigest()[:32]
