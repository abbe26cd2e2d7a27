"""The second pass: casts the rows to their columns' types, and warns of stray cells that made a column text."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import takewhile
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.core.parallel import in_parallel
from milkrun.core.text import shorten, some
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.advice import Advice
from milkrun.tasks.load.batches import CANONICAL, FILE_NUMBER, LINE, data_columns
from milkrun.tasks.load.cell_advice import CellAdvice
from milkrun.tasks.load.read import ParsedFiles
from milkrun.tasks.load.rejects import BAD_ROWS, raw_text
from milkrun.tasks.load.schema import SchemaPlan
from milkrun.tasks.load.spool import Spool
from milkrun.tasks.load.target import Target, TargetColumn
from milkrun.tasks.load.values import date_formats, number_formats, numbers, units
from milkrun.tasks.load.values.numbers import ROUNDED_ID
from milkrun.tasks.load.values.text import NO_TEXT, every, matches, unpadded, whole
from milkrun.tasks.load.values.types import Converter, arrow_type

_SAMPLE_ROWS = 1000
_AMOUNT = r"-?[$€£¥₹] ?-?\d[\d.,]*|-?\d[\d.,]* ?[$€£¥₹%]|-?\d[\d.,]* [A-Za-z]{1,3}"


def odd_cell_warnings(spec: Load, target: Target, plan: SchemaPlan, reading: ParsedFiles) -> Iterator[str]:
    for key, column in plan.columns.items():
        is_new = key not in target.columns or target.columns[key].origin == "empty"
        if is_new and column.origin == "inferred" and column.type.kind == "text":
            yield from _reasons_for_text(spec, reading, column.name)
        if (currency := reading.spellings.currencies.get(key)) and (key, "currency") not in target.conventions:
            yield f'the column "{column.name}" holds amounts in {currency}, and is loaded without that sign'
    yield from (warning for key, warning in reading.spellings.choices.warnings.items() if key in plan.columns)


def _reasons_for_text(spec: Load, reading: ParsedFiles, name: str) -> Iterator[str]:
    key = name.lower()
    first_cells = next((values for _, values in _cells(reading, key) if len(values)), pa.array([], pa.string()))
    if not len(sample := unpadded(first_cells[:_SAMPLE_ROWS]).drop_null()):
        return
    if len(currencies := reading.spellings.signs[key].currencies) > 1:
        yield f'the column "{name}" is text, since it mixes the currencies {some(sorted(currencies))}'
        return
    if every(matches(sample, _AMOUNT)):
        way = '; "percent" reads them as numbers' if not spec.percent and every(pc.ends_with(sample, "%")) else ""
        yield f'values such as {sample[0].as_py()!r} carry a unit, so the column "{name}" is text{way}'
    if pc.any(matches(sample, numbers.ROUNDED_ID)).as_py():
        yield f'the column "{name}" is text: values like 1.2E+15 may be rounded ids'
    # Beside numbers that the file stores as such, a text in another spelling is not read as one.
    is_stored, formats = _is_stored_as_numbers(reading, key), reading.spellings.date_formats
    number = numbers.EVIDENT if is_stored else number_formats.written_with(spec.decimal_of(key))

    def is_amount(values: pa.Array) -> pa.Array:
        return matches(units.without_plus(units.without_currency(values)), rf"{number}|\d+")

    for what, looks, is_one in (
        ("a number", rf"{number_formats.ANY}|\d+", partial(matches, pattern=rf"{number}|\d+")),
        ("an amount", rf".*(?:{units.ANY_CURRENCY}).?[-(]?\d.*|.*\d.?(?:{units.ANY_CURRENCY})\)?", is_amount),
        ('a date as "date_format" has it', date_formats.ANY, partial(date_formats.fit, formats=formats))
        if formats
        else ("a date", date_formats.ANY, date_formats.exist),
    ):
        if pc.mean(matches(sample, looks)).as_py() > 0.5 and (cell := _first_odd(reading, key, is_one)):
            yield f'{cell} is not {what}, so the column "{name}" is text'


def _cells(reading: ParsedFiles, key: str) -> Iterator[tuple[pa.Table, pa.Array]]:
    return (
        (rows, reading.spellings.cleaned(rows, name))
        for rows in reading.text
        for name in data_columns(rows)
        if name.lower() == key
    )


def _is_stored_as_numbers(reading: ParsedFiles, key: str) -> bool:
    fields = (field for schema in reading.text.schemas for field in schema if field.name.lower() == key)
    return all(CANONICAL in (field.metadata or {}) for field in fields)


def _first_odd(reading: ParsedFiles, key: str, fits: Callable[[pa.Array], pa.Array]) -> str | None:
    for rows, values in _cells(reading, key):
        if (row := pc.index(fits(unpadded(values)), False).as_py()) >= 0:
            file = reading.names[rows[FILE_NUMBER][row].as_py()]
            return f"{file}:{rows[LINE][row]}: {shorten(values[row].as_py(), 80)!r}"
    return None


class _Converted(NamedTuple):
    good: pa.Table
    bad: pa.Table | None = None
    # For the first bad row.
    advice: Sequence[Advice] = ()

    def has_good_rows_of(self, file_number: int) -> bool:
        return bool(pc.any(pc.equal(self.good[FILE_NUMBER], file_number)).as_py())

    def starts_by(self, file_number: int) -> bool:
        files = [self.good[FILE_NUMBER], *([self.bad["file_number"]] if self.bad else [])]
        return min((each[0].as_py() for each in files if len(each)), default=0) <= file_number


class Conversion:
    def __init__(
        self, context: TaskContext, spec: Load, target: Target, plan: SchemaPlan, reading: ParsedFiles
    ) -> None:
        self._context = context
        self._spec = spec
        self._target = target
        self._plan = plan
        self._reading = reading
        self._keys = {name.lower() for name in spec.key}
        self._converters = {key: self._converter(column) for key, column in plan.columns.items()}

    def convert_into(self, typed: Spool) -> Counter[int]:
        """Returns how many good rows each file has."""
        reading = self._reading
        done, total, good = 0, reading.row_counts.total(), reading.row_counts.copy()
        batches, last_with_good_rows = in_parallel(self._converted, reading.text.drain()), -1
        for batch in batches:
            self._context.stop.check()
            rows, bad, advice = batch
            if bad:
                number = bad["file_number"][0].as_py()
                has_good_rows = number == last_with_good_rows or batch.has_good_rows_of(number)
                if self._spec.on_error == "abort" and not has_good_rows:  # The load ends here, so it may read on.
                    rest = takewhile(partial(_Converted.starts_by, file_number=number), batches)
                    has_good_rows = any(later.has_good_rows_of(number) for later in rest)
                reading.rejects.add(bad, advice, has_good_rows=has_good_rows)
                good.subtract(
                    {each["values"]: each["counts"] for each in pc.value_counts(bad["file_number"]).to_pylist()}
                )
            if len(rows):
                last_with_good_rows = rows[FILE_NUMBER][-1].as_py()
                typed.add(rows)
            done += len(rows)
            self._context.progress(f"checking types: {done:,} of {total:,} rows")
        return good

    def _converter(self, column: TargetColumn) -> Converter:
        target = self._target
        if not (name := target.dialect.arrow_type(column.type)):
            raise MilkrunError(
                f'text cannot be loaded exactly into the {column.type.native} column "{column.name}" of '
                f"{target.name}; load it into a text column, and cast it in a sql task"
            )
        # The values of a new column have been proved evident already.
        guessed_earlier = column.origin == "inferred" and column.name.lower() in target.columns
        return Converter(column.type, arrow_type(name, column.type), self._context.run.zone.key, guessed_earlier)

    def _converted(self, rows: pa.Table) -> _Converted:
        """The columns come out in the plan's order and spelling, whatever the file's."""
        names = {name.lower(): name for name in data_columns(rows)}
        columns, reasons, invalids = {}, [], {}
        for key, column in self._plan.columns.items():
            if key not in names:
                if key in self._keys:
                    reasons.append(pa.repeat(f'the key column "{column.name}" is empty', len(rows)))
                continue
            values, invalid = self._converters[key].convert(self._reading.spellings.plain(rows, names[key]))
            columns[column.name] = values
            if key in self._keys and (rounded := _rounded_ids(rows[names[key]])) is not None:
                reason = f'the key column "{column.name}" holds an id that a spreadsheet has rounded, like 1.2E+15'
                reasons.append(pc.if_else(rounded, f"{reason}; export the column as text", NO_TEXT))
            if invalid is not None:
                invalids[key] = invalid
                reasons.append(pc.if_else(invalid, self._invalid_reasons(column, rows[names[key]]), NO_TEXT))
            if key in self._keys and (bare := unpadded(values) if column.type.kind == "text" else values).null_count:
                reasons.append(pc.if_else(bare.is_null(), f'the key column "{column.name}" is empty', NO_TEXT))
        typed = pa.table({**columns, FILE_NUMBER: rows[FILE_NUMBER], LINE: rows[LINE]})
        if not reasons:
            return _Converted(typed)
        reason = reduce(pc.coalesce, reasons)
        bad = rows.filter(reason.is_valid())
        first, advice = pc.index(reason.is_valid(), True).as_py(), []
        if self._spec.on_error == "abort" and (key := next((k for k in invalids if invalids[k][first].as_py()), "")):
            adviser = CellAdvice(self._spec, self._target, self._reading.spellings, self._converters[key])
            advice = adviser.of(rows, names[key], invalids[key])
        rejected = pa.table([bad[FILE_NUMBER], bad[LINE], reason.drop_null(), raw_text(bad)], BAD_ROWS)
        return _Converted(typed.filter(reason.is_null()), rejected, advice)

    def _invalid_reasons(self, column: TargetColumn, cells: pa.ChunkedArray) -> pa.Array:
        shown, key = pc.utf8_slice_codeunits(cells, 0, 80), column.name.lower()
        holds = f'column "{column.name}" is {self._target.dialect.type_name(column.type)}, which cannot hold \''
        reasons = pc.binary_join_element_wise(holds, shown, "' exactly", "")
        own, found = self._reading.spellings.currencies.get(key), self._reading.spellings.signs[key].currencies
        if not (others := found - {own}):
            return reasons
        has = f"holds amounts in {own}" if own else f"gets amounts in {some(sorted(others))}"
        apart = "' is in another currency; give each currency a column or a table of its own"
        mixed = pc.binary_join_element_wise(f'column "{column.name}" {has}, and \'', shown, apart, "")
        return pc.if_else(pc.is_in(units.around(cells), pa.array(others, pa.string())), mixed, reasons)


def _rounded_ids(cells: pa.ChunkedArray) -> pa.Array | None:
    """Different ids round to the same text, so a merge would keep only one of their rows."""
    if pc.all(pc.ascii_is_decimal(cells)).as_py() or not pc.any(pc.match_substring(cells, "E+")).as_py():
        return None
    return matches(pc.replace_substring(unpadded(whole(cells)), ",", "."), ROUNDED_ID)
