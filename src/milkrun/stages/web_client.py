"""Requests to a web server. Redirects are followed here, since requests would take most credentials along."""

import re
import ssl
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any
from urllib.parse import quote, unquote, unquote_plus, urljoin, urlsplit

import requests
from urllib3.exceptions import HTTPError

from milkrun.config.environment import Environment
from milkrun.config.model.inboxes import WebSettings, split_query
from milkrun.core.errors import MilkrunError
from milkrun.core.network import causes, reason_for
from milkrun.core.redaction import hide
from milkrun.core.variables import VARIABLE, expand, expand_secret
from milkrun.stages.remote import TIMEOUT

_MOST_REDIRECTS = 10
# A shorter value is no token, and may stand in another URL by chance.
_SHORTEST_TOKEN = 16
_TOKEN = re.compile(rf"[^=]*(token|key|sig|secret|pass|auth)[^=]*=.{{{_SHORTEST_TOKEN}}}", re.IGNORECASE)
# Every parameter of a signed URL may change when it is renewed.
_SIGNED = re.compile(r"(^|&)([\w-]*signature|sig)=", re.IGNORECASE)
_IN_A_QUERY = "!$&'()*+,/:;=?@%"


class WebClient:
    def __init__(self, settings: WebSettings, environment: Environment) -> None:
        """`settings.url` still has its variables."""
        self._settings, self._environment = settings, environment
        written, _, written_query = settings.url.partition("?")
        folder, _, query = expand(settings.url).partition("?")
        self._folder = folder.rstrip("/").replace("#", "%23")
        self._query = [quote(each, _IN_A_QUERY, errors="surrogateescape") for each in query.split("&") if each]
        for value in (each.rpartition("=")[2] for each in self._query if _TOKEN.match(each)):
            hide(value)
        self._tokens = [expand(found[0]) for found in VARIABLE.finditer(written.split("/", 3)[-1])]
        scheme = folder.partition("://")[0]
        # Stages that differ only in their query, as by ?account=2, hold different files.
        lasting = "&".join(each for each in written_query.split("&") if each and not _TOKEN.match(each))
        mark = f";{sha256(lasting.encode()).hexdigest()[:8]}" if lasting and not _SIGNED.search(lasting) else ""
        self.shown = f"{scheme}://{written.removeprefix(f'{scheme}://').rstrip('/')}{mark}"

    @contextmanager
    def get(self, path: str, headers: dict[str, str]) -> Iterator[Any]:
        """Yields the last response, with its body unread. Errors while that is read are explained too."""
        name, query = split_query(path)
        queries = "&".join(filter(None, [*self._query, quote(query, _IN_A_QUERY)]))
        url = f"{self._folder}/{quote(name)}" + (queries and f"?{queries}")
        credentials = self._credentials()
        tokens = [*self._tokens, *(word for value in credentials.values() for word in value.split()[-1:])]
        try:
            with requests.Session() as session:
                # With an `auth`, requests reads no .netrc, whose login would take the place of the headers.
                session.auth = lambda request: request
                # Or it would read a redirect's whole body, and parse its target.
                session.get_redirect_target = lambda _: None
                for _ in range(_MOST_REDIRECTS + 1):
                    sent = {"Accept-Encoding": "identity", **headers, **credentials}
                    options = {"stream": True, "allow_redirects": False, "timeout": TIMEOUT, "verify": self._trust()}
                    with session.get(url, headers=sent, **options) as response:
                        if not response.is_redirect:
                            yield response
                            return
                    location = quote(response.headers["Location"], f"{_IN_A_QUERY}#[]", "latin-1")
                    previous, url = url, urljoin(url, location)
                    if _origin(url) != _origin(previous):
                        self._refuse_unsafe(previous, url, tokens)
                        credentials = {}
                        session.cookies.clear()
            raise MilkrunError(f"it redirects more than {_MOST_REDIRECTS} times; check the url and the credentials")
        except (ValueError, requests.exceptions.InvalidSchema) as error:
            if isinstance(error, ssl.SSLError):
                raise _explained(error) from error
            raise MilkrunError("its URL, or one that it redirects to, is not valid; check the stage's url") from error
        except (requests.RequestException, HTTPError) as error:
            raise _explained(error) from error

    def _credentials(self) -> dict[str, str]:
        settings = self._settings
        headers = {name: expand(value).strip() for name, value in settings.headers.items()}
        for name, value in headers.items():
            if len(value) >= _SHORTEST_TOKEN and name.lower() not in ("accept", "user-agent"):
                hide(value)
            if not (value.isascii() and value.isprintable()):
                raise MilkrunError(f'the header "{name}" holds a line break or a character that is not ASCII')
        if settings.user is not None:
            login = f"{expand(settings.user)}:{expand_secret(settings.password or '')}"
            hide(encoded := b64encode(login.encode(errors="surrogateescape")).decode())
            headers["Authorization"] = f"Basic {encoded}"
        return headers

    def _trust(self) -> str | bool:
        if not self._settings.ca_file:
            return True
        if not (file := self._environment.path(self._settings.ca_file)).is_file():
            raise MilkrunError('its "ca_file" does not exist')
        return str(file)

    def _refuse_unsafe(self, previous: str, url: str, tokens: list[str]) -> None:
        scheme, host, _ = _origin(url)
        if scheme not in ("https", _origin(previous)[0]):
            raise MilkrunError(f"it redirects to {scheme}://{host}, which is not encrypted; ask for an https:// URL")
        # Servers copy a request's query into a redirect. Taking it out again could give another file.
        pairs = {unquote_plus(each) for each in urlsplit(url).query.split("&")}
        secrets = [*tokens, *(unquote(each.rpartition("=")[2]) for each in self._query)]
        if any(unquote_plus(each) in pairs for each in self._query) or any(
            len(each) >= _SHORTEST_TOKEN and each in unquote(unquote(url)) for each in secrets
        ):
            raise MilkrunError(
                f'it redirects to {scheme}://{host} with the query or a token of the stage\'s "url". If that server '
                'may have it, point "url" there; a query that is no secret can go into "pattern"'
            )


def _origin(url: str) -> tuple[str, str, int]:
    """Of the URL as it will be sent, since two parsers may find different hosts in one text."""
    parts = urlsplit(requests.Request("GET", url).prepare().url)
    return parts.scheme, parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def _explained(error: Exception) -> MilkrunError:
    for cause in causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            reason = f"its certificate is not trusted ({cause.verify_message})"
            return MilkrunError(f'{reason}; check the host, or set "ca_file"')
    if isinstance(error, HTTPError):
        return MilkrunError(f"the download was cut off ({reason_for(error)}); run again", retryable=True)
    return MilkrunError(f"no answer ({reason_for(error)})", retryable=True)
