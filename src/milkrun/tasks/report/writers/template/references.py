"""Addresses of cells, and where they stand in a formula."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from milkrun.config.model.report import XLSX_COLUMNS, XLSX_ROWS

LAST_ROW = XLSX_ROWS + 1

_CELL = r"\$?[A-Za-z]{1,3}\$?[0-9]{1,7}"
_SHEET = r"(?:'(?:[^']|'')+'|(?:\[[0-9]+\])?[\w.]+(?::[\w.]+)?|\#REF)!"
# Text, names and the brackets of a table's column are matched too, so that nothing in them passes for an address.
_TOKEN = re.compile(
    rf"""(?P<text>"(?:[^"]|"")*")
    | (?P<sheet>{_SHEET})?
      (?P<start>{_CELL}|\$?[0-9]{{1,7}}(?=:\$?[0-9])|\$?[A-Za-z]{{1,3}}(?=:\$?[A-Za-z]))
      (?::(?P=sheet)?(?P<end>{_CELL}|\$?[0-9]{{1,7}}|\$?[A-Za-z]{{1,3}}))?(?![\w.(\[!])
    | (?P<prefix>{_SHEET}|\[[0-9]+\]!)
    | \[(?:'.|[^\[\]']|\[(?:'.|[^\[\]'])*\])*\]
    | [\w.\\]+""",
    re.VERBOSE,
)
_CORNER = re.compile(r"(?:(\$?)([A-Za-z]+))?(?:(\$?)([0-9]+))?")


@cache
def letters(column: int) -> str:
    before, last = divmod(column - 1, 26)
    return (letters(before) if before else "") + chr(65 + last)


class Area(NamedTuple):
    """Counted from 1, with both ends."""

    top: int
    left: int
    bottom: int
    right: int

    def overlaps(self, other: "Area") -> bool:
        return self.shares_columns(other) and self.top <= other.bottom and other.top <= self.bottom

    def shares_columns(self, other: "Area") -> bool:
        return self.left <= other.right and other.left <= self.right

    def holds(self, row: int, column: int) -> bool:
        return self.top <= row <= self.bottom and self.left <= column <= self.right

    def covers(self, other: "Area") -> bool:
        return self.holds(other.top, other.left) and self.holds(other.bottom, other.right)

    def __str__(self) -> str:
        start, end = f"{letters(self.left)}{self.top}", f"{letters(self.right)}{self.bottom}"
        return start if start == end else f"{start}:{end}"


class Corner(NamedTuple):
    # 0 in a reference to whole rows, or to whole columns.
    column: int
    row: int
    # `$` or nothing.
    column_lock: str
    row_lock: str

    @classmethod
    def read(cls, text: str) -> "Corner":
        found = _CORNER.fullmatch(text)
        if not found:
            raise ValueError(f"{text} is no address")
        column = 0
        for letter in (found[2] or "").upper():
            column = column * 26 + ord(letter) - 64
        return cls(column, int(found[4] or 0), found[1] or "", found[3] or "")

    @property
    def before_row(self) -> str:
        return (f"{self.column_lock}{letters(self.column)}" if self.column else "") + self.row_lock

    def __str__(self) -> str:
        return f"{self.before_row}{self.row or ''}"

    def copied(self, down: int, across: int) -> "Corner":
        return self._replace(
            row=self.row if self.row_lock or not self.row else (self.row + down - 1) % LAST_ROW + 1,
            column=self.column
            if self.column_lock or not self.column
            else (self.column + across - 1) % XLSX_COLUMNS + 1,
        )


class CellReference(NamedTuple):
    # As written, with its quotes and its `!`.
    prefix: str
    corners: tuple[Corner, ...]

    @property
    def sheet(self) -> str:
        name = self.prefix.removesuffix("!")
        return name[1:-1].replace("''", "'") if name.startswith("'") else name

    @property
    def area(self) -> Area:
        rows, columns = [each.row for each in self.corners], [each.column for each in self.corners]
        return Area(min(rows) or 1, min(columns) or 1, max(rows) or LAST_ROW, max(columns) or XLSX_COLUMNS)

    def between(self, top: int, bottom: int) -> "CellReference":
        start, end = self.corners[0]._replace(row=top), self.corners[-1]._replace(row=bottom)
        return self._replace(corners=(start,) if len(self.corners) == 1 and top == bottom else (start, end))

    def __str__(self) -> str:
        return self.prefix + ":".join(map(str, self.corners))


def area_of(address: str) -> Area:
    return CellReference("", tuple(map(Corner.read, address.split(":")))).area


def split_formula(formula: str) -> list[str | CellReference]:
    """Text and references in turn, with text at both ends."""
    pieces: list[str | CellReference] = []
    done = 0
    for token in _TOKEN.finditer(formula):
        if token["start"]:
            corners = tuple(Corner.read(text) for text in (token["start"], token["end"]) if text)
            is_whole = len(corners) == 2 or (corners[0].row and corners[0].column)
            if is_whole and all(each.row <= LAST_ROW and each.column <= XLSX_COLUMNS for each in corners):
                pieces += [formula[done : token.start()], CellReference(token["sheet"] or "", corners)]
                done = token.end()
    return [*pieces, formula[done:]]


def references_in(formula: str) -> list[CellReference]:
    return [piece for piece in split_formula(formula) if isinstance(piece, CellReference)]


def only_reference(formula: str) -> CellReference | None:
    match split_formula(formula.strip().removeprefix("=")):
        case ["", CellReference() as reference, ""]:
            return reference
    return None


def texts_in(formula: str) -> Iterator[str]:
    return (token["text"][1:-1] for token in _TOKEN.finditer(formula) if token["text"])


def reads_another_file(formula: str) -> bool:
    """Such a reference starts with the other file's number in brackets. A pivot chart calls its own file 0."""
    prefixes = (token["sheet"] or token["prefix"] or "" for token in _TOKEN.finditer(formula))
    return any(re.match(r"'?\[[1-9][0-9]*\]", prefix) for prefix in prefixes)


def with_table_name(formula: str, table: str) -> str:
    """`[Paid]` becomes `Claims[Paid]`, as Excel saves it. LibreOffice cannot calculate the short form."""

    def named(token: re.Match[str]) -> str:
        is_bare = re.fullmatch(r"\[.*\]", token[0], re.DOTALL) and not re.match(r"\w|\.", formula[: token.start()][-1:])
        return table + token[0] if is_bare else token[0]

    return _TOKEN.sub(named, formula)


def copied(formula: str, down: int, across: int) -> str:
    """As it reads when it is pasted into another cell."""
    return "".join(
        piece if isinstance(piece, str) else piece.prefix + ":".join(str(c.copied(down, across)) for c in piece.corners)
        for piece in split_formula(formula)
    )
