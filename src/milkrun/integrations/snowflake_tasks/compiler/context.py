"""A task's context before there is a run: times stay open, and the warehouse is asked only for columns."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import takewhile
from typing import Any, cast

from jinja2 import nodes

from milkrun.config.sql_files import sql_text
from milkrun.config.templates.render import render_sql, render_text
from milkrun.config.templates.scope import Names
from milkrun.config.templates.sql import SQL
from milkrun.core.errors import MilkrunError
from milkrun.core.sqltext import DialectName, tokens, words
from milkrun.integrations.snowflake_tasks.compiler.schedule import Moment
from milkrun.integrations.snowflake_tasks.compiler.script import MARK, joined, mark
from milkrun.tasks.context import TaskContext
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.snowflake.dialect import SNOWFLAKE
from milkrun.warehouses.snowflake.procedures import stored_bodies
from milkrun.warehouses.types import Table, TableName

_TIME = re.compile(r"\{\{\s*(run\.(?:date|at|id)|period\.(?:start|end|last))\s*\}\}", re.IGNORECASE)
_KEEP_THEIR_TEXT = {"view", "dynamic", "function", "procedure"}


def _keeps_its_text(statement: str) -> bool:
    verb, *rest = words(statement, "snowflake") or [""]
    kind = takewhile(lambda word: word not in ("table", "("), rest)
    return verb == "copy" or (verb == "create" and not _KEEP_THEIR_TEXT.isdisjoint(kind))


class _OfflineWarehouse:
    """As much of a warehouse as it takes to spell SQL."""

    dialect = SNOWFLAKE
    is_read_only = False

    def __init__(self, describe: Callable[[str], Table]) -> None:
        self.existing_table = describe


class CompileContext(TaskContext, kw_only=True):
    moments: dict[str, Moment]
    # Those that the tasks put tables in. It grows as they are compiled.
    schemas: set[TableName]

    @property
    def catalog(self) -> Warehouse:
        return cast(Warehouse, _OfflineWarehouse(self._describe))

    @property
    def texts(self) -> dict[str, str]:
        return {name: moment.text for name, moment in self.moments.items()}

    def stage_parts(self, name: str | None) -> tuple[str, str]:
        """The stage's name, and the folder in it: empty, or ending in a slash."""
        settings = self.resources.environment.stages[str(name)]
        scheme, stage, folder = settings.parts()
        if scheme != "@" or "${" in settings.url:
            raise MilkrunError(f'Snowflake cannot reach the stage "{name}" by itself; give it a url such as @my_stage')
        return stage, folder and f"{folder}/"

    def render(self, template: str) -> str:
        if found := _TIME.search(template):
            raise MilkrunError(f"{found[0]} cannot stand in a name or a rule's value here; write it in SQL")
        return self.marked(template)

    def marked(self, template: str) -> str:
        return render_text(self._with_marks(template), self.scope)

    def connected(self, table: object) -> AbstractContextManager[Warehouse]:
        self.note(f"connecting to read the columns of {table}; compile again when they change")
        return self.warehouse()

    def procedure_bodies(self, call: str) -> list[str | None]:
        self.note("connecting to see whether a procedure fits into a transaction; compile again when it changes")
        with self.warehouse() as warehouse:
            return stored_bodies(warehouse, call)

    def _describe(self, name: str) -> Table:
        with self.connected(name) as warehouse:
            return warehouse.existing_table(name)

    def _with_marks(self, source: str) -> str:
        def as_mark(found: re.Match[str]) -> str:
            if (name := found[1].lower().replace(".", "_")) not in self.moments:
                raise MilkrunError(f'{found[0]} needs the previous run of an uneven schedule; set "period"')
            return mark(name)

        source = _TIME.sub(as_mark, source)
        tree = SQL.parse(source)
        fixed = [id(own.node) for own in tree.find_all(nodes.Getattr) if own.attr in ("pipeline", "env")]
        for name in tree.find_all(nodes.Name):
            if name.name in ("run", "period") and id(name) not in fixed:
                raise MilkrunError(
                    f"`{source.splitlines()[name.lineno - 1].strip()}` computes with the run's time, which Snowflake "
                    "cannot do in a template; write a bare {{ period.start }} or the like, and compute in SQL"
                )
        return source

    def _filled(self, source: str, dialect: DialectName, **names: Any) -> str:
        def typed(found: re.Match[str]) -> str:
            if re.match(r"\w", found.string[: found.start()][-1:]) or re.match(r"\w", found.string[found.end() :]):
                raise MilkrunError("the run's time is joined to a word in the SQL; a task graph's names are fixed")
            return f"CAST({found[0]} AS DATE)" if self.moments[found[1]].type == "DATE" else found[0]

        source = self._with_marks(sql_text(self.resources.environment.root, source))
        # The run that a context needs is a made-up one, so no template may see its times.
        scope = {name: values for name, values in self.scope.items() if name != "period"}
        scope["run"] = Names("run", {"pipeline": self.run.pipeline, "env": self.run.environment})
        pieces = tokens(render_sql(source, scope | names, dialect), dialect)
        return "".join(MARK.sub(typed, piece.text) if piece.kind == "code" else piece.text for piece in pieces)

    def _translated(self, statement: str, warehouse: Warehouse) -> str:
        statement = super()._translated(statement, warehouse)
        if MARK.search(statement) and _keeps_its_text(statement):
            raise MilkrunError("a view, a routine or a COPY cannot hold the run's time here; fill a table instead")
        sql = ""
        for token in tokens(statement, "snowflake"):
            if token.kind == "comment" or not MARK.search(token.text):
                sql += token.text
            elif token.kind == "code":
                sql += MARK.sub(lambda found: self.moments[found[1].lower()].sql, token.text)
            elif token.kind == "escaped" and not re.search(r"\b(date|timestamp\w*|interval)\s*$", sql, re.I):
                pieces = enumerate(MARK.split(token.text[1:-1]))
                sql += (
                    f"({' || '.join(self.texts[own] if at % 2 else f'{chr(39)}{own}{chr(39)}' for at, own in pieces)})"
                )
            else:
                raise MilkrunError("the run's time cannot stand in these quotes; write the placeholder without them")
        return sql

    def text_of(self, marked: str) -> str:
        return joined(marked, self.texts)
