"""Writes prepared files into the table: columns, rows, rejects and ledger entries commit together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.core.text import some
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.arrivals import Arrival
from milkrun.tasks.load.audit import Audit
from milkrun.tasks.load.batches import FILE_COLUMN, FILE_NUMBER, LINE, RESERVED
from milkrun.tasks.load.conventions import store_conventions
from milkrun.tasks.load.duplicates import refuse_twins
from milkrun.tasks.load.layout import layout_warnings
from milkrun.tasks.load.ledger import Ledger, LedgerEntry
from milkrun.tasks.load.merge import Comparable, Merger
from milkrun.tasks.load.prepare import Prepared, prepare
from milkrun.tasks.load.schema import SchemaPlan
from milkrun.tasks.load.shape import create, shape
from milkrun.tasks.load.spool import Spool
from milkrun.tasks.load.target import Target
from milkrun.tasks.load.turns import overtaken
from milkrun.tasks.load.whole import with_file_names, write_as_a_whole
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import Column


class TableWriter:
    def __init__(self, warehouse: Warehouse, spec: Load, target: Target) -> None:
        self._warehouse = warehouse
        self._spec = spec
        self._target = target
        self._name = warehouse.dialect.name
        self._table = warehouse.dialect.table(target.place)
        self._has_file_column = not target.existing or FILE_COLUMN in target.columns
        # Those that the files fill.
        self._columns: Sequence[Column] = ()
        self._merger: Merger | None = None

    def shape_as(self, columns: Sequence[Column]) -> None:
        """Creates a missing table, and leaves an existing one as it is."""
        self._columns = columns
        create(self._warehouse, self._spec, self._target, columns, FILE_COLUMN)

    def shape(self, plan: SchemaPlan) -> None:
        self._columns = [Column(column.name, column.type) for column in plan.columns.values()]
        shape(self._warehouse, self._spec, self._target, plan.columns, FILE_COLUMN)

    def check(
        self,
        known: Sequence[LedgerEntry],
        arrivals: Sequence[Arrival],
        read: Sequence[LedgerEntry],
        rows: Iterable[Comparable],
    ) -> list[str]:
        """Refuses what would lose or double rows, once the table has its shape. Returns warnings."""
        spec = self._spec
        warnings = layout_warnings(self._warehouse, spec, self._target)
        if spec.mode == "merge":
            self._merger = Merger(self._warehouse, spec, self._target, self._columns, arrivals)
            return warnings + self._merger.check(known, rows)
        empties = spec.mode == "replace" and not spec.allow_empty and not any(entry.row_count for entry in read)
        if empties and self._warehouse.value(f"SELECT 1 FROM {self._table} LIMIT 1"):
            files = some([entry.file for entry in read], 3)
            raise refusal(
                f"there are no rows in {files}, so {self._target.name} would be emptied",
                [Advice("if that is right", {"allow_empty": True})],
            )
        return warnings

    def make_room(self, arrivals: Sequence[Arrival]) -> None:
        """Deletes the rows that this load brings again."""
        again = [arrival.entry.file for arrival in arrivals if arrival.loaded_before]
        if self._spec.mode == "replace":
            self._warehouse.execute(f"DELETE FROM {self._table} WHERE TRUE")
        elif self._spec.mode == "append" and again:
            self._delete_rows_of(again)

    def write(self, typed: Spool, file_names: Sequence[str]) -> int:
        """One statement for each stretch of files with the same columns, so that later files come later."""
        written = 0
        tables, names = typed.drain(), pa.array(file_names, pa.string())
        for schema, stretch in groupby(typed.schemas):
            rows = pa.RecordBatchReader.from_batches(
                schema.append(pa.field(FILE_COLUMN, pa.dictionary(pa.int32(), pa.string()))),
                with_file_names(islice(tables, len(list(stretch))), names),
            )
            columns = [name for name in schema.names if name not in (FILE_NUMBER, LINE)]
            columns += [FILE_COLUMN] if self._has_file_column else []
            if self._merger:
                with self._warehouse.arrow_relation(rows) as relation:
                    written += self._merger.merge(relation, columns)
            else:
                own = pa.schema(map(rows.schema.field, columns))
                selected = pa.RecordBatchReader.from_batches(own, (batch.select(own.names) for batch in rows))
                written += self._warehouse.append(self._target.place, selected)
        return written

    def write_from(self, relation: str, names: list[str]) -> None:
        """For rows that are in the warehouse already, with their file's name and number."""
        names = [*names, FILE_COLUMN] if self._has_file_column else names
        own = ", ".join(map(self._name, self._warehouse.names_in(self._target.place, names)))
        insert = f"INSERT INTO {self._table} ({own}) SELECT {', '.join(map(self._name, names))} FROM {relation}"
        if self._merger:
            self._merger.merge(relation, names)
        else:
            self._warehouse.execute(insert)

    def _has_rows_of_others(self) -> bool:
        unmarked = f"{self._name(FILE_COLUMN)} IS NULL" if self._has_file_column else "TRUE"
        return bool(self._warehouse.value(f"SELECT 1 FROM {self._table} WHERE {unmarked} LIMIT 1"))

    def _delete_rows_of(self, files: list[str]) -> None:
        column = self._name(FILE_COLUMN)
        if self._has_rows_of_others():
            raise MilkrunError(
                f"{self._target.name} has rows with no {FILE_COLUMN}, so loading {some(files)} again "
                "could double them; empty the table first"
            )
        if self._has_file_column:
            with self._warehouse.arrow_relation(pa.table({FILE_COLUMN: files})) as names:
                self._warehouse.execute(f"DELETE FROM {self._table} WHERE {column} IN (SELECT {column} FROM {names})")


