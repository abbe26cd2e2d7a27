"""Files whose contents were loaded under another name."""

from collections.abc import Sequence
from typing import NamedTuple

from milkrun.config.model.file_endings import COMPRESSIONS, FORMATS, ending_of
from milkrun.config.model.load import Load
from milkrun.config.model.openpgp import without_pgp_ending
from milkrun.core.errors import MilkrunError
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.arrivals import Arrival, LoadPlan
from milkrun.tasks.load.file_names import natural_key
from milkrun.tasks.load.ledger import LedgerEntry


class Duplicate(NamedTuple):
    arrival: Arrival
    # The `_file` of the one that has its contents.
    original: str


def without_duplicates(
    spec: Load, known: Sequence[LedgerEntry], arrivals: Sequence[Arrival]
) -> tuple[list[Arrival], list[Duplicate]]:
    """The files to read, and those to skip. Whether two new ones have rows is not known yet: see `refuse_twins`."""
    if spec.has_key or spec.duplicates == "load":
        return list(arrivals), []
    with_rows = {entry.file: entry for entry in known if entry.row_count and spec.mode == "append"}
    arriving = {arrival.entry.file for arrival in arrivals}
    staying = {entry.contents: file for file, entry in reversed(with_rows.items()) if file not in arriving}

    def is_reloaded(arrival: Arrival) -> bool:
        return arrival.entry.file in with_rows and with_rows[arrival.entry.file].contents == arrival.entry.contents

    first: dict[tuple[str, str], str] = {}
    copies = []
    for arrival in sorted(arrivals, key=lambda each: (not is_reloaded(each), natural_key(each.entry.file))):
        file, contents = arrival.entry.file, arrival.entry.contents
        if contents in staying and not is_reloaded(arrival):
            if spec.duplicates != "skip":
                raise _refusal(f"{file} has the same contents as {staying[contents]}, which was loaded earlier")
            copies.append(Duplicate(arrival, staying[contents]))
        elif first.setdefault(contents, file) != file and spec.duplicates == "skip":
            copies.append(Duplicate(arrival, first[contents]))
    skipped = {copy.arrival.entry.file for copy in copies}
    return [arrival for arrival in arrivals if arrival.entry.file not in skipped], copies


def refuse_stale_copies(spec: Load, known: Sequence[LedgerEntry], plan: LoadPlan) -> None:
    """Once its original is corrected, a skipped copy is either out of date or the only holder of its rows."""
    if spec.mode != "append" or spec.duplicates == "load":
        return
    corrected = {each.entry.file: each.entry.contents for each in plan.arrivals if each.loaded_before}
    with_rows = [entry for entry in known if entry.row_count]
    staying = {corrected.get(entry.file, entry.contents) for entry in with_rows}
    leaving = {entry.contents: entry.file for entry in with_rows if entry.contents not in staying}
    skipped = {(entry.file, entry.contents) for entry in known if not entry.row_count and entry.contents in leaving}
    for entry in (*(entry for _, entry in plan.present), *(each.entry for each in plan.arrivals)):
        if (entry.file, entry.contents) in skipped:
            raise refusal(
                f"{entry.file} was skipped as a copy of {leaving[entry.contents]}, which has changed since. "
                "If the copy is out of date, take it away",
                [Advice("to load it too with --reload", {"duplicates": "load"})],
                needs_reload=True,
            )


def refuse_twins(spec: Load, known: Sequence[LedgerEntry], read: Sequence[LedgerEntry]) -> None:
    """What shows only once the rows of a load's files are counted."""
    if spec.has_key or spec.duplicates == "load":
        return
    first: dict[tuple[str, str], str] = {}
    for entry in read:
        if entry.row_count and first.setdefault(entry.contents, entry.file) != entry.file:
            original, copy = sorted((first[entry.contents], entry.file), key=natural_key)
            raise _refusal(f"{copy} has the same contents as {original}")
    # Other bytes, as when sales.csv is archived as sales.csv.gz, or also sent as sales.xlsx.
    fresh = {entry.file for entry in read}
    staying = [entry for entry in known if entry.file not in fresh and spec.mode == "append"]
    forms = {(_stem(entry.file), entry.row_count): entry.file for entry in staying}
    for entry in read:
        other = forms.setdefault((_stem(entry.file), entry.row_count), entry.file)
        if entry.row_count and other != entry.file:
            raise refusal(
                f"{entry.file} may be {other} in another form: it has that name and as many rows, which would count "
                'twice. If it is, take it away, or let "pattern" match only one of the endings',
                [Advice("if it has other rows", {"duplicates": "load"})],
            )


def _stem(file: str) -> str:
    """Without the endings of a format, a compression and OpenPGP."""
    file = without_pgp_ending(file)
    for endings in (COMPRESSIONS, (*FORMATS, ".txt")):
        if ending_of(file) in endings:
            file = file.rpartition(".")[0]
    return file


def _refusal(problem: str) -> MilkrunError:
    return refusal(
        f"{problem}, so its rows would count twice",
        [
            Advice("if it is a copy", {"duplicates": "skip"}),
            Advice("if files may rightly be alike, as daily snapshots are", {"duplicates": "load"}),
        ],
    )
