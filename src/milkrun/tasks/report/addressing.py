"""Whom a report's messages and drops go to, which is known before its files are."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from milkrun.config.model.report import Report
from milkrun.config.model.send import AddressQuery, Send
from milkrun.config.templates.render import render_path, render_unfilled
from milkrun.config.templates.scope import Scope
from milkrun.core.errors import MilkrunError
from milkrun.core.variables import Unfilled
from milkrun.delivery.channels.drop import DROP
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.encryption import stored_encryption
from milkrun.delivery.envelope import Envelope, envelopes_of
from milkrun.state.deliveries import Recipient
from milkrun.state.reports import StoredMessage, key_without_group
from milkrun.tasks.context import TaskContext
from milkrun.tasks.report.burst import MAX_RECIPIENTS, Recipients
from milkrun.tasks.report.covers import Covers
from milkrun.tasks.report.deliver import send_context
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.duckdb.dialect import DUCKDB

_QUERY = "the query of addresses"


def channel_of(send: Send) -> str:
    return DROP + send.stage if send.stage else send.channel


class Addressing:
    def __init__(self, context: TaskContext, report: Report, covers: Covers) -> None:
        self._context, self._report, self._covers = context, report, covers
        # By query, and then by burst key.
        self._found: dict[str, dict[str | None, list[str]]] = {}
        # Where `only_new` gives the recipients of one key different rows: who belongs to each group.
        self.members: dict[str, set[Recipient]] = {}

    def read(self, warehouse: Warehouse, recipients: Recipients | None, scratch: Path) -> None:
        for source in self._report.address_queries:
            self._found[source] = _addresses(warehouse, self._context.query(source, warehouse), recipients, scratch)

    def messages(self, key: str) -> list[StoredMessage]:
        """One for each of the key's rows and each `send`."""
        own = key_without_group(key)
        found = {query: by_key.get(own, []) for query, by_key in self._found.items()}
        scopes = map(self._context.scope_for, self._covers.rows[key])
        messages = [addressed(send, scope, found) for scope in scopes for send in self._report.send]
        for message in messages if key in self.members else ():
            message.only = sorted(who.address_hash for who in self.members[key] if who.channel == message.channel)
        return messages


def _addresses(
    warehouse: Warehouse, query: str, recipients: Recipients | None, scratch: Path
) -> dict[str | None, list[str]]:
    with warehouse.local_rows(query, scratch) as (engine, rows, columns):
        # In a burst, a list for everybody would more likely be a leak than a wish.
        key_at = recipients.key_position(columns, _QUERY, may_share=False) if recipients else None
        texts = [DUCKDB.text(f"c{at}", column.type) for at, column in enumerate(columns)]
        key = "''" if key_at is None else texts.pop(key_at)
        if len(texts) != 1:
            by = ' besides the one that the burst is "by"' if recipients else ""
            raise MilkrunError(f"{_QUERY} gives {len(texts)} columns{by}; select one, of addresses")
        selected = f"SELECT {key}, trim({texts[0]}) FROM {rows}"
        found = engine.fetch(f"{selected} LIMIT {MAX_RECIPIENTS + 1}").rows
    if len(found) > MAX_RECIPIENTS:
        raise MilkrunError(f"{_QUERY} gives more than {MAX_RECIPIENTS:,} rows; narrow it")
    by_key: dict[str | None, set[str]] = {}
    for whose, address in found:
        if address:
            by_key.setdefault(whose, set()).add(address)
    # Sorted, since the same people in another order are the same message.
    return {whose: sorted(addresses) for whose, addresses in by_key.items()}


def addressed(send: Send, scope: Scope, found: Mapping[str, Sequence[str]] | None = None) -> StoredMessage:
    """`found` holds the addresses that each query gave."""
    if send.stage:
        return _drop(send, scope)

    def filled(entry: str | AddressQuery) -> list[Unfilled]:
        if isinstance(entry, str):
            return [render_unfilled(entry, scope)]
        if found is None:
            raise MilkrunError("its addresses come from a query")
        # With no entry at all, the message would go to the channel's default address, or to the copies alone.
        return [[address] for address in found[entry.query] or [""]]

    to, cc, bcc = ([each for entry in listed for each in filled(entry)] for listed in (send.to, send.cc, send.bcc))
    return StoredMessage(channel=send.channel, to=to, cc=cc, bcc=bcc)


def _drop(send: Send, scope: Scope) -> StoredMessage:
    template = (send.path or "").rstrip("/")
    path = render_path(template, scope)
    message = StoredMessage(channel=channel_of(send), to=[[path]], overwrite=send.overwrite)
    if send.encrypt:
        message.encryption, message.problem = stored_encryption(send.encrypt, scope)
    steps = re.split(r"[/\\]", path.removeprefix("./") if template.startswith("./") else path)
    # An empty value would put a recipient's rows one folder up, where others may look.
    if "{{" in template and any(not step.strip(". ") for step in steps):
        message.problem = f'no place to drop files: a part of "path" comes out empty ("{path}")'
    return message


def refuse_shared_folders(recipients: Mapping[Recipient, Envelope]) -> None:
    """All recipients' files have one name, and many file systems ignore case."""
    owners: dict[str, str] = {}
    for (burst_key, channel, _), (folder, _, _) in recipients.items():
        if not channel.startswith(DROP) or folder.problem:
            continue
        if (owner := owners.setdefault(folder.address.casefold(), burst_key)) != burst_key:
            raise MilkrunError(
                f'the files of "{owner}" and "{burst_key}" would both be dropped in {folder.address}. Nothing was '
                'sent; give each a "path" of its own, with {{ row.… }}'
            )


class CurrentAddresses:
    """Whom the task's `send` key names today, as far as that can be told without running a query."""

    def __init__(self, context: TaskContext, channels: Channels) -> None:
        self._named: set[Recipient] = set()
        # The channels on which addresses come from rows.
        self._from_rows: set[str] = set()
        for send in context.task.report.send if context.task.report else ():
            try:
                message = addressed(send, context.scope)
            except MilkrunError:
                self._from_rows.add(channel_of(send))
            else:
                self._named.update(envelopes_of(send_context(context), channels, "", [message]))

    def include(self, who: Recipient) -> bool:
        return who._replace(burst_key="") in self._named

    def may_include(self, who: Recipient) -> bool:
        return self.include(who) or who.channel in self._from_rows
