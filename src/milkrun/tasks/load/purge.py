"""Deletes loaded files from their stage, with their markers."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial

from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.parallel import in_parallel
from milkrun.core.text import some
from milkrun.stages.base import Stage, StageFile
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.discover import Source
from milkrun.tasks.load.ledger import LEDGER, LedgerEntry
from milkrun.tasks.load.markers import Markers
from milkrun.tasks.load.readiness import writers


def purge(context: TaskContext, loaded: Sequence[tuple[Source, LedgerEntry]]) -> tuple[list[LedgerEntry], list[str]]:
    """Returns the entries of the files that are gone, and a warning for each that is not."""
    sources = [source for source, _ in loaded]
    held = writers(context, sources)
    is_decrypted = bool(context.task.load and context.task.load.decrypt)
    with_rejects = {source.location for source, entry in loaded if is_decrypted and entry.rejected_count}
    own = {(each.path, each.version) for source in sources for each in (source.file, *source.markers)}
    in_tables = cache(partial(_loaded_in_full, context))
    # A mail goes as a whole. These are the paths that have gone with an earlier file.
    taken_along: set[str] = set()

    def may_go(stage: Stage, file: StageFile) -> bool:
        if (file.path, file.version) in own:
            return stage.location(file.path) not in with_rejects
        return (stage.location(file.path), file.version) in in_tables()

    def delete(source: Source) -> str:
        context.stop.check()
        if source.location in with_rejects:
            return f"{source.name} was not purged, since its rejected rows are kept nowhere else; delete it yourself"
        if source.location in held:
            return f"{source.name} was not purged, since {held[source.location]} has it open for writing"
        if source.file.path in taken_along:
            return ""
        try:
            if not source.is_unchanged():
                return f"{source.name} was not purged, since it has changed after it was read"
            others = source.stage.deleted_with(source.file.path)
            if names := [each.path.rpartition("/")[2] for each in others if not may_go(source.stage, each)]:
                return f"{source.name} was not purged, since its mail also holds {some(names, 3)}, not loaded in full"
            source.stage.delete(source.file.path)
            taken_along.update(each.path for each in others)
        except MilkrunError as error:
            return f"{source.name} was not purged: {error}"
        return ""

    problems = list(in_parallel(delete, sources, sources[0].stage.parallel_transfers)) if sources else []
    gone = [each for each, problem in zip(loaded, problems, strict=True) if not problem]
    problems += _delete_markers(context, [source for source, _ in gone])
    return [entry._replace(purge="done") for _, entry in gone], list(filter(None, problems))


def _loaded_in_full(context: TaskContext) -> set[tuple[str, str]]:
    """The location and version of each file that a table of this warehouse has taken with no row rejected."""
    with context.warehouse(only_reads=True) as warehouse:
        location, version, rejected = map(warehouse.dialect.name, ("location", "version", "rejected_count"))
        ledger = warehouse.dialect.table(warehouse.own(LEDGER))
        query = f"SELECT {location}, {version} FROM {ledger} GROUP BY 1, 2 HAVING MAX({rejected}) = 0"
        return {(row[0], row[1]) for row in warehouse.fetch(query).rows}


def _delete_markers(context: TaskContext, purged: list[Source]) -> list[str]:
    """After their files, so that an interruption leaves no file without its marker."""
    by_stage: dict[Stage, list[str]] = defaultdict(list)
    for source in purged:
        if not source.stage.makes_up_folders:  # There a marker has gone with its file.
            by_stage[source.stage].append(source.file.path)
    problems = []
    for stage, paths in by_stage.items():
        try:
            list(in_parallel(stage.delete, Markers(context.task).left_behind(stage, paths), stage.parallel_transfers))
        except Stopped:
            raise
        except MilkrunError as error:
            problems.append(f"a marker was not purged: {error}")
    return problems
