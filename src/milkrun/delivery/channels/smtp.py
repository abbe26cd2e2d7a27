"""SMTP, step by step: `sendmail` would not tell a message that never left from one that may have arrived."""

import base64
import re
import smtplib
import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from milkrun.config.environment import Environment
from milkrun.config.model.channels import SmtpSettings
from milkrun.config.oauth import Tokens
from milkrun.core.errors import MilkrunError
from milkrun.core.redaction import hide
from milkrun.core.variables import expand, expand_secret
from milkrun.delivery.channels.base import ChannelDown, HandOver, Outcome
from milkrun.delivery.channels.mail import MailChannel
from milkrun.delivery.channels.smtp_replies import USE_OAUTH, is_quota_spent, login_advice, reply_text
from milkrun.delivery.message import Message

_PORTS = {"starttls": 587, "ssl": 465, "none": 25}
# Giving up on the reply to the final dot leaves the delivery unknown, so it gets RFC 5321's full time.
_FINAL_REPLY_SECONDS = 600
_PASSWORD_METHODS = ("CRAM-MD5", "PLAIN", "LOGIN")


class SmtpChannel(MailChannel):
    def __init__(self, settings: SmtpSettings, environment: Environment) -> None:
        super().__init__(settings)
        self._settings = settings
        self._environment = environment
        self._server: smtplib.SMTP | None = None
        self._has_carried_mail = False
        self._tokens = Tokens(settings.oauth, settings.timeout) if settings.oauth else None

    def send(self, message: Message, addresses: Sequence[str], hand_over: HandOver) -> dict[str, Outcome]:
        self._refuse_if_down()
        content, sender = self.encode(message), self.sender(message.sender).address
        with self._talking():
            server, answer = self._begin(sender, len(content))
            if answer.status != "sent":
                return dict.fromkeys(addresses, answer)
            replies = {address: server.docmd("RCPT", f"TO:<{address}>") for address in addresses}
            accepted = [address for address, (code, _) in replies.items() if code in (250, 251)]
            if accepted:
                reply = server.docmd("DATA")
                if reply[0] == 354:
                    # A line's leading dot is doubled. The first line is a header, and has none.
                    server.send(content.removesuffix(b"\r\n").replace(b"\n.", b"\n..") + b"\r\n")
                    hand_over(accepted)
                    reply = self._finish(server)
                replies |= dict.fromkeys(accepted, reply)
        outcomes = {address: self._outcome(*reply) for address, reply in replies.items()}
        if any(each.status == "sent" for each in outcomes.values()):
            self._has_carried_mail = True
        else:
            self._start_over(any(each.retryable for each in outcomes.values()))
        return outcomes

    def probe(self) -> str:
        sender = self.sender().address
        with closing(self), self._talking():
            _, answer = self._begin(sender, 1)
        if answer.status != "sent":
            raise MilkrunError(answer.detail, retryable=answer.retryable)
        return f"connected{', logged in' if self._settings.user else ''}, and the server took the sender"

    def close(self) -> None:
        if self._server:
            with suppress(OSError):
                self._server.quit()
            self._drop()

    def _drop(self) -> None:
        if self._server:
            self._server.close()
            self._server = None

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:  # smtplib's own errors are among them.
            self._drop()
            raise MilkrunError(f"the connection to the mail server was lost ({error})", retryable=True) from error
        except BaseException:
            self._drop()  # The server discards a message that has no final dot.
            raise

    def _begin(self, sender: str, size: int) -> tuple[smtplib.SMTP, Outcome]:
        """With the server's answer to the sender."""

        def announce(server: smtplib.SMTP) -> Outcome:
            arguments = f"FROM:<{sender}>" + (f" SIZE={size}" if server.has_extn("size") else "")
            answer = self._outcome(*server.docmd("MAIL", arguments))
            if answer.status != "sent":
                self._start_over(may_be_the_connection=not self._down)
            advice = '; set "user" and "password", or "tls"' if answer.reply.startswith("530") else ""
            return answer._replace(detail=answer.detail + advice)

        if self._server:
            # Servers end a connection that is idle, or has carried many messages.
            with suppress(OSError):
                answer = announce(self._server)
                if self._server:
                    return self._server, answer
            self._drop()
            self._refuse_if_down()
        server = self._server = self._connect()
        self._has_carried_mail = False
        return server, announce(server)

    def _start_over(self, may_be_the_connection: bool) -> None:
        """After a refusal. Providers also limit logins, and a connection that has carried nothing is as good as new."""
        assert self._server
        with suppress(OSError):
            if not (may_be_the_connection and self._has_carried_mail) and self._server.rset()[0] == 250:
                return
        self.close()

    def _outcome(self, code: int, text: bytes) -> Outcome:
        reply = reply_text(code, text)
        if code == 250:
            return Outcome("sent", reply=reply)
        detail = f"the server answered {reply}"
        if is_quota_spent(reply):
            return Outcome("failed", self._go_down(detail), reply=reply)
        return Outcome("failed", detail, code < 500, reply)

    def _finish(self, server: smtplib.SMTP) -> tuple[int, bytes]:
        assert server.sock
        server.sock.settimeout(max(self._settings.timeout, _FINAL_REPLY_SECONDS))
        code, text = server.docmd(".")
        if code < 200:
            raise smtplib.SMTPServerDisconnected("its reply was garbled")
        server.sock.settimeout(self._settings.timeout)
        return code, text

    def _connect(self) -> smtplib.SMTP:
        settings = self._settings
        where = f"the mail server {settings.host}:{settings.port or _PORTS[settings.tls]}"
        server: smtplib.SMTP | None = None
        try:
            host, port = expand(settings.host), int(expand(str(settings.port or _PORTS[settings.tls])))
            trust = None
            if settings.tls != "none":
                trust = ssl.create_default_context(cafile=settings.ca_file and self._environment.path(settings.ca_file))
            if settings.tls == "ssl":
                server = smtplib.SMTP_SSL(host, port, timeout=settings.timeout, context=trust)
            else:
                server = smtplib.SMTP(host, port, timeout=settings.timeout)
            assert server.sock
            server.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # The final dot travels alone.
            if settings.tls == "starttls":
                server.starttls(context=trust)
            server.ehlo_or_helo_if_needed()
            self._log_in(server)
            return server
        except (OSError, ValueError, OverflowError, MilkrunError) as error:
            if server:
                server.close()
            raise _cannot_connect(where, error, "oauth" if self._tokens else "password") from error

    def _log_in(self, server: smtplib.SMTP) -> None:
        user, password = self._settings.user, self._settings.password
        offered = server.esmtp_features.get("auth", "").upper().split()
        if user and password is not None:
            user, password = expand(user), expand_secret(password)
            with _hiding_encoded(user, password, f"\0{user}\0{password}"):
                _log_in_by_password(server, offered, user, password)
        elif user and self._tokens:
            if "XOAUTH2" not in offered:
                raise MilkrunError('it does not offer XOAUTH2; check "host" and "tls", or log in by "password"')
            login = f"user={expand(user)}\1auth=Bearer {self._tokens.current()}\1\1"
            with _hiding_encoded(login):
                # A challenge only tells why the token was refused, and wants an empty line back.
                server.auth("XOAUTH2", lambda challenge=None: login if challenge is None else "")


