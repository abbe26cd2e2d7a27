"""The keys for OpenPGP: `decrypt` on a load, and `encrypt` on a drop."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from milkrun.config.model.base import Model, Problems, SecretTemplate
from milkrun.core.variables import VARIABLE

# The path of a key file, or ${VAR} with its text. `validate` looks at the key, if it can tell which it is.
PublicKey = Annotated[str, Meta(extra={"role": "public key"})]

_ENDING = re.compile(r"(?<=[^/])\.(?:gpg|pgp|asc)$", re.IGNORECASE)


def without_pgp_ending(name: str) -> str:
    return _ENDING.sub("", name)


class Decrypt(Model, kw_only=True):
    """Opens OpenPGP files."""

    key: list[SecretTemplate]
    """The secret key: `${VAR}` with its text, or the path of its file. Several while a key is being replaced."""
    passphrase: list[SecretTemplate] = []
    """What unlocks the key, as `${VAR}`. Several are tried in turn."""

    def problems(self) -> Problems:
        if not self.key:
            yield "key", "name the secret key, as ${VAR} or the path of its file"


class Sign(Model, kw_only=True):
    """Signs the files inside the encryption."""

    key: SecretTemplate
    """Your secret key: `${VAR}` with its text, or the path of its file."""
    passphrase: SecretTemplate | None = None
    """What unlocks the key, as `${VAR}`."""

    def problems(self) -> Problems:
        from milkrun.core.openpgp.keys import is_key_text

        if is_key_text(self.key):
            yield "key", "a key that is written here would be stored with the report; use ${VAR}, or a file"
        if self.passphrase is not None and not VARIABLE.fullmatch(self.passphrase):
            yield "passphrase", "a passphrase that is written here would be stored with the report; use ${VAR}"


class Encrypt(Model, kw_only=True):
    """Encrypts the files of a drop with OpenPGP."""

    to: list[PublicKey]
    """The public keys that can open the files: paths of key files, or `${VAR}` with a key's text."""
    ending: Literal[".gpg", ".pgp", ".asc", ""] | None = None
    """What each file's name gains. Default: `.gpg`, or `.asc` with `armor`."""
    armor: bool = False
    """Whether the files are ASCII text rather than binary."""
    sign: Sign | None = None
    """Also signs them."""

    def problems(self) -> Problems:
        if not self.to:
            yield "to", "name the file with the partner's public key"
        if any("PRIVATE KEY" in key for key in self.to):
            yield "to", "this is a secret key, and would be stored with the report; use the partner's public key"
