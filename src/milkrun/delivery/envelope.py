"""Makes a stored message ready to leave: it fills in the addresses, and encloses the version's files."""

import re
from typing import Any, NamedTuple

from milkrun.config.model.send import LINK_LIFETIME
from milkrun.core.text import plain
from milkrun.core.variables import Unfilled, fill
from milkrun.delivery.channels.base import Channel
from milkrun.delivery.channels.drop import DROP, DropChannel
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.context import SendContext
from milkrun.delivery.encryption import require_current_keys
from milkrun.delivery.links import ServedLinks
from milkrun.delivery.message import Address, Addressees, Enclosure, Message, StoredFile
from milkrun.delivery.render.brand import Look
from milkrun.delivery.render.style import ACCENT, callout
from milkrun.state.deliveries import Recipient
from milkrun.state.reports import StoredMessage, Version, key_without_group

_NO_ADDRESS = re.compile(r"([^<>]*<\s*>)?")
_CORRECTS = "This corrects the report that you were sent earlier. Please use this one instead."


class Envelope(NamedTuple):
    """A stored message, as it applies to one of its recipients."""

    address: Address
    addressees: Addressees
    message: StoredMessage


def open_channel(context: SendContext, channels: Channels, name: str) -> Channel:
    if name.startswith(DROP):
        return channels.add(name, DropChannel(context, name.removeprefix(DROP)))
    return channels.get(name)


def addressees_of(message: StoredMessage, channel: Channel) -> Addressees:
    to, cc, bcc = (
        [address for parts in listed for address in channel.read_addresses(fill(parts))]
        for listed in (message.to, message.cc, message.bcc)
    )
    # A copy that went through would pass for the delivery, though the one it is meant for got nothing.
    if message.to and not to:
        return Addressees([], [], [])
    if not (message.to or message.cc or message.bcc) and channel.default_address:
        to = [Address(channel.default_address)]
    return Addressees([each._replace(problem=each.problem or message.problem) for each in to], cc, bcc)


def envelopes_of(
    context: SendContext, channels: Channels, burst_key: str, messages: list[StoredMessage]
) -> dict[Recipient, Envelope]:
    """An address that is named twice on one channel gets the first message."""
    found: dict[Recipient, Envelope] = {}
    for message in messages:
        addressees = addressees_of(message, open_channel(context, channels, message.channel))
        only = None if message.only is None else set(message.only)
        for address in addressees.everybody:
            who = Recipient.of(burst_key, message.channel, address.address)
            if only is not None and who.address_hash not in only:
                continue
            first = found.setdefault(who, Envelope(address, addressees, message))
            if first.message.encryption != message.encryption:
                problem = 'named twice, with different keys; list all keys in one "encrypt", or use two folders'
                found[who] = first._replace(address=address._replace(problem=problem))
    return found


def compose(context: SendContext, envelope: Envelope, version: Version, *, corrects: bool) -> Message:
    stored, enclosure = envelope.message, None
    ending = stored.encryption.ending if stored.encryption else ""
    if stored.channel.startswith(DROP):
        require_current_keys(context, stored.channel.removeprefix(DROP), stored.encryption)
    own = [] if stored.attach == "none" else version.files
    named = [(file.name if corrects else file.sent_as or file.name, file) for file in (*own, *stored.attachments)]
    if named:
        files = [
            StoredFile(name + ending, file.size, context.stage(file.stage), file.path, file.sha256)
            for name, file in named
        ]
        served = ServedLinks(context.resources.environment, named[0][1].stage)
        lifetime = stored.link_lifetime or LINK_LIFETIME
        always_link, zone, warn = stored.attach == "link", context.run.zone, context.short_links.append
        enclosure = Enclosure(files, f"{stored.name}.zip", always_link, lifetime, zone, served, warn)
    if stored.channel.startswith(DROP):
        drop = Message(envelope.addressees, "", "", enclosure=enclosure, overwrite=stored.overwrite)
        return drop._replace(encryption=stored.encryption)
    message = Message(
        envelope.addressees,
        stored.subject,
        stored.text,
        html=stored.html,
        sender=own_sender(stored.sender),
        facts=_facts(context, stored.name, version, corrects),
        excerpts=version.excerpts,
        enclosure=enclosure,
        reply_to=list(map(fill, stored.reply_to)),
        look=look_for(context, stored),
    )
    return as_correction(message) if corrects else message


def own_sender(parts: Unfilled | None) -> str | None:
    """None where the address was NULL, so that the channel's counts. An empty variable stays a fault."""
    return None if not parts or (len(parts) == 1 and _NO_ADDRESS.fullmatch(parts[0].strip())) else fill(parts)


def look_for(context: SendContext, stored: StoredMessage) -> Look:
    """As it was when the report was built, like its words and files."""
    if not (brand := stored.brand):
        return Look()
    logo = context.resources.state.reports.logo(brand.logo) if brand.logo else None
    return Look(brand.name, logo, (brand.color or ACCENT).lower(), brand.footer)


def as_correction(message: Message) -> Message:
    return message._replace(
        subject=f"Correction: {message.subject}",
        text=f"{_CORRECTS}\n\n{message.text}",
        html=message.html and f"{callout(_CORRECTS)}\n{message.html}",
    )


def _facts(context: SendContext, name: str, version: Version, corrects: bool) -> dict[str, Any]:
    run = context.run
    return {
        "pipeline": run.pipeline,
        "environment": run.environment,
        "run": run.id,
        "period": plain({"start": run.period.start, "end": run.period.end}),
        "report": name,
        "rows": version.rows,
        "burst_key": key_without_group(version.burst_key) or None,
        "version": version.number,
        "correction": corrects,
    }
