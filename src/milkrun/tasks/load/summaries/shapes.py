"""The ways in which a row can differ from the rest of its table."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from milkrun.tasks.load.readers.cells import is_record_type, is_trailer_code, kind_of
from milkrun.tasks.load.summaries.rows import FileRows, where

WIDTH = "it has another width than the table"
GAP = "it is empty where the other rows are filled"
WORDS = "it has words where the other rows have numbers, dates or codes"
TEXT = "it has text in a column of numbers"
NUMBER = "it has a number where the other rows have text"
CAPTION = "it starts with a caption"
PROSE = "it reads like a note"
NAMED = "it is called a total"
FAMILIAR = "the table's earlier files had a total of that name"
RECORD = "it has another record type than the rows above"
COUNTING = "it starts with the count of the rows"
BELOW = "it stands below a total or a note"
APART = "a blank line sets it apart"

# The one word that counts, since nothing else tells `Total,30` from `Eni,30` below 10 and 20.
TOTAL = r"(?i)\b(?:sub|grand)?total[a-z]{0,2}\b"
_IN_ANY_COLUMN = {NUMBER: r"^[-+]?[0-9][0-9.,]*$", NAMED: TOTAL}
_IN_FIRST_COLUMN = {
    WORDS: r"^[^0-9]*[^\x00-@][^0-9]*$|[^\x00-@]{3} | [^\x00-@]{3}",
    CAPTION: r"[:=]$",
    PROSE: r"^(?:[*©]|# |[-=_~#]{2}|[(\[<].* .* )|: ",
}
_PATTERNS = [re.compile(pattern).search for pattern in (_IN_ANY_COLUMN | _IN_FIRST_COLUMN).values()]

# Unlike a long name or a title with a colon, no value looks like this.
_SURELY_PROSE = re.compile(r"©|[-=_~#*]{2}|(?:\S+ ){7}.*[a-z]{3}[.!]$").match
_ONLY_THE_WORD = re.compile(rf"(?i)\W*(?:grand |sub[ -]?)?{TOTAL[4:]}\W*").fullmatch
_IS_PROSE = re.compile(_IN_FIRST_COLUMN[PROSE]).search
_DIGITS, _COUNT = re.compile(r"\d+"), re.compile("[0-9]{1,18}").fullmatch

# A subtotal may have a total, a trailer and a note below it.
_LABELS = 4


class Trait(NamedTuple):
    # Empty if it is no sign by itself, and only shows which rows to add up together.
    sign: str
    rows: list[int]


def forms_of(cell: str) -> set[int]:
    """Which of the patterns a first cell fits."""
    return {number for number, fits in enumerate(_PATTERNS) if fits(cell[:200])}


def is_surely_prose(cell: str) -> bool:
    return bool(_SURELY_PROSE(cell[:2000]))


def is_only_the_word(cell: str) -> bool:
    """Unlike `Total Wine`."""
    return bool(_ONLY_THE_WORD(cell[:200]))


def names_a_total(cells: Sequence[str]) -> bool:
    return "total" in (text := " ".join(cells).lower()) and bool(re.search(TOTAL, text))


def is_indented_note(cells: Sequence[str]) -> bool:
    """A row's only cell reads like a note, and is not its first."""
    filled = list(filter(None, cells))
    return len(filled) == 1 and not cells[0] and bool(is_surely_prose(filled[0]) or _IS_PROSE(filled[0][:200]))


def has_own_key(cells: Sequence[str], above: Sequence[str]) -> bool:
    """Whether a row starts with an id or a date of its own. `above` is the row before it."""
    is_like = kind_of(cells[0]) or _DIGITS.sub("", cells[0]) == _DIGITS.sub("", above[0])
    return bool(is_like) and cells[0] not in ("", above[0])


def may_be_trailer(cells: Sequence[str], above: Sequence[str], rows: int) -> bool:
    """Whether it starts with another code than the row before it, and has what may be the count of the rows."""
    if cells[0] == above[0] or cells[0] != cells[0].upper() or not is_record_type(above[0]):
        return False
    numbers = [[int(cell) if _COUNT(cell) else -1 for cell in row[1:]] for row in (cells, above)]
    pairs = zip(*numbers, strict=False)
    has_count = any(rows <= own <= 2 * rows + 2 and own != other + 1 for own, other in pairs)
    is_plausible = is_trailer_code(cells[0]) or (len(cells) > 2 and rows > 1)
    return (has_count and is_plausible) or _starts_with_count(cells, above, rows)


def _starts_with_count(cells: Sequence[str], above: Sequence[str], rows: int) -> bool:
    """In fixed-width text a trailer has fields of its own, so its count and its sum run into each other."""
    padded = re.compile(rf"00+(?:{rows}|{rows + 1}|{rows + 2})0").match
    return is_trailer_code(cells[0]) and bool(padded("".join(cells[1:]))) and not "".join(above[1:]).startswith("00")


def traits_of(rows: FileRows, end: int, most: int) -> Iterator[Trait]:
    """Those that the first row lacks, and that at most `most` of the rows before `end` have."""

    def rare(sign: str, mask: pa.ChunkedArray) -> Iterator[Trait]:
        if not mask[0].as_py() and 0 < (pc.sum(mask).as_py() or 0) <= most:
            # That would count a row's width twice.
            excused = {GAP: rows.misfits, NUMBER: rows.too_wide}.get(sign, ())
            yield Trait(sign, [at for at in where(mask) if at not in excused])

    yield Trait(WIDTH, sorted(at for at in rows.misfits if at < end))
    apart = [at for at in rows.below_blank_lines if at < end]
    yield Trait(APART, apart)
    yield Trait("", [*(at - 1 for at in apart), end - 1] if apart else [])
    yield Trait("", sorted(at for at in rows.summed if at < end))
    for place in range(len(rows.names)):
        cells = rows.column(place)[:end]
        yield from rare(GAP, cells.is_null())
        if not (first := cells.drop_null()[:1].to_pylist()):
            continue
        for sign, pattern in (_IN_ANY_COLUMN | (_IN_FIRST_COLUMN if place == 0 else {})).items():
            if not re.search(pattern, first[0][:200]) and not (sign == NUMBER and place in rows.numeric):
                yield from rare(sign, pc.match_substring_regex(cells, pattern))
        if place == 0:
            yield from rare(FAMILIAR, pc.equal(cells, rows.usual_total))
            if pc.count_distinct(cells[:-1], mode="all").as_py() == 1:
                (_, above, _), (_, last, _) = sorted(rows.fetch([end - 2, end - 1]))
                if may_be_trailer(last, above, end - 1):
                    yield Trait(RECORD, [end - 1])
                    yield Trait(COUNTING, [end - 1] if _starts_with_count(last, above, end - 1) else [])
            lengths = pc.count_substring(cells, " ")
            usual = pc.max(lengths[: max(1, end // 2)]).as_py() or 0
            yield from rare(PROSE, pc.greater(lengths, usual + 3))
        if place < 2 and place not in rows.numeric:
            # Subtotals share a word with each other, whatever the language.
            labels = [cell.split() for cell in cells[-_LABELS:].drop_null().to_pylist()]
            for side, has in ((0, pc.starts_with), (-1, pc.ends_with)):
                for word in sorted({label[side] for label in labels if label}):
                    yield from rare("", has(cells, word))
