"""The message that asks an approver: the built report, whom it would go to, and how to answer."""

import shlex
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from milkrun.config.model.send import LINK_LIFETIME
from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.redaction import redact
from milkrun.core.run import DEFAULT_ENVIRONMENT
from milkrun.core.text import count, some
from milkrun.core.variables import fill
from milkrun.core.waiting import short_time
from milkrun.delivery.attachments import Packer
from milkrun.delivery.channels.base import Outcome
from milkrun.delivery.channels.drop import DROP
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.context import SendContext
from milkrun.delivery.courier import PAUSES_BEFORE_ANOTHER_TRY, ClaimStore, Courier, Letter
from milkrun.delivery.envelope import look_for
from milkrun.delivery.links import approval_link
from milkrun.delivery.message import Address, Addressees, Enclosure, Message, StoredFile
from milkrun.delivery.parcel import message_for
from milkrun.delivery.render.brand import Look
from milkrun.delivery.render.style import as_html, element, note, paragraph
from milkrun.state.approvals import Approval, ApprovalItem, Approvals, ApprovalTerms, Approver
from milkrun.state.deliveries import HANDED_OVER, address_hash
from milkrun.state.reports import StoredReport, Version

# Of a burst: the keys whose files go along, and the recipients who are listed. The page has them all.
_SAMPLES, _LISTED = 3, 20


class _Part(NamedTuple):
    text: str
    html: str


def _said(text: str) -> _Part:
    return _Part(text, paragraph(text))


class _Claims(ClaimStore[str]):
    """By the hash of each approver's address. The pipeline's turn keeps other senders out."""

    def __init__(self, records: Approvals, approval: Approval) -> None:
        self._records = records
        self._approval = approval

    def claim(self, recipients: Sequence[str]) -> None:
        self.settle(dict.fromkeys(recipients, Outcome("unknown", "the process ended during the hand-over")))

    def settle(self, outcomes: Mapping[str, Outcome]) -> None:
        for approver in self._approval.approvers:
            if outcome := outcomes.get(approver.address_hash):
                approver.status, approver.detail = outcome.status, redact(outcome.detail)
        self._records.save_approvers(self._approval)


