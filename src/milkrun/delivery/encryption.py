"""Encrypts the files of a drop as they leave. The keys are read then, so that a renewed key file serves a resend."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from milkrun.config.model.openpgp import Encrypt
from milkrun.config.templates.render import render_unfilled
from milkrun.config.templates.scope import Scope
from milkrun.core.errors import MilkrunError
from milkrun.core.openpgp.encryption import Encrypter
from milkrun.core.openpgp.keyring import own_keyring
from milkrun.core.openpgp.keys import KeyData, is_key_text, read_keys
from milkrun.core.variables import Unfilled, as_written, fill
from milkrun.delivery.context import SendContext
from milkrun.delivery.message import sha256_of
from milkrun.state.drop_receipts import DropReceipt
from milkrun.state.reports import StoredEncryption


def stored_encryption(encrypt: Encrypt, scope: Scope) -> tuple[StoredEncryption, str]:
    """With why nothing may be dropped, if a row's value has made it so."""
    ending = (".asc" if encrypt.armor else ".gpg") if encrypt.ending is None else encrypt.ending
    stored = StoredEncryption(to=[render_unfilled(each, scope) for each in encrypt.to], ending=ending)
    stored.armor = encrypt.armor
    if sign := encrypt.sign:
        stored.signing_key, stored.passphrase = (
            render_unfilled(each or "", scope) for each in (sign.key, sign.passphrase)
        )
    if any("PRIVATE KEY" in text for parts in (*stored.to, stored.signing_key) for text in parts):
        return StoredEncryption(to=[], ending=ending), '"encrypt" is given a secret key, which is not to be stored'
    for template, text in zip(encrypt.to, map(as_written, stored.to), strict=True):
        if text.split("/").count("..") > template.split("/").count(".."):
            return stored, f'a value leads "encrypt" out of its folder, to the key file {text}'
    return stored, ""


def require_current_keys(context: SendContext, stage: str, stored: StoredEncryption | None) -> None:
    """A stored message may be older than the drop's `encrypt`, or than the removal of a key from it."""
    if not (current := context.keys_by_stage.get(stage)):
        return
    advice = "so nothing was sent; run it again with --no-send, and then send"
    if not stored:
        raise MilkrunError(
            f'the report was built before its drop on "{stage}" had "encrypt", and must not go there plain, {advice}'
        )
    for key in map(as_written, stored.to):
        if not any(_may_name(template, key) for template in current):
            shown = "a key" if is_key_text(key) else key
            raise MilkrunError(f'the report was built for {shown}, which "encrypt" no longer names, {advice}')


def _may_name(template: str, key: str) -> bool:
    """Only a new build can tell what the placeholders stand for today."""
    start, *rest = re.split(r"(?s)\s*\{[{%#].*[}%#]\}\s*", template)
    return key.startswith(start) and key.endswith(rest[0].rstrip("\n")) if rest else key == template


class DropEncrypter:
    def __init__(self, context: SendContext, encrypter: Encrypter, stored: StoredEncryption) -> None:
        self._receipts = context.resources.state.drop_receipts
        self._encrypter = encrypter
        self._stored = stored

    def encrypted(self, plain: Path, name: str) -> Path:
        """The receipt is on record before the file can be anywhere else. `name` has its new ending."""
        target, stored = plain.with_suffix(".encrypted"), self._stored
        self._encrypter.encrypt(plain, target, name.removesuffix(stored.ending), armor=stored.armor)
        settings = [*self._encrypter.key_ids, f"armor {stored.armor}", f"signer {self._encrypter.signer}"]
        self._receipts.add(sha256_of(target), DropReceipt(sha256_of(plain), ", ".join(settings)))
        plain.unlink()
        return target

    def compare(self, new: Path, found: Path) -> Literal["same", "for other keys", "different"]:
        ours, theirs = (self._receipts.get(sha256_of(path)) for path in (new, found))
        if not (ours and theirs and ours.plain_sha256 == theirs.plain_sha256):
            return "different"
        return "same" if ours == theirs else "for other keys"


@contextmanager
def drop_encrypter(context: SendContext, stored: StoredEncryption) -> Iterator[DropEncrypter]:
    def keys(parts: Unfilled) -> KeyData:
        return read_keys(fill(parts), as_written(parts), context.resources.environment.root)

    recipients = list(map(keys, stored.to))
    with own_keyring(context.stop, with_secrets=bool(stored.signing_key)) as keyring:
        encrypter = Encrypter(keyring, recipients)
        if stored.signing_key:
            encrypter.sign_with(keys(stored.signing_key), fill(stored.passphrase))
        yield DropEncrypter(context, encrypter, stored)
