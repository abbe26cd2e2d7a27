"""Checks and fills in templates. Other packages come in here, so that plain text never imports Jinja."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping

from milkrun.config.templates.scope import Names, Scope, is_template
from milkrun.core.sqltext import DialectName
from milkrun.core.variables import Unfilled, expand, read_variable


def template_problems(
    source: str, known: Mapping[str, Collection[str] | None], *, sql: bool, filters: Collection[str] = ()
) -> Iterator[tuple[int, str]]:
    """Each with its line. `known` gives each name's members, or None where only a run can tell.

    `filters` are those that work here and not everywhere.
    """
    if is_template(source):
        from milkrun.config.templates.validate import problems_in

        yield from problems_in(source, known, filters, sql=sql)


def render_text(source: str, scope: Scope) -> str:
    if not is_template(source):
        return source
    from milkrun.config.templates.sandbox import TEXT, render

    return render(TEXT, source, scope)


def render_message(source: str, scope: Scope) -> str:
    """A title or a subject."""
    if not is_template(source):
        return source
    from milkrun.config.templates.message import MESSAGE
    from milkrun.config.templates.sandbox import render

    return render(MESSAGE, source, scope)


def render_path(source: str, scope: Scope) -> str:
    """A value that stands for a folder may begin with a slash, as in a table of reports. It starts where it stands."""
    if not is_template(source):
        return source
    from milkrun.config.templates.paths import render_path_template

    return render_path_template(source, scope)


def render_with_variables(source: str, scope: Scope, read: Callable[[str], str] = read_variable) -> str:
    """Also fills in `${VAR}`. Neither a variable's value nor a row's is searched for more placeholders."""
    if not is_template(source):
        return expand(source, read)
    values: dict[str, str] = {}

    def as_placeholder(name: str) -> str:
        values[name] = read(name)
        return f"{{{{ variables['{name}'] }}}}"

    source = expand(source, as_placeholder)
    return render_text(source, {**scope, "variables": Names("variables", values)})


def render_unfilled(source: str, scope: Scope) -> Unfilled:
    """Leaves each `${VAR}` for `fill`."""
    mark = os.urandom(16).hex()  # Random, so that no value of a row can pass for a variable.
    return render_with_variables(source, scope, lambda name: f"{mark}{name}{mark}").split(mark)


def render_sql(source: str, scope: Scope, dialect: DialectName) -> str:
    if not is_template(source):
        return source
    from milkrun.config.templates.sql import render_sql_template

    return render_sql_template(source, scope, dialect)
