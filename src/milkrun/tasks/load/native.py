"""`native: true`: the warehouse reads the files itself, as text, and SQL proves each value before one commit."""

from contextlib import nullcontext
from pathlib import Path

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.text import count, shorten
from milkrun.stages.base import changed_while_read
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.arrivals import Arrival
from milkrun.tasks.load.batches import FILE_COLUMN, FILE_NUMBER, LINE
from milkrun.tasks.load.duplicates import refuse_twins
from milkrun.tasks.load.ledger import Ledger, LedgerEntry
from milkrun.tasks.load.native_values import Field, exact_form
from milkrun.tasks.load.rejects import REJECTS, forget_rejects
from milkrun.tasks.load.target import Target
from milkrun.tasks.load.write import TableWriter, Transferred, committing
from milkrun.warehouses.bulk import Bulk, bulk_of
from milkrun.warehouses.types import Column, ColumnType, TableName, find_column

_TEXT, _INTEGER = ColumnType("text"), ColumnType("integer")


def transfer(
    context: TaskContext, spec: Load, target: Target, known: list[LedgerEntry], arrivals: list[Arrival], scratch: Path
) -> Transferred:
    columns = _columns(spec, target)
    with context.warehouse() as warehouse:
        bulk, dialect = bulk_of(warehouse), warehouse.dialect
        own = [*columns, Column(FILE_COLUMN, _TEXT), Column(FILE_NUMBER, _INTEGER), Column(LINE, _INTEGER)]
        with bulk.scratch(bulk.no_rows([(dialect.name(name), kind) for name, kind in own])) as typed:
            reader, loaded = _Reader(bulk, spec, columns, typed), []
            for number, arrival in enumerate(arrivals):
                context.progress(f"loading file {number + 1:,} of {len(arrivals):,}")
                rows = reader.read(arrival, number)
                loaded.append(arrival.entry._replace(row_count=rows, purge="due" if spec.purge else ""))
            refuse_twins(spec, known, loaded)
            superseded = sum(entry.row_count for entry in loaded) - reader.distinct_keys() if spec.key else 0
            with committing(warehouse, target, known):
                writer = TableWriter(warehouse, spec, target)
                writer.shape_as(columns)
                values = [name for name, _ in columns if name.lower() not in map(str.lower, spec.key)]
                warnings = writer.check(known, arrivals, loaded, [(values, lambda: nullcontext(dialect.table(typed)))])
                writer.make_room(arrivals)
                writer.write_from(dialect.table(typed), [column.name for column in columns])
                if warehouse.describe(REJECTS):  # An ordinary load of these files may have left some.
                    forget_rejects(warehouse, target.name, [entry.file for entry in loaded])
                Ledger(warehouse, target.name).record(loaded, context.run, forget_others=spec.mode == "replace")
    return Transferred(loaded, superseded, [], [], warnings)


def _columns(spec: Load, target: Target) -> list[Column]:
    if target.existing:
        columns = [column for column in target.existing.columns if column.name.lower() != FILE_COLUMN]
    elif not (
        columns := [Column(target.dialect.new_name(name), target.declared[name.lower()]) for name in spec.columns]
    ):
        raise MilkrunError(f'a native load infers no types; create {target.name}, or declare all its "columns"')
    for name in (*spec.key, *spec.columns):
        find_column(columns, name, str(target.name))
    for column in columns:
        exact_form(column)
    return columns


