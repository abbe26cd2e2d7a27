"""CSV reports. Their columns are read when the task runs, since a table of queries may hold any."""

import re
from zlib import crc32

from milkrun.config.model.report import Report
from milkrun.core.errors import MilkrunError
from milkrun.core.paths import stage_path
from milkrun.integrations.snowflake_tasks.compiler.context import CompileContext
from milkrun.integrations.snowflake_tasks.compiler.script import (
    MARK,
    block,
    dynamic,
    each_row,
    escaped,
    fail,
    joined,
    let,
    lines,
    mark,
    text,
    when,
)  # fmt: skip
from milkrun.tasks.report.native import as_text
from milkrun.warehouses.snowflake.bulk import copy_to_file
from milkrun.warehouses.snowflake.dialect import SNOWFLAKE, read_type
from milkrun.warehouses.types import Column

_ROW_VALUE = re.compile(r"\{\{\s*row\.([A-Za-z_]\w*)\s*\}\}")
_ROW_QUERY = re.compile(r"\s*\{\{\s*row\.([A-Za-z_]\w*)\s*\|\s*sql\s*\}\}\s*")
_TYPES = (
    "TEXT", "DATE", "TIME", "TIMESTAMP_NTZ", "TIMESTAMP_LTZ", "TIMESTAMP_TZ", "BINARY", "VARIANT", "OBJECT", "ARRAY",
)  # fmt: skip


def report_body(context: CompileContext) -> list[str]:
    spec, rows = context.task.report, context.task.for_each
    assert spec
    assert spec.query
    used = sorted({name.lower() for name in _ROW_VALUE.findall(f"{spec.path} {spec.name}")})
    path = _path(context, spec, {name: f":row_{name}" for name in used})
    if rows is None:
        making = (
            f"CREATE OR REPLACE TEMPORARY TABLE {_rows_table(context)} AS {context.query(spec.query, context.catalog)}"
        )
        return [*path, making, *_unloading(context, spec)]
    stored = _ROW_QUERY.fullmatch(spec.query)
    if not (stored and isinstance(rows, str)) or context.dialect not in (None, "snowflake"):
        raise MilkrunError(
            '"for_each" must select queries in Snowflake\'s SQL here, with "query" like {{ row.query | sql }}'
        )
    steps = [
        *(f"LET row_{name} VARCHAR := entry.{name}" for name in sorted({*used, stored[1].lower()})),
        *path,
        "current_path := file_path",
        when("CONTAINS(:written, CHR(10) || :file_path || CHR(10))", fail("two rows would write this file")),
        "written := written || file_path || CHR(10)",
        let("stored_query", _with_times(context, f":row_{stored[1].lower()}")),
        when(
            "REGEXP_INSTR(:stored_query, '[{][{%]') > 0", fail("its query has a placeholder that only milkrun can fill")
        ),
        dynamic(
            f"CREATE OR REPLACE TEMPORARY TABLE {_rows_table(context)} AS {mark('query')}", {"query": ":stored_query"}
        ),
        *_unloading(context, spec),
    ]
    noting = "faults := faults || current_path || ': ' || SQLERRM || CHR(10)"
    loop = each_row("entry", context.query(rows, context.catalog), ["current_path := ''", block(steps, [noting])])
    verdict = when("COALESCE(:faults, '?') <> ''", fail(mark("faults"), {"faults": "TRANSLATE(:faults, CHR(10), ' ')"}))
    # A handler may use only the variables of a DECLARE.
    declared = lines(
        ["faults VARCHAR DEFAULT ''", "current_path VARCHAR DEFAULT ''", "written VARCHAR DEFAULT CHR(10)"]
    )
    return [f"DECLARE\n{declared}{block([loop, verdict])}"]


def _rows_table(context: CompileContext) -> str:
    """Its columns are looked up by its name, so tasks that run side by side do not share one."""
    return f"MILKRUN_ROWS_{crc32(f'{context.run.pipeline}.{context.name}'.encode())}"


def _with_times(context: CompileContext, query: str) -> str:
    """A stored query, with its placeholders for times filled in. Any other placeholder stays."""
    for name, moment in context.moments.items():
        placeholder = f"[{{][{{] *{name.replace('_', '[.]')} *[}}][}}]"
        kind = "TIMESTAMP_TZ" if moment.type == "TIMESTAMP" else moment.type
        for pattern, form in ((f"'{placeholder}'", "'{}'"), (placeholder, f"CAST('{{}}' AS {kind})")):
            query = f"REGEXP_REPLACE({query}, {text(pattern)}, {context.text_of(form.format(mark(name)))})"
    return query


