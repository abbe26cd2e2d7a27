"""The part of Jinja that a template may use: what is safe with any value, and whose cost can be counted."""

from jinja2 import Environment, TemplateSyntaxError, nodes

MAX_TAG_CHARACTERS = 50_000
MAX_NESTING = 40

# These read their value as text, and leave NULL as it is.
TEXT_FILTERS = frozenset(
    ["capitalize", "center", "indent", "lower", "replace", "string", "title", "trim", "truncate", "upper"]
)
FILTERS = TEXT_FILTERS | {
    "abs", "batch", "count", "d", "default", "dictsort", "first", "float", "format", "groupby", "int", "items", "join",
    "last", "length", "list", "map", "max", "min", "reject", "rejectattr", "reverse", "round", "select", "selectattr",
    "sort", "tojson", "urlencode", "format_date", "format_number",
}  # fmt: skip
METHODS = frozenset([
    "capitalize", "center", "endswith", "format", "join", "ljust", "lower", "lstrip", "removeprefix", "removesuffix",
    "replace", "rjust", "rsplit", "rstrip", "split", "splitlines", "startswith", "strip", "title", "upper", "zfill",
    "date", "isocalendar", "isoformat", "isoweekday", "strftime", "time", "timestamp", "total_seconds", "weekday",
    "cycle", "get", "items", "keys", "values",
])  # fmt: skip
_STATEMENTS = (nodes.Output, nodes.If, nodes.For, nodes.Assign, nodes.AssignBlock, nodes.With, nodes.Macro)


def tag_characters(environment: Environment, source: str) -> int:
    """How much there is to compile. Raises TemplateSyntaxError past the limit, without reading further."""
    total = 0
    for line, kind, text in environment.lex(source):
        total += 0 if kind in ("data", "comment") else len(text)
        if total > MAX_TAG_CHARACTERS:
            raise TemplateSyntaxError(f"its tags hold more than {MAX_TAG_CHARACTERS:,} characters; split it", line)
    return total


def parsed(environment: Environment, source: str) -> nodes.Template:
    """Raises TemplateSyntaxError, also for what Jinja has and milkrun does not."""
    if len(source) > MAX_TAG_CHARACTERS:
        tag_characters(environment, source)
    try:
        tree = environment.parse(source)
    except RecursionError:
        raise _too_deep(1) from None
    _check(tree, 0)
    return tree


def _check(node: nodes.Node, depth: int) -> None:
    if depth > MAX_NESTING:
        raise _too_deep(node.lineno)
    if isinstance(node, nodes.Stmt) and not isinstance(node, _STATEMENTS):
        raise TemplateSyntaxError("the only tags are if, for, set, with, macro and raw", node.lineno)
    for child in node.iter_child_nodes():
        _check(child, depth + 1)


def _too_deep(line: int | None) -> TemplateSyntaxError:
    return TemplateSyntaxError(f"it is nested more than {MAX_NESTING} levels deep; simplify it", line or 1)
