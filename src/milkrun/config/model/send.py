"""The keys of a report's messages and drops."""

import re
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

from milkrun.config.model.base import (
    Addresses,
    ChannelName,
    MessageTemplate,
    Model,
    PathTemplate,
    Problems,
    Query,
    StageName,
)
from milkrun.config.model.openpgp import Encrypt
from milkrun.core.units import Duration

# The longest that the clouds sign for.
LINK_LIFETIME = Duration(7 * 86400)
LARGEST_ATTACHMENT = 1_000_000_000

AttachmentPath = Annotated[str, Meta(extra={"role": "attachment"})]


def attachment_name(path: str) -> str:
    return re.split(r"[/\\]", path.strip())[-1]


class AddressQuery(Model, kw_only=True):
    """Recipients from the warehouse."""

    query: Query
    """Gives a column of addresses. In a burst it also gives the column `by`, which says whose they are."""


class Send(Model, kw_only=True):
    """A message that carries the report; or, with `stage`, a folder to drop its files in."""

    exclusive: ClassVar = {"stage": ("stage", "path", "overwrite", "encrypt")}

    channel: ChannelName = "email"
    """A channel of milkrun.yml."""
    to: list[Addresses | AddressQuery] = []
    """The recipients. One value may hold several, with commas."""
    cc: list[Addresses | AddressQuery] = []
    """Further recipients, shown as copied in a mail."""
    bcc: list[Addresses | AddressQuery] = []
    """Further recipients, whom a mail does not show."""
    sender: Addresses | None = field(name="from", default=None)
    """A mail's sender. Default: the channel's."""
    reply_to: list[Addresses] = []
    """Where the replies to a mail go. Default: to its sender."""
    subject: MessageTemplate | None = None
    """Default: the report's title; or else its name, period and row count."""
    body: MessageTemplate | None = None
    """Markdown. Default: a sentence with the report's name, period and row count."""
    attach: Literal["auto", "link", "none"] = "auto"
    """`auto` attaches the files, zips them or links to them, whichever fits first."""
    attachments: list[AttachmentPath] = []
    """Files of the project that go with each message, such as terms and conditions."""
    link_lifetime: Duration | None = None
    """How long a link works, from `1m` to `7d`. Default: `7d`."""
    stage: StageName | None = None
    """Drops the files on this stage instead of sending a message."""
    path: PathTemplate | None = None
    """The folder of a drop. Default: the stage itself."""
    overwrite: bool = False
    """Lets a drop replace a different file of the same name."""
    encrypt: Encrypt | None = None
    """Encrypts the files of a drop with OpenPGP."""

    @property
    def written_addresses(self) -> list[str]:
        return [each for each in (*self.to, *self.cc, *self.bcc) if isinstance(each, str)]

    @property
    def address_queries(self) -> list[str]:
        return [each.query for each in (*self.to, *self.cc, *self.bcc) if isinstance(each, AddressQuery)]

    def problems(self) -> Problems:
        if self.stage is None and self.encrypt:
            yield (
                "encrypt",
                'only a drop on a "stage" is encrypted, and this would go out plain; for a mail, see "password"',
            )
        if self.stage is None and (self.path is not None or self.overwrite):
            yield "", '"path" and "overwrite" belong to a drop; add the "stage" to drop the files on'
        names = [attachment_name(path).casefold() for path in self.attachments]
        if twice := [name for name in names if names.count(name) > 1]:
            yield "attachments", f'two attachments have the name "{twice[0]}"; rename one'
        if any("{{" in path or "{%" in path for path in self.attachments):
            yield "attachments", 'an attachment is the same file for everybody, so its path is no template; see "files"'
        if self.link_lifetime is not None and self.attach == "none" and not self.attachments:
            yield "link_lifetime", 'with "attach: none" there is no link; remove one of the two'
        elif self.link_lifetime is not None and not 60 <= self.link_lifetime <= LINK_LIFETIME:
            yield "link_lifetime", "a signed link lasts from a minute to seven days; write it like 12h or 3d"
