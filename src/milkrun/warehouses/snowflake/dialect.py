"""Snowflake's types and SQL."""

from collections.abc import Sequence
from functools import cache
from types import MappingProxyType

from milkrun.core.sqltext import PLAIN_NAME, ExactName, quote_name
from milkrun.warehouses.dialect import Dialect
from milkrun.warehouses.types import MOST_DIGITS, ColumnType, Kind

_KINDS: dict[str, Kind] = {
    "REAL": "float", "TEXT": "text", "BOOLEAN": "boolean", "BINARY": "binary", "DATE": "date", "TIME": "time",
    "TIMESTAMP": "timestamp", "TIMESTAMP_NTZ": "timestamp", "TIMESTAMP_LTZ": "timestamptz",
    "TIMESTAMP_TZ": "timestamptz", "VARIANT": "nested", "OBJECT": "nested", "ARRAY": "nested", "MAP": "nested",
}  # fmt: skip
_TYPE_NAMES: dict[Kind, str] = {
    "integer": f"NUMBER({MOST_DIGITS},0)",
    "text": "VARCHAR",
    "timestamp": "TIMESTAMP_NTZ",
    "timestamptz": "TIMESTAMP_LTZ",
    "nested": "VARIANT",
}
_ARROW_TYPES: dict[Kind, str] = {
    "integer": "int64", "decimal": "decimal128", "float": "float64", "boolean": "bool", "date": "date32",
    "text": "string",
}  # fmt: skip
_CLOCK = "HH24:MI:SS.FF6"
_EVERY_DIGIT = "9.0000000000000000EE"
_ANYTHING = r"(.|\n)*"


def read_type(name: str, precision: int, scale: int) -> ColumnType:
    """From a result's description, where COUNT(*) is NUMBER(18,0) and so every whole number counts as an integer."""
    if name == "FIXED":
        native = f"NUMBER({precision},{scale})"
        return ColumnType("decimal", precision, scale, native) if scale else ColumnType("integer", native=native)
    kind = _KINDS.get(name, "other")
    if name.startswith("TIME"):
        return ColumnType(kind, native=name if scale == 9 else f"{name}({scale})")
    return ColumnType(kind, native={"REAL": "FLOAT", "TEXT": "VARCHAR"}.get(name, name))


def shown_name(stored: str) -> str:
    """The name that `quote_name` turns back into this one."""
    if not PLAIN_NAME.fullmatch(stored):
        return stored
    return ExactName(stored) if stored.islower() else stored.lower() if stored.isupper() else stored


def stored_name(shown: str) -> str:
    """As Snowflake's catalog spells it."""
    return quote_name(shown, "snowflake")[1:-1].replace('""', '"')


