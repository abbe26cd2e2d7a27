"""Stores a built report: its files as versions, the messages that carry them, and who is waiting for which."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from milkrun.config.model.report import Report
from milkrun.config.templates.render import render_with_variables
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.core.redaction import redact, redact_all
from milkrun.core.text import quoted, some
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.envelope import Envelope, addressees_of, envelopes_of, open_channel
from milkrun.delivery.recipients import RecipientList, disregard_diverted
from milkrun.state.deliveries import Recipient
from milkrun.state.reports import Build, ReportKey, StoredMessage, StoredReport, Version, VersionKey, key_without_group
from milkrun.tasks.context import TaskContext
from milkrun.tasks.report.addressing import Addressing, refuse_shared_folders
from milkrun.tasks.report.burst import Recipients
from milkrun.tasks.report.covers import Covers
from milkrun.tasks.report.deliver import selection_of, send_context
from milkrun.tasks.report.messages import Stationery, send_digest, stationery_for, with_text
from milkrun.tasks.report.only_new import NewRows
from milkrun.tasks.report.predecessor import adopt_predecessor
from milkrun.tasks.report.provenance import commit_of, upstream_of
from milkrun.tasks.report.publish import Published, Publisher
from milkrun.tasks.report.writers.base import BuiltSheet, Format

_LONGEST_PASSWORD = 255


class Built(NamedTuple):
    """What the warehouse gave."""

    sheets: list[BuiltSheet]
    # By sheet.
    queries: dict[str, str]
    recipients: Recipients | None
    covers: Covers
    addressing: Addressing
    format: Format
    new_rows: NewRows | None = None
    warnings: Sequence[str] = ()


class ReportStore:
    def __init__(self, context: TaskContext, report: Report, name: str, channels: Channels, built: Built) -> None:
        self._context = context
        self._report = report
        self._name = name
        self._channels = channels
        self._built = built
        self._sending = send_context(context)
        self._state = context.resources.state
        self._key = ReportKey(context.run.key, context.name, context.item)
        self._rows = built.covers.rows
        # By burst key: one for each of its rows and each `send`.
        self._addressed: dict[str, list[StoredMessage]] = {}
        self.warnings = built.recipients.complain_of_unmatched() if built.recipients else []
        self.warnings += built.warnings
        # The burst keys that `if_empty` left out.
        self.emptied: list[str] = []

    def store(self, publisher: Publisher) -> RecipientList:
        """The versions, their messages and their deliveries go on record together, once the files are there."""
        records, build, doubts = self._state.reports, self._new_build(), {}
        passwords, recipients = self._address(publisher)
        if not records.versions(self._key):
            digests = ((key, publisher.digest(key, password)) for key, password in passwords.items())
            doubts = adopt_predecessor(self._context, self._key, build, digests, recipients)
        disregard_diverted(self._sending, self._channels, self._key)
        before = records.get(self._key)
        if before.versions:  # They may just have been adopted, with deliveries that call for an empty correction.
            passwords, _ = self._address(publisher)
        self._complain_of_unaddressed()
        stationery = stationery_for(self._context, self._report)
        build.number = max(before.builds, default=0) + 1
        published = publisher.publish(before, build, passwords, doubts)
        build.versions = {burst_key: version.number for burst_key, version in published.current.items()}
        messages = self._new_messages(before, build, published, stationery)
        self._note_changes(before, published)
        build.warnings = redact_all(self.warnings)
        with self._state.transaction():
            build.upstream = records.add_upstream(upstream_of(self._context))
            records.add_build(self._key, build, published.made, published.replaced)
            records.add_messages(self._key, build.number, messages)
            emptied = self.emptied
            if new_rows := self._built.new_rows:
                self._record_rows(new_rows, published)
                emptied = [key for key in emptied if key not in new_rows.caught_up]
            stored = records.get(self._key)
            listed = RecipientList(self._sending, self._channels, stored)
            listed.update_record(selection_of(self._context), set(emptied))
        publisher.remove_stale(stored)
        return listed

    def _record_rows(self, new_rows: NewRows, published: Published) -> None:
        """Also of a version that is kept, which may have been built without `only_new` or with another key."""
        received = self._state.deliveries.received(self._key)
        sent = {(who.burst_key, number) for who, numbers in received.items() for number in numbers}
        rows = {version.key: new_rows.rows[key] for key, version in published.current.items() if key in new_rows.rows}
        self._state.report_rows.add(self._key, new_rows.signature, new_rows.sheets, rows, sent)

    def _new_build(self) -> Build:
        sheets, queries, recipients, *_ = self._built
        return Build(
            number=0,
            built_at=clock.now(),
            commit=commit_of(self._context),
            queries=redact_all(queries),
            recipients_query=redact(recipients.query) if recipients else None,
            columns={sheet.name: [column.name for column in sheet.columns] for sheet in sheets},
            send_digest=send_digest(self._report),
        )

    def _address(self, publisher: Publisher) -> tuple[dict[str, str | None], dict[Recipient, Envelope]]:
        """Decides which burst keys get files. Returns their passwords, and who gets them."""
        report = self._report
        # Rows that were delivered and have gone call for a correction, even an empty one.
        delivered = {who.burst_key for who in self._state.deliveries.received(self._key) if not report.files}
        wanted = [key for key in self._rows if report.if_empty == "send" or key in delivered or publisher.has_rows(key)]
        self._addressed = {key: self._built.addressing.messages(key) for key in wanted}
        self.emptied = [key for key in self._rows if key not in self._addressed]
        recipients: dict[Recipient, Envelope] = {}
        for key, messages in self._addressed.items():
            recipients |= envelopes_of(self._sending, self._channels, key, messages)
        refuse_shared_folders(recipients)
        return {key: self._password(key) for key in wanted}, recipients

    def _password(self, key: str) -> str | None:
        if self._report.password is None:
            return None
        scopes = map(self._context.scope_for, self._rows[key])
        passwords = {render_with_variables(self._report.password, scope) for scope in scopes}
        whose = f'that of the {burst.by} "{key_without_group(key)}"' if (burst := self._report.burst) else "this one"
        if len(passwords) > 1:
            raise MilkrunError(
                f'the recipients of "{key_without_group(key)}" share files, but their passwords differ; make them equal'
            )
        if not 0 < len(password := passwords.pop()) <= _LONGEST_PASSWORD:
            raise MilkrunError(
                f"a report's password has 1 to {_LONGEST_PASSWORD} characters, and {whose} has {len(password)}"
            )
        return password

    def _complain_of_unaddressed(self) -> None:
        def has_nobody(message: StoredMessage) -> bool:
            return not addressees_of(message, open_channel(self._sending, self._channels, message.channel)).everybody

        if not (keys := [key for key, messages in self._addressed.items() if any(map(has_nobody, messages))]):
            return
        if not (burst := self._report.burst):
            raise MilkrunError('the addresses of a message come out empty, so nothing was sent; fix "to"')
        fact = f"no address for the {burst.by} {quoted(keys)}"
        if burst.unmatched == "fail":
            raise MilkrunError(f'{fact}. Nothing was sent; add the address, or set "unmatched: ignore" in the burst')
        self.warnings.append(f"not sent: {fact}")

    def _new_messages(
        self, before: StoredReport, build: Build, published: Published, stationery: Stationery
    ) -> dict[VersionKey, list[StoredMessage]]:
        """An older version keeps its texts, whose figures match its files, unless `send` itself was edited."""
        rendered = {version.key: self._messages(version, stationery) for version in published.current.values()}
        if before.latest and before.latest.send_digest != build.send_digest:
            in_use = {(each.burst_key, each.version) for each in self._state.deliveries.of_report(self._key)}
            for older in (before.versions[key] for key in in_use - rendered.keys() if key[0] in build.versions):
                messages = self._messages(older, stationery)
                rendered[older.key] = (
                    _as_worded(messages, before.messages_of(older)) if self._report.values else messages
                )
        return {key: messages for key, messages in rendered.items() if messages != before.messages.get(key, [[]])[-1]}

    def _messages(self, version: Version, stationery: Stationery) -> list[StoredMessage]:
        key, covers = version.burst_key, self._built.covers
        entries = [(send, covers.scope(key, row)) for row in self._rows[key] for send in self._report.send]
        return [
            with_text(self._context, message, send, scope, self._name, version, covers.of(key).title, stationery)
            for message, (send, scope) in zip(self._addressed[key], entries, strict=True)
        ]

    def _note_changes(self, before: StoredReport, published: Published) -> None:
        received = self._state.deliveries.received(self._key)
        if gone := {who.burst_key for who in received} - set(self._rows):
            self.warnings.append(
                f"delivered earlier, but no longer among the recipients, so not corrected: {quoted(sorted(gone), 50)}"
            )
        not_waiting = {(who.burst_key, number) for who, numbers in received.items() for number in numbers}
        not_waiting |= {version.key for version in published.replaced}
        superseded = [
            old.files[0].path
            for key, old in before.current.items()
            if old.key not in not_waiting
            and key in published.current
            and published.current[key].contents != old.contents
        ]
        if superseded:
            self.warnings.append(
                f"the report differs from the one that was built earlier and not sent, {some(superseded, 3)}. "
                "Both are kept, and the new one takes its place"
            )


def _as_worded(messages: list[StoredMessage], earlier: list[StoredMessage]) -> list[StoredMessage]:
    """Today's `values` would not match an older version's files, so its messages keep their words."""
    if [(each.channel, each.to) for each in messages] != [(each.channel, each.to) for each in earlier]:
        return earlier
    pairs = zip(messages, earlier, strict=True)
    return [replace(new, subject=old.subject, text=old.text, html=old.html) for new, old in pairs]
