"""What `native: true` cannot honour. Each key is refused by name rather than passed over."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise

from msgspec.structs import fields

from milkrun.config.environment import Environment
from milkrun.config.model.base import Model
from milkrun.config.model.load import Load
from milkrun.config.model.pipeline import Task
from milkrun.config.model.report import CsvOptions, Report
from milkrun.config.model.snowflake import SnowflakeSettings
from milkrun.config.model.stages import StageSettings
from milkrun.config.model.wait import Files
from milkrun.config.sql_files import sql_text
from milkrun.config.yaml import KeyPath
from milkrun.core.dateformats import EXCEL
from milkrun.core.encodings import snowflake_encoding
from milkrun.core.errors import MilkrunError
from milkrun.core.sqltext import DialectName, words

_Found = Iterator[tuple[KeyPath, str]]

# What is honoured is listed, so that a new key is refused until it is.
_LOAD_KEYS = {*Files.__struct_fields__, "native", "table", "mode", "key", "columns", "on_change", "purge"}
_LOAD_KEYS |= {"delimiter", "header", "trim", "null_values", "duplicates", "order_by", "allow_empty", "ready"}
_LOAD_KEYS |= {"column_order", "partition_by", "partition_every", "cluster_by"}
# How a file is read on Snowflake, by a native load and by a task graph. `reading_problems` judges their values.
SNOWFLAKE_READING_KEYS = {"format", "new_columns", "quotes", "skip_rows", "encoding", "date_format"}
# These say what the warehouse does anyway.
AGREEING_LOAD_KEYS = {"format": "csv", "new_columns": "fail", "totals": "keep", "decimal": "."}
_REPORT_KEYS = {"native", "query", "stage", "path", "name", "if_empty", "csv", "send"}


def native_problems(task: Task, environment: Environment, dialect: DialectName) -> _Found:
    """With paths that start at the task."""
    spec = task.load or task.report
    if spec is None or not spec.native or (task.load and not task.load.reads_files):
        return
    on_snowflake = isinstance(environment.warehouses.get(task.warehouse or "default"), SnowflakeSettings)
    found = _load(spec, on_snowflake=on_snowflake) if isinstance(spec, Load) else _report(spec, environment, dialect)
    for path, message in (*_places(task, str(spec.stage), environment), *found):
        yield (task.kind, *path), message


def stage_problem(stage: StageSettings, environment: Environment) -> str | None:
    name = stage.warehouse or "default"
    warehouse = environment.warehouses.get(name)
    if stage.parts()[0] != "@" or (warehouse and warehouse.native_stage and warehouse.native_stage[0] == "@"):
        return None
    return f'{stage.url} is a Snowflake stage, but "{name}" is no Snowflake warehouse; set the stage\'s "warehouse"'


def _places(task: Task, stage_name: str, environment: Environment) -> _Found:
    warehouse_name = task.warehouse or "default"
    warehouse, stage = environment.warehouses.get(warehouse_name), environment.stages.get(stage_name)
    if warehouse is None:
        return
    kind = warehouse.type
    if not warehouse.native_stage:
        only = 'only Snowflake and BigQuery take "native"'
        yield ("native",), f'the warehouse "{warehouse_name}" is {kind}, and {only}'
    elif stage and not stage.url.startswith("${"):
        scheme, wanted = warehouse.native_stage
        if stage.parts()[0] != scheme:
            problem = f'{kind} cannot reach the stage "{stage_name}" by itself'
            yield ("stage",), f'{problem}; use {wanted}, or remove "native"'
        elif scheme == "@" and (stage.warehouse or "default") != warehouse_name:
            problem = f'the stage "{stage_name}" belongs to another warehouse than "{warehouse_name}"'
            yield ("stage",), f"{problem}; use one for both"


def _refused(model: Model, plain: Model, honoured: set[str], *under: str) -> _Found:
    for field in fields(model):
        if field.name not in honoured and getattr(model, field.name) != getattr(plain, field.name):
            yield (*under, field.name), f'"{field.name}" cannot be honoured with "native: true"; remove one of the two'


def _load(load: Load, *, on_snowflake: bool) -> _Found:
    honoured = _LOAD_KEYS | {key for key, value in AGREEING_LOAD_KEYS.items() if getattr(load, key) == value}
    yield from _refused(load, Load(table=""), honoured | SNOWFLAKE_READING_KEYS if on_snowflake else honoured)
    if load.mode == "history":
        yield ("mode",), 'the mode history cannot be honoured with "native: true"; load a staging table, and query that'
    if on_snowflake:
        yield from reading_problems(load)
    ending = re.search(r"\.(jsonl?|ndjson|parquet|xls[xmb]?|ods|zip)(\.\w+)?$", load.pattern or "", re.IGNORECASE)
    if ending and load.format in (None, "csv"):
        yield ("pattern",), f'a native load reads CSV by default, not {ending[0]}; set "format", or remove "native"'


def reading_problems(load: Load) -> _Found:
    """What Snowflake's COPY cannot read."""
    is_typed, ignores = load.format in ("json", "parquet"), load.new_columns == "ignore"
    if load.format not in (None, "csv", "json", "parquet"):
        yield ("format",), f"Snowflake reads CSV, JSON and Parquet, but not {load.format}; let milkrun read the files"
    if is_typed and not ignores:
        yield ("format",), f'from {load.format} Snowflake takes only the table\'s columns; add "new_columns: ignore"'
    if load.format is None and load.copies_by_name:  # A JSON file of one line would pass for a header with no rows.
        yield ("new_columns",), 'with "new_columns: ignore" Snowflake cannot tell what a file holds; set "format"'
    if load.mode == "merge" and load.copies_by_name:
        problem = 'with "new_columns: ignore" a column that a file lacks would erase the table\'s values in a merge'
        yield ("new_columns",), f"{problem}; load a staging table and merge in SQL, or let milkrun read the files"
    if load.skip_rows and load.header and ignores:
        yield ("skip_rows",), 'with "new_columns: ignore" Snowflake takes the first line for the header; remove one'
    if load.encoding and (name := snowflake_encoding(load.encoding)) != "UTF8" and (is_typed or not name):
        yield ("encoding",), f'Snowflake cannot read these files in the "encoding" {load.encoding}; have them in UTF-8'
    if EXCEL in load.date_format:
        yield ("date_format",), f'Snowflake knows no "date_format: {EXCEL}"; load a number, and convert it in SQL'