class _Reader:
    """Gathers the proven rows of all files in the scratch table `typed`."""

    def __init__(self, bulk: Bulk, spec: Load, columns: list[Column], typed: TableName) -> None:
        self._bulk = bulk
        self._warehouse = bulk.warehouse
        self._dialect = bulk.warehouse.dialect
        self._spec = spec
        self._columns = columns
        self._typed = self._dialect.table(typed)
        self._raw = [f"c{at}" for at in range(len(columns))]
        self._keys = [find_column(columns, name, "the table") for name in spec.key]

    def read(self, arrival: Arrival, number: int) -> int:
        source = arrival.source
        with self._bulk.scratch(self._bulk.no_rows([(name, _TEXT) for name in self._raw])) as raw:
            try:
                self._bulk.load_text(raw, self._raw, source.location, self._spec.delimiter or ",")
                if not source.is_unchanged():
                    raise changed_while_read("it")
                return self._convert(self._dialect.table(raw), arrival.entry.file, number)
            except Stopped:
                raise
            except MilkrunError as error:
                raise MilkrunError(f"{source.name}: {error}. Nothing was loaded", retryable=error.retryable) from error

    def distinct_keys(self) -> int:
        keys = ", ".join(self._dialect.name(key.name) for key in self._keys)
        return int(self._warehouse.value(f"SELECT count(*) FROM (SELECT DISTINCT {keys} FROM {self._typed}) AS k"))

    def _convert(self, raw: str, file: str, number: int) -> int:
        columns, rows = self._under_header(raw) if self._spec.header else (self._columns, raw)
        fields = [Field(self._bulk, self._spec, *pair) for pair in zip(self._raw, columns, strict=True)]
        total = self._prove(fields, rows)
        if self._keys:
            self._prove_keys([field for field in fields if field.column in self._keys], rows)
        names = map(self._dialect.name, [*(column.name for column in columns), FILE_COLUMN, FILE_NUMBER])
        values = [*(field.value for field in fields), self._dialect.literal(file), str(number)]
        self._warehouse.execute(
            f"INSERT INTO {self._typed} ({', '.join(names)}) SELECT {', '.join(values)} FROM {rows}"
        )
        return total

    def _under_header(self, raw: str) -> tuple[list[Column], str]:
        """The file's columns and its other rows. A table has no first row: the header is the one that names them."""
        by_name = {column.name.lower(): column for column in self._columns}
        names = ", ".join(map(self._dialect.literal, by_name))
        titles = [f"LOWER(TRIM(REPLACE(COALESCE({name}, ''), CHR(65279), '')))" for name in self._raw]
        is_header = " AND ".join(f"{title} IN ({names})" for title in titles)
        found = self._warehouse.fetch(f"SELECT {', '.join(titles)} FROM {raw} WHERE {is_header} LIMIT 2").rows
        if len(found) > 1:
            raise MilkrunError("more than one line looks like its header; remove the repeats")
        if not found or set(found[0]) != set(by_name):
            raise MilkrunError(f"its header must name exactly these columns, in any order: {', '.join(by_name)}")
        return [by_name[title] for title in found[0]], f"(SELECT * FROM {raw} WHERE NOT ({is_header})) AS body"

    def _prove(self, fields: list[Field], rows: str) -> int:
        invalid = ", ".join(f"MIN(CASE WHEN {field.invalid} THEN {field.text} END)" for field in fields)
        total, *examples = self._warehouse.fetch(f"SELECT count(*), {invalid} FROM {rows}").rows[0]
        for field, example in zip(fields, examples, strict=True):
            if example is not None:
                name, kind = field.column.name, self._dialect.type_name(field.column.type)
                raise MilkrunError(f'"{shorten(example, 60)}" does not fit "{name}" ({kind}) exactly; fix the file')
        return int(total)

    def _prove_keys(self, keys: list[Field], rows: str) -> None:
        """Lines have no numbers here, so of two with one key neither is the later."""
        values = ", ".join(f"{key.value} AS k{at}" for at, key in enumerate(keys))
        names = [f"k{at}" for at in range(len(keys))]
        faulty = " OR ".join(["count(*) > 1", *(f"{name} IS NULL" for name in names)])
        query = (
            f"SELECT count(*), {', '.join(names)} FROM (SELECT {values} FROM {rows}) AS k GROUP BY {', '.join(names)}"
        )
        for times, *key in self._warehouse.fetch(f"{query} HAVING {faulty} LIMIT 1").rows:
            problem = "an empty key" if None in key else f"the key {', '.join(map(str, key))}"
            raise MilkrunError(
                f"it has {count(times, 'row')} with {problem}; a native merge needs one row a key in a file"
            )
