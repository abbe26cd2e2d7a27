"""The first pass: reads the files as text, and infers the types of their columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import pyarrow as pa

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.parallel import in_bunches, in_parallel
from milkrun.core.text import count
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.arrivals import Arrival
from milkrun.tasks.load.batches import (
    BATCH_BYTES,
    FILE_COLUMN,
    RESERVED,
    Batch,
    InputFile,
    Piece,
    combined,
    data_columns,
)
from milkrun.tasks.load.conventions import Conventions
from milkrun.tasks.load.formats import Spellings
from milkrun.tasks.load.infer import TypeInference
from milkrun.tasks.load.readers.detect import read_file
from milkrun.tasks.load.rejects import Rejects
from milkrun.tasks.load.spool import Spool
from milkrun.tasks.load.summaries.whole_file import WholeFile
from milkrun.tasks.load.target import Target


class ParsedFiles:
    """What the files of one load hold. Files are known by their position in `arrivals`."""

    def __init__(
        self, context: TaskContext, spec: Load, target: Target, arrivals: Sequence[Arrival], scratch: Path
    ) -> None:
        self._context = context
        self._spec = spec
        self._target = target
        self.arrivals = arrivals
        self.names = [arrival.entry.file for arrival in arrivals]
        sheet = target.conventions.get(("", "sheet"), "")
        columns = target.columns.keys() - {FILE_COLUMN}
        self.files = [
            InputFile(arrival.path, arrival.source.name, number, spec, scratch, {}, context.stop, columns, sheet)
            for number, arrival in enumerate(arrivals)
        ]
        self.text = Spool(scratch / "text", context.stop)
        bad_rows = Spool(scratch / "rejects", context.stop)
        self.rejects = Rejects(spec.on_error, self.names, bad_rows, hides_cells=bool(spec.decrypt))
        self.spellings = Spellings(spec, self.names, target)
        self._inference = TypeInference(spec, target, self.spellings)
        # By column name in lower case.
        self.evidence = self._inference.evidence
        self.headers: dict[int, list[str]] = {}
        self.row_counts: Counter[int] = Counter()
        # On the rows that were left out, and the control totals that were verified.
        self.notes: list[str] = []
        self._marks_of_totals: list[tuple[int, str, str]] = []

    def read(self) -> None:
        inspect = self._inference.inspect
        for rows, findings in in_parallel(lambda rows: (rows, inspect(rows)), combined(self._parsed())):
            self.text.add(rows)
            self._inference.add(findings)
        if not self.rejects.skipped:
            self._inference.settle_spellings(self.text, self.rejects.refuse_file)
            self._require_marks_of_totals()

    def _require_marks_of_totals(self) -> None:
        """A total that was verified with 1.200 as 1200 must not let it load as 1.2."""
        for number, column, mark in self._marks_of_totals:
            key = column.lower()
            is_number = (
                key in self.evidence and (self._target.fixed_type(key) or self.evidence[key].type).kind != "text"
            )
            if is_number and self.spellings.choices.made[key].get(number, ".") != mark:
                problem = f'{self.names[number]}: "{column}" agrees with its total only if its decimal mark is "{mark}"'
                self.rejects.refuse_file(number, refusal(problem, [Advice("if it is", {"decimal": {column: mark}})]))

    def conventions(self) -> Conventions:
        """The table's, with what these files have settled."""
        whole = {("", topic): file.understood.get(topic) for file in self.files for topic in ("sheet", "total")}
        stated = {place: value for place, value in whole.items() if value}
        return {**self._target.conventions, **stated, **self.spellings.conventions()}

    def _pieces(self) -> Iterator[tuple[int, Piece | MilkrunError]]:
        for arrival, file in zip(self.arrivals, self.files, strict=True):
            try:
                for piece in read_file(file):
                    self._context.stop.check()
                    yield file.number, piece
            except Stopped:
                raise
            except MilkrunError as error:
                arrival.confirm_unchanged()  # A file that is being written is not a bad one.
                yield file.number, error
            arrival.confirm_unchanged()

    def _parse(self, numbered: tuple[int, Piece | MilkrunError]) -> tuple[int, Batch | MilkrunError]:
        number, piece = numbered
        try:
            return number, piece if isinstance(piece, MilkrunError) else self._named(piece(), number)
        except MilkrunError as error:
            return number, error

    def _parsed(self) -> Iterator[pa.Table]:
        total, usual_total = 0, self._target.conventions.get(("", "total"), "")
        # Small files go to a thread together, about a batch at a time.
        largest = max((arrival.entry.size for arrival in self.arrivals), default=0)
        parsed = in_bunches(self._parse, self._pieces(), max(1, min(128, BATCH_BYTES // (largest + 1))))
        for number, batches in groupby(parsed, key=itemgetter(0)):
            file = self.files[number]._replace(usual_total=usual_total)
            whole = WholeFile(file, self.arrivals[number], self.rejects)
            for _, batch in batches:
                if isinstance(batch, MilkrunError):
                    whole.refuse(batch)
                    continue
                self.headers[number] = list(dict.fromkeys([*self.headers.get(number, ()), *data_columns(batch.rows)]))
                total += len(batch.rows)
                self._context.progress(f"reading file {number + 1:,} of {len(self.names):,}: {count(total, 'row')}")
                yield from whole.add(batch)
            yield from whole.finish()
            usual_total = file.understood.get("total", usual_total)
            self.row_counts[number] = whole.row_count
            self.notes += whole.notes
            self._marks_of_totals += [(number, column, mark) for column, mark in whole.marks.items()]

    def _named(self, batch: Batch, number: int) -> Batch:
        """With `header: false`, the columns are `column_order`, the table's or the declared ones, by position."""
        if self._spec.header or self._spec.widths:
            return batch
        own = data_columns(batch.rows)
        known = [column.name for key, column in self._target.columns.items() if key != FILE_COLUMN]
        known = self._spec.column_order or known
        if not known and not set(self._target.declared) <= set(own):
            known = list(self._spec.columns)
        if not known or not own:
            return batch
        if len(known) != len(own):
            holder = self._target.name if self._target.existing else '"columns"'
            holder = '"column_order"' if self._spec.column_order else holder
            raise MilkrunError(
                f"{self.names[number]} has {count(len(own), 'column')} and {holder} has {len(known)}; "
                'with "header: false" they are matched by position, so they must be as many'
            )
        for name in known:
            if name.lower() in RESERVED or not name.strip():
                raise MilkrunError(f'a column of {self.names[number]} cannot be called "{name}"; choose another name')
        names = dict(zip(own, known, strict=True))
        schema = pa.schema([field.with_name(names.get(field.name, field.name)) for field in batch.rows.schema])
        return batch._replace(rows=pa.table(batch.rows.columns, schema.with_metadata(batch.rows.schema.metadata or {})))
