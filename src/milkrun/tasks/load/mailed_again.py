"""For an append from a mailbox: a name stands for one file, however many mails bring it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from milkrun.config.model.load import Load
from milkrun.stages.base import modified_in
from milkrun.stages.mail_paths import MailPath, mail_path
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.discover import Source
from milkrun.tasks.load.ledger import LedgerEntry

_FURTHER = Advice("if each holds other rows", {"on_change": "append"})


class MailedAgain:
    """The newest mail's file stands in for the others, so that `on_change` decides as it does in a folder."""

    def __init__(self, spec: Load, entries: Sequence[LedgerEntry], *, reloads: bool) -> None:
        self._applies = spec.mode == "append" and spec.on_change != "append"
        self._takes_the_newest = reloads or spec.on_change in ("replace", "skip")
        mailed = [entry for entry in entries if self._key(entry.location)]
        self._loaded = {entry.location for entry in mailed}
        mailed.sort(key=lambda entry: _age(entry.location, entry.version))
        self._latest = {self._key(entry.location): entry for entry in mailed}

    def earlier(self, source: Source, digest: str) -> LedgerEntry | None:
        """The entry of the file that this one is a new version of."""
        entry = self._latest.get(self._key(source.location))
        # Other contents would pass for a further file once the first mail is purged.
        return entry._replace(purge="") if entry and entry.sha256 != digest else entry

    def without_superseded(self, sources: Sequence[Source], scratch: Path) -> list[Source]:
        new: dict[str, list[Source]] = defaultdict(list)
        superseded = set()
        for source in sources:
            if (key := self._key(source.location)) and source.location not in self._loaded:
                if self._is_outdated(source):
                    superseded.add(source.location)
                else:
                    new[key].append(source)
        listed = {source.location for source in sources}
        for key, group in new.items():
            group.sort(key=lambda source: _age(source.location, source.file.version))
            places = [source.location for source in group]
            if (entry := self._latest.get(key)) and entry.location in listed:
                places.insert(0, entry.location)
            self._require_one_file(group, places, scratch)
            superseded.update(places[:-1])
        return [source for source in sources if source.location not in superseded]

    def _key(self, location: str) -> str:
        """Empty for any other file. Two files of one name in one mail stay apart, by the number after its mark."""
        if not (self._applies and (mail := mail_path(location))):
            return ""
        stage, folder, name = location.rsplit("/", 2)
        return f"{stage}/{folder.rpartition(mail.mark)[2]}/{name}"

    def _is_outdated(self, source: Source) -> bool:
        entry = self._latest.get(self._key(source.location))
        if not entry or _mail(entry.location).sender != _mail(source.location).sender:
            return False
        return _age(source.location, source.file.version) < _age(entry.location, entry.version)

    def _require_one_file(self, new: Sequence[Source], places: Sequence[str], scratch: Path) -> None:
        name = _mail(places[0]).name
        if len(senders := sorted({_mail(place).sender for place in places})) > 1:
            problem = f"{senders[0]} and {senders[1]} have both sent {name}"
            raise refusal(f"{problem}. If one corrects the other, move the outdated mail out of the folder", [_FURTHER])
        if len(new) == 1 or self._takes_the_newest:
            return
        contents = (source.stage.fetch(source.file.path, scratch).read_bytes() for source in new)
        first = next(contents)
        if any(other != first for other in contents):
            problem = f"{len(new)} mails hold {name}, with different contents"
            raise refusal(f"{problem}. If the newest is a correction, run with --reload", [_FURTHER], needs_reload=True)


def _mail(location: str) -> MailPath:
    mail = mail_path(location)
    assert mail
    return mail


def _age(location: str, version: str) -> tuple[str, float, str]:
    return _mail(location).sent, modified_in(version) or 0, location
