"""The python task."""

from typing import Any

from milkrun.core.redaction import redact
from milkrun.core.text import shorten
from milkrun.tasks.context import TaskContext, TaskResult
from milkrun.tasks.python.call import FunctionCall

_LONGEST_HEADLINE = 200


def run_python(context: TaskContext) -> TaskResult:
    function = context.task.python
    assert function
    call = FunctionCall(context, function, is_source=False)
    for _ in call.streams():
        raise AssertionError("a task sends no rows")
    if isinstance(call.returned, dict):
        # Under a key of its own, since pages and the runner give meaning to others.
        return TaskResult(f"ran {function}", call.details | {"result": _with_keys_redacted(call.returned)})
    text = " ".join(redact(call.returned or "").encode(errors="replace").decode().split())
    return TaskResult(shorten(text, _LONGEST_HEADLINE) or f"ran {function}", call.details)


def _with_keys_redacted(value: Any) -> Any:
    """The runner redacts only values, since the keys of other tasks' details are milkrun's."""
    if isinstance(value, dict):
        return {redact(key): _with_keys_redacted(item) for key, item in value.items()}
    return list(map(_with_keys_redacted, value)) if isinstance(value, list) else value
