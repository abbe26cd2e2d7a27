"""A table takes a file once, so it takes one sheet, one member or one array of records from it."""

import json
from pathlib import Path

from msgspec.structs import replace

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.batches import FILE_COLUMN, InputFile
from milkrun.tasks.load.ledger import LedgerEntry
from milkrun.tasks.load.readers.detect import read_file
from milkrun.tasks.load.target import Target, read_target
from milkrun.warehouses.types import TableName


def require_same_part(context: TaskContext, spec: Load, known: LedgerEntry, seen: LedgerEntry, path: Path) -> None:
    """Other keys may still pick the same part, such as the name of the only sheet. Only the file can tell."""
    keys = json.loads(known.part or "{}")
    earlier = replace(spec, **dict.fromkeys(spec.part) | keys)
    with context.warehouse(only_reads=True) as warehouse:
        target = read_target(warehouse, TableName.read(context.render(spec.table)), spec)
    try:
        loaded = _picked(context, earlier, target, seen.file, path)
    except MilkrunError:
        if known.sha256 != seen.sha256:  # The part that was loaded is gone, so this is a changed file like any other.
            return
        loaded = None
    if loaded != _picked(context, spec, target, seen.file, path):
        raise MilkrunError(
            f"{seen.file} was loaded into {context.render(spec.table)} with {_worded(keys)}, and a table takes a file "
            f"once, so {_worded(spec.part)} would go unread; give each part a table, and union them in a sql task. "
            "If the earlier part was the wrong one, run with --reload"
        )


def _picked(context: TaskContext, spec: Load, target: Target, name: str, path: Path) -> tuple[str | None, ...]:
    found: dict[str, str] = {}
    # The table's columns pick among several sheets. Its usual sheet may have changed since, so it is left out.
    columns = target.columns.keys() - {FILE_COLUMN}
    with context.scratch() as scratch:
        for _ in read_file(InputFile(path, name, 0, spec, scratch, found, context.stop, columns)):
            pass
    return found.get("member"), found.get("sheet"), spec.records or found.get("records", ".")


def _worded(keys: dict[str, str]) -> str:
    return " and ".join(f'"{key}: {value}"' for key, value in keys.items()) or "the default part"
