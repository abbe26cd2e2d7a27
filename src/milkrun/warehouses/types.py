"""Tables, columns and types, in terms that hold on every warehouse."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from milkrun.config.model.column_types import MOST_DIGITS as MOST_DIGITS
from milkrun.core.errors import MilkrunError, suggest
from milkrun.core.sqltext import name_parts

Kind = Literal[
    "integer", "decimal", "float", "boolean", "date", "time", "timestamp", "timestamptz", "text", "binary",
    "nested", "other",
]  # fmt: skip


class ColumnType(NamedTuple):
    kind: Kind
    # A decimal's digits in all, and after the point. One that has no limit has precision 0.
    precision: int = 0
    scale: int = 0
    # The warehouse's own spelling. Empty for a type that milkrun chose.
    native: str = ""

    @property
    def is_number(self) -> bool:
        return self.kind in ("integer", "decimal", "float")


class Column(NamedTuple):
    name: str
    type: ColumnType


class TableName(NamedTuple):
    parts: tuple[str, ...]

    @classmethod
    def read(cls, name: str) -> "TableName":
        return cls(tuple(name_parts(name)))

    def __str__(self) -> str:
        def readable(part: str) -> str:
            is_plain = "." not in part and not part.startswith('"') and part == part.strip()
            return part if is_plain else '"' + part.replace('"', '""') + '"'

        return ".".join(map(readable, self.parts))


class Table(NamedTuple):
    """A table or view that exists, under the name that the warehouse has for it."""

    name: TableName
    columns: list[Column]


class Rows(NamedTuple):
    """A small result, as Python values."""

    columns: list[Column]
    rows: list[tuple[Any, ...]]

    def dicts(self) -> list[dict[str, Any]]:
        names = distinct_names([column.name for column in self.columns])
        return [dict(zip(names, row, strict=True)) for row in self.rows]


def distinct_names(names: Sequence[str]) -> list[str]:
    """Numbers the repeats, whatever their case: `a`, `a_2`."""
    taken = {name.lower() for name in names}
    last_number: dict[str, int] = {}
    distinct = []
    for name in names:
        folded, candidate = name.lower(), name
        if folded in last_number:
            while candidate.lower() in taken:
                last_number[folded] += 1
                candidate = f"{name}_{last_number[folded]}"
            taken.add(candidate.lower())
        last_number.setdefault(folded, 1)
        distinct.append(candidate)
    return distinct


def find_column(columns: Sequence[Column], name: str, where: str) -> Column:
    """Whatever its case. `where` names the table or query for the message."""
    exact = [column for column in columns if column.name == name]
    found = exact or [column for column in columns if column.name.lower() == name.lower()]
    if not found:
        raise MilkrunError(f'{where} has no column "{name}"; {suggest(name, (column.name for column in columns))}')
    return found[0]
