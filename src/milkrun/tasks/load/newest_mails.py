"""For a load that reads every match each time. In a folder a file overwrites its namesake; in a mailbox both stay."""

from collections import defaultdict
from collections.abc import Sequence

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.stages.base import modified_in
from milkrun.stages.mail_paths import MailPath, mail_order, mail_path
from milkrun.tasks.load.discover import Source
from milkrun.tasks.load.ledger import LedgerEntry


def without_outdated(spec: Load, sources: Sequence[Source], entries: Sequence[LedgerEntry]) -> list[Source]:
    """Of the attachments of one name, only those of the newest mail. That may be one that was loaded and has gone."""
    mails = {source.location: mail for source in sources if (mail := mail_path(source.location))}
    if not (mails and spec.takes_every_match):
        return list(sources)
    loaded = {entry.location: mail for entry in entries if (mail := mail_path(entry.location))}
    versions = {each.location: each.version for each in entries} | {s.location: s.file.version for s in sources}
    received = {location: modified_in(version) or 0 for location, version in versions.items()}
    namesakes: dict[str, list[tuple[str, MailPath]]] = defaultdict(list)
    for location, mail in (loaded | mails).items():
        namesakes[mail.name].append((location, mail))
    kept = set()
    for name, group in namesakes.items():
        if len(senders := sorted({mail.sender for location, mail in group if location in mails})) > 1:
            raise MilkrunError(
                f"{senders[0]} and {senders[1]} have both sent {name}, and one may or may not take the other's place; "
                "move the outdated mails out of the folder, or give each sender a stage and a table"
            )
        place, newest = max(group, key=lambda each: (each[1].sent, received[each[0]]))
        for location, mail in group:
            if mail[:3] == newest[:3]:
                kept.add(location)
            elif location in mails and mail_order(newest, received[place], mail, received[location]) <= 0:
                raise MilkrunError(
                    f"the times at which {place} and {location} were sent and received leave in doubt which is the "
                    "newer; move the outdated mail out of the folder"
                )
    if spec.purge and spec.mode == "replace" and loaded:
        # Outdated mails are not loaded, so they stay, and would be the newest once the others are purged.
        earliest = min(mail.sent for mail in loaded.values())
        kept = {location for location in kept & mails.keys() if mails[location].sent >= earliest}
    return [source for source in sources if source.location in kept]
