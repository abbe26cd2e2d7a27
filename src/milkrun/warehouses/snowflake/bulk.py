"""COPY INTO, from and to a stage. The functions only spell statements, and need no driver."""

import os
from collections.abc import Sequence

from milkrun.config.model.load import Load
from milkrun.core.encodings import snowflake_encoding
from milkrun.core.errors import MilkrunError
from milkrun.core.sqltext import literal
from milkrun.warehouses.bulk import Bulk
from milkrun.warehouses.snowflake import dates
from milkrun.warehouses.types import ColumnType, TableName

_LARGEST_FILE = 5_368_709_120


def _csv_options(delimiter: str, *, quotes: bool = True) -> str:
    """By default Snowflake knows no quotes, takes a backslash for an escape, and `\\N` for NULL."""
    separator = "'\\t'" if delimiter == "\t" else literal(delimiter, "snowflake")
    quote = "'\"'" if quotes else "NONE"
    return (
        f"FIELD_DELIMITER = {separator} FIELD_OPTIONALLY_ENCLOSED_BY = {quote} "
        "ESCAPE_UNENCLOSED_FIELD = NONE NULL_IF = () EMPTY_FIELD_AS_NULL = TRUE"
    )


def _file_format(spec: Load, width: int) -> str:
    if spec.format == "json":
        return "TYPE = JSON COMPRESSION = AUTO STRIP_OUTER_ARRAY = TRUE NULL_IF = ()"
    if spec.format == "parquet":
        return "TYPE = PARQUET USE_LOGICAL_TYPE = TRUE NULL_IF = ()"
    options = [
        f"TYPE = CSV COMPRESSION = AUTO {_csv_options(spec.delimiter or ',', quotes=spec.quotes)}",
        "SKIP_BLANK_LINES = TRUE" if width > 1 else "",  # With one column, such a line is a row.
        "PARSE_HEADER = TRUE" if spec.copies_by_name else "",
        f"SKIP_HEADER = {spec.skip_rows}" if spec.skip_rows else "",
        "TRIM_SPACE = TRUE" if spec.trim else "",  # Or a space before a quote would make the quote text.
        f"ENCODING = '{snowflake_encoding(spec.encoding)}'" if spec.encoding else "",
    ]
    return " ".join(filter(None, options))


def copy_from_file(table: str, location: str, spec: Load, width: int) -> str:
    """FILES is exact, where a path would be a prefix. FORCE leaves it to the ledger to say what is loaded.

    A stage may have PURGE as its own option, which would delete the file before its rows are committed.
    Unless `on_error` is `abort`, the caller must read from the result whether lines were left out.
    https://docs.snowflake.com/en/sql-reference/sql/copy-into-table
    """
    stage, _, path = location.partition("/")
    matching = "MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE " if spec.copies_by_name else ""
    return (
        f"COPY INTO {table} FROM {stage}/ FILES = ({literal(path, 'snowflake')}) "
        f"FILE_FORMAT = ({_file_format(spec, width)}) {matching}"
        f"ON_ERROR = {'ABORT_STATEMENT' if spec.on_error == 'abort' else 'CONTINUE'} FORCE = TRUE PURGE = FALSE"
    )


def copy_to_file(query: str, location: str, delimiter: str, *, header: bool) -> str:
    return (
        f"COPY INTO {literal(location, 'snowflake')} FROM ({query}) "
        f"FILE_FORMAT = (TYPE = CSV COMPRESSION = NONE {_csv_options(delimiter)}) "
        f"OVERWRITE = TRUE SINGLE = TRUE MAX_FILE_SIZE = {_LARGEST_FILE} HEADER = {literal(header, 'snowflake')}"
    )


class SnowflakeBulk(Bulk):
    def create_scratch(self, query: str) -> TableName:
        table = TableName((f"_milkrun_{os.urandom(6).hex()}",))
        self.warehouse.execute(f"CREATE TEMPORARY TABLE {self.warehouse.dialect.table(table)} AS {query}")
        return table

    def load_text(self, table: TableName, columns: Sequence[str], location: str, spec: Load) -> None:
        into = self.warehouse.dialect.table(table)
        self.warehouse.execute(copy_from_file(into, _staged(location), spec, len(columns)))

    def in_iso(self, text: str, formats: Sequence[str], midnight: str) -> str:
        return dates.in_iso(text, formats, midnight)

    def try_cast(self, text: str, column_type: ColumnType) -> str:
        plain = column_type._replace(native="TIMESTAMP_TZ" if column_type.kind == "timestamptz" else "")
        return f"TRY_CAST({text} AS {self.warehouse.dialect.type_name(plain)})"

    def export(self, query: str, location: str, delimiter: str, *, header: bool) -> None:
        self.warehouse.execute(copy_to_file(query, _staged(location), delimiter, header=header))


def _staged(location: str) -> str:
    if not location.startswith("@"):
        raise MilkrunError(f'Snowflake cannot reach {location} by itself; use an @stage, or remove "native"')
    return location
