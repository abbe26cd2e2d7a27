"""Which of two files is the newer in a merge."""

import re
from collections.abc import Sequence
from functools import cached_property, cmp_to_key
from typing import NamedTuple

from milkrun.stages.base import modified_in
from milkrun.stages.mail_paths import MailPath, mail_order, mail_path
from milkrun.tasks.load.arrivals import Arrival
from milkrun.tasks.load.file_names import FeedNames, natural_key, sign
from milkrun.tasks.load.ledger import FileLoad, LedgerEntry

# Files that are copied together get times in any order.
_SAME_MOMENT = 2.0


class FileAge(NamedTuple):
    file: str
    location: str
    modified: float
    is_loaded: bool = False

    @classmethod
    def arriving(cls, arrival: Arrival) -> "FileAge":
        return cls(arrival.entry.file, arrival.entry.location, arrival.source.file.modified)

    @classmethod
    def loaded(cls, entry: LedgerEntry, load: FileLoad) -> "FileAge":
        """A bucket dates a file when it arrives, so one that is loaded came first. Touching it later does not count."""
        return cls(entry.file, entry.location, min(modified_in(entry.version) or 0, load.loaded_at.timestamp()), True)

    @property
    def name(self) -> str:
        return _name(self.file, self.location)


def _name(file: str, location: str) -> str:
    """Without the number, or the mail, that tells apart the files of one name."""
    if mail := mail_path(location):
        return mail.name
    return re.sub(r" \(\d+\)$", "", file) if file.endswith(")") else file


def _namesake_mails(one: FileAge, other: FileAge) -> tuple[MailPath, MailPath] | None:
    if one.location != other.location and (mail := mail_path(one.location)):
        other_mail = mail_path(other.location)
        return (mail, other_mail) if other_mail and other_mail.name == mail.name else None
    return None


class FileOrder:
    """Each method gives 1 if an arriving file is newer than another, -1 if it is older, and 0 if that is in doubt."""

    def __init__(self, order_by: str | None, known: Sequence[LedgerEntry], arrivals: Sequence[Arrival]) -> None:
        self._order_by = order_by
        self._entries = [*known, *(arrival.entry for arrival in arrivals)]

    @cached_property
    def _names(self) -> FeedNames:
        return FeedNames({_name(entry.file, entry.location) for entry in self._entries})

    def sorted(self, arrivals: Sequence[Arrival]) -> list[Arrival]:
        """The oldest first, and by name where that is in doubt."""

        def compare(one: Arrival, other: Arrival) -> int:
            ages = FileAge.arriving(one), FileAge.arriving(other)
            return self.compare(*ages) or self.by_name(*ages)

        return sorted(arrivals, key=cmp_to_key(compare))

    def compare(self, one: FileAge, other: FileAge) -> int:
        # An older mail may be put into the folder later.
        if mails := _namesake_mails(one, other):
            if self._order_by not in ("name", "modified"):
                return mail_order(mails[0], one.modified, mails[1], other.modified)
            return self.by_name(one, other) if self._order_by == "name" else self.by_time(one, other)
        if other.is_loaded and (one.location == other.location or one.name == other.name):
            return 1
        if self._order_by == "name":
            return self.by_name(one, other)
        return self.by_time(one, other) if self._order_by == "modified" else self._by_evidence(one, other)

    def first_rival(self, ages: Sequence[FileAge], loaded: Sequence[FileAge]) -> tuple[FileAge, FileAge] | None:
        """The first arriving file that may be older than a loaded one, and that one."""

        def rival_of(age: FileAge) -> FileAge | None:
            return next((each for each in loaded if self.compare(age, each) <= 0), None)

        # A name that wins even with the earliest time speaks for the later names of its form, which spares their pairs.
        earliest = min((age.modified for age in ages), default=0)
        winners: dict[tuple[str, ...], str] = {}
        for age in ages:
            form = self._names.form(age.name)
            if form in winners and self._names.compare(age.name, winners[form]).votes == {1}:
                continue
            if not rival_of(age._replace(modified=earliest)):
                winners[form] = age.name
            elif rival := rival_of(age):
                return age, rival
        return None

    def by_name(self, one: FileAge, other: FileAge) -> int:
        if mails := _namesake_mails(one, other):
            return sign(mails[0].sent, mails[1].sent) or sign(one.modified, other.modified)
        votes, _ = self._names.compare(one.name, other.name)
        return min(votes) if len(votes) == 1 else sign(natural_key(one.name), natural_key(other.name))

    def by_time(self, one: FileAge, other: FileAge) -> int:
        return sign(one.modified, other.modified) or self.by_name(one, other)

    def names_tell(self, one: FileAge, other: FileAge) -> bool:
        return len(self._names.compare(one.name, other.name).votes) == 1

    def _by_evidence(self, one: FileAge, other: FileAge) -> int:
        votes, is_dated = self._names.compare(one.name, other.name)
        if is_dated:  # A file that comes late has a late time too, so times say nothing here.
            return sum(votes)
        gap = one.modified - other.modified
        by_time = sign(gap, 0) if abs(gap) > _SAME_MOMENT else int(other.is_loaded)
        if len(votes) == 1:
            return sum(votes) if by_time in (0, *votes) else 0
        if other.is_loaded:
            return max(by_time, 0)
        if votes:
            return by_time
        return sign(gap, 0) if sign(gap, 0) == self.by_name(one, other) else 0
