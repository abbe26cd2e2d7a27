"""Renders the messages that carry a report: who they go to, and what they say."""

import hashlib
import re
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from milkrun.config.model.report import Report
from milkrun.config.model.send import Send
from milkrun.config.templates.render import render_text, render_unfilled
from milkrun.config.templates.scope import Scope, fixed_names
from milkrun.core.errors import MilkrunError
from milkrun.core.text import count
from milkrun.delivery.channels.drop import DROP
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.encryption import stored_encryption
from milkrun.delivery.envelope import Envelope, envelopes_of
from milkrun.delivery.render.style import as_html, element, paragraph
from milkrun.state.deliveries import Recipient
from milkrun.state.reports import StoredMessage, Version
from milkrun.tasks.context import TaskContext
from milkrun.tasks.report.deliver import send_context

_NO_ROWS = "There are no rows for this period."


def channel_of(send: Send) -> str:
    return DROP + send.stage if send.stage else send.channel


def send_digest(report: Report) -> str:
    # Stored digests were made before there was this key.
    text = msgspec.json.encode(report.send, enc_hook=str).replace(b',"encrypt":null', b"")
    return hashlib.sha256(text).hexdigest()[:16]


class CurrentAddresses:
    """Whom the task's `send` key names today, as far as that can be told without running a query."""

    def __init__(self, context: TaskContext, channels: Channels) -> None:
        self._named: set[Recipient] = set()
        # The channels on which addresses come from rows.
        self._from_rows: set[str] = set()
        for send in context.task.report.send if context.task.report else ():
            try:
                message = addressed(send, context.scope)
            except MilkrunError:
                self._from_rows.add(channel_of(send))
            else:
                self._named.update(envelopes_of(send_context(context), channels, "", [message]))

    def include(self, who: Recipient) -> bool:
        return who._replace(burst_key="") in self._named

    def may_include(self, who: Recipient) -> bool:
        return self.include(who) or who.channel in self._from_rows


def addressed(send: Send, scope: Scope) -> StoredMessage:
    """Who a `send` entry goes to, which is known before its files are."""
    if send.stage:
        return _drop(send, scope)
    to, cc, bcc = ([render_unfilled(each, scope) for each in listed] for listed in (send.to, send.cc, send.bcc))
    return StoredMessage(channel=send.channel, to=to, cc=cc, bcc=bcc)


def _drop(send: Send, scope: Scope) -> StoredMessage:
    template = (send.path or "").rstrip("/")
    path = render_text(template, scope)
    message = StoredMessage(channel=channel_of(send), to=[[path]], overwrite=send.overwrite)
    if send.encrypt:
        message.encryption, message.problem = stored_encryption(send.encrypt, scope)
    steps = re.split(r"[/\\]", path.removeprefix("./") if template.startswith("./") else path)
    # An empty value would put a recipient's rows one folder up, where others may look.
    if "{{" in template and any(not step.strip(". ") for step in steps):
        message.problem = f'no place to drop files: a part of "path" comes out empty ("{path}")'
    return message


def refuse_shared_folders(recipients: Mapping[Recipient, Envelope]) -> None:
    """All recipients' files have one name, and many file systems ignore case."""
    owners: dict[str, str] = {}
    for (burst_key, channel, _), (folder, _, _) in recipients.items():
        if not channel.startswith(DROP) or folder.problem:
            continue
        if (owner := owners.setdefault(folder.address.casefold(), burst_key)) != burst_key:
            raise MilkrunError(
                f'the files of "{owner}" and "{burst_key}" would both be dropped in {folder.address}. Nothing was '
                'sent; give each a "path" of its own, with {{ row.… }}'
            )


def with_text(
    context: TaskContext, message: StoredMessage, send: Send, scope: Scope, name: str, version: Version
) -> StoredMessage:
    """Adds what an `addressed` message says of this version."""
    if send.stage:
        return message
    files = [file.sent_as or file.name for file in version.files]
    scope = {**scope, "report": fixed_names("report", name, version.rows, files)}
    period, rows = context.run.period, count(version.rows, "row") if version.rows else "no rows"
    if send.body:
        from milkrun.delivery.render.body import render_body

        paragraphs = [render_body(send.body, scope)]
        if not version.rows:
            paragraphs.append((_NO_ROWS, paragraph(_NO_ROWS)))
    else:
        text = f'The report "{name}" has {rows} for {period}.'
        paragraphs = [(text, element("h1", as_html(name)) + paragraph(text))]
    return replace(
        message,
        sender=render_unfilled(send.sender, scope) if send.sender else None,
        subject=render_text(send.subject, scope) if send.subject else f"{name}: {period} ({rows})",
        text="\n\n".join(text for text, _ in paragraphs),
        html="\n".join(html for _, html in paragraphs),
        name=name,
        attach=send.attach,
        link_lifetime=send.link_lifetime and float(send.link_lifetime),
    )
