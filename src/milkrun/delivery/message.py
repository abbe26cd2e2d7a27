"""A message, before any channel has given it a form."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any, NamedTuple

from milkrun.config.logo import Logo
from milkrun.core.errors import MilkrunError
from milkrun.core.units import ByteSize
from milkrun.delivery.links import ServedLinks
from milkrun.delivery.render.brand import Look
from milkrun.delivery.render.chart_values import charts_of
from milkrun.stages.base import Stage
from milkrun.state.excerpts import ChartData, Excerpt
from milkrun.state.reports import StoredEncryption

# `mimetypes` knows these only where the system has a list.
_MEDIA_TYPES = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "zip": "application/zip",
    "png": "image/png",
    "jpg": "image/jpeg",
    "jpeg": "image/jpeg",
    "pdf": "application/pdf",
    "xlsm": "application/vnd.ms-excel.sheet.macroEnabled.12",
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    "pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
}


class Address(NamedTuple):
    address: str
    name: str = ""
    # Why nothing can be sent to it.
    problem: str = ""


class Addressees(NamedTuple):
    to: list[Address]
    cc: list[Address]
    bcc: list[Address]

    @property
    def everybody(self) -> list[Address]:
        return [*self.to, *self.cc, *self.bcc]


class Attachment(NamedTuple):
    name: str
    size: int
    read: Callable[[], bytes]


class StoredFile(NamedTuple):
    name: str
    size: int
    stage: Stage
    path: str
    # Empty if it is not known.
    sha256: str = ""

    def read(self) -> bytes:
        with self.stage.open(self.path) as file:
            content = file.read()
        self.expect(len(content), hashlib.sha256(content).hexdigest())
        return content

    def expect(self, size: int, sha256: str | None = None) -> None:
        """Refuses a file that is not the one that was built."""
        if not self.stage.is_same_size(size, self.size) or (sha256 and self.sha256 and sha256 != self.sha256):
            raise MilkrunError(
                f"{self.stage.location(self.path)} was changed after it was built; put it back, "
                "or move it away and build the report again"
            )


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class FileLink(NamedTuple):
    name: str
    size: int
    url: str
    expires: datetime


def expiry_text(links: Sequence[FileLink]) -> str:
    end = min(link.expires for link in links)
    which = "This link works" if len(links) == 1 else f"These {len(links):,} links work"
    offset = f"{end:%z}"
    return f"{which} until {end:%Y-%m-%d %H:%M} UTC" + (f"{offset[:3]}:{offset[3:]}." if end.utcoffset() else ".")


def links_text(links: Sequence[FileLink]) -> str:
    return "\n\n".join([*(f"{link.name} ({ByteSize(link.size)}):\n{link.url}" for link in links), expiry_text(links)])


def media_type(file_name: str) -> str:
    return _MEDIA_TYPES.get(file_name.rpartition(".")[2].lower(), "application/octet-stream")


def numbered_charts(excerpts: Sequence[Excerpt]) -> list[tuple[str, int, ChartData]]:
    """Each with the name of its picture, and the position of its sheet."""
    charts = ((at, chart) for at, excerpt in enumerate(excerpts) for chart in charts_of(excerpt))
    return [(f"chart-{number}.png", *each) for number, each in enumerate(charts, 1)]


def logo_name(logo: Logo) -> str:
    return f"logo.{logo.type}"


class Enclosure(NamedTuple):
    """A report's files, before packing has decided how they travel."""

    files: Sequence[StoredFile]
    zip_name: str
    always_link: bool
    link_lifetime: float
    # In which the end of a link is stated.
    zone: tzinfo
    # For a stage that cannot sign links itself, or none that last.
    served: ServedLinks | None = None
    # Is given a warning for the owner if a link has to end before its lifetime is over.
    on_short_link: Callable[[str], None] | None = None


class Message(NamedTuple):
    addressees: Addressees
    subject: str
    # The body as plain text.
    text: str
    # Once packed: the files that fit.
    attachments: Sequence[Attachment] = ()
    # None: the channel's own.
    sender: str | None = None
    # Once packed: the files that are not attached. `text` names them already.
    links: Sequence[FileLink] = ()
    # Once packed: the inline sheets' charts, as PNG, if the channel carries files.
    pictures: Sequence[Attachment] = ()
    # For programs: pipeline, environment, run, period (start, end), report, rows, burst_key, version, correction
    # and delivery_id, in JSON's own types. An alert has none.
    facts: Mapping[str, Any] = {}
    # The body as a piece of HTML. None: `text` is shown as it is.
    html: str | None = None
    excerpts: Sequence[Excerpt] = ()
    enclosure: Enclosure | None = None
    # Lets a drop replace a different file of the same name.
    overwrite: bool = False
    # Empty: a mail gets a new one.
    message_id: str = ""
    # Of a drop. The names of its files have the ending already.
    encryption: StoredEncryption | None = None
    # Each may hold several addresses, or none.
    reply_to: Sequence[str] = ()
    look: Look = Look()
