"""What a mail's headers and its BODYSTRUCTURE tell: who sent it, and which of its parts are files.

See RFC 9051, section 7.5.2. All of it is a stranger's text.
"""

import binascii
import mimetypes
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from email import policy, utils
from email.parser import HeaderParser
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from milkrun.core.errors import MilkrunError

_LONGEST_NAME = 200
_LONGEST_HEADER = 4000
_SIGNATURES = ("application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature")
_BODIES = ("text/plain", "text/html", "text/enriched", "text/calendar", "text/x-amp-html", "text/watch-html")
# Where this exists, getaddresses otherwise gives up on the common `Bank, Inc. <feeds@bank.example>`.
_LENIENT: dict[str, Any] = {"strict": False} if getattr(utils, "supports_strict_parsing", False) else {}


class MailPart(NamedTuple):
    name: str
    # What IMAP calls it, such as 2.1.
    section: str
    encoding: str
    # As it is encoded.
    size: int


class Senders:
    def __init__(self, patterns: Sequence[str]) -> None:
        # A * never crosses the @.
        forms = ("[^@]*".join(map(re.escape, re.split(r"\*+", each.strip()))) for each in patterns)
        self._allowed = re.compile("|".join(forms), re.IGNORECASE | re.ASCII)

    def allowed_in(self, from_lines: Sequence[str]) -> str | None:
        """The sender's address, if every address there is allowed: mail programs disagree on which one counts."""
        if len(from_lines) != 1 or len(from_lines[0]) > _LONGEST_HEADER:
            return None
        try:
            found = [address for _, address in utils.getaddresses([" ".join(from_lines[0].split())], **_LENIENT)]
        except RecursionError:  # Comments inside comments.
            return None
        if not (found := list(filter(None, found))):
            return None
        addresses = [*(each for each in found[:-1] if "@" in each), found[-1]]
        is_allowed = all(len(each) < 255 and self._allowed.fullmatch(each) for each in addresses)
        return found[-1].lower() if is_allowed else None


def attachments_of(structure: Sequence[Any]) -> list[MailPart]:
    return list(_of_message(structure, ""))


def _of_message(body: Sequence[Any], prefix: str) -> Iterator[MailPart]:
    is_multipart = isinstance(body[0], list | tuple)
    return _of_multipart(body, prefix) if is_multipart else _of_part(body, f"{prefix}1", "")


def _of_multipart(body: Sequence[Any], prefix: str) -> Iterator[MailPart]:
    # IMAPClient gathers the parts in a list, but not inside a forwarded mail.
    is_gathered = isinstance(body[0], list)
    parts = body[0] if is_gathered else list(takewhile(lambda each: isinstance(each, tuple), body))
    subtype = _text(body[1 if is_gathered else len(parts)]).lower()
    if subtype == "report":  # A bounce holds a mail of ours, and none of the sender's.
        return
    for number, part in enumerate(parts, 1):
        if isinstance(part[0], list | tuple):
            yield from _of_multipart(part, f"{prefix}{number}.")
        else:
            yield from _of_part(part, f"{prefix}{number}", subtype)


def _of_part(body: Sequence[Any], section: str, inside: str) -> Iterator[MailPart]:
    kind, encoding = f"{_text(body[0])}/{_text(body[1])}".lower(), _text(body[5]).lower()
    holds_mail = kind in ("message/rfc822", "message/global") and len(body) > 8 and isinstance(body[7], tuple)
    if holds_mail and encoding not in ("base64", "quoted-printable"):
        yield from _of_message(body[8], f"{section}.")
        return
    at = 11 if holds_mail else 9 if kind.startswith("text/") else 8
    disposition = body[at] if len(body) > at and isinstance(body[at], tuple) else ()
    how, parameters = (*disposition, None, None)[:2]
    is_attached = _text(how).lower() == "attachment"
    name = _parameter(parameters, "filename") or _parameter(body[2], "name")
    is_decoration = kind.startswith("image/") and (inside == "related" or (body[3] and not is_attached))
    is_signature = kind in _SIGNATURES and inside == "signed"
    if not (is_decoration or is_signature or (kind in _BODIES and not (name or is_attached))):
        name = plain_name(name) or f"attachment{mimetypes.guess_extension(kind) or ''}"
        yield MailPart(name, section, encoding, int(body[6] or 0))


def _parameter(parameters: Any, key: str) -> str:
    """Servers pass on RFC 2231's pieces and RFC 2047's words, so the header is put together again and parsed."""
    pairs = zip(parameters[::2], parameters[1::2], strict=False) if isinstance(parameters, tuple) else ()
    header = "attachment"
    for name, value in ((_text(name).lower(), re.sub(r"[\r\n]", "", _text(value))) for name, value in pairs):
        if found := re.fullmatch(rf"{key}((?:\*\d+)?\*?)", name):
            is_encoded = name.endswith("*")
            value = re.sub(r'[ ()<>@,;:\\"/[\]?=]', lambda odd: f"%{ord(odd[0]):02X}", value) if is_encoded else value
            header += f"; filename{found[1]}=" + (value if is_encoded else f'"{utils.quote(value)}"')
    try:
        return str(policy.default.header_factory("content-disposition", header[:_LONGEST_HEADER]).params["filename"])
    except (LookupError, ValueError, AttributeError):  # Python's parser raises these too, for some broken headers.
        return ""


def name_in_headers(headers: bytes) -> str:
    """As mail programs read `filename=daily sales.csv`, which a server cuts short since it lacks its quotes."""
    try:
        name = HeaderParser().parsestr(_text(headers[: 4 * _LONGEST_HEADER])).get_filename("")
    except (LookupError, ValueError, TypeError):
        return ""
    return plain_name(_parameter(("filename", name), "filename"))


def plain_name(name: str) -> str:
    """Without folders, and without characters that cannot be seen or stored."""
    name = unicodedata.normalize("NFC", re.split(r"[/\\]", name)[-1])
    name = "".join("_" if unicodedata.category(each) in ("Cc", "Cf", "Cs", "Zl", "Zp") else each for each in name)
    if len(name := name.strip()) > _LONGEST_NAME:
        endings = "".join(PurePosixPath(name).suffixes[-2:])[-20:]
        name = name[: _LONGEST_NAME - len(endings)] + endings
    return name if name.strip(".") else ""


def decoded(content: bytes, encoding: str) -> bytes:
    """Python's own decoder passes over damage, which would shift or drop a file's bytes."""
    if encoding in ("", "7bit", "8bit", "binary"):
        return content
    if encoding == "quoted-printable":
        return binascii.a2b_qp(content)
    if encoding != "base64":
        raise MilkrunError(f'it has the encoding "{plain_name(encoding)}"; ask the sender for base64')
    # Some programs pad each piece that they write.
    pieces = re.findall(rb"[^=]+=*", content.translate(None, b" \t\r\n"))
    with suppress(binascii.Error):
        return b"".join(binascii.a2b_base64(piece, strict_mode=True) for piece in pieces)
    raise MilkrunError("its base64 is damaged; ask for the mail again, and move this one out of the folder")


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
        return value.decode("cp1252", "replace")
    return "" if value is None else str(value)
