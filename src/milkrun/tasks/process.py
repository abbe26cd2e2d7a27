"""Starts a task's process, logs what it prints, and ends it together with its children."""

import errno
import os
import shutil
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from io import TextIOWrapper
from pathlib import Path

from milkrun.config.templates.render import render_with_variables
from milkrun.core.errors import MilkrunError
from milkrun.core.stop import Stop
from milkrun.core.text import text_of
from milkrun.core.variables import SEND_VARIABLE, read_variable, sending_allowed
from milkrun.tasks.command_output import lines_of
from milkrun.tasks.context import TaskContext

Process = subprocess.Popen[bytes]

_GRACE_SECONDS = 5
_LINES_KEPT = 200
_LINES_IN_AN_ERROR = 15
_HAS_GROUPS = hasattr(os, "killpg")
# It is told a process group, and kills that when its input ends, which is when milkrun has died.
_WATCHDOG = 'read group && { read _; kill -s KILL -- "-$group"; }'


@contextmanager
def watchdog() -> Iterator[Callable[[Process], object]]:
    """Gives a function to which to hand the leader of a session. No handler sees SIGKILL, but a pipe's reader does."""
    if not (_HAS_GROUPS and (shell := shutil.which("sh", path=os.defpath))):
        yield lambda _: None
        return
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        [shell, "-c", _WATCHDOG], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env={}, start_new_session=True
    ) as dog:
        assert dog.stdin
        pipe = dog.stdin.fileno()
        try:
            yield lambda process: os.write(pipe, b"%d\n" % process.pid)
        finally:
            dog.kill()


def wait_for(process: Process, stop: Stop) -> None:
    """A stop ends its whole group."""
    ending = GroupEnding(process)
    try:
        with stop.interrupting(ending.signal):
            process.wait()
    finally:
        if ending.has_begun or process.poll() is None:
            ending.finish()


class GroupEnding:
    """Sends SIGTERM to a process's whole group, and SIGKILL to whatever is left after the grace."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._asked_at: float | None = None

    @property
    def has_begun(self) -> bool:
        return self._asked_at is not None

    def signal(self) -> None:
        """Does not wait, so call it again and again."""
        if not self.has_begun:
            self._asked_at = time.monotonic()
            _signal_all(self._process, signal.SIGTERM)
        elif self._is_overdue():
            _signal_all(self._process, getattr(signal, "SIGKILL", signal.SIGTERM))

    def finish(self) -> None:
        self.signal()
        # Its children may take longer than it does, or ignore the signal.
        while (self._process.poll() is None or _has_members(self._process)) and not self._is_overdue():
            time.sleep(0.02)
        self.signal()
        self._process.wait()

    def _is_overdue(self) -> bool:
        return self._asked_at is not None and time.monotonic() - self._asked_at > _GRACE_SECONDS


def _has_members(process: Process) -> bool:
    return _HAS_GROUPS and _signal_all(process, 0)


def _signal_all(process: Process, number: int) -> bool:
    """Whether it reached anybody."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number) if _HAS_GROUPS else process.terminate()
        return True
    return False


def start(words: list[str], folder: Path, environment: dict[str, str], pass_fds: Collection[int] = ()) -> Process:
    try:
        return subprocess.Popen(
            words,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=pass_fds,
            start_new_session=True,  # So that its children can be ended too.
        )
    except (OSError, ValueError) as error:
        if isinstance(error, ValueError) or error.errno == errno.E2BIG:
            raise MilkrunError(
                f'cannot start "{words[0]}": one of its words or template values is too long for the system, or holds '
                "a NUL; leave such a column out of for_each"
            ) from error
        if not folder.is_dir():
            raise MilkrunError(f"the project folder {folder} is gone, as after a new release; run again") from error
        advice = "write each word as an item of a list: [dbt, build]" if " " in words[0] else "check its name and PATH"
        raise MilkrunError(f'cannot start "{words[0]}" ({error.strerror}); {advice}') from error


def run_values(context: TaskContext) -> dict[str, str]:
    """`run.date` as MILKRUN_RUN_DATE, `params.region` as MILKRUN_PARAMS_REGION, and so on."""
    values = {
        f"MILKRUN_{group}_{name}".upper().replace("=", "_"): text_of(value)
        for group, names in context.scope.items()
        for name, value in names._values.items()
    }
    if context.claims:
        values["MILKRUN_CLAIMS"] = context.claims
    sends = context.options.send and sending_allowed()
    return values | {"MILKRUN_ENV": context.run.environment, SEND_VARIABLE: text_of(sends)}


def filled(context: TaskContext, template: str) -> str:
    """`${MILKRUN_RUN_DATE}` and the like are this run's, and no secrets."""
    values = run_values(context)
    return render_with_variables(
        template, context.scope, lambda name: values[name] if name in values else read_variable(name)
    )


def environment_for(context: TaskContext, values: dict[str, str]) -> dict[str, str]:
    """milkrun's own environment, then `values` from `run_values`, then the task's `env`."""
    environment = os.environ | values | {name: filled(context, value) for name, value in context.task.env.items()}
    if values[SEND_VARIABLE] == "false":  # Not even `env` lifts it.
        environment[SEND_VARIABLE] = "false"
    return environment


def how_it_ended(process: Process) -> str:
    code = process.returncode
    return f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"


class ProcessOutput:
    """Passes what a process prints to the task's log, and keeps the last lines."""

    def __init__(self, context: TaskContext, process: Process) -> None:
        self._context = context
        self._lines: deque[tuple[int, str]] = deque(maxlen=_LINES_KEPT)
        self._reader = threading.Thread(target=self._read, args=[process], daemon=True)
        self._reader.start()

    def _read(self, process: Process) -> None:
        assert process.stdout
        with TextIOWrapper(process.stdout, errors="replace", newline="") as stream:
            for number, line in enumerate(lines_of(stream, self._context.progress), 1):
                self._lines.append((number, line))
                self._context.output(line)

    def finish(self) -> None:
        """Call it once the process has ended."""
        # A child that it left in the background may keep the pipe open for good.
        self._reader.join(timeout=1)

    def details(self) -> dict[str, object]:
        lines, cut = self._last(_LINES_KEPT)
        return {"output": lines} | ({"output_cut": cut} if cut else {})

    def for_an_error(self) -> list[str]:
        lines, cut = self._last(_LINES_IN_AN_ERROR)
        return [f"({cut})", *lines] if cut else lines

    def _last(self, most: int) -> tuple[list[str], str]:
        """Those lines, and a note if there were more."""
        kept = list(self._lines)[-most:]
        printed = kept[-1][0] if kept else 0
        context = self._context
        command = f"{context.run.command_line('logs')} --task {context.name}"
        note = f"the last {most:,} of {printed:,} lines; to read from the start: {command}"
        return [line for _, line in kept], note if printed > most else ""
