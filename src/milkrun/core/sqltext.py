"""SQL as text: which parts are code, where statements end, and how names and values are spelled.

This is a lexer: it accepts all that a warehouse does, and costs nothing to import. For tables, see `sql_analyzer`.
"""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from itertools import groupby
from typing import Literal, NamedTuple

from milkrun.core.errors import MilkrunError
from milkrun.core.sql_values import typed_literal
from milkrun.core.text import shorten, text_of

# Those that milkrun can translate between.
WarehouseDialect = Literal["duckdb", "postgres", "snowflake", "bigquery"]
# With those of the databases that it only reads. "ansi" stands for any that it does not know.
DialectName = Literal[WarehouseDialect, "mysql", "sqlite", "tsql", "oracle", "redshift", "ansi"]

PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
MASKED_TEXT = "0"  # Valid after the prefixes for bits and bytes too.

_BACKSLASH_DIALECTS = ("snowflake", "bigquery", "mysql", "redshift")
_NESTED_COMMENTS = ("duckdb", "postgres", "tsql", "redshift")
_BLOCK_EDGE = re.compile(r"/\*|\*/")
_NAME_PART = re.compile(r'\s*(?:"((?:[^"]|"")+)"\s*|([^.]+))(?:\.(?=.)|\Z)', re.DOTALL)
_WORD_OR_BRACKET = re.compile(r"[\w$]+|[()]")
_LEXEME = re.compile(r"[\w$]+|::|\S")
_FILE_ENDINGS = (".csv", ".tsv", ".parquet", ".json", ".jsonl", ".ndjson", ".xlsx", ".avro", ".gz", ".zst")
_READING_WORDS = frozenset(
    ["select", "with", "from", "values", "table", "pivot", "unpivot", "describe", "show", "summarize"]
)


class Token(NamedTuple):
    # "text" is a plain string; "escaped" is one in which a backslash escapes; "body" is $$…$$ or the like.
    kind: str  # code, comment, text, escaped, name or body
    text: str
    start: int


class Lexeme(NamedTuple):
    text: str
    start: int


@cache
def _token_pattern(dialect: DialectName) -> re.Pattern[str]:
    plain, escaped = r"'(?:[^']+|'')*+'?", r"'(?:[^'\\]+|''|\\.)*+'?"
    quoted_name, dollars = r'"(?:[^"]+|"")*+"?', r"(?<![\w$])(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)"
    backticks = r"`(?:[^`]+|``)*+`?"
    kinds = {
        "snowflake": {
            "comment": r"(?:--|//)[^\r\n]*",
            "escaped": escaped,
            "name": quoted_name,
            "body": dollars,
        },
        "bigquery": {
            "comment": r"(?:--|#)[^\r\n]*",
            "body": r"""'{3}.*?'{3}|"{3}.*?"{3}|(?<!\w)[rR](?:'[^']*'|"[^"]*")""",
            "escaped": escaped + r'|"(?:[^"\\]+|\\.)*+"?',
            "name": r"`[^`]*`?",
        },
        "mysql": {
            "comment": r"(?:--(?=[\0-\x01\x03- ]|\Z)|#)[^\n]*",
            "escaped": escaped + r"""|"(?:[^"\\]+|""|\\.)*+"?""",
            "name": backticks,
        },
        "sqlite": {"comment": r"--[^\n]*", "text": plain, "name": rf"{quoted_name}|{backticks}|\[[^\]]*\]?"},
        "tsql": {"comment": r"--[^\r\n]*", "text": plain, "name": rf"{quoted_name}|\[(?:[^\]]+|\]\])*+\]?"},
        "oracle": {
            "comment": r"--[^\n]*",
            "body": r"(?<!\w)[nN]?[qQ]'(?:\[.*?\]|\{.*?\}|\(.*?\)|<.*?>|(?P<tag>\S).*?(?P=tag))'",
            "text": plain,
            "name": quoted_name,
        },
        "redshift": {"comment": r"--[^\r\n]*", "escaped": escaped, "name": quoted_name, "body": dollars},
    }.get(dialect) or {
        "comment": r"--[^\r\n]*",
        "escaped": r"(?<!\w)[eE]" + escaped,
        "text": plain,
        "name": quoted_name,
        "body": dollars,
    }
    # MySQL runs what stands in /*! … */.
    block = r"(?P<block>/\*(?!M?!))" if dialect == "mysql" else r"(?P<block>/\*)"
    alternatives = [block, *(f"(?P<{kind}>{pattern})" for kind, pattern in kinds.items())]
    return re.compile("|".join(alternatives), re.DOTALL)