class ApprovalRequest:
    def __init__(self, context: SendContext, channels: Channels, report: StoredReport, terms: ApprovalTerms) -> None:
        self._context = context
        self._channels = channels
        self._report = report
        self._terms = terms
        self._channel = channels.get(terms.channel)
        found = (each for parts in terms.by for each in self._channel.read_addresses(fill(parts)))
        self._addresses = {address_hash(each.address): each for each in found}
        if not self._addresses:
            raise MilkrunError('"by" under "approve" comes out empty, so nobody can be asked and nothing was sent')
        self.approvers = [Approver(redact(each.address), hashed) for hashed, each in self._addresses.items()]
        # Whether a failure is worth another try.
        self.may_pass = False

    def send(self, approval: Approval) -> bool:
        """To the approvers who surely lack it. Returns whether any got it just now."""
        context, records = self._context, self._context.resources.state.approvals
        due = {each.address_hash for each in approval.approvers if each.status not in HANDED_OVER}
        if not (addresses := {hashed: each for hashed, each in self._addresses.items() if hashed in due}):
            return False
        # The first is the one whose message is quoted, and a drop has none.
        items = sorted(records.items(approval), key=lambda item: (item.burst_key, item.channel.startswith(DROP)))
        courier = Courier(
            self._channels, _Claims(records, approval), context.stop, context.progress, context.check_controls
        )
        courier.settle({hashed: Outcome("failed", each.problem) for hashed, each in addresses.items() if each.problem})
        letters = [
            Letter(self._terms.channel, self._packed(approval, items, each), {each.address: hashed})
            for hashed, each in addresses.items()
            if not each.problem
        ]
        courier.send(letters, PAUSES_BEFORE_ANOTHER_TRY)
        self.may_pass = any(each.retryable for each in courier.outcomes.values())
        return any(each.status == "sent" for each in courier.outcomes.values())

    def _packed(self, approval: Approval, items: list[ApprovalItem], to: Address) -> Message:
        """Files that can neither be attached nor linked do not keep the request back."""
        keys = list(dict.fromkeys((item.burst_key, item.version) for item in items))
        samples = [self._report.versions[key] for key in keys[:_SAMPLES]]
        link = approval_link(self._context.resources.environment, approval, address_hash(to.address))
        where = "the page has" if link else f"`milkrun versions {self._context.run.pipeline}` lists"
        what = "The files come with this message."
        if len(keys) > len(samples):
            named = some([each.burst_key for each in samples])
            what = f"The files of {named} come with this message as samples; {where} those of all {len(keys):,}."
        # What is encrypted for a drop must not cross the network plain in a mail.
        is_secret = any(each.encryption for version in samples for each in self._report.messages_of(version))
        try:
            if not is_secret:
                message = self._message(approval, items, to, link, what)._replace(
                    enclosure=self._enclosure(samples, items[0])
                )
                return Packer(self._context.stop.check).pack(message, self._channel)._replace(enclosure=None)
        except MilkrunError as error:
            if error.retryable or isinstance(error, Stopped):
                raise
        places = [self._context.stage(file.stage).location(file.path) for each in samples for file in each.files]
        what = f"The files could not come with this message; {where} them." + ("" if link else f" See {some(places)}.")
        return self._message(approval, items, to, link, what)

    def _enclosure(self, samples: list[Version], first: ApprovalItem) -> Enclosure:
        context = self._context
        # All the files of a burst have one name.
        named = [(_as_name(version.burst_key), file) for version in samples for file in version.files]
        named += [("", file) for file in message_for(self._report, first).attachments]
        files = [
            StoredFile(
                "_".join(filter(None, [start, file.name if first.corrects else file.sent_as or file.name])),
                *(file.size, context.stage(file.stage), file.path, file.sha256),
            )
            for start, file in named
        ]
        lifetime = min(self._terms.within, LINK_LIFETIME)
        return Enclosure(files, f"{_as_name(self._report.key.task)}.zip", False, lifetime, context.run.zone)

    def _message(
        self, approval: Approval, items: list[ApprovalItem], to: Address, link: str | None, files: str
    ) -> Message:
        run, first = self._context.run, items[0]
        stored = message_for(self._report, first)
        look = look_for(self._context, stored)._replace(footer=None)  # That is written for the recipients.
        place = "" if run.environment == DEFAULT_ENVIRONMENT else f" ({run.environment})"
        what = "correction of" if any(item.corrects for item in items) else "report"
        about = f'the {what} "{approval.report}" of {run.pipeline}{place} for {run.period}'
        end = short_time(approval.expires_at, run.zone)
        listed = [f"{item.address} ({item.burst_key})" if item.burst_key else item.address for item in items[:_LISTED]]
        listed += [f"and {len(items) - _LISTED:,} more"] if items[_LISTED:] else []
        parts = [
            _Part("", element("h1", "Approval needed")),
            _said(f"Please approve or reject {about} by {end}. Nobody gets it until it is approved. {files}"),
            *self._how_to_answer(approval, link, look),
            _Part(heading := f"It would go to {count(len(items), 'recipient')}", element("h2", heading)),
            _Part("\n".join(listed), element("ul", "".join(f"<li>{as_html(each)}</li>" for each in listed))),
        ]
        if stored.text:
            heading = f"The message to {first.address}" if items[1:] else "The message"
            quoted = f"Subject: {'Correction: ' if first.corrects else ''}{stored.subject}\n\n{stored.text}"
            parts += [
                _Part(heading, element("h2", as_html(heading))),
                _Part(quoted, element("blockquote", as_html(quoted))),
            ]
        return Message(
            Addressees([to], [], []),
            f"Approval needed: {run.pipeline}{place} {approval.report}, {run.period}",
            "\n\n".join(part.text for part in parts if part.text),
            html="\n".join(part.html for part in parts),
            excerpts=self._report.versions[first.burst_key, first.version].excerpts,
            look=look,
        )

    def _how_to_answer(self, approval: Approval, link: str | None, look: Look) -> list[_Part]:
        if link:
            shape = "display:inline-block;padding:11px 22px;border-radius:6px;font-weight:bold;text-decoration:none;"
            colours = f"background-color:{look.accent};color:{look.on_accent};"
            button = f'<a href="{escape(link)}" style="{shape}{colours}">Review the report</a>'
            caution = "Opening the link approves nothing. Whoever has it can answer in your name, so do not forward it."
            return [_Part(f"Review the report:\n{link}", element("p", button)), _Part(caution, note(caution))]
        approve, reject = (redact(self._context.run.command_line(word)) for word in ("approve", "reject"))
        options = shlex.join(["--request", approval.request]), shlex.join(["--reason", "What is wrong"])
        commands = {"To approve it:": f"{approve} {options[0]}", "To reject it:": " ".join([reject, *options])}
        return [
            _Part(f"{label}\n{command}", element("p", f"{label}<br>{element('code', escape(command))}"))
            for label, command in commands.items()
        ]


def _as_name(text: str) -> str:
    return "".join(each if each.isalnum() or each in "-." else "_" for each in text)
