"""What one recipient is about to be sent, and the seal by which an approval knows it again."""

import hashlib
from typing import NamedTuple

import msgspec

from milkrun.core.redaction import redact
from milkrun.delivery.envelope import Envelope
from milkrun.delivery.message import StoredFile
from milkrun.stages.base import Stage
from milkrun.state.approvals import ApprovalItem
from milkrun.state.deliveries import Recipient
from milkrun.state.reports import ReportFile, StoredMessage, StoredReport, Version


class Parcel(NamedTuple):
    version: Version
    envelope: Envelope
    corrects: bool
    # By its address, or by the button beside it.
    is_asked_for: bool = False


def item_of(who: Recipient, parcel: Parcel) -> ApprovalItem:
    version, envelope, corrects = parcel.version, parcel.envelope, parcel.corrects
    # Neither the version's number nor its place counts, so a rebuild that gives the same bytes keeps its approval.
    files = [(file.sent_as or file.name, file.size, file.sha256) for file in version.files]
    # The stored message holds an address from a variable only by the variable's name.
    seal = hash_of([who, envelope.addressees, message := hash_of(envelope.message), version.contents, files])
    shown = redact(envelope.address.address)
    return ApprovalItem(*who, shown, version.number, version.contents, message, seal, int(corrects))


def message_for(report: StoredReport, item: ApprovalItem) -> StoredMessage:
    built = report.messages[item.burst_key, item.version]
    return next(each for messages in reversed(built) for each in messages if hash_of(each) == item.message)


def require_unchanged(stage: Stage, file: ReportFile) -> None:
    with stage.open(file.path) as source:
        digest, size = hashlib.sha256(), 0
        while chunk := source.read(1 << 20):
            digest.update(chunk)
            size += len(chunk)
    StoredFile(file.name, file.size, stage, file.path, file.sha256).expect(size, digest.hexdigest())


def hash_of(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:32]
