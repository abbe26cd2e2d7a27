"""The load task on its own, for files on this machine."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from milkrun.api.standalone import Workspace, in_memory
from milkrun.config.environment import Environment
from milkrun.config.model.load import Load
from milkrun.config.model.pipeline import Task
from milkrun.config.model.wait import Files
from milkrun.core.errors import UsageError, suggest
from milkrun.core.redaction import hide
from milkrun.core.variables import VARIABLE
from milkrun.tasks.context import RunOptions, TaskResult
from milkrun.tasks.load.task import load_local_files

Paths = str | Path | Iterable[str | Path]

# Each also takes a single value, as in YAML.
_LISTS = ("key", "column_order", "null_values", "date_format", "cluster_by", "ignore_changes")
_ONLY_IN_A_PIPELINE = ("native", "query", "source", "python", "cursor", "lookback", "period_column", "rules")


def load(
    project: Workspace, files: Paths, table: str, *, reload: bool = False, warehouse: str | None = None, **keys: Any
) -> TaskResult:
    """`keys` are those of a load task, such as `mode`, `key` and `columns`."""
    task = Task(load=load_spec(table, keys), warehouse=warehouse)
    with project.standalone("load", task, RunOptions(reload=reload)) as context:
        result = load_local_files(context, _paths(files))
    result.details |= context.billed()
    return result


def understand(
    project: Workspace | None, files: Paths, table: str | None, *, warehouse: str | None = None, **keys: Any
) -> dict[str, Any]:
    """What a load would make of the files. Without a table it needs no project."""
    from milkrun.tasks.load.dry_run import dry_run

    task = Task(load=load_spec(table or "new_table", keys), warehouse=warehouse)
    with project.standalone("load", task) if project and table else in_memory("load", task) as context:
        return dry_run(context, _paths(files), _stages_by_folder(project.environment()) if project else {})


def _stages_by_folder(environment: Environment) -> dict[Path, str]:
    return {
        environment.path(stage.url).resolve(): name
        for name, stage in environment.stages.items()
        if not stage.parts()[0] and not VARIABLE.search(stage.url)
    }


def load_spec(table: str, keys: dict[str, Any]) -> Load:
    known = [key for key in Load.__struct_fields__ if key not in (*Files.__struct_fields__, *_ONLY_IN_A_PIPELINE)]
    for key in keys:
        if key not in known:
            raise UsageError(f'unknown key "{key}"; {suggest(key, known)}')
    lists = {key: [keys[key]] for key in _LISTS if isinstance(keys.get(key), str)}
    if isinstance(decrypt := keys.get("decrypt"), dict):
        keys = keys | {"decrypt": _decrypt_keys(decrypt)}
    if keys.get("mode") == "period":
        raise UsageError("only a pipeline's run has a period; put this load into a pipeline")
    try:
        spec = msgspec.convert(
            {"table": table, **keys, **lists}, Load, dec_hook=lambda unit, value: unit.read(str(value))
        )
    except msgspec.ValidationError as error:
        raise UsageError(str(error)) from error
    if problems := [message for _, message in spec.problems_apart_from_files()]:
        raise UsageError("\n".join(problems))
    if spec.decrypt and not spec.decrypt.key:
        raise UsageError('"decrypt" needs a "key": its text, ${VAR} or the path of its file')
    return spec


def _decrypt_keys(keys: dict[str, Any]) -> dict[str, Any]:
    """A key file is found from the current folder, as the files are. A caller's own texts are no templates."""

    def literal(value: Any) -> Any:
        if not isinstance(value, str) or VARIABLE.fullmatch(value) or not ("{" in value or "$" in value):
            return value
        hide(value)
        return "{{ '" + "".join(f"\\U{ord(letter):08x}" for letter in value) + "' }}"

    def located(value: Any) -> Any:
        is_file = isinstance(value, Path) or (isinstance(value, str) and os.path.isfile(value))  # noqa: PTH113
        return str(Path(value).absolute()) if is_file else value

    lists = {
        name: each if isinstance(each, list | tuple) else [each] for name, each in keys.items() if each is not None
    }
    return {
        name: [located(each) if name == "key" else literal(each) for each in values] for name, values in lists.items()
    }


def _paths(files: Paths) -> list[Path]:
    paths = [Path(file) for file in ([files] if isinstance(files, str | Path) else files)]
    if not paths:
        raise UsageError("name at least one file to load")
    return paths
