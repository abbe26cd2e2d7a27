"""The command task."""

from contextlib import AbstractContextManager, nullcontext

from milkrun.core.errors import MilkrunError
from milkrun.tasks.context import TaskContext, TaskResult
from milkrun.tasks.process import (
    ProcessOutput,
    environment_for,
    filled,
    how_it_ended,
    run_values,
    start,
    wait_for,
    watchdog,
)
from milkrun.warehouses.base import SingleProcessSource


def run_command(context: TaskContext) -> TaskResult:
    words = [filled(context, word) for word in context.task.command or ()]
    environment = environment_for(context, run_values(context))
    with _warehouse_to_itself(context), watchdog() as watch:
        context.resources.release_idle()
        watch(process := start(words, context.resources.environment.root, environment))
        output = ProcessOutput(context, process)
        wait_for(process, context.stop)
        output.finish()
    context.stop.check()
    headline = f"{words[0]} {how_it_ended(process)}"
    if process.returncode:
        message = "\n".join([headline, *output.for_an_error()])
        # Only the command knows why it failed, so `retries` is taken at its word, unless it was cut off.
        raise MilkrunError(message, retryable=process.returncode > 0, details=output.details())
    return TaskResult(headline, output.details())


def _warehouse_to_itself(context: TaskContext) -> AbstractContextManager[None]:
    source = context.task.warehouse and context.resources.warehouse(context.task.warehouse)
    if not isinstance(source, SingleProcessSource):
        return nullcontext()
    return source.left_closed(context.stop, context.waiting)
