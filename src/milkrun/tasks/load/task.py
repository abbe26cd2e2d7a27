"""The load task: locks the table, loads the files that are new, and purges them if asked."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from milkrun.config.model.load import Load
from milkrun.config.templates.scope import is_template
from milkrun.core.errors import MilkrunError
from milkrun.core.text import count, some
from milkrun.core.units import Duration
from milkrun.tasks.context import TaskContext, TaskResult
from milkrun.tasks.load.arrivals import Arrival, LoadPlan, NativeLoadPlan
from milkrun.tasks.load.audit import Audit
from milkrun.tasks.load.discover import FileSelection, Source, local_sources
from milkrun.tasks.load.duplicates import Duplicate, refuse_stale_copies, without_duplicates
from milkrun.tasks.load.file_order import FileOrder
from milkrun.tasks.load.ledger import Ledger, LedgerEntry, skipped_copies
from milkrun.tasks.load.modes import VERBS
from milkrun.tasks.load.purge import purge
from milkrun.tasks.load.readiness import lacking, settled
from milkrun.tasks.load.snapshots import FileSnapshot, snapshots_of
from milkrun.tasks.load.staging import StagingTable
from milkrun.tasks.load.target import Target, read_target
from milkrun.tasks.load.turns import claim_table, id_of, turn_at, write_of
from milkrun.warehouses.types import TableName

if TYPE_CHECKING:
    from milkrun.tasks.load.write import Transferred

MOST_LISTED = 20


def run_load(context: TaskContext) -> TaskResult:
    spec = _rendered(context)
    if not spec.reads_files:
        from milkrun.tasks.load.sources.task import load_from_source

        return load_from_source(context, spec)
    selection = FileSelection(context, spec)
    with table_to_itself(context, spec) as (target, entries):
        is_optional, is_loaded = spec.if_missing != "fail", _loaded_as_it_stands(entries)
        awaits_markers = bool(context.task.timeout) and not is_optional
        sources = settled(context, spec.settle, selection.sources, is_loaded, awaits_markers=awaits_markers)
        if (unmarked := [source for source in sources if source.lacks]) and not is_optional:
            raise _not_ready(unmarked, ', or give the task a "timeout" for which it waits')
        left = [f"not loaded yet: {lacking(unmarked)}"] if unmarked else []
        # A part of the files must not make up the whole table.
        if unmarked and (spec.removes_others or all(each.lacks or is_loaded(each) for each in sources)):
            headline, skips = f"no new file is ready for {target.name}", spec.if_missing == "skip"
            result = TaskResult(headline, _details(target, [], 0), left, tell_owner=True, skipped=skips)
            return _audited(context, spec, target, result)
        published_by_others = set() if spec.takes_every_match else _prepare_staging(context, target)
        # A process that died between deleting a file and noting it has left its purge as due.
        listed = {source.location for source in sources}
        due = [entry for entry in entries if entry.purge == "due" and entry.location not in listed]
        _note(context, target, [entry._replace(purge="done") for entry in due if selection.among([entry.location])])
        if sources:
            claim_table(context, spec, target)
            ready = [source for source in sources if not source.lacks]
            result = _load(context, spec, target, entries, ready, published_by_others)
            result.warnings[:0] = left
            result.tell_owner |= bool(left)
            return result
    gone = selection.among({entry.location for entry in entries})
    if not gone or context.options.reload:
        return _audited(context, spec, target, selection.missing())
    headline = f"nothing new for {target.name}: {some(gone, 3)} loaded earlier, and no longer in the stage"
    return _audited(context, spec, target, TaskResult(headline, _details(target, [], len(gone))))


def _audited(context: TaskContext, spec: Load, target: Target, result: TaskResult) -> TaskResult:
    """For a load that has changed nothing."""
    audit = Audit(context, spec, target)
    if not result.skipped:
        audit.judge_unchanged()
    return audit.added_to(result)


def _rendered(context: TaskContext) -> Load:
    """Under for_each, each table may have a key and a cursor of its own. One value may list a key's columns."""
    spec = context.task.load
    assert spec
    lists = (context.render(each).split(",") if is_template(each) else [each] for each in spec.key)
    key = [name.strip() for names in lists for name in names if name.strip()]
    cursor, period_column = (each and context.render(each) for each in (spec.cursor, spec.period_column))
    if spec.has_key and not key:
        raise MilkrunError(f'"key" is empty once it is filled in, and a {spec.mode} needs one')
    return replace(spec, key=key, cursor=cursor or None, period_column=period_column)


