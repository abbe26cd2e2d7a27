"""The table that a load fills: its columns, and which of their types milkrun may still change."""

from typing import Literal, NamedTuple, cast

from milkrun.config.model.column_types import declared_type
from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.tasks.load.conventions import Conventions, read_conventions
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.dialect import Dialect
from milkrun.warehouses.types import ColumnType, Kind, Table, TableName

# The columns that tell where a row is from: a file, or in the mode append a run of a query or a function.
FILE_COLUMN, RUN_COLUMN = MARKS = "_file", "_run"
# In the mode history: when a version began to hold, and when it ceased to.
VALIDITY = "_valid_from", "_valid_to"
# Beside its own columns, a row on its way carries its file (a position in the load) and its physical line.
FILE_NUMBER, LINE = "_milkrun_file", "_milkrun_line"

# "empty" is an inferred column that has had no value yet, and is text only for want of one.
Origin = Literal["declared", "inferred", "empty"]


class TargetColumn(NamedTuple):
    name: str
    type: ColumnType
    origin: Origin

    def comment(self, dialect: Dialect) -> str:
        """The origin is kept in the column's comment, so it does not outlive the table or a manual change."""
        if self.origin == "empty":
            return "milkrun has seen no value yet"
        return f"milkrun inferred {dialect.type_name(self.type._replace(native=''))}"


class Target(NamedTuple):
    name: TableName
    dialect: Dialect
    existing: Table | None
    # Both by name in lower case. Those of VALIDITY are left out, where milkrun fills them.
    columns: dict[str, TargetColumn]
    declared: dict[str, ColumnType]
    # Those of a table or a column that was dropped are forgotten.
    conventions: Conventions
    # The columns of a merge's key, in lower case.
    keys: frozenset[str] = frozenset()

    @property
    def place(self) -> TableName:
        """The name for SQL, where `name` is as the user wrote it."""
        return self.existing.name if self.existing else self.dialect.new_table_name(self.name)

    def fixed_type(self, key: str) -> ColumnType | None:
        """None for a column whose type the files will decide."""
        column = self.columns.get(key)
        return self.declared.get(key) or (column.type if column and column.origin != "empty" else None)

    def may_become_text(self, key: str) -> bool:
        """Whether `columns` can declare it so. As text, a stored 1.50 may not be the 1.5 that its file had."""
        column = self.columns.get(key)
        if column is None or column.type.kind == "text":
            return True
        prints_alike = column.type.kind in ("integer", "decimal", "date", "boolean") and not column.type.scale
        # A stored 2024-04-25 or 1200 would no longer match the next file's 25/04/2024 or 1,200.
        if key in self.keys and (column.type.kind != "integer" or any(name == key for name, _ in self.conventions)):
            return False
        return column.origin == "inferred" and prints_alike and (key, "currency") not in self.conventions


def read_target(warehouse: Warehouse, name: TableName, spec: Load) -> Target:
    declared = {column.lower(): type_declared_as(text) for column, text in spec.columns.items()}
    table = warehouse.describe(name)
    warehouse.require_loadable(table.name if table else name)
    present = {"", *(column.name.lower() for column in table.columns)} if table else set()
    stored = read_conventions(warehouse, name) if table else {}
    conventions = {place: value for place, value in stored.items() if place[0] in present}
    target = Target(name, warehouse.dialect, table, {}, declared, conventions, frozenset(map(str.lower, spec.key)))
    comments = warehouse.column_comments(table.name) if table else {}
    for column_name, column_type in table.columns if table else []:
        key, column = column_name.lower(), TargetColumn(column_name, column_type, "declared")
        target.columns[key] = _with_origin(column, comments.get(column_name), warehouse.dialect)
        if wanted := declared.get(key):
            to_text = wanted.kind == "text" != column_type.kind and not spec.native
            if not (to_text and target.may_become_text(key)):
                _require_type(target, column, wanted)
                target.columns[key] = column
    for key in VALIDITY if table and spec.mode == "history" else ():
        if key not in target.columns or target.columns.pop(key).type.kind != "timestamptz":
            raise MilkrunError(
                f"{name} exists, but has no column {key} that is a timestamp with a time zone; load the history "
                f"into a new table, or add {' and '.join(VALIDITY)} and fill them"
            )
    return target


def same_type(one: ColumnType, other: ColumnType) -> bool:
    return one._replace(native="") == other._replace(native="")


def type_declared_as(text: str) -> ColumnType:
    kind, precision, scale = declared_type(text)
    return ColumnType(cast(Kind, kind), precision, scale)


def _with_origin(column: TargetColumn, comment: str | None, dialect: Dialect) -> TargetColumn:
    as_created = dialect.arrow_type(column.type) == dialect.arrow_type(column.type._replace(native=""))
    marked = column._replace(origin="inferred")
    if column.type.kind == "text" and comment != marked.comment(dialect):
        marked = column._replace(origin="empty")
    return marked if as_created and comment == marked.comment(dialect) else column


def _require_type(target: Target, column: TargetColumn, wanted: ColumnType) -> None:
    has, wants = map(target.dialect.type_name, (column.type, wanted))
    if has != wants and not same_type(column.type, wanted):  # Snowflake's integer is also its decimal(38,0).
        raise MilkrunError(
            f'"columns" declares "{column.name}" as {wants}, but in {target.name} it is {has}; '
            "alter the column, or drop the table to load it again"
        )
