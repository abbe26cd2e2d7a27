"""What the first bytes of a file show without gpg: whether it is encrypted, and for which keys."""

import binascii
import re
from contextlib import suppress

# After an optional marker packet, a session key's: its tag, its length and its version. RFC 9580, sections 4.2 and 5.1.
_SESSION_KEY = re.compile(
    rb"(?s)(?:[\xa8\xca]\x03PGP)?"
    rb"(?:[\x84\x8c].|[\x85\x8d]..|[\x86\x8e]....|[\xc1\xc3](?:[\x00-\xbf]|[\xc0-\xdf].|\xff....))(?=[\x02-\x06])"
)
ARMORED = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?=-----BEGIN PGP MESSAGE-----)")


def is_encrypted(head: bytes) -> bool:
    return bool(_SESSION_KEY.match(head) or ARMORED.match(head))


def recipients_of(head: bytes) -> list[str]:
    """The ids of the keys, as far as they are within `head` and not hidden."""
    if ARMORED.match(head) and (lines := re.search(rb"\n\s*\n([A-Za-z0-9+/\s]+)", head)):
        digits = b"".join(lines[1].split())
        with suppress(binascii.Error):
            head = binascii.a2b_base64(digits[: len(digits) // 4 * 4])
    ids = []
    head = re.sub(rb"^[\xa8\xca]\x03PGP", b"", head)
    while (start := _SESSION_KEY.match(head)) and head[0] in b"\x84\x85\x86\xc1" and head[start.end()] == 3:
        body, length = head[start.end() :], head[1 : start.end()]
        # Only a known algorithm after the id makes it more than a chance.
        if len(body) < 10 or body[9] not in (1, 2, 16, 18, 25, 26):
            break
        ids.append(body[1:9].hex().upper())
        is_new_form = head[0] == 0xC1
        size = int.from_bytes(length[-4:]) - (0xC000 - 192 if is_new_form and len(length) == 2 else 0)
        head = body[size:]
    return [each for each in ids if each.strip("0")]
