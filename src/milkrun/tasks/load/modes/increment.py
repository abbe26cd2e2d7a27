"""The mode append, for rows that are read again: only those that the table lacks are added."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from milkrun.core.errors import MilkrunError
from milkrun.core.text import text_of
from milkrun.tasks.load.modes.arrived import Arrived
from milkrun.tasks.load.target import MARKS, RUN_COLUMN
from milkrun.warehouses.types import Column

_IS_ARRIVED, _IS_PRESENT = "_milkrun_arrived = 1", "_milkrun_arrived = 0"


def _both_sides(rows: Arrived, conditions: Sequence[str]) -> str:
    """A query for the arrived rows, and for the table's that meet one of the conditions."""
    own = (
        f"SELECT {rows.listed(rows.columns, 'present')}, 0 FROM {rows.table} AS present WHERE {it}" for it in conditions
    )
    arrived = f"SELECT {rows.listed(rows.columns, 'arrived')}, 1 AS _milkrun_arrived FROM {rows.relation} AS arrived"
    return " UNION ALL ".join([arrived, *own])


def _unmatched(rows: Arrived, both_sides: str, columns: Sequence[Column]) -> str:
    """A query for those with no equal on the other side. They are counted, since a row may rightly be there twice."""
    alike = ", ".join(rows.dialect.partition_key(rows.exact(each, "both_sides"), each.type) for each in columns)
    return f"""SELECT {rows.listed(rows.columns)}, _milkrun_arrived FROM (
            SELECT *, row_number() OVER (PARTITION BY {alike}, _milkrun_arrived ORDER BY _milkrun_arrived)
                    AS _milkrun_number,
                sum(_milkrun_arrived) OVER (PARTITION BY {alike}) AS _milkrun_there,
                sum(1 - _milkrun_arrived) OVER (PARTITION BY {alike}) AS _milkrun_here
            FROM ({both_sides}) AS both_sides
        ) AS counted
        WHERE _milkrun_number > CASE WHEN {_IS_ARRIVED} THEN _milkrun_here ELSE _milkrun_there END"""


def _values(rows: Arrived) -> list[Column]:
    return [each for each in rows.columns if each.name.lower() not in MARKS]


def are_rows_of(label: str, rows: Arrived) -> bool:
    """Whether the arrived rows are just those that one run has added."""
    is_marked = f"present.{rows.dialect.name(rows.mark(RUN_COLUMN))} = {rows.dialect.literal(label)}"
    return not rows.number_of(f"({_unmatched(rows, _both_sides(rows, [is_marked]), _values(rows))}) AS unmatched")


class Increment:
    """For each value of the cursor that a source gives, it is taken to give all its rows. No row is ever removed."""

    def __init__(self, rows: Arrived, cursor: Column, labels_of_others: str | None) -> None:
        self._rows = rows
        self._cursor = cursor
        name = self._name = rows.dialect.name(cursor.name)
        own = "TRUE"
        if labels_of_others:
            if RUN_COLUMN not in rows.target.columns:
                raise MilkrunError(
                    f"another task fills {rows.target.name} too, and their rows cannot be told apart; "
                    f"add a text column {RUN_COLUMN} to the table and empty it, or use the mode merge"
                )
            mark = f"present.{rows.dialect.name(rows.mark(RUN_COLUMN))}"
            own = f"NOT EXISTS (SELECT 1 FROM ({labels_of_others}) AS other WHERE other._milkrun_label = {mark})"
        # This task's rows that may be among the arrived ones. Joined by OR, they would take Postgres a nested loop.
        self._known = [
            f"{own} AND present.{name} IS NULL",
            f"{own} AND EXISTS (SELECT 1 FROM {rows.relation} AS arrived WHERE arrived.{name} = present.{name})",
        ]

    def add_new(self, first_columns: Collection[str], *, repeats_nulls: bool, reload: bool) -> int:
        """Returns how many. With `reload`, rows from before a column was added get their values for it."""
        rows, listed = self._rows, self._rows.listed(self._rows.columns)
        added_later = [
            each for each in _values(rows) if each.name.lower() not in first_columns and each != self._cursor
        ]
        # These rows cannot be equal to their source's in every column.
        is_older = " OR ".join(f"{rows.dialect.name(each.name)} IS NULL" for each in added_later)

        def insert(table: str, condition: str) -> None:
            selected = f"SELECT {listed} FROM {table} AS unmatched WHERE {condition}"
            rows.warehouse.execute(f"INSERT INTO {rows.table} ({listed}) {selected}")

        with self._compared(added_later, is_older) as (unequal, unmatched):
            if added := rows.number_of(f"{unmatched} AS unmatched WHERE {_IS_ARRIVED}"):
                self._refuse_changed_rows(unmatched, repeats_nulls=repeats_nulls)
            if reload and added_later:
                for known in self._known:
                    rows.warehouse.execute(f"DELETE FROM {rows.table} AS present WHERE {known} AND ({is_older})")
                insert(rows.relation, is_older)
                insert(unequal, f"{_IS_ARRIVED} AND NOT ({is_older})")
                insert(unmatched, f"{_IS_PRESENT} AND ({is_older})")
            else:
                insert(unmatched, _IS_ARRIVED)
        return added

    @contextmanager
    def _compared(self, added_later: Sequence[Column], is_older: str) -> Iterator[tuple[str, str]]:
        """Tables of the rows that have no equal, and of those among them that have none in the first columns either."""
        rows, scratch_table = self._rows, self._rows.warehouse.scratch_table
        with ExitStack() as stack:
            unequal = stack.enter_context(
                scratch_table(_unmatched(rows, _both_sides(rows, self._known), _values(rows)))
            )
            if not added_later:
                yield unequal, unequal
                return
            first = [each for each in _values(rows) if each not in added_later]
            may_match = f"SELECT * FROM {unequal} AS unequal WHERE {_IS_ARRIVED} OR {is_older}"
            others = f"SELECT * FROM {unequal} AS unequal WHERE {_IS_PRESENT} AND NOT ({is_older})"
            yield (
                unequal,
                stack.enter_context(scratch_table(f"{_unmatched(rows, may_match, first)} UNION ALL {others}")),
            )

    def _refuse_changed_rows(self, unmatched: str, *, repeats_nulls: bool) -> None:
        """One row has gone and another has come: that may be one row, which would then be in the table twice."""
        name = f"unmatched.{self._name}"
        has_moved_on = f"{name} IS NULL" if repeats_nulls else "FALSE"
        found = self._rows.warehouse.fetch(
            f"""SELECT {name} FROM {unmatched} AS unmatched GROUP BY {name}
                HAVING min(_milkrun_arrived) = 0 AND (max(_milkrun_arrived) = 1 OR {has_moved_on}) LIMIT 1"""
        )
        for (value,) in found.rows:
            raise MilkrunError(
                f'a row whose "{self._cursor.name}" was {text_of(value) or "NULL"} has changed or gone since it was '
                'loaded, and may be added a second time; for rows that change, use the mode merge with a "key". '
                f"To go on, delete the rows with that value from {self._rows.target.name}"
            )
