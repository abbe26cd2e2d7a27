"""Merges rows by key, so that an older row never takes the place of a newer one."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import chain, combinations, product
from typing import NamedTuple

import pyarrow as pa

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.core.text import count, shorten, text_of
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.arrivals import Arrival
from milkrun.tasks.load.batches import FILE_COLUMN, FILE_NUMBER, LINE
from milkrun.tasks.load.file_order import FileAge, FileOrder
from milkrun.tasks.load.ledger import Ledger, LedgerEntry
from milkrun.tasks.load.modes.upsert import merge_statement
from milkrun.tasks.load.target import Target
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import Column, find_column

# Columns beside the key, and a way to lend the warehouse all arriving rows that have them.
Comparable = tuple[Sequence[str], Callable[[], AbstractContextManager[str]]]

# With more pairs of files than this, it is quicker to ask the warehouse which of them share a key.
_MOST_PAIRS = 20_000


class _Overlap(NamedTuple):
    """Rows of one arriving file. Files of the load are given by their numbers."""

    file: int
    # The last file of the load that has their keys.
    winner: int
    # The `_file` of the table's rows with their keys.
    holder: str | None
    unlike_winner: int
    unlike_table: int


class Merger:
    """For a table that has its columns already. The arrivals are in the order of `FileOrder.sorted`."""

    def __init__(
        self, warehouse: Warehouse, spec: Load, target: Target, columns: Sequence[Column], arrivals: Sequence[Arrival]
    ) -> None:
        self._warehouse = warehouse
        self._spec = spec
        self._target = target
        self._arrivals = arrivals
        self._ages = list(map(FileAge.arriving, arrivals))
        self._name = warehouse.dialect.name
        self._table = warehouse.dialect.table(target.place)
        self._columns = columns
        self._keys = [column for column in columns if column.name.lower() in map(str.lower, spec.key)]
        described = warehouse.describe(target.place)
        self._own = {each.name.lower(): self._name(each.name) for each in (described.columns if described else ())}
        self._rank_by: str | None = None
        if spec.order_by not in (None, "name", "modified"):
            self._rank_by = find_column(columns, str(spec.order_by), '"order_by": the load').name
        # A file of this load, by number, and the `_file` of rows that it must leave alone.
        self._late: set[tuple[int, str]] = set()

    def check(self, known: Sequence[LedgerEntry], comparables: Iterable[Comparable]) -> list[str]:
        """Call it before `merge`. Returns warnings."""
        if not self._keys:  # No file has a header.
            return []
        if self._target.existing:
            self._refuse_repeated_key()
        warnings = []
        if self._spec.order_by == "modified" and "modified" in self._own:
            warnings.append('"order_by: modified" means the time of each file; for the column, write "Modified"')
        return warnings if self._rank_by else warnings + self._check_order(known, comparables)

    def merge(self, relation: str, names: Sequence[str]) -> int:
        if not self._late:
            return self._warehouse.execute(self._statement(relation, names, ""))
        numbers, holders = zip(*self._late, strict=True)
        number, holder = self._name(FILE_NUMBER), self._name(FILE_COLUMN)
        with self._warehouse.arrow_relation(pa.table({FILE_NUMBER: numbers, FILE_COLUMN: holders})) as late:
            not_late = f"""AND NOT EXISTS (
                SELECT 1 FROM {self._table} AS newer
                JOIN {late} AS late ON late.{holder} = newer.{self._own[FILE_COLUMN]}
                WHERE late.{number} = ranked.{number} AND {self._same_key("newer", "ranked")})"""
            return self._warehouse.execute(self._statement(relation, names, not_late))

    def _statement(self, relation: str, names: Sequence[str], only: str) -> str:
        present = {self._name(name): self._own[name.lower()] for name in names}
        latest_first, is_newer = f"{self._name(FILE_NUMBER)} DESC, {self._name(LINE)} DESC", ""
        if self._rank_by:
            if self._rank_by not in names:
                raise MilkrunError(f'a file lacks the column "{self._rank_by}", which "order_by" names; add it there')
            rank = self._name(self._rank_by)
            latest_first = f"{rank} DESC NULLS LAST, {latest_first}"
            is_newer = f"(present.{present[rank]} IS NULL OR arrived.{rank} >= present.{present[rank]})"
        latest = f"""(SELECT * FROM (
                SELECT *, row_number() OVER (PARTITION BY {self._partition()} ORDER BY {latest_first})
                    AS _milkrun_rank FROM {relation}
            ) AS ranked WHERE _milkrun_rank = 1 {only})"""
        return merge_statement(self._table, latest, self._same_key("present", "arrived"), present, is_newer)

    def _partition(self) -> str:
        return ", ".join(self._target.dialect.partition_key(self._name(name), kind) for name, kind in self._keys)

    def _same_key(self, table: str, rows: str) -> str:
        return " AND ".join(f"{table}.{self._own[name.lower()]} = {rows}.{self._name(name)}" for name, _ in self._keys)

    def _refuse_repeated_key(self) -> None:
        keys = [self._own[key.name.lower()] for key in self._keys]
        listed, filled = ", ".join(keys), " AND ".join(f"{key} IS NOT NULL" for key in keys)
        query = f"SELECT count(*), {listed} FROM {self._table} WHERE {filled} GROUP BY {listed} HAVING count(*) > 1"
        for times, *values in self._warehouse.fetch(f"{query} LIMIT 1").rows:
            key = ", ".join(f"{each.name} = {text_of(value)}" for each, value in zip(self._keys, values, strict=True))
            raise MilkrunError(
                f"{self._target.name} already has {times:,} rows with {shorten(key, 120)}, and a merge needs one row "
                'for each key; delete the extra rows, or add to "key" the columns that tell them apart'
            )

    def _check_order(self, known: Sequence[LedgerEntry], comparables: Iterable[Comparable]) -> list[str]:
        ages, order = self._ages, FileOrder(self._spec.order_by, known, self._arrivals)
        entries = {entry.file: entry for entry in known}
        loads = Ledger(self._warehouse, self._target.name).loads() if known else []
        loaded = {load.file: FileAge.loaded(entries[load.file], load) for load in loads if load.file in entries}
        pairs = chain(combinations(reversed(ages), 2), product(ages, loaded.values()))
        if len(ages) * (len(ages) + len(loaded)) <= _MOST_PAIRS and all(order.compare(*pair) > 0 for pair in pairs):
            return []
        kept: Counter[int] = Counter()
        newer: dict[int, str] = {}
        change_unmarked: set[int] = set()
        for names, lend in comparables:
            with lend() as relation:
                overlaps = self._overlaps(relation, names)
            differing: Counter[int] = Counter()
            for each in overlaps:
                age = ages[each.file]
                if each.unlike_winner and order.compare(ages[each.winner], age) <= 0:
                    raise self._doubt(order, ages[each.winner], age)
                if each.holder in loaded and (verdict := order.compare(age, loaded[each.holder])) <= 0:
                    if verdict == 0 and each.unlike_table:
                        raise self._doubt(order, age, loaded[each.holder])
                    # Equal rows keep their `_file` too, or a file between the two would pass for newer.
                    self._late.add((each.file, each.holder))
                    if each.unlike_table:
                        differing[each.file] += each.unlike_table
                        newer[each.file] = each.holder
                elif each.holder is None and each.unlike_table:
                    change_unmarked.add(each.file)
            kept |= differing
        self._require_newest(order, [ages[file] for file in sorted(change_unmarked)], loaded)
        return [
            f"{ages[file].file} came after the newer {newer[file]}, so {count(rows, 'row')} of it changed nothing"
            for file, rows in sorted(kept.items())
        ]

    def _overlaps(self, relation: str, names: Sequence[str]) -> list[_Overlap]:
        number, columns = self._name(FILE_NUMBER), [self._name(name) for name in names]
        last = f"OVER (PARTITION BY {self._partition()} ORDER BY {number} DESC)"
        winners = "".join(f", first_value({name}) {last} AS _milkrun_{at}" for at, name in enumerate(columns))
        unlike_winner = (f"arrived.{name} IS DISTINCT FROM _milkrun_{at}" for at, name in enumerate(columns))
        unlike_table = (
            f"arrived.{self._name(name)} IS DISTINCT FROM present.{self._own[name.lower()]}" for name in names
        )
        in_table = f"present.{self._own[self._keys[0].name.lower()]} IS NOT NULL"
        holder = f"present.{self._own[FILE_COLUMN]}" if FILE_COLUMN in self._own else "NULLIF('', '')"

        def rows(condition: str, differences: Iterable[str]) -> str:
            any_differs = " OR ".join(f"({each})" for each in differences) or "FALSE"
            return f"count(CASE WHEN {condition} AND ({any_differs}) THEN 1 END)"

        query = f"""SELECT arrived.{number}, _milkrun_winner, {holder},
                {rows(f"arrived.{number} <> _milkrun_winner", unlike_winner)},
                {rows(f"arrived.{number} = _milkrun_winner AND {in_table}", unlike_table)}
            FROM (
                SELECT *, first_value({number}) {last} AS _milkrun_winner{winners} FROM (
                    SELECT *, row_number() OVER (
                        PARTITION BY {self._partition()}, {number} ORDER BY {self._name(LINE)} DESC
                    ) AS _milkrun_rank FROM {relation}
                ) AS ranked WHERE _milkrun_rank = 1
            ) AS arrived LEFT JOIN {self._table} AS present ON {self._same_key("present", "arrived")}
            GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"""
        return [_Overlap(*row) for row in self._warehouse.fetch(query).rows]

    def _require_newest(self, order: FileOrder, ages: Sequence[FileAge], loaded: Mapping[str, FileAge]) -> None:
        """They would change rows that may be from any loaded file."""
        arriving = {each.file for each in self._ages}
        others = [each for each in loaded.values() if each.file not in arriving]
        if found := order.first_rival(ages, others):
            age, rival = found
            rules = {"name": order.by_name, "modified": order.by_time}
            raise refusal(
                f"{age.file} may be older than {rival.file}, and would change rows of {self._target.name} that have "
                f"no {FILE_COLUMN} to tell which file they are from; take the file away, or leave those rows out of it",
                self._by_columns()
                + [
                    Advice(f"if {age.file} should win", {"order_by": key})
                    for key, rule in rules.items()
                    if all(each.location == age.location or rule(age, each) > 0 for each in others)
                ],
            )

    def _doubt(self, order: FileOrder, one: FileAge, other: FileAge) -> MilkrunError:
        rules = [("name", order.by_name), ("modified", order.by_time)]
        advice = [
            Advice(f"if {(one if rule(one, other) > 0 else other).file} is the newer", {"order_by": key})
            for key, rule in (rules if order.names_tell(one, other) else reversed(rules))
            if key != self._spec.order_by
        ]
        return refusal(
            f"{one.file} and {other.file}{', which was loaded earlier,' if other.is_loaded else ''} have different "
            "values for the same key, and their names and times leave in doubt which is the newer",
            advice + self._by_columns(),
        )

    def _by_columns(self) -> list[Advice]:
        # In lower case, `modified` would mean the file's time.
        names = (
            name.title() if name in ("name", "modified") else name
            for name, kind in self._columns
            if kind.kind in ("date", "timestamp", "timestamptz") and (name, kind) not in self._keys
        )
        return [Advice(f'if the row with the latest "{name}" should win', {"order_by": name}) for name in names][:2]
