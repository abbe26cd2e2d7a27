"""SQL templates.

Jinja leaves a numbered mark for each value. The SQL is then cut into tokens, and each mark is spelled to
suit where it stands: as a literal in code, as escaped text inside quotes. No value is ever read as SQL.
"""

import os
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from jinja2 import pass_context
from jinja2.runtime import Context

from milkrun.config.templates.budget import budget_of
from milkrun.config.templates.language import tag_characters
from milkrun.config.templates.sandbox import Sandbox, printable, render
from milkrun.config.templates.scope import Scope, is_template
from milkrun.core.errors import MilkrunError
from milkrun.core.sqltext import (
    DialectName,
    Token,
    as_if_unquoted,
    escape_name,
    escape_text,
    literal,
    name_parts,
    quote_name,
    tokens,
)
from milkrun.core.text import text_of

IN_BODY = "a placeholder cannot stand inside $$…$$; join it on outside, as in $$text$$ || {{ value }}"
_SQL_AS_VALUE = "SQL from a macro, a set block or `| sql` cannot be changed or joined to a value; print it as is"

# For an empty list, where a subquery takes no LIMIT.
_NO_ROWS = {
    **dict.fromkeys(("mysql", "oracle"), "SELECT NULL FROM dual WHERE 1 = 0"),
    **dict.fromkeys(("tsql", "ansi"), "SELECT NULL WHERE 1 = 0"),
}

# Random, so that no value can pass for a mark.
_MARK_START = f"\x02{int.from_bytes(os.urandom(8))}:"
_MARK = re.compile(re.escape(_MARK_START) + r"(\d+)\x03")
# In a template's context, under names that it cannot spell.
_VALUES, _NESTED = "(values)", "(nested)"


class _Name(NamedTuple):
    """From `| ident`: one name, or several."""

    names: list[str]


class _Trusted(str):
    """SQL, with its values marked: from `| sql`, a macro or a `set` block."""


@pass_context
def _leave_mark(context: Context, value: Any) -> str:
    if isinstance(value, _Trusted):
        return value
    if _MARK_START in _text(value):
        raise TypeError(_SQL_AS_VALUE)
    values = context.parent[_VALUES]
    values.append(printable(value))
    return f"{_MARK_START}{len(values) - 1}\x03"


def _text(value: Any) -> str:
    return str(text_of(printable(value)))


def _text_to_work_on(value: Any) -> str:
    """For `~` and the filters of text."""
    if isinstance(value, _Trusted):  # It would silently become a literal.
        raise TypeError(_SQL_AS_VALUE)
    if value is None:  # As nothing, it would make `'%' ~ row.region ~ '%'` match every row.
        raise TypeError("NULL cannot be joined to text in SQL; to have nothing there, write (value or '')")
    return _text(value)


def column_name(name: str) -> _Name:
    """A value that stands for this very name in SQL, dots and all."""
    return _Name([quote_name(name, "duckdb")])


def _ident(value: Any) -> _Name:
    if isinstance(value, _Name):
        return value
    return _Name([_text(name) for name in (value if isinstance(value, list) else [value])])


@pass_context
def _trust(context: Context, value: Any) -> _Trusted:
    sql = _text(value).rstrip().rstrip(";")
    if _NESTED not in context and is_template(sql):
        # Compiling is far slower than any step, and a loop could ask for it again and again.
        budget_of(context).spend(steps=500 + 10 * tag_characters(SQL, sql))
        sql = render(SQL, sql, {**context.get_all(), _NESTED: True})
    # A comment on its last line must not swallow what follows the placeholder.
    return _Trusted(sql + "\n" if "--" in sql.rpartition("\n")[2] else sql)


class _SqlSandbox(Sandbox):
    @staticmethod
    def concat(pieces: Iterable[str]) -> str:
        """Jinja joins the output of a macro or a `set` block with this."""
        return _Trusted("".join(pieces))


