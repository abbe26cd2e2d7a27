"""Decides, from the record alone, who is to get which version of a report."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from milkrun.core.errors import MilkrunError
from milkrun.core.redaction import redact
from milkrun.core.text import some
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.context import SendContext
from milkrun.delivery.envelope import Envelope, envelopes_of
from milkrun.delivery.gate import Gate
from milkrun.delivery.parcel import Parcel
from milkrun.delivery.seen_rows import is_same_channel
from milkrun.state.deliveries import HANDED_OVER, Delivery, Due, Recipient, is_outdated
from milkrun.state.reports import ReportKey, StoredReport, Version, VersionKey

GROUPS = ("changed", "unknown", "all")
EMPTIED = "the report came out empty when it was built again"


class Selection(NamedTuple):
    """Whom a send is for."""

    # Those who are still waiting.
    unsent: bool = False
    # Words of GROUPS, and addresses, whether or not they have the report.
    again: tuple[str, ...] = ()
    # If there are any, no other address gets a message.
    only: tuple[str, ...] = ()
    # One delivery alone, whether or not it has gone. Its address need not be known.
    one: tuple[ReportKey, Recipient] | None = None
    # If there are any, only those whom an approval of their report covers.
    approved: Mapping[ReportKey, Collection[Recipient]] | None = None
    # A request for approval that has gone out is made anew.
    asks_again: bool = False

    @property
    def is_narrow(self) -> bool:
        return bool(self.only or self.one)

    def admits(self, who: Recipient, shown: str) -> bool:
        return who == self.one[1] if self.one else not self.only or is_among(who, shown, self.only)

    def names(self, who: Recipient, shown: str) -> bool:
        return bool(self.one) or is_among(who, shown, self.addresses)

    @classmethod
    def of_resend(cls, resend: Collection[str]) -> "Selection":
        return cls(again=tuple(resend), only=() if set(resend) & set(GROUPS) else tuple(resend))

    @classmethod
    def of_run(cls, resend: Collection[str]) -> "Selection":
        """A run also sends what is unsent, unless it was given only addresses to resend to."""
        selection = cls.of_resend(resend)
        return selection._replace(unsent=not selection.only)

    @property
    def wants_newest(self) -> bool:
        return "changed" in self.again or "all" in self.again

    @property
    def addresses(self) -> list[str]:
        return list(dict.fromkeys(each for each in self.again if each not in GROUPS))


def is_among(who: Recipient, shown: str, addresses: Iterable[str]) -> bool:
    """An address that comes from a variable can be named as itself, or as the record shows it: `${VAR}`."""
    return any(each == shown or Recipient.of(who.burst_key, who.channel, each) == who for each in addresses)


class RecipientList:
    """One report's recipients: those whom its latest build names, and those who have a delivery on record."""

    def __init__(self, context: SendContext, channels: Channels, report: StoredReport) -> None:
        self._context = context
        self._channels = channels
        self.report = report
        self._record = context.resources.state.deliveries
        self._current = report.current
        self._envelopes: dict[VersionKey, dict[Recipient, Envelope]] = {}
        # The record, which each public method reads afresh.
        self.deliveries: dict[Recipient, Delivery] = {}
        self._received: dict[Recipient, list[int]] = {}
        self._delivered: dict[str, set[int]] = {}
        self.named = {
            who: each for version in self._current.values() for who, each in self._envelopes_of(version).items()
        }
        self.gate = Gate(context, channels, report, self.named)

    def _read_record(self) -> None:
        self.deliveries = {each.recipient: each for each in self._record.of_report(self.report.key)}
        self._received = self._record.received(self.report.key)
        self._delivered = {}
        for who, numbers in self._received.items():
            self._delivered.setdefault(who.burst_key, set()).update(numbers)

    @property
    def _shown(self) -> dict[Recipient, str]:
        """Everybody's address, without the values of variables."""
        recorded = {who: each.address for who, each in self.deliveries.items()}
        return {who: recorded.get(who) or redact(each.address.address) for who, each in self.named.items()} | recorded

    def update_record(self, selection: Selection | None, emptied: Collection[str] = ()) -> None:
        """Records what each recipient is waiting for, before a send for `selection`. None withholds everything.

        `emptied` are the burst keys that `if_empty` has just left out.
        """
        with self._context.resources.state.transaction():
            self.gate.follow_the_build()
            self._read_record()
            if self._received:
                self._follow_channels()
            due, gone = self._changes(selection, emptied)
            self._record.withdraw(self.report.key, gone)
            self._record.set_due(self.report.key, due)
            self._record.set_unnamed(self.report.key, self.deliveries.keys() - self.named.keys())

    def _changes(
        self, selection: Selection | None, emptied: Collection[str]
    ) -> tuple[dict[Recipient, Due], list[Recipient]]:
        """Who is now waiting for something else, and who for nothing any more."""
        due, gone = {}, []
        for who, address in self._shown.items():
            earlier = self.deliveries.get(who)
            if earlier and (earlier.status in HANDED_OVER or (earlier.follows_approval and who in self.named)):
                continue
            if who in self.named and (version := self._awaited(who)):
                doubt = version.doubt if not earlier or earlier.status == "withheld" else ""
                if doubt or selection is None:
                    due[who] = Due(address, version.number, "withheld", doubt)
                elif not earlier or earlier.is_held:
                    due[who] = Due(address, version.number, "pending" if selection.unsent else "withheld")
                elif earlier.version != version.number:
                    due[who] = Due(address, version.number, earlier.status, earlier.detail)
            elif earlier and who.burst_key in emptied:
                due[who] = Due(address, earlier.version, "withheld", EMPTIED)
            elif earlier and (who.burst_key in self._current or not earlier.is_held):
                gone.append(who)
        return due, gone

    def _follow_channels(self) -> None:
        environment = self._context.resources.environment
        left = {who._replace(channel=""): who for who in self._received if who not in self.named}
        for who in self.named:
            old = left.get(who._replace(channel=""))
            if old and who not in self.deliveries and is_same_channel(environment, old.channel, who.channel):
                self._record.change_channel(self.report.key, left.pop(who._replace(channel="")), who.channel)
        disregard_diverted(self._context, self._channels, self.report.key)
        self._read_record()

    def _awaited(self, who: Recipient) -> Version | None:
        """For someone who is named, and whose latest delivery has not gone. None if they need nothing after all."""
        current, earlier = self._current[who.burst_key], self.deliveries.get(who)
        if not earlier or who.burst_key not in self._delivered:
            return current
        if who in self._received:
            if earlier.version in self._received[who]:  # A resend.
                return self._version(who, earlier.version)
            return current if self._is_outdated(who) else None  # A correction.
        # Whoever was left out gets what the others got, until a correction is asked for.
        theirs = self._version(who, max(self._delivered[who.burst_key]))
        return theirs if earlier.version <= theirs.number and who in self._envelopes_of(theirs) else current

    def select(self, selection: Selection) -> dict[Recipient, Parcel]:
        self._read_record()
        parcels, unanswered = {}, self.gate.asked_in_vain() if selection.asks_again else {}
        for who, address in self._shown.items():
            if not selection.admits(who, address) or (
                selection.approved and who not in selection.approved[self.report.key]
            ):
                continue
            if version := self._selected(who, address, selection) or unanswered.get(who):
                had = (self.report.versions[who.burst_key, number] for number in self._received.get(who, ()))
                corrects = any(each.number < version.number and each.contents != version.contents for each in had)
                parcels[who] = Parcel(
                    version, self._envelope(who, address, version), corrects, selection.names(who, address)
                )
        return parcels

    def _selected(self, who: Recipient, address: str, selection: Selection) -> Version | None:
        again, earlier = selection.again, self.deliveries.get(who)
        if who in self.named and ("all" in again or ("changed" in again and self._is_outdated(who))):
            return self._current[who.burst_key]
        is_asked_for = selection.names(who, address)
        if not earlier:
            return self._current[who.burst_key] if is_asked_for else None
        is_waiting = earlier.status not in HANDED_OVER and not earlier.is_held
        if is_asked_for or (selection.unsent and is_waiting) or ("unknown" in again and earlier.status == "unknown"):
            return self._version(who, earlier.version)
        return None

    def lacks(self, who: Recipient, parcel: Parcel) -> bool:
        return parcel.corrects or who not in self._received

    def was_delivered(self, version: Version) -> bool:
        """Whether anybody has these contents."""
        numbers = self._delivered.get(version.burst_key, ())
        return any(self.report.versions[version.burst_key, each].contents == version.contents for each in numbers)

    def warnings(self) -> list[str]:
        """Of those who lack the newest version, and whom the next run will not send it either."""
        self._read_record()
        held: dict[str, list[str]] = {}
        behind = []
        for who, each in self.deliveries.items():
            whose = f"{each.address} ({who.burst_key})" if who.burst_key else each.address
            if each.is_held:
                held.setdefault(each.detail, []).append(whose)
            elif each.status == "sent" and who in self.named and self._is_outdated(who):
                behind.append(whose)
        send = self._context.run.command_line("send")
        warnings = [
            f"withheld from {some(addresses, 50)}: {reason}. The stored file stays, and `{send} --to ADDRESS` sends it"
            for reason, addresses in held.items()
        ]
        if behind and self._context.resources.state.report_rows.of_report(self.report.key):
            warnings.append(
                f"the query's rows have changed since the report went to {some(behind, 50)}. New rows go with the "
                f"next run. Only if the ones that were sent are wrong, `{send} --changed` replaces them"
            )
        elif behind:
            warnings.append(
                f"the report has changed since it went to {some(behind, 50)}. The new files stand beside the "
                f"delivered ones; `{send} --changed` sends them as a correction"
            )
        return warnings

    def _is_outdated(self, who: Recipient) -> bool:
        if who not in self._received:
            return False
        theirs = self.report.versions[who.burst_key, self._received[who][-1]]
        return is_outdated(theirs.digest, self._current[who.burst_key].digest)

    def _version(self, who: Recipient, number: int) -> Version:
        """The current version stands in for an equal one, whose files may have been lost or moved."""
        version, current = self.report.versions[who.burst_key, number], self._current.get(who.burst_key)
        return current if current and who in self.named and current.contents == version.contents else version

    def _envelopes_of(self, version: Version) -> dict[Recipient, Envelope]:
        if version.key not in self._envelopes:
            messages = self.report.messages_of(version)
            self._envelopes[version.key] = envelopes_of(self._context, self._channels, version.burst_key, messages)
        return self._envelopes[version.key]

    def _envelope(self, who: Recipient, address: str, version: Version) -> Envelope:
        """Of the latest message of this version that names them."""
        if found := self._envelopes_of(version).get(who):
            return found
        for messages in reversed(self.report.messages.get(version.key, [])):
            on_channel = [each for each in messages if each.channel == who.channel]
            if found := envelopes_of(self._context, self._channels, who.burst_key, on_channel).get(who):
                return found
        raise MilkrunError(
            f"no stored message of {self.report.key} goes to {address}, so nothing was sent; "
            "run it again with --no-send, and then send"
        )


def disregard_diverted(context: SendContext, channels: Channels, report: ReportKey) -> None:
    """What went to an outbox or a tester stops counting once the channel leads elsewhere."""
    record, configured = context.resources.state.deliveries, context.resources.environment.channels

    def no_longer_counts(each: Delivery) -> bool:
        return each.channel in configured and each.diversion != channels.get(each.channel).diversion

    if diverted := [each for each in record.of_report(report) if each.diversion and no_longer_counts(each)]:
        record.disregard(report, diverted)
