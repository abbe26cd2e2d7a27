"""Works out the footprint of each task of a run. It runs no task, and asks a warehouse only for its views."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from milkrun.config.bind import Use
from milkrun.config.model.pipeline import Task
from milkrun.config.pipelines import Pipeline
from milkrun.config.places import place_of
from milkrun.config.sql_files import sql_text
from milkrun.config.templates.render import render_sql, render_text
from milkrun.config.templates.scope import Names, Scope, is_template, scope_of
from milkrun.core.errors import MilkrunError
from milkrun.core.run import Run
from milkrun.core.sql_effects import Effects
from milkrun.core.sqltext import DialectName, as_query, split_statements, tokens
from milkrun.core.stop import Stop
from milkrun.core.table_ids import any_table_of, common_tables, is_named, warehouse_of
from milkrun.resources import Resources
from milkrun.state.writes import ANY_TABLE, TableWrite, WriteKind
from milkrun.tasks.footprint import (
    Footprint,
    Staging,
    TableIds,
    digest_of,
    is_repeatable,
    load_write,
    origins,
    script_writes,
    table_ids_in,
    views_among,
)
from milkrun.tasks.registry import task_kind
from milkrun.warehouses.types import TableName

_SQL_ROLES = ("script", "query", "condition", "expression")
_TABLE_ROLES = ("table read", "table written", "column read")
# What a task does to a table that one of its keys names, such as "into".
_KEY_WRITES: dict[str, WriteKind] = {"profile": "add", "check": "replace"}
_MOST_ROWS_TRIED = 200
# Stands for each value of a for_each row that is not known before the task runs.
_UNKNOWN = "milkrun_unknown_value"


class _UnknownRow(Names):
    def __getitem__(self, name: str) -> Any:
        return _UNKNOWN


def footprints_of(resources: Resources, pipeline: Pipeline, run: Run, stop: Stop) -> dict[str, Footprint]:
    uses: dict[object, list[Use]] = defaultdict(list)
    for use in pipeline.uses:
        if use.path[0] == "tasks":
            uses[use.path[1]].append(use)
    surveys = {name: _Survey(resources, pipeline, run, name, uses[name]) for name in pipeline.tasks}
    views = {view: tables for survey in surveys.values() for view, tables in survey.views.items()}
    footprints = {name: survey.footprint for name, survey in surveys.items()}
    built = {table for each in footprints.values() for table in each.writes} - set(views)
    unknown = {table for each in footprints.values() for table in each.reads if is_named(table)} - built - set(views)
    for name in set(map(warehouse_of, unknown)):
        tables = {table for table in unknown if warehouse_of(table) == name}
        views = _stored_views(resources, run, stop, name, tables) | views
    for footprint in footprints.values():
        footprint.reads, footprint.consults = origins(footprint.reads, views), origins(footprint.consults, views)
        footprint.reads_whole = origins(footprint.reads_whole, views)
    for name in pipeline.tasks_of_kind("load"):
        footprints[name].staging = dict(_staging_tables(pipeline, footprints, name))
    resources.analyzer.save()
    return footprints


def _staging_tables(pipeline: Pipeline, footprints: dict[str, Footprint], load: str) -> Iterator[tuple[str, Staging]]:
    loads = {name for name, task in pipeline.tasks.items() if task.load and not task.load.query}
    others = {name: each for name, each in footprints.items() if name not in loads and name != load}
    after, reports = pipeline.graph.descendants(load), pipeline.tasks_of_kind("report")
    for table in footprints[load].writes:
        writers = {name: each for name, each in others.items() if not pipeline.tasks[name].load}
        kinds = {name: each.writes[table] for name, each in writers.items() if table in each.writes}
        if cleaned_by := {name for name, how in kinds.items() if how not in ("add", "update")}:
            readers = {
                name: others[name] for name in after & others.keys() if common_tables({table}, others[name].reads)
            }
            is_row_by_row = all(each.is_fixed and each.works_row_by_row({table}) for each in readers.values())
            yield (
                table,
                Staging(
                    cleaned_by,
                    cleared_by={name for name in cleaned_by if _clears(kinds[name], others[name])},
                    emptied_by={name for name in cleaned_by if kinds[name] == "empty"},
                    is_source_of_a_whole=any(
                        name in reports or each.writes_anything_in or "replace" in each.writes.values()
                        for name, each in readers.items()
                    ),
                    is_queue=is_row_by_row and not after & reports,
                ),
            )


def _clears(how: WriteKind, footprint: Footprint) -> bool:
    """`where day = {{ run.date }}` removes a run's rows, but `where amount = 0` only cleans them."""
    return how not in ("delete", "trim") and not (how == "slice" and footprint.is_fixed)


