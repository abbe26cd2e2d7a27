"""The process in which a function runs. It imports little, since each call pays for that."""

import faulthandler
import os
import socket
import sys
import threading
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from contextlib import suppress
from io import TextIOWrapper
from pickle import PickleBuffer
from typing import Any

from milkrun.core.errors import MilkrunError
from milkrun.tasks.python.context import Context
from milkrun.tasks.python.imports import find_function
from milkrun.tasks.python.pipe import Failed, Invocation, Returned, SomeRows, receive, send
from milkrun.tasks.python.values import UnfitValue, fields_of, json_text, type_name

_MOST_DETAILS = 20_000
_ROWS_ADVICE = 'to load rows, write load: {python: "module:function", table: …}'


class _Parent:
    def __init__(self, end: socket.socket) -> None:
        self._end = end
        self._process = os.getpid()
        self._lock = threading.Lock()  # The function may have threads.

    def is_ours(self) -> bool:
        """False in a fork, whose messages would be mixed up with ours."""
        return os.getpid() == self._process

    def tell(self, message: object) -> None:
        self._require_ours()
        with self._lock:
            send(self._end, message)

    def ask(self, message: object) -> Any:
        self._require_ours()
        with self._lock:
            send(self._end, message)
            answer = receive(self._end)
        if isinstance(answer, Failed):
            raise MilkrunError(answer.message, retryable=answer.retryable)
        return answer

    def _require_ours(self) -> None:
        if not self.is_ours():
            raise MilkrunError("only the function's own process can use its context; pass the values to the others")


def main() -> None:
    end = socket.socket(fileno=int(sys.argv.pop()))
    end.set_inheritable(False)
    faulthandler.enable()  # A crash then says in which line it happened.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    invocation: Invocation = receive(end)
    parent = _Parent(end)
    last: Returned | Failed
    try:
        result = find_function(invocation.function, invocation.root)(Context(invocation, parent.ask))
        if invocation.is_source:
            _send_rows(result, parent)
        last = Returned(None if invocation.is_source else _task_result(result))
    except BaseException as error:
        if not parent.is_ours():
            raise
        from milkrun.tasks.python.failures import failure_of

        last = failure_of(error, invocation.function, invocation.root)
    if parent.is_ours():
        with suppress(ConnectionError):
            parent.tell(last)


def _awaited(result: Any, use: Callable[[Any], Awaitable[Any]] | None = None) -> Any:
    """All in one loop and one task, to which a generator's connections and timeouts are bound."""
    import asyncio

    async def run() -> Any:
        value = await result if isinstance(result, Awaitable) else result
        return await use(value) if use else value

    return asyncio.run(run())


def _send_rows(result: Any, parent: _Parent) -> None:
    from milkrun.tasks.python.tables import TableMaker

    tables = TableMaker(lambda stream: parent.tell(SomeRows(PickleBuffer(stream))))

    def add(rows: Any) -> None:
        if rows is None:
            raise MilkrunError("it returned None; return or yield the rows, or return [] when there are none")
        tables.add([rows])

    async def add_async(rows: Any) -> None:
        if isinstance(rows, AsyncIterable):
            async for item in rows:
                tables.add([item])
        else:
            add(rows)

    # What can be read both ways, as a dlt resource can, is read the plain way.
    if isinstance(result, Awaitable | AsyncIterable) and not isinstance(result, Iterable):
        _awaited(result, add_async)
    else:
        add(result)
    tables.flush()


def _task_result(result: Any) -> str | dict[str, Any] | None:
    if isinstance(result, Awaitable):
        result = _awaited(result)
    if result is None or isinstance(result, str):
        return result if result is None else str.__str__(result)
    if (details := fields_of(result)) is not None:
        return _details(details)
    if hasattr(result, "gi_frame") or hasattr(result, "ag_frame"):
        raise MilkrunError(f"it yields, so none of it has run, and a task has no use for rows; {_ROWS_ADVICE}")
    is_rows = isinstance(result, Iterable) or hasattr(result, "__arrow_c_stream__") or hasattr(result, "collect")
    raise MilkrunError(
        f"it ran, but returned {type_name(result)}, and a task returns nothing, a text or a small dict"
        + (f"; {_ROWS_ADVICE}" if is_rows else "")
    )


def _details(details: dict[Any, Any]) -> dict[str, Any]:
    import json

    from milkrun.core.text import float_or_text

    try:
        text = json_text(details)
    except UnfitValue as error:
        raise MilkrunError(f"it ran, but something in the dict that it returned {error}") from None
    if len(text) > _MOST_DETAILS:
        raise MilkrunError(
            f"it ran, but returned {len(text):,} characters of details, and the limit is {_MOST_DETAILS:,}; "
            + _ROWS_ADVICE
        )
    return dict(json.loads(text.encode(errors="replace"), parse_float=float_or_text))
