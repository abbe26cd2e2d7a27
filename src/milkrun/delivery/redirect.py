"""`redirect_to`: a message goes to a tester instead of its recipients."""

from collections.abc import Sequence
from functools import cache
from html import escape

from milkrun.core.errors import MilkrunError
from milkrun.core.redaction import redact
from milkrun.core.text import some
from milkrun.core.variables import expand
from milkrun.delivery.channels.base import Channel, HandOver, Outcome
from milkrun.delivery.message import Addressees, Message
from milkrun.state.deliveries import REDIRECTED_TO


def redirect(channel: Channel, listed: Sequence[str]) -> None:
    # An empty variable must not switch the redirect off.
    if not (testers := channel.read_addresses(",".join(map(expand, listed)))):
        raise MilkrunError('"redirect_to" comes out empty, so nothing is sent; give it an address, or remove it')
    if channel.default_address:
        raise MilkrunError('"redirect_to" cannot hold, since the channel\'s "url" names its own destination')
    for tester in testers:
        if tester.problem:
            raise MilkrunError(f'"redirect_to": {tester.address!r} is {tester.problem}')
    channel.redirect_to, channel.diversion = testers, "redirected"


def redirected(channel: Channel, message: Message, addresses: Sequence[str]) -> Message:
    meant_for = [redact(address) for address in addresses]
    notice = f"Redirected. This message was meant for {', '.join(meant_for)}."
    return message._replace(
        addressees=Addressees(list(channel.redirect_to), [], []),
        subject=f"[for {some(meant_for, 2)}] {message.subject}",
        text=f"{notice}\n\n{message.text}",
        html=message.html and f"<p><b>{escape(notice)}</b></p>{message.html}",
    )


def send_redirected(
    channel: Channel, message: Message, addresses: Sequence[str], hand_over: HandOver
) -> dict[str, Outcome]:
    # Some channels hand over to each tester in turn, and a delivery can be claimed only once.
    claim = cache(lambda: hand_over(addresses))
    testers = [each.address for each in channel.redirect_to]
    outcomes = channel.send(redirected(channel, message, addresses), testers, lambda _: claim())
    return dict.fromkeys(addresses, _as_one(outcomes))


def _as_one(outcomes: dict[str, Outcome]) -> Outcome:
    if reached := [address for address, outcome in outcomes.items() if outcome.status == "sent"]:
        missed = [f"{address}: {outcome.detail}" for address, outcome in outcomes.items() if address not in reached]
        notes = filter(None, [outcomes[reached[0]].detail, *missed])
        detail = "; ".join([REDIRECTED_TO + ", ".join(reached), *notes])
        return Outcome("sent", detail, reply=outcomes[reached[0]].reply)
    address, worst = max(outcomes.items(), key=lambda each: each[1].status == "unknown")
    return worst._replace(detail=f'on its way to "redirect_to" {address}, {worst.detail}')
