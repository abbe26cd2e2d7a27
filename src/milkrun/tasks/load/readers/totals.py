"""Turns rows that belong to a table's layout, not to its data, into bad rows: totals, units, a repeated header."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.config.model.load import declared_type
from milkrun.tasks.load.batches import DELIMITER, LINE, BadRow, Batch, InputFile, Piece
from milkrun.tasks.load.readers.header import SAMPLE_ROWS, TableLayout, column_kind, kind_of
from milkrun.tasks.load.values.number_formats import with_minus

_WORDS = (
    r"tota(?:l[eist]?|les|al|ux|is)|sum|summ[ae]|som(?:m?[ae])?|suma|(?:ins)?gesamt|razem|ogółem|łącznie|celkem|spolu|"
    r"yhteensä|i alt|összesen|toplam|ukupno|итого|всего|разом|σύνολο|合计|总计|合計|総計|小计|小計|합계"
)
# A label that says nothing else.
TOTAL = re.compile(
    rf"(?i)\W*(?:(?:grand?|overall|sub|sous|eind|end|zwischen|genel)[ -]?)?(?:{_WORDS}|gesamt(?:summe|ergebnis|betrag))"
    r"(?: (?:general[e]?|général|geral|complessivo|result|\(.*\)))?\W*"
)
# One that says more, as `Total 2024` does, and as a company's name may.
WITH_TOTAL = re.compile(rf"(?i)total|totaal|gesamt|summe|\b(?:{_WORDS})\b")
# What stands between an invoice's subtotal and its total.
CHARGE = re.compile(
    r"(?i)\b(?:vat|tax|[ghp]st|mwst|ust|\w*steuer|tva|iva|btw|moms|shipping|freight|versand\w*|discount|rabatt|"
    r"net(?:to)?|gross|brutto|due)\b"
)


def is_sum(cell: str, column: pa.ChunkedArray, *, is_whole_file: bool, rounded: bool = False) -> bool:
    """With either decimal mark. Where earlier rows are out of sight, any number as large as the sum may be it."""
    texts = pa.chunked_array([*column.chunks, pa.array([cell], column.type)]).combine_chunks()
    texts = with_minus(pc.replace_substring_regex(texts, r"[^-−()\d.,]", ""))
    for mark in ".,":
        digits = pc.replace_substring(pc.replace_substring_regex(texts, rf"[^-\d{mark}]", ""), mark, ".")
        numbers = pc.if_else(pc.match_substring_regex(digits, r"^-?\d*\.?\d+$"), digits, None).cast(pa.float64())
        total, parts = numbers[-1].as_py(), pc.sum(numbers[:-1]).as_py()
        if total and parts:
            half_a_digit = 0.51 * 10 ** -len(digits[-1].as_py().partition(".")[2])
            # Each figure may have been rounded on its own.
            drift = min(half_a_digit * len(texts), 0.01 * abs(total)) if rounded else 0
            slack = max(half_a_digit, drift) + 1e-9 * abs(total)
            if abs(total - parts) <= slack if is_whole_file else abs(total) >= abs(parts):
                return True
    return False


def is_no_coincidence(cell: str, column: pa.ChunkedArray) -> bool:
    """Whether a sum has enough digits, and enough parts, to prove a total under any label."""
    parts = pc.sum(pc.match_substring_regex(column, "[1-9]")).as_py() or 0
    return parts > 2 and len(re.sub(r"\D", "", cell).strip("0")) > 3


_MOST_FOOTER_ROWS = 10
_FOOTER = re.compile(
    r"(?i)[*#©]|-{3}|(?:sources?|notes?) ?:|(?:generated|exported|printed|created|report|page|end of|copyright) "
    r"|(?:prepared|approved|checked) by|confidential|\(?\d+ (?:rows?|records?)\b"
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|[%$€£¥°].?|[kmc]?[gml][23²³]?|k?Wh?|m?s|min|h|\w{1,3}/[hs]|USD|EUR|GBP|CHF|pcs|units?|days|years"
)
_NO_VALUE = re.compile(
    r"(?i)#?n\.?/?a\.?|null|none|nil|nan|-?inf(?:inity)?|unknown|missing|tb[acd]|\\N|[-–?.]*|#.*[!?]"
)

# Row positions, each with its reason.
_Found = Iterator[tuple[int, str]]


def tidied(
    pieces: Iterable[Piece], layout: TableLayout, source: InputFile, marked_totals: Collection[int] = ()
) -> Iterator[Piece]:
    """The pieces have a column for each of the layout's names, and the last one holds the file's last rows."""
    strays, waiting, is_first = _LayoutRows(layout, source), None, True
    for piece in pieces:
        if waiting:
            yield partial(strays.sorted_out, waiting, is_first=is_first, is_last=False)
            is_first = False
        waiting = piece
    if waiting:
        yield partial(strays.sorted_out, waiting, is_first=is_first, is_last=True)


class _LayoutRows:
    def __init__(self, layout: TableLayout, source: InputFile) -> None:
        self._layout = layout
        self._source = source
        spare = set(layout.spare)
        self._names = [name for name in layout.names if name not in spare]
        self._labels = {name: cell for name, cell in zip(layout.names, layout.cells, strict=False) if cell.strip()}

    def sorted_out(self, piece: Piece, *, is_first: bool, is_last: bool) -> Batch:
        rows, bad = piece()
        reasons: dict[int, str] = {}
        if len(rows):
            if is_last:
                reasons.update(self._footers(rows, is_whole_file=is_first))
            reasons.update(self._outside_the_table(rows))
            reasons.update(self._repeated_headers(rows))
        if reasons:
            positions = pa.array(list(reasons), pa.int64())
            bad = sorted([*bad, *self._bad_rows(rows.take(positions), reasons.values())])
            rows = rows.filter(pc.invert(pc.is_in(pa.arange(0, len(rows)), positions)))
        return Batch(rows.drop_columns(self._layout.spare) if self._layout.spare else rows, bad)

    def _bad_rows(self, rows: pa.Table, reasons: Iterable[str]) -> Iterator[BadRow]:
        delimiter = (rows.schema.metadata or {}).get(DELIMITER, b",").decode()
        columns = [rows[name].to_pylist() for name in self._layout.names]
        for reason, line, *cells in zip(reasons, rows[LINE].to_pylist(), *columns, strict=True):
            text = io.StringIO()
            csv.writer(text, delimiter=delimiter).writerow(cells)
            yield BadRow(self._source.number, line, reason, text.getvalue().removesuffix("\r\n"))

    def _outside_the_table(self, rows: pa.Table) -> _Found:
        for name in self._layout.spare:
            if rows[name].null_count < len(rows):
                filled = pc.not_equal(pc.utf8_trim_whitespace(rows[name]), "")
                yield from _where(filled, "the row has a value in a column that has no header")

    def _repeated_headers(self, rows: pa.Table) -> _Found:
        if not self._labels:
            return
        name, label = next(reversed(self._labels.items()))
        if not pc.ends_with(rows[name], label).combine_chunks().true_count:
            return
        if len(self._labels) == 1 and (self._is_text(name) or not column_kind(_cells(rows, name, 0))):
            return  # A lone word may well be a value.
        # Files that were joined end to end keep their byte-order marks.
        same = (
            pc.equal(pc.utf8_trim(rows[name], ' "\ufeff'), label.strip(' "\ufeff'))
            for name, label in self._labels.items()
        )
        yield from _where(reduce(pc.and_, same), "the row repeats the header")

    def _second_header(self, rows: pa.Table) -> _Found:
        """A row of labels that has no number or date, above columns that have little else."""
        if any(kind_of(_cell(rows, name, 0)) for name in self._names):
            return
        filled = self._filled(rows, 0)
        # Alone in its row, a dash says "no unit" rather than "no value".
        is_dashes = self._names[0] not in filled and set(filled.values()) == {"-"}
        labels = {
            name: cell
            for name, cell in filled.items()
            if (is_dashes or not _NO_VALUE.fullmatch(cell))
            and not (cell[0].isdigit() or cell in self._source.spec.null_values)
            and not self._is_text(name)
            and column_kind(_cells(rows, name, 1))
        }
        header_has_gaps = len({label.strip() for label in self._labels.values()}) < len(self._names)
        echoes_header = all(cell.lower() == name.lower() for name, cell in filled.items())
        if labels and (
            any(map(_UNIT.fullmatch, labels.values()))
            or (len(rows) > 2 and not any(map(str.isdigit, "".join(labels.values()))))
            or (len(rows) > 2 and len(set(labels.values())) > 1)
            or header_has_gaps
            or echoes_header
        ):
            fix = f'if it is the real header, set "skip_rows: {rows[LINE][0].as_py() - 1}"; if it is data, '
            yield 0, f"the row looks like units or a second header ({fix}{_declare(next(iter(labels)))})"

    def _footers(self, rows: pa.Table, *, is_whole_file: bool) -> _Found:
        if len(self._names) == 1:
            return
        # Rows that are part of the footer only if a total stands above them, such as VAT or a signature.
        in_doubt: list[int] = []
        for position in range(len(rows) - 1, max(0, len(rows) - 1 - _MOST_FOOTER_ROWS), -1):
            if kind_of(_cell(rows, self._names[0], position)) or not (filled := self._filled(rows, position)):
                return
            name, above = next(iter(filled)), rows.slice(0, position)
            if self._source.spec.totals != "keep" and self._is_total(above, filled, is_whole_file, bool(in_doubt)):
                yield position, 'the row looks like a total of the rows above (if it is data, set "totals: keep")'
                yield from ((at, 'the row stands below a total (if it is data, set "totals: keep")') for at in in_doubt)
                in_doubt.clear()
            elif not in_doubt and len(filled) == 1 and not self._is_text(name) and self._is_note(rows, position, name):
                yield position, f"the row looks like a note below the table (if it is data, {_declare(name)})"
            elif _may_follow_a_total(filled):
                in_doubt.append(position)
            else:
                return

    def _is_total(self, above: pa.Table, filled: dict[str, str], is_whole_file: bool, needs_sum: bool) -> bool:
        """The word alone proves nothing: a company may be called Total."""
        numbers = {name: cell for name, cell in filled.items() if kind_of(cell) == "number"}
        labels = [name for name in filled if name not in numbers and not _NO_VALUE.fullmatch(filled[name])]
        has_gaps = not needs_sum and any(name not in filled and not above[name].null_count for name in self._names)
        exact = (is_sum(cell, above[name], is_whole_file=is_whole_file) for name, cell in numbers.items())
        if not labels:
            return has_gaps and self._names[0] not in filled and len(above) > 2 and bool(numbers) and all(exact)
        label, is_alone = filled[labels[0]], len(labels) == 1
        if TOTAL.fullmatch(label) and column_kind(_cells(above, labels[0], 0)):
            return True
        if TOTAL.fullmatch(label) and is_alone:
            return bool(numbers) and (has_gaps or _adds_up(above, labels[0], numbers, is_whole_file))
        if not is_whole_file or len(above) < 2:
            return False
        if WITH_TOTAL.search(label):
            return _adds_up(above, labels[0], numbers, is_whole_file)
        return is_alone and any(is_no_coincidence(cell, above[name]) for name, cell in numbers.items()) and all(exact)

    def _is_note(self, rows: pa.Table, position: int, name: str) -> bool:
        text, above = _cell(rows, name, position), rows.slice(0, position)
        if name != self._names[0] or all(2 * above[other].null_count > position for other in self._names[1:]):
            return False
        is_prose = " " in text and column_kind(_cells(above, name, 0)) is not None
        return is_prose or bool(_FOOTER.match(text))

    def _filled(self, rows: pa.Table, position: int) -> dict[str, str]:
        return {name: cell for name in self._names if (cell := _cell(rows, name, position))}

    def _is_text(self, name: str) -> bool:
        declared = {key.lower(): text for key, text in self._source.spec.columns.items()}
        return name.lower() in declared and declared_type(declared[name.lower()])[0] == "text"


def _declare(name: str) -> str:
    return f'declare "{name}" as text in "columns"'


def _cell(rows: pa.Table, name: str, position: int) -> str:
    return (rows[name][position].as_py() or "").strip()


def _cells(rows: pa.Table, name: str, start: int) -> list[str]:
    return [cell or "" for cell in rows[name].slice(start, SAMPLE_ROWS).to_pylist()]


def _where(mask: pa.ChunkedArray, reason: str) -> _Found:
    return ((position, reason) for position in pc.indices_nonzero(mask).to_pylist())


def _may_follow_a_total(filled: dict[str, str]) -> bool:
    first = next(iter(filled.values()))
    return bool(WITH_TOTAL.search(first) or CHARGE.search(first)) or "number" not in map(kind_of, filled.values())


def _adds_up(above: pa.Table, label: str, numbers: dict[str, str], is_whole_file: bool) -> bool:
    """Whether a figure is the sum of the rows above, with their subtotals or without."""
    is_subtotal = pc.match_substring_regex(above[label], WITH_TOTAL.pattern).fill_null(False)
    return any(
        is_sum(cell, rows[name], is_whole_file=is_whole_file, rounded=True)
        for rows in (above, above.filter(pc.invert(is_subtotal)))
        for name, cell in numbers.items()
    )
