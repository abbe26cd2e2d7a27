"""milkrun's side of one call of a function: it starts the process, answers it, and sees it end."""

import selectors
import socket
import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from milkrun.config.validate.functions import function_file
from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.redaction import hide, redact
from milkrun.core.text import shorten
from milkrun.core.variables import SEND_VARIABLE
from milkrun.tasks.context import TaskContext
from milkrun.tasks.process import (
    GroupEnding,
    Process,
    ProcessOutput,
    environment_for,
    how_it_ended,
    run_values,
    start,
    watchdog,
)
from milkrun.tasks.python.pipe import Failed, Invocation, Returned, SecretRead, SomeRows, SqlRequest, receive, send
from milkrun.tasks.python.sql import FunctionSql

_PACKAGE = Path(__file__).parents[2]
# The project's folder stays off the path, even if PYTHONPATH names it, until milkrun's side has been imported.
_START = f"""import os, sys
sys.path[:] = [each for each in sys.path if os.path.realpath(each) != os.getcwd()] + [{str(_PACKAGE.parent)!r}]
from milkrun.tasks.python.child import main
main()"""
_LONGEST_ERROR = 5_000
# Once a function has asked nothing for this long, other processes may have the DuckDB file.
_IDLE_SECONDS = 0.5
# For a function that has failed, to close its files.
_LAST_SECONDS = 2


class FunctionCall:
    def __init__(self, context: TaskContext, function: str, cursor: object = None, *, is_source: bool) -> None:
        self._context = context
        self._root = context.resources.environment.root.resolve()
        # A row may hold more than an environment can, and the function has it anyway.
        values = {name: text for name, text in run_values(context).items() if not name.startswith("MILKRUN_ROW_")}
        self._environment = environment_for(context, values)
        scope = {group: names._values for group, names in context.scope.items()}
        sends = values[SEND_VARIABLE] == "true"
        self._invocation = Invocation(function, str(self._root), scope, cursor, sends, is_source)
        self._sql = FunctionSql(context, is_source=is_source)
        self._last: Returned | Failed | None = None
        # Once `streams` has ended:
        self.returned: str | dict[str, Any] | None = None
        self.details: dict[str, object] = {}

    def streams(self) -> Generator[Any, None, None]:
        """Runs the function, and gives its tables as Arrow IPC streams. Closing the generator stops the function."""
        context, function = self._context, self._invocation.function
        function_file(self._root, function)
        context.resources.release_idle()
        with ExitStack() as stack:
            ours, theirs = map(stack.enter_context, socket.socketpair())
            for end in (ours, theirs):
                end.setblocking(True)  # Whatever default timeout a library has set.
            watch = stack.enter_context(watchdog())
            words = [sys.executable, "-P", "-u", "-c", _START, str(theirs.fileno())]
            process = start(words, self._root, self._environment, [theirs.fileno()])
            ending, output = GroupEnding(process), ProcessOutput(context, process)
            waiter = threading.Thread(target=_hang_up_at_exit, args=[process, theirs], daemon=True)
            waiter.start()
            try:
                watch(process)
                with context.stop.interrupting(ending.signal):
                    yield from self._serve(ours)
                    waiter.join(_LAST_SECONDS if isinstance(self._last, Failed) else None)
            finally:
                # What a failed function has started must not overlap the next try.
                if ending.has_begun or process.poll() != 0 or not isinstance(self._last, Returned):
                    ending.finish()
                waiter.join()
                output.finish()
        context.stop.check()
        self.details = output.details()
        if isinstance(self._last, Failed):
            message = shorten(redact(self._last.message), _LONGEST_ERROR)
            raise MilkrunError(message, retryable=self._last.retryable, details=self.details)
        if self._last is None or process.returncode:
            raise self._crash(process, output)
        self.returned = self._last.value

    def _serve(self, end: socket.socket) -> Iterator[Any]:
        """Until the process has gone, since its threads may go on after the function has returned."""
        with selectors.PollSelector() as selector:
            selector.register(end, selectors.EVENT_READ)
            _send_unless_gone(end, self._invocation)
            while not isinstance(self._last, Failed):
                if not selector.select(_IDLE_SECONDS):
                    self._context.resources.release_idle()
                try:
                    message = receive(end)
                except EOFError:
                    return
                self._context.stop.check()
                if isinstance(message, SomeRows):
                    yield message.stream
                elif isinstance(message, Returned | Failed):
                    self._last = message
                else:
                    _send_unless_gone(end, self._answer(message))

    def _answer(self, message: SecretRead | SqlRequest) -> object:
        if isinstance(message, SecretRead):
            hide(message.value, f"${{{message.name}}}")
            return None
        try:
            return self._sql.answer(message)
        except Stopped:
            raise
        except MilkrunError as error:
            return Failed(str(error), error.retryable)

    def _crash(self, process: Process, output: ProcessOutput) -> MilkrunError:
        when = "after" if self._last else "before"
        headline = f"the process of {self._invocation.function} {how_it_ended(process)} {when} the function had ended"
        if process.returncode == -9:
            headline += ", perhaps for lack of memory"
        ours = (f'File "{_PACKAGE}/', 'File "<string>"', "Extension modules:")
        lines = [line for line in output.for_an_error() if line and not line.lstrip().startswith(ours)]
        return MilkrunError("\n".join([headline, *lines]), retryable=process.returncode >= 0, details=self.details)


def _hang_up_at_exit(process: Process, its_end: socket.socket) -> None:
    """A fork of it may keep that end open, and milkrun would wait for good."""
    process.wait()
    with suppress(OSError):
        its_end.shutdown(socket.SHUT_RDWR)


def _send_unless_gone(end: socket.socket, message: object) -> None:
    with suppress(ConnectionError):  # The next `receive` will tell.
        send(end, message)
