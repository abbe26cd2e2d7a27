"""What cannot work when each task may land on another machine."""

import re
from contextlib import suppress
from pathlib import Path

from milkrun.config.environment import Environment
from milkrun.config.pipelines import Pipeline
from milkrun.core.errors import MilkrunError, UsageError
from milkrun.state.store import is_shared

# The last two are Airflow 2's.
_ON_ONE_MACHINE = ("LocalExecutor", "SequentialExecutor", "DebugExecutor")


def refuse_local_storage(environment: Environment, pipeline: Pipeline, executors: str) -> None:
    """`executors` is Airflow's setting: a list, of which the first is the one in use."""
    executor = re.split("[,;]", executors)[0].strip()
    if re.split("[.:]", executor)[-1] in _ON_ONE_MACHINE:
        return
    if faults := _local_storage(environment, pipeline):
        raise UsageError("\n".join([f"{executor} may run each task on another machine, but", *faults]))


def _local_storage(environment: Environment, pipeline: Pipeline) -> list[str]:
    faults = []
    with suppress(MilkrunError):  # Only workers may have the variable; each task checks that it sees the run's start.
        if not is_shared(environment):
            faults.append('- the record of what was sent is a SQLite file; set "state" to a Postgres URL')
    for task in pipeline.tasks.values():
        own = task.warehouse or "default"
        # A function may query the warehouse, unless the task says that it touches no table.
        is_apart = task.wait or task.command or (task.python and task.reads == task.writes == [])
        names = [getattr(asked, "warehouse", None) or own for asked in (task.when, task.for_each_query) if asked]
        for name in names if is_apart else [own, *names]:
            if name in environment.warehouses and environment.warehouses[name].is_local_file:
                faults.append(f'- the warehouse "{name}" is a DuckDB file; use Postgres, Snowflake or BigQuery')
        if task.report:
            scheme, _, folder = environment.stages[task.report.stage].parts()
            if not (scheme or folder.startswith("${") or Path(folder).is_absolute()):
                faults.append(
                    f'- the stage "{task.report.stage}" is a folder of the project; use a bucket, '
                    "or the absolute path of a shared mount"
                )
    return list(dict.fromkeys(faults))
