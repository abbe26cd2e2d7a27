"""Signed proofs of a sign-in: the single-use ticket in a sign-in address, and the session in a cookie."""

import hashlib
import hmac
import secrets
import time
from contextlib import suppress
from pathlib import Path

from itsdangerous import BadData, URLSafeTimedSerializer

TICKET_MINUTES = 15
SESSION_SECONDS = 14 * 86400


class Sessions:
    def __init__(self, key: bytes, work_folder: Path) -> None:
        self._key = key
        signing = {"digest_method": hashlib.sha256, "key_derivation": "hmac"}
        self._tickets = URLSafeTimedSerializer(key, salt="ticket", signer_kwargs=signing)
        self._sessions = URLSafeTimedSerializer(key, salt="session", signer_kwargs=signing)
        # An empty file for each used ticket and each ended session, so that a restart revives neither.
        self._revoked = work_folder / "revoked"
        # Cookies do not tell ports apart, and two projects may be served from one machine.
        self.cookie_name = f"milkrun-{self.fingerprint('cookie')[:8]}"

    def fingerprint(self, credential: str) -> str:
        """Stands for it in a cookie, whose holder can read the cookie."""
        return hmac.new(self._key, f"fingerprint {credential}".encode(), "sha256").hexdigest()[:32]

    def new_ticket(self) -> str:
        return self._tickets.dumps(secrets.token_hex(8))

    def redeem(self, ticket: str) -> bool:
        try:
            self._revoke(self._tickets.loads(ticket, max_age=TICKET_MINUTES * 60))
        except (BadData, FileExistsError):
            return False
        return True

    def start(self, credential: str) -> str:
        """The cookie's value."""
        return self._sessions.dumps([secrets.token_hex(8), self.fingerprint(credential)])

    def fingerprint_in(self, cookie: str) -> str | None:
        """Of the credential that started this session, unless the session is over."""
        with suppress(BadData):
            session_id, fingerprint = self._sessions.loads(cookie, max_age=SESSION_SECONDS)
            return None if (self._revoked / session_id).exists() else str(fingerprint)
        return None

    def end(self, cookie: str) -> None:
        # Where nothing can be written, the browser still forgets its cookie.
        with suppress(BadData, OSError):
            self._revoke(self._sessions.loads(cookie)[0])

    def _revoke(self, proof_id: str) -> None:
        self._revoked.mkdir(mode=0o700, exist_ok=True)
        (self._revoked / proof_id).touch(exist_ok=False)
        for file in self._revoked.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - file.stat().st_mtime > SESSION_SECONDS:
                    file.unlink()
