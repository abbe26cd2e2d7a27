"""`native: true`: the warehouse reads the files itself, as text, and SQL proves each value before one commit."""

from contextlib import nullcontext

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError, Stopped
from milkrun.stages.base import changed_while_read
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.arrivals import Arrival
from milkrun.tasks.load.batches import FILE_COLUMN, FILE_NUMBER, LINE
from milkrun.tasks.load.duplicates import refuse_twins
from milkrun.tasks.load.ledger import Ledger, LedgerEntry
from milkrun.tasks.load.native_sql import FileSql, filled_columns, has_header_row, raw_columns, title
from milkrun.tasks.load.rejects import REJECTS, forget_rejects
from milkrun.tasks.load.target import Target
from milkrun.tasks.load.write import TableWriter, Transferred, committing
from milkrun.warehouses.bulk import Bulk, bulk_of
from milkrun.warehouses.types import Column, ColumnType, TableName, find_column

_TEXT, _INTEGER = ColumnType("text"), ColumnType("integer")


def transfer(
    context: TaskContext, spec: Load, target: Target, known: list[LedgerEntry], arrivals: list[Arrival]
) -> Transferred:
    columns = filled_columns(spec, target)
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
                if warehouse.describe(warehouse.own(REJECTS)):  # An ordinary load of these files may have left some.
                    forget_rejects(warehouse, target.name, [entry.file for entry in loaded])
                Ledger(warehouse, target.name).record(loaded, context.run, forget_others=spec.mode == "replace")
    return Transferred(loaded, superseded, [], [], warnings)


class _Reader:
    """Gathers the proven rows of all files in the scratch table `typed`."""

    def __init__(self, bulk: Bulk, spec: Load, columns: list[Column], typed: TableName) -> None:
        self._bulk = bulk
        self._warehouse = bulk.warehouse
        self._dialect = bulk.warehouse.dialect
        self._spec = spec
        self._columns = columns
        self._typed = self._dialect.table(typed)
        self._raw = dict(raw_columns(bulk, spec, columns))
        self._keys = [find_column(columns, name, "the table") for name in spec.key]

    def read(self, arrival: Arrival, number: int) -> int:
        source = arrival.source
        with self._bulk.scratch(self._bulk.no_rows(list(self._raw.items()))) as raw:
            try:
                self._bulk.load_text(raw, list(self._raw), source.location, self._spec)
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
        columns = self._as_in_header(raw) if has_header_row(self._spec) else self._columns
        sql = FileSql(self._bulk, self._spec, columns, raw)
        problem, total = self._warehouse.fetch(f"SELECT {sql.problem()} AS problem, {sql.count} AS total").rows[0]
        if problem:
            raise MilkrunError(f"{problem}; fix the file")
        names, rows = sql.typed(**{FILE_COLUMN: self._dialect.literal(file), FILE_NUMBER: str(number)})
        self._warehouse.execute(f"INSERT INTO {self._typed} ({', '.join(names)}) {rows}")
        return int(total)

    def _as_in_header(self, raw: str) -> list[Column]:
        by_name = {column.name.lower(): column for column in self._columns}
        names = ", ".join(map(self._dialect.literal, by_name))
        titles = list(map(title, self._raw))
        is_header = " AND ".join(f"{each} IN ({names})" for each in titles)
        found = self._warehouse.fetch(f"SELECT {', '.join(titles)} FROM {raw} WHERE {is_header} LIMIT 2").rows
        if len(found) > 1:
            raise MilkrunError("more than one line looks like its header; remove the repeats")
        if not found or set(found[0]) != set(by_name):
            raise MilkrunError(f"its header must name exactly these columns, in any order: {', '.join(by_name)}")
        return [by_name[each] for each in found[0]]
