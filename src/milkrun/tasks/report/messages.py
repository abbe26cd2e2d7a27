"""Renders the messages that carry a report: who they go to, and what they say."""

import hashlib

import msgspec
from msgspec.structs import replace

from milkrun.config.model.report import Report
from milkrun.config.model.send import Send
from milkrun.config.templates.render import render_text, render_unfilled
from milkrun.config.templates.scope import Scope, fixed_names
from milkrun.core.text import count
from milkrun.delivery.render.style import as_html, element, paragraph
from milkrun.state.reports import StoredMessage, Version
from milkrun.tasks.context import TaskContext

_NO_ROWS = "There are no rows for this period."


def send_digest(report: Report) -> str:
    # Stored digests were made before there was this key.
    text = msgspec.json.encode(report.send, enc_hook=str).replace(b',"encrypt":null', b"")
    return hashlib.sha256(text).hexdigest()[:16]


def with_text(
    context: TaskContext, message: StoredMessage, send: Send, scope: Scope, name: str, version: Version
) -> StoredMessage:
    """Adds what an `addressed` message says of this version."""
    if send.stage:
        return message
    files = [file.sent_as or file.name for file in version.files]
    scope = {**scope, "report": fixed_names("report", name, version.rows, files)}
    period, rows = context.run.period, count(version.rows, "row") if version.rows else "no rows"
    if version.rows is None:
        rows = count(len(files), "file")
    if send.body:
        from milkrun.delivery.render.body import render_body

        paragraphs = [render_body(send.body, scope)]
        if version.rows == 0:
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
