"""`stages` in milkrun.yml."""

import re
from typing import ClassVar

from milkrun.config.model.base import Model, Problems
from milkrun.core.kinds import STAGES

_FORMS = {
    "s3": "s3://bucket/prefix",
    "gs": "gs://bucket/prefix",
    "az": "az://container/prefix",
    "sftp": "sftp://user@host:22/folder",
    "@": "@database.schema.name/prefix",
}
_KEYS = {
    "s3": ("region", "endpoint"),
    "sftp": ("password", "private_key", "passphrase", "host_key", "known_hosts", "rename"),
}
_PASSWORD = re.compile(r"[^:]*:.*@")
_BUCKET = re.compile(r"[\w.$-]+")
SFTP_SERVER = re.compile(r"(?P<user>[^:]+)@(?P<host>[\w.-]+|\[[\da-fA-F:]+\])(:(?P<port>\d{1,5}))?")
_AUTHORITIES = {"sftp": SFTP_SERVER, "@": re.compile(r"[A-Za-z_][\w$]*(\.[A-Za-z_][\w$]*){0,2}", re.ASCII)}


class StageSettings(Model, kw_only=True):
    chosen_from = STAGES
    # No report or drop can be written to it.
    is_read_only: ClassVar[bool] = False

    url: str
    """A folder, `s3://bucket/prefix`, `gs://…`, `az://…`, `sftp://user@host:22/folder`, `@db.schema.name/prefix`,
    `imaps://user@host/folder` or `https://host/folder`."""
    warehouse: str | None = None
    """For an `@stage`: the Snowflake warehouse that it lives in. Default: `default`."""

    def parts(self) -> tuple[str, str, str]:
        """The scheme ("" for a folder, or "@"), the bucket or server, and the path. `%?#` are plain text."""
        scheme, separator, rest = self.url.partition("://")
        if self.url.startswith("@"):
            scheme, separator, rest = "@", "@", self.url[1:]
        if not separator:
            return "", "", self.url
        authority, _, path = rest.partition("/")
        return scheme, authority, path.strip("/")

    @property
    def hides_scheme(self) -> bool:
        """Whether only a ${VAR} tells what kind of stage it is. It is then checked when it is opened."""
        return "${" in (self.parts()[0] or self.url)

    @property
    def registered_scheme(self) -> str | None:
        scheme = self.parts()[0]
        return scheme if scheme not in ("", "@") and not self.hides_scheme and scheme in STAGES else None

    def problems(self) -> Problems:
        scheme, authority, _ = self.parts()
        if self.hides_scheme:
            return
        if self.warehouse and scheme != "@":
            yield "warehouse", '"warehouse" is only for a Snowflake @stage; remove it'
        if scheme not in ("", "@") and scheme not in STAGES:
            forms = [*_FORMS.values(), *(f"{name}://…" for name in STAGES.names() if name not in _FORMS)]
            yield "url", f'"{scheme}://" is no kind of stage; write a folder, or one of {", ".join(forms)}'
        elif _PASSWORD.match(authority):
            owner = scheme if scheme.startswith(("imap", "http")) else "sftp"
            yield "url", f'a URL cannot hold a password; an {owner}:// stage takes "password: ${{VAR}}"'


class StandardStageSettings(StageSettings, kw_only=True):
    """Where files live: a folder, an s3://, gs://, az:// or sftp:// URL, or a Snowflake @stage."""

    region: str | None = None
    """S3: the bucket's region. Default: AWS's own setting."""
    endpoint: str | None = None
    """S3: the URL of a compatible store."""
    password: str | None = None
    """SFTP: the login's password. Write it as `${VAR}`."""
    private_key: str | None = None
    """SFTP: the file of the login's key. With neither this nor `password`, the SSH agent and `~/.ssh` are tried."""
    passphrase: str | None = None
    """SFTP: what unlocks `private_key`."""
    host_key: str | None = None
    """SFTP: the server's public key, as type and text."""
    known_hosts: str | None = None
    """SFTP: a file of host keys, in place of `host_key`. Default: `~/.ssh/known_hosts`."""
    rename: bool | None = None
    """SFTP: `false` uploads straight to a file's own name. Default: to a hidden name, which is then renamed."""

    def problems(self) -> Problems:
        yield from super().problems()
        scheme, authority, _ = self.parts()
        if self.hides_scheme or (scheme and scheme not in _FORMS):
            return
        is_checkable = scheme and "${" not in authority and not _PASSWORD.match(authority)
        if is_checkable and not _AUTHORITIES.get(scheme, _BUCKET).fullmatch(authority):
            yield "url", f"write this URL as {_FORMS[scheme]}"
        for owner, keys in _KEYS.items():
            for key in keys:
                if owner != scheme and getattr(self, key) is not None:
                    yield key, f'"{key}" is only for {owner}:// stages; remove it'
        if self.endpoint and not self.endpoint.startswith(("https://", "http://", "${")):
            yield "endpoint", "write the endpoint as a URL, such as https://storage.example.com"
        if self.host_key and self.known_hosts:
            yield "known_hosts", '"host_key" and "known_hosts" cannot stand together; keep one'
        if self.passphrase and not self.private_key:
            yield "passphrase", '"passphrase" unlocks a "private_key"; for a login, write "password"'