class SnowflakeDialect(Dialect):
    id = "snowflake"
    columns_per_scan = 20
    # GEOGRAPHY and GEOMETRY are among the others: https://docs.snowflake.com/en/sql-reference/data-types-geospatial
    counted_as_text = ("nested", "boolean", "other")
    version = "CURRENT_VERSION()"
    login_names = MappingProxyType(
        {
            what: f"CURRENT_{what.upper()}()"
            for what in ("user", "role", "database", "warehouse", "account", "account_name", "organization_name")
        }
    )

    def __init__(self, default_schema: str) -> None:
        self.default_schema = default_schema

    def type_name(self, column_type: ColumnType) -> str:
        if column_type.kind == "decimal":
            return f"NUMBER({column_type.precision or MOST_DIGITS},{column_type.scale})"
        return column_type.native or _TYPE_NAMES.get(column_type.kind, column_type.kind.upper())

    def from_text(self, expression: str, column_type: ColumnType) -> str:
        if column_type.kind != "nested":
            return self.cast(expression, column_type)
        parsed = f"PARSE_JSON({expression})"
        return parsed if column_type.native in ("", "VARIANT") else self.cast(parsed, column_type)

    def widened(self, before: ColumnType, wanted: ColumnType) -> ColumnType:
        is_whole = before.kind == "integer" and wanted.kind == "decimal" and not wanted.scale
        return wanted._replace(precision=MOST_DIGITS) if is_whole else wanted  # An integer has them all already.

    def arrow_type(self, column_type: ColumnType) -> str | None:
        if not column_type.kind.startswith("time"):
            return _ARROW_TYPES.get(column_type.kind)
        digits = int(column_type.native.partition("(")[2].rstrip(")") or 9)
        if column_type.kind == "time":
            return "time64[us]" if digits >= 6 else None
        return f"timestamp[{'us' if digits >= 6 else 'ms' if digits >= 3 else 's'}]"

    def text(self, expression: str, column_type: ColumnType) -> str:
        text = f"CAST({expression} AS VARCHAR)"
        match column_type.kind:
            case "text":
                return expression
            case "float":
                # A cast may drop digits. Where its text does not read back as the value, all 17 are written.
                exact = f"TRIM(TO_CHAR({expression}, '{_EVERY_DIGIT}'))"
                text = f"CASE WHEN TRY_CAST({text} AS DOUBLE) <> {expression} THEN {exact} ELSE {text} END"
                return self._replaced(f"LOWER({text})", "^(-?[0-9]+)$", r"\1.0")
            case "date":
                return f"TO_CHAR({expression}, 'YYYY-MM-DD')"
            case "time":
                return self._trimmed(f"TO_CHAR({expression}, '{_CLOCK}')")
            case "timestamp":
                return self._trimmed(f"TO_CHAR({expression}, 'YYYY-MM-DD {_CLOCK}')")
            case "timestamptz":  # A TIMESTAMP_TZ would print in its own offset, and UTC prints as Z.
                local = f"TO_CHAR(CAST({expression} AS TIMESTAMP_LTZ), 'YYYY-MM-DD {_CLOCK}TZH:TZM')"
                return self._trimmed(f"REPLACE({local}, 'Z', '+00:00')")
            case "binary":
                return f"LOWER(HEX_ENCODE({expression}))"
            case "nested":
                return f"CAST(TO_JSON(CAST({expression} AS VARIANT)) AS VARCHAR)"
            case "other" if column_type.native in ("GEOGRAPHY", "GEOMETRY"):
                return f"ST_ASWKT({expression})"
        return text

    def _trimmed(self, clock: str) -> str:
        """Without the zeros that end the fraction of a second."""
        return self._replaced(clock, r"(\.[0-9]*[1-9])0*|\.0+", r"\1")

    def _replaced(self, text: str, pattern: str, replacement: str) -> str:
        return f"REGEXP_REPLACE({text}, {self.literal(pattern)}, {self.literal(replacement)})"

    def matches(self, expression: str, pattern: str) -> str:
        # The pattern must match the whole text. The flag `s` would also change what the user's own dots match.
        return f"REGEXP_LIKE(COLLATE({expression}, ''), {self.literal(f'{_ANYTHING}({pattern}){_ANYTHING}')})"

    def as_float(self, expression: str, column_type: ColumnType) -> str:
        number = f"CAST({expression} AS DOUBLE)"
        if column_type.kind == "float":
            return f"CASE WHEN ABS({number}) < {self.literal(1e140)} THEN {number} END"
        if column_type.is_number:
            return number
        if column_type.kind == "date":
            value = f"CAST(DATEDIFF(DAY, DATE '1970-01-01', {expression}) AS DOUBLE)"
        else:
            value = f"CAST(DATE_PART(EPOCH_MICROSECOND, {expression}) AS DOUBLE) / 1000000"
        return f"CASE WHEN YEAR({expression}) BETWEEN 1 AND 9999 THEN {value} END"  # Python's years.

    def sample(self, table: str, share: float) -> str:
        return f"{table} SAMPLE BERNOULLI ({100 * share:.9f})"  # A view cannot be sampled with a seed.

    def is_nan(self, expression: str) -> str:
        return f"({expression} = {self.literal(float('nan'))})"

    def row_hash(self, expressions: Sequence[str]) -> str:
        return f"HASH({', '.join(expressions)})"


@cache
def dialect_in(schema: str) -> SnowflakeDialect:
    """The ledger takes `t` and `SCHEMA.t` for one table, so it must know the session's own schema."""
    return SnowflakeDialect(schema)


SNOWFLAKE = dialect_in("public")
