"""Slack. Files are uploaded unseen, and one last call then shows them together with the message."""

import html
import logging
import re
from collections.abc import Callable
from functools import cached_property, partial
from http.client import HTTPException
from typing import Any
from urllib.error import URLError

from milkrun.config.environment import Environment
from milkrun.config.model.channels import SlackSettings
from milkrun.core.errors import MilkrunError
from milkrun.core.extras import import_extra
from milkrun.core.network import reason_for
from milkrun.core.text import count, shorten
from milkrun.core.variables import expand, expand_secret
from milkrun.delivery.channels.base import ChannelDown, Outcome
from milkrun.delivery.channels.chat import shortened
from milkrun.delivery.channels.http import outcome_of_refusal, outcome_of_silence
from milkrun.delivery.channels.singly import LastStep, SinglyChannel
from milkrun.delivery.message import Address, Attachment, Message, links_text
from milkrun.delivery.render.page import missing_charts, text_with_kpis
from milkrun.delivery.render.tables import table_of

_ID = re.compile(r"[CGDUW][A-Z0-9]{6,}")
_NAME = re.compile(r"#?[\w.-]{1,80}")
_LONGEST_TEXT, _LONGEST_WITH_LINKS, _LONGEST_SUBJECT = 3_000, 40_000, 250
# With more, the last call ends in internal_error. https://github.com/slackapi/python-slack-sdk/issues/1653
_MOST_FILES = 14
_MAY_HAVE_HAPPENED = ("internal_error", "fatal_error")
_TRANSIENT = ("ratelimited", "rate_limited", "service_unavailable")
_BAD_TOKEN = ("invalid_auth", "not_authed", "account_inactive", "token_expired", "token_revoked")
_ADVICE = {
    "not_in_channel": "; invite the bot to the channel",
    "channel_not_found": '; check "to", and invite the bot if the channel is private',
    **dict.fromkeys(_BAD_TOKEN, '; check "token"'),
}


class _Unsuccessful(MilkrunError):
    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.detail, retryable=outcome.status == "unknown" or outcome.retryable)
        self.outcome = outcome._replace(detail=str(self))