class _Survey:
    """Goes through the keys of one task that hold SQL or name a table."""

    def __init__(self, resources: Resources, pipeline: Pipeline, run: Run, name: str, uses: list[Use]) -> None:
        self._resources = resources
        self._pipeline = pipeline
        self._task = task = pipeline.tasks[name]
        self._own_warehouse = task.warehouse or "default"
        self._named_warehouses = [use for use in uses if use.role == "warehouse"]
        kind = task_kind(task.kind)
        self.footprint = footprint = Footprint(repeatable=kind.repeatable or task.sql is not None)
        self.views: dict[str, set[str]] = {}
        self._texts: list[str] = []
        for scope in _scopes(run, name, task):
            for use in uses:
                if use.role in _SQL_ROLES or use.role in _TABLE_ROLES:
                    self._add(use, scope)
            if task.load and task.load.reads_files:
                self._texts.append(self._rendered_or_raw(task.load.pattern or task.load.regex or "", scope))
        if task.load and (task.load.python or task.load.mode == "period"):
            self._texts.append(ascii((task.load.python, run.date, run.period, run.overrides)))
            footprint.is_fixed = False
        if not kind.transparent:
            self._texts.append(ascii((run.date, run.period, run.overrides)))
            self._may_touch_anything(self._own_warehouse, writing=True)
            footprint.takes_turns = bool(task.warehouse or task.reads is not None or task.writes is not None)
            if task.writes is None:
                footprint.declared.append(TableWrite(ANY_TABLE, "unknown"))
        footprint.digest = digest_of(self._texts)
        footprint.declared = [TableWrite(each.table_id, each.how, footprint.digest) for each in set(footprint.declared)]
        if task.repeatable is not None:
            footprint.repeatable = task.repeatable

    def _add(self, use: Use, scope: Scope) -> None:
        warehouse, dialect, _, _ = place_of(
            use, self._named_warehouses, self._pipeline.spec, self._resources.environment
        )
        try:
            is_sql = use.role in _SQL_ROLES
            reads = self._add_sql(use, scope, warehouse, dialect) if is_sql else self._add_table(use, scope, warehouse)
        except MilkrunError:  # If it is a fault, and not just a row that is still unknown, the task will tell.
            self._may_touch_anything(warehouse, writing=use.role in ("script", "table written"))
        else:
            self.footprint.reads |= reads
            if use.path[2] in ("when", "for_each"):
                self.footprint.consults |= reads

    def _add_table(self, use: Use, scope: Scope, warehouse: str) -> set[str]:
        name, footprint, load = render_text(use.text, scope), self.footprint, self._task.load
        if _UNKNOWN in name or name.endswith("*"):
            raise MilkrunError("the table is not known yet")
        parts = TableName.read(name).parts
        table = table_ids_in(self._resources.environment, warehouse)(
            parts[:-1] or parts if use.role == "column read" else parts
        )
        if use.role != "table written":
            return {table}
        if load and use.path[2] == "load":
            footprint.writes[table] = load_write(load)
        else:
            footprint.writes[table] = _KEY_WRITES.get(str(use.path[2]), "unknown")
            footprint.declared.append(TableWrite(table, footprint.writes[table]))
        return set()

    def _add_sql(self, use: Use, scope: Scope, warehouse: str, dialect: DialectName) -> set[str]:
        environment, footprint = self._resources.environment, self.footprint
        ids = table_ids_in(environment, warehouse)
        source = sql_text(environment.root, use.text)
        footprint.is_fixed &= not is_template(source)
        sql = render_sql(source, {**scope, "column": "c"}, dialect)  # type: ignore[dict-item]
        if isinstance(scope.get("row"), _UnknownRow) and use.path[2] != "for_each":
            in_code = any(_UNKNOWN in each.text for each in tokens(sql, dialect) if each.kind in ("code", "name"))
            if in_code or "{%" in source:
                raise MilkrunError("each row may give other SQL")
        if use.role == "expression":
            sql = f"SELECT ({sql}\n)"
        statements = split_statements(as_query(sql, dialect) if use.role == "condition" else sql, dialect)
        script = [self._resources.analyzer.effects(statement, dialect) for statement in statements]
        if any(effects.unknown for effects in script):
            self._may_touch_anything(warehouse, writing=use.role == "script")
        if use.role == "script":
            self._texts += statements
            footprint.repeatable &= is_repeatable(script)
            writes = script_writes(statements, script, ids, "")
            footprint.writes |= {each.table_id: each.how for each in writes if each.table_id != ANY_TABLE}
            footprint.sources |= {each.table_id: set(each.sources) for each in writes}
            built_from = {ids(name): set(map(ids, each.reads)) for each in script for name in each.temporary}
            whole = [name for each in script for name in each.reads_whole]
            # Rows that come apart cannot be de-duplicated, unless each insert looks at what its target already has.
            is_blind = any(set(map(ids, each.appends)) - origins(map(ids, each.reads), built_from) for each in script)
            if is_blind or not any(each.appends or each.updates for each in script):
                whole += [name for each in script for name in each.deduplicates]
            footprint.reads_whole |= origins(map(ids, whole), built_from)
            self.views |= {ids(view): set(map(ids, each.reads)) for each in script for view in each.views}
        reads = {ids(name) for effects in script for name in effects.reads}
        if use.path[2:] == ("load", "query"):
            self._add_load_query(statements, script, ids)
        return reads - {ids(name) for effects in script for name in effects.temporary}

    def _add_load_query(self, statements: list[str], script: list[Effects], ids: TableIds) -> None:
        assert self._task.load
        self._texts += statements
        # What a snapshot lacks counts as gone, so it needs all the rows of its sources.
        is_whole = self._task.load.delete_missing
        for each in script:
            self.footprint.reads_whole.update(
                map(ids, each.reads if is_whole else (*each.reads_whole, *each.deduplicates))
            )

    def _may_touch_anything(self, warehouse: str, *, writing: bool) -> None:
        """Unless the task's `reads` and `writes` say what it does."""
        if self._task.reads is None:
            self.footprint.reads.add(any_table_of(warehouse))
        if writing:
            self.footprint.repeatable = False
            if self._task.writes is None:
                self.footprint.writes_anything_in = warehouse

    @staticmethod
    def _rendered_or_raw(template: str, scope: Scope) -> str:
        try:
            return render_text(template, scope)
        except MilkrunError:
            return template


def _scopes(run: Run, name: str, task: Task) -> Iterator[Scope]:
    if task.for_each is None:
        yield scope_of(run, name)
    elif isinstance(task.for_each, list) and len(task.for_each) <= _MOST_ROWS_TRIED:
        yield from (scope_of(run, name, row) for row in task.for_each)
    else:
        yield {**scope_of(run, name), "row": _UnknownRow("row", {})}


def _stored_views(resources: Resources, run: Run, stop: Stop, name: str, tables: set[str]) -> dict[str, set[str]]:
    # A warehouse that is busy or down is not waited for. The tasks do that, with their timeouts and retries.
    busy = Stop()
    try:
        with (
            stop.interrupting(lambda: busy.request(stop.reason)),
            resources.warehouse(name).connect(
                run.zone, busy, lambda _: busy.request("busy"), run.pipeline, only_reads=True
            ) as warehouse,
        ):
            return views_among(tables, warehouse, table_ids_in(resources.environment, name), resources.analyzer)
    except MilkrunError:
        return {table: {any_table_of(name)} for table in tables}
