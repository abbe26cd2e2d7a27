"""The keys with which a cell that does not fit its column would load."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.config.model.load import Load
from milkrun.core.dateformats import EXCEL
from milkrun.tasks.load.advice import Advice
from milkrun.tasks.load.choices import as_text
from milkrun.tasks.load.formats import Spellings, stored_as_numbers
from milkrun.tasks.load.target import Target
from milkrun.tasks.load.values import date_formats, date_guesses, number_formats, units
from milkrun.tasks.load.values.text import every, matches, unpadded
from milkrun.tasks.load.values.types import Converter

_MARKER = r"[^\d]{1,20}|#DIV/0!"
_MOST_MARKERS = 5


class CellAdvice:
    """About the first of a column's bad cells."""

    def __init__(self, spec: Load, target: Target, spellings: Spellings, converter: Converter) -> None:
        self._spec = spec
        self._target = target
        self._spellings = spellings
        self._converter = converter

    def of(self, rows: pa.Table, name: str, invalid: pa.Array) -> list[Advice]:
        key, column_type = name.lower(), self._converter.type
        cells = unpadded(self._spellings.cleaned(rows, name))
        bad, good = cells.filter(invalid), cells.filter(pc.invert(invalid)).drop_null()
        advice = [] if key in map(str.lower, self._spec.key) else list(self._as_null(bad))
        if column_type.is_number and not stored_as_numbers(rows.field(name)):
            advice += [*self._as_percentage(bad[:1]), *self._with_other_mark(key, bad[:1], good)]
        if column_type.kind in ("date", "timestamp", "timestamptz"):
            advice += self._as_date(bad, good)
        if self._target.may_become_text(key):
            advice.append(as_text(self._spec, key, "to make the column text"))
        return advice

    def _fit(self, plain: pa.Array) -> bool:
        return self._converter._replace(evident_only=False).convert(plain)[1] is None

    def _as_null(self, bad: pa.Array) -> Iterator[Advice]:
        markers = pc.unique(pc.utf8_trim_whitespace(bad.filter(matches(bad, _MARKER)))).to_pylist()
        if every(matches(bad[:1], _MARKER)) and len(markers) <= _MOST_MARKERS:
            yield Advice("if it stands for no value", {"null_values": [*self._spec.null_values, *markers]})

    def _as_percentage(self, cell: pa.Array) -> Iterator[Advice]:
        if self._spec.percent or not every(matches(cell, units.PERCENTAGE)):
            return
        bare = units.without_plus(units.without_percent(cell))
        number = number_formats.plainly(bare, "." if every(matches(bare, number_formats.written_with("."))) else ",")
        for way, plain in (("fraction", units.hundredths(number)), ("number", number)):
            # An inferred column widens to fit.
            if self._fit(plain) or (self._converter.evident_only and number_formats.are_numbers(plain)):
                yield Advice(f"to read it as {plain[0]}", {"percent": way})

    def _with_other_mark(self, key: str, cell: pa.Array, good: pa.Array) -> Iterator[Advice]:
        if not (mark := self._spec.decimal_of(key)):
            return
        other = "," if mark == "." else "."
        as_other, as_keyed = number_formats.written_with(other), number_formats.written_with(mark)
        cell, good = (units.without_plus(units.without_currency(each)) for each in (cell, good))
        if every(matches(cell, as_keyed)) or not every(matches(pa.concat_arrays([cell, good]), as_other)):
            return
        when, made = f'if "{other}" is its decimal mark', self._spellings.choices.made
        if isinstance(self._spec.decimal, dict):
            yield Advice(when, {"decimal": {name: other for name in self._spec.decimal if name.lower() == key}})
        else:
            others = {name: mark for name in made if name != key and mark in made[name].values()}
            yield Advice(when, {"decimal": others | {key: other} if others else other})

    def _as_date(self, bad: pa.Array, good: pa.Array) -> Iterator[Advice]:
        spellings = self._spellings
        if EXCEL not in self._spec.date_format and self._fit(day := date_formats.from_day_counts(bad[:1])):
            when = f"if it is a spreadsheet's day count for {day[0]}"
            yield Advice(when, {"date_format": [*self._spec.date_format, EXCEL]})
        in_use = spellings.choices.date_formats(name for name, family in spellings.families.items() if family == "date")
        offers = []
        for order in date_guesses.ORDERS:
            if (own := date_guesses.format_of(bad[0].as_py(), order)) and own not in self._spec.date_format:
                formats = [*(each for each in in_use if each != own and date_guesses.go_together([own, each])), own]
                forms = date_formats.forms_of([each for each in formats if each != EXCEL])
                kept = date_formats.from_day_counts(date_formats.in_iso(good, forms))
                if self._fit(day := date_formats.in_iso(bad[:1], forms)) and self._fit(kept):
                    fitting = date_formats.fit(bad, [own]).true_count
                    # 20120101 is likelier in 2012 than in the year 101.
                    rank = (-fitting, not "1900" <= day[0].as_py() < "2100")
                    offers.append((rank, Advice(f"to read it as {day[0]}", {"date_format": formats})))
        yield from (advice for _, advice in sorted(offers, key=lambda offer: offer[0]))
