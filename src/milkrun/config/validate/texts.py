"""Checks each text of a pipeline by its role: as SQL, as a template, or as the name of something."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from milkrun.config.bind import Use
from milkrun.config.environment import Environment, zone_problem
from milkrun.config.model.pipeline import PipelineFile, Task
from milkrun.config.model.send import LARGEST_ATTACHMENT
from milkrun.config.places import place_of
from milkrun.config.project_files import project_file
from milkrun.config.sql_files import names_sql_file, sql_text
from milkrun.config.templates.render import template_problems
from milkrun.config.templates.scope import FIXED_NAMES, is_template
from milkrun.config.validate.functions import require_function
from milkrun.config.validate.native import stage_problem
from milkrun.config.validate.sql import sql_problems, write_problems
from milkrun.config.validate.stages import stage_use_problems
from milkrun.config.yaml import KeyPath, YamlFile
from milkrun.core.errors import MilkrunError, Problem, ProjectError
from milkrun.core.paths import stage_path
from milkrun.core.sqltext import tokens
from milkrun.core.variables import VARIABLE

if TYPE_CHECKING:
    from milkrun.config.validate.syntax import SyntaxChecker

SQL_ROLES = ("script", "query", "condition", "expression")
_ROLES_WITH_VARIABLES = ("secret", "addresses", "public key")
_FILTERS_BY_KEY: dict[object, Collection[str]] = {
    "title": ["template"],
    "subject": ["template"],
    "body": ["template", "markdown"],
}


class RoleChecker:
    def __init__(
        self,
        environment: Environment,
        file: YamlFile,
        spec: PipelineFile,
        uses: list[Use],
        params: dict[str, Any],
        notes: list[Problem] | None,
    ) -> None:
        """With a list for `notes`, the syntax of SQL is checked too."""
        self._environment = environment
        self._file = file
        self._spec = spec
        self._params = params
        self._notes = notes
        self._warehouses_by_task: dict[KeyPath, list[Use]] = defaultdict(list)
        for use in uses:
            if use.role == "warehouse":
                self._warehouses_by_task[use.path[:2]].append(use)

    def problems(self, use: Use) -> Iterator[Problem]:
        task = self._spec.tasks.get(str(use.path[1])) if use.path[0] == "tasks" else None
        try:
            if use.role in SQL_ROLES:
                yield from self._sql(use, task)
            elif use.role in ("warehouse", "stage", "channel", "zone"):
                yield from self._name(use)
            elif use.role == "function":
                require_function(self._environment.root, use.text)
            elif use.role == "attachment":
                if self._notes is not None:  # What is stored can be sent without it.
                    project_file(self._environment.root, use.text, LARGEST_ATTACHMENT)
            else:
                yield from self._text(use, task)
        except ProjectError as error:
            yield from error.problems
        except MilkrunError as error:
            yield self._file.problem(use.path, str(error))

    def _sql(self, use: Use, task: Task | None) -> Iterator[Problem]:
        place = place_of(use, self._warehouses_by_task[use.path[:2]], self._spec, self._environment)
        text, dialect = sql_text(self._environment.root, use.text), place.dialect
        found = list(template_problems(text, self._names(use, task), sql=True))
        if self._notes is not None and not found:
            for line, message, is_problem in self._syntax.findings(text, use.role, task, place):
                if is_problem:
                    found.append((line, message))
                else:
                    self._notes.append(self._in_sql(use, line, message))
        # That broken SQL is not a query either would only mislead.
        found += sql_problems(text, dialect, query=use.role == "query" and not found)
        if place.is_read_only and use.role in ("script", "query") and not found:
            found += write_problems(text, dialect)
        yield from (self._in_sql(use, line, message) for line, message in found)
        comments = (each.text for each in tokens(text, dialect) if each.kind == "comment" and each.text[:2] != "/*")
        if text is use.text and "--" in text and self._file.joined_lines_in(use.path, comments):
            message = "YAML joins these lines into one, so a comment swallows the SQL below it; start the value with |"
            yield self._file.problem(use.path, message)

    @cached_property
    def _syntax(self) -> "SyntaxChecker":
        from milkrun.config.validate.syntax import SyntaxChecker

        return SyntaxChecker(self._environment, self._spec, self._params)

    def _in_sql(self, use: Use, line: int, message: str) -> Problem:
        if names_sql_file(use.text):
            return Problem(use.text.strip(), line, message)
        return self._file.problem(use.path, message, line)

    def _name(self, use: Use) -> Iterator[Problem]:
        problem = zone_problem(use.text) if use.role == "zone" else self._environment.lacks(use.role, use.text)
        if use.role == "stage":
            problem = problem or stage_problem(self._environment.stages[use.text], self._environment)
            if stage := self._environment.stages.get(use.text):
                task = self._spec.tasks.get(str(use.path[1])) if use.path[0] == "tasks" else None
                yield from (self._file.problem(*each) for each in stage_use_problems(use.text, stage, task, use.path))
        if problem:
            yield self._file.problem(use.path, problem)

    def _text(self, use: Use, task: Task | None) -> Iterator[Problem]:
        if use.role not in _ROLES_WITH_VARIABLES and VARIABLE.search(use.text):
            message = "${VAR} is not read here, since its value would be shown and stored; use a param"
            yield self._file.problem(use.path, message)
        if use.role != "value":
            filters = _FILTERS_BY_KEY.get(use.path[-1], ()) if use.path[2:3] == ("report",) else ()
            for line, message in template_problems(use.text, self._names(use, task), sql=False, filters=filters):
                yield self._file.problem(use.path, message, line)
        if use.role == "path" and not is_template(use.text):
            stage_path(use.text)
        if use.role == "public key" and self._notes is not None:
            from milkrun.config.validate.openpgp import check_public_key

            if note := check_public_key(use.text, self._environment.root):
                self._notes.append(self._file.problem(use.path, note))

    def _names(self, use: Use, task: Task | None) -> dict[str, Collection[str] | None]:
        """What a template may use where it stands."""
        if use.path[0] == "on_failure":  # An alert is not always about a run.
            return {"params": self._params}
        known: dict[str, Collection[str] | None] = {**FIXED_NAMES, "params": self._params}
        if use.role != "message":
            del known["report"]
        if task and task.report and task.report.values and (use.role == "message" or use.path[3:] == ("title",)):
            known["values"] = None
        if use.path[2:4] == ("profile", "metrics"):
            known["column"] = None
        if (
            task
            and task.report
            and task.report.burst
            and use.path[3:4] in (("send",), ("password",), ("title",), ("files",))
        ):
            known["row"] = None
        elif task and task.for_each is not None and use.path[2] != "for_each":
            rows = task.for_each
            known["row"] = {key for row in rows for key in row} if isinstance(rows, list) else None
        return known
