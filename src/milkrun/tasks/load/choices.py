"""Chooses the decimal mark and the date order for each column of each file, and remembers them for the table.

Nothing is guessed: a value that could be read in two ways follows clear values, or is refused.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

from milkrun.config.model.load import Load
from milkrun.core.dateformats import EXCEL
from milkrun.core.errors import MilkrunError
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.batches import FILE_COLUMN
from milkrun.tasks.load.conventions import MIXED, Memory
from milkrun.tasks.load.target import Target
from milkrun.tasks.load.values import date_guesses

Family = Literal["number", "date"]

CHOICES: dict[Family, tuple[str, str]] = {"number": (".", ","), "date": ("day first", "month first")}
_TOPICS: dict[Family, str] = {"number": "decimal", "date": "date order"}
_SHORT_YEAR = "two-digit year"
_AMBIGUOUS = {"1.234", "1,234", "either"}


class Example(NamedTuple):
    line: int
    value: str


# For one column of one file: the first value that shows each spelling.
Seen = dict[str, Example]


class Choices:
    """Columns are known by their name in lower case, and files by their position."""

    def __init__(self, spec: Load, file_names: list[str], target: Target, memory: Memory) -> None:
        self._spec = spec
        self._file_names = file_names
        self._target = target
        self._memory = memory
        self._formats = [each for each in spec.date_format if each != EXCEL]
        self._seen: dict[int, dict[str, Seen]] = defaultdict(dict)
        self._shapes: dict[str, set[str]] = defaultdict(set)
        self._delimiters: dict[int, bytes | None] = {}
        self._families: dict[str, Family] = {}
        self._in_column: dict[tuple[str, bytes | None], set[str]] = defaultdict(set)
        # By column and file. A file whose values read alike either way has none.
        self.made: dict[str, dict[int, str]] = defaultdict(dict)
        self.warnings: dict[str, str] = {}

    def may_use_commas(self, column: str, delimiter: bytes | None) -> bool:
        """Whether `1.234` could be a thousand and more."""
        if mark := self._spec.decimal_of(column):
            return mark == ","
        earlier = self._memory.all_earlier("decimal", delimiter)
        if delimiter == b";" or MIXED in earlier or self._memory.earlier(column, "decimal", delimiter) == ",":
            return True
        known = self._target.columns.get(column)
        lacks_thousandths = known is not None and known.type.kind in ("integer", "decimal") and known.type.scale < 3
        return delimiter not in (None, b",") and (lacks_thousandths or "," in earlier)

    def add(self, column: str, delimiter: bytes | None, by_file: dict[int, Seen], shapes: set[str]) -> None:
        """In the order of the rows."""
        self._shapes[column] |= shapes
        for number, seen in by_file.items():
            self._delimiters[number] = delimiter
            self._seen[number][column] = seen | self._seen[number].get(column, {})

    def decide(
        self, families: dict[str, Family], of_money: set[str], refuse_file: Callable[[int, MilkrunError], None]
    ) -> None:
        self._families = dict(families)
        surveyed = [(number, column) for number, seen in self._seen.items() for column in seen if column in families]
        for number, column in surveyed:
            self._in_column[column, self._delimiters[number]].update(self._seen[number][column])
            if len(clear := self._clear(number, column)) == 1:
                self._make(number, column, clear[0])
        # Once a feed has changed its ways in one column, it may have done so in all.
        changed = self._memory.mixed()
        only_known = self._spec.new_columns == "ignore" and self._target.columns.keys() - {FILE_COLUMN}
        for number, column in surveyed:
            if only_known and column not in only_known:  # It is left out, so its doubts do not matter.
                continue
            try:
                self._check_years(number, column)
                if choice := self._follow(number, column, changed, is_money=column in of_money):
                    self._make(number, column, choice)
            except MilkrunError as error:
                refuse_file(number, error)

    def keys(self, columns: Iterable[str]) -> dict[str, Any]:
        """The `decimal` and `date_format` that say for these columns what their values have shown."""
        columns = list(columns)
        keys: dict[str, Any] = {}
        made = {column: set(self.made[column].values()) for column in columns if self._families[column] == "number"}
        marks = {column: min(each) for column, each in made.items() if len(each) == 1}
        if marks:
            every_mark = set().union(*made.values())
            keys["decimal"] = min(every_mark) if len(every_mark) == 1 else marks
        if (formats := self.date_formats(columns)) and date_guesses.go_together(formats):
            keys["date_format"] = formats
        return keys

    def date_formats(self, columns: Iterable[str], open_order: str = "day first") -> list[str]:
        """`date_format` holds for every column, so it has to list the forms of all."""
        formats = list(self._spec.date_format)
        for column in columns if not self._formats else ():
            orders = set(self.made[column].values()) if open_order != "year first" else set()
            for order in sorted(orders) or [open_order]:
                formats += date_guesses.formats_of(self._shapes[column], order)
        return list(dict.fromkeys(formats))

    def _clear(self, number: int, column: str) -> list[str]:
        """What the column's own values, or a key, leave no doubt about."""
        family, seen = self._families[column], self._seen[number][column]
        if family == "number" and (mark := self._spec.decimal_of(column)):
            return [mark] if seen else []
        if family == "date" and self._formats:
            return [each for each in [_only(map(date_guesses.order_of, self._formats))] if each and seen]
        return [spelling for spelling in CHOICES[family] if spelling in seen]

    def _make(self, number: int, column: str, choice: str) -> None:
        topic, delimiter = _TOPICS[self._families[column]], self._delimiters[number]
        self.made[column][number] = choice
        if (earlier := self._memory.earlier(column, topic, delimiter)) not in (None, MIXED, choice):
            self.warnings.setdefault(
                column,
                f'the {topic} of "{column}" is "{choice}" in {self._file_names[number]}, and was "{earlier}" in '
                f"earlier files; from now on a file that leaves it open stops the load",
            )
        self._memory.settle(column, topic, delimiter, choice)

    def _check_years(self, number: int, column: str) -> None:
        seen, delimiter = self._seen[number][column], self._delimiters[number]
        if self._formats:
            if "year first" in map(date_guesses.order_of, self._formats) and seen:
                self._memory.settle(column, _SHORT_YEAR, delimiter, "first")
            return
        if "far year" in seen:
            raise self._date_refusal(number, column, seen["far year"], "leaves its century open")
        if "year last" in seen:
            self._memory.settle(column, _SHORT_YEAR, delimiter, "last")
        elif "year open" in seen:
            earlier = self._memory.earlier(column, _SHORT_YEAR, delimiter)
            if not (earlier == "last" if earlier else "year last" in self._in_column[column, delimiter]):
                raise self._date_refusal(number, column, seen["year open"], "could start or end with its year")

    def _follow(self, number: int, column: str, changed: set[str], *, is_money: bool) -> str | None:
        """The choice for a column whose own values make none."""
        family, seen, delimiter = self._families[column], self._seen[number][column], self._delimiters[number]
        if len(clear := self._clear(number, column)) > 1:
            first, second = sorted(seen[spelling] for spelling in clear)
            problem = f"is not written like {first.value!r} on line {first.line}; write them alike"
            raise self._refusal(number, column, second, problem, [])
        if clear or not (open_ones := _AMBIGUOUS & seen.keys()) or (family == "date" and self._formats):
            return None
        topic = _TOPICS[family]
        beside = {
            other: (self._memory.earlier(other, topic, delimiter), choice)
            for other in self._seen[number]
            if self._families.get(other) == family
            for choice in self._clear(number, other)
        }
        earlier = self._memory.earlier(column, topic, delimiter)
        is_as_before = all(choice in (earlier, before) for before, choice in beside.values())
        if earlier and is_as_before and Memory.place(topic, delimiter) not in changed:
            return earlier
        # A column that has a past follows only those that shared it.
        in_file = {
            choice for before, choice in beside.values() if earlier in (None, MIXED) or before in (earlier, MIXED)
        }
        # Beside decimal commas, coordinates and rates are still written with a point, and the other way round.
        is_thousands = in_file == {","} and "1.234" in seen
        if is_thousands or (in_file == {"."} and "1,234" in seen and delimiter == b";"):
            in_file = set()
        in_column = set() if earlier else self._in_column[column, delimiter] & set(CHOICES[family])
        shown = in_file or in_column
        # Where commas separate the columns, another column's `1,2` is as likely a list as a number.
        if len(shown) == 1 and not (shown == {","} and delimiter == b","):
            return min(shown)
        example = min(seen[spelling] for spelling in open_ones)
        if family == "date":
            raise self._date_refusal(number, column, example, "could be day first or month first")
        has_commas = "," in in_column or any(choice == "," for _, choice in beside.values())
        if open_ones != {"1.234"} or has_commas or is_money or self.may_use_commas(column, delimiter):
            raise self._number_refusal(number, column, example)
        return None

    def _number_refusal(self, number: int, column: str, example: Example) -> MilkrunError:
        seen = {key: each.keys() for key, each in self._seen[number].items() if self._families.get(key) == "number"}
        alike = [key for key in seen if seen[key] == seen[column] and not self._spec.decimal_of(key)]
        own = "." if seen[column].isdisjoint({"1,234"}) else ","
        ways = {own: "if it has decimals", "," if own == "." else ".": "if it has thousands"}
        marks = list(ways) if own == "." or self._delimiters[number] == b";" else [".", ","]
        others = {spelling for key in seen.keys() - alike for spelling in seen[key]}
        others |= {mark for key in self.made if self._families[key] == "number" for mark in self.made[key].values()}
        advice = [
            Advice(
                ways[mark], {"decimal": dict.fromkeys(alike, mark) if self._spec.decimal or others - {mark} else mark}
            )
            for mark in marks
        ]
        return self._refusal(number, column, example, "could have decimals or thousands", advice)

    def _date_refusal(self, number: int, column: str, example: Example, problem: str) -> MilkrunError:
        seen = self._seen[number][column]
        orders = self._clear(number, column)[:1] or list(CHOICES["date"])
        if "year open" in seen and "year last" not in seen:
            orders.append("year first")
        dates = [key for key, family in self._families.items() if family == "date"]
        advice = []
        for order in orders:
            if own := date_guesses.format_of(example.value, order):
                formats = self.date_formats([column], order)
                formats += self.date_formats(dates, order if order != "year first" else orders[0])
                formats = [each for each in dict.fromkeys(formats) if date_guesses.go_together([own, each])]
                is_complete = order == "year first" or set(self.date_formats(dates, order)) <= set(formats)
                when = f"if the {order.split()[0]} comes first"
                when += " and years are from 1969 to 2068" if "far year" in seen else ""
                if is_complete and date_guesses.go_together(formats):
                    advice.append(Advice(when, {"date_format": formats}))
        return self._refusal(number, column, example, problem, advice)

    def _refusal(self, number: int, column: str, example: Example, problem: str, advice: list[Advice]) -> MilkrunError:
        file = self._file_names[number]
        if self._target.may_become_text(column):
            advice = [*advice, as_text(self._spec, column, "to load it as text")]
        where = f'{file}:{example.line}: {example.value!r} in the column "{column}"'
        return refusal(f"{where} {problem}", advice, file=file, line=example.line)


def as_text(spec: Load, column: str, when: str) -> Advice:
    return Advice(when, {"columns": {next((name for name in spec.columns if name.lower() == column), column): "text"}})


def _only(orders: Iterable[str | None]) -> str | None:
    found = set(orders) - {None, "year first"}
    return MIXED if len(found) > 1 else next(iter(found), None)
