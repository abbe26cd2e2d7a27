"""Puts a MySQL session into the pipeline's time zone, which a server without zone tables does not know by name."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pymysql

from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.core.sqltext import literal, tokens, words
from milkrun.warehouses.mysql.session import Session

_UNKNOWN_ZONE = 1298


class SessionZone(NamedTuple):
    # None if it changes during the year. The wall time of a TIMESTAMP then does not always tell its moment.
    offset: timedelta | None
    # If not, the session has the offset that the pipeline's zone has now.
    is_the_pipelines: bool = True


def enter_zone(session: Session, zone: ZoneInfo) -> SessionZone:
    now = clock.now().astimezone(UTC).replace(microsecond=0)
    # Weekly for two years, which tells the rules of Europe from those of America, and then quarterly for thirty.
    samples = [(now - timedelta(weeks=each)).astimezone(zone) for each in (*range(-52, 104), *range(104, 1560, 13))]
    is_fixed = len({each.utcoffset() for each in samples}) == 1
    if not is_fixed:
        if _set(session, zone.key):
            return SessionZone(None)
        _set(session, "SYSTEM")
        (wall_times,) = session.ask(f"SELECT {', '.join(f'FROM_UNIXTIME({each.timestamp():.0f})' for each in samples)}")
        if list(wall_times) == [each.replace(tzinfo=None) for each in samples]:
            return SessionZone(None)
    local = now.astimezone(zone)
    if _set(session, local.isoformat()[-6:]):
        return SessionZone(local.utcoffset(), is_fixed)
    _set(session, "+00:00")  # MariaDB takes no offset beyond +13:00.
    return SessionZone(timedelta(), is_the_pipelines=False)


def _set(session: Session, name: str) -> bool:
    try:
        session.ask(f"SET time_zone = {literal(name, 'mysql')}")
    except pymysql.Error as error:
        if error.args[0] != _UNKNOWN_ZONE:
            raise
        return False
    return True


def wall_time(moment: datetime, offset: timedelta) -> datetime:
    return (moment.astimezone(UTC) + offset).replace(tzinfo=None)


def require_no_local_times(session: Session, query: str, zone: ZoneInfo) -> None:
    """For a session that is not in the pipeline's zone: `DATE(paid_at)` would be an hour off for half the year."""
    quoted = (each.text[1:-1].lower() for each in tokens(query, "mysql") if each.kind == "name")
    names = ", ".join(literal(name, "mysql") for name in {*words(query, "mysql"), *quoted})
    found = session.ask(
        f"""SELECT DISTINCT LOWER(column_name) FROM information_schema.columns WHERE data_type = 'timestamp'
            AND (table_schema = DATABASE() OR LOWER(table_schema) IN ({names})) AND LOWER(table_name) IN ({names})
            AND LOWER(column_name) IN ({names})"""
    )
    if found and (column := _computed_with(query, {name for (name,) in found})):
        raise MilkrunError(
            f'the query compares or converts the TIMESTAMP column "{column}", but the server does not know the time '
            f"zone {zone.key}, so some rows would be an hour off; load its zone tables with mysql_tzinfo_to_sql, "
            f'give the pipeline "timezone: UTC", or work with UNIX_TIMESTAMP({column})'
        )


def _computed_with(query: str, columns: set[str]) -> str | None:
    """The first of them that is used in a way that depends on the zone."""
    from sqlglot import exp

    from milkrun.core.sql_parser import parse

    try:
        tree = parse(query, "mysql")
    except Exception:  # What cannot be read may do anything.
        return min(columns)
    passes_it_on = (exp.Max, exp.Min, exp.Paren, exp.Distinct, exp.Coalesce, exp.Greatest, exp.Least)
    harmless = (exp.Select, exp.Alias, exp.Ordered, exp.Group, exp.Is, exp.Count, exp.Window)
    renamed = (each.alias.lower() for each in tree.find_all(exp.Alias) if _is_among(each.this, columns))
    columns = {*columns, *renamed}
    for column in tree.find_all(exp.Column):
        user = column.parent
        while isinstance(user, passes_it_on):
            user = user.parent
        if column.name.lower() not in columns or isinstance(user, harmless) or user is None:
            continue
        is_seconds = isinstance(user, exp.Func) and user.sql("mysql").upper().startswith("UNIX_TIMESTAMP(")
        is_between_two = isinstance(user, exp.Binary) and all(
            _is_among(each, columns) for each in user.iter_expressions()
        )
        if not (is_seconds or is_between_two):
            return column.name
    return None


def _is_among(node: object, columns: set[str]) -> bool:
    from sqlglot import exp

    while isinstance(node, exp.Max | exp.Min):
        node = node.this
    return isinstance(node, exp.Column) and node.name.lower() in columns
