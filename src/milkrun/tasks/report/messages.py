"""Renders what the messages of a report say, and how they look."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from milkrun.config.model.report import Report
from milkrun.config.model.send import Send
from milkrun.config.templates.render import render_message, render_unfilled
from milkrun.config.templates.scope import Scope, fixed_names
from milkrun.core.errors import MilkrunError
from milkrun.core.text import count
from milkrun.delivery.render.brand import look_of_mails
from milkrun.delivery.render.style import as_html, element, paragraph
from milkrun.state.reports import ReportFile, StoredBrand, StoredMessage, Version
from milkrun.tasks.context import TaskContext
from milkrun.tasks.report.fixed_files import freeze_attachments

_NO_ROWS = "There are no rows for this period."
# Stored digests were made before there were these keys.
_LATER_KEYS = (b',"encrypt":null', b',"reply_to":[]', b',"attachments":[]')


def send_digest(report: Report) -> str:
    text = msgspec.json.encode(report.send, enc_hook=str)
    for unused in _LATER_KEYS:
        text = text.replace(unused, b"")
    return hashlib.sha256(text).hexdigest()[:16]


@dataclass
class Stationery:
    """What all the messages of one build share."""

    brand: StoredBrand | None = None
    # By their paths in the project.
    attachments: Mapping[str, ReportFile] = field(default_factory=dict)


def stationery_for(context: TaskContext, report: Report) -> Stationery:
    """It keeps copies of the logo and the attachments."""
    environment, stationery = context.resources.environment, Stationery(None, freeze_attachments(context, report))
    if any(not send.stage for send in report.send):
        look = look_of_mails(environment.brand, environment.root)
        if look.logo:
            context.resources.state.reports.add_logo(look.logo)
        brand = StoredBrand(look.name, environment.brand.color, look.footer, look.logo and look.logo.sha256)
        stationery.brand = brand if brand != StoredBrand() else None
    return stationery


def with_text(
    context: TaskContext,
    message: StoredMessage,
    send: Send,
    scope: Scope,
    name: str,
    version: Version,
    title: str | None = None,
    stationery: Stationery | None = None,
) -> StoredMessage:
    """Adds what an `addressed` message says of this version."""
    if send.stage:
        return message
    files = [file.sent_as or file.name for file in version.files]
    scope = {**scope, "report": fixed_names("report", name, version.rows, files)}
    period, rows = context.run.period, count(version.rows, "row") if version.rows else "no rows"
    if version.rows is None:
        rows = count(len(files), "file")
    sentence = f"The report has {rows} for {period}." if title else f'The report "{name}" has {rows} for {period}.'
    subject, text, html = wording(send, scope, title, f"{name}: {period} ({rows})", sentence, name)
    if version.rows == 0 and sentence not in text:
        text, html = f"{text}\n\n{_NO_ROWS}", f"{html}\n{paragraph(_NO_ROWS)}"
    attachments = [stationery.attachments[path] for path in send.attachments] if stationery else []
    if twice := {file.name.casefold() for file in attachments} & set(map(str.casefold, files)):
        raise MilkrunError(f'an attachment has the name of the report\'s own file, "{min(twice)}"; rename one')
    return replace(
        message,
        sender=render_unfilled(send.sender, scope) if send.sender else None,
        reply_to=[render_unfilled(each, scope) for each in send.reply_to],
        subject=subject,
        text=text,
        html=html,
        name=name,
        attach=send.attach,
        link_lifetime=send.link_lifetime and float(send.link_lifetime),
        attachments=attachments,
        brand=stationery and stationery.brand,
    )


def wording(
    send: Send, scope: Scope, title: str | None, subject: str, sentence: str, name: str
) -> tuple[str, str, str]:
    """The subject, the text and the HTML. The defaults also stand in for what comes out empty, as from a NULL."""
    subject = render_message(send.subject or "", scope).strip() or title or subject
    text = html = ""
    if send.body:
        from milkrun.delivery.render.body import render_body

        text, html = render_body(send.body, scope)
    heading = title
    if not text.strip():
        text, html, heading = sentence, paragraph(sentence), title or name
    if not heading or html.startswith("<h1"):
        return subject, text, html
    return subject, f"{title}\n\n{text}" if title and title != subject else text, element("h1", as_html(heading)) + html
