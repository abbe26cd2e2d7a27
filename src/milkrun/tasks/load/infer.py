"""Gathers what the values of each column say about its type."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.core.parallel import in_parallel
from milkrun.tasks.load.batches import OWN_TYPE, data_columns
from milkrun.tasks.load.choices import Family
from milkrun.tasks.load.formats import Spellings, Survey, delimiter_of, stored_as_numbers
from milkrun.tasks.load.spool import Spool
from milkrun.tasks.load.target import Target
from milkrun.tasks.load.values import date_formats, number_formats
from milkrun.tasks.load.values.text import every, has_wrappers, unpadded, whole
from milkrun.tasks.load.values.types import TEXT, Evidence, evidence_of, evidence_of_type

_FAMILIES: dict[str, Family] = {
    **dict.fromkeys(["integer", "decimal", "float"], "number"),
    **dict.fromkeys(["date", "timestamp", "timestamptz"], "date"),
}


class ColumnFacts(NamedTuple):
    evidence: Evidence
    # The column may hold numbers or dates that are not in plain form.
    oddly_spelled: Family | None = None
    # Its plain numbers show a decimal point, in files with this separator.
    shows_point: bool = False
    delimiter: bytes | None = None


class _ColumnScan(NamedTuple):
    """What one column of one batch shows."""

    key: str
    # All its values are of the column's family.
    fits: bool
    are_codes: bool = False
    survey: Survey | None = None


class TypeInference:
    """Plain values are scanned once. Only a column in another spelling is read again. Names are in lower case."""

    def __init__(self, spec: Load, target: Target, spellings: Spellings) -> None:
        self._spec = spec
        self._target = target
        self._spellings = spellings
        self.evidence: dict[str, Evidence] = {}
        self._suspects: dict[str, Family] = {}

    def inspect(self, rows: pa.Table) -> dict[str, ColumnFacts]:
        """Safe to call from several threads."""
        return {name.lower(): self._finding(rows, name) for name in data_columns(rows)}

    def add(self, findings: dict[str, ColumnFacts]) -> None:
        for key, (evidence, family, shows_point, delimiter) in findings.items():
            if shows_point:
                self._spellings.add_point(key, delimiter)
            self.evidence[key] = self.evidence.get(key, Evidence()).joined(evidence)
            if family:
                self._suspects.setdefault(key, family)

    def settle_spellings(self, text: Spool, refuse_file: Callable[[int, MilkrunError], None]) -> None:
        if not self._suspects:
            return
        # Any column of the family can show how a file writes the ambiguous values of another.
        suspected = set(self._suspects.values())
        families = {key: family for key in self.evidence if (family := self._family(key)) and family in suspected}
        only_codes = {key for key in families if not self._target.fixed_type(key)}
        for looks in in_parallel(partial(self._looks, families), text):
            for key, fits, are_codes, survey in looks:
                if not fits:
                    families.pop(key, None)
                if not are_codes:
                    only_codes.discard(key)
                if survey:
                    self._spellings.add(survey)
        self._spellings.decide({key: families[key] for key in families if key not in only_codes}, refuse_file)
        self._inspect_respelled(text)

    def _looks(self, families: dict[str, Family], rows: pa.Table) -> list[_ColumnScan]:
        families = families.copy()  # Another thread strikes out the columns that do not fit.
        return [self._look(rows, name, families[key]) for name, key in _columns_among(rows, families)]

    def _look(self, rows: pa.Table, name: str, family: Family) -> _ColumnScan:
        key, are_codes = name.lower(), False
        if not self._target.fixed_type(key):
            values = unpadded(self._spellings.cleaned(rows, name)).drop_null()
            if len(values) and self._spellings.family_of(values) != family:
                return _ColumnScan(key, fits=False)
            are_codes = number_formats.are_codes(values)
        is_spelled = not (family == "number" and stored_as_numbers(rows.field(name)))
        return _ColumnScan(key, True, are_codes, self._spellings.survey(rows, name, family) if is_spelled else None)

    def _inspect_respelled(self, text: Spool) -> None:
        families = self._spellings.families
        found = dict.fromkeys(families, Evidence())
        for more in in_parallel(partial(self._respelled_evidence, dict(families)), text if families else ()):
            found |= {key: found[key].joined(more[key]) for key in more}
        self.evidence |= found
        for key, evidence in found.items():
            if not self._target.fixed_type(key) and evidence.type.kind == "text":  # Then it loads as it was written.
                self._spellings.load_as_written(key)

    def _respelled_evidence(self, families: dict[str, Family], rows: pa.Table) -> dict[str, Evidence]:
        return {
            key: self._evidence(rows.field(name), self._spellings.plain(rows, name))
            for name, key in _columns_among(rows, families)
        }

    def _family(self, key: str) -> Family | None:
        return self._suspects.get(key) or _FAMILIES.get((self._target.fixed_type(key) or self.evidence[key].type).kind)

    def _finding(self, rows: pa.Table, name: str) -> ColumnFacts:
        key, field = name.lower(), rows.field(name)
        fixed = self._target.fixed_type(key)
        if fixed.kind not in _FAMILIES if fixed else not self.evidence.get(key, Evidence()).kinds:
            return ColumnFacts(TEXT)
        cells = self._spellings.cleaned(rows, name)
        evidence = self._evidence(field, cells)
        own_type = (field.metadata or {}).get(OWN_TYPE)
        kind, delimiter = (fixed or evidence.type).kind, delimiter_of(rows)
        # Such as 45407 and 20240425.
        are_date_numbers = _FAMILIES.get(kind) == "date" and not (own_type or b"").startswith((b"date", b"time"))
        if own_type and not (fixed and (own_type == b"text" or are_date_numbers)):
            return ColumnFacts(evidence)
        if not fixed and delimiter and has_wrappers(whole(rows[name])) and every(pc.ascii_is_decimal(cells)):
            return ColumnFacts(TEXT)  # Codes, even if none starts with 0 today.
        if family := self._odd_spelling(rows, field, cells, evidence):
            return ColumnFacts(evidence, family)
        if stored_as_numbers(field) or not (kind in ("decimal", "float") or evidence.after_point):
            return ColumnFacts(evidence)
        if self._spec.decimal_of(name):
            shows_point = bool(pc.match_substring(cells, ".").true_count)
        else:  # The first values will do: a point that is missed can only make a later file stop.
            shows_point = number_formats.show_point(cells[:1000])
        return ColumnFacts(evidence, None, shows_point, delimiter)

    def _odd_spelling(self, rows: pa.Table, field: pa.Field, cells: pa.Array, evidence: Evidence) -> Family | None:
        fixed = self._target.fixed_type(field.name.lower())
        if fixed:
            family: Family | None = _FAMILIES[fixed.kind]
            are_plain = number_formats.are_plain if family == "number" else date_formats.are_iso
            plain = are_plain(unpadded(cells))
        elif (plain := bool(evidence.kinds)) and not self._spellings.date_formats:
            family = _FAMILIES.get(evidence.type.kind)
        else:
            sample = unpadded(cells.drop_null()[:100]).drop_null()
            family = self._spellings.family_of(sample) if len(sample) else None
        if family == "date":
            return family if self._spellings.date_formats or not plain else None
        in_doubt = (
            self._spellings.choices.may_use_commas(field.name.lower(), delimiter_of(rows))
            and pc.any(pc.match_substring(cells, ".")).as_py()
        )
        return family if (in_doubt or not plain) and not stored_as_numbers(field) else None

    def _evidence(self, field: pa.Field, cells: pa.Array) -> Evidence:
        key = field.name.lower()
        if not self._target.fixed_type(key):
            own_type = (field.metadata or {}).get(OWN_TYPE)
            return evidence_of_type(own_type.decode(), cells) if own_type else evidence_of(cells)
        column = self._target.columns.get(key)
        if column and column.origin == "inferred" and column.type.kind in ("integer", "decimal", "date"):
            return evidence_of(cells, only=column.type.kind)  # It may have to widen.
        return TEXT


def _columns_among(rows: pa.Table, keys: dict[str, Family]) -> Iterator[tuple[str, str]]:
    return ((name, name.lower()) for name in data_columns(rows) if name.lower() in keys)
