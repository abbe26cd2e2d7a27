"""Access tokens for XOAUTH2: fetched when first needed, and again once they are about to expire."""

import time
from typing import Any

import msgspec

from milkrun.config.model.channels import OAuth
from milkrun.core.errors import MilkrunError
from milkrun.core.network import reason_for
from milkrun.core.redaction import hide, redact
from milkrun.core.text import shorten
from milkrun.core.variables import expand, expand_secret

_SECONDS_TO_SPARE = 60


class _TokenReply(msgspec.Struct):
    access_token: str = ""
    expires_in: float = 0
    refresh_token: str | None = None
    error: Any = None
    error_description: str | None = None


class Tokens:
    def __init__(self, settings: OAuth, timeout: float) -> None:
        self._settings = settings
        self._timeout = timeout
        self._grant = _TokenReply()
        self._good_until = 0.0

    def current(self) -> str:
        if self._settings.token is not None:
            return expand_secret(self._settings.token).strip()
        if time.monotonic() >= self._good_until:
            grant = self._fetch()
            grant.refresh_token = grant.refresh_token or self._grant.refresh_token
            self._grant, self._good_until = grant, time.monotonic() + grant.expires_in - _SECONDS_TO_SPARE
        return self._grant.access_token

    def _form(self) -> dict[str, str | None]:
        settings = self._settings
        # Some providers replace the refresh token at each use.
        refresh_token = self._grant.refresh_token or (settings.refresh_token and expand_secret(settings.refresh_token))
        return {
            "grant_type": "refresh_token" if refresh_token else "client_credentials",
            "refresh_token": refresh_token,
            "client_id": settings.client_id and expand(settings.client_id),
            "client_secret": settings.client_secret and expand_secret(settings.client_secret),
            "scope": settings.scope and expand(settings.scope),
        }

    def _fetch(self) -> _TokenReply:
        import requests

        url = expand(self._settings.token_url or "")
        try:
            response = requests.post(url, data=self._form(), timeout=self._timeout, allow_redirects=False)
        except requests.RequestException as error:
            raise MilkrunError(f'no answer from "token_url" ({reason_for(error)}); check it', retryable=True) from error
        try:
            grant = msgspec.json.decode(response.content, type=_TokenReply, strict=False)
        except msgspec.DecodeError:
            grant = _TokenReply(error="not a token")
        hide(grant.access_token)
        hide(grant.refresh_token or "")
        if response.status_code != 200 or not grant.access_token:
            said = " ".join(f"{grant.error or 'no token'} {grant.error_description or ''}".split())
            raise MilkrunError(
                f'"token_url" answered {response.status_code} ({shorten(redact(said), 300)}); check "oauth"',
                retryable=response.status_code == 429 or response.status_code >= 500,
            )
        return grant