def _loaded_as_it_stands(entries: list[LedgerEntry]) -> Callable[[Source], bool]:
    """By its name too, since its stage may have moved."""
    known = {(place, each.version) for each in entries if each.purge != "done" for place in (each.location, each.file)}
    return lambda source: not known.isdisjoint((place, source.file.version) for place in (source.location, source.name))


def _not_ready(unmarked: list[Source], more: str = "") -> MilkrunError:
    message = f"{lacking(unmarked)}. Nothing was loaded; run again once the sender has finished{more}"
    return MilkrunError(message, retryable=True)


def _prepare_staging(context: TaskContext, target: Target) -> set[str]:
    """Returns the files that --reload leaves alone."""
    table_id = id_of(context, target)
    if not ((staging := context.footprint.staging.get(table_id)) and staging.emptied_by):
        return set()
    with context.warehouse() as warehouse:
        table = StagingTable(context, warehouse, table_id)
        taken = table.settle_leftovers()
    if taken:
        context.note(f"{table.name} still holds {some(taken)} from an unfinished run; this run publishes them")
    return table.not_reloaded() - set(taken)


def _are_new(context: TaskContext, target: Target, entries: list[LedgerEntry], arrivals: Sequence[Arrival]) -> bool:
    """A corrected file is not, nor one that is loaded again because its table was dropped."""
    if not target.existing and context.footprint.staging:
        with context.warehouse(only_reads=True) as warehouse:
            entries = Ledger(warehouse, target.name).entries()
    copies = skipped_copies(entries)
    in_place = {entry.location for entry in entries if entry.purge != "done" and entry.file not in copies}
    return not any(each.loaded_before or each.entry.location in in_place for each in arrivals)


def load_local_files(context: TaskContext, paths: list[Path]) -> TaskResult:
    spec = context.task.load
    assert spec
    sources = settled(context, Duration(0), lambda: local_sources(context, paths))
    with table_to_itself(context, spec) as (target, entries):
        is_loaded = _loaded_as_it_stands(entries)
        if unmarked := [source for source in sources if source.lacks and not is_loaded(source)]:
            raise _not_ready(unmarked)
        return _load(context, spec, target, entries, sources)


@contextmanager
def table_to_itself(context: TaskContext, spec: Load) -> Iterator[tuple[Target, list[LedgerEntry]]]:
    with turn_at(context, spec) as name:
        yield _as_it_stands(context, spec, name)


def _as_it_stands(context: TaskContext, spec: Load, name: TableName) -> tuple[Target, list[LedgerEntry]]:
    with context.warehouse(only_reads=True) as warehouse:
        target = read_target(warehouse, name, spec)
        ledger = Ledger(warehouse, name)
        ledger.refuse_table_of_a_task_graph()
        return target, ledger.entries() if target.existing else []


