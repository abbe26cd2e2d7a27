"""Who gets a burst, and which rows are theirs."""

from collections import Counter
from typing import Any

from milkrun.config.model.report import Burst
from milkrun.core.errors import MilkrunError
from milkrun.core.text import count, some
from milkrun.state.reports import key_without_group
from milkrun.tasks.context import TaskContext
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.remote import UNTYPED, with_own_names
from milkrun.warehouses.types import Column, ColumnType, Rows, find_column

MAX_RECIPIENTS = 1_000_000


class Recipients:
    """The rows of `recipients`, by the text of their key. Several rows may share a key."""

    def __init__(self, context: TaskContext, burst: Burst, warehouse: Warehouse) -> None:
        self._burst = burst
        self.by_key: dict[str, list[dict[str, Any]]] = {}
        self.unmatched: Counter[str | None] = Counter()
        # With no rows, some databases tell no types.
        self._has_types = True
        self.query = query = context.query(burst.recipients, warehouse)
        if warehouse.is_read_only:
            with context.scratch() as scratch, warehouse.local_rows(query, scratch) as local:
                columns, rows = self._with_key_text(local.engine, with_own_names(local))
            self._has_types = bool(rows)
        else:
            columns, rows = self._with_key_text(warehouse, query)
        if len(rows) > MAX_RECIPIENTS:
            raise MilkrunError(f"the query of recipients gives more than {MAX_RECIPIENTS:,} rows; narrow it")
        for (*_, key), row in zip(rows, Rows(columns[:-1], [row[:-1] for row in rows]).dicts(), strict=True):
            if key is not None and key_without_group(key) != key:
                raise MilkrunError(f'the {burst.by} "{key}" is spelt as milkrun spells a group; burst by an id')
            if key is not None:
                self.by_key.setdefault(key, []).append(row)
            elif burst.unmatched == "fail":
                raise MilkrunError(f"a recipient's {burst.by} is NULL; fix it, or leave it out of the query")

    def _with_key_text(self, warehouse: Warehouse, query: str) -> Rows:
        self._key = find_column(warehouse.columns_of(query), self._burst.by, "the query of recipients")
        key_text = warehouse.dialect.text(warehouse.dialect.name(self._key.name), self._key.type)
        return warehouse.fetch(f"SELECT *, {key_text} FROM ({query}) AS recipients LIMIT {MAX_RECIPIENTS + 1}")

    def key_position(self, columns: list[Column], where: str, *, may_share: bool = True) -> int:
        by = self._burst.by
        named = [at for at, column in enumerate(columns) if column.name.lower() == by.lower()]
        if len(named) != 1:
            fault = (
                f'has the column "{by}" twice; keep one' if named else f'has no column "{by}" to burst by; select it'
            )
            raise MilkrunError(f"{where} {fault}" + ', or mark a sheet that all may see "shared: true"' * may_share)
        theirs = columns[named[0]].type
        if self._has_types and theirs.native != UNTYPED and _family(theirs) != _family(self._key.type):
            raise MilkrunError(
                f'"{by}" is {theirs.native} in {where} but {self._key.type.native} in the recipients. Keys match '
                "exactly, so that 1 never gets the rows of 01; cast one of them in its query"
            )
        return named[0]

    def complain_of_unmatched(self) -> list[str]:
        """Fails, or under `unmatched: ignore` returns a warning."""
        if not self.unmatched:
            return []
        keys = some(["NULL" if key is None else f'"{key}"' for key in self.unmatched])
        fact = f"no recipient for {count(self.unmatched.total(), 'row')}, whose {self._burst.by} is {keys}"
        if self._burst.unmatched == "fail":
            raise MilkrunError(f'{fact}. Nothing was sent; add the recipients, or set "unmatched: ignore" in the burst')
        return [f"left out: {fact}"]


def _family(key: ColumnType) -> tuple[str, int]:
    """Keys of one family are equal exactly when their texts are."""
    if key.kind == "integer":
        return "decimal", 0
    return ("text", 0) if key.native.startswith("ENUM") else (key.kind, key.scale)
