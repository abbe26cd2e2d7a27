"""What `validate` can know of the public keys of a drop. It takes gpg, so a run leaves it to the drop itself."""

from pathlib import Path

from milkrun.config.templates.scope import is_template
from milkrun.core.openpgp.encryption import Encrypter
from milkrun.core.openpgp.keyring import GpgMissing, own_keyring
from milkrun.core.openpgp.keys import read_keys
from milkrun.core.stop import Stop
from milkrun.core.variables import VARIABLE


def check_public_key(text: str, root: Path) -> str | None:
    """Raises what is wrong with it. Returns a note if this machine cannot tell."""
    if is_template(text) or VARIABLE.search(text):
        return None
    keys = read_keys(text, text, root)
    try:
        with own_keyring(Stop(), with_secrets=False) as keyring:
            Encrypter(keyring, [keys])
    except GpgMissing as error:
        return f"this key was not checked: {error}"
    return None
