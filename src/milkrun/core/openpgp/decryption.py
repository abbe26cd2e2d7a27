"""Decrypts files, and tells a fault of the file from a fault of the key."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import BinaryIO

from milkrun.core.errors import MilkrunError
from milkrun.core.openpgp.keyring import GpgAnswer, Keyring, PgpKey, as_passphrase
from milkrun.core.openpgp.keys import KeyData
from milkrun.core.openpgp.packets import ARMORED, is_encrypted
from milkrun.core.text import some

_ARMOR_END = b"-----END PGP MESSAGE-----"
# The low 16 bits of an error: https://github.com/gpg/libgpg-error/blob/master/src/err-codes.h.in
_BAD_PASSPHRASE = 11
_WHOLE = ["BEGIN_DECRYPTION", "PLAINTEXT", "GOODMDC"]


class BadEncryptedFile(MilkrunError):
    """No key would help."""


class Decrypter:
    def __init__(self, keyring: Keyring, keys: Sequence[KeyData], passphrases: Sequence[str]) -> None:
        self._keyring = keyring
        self.interrupt = keyring.interrupt
        self.keys = [key for data in keys for key in keyring.add(data, secret=True)]
        self._passphrases = list(dict.fromkeys(filter(None, map(as_passphrase, passphrases))))

    def decrypt(self, file: BinaryIO, name: str, write: Callable[[bytes], None]) -> None:
        """What it has written counts only if it returns, since damage shows at the very end. `write` may raise."""
        head = file.read(4096)
        if not is_encrypted(head):
            raise _not_encrypted(name, "is not encrypted with OpenPGP" if head else "is empty")
        armor = ARMORED.match(head)
        if armor:
            _require_nothing_after_armor(file, name)
        for passphrase in self._passphrases or [""]:
            file.seek(armor.end() if armor else 0)
            answer = self._try(file, passphrase, write)
            if answer.of("PLAINTEXT") or not _has_bad_passphrase(answer):
                break
        # One text, and that inside the protected packet: gpg also "decrypts" what is only signed or stored.
        order = [words[0] for words in answer.statuses if words[0] in _WHOLE]
        if not (answer.succeeded and answer.of("DECRYPTION_OKAY") and order == _WHOLE):
            raise self._refusal(answer, name)

    def can_unlock(self, key: PgpKey) -> bool:
        return any(self._keyring.unlocks(key, each) for each in self._passphrases or [""])

    def _try(self, file: BinaryIO, passphrase: str, write: Callable[[bytes], None]) -> GpgAnswer:
        errors: list[Exception] = []

        def on_data(data: bytes) -> bool:
            try:
                if data and not errors:
                    write(data)
            except Exception as error:
                errors.append(error)
                self._keyring.interrupt()
            return False  # The library is to keep none of it.

        gpg = self._keyring.gpg
        gpg.on_data = on_data
        try:
            # No sender's key is known, and gpg would fail a file for a signature that it cannot check.
            call = partial(gpg.decrypt_file, passphrase=passphrase or None, extra_args=["--skip-verify"])
            answer = self._keyring.run(call, file)
        finally:
            gpg.on_data = None
        if errors:
            raise errors[0]
        return answer

    def _refusal(self, answer: GpgAnswer, name: str) -> MilkrunError:
        wanted = [words[0] for words in answer.of("ENC_TO")]
        is_hidden = any(not each.strip("0") for each in wanted)
        ours = some([str(key) for key in self.keys if is_hidden or set(key.ids) & set(wanted)])
        if not answer.of("DECRYPTION_KEY", "PLAINTEXT"):
            if not wanted and answer.of("NEED_PASSPHRASE_SYM"):
                return MilkrunError(
                    f"{name} is encrypted with a password, not for a key; give the sender your public key"
                )
            if _has_bad_passphrase(answer) or (answer.of("NEED_PASSPHRASE") and not self._passphrases):
                problem = (
                    'the "passphrase" does not unlock that key' if self._passphrases else 'it needs a "passphrase"'
                )
                return MilkrunError(f'{name} is encrypted for the key {ours}, and {problem}; correct "decrypt"')
            if wanted and len(answer.of("NO_SECKEY")) == len(wanted):
                theirs = "a key that it does not name" if is_hidden else f"the key {some(wanted)}"
                held = some([str(key) for key in self.keys])
                return MilkrunError(
                    f'{name} is encrypted for {theirs}, and "decrypt" has no such secret key, only {held}; add it to '
                    '"key", or give the sender your public key'
                )
            if not answer.statuses or answer.remarks_on("agent"):
                return MilkrunError(f"gpg could not decrypt {name}: {answer.reason}", retryable=True)
        if answer.of("PLAINTEXT") and not answer.of("BEGIN_DECRYPTION"):
            return _not_encrypted(name, "is not encrypted, only signed or packed")
        # Its status lines do not tell: GnuPG 2.2 reports no protection for OCB either.
        if answer.remarks_on("not integrity protected"):
            return BadEncryptedFile(
                f"{name} has no integrity protection, so it may have been altered; "
                "have it sent with that (MDC) switched on"
            )
        if len(answer.of("BEGIN_DECRYPTION")) > 1 or answer.remarks_on("multiple plaintexts"):
            return _several(name)
        return _damaged(name, "it does not end where its message does" if answer.succeeded else answer.reason)


def _require_nothing_after_armor(file: BinaryIO, name: str) -> None:
    """gpg passes over whatever follows the last line, which could be rows."""
    file.seek(0)
    rest = b""
    while _ARMOR_END not in rest:
        if not (data := file.read(1 << 20)):
            raise _damaged(name, "its last line is missing")
        rest = rest[-len(_ARMOR_END) :] + data
    rest = rest.partition(_ARMOR_END)[2] + file.read(1 << 20)
    # Some senders pad a file to a whole block, or end it as DOS did.
    if rest.strip(b" \t\r\n\0\x1a") or file.read(1):
        raise _several(name)


def _has_bad_passphrase(answer: GpgAnswer) -> bool:
    codes = (words[1].partition("_")[0] for words in answer.of("ERROR") if len(words) > 1)
    return any(code.isdecimal() and int(code) & 0xFFFF == _BAD_PASSPHRASE for code in codes)


def _not_encrypted(name: str, what: str) -> BadEncryptedFile:
    return BadEncryptedFile(f'{name} {what}, though "decrypt" is set; have it sent encrypted, or load it without')


def _damaged(name: str, reason: str) -> BadEncryptedFile:
    return BadEncryptedFile(f"{name} is cut short, damaged or altered ({reason}); get a complete copy")


def _several(name: str) -> BadEncryptedFile:
    return BadEncryptedFile(f"{name} goes on after its encrypted message; have each sent as a file of its own")
