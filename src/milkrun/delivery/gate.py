"""Lets a report that needs approval leave only as it was approved: these bytes, this message, this recipient.

`Dispatch` asks it about every parcel, so no command, flag or entrance has a way round it.
"""

import os
from collections.abc import Mapping
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from milkrun.core import clock
from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.text import some
from milkrun.delivery.answers import expire_if_due, mark_deliveries
from milkrun.delivery.approval_request import ApprovalRequest
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.context import SendContext
from milkrun.delivery.envelope import Envelope
from milkrun.delivery.parcel import Parcel, hash_of, item_of, require_unchanged
from milkrun.state.approvals import REQUEST_FAILED, Approval, ApprovalItem, ApprovalTerms, Approver
from milkrun.state.deliveries import Recipient, diversion_of
from milkrun.state.reports import ReportFile, StoredReport, Version


class Holdup(NamedTuple):
    """Why parcels have stayed behind."""

    text: str
    # False while it only waits for an answer.
    is_failure: bool
    # The request has gone out just now.
    is_news: bool = False
    retryable: bool = False


class Gate:
    """Of one report. `named` are those whom its latest build names."""

    def __init__(
        self, context: SendContext, channels: Channels, report: StoredReport, named: Mapping[Recipient, Envelope]
    ) -> None:
        self._context = context
        self._channels = channels
        self._report = report
        self._named = named
        self._state = context.resources.state
        self._records = self._state.approvals
        self._zone = context.run.zone
        self._changes: dict[tuple[str, str], str] = {}

    @cached_property
    def terms(self) -> ApprovalTerms | None:
        """None if the report needs no approval."""
        stored, build = self._records.terms(self._report.key), max(self._report.builds, default=0)
        terms = self._context.approval_terms(stored)
        if stored and not terms:
            # Taking the key out frees a later build, and only if no request was left without a yes.
            is_settled = all(each.status == "approved" for each in self._records.of_report(self._report.key)[-1:])
            terms = None if is_settled and build > stored.build else stored
        if not terms:
            return None
        current = self._report.current
        seals = (item_of(who, Parcel(current[who.burst_key], each, False)).seal for who, each in self._named.items())
        return replace(terms, build=build, basis=hash_of(sorted(seals)))

    def follow_the_build(self) -> None:
        """Voids a request that is about something else than what would be sent now. Call in a transaction."""
        key, terms = self._report.key, self.terms
        if (before := self._records.terms(key)) == terms:
            return
        self._records.set_terms(key, terms)
        if before and not (terms and (before.basis, before.by) == (terms.basis, terms.by)):
            self._void()

    def _void(self) -> None:
        for approval in self._records.of_report(self._report.key):
            if self._records.close(approval, "replaced", clock.now()):
                self._state.undelivered.add(approval.run_key)  # Until the next request has gone out.
        self._records.unmark(self._report.key)

    def split(self, parcels: Mapping[Recipient, Parcel]) -> tuple[dict[Recipient, Parcel], list[ApprovalItem]]:
        """Those that may leave, and the others."""
        if not self.terms:
            return dict(parcels), []
        approved = self._records.approved_seals(self._report.key)
        items = [item_of(who, each) for who, each in parcels.items()]
        free = {item.recipient: parcels[item.recipient] for item in items if item.seal in approved}
        return free, [item for item in items if item.seal not in approved]

    def asked_in_vain(self) -> dict[Recipient, Version]:
        """What the last request about this build covered, if it was not approved. It may have been a correction."""
        last = self._last_request()
        items = self._records.items(last) if last and last.status != "approved" else []
        return {item.recipient: self._report.versions[item.burst_key, item.version] for item in items}

    def _last_request(self) -> Approval | None:
        earlier = self._records.of_report(self._report.key)
        return next((each for each in reversed(earlier) if self.terms and each.basis == self.terms.basis), None)

    def change_in(self, parcel: Parcel) -> str:
        """Why its files are not the bytes that were approved. Sending a link would compare only their sizes."""
        files = [*parcel.version.files, *parcel.envelope.message.attachments] if self.terms else []
        return next(filter(None, map(self._change_of, files)), "")

    def _change_of(self, file: ReportFile) -> str:
        if (place := (file.stage, file.path)) not in self._changes:
            self._changes[place] = ""
            try:
                require_unchanged(self._context.stage(file.stage), file)
            except MilkrunError as error:
                if error.retryable or isinstance(error, Stopped):
                    raise
                self._changes[place] = str(error)
        return self._changes[place]

    def hold(self, items: list[ApprovalItem], *, asks_again: bool) -> Holdup:
        """Sees to it that the approvers have been asked about these, once."""
        assert self.terms
        if strangers := [item.address for item in items if item.recipient not in self._named]:
            text = f"the report no longer goes to {some(strangers)}, and what is stored for them was never approved"
            return Holdup(text, is_failure=True)
        request = ApprovalRequest(self._context, self._channels, self._report, self.terms)
        with self._state.transaction():
            # Whoever has approved since `split` waits for the pipeline's turn, and then sends.
            approved = self._records.approved_seals(self._report.key)
            if not (items := [item for item in items if item.seal not in approved]):
                return Holdup("approved just now, and goes out next", is_failure=False, is_news=True)
            approval = self._standing_request(items, request.approvers, asks_again)
        is_news = approval.status == "waiting" and request.send(approval)
        with self._state.transaction():  # The answer may have come by now.
            now = self._records.get(approval.request) or approval
            if now.has_left and now.status != "approved":
                mark_deliveries(
                    self._state, now, items if now.status != "waiting" else self._records.items(now), self._zone
                )
        send = self._context.run.command_line("send")
        again = f"`{send} --ask-again`"
        if approval.status != "waiting":
            advice = f"A report with other contents gets a new request; to ask about this one, use {again}"
            return Holdup(f"it is {approval.in_words(self._zone)}\n{advice}", is_failure=True)
        if troubled := [each for each in approval.approvers if each.status != "sent"]:
            lines = [f"{REQUEST_FAILED}, and the report was not sent"]
            lines += [f"{each.address}: {each.status}: {each.detail}" for each in troubled]
            if any(each.status == "unknown" for each in troubled):
                lines.append(f"It may have arrived, so it is sent again only by {again}")
            return Holdup("\n".join(lines), is_failure=True, retryable=request.may_pass)
        return Holdup(approval.in_words(self._zone), is_failure=False, is_news=is_news)

    def _standing_request(self, items: list[ApprovalItem], approvers: list[Approver], asks_again: bool) -> Approval:
        """The one that has been made about this build, unless it cannot serve."""
        assert self.terms
        now, last = clock.now(), self._last_request()
        last = last and expire_if_due(self._state, last, self._zone, now)
        if last and last.status in ("waiting", "rejected", "expired"):
            covered = {item.recipient: item for item in self._records.items(last)}
            is_covered = {item.seal for item in items} <= {item.seal for item in covered.values()}
            serves = last.status == "rejected" or self._has_reached(last, approvers)
            if serves and not asks_again and (is_covered or last.status != "waiting"):
                return last
            if last.status == "waiting":
                items = list((covered | {item.recipient: item for item in items}).values())
        self._void()
        approval = Approval(
            request=os.urandom(6).hex(),
            **self._report.key._asdict(),
            number=len(self._records.of_report(self._report.key)) + 1,
            basis=self.terms.basis,
            approvers=approvers,
            deliveries=len(items),
            asked_at=now,
            expires_at=now + timedelta(seconds=self.terms.within),
        )
        self._records.add(approval, items)
        return approval

    def _has_reached(self, approval: Approval, approvers: list[Approver]) -> bool:
        """What went to an outbox or a tester stops counting once the channel leads elsewhere."""
        assert self.terms
        diversion = self._channels.get(self.terms.channel).diversion
        return (
            approval.has_left
            and {each.address_hash for each in approval.approvers} == {each.address_hash for each in approvers}
            and all(diversion_of(each.detail) in (None, diversion) for each in approval.approvers)
        )
