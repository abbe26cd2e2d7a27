"""Finds the problems in a template without filling it in."""

from collections.abc import Collection, Iterator, Mapping

from jinja2 import TemplateSyntaxError, nodes

from milkrun.config.templates.formats import FORMAT_FILTERS, format_problem
from milkrun.config.templates.language import FILTERS, METHODS, parsed
from milkrun.config.templates.sandbox import TEXT
from milkrun.config.templates.sql import SQL
from milkrun.core.errors import suggest

_SQL_FILTERS = {"ident", "sql"}
_WHERE_IT_WORKS = {
    **dict.fromkeys(_SQL_FILTERS, "it is for SQL only"),
    "template": "it is for a title, a subject or a body",
    "markdown": "it is for a message's body",
}
_WHERE_IT_EXISTS = {
    "values": 'it exists in the title, subjects and bodies of a report with "values"',
    "row": "it exists in a task with for_each, and in the messages of a burst",
    "report": "it exists in a message's subject and body",
    "ds": "write run.date",
    "today": "write run.date",
}


def problems_in(
    source: str, known: Mapping[str, Collection[str] | None], further: Collection[str], *, sql: bool
) -> Iterator[tuple[int, str]]:
    sandbox = SQL if sql else TEXT
    try:
        tree = parsed(sandbox, source)
    except TemplateSyntaxError as error:
        yield error.lineno, f"the template is not valid: {error.message}"
        return
    own = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
    own |= {macro.name for macro in tree.find_all(nodes.Macro)} | {"loop", *sandbox.globals}
    filters = FILTERS | _SQL_FILTERS if sql else FILTERS | {*further}
    for node in tree.find_all((nodes.Name, nodes.Getattr, nodes.Getitem, nodes.Filter, nodes.Test, nodes.Call)):
        match node:
            case nodes.Name(name=name) if name not in known and name not in own:
                members = [f"{owner}.{name}" for owner, names in known.items() if name in (names or ())]
                advice = _WHERE_IT_EXISTS.get(name) or suggest(members[0] if members else name, [*known, *members])
                yield node.lineno, f'unknown name "{name}"; {advice}'
            case nodes.Filter(name=name) if name not in filters:
                advice = _WHERE_IT_WORKS.get(name) or suggest(name, filters)
                yield node.lineno, f'unknown filter "{name}"; {advice}'
            case nodes.Filter(name=name, args=[nodes.Const(value=code)]) if name in FORMAT_FILTERS:
                if problem := format_problem(name, code):
                    yield node.lineno, problem
            case nodes.Test(name=name) if name not in sandbox.tests:
                yield node.lineno, f'unknown test "{name}"; {suggest(name, filter(str.isalpha, sandbox.tests))}'
            case nodes.Call(node=nodes.Getattr(attr=name)) if name not in METHODS:
                yield node.lineno, f'unknown method "{name}"; {suggest(name, METHODS)}'
            case (
                nodes.Getattr(node=nodes.Name(name=owner), attr=member)
                | nodes.Getitem(node=nodes.Name(name=owner), arg=nodes.Const(value=str(member)))
            ) if owner not in own:
                names = known.get(owner)
                if names is not None and member.lower() not in map(str.lower, names):
                    advice = suggest(f"{owner}.{member}", [f"{owner}.{name}" for name in names])
                    yield node.lineno, f'unknown name "{owner}.{member}"; {advice}'


def uses_name(source: str, name: str) -> bool:
    return any(node.name == name for node in SQL.parse(source).find_all(nodes.Name))