class SlackChannel(SinglyChannel):
    def __init__(self, settings: SlackSettings, environment: Environment) -> None:
        self._settings = settings
        self.max_size = settings.max_size
        self._ids_by_name: dict[str, str] = {}
        # Where the list of channels goes on. None once it has been read to its end.
        self._cursor: str | None = ""

    def fits(self, message: Message) -> bool:
        """Too many files go as one zip rather than in several posts, of which some could fail."""
        files = len(message.attachments)
        return (files <= 1 or files + len(message.pictures) <= _MOST_FILES) and super().fits(message)

    def probe(self) -> str:
        answer = self._call(self._client.auth_test)
        granted = next((value for name, value in answer.headers.items() if name.lower() == "x-oauth-scopes"), None)
        for scope in ("chat:write", "files:write"):
            if granted is not None and scope not in re.split(r"[,\s]+", granted):
                raise MilkrunError(f"the Slack app lacks the scope {scope}; add it, and install the app again")
        return f"logged in to {answer.get('team')} as {answer.get('user')}; the bot must also be in each channel"

    def _read_address(self, entry: str) -> Address:
        if _ID.fullmatch(entry):
            return Address(entry)
        if _NAME.fullmatch(entry):
            return Address("#" + entry.removeprefix("#").lower())
        return Address(entry, problem='not a Slack channel; write it like "#reports", or give its id')

    def _prepare(self, message: Message, address: str) -> LastStep:
        client, text = self._client, _text(message)
        pictures = message.pictures[: _MOST_FILES - len(message.attachments)]
        if left_out := len(message.pictures) - len(pictures):
            text += f"\n_Slack has no room here for {count(left_out, 'more chart')}._"
        if not (files := [*pictures, *message.attachments]):
            # Unfurling would have Slack fetch the reports behind the links.
            options = {"channel": address, "text": text, "unfurl_links": False, "unfurl_media": False}
            return partial(self._post, client.chat_postMessage, **options)
        channel = self._id_of(address)
        uploaded = [{"id": self._upload(file), "title": file.name} for file in files]
        share = client.files_completeUploadExternal
        return partial(self._post, share, files=uploaded, channel_id=channel, initial_comment=text)

    @cached_property
    def _client(self) -> Any:
        sdk, settings = import_extra("slack_sdk", "slack", "a slack channel"), self._settings
        token, base_url = expand_secret(settings.token).strip(), expand(settings.base_url)
        if not re.fullmatch(r"[!-~]+", token) or not base_url.startswith(("https://", "http://")):
            raise ChannelDown('Slack\'s "token" must be a bot token (xoxb-…), and "base_url" a whole URL')
        silent = logging.Logger("slack", logging.CRITICAL)
        # By default the SDK repeats a request whose connection broke, which could post it twice.
        return sdk.WebClient(token, base_url, timeout=settings.timeout, retry_handlers=[], logger=silent)

    def _list_more_channels(self) -> None:
        """One page, so that a try after a 429 goes on where the last one stopped.

        Files can be shared only where the bot is a member, and that list is far shorter than the workspace's.
        https://docs.slack.dev/reference/methods/users.conversations
        """
        options = {"types": "public_channel,private_channel", "exclude_archived": True, "limit": 999}
        page = self._call(self._client.users_conversations, cursor=self._cursor or None, **options)
        self._ids_by_name |= {f"#{channel['name']}": channel["id"] for channel in page["channels"]}
        self._cursor = page.get("response_metadata", {}).get("next_cursor") or None

    def _id_of(self, address: str) -> str:
        """Files can be shared only by a conversation's id."""
        if address.startswith(("U", "W")):
            return str(self._call(self._client.conversations_open, users=address)["channel"]["id"])
        if not address.startswith("#"):
            return address
        while address not in self._ids_by_name:
            if self._cursor is None:
                raise MilkrunError(f'the bot is in no channel {address}; check "to", and invite the bot')
            self._list_more_channels()
        return self._ids_by_name[address]

    def _upload(self, file: Attachment) -> str:
        import requests

        content = file.read()
        place = self._call(self._client.files_getUploadURLExternal, filename=file.name, length=len(content))
        try:
            requests.post(place["upload_url"], data=content, timeout=self._settings.timeout).raise_for_status()
        except requests.RequestException as error:
            reason = reason_for(error) if error.response is None else error.response.status_code
            raise MilkrunError(f"the upload of {file.name} to Slack failed ({reason})", retryable=True) from error
        return str(place["file_id"])

    def _post(self, method: Callable[..., Any], **arguments: Any) -> Outcome:
        try:
            answer = self._call(method, **arguments)
        except _Unsuccessful as error:
            return error.outcome
        ids = [f"message {answer['ts']}"] if answer.get("ts") else []
        ids += (f"file {file.get('id')}" for file in answer.get("files") or ())
        return Outcome("sent", reply=", ".join(["ok", *ids]))

    def _call(self, method: Callable[..., Any], **arguments: Any) -> Any:
        from slack_sdk.errors import SlackApiError

        try:
            return method(**arguments)
        except SlackApiError as error:
            raise _Unsuccessful(self._refusal(error.response)) from error
        except URLError as error:  # urllib raises this only until the whole request has left.
            raise _Unsuccessful(Outcome("failed", f"cannot reach Slack ({reason_for(error)})", True)) from error
        except (OSError, HTTPException) as error:
            raise _Unsuccessful(outcome_of_silence(error, "Slack")) from error

    def _refusal(self, response: Any) -> Outcome:
        self._heed(response.headers.get("Retry-After"))
        said = response.data if isinstance(response.data, dict) else {}
        # For an answer that is not JSON, the SDK puts a sentence of its own here.
        code = said.get("error") if re.fullmatch(r"\w+", str(said.get("error", ""))) else None
        advice = f"; give the app the scope {said['needed']}" if said.get("needed") else _ADVICE.get(code or "", "")
        detail = f"Slack answered {code or response.status_code}{advice}"
        if response.status_code != 200:
            return outcome_of_refusal(response.status_code, detail)
        if code is None:
            return Outcome("unknown", "Slack's answer could not be read")
        return Outcome("unknown" if code in _MAY_HAVE_HAPPENED else "failed", detail, code in _TRANSIENT)


def _text(message: Message) -> str:
    """With &, < and > escaped, no text can be a mention or pose as a link."""
    room = _LONGEST_TEXT + (len(links_text(message.links)) if message.links else 0)
    body = shortened(text_with_kpis(message), message.links, room) or message.text
    subject = shorten(" ".join(message.subject.split()), _LONGEST_SUBJECT)
    text = f"*{subject}*\n{body}"
    for rows in filter(None, map(table_of, message.excerpts)):
        sheet = "\n\n".join(filter(None, [rows.excerpt.sheet, rows.text(), *missing_charts(rows.excerpt)]))
        # A zero-width space keeps a value's backticks from ending the block.
        table = "\n```\n" + sheet.replace("`", "`\u200b") + "\n```"
        text += table if len(text + table) <= room else "\n_A table is too long to show here._"
    text = html.escape(text, quote=False)
    for link in message.links:
        url = html.escape(link.url, quote=False)
        text = text.replace(url, f"<{url}|download>")
    if len(text) > _LONGEST_WITH_LINKS:
        raise MilkrunError(f'{len(message.links):,} links are too many for a Slack message; raise "split_rows"')
    return text
