"""The SQL that differs between warehouses. Code above asks for a fragment, never for the engine's name."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from milkrun.core.sqltext import DialectName, as_if_unquoted, literal, quote_name
from milkrun.warehouses.types import ColumnType, Kind, Table, TableName

_JSON_TYPES = ("JSON", "JSONB", "VARIANT", "OBJECT", "ARRAY")


class Dialect(ABC):
    id: DialectName
    default_schema: str
    # How many columns a profile groups in one scan. More than one is for a warehouse that charges by the scan.
    columns_per_scan = 1
    # Whether it computes a WITH query again at each reference, so that a sample in one would be drawn several times.
    repeats_with_queries = False
    # Ends a subquery whose expressions would otherwise be computed again for each use.
    computed_once = ""
    # Whether a window with no order streams the rows, and so can stop early, without sorting them or charging for them.
    streams_windows = False
    # The type of a decimal with any number of digits, if it has one.
    unlimited_decimal: ColumnType | None = None
    # The kinds that it cannot group, or find the least of.
    counted_as_text: tuple[Kind, ...] = ("nested", "boolean")

    # Expressions for `doctor --deep`: the server's version, and what its report must not show of the login.
    version = "NULL"
    login_names: Mapping[str, str] = MappingProxyType({})

    def name(self, name: str) -> str:
        return quote_name(name, self.id)

    def new_name(self, name: str) -> str:
        """The name to create something under, so that SQL can leave it unquoted."""
        return as_if_unquoted(name, self.id)

    def new_table_name(self, name: TableName) -> TableName:
        return TableName(tuple(map(self.new_name, name.parts)))

    def schema_and_table(self, name: TableName) -> tuple[str, str]:
        """In lower case, to look the name up in a catalog."""
        schema, table = (self.default_schema, *name.parts)[-2:]
        return schema.lower(), table.lower()

    def table(self, name: TableName) -> str:
        return ".".join(map(self.name, name.parts))

    def rows_of(self, table: Table) -> str:
        """What follows FROM, so that each column's bare name means that column."""
        return self.table(table.name)

    def literal(self, value: object) -> str:
        return literal(value, self.id)

    @abstractmethod
    def type_name(self, column_type: ColumnType) -> str: ...

    def cast(self, expression: str, column_type: ColumnType) -> str:
        """To a type that holds the value unchanged."""
        return f"CAST({expression} AS {self.type_name(column_type)})"

    def holds_json(self, column_type: ColumnType) -> bool:
        """Whether `from_text` fills such a column from JSON text."""
        return column_type.kind in ("nested", "other") and self.type_name(column_type).upper() in _JSON_TYPES

    def from_text(self, expression: str, column_type: ColumnType) -> str:
        """For a type that Arrow brings as text, such as JSON or a UUID."""
        return self.cast(expression, column_type)

    def widened(self, before: ColumnType, wanted: ColumnType) -> ColumnType:
        """The type that a column takes to hold what `wanted` does. A roomier one may spare the table a rewrite."""
        return wanted

    @abstractmethod
    def arrow_type(self, column_type: ColumnType) -> str | None:
        """The name of the Arrow type whose values go into such a column unchanged, if there is one."""

    @abstractmethod
    def text(self, expression: str, column_type: ColumnType) -> str:
        """The value's text form: ISO dates and times, decimals at their scale, nested values as JSON."""

    def comparable(self, expression: str, column_type: ColumnType) -> str:
        """The value, fit to group and sort: text by code point whatever its collation, -0.0 as 0.0."""
        match column_type.kind:
            case "text":
                return self._by_code_point(expression)
            case "float":
                return f"CASE WHEN {expression} = 0 THEN 0 ELSE {expression} END"
        return expression

    def partition_key(self, expression: str, column_type: ColumnType) -> str:
        """The value, fit to follow a window's PARTITION BY."""
        return expression

    def _by_code_point(self, text: str) -> str:
        return f"COLLATE({text}, '')"

    @abstractmethod
    def matches(self, expression: str, pattern: str) -> str:
        """Whether the regular expression is found anywhere in the text."""

    @abstractmethod
    def as_float(self, expression: str, column_type: ColumnType) -> str:
        """A number, a date's days or a time's seconds since 1970. NULL for what is too large to square."""

    @abstractmethod
    def sample(self, table: str, share: float) -> str:
        """What follows FROM, for about this share of the table's rows."""

    def roughly_distinct(self, expression: str) -> str:
        return f"APPROX_COUNT_DISTINCT({expression})"

    @abstractmethod
    def is_nan(self, expression: str) -> str: ...

    @abstractmethod
    def row_hash(self, expressions: Sequence[str]) -> str:
        """An integer per row. Its sum tells whether two sets of rows differ, whatever their order."""
