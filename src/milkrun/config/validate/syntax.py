"""Checks the syntax of a pipeline's SQL, filled in as for a run. Only `validate` does, since it needs parsers."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime
from difflib import get_close_matches
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from milkrun.config.environment import Environment
from milkrun.config.model.pipeline import PipelineFile, Task
from milkrun.config.places import SqlPlace
from milkrun.config.sql_files import sql_text
from milkrun.config.templates.render import render_sql
from milkrun.config.templates.scope import Names, is_template, scope_of
from milkrun.core import sql_syntax
from milkrun.core.errors import MilkrunError
from milkrun.core.period import Period
from milkrun.core.run import Run
from milkrun.core.sql_analyzer import Analyzer
from milkrun.core.sqltext import as_query, code_only, split_statements, statement_spans

_SAMPLE_TIME = datetime(2024, 1, 2, tzinfo=UTC)
_SAMPLE_PERIOD = Period(date(2024, 1, 1), date(2024, 1, 2))
_SAMPLE_VALUES = ("x", 1, True, date(2024, 1, 1), [1])
_MOST_ROWS = 20
_UNREAD = "milkrun's parser cannot read this statement"
_ADVICE = 'the task keys "reads" and "writes" can say more'
_TAG_START = re.compile(r"\{[{%#]")
# With these, a template's values decide which SQL there is, and not only which literals and names.
_SHAPES_THE_SQL = re.compile(r"\{%|\|\s*sql\b|\{\{[^}]*\b(if|or|and)\b")


class SyntaxFinding(NamedTuple):
    line: int
    message: str
    is_problem: bool  # Otherwise a note.


class _Site(NamedTuple):
    """Where a text stands."""

    role: str
    task: Task | None
    place: SqlPlace


class _AnyRow(Names):
    """Stands in for a row that only a run can fetch."""

    def __init__(self, value: Any) -> None:
        super().__init__("row", {})
        self._value = value

    def __getitem__(self, name: str) -> Any:
        return self._value


class SyntaxChecker:
    def __init__(self, environment: Environment, spec: PipelineFile, params: dict[str, Any]) -> None:
        self._environment = environment
        self._spec = spec
        self._run = Run("pipeline", environment.name, _SAMPLE_TIME, ZoneInfo("UTC"), _SAMPLE_PERIOD, params, {}, True)
        self._analyzer = Analyzer(environment.cache_folder)

    def findings(self, source: str, role: str, task: Task | None, place: SqlPlace) -> list[SyntaxFinding]:
        site = _Site(role, task, place)
        try:
            if is_template(source):
                return self._in_template(source, site)
            return self._in_rendered(source, source, site)
        except MilkrunError:  # A comment that is never closed, which every reading of the pipeline reports.
            return []

    def _in_template(self, source: str, site: _Site) -> list[SyntaxFinding]:
        rows = site.task.for_each if site.task and "row" in source else None
        is_queried = rows is not None and not isinstance(rows, list)
        # A param with no value of its own is one that each run is given.
        lacks_param = any(
            value in (None, "", []) and name.lower() in source.lower() for name, value in self._run.params.items()
        )
        if lacks_param or (is_queried and _SHAPES_THE_SQL.search(source)):
            return self._before_first_tag(source, site)
        if is_queried:
            tries = list(self._with_rows(source, site, list(map(_AnyRow, _SAMPLE_VALUES))))
            # Only what is wrong whatever kind of value the row holds.
            findings = [finding for each in tries[:1] for finding in each if all(finding in other for other in tries)]
        else:
            listed = [Names("row", row) for row in (rows if isinstance(rows, list) and rows else [{}])[:_MOST_ROWS]]
            tries = list(self._with_rows(source, site, listed))
            findings = next(filter(None, tries), [])
        return findings if tries else self._before_first_tag(source, site)

    def _with_rows(self, source: str, site: _Site, rows: list[Names]) -> Iterator[list[SyntaxFinding]]:
        from milkrun.config.templates.sql import column_name

        for row in rows:
            scope: dict[str, Any] = {**scope_of(self._run, "task"), "row": row, "column": column_name("x")}
            try:
                sql = render_sql(source, scope, site.place.dialect)
                yield self._in_rendered(source, sql, site)
            except MilkrunError:  # The made-up values do not suit this template.
                continue

    def _before_first_tag(self, source: str, site: _Site) -> list[SyntaxFinding]:
        """That much is the same in every run. An error in its last word may only be where it was cut."""
        head = _TAG_START.split(source)[0]
        code = code_only(head, site.place.dialect)
        last_word = "".join(code.split()[-1:])
        return self._in_rendered(source, head, site, cut_at=len(code.rstrip()) - len(last_word))

    def _in_rendered(self, source: str, sql: str, site: _Site, cut_at: int | None = None) -> list[SyntaxFinding]:
        dialect = site.place.dialect
        whole = {"condition": as_query(sql, dialect), "expression": f"SELECT ({sql}\n)"}.get(site.role, sql)
        findings = []
        for start, end in statement_spans(whole, dialect):
            verdict = self._verdict(whole[start:end], site, is_cut=cut_at is not None)
            if verdict:
                problem, is_problem = verdict
                offset = min(max(0, start + problem.offset - whole.find(sql)), len(sql))
                if cut_at is None or (is_problem and offset < cut_at):
                    findings.append(SyntaxFinding(_line_in_source(source, sql, offset), problem.message, is_problem))
        return findings

    def _verdict(self, statement: str, site: _Site, *, is_cut: bool) -> tuple[sql_syntax.SyntaxProblem, bool] | None:
        task, dialect, target = site.task, site.place.dialect, site.place.target
        is_doubtful = self._analyzer.effects(statement, dialect).unknown or sql_syntax.open_quote(statement, dialect)
        unread = is_doubtful and sql_syntax.parser_error(statement, dialect)
        # SQL that is translated never reaches DuckDB, so there it is enough that sqlglot reads it.
        error = sql_syntax.duckdb_error(statement) if dialect == "duckdb" and (dialect == target or unread) else None
        if error and not self._extends_duckdb():
            return error, True
        if not unread:
            return None
        if dialect != "duckdb" and (error := sql_syntax.certain_error(statement, dialect, unread, is_cut=is_cut)):
            return error, True
        if dialect != target:
            return unread._replace(
                message=f"{_UNREAD} ({unread.message}), so it cannot be translated to {target}"
            ), False
        is_declared = task and (task.reads, task.writes) != (None, None)
        if sql_syntax.is_script(statement, dialect) or is_declared or site.place.is_read_only:
            return None
        message = f'{_UNREAD} ({unread.message}). It runs as written, and is treated as "may touch anything"; {_ADVICE}'
        return unread._replace(message=message), False

    def _extends_duckdb(self) -> bool:
        for task in self._spec.tasks.values():
            with suppress(MilkrunError):
                script = split_statements(sql_text(self._environment.root, task.sql or ""), "duckdb")
                if any(map(sql_syntax.may_extend_duckdb_syntax, script)):
                    return True
        return False


def _line_in_source(source: str, sql: str, offset: int) -> int:
    """A loop or a condition moves the lines. The most similar one is then the best that can be told."""
    number, written, filled = sql.count("\n", 0, offset), source.split("\n"), sql.split("\n")
    if source.startswith(sql) or ("{%" not in source and len(written) - len(filled) in (0, 1)):
        return number + 1
    nearest = get_close_matches(filled[number], written, 1, cutoff=0)[0]
    return min((at for at, line in enumerate(written) if line == nearest), key=lambda at: abs(at - number)) + 1
