"""Finding files in a stage's directory table, and the wait task."""

import math
import re

from milkrun.config.model.wait import Files, Wait
from milkrun.core.errors import MilkrunError
from milkrun.core.paths import stage_path
from milkrun.integrations.snowflake_tasks.compiler.context import CompileContext
from milkrun.integrations.snowflake_tasks.compiler.script import MARK, fail, lines, mark, text, when
from milkrun.integrations.snowflake_tasks.compiler.statements import truth
from milkrun.warehouses.snowflake.regexes import all_of

_PAUSE_SECONDS = 30


def _regex(pattern: str) -> str:
    """As in a shell: `*` stays inside one folder, `**` crosses folders, and neither finds hidden files."""
    if "[" in pattern:
        raise MilkrunError('"pattern" cannot hold […] here; write * or ?')
    pattern = re.sub(r"(^|/)\*\*$", r"\1**/*", pattern)
    stem, ending = re.findall(r"(.*?)((?:\.[A-Za-z][A-Za-z0-9]{1,6}){0,2})$", pattern)[0]
    signs = {"**/": "([^/]+/)*", "*": "[^/]*", "?": "[^/]"}
    regex = re.sub(r"\*\*/|[*?.+^$(){}|\]]", lambda sign: signs.get(sign[0], f"\\{sign[0]}"), stem)
    return regex + "".join(f"[{sign.lower()}{sign.upper()}]" if sign.isalpha() else f"[{sign}]" for sign in ending)


def matching(context: CompileContext, spec: Files) -> str:
    """A query of `path` in the stage, `name` in its folder, `version` and `last_modified`."""
    stage, folder = context.stage_parts(spec.stage)
    pattern = stage_path(context.marked(spec.pattern or "")) if spec.regex is None else context.marked(spec.regex)
    if mark("run_at") in pattern or any(
        mark(name) in pattern and moment.type == "TIMESTAMP" for name, moment in context.moments.items()
    ):
        raise MilkrunError('a "pattern" or a "regex" can hold a date here, but no time; write {{ run.date }}')
    regexes = [_regex(pattern)] if spec.regex is None else all_of(pattern.removeprefix("(?i)"))
    ignores_case = spec.ignore_case or (spec.regex or "").startswith("(?i)")
    name, flags = f"SUBSTR(relative_path, {len(folder) + 1})", "i" if ignores_case else "c"
    tests = [f"LEFT(relative_path, {len(folder)}) = {text(folder)}"] if folder else []
    tests += [f"REGEXP_LIKE({name}, {context.text_of(regex)}, '{flags}')" for regex in regexes]
    if spec.regex is not None:  # Some tools mark a folder with an empty file of its name.
        tests.append("RIGHT(relative_path, 1) <> '/'")
    elif not re.search(r"(^|/)(\.|~\$)", pattern):
        tests.append(f"NOT REGEXP_LIKE({name}, '(.*/)?([.]|~[$]).*')")
    version = "COALESCE(md5, etag, CAST(DATE_PART(EPOCH_SECOND, last_modified) AS VARCHAR))"
    selected = f"relative_path AS path, {name} AS name, {version} AS version, last_modified"
    return f"SELECT {selected} FROM DIRECTORY(@{stage}) WHERE {' AND '.join(tests)}"


def location_of(context: CompileContext, spec: Files, path: str) -> str:
    return f"{text(f'@{context.stage_parts(spec.stage)[0].lower()}/')} || {path}"


def looking(context: CompileContext) -> tuple[list[str], str]:
    """Statements that wait as long as the task may, and then whether what it needs is there."""
    wait = context.task.wait
    if wait and wait.sql:
        look, present = [], truth(context, wait.sql)
    else:
        file_sets, least = _file_sets(context), wait.count if wait else 1
        look = [f"ALTER STAGE {context.stage_parts(file_sets[0].stage)[0]} REFRESH"]
        counts = (f"(SELECT COUNT(*) FROM ({matching(context, each)}) AS found) >= {least}" for each in file_sets)
        present = " AND ".join(counts)
    if not (wait and context.task.timeout):
        return look, present
    deadline = f"DATEADD(SECOND, {int(context.task.timeout)}, {context.moments['run_at'].sql})"
    iteration = [*look, when(f"{present} OR CURRENT_TIMESTAMP() >= {deadline}", "BREAK")]
    iteration.append(f"CALL SYSTEM$WAIT({pause_seconds(wait)})")
    return [f"LOOP\n{lines(iteration)}END LOOP"], present


def pause_seconds(wait: Wait) -> int:
    return math.ceil(wait.interval or _PAUSE_SECONDS)


def _file_sets(context: CompileContext) -> list[Files]:
    wait, load = context.task.wait, context.task.load
    if load:
        return [load]
    assert wait
    file_sets = [] if wait.sql else wait.file_sets()
    for pattern in map(_written, file_sets):
        if wait.fresh is None and not MARK.search(context.marked(pattern)):
            raise MilkrunError(
                f"a task graph does not know which files an earlier run used, so an old file would end the wait for "
                f'"{pattern}"; put {{{{ run.date }}}} in the pattern, or add "fresh: false" to accept that'
            )
    return file_sets


def _written(spec: Files) -> str:
    return spec.pattern or spec.regex or ""


def required(context: CompileContext) -> list[str]:
    look, present = looking(context)
    missing, least = "the condition is not true", context.task.wait.count if context.task.wait else 1
    if file_sets := _file_sets(context):
        patterns = " or ".join(f'"{context.marked(_written(each))}"' for each in file_sets)
        stage = f"in the stage {file_sets[0].stage}"
        missing = (
            f"no file {stage} matches {patterns}"
            if least == 1
            else f"fewer than {least} files {stage} match {patterns}"
        )
    return [*look, when(f"NOT ({present})", fail(missing, context.texts))]
