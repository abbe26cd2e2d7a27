"""The bodies of a graph's tasks as loads and SQL."""

from contextlib import suppress
from functools import cached_property
from itertools import groupby
from typing import Any

from milkrun.integrations.snowflake_tasks.importer.copy_into import Copy
from milkrun.integrations.snowflake_tasks.importer.definitions import Definitions, TaskDefinition
from milkrun.integrations.snowflake_tasks.importer.graphs import ImportedGraph
from milkrun.integrations.snowflake_tasks.importer.names import UniqueNames
from milkrun.integrations.snowflake_tasks.importer.script import Name, Unsupported, Words
from milkrun.integrations.snowflake_tasks.importer.sql import sql_template, statement_sql, statements_of

# These make Snowflake forget which files it has loaded into a table.
_EMPTYING = (("TRUNCATE", "TABLE"), ("TRUNCATE",), ("CREATE", "OR", "REPLACE"))
_FILLING = (("COPY", "INTO"), ("INSERT", "INTO"), ("INSERT", "OVERWRITE", "INTO"), ("MERGE", "INTO"))
_BEFORE_TABLE = ("TRANSIENT", "TABLE", "IF", "EXISTS")
_PLAIN_LOAD = {"on_error": "abort", "purge": False, "trim": False, "header": True, "date_format": [], "null_values": []}


class TaskBodies:
    def __init__(self, graph: ImportedGraph, script: Definitions, stages: UniqueNames) -> None:
        self._graph, self._script, self._stages = graph, script, stages
        self._bodies: dict[TaskDefinition, list[Words]] = {}
        for task in graph.parents:
            try:
                self._bodies[task] = statements_of(task.body, script)
            except Unsupported as refusal:
                task.refusal = task.refusal or refusal
        self._emptied, self._filled = _targets(self._bodies, _EMPTYING), _targets(self._bodies, _FILLING)

    def of(self, task: TaskDefinition) -> list[dict[str, Any]]:
        """A load is a task of its own, so a block that holds one gives several."""
        if task.refusal:
            raise task.refusal
        steps: list[dict[str, Any]] = []
        for is_copy, statements in groupby(self._bodies[task], lambda statement: statement.sees("COPY")):
            if is_copy:
                steps += [{"load": self._load(task, statement)} for statement in statements]
            else:
                sql = ";\n".join(statement_sql(statement, self._script) for statement in statements)
                # Without the semicolon, `SELECT t.sql` would name a file.
                steps.append({"sql": sql_template(sql + ";" * sql.lower().endswith(".sql"))})
        return steps

    def _load(self, task: TaskDefinition, statement: Words) -> dict[str, Any]:
        copy = Copy(statement.rest(), task.name, self._script)
        replaces = self._replaces(copy, task, statement)
        keys = copy.keys(self._stages)
        if replaces:
            del keys["on_change"]
            keys |= {"mode": "replace", "allow_empty": True}
        else:
            self._note_other_graphs(copy)
        return {key: value for key, value in keys.items() if key not in _PLAIN_LOAD or _PLAIN_LOAD[key] != value}

    def _replaces(self, copy: Copy, task: TaskDefinition, statement: Words) -> bool:
        """Snowflake loads files again into a table that was emptied. A load does so only in the mode replace."""
        emptying = _of_table(self._emptied, copy.table)
        alone = len(_of_table(self._filled, copy.table)) == 1
        above, start = self._graph.above(task), statement.all[0].start
        before = any(other in above or (other is task and each.all[0].start < start) for other, each in emptying)
        if emptying and alone and (before or not copy.purges):
            self._script.note(copy.line, "the table is emptied in each run, so the load replaces its rows")
            return True
        if not copy.purges and (emptying or copy.forces):
            raise Unsupported(copy.line, "it adds the same files in each run, and a load adds a file once")
        if emptying or copy.forces:
            self._script.note(copy.line, "a file that comes again with the same name and contents is not loaded again")
        return False

    def _note_other_graphs(self, copy: Copy) -> None:
        for other, _ in _of_table(self._emptied_elsewhere, copy.table):
            message = f"line {other.line} empties this table, so Snowflake loads old files again; a load does not"
            self._script.note(copy.line, message)

    @cached_property
    def _emptied_elsewhere(self) -> list[tuple[Name, TaskDefinition, Words]]:
        bodies = {}
        for task in self._script.tasks.values():
            if task not in self._graph.parents:
                with suppress(Unsupported):  # Its own graph reports that.
                    bodies[task] = statements_of(task.body, self._script)
        return _targets(bodies, _EMPTYING)


def _targets(
    bodies: dict[TaskDefinition, list[Words]], starts: tuple[tuple[str, ...], ...]
) -> list[tuple[Name, TaskDefinition, Words]]:
    found = []
    for task, statements in bodies.items():
        for statement in statements:
            words = statement.rest()
            if any(words.skip(*start) for start in starts):
                while words.peek() in _BEFORE_TABLE:
                    words.take()
                try:
                    found.append((words.name(), task, statement))
                except Unsupported:  # A stage, or a name that only Snowflake can work out.
                    continue
    return found


def _of_table(targets: list[tuple[Name, TaskDefinition, Words]], table: Name) -> list[tuple[TaskDefinition, Words]]:
    return [(task, statement) for name, task, statement in targets if name[-len(table) :] == table[-len(name) :]]
