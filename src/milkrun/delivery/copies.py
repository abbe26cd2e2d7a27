"""Makes the copy of a message that the record keeps."""

import re
from collections.abc import Sequence

from milkrun.core.redaction import redact
from milkrun.delivery.channels.base import Heading
from milkrun.delivery.message import Address, FileLink, Message
from milkrun.delivery.render.page import page_text
from milkrun.state.sent_messages import SentFile, SentMessage

# A server's reply may quote the message, and with it a signed link.
_SIGNATURE = re.compile(r"\b(signature|sig|security-token)=[^\s&\"']+", re.IGNORECASE)
_SERVED = re.compile(r"(/files/|/approvals/)[\w.-]{40,}")


def without_signatures(reply: str) -> str:
    return _SERVED.sub(r"\1***", _SIGNATURE.sub(r"\1=***", reply))


def copy_of(message: Message, heading: Heading, *, is_drop: bool) -> SentMessage:
    """`message` has been packed."""
    copy = SentMessage(
        sender=_shown(heading.sender) if heading.sender else "",
        to=_listed(heading.addressees.to),
        cc=_listed(heading.addressees.cc),
        bcc=_listed(heading.addressees.bcc),
        reply_to=_listed(heading.reply_to),
        message_id=heading.message_id,
        subject=message.subject,
        text=_without_links(page_text(message), message.links).strip("\n"),
        html=message.html,
        files=[SentFile(file.name, file.size) for file in message.links or message.attachments],
    )
    if message.links:
        copy.files_were = "linked"
    elif message.enclosure:
        is_zipped = [file.name for file in copy.files] != [file.name for file in message.enclosure.files]
        copy.files_were = "dropped" if is_drop else "zipped" if is_zipped else "attached"
    return copy


def _without_links(text: str, links: Sequence[FileLink]) -> str:
    for link in links:
        text = text.replace(link.url, "[a signed link, which is not kept]")
    return text


def _listed(addresses: Sequence[Address]) -> list[str]:
    return [_shown(each) for each in addresses if not each.problem]


def _shown(each: Address) -> str:
    """The name beside an address from a variable may have come from it too."""
    address = redact(each.address)
    return f"{each.name} <{address}>" if each.name and address == each.address else address
