"""Reads keys from a file, or from their text in whatever shape a .env file or a secret store has left it."""

import base64
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from milkrun.core.errors import MilkrunError
from milkrun.core.redaction import hide
from milkrun.core.units import ByteSize

_LARGEST_FILE = ByteSize(10_000_000)
_BEGIN = re.compile(r"BEGIN\s*PGP")
_BLOCK = re.compile(r"-+BEGINPGP(?:PUBLIC|PRIVATE|SECRET)KEYBLOCK-+(.*?)-+ENDPGP")
# A primary key's packet, in the old format or the new: its tag, its length and its version. RFC 9580, section 4.2.
_KEY_PACKET = re.compile(
    rb"(?s)(?:[\x94\x98].|[\x95\x99]..|[\xc5\xc6](?:[\x00-\xbf]|[\xc0-\xdf].|\xff....))[\x04-\x06]"
)
_EXPORT = "export it again with gpg --armor and --export, or --export-secret-keys for a secret key"


class KeyData(NamedTuple):
    """One key or several, in binary form."""

    packets: bytes
    # For messages: the file or the variable.
    origin: str


def is_key_text(value: str) -> bool:
    """As opposed to a path, which may be shown."""
    return bool(_BEGIN.search(value) or re.search(r"[A-Za-z0-9+=]{100}|[\r\n].|\\n", value.strip()))


def read_keys(value: str, written: str, root: Path) -> KeyData:
    """`value` is the text of keys, or the path of a file. `written` is the same before its variables were read."""
    if not value.strip():
        raise MilkrunError(
            f'the OpenPGP key "{written}" comes out empty; give it the key\'s text or the path of its file'
        )
    if is_key_text(value) or _decoded(value):
        hide(value)
        origin = "the key in the settings" if is_key_text(written) or written == value else written
        return KeyData(_packets(value, origin), origin)
    name = value.strip()
    try:
        with (root / Path(name).expanduser()).open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", "that is no path")
        raise MilkrunError(
            f"cannot read the OpenPGP key file {name}: {reason}; give the path of a key file, or the key's text"
        ) from None
    if len(data) > _LARGEST_FILE:
        raise MilkrunError(f"{name} is larger than {_LARGEST_FILE}, so it is no key file; {_EXPORT}")
    if _KEY_PACKET.match(data):
        return KeyData(data, name)
    # PowerShell's > writes UTF-16.
    return KeyData(_packets(data.replace(b"\0", b"").decode("latin-1"), name), name)


def _packets(text: str, origin: str) -> bytes:
    if not _BEGIN.search(text) and (decoded := _decoded(text)):
        return decoded if _KEY_PACKET.match(decoded) else _packets(decoded.decode("latin-1"), origin)
    # Line breaks may have been escaped, turned into spaces or dropped, so nothing may rest on them.
    squeezed = re.sub(r"\\+[nrt]|\\|\s", "", text)
    blocks = [_unarmored(body) for body in _BLOCK.findall(squeezed)]
    if len(blocks) < len(re.findall(r"BEGINPGP[A-Z]+KEYBLOCK", squeezed)):
        raise MilkrunError(
            f"{origin} holds only the beginning of an OpenPGP key; if it is set in a .env file, put the whole "
            "text in quotes, or on one line"
        )
    if not blocks or not all(blocks):
        raise MilkrunError(f"{origin} holds no OpenPGP key, or a damaged one; {_EXPORT}")
    return b"".join(blocks)


def _unarmored(body: str) -> bytes:
    """Headers such as `Version:` may run into the data, which is therefore found by how a key starts."""
    body = re.sub(r"=[A-Za-z0-9+/]{4}$", "", body)  # The checksum. A key's own signatures show any damage.
    digits = re.split(r"[^A-Za-z0-9+/]", body.rstrip("="))[-1]
    data = digits + body[len(body.rstrip("=")) :]
    for start in range(len(data) % 4, min(len(data), 1000), 4):
        with suppress(ValueError):
            head = base64.b64decode(data[start : start + 12])
            # A revocation certificate is a signature alone.
            if _KEY_PACKET.match(head) or re.match(rb"(?s)(?:\x88.|\x89..|\xc2..?)\x04\x20", head):
                return base64.b64decode(data[start:])
    return b""


def _decoded(text: str) -> bytes:
    """Of a key that was put through base64 to fit on one line. Otherwise empty."""
    with suppress(ValueError):
        data = base64.b64decode(re.sub(r"\\+[nr]|[\s\"']", "", text), validate=True)
        if len(data) > 50 and (_KEY_PACKET.match(data) or b"BEGIN PGP" in data):
            return data
    return b""
