"""BigQuery's types and SQL."""

import re
from collections.abc import Sequence
from decimal import Decimal
from types import MappingProxyType

from milkrun.core.errors import MilkrunError
from milkrun.warehouses.dialect import Dialect
from milkrun.warehouses.types import MOST_DIGITS, ColumnType, Kind, Table

# What a NUMERIC holds on either side of the point. More takes a BIGNUMERIC.
NUMERIC_DIGITS, NUMERIC_PLACES = 29, 9

TYPE_NAMES: dict[Kind, str] = {
    "integer": "INT64",
    "float": "FLOAT64",
    "boolean": "BOOL",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "DATETIME",
    "timestamptz": "TIMESTAMP",
    "text": "STRING",
    "binary": "BYTES",
    "nested": "JSON",
}
_ARROW_TYPES = {
    "integer": "int64", "float": "float64", "decimal": "decimal128", "boolean": "bool", "date": "date32",
    "time": "time64[us]", "timestamp": "timestamp[us]", "timestamptz": "timestamp[us]", "text": "string",
}  # fmt: skip
_FORBIDDEN_CHARACTER = re.compile(r"""[!"$()*,./;?@\[\\\]^`{}~\x00-\x1f]""")
_RESERVED_START = re.compile(r"_PARTITION|_TABLE_|_FILE_|_ROW_TIMESTAMP|__ROOT__|_COLIDENTIFIER|_CHANGE_", re.I)
_LONGEST_NAME = 300
_INT64_DIGITS = 19


def require_column_name(name: str) -> None:
    if found := _FORBIDDEN_CHARACTER.search(name):
        fault = f"holds {found[0]!r}"
    elif found := _RESERVED_START.match(name):
        fault = f"starts with {found[0]}"
    elif len(name) > _LONGEST_NAME:
        fault = f"has more than {_LONGEST_NAME} characters"
    else:
        return
    raise MilkrunError(f'BigQuery cannot have a column named "{name}", since it {fault}; rename it at its source')


def unsized_name(column_type: ColumnType) -> str:
    kind, precision, scale, native = column_type
    if kind != "decimal":
        return TYPE_NAMES.get(kind) or native or "STRING"
    is_small = precision and scale <= NUMERIC_PLACES and precision - scale <= NUMERIC_DIGITS
    return "NUMERIC" if is_small else "BIGNUMERIC"


def widens_in_place(before: ColumnType, after: ColumnType) -> bool:
    """ALTER takes an exact number to one with no less room on either side of the point."""
    if before.kind not in ("integer", "decimal") or after.kind != "decimal":
        return False
    is_smaller_kind = (unsized_name(before), unsized_name(after)) == ("BIGNUMERIC", "NUMERIC")
    return after.scale >= before.scale and _whole_digits(after) >= _whole_digits(before) and not is_smaller_kind


def _whole_digits(number: ColumnType) -> int:
    return _INT64_DIGITS if number.kind == "integer" else number.precision - number.scale


