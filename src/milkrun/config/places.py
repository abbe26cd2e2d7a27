"""On which warehouse, and in which dialect, each text of a pipeline runs."""

from collections.abc import Iterable
from typing import NamedTuple

from milkrun.config.bind import Use
from milkrun.config.environment import Environment
from milkrun.config.model.pipeline import PipelineFile
from milkrun.core.sqltext import DialectName


class SqlPlace(NamedTuple):
    warehouse: str
    # The dialect that the text is written in, and the one that the warehouse gets.
    dialect: DialectName
    target: DialectName
    is_read_only: bool


def place_of(use: Use, uses: Iterable[Use], spec: PipelineFile, environment: Environment) -> SqlPlace:
    """A key runs on the "warehouse" beside it, and a load's "query" on its "from". The rest run on the task's.

    `uses` are those of the pipeline, or at least those of the task that name a warehouse.
    """
    task = spec.tasks.get(str(use.path[1])) if use.path[0] == "tasks" else None
    name = (task and task.warehouse) or "default"
    for other in uses:
        is_beside = other.role == "warehouse" and other.path[:-1] == use.path[:-1]
        if is_beside and (other.path[2:] != ("load", "from") or use.path[-1] == "query"):
            name = other.text
    warehouse = environment.warehouses.get(name)
    target, is_read_only = (warehouse.dialect, warehouse.is_read_only) if warehouse else ("duckdb", False)
    return SqlPlace(name, target if is_read_only else spec.dialect or target, target, is_read_only)
