"""The keys for OpenPGP: `decrypt` on a load, and `encrypt` on a drop."""

from milkrun.config.model.base import Model


class Decrypt(Model, kw_only=True):
    """Opens OpenPGP files."""

    key: str
    """The secret key."""