def _load(
    context: TaskContext,
    spec: Load,
    target: Target,
    entries: list[LedgerEntry],
    sources: list[Source],
    not_reloaded: Collection[str] = (),
) -> TaskResult:
    plan = (NativeLoadPlan if spec.native else LoadPlan)(context, spec, entries, not_reloaded)
    with context.scratch() as scratch:
        plan.make(sources, scratch)
        refuse_stale_copies(spec, entries, plan)
        plan.arrivals, copies = without_duplicates(spec, entries, plan.arrivals)
        if spec.mode == "merge" and not spec.takes_snapshots:
            plan.arrivals = FileOrder(spec.order_by, entries, plan.arrivals).sorted(plan.arrivals)
        loaded: list[LedgerEntry] = []
        _note(context, target, list({entry for _, entry in plan.present} - set(entries)))
        steps = [FileSnapshot(None, plan.arrivals)] if plan.arrivals else []
        if spec.takes_snapshots and plan.arrivals:
            steps = snapshots_of(context, spec, entries, plan, scratch)
        again = {arrival.entry.file for step in steps for arrival in step.arrivals}
        # Before the load, since a replace forgets these files' entries.
        kept = _purged(context, spec, target, [each for each in plan.present if each[1].file not in again])
        audit, outcomes, known = Audit(context, spec, target), [], entries
        # Each snapshot commits by itself, since the next is compared with the table as it leaves it.
        for number, step in enumerate(steps):
            if number:
                target, known = _as_it_stands(context, spec, target.name)
                audit = Audit(context, spec, target)
            write = write_of(context, spec, target, new_files=_are_new(context, target, known, step.arrivals))
            with context.writing([write]), _after(steps[:number], step):
                outcomes.append(_transfer(context, spec, target, known, step, scratch / f"step-{number}", audit))
            sources_by_name = {arrival.entry.file: arrival.source for arrival in step.arrivals}
            due = [(sources_by_name[entry.file], entry) for entry in outcomes[-1].loaded if entry.purge]
            kept += _purged(context, spec, target, due)
        if steps:
            loaded = [entry for outcome in outcomes for entry in outcome.loaded]
            result = _summed_up(context, spec, target, entries, outcomes, len(plan.present))
        else:
            audit.judge_unchanged()
            headline = f"nothing new for {target.name}: {count(len(plan.present), 'file')} loaded earlier"
            result = TaskResult(headline, _details(target, [], len(plan.present)))
        kept += _skip(context, spec, target, copies, [*entries, *loaded])
        result.headline += f", {count(len(copies), 'copy', 'copies')} passed over" if copies else ""
    warnings = [*audit.added_to(result).warnings, *plan.warnings, *kept]
    more = [f"and {len(warnings) - MOST_LISTED:,} more warnings"] if len(warnings) > MOST_LISTED else []
    result.warnings = warnings[:MOST_LISTED] + more
    return result


@contextmanager
def _after(committed: Sequence[FileSnapshot], step: FileSnapshot) -> Iterator[None]:
    try:
        yield
    except MilkrunError as error:
        if committed:
            earlier, file = count(len(committed), "earlier snapshot"), step.arrivals[0].entry.file
            error.args = (f"loaded {earlier}, and stopped at {file}: {error}",)
        raise


def _skip(
    context: TaskContext, spec: Load, target: Target, copies: list[Duplicate], loaded: list[LedgerEntry]
) -> list[str]:
    """Enters copies in the ledger with no rows, so that each is mentioned once. Returns warnings."""
    originals = {(entry.file, entry.contents): entry for entry in loaded}
    # The copy of a file that `on_error` has left out is tried again with it.
    copies = [copy for copy in copies if (copy.original, copy.arrival.entry.contents) in originals]
    if not copies:
        return []
    from milkrun.tasks.load.write import TableWriter

    arrivals = [copy.arrival for copy in copies]
    entries = [arrival.entry._replace(purge="due" if spec.purge else "") for arrival in arrivals]
    with context.warehouse() as warehouse, warehouse.transaction():
        if spec.mode == "append":
            TableWriter(warehouse, spec, target).make_room(arrivals)
        Ledger(warehouse, target.name).record(entries, context.run, forget_others=False)
    earlier = skipped_copies(loaded)
    warnings = [
        f"{arrival.entry.file} was skipped: it has the same contents as {original}"
        for arrival, original in copies
        if originals[original, arrival.entry.contents].row_count and arrival.entry.file not in earlier
    ]
    pairs = [(arrival.source, entry) for arrival, entry in zip(arrivals, entries, strict=True)]
    return warnings + _purged(context, spec, target, pairs)