def _comparable_rows(warehouse: Warehouse, typed: Spool, key: Sequence[str]) -> Iterator[Comparable]:
    """A file says nothing of a column that it lacks, so columns are compared among the files that have them."""
    schemas, wanted = list(dict.fromkeys(typed.schemas)), {*map(str.lower, key), *RESERVED}
    if not schemas:
        return
    groups: dict[tuple[pa.Schema, ...], list[str]] = defaultdict(list, {tuple(schemas): []})
    for name in dict.fromkeys(name for schema in schemas for name in schema.names if name.lower() not in wanted):
        groups[tuple(schema for schema in schemas if name in schema.names)].append(name)

    def lend(having: tuple[pa.Schema, ...], names: list[str]) -> AbstractContextManager[str]:
        own = pa.schema(field for field in having[0] if field.name in names or field.name.lower() in wanted)
        tables = (table.select(own.names) for table in typed if table.schema in having)
        batches = (batch for table in tables for batch in table.to_batches())
        return warehouse.arrow_relation(pa.RecordBatchReader.from_batches(own, batches))

    for having, names in groups.items():
        yield names, partial(lend, having, names)


# For fewer bytes, opening the warehouse again takes longer than reading them.
_WORTH_LETTING_GO = 10_000_000


class Transferred(NamedTuple):
    loaded: list[LedgerEntry]
    # In a merge: rows that gave way to a newer one with the same key.
    superseded: int
    skipped: list[LedgerEntry]
    # Of rows and files that were left out.
    losses: list[str]
    warnings: list[str]
    # What else the headline is to say.
    remark: str = ""


def transfer(
    context: TaskContext,
    spec: Load,
    target: Target,
    known: list[LedgerEntry],
    arrivals: list[Arrival],
    scratch: Path,
    audit: Audit,
    snapshot_at: datetime | None,
) -> Transferred:
    if sum(arrival.entry.size for arrival in arrivals) > _WORTH_LETTING_GO:
        context.resources.release_idle()
    prepared, attempts = prepare(context, spec, target, arrivals, scratch)
    if attempts and spec.takes_every_match:  # The others are needed again, once the skipped files are fixed.
        spec = replace(spec, purge=False)
    readings = [*attempts, prepared.reading] if prepared else attempts
    losses = [reading.rejects.warning(number) for reading in readings for number in reading.rejects.problems]
    if not prepared and (spec.takes_every_match or not target.existing):
        raise MilkrunError(
            "\n".join([f"every file was skipped, so there is nothing to make up {target.name}", *losses[:20]])
        )
    loaded = _entries(spec, prepared) if prepared else []
    refuse_twins(spec, known, loaded)
    if prepared:
        _refuse_order_by_text(spec, prepared.plan)
    context.progress(f"writing to {target.name}")
    with context.warehouse() as warehouse, audit.around(warehouse), committing(warehouse, target, known):
        for attempt in attempts:
            attempt.rejects.store(warehouse, target.name, [attempt.names[number] for number in attempt.rejects.skipped])
        superseded, warnings, remark = (
            _write(context, warehouse, spec, target, known, prepared, loaded, snapshot_at) if prepared else (0, [], "")
        )
        audit.judge(warehouse)
    skipped = [attempt.arrivals[number].entry for attempt in attempts for number in attempt.rejects.skipped]
    return Transferred(loaded, superseded, skipped, losses, warnings, remark)


