"""`milkrun.profile`: the profile task on its own, for a table, a file or a data frame."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from milkrun.api.standalone import Workspace, in_memory
from milkrun.config.model.pipeline import Task
from milkrun.config.model.quality import Profile
from milkrun.core.errors import UsageError
from milkrun.core.observer import Observer
from milkrun.core.stop import Stop
from milkrun.tasks.context import TaskContext
from milkrun.tasks.profile.task import JSON_COLUMNS, METRICS_TABLE, profile_rows
from milkrun.tasks.results import origin_of
from milkrun.tasks.subject import shown_name
from milkrun.warehouses.types import TableName

_FILE_ENDINGS = ".csv .tsv .txt .json .jsonl .ndjson .parquet .xlsx .xlsm .gz .zst .bz2 .zip"
_SCRATCH_TABLE = "data"


def profile(
    target: Any,
    *,
    project: Workspace | None = None,
    columns: str | Sequence[str] = (),
    where: str | None = None,
    into: str | None = None,
    metrics: Mapping[str, str] | None = None,
    approximate: bool = False,
    samples: bool = True,
    observer: Observer | None = None,
    stop: Stop | None = None,
    **file_keys: Any,
) -> list[dict[str, Any]]:
    """Rows like those of `milkrun.metrics`, one per column. They are stored only if `into` names a table.

    A table, a list of them or `schema.*` is looked for in `project`, or else in the nearest project. A file, or an
    Arrow, pandas or Polars frame, needs none. `file_keys` are those of a load, such as `encoding`.
    """
    is_file = isinstance(target, str | Path) and names_a_file(target)
    are_tables = isinstance(target, str | list | tuple) and not is_file
    spec = Profile(
        table=_as_list(target) if are_tables else [_SCRATCH_TABLE],
        columns=_as_list(columns) or None,
        where=where,
        into=into,
        metrics=dict(metrics or {}),
        approximate=approximate,
        samples=samples,
    )
    if file_keys and not is_file:
        raise UsageError(f'"{next(iter(file_keys))}" is for files only; remove it')
    if into is not None and not are_tables:
        raise UsageError('"into" is for tables only; load the data first, with `milkrun load`')
    task = Task(profile=spec)
    with (project or Workspace()).standalone("profile", task) if are_tables else in_memory("profile", task) as context:
        context.observer = observer or (project.observer if project else context.observer)
        context.stop = stop or (project.stop if project else context.stop)
        if are_tables:
            # Calls within one second are one run. This keeps those that measure other things apart.
            context.item = " ".join(filter(None, [*spec.table, *(spec.columns or ()), spec.where]))
            return [origin_of(context) | row for row in profile_rows(context, spec, store=into is not None)]
        if is_file:
            _take_file(context, Path(target), file_keys)
        else:
            _take_frame(context, target)
        name = {"table_name": str(target) if is_file else type(target).__name__}
        return [origin_of(context) | row | name for row in profile_rows(context, spec, store=False)]


def history(project: Workspace, table_name: str, into: str | None = None) -> list[dict[str, Any]]:
    """The stored rows of a table, the oldest first."""
    with project.standalone("profile", Task()) as context, context.warehouse(only_reads=True) as warehouse:
        stored, dialect = warehouse.describe(TableName.read(into or METRICS_TABLE)), warehouse.dialect
        if stored is None:
            return []
        table = warehouse.describe(TableName.read(table_name))
        name = shown_name(table.name, dialect) if table else table_name
        found = warehouse.fetch(
            f"""SELECT * FROM {dialect.table(stored.name)}
                WHERE {dialect.name("table_name")} = {dialect.literal(name)}
                AND {dialect.name("environment")} = {dialect.literal(project.env)} ORDER BY {dialect.name("run_at")}"""
        ).dicts()
    return [row | {key: row[key] and json.loads(row[key]) for key in JSON_COLUMNS} for row in found]


def names_a_file(target: str | Path) -> bool:
    """By its looks alone, so that what lies in the current folder never changes what a name means."""
    return isinstance(target, Path) or "/" in target or target.lower().endswith(tuple(_FILE_ENDINGS.split()))


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _take_file(context: TaskContext, path: Path, keys: dict[str, Any]) -> None:
    from milkrun.api.load import load_spec
    from milkrun.tasks.load.task import load_local_files

    if not path.is_file():
        raise UsageError(f'no file named "{path}"; check the path')
    context.task.load = load_spec(_SCRATCH_TABLE, keys)
    for warning in load_local_files(context, [path]).warnings:
        if context.task.profile and context.task.profile.samples:  # A warning quotes a cell.
            context.note(warning)
    with context.warehouse() as warehouse:
        warehouse.execute(f"ALTER TABLE {_SCRATCH_TABLE} DROP COLUMN _file")


def _take_frame(context: TaskContext, frame: Any) -> None:
    import pyarrow as pa

    if not hasattr(frame, "__arrow_c_stream__"):
        raise UsageError(f"cannot profile a {type(frame).__name__}; give a table's name, a file's path or a data frame")
    try:
        rows = pa.table(frame)
    except (pa.ArrowException, ValueError) as error:
        raise UsageError(f"the frame has a column that Arrow cannot hold ({error}); give it one type") from error
    rows = rows.drop_columns([name for name in rows.column_names if name.startswith("__index_level_")])
    with context.warehouse() as warehouse, warehouse.arrow_relation(rows) as relation:
        warehouse.execute(f"CREATE TABLE {_SCRATCH_TABLE} AS SELECT * FROM {relation}")
