"""Writes a preview's messages as they would leave: each as a page for a browser, and a mail also as an .eml file."""

import base64
import re
from collections.abc import Iterator
from datetime import timedelta
from html import escape
from pathlib import Path

from msgspec import Struct

from milkrun.config.pipelines import Pipeline
from milkrun.core import clock
from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.redaction import redact
from milkrun.core.run import Run
from milkrun.core.stop import Stop
from milkrun.delivery.attachments import Packer
from milkrun.delivery.channels.base import Heading
from milkrun.delivery.channels.drop import DROP
from milkrun.delivery.channels.mail import MailChannel, embedded
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.context import SendContext
from milkrun.delivery.copies import copy_of
from milkrun.delivery.envelope import Envelope, compose, envelopes_of
from milkrun.delivery.links import ServedLinks
from milkrun.delivery.message import Message, media_type
from milkrun.delivery.render.page import page_html
from milkrun.delivery.render.style import FAINT, FONT, INK, RULE
from milkrun.resources import Resources
from milkrun.stages.base import Link
from milkrun.state.reports import ReportKey, StoredReport, Version
from milkrun.tasks.context import TaskContext
from milkrun.tasks.report.deliver import send_context

_FOLDER = "messages"


class PreviewedMessage(Struct):
    task: str
    item: str
    burst_key: str
    channel: str
    addresses: list[str]
    subject: str
    # None where it could not be made. Only a mail has an .eml file.
    page: str | None = None
    eml: str | None = None
    # Why sending it would fail.
    problem: str | None = None


class _LocalLinks(ServedLinks):
    """A signed link would open the real stage, where these files are not."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def link(self, path: str, size: int, lifetime: float) -> Link:
        return Link((self._folder / path).absolute().as_uri(), clock.now() + timedelta(seconds=lifetime))


class MessageWriter:
    def __init__(self, resources: Resources, pipeline: Pipeline, run: Run, stop: Stop, folder: Path) -> None:
        self._resources, self._pipeline, self._run, self._stop, self._folder = resources, pipeline, run, stop, folder
        self._channels, self._packer = Channels(resources), Packer(stop.check)
        self._written = 0

    def write_all(self) -> list[PreviewedMessage]:
        reports = self._resources.state.reports
        with self._channels:
            return [each for key in reports.of_run(self._run.key) for each in self._of_report(reports.get(key))]

    def _of_report(self, stored: StoredReport) -> Iterator[PreviewedMessage]:
        name = stored.key.task
        task = self._pipeline.tasks[name]
        context = send_context(
            TaskContext(resources=self._resources, run=self._run, name=name, task=task, stop=self._stop)
        )
        for version in stored.current.values():
            messages = [each for each in stored.messages_of(version) if not each.channel.startswith(DROP)]
            groups: dict[int, list[Envelope]] = {}
            for envelope in envelopes_of(context, self._channels, version.burst_key, messages).values():
                if not envelope.address.problem:
                    groups.setdefault(id(envelope.message), []).append(envelope)
            for group in groups.values():
                for letter in self._channels.get(group[0].message.channel).groups_of(group):
                    addresses = [each.address.address for each in letter]
                    yield self._one(context, stored.key, version, group[0], addresses)

    def _one(
        self, context: SendContext, report: ReportKey, version: Version, envelope: Envelope, addresses: list[str]
    ) -> PreviewedMessage:
        self._stop.check()
        stored, channel = envelope.message, self._channels.get(envelope.message.channel)
        shown = list(map(redact, addresses))
        made = PreviewedMessage(
            report.task, report.item, version.burst_key, stored.channel, shown, redact(stored.subject)
        )
        try:
            message = self._with_local_links(compose(context, envelope, version, corrects=False), report)
            message, heading = self._channels.as_it_leaves(
                stored.channel, self._packer.pack(message, channel), addresses
            )
            self._written += 1
            words = [f"{self._written:03}", report.task, report.item, version.burst_key, shown[0].partition("@")[0]]
            name = "-".join(re.sub(r"[^\w.-]", "_", word, flags=re.ASCII)[:40] for word in words if word)
            if isinstance(channel, MailChannel):
                made.eml = self._write(f"{name}.eml", channel.encode(message))
            made.page = self._write(f"{name}.html", _page(message, heading).encode())
        except Stopped:
            raise
        except MilkrunError as error:
            made.problem = redact(str(error))
        return made

    def _with_local_links(self, message: Message, report: ReportKey) -> Message:
        """Where the real stage would give links."""
        environment, spec = self._resources.environment, self._pipeline.tasks[report.task].report
        assert spec and environment.previewed_stages
        real = environment.previewed_stages[spec.stage]
        has_links = environment.serve.base_url or "${" in real.url or real.parts()[0] not in ("", "sftp")
        served = _LocalLinks(self._folder / spec.stage) if has_links else None
        return message._replace(enclosure=message.enclosure and message.enclosure._replace(served=served))

    def _write(self, name: str, content: bytes) -> str:
        path, root = self._folder / _FOLDER / name, self._resources.environment.root
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except OSError as error:
            raise MilkrunError(f"cannot write {path}: {error.strerror}") from None
        return str(path.relative_to(root) if path.is_relative_to(root) else path)


def _page(message: Message, heading: Heading) -> str:
    """The mail's own HTML, with its headers above it and its pictures inside."""
    copy = copy_of(message, heading, is_drop=False)
    headers = {
        "From": [copy.sender], "To": copy.to, "Cc": copy.cc, "Bcc": copy.bcc, "Reply-To": copy.reply_to,
        "Subject": [copy.subject],
    }  # fmt: skip
    lines = "".join(
        f'<div><span style="color:{FAINT};">{name}:</span> {escape(text)}</div>'
        for name, values in headers.items()
        if (text := ", ".join(values))
    )
    style = f"padding:10px 14px;background:#fff;border-bottom:1px solid {RULE};{FONT}font-size:13px;line-height:20px;"
    head, _, rest = page_html(message).partition("</head>")
    body, _, rest = rest.partition(">")
    above = f'<div style="{style}color:{INK};overflow-wrap:anywhere;">{lines}</div>'
    page = redact(f"{head}<title>{escape(copy.subject)}</title></head>{body}>{above}{rest}")
    for picture in embedded(message):
        content = base64.b64encode(picture.read()).decode()
        page = page.replace(f'src="cid:{picture.name}"', f'src="data:{media_type(picture.name)};base64,{content}"')
    return page
