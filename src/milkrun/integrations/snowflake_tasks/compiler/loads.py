"""The load task, as a native load: each file is copied as text and proven, and all are committed together."""

from msgspec.structs import replace

from milkrun.config.model.load import Load
from milkrun.integrations.snowflake_tasks.compiler.context import CompileContext
from milkrun.integrations.snowflake_tasks.compiler.files import location_of, looking, matching, required
from milkrun.integrations.snowflake_tasks.compiler.results import creating
from milkrun.integrations.snowflake_tasks.compiler.script import (
    dynamic,
    each_row,
    escaped,
    fail,
    let,
    mark,
    text,
    transaction,
    when,
)
from milkrun.tasks.load import ledger, rejects
from milkrun.tasks.load.batches import FILE_COLUMN
from milkrun.tasks.load.native_sql import FileSql, filled_columns, raw_columns
from milkrun.tasks.load.target import read_target
from milkrun.warehouses.snowflake.bulk import SnowflakeBulk, copy_from_file
from milkrun.warehouses.snowflake.catalog import like
from milkrun.warehouses.snowflake.dialect import SNOWFLAKE
from milkrun.warehouses.types import Column, ColumnType, Table, TableName, find_column

_RAW = "milkrun_raw"
_IS_NEW = "earlier IS NULL OR earlier <> version"
_TEXT = ColumnType("text")
_TASK_LEDGER_COLUMNS = [Column(name, _TEXT) for name in ("table_name", "location", "version")]
_LOADS, _TASK_LOADS, _REJECTS = map(SNOWFLAKE.table, (ledger.LEDGER, ledger.TASK_LEDGER, rejects.REJECTS))
_FILE, _REJECTED = map(SNOWFLAKE.name, ("file", "raw"))
# COPY counts the lines that it has left out, and describes only the first.
_UNREAD = """MAX('lines that could not be read: ' || CAST("errors_seen" AS VARCHAR) || '; the first: '
    || COALESCE('line ' || CAST("first_error_line" AS VARCHAR) || ', ', '') || COALESCE("first_error", ''))
    FROM TABLE(RESULT_SCAN(:copy_id)) WHERE "errors_seen" > 0"""


def load_body(context: CompileContext) -> list[str]:
    spec = context.task.load
    assert spec
    context.stage_parts(spec.stage)  # A stage that Snowflake cannot reach is refused before anything connects.
    table, columns, key = _target(context, spec)
    own, place = f"table_name = {text(key)}", SNOWFLAKE.table(table.name)
    files = _with_earlier_versions(context, spec, own)
    wanted = "earlier IS NULL" if spec.on_change == "skip" else _IS_NEW
    # It deletes nothing, but takes the ledger's lock, so that two graphs cannot both find a file new.
    before, after = [f"DELETE FROM {_TASK_LOADS} WHERE {own} AND location IS NULL"], []
    if spec.mode == "replace":
        wanted, before = "TRUE", [*_forgetting(own), f"DELETE FROM {place}"]
        if spec.on_error == "skip_file":
            is_emptied = f"(SELECT COUNT(*) FROM {_TASK_LOADS} WHERE {own}) = 0"
            after = [when(is_emptied, fail(f"every file has a bad row, so {table.name} was left as it was"))]
    arrivals = f"SELECT * FROM ({files}) AS files WHERE {wanted} ORDER BY path"
    bulk = SnowflakeBulk(context.catalog)
    steps = _arrival_steps(context, spec, FileSql(bulk, spec, columns, _RAW), table, key, len(columns))
    loading = transaction([*before, each_row("arrival", arrivals, steps), *after])
    if spec.mode == "replace" and spec.purge:
        # After a purge that broke off, the files that are left must not take the place of all.
        loading = when(f"(SELECT COUNT(*) FROM ({files}) AS files WHERE {_IS_NEW}) > 0", loading)
    look, present = looking(context)
    return [
        *(look if spec.if_missing == "continue" else required(context)),
        *creating(context, ledger.LEDGER, ledger.COLUMNS),
        *creating(context, ledger.TASK_LEDGER, _TASK_LEDGER_COLUMNS),
        *(creating(context, rejects.REJECTS, rejects.COLUMNS) if spec.on_error != "abort" else ()),
        *([*_if_missing(table.name, *_forgetting(own)), *creating(context, *table)] if spec.columns else ()),
        f"CREATE OR REPLACE TEMPORARY TABLE {_RAW} AS {bulk.no_rows(raw_columns(bulk, spec, columns))}",
        # With no file, a replace leaves its table alone.
        when(present, loading) if spec.if_missing == "continue" else loading,
        *(_purging(context, spec, files, own) if spec.purge else ()),
    ]


def _target(context: CompileContext, spec: Load) -> tuple[Table, list[Column], str]:
    """Also the columns that the files fill, and its key in the ledgers."""
    name = TableName.read(context.render(spec.table))
    with context.connected(name) as warehouse:
        target = read_target(warehouse, name, replace(spec, native=True))
        key = ledger.table_key(target.place, warehouse)
    columns = filled_columns(spec, target)
    return target.existing or Table(target.place, [*columns, Column(FILE_COLUMN, _TEXT)]), columns, key


def _if_missing(table: TableName, *statements: str) -> list[str]:
    """Whatever the case of its name, since a table that was wrongly thought missing would get its files twice."""
    name, schema = table.parts[-1], ".".join(map(SNOWFLAKE.name, table.parts[:-1]))
    found = f'SELECT COUNT(*) FROM TABLE(RESULT_SCAN(LAST_QUERY_ID())) WHERE UPPER("name") = UPPER({text(name)})'
    return [f"SHOW TERSE OBJECTS {like(name)} IN SCHEMA {schema}".rstrip(), when(f"({found}) = 0", *statements)]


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


