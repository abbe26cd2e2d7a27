"""Opens a connection to an IMAP server. No login crosses a network unless the server's certificate is verified."""

import base64
import re
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

from imapclient import IMAPClient
from imapclient.exceptions import LoginError

from milkrun.config.environment import Environment
from milkrun.config.model.inboxes import IMAP_SERVER, MailboxSettings
from milkrun.config.oauth import Tokens
from milkrun.core.errors import MilkrunError
from milkrun.core.network import is_loopback
from milkrun.core.redaction import hide, redact
from milkrun.core.text import shorten
from milkrun.core.variables import expand, expand_secret
from milkrun.stages.remote import TIMEOUT, Client

# RFC 5530's codes for "not now", and the words of a connection that broke.
_TRANSIENT = re.compile(r"\[(UNAVAILABLE|INUSE|LIMIT)\]|socket error|EOF")


class ImapLogin:
    def __init__(self, settings: MailboxSettings, environment: Environment) -> None:
        self._settings, self._environment = settings, environment
        scheme, authority, _ = settings.parts()
        server = IMAP_SERVER.fullmatch(authority)
        if not server or int(server["port"] or 0) > 65535:
            raise MilkrunError("write the stage's URL as imaps://user@host/folder")
        self._has_tls, usual_port = scheme == "imaps", 993 if scheme == "imaps" else 143
        self._user, self._host = server["user"].replace("%40", "@"), server["host"].strip("[]")
        self._port = int(server["port"] or usual_port)
        self._tokens = Tokens(settings.oauth, TIMEOUT) if settings.oauth else None
        port = f":{self._port}" if self._port != usual_port else ""
        self.url = f"{scheme}://{self._user}@{server['host']}{port}"

    def connect(self) -> Client:
        try:
            ca_file = self._settings.ca_file and self._environment.path(self._settings.ca_file)
            trust = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise MilkrunError(f'its "ca_file" cannot be read ({error.strerror})') from error
        client = None
        try:
            client = IMAPClient(self._host, self._port, ssl=self._has_tls, ssl_context=trust, timeout=TIMEOUT)
            client.normalise_times = False
            if not self._has_tls and client.has_capability("STARTTLS"):
                client.starttls(trust)
            elif not (self._has_tls or is_loopback(self._host)):
                raise MilkrunError("the server offers no STARTTLS, and a login is never sent in clear; use imaps://")
            self._log_in(client)
        except Exception as error:
            if client:
                with suppress(OSError):
                    client.shutdown()
            if explained := self._explained(error):
                raise explained from error
            raise
        return client

    def _log_in(self, client: Client) -> None:
        user = self._user
        if self._tokens and (oauth := self._settings.oauth):
            url = urlsplit(expand(oauth.token_url or ""))
            if url.scheme == "http" and not is_loopback(url.hostname or ""):
                raise MilkrunError('a secret is never sent in clear; start "token_url" with https://')
            if not client.has_capability("AUTH=XOAUTH2"):
                raise MilkrunError('the server does not offer XOAUTH2; log in by "password"')
            _authenticate(client, "XOAUTH2", f"user={user}\1auth=Bearer {self._tokens.current()}\1\1")
            return
        password = expand_secret(self._settings.password or "")
        if client.has_capability("AUTH=PLAIN"):
            _authenticate(client, "PLAIN", f"\0{user}\0{password}")
        elif (user + password).isascii() and password.isprintable():
            hide(_escaped(password))
            client.login(f'"{_escaped(user)}"', password)  # imaplib quotes only the password.
        else:
            raise MilkrunError('this server takes only printable ASCII in the user\'s name and "password"')

    def _explained(self, error: Exception) -> MilkrunError | None:
        match error:
            case ssl.SSLCertVerificationError():
                return MilkrunError(
                    f'its certificate is not trusted ({error.verify_message}); check the host, or set "ca_file"'
                )
            case ssl.SSLError(reason="WRONG_VERSION_NUMBER" | "RECORD_LAYER_FAILURE"):
                return MilkrunError("the server does not speak TLS on this port; for STARTTLS, write imap://")
            case LoginError():
                said, key = shorten(redact(str(error)), 300), "oauth" if self._tokens else "password"
                message = f'the login was refused ({said}); check the user in "url", and "{key}"'
                return MilkrunError(message, retryable=bool(_TRANSIENT.search(said)))
        return None


def _authenticate(client: Client, mechanism: str, login: str) -> None:
    answers = [login.encode(errors="surrogateescape")]
    hide(base64.b64encode(answers[0]).decode())  # A refusal may quote it.
    # A second challenge only tells why the login was refused, and wants an empty line back.
    client.sasl_login(mechanism, lambda _: answers.pop() if answers else b"")


def _escaped(text: str) -> str:
    return re.sub(r'["\\]', r"\\\g<0>", text)
