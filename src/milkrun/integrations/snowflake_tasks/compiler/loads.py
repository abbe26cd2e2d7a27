"""The load task, as a native load: each file is copied as text and proven, and all are committed together."""

from msgspec.structs import replace

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.integrations.snowflake_tasks.compiler.context import CompileContext
from milkrun.integrations.snowflake_tasks.compiler.files import location_of, matching, required
from milkrun.integrations.snowflake_tasks.compiler.results import creating
from milkrun.integrations.snowflake_tasks.compiler.script import (
    dynamic,
    each_row,
    escaped,
    fail,
    mark,
    text,
    transaction,
    when,
)
from milkrun.tasks.load import ledger
from milkrun.tasks.load.batches import FILE_COLUMN
from milkrun.tasks.load.native_values import Field
from milkrun.tasks.load.target import read_target
from milkrun.warehouses.snowflake.bulk import SnowflakeBulk, copy_from_file
from milkrun.warehouses.snowflake.dialect import SNOWFLAKE
from milkrun.warehouses.types import Column, ColumnType, Table, TableName, find_column

_RAW = "milkrun_raw"
_TEXT = ColumnType("text")
_TASK_LEDGER_COLUMNS = [Column(name, _TEXT) for name in ("table_name", "location", "version")]
_LOADS, _TASK_LOADS = map(SNOWFLAKE.table, (ledger.LEDGER, ledger.TASK_LEDGER))


def load_body(context: CompileContext) -> list[str]:
    spec = context.task.load
    assert spec
    table, key = _target(context, spec)
    own = f"table_name = {text(key)}"
    files = _with_earlier_versions(context, spec, own)
    wanted = "earlier IS NULL" if spec.on_change == "skip" else "earlier IS NULL OR earlier <> version"
    # It deletes nothing, but takes the ledger's lock, so that two graphs cannot both find a file new.
    before = [f"DELETE FROM {_TASK_LOADS} WHERE {own} AND location IS NULL"]
    if spec.mode == "replace":
        wanted, before = "TRUE", [*_forgetting(own), f"DELETE FROM {SNOWFLAKE.table(table.name)}"]
    arrivals = f"SELECT * FROM ({files}) AS files WHERE {wanted} ORDER BY path"
    raw_columns = ", ".join(f"c{at} VARCHAR" for at in range(len(_read_columns(table))))
    return [
        *required(context),
        *creating(context, ledger.LEDGER, ledger.COLUMNS),
        *creating(context, ledger.TASK_LEDGER, _TASK_LEDGER_COLUMNS),
        *([when(_is_missing(table.name), *_forgetting(own)), *creating(context, *table)] if spec.columns else ()),
        f"CREATE OR REPLACE TEMPORARY TABLE {_RAW} ({raw_columns})",
        transaction([*before, each_row("arrival", arrivals, _arrival_steps(context, spec, table, key))]),
        *(_purging(context, spec, files, own) if spec.purge else ()),
    ]


def _target(context: CompileContext, spec: Load) -> tuple[Table, str]:
    """Also its key in the ledgers."""
    name = TableName.read(context.render(spec.table))
    with context.connected(name) as warehouse:
        target = read_target(warehouse, name, replace(spec, native=True))
        key = ledger.table_key(target.place, warehouse)
    if target.existing:
        for declared in spec.columns:
            find_column(target.existing.columns, declared, str(name))
        return target.existing, key
    if not spec.columns:
        raise MilkrunError(f'a task graph infers no types; create {name}, or declare all its "columns"')
    columns = [Column(SNOWFLAKE.new_name(own), target.declared[own.lower()]) for own in spec.columns]
    return Table(target.place, [*columns, Column(FILE_COLUMN, _TEXT)]), key


def _read_columns(table: Table) -> list[Column]:
    return [column for column in table.columns if column.name.lower() != FILE_COLUMN]


def _is_missing(table: TableName) -> str:
    """Whatever the case of its name, since a table that was wrongly thought missing would get its files twice."""
    schema = text(table.parts[-2]) if len(table.parts) > 1 else "CURRENT_SCHEMA()"
    tables = ".".join([*map(SNOWFLAKE.name, table.parts[:-2]), "INFORMATION_SCHEMA.TABLES"])
    test = f"UPPER(table_schema) = UPPER({schema}) AND UPPER(table_name) = UPPER({text(table.parts[-1])})"
    return f"(SELECT COUNT(*) FROM {tables} WHERE {test}) = 0"


def _forgetting(own: str) -> list[str]:
    return [f"DELETE FROM {name} WHERE {own}" for name in (_TASK_LOADS, _LOADS)]


def _with_earlier_versions(context: CompileContext, spec: Load, own: str) -> str:
    """`milkrun run` spells versions in another way, so what it has loaded is known by the time."""
    location = location_of(context, spec, "found.path")
    by_hand = f"""SELECT location, MAX(loaded_at) AS loaded_at FROM {_LOADS}
        WHERE {own} AND COALESCE({SNOWFLAKE.name("purge")}, '') <> 'done' GROUP BY location"""
    return f"""SELECT found.path, found.name, found.version, COALESCE(known.version, CASE
            WHEN ran.loaded_at >= found.last_modified THEN found.version WHEN ran.loaded_at IS NOT NULL THEN 'older'
        END) AS earlier
        FROM ({matching(context, spec)}) AS found
        LEFT JOIN (SELECT * FROM {_TASK_LOADS} WHERE {own}) AS known ON known.location = {location}
        LEFT JOIN ({by_hand}) AS ran ON ran.location = {location}"""


