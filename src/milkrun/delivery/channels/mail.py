"""What all mail channels share: addresses, and the message in MIME form.

The standard library's generator goes over every line in Python, which would be most of the time of a burst.
"""

import base64
import binascii
import os
import re
import struct
from collections.abc import Sequence
from email import utils
from email.header import Header
from email.policy import compat32
from email.utils import encode_rfc2231, quote
from fnmatch import fnmatchcase
from functools import lru_cache

from milkrun.config.model.channels import MailSettings
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.core.units import ByteSize
from milkrun.core.variables import expand
from milkrun.delivery.channels.base import Channel, ChannelDown, Heading
from milkrun.delivery.message import Address, Attachment, Message, logo_name, media_type
from milkrun.delivery.render.page import page_html, page_text


def mime_body(message: Message) -> bytes:
    """From the Content-Type header on."""
    shown = _leaf('text/html; charset="utf-8"', page_html(message).encode())
    if pictures := [_file(each, "inline", f"Content-ID: <{each.name}>\r\n") for each in embedded(message)]:
        shown = _multipart('related; type="text/html"', [shown, *pictures])
    body = _multipart("alternative", [_readable(page_text(message)), shown])
    if not message.attachments:
        return body
    return _multipart("mixed", [body, *(_file(each, "attachment") for each in message.attachments)])


def embedded(message: Message) -> list[Attachment]:
    """The pictures that its HTML shows."""
    if not (logo := message.look.logo):
        return list(message.pictures)
    return [Attachment(logo_name(logo), len(logo.content), lambda: logo.content), *message.pictures]


