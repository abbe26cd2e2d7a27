"""Encrypts files for public keys, and may sign them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from milkrun.core.errors import MilkrunError
from milkrun.core.openpgp.keyring import Keyring, as_passphrase
from milkrun.core.openpgp.keys import KeyData


class Encrypter:
    """It refuses a key that cannot be used today."""

    def __init__(self, keyring: Keyring, recipients: Sequence[KeyData]) -> None:
        self._keyring = keyring
        keys = [(data, key) for data in recipients for key in keyring.add(data, secret=False)]
        for data, key in keys:
            if key.cannot_encrypt:
                raise MilkrunError(
                    f"nothing can be encrypted for the key {key} in {data.origin}: {key.cannot_encrypt}; "
                    "ask its owner for a current public key"
                )
        self.keys = [key for _, key in keys]
        self.fingerprints = sorted({key.fingerprint for _, key in keys})
        # With subkeys, since an owner who has lost one may keep the primary key.
        self.key_ids = sorted({each for _, key in keys for each in key.ids})
        self.signer: str | None = None
        self._passphrase: str | None = None

    def sign_with(self, data: KeyData, passphrase: str) -> None:
        key, *others = self._keyring.add(data, secret=True)
        if others:
            raise MilkrunError(f"{data.origin} holds several secret keys; export only the one that is to sign")
        if key.cannot_sign:
            raise MilkrunError(f"the key {key} in {data.origin} cannot sign: {key.cannot_sign}; use another")
        self.signer, self._passphrase = key.fingerprint, as_passphrase(passphrase)
        if not self._keyring.unlocks(key, self._passphrase or ""):
            raise MilkrunError(f'the key {key} in {data.origin} stays locked; check the "passphrase" under "sign"')

    def encrypt(self, source: Path, target: Path, name: str, *, armor: bool) -> None:
        """`name` is stored inside, for programs that restore it."""
        call = partial(
            self._keyring.gpg.encrypt_file,
            recipients=self.fingerprints,
            sign=self.signer,
            passphrase=self._passphrase,
            armor=armor,
            output=str(target.absolute()),
            extra_args=[f"--set-filename={name}"],
        )
        with source.open("rb") as file:
            answer = self._keyring.run(call, file)
        if answer.succeeded and answer.of("END_ENCRYPTION"):
            return
        raise MilkrunError(f"gpg could not encrypt {name}: {answer.reason}")
