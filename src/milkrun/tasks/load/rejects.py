"""What `on_error` does with bad rows and unreadable files, and the table `milkrun.rejects`."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.core.errors import MilkrunError
from milkrun.core.text import count, shorten
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.batches import DELIMITER, BadRow, data_columns
from milkrun.tasks.load.hidden_cells import without_cells
from milkrun.tasks.load.ledger import table_key
from milkrun.tasks.load.spool import Spool
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import Column, ColumnType, TableName

REJECTS = TableName(("milkrun", "rejects"))
BAD_ROWS = pa.schema({"file_number": pa.int32(), "line": pa.int64(), "reason": pa.string(), "raw": pa.string()})

COLUMNS = [
    Column(name, ColumnType("integer" if name == "line" else "text"))
    for name in ("table_name", "file", "line", "reason", "raw")
]


def as_table(bad: Sequence[BadRow]) -> pa.Table:
    return pa.table(list(zip(*bad, strict=True))[: len(BAD_ROWS)], BAD_ROWS)


def raw_text(rows: pa.Table) -> pa.ChunkedArray:
    """Each row's cells as a line of CSV, with the file's own separator."""
    delimiter = (rows.schema.metadata or {}).get(DELIMITER, b",").decode()

    def field(cells: pa.ChunkedArray) -> pa.ChunkedArray:
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        return pc.if_else(pc.match_substring_regex(cells, rf'\A\z|["\r\n\x{ord(delimiter):02x}]'), quoted, cells)

    fields = (field(rows[name]) for name in data_columns(rows))
    return pc.binary_join_element_wise(*fields, delimiter, null_handling="replace")


def _without_cells(bad: pa.Table) -> pa.Table:
    """Those who may read `milkrun.rejects` need not be those for whom a file was encrypted."""
    reasons = pc.unique(bad["reason"])
    hidden = pa.array(map(without_cells, reasons.to_pylist()), pa.string()).take(pc.index_in(bad["reason"], reasons))
    return pa.table([bad["file_number"], bad["line"], hidden, pa.nulls(len(bad), pa.string())], BAD_ROWS)


def forget_rejects(warehouse: Warehouse, table: TableName, files: Sequence[str]) -> None:
    dialect = warehouse.dialect
    file, mine = dialect.name("file"), f"{dialect.name('table_name')} = {dialect.literal(table_key(table, warehouse))}"
    with warehouse.arrow_relation(pa.table({"file": pa.array(files, pa.string())})) as again:
        rejects = dialect.table(warehouse.own(REJECTS))
        warehouse.execute(f"DELETE FROM {rejects} WHERE {mine} AND {file} IN (SELECT {file} FROM {again})")


class Rejects:
    """Files are known by their position in `names`."""

    def __init__(self, on_error: str, names: list[str], spool: Spool, *, hides_cells: bool = False) -> None:
        self._hides_cells = hides_cells
        self._on_error = on_error
        self._names = names
        self._spool = spool
        self.counts: Counter[int] = Counter()
        # The first thing wrong with each file.
        self.problems: dict[int, str] = {}
        self._left_out: list[BadRow] = []

    @property
    def skipped(self) -> dict[int, str]:
        return self.problems if self._on_error == "skip_file" else {}

    def add(self, bad: pa.Table, advice: Sequence[Advice], *, has_good_rows: bool) -> None:
        """Takes rows of BAD_ROWS, in order. The advice, and whether its file has good rows, are about the first."""
        files = pc.run_end_encode(bad["file_number"].combine_chunks())
        starts = [0, *files.run_ends.to_pylist()]
        for number, start, end in zip(files.values.to_pylist(), starts, starts[1:], strict=False):
            _, line, reason, raw = bad.slice(start, 1).to_pylist()[0].values()
            problem = f"{self._names[number]}:{line}: {reason} (the row: {shorten(raw, 80)!r})"
            if self._on_error == "abort":
                without = Advice("to load the other rows without such ones", {"on_error": "continue"})
                ways = [*advice, without] if has_good_rows else advice
                problem += ". Nothing was loaded; correct this and run again"
                raise refusal(problem, ways, file=self._names[number], line=line)
            self.problems.setdefault(number, problem)
            self.counts[number] += end - start
        self._spool.add(bad)

    def keep_on_record(self, left_out: Sequence[BadRow]) -> None:
        """Rows that are not data, such as totals. They are stored with the bad rows, but do not count as such."""
        self._left_out += left_out

    def refuse_file(self, number: int, error: MilkrunError) -> None:
        if self._on_error != "skip_file" or error.retryable:
            raise error
        if number not in self.problems:
            self.problems[number] = str(error)
            self._spool.add(as_table([BadRow(number, 0, str(error), "")]))

    def warning(self, number: int) -> str:
        if self._on_error == "skip_file":
            return f"skipped {self._names[number]}: {self.problems[number]}"
        rows = count(self.counts[number], "row")
        return f"{rows} of {self._names[number]} went to {REJECTS}; the first is {self.problems[number]}"

    def store(self, warehouse: Warehouse, table: TableName, files: Sequence[str]) -> None:
        """In place of the earlier rejects of `files`. The caller holds the transaction."""
        dialect = warehouse.dialect
        warehouse.create_table(warehouse.own(REJECTS), COLUMNS)
        rejects, key = dialect.table(warehouse.own(REJECTS)), dialect.literal(table_key(table, warehouse))
        table_name, file, line, reason, raw = (dialect.name(column.name) for column in COLUMNS)
        forget_rejects(warehouse, table, files)
        if self._left_out and not self.skipped:  # An attempt that skips a file is made again without it.
            self._spool.add(as_table(self._left_out))
        elif not self.problems:
            return
        names = pa.array(self._names, pa.string())
        named = (
            batch.append_column("file", names.take(batch["file_number"]))
            for bad in self._spool.drain()
            for batch in (_without_cells(bad) if self._hides_cells else bad).to_batches()
        )
        rows = pa.RecordBatchReader.from_batches(BAD_ROWS.append(pa.field("file", pa.string())), named)
        with warehouse.arrow_relation(rows) as new:
            warehouse.execute(
                f"""INSERT INTO {rejects} ({table_name}, {file}, {line}, {reason}, {raw})
                    SELECT {key}, {file}, NULLIF({line}, 0), {reason}, {raw} FROM {new}"""
            )
