"""The mode period: the arrived rows take the place of those in the run's period."""

from datetime import date, datetime

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.core.run import Run
from milkrun.core.text import count, some, text_of
from milkrun.stages.mail_paths import own_name
from milkrun.tasks.context import TaskContext
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.modes.arrived import Arrived
from milkrun.tasks.load.reruns import require_right_to_remove
from milkrun.tasks.load.target import FILE_COLUMN
from milkrun.warehouses.types import Column


def replace_period(rows: Arrived, spec: Load, context: TaskContext, *, files: list[str] | None = None) -> int:
    """Returns how many rows gave way. With `files`, only rows of those files may."""
    run, column = context.run, rows.column(str(spec.period_column), "period_column")
    name, start, end = rows.dialect.name(column.name), *map(rows.dialect.literal, _bounds(column, run))

    def inside(of: str) -> str:
        return f"{of}.{name} >= {start} AND {of}.{name} < {end}"

    # Such rows would be added again by every rerun, or removed by another period's run.
    outside, example = rows.warehouse.fetch(
        f"""SELECT count(*), min(arrived.{name}) FROM {rows.relation} AS arrived
            WHERE arrived.{name} IS NULL OR NOT ({inside("arrived")})"""
    ).rows[0]
    if outside:
        raise MilkrunError(
            f'{rows.source} gives {count(outside, "row")} whose "{column.name}" is outside the period {run.period}, '
            f"such as {'NULL' if example is None else repr(text_of(example))}; "
            + (
                'limit it with "{{ period.start }}" and "{{ period.end }}", or use the mode merge'
                if spec.query
                else "take only the period's rows, check the pipeline's \"period\", or use the mode merge"
            )
        )
    present = f"{rows.table} AS present WHERE {inside('present')}"
    before = rows.number_of(present)
    if before and not (rows.count or spec.allow_empty):
        raise refusal(
            f"{rows.source} gives no rows, so {count(before, 'row')} of {run.period} would leave {rows.target.name}",
            [Advice("if that is right", {"allow_empty": True})],
        )
    if before:
        require_right_to_remove(context, spec, rows.target)
    if before and files is not None and FILE_COLUMN in rows.target.columns:
        _require_from(files, rows, present)
    rows.warehouse.execute(f"DELETE FROM {present}")
    rows.insert()
    return before


def _bounds(column: Column, run: Run) -> list[date]:
    kind, has_times = column.type.kind, isinstance(run.period.start, datetime)
    if kind == "date" and not has_times:
        return list(run.period)
    if kind == "date":
        raise MilkrunError(
            f'"{column.name}" is a date, but the period {run.period} is not of whole days; '
            'name a timestamp in "period_column", or give the pipeline "period: day"'
        )
    if kind not in ("timestamp", "timestamptz"):
        raise MilkrunError(
            f'"period_column" needs a date or a timestamp, but "{column.name}" is {kind}; declare it in "columns"'
        )
    moments = run.period.starts_at(run.zone), run.period.ends_at(run.zone)
    return [each if kind == "timestamptz" else each.astimezone(run.zone).replace(tzinfo=None) for each in moments]


def _require_from(files: list[str], rows: Arrived, present: str) -> None:
    """A late file must not push out the rows of one that has been purged or moved."""
    file = rows.dialect.name(rows.mark(FILE_COLUMN))
    holders = rows.warehouse.fetch(f"SELECT DISTINCT present.{file} FROM {present}").rows
    brought = set(map(own_name, files))  # A later mail brings a file again under another `_file`.
    if others := sorted(each for (each,) in holders if each and own_name(each) not in brought):
        raise MilkrunError(
            f"the period has rows of {some(others)}, which this load does not bring again, so they would be lost; "
            "put the file back, or run with --reload if they are to go",
            details={"needs_reload": True},
        )
