"""For a load whose files make up a whole. In a folder a file overwrites its namesake; in a mailbox both stay."""

from collections import defaultdict
from collections.abc import Sequence

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.core.text import some
from milkrun.stages.base import modified_in
from milkrun.stages.mail_paths import MailPath, mail_order, mail_path
from milkrun.tasks.load.discover import Source
from milkrun.tasks.load.file_names import FeedNames
from milkrun.tasks.load.ledger import LedgerEntry


def without_outdated(spec: Load, sources: Sequence[Source], entries: Sequence[LedgerEntry]) -> list[Source]:
    """Of the attachments of one name, only those of the newest mail. That may be one that was loaded and has gone."""
    mails = {source.location: mail for source in sources if (mail := mail_path(source.location))}
    if not (mails and spec.removes_others):
        return list(sources)
    kept = set()
    if spec.delete_missing:
        # A name with no date is of its mail's time, so each such mail is a snapshot, and none is outdated.
        names = FeedNames({mail.name for mail in mails.values()})
        kept = {location for location, mail in mails.items() if not names.readings(mail.name)}
        _require_whole_snapshots([mails[location] for location in kept], names)
    loaded = {entry.location: mail for entry in entries if (mail := mail_path(entry.location))}
    versions = {each.location: each.version for each in entries} | {s.location: s.file.version for s in sources}
    received = {location: modified_in(version) or 0 for location, version in versions.items()}
    namesakes: dict[str, list[tuple[str, MailPath]]] = defaultdict(list)
    for location, mail in (loaded | mails).items():
        if location not in kept and (location in mails or not spec.delete_missing):
            namesakes[mail.name].append((location, mail))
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
                    "newer; move the outdated mail out of the folder, and run with --reload"
                )
    if spec.purge and spec.mode == "replace" and loaded:
        # Outdated mails are not loaded, so they stay, and would be the newest once the others are purged.
        earliest = min(mail.sent for mail in loaded.values())
        kept = {location for location in kept & mails.keys() if mails[location].sent >= earliest}
    return [source for source in sources if source.location in kept]


def _require_whole_snapshots(files: Sequence[MailPath], names: FeedNames) -> None:
    by_mail: dict[tuple[str, ...], list[MailPath]] = defaultdict(list)
    for file in sorted(files):
        by_mail[file[:3]].append(file)
    kinds = {(mail[0].sender, *sorted(names.form(each.name) for each in mail)): mail for mail in by_mail.values()}
    if len(kinds) > 1:
        one, other = (f"{some([each.name for each in mail])} from {mail[0].sender}" for mail in [*kinds.values()][:2])
        raise MilkrunError(
            f'one mail holds {one} and another {other}, so neither may have all rows, as "delete_missing" needs; '
            "ask for a date in the names, or move the outdated mails out of the folder"
        )
