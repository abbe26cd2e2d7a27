"""The mode history: a type 2 dimension, in which each version of a key has the times between which it held.

Rows that speak of one time decide what held from then until the next time that was loaded. All other times keep what
they had. So one way serves a new date, a date that is run again, and one that comes late.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.core.text import count, text_of
from milkrun.stages.mail_paths import own_name
from milkrun.tasks.load.modes.arrived import Arrived
from milkrun.tasks.load.modes.missing import require_plausible
from milkrun.tasks.load.modes.upsert import is_not_older, merge_statement
from milkrun.tasks.load.target import FILE_COLUMN, MARKS, VALIDITY
from milkrun.warehouses.types import Column, ColumnType

# Stands for NULL while versions are joined, since an index may allow only one current version of a key.
_OPEN = datetime(9999, 1, 1, microsecond=1, tzinfo=UTC)


class KeyChanges(NamedTuple):
    new: int
    changed: int
    gone: int
    # A file that is corrected no longer has them, so what held before goes on.
    withdrawn: int

    def __str__(self) -> str:
        numbers = (f"{number:,} {what}" for what, number in self._asdict().items() if number)
        return ", ".join(numbers) or "no change"


class Versions:
    """The changes to one table that rows of the time `at` bring."""

    def __init__(self, rows: Arrived, spec: Load, keys: Sequence[Column], at: datetime, files: Sequence[str]) -> None:
        self._files = files
        self._rows = rows
        self._spec = spec
        self._keys = keys
        self._at = at
        self._start = rows.dialect.literal(at)
        self._from, self._to = (rows.dialect.name(rows.mark(name)) for name in VALIDITY)
        self._file, self._open = rows.dialect.name(rows.mark(FILE_COLUMN)), rows.dialect.literal(_OPEN)
        ignored = {*MARKS, *(rows.column(name, "ignore_changes").name.lower() for name in spec.ignore_changes)}
        self._compared = [each for each in rows.columns if each not in keys and each.name.lower() not in ignored]

    def apply(self, next_load: datetime | None) -> KeyChanges:
        """`next_load` is the first later time that has been loaded."""
        rows = self._rows
        rows.require_one_in_table(self._keys, self._holds_at(self._start))
        end, is_corrected = self._around(next_load)
        with rows.warehouse.scratch_table(self._touched(is_corrected=is_corrected)) as touched:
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
                self._rewrite(touched, end)
                if changes.withdrawn:
                    self._reopen(touched)
                if end or is_corrected:
                    self._join_at([end, self._at] if end else [self._at])
        return changes

    def _holds_at(self, moment: str, of: str = "present") -> str:
        return f"{of}.{self._from} <= {moment} AND {self._outlasts(moment, of)}"

    def _outlasts(self, moment: str, of: str = "present") -> str:
        return f"({of}.{self._to} IS NULL OR {of}.{self._to} > {moment})"

    def _around(self, next_load: datetime | None) -> tuple[datetime | None, bool]:
        """The next time, and whether versions begin or end at this one. milkrun may not have loaded all of them."""
        rows, ends, start = self._rows, (self._from, self._to), self._start
        later = ", ".join(f"min(CASE WHEN {name} > {start} THEN {name} END)" for name in ends)
        meeting = f"count(CASE WHEN {start} IN ({', '.join(ends)}) THEN 1 END)"
        *found, met = rows.warehouse.fetch(f"SELECT {later}, {meeting} FROM {rows.table} AS present").rows[0]
        return min(filter(None, (next_load, *found)), default=None, key=datetime.timestamp), bool(met)

    def _touched(self, *, is_corrected: bool) -> str:
        """A query for the keys of which the table says something else at that time."""
        rows, same_key = self._rows, self._rows.same_key(self._keys)
        then = f"(SELECT * FROM {rows.table} AS present WHERE {self._holds_at(self._start)})"
        is_new, wins = f"present.{self._from} IS NULL", is_not_older(rows, self._spec) or "TRUE"
        query = f"""SELECT {rows.listed(self._keys, "arrived")},
                CASE WHEN {is_new} THEN 'new' ELSE 'changed' END AS _milkrun_how
            FROM {rows.relation} AS arrived LEFT JOIN {then} AS present ON {same_key}
            WHERE {is_new} OR ({wins} AND {rows.differ(self._compared)})"""
        how, only = "gone", "TRUE"
        if not self._spec.delete_missing:
            if not (is_corrected and (files := self._corrected_files())):
                return query
            how, only = "withdrawn", f"present.{self._from} = {self._start} AND present.{self._file} IN ({files})"
        return f"""{query} UNION ALL SELECT {rows.listed(self._keys, "present")}, '{how}' FROM {then} AS present
            WHERE NOT EXISTS (SELECT 1 FROM {rows.relation} AS arrived WHERE {same_key}) AND {only}"""

    def _corrected_files(self) -> str:
        """As a list in SQL. A later mail brings a file again under another `_file`."""
        rows, names = self._rows, set(map(own_name, self._files))
        if not names or FILE_COLUMN not in rows.target.columns:
            return ""
        query = f"SELECT DISTINCT {self._file} FROM {rows.table} AS present WHERE {self._from} = {self._start}"
        found = (file for (file,) in rows.warehouse.fetch(query).rows if file and own_name(file) in names)
        return ", ".join(map(rows.dialect.literal, found))

    def _is_touched(self, touched: str, of: str, how: str = "TRUE") -> str:
        same_key = self._rows.same_key(self._keys, "touched", of)
        return f"EXISTS (SELECT 1 FROM {touched} AS touched WHERE {same_key} AND {how})"

    def _rewrite(self, touched: str, end: datetime | None) -> None:
        rows, start, execute = self._rows, self._start, self._rows.warehouse.execute
        until = rows.dialect.cast(rows.dialect.literal(end), ColumnType("timestamptz"))
        held = f"{self._holds_at(start)} AND {self._is_touched(touched, 'present')}"
        if end:  # What held then is still right from the next load on.
            execute(
                f"""INSERT INTO {rows.table} ({rows.listed(rows.columns)}, {self._from}, {self._to})
                    SELECT {rows.listed(rows.columns, "present")}, {until}, coalesce(present.{self._to}, {self._open})
                    FROM {rows.table} AS present WHERE {held} AND {self._outlasts(until)}"""
            )
        has_left = self._is_touched(touched, "present", "touched._milkrun_how IN ('gone', 'withdrawn')")
        execute(f"DELETE FROM {rows.table} AS present WHERE present.{self._from} = {start} AND {has_left}")
        began_earlier = f"present.{self._from} < {start}"
        execute(f"UPDATE {rows.table} AS present SET {self._to} = {start} WHERE {began_earlier} AND {held}")
        # A version that is corrected stays the same row, so that a surrogate key of it still holds.
        versions = f"""(SELECT {rows.listed(rows.columns, "arrived")}, {start} AS {self._from}, {until} AS {self._to}
            FROM {rows.relation} AS arrived WHERE {self._is_touched(touched, "arrived")})"""
        names = [*(rows.dialect.name(column.name) for column in rows.columns), self._from, self._to]
        is_same = f"{rows.same_key(self._keys)} AND present.{self._from} = arrived.{self._from}"
        execute(merge_statement(rows.table, versions, is_same, {name: name for name in names}, ""))

    def _reopen(self, touched: str) -> None:
        is_withdrawn = self._is_touched(touched, "present", "touched._milkrun_how = 'withdrawn'")
        self._rows.warehouse.execute(
            f"""UPDATE {self._rows.table} AS present SET {self._to} = NULL
                WHERE present.{self._to} = {self._start} AND {is_withdrawn}"""
        )

    def _join_at(self, moments: Sequence[datetime]) -> None:
        """Makes one version of two equal ones that meet there."""
        rows, execute = self._rows, self._rows.warehouse.execute
        same_key = rows.same_key(self._keys, "present", "later")
        for moment in map(rows.dialect.literal, moments):
            execute(
                f"""UPDATE {rows.table} AS present SET {self._to} = coalesce(later.{self._to}, {self._open})
                    FROM {rows.table} AS later
                    WHERE {same_key} AND present.{self._to} = {moment} AND later.{self._from} = {moment}
                    AND NOT {rows.differ(self._compared, "present", "later")}"""
            )
            execute(
                f"""DELETE FROM {rows.table} AS later WHERE later.{self._from} = {moment} AND EXISTS (
                    SELECT 1 FROM {rows.table} AS present
                    WHERE {same_key} AND present.{self._from} < {moment} AND present.{self._to} > {moment})"""
            )
        execute(f"UPDATE {rows.table} AS present SET {self._to} = NULL WHERE present.{self._to} = {self._open}")
