"""Reads, types and converts the files of a load. Nothing is written to the warehouse here."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.arrivals import Arrival
from milkrun.tasks.load.cast import Conversion, odd_cell_warnings
from milkrun.tasks.load.read import ParsedFiles
from milkrun.tasks.load.schema import SchemaPlan, plan_columns
from milkrun.tasks.load.spool import Spool
from milkrun.tasks.load.target import Target


class Prepared(NamedTuple):
    reading: ParsedFiles
    plan: SchemaPlan
    typed: Spool
    good_rows: Counter[int]
    warnings: list[str]


def prepare(
    context: TaskContext, spec: Load, target: Target, arrivals: Sequence[Arrival], scratch: Path
) -> tuple[Prepared | None, list[ParsedFiles]]:
    """Returns what is to be loaded, if anything, and the earlier attempts that found files to skip."""
    attempts: list[ParsedFiles] = []
    while arrivals:
        folder = scratch / f"attempt-{len(attempts)}"
        folder.mkdir()
        reading = ParsedFiles(context, spec, target, arrivals, folder)
        typed = Spool(folder / "typed", context.stop)
        if prepared := _attempt(context, spec, target, reading, typed):
            return prepared, attempts
        # Starting again keeps a skipped file from leaving its mark on the table's columns and types.
        attempts.append(reading)
        reading.text.clear()
        typed.clear()
        arrivals = [arrival for number, arrival in enumerate(arrivals) if number not in reading.rejects.skipped]
    return None, attempts


def _attempt(context: TaskContext, spec: Load, target: Target, reading: ParsedFiles, typed: Spool) -> Prepared | None:
    rejects = reading.rejects
    reading.read()
    plan = None if rejects.skipped else plan_columns(context, spec, target, reading)
    if plan is None or rejects.skipped:
        return None
    warnings = [*reading.notes, *plan.warnings, *odd_cell_warnings(spec, target, plan, reading)]
    good_rows = Conversion(context, spec, target, plan, reading).convert_into(typed)
    if rejects.skipped:
        return None
    for number, problem in rejects.problems.items():
        if not good_rows[number]:
            raise MilkrunError(
                f"{reading.names[number]} has no good row, so nothing was loaded. The first bad one: {problem}"
            )
    return Prepared(reading, plan, typed, good_rows, warnings)
