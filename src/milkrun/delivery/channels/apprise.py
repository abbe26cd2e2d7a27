"""SMS, Teams and the other services of Apprise."""

import json
import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from logging.handlers import BufferingHandler
from threading import get_ident
from typing import Any
from urllib.parse import quote

from milkrun.config.environment import Environment
from milkrun.config.model.channels import AppriseSettings
from milkrun.core.errors import MilkrunError
from milkrun.core.extras import import_extra
from milkrun.core.text import shorten
from milkrun.core.variables import expand_secret
from milkrun.delivery.channels.base import ChannelDown, Outcome
from milkrun.delivery.channels.chat import shortened
from milkrun.delivery.channels.http import outcome_of_refusal
from milkrun.delivery.channels.singly import LastStep, SinglyChannel
from milkrun.delivery.message import Address, Message
from milkrun.delivery.render.page import text_with_kpis

_PLACEHOLDER, _FIXED = "{to}", "apprise"
_PHONE = re.compile(r"\+?[\d(][\d ().-]{5,}")
# Nothing by which one address could become two, or set an option in the URL.
_TARGET = re.compile(r"[\w+@#!][\w+@#.:-]*")
_SAMPLE_TARGET = "+12025550100"
_STATUS = re.compile(r"error[=:] ?(\d{3})\b")
_NO_CONNECTION = re.compile("NewConnectionError|NameResolutionError|ConnectTimeoutError|CERTIFICATE_VERIFY_FAILED")
# Apprise allows Teams 1,000 characters, fewer than a link with an AWS session token has. Teams takes 28 KB, and may
# count two bytes for each character of the JSON:
# https://learn.microsoft.com/en-us/microsoftteams/platform/webhooks-and-connectors/how-to/connectors-using
_TEAMS_JSON_LENGTH = 12_000


class AppriseChannel(SinglyChannel):
    def __init__(self, settings: AppriseSettings, environment: Environment) -> None:
        self._settings = settings
        self._apprise = import_extra("apprise", "apprise", "an apprise channel")
        self._url = expand_secret(settings.url).strip()
        self.max_size = settings.max_size
        self.default_address = None if _PLACEHOLDER in self._url else _FIXED

    @cached_property
    def carries_files(self) -> bool:  # type: ignore[override]
        # Services for telephones that take attachments mean pictures.
        return bool(self._sample.attachment_support) and "target_phone" not in self._sample.template_tokens

    def probe(self) -> str:
        return f"Apprise reads the URL as {self._sample.service_name}; only a real message can prove the login"

    def _read_address(self, entry: str) -> Address:
        if self.default_address and entry != _FIXED:
            return Address(entry, problem='of no use to a "url" without {to}; put that in, or leave "to" out')
        target = re.sub(r"[ ().-]", "", entry) if _PHONE.fullmatch(entry) else entry
        if not _TARGET.fullmatch(target):
            return Address(entry, problem='not a target; write a number like "+12025550100", several with commas')
        return Address(target)

    @cached_property
    def _sample(self) -> Any:
        """It tells what the service can do, and sends nothing."""
        service, _ = self._service(_SAMPLE_TARGET)
        if service is None:
            raise ChannelDown('Apprise cannot read the channel\'s "url"; compare it with its page on that service')
        return service

    def _service(self, address: str) -> tuple[Any, bool]:
        """And whether Apprise took all of the URL: it drops a faulty target, and may then use another."""
        with _log() as log:
            service = self._apprise.Apprise.instantiate(self._url.replace(_PLACEHOLDER, quote(address, safe="")))
        return service, service is not None and not _warnings(log)

    def _prepare(self, message: Message, address: str) -> LastStep:
        service, whole = self._service(address)
        if not whole:
            raise MilkrunError(f'Apprise finds fault with the address, or with "url", for {self._sample.service_name}')
        from apprise.attachment.memory import AttachMemory

        files = [*message.pictures, *message.attachments] if self.carries_files else []
        attach = [AttachMemory(content=file.read(), name=file.name) for file in files]
        return partial(_notify, service, attach, self._content(service, message))

    def _content(self, service: Any, message: Message) -> dict[str, Any]:
        form = service.resolve_format("text")
        convert: Callable[[str], str] = partial(self._apprise.conversion.convert_between, "text", form)

        def written(text: str) -> str:
            text = convert(" ".join(text.split()) if service.body_max_line_count else text)
            for link in message.links if form == "markdown" else ():
                text = text.replace(convert(link.url), f"[download]({link.url})")
            return text

        by_teams_limit = not self._settings.max_length and type(service).__name__ == "NotifyWorkflows"
        limit = _TEAMS_JSON_LENGTH if by_teams_limit else self._settings.max_length or service.body_maxlen

        def size(text: str) -> int:
            if by_teams_limit:
                return len(json.dumps(written(text)))
            return len(written(text).encode()) if service.maxlen_in_bytes else len(written(text))

        # Apprise would pass a title on as Markdown, so there the subject opens the text, where it is escaped.
        has_title = service.title_maxlen > 0 and form != "markdown" and not service.overflow_amalgamate_title
        subject = " ".join(message.subject.split())
        body = text_with_kpis(message)
        text = shortened(body if has_title else f"{subject}\n\n{body}", message.links, limit, size)
        if text is None:
            raise MilkrunError(
                f'the links do not fit into {limit:,} characters; raise the channel\'s "max_length" if '
                f'{service.service_name} takes more, or set "attach: none"'
            )
        title = shorten(subject, service.title_maxlen) if has_title else ""
        return {"title": title, "body": written(text), "body_format": form}


def _notify(service: Any, attach: list[Any], content: dict[str, Any]) -> Outcome:
    """Apprise answers only yes or no. Its log may prove that a no left nothing behind; else nobody knows."""
    with _log() as log:
        taken = service.notify(**content, attach=attach or None, overflow="upstream")
    name, warnings = service.service_name, _warnings(log)
    if taken and attach and warnings:
        return Outcome("unknown", f'{name} took the message, but perhaps not its files; set "attach: link"')
    if taken:
        return Outcome("sent")
    status = _STATUS.search(warnings)
    unreachable = any(_NO_CONNECTION.search(record.getMessage()) for record in log)
    reason = f"{name} answered {status[1]}" if status else f"Apprise could not deliver to {name}"
    if attach or len(service) > 1:
        return Outcome("unknown", f"{reason}; with files or several targets, a part may have arrived")
    if status and int(status[1]) >= 300:
        return outcome_of_refusal(int(status[1]), reason)
    if unreachable:
        return Outcome("failed", f"cannot connect to {name}", retryable=True)
    return Outcome("unknown", f"{reason}, and cannot tell whether the message had left")


def _warnings(log: list[logging.LogRecord]) -> str:
    return "\n".join(record.getMessage() for record in log if record.levelno >= logging.WARNING)


@contextmanager
def _log() -> Iterator[list[logging.LogRecord]]:
    """What Apprise logs in this thread. It quotes parts of the URL, so it is never shown or passed on."""
    logger, handler, thread = logging.getLogger("apprise"), BufferingHandler(sys.maxsize), get_ident()
    handler.addFilter(lambda record: record.thread == thread)
    logger.propagate = False
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
