"""The tasks that cannot run on a database that milkrun only reads."""

from collections.abc import Iterator

from milkrun.config.environment import Environment
from milkrun.config.model.pipeline import PipelineFile
from milkrun.config.yaml import KeyPath

# For each kind, what it would write there, and how to do without.
_WRITERS = {
    "load": (
        "a load writes a table",
        'give the task a "warehouse" to write to, and to copy from the database, write "from: {name}" in the load',
    ),
    "check": (
        "a check stores its results",
        'run it on a warehouse, on a copy that a load makes, or with "warehouse: {name}" on a side of "reconcile"',
    ),
    "profile": ("a profile stores its results", 'copy the table with a load that has "from: {name}", and profile that'),
}


def read_only_problems(spec: PipelineFile, environment: Environment) -> Iterator[tuple[KeyPath, str]]:
    for task_name, task in spec.tasks.items():
        name = task.warehouse or "default"
        warehouse = environment.warehouses.get(name)
        if warehouse and warehouse.is_read_only and task.kind in _WRITERS:
            reason, advice = _WRITERS[task.kind]
            yield (
                ("tasks", task_name, "warehouse" if task.warehouse else task.kind),
                f'milkrun only reads the {warehouse.type} database "{name}", and {reason}; {advice.format(name=name)}',
            )
