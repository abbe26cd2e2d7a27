"""The mode append with a cursor: of the rows that are read again, only those that the table lacks are added."""

from collections.abc import Collection

from milkrun.core.errors import MilkrunError
from milkrun.core.text import text_of
from milkrun.tasks.load.modes.arrived import Arrived
from milkrun.tasks.load.target import MARKS, RUN_COLUMN
from milkrun.warehouses.types import Column


class Increment:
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
            own = f"({mark} IS NULL OR {mark} NOT IN ({labels_of_others}))"
        values = f"SELECT arrived.{name} FROM {rows.relation} AS arrived WHERE arrived.{name} IS NOT NULL"
        # This task's rows that may be among the arrived ones.
        self._known = (
            f"{rows.table} AS present WHERE {own} AND (present.{name} IS NULL OR present.{name} IN ({values}))"
        )

    def replace_known(self) -> None:
        """For --reload. Rows that the source no longer has at all stay, unless their cursor is NULL or shared."""
        self._rows.warehouse.execute(f"DELETE FROM {self._known}")
        self._rows.insert()

    def add_new(self, names: Collection[str], *, is_whole: bool) -> int:
        """Rows are compared by `names`. With `is_whole`, the source gave all its rows for each value of the cursor."""
        rows = self._rows
        compared = [
            each for each in rows.columns if each == self._cursor or each.name.lower() in set(names) - set(MARKS)
        ]
        alike = ", ".join(rows.dialect.partition_key(rows.exact(each, "both_sides"), each.type) for each in compared)
        # Equal rows are counted, since a source may rightly have the same row twice.
        query = f"""SELECT * FROM (
                SELECT *, row_number() OVER (PARTITION BY {alike}, _milkrun_arrived ORDER BY _milkrun_arrived)
                        AS _milkrun_number,
                    sum(_milkrun_arrived) OVER (PARTITION BY {alike}) AS _milkrun_there,
                    sum(1 - _milkrun_arrived) OVER (PARTITION BY {alike}) AS _milkrun_here
                FROM (
                    SELECT {rows.listed(rows.columns, "arrived")}, 1 AS _milkrun_arrived FROM {rows.relation} AS arrived
                    UNION ALL SELECT {rows.listed(rows.columns, "present")}, 0 FROM {self._known}
                ) AS both_sides
            ) AS counted
            WHERE _milkrun_number > CASE WHEN _milkrun_arrived = 1 THEN _milkrun_here ELSE _milkrun_there END"""
        with rows.warehouse.scratch_table(query) as unmatched:
            new = f"{unmatched} AS unmatched WHERE _milkrun_arrived = 1"
            if (added := rows.number_of(new)) and is_whole:
                self._refuse_changed_rows(unmatched)
            listed = rows.listed(rows.columns)
            rows.warehouse.execute(f"INSERT INTO {rows.table} ({listed}) SELECT {listed} FROM {new}")
        return added

    def _refuse_changed_rows(self, unmatched: str) -> None:
        """One row has gone and another has come: that may be one row, which would then be in the table twice."""
        name = f"unmatched.{self._name}"
        found = self._rows.warehouse.fetch(
            f"""SELECT {name} FROM {unmatched} AS unmatched GROUP BY {name}
                HAVING min(_milkrun_arrived) = 0 AND (max(_milkrun_arrived) = 1 OR {name} IS NULL) LIMIT 1"""
        )
        for (value,) in found.rows:
            raise MilkrunError(
                f'a row whose "{self._cursor.name}" was {text_of(value) or "NULL"} has changed since it was loaded, '
                'and would be added a second time; for rows that change, use the mode merge with a "key". To read all '
                "rows again in place of these, run with --reload",
                details={"needs_reload": True},
            )