def base64_size(size: int) -> int:
    """57 bytes make a line of 76 characters and its line break."""
    return -(-size // 3) * 4 + -(-size // 57) * 2


def _multipart(subtype: str, parts: Sequence[bytes]) -> bytes:
    boundary = f"=_{os.urandom(8).hex()}"
    head = f'Content-Type: multipart/{subtype};\r\n boundary="{boundary}"\r\n'.encode()
    return f"\r\n--{boundary}\r\n".encode().join([head, *parts]) + f"\r\n--{boundary}--\r\n".encode()


def _leaf(content_type: str, content: bytes, headers: str = "") -> bytes:
    head = f"Content-Type: {content_type}\r\nContent-Transfer-Encoding: base64\r\n{headers}\r\n"
    encoded = base64.b64encode(content)
    # `encodebytes` would go over the lines in Python.
    lines = struct.Struct("76s" * (len(encoded) // 76) + f"{len(encoded) % 76}s").unpack(encoded)
    return head.encode() + b"\r\n".join(lines) + b"\r\n" * bool(lines[-1])


def _readable(text: str) -> bytes:
    """So that an outbox can be searched, and read without a mail program."""
    head = b'Content-Type: text/plain; charset="utf-8"\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n'
    return head + binascii.b2a_qp(re.sub("\r\n?", "\n", text).encode()).replace(b"\n", b"\r\n")


def _file(file: Attachment, disposition: str, headers: str = "") -> bytes:
    is_plain = file.name.isascii() and file.name.isprintable() and "=?" not in file.name
    name = f'filename="{quote(file.name)}"' if is_plain else f"filename*={encode_rfc2231(file.name, 'utf-8')}"
    content_type = media_type(file.name).replace("text/csv", 'text/csv; charset="utf-8"')
    return _leaf(content_type, file.read(), f"{headers}Content-Disposition: {disposition};\r\n {name}\r\n")


# The newer policies decode encoded words in a header's text, by which data could add headers of its own.
_WIRE = compat32.clone(linesep="\r\n")
_LISTED = re.compile(r'(?:"[^"]*"|[^,;])+')
_WITH_NAME = re.compile(r'("[^"\r\n]*" *|[^<>\r\n]*)<([^<>]*)>')
_ADDRESS = re.compile(r"[\w!#$%&'*+/=?^`{|}~-]+(\.[\w!#$%&'*+/=?^`{|}~-]+)*@[a-z0-9-]+(\.[a-z0-9-]+)*", re.ASCII | re.I)
# A Message-ID's length varies.
_SPARE_BYTES = 64


class MailChannel(Channel):
    def __init__(self, settings: MailSettings) -> None:
        self._mail_settings = settings
        self.max_size = settings.max_size
        # A refusal that every later message would meet too, such as the daily quota.
        self._down: str | None = None

    def read_addresses(self, text: str) -> list[Address]:
        addresses = _read_addresses(text)
        # With a redirect it is the testers who get the mail, and who have to be allowed.
        return addresses if self.redirect_to else [self._guarded(address) for address in addresses]

    def _guarded(self, address: Address) -> Address:
        allowed = self._mail_settings.allowed_domains
        if allowed is None or address.problem:
            return address
        domain = address.address.rpartition("@")[2].lower()
        if any(fnmatchcase(domain, pattern.encode("idna").decode().lower()) for pattern in allowed):
            return address
        return address._replace(problem='outside the channel\'s "allowed_domains"; add its domain if it may get mail')

    def sender(self, own: str | None = None) -> Address:
        """A message's own, or else the channel's."""
        sender = _read_address(expand(self._mail_settings.sender or "milkrun@localhost") if own is None else own)
        if sender.problem:
            raise (MilkrunError if own else ChannelDown)(f'"from": {sender.address!r} is {sender.problem}')
        return sender

    def heading(self, message: Message, addresses: Sequence[str]) -> Heading:
        sender = self.sender(message.sender)
        blind = [each for each in message.addressees.bcc if each.address in addresses]
        return Heading(message.addressees._replace(bcc=blind), sender, _new_id(sender), _reply_to(message))

    def encode(self, message: Message) -> bytes:
        encoded = self._headers(message) + mime_body(message)
        self._refuse_if_too_large(len(encoded))
        return encoded

    def encoded_size(self, message: Message) -> int:
        hollow = message._replace(attachments=[file._replace(read=bytes) for file in message.attachments])
        files = sum(base64_size(file.size) for file in message.attachments)
        return len(self._headers(message)) + len(mime_body(hollow)) + files + _SPARE_BYTES

    def fits(self, message: Message) -> bool:
        """Most mails are so far below the limit that they need not be encoded to find out."""
        files = sum(file.size for file in (*message.attachments, *embedded(message)))
        texts = (message.subject, message.text, message.html, message.look.name, message.look.footer, *message.reply_to)
        characters = sum(len(text or "") for text in texts)
        parts = len(message.addressees.everybody) + len(message.attachments) + len(message.pictures)
        at_most = 2 * files + 32 * characters + 10_000 * (parts + 10) + 1_000_000 * len(message.excerpts)
        return at_most <= self.max_size or super().fits(message)

    def _headers(self, message: Message) -> bytes:
        sender = self.sender(message.sender)
        mail = {"MIME-Version": "1.0"}
        mail["From"] = _shown([sender])
        mail["To"] = _shown(message.addressees.to) or "undisclosed-recipients:;"
        if copied := _shown(message.addressees.cc):
            mail["Cc"] = copied
        if reply_to := _reply_to(message):
            mail["Reply-To"] = _shown(reply_to)
        subject = _one_line(message.subject)
        is_plain = subject.isascii() and "=?" not in subject and len(subject) < 900
        mail["Subject"] = subject if is_plain else Header(subject, "utf-8", header_name="Subject").encode()
        mail["Date"] = utils.format_datetime(clock.now())
        mail["Message-ID"] = message.message_id or _new_id(sender)
        mail["Auto-Submitted"] = "auto-generated"
        return b"".join(_header(name, value) for name, value in mail.items())

    def _go_down(self, refusal: str) -> str:
        """No later message is offered to the service. Returns what to tell of each."""
        self._down = f"{refusal}; the account may send no more for now, so try again once it may"
        return self._down

    def _refuse_if_down(self) -> None:
        if self._down:
            raise ChannelDown(self._down)

    def _refuse_if_too_large(self, size: float) -> None:
        if size > (limit := self._mail_settings.max_size):
            raise MilkrunError(
                f"the mail would be {ByteSize(size)} once encoded, and the channel's max_size is {limit}; "
                "raise that, or shorten the body"
            )


def _reply_to(message: Message) -> list[Address]:
    addresses = [address for text in message.reply_to for address in _read_addresses(text)]
    for each in addresses:
        if each.problem:
            raise MilkrunError(f'"reply_to": {each.address!r} is {each.problem}')
    return addresses


def _read_addresses(text: str) -> list[Address]:
    return [_read_address(entry.strip()) for entry in _LISTED.findall(text) if entry.strip()]


@lru_cache(maxsize=16_384)  # An address is read when it is stored and when it is sent; the sender, for each mail.
def _read_address(entry: str) -> Address:
    named = _WITH_NAME.fullmatch(entry)
    name, address = (named[1].strip().strip('"'), named[2].strip()) if named else ("", entry)
    local, _, domain = address.rpartition("@")
    try:
        address = f"{local}@{domain.encode('idna').decode()}"
    except UnicodeError:
        address = ""
    if not _ADDRESS.fullmatch(address) or ("@" in name.replace(address, "") and '"' not in entry):
        return Address(entry, problem="not a mail address; write it like ana@example.com, several with commas")
    return Address(address, _one_line(name))


def _new_id(sender: Address) -> str:
    return utils.make_msgid(domain=sender.address.rpartition("@")[2])


def _one_line(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split())


def _shown(addresses: list[Address]) -> str:
    return ", ".join(utils.formataddr((each.name, each.address)) for each in addresses if not each.problem)


def _header(name: str, value: str) -> bytes:
    line = f"{name}: {value}\r\n"
    # Folding is slow, and most headers need none.
    return line.encode() if len(line) <= 80 and value.isprintable() else _WIRE.fold_binary(name, value)
