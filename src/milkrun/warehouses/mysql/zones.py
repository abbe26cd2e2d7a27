"""Puts a MySQL session into the pipeline's time zone, which a server without zone tables does not know by name."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pymysql

from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.core.sqltext import literal, tokens, words
from milkrun.warehouses.mysql.session import MySQLSession

_UNKNOWN_ZONE = 1298


class SessionZone(NamedTuple):
    # None if it changes during the year. The wall time of a TIMESTAMP then does not always tell its moment.
    offset: timedelta | None
    # If not, the session has the offset that the pipeline's zone has now.
    is_the_pipelines: bool = True


def enter_zone(session: MySQLSession, zone: ZoneInfo) -> SessionZone:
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


def _set(session: MySQLSession, name: str) -> bool:
    try:
        session.ask(f"SET time_zone = {literal(name, 'mysql')}")
    except pymysql.Error as error:
        if error.args[0] != _UNKNOWN_ZONE:
            raise
        return False
    return True


def wall_time(moment: datetime, offset: timedelta) -> datetime:
    return (moment.astimezone(UTC) + offset).replace(tzinfo=None)


def require_no_local_times(session: MySQLSession, query: str, zone: ZoneInfo) -> None:
    """For a session that is not in the pipeline's zone: `DATE(paid_at)` would be an hour off for half the year."""
    texts, views = [query], set[str]()
    for text in texts:
        quoted = (each.text[1:-1].lower() for each in tokens(text, "mysql") if each.kind == "name")
        names = ", ".join(literal(name, "mysql") for name in {*words(text, "mysql"), *quoted})
        named = f"(table_schema = DATABASE() OR LOWER(table_schema) IN ({names})) AND LOWER(table_name) IN ({names})"
        columns = session.ask(
            f"""SELECT LOWER(column_name) FROM information_schema.columns
                WHERE data_type = 'timestamp' AND {named} AND LOWER(column_name) IN ({names})"""
        )
        if use := _local_use(text, {name for (name,) in columns}):
            who = "the query" if text is query else "a view that the query reads"
            raise MilkrunError(
                f"{who} {use}, but the server does not know the time zone {zone.key}, so some rows would be an hour "
                'off; load its zone tables with mysql_tzinfo_to_sql, or give the pipeline "timezone: UTC"'
            )
        found = {sql for (sql,) in session.ask(f"SELECT view_definition FROM information_schema.views WHERE {named}")}
        texts += filter(None, found - views)
        views |= found


def _local_use(query: str, columns: set[str]) -> str | None:
    """The first thing that it does which depends on the zone. `columns` are the TIMESTAMPs that it names."""
    code = words(query, "mysql")
    if "from_unixtime" in code:
        return "calls FROM_UNIXTIME"
    if not columns and "unix_timestamp" not in code:
        return None

    from sqlglot import exp

    from milkrun.core.sql_parser import parse

    try:
        tree = parse(query, "mysql")
    except Exception:  # What cannot be read may do anything.
        return "may convert a TIMESTAMP"
    passes_it_on = (exp.Max, exp.Min, exp.Paren, exp.Distinct, exp.Coalesce, exp.Greatest, exp.Least)
    harmless = (exp.Select, exp.Alias, exp.Ordered, exp.Group, exp.Is, exp.Count, exp.Window)
    renamed = (each.alias.lower() for each in tree.find_all(exp.Alias) if _is_among(each.this, columns))
    columns = {*columns, *renamed}
    in_seconds = [each for each in tree.find_all(exp.Func) if each.sql("mysql").upper().startswith("UNIX_TIMESTAMP(")]
    if not all(_is_among(argument, columns) for call in in_seconds for argument in call.iter_expressions()):
        return "calls UNIX_TIMESTAMP on a local time"
    for column in tree.find_all(exp.Column):
        user = column.parent
        while isinstance(user, passes_it_on):
            user = user.parent
        if column.name.lower() not in columns or isinstance(user, harmless) or user is None:
            continue
        is_between_two = isinstance(user, exp.Binary) and all(
            _is_among(each, columns) for each in user.iter_expressions()
        )
        if not (user in in_seconds or is_between_two):
            return f'compares or converts the TIMESTAMP column "{column.name}"'
    return None


def _is_among(node: object, columns: set[str]) -> bool:
    from sqlglot import exp

    while isinstance(node, exp.Max | exp.Min):
        node = node.this
    return isinstance(node, exp.Column) and node.name.lower() in columns