def _path(context: CompileContext, spec: Report, row: dict[str, str]) -> list[str]:
    def marked(template: str) -> str:
        return context.marked(_ROW_VALUE.sub(lambda found: mark(f"row_{found[1].lower()}"), template))

    values = context.texts | {f"row_{name}": value for name, value in row.items()}
    name = f"TRIM({joined(marked(spec.name or context.name), values)})"
    not_in_names = text(r'[/\\:*?"<>|]')
    name = f"""REGEXP_REPLACE(REGEXP_REPLACE({name}, '[.][cC][sS][vV]$', ''), {not_in_names}, '_')"""
    values |= {"name": name, "day": context.moments["run_date"].text}
    parts = {"yyyy": "1, 4", "mm": "6, 2", "dd": "9, 2"}
    values |= {part: f"SUBSTR({values['day']}, {place})" for part, place in parts.items()}
    # As in a run, a value that stands for a folder may begin with a slash.
    folder = re.sub(
        rf"(?:^|(?<=/)){_ROW_VALUE.pattern}", lambda found: mark(f"folder_{found[1].lower()}"), spec.path or ""
    )
    values |= {f"folder_{name}": f"REGEXP_REPLACE({value}, '^/+', '')" for name, value in row.items()}
    folders = [stage_path(marked(folder or context.run.pipeline)), *(f"{part}={mark(part)}" for part in parts)]
    folders += [] if context.run.only_run_of_its_date else [f"run={mark('run_id')}"]
    path = joined("/".join(filter(None, [*folders, f"{mark('name')}.csv"])), values)
    is_odd = "COALESCE(REGEXP_INSTR('/' || :file_path, '/[.]*/|/[.]+csv$|[[:cntrl:]]') > 0, TRUE)"
    return [let("file_path", path), when(is_odd, fail('the path is empty or leaves its stage; fix "path" or "name"'))]


def _unloading(context: CompileContext, spec: Report) -> list[str]:
    def shown(type_name: str) -> str:
        column = Column(mark("column"), read_type(type_name, 0, 9))
        sql = as_text(SNOWFLAKE, column, escape_formulas=spec.csv.escape_formulas)
        return joined(MARK.sub(mark("column"), sql), {"column": "column_name"})

    def listed(expression: str) -> str:
        return f"(SELECT LISTAGG({expression}, ', ') WITHIN GROUP (ORDER BY ordinal_position) FROM {columns})"

    def copy(query: str, selected: str, *, header: bool) -> str:
        statement = copy_to_file(query, f"@{stage}/{folder}{mark('path')}", spec.csv.delimiter, header=header)
        return dynamic(statement, {"path": escaped(":file_path"), "list": selected})

    stage, folder = context.stage_parts(spec.stage)
    columns = (
        f"INFORMATION_SCHEMA.COLUMNS WHERE table_schema = CURRENT_SCHEMA() AND table_name = '{_rows_table(context)}'"
    )
    title = "CASE WHEN REGEXP_LIKE(column_name, '[A-Z_][A-Z0-9_]*') THEN LOWER(column_name) ELSE column_name END"
    cases = " ".join(f"WHEN '{name}' THEN {shown(name)}" for name in _TYPES)
    value = f"CASE data_type {cases} WHEN 'FLOAT' THEN {shown('REAL')} ELSE {shown('FIXED')} END"
    odd = f"(SELECT COUNT(*) FROM {columns} AND NOT REGEXP_LIKE(column_name, '[A-Za-z0-9_][A-Za-z0-9_ ]*')) > 0"
    is_shared = f"(SELECT COUNT(*) > COUNT(DISTINCT ordinal_position) FROM {columns})"
    count = f"(SELECT COUNT(*) FROM {_rows_table(context)})"
    rows = copy(
        f"SELECT {mark('list')} FROM {_rows_table(context)}",
        listed(f"""{value} || ' AS "' || {title} || '"'"""),
        header=True,
    )
    # With no rows Snowflake writes no file, so the header is then written as a row.
    header = copy(f"SELECT {mark('list')}", listed(f"CHR(39) || {title} || CHR(39)"), header=False)
    return [
        when(is_shared, fail("another run of this task is making the same report; run it again")),
        when(odd, fail("give each column a name of letters, digits, spaces and _")),
        when(f"{count} > 0", rows),
        *([when(f"{count} = 0", header)] if spec.if_empty == "send" else []),
    ]
