"""Finds the problems in a pipeline's SQL that need no warehouse to see."""

import re
from collections.abc import Iterator

from milkrun.config.environment import Environment
from milkrun.config.model.pipeline import PipelineFile, Task
from milkrun.core.errors import MilkrunError
from milkrun.core.sql_read_only import require_no_write
from milkrun.core.sqltext import DialectName, code_only, lexemes, single_query, statement_spans, tokens

_TAG = re.compile(r"\{\{.*?(?:\}\}|\Z)|\{%.*?(?:%\}|\Z)|\{#.*?(?:#\}|\Z)", re.DOTALL)
_NOW = ("now ( )", "getdate ( )", "current_timestamp ( )", "current_timestamp")
_AS_DATE = ("{} :: date", "date ( {} )", "to_date ( {} )", "cast ( {} as date )")
_CURRENT_DATE = ("current_date", "today ( )", "curdate ( )")
_TODAY = {
    tuple(spelling.split()) for spelling in (*_CURRENT_DATE, *(form.format(now) for form in _AS_DATE for now in _NOW))
}
_TODAY_STARTS = {spelling[0] for spelling in _TODAY}
_WALL_CLOCK = "-- wall clock"


def dialect_of(spec: PipelineFile, task: Task | None, environment: Environment) -> DialectName:
    """The one that a task's SQL is written in."""
    warehouse = environment.warehouses.get((task and task.warehouse) or "default")
    if warehouse and warehouse.is_read_only:
        return warehouse.dialect
    return spec.dialect or (warehouse.dialect if warehouse else "duckdb")


def sql_problems(source: str, dialect: DialectName, *, query: bool) -> Iterator[tuple[int, str]]:
    """Each with its line."""
    sql = _without_tags(source)
    try:
        code = code_only(sql, dialect)
        if not code.strip("; \t\r\n"):
            yield 1, "there is no SQL here; write a statement, or the path of a .sql file"
        elif query and "{%" not in source and not code.lstrip().startswith("\x02"):
            single_query(sql, dialect)
    except MilkrunError as error:
        yield 1, re.sub("\x02+", "{{ … }}", str(error))
        return
    excused = [_WALL_CLOCK in text for text in source.lower().split("\n")]
    line, counted = 1, 0
    for start, end in _spellings_of_today(sql, dialect):
        line, counted = line + sql.count("\n", counted, start), start
        if not excused[line - 1]:
            message = (
                f"{sql[start:end]} is the day on which the SQL happens to run, so a rerun or backfill would get other "
                f'rows; write {{{{ run.date }}}}, or end the line with "{_WALL_CLOCK}" if you mean it'
            )
            yield line, message
    if "\x02" in sql:
        from milkrun.config.templates.sql import IN_BODY

        for token in tokens(sql, dialect):
            if token.kind == "body" and "\x02" in token.text:
                yield sql.count("\n", 0, token.start + token.text.index("\x02")) + 1, IN_BODY


def _without_tags(source: str) -> str:
    return _TAG.sub(lambda tag: re.sub(r".", "\x02" if tag[0][1] == "{" else " ", tag[0]), source)


def write_problems(source: str, dialect: DialectName) -> Iterator[tuple[int, str]]:
    """For a database that milkrun only reads. A statement that a template shapes is refused when it runs."""
    sql = _without_tags(source)
    for start, end in statement_spans(sql, dialect) if "{%" not in source else ():
        try:
            if sql[start] != "\x02":
                require_no_write(sql[start:end], dialect)
        except MilkrunError as error:
            yield sql.count("\n", 0, start) + 1, re.sub("\x02+", "{{ … }}", str(error))


def _spellings_of_today(sql: str, dialect: DialectName) -> Iterator[tuple[int, int]]:
    code = lexemes(sql, dialect)
    texts = tuple(each.text for each in code)
    for at, first in enumerate(code):
        if first.text in _TODAY_STARTS and sql[first.start - 1 : first.start] != ".":
            for last in (code[at + len(each) - 1] for each in _TODAY if texts[at : at + len(each)] == each):
                yield first.start, last.start + len(last.text)