@contextmanager
def committing(warehouse: Warehouse, target: Target, known: list[LedgerEntry]) -> Iterator[None]:
    ledger = Ledger(warehouse, target.name)
    if not (target.existing or warehouse.has_transactional_ddl):
        # Were the table created and the rest lost, a dropped table's entries would pass for the new one's.
        ledger.forget_if_dropped()
    with warehouse.transaction():
        ledger.require_unchanged(overtaken(target))
        if target.existing and _contents(ledger.entries()) != _contents(known):
            raise overtaken(target)
        yield


def _entries(spec: Load, prepared: Prepared) -> list[LedgerEntry]:
    return [
        arrival.entry._replace(
            row_count=prepared.good_rows[number],
            rejected_count=prepared.reading.rejects.counts[number],
            purge="due" if spec.purge else "",
        )
        for number, arrival in enumerate(prepared.reading.arrivals)
    ]


def _refuse_order_by_text(spec: Load, plan: SchemaPlan) -> None:
    """One stray cell makes a column text, where 9 comes after 10."""
    column = None if spec.order_by in (None, "name", "modified") else plan.columns.get(str(spec.order_by).lower())
    if column and column.origin == "inferred" and column.type.kind == "text":
        raise refusal(
            f'"order_by" names the column "{column.name}", whose values are not all numbers or times; fix the file',
            [Advice("if they are to be compared as text", {"columns": {column.name: "text"}})],
        )


def _refuse_wrapped_keys(warehouse: Warehouse, target: Target, wrapped: set[str]) -> None:
    """Earlier versions stored `="00501"` as it stood, and such a row would get a twin with the key 00501."""
    table = target.dialect.table(target.place)
    for column in (target.columns[key] for key in sorted(wrapped & target.keys & target.columns.keys())):
        name = target.dialect.name(column.name)
        has_wrapper = f"""{name} LIKE '="%"'"""
        if column.type.kind == "text" and warehouse.value(f"SELECT 1 FROM {table} WHERE {has_wrapper} LIMIT 1"):
            raise MilkrunError(
                f'{target.name} has keys like ="00501", which files now give as 00501, so a merge would double those '
                f"rows; first run: UPDATE {table} SET {name} = substr({name}, 3, length({name}) - 3) "
                f"WHERE {has_wrapper}"
            )


def _write(
    context: TaskContext,
    warehouse: Warehouse,
    spec: Load,
    target: Target,
    known: list[LedgerEntry],
    prepared: Prepared,
    entries: list[LedgerEntry],
    snapshot_at: datetime | None,
) -> tuple[int, list[str], str]:
    reading = prepared.reading
    _refuse_wrapped_keys(warehouse, target, reading.spellings.wrapped)
    writer = TableWriter(warehouse, spec, target)
    writer.shape(prepared.plan)
    superseded, remark = 0, ""
    if spec.mode == "period" or spec.takes_snapshots:
        remark, warnings = write_as_a_whole(context, warehouse, spec, target, prepared, snapshot_at)
        warnings += layout_warnings(warehouse, spec, target)
    else:
        warnings = writer.check(known, reading.arrivals, entries, _comparable_rows(warehouse, prepared.typed, spec.key))
        writer.make_room(reading.arrivals)
        written = writer.write(prepared.typed, reading.names)
        superseded = prepared.good_rows.total() - written if warehouse.has_transactional_ddl else 0
    if (spec.partition_by or spec.cluster_by) and not (target.existing or warehouse.has_layouts):
        context.note(f'"partition_by" and "cluster_by" are for BigQuery, and have no effect on {target.dialect.id}')
    reading.rejects.store(warehouse, target.name, reading.names)
    if (conventions := reading.conventions()) != target.conventions or not target.existing:
        store_conventions(warehouse, target.name, conventions)
    starts_afresh = spec.mode == "replace" or not target.existing
    Ledger(warehouse, target.name).record(entries, context.run, forget_others=starts_afresh)
    return superseded, [*prepared.warnings, *warnings], remark


def _contents(entries: list[LedgerEntry]) -> dict[str, str]:
    return {entry.file: entry.sha256 for entry in entries}
