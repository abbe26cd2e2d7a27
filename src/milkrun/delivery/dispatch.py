"""Sends stored versions over the delivery record: each recipient once, and the record always true."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from milkrun.core.errors import MilkrunError, Stopped, describe
from milkrun.core.stop import CANCELLED
from milkrun.core.text import count, some
from milkrun.delivery.attachments import Packer
from milkrun.delivery.channels.base import ChannelDown, Outcome
from milkrun.delivery.channels.drop import DROP
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.context import SendContext
from milkrun.delivery.copies import copy_of, without_signatures
from milkrun.delivery.envelope import compose
from milkrun.delivery.message import Message
from milkrun.delivery.recipients import Parcel
from milkrun.state.deliveries import HANDED_OVER, Delivery, Due, Recipient, Settled
from milkrun.state.reports import ReportKey
from milkrun.state.sent_messages import SentMessage

# A deferral is routine in mail, so it gets a few more tries whatever the task's `retries`.
PAUSES_BEFORE_ANOTHER_TRY = (1, 3)


class _Letter(NamedTuple):
    channel: str
    message: Message
    recipients: dict[str, Recipient]


class Dispatch:
    def __init__(
        self, context: SendContext, channels: Channels, report: ReportKey, parcels: Mapping[Recipient, Parcel]
    ) -> None:
        self._context = context
        self._channels = channels
        self._report = report
        self._parcels = parcels
        self._record = context.resources.state.deliveries
        self._outcomes: dict[Recipient, Outcome] = {}
        self._times_handed_over = self._record.times_handed_over(report)
        self._resends: dict[Recipient, Due] = {}
        self._packer = Packer(context.stop.check)

    def deliver(self) -> dict[Recipient, Outcome]:
        """Every message is composed, and all who lack it are on record, before the first is sent."""
        letters, addresses = self._letters(), {who: each.envelope.address for who, each in self._parcels.items()}
        due = {who: Due(addresses[who].address, each.version.number, "pending") for who, each in self._parcels.items()}
        # A plain resend is due only in its own moment. If it is cut off, no later run takes it up and mails twice.
        has_it = {each.recipient for each in self._record.of_report(self._report) if each.status in HANDED_OVER}
        self._resends = {who: due.pop(who) for who in has_it & due.keys() if not self._parcels[who].corrects}
        self._record.set_due(self._report, due)
        self._settle({who: Outcome("failed", each.problem) for who, each in addresses.items() if each.problem})
        try:
            self._send_all(letters)
        except Stopped:
            if self._context.stop.reason == CANCELLED:
                self._call_off_corrections()
            raise
        return self._outcomes

    def _call_off_corrections(self) -> None:
        """Otherwise the next run would send the rest of them unasked."""
        unreached = {each.recipient for each in self._record.of_report(self._report) if each.status == "pending"}
        self._record.withdraw(self._report, unreached & self._parcels.keys() & self._times_handed_over.keys())

    def _make_due(self, recipients: Iterable[Recipient]) -> None:
        if due := {who: self._resends.pop(who) for who in recipients if who in self._resends}:
            self._record.set_due(self._report, due)

    def _send_all(self, letters: list[_Letter]) -> None:
        self._send_round(letters)
        for pause in PAUSES_BEFORE_ANOTHER_TRY:
            if letters := self._deferred(letters):
                self._context.progress(f"trying {count(len(letters), 'message')} again in {pause}s")
                self._context.stop.sleep(pause)
                self._send_round(letters)

    def _letters(self) -> list[_Letter]:
        """Recipients of one stored message share a letter, as far as the channel allows."""
        groups: dict[tuple[int, bool], list[tuple[str, Recipient]]] = {}
        for who, (_, envelope, corrects) in self._parcels.items():
            if not envelope.address.problem:
                groups.setdefault((id(envelope.message), corrects), []).append((envelope.address.address, who))
        letters: list[_Letter] = []
        for group in groups.values():
            version, envelope, corrects = self._parcels[group[0][1]]
            message, channel = compose(self._context, envelope, version, corrects=corrects), envelope.message.channel
            letters += (_Letter(channel, message, dict(each)) for each in self._channels.get(channel).groups_of(group))
        return letters

    def _send_round(self, letters: list[_Letter]) -> None:
        down: dict[str, Outcome] = {}
        for number, letter in enumerate(letters, 1):
            self._context.stop.check()
            self._context.check_controls()
            self._context.progress(f"message {number:,} of {len(letters):,}")
            if letter.channel in down:
                self._settle(dict.fromkeys(letter.recipients.values(), down[letter.channel]))
                continue
            with self._channels.turn(letter.channel, len(letter.recipients), self._context.stop):
                if failure := self._send(letter):
                    down[letter.channel] = failure

    def _send(self, letter: _Letter) -> Outcome | None:
        """Returns the failure if the whole channel is down."""
        handed_over: list[str] = []
        copy: SentMessage | None = None

        def hand_over(addresses: Sequence[str]) -> None:
            if not handed_over:  # A rate limit, or packing, may have taken long since the last look.
                self._context.check_controls()
            assert copy
            self._make_due(letter.recipients[address] for address in addresses)
            self._record.claim(self._report, [letter.recipients[address] for address in addresses], copy)
            handed_over.extend(addresses)

        channel_failure = None
        try:
            channel = self._channels.get(letter.channel)
            facts = {**letter.message.facts, "delivery_id": self._delivery_id(letter)}
            message = self._packer.pack(letter.message._replace(facts=facts), channel)
            leaving, heading = self._channels.as_it_leaves(letter.channel, message, list(letter.recipients))
            copy = copy_of(leaving, heading, is_drop=letter.channel.startswith(DROP))
            message = message._replace(message_id=heading.message_id)
            outcomes = self._channels.send(letter.channel, message, list(letter.recipients), hand_over)
        except Exception as error:
            if isinstance(error, Stopped) and not handed_over:
                raise  # It stays pending.
            failure = Outcome("failed", describe(error), isinstance(error, MilkrunError) and error.retryable)
            unknown = Outcome("unknown", f"after the hand-over began, {failure.detail}")
            outcomes = {address: unknown if address in handed_over else failure for address in letter.recipients}
            channel_failure = failure if isinstance(error, ChannelDown) else None
        by_recipient = {who: outcomes[address] for address, who in letter.recipients.items()}
        self._settle(by_recipient, copy if len(handed_over) < len(by_recipient) else None)
        return channel_failure

    def _delivery_id(self, letter: _Letter) -> str:
        """Only a hand-over or a new version changes it, so a receiver can tell a retry from a resend."""
        due = sorted(
            (*who, self._parcels[who].version.number, self._times_handed_over[who])
            for who in letter.recipients.values()
        )
        return hashlib.sha256(ascii((*self._report, due)).encode()).hexdigest()[:32]

    def _settle(self, outcomes: dict[Recipient, Outcome], copy: SentMessage | None = None) -> None:
        outcomes = {who: was._replace(detail=without_signatures(was.detail)) for who, was in outcomes.items()}
        self._outcomes |= outcomes
        self._make_due(outcomes)
        settled = {who: Settled(was.status, was.detail, without_signatures(was.reply)) for who, was in outcomes.items()}
        self._record.settle(self._report, settled, copy)

    def _deferred(self, letters: list[_Letter]) -> list[_Letter]:
        narrowed = (
            letter._replace(
                recipients={address: who for address, who in letter.recipients.items() if self._outcomes[who].retryable}
            )
            for letter in letters
        )
        return [letter for letter in narrowed if letter.recipients]


def describe_undelivered(deliveries: Sequence[Delivery]) -> str | None:
    """None unless any of them is failed or unknown."""
    troubled = [delivery for delivery in deliveries if delivery.status in ("failed", "unknown")]
    if not troubled:
        return None
    by_reason: dict[str, list[str]] = {}
    for delivery in troubled:
        by_reason.setdefault(f"{delivery.status}: {delivery.detail}", []).append(delivery.address)
    lines = [f"{len(troubled):,} of {count(len(deliveries), 'delivery', 'deliveries')} did not go through"]
    lines += [f"{some(addresses)}: {reason}" for reason, addresses in list(by_reason.items())[:20]]
    if any(delivery.status == "unknown" for delivery in troubled):
        lines.append(
            "An unknown one may have arrived, so it is sent again only by `--resend unknown`, or `send --unknown`."
        )
    return "\n".join(lines)
