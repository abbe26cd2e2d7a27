"""Files that tell how things stood at one time: which time that is, and which files make up one snapshot."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from milkrun.config.model.load import Load
from milkrun.config.templates.scope import is_template
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.core.schedule import midnight
from milkrun.core.text import some
from milkrun.stages.mail_paths import own_name, sent_at
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.arrivals import Arrival, LoadPlan
from milkrun.tasks.load.file_names import FeedNames, natural_key
from milkrun.tasks.load.ledger import LedgerEntry

# A list for Monday may come on Friday.
_FURTHEST_AHEAD = timedelta(days=7)


class FileSnapshot(NamedTuple):
    # None if the names hold no date. It is then of the run's time.
    at: datetime | None
    arrivals: list[Arrival]


def snapshots_of(
    context: TaskContext, spec: Load, entries: Sequence[LedgerEntry], plan: LoadPlan, scratch: Path
) -> list[FileSnapshot]:
    """The oldest first. With `delete_missing` each is whole, so files that were loaded earlier may come again."""
    names = FeedNames({own_name(entry.file) for entry in (*entries, *(arrival.entry for arrival in plan.arrivals))})
    groups: dict[datetime | None, list[Arrival]] = defaultdict(list)
    for arrival in plan.arrivals:
        groups[_time_of(arrival.entry.file, names, context, spec)].append(arrival)
    for at in filter(None, groups):
        # It would stay the current snapshot, whatever came until then.
        if at > clock.now() + _FURTHEST_AHEAD:
            raise MilkrunError(
                f"{groups[at][0].entry.file} is dated {at.date()}, more than a week ahead; correct its name, or keep "
                "it out of the stage until then"
            )
    if spec.delete_missing:
        earlier = {entry.file: _time_of(entry.file, names, context, spec, must_be_clear=False) for entry in entries}
        if not context.options.reload:
            _require_parts(groups, earlier, plan, entries)
        if parts := [(source, entry) for source, entry in plan.present if earlier.get(entry.file) in groups]:
            again = LoadPlan(replace(context, options=replace(context.options, reload=True)), spec, entries)
            again.make([source for source, _ in parts], scratch)
            for arrival in again.arrivals:
                groups[earlier.get(arrival.entry.file)].append(arrival)
    return [
        FileSnapshot(at, sorted(groups[at], key=lambda arrival: natural_key(arrival.entry.file)))
        for at in sorted(groups, key=lambda at: (at or context.run.at).timestamp())
    ]


def _require_parts(
    groups: dict[datetime | None, list[Arrival]],
    earlier: dict[str, datetime | None],
    plan: LoadPlan,
    entries: Sequence[LedgerEntry],
) -> None:
    places = {each.entry.location for each in plan.arrivals} | {entry.location for _, entry in plan.present}
    for at, arrivals in groups.items():
        parts = (each for each in entries if at and earlier[each.file] == at and each.row_count)
        if gone := [each.file for each in parts if each.location not in places]:
            raise MilkrunError(
                f"{arrivals[0].entry.file} is of the same time as {some(gone)}, which is no longer there, so the keys "
                "of that file would count as gone; put it back, or run with --reload if the new one takes its place",
                details={"needs_reload": True},
            )


def _time_of(
    file: str, names: FeedNames, context: TaskContext, spec: Load, *, must_be_clear: bool = True
) -> datetime | None:
    run, readings = context.run, names.readings(own_name(file))
    if len(readings) > 1 and is_template(spec.pattern or spec.regex or ""):
        readings = {each for each in readings if each[0] in (run.date, run.period.start, run.period.last)} or readings
    if len(readings) > 1 and must_be_clear:
        raise MilkrunError(
            f"the date in {file} may be {' or '.join(str(day) for day, _ in sorted(readings))}, and the load needs it; "
            'name the files like prices_2027-01-31.csv, or put the run\'s date in "pattern"'
        )
    if len(readings) != 1:
        return sent_at(file)
    ((day, digits),) = readings
    if not digits or (len(digits) == 4 and digits.startswith("00") and names.counts_parts):
        return midnight(day, run.zone)
    hour, minute, second = (int(digits[at : at + 2] or 0) for at in (0, 2, 4))
    return datetime.combine(day, time(hour, minute, second, int(digits[6:].ljust(6, "0"))), run.zone)
