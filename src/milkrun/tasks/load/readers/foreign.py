"""Refuses, as what they are, files that are no tables. Many would pass for CSV, with nonsense as the result."""

import re
from typing import NamedTuple

from milkrun.config.model.file_endings import ending_of
from milkrun.core.errors import MilkrunError
from milkrun.core.openpgp.packets import recipients_of
from milkrun.core.text import some
from milkrun.tasks.load.advice import Advice, refusal


class _Foreign(NamedTuple):
    what: str
    remedy: str
    endings: str
    first_bytes: bytes


_EXPORT = "export the table as CSV, JSON, Parquet or a workbook"
_UNPACK = "unpack it, or have it sent as .zip, .gz, .zst or .bz2"
_MAIL_FIELD = rb"(?:[\w-]+:|[ \t])[^\n]*+\n"
_KINDS = [
    _Foreign(
        "a web page",
        f"if it is a sign-in or error page, the download failed, so fetch the file again; otherwise {_EXPORT}",
        ".html .htm .mht .mhtml",
        rb"(?is)\s*+(?:<\?xml[^>]*+>\s*+|<!--.*?-->\s*+)*+"
        rb"<(?:!doctype\s+html|html|head|body|meta|script|style|table|div|form|h1)(?:\s|>(?![,;\t|]))",
    ),
    _Foreign("XML", _EXPORT, ".xml", rb"\s*+<\?xml\s"),
    _Foreign(
        "a mail message",
        "save its attachment, and load that",
        ".eml .msg .mbox",
        rb"(?i)(?:From \S+ [^\n]*+\n)?(?=(?:%s)*?From:[^\n]*@)(?:%s)*?(?:MIME-Version|Message-ID|Received|Subject):"
        % (_MAIL_FIELD, _MAIL_FIELD),
    ),
    _Foreign(
        "encrypted or signed",
        'for OpenPGP, give the load its secret key with "decrypt"; otherwise decrypt it first, in a command task',
        ".asc .gpg .pgp .age .p7m",
        # The binary forms start with the packet of a session key: its tag, its length and its version.
        rb"(?s)\s*+-----BEGIN [A-Z0-9 ]+-----|age-encryption\.org/|Salted__"
        rb"|(?:\x84.|\x85..|\xc1[\x00-\xbf]|\xc1[\xc0-\xdf].)[\x03\x06]|[\x8c\xc3].[\x04-\x06][\x01-\x26]",
    ),
    _Foreign("a PDF document", _EXPORT, ".pdf", rb"%PDF-\d"),
    _Foreign("a text document", _EXPORT, ".doc .docx .rtf .odt", rb"\{\\rtf"),
    _Foreign("a picture", _EXPORT, ".png .jpg .jpeg .gif", rb"\x89PNG|\xff\xd8\xff|GIF8[79]a"),
    _Foreign("a database", _EXPORT, ".sqlite .mdb .accdb", rb"SQLite format 3\x00"),
    _Foreign("Avro or ORC", _EXPORT, ".avro .orc", rb"Obj\x01"),
    _Foreign(
        "an archive of a kind that is not read",
        _UNPACK,
        ".tar .tgz .7z .xz .rar",
        rb"(?s)7z\xbc\xaf|\xfd7zXZ|Rar!\x1a|.{257}ustar(?:\x00|  \x00)",
    ),
]
# Compiling all those patterns would cost every small run, so a file that starts like a table is spared it.
_SUSPECT = re.compile(
    rb"(?s)\s*+(?:[^\w\"]|[\w-]++(?::|\.org/)|From |Salted__|GIF8|SQLite |Obj\x01|7z|Rar!)|.{257}ustar"
)
_BYTE_ORDER_MARK = re.compile(rb"\xef\xbb\xbf|\xff\xfe|\xfe\xff")


def refuse_by_first_bytes(head: bytes, name: str) -> None:
    if _SUSPECT.match(head) and (keys := recipients_of(head)):
        raise MilkrunError(
            f"{name} is encrypted with OpenPGP for the key {some(keys)}; give the load that secret key with "
            '`decrypt: {key: "${PGP_KEY}"}`, or as an option of `milkrun load`. '
            "A file is decrypted once, before it is unpacked"
        )
    if mark := _BYTE_ORDER_MARK.match(head):
        head = head[mark.end() :].replace(b"\0", b"")
    if _SUSPECT.match(head):
        for kind in _KINDS:
            if re.match(kind.first_bytes, head):
                raise MilkrunError(f"{name} is {kind.what}, going by its first bytes; {kind.remedy}")


def refuse_by_ending(head: bytes, name: str, shown: str) -> None:
    ending = ending_of(name)
    for kind in _KINDS:
        if ending in kind.endings.split():
            problem = f"{shown} is {kind.what}, going by its ending {ending}; {kind.remedy}"
            is_text = b"\0" not in head and not head.lstrip().startswith(b"<")
            raise refusal(problem, [Advice("if it is CSV after all", {"format": "csv"})] if is_text else [])
