"""Posts each message as signed JSON. The form is a promise to the receivers, set out in docs/reference/channels.md."""

import hashlib
import hmac
import uuid
from collections.abc import Callable
from functools import partial

import msgspec
import requests

from milkrun.config.environment import Environment
from milkrun.config.model.channels import WebhookSettings
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.core.network import reason_for
from milkrun.core.text import plain
from milkrun.core.units import ByteSize
from milkrun.core.variables import expand, expand_secret
from milkrun.delivery.channels.base import ChannelDown, Outcome
from milkrun.delivery.channels.http import outcome_of_refusal, outcome_of_silence
from milkrun.delivery.channels.singly import LastStep, SinglyChannel
from milkrun.delivery.message import Address, Attachment, FileLink, Message, media_type
from milkrun.delivery.render.page import page_text

_ROOM_FOR_A_NAME = 500


class WebhookChannel(SinglyChannel):
    default_address = "webhook"

    def __init__(self, settings: WebhookSettings, environment: Environment) -> None:
        self._settings = settings
        self._environment = environment
        self._session = requests.Session()
        self.max_size = settings.max_size

    def encoded_size(self, message: Message) -> int:
        files = sum(file.size * 4 // 3 + _ROOM_FOR_A_NAME for file in (*message.attachments, *message.pictures))
        return files + len(_payload(message._replace(attachments=(), pictures=()), None, "")) + _ROOM_FOR_A_NAME

    def probe(self) -> str:
        self._signed(b"")
        try:
            self._request("OPTIONS", b"", {})()
        except requests.RequestException as error:
            raise MilkrunError(
                f'no answer from the webhook ({reason_for(error)}); check "url" and "ca_file"'
            ) from error
        return "its server answers; only a real message can prove the path and the secret"

    def close(self) -> None:
        self._session.close()

    def _read_address(self, entry: str) -> Address:
        return Address(entry)  # Only the receiver knows what an address is.

    def _prepare(self, message: Message, address: str) -> LastStep:
        delivery = message.facts.get("delivery_id") or uuid.uuid4()
        key = hashlib.sha256(f"{delivery}\n{address.casefold()}".encode()).hexdigest()[:32]
        body = _payload(message, None if address == self.default_address else address, key)
        if len(body) > self._settings.max_size:
            raise MilkrunError(
                f"the request would be {ByteSize(len(body))}, and the channel's max_size is "
                f'{self._settings.max_size}; raise that, or set "attach: link"'
            )
        headers = {"Content-Type": "application/json", "Idempotency-Key": key, **self._signed(body)}
        return partial(self._post, self._request("POST", body, headers))

    def _signed(self, body: bytes) -> dict[str, str]:
        if self._settings.secret is None:
            return {}
        if not (secret := expand_secret(self._settings.secret)):
            raise ChannelDown('the webhook\'s "secret" is empty; give it a value')
        timestamp = str(int(clock.now().timestamp()))
        signature = hmac.new(secret.encode(), f"{timestamp}.".encode() + body, "sha256").hexdigest()
        return {"Milkrun-Timestamp": timestamp, "Milkrun-Signature": f"sha256={signature}"}

    def _request(self, method: str, body: bytes, headers: dict[str, str]) -> Callable[[], requests.Response]:
        """Whatever is wrong with the settings shows here, before the request is made."""
        settings = self._settings
        own = {name: expand(value).strip() for name, value in settings.headers.items()}
        ca_file = settings.ca_file and self._environment.path(settings.ca_file)
        if ca_file and not ca_file.exists():
            raise ChannelDown('the webhook\'s "ca_file" does not exist')
        try:
            url = expand_secret(settings.url).strip()
            request = requests.Request(method, url, {"User-Agent": "milkrun", **own, **headers}, data=body).prepare()
            self._session.get_adapter(url)
            "".join([*own, *own.values()]).encode("ascii")
        except ValueError as error:
            raise ChannelDown(
                'the webhook\'s "url" must be a whole https:// or http:// URL, and "headers" single lines of ASCII'
            ) from error
        options = self._session.merge_environment_settings(url, {}, None, str(ca_file) if ca_file else None, None)
        return partial(self._session.send, request, timeout=settings.timeout, allow_redirects=False, **options)

    def _post(self, request: Callable[[], requests.Response]) -> Outcome:
        try:
            response = request()
        except requests.RequestException as error:
            return outcome_of_silence(error, "the webhook")
        reply = f"HTTP {response.status_code}"
        if 200 <= response.status_code < 300:
            return Outcome("sent", reply=reply)
        self._heed(response.headers.get("Retry-After"))
        # Its body stays out of the record, since an error page often repeats the URL.
        advice = '; redirects are not followed, so set "url" to the final one' if response.is_redirect else ""
        refusal = outcome_of_refusal(response.status_code, f"the webhook answered {response.status_code}{advice}")
        return refusal._replace(reply=reply)


def _payload(message: Message, recipient: str | None, key: str) -> bytes:
    links = [
        {**_described(link), "url": link.url, "expires": link.expires.isoformat(timespec="seconds")}
        for link in message.links
    ]
    return msgspec.json.encode(
        {
            "id": key,
            "recipient": recipient,
            "subject": message.subject,
            "text": page_text(message).removesuffix("\n"),
            "facts": plain({name: fact for name, fact in message.facts.items() if name != "delivery_id"}),
            "files": [*map(_inline, message.attachments), *links],
            "pictures": [*map(_inline, message.pictures)],
        }
    )


def _inline(file: Attachment) -> dict[str, object]:
    return {**_described(file), "content": file.read()}  # msgspec writes bytes as base64.


def _described(file: Attachment | FileLink) -> dict[str, object]:
    return {"name": file.name, "size": file.size, "type": media_type(file.name)}
