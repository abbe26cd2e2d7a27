"""Sends stored versions over the delivery record: each recipient once, and the record always true."""

from collections.abc import Mapping, Sequence, Set

from milkrun.core.errors import Stopped
from milkrun.core.stop import CANCELLED
from milkrun.core.text import count, some
from milkrun.delivery.channels.base import Outcome
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.context import SendContext
from milkrun.delivery.courier import PAUSES_BEFORE_ANOTHER_TRY, Courier, Letter
from milkrun.delivery.envelope import compose
from milkrun.delivery.gate import Holdup
from milkrun.delivery.parcel import Parcel
from milkrun.delivery.recipients import RecipientList, Selection
from milkrun.delivery.seen_rows import overtaken
from milkrun.delivery.state_claims import StateClaims
from milkrun.state.deliveries import Delivery, Recipient


class Dispatch:
    """The one way by which a stored version leaves."""

    def __init__(
        self, context: SendContext, channels: Channels, recipients: RecipientList, parcels: Mapping[Recipient, Parcel]
    ) -> None:
        self._context = context
        self._channels = channels
        self._gate = recipients.gate
        self._parcels, self._unapproved = self._gate.split(parcels)
        self._report = recipients.report.key

    def ask_for_approval(self, selection: Selection) -> Holdup | None:
        """For the parcels that `deliver` leaves behind. None if there are none."""
        return self._gate.hold(self._unapproved, asks_again=selection.asks_again) if self._unapproved else None

    def deliver(self) -> dict[Recipient, Outcome]:
        """Every message is composed, and all who lack it are on record, before the first is sent."""
        versions = {who: each.version for who, each in self._parcels.items() if not each.is_asked_for}
        with overtaken(self._context, self._channels, self._report, versions) as repeated:
            if served := {who for who, reason in repeated.items() if reason is None}:
                self._context.resources.state.deliveries.withdraw(self._report, served)
                self._parcels = {who: each for who, each in self._parcels.items() if who not in served}
            return self._deliver(repeated)

    def _deliver(self, repeated: Mapping[Recipient, str | None]) -> dict[Recipient, Outcome]:
        claims = StateClaims(self._context.resources.state.deliveries, self._channels, self._report, self._parcels)
        problems = {
            who: each.envelope.address.problem or repeated.get(who) or self._gate.change_in(each)
            for who, each in self._parcels.items()
        }
        context, letters = self._context, self._letters({who for who, problem in problems.items() if not problem})
        claims.set_pending()
        courier = Courier(self._channels, claims, context.stop, context.progress, context.check_controls)
        courier.settle({who: Outcome("failed", problem) for who, problem in problems.items() if problem})
        try:
            courier.send(letters, PAUSES_BEFORE_ANOTHER_TRY)
        except Stopped:
            if context.stop.reason == CANCELLED:
                claims.call_off_corrections()
            raise
        return courier.outcomes

    def _letters(self, sound: Set[Recipient]) -> list[Letter[Recipient]]:
        """Recipients of one stored message share a letter, as far as the channel allows."""
        groups: dict[tuple[int, bool], list[tuple[str, Recipient]]] = {}
        for who, (_, envelope, corrects, _) in self._parcels.items():
            if who in sound:
                groups.setdefault((id(envelope.message), corrects), []).append((envelope.address.address, who))
        letters: list[Letter[Recipient]] = []
        for group in groups.values():
            version, envelope, corrects, _ = self._parcels[group[0][1]]
            message, channel = compose(self._context, envelope, version, corrects=corrects), envelope.message.channel
            letters += (Letter(channel, message, dict(each)) for each in self._channels.get(channel).groups_of(group))
        return letters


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
