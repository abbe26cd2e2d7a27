"""Deletes loaded files from their stage, with their markers."""

from collections import defaultdict
from collections.abc import Sequence

from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.parallel import in_parallel
from milkrun.stages.base import Stage
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.discover import Source
from milkrun.tasks.load.ledger import LedgerEntry
from milkrun.tasks.load.markers import Markers
from milkrun.tasks.load.readiness import writers


def purge(context: TaskContext, loaded: Sequence[tuple[Source, LedgerEntry]]) -> tuple[list[LedgerEntry], list[str]]:
    """Returns the entries of the files that are gone, and a warning for each that is not."""
    sources = [source for source, _ in loaded]
    held = writers(context, sources)
    is_decrypted = bool(context.task.load and context.task.load.decrypt)
    with_rejects = {source.location for source, entry in loaded if is_decrypted and entry.rejected_count}

    def delete(source: Source) -> str:
        context.stop.check()
        if source.location in with_rejects:
            return f"{source.name} was not purged, since its rejected rows are kept nowhere else; delete it yourself"
        if source.location in held:
            return f"{source.name} was not purged, since {held[source.location]} has it open for writing"
        try:
            if not source.is_unchanged():
                return f"{source.name} was not purged, since it has changed after it was read"
            source.stage.delete(source.file.path)
        except MilkrunError as error:
            return f"{source.name} was not purged: {error}"
        return ""

    problems = list(in_parallel(delete, sources, sources[0].stage.parallel_transfers)) if sources else []
    gone = [each for each, problem in zip(loaded, problems, strict=True) if not problem]
    problems += _delete_markers(context, [source for source, _ in gone])
    return [entry._replace(purge="done") for _, entry in gone], list(filter(None, problems))


def _delete_markers(context: TaskContext, purged: list[Source]) -> list[str]:
    """After their files, so that an interruption leaves no file without its marker."""
    by_stage: dict[Stage, list[str]] = defaultdict(list)
    for source in purged:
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
