"""What a task reads and writes, and whether it is safe to repeat: from its keys and its parsed SQL."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from msgspec import Struct, field

from milkrun.config.environment import Environment
from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.core.sql_analyzer import Analyzer
from milkrun.core.sql_effects import Effects, Name
from milkrun.core.table_ids import any_table_of, is_named, name_parts_of, table_id
from milkrun.core.variables import expand
from milkrun.state.writes import ANY_TABLE, TableWrite, WriteKind
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import TableName

TableIds = Callable[[Sequence[str]], str]


class Staging(Struct):
    """A table that a load fills, and from which another task of the pipeline removes rows."""

    # The tasks that remove any rows from it.
    cleaned_by: set[str]
    # Those among them that remove a run's rows as a whole.
    cleared_by: set[str]
    # Those among them that remove all its rows.
    emptied_by: set[str]
    # Something is built from all that it holds, such as a table that is replaced.
    is_source_of_a_whole: bool
    # Two runs' rows may go through it together: what reads it works row by row, alike for each date, for no report.
    is_queue: bool


class Footprint(Struct):
    # With all that is behind the views among them. `warehouse:*` stands for tables that milkrun cannot name.
    reads: set[str] = field(default_factory=set)
    writes: dict[str, WriteKind] = field(default_factory=dict)
    # The warehouse, if the task may also write tables there that milkrun cannot name.
    writes_anything_in: str | None = None
    # It can be run again, unasked, after it was cut off.
    repeatable: bool = True
    # False for a command that names no warehouse and no table: it would keep every other run waiting.
    takes_turns: bool = True
    # Equal in two runs for which it would build the same rows from the same sources.
    digest: str = ""
    # The writes that the runner records. A sql or load task records its own, which it knows better.
    declared: list[TableWrite] = field(default_factory=list)
    # None of its SQL has a placeholder, so it treats the rows of every date alike.
    is_fixed: bool = True
    # Of a load: those of its tables that are staging tables.
    staging: dict[str, Staging] = field(default_factory=dict)
    # Among `reads`, those that it sums up, or in which it looks for what is missing.
    reads_whole: set[str] = field(default_factory=set)
    # For each table that it writes, those that the rows come from.
    sources: dict[str, set[str]] = field(default_factory=dict)
    # The tables that its `when` and `for_each` look at.
    consults: set[str] = field(default_factory=set)

    def works_row_by_row(self, tables: set[str], *, may_replace: bool = False) -> bool:
        """Given only some rows of these tables, it would do less, but would take nothing away from what it fills."""
        harmless = {"add", "update", "trim", "empty", *(["replace"] if may_replace else [])}
        kinds = {how for table, how in self.writes.items() if table not in tables}
        return not (self.writes_anything_in or tables & self.reads_whole) and kinds <= harmless

    @property
    def all_writes(self) -> set[str]:
        return {*self.writes, *([any_table_of(self.writes_anything_in)] if self.writes_anything_in else [])}


def table_ids_in(environment: Environment, warehouse: str) -> TableIds:
    settings = environment.warehouses.get(warehouse)
    schema = "main" if settings is None or settings.is_local_file else "public"
    with suppress(MilkrunError):  # Connecting will name the missing variable.
        schema = expand(getattr(settings, "schema", None) or getattr(settings, "dataset", None) or schema)
    return lambda name: table_id(warehouse, name, schema)


def load_write(load: Load) -> WriteKind:
    return "replace" if load.mode == "replace" else "slice" if load.mode == "period" else "add"


def digest_of(texts: Iterable[str]) -> str:
    return hashlib.sha256(ascii(list(texts)).encode()).hexdigest()[:24]


def script_writes(statements: Sequence[str], script: Sequence[Effects], ids: TableIds, digest: str) -> list[TableWrite]:
    """What the statements together do to each table. Temporary tables are left out."""
    kinds: dict[str, WriteKind] = {}
    sources: dict[str, set[str]] = {}
    slices: dict[str, list[str]] = {}
    for statement, effects in zip(statements, script, strict=True):
        read = origins(map(ids, effects.reads), sources)
        for name, kind in _changes(effects):
            table = ids(name)
            sources.setdefault(table, set()).update(read)
            # A table that is rebuilt from its own rows keeps them.
            kinds[table] = "delete" if kind == "replace" and table in read else _then(kinds.get(table), kind)
            if kind == "add" and kinds[table] == "replace" and table in read:
                kinds[table] = "delete"
            if kind == "slice":
                slices.setdefault(table, []).append(statement)
    temporary = {ids(name) for effects in script for name in effects.temporary}
    writes = [
        TableWrite(table, kind, digest, tuple(sorted(sources[table])), slice=digest_of(slices.get(table, ())))
        for table, kind in kinds.items()
        if table not in temporary
    ]
    return [*writes, TableWrite(ANY_TABLE, "unknown", digest)] if any(each.unknown for each in script) else writes


def origins(tables: Iterable[str], sources: dict[str, set[str]]) -> set[str]:
    """The tables, those that they were built from, and so on."""
    found, frontier = set(), list(tables)
    while frontier:
        if (table := frontier.pop()) not in found:
            found.add(table)
            frontier += sources.get(table, ())
    return found


def views_among(tables: set[str], warehouse: Warehouse, ids: TableIds, analyzer: Analyzer) -> dict[str, set[str]]:
    """For those of the tables that are views, and for the views behind them: what each selects from."""
    views: dict[str, set[str]] = {}
    asked: set[str] = set()
    while unasked := set(filter(is_named, origins(tables, views))) - asked:
        asked |= unasked
        names = {TableName(name_parts_of(table)): table for table in unasked}
        for view, sql in warehouse.view_definitions(names).items():
            effects = analyzer.effects(sql, warehouse.dialect.id)
            # A bare name in a view may mean the view's own schema. A secure view's text may be hidden.
            nearby = [(*view.parts[:-1], *read) for read in effects.reads if len(read) == 1]
            anything = [("*",)] if effects.unknown or not sql else []
            views[names[view]] = set(map(ids, [*effects.reads, *nearby, *anything]))
    return views


def is_repeatable(script: Sequence[Effects]) -> bool:
    """A second execution leaves the same rows: it adds only where it has cleared, and changes nothing that it read."""
    read, cleared = set[Name](), set[Name]()
    for effects in script:
        read.update(set(effects.reads) - cleared)
        cleared.update(effects.replaces, effects.empties, () if effects.trims else effects.deletes)
        if effects.unknown or effects.updates or read & cleared or not cleared.issuperset(effects.appends):
            return False
    return True


def _changes(effects: Effects) -> list[tuple[Sequence[str], WriteKind]]:
    by_kind: list[tuple[Iterable[Sequence[str]], WriteKind]] = [
        (effects.empties, "empty"),
        ((*effects.replaces, *effects.views), "replace"),
        (effects.deletes, "slice" if effects.bounded else "trim" if effects.trims else "delete"),
        (effects.updates, "update"),
        (effects.appends, "add"),
    ]
    return [(name, kind) for names, kind in by_kind for name in names]


def _then(before: WriteKind | None, kind: WriteKind) -> WriteKind:
    """Two writes to one table, as one."""
    if before is None or kind in ("empty", "replace"):
        return kind
    if before in ("empty", "replace"):
        return "replace"
    both = {before, kind} - {"add"}
    return "delete" if len(both) > 1 else both.pop() if both else "add"
