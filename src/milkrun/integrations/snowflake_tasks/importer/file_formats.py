"""A FILE_FORMAT's options, and Snowflake's defaults for them, as the keys of a load."""

import re
from typing import Any

import msgspec

from milkrun.config.model.load import Load
from milkrun.integrations.snowflake_tasks.importer.definitions import Definitions
from milkrun.integrations.snowflake_tasks.importer.script import Unsupported, Value

# The values under which a load reads a file as Snowflake does.
_AS_A_LOAD_DOES = {
    "COMPRESSION": ("AUTO", "NONE", "GZIP", "BZ2", "ZSTD", "SNAPPY"),
    "RECORD_DELIMITER": ("\n", "\r\n", "\r"),
    "FIELD_OPTIONALLY_ENCLOSED_BY": ('"', "NONE"),
    "ESCAPE": ("NONE",),
    "ESCAPE_UNENCLOSED_FIELD": ("NONE", "\\"),
    "EMPTY_FIELD_AS_NULL": ("TRUE",),
    "ERROR_ON_COLUMN_COUNT_MISMATCH": ("TRUE",),
    "REPLACE_INVALID_CHARACTERS": ("FALSE",),
    "SKIP_BLANK_LINES": ("TRUE", "FALSE"),
    "SKIP_BYTE_ORDER_MARK": ("TRUE",),
    "VALIDATE_UTF8": ("TRUE",),
    "MULTI_LINE": ("TRUE",),
    "TIME_FORMAT": ("AUTO",),
    "BINARY_FORMAT": ("HEX",),
    "STRIP_OUTER_ARRAY": ("TRUE",),
    "USE_LOGICAL_TYPE": ("TRUE",),
}
# Where a load is stricter, it stops at the first row for which that matters.
_STRICTER = {
    "ERROR_ON_COLUMN_COUNT_MISMATCH": "a row with too many fields or too few is a bad row",
    "REPLACE_INVALID_CHARACTERS": "a file with an invalid character is refused",
}
_READ = (
    "TYPE", "FIELD_DELIMITER", "SKIP_HEADER", "PARSE_HEADER", "TRIM_SPACE", "NULL_IF", "ENCODING", "DATE_FORMAT",
    "TIMESTAMP_FORMAT", "COMMENT", "FILE_EXTENSION",
)  # fmt: skip


def is_true(value: Value | None) -> bool:
    if value and value.text.upper() not in ("TRUE", "FALSE"):
        raise Unsupported(value.line, f"expected TRUE or FALSE, found {value.text}")
    return bool(value and value.text.upper() == "TRUE")


def format_keys(options: dict[str, Value], line: int, script: Definitions, *, by_name: bool) -> dict[str, Any]:
    for key, value in options.items():
        if key in _READ or value.text.upper() in _AS_A_LOAD_DOES.get(key, ()):
            continue
        if key not in _STRICTER:
            raise Unsupported(value.line, f"a load has nothing like {key} = {value.words.text}")
        script.note(value.line, f"left out: {key}; {_STRICTER[key]}")
    texts = {key: value.text for key, value in options.items()}
    kind = texts.get("TYPE", "CSV").lower()
    if kind not in ("csv", "json", "parquet") or (kind != "csv" and not by_name):
        raise Unsupported(line, f"a load reads CSV, and JSON or Parquet with MATCH_BY_COLUMN_NAME, but not this {kind}")
    keys: dict[str, Any] = {"format": kind}
    if kind == "csv":
        if by_name != is_true(options.get("PARSE_HEADER")):
            raise Unsupported(line, "for CSV, MATCH_BY_COLUMN_NAME and PARSE_HEADER go together")
        keys |= _csv_keys(texts, line, script) | {"header": by_name}
    if by_name:
        keys["new_columns"] = "ignore"
    keys["trim"] = is_true(options.get("TRIM_SPACE"))
    nulls = options.get("NULL_IF")
    keys["null_values"] = [word.text for word in nulls.words.all if word.key != ","] if nulls else ["\\N"]
    # In a load, SS takes fractions too.
    formats = (texts.get(key, "AUTO") for key in ("DATE_FORMAT", "TIMESTAMP_FORMAT"))
    keys["date_format"] = [re.sub(r"(?i)\.FF\d?", "", each) for each in formats if each.upper() != "AUTO"]
    for _, problem in msgspec.convert({**keys, "table": "t"}, Load).problems_apart_from_files():
        raise Unsupported(line, problem)
    return keys


def _csv_keys(texts: dict[str, str], line: int, script: Definitions) -> dict[str, Any]:
    if not (skipped := texts.get("SKIP_HEADER", "0")).isdecimal():
        raise Unsupported(line, "SKIP_HEADER must be a number")
    if texts.get("ESCAPE_UNENCLOSED_FIELD", "\\") == "\\":
        script.note(line, "a backslash in a file is text, where Snowflake took it for an escape")
    keys = {"delimiter": texts.get("FIELD_DELIMITER", ","), "skip_rows": int(skipped), "totals": "keep"}
    keys["decimal"] = "."  # Snowflake knows no other mark, and between semicolons a load would ask about 1.250.
    if texts.get("FIELD_OPTIONALLY_ENCLOSED_BY") != '"':
        keys["quotes"] = False
    if "ENCODING" in texts:
        # Python spells WINDOWS1252, ISO88591, UTF16LE and KOI8R in another way.
        encoding = re.sub(r"^windows-?", "cp", texts["ENCODING"].lower())
        keys["encoding"] = re.sub(r"^(iso8859|utf|koi8)(?=\w)", r"\1-", encoding)
    return keys
