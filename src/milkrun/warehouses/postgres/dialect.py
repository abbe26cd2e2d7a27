"""Postgres's types and SQL."""

import re
from collections.abc import Sequence
from functools import cache
from types import MappingProxyType

from milkrun.warehouses.dialect import Dialect
from milkrun.warehouses.types import MOST_DIGITS, ColumnType, Kind

_KINDS: dict[str, tuple[Kind, str | None]] = {
    "smallint": ("integer", "int16"),
    "integer": ("integer", "int32"),
    "bigint": ("integer", "int64"),
    "real": ("float", "float32"),
    "double precision": ("float", "float64"),
    "boolean": ("boolean", "bool"),
    "date": ("date", "date32"),
    "time without time zone": ("time", "time64[us]"),
    "timestamp without time zone": ("timestamp", "timestamp[us]"),
    "timestamp with time zone": ("timestamptz", "timestamp[us]"),
    "text": ("text", "string"),
    "character varying": ("text", "string"),
    "character": ("text", "string"),
    "name": ("text", None),
    "bytea": ("binary", None),
    "json": ("nested", "string"),
    "jsonb": ("nested", "string"),
    "uuid": ("other", "string"),
}
_TYPE_NAMES: dict[Kind, str] = {
    "integer": "bigint",
    "float": "double precision",
    "time": "time without time zone",
    "timestamp": "timestamp without time zone",
    "timestamptz": "timestamp with time zone",
    "binary": "bytea",
    "nested": "jsonb",
}
# Where a numeric with no limits meets another decimal.
_UNLIMITED_SCALE = 18


def _without_length(native: str) -> str:
    return re.sub(r"\(\d+\)", "", native)


@cache
def read_type(native: str) -> ColumnType:
    """From what `format_type` says."""
    if numeric := re.fullmatch(r"numeric(?:\((\d+),(-?\d+)\))?", native):
        if numeric[1] and 0 <= int(numeric[2]) <= int(numeric[1]) <= MOST_DIGITS:
            return ColumnType("decimal", int(numeric[1]), int(numeric[2]), native)
        return ColumnType("decimal", 0, _UNLIMITED_SCALE, native)
    kind: Kind = "nested" if native.endswith("[]") else _KINDS.get(_without_length(native), ("other", None))[0]
    return ColumnType(kind, native=native)


class PostgresDialect(Dialect):
    id = "postgres"
    version = "current_setting('server_version')"
    login_names = MappingProxyType({"user": "session_user", "role": "current_user", "database": "current_database()"})
    unlimited_decimal = read_type("numeric")
    computed_once = "OFFSET 0"
    counted_as_text = ("nested", "boolean", "binary", "other")

    def __init__(self, default_schema: str) -> None:
        self.default_schema = default_schema

    def type_name(self, column_type: ColumnType) -> str:
        if column_type.kind == "decimal":
            return f"numeric({column_type.precision},{column_type.scale})" if column_type.precision else "numeric"
        return column_type.native or _TYPE_NAMES.get(column_type.kind, column_type.kind)

    def arrow_type(self, column_type: ColumnType) -> str | None:
        name = self.type_name(column_type)
        if column_type.kind == "decimal":
            return "decimal128" if column_type.precision else "string" if column_type.native == "numeric" else None
        # Postgres would round to fewer fractions of a second.
        coarser = {"timestamp(0) without time zone": "timestamp[s]", "timestamp(3) without time zone": "timestamp[ms]"}
        if re.match(r"time(stamp)?\([0-5]\)", name):
            return coarser.get(name)
        return _KINDS.get(_without_length(name), ("other", None))[1]

    def text(self, expression: str, column_type: ColumnType) -> str:
        text = f"CAST({expression} AS text)"
        match column_type.kind:
            case "float":
                return rf"regexp_replace(replace(lower({text}), 'infinity', 'inf'), '^-?\d+$', '\&.0')"
            case "timestamptz":
                return rf"regexp_replace({text}, '[+-]\d\d$', '\&:00')"
            case "binary":
                return f"encode({expression}, 'hex')"
            case "nested":
                return f"CAST(to_json({expression}) AS text)"
        return text

    def _by_code_point(self, text: str) -> str:
        return f'(CAST({text} AS text) COLLATE "C")'

    def matches(self, expression: str, pattern: str) -> str:
        return f"({expression} ~ {self.literal(pattern)})"

    def as_float(self, expression: str, column_type: ColumnType) -> str:
        if column_type.is_number:
            number = f"CAST({expression} AS double precision)"
            if column_type.kind == "integer" or column_type.precision:
                return number
            # Postgres raises an error where a square underflows.
            return f"CASE WHEN abs({expression}) < 1e-140 THEN 0 WHEN abs({expression}) < 1e140 THEN {number} END"
        seconds = f"date_part('epoch', {expression})"
        unit = " / 86400" if column_type.kind == "date" else ""
        return f"CASE WHEN {seconds} BETWEEN -6.21e10 AND 2.534e11 THEN {seconds}{unit} END"

    def sample(self, table: str, share: float) -> str:
        # TABLESAMPLE does not work on a view.
        return f"(SELECT * FROM {table} WHERE random() < {share:.12f}) AS sampled"

    def roughly_distinct(self, expression: str) -> str:
        return f"COUNT(DISTINCT {expression})"  # Postgres has no estimate built in.

    def is_nan(self, expression: str) -> str:
        return f"({expression} = 'NaN')"

    def row_hash(self, expressions: Sequence[str]) -> str:
        return f"hashtextextended(CAST(ROW({', '.join(expressions)}) AS text), 0)"