SQL = _SqlSandbox(_leave_mark, _text_to_work_on)
SQL.filters.update(ident=_ident, sql=_trust)


def render_sql_template(source: str, scope: Scope, dialect: DialectName) -> str:
    values: list[Any] = []
    marked = render(SQL, source, {**scope, _VALUES: values})
    pieces: list[str] = []
    for token in tokens(marked, dialect):
        piece = _fill(token, values, dialect)
        if dialect == "tsql" and token.kind == "text" and piece != token.text:
            has_prefix = bool(pieces and re.search(r"\b[nN]\Z", pieces[-1]))
            if has_prefix:
                pieces[-1] = pieces[-1][:-1]
            # Without the N, SQL Server turns what its code page lacks into question marks.
            piece = f" N{piece}" if piece != "NULL" and (has_prefix or not piece.isascii()) else piece
        pieces.append(piece)
    return "".join(pieces)


def _fill(token: Token, values: list[Any], dialect: DialectName) -> str:
    def spell(mark: re.Match[str]) -> str:
        value = values[int(mark[1])]
        if token.kind == "code":
            return _in_code(value, mark, dialect)
        if token.kind == "comment":
            return "?"
        if token.kind == "body":
            raise MilkrunError(IN_BODY)
        return _in_quotes(value, mark, token, dialect)

    alone = _MARK.fullmatch(token.text[1:-1]) if token.kind in ("text", "escaped") else None
    return "NULL" if alone and values[int(alone[1])] is None else _MARK.sub(spell, token.text)


def _in_quotes(value: Any, mark: re.Match[str], token: Token, dialect: DialectName) -> str:
    if value is None:  # As nothing, it would make `like '%{{ row.region }}%'` match every row.
        raise MilkrunError(
            "NULL cannot be a part of quoted text in SQL; to have nothing there, write {{ value or '' }}"
        )
    if isinstance(value, list):  # As one text, `in ('{{ params.ids }}')` would match no row.
        raise MilkrunError("a list cannot stand inside quotes in SQL; remove them, or write {{ value | join(',') }}")
    text = text_of(value.names if isinstance(value, _Name) else value)
    if token.kind == "name":
        return escape_name(text, dialect, token.text[0])
    before = token.text[max(0, mark.start() - 200) : mark.start()]
    if token.kind == "escaped" and (len(before) - len(before.rstrip("\\"))) % 2:
        raise MilkrunError("a backslash before a placeholder would change its value in this dialect; double it")
    return escape_text(text, dialect, backslashes=token.kind == "escaped", quote=token.text[0])


def _in_code(value: Any, mark: re.Match[str], dialect: DialectName) -> str:
    before, after = mark.string[max(0, mark.start() - 200) : mark.start()], mark.string[mark.end() :][:200]
    if re.match(r"[\w\x03]", before[-1:]) or re.match(r"[\w\x02]", after):
        text = text_of(value.names) if isinstance(value, _Name) else text_of(value)
        if not (isinstance(value, _Name) or type(value) is int) or not re.fullmatch(r"\w+", text):
            raise MilkrunError(
                f'the value "{text}" is joined to a word in the SQL; '
                'to build a name, write {{ ("sales_" ~ value) | ident }}'
            )
        return text
    if isinstance(value, _Name):
        return ", ".join(_spelled(name, dialect) for name in value.names)
    if isinstance(value, list | tuple):
        items = ", ".join(literal(item, dialect) for item in value) or _NO_ROWS.get(dialect, "SELECT NULL LIMIT 0")
        bracketed = before.rstrip().endswith(("(", "[")) and after.lstrip().startswith((")", "]"))
        return items if bracketed else f"({items})"
    return literal(value, dialect)


def _spelled(name: str, dialect: DialectName) -> str:
    """A part that the value itself puts in quotes keeps its case."""
    parts = (part if f'"{part}"' in name else as_if_unquoted(part, dialect) for part in name_parts(name))
    return ".".join(quote_name(part, dialect) for part in parts)