def _report(report: Report, environment: Environment, dialect: DialectName) -> _Found:
    yield from _refused(report, Report(), _REPORT_KEYS)
    yield from _refused(
        report.csv, CsvOptions(), {"delimiter", "escape_formulas", *(() if report.csv.bom else ["bom"])}, "csv"
    )
    if not report.csv.delimiter.isascii():
        yield ("csv", "delimiter"), 'with "native: true" the "delimiter" is an ASCII character'
    for at, send in enumerate(report.send):
        if send.stage is not None:
            yield ("send", at, "stage"), 'a drop on a "stage" would pass through this machine; remove it, or "native"'
        elif send.attachments:
            yield ("send", at, "attachments"), '"attachments" would pass through this machine; remove them, or "native"'
        elif send.attach == "auto":
            yield ("send", at), 'an attachment would pass through this machine; set "attach" to link or none'
    if report.query and is_ordered(report.query, environment, dialect):
        yield ("query",), 'a native report does not keep the order of its rows; remove ORDER BY, or "native"'


def is_ordered(query: str, environment: Environment, dialect: DialectName) -> bool:
    try:
        code = words(sql_text(environment.root, query), dialect)
    except MilkrunError:  # The check of the query itself tells of it.
        return False
    depths = accumulate((word == "(") - (word == ")") for word in code)
    return any(pair == ("order", "by") and not depth for pair, depth in zip(pairwise(code), depths, strict=False))