def _transfer(
    context: TaskContext,
    spec: Load,
    target: Target,
    known: list[LedgerEntry],
    step: FileSnapshot,
    folder: Path,
    audit: Audit,
) -> "Transferred":
    # With nothing new, Arrow need not be imported.
    if spec.native:
        from milkrun.tasks.load import native

        return native.transfer(context, spec, target, known, step.arrivals)
    from milkrun.tasks.load.write import transfer

    folder.mkdir()
    return transfer(context, spec, target, known, step.arrivals, folder, audit, step.at)


def _summed_up(
    context: TaskContext,
    spec: Load,
    target: Target,
    entries: list[LedgerEntry],
    outcomes: list["Transferred"],
    earlier: int,
) -> TaskResult:
    loaded = [entry for each in outcomes for entry in each.loaded]
    skipped = [entry for each in outcomes for entry in each.skipped]
    superseded = sum(each.superseded for each in outcomes)
    details = _details(target, loaded, earlier) | {"skipped": [entry.file for entry in skipped[:MOST_LISTED]]}
    rejected = sum(entry.rejected_count for entry in loaded)
    rows = count(sum(entry.row_count for entry in loaded), "row")
    parts = [f"{rows} from {count(len(loaded), 'file')} {VERBS[spec.mode]} {target.name}"]
    if remark := outcomes[-1].remark:
        parts.append(f"in the last: {remark}" if len(outcomes) > 1 else remark)
    if spec.mode == "append" and (again := _loaded_again(entries, loaded)):
        parts.append(f"in place of {count(sum(entry.row_count for entry in again), 'row')} loaded earlier")
    parts += [f"{count(superseded, 'row')} superseded by a later one"] if superseded else []
    parts += [f"{count(rejected, 'row')} rejected"] if rejected else []
    parts += [f"{count(len(skipped), 'file')} skipped"] if skipped else []
    # A skipped file is tried again by every load, but the owner hears of it once.
    alerts, key = context.resources.state.alerts, (context.run.pipeline, context.name, context.item)
    skipped_now, skipped_before = [entry.sha256 for entry in skipped], alerts.skipped_files(*key)
    if skipped_now != skipped_before:
        alerts.set_skipped_files(*key, skipped_now)
    is_news = bool(rejected or set(skipped_now) - set(skipped_before))
    warnings = [
        *(loss for each in outcomes for loss in each.losses),
        *(it for each in outcomes for it in each.warnings),
    ]
    return TaskResult(", ".join(parts), details, warnings, tell_owner=is_news)


def _loaded_again(earlier: list[LedgerEntry], loaded: list[LedgerEntry]) -> list[LedgerEntry]:
    files = {entry.file for entry in loaded}
    return [entry for entry in earlier if entry.file in files]


def _purged(context: TaskContext, spec: Load, target: Target, loaded: list[tuple[Source, LedgerEntry]]) -> list[str]:
    gone, warnings = purge(context, loaded if spec.purge else [])
    _note(context, target, gone)
    return warnings


def _note(context: TaskContext, target: Target, entries: list[LedgerEntry]) -> None:
    if entries:
        with context.warehouse() as warehouse, warehouse.transaction():
            Ledger(warehouse, target.name).refresh(entries)


def _details(target: Target, loaded: Sequence[LedgerEntry], earlier: int) -> dict[str, object]:
    return {
        "table": str(target.name),
        "rows": sum(entry.row_count for entry in loaded),
        "rejected": sum(entry.rejected_count for entry in loaded),
        "files": [entry.file for entry in loaded[:MOST_LISTED]],
        "file_count": len(loaded),
        "loaded_earlier": earlier,
    }