class BigQueryDialect(Dialect):
    id = "bigquery"
    login_names = MappingProxyType({"user": "SESSION_USER()", "project": "@@project_id"})
    # https://cloud.google.com/bigquery/docs/reference/standard-sql/query-syntax#with_clause
    repeats_with_queries = True
    # GEOGRAPHY is among the others: https://cloud.google.com/bigquery/docs/reference/standard-sql/data-types#groupable_data_types
    counted_as_text = ("nested", "boolean", "other")

    def __init__(self, dataset: str = "", zone: str = "UTC") -> None:
        self.default_schema = dataset
        self._zone = zone

    def rows_of(self, table: Table) -> str:
        # In a table `status`, that name means the whole row, which is never NULL, even if a column has it too.
        is_shadowed = table.name.parts[-1].lower() in (column.name.lower() for column in table.columns)
        return f"(SELECT * FROM {self.table(table.name)})" if is_shadowed else self.table(table.name)

    def literal(self, value: object) -> str:
        if isinstance(value, Decimal) and value.is_finite():  # Written bare, 0.1 would be a float.
            whole, _, places = f"{abs(value):f}".partition(".")
            return f"{unsized_name(ColumnType('decimal', len(whole + places), len(places)))} '{value:f}'"
        return super().literal(value)

    def type_name(self, column_type: ColumnType) -> str:
        if column_type.kind == "decimal":
            size = f"({column_type.precision},{column_type.scale})" if column_type.precision else ""
            return unsized_name(column_type) + size
        return column_type.native or unsized_name(column_type)

    def cast(self, expression: str, column_type: ColumnType) -> str:
        return f"CAST({expression} AS {unsized_name(column_type)})"  # A cast takes no precision here.

    def from_text(self, expression: str, column_type: ColumnType) -> str:
        return f"PARSE_JSON({expression})" if column_type.kind == "nested" else self.cast(expression, column_type)

    def widened(self, before: ColumnType, wanted: ColumnType) -> ColumnType:
        roomier = wanted._replace(precision=max(wanted.precision, _whole_digits(before) + wanted.scale))
        return roomier if roomier.precision <= MOST_DIGITS and widens_in_place(before, roomier) else wanted

    def partition_key(self, expression: str, column_type: ColumnType) -> str:
        if column_type.kind != "float":
            return expression
        # A window takes no FLOAT64. JSON spells one with all its digits, where a cast may not.
        return f"TO_JSON_STRING({self.comparable(expression, column_type)})"

    def arrow_type(self, column_type: ColumnType) -> str | None:
        return _ARROW_TYPES.get(column_type.kind)

    def text(self, expression: str, column_type: ColumnType) -> str:
        text = f"CAST({expression} AS STRING)"
        match column_type.kind:
            case "text":
                return expression
            case "decimal":
                return _padded(text, column_type.scale)
            case "float":
                return rf"REGEXP_REPLACE({text}, r'^(-?\d+)$', r'\1.0')"
            case "time" | "timestamp":
                return _without_trailing_zeros(text)
            case "timestamptz":
                zone = self.literal(self._zone)
                local = _without_trailing_zeros(f"CAST(DATETIME({expression}, {zone}) AS STRING)")
                return f"({local} || FORMAT_TIMESTAMP('%Ez', {expression}, {zone}))"
            case "binary":
                return f"TO_HEX({expression})"
            case "nested":
                return f"CASE WHEN {expression} IS NOT NULL THEN TO_JSON_STRING({expression}) END"
            case "other" if column_type.native == "GEOGRAPHY":
                return f"ST_ASTEXT({expression})"
        return text

    def matches(self, expression: str, pattern: str) -> str:
        return f"REGEXP_CONTAINS({expression}, {self.literal(pattern)})"

    def as_float(self, expression: str, column_type: ColumnType) -> str:
        match column_type.kind:
            case "float":
                return f"CASE WHEN ABS({expression}) < 1e140 THEN {expression} END"
            case "date":
                return f"CAST(UNIX_DATE({expression}) AS FLOAT64)"
            case "timestamp":
                return f"(UNIX_MICROS(TIMESTAMP({expression}, 'UTC')) / 1e6)"
            case "timestamptz":
                return f"(UNIX_MICROS({expression}) / 1e6)"
        return f"CAST({expression} AS FLOAT64)"

    def sample(self, table: str, share: float) -> str:
        # TABLESAMPLE takes whole blocks, which would skew the figures, and refuses views.
        return f"(SELECT * FROM {table} WHERE RAND() < {share:.9f})"

    def is_nan(self, expression: str) -> str:
        return f"IS_NAN({expression})"

    def row_hash(self, expressions: Sequence[str]) -> str:
        # A sum of INT64 would overflow.
        return f"CAST(FARM_FINGERPRINT(TO_JSON_STRING(STRUCT({', '.join(expressions)}))) AS NUMERIC)"


def _padded(number: str, places: int) -> str:
    """To at least so many places. It never rounds."""
    if not places:
        return rf"REGEXP_EXTRACT({number}, r'^-?\d+(?:\.\d*[1-9])?')"
    with_point = rf"REGEXP_REPLACE({number}, r'^(-?\d+)$', r'\1.')"
    return rf"REGEXP_EXTRACT({with_point} || '{'0' * places}', r'^-?\d+\.\d{{{places}}}(?:\d*[1-9])?')"


def _without_trailing_zeros(time: str) -> str:
    return rf"REGEXP_REPLACE({time}, r'(\.\d*[1-9])0+$|\.0+$', r'\1')"


# For SQL that needs no connection. A connection's own dialect also knows its dataset and time zone.
BIGQUERY = BigQueryDialect()
