"""The part of `doctor` that tries gpg, and the keys of each `decrypt` and `encrypt`."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from milkrun.config.model.openpgp import Decrypt, Encrypt
from milkrun.config.pipelines import Pipeline
from milkrun.config.templates.scope import is_template
from milkrun.core import clock
from milkrun.core.errors import MilkrunError, PartlyUsable
from milkrun.core.openpgp.decryption import Decrypter
from milkrun.core.openpgp.encryption import Encrypter
from milkrun.core.openpgp.keyring import Keyring, PgpKey, own_keyring
from milkrun.core.openpgp.keys import KeyData, read_keys
from milkrun.core.stop import Stop
from milkrun.core.text import some
from milkrun.core.variables import expand, expand_secret

# Getting a new key from a partner, or to one, takes weeks.
_NOTICE = timedelta(days=30)
_LEFT_TO_THE_RUN = "gpg works; only a run can tell which keys the templates name"


def openpgp_uses(pipelines: list[Pipeline]) -> Iterator[tuple[str, Decrypt | Encrypt]]:
    for pipeline in pipelines:
        for name, task in pipeline.tasks.items():
            specs = [
                task.load and task.load.decrypt,
                *(send.encrypt for send in (task.report and task.report.send) or ()),
            ]
            yield from ((f"{pipeline.name}.{name}", spec) for spec in specs if spec)


def probe_openpgp(spec: Decrypt | Encrypt, root: Path, stop: Stop) -> str:
    with own_keyring(stop, with_secrets=True) as keyring:
        if isinstance(spec, Decrypt):
            does, keys = "decrypts with", _secret_keys(keyring, spec, root)
        else:
            does, keys = "encrypts for", _public_keys(keyring, spec, root)
    if not keys:
        return _LEFT_TO_THE_RUN
    found, soon = f"{does} {some([str(key) for key in keys])}", (clock.now() + _NOTICE).date()
    ending = [key for key in keys if key.expires and key.expires < soon]
    # An old secret key may stay beside its successor, for the files that were sent to it.
    if ending and (isinstance(spec, Encrypt) or ending == keys):
        raise PartlyUsable(f"{found}; {ending[0].ids[0]} is valid only until {ending[0].expires}, so have it renewed")
    return found


def _secret_keys(keyring: Keyring, spec: Decrypt, root: Path) -> list[PgpKey]:
    if any(map(is_template, [*spec.key, *spec.passphrase])):
        return []
    decrypter = Decrypter(keyring, [_read(each, root) for each in spec.key], list(map(expand_secret, spec.passphrase)))
    if locked := [str(key) for key in decrypter.keys if not decrypter.can_unlock(key)]:
        raise MilkrunError(f'the key {some(locked)} stays locked; check the "passphrase" under "decrypt"')
    return decrypter.keys


def _public_keys(keyring: Keyring, spec: Encrypt, root: Path) -> list[PgpKey]:
    encrypter = Encrypter(keyring, [_read(each, root) for each in spec.to if not is_template(each)])
    if spec.sign and not is_template(spec.sign.key):
        encrypter.sign_with(_read(spec.sign.key, root), expand(spec.sign.passphrase or ""))
    return encrypter.keys


def _read(written: str, root: Path) -> KeyData:
    return read_keys(expand(written), written, root)
