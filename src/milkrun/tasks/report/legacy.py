"""Gives a message to the versions that were built before milkrun stored messages."""

from collections import Counter
from contextlib import suppress

from msgspec.structs import replace

from milkrun.config.model.send import Send
from milkrun.core.errors import MilkrunError
from milkrun.core.variables import VARIABLE, fill
from milkrun.delivery.channels.drop import DropChannel
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.envelope import envelopes_of, open_channel
from milkrun.state.deliveries import Delivery, Recipient
from milkrun.state.reports import ReportKey, StoredMessage, StoredReport, Version, VersionKey
from milkrun.tasks.context import TaskContext
from milkrun.tasks.report.addressing import CurrentAddresses, channel_of
from milkrun.tasks.report.deliver import send_context
from milkrun.tasks.report.messages import with_text

REBUILD = "was built by an earlier milkrun, which kept no messages; run it again with --no-send, and then send"


def with_messages(context: TaskContext, channels: Channels, key: ReportKey) -> StoredReport:
    """Each address on record gets a message of its own, as today's `send` has it."""
    state = context.resources.state
    stored = state.reports.get(key)
    if set(stored.builds) != {0} or stored.messages:
        return stored
    deliveries, current = state.deliveries.of_report(key), stored.current
    named = _still_named(context, channels, deliveries)
    messages: dict[VersionKey, list[StoredMessage]] = {}
    for delivery in deliveries:
        versions = [stored.versions[delivery.burst_key, delivery.version]]
        if current[delivery.burst_key] not in versions and delivery.recipient in named:
            versions.append(current[delivery.burst_key])
        for version in versions:
            messages.setdefault(version.key, []).append(_message(context, channels, delivery, version))
    state.reports.add_messages(key, 0, messages)
    return state.reports.get(key)


def _still_named(context: TaskContext, channels: Channels, deliveries: list[Delivery]) -> set[Recipient]:
    """Those who may get a newer version than they have. An address that was replaced by another may not."""
    today, places = CurrentAddresses(context, channels), Counter((each.burst_key, each.channel) for each in deliveries)
    # Of addresses that come from rows, only one that stands alone has surely not been replaced.
    return {
        who
        for who in (each.recipient for each in deliveries)
        if today.include(who) or (today.may_include(who) and places[who.burst_key, who.channel] == 1)
    }


def _message(context: TaskContext, channels: Channels, delivery: Delivery, version: Version) -> StoredMessage:
    sending, report = send_context(context), context.task.report
    sends = [send for send in (report.send if report else ()) if channel_of(send) == delivery.channel]
    # Someone who was only told that a report exists must not be sent its files.
    if len({(send.attach, send.overwrite) for send in sends}) != 1:
        raise MilkrunError(f"{delivery.report} {REBUILD}")
    send, channel = sends[0], open_channel(sending, channels, delivery.channel)
    # The record shows the value of a variable as ${VAR}.
    address = [part for at, part in enumerate(VARIABLE.split(delivery.address)) if at % 3 != 1]
    if isinstance(channel, DropChannel):
        address = [fill(address).removeprefix(channel.root)]
    message = StoredMessage(channel=delivery.channel, to=[address], overwrite=send.overwrite)
    if delivery.recipient not in envelopes_of(sending, channels, delivery.burst_key, [message]):
        raise MilkrunError(f"{delivery.report} {REBUILD}")
    name = version.files[0].name.rpartition(".")[0].removesuffix(f"_v{version.number}")
    if len(sends) == 1:
        with suppress(MilkrunError):  # Its texts need the recipient's row, which is not on record.
            return with_text(context, message, send, context.scope, name, version)
    plain: Send = replace(send, subject=None, body=None, sender=None if "{{" in (send.sender or "") else send.sender)
    return with_text(context, message, plain, context.scope, name, version)