def _arrival_steps(context: CompileContext, spec: Load, table: Table, key: str) -> list[str]:
    fields = {"file_name": "name", "file_path": "path", "file_hash": "version", "loaded_hash": "earlier"}
    steps = [f"LET {variable} VARCHAR := arrival.{field}" for variable, field in fields.items()]
    if spec.mode == "append" and spec.on_change in (None, "fail"):
        steps.append(_refusing(":loaded_hash IS NOT NULL", 'it has changed since it was loaded; set "on_change"'))
    bulk, location = SnowflakeBulk(context.catalog), location_of(context, spec, ":file_path")
    read = [Field(bulk, spec, f"c{at}", column) for at, column in enumerate(_read_columns(table))]
    return [
        *steps,
        *_copying(context, spec, read),
        *_writing(spec, table, read),
        f"DELETE FROM {_TASK_LOADS} WHERE table_name = {text(key)} AND location = {location}",
        f"INSERT INTO {_TASK_LOADS} SELECT {text(key)}, {location}, :file_hash",
    ]


def _refusing(condition: str, problem: str) -> str:
    return when(condition, fail(f"{mark('file')}: {problem}. Nothing was loaded", {"file": ":file_name"}))


def _copying(context: CompileContext, spec: Load, fields: list[Field]) -> list[str]:
    """Leaves the file's rows in the raw table, each value proven to fit."""
    copy = copy_from_file(_RAW, f"@{context.stage_parts(spec.stage)[0]}/{mark('path')}", spec.delimiter or ",")
    steps = [f"DELETE FROM {_RAW}", dynamic(copy, {"path": escaped(":file_path")})]
    if spec.header:
        titles = [field.column.name.lower() for field in fields]
        header = " AND ".join(f"LOWER(TRIM(COALESCE(c{at}, ''))) = {text(own)}" for at, own in enumerate(titles))
        problem = f"it needs one header, in this order: {', '.join(titles)}"
        steps.append(_refusing(f"(SELECT COUNT(*) FROM {_RAW} WHERE {header}) <> 1", problem))
        steps.append(f"DELETE FROM {_RAW} WHERE {header}")
    for field in fields:
        if field.invalid != "FALSE":
            problem = f'a value does not fit "{field.column.name}" exactly'
            steps.append(_refusing(f"(SELECT COUNT(*) FROM {_RAW} WHERE {field.invalid}) > 0", problem))
    return steps


def _writing(spec: Load, table: Table, fields: list[Field]) -> list[str]:
    values = {SNOWFLAKE.name(field.column.name): field.value for field in fields}
    if len(fields) < len(table.columns):
        values[SNOWFLAKE.name(find_column(table.columns, FILE_COLUMN, spec.table).name)] = ":file_name"
    place, names = SNOWFLAKE.table(table.name), ", ".join(values)
    rows = f"SELECT {', '.join(f'{value} AS {name}' for name, value in values.items())} FROM {_RAW}"
    if not (keys := [SNOWFLAKE.name(find_column(table.columns, key, spec.table).name) for key in spec.key]):
        return [f"INSERT INTO {place} ({names}) {rows}"]
    faulty = " OR ".join(["COUNT(*) > 1", *(f"{key} IS NULL" for key in keys)])
    repeats = f"(SELECT 1 AS one FROM ({rows}) AS typed GROUP BY {', '.join(keys)} HAVING {faulty}) AS faulty"
    merge = (
        f"MERGE INTO {place} AS kept USING ({rows}) AS typed ON {' AND '.join(f'kept.{k} = typed.{k}' for k in keys)} "
        f"WHEN MATCHED THEN UPDATE SET {', '.join(f'{name} = typed.{name}' for name in values)} "
        f"WHEN NOT MATCHED THEN INSERT ({names}) VALUES ({', '.join(f'typed.{name}' for name in values)})"
    )
    return [_refusing(f"(SELECT COUNT(*) FROM {repeats}) > 0", "a key is empty or repeated"), merge]


def _purging(context: CompileContext, spec: Load, files: str, own: str) -> list[str]:
    """REMOVE takes a prefix, so a file stays while another's name starts with its own."""
    stage = context.stage_parts(spec.stage)[0]
    others = f"(SELECT COUNT(*) FROM DIRECTORY(@{stage}) WHERE STARTSWITH(relative_path, :purged))"
    remove = dynamic(f"REMOVE {text(f'@{stage}/' + mark('path'))}", {"path": escaped(":purged")})
    steps = ["LET purged VARCHAR := done.path", when(f"{others} = 1", remove)]
    unchanged = f"SELECT path FROM ({files}) AS files WHERE earlier = version"
    # Once a file is gone, the next of its name is a new one.
    present = f"SELECT {location_of(context, spec, 'relative_path')} FROM DIRECTORY(@{stage})"
    here = f"STARTSWITH(location, {location_of(context, spec, text(''))})"
    forget = f"DELETE FROM {_TASK_LOADS} WHERE {own} AND {here} AND location NOT IN ({present})"
    refresh = f"ALTER STAGE {stage} REFRESH"
    return [refresh, each_row("done", unchanged, steps), refresh, forget]