def tokens(sql: str, dialect: DialectName) -> Iterator[Token]:
    """Cuts the whole text into code, comments and quoted parts."""
    position = 0
    while found := _token_pattern(dialect).search(sql, position):
        start, end, kind = found.start(), found.end(), str(found.lastgroup)
        if kind == "block":
            kind, end = "comment", _end_of_block(sql, start, nests=dialect in _NESTED_COMMENTS)
        if start > position:
            yield Token("code", sql[position:start], position)
        yield Token(kind, sql[start:end], start)
        position = end
    if position < len(sql):
        yield Token("code", sql[position:], position)


def _end_of_block(sql: str, start: int, *, nests: bool) -> int:
    depth = 1
    for edge in _BLOCK_EDGE.finditer(sql, start + 2):
        depth += -1 if edge[0] == "*/" else nests
        if depth == 0:
            return edge.end()
    raise MilkrunError("a /* comment in the SQL is never closed; end it with */")


def code_only(sql: str, dialect: DialectName) -> str:
    """The same text, position for position, with comments blanked and quoted parts masked."""
    return "".join(
        token.text if token.kind == "code" else (" " if token.kind == "comment" else "?") * len(token.text)
        for token in tokens(sql, dialect)
    )


def statement_spans(sql: str, dialect: DialectName) -> list[tuple[int, int]]:
    return [piece.span() for piece in re.finditer(r"[^;\s](?:[^;]*[^;\s])?", code_only(sql, dialect))]


def split_statements(sql: str, dialect: DialectName) -> list[str]:
    """The statements, without the comments and semicolons around them."""
    return [sql[start:end] for start, end in statement_spans(sql, dialect)]


def without_literals(statement: str, dialect: DialectName) -> str:
    """The statement without its comments, and with every string the same, so that it reads alike on any date."""

    def mask(token: Token) -> str:
        if token.kind in ("code", "name"):
            return token.text
        if token.kind == "comment":
            return " "
        # After FROM, DuckDB takes a string for a file if it looks like one, and otherwise for a table.
        is_file = dialect == "duckdb" and looks_like_file(token.text.strip("'"))
        return "'file.csv'" if is_file else f"'{MASKED_TEXT}'"

    return "".join(map(mask, tokens(statement, dialect)))


def looks_like_file(name: str) -> bool:
    return name.lower().endswith(_FILE_ENDINGS)


def words(statement: str, dialect: DialectName) -> list[str]:
    """The words of the code in lower case, and its round brackets. Quoted names, strings and comments are left out."""
    return _WORD_OR_BRACKET.findall(code_only(statement, dialect).lower())


def outer_words(statement: str, dialect: DialectName) -> list[str]:
    """Those outside all brackets."""
    depth, outer = 0, []
    for word in words(statement, dialect):
        depth += (word == "(") - (word == ")")
        if depth == 0 and word != ")":
            outer.append(word)
    return outer


def lexemes(sql: str, dialect: DialectName) -> list[Lexeme]:
    """The words and signs of the code, in lower case and with their positions."""
    code = (token for token in tokens(sql, dialect) if token.kind == "code")
    return [
        Lexeme(each[0].lower(), token.start + each.start()) for token in code for each in _LEXEME.finditer(token.text)
    ]


def first_word(statement: str, dialect: DialectName) -> str:
    return next((word for word in words(statement, dialect) if word not in "()"), "")


def only_reads(statement: str, dialect: DialectName) -> bool:
    """By its words. What starts like a query and still writes is stopped by the warehouse."""
    # A write in or after a WITH clause starts right after a bracket.
    clauses = groupby(words(statement, dialect), key=lambda word: word in "()")
    return first_word(statement, dialect) in _READING_WORDS and not any(_writes(list(each)) for _, each in clauses)


def _writes(clause: list[str]) -> bool:
    match clause:
        case ["insert" | "merge", "into", *_] | ["insert", "or", _, "into", *_] | ["delete", "from", *_]:
            return True
    return clause[0] == "update" and "set" in clause


def single_query(sql: str, dialect: DialectName) -> str:
    """The one reading statement in `sql`, ready to be wrapped in brackets."""
    statements = split_statements(sql, dialect)
    if len(statements) != 1:
        raise MilkrunError(f"expected one query, found {len(statements)} statements; prepare data in a sql task")
    if not only_reads(statements[0], dialect):
        start = shorten(" ".join(statements[0].split()), 40)
        raise MilkrunError(f"`{start}` is not a query that only reads; change data in a sql task")
    return statements[0]


def as_query(condition: str, dialect: DialectName) -> str:
    """A condition is a query or a bare expression."""
    if words(condition, dialect)[:1] in (["select"], ["with"], ["from"]):
        return condition
    if dialect in ("tsql", "oracle"):  # There a condition is no value.
        return f"SELECT CASE WHEN {condition}\nTHEN 1 ELSE 0 END" + (" FROM dual" if dialect == "oracle" else "")
    return f"SELECT {condition}"


