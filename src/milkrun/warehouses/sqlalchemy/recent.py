"""A query's rows from some value on. Where that cannot be asked for safely, all rows are."""

from datetime import UTC, date, datetime, timedelta

from milkrun.core.sqltext import DialectName, literal, outer_words, quote_name

# SQL Server's DATETIME counts in 300ths of a second, and SQLite's date functions in thousandths.
_ROUNDING = timedelta(seconds=1)


def subquery(query: str, dialect: DialectName) -> str | None:
    """What follows FROM, if the query can stand there. Oracle takes no AS before the name."""
    outer = outer_words(query, dialect)
    if outer[:1] not in (["select"], ["with"], []) or (dialect == "tsql" and {"with", "order", "option"} & {*outer}):
        return None
    return f"({query}) own_rows"


def rows_since(query: str, column: str, lowest: object, dialect: DialectName) -> str:
    name, rows = quote_name(column, dialect), subquery(query, dialect)
    condition = _in_sqlite(name, lowest) if dialect == "sqlite" else _condition(name, lowest, dialect)
    return f"SELECT * FROM {rows} WHERE {condition} OR {name} IS NULL" if rows and condition else query


def _condition(name: str, lowest: object, dialect: DialectName) -> str | None:
    if isinstance(lowest, datetime) and dialect == "tsql":
        lowest = max(lowest, datetime.min.replace(tzinfo=lowest.tzinfo) + _ROUNDING) - _ROUNDING
    if not isinstance(lowest, str):
        return f"{name} >= {literal(lowest, dialect)}"
    # The cursor is the greatest by code point, which a collation may not follow.
    if dialect == "postgres":
        text, value = f"CAST({name} AS text)", literal(lowest, dialect)
        return f'{text} >= {value} OR {text} COLLATE "C" >= {value}'
    return None


def _in_sqlite(name: str, lowest: object) -> str:
    """Any column may hold anything, and what cannot be compared is kept."""
    from milkrun.warehouses.sqlalchemy.values import time_in

    if isinstance(lowest, str):
        as_text = f"CAST({name} AS TEXT) COLLATE BINARY >= {literal(lowest, 'sqlite')} OR typeof({name}) <> 'text'"
        return f"{as_text} OR {_in_sqlite(name, moment)}" if (moment := time_in(lowest)) else as_text
    if not isinstance(lowest, date):
        return f"{name} + 0 >= {literal(lowest, 'sqlite')} OR typeof({name}) NOT IN ('integer', 'real')"
    seconds = _ROUNDING.seconds
    if isinstance(lowest, datetime) and lowest.tzinfo:
        # SQLite takes a time with no offset for UTC, though it may be any zone's.
        lowest, seconds = lowest.astimezone(UTC), 86_400
    # As text, 2026-03-02T09:00 would come after 2026-03-02 10:00.
    since = f"julianday({literal(lowest, 'sqlite')}, '-{seconds} seconds')"
    return f"coalesce(julianday({name}) >= {since}, 1) OR typeof({name}) <> 'text'"
