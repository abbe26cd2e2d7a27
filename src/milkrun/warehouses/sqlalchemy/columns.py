"""What drivers tell of a result's types. Each does so in its own way, and some not at all."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from milkrun.core.errors import MilkrunError
from milkrun.core.sqltext import DialectName
from milkrun.warehouses.types import Column, ColumnType, Kind

UNKNOWN = ColumnType("other")
# Its items come as texts that are JSON already.
JSON_ARRAY = "json[]"

KINDS: dict[type, Kind] = {
    bool: "boolean",
    int: "integer",
    float: "float",
    Decimal: "decimal",
    str: "text",
    bytes: "binary",
    datetime: "timestamp",
    date: "date",
    time: "time",
    dict: "nested",
    list: "nested",
}
# By OID.
_POSTGRES: dict[int, tuple[Kind, str]] = {
    16: ("boolean", "boolean"),
    17: ("binary", "bytea"),
    20: ("integer", "bigint"),
    21: ("integer", "smallint"),
    23: ("integer", "integer"),
    25: ("text", "text"),
    114: ("nested", "json"),
    700: ("float", "real"),
    701: ("float", "double precision"),
    1042: ("text", "character"),
    1043: ("text", "character varying"),
    1082: ("date", "date"),
    1083: ("time", "time"),
    1114: ("timestamp", "timestamp"),
    1184: ("timestamptz", "timestamptz"),
    1186: ("other", "interval"),
    1700: ("decimal", "numeric"),
    2950: ("other", "uuid"),
    3802: ("nested", "jsonb"),
    **dict.fromkeys((199, 3807), ("nested", JSON_ARRAY)),
    **dict.fromkeys((1000, 1005, 1007, 1009, 1015, 1016, 1021, 1022, 1182, 1231), ("nested", "array")),
}
_ORACLE: dict[str, Kind] = {
    "NUMBER": "decimal",
    "BOOLEAN": "boolean",
    "JSON": "nested",
    **dict.fromkeys(("BINARY_FLOAT", "BINARY_DOUBLE"), "float"),
    **dict.fromkeys(("DATE", "TIMESTAMP"), "timestamp"),
    **dict.fromkeys(("CHAR", "NCHAR", "VARCHAR", "NVARCHAR", "CLOB", "NCLOB", "LONG"), "text"),
    **dict.fromkeys(("RAW", "LONG_RAW", "BLOB"), "binary"),
}
# The first that the declared type contains, much as SQLite itself reads it: https://www.sqlite.org/datatype3.html
_SQLITE: dict[str, Kind] = {
    "json": "nested",
    "datetime|timestamp": "timestamp",
    "date": "date",
    "int|bool": "integer",
    "char|clob|text": "text",
    "blob": "binary",
    "real|floa|doub": "float",
}


def kind_of(python_type: type) -> Kind:
    return next((KINDS[each] for each in python_type.__mro__ if each in KINDS), "other")


def described(description: Sequence[Any], dialect: DialectName) -> Column:
    """From one item of a cursor's description: https://peps.python.org/pep-0249/#description"""
    name, code = description[0], description[1]
    precision, scale = (description[4], description[5]) if len(description) > 5 else (None, None)
    kind: Kind = "other"
    native = ""
    if dialect in ("postgres", "redshift"):
        kind, native = _POSTGRES.get(code, ("other", ""))
    elif dialect == "oracle":
        native = getattr(code, "name", "").removeprefix("DB_TYPE_")
        kind = _ORACLE.get(native, "other")
        if native in ("TIMESTAMP_TZ", "TIMESTAMP_LTZ"):
            raise MilkrunError(
                f'Oracle\'s driver drops the time zone of the column "{name}"; select SYS_EXTRACT_UTC({name}) instead'
            )
    elif isinstance(code, type):  # As in pyodbc.
        kind = kind_of(code)
        native = "" if kind == "other" else kind
    if kind == "decimal" and precision and 0 <= (scale or 0) <= precision <= 1000:
        return Column(name, ColumnType(kind, precision, scale or 0, f"{native}({precision},{scale or 0})"))
    return Column(name, ColumnType(kind, native=native))


def declared_in_sqlite(native: str) -> ColumnType:
    if digits := re.fullmatch(r"(?:decimal|numeric) *\( *(\d+) *(?:, *(\d+) *)?\)", native.lower()):
        precision, scale = int(digits[1]), int(digits[2] or 0)
        return ColumnType("decimal", precision, scale, native) if scale <= precision else UNKNOWN
    kinds = (ColumnType(kind, native=native) for words, kind in _SQLITE.items() if re.search(words, native.lower()))
    return next(kinds, UNKNOWN)
