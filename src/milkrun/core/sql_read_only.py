"""What may be sent to a database that milkrun only reads."""

from milkrun.core.errors import MilkrunError
from milkrun.core.sqltext import DialectName, first_word, only_reads, statement_spans, words
from milkrun.core.text import shorten

# SQL Server has no read-only transactions, and needs no semicolon between statements. All of these are reserved there:
# https://learn.microsoft.com/sql/t-sql/language-elements/reserved-keywords-transact-sql
_TSQL_WORDS = """alter backup begin checkpoint commit create dbcc declare delete deny drop exec execute grant insert
    kill reconfigure restore revert revoke rollback save set setuser shutdown truncate update updatetext writetext"""


def writes(statement: str, dialect: DialectName) -> bool:
    """By its words. Where the database has read-only transactions, they stop the rest, such as a function's writes."""
    code = words(statement, dialect)
    # With ANALYZE, the statement is run.
    only_explains = first_word(statement, dialect) in ("explain", "desc") and not {"analyze", "analyse"} & {*code}
    is_query = only_explains or only_reads(statement, dialect)
    # SELECT … INTO makes a table or a file, and no rollback takes back the next value of a sequence.
    refused = {"into", "nextval", *(_TSQL_WORDS.split() if dialect == "tsql" else ())}
    draws_a_number = any(code[at : at + 3] == ["next", "value", "for"] for at in range(len(code)))
    return not is_query or draws_a_number or not refused.isdisjoint(code)


def require_no_write(statement: str, dialect: DialectName) -> None:
    if len(statement_spans(statement, dialect)) != 1 or writes(statement, dialect):
        start = shorten(" ".join(statement.split()), 40)
        raise MilkrunError(
            f"`{start}` is not a query that only reads, and milkrun never changes a mysql or sqlalchemy database; "
            'copy its rows into a warehouse with a load that has "from" and "query", and change them there'
        )