def name_parts(name: str) -> list[str]:
    """`raw."a.b"` has the parts `raw` and `a.b`."""
    found = list(_NAME_PART.finditer(name))
    parts = [part[1].replace('""', '"') if part[1] else part[2].strip() for part in found]
    if not parts or not all(parts) or "".join(part[0] for part in found) != name:
        raise MilkrunError(f'"{name}" is not a name; write it like orders or raw.orders')
    return parts


def escape_name(name: str, dialect: DialectName, opening: str) -> str:
    """For a name that stands after this quote or bracket."""
    if dialect == "bigquery":
        return name.replace("\\", "\\\\").replace("`", "\\x60")
    closing = "]" if opening == "[" else opening
    if (dialect, closing) in (("sqlite", "]"), ("oracle", '"')) and closing in name:
        raise MilkrunError(f"{dialect} has no way to write {closing} inside {opening}…{closing}, as in {name}")
    _require_known_escapes(name, dialect)
    return name.replace(closing, 2 * closing)


def _require_known_escapes(text: str, dialect: DialectName) -> None:
    if dialect == "ansi" and "\\" in text:
        raise MilkrunError(
            "milkrun does not know how this database reads a backslash, so no value in its SQL may hold one; "
            "write that part in the query itself"
        )


class ExactName(str):
    """A Snowflake name that really is in lower case. Any other such name stands for its capitals there."""


def as_if_unquoted(name: str, dialect: DialectName) -> str:
    """A plain name as the warehouse would fold it. milkrun shows Snowflake's capitals in lower case."""
    if dialect == "oracle" and PLAIN_NAME.fullmatch(name):
        return name.upper()
    return name.lower() if dialect in ("postgres", "snowflake", "redshift") and PLAIN_NAME.fullmatch(name) else name


def quote_name(name: str, dialect: DialectName) -> str:
    if dialect == "snowflake" and name.islower() and PLAIN_NAME.fullmatch(name) and not isinstance(name, ExactName):
        name = name.upper()
    # SQLite takes a name in double quotes for text if there is no such column.
    opening, closing = "``" if dialect in ("bigquery", "mysql", "sqlite") else "[]" if dialect == "tsql" else '""'
    return opening + escape_name(name, dialect, opening) + closing


def escape_text(text: str, dialect: DialectName, *, backslashes: bool, quote: str = "'") -> str:
    _require_known_escapes(text, dialect)
    if dialect in ("mysql", "redshift"):  # A doubled quote ends the text in no mode of the server.
        return text.replace("\\", "\\\\").replace(quote, 2 * quote)
    if dialect == "tsql":  # SQL Server drops a backslash together with the line break after it.
        return re.sub(r"\\(?=[\r\n])", r"\\' + N'", text.replace("'", "''"))
    if not backslashes:
        return text.replace("'", "''")
    return re.sub(r"""[\\'"]""", r"\\\g<0>", text).replace("\n", "\\n").replace("\r", "\\r")


def literal(value: object, dialect: DialectName) -> str:
    """A typed literal that is safe anywhere an expression may stand."""
    if typed := typed_literal(value, dialect):
        return typed
    match value:
        case None:
            return "NULL"
        case bool():
            return "TRUE" if value else "FALSE"
        case int() | Decimal():
            # The brackets keep `5-{{ n }}` from becoming a comment.
            return f"({text})" if (text := text_of(value)).startswith("-") else text
        case float():
            return f"CAST('{value!r}' AS {'FLOAT64' if dialect == 'bigquery' else 'DOUBLE PRECISION'})"
        case datetime():
            naive, aware = {
                "bigquery": ("DATETIME", "TIMESTAMP"),
                "snowflake": ("TIMESTAMP_NTZ", "TIMESTAMP_TZ"),
            }.get(dialect, ("TIMESTAMP", "TIMESTAMPTZ"))
            return f"CAST('{value.isoformat(' ')}' AS {aware if value.tzinfo else naive})"
        case date():
            return f"DATE '{value.isoformat()}'"
        case time():
            return f"TIME '{value.isoformat()}'"
        case timedelta():
            if value % timedelta(days=1):
                return f"INTERVAL '{value.total_seconds():f}' SECOND"
            return f"INTERVAL '{value.days}' DAY"
    text = text_of(value)
    if "\0" in text and dialect != "mysql":
        nul = {"tsql": " + NCHAR(0) + ", "sqlite": " || CHAR(0) || "}.get(dialect, " || CHR(0) || ")
        return "(" + nul.join(literal(part, dialect) for part in text.split("\0")) + ")"
    # Without the N, SQL Server turns what its code page lacks into question marks.
    prefix = "N" if dialect == "tsql" else ""
    return f"{prefix}'{escape_text(text, dialect, backslashes=dialect in _BACKSLASH_DIALECTS)}'"
