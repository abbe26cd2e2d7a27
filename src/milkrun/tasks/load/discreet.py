"""The load task as a pipeline runs it: what it says of decrypted files quotes none of their cells."""

from milkrun.core.errors import MilkrunError
from milkrun.tasks.context import TaskContext, TaskResult
from milkrun.tasks.load.hidden_cells import without_cells
from milkrun.tasks.load.task import run_load

_HINT = "\nThe cells of an encrypted file are not shown here; a dry run of `milkrun load` with the key shows them"


def run_load_discreetly(context: TaskContext) -> TaskResult:
    if not (context.task.load and context.task.load.decrypt):
        return run_load(context)
    try:
        result = run_load(context)
    except MilkrunError as error:
        if (message := without_cells(str(error))) == str(error):
            raise
        error.args = (message + _HINT,)
        if "keys" in error.details:
            error.details["keys"] = [keys for keys in error.details["keys"] if "null_values" not in keys]
        raise error from None
    result.warnings = list(map(without_cells, result.warnings))
    return result
