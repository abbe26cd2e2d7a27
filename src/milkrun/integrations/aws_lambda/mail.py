"""Mails one file along its route: each address once."""

import random
from collections.abc import Iterator

from milkrun.config.environment import Environment
from milkrun.config.model.send import LINK_LIFETIME, Send
from milkrun.config.templates.render import render_unfilled, render_with_variables
from milkrun.config.templates.scope import Names
from milkrun.core.errors import MilkrunError
from milkrun.core.stop import Stop
from milkrun.delivery.channels.base import Outcome
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.channels.ses import SesChannel
from milkrun.delivery.courier import Courier, Letter
from milkrun.delivery.envelope import addressees_of, as_correction, own_sender
from milkrun.delivery.message import Enclosure, Message, StoredFile
from milkrun.delivery.render.brand import look_of_mails
from milkrun.integrations.aws_lambda.bucket import ArrivedFile
from milkrun.integrations.aws_lambda.record import BucketClaims, DeliveryEntry, explain
from milkrun.integrations.aws_lambda.routes import Route
from milkrun.tasks.report.addressing import addressed
from milkrun.tasks.report.messages import wording

# Files that land together start a function each, and SES drops what passes the account's rate. Lambda's own two
# retries would not get them all through. https://docs.aws.amazon.com/ses/latest/dg/manage-sending-quotas-errors.html
PAUSES_BEFORE_ANOTHER_TRY = (1, 2, 4, 8, 16, 32)
_EARLIER = Outcome("sent", "earlier")


class Mailer:
    def __init__(
        self, environment: Environment, channels: Channels, file: ArrivedFile, route: Route, stop: Stop
    ) -> None:
        self._channels, self._file, self._route = channels, file, route
        self._environment, self._stop = environment, stop
        self._addressed: set[str] = set()

    def mail(self) -> Iterator[tuple[str, Outcome]]:
        """What became of each address. One `send` that fails stops no other."""
        for number, send in enumerate(self._route.sends, 1):
            try:
                yield from self._send(send)
            except Exception as error:
                yield f"send {number}", Outcome("failed", explain(error))

    def _send(self, send: Send) -> Iterator[tuple[str, Outcome]]:
        if send.stage or not isinstance(channel := self._channels.get(send.channel), SesChannel):
            raise MilkrunError('the handler sends only by a channel of the type "ses"; leave this to `milkrun run`')
        if send.attachments:
            raise MilkrunError('the handler cannot send "attachments"; remove them, or leave this to `milkrun run`')
        message = self._compose(send, channel)
        if not message.addressees.everybody:
            raise MilkrunError('the addresses come out empty; fix "to"')
        route = self._route
        unsent: dict[bool, list[tuple[str, DeliveryEntry]]] = {}
        for address, _, problem in message.addressees.everybody:
            if address.lower() in self._addressed:
                continue
            self._addressed.add(address.lower())
            if problem:
                yield address, Outcome("failed", problem)
            elif (
                entry := DeliveryEntry(self._file, route.identity, route.version, address, channel.diversion)
            ).was_sent:
                yield address, _EARLIER
            elif entry.is_in_doubt:
                yield address, Outcome("unknown", entry.doubt)
            elif entry.later_version:
                advice = "give a correction a higher number"
                yield address, Outcome("failed", f"a later version was mailed, {entry.later_version}; {advice}")
            elif entry.rival:
                advice = "put a correction at that path, or name it NAME_v2"
                yield address, Outcome("failed", f"this run's file was mailed from {entry.rival}; {advice}")
            else:
                unsent.setdefault(route.version > 1 or bool(entry.handed_over), []).append((address, entry))
        letters = [
            Letter(send.channel, as_correction(message) if corrects else message, dict(entries))
            for corrects, group in unsent.items()
            for entries in channel.groups_of(group)
        ]
        yield from self._post(letters)

    def _compose(self, send: Send, channel: SesChannel) -> Message:
        route, file = self._route, self._file
        name = file.path.rpartition("/")[2]
        scope = {**route.scope, "report": Names("report", {"name": route.name, "files": [name]})}
        subject, text, html = wording(send, scope, route.title, route.subject, f"The file {name} is ready.", "")
        stored, lifetime = StoredFile(name, file.size, file, file.path), send.link_lifetime or LINK_LIFETIME
        enclosure = Enclosure([stored], f"{name}.zip", send.attach == "link", lifetime, route.zone)
        return Message(
            addressees_of(addressed(send, scope), channel),
            subject,
            text,
            html=html,
            sender=own_sender(render_unfilled(send.sender or "", scope)),
            reply_to=[render_with_variables(each, scope) for each in send.reply_to],
            look=look_of_mails(self._environment.brand, self._environment.root),
            enclosure=None if send.attach == "none" else enclosure,
        )

    def _post(self, letters: list[Letter[DeliveryEntry]]) -> Iterator[tuple[str, Outcome]]:
        courier = Courier(self._channels, BucketClaims(), self._stop)
        try:
            # At random, or the functions that were throttled together would come back together.
            courier.send(letters, [pause * random.uniform(0.5, 1.5) for pause in PAUSES_BEFORE_ANOTHER_TRY])
        finally:  # What has left is logged also if the rest is stopped.
            for entry, outcome in courier.outcomes.items():
                doubt = f"; {entry.doubt}" if outcome.status == "unknown" else ""
                yield entry.address, outcome._replace(detail=outcome.detail + doubt)
