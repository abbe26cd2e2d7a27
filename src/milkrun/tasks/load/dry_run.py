"""Shows what a load would understand of its files, and changes nothing."""

import glob
import os
import re
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from milkrun.config.model.load import Load
from milkrun.config.model.openpgp import Decrypt
from milkrun.core.variables import VARIABLE
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.advice import as_yaml
from milkrun.tasks.load.arrivals import LoadPlan
from milkrun.tasks.load.batches import data_columns
from milkrun.tasks.load.discover import local_sources
from milkrun.tasks.load.prepare import prepare
from milkrun.tasks.load.read import ParsedFiles
from milkrun.tasks.load.task import table_to_itself

_FIRST_ROWS = 10
# Not the digit of `s3` or `.bz2`.
_DATES_AND_SERIALS = r"(?:(?<![A-Za-z\d])\d+|\d{4,})(?:[-_.T]\d+)*"


def dry_run(context: TaskContext, paths: list[Path], stages: dict[Path, str]) -> dict[str, Any]:
    """Reads every row, as the load would, and passes over no file for being loaded already."""
    spec = context.task.load
    assert spec
    with table_to_itself(context, spec) as (target, entries), context.scratch() as scratch:
        plan = LoadPlan(context, spec, [])
        plan.make(local_sources(context, paths), scratch)
        prepared, attempts = prepare(context, spec, target, plan.arrivals, scratch)
        warnings = [attempt.rejects.warning(number) for attempt in attempts for number in attempt.rejects.problems]
        loaded = {entry.location: entry.sha256 for entry in entries}
        for arrival in plan.arrivals:
            if digest := loaded.get(arrival.entry.location):
                how = "is loaded already" if digest == arrival.entry.sha256 else "has changed since it was loaded"
                warnings.append(f"{arrival.entry.file} {how}")
        if not prepared:
            return {"files": [], "columns": {}, "first_rows": [], "warnings": warnings, "load": ""}
        reading, first = prepared.reading, next(iter(prepared.typed), None)
        return {
            "files": [
                {
                    "file": name,
                    **reading.files[number].understood,
                    "rows": prepared.good_rows[number],
                    "bad rows": reading.rejects.counts[number],
                }
                for number, name in enumerate(reading.names)
            ],
            "columns": {
                column.name: target.dialect.type_name(column.type) for column in prepared.plan.columns.values()
            },
            "first_rows": first.select(data_columns(first))[:_FIRST_ROWS].to_pylist() if first else [],
            "warnings": [*warnings, *reading.rejects.problems.values(), *prepared.warnings],
            "load": _block(spec, paths, stages, reading),
        }


def _block(spec: Load, paths: list[Path], stages: dict[Path, str], reading: ParsedFiles) -> str:
    """The task for such files in a pipeline: the keys that were given, and those that pin what the files settled."""
    paths, plain = [path.parent.resolve() / path.name for path in paths], Load(table="")
    folder = Path(os.path.commonpath([path.parent for path in paths]))
    home = next((each for each in (folder, *folder.parents) if each in stages), folder)
    pattern = _pattern_for([path.relative_to(home).as_posix() for path in paths])
    given = {key: value for key, value in asdict(spec).items() if value != getattr(plain, key)}
    if spec.decrypt:
        given["decrypt"] = _without_secrets(spec.decrypt)
    keys = {"stage": stages.get(home, "feed"), "pattern": pattern, **given}
    keys |= {key: value for key, value in reading.spellings.settled_keys().items() if key not in given}
    lines = [f"  {key}: {as_yaml(value)}" for key, value in keys.items()]
    if home not in stages:
        lines[0] += f"    # in milkrun.yml: stages: {as_yaml({'feed': {'url': str(home)}})}"
    return "\n".join(["load:", *lines])


def _without_secrets(decrypt: Decrypt) -> dict[str, list[str]]:
    keys = [each if VARIABLE.fullmatch(each) or os.path.isfile(each) else "${PGP_KEY}" for each in decrypt.key]  # noqa: PTH113
    passphrases = [each if VARIABLE.fullmatch(each) else "${PGP_PASSPHRASE}" for each in decrypt.passphrase]
    return {"key": keys, "passphrase": passphrases} if passphrases else {"key": keys}


def _pattern_for(names: list[str]) -> str:
    """Their dates and numbers will differ from day to day."""
    for numbers in (_DATES_AND_SERIALS, r"\d+(?=.*\.)"):
        patterns = {re.sub(numbers, "*", glob.escape(name).replace("{", "[{]")) for name in names}
        if len(patterns) == 1:
            return patterns.pop()
    endings = {Path(name).suffix for name in names}
    return ("**/*" if any("/" in name for name in names) else "*") + (endings.pop() if len(endings) == 1 else "")
