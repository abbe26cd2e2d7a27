"""Signed links that `milkrun serve` answers: to approve a report, and to the files of a stage with no lasting links."""

import hashlib
import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

from milkrun.config.environment import Environment
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.core.key_file import KEY_BYTES, create_key_file
from milkrun.core.paths import explaining_read_only
from milkrun.core.variables import expand, read_variable
from milkrun.stages.base import Link
from milkrun.state.approvals import Approval
from milkrun.state.store import is_shared

if TYPE_CHECKING:
    from itsdangerous import URLSafeSerializer

_KEY_VARIABLE = "MILKRUN_LINK_KEY"
# Part of the signature, so that neither kind of link can pass for the other.
_FOR_APPROVAL = "/approval"


class Grant(NamedTuple):
    """What a link opens, and until when."""

    stage: str
    path: str
    size: int
    expires: int  # seconds since the epoch


def base_url(environment: Environment) -> str | None:
    setting = environment.serve.base_url
    return expand(setting).rstrip("/") if setting else None


class ServedLinks:
    """Links to the files of one stage."""

    def __init__(self, environment: Environment, stage: str) -> None:
        self._environment = environment
        self._stage = stage

    def link(self, path: str, size: int, lifetime: float) -> Link | None:
        if not (base := base_url(self._environment)):
            return None
        _provide_key(self._environment)
        grant = Grant(self._stage, path, size, int(clock.now().timestamp() + lifetime) + 1)
        url = f"{base}/files/{_signer(self._environment).dumps(grant)}/{quote(path.rpartition('/')[2], safe='')}"
        return Link(url, datetime.fromtimestamp(grant.expires, UTC))


def read_grant(environment: Environment, signed: str) -> Grant | None:
    """None unless it was signed with this environment's key. It may have expired."""
    from itsdangerous import BadData

    with suppress(BadData, FileNotFoundError):
        return Grant(*_signer(environment).loads(signed))
    return None


class Invitation(NamedTuple):
    """Who may answer which request for approval, and until when."""

    request: str
    address_hash: str
    expires: int  # seconds since the epoch


def approval_link(environment: Environment, approval: Approval, address_hash: str) -> str | None:
    if not (base := base_url(environment)):
        return None
    _provide_key(environment)
    invitation = Invitation(approval.request, address_hash, int(approval.expires_at.timestamp()) + 1)
    return f"{base}/approvals/{_signer(environment, _FOR_APPROVAL).dumps(invitation)}"


def read_invitation(environment: Environment, signed: str) -> Invitation | None:
    """As `read_grant`."""
    from itsdangerous import BadData

    with suppress(BadData, FileNotFoundError):
        return Invitation(*_signer(environment, _FOR_APPROVAL).loads(signed))
    return None


def _signer(environment: Environment, purpose: str = "") -> "URLSafeSerializer":
    from itsdangerous import URLSafeSerializer

    signing = {"digest_method": hashlib.sha256, "key_derivation": "hmac"}
    return URLSafeSerializer(_key(environment), salt=environment.name + purpose, signer_kwargs=signing)


def _key(environment: Environment) -> bytes:
    if _KEY_VARIABLE in os.environ:
        key, problem = read_variable(_KEY_VARIABLE).encode(), f"{_KEY_VARIABLE} needs {KEY_BYTES} characters at least"
    else:
        file = _key_file(environment)
        key, problem = file.read_bytes(), f"{file} is damaged; restore it, or delete it to end all earlier links"
    if len(key) < KEY_BYTES:
        raise MilkrunError(problem)
    return key


def _provide_key(environment: Environment) -> None:
    if _KEY_VARIABLE in os.environ:
        return
    # A key of this machine's own would sign links that `serve` on another refuses, and nobody would be told.
    if is_shared(environment):
        raise MilkrunError(
            f"with the state in Postgres, links may be signed and served on different machines; set {_KEY_VARIABLE} "
            "on each of them to one secret, such as the output of `openssl rand -hex 32`"
        )
    if not (file := _key_file(environment)).exists():
        with explaining_read_only(environment.root, file.parent):
            create_key_file(file)


def _key_file(environment: Environment) -> Path:
    return environment.work_folder / "links.key"
