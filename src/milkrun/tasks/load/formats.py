"""Works out how each file writes its numbers and dates, and gives every column's cells in plain form.

Nothing is guessed: a value that could be read in two ways follows the clear values beside it, or is refused.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.tasks.load.batches import CANONICAL, DELIMITER, FILE_NUMBER, LINE
from milkrun.tasks.load.conventions import Conventions
from milkrun.tasks.load.target import Target
from milkrun.tasks.load.values import date_formats, number_formats
from milkrun.tasks.load.values.text import NO_TEXT, every, matches, unpadded, whole

Family = Literal["number", "date"]

_CHOICES: dict[Family, tuple[str, str]] = {"number": (".", ","), "date": ("day first", "month first")}
_FIXES: dict[Family, str] = {
    "number": 'set decimal: "." or decimal: ","',
    "date": 'set date_format, such as "%d/%m/%Y" or "%m/%d/%y"',
}


class _Example(NamedTuple):
    line: int
    value: str


# For one column of one file: the first value that shows each spelling.
_Seen = dict[str, _Example]


class Survey(NamedTuple):
    """What one batch shows of one column."""

    column: str
    delimiter: bytes | None
    by_file: dict[int, _Seen]


class Spellings:
    """Columns are known by their name in lower case."""

    def __init__(self, spec: Load, file_names: list[str], target: Target) -> None:
        self._spec = spec
        self._file_names = file_names
        self._short_of_thousandths = {
            key
            for key, column in target.columns.items()
            if column.type.kind in ("integer", "decimal") and column.type.scale < 3
        }
        self._date_forms = date_formats.forms_of(spec.date_format)
        self._seen: dict[tuple[str, int], _Seen] = defaultdict(dict)
        self._delimiters: dict[int, bytes | None] = {}
        self.families: dict[str, Family] = {}
        # The files whose values in a column take the second of the family's choices.
        self._second_choice: dict[str, list[int]] = defaultdict(list)

    def conventions(self) -> Conventions:
        """What these files have settled."""
        return {}

    def cleaned(self, text: pa.ChunkedArray) -> pa.Array:
        """After `trim` and `null_values`."""
        cells = whole(text)
        if self._spec.null_values:
            is_null = pc.is_in(pc.utf8_trim_whitespace(cells), pa.array(self._spec.null_values, pa.string()))
            cells = pc.if_else(is_null, NO_TEXT, cells)
        if self._spec.trim:
            trimmed = pc.utf8_trim_whitespace(cells)
            cells = pc.if_else(pc.and_(pc.equal(trimmed, ""), pc.not_equal(cells, "")), NO_TEXT, trimmed)
        return cells

    def plain(self, rows: pa.Table, name: str) -> pa.Array:
        cells, family = self.cleaned(rows[name]), self.families.get(name.lower())
        if family is None or (family == "number" and CANONICAL in (rows.field(name).metadata or {})):
            return cells
        values, (first, second) = unpadded(cells), _CHOICES[family]
        is_second = pc.is_in(rows[FILE_NUMBER], pa.array(self._second_choice[name.lower()], pa.int32()))
        if every(is_second):
            return self._respelled(values, family, second)
        plain = self._respelled(values, family, first)
        if pc.any(is_second).as_py():
            return pc.if_else(is_second.combine_chunks(), self._respelled(values, family, second), plain)
        return plain

    def may_use_commas(self, column: str, delimiter: bytes | None) -> bool:
        """Whether `1.234` could be a thousand and more."""
        if self._spec.decimal:
            return self._spec.decimal == ","
        return delimiter == b";" or (delimiter not in (None, b",") and column in self._short_of_thousandths)

    def family_of(self, values: pa.Array) -> Family | None:
        if self._spec.date_format and every(matches(values, date_formats.any_of(self._date_forms))):
            return "date"
        if number_formats.are_numbers(values):
            return "number"
        return "date" if every(matches(values, date_formats.ANY)) else None

    def survey(self, rows: pa.Table, name: str, family: Family) -> Survey:
        """Safe to call from several threads."""
        if self._spec.decimal if family == "number" else self._spec.date_format:
            masks = {}
        else:
            values = unpadded(self.cleaned(rows[name]))
            masks = number_formats.marks_of(values) if family == "number" else date_formats.orders_of(values)
        seen: dict[int, _Seen] = {number: {} for number in pc.unique(rows[FILE_NUMBER]).to_pylist()}
        for spelling, mask in masks.items():
            shown = rows.select([FILE_NUMBER, LINE, name]).filter(mask)
            firsts = shown.group_by(FILE_NUMBER, use_threads=False).aggregate([(LINE, "first"), (name, "first")])
            for number, line, value in zip(*firsts.to_pydict().values(), strict=True):
                seen[number][spelling] = _Example(line, value.strip())
        return Survey(name.lower(), delimiter_of(rows), seen)

    def add(self, survey: Survey) -> None:
        """In the order of the rows."""
        for number, seen in survey.by_file.items():
            self._delimiters[number] = survey.delimiter
            known = self._seen[survey.column, number]
            for spelling, example in seen.items():
                known.setdefault(spelling, example)

    def decide(self, families: dict[str, Family], refuse_file: Callable[[int, MilkrunError], None]) -> None:
        self.families = families
        surveyed = {place: seen for place, seen in self._seen.items() if place[0] in families}
        in_file, in_column = defaultdict[object, set[str]](set), defaultdict[object, set[str]](set)
        for (column, number), seen in surveyed.items():
            in_file[families[column], number].update(_clear(seen))
            in_column[column, self._delimiters[number]].update(_clear(seen))
        for (column, number), seen in surveyed.items():
            family = families[column]
            beside = [in_file[family, number], in_column[column, self._delimiters[number]]]
            # Semicolons suggest decimal commas, and such files still write coordinates and versions with a point.
            if "1,234" in seen and self._delimiters[number] == b";" and beside[0] == {"."}:
                del beside[0]
            try:
                if self._choice(column, number, seen, beside) == _CHOICES[family][1]:
                    self._second_choice[column].append(number)
            except MilkrunError as error:
                refuse_file(number, error)

    def _choice(self, column: str, number: int, seen: _Seen, beside: list[set[str]]) -> str:
        family, delimiter = self.families[column], self._delimiters[number]

        def refusal(example: _Example, problem: str) -> MilkrunError:
            return MilkrunError(
                f'{self._file_names[number]}:{example.line}: {example.value!r} in the column "{column}" {problem}; '
                f'{_FIXES[family]}, or declare it as text in "columns"'
            )

        if family == "number" and self._spec.decimal:
            return self._spec.decimal
        if "short year" in seen:
            raise refusal(seen["short year"], "leaves its century open")
        if len(clear := _clear(seen)) > 1:
            first, second = sorted(seen[spelling] for spelling in clear)
            raise refusal(second, f"is not written like {first.value!r} on line {first.line}")
        if clear or not seen:
            return next(iter(clear), "")
        shown = next(filter(None, beside), set())
        # Where commas separate the columns, another column's `1,2` is as likely a list as a number.
        if len(shown) == 1 and not (shown == {","} and delimiter == b","):
            return next(iter(shown))
        if list(seen) == ["1.234"] and not self.may_use_commas(column, delimiter) and "," not in shown:
            return "."
        ways = "could be day first or month first" if family == "date" else "could have decimals or thousands"
        raise refusal(min(seen.values()), ways)

    def _respelled(self, values: pa.Array, family: Family, choice: str) -> pa.Array:
        if family == "number":
            return number_formats.plainly(values, choice)
        return date_formats.in_iso(values, self._date_forms if self._spec.date_format else date_formats.FORMS[choice])


def _clear(seen: Iterable[str]) -> list[str]:
    return [spelling for spelling in seen if any(spelling in choices for choices in _CHOICES.values())]


def delimiter_of(rows: pa.Table) -> bytes | None:
    return (rows.schema.metadata or {}).get(DELIMITER)
