"""The mode history: a type 2 dimension, in which each version of a key has the times between which it held.

Rows that speak of one time decide what held from then until the next time that was loaded. All other times keep what
they had. So one way serves a new date, a date that is run again, and one that comes late.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.core.text import count, text_of
from milkrun.tasks.load.modes.arrived import Arrived
from milkrun.tasks.load.modes.missing import require_plausible
from milkrun.tasks.load.modes.upsert import is_not_older
from milkrun.tasks.load.target import MARKS, VALIDITY
from milkrun.warehouses.types import Column


class KeyChanges(NamedTuple):
    new: int
    changed: int
    gone: int

    def __str__(self) -> str:
        numbers = (f"{number:,} {what}" for what, number in self._asdict().items() if number)
        return ", ".join(numbers) or "no change"


class Versions:
    """The changes to one table that rows of the time `at` bring."""

    def __init__(self, rows: Arrived, spec: Load, keys: Sequence[Column], at: datetime) -> None:
        self._rows = rows
        self._spec = spec
        self._keys = keys
        self._at = at
        self._start = rows.dialect.literal(at)
        self._from, self._to = (rows.dialect.name(rows.mark(name)) for name in VALIDITY)
        ignored = {*MARKS, *(rows.column(name, "ignore_changes").name.lower() for name in spec.ignore_changes)}
        self._compared = [each for each in rows.columns if each not in keys and each.name.lower() not in ignored]

    def apply(self, next_load: datetime | None) -> KeyChanges:
        """`next_load` is the first later time that has been loaded."""
        rows = self._rows
        rows.require_one_in_table(self._keys, self._holds_at(self._start))
        end = self._first_later(next_load)
        with rows.warehouse.scratch_table(self._touched()) as touched:
            tally = dict(
                rows.warehouse.fetch(f"SELECT _milkrun_how, count(*) FROM {touched} AS touched GROUP BY 1").rows
            )
            changes = KeyChanges(*(tally.get(how, 0) for how in KeyChanges._fields))
            if changes.gone:
                present = rows.number_of(f"{rows.table} AS present WHERE {self._holds_at(self._start)}")
                require_plausible(rows, self._spec, changes.gone, present)
            if end and tally and not self._spec.delete_missing:
                raise MilkrunError(
                    f"{rows.source} is of {text_of(self._at)} and would change {count(sum(changes), 'key')}, but "
                    f"{rows.target.name} has rows up to a later time, and it is unknown how long those changes held. "
                    'If each load has all keys, set "delete_missing: true". Otherwise leave this one out, or empty the '
                    "table and load all dates in their order"
                )
            if tally:
                self._rewrite(touched, rows.dialect.literal(end) if end else None)
        return changes

    def _holds_at(self, moment: str, of: str = "present") -> str:
        return f"{of}.{self._from} <= {moment} AND {self._outlasts(moment, of)}"

    def _outlasts(self, moment: str, of: str = "present") -> str:
        return f"({of}.{self._to} IS NULL OR {of}.{self._to} > {moment})"

    def _first_later(self, next_load: datetime | None) -> datetime | None:
        """The table may have a history that milkrun did not load."""
        later = (f"min(CASE WHEN {name} > {self._start} THEN {name} END)" for name in (self._from, self._to))
        found = self._rows.warehouse.fetch(f"SELECT {', '.join(later)} FROM {self._rows.table} AS present").rows[0]
        return min(filter(None, (next_load, *found)), default=None, key=datetime.timestamp)

    def _touched(self) -> str:
        """A query for the keys of which the table says something else at that time."""
        rows, same_key = self._rows, self._rows.same_key(self._keys)
        then = f"(SELECT * FROM {rows.table} AS present WHERE {self._holds_at(self._start)})"
        is_new, wins = f"present.{self._from} IS NULL", is_not_older(rows, self._spec) or "TRUE"
        query = f"""SELECT {rows.listed(self._keys, "arrived")},
                CASE WHEN {is_new} THEN 'new' ELSE 'changed' END AS _milkrun_how
            FROM {rows.relation} AS arrived LEFT JOIN {then} AS present ON {same_key}
            WHERE {is_new} OR ({wins} AND {rows.differ(self._compared)})"""
        if self._spec.delete_missing:
            query += f""" UNION ALL SELECT {rows.listed(self._keys, "present")}, 'gone' FROM {then} AS present
                WHERE NOT EXISTS (SELECT 1 FROM {rows.relation} AS arrived WHERE {same_key})"""
        return query

    def _rewrite(self, touched: str, end: str | None) -> None:
        rows, start, execute = self._rows, self._start, self._rows.warehouse.execute

        def is_touched(of: str) -> str:
            return f"EXISTS (SELECT 1 FROM {touched} AS touched WHERE {rows.same_key(self._keys, 'touched', of)})"

        into = f"INSERT INTO {rows.table} ({rows.listed(rows.columns)}, {self._from}, {self._to})"
        held = f"{self._holds_at(start)} AND {is_touched('present')}"
        if end:  # What held then is still right from the next load on.
            execute(
                f"""{into} SELECT {rows.listed(rows.columns, "present")}, {end}, present.{self._to}
                    FROM {rows.table} AS present WHERE {held} AND {self._outlasts(end)}"""
            )
        execute(f"DELETE FROM {rows.table} AS present WHERE present.{self._from} = {start} AND {held}")
        execute(f"UPDATE {rows.table} AS present SET {self._to} = {start} WHERE {held}")
        execute(
            f"""{into} SELECT {rows.listed(rows.columns, "arrived")}, {start}, {end or "NULL"}
                FROM {rows.relation} AS arrived WHERE {is_touched("arrived")}"""
        )
        for moment in filter(None, (end, start)):
            self._join_at(moment)

    def _join_at(self, moment: str) -> None:
        """Makes one version of two equal ones that meet there."""
        rows = self._rows
        rows.warehouse.execute(
            f"""UPDATE {rows.table} AS present SET {self._to} = later.{self._to} FROM {rows.table} AS later
                WHERE {rows.same_key(self._keys, "present", "later")}
                AND present.{self._to} = {moment} AND later.{self._from} = {moment}
                AND NOT {rows.differ(self._compared, "present", "later")}"""
        )
        rows.warehouse.execute(
            f"""DELETE FROM {rows.table} AS later WHERE later.{self._from} = {moment} AND EXISTS (
                SELECT 1 FROM {rows.table} AS present WHERE {rows.same_key(self._keys, "present", "later")}
                AND present.{self._from} < {moment} AND {self._outlasts(moment)})"""
        )