def _log_in_by_password(server: smtplib.SMTP, offered: list[str], user: str, password: str) -> None:
    """Unlike smtplib's `login`, it keeps the reason of a server that refuses one method and hangs up."""
    if not offered:
        raise smtplib.SMTPNotSupportedError("it offers no login.")
    server.user, server.password = user, password
    refusal: Exception | None = None
    for method in (each for each in _PASSWORD_METHODS if each in offered):
        try:
            server.auth(method, getattr(server, f"auth_{method.lower().replace('-', '_')}"))
            return
        except smtplib.SMTPAuthenticationError as error:
            refusal = error
        except OSError:
            if not refusal:
                raise
            break
    advice = USE_OAUTH if "XOAUTH2" in offered else 'check "host" and "port"'
    raise refusal or MilkrunError(f"it offers no login by password, only {', '.join(offered)}; {advice}")


@contextmanager
def _hiding_encoded(*secrets: str) -> Iterator[None]:
    """A server's refusal may quote the login as it was sent, whole or in part."""
    sent = [base64.b64encode(secret.encode()) for secret in secrets]
    for each in sent:
        hide(each.decode())
    try:
        yield
    except smtplib.SMTPAuthenticationError as error:
        assert isinstance(error.smtp_error, bytes)
        for word in re.findall(rb"[A-Za-z0-9+/]{8,}", error.smtp_error):
            if any(word in each for each in sent):
                hide(word.decode())
        raise


def _cannot_connect(where: str, error: Exception, login_key: str) -> ChannelDown:
    match error:
        case ssl.SSLCertVerificationError():
            reason = f'its certificate is not trusted ({error.verify_message}); check "host", or set "ca_file"'
        case ssl.SSLError() | smtplib.SMTPNotSupportedError():
            reason = f'{error} Check "tls" and "port": starttls usually goes with 587, ssl with 465'
        case smtplib.SMTPAuthenticationError() if error.smtp_code >= 500:
            reply = reply_text(error.smtp_code, error.smtp_error)
            reason = f"it refused the login ({reply}); " + (login_advice(reply) or f'check "user" and "{login_key}"')
        case smtplib.SMTPResponseException():
            reply = reply_text(error.smtp_code, error.smtp_error)
            return ChannelDown(f"cannot use {where}: it answered {reply}", retryable=error.smtp_code < 500)
        case FileNotFoundError():
            reason = 'its "ca_file" does not exist'
        case UnicodeError():
            reason = f'"host", "user" and "{login_key}" must be ASCII'
        case OSError():
            return ChannelDown(f'cannot reach {where} ({error}); check "host" and "port"', retryable=True)
        case MilkrunError():
            return ChannelDown(f"cannot use {where}: {error}", retryable=error.retryable)
        case _:
            reason = str(error)
    return ChannelDown(f"cannot use {where}: {reason}")