def _arrival_steps(context: CompileContext, spec: Load, sql: FileSql, table: Table, key: str, width: int) -> list[str]:
    fields = {"file_name": "name", "file_path": "path", "file_hash": "version", "loaded_hash": "earlier"}
    steps = [f"LET {variable} VARCHAR := arrival.{field}" for variable, field in fields.items()]
    if spec.mode == "append" and spec.on_change in (None, "fail"):
        steps.append(when(":loaded_hash IS NOT NULL", _refusing('it has changed since it was loaded; set "on_change"')))
    copy = copy_from_file(_RAW, f"@{context.stage_parts(spec.stage)[0]}/{mark('path')}", spec, width)
    steps += [f"DELETE FROM {_RAW}", dynamic(copy, {"path": escaped(":file_path")})]
    location = location_of(context, spec, ":file_path")
    writing = [
        _writing(spec, table, sql),
        f"DELETE FROM {_TASK_LOADS} WHERE table_name = {text(key)} AND location = {location}",
        f"INSERT INTO {_TASK_LOADS} SELECT {text(key)}, {location}, :file_hash",
    ]
    refusing = when(":problem IS NOT NULL", _refusing(mark("problem")))
    if spec.on_error == "abort":
        return [*steps, let("problem", sql.problem()), refusing, *writing]
    # Rows that an earlier file of this name has added stay in the table, and so do its rejects.
    outdated = "TRUE" if spec.mode == "replace" else f"{_REJECTED} = ''"
    steps += [
        let("copy_id", "LAST_QUERY_ID()"),
        let("unread", _UNREAD),
        let("problem", sql.problem(unread=":unread")),
        f"DELETE FROM {_REJECTS} WHERE table_name = {text(key)} AND {_FILE} = :file_name AND {outdated}",
    ]
    rejecting = f"INSERT INTO {_REJECTS} SELECT {text(key)}, :file_name, NULL,"
    if spec.on_error == "skip_file":
        return [*steps, when(":problem IS NOT NULL", f"{rejecting} :problem, ''"), when(":problem IS NULL", *writing)]
    return [
        *steps,
        refusing,
        when(":unread IS NOT NULL", f"{rejecting} :unread || {_of_version(':file_hash')}, NULL"),
        f"{rejecting} reason, raw_line FROM ({sql.bad_rows()}) AS bad",
        *writing,
    ]


def _of_version(version: str) -> str:
    return f"' (version ' || {version} || ')'"


def _refusing(problem: str) -> str:
    return fail(f"{mark('file')}: {problem}. Nothing was loaded", {"file": ":file_name", "problem": ":problem"})


def _writing(spec: Load, table: Table, sql: FileSql) -> str:
    names, rows = sql.typed(**{own.name: ":file_name" for own in table.columns if own.name.lower() == FILE_COLUMN})
    place = SNOWFLAKE.table(table.name)
    if not (keys := [SNOWFLAKE.name(find_column(table.columns, key, spec.table).name) for key in spec.key]):
        return f"INSERT INTO {place} ({', '.join(names)}) {rows}"
    return (
        f"MERGE INTO {place} AS kept USING ({rows}) AS typed ON {' AND '.join(f'kept.{k} = typed.{k}' for k in keys)} "
        f"WHEN MATCHED THEN UPDATE SET {', '.join(f'{name} = typed.{name}' for name in names)} "
        f"WHEN NOT MATCHED THEN INSERT ({', '.join(names)}) VALUES ({', '.join(f'typed.{name}' for name in names)})"
    )


def _purging(context: CompileContext, spec: Load, files: str, own: str) -> list[str]:
    """REMOVE takes a prefix, so a file stays while another's name starts with its own."""
    stage = context.stage_parts(spec.stage)[0]
    others = f"(SELECT COUNT(*) FROM DIRECTORY(@{stage}) WHERE STARTSWITH(relative_path, :purged))"
    remove = dynamic(f"REMOVE {text(f'@{stage}/' + mark('path'))}", {"path": escaped(":purged")})
    steps = ["LET purged VARCHAR := done.path", when(f"{others} = 1", remove)]
    unchanged = f"SELECT path FROM ({files}) AS files WHERE earlier = version"
    if spec.mode == "replace" and spec.on_error == "skip_file":  # The next run needs all files again.
        unchanged += f" AND (SELECT COUNT(*) FROM ({files}) AS skipped WHERE earlier IS NULL) = 0"
    elif spec.mode != "replace" and spec.on_error == "continue":  # Only the file has the lines that were not read.
        noted = f"SELECT {_FILE} || REGEXP_SUBSTR(reason, ' [(]version [^ ]*$') FROM {_REJECTS}"
        unchanged += f" AND name || {_of_version('version')} NOT IN ({noted} WHERE {own} AND {_REJECTED} IS NULL)"
    # Once a file is gone, the next of its name is a new one.
    present = f"SELECT {location_of(context, spec, 'relative_path')} FROM DIRECTORY(@{stage})"
    here = f"STARTSWITH(location, {location_of(context, spec, text(''))})"
    forget = f"DELETE FROM {_TASK_LOADS} WHERE {own} AND {here} AND location NOT IN ({present})"
    refresh = f"ALTER STAGE {stage} REFRESH"
    return [refresh, each_row("done", unchanged, steps), refresh, forget]
