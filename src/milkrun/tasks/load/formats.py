"""Surveys how each file writes its numbers and dates, and gives every column's cells in plain form."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.config.model.load import Load
from milkrun.core.dateformats import EXCEL
from milkrun.core.errors import MilkrunError
from milkrun.tasks.load.batches import CANONICAL, DELIMITER, FILE_NUMBER, LINE, OWN_TYPE
from milkrun.tasks.load.choices import CHOICES, Choices, Example, Family, Seen
from milkrun.tasks.load.conventions import Conventions, Memory
from milkrun.tasks.load.target import Target
from milkrun.tasks.load.values import date_formats, date_guesses, number_formats, units
from milkrun.tasks.load.values.text import NO_TEXT, every, has_wrappers, matches, unpadded, unwrapped, whole


class Signs(NamedTuple):
    """What stands around the numbers of a column."""

    currencies: frozenset[str] = frozenset()
    has_plus: bool = False
    are_amounts: bool = False


class Survey(NamedTuple):
    """What one batch shows of one column."""

    column: str
    delimiter: bytes | None
    by_file: dict[int, Seen]
    shapes: set[str]
    signs: Signs


class Spellings:
    """Columns are known by their name in lower case."""

    def __init__(self, spec: Load, file_names: list[str], target: Target) -> None:
        self._spec = spec
        self._target = target
        self._memory = Memory(target.conventions)
        self.choices = Choices(spec, file_names, target, self._memory)
        # Without `excel`, which is only for columns that are known to hold dates.
        self.date_formats = [each for each in spec.date_format if each != EXCEL]
        self._date_forms = date_formats.forms_of(self.date_formats)
        self.families: dict[str, Family] = {}
        self.signs: dict[str, Signs] = defaultdict(Signs)
        # What is taken off each column's numbers.
        self.currencies: dict[str, str] = {}
        self._signed: set[str] = set()
        # The columns with cells like `="00501"`.
        self.wrapped: set[str] = set()

    def conventions(self) -> Conventions:
        """What these files have settled."""
        return self._memory.settled

    def settled_keys(self) -> dict[str, Any]:
        """The values of `decimal` and `date_format` that pin what these files have settled."""
        return self.choices.keys(self.families)

    def cleaned(self, rows: pa.Table, name: str) -> pa.Array:
        """After `trim` and `null_values`, and without the wrapper of `="00501"`."""
        cells = whole(rows[name])
        if delimiter_of(rows) and has_wrappers(cells):
            cells = unwrapped(cells)
            self.wrapped.add(name.lower())
        if self._spec.null_values:
            is_null = pc.is_in(pc.utf8_trim_whitespace(cells), pa.array(self._spec.null_values, pa.string()))
            cells = pc.if_else(is_null, NO_TEXT, cells)
        if self._spec.trim:
            trimmed = pc.utf8_trim_whitespace(cells)
            cells = pc.if_else(pc.and_(pc.equal(trimmed, ""), pc.not_equal(cells, "")), NO_TEXT, trimmed)
        return cells

    def plain(self, rows: pa.Table, name: str) -> pa.Array:
        key = name.lower()
        cells, family = self.cleaned(rows, name), self.families.get(key)
        if family is None or (family == "number" and CANONICAL in (rows.field(name).metadata or {})):
            return cells
        values, (first, second) = unpadded(cells), CHOICES[family]
        files = [number for number, choice in self.choices.made[key].items() if choice == second]
        is_second = pc.is_in(rows[FILE_NUMBER], pa.array(files, pa.int32()))
        respelled = self._plain_numbers if family == "number" else self._plain_dates
        if every(is_second):
            return respelled(key, values, second)
        plain = respelled(key, values, first)
        if pc.any(is_second).as_py():
            return pc.if_else(is_second.combine_chunks(), respelled(key, values, second), plain)
        return plain

    def family_of(self, values: pa.Array) -> Family | None:
        if self.date_formats and every(matches(values, date_formats.any_of(self._date_forms))):
            return "date"
        if number_formats.are_numbers(values):
            return "number"
        if every(matches(values, date_formats.ANY)):
            return "date"
        return "number" if number_formats.are_numbers(self._bare(values)) else None

    def survey(self, rows: pa.Table, name: str, family: Family) -> Survey:
        """Safe to call from several threads."""
        values, shapes, signs = unpadded(self.cleaned(rows, name)), set(), Signs()
        if family == "date":
            if self.date_formats:
                masks = {"keyed": pc.invert(pc.match_substring_regex(values, r"\A\d{4}-"))}
            else:
                masks, shapes = date_formats.orders_of(values), date_guesses.shapes_of(values)
        else:
            if not units.have_none(values):
                currencies, has_plus = frozenset(units.currencies_in(values)), units.have_plus(values)
                signs = Signs(currencies, has_plus, bool(currencies) or units.show_amounts(values))
            elif not every(pc.ascii_is_decimal(values)):
                signs = Signs(are_amounts=units.show_amounts(values))
            if self._spec.decimal_of(name):
                masks = {"keyed": pc.or_(pc.match_substring(values, ","), pc.match_substring(values, "."))}
            else:
                masks = number_formats.marks_of(self._bare(values))
        seen: dict[int, Seen] = {number: {} for number in pc.unique(rows[FILE_NUMBER]).to_pylist()}
        for spelling, mask in masks.items():
            if mask.true_count:
                shown = rows.select([FILE_NUMBER, LINE, name]).filter(mask)
                firsts = shown.group_by(FILE_NUMBER, use_threads=False).aggregate([(LINE, "first"), (name, "first")])
                for number, line, value in zip(*firsts.to_pydict().values(), strict=True):
                    seen[number][spelling] = Example(line, value.strip())
        return Survey(name.lower(), delimiter_of(rows), seen, shapes, signs)

    def add(self, survey: Survey) -> None:
        """In the order of the rows."""
        self.choices.add(survey.column, survey.delimiter, survey.by_file, survey.shapes)
        known, more = self.signs[survey.column], survey.signs
        self.signs[survey.column] = Signs(
            known.currencies | more.currencies, known.has_plus or more.has_plus, known.are_amounts or more.are_amounts
        )

    def add_point(self, column: str, delimiter: bytes | None) -> None:
        """For plain numbers, which are not surveyed."""
        self._memory.settle(column, "decimal", delimiter, ".")

    def decide(self, families: dict[str, Family], refuse_file: Callable[[int, MilkrunError], None]) -> None:
        self.families = {key: family for key, family in families.items() if self._takes_signs(key)}
        self.choices.decide(self.families, {key for key in self.currencies if self.signs[key].currencies}, refuse_file)

    def load_as_written(self, column: str) -> None:
        """For a column that turns out to be text."""
        self.families.pop(column, None)
        self.currencies.pop(column, None)
        self._memory.forget(column)

    def _takes_signs(self, key: str) -> bool:
        """Settles the column's currency and plus. False for a new column that they make text."""
        currencies, has_plus, are_amounts = self.signs[key]
        fixed, known = self._target.fixed_type(key), self._target.columns.get(key)
        if not fixed and (len(currencies) > 1 or (has_plus and not are_amounts)):
            return False
        # Whole numbers may be phone numbers that have come without their plus so far.
        may_be_phones = known is not None and known.origin == "inferred" and known.type.kind == "integer"
        if are_amounts or not may_be_phones or self._memory.earlier(key, "plus"):
            self._signed.add(key)
            if has_plus:
                self._memory.settle(key, "plus", None, "sign")
        if currency := self._memory.earlier(key, "currency") or (min(currencies) if len(currencies) == 1 else None):
            self.currencies[key] = currency
            self._memory.settle(key, "currency", None, currency)
        return True

    def _bare(self, values: pa.Array) -> pa.Array:
        if units.have_none(values):
            return values
        values = units.without_percent(values) if self._spec.percent else values
        return units.without_plus(units.without_currency(values))

    def _plain_numbers(self, key: str, values: pa.Array, mark: str) -> pa.Array:
        if units.have_none(values):
            return number_formats.plainly(values, mark)
        bare = units.without_percent(values) if self._spec.percent else values
        is_percentage = pc.not_equal(bare, values)
        bare = units.without_currency(bare, self.currencies[key]) if key in self.currencies else bare
        plain = number_formats.plainly(units.without_plus(bare) if key in self._signed else bare, mark)
        return pc.if_else(is_percentage, units.hundredths(plain), plain) if self._spec.percent == "fraction" else plain

    def _plain_dates(self, key: str, values: pa.Array, order: str) -> pa.Array:
        dates = date_formats.in_iso(values, self._date_forms if self.date_formats else date_formats.FORMS[order])
        counts_days = EXCEL in self._spec.date_format and self._target.fixed_type(key)
        return date_formats.from_day_counts(dates) if counts_days else dates


def delimiter_of(rows: pa.Table) -> bytes | None:
    return (rows.schema.metadata or {}).get(DELIMITER)


def stored_as_numbers(field: pa.Field) -> bool:
    metadata = field.metadata or {}
    return CANONICAL in metadata or metadata.get(OWN_TYPE, b"text") != b"text"
