"""The live view on a terminal: ended tasks scroll up, and running ones spin below them."""

import threading
import time
from textwrap import indent

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from milkrun.cli.tables import STATUS_COLOURS, harmless, run_heading
from milkrun.core.observer import Observer
from milkrun.core.run import Run, TaskStatus
from milkrun.core.text import some
from milkrun.core.units import Duration

_SIGNS = {"succeeded": "✓", "failed": "✗", "skipped": "–", "held": "‖", "cancelled": "■"}


class LiveObserver(Observer):
    def __init__(self, failures_in_full: bool) -> None:
        self._failures_in_full = failures_in_full
        self._console = Console(stderr=True, highlight=False)
        self._pending: list[str] = []
        self._running: dict[str, tuple[float, str]] = {}
        self._name_width = 0
        self._spinner = Spinner("dots", style="cyan")
        self._lock = threading.Lock()
        self._live = Live(console=self._console, transient=True, redirect_stdout=False, get_renderable=self._unfinished)

    def run_started(self, run: Run, tasks: list[str]) -> None:
        self._pending = list(tasks)
        self._name_width = max(map(len, tasks), default=0)
        self._console.print(Text(run_heading(run), style="bold"))
        self._live.start()

    def task_changed(self, task: str, status: TaskStatus, text: str) -> None:
        with self._lock:
            if task in self._pending:
                self._pending.remove(task)
            if status == "running":
                self._running[task] = (time.monotonic(), "")
                return
            started = self._running.pop(task, None)
        line = self._grid()
        first_line, _, rest = text.partition("\n")
        said = first_line if status in ("succeeded", "failed") else f"{status}: {first_line}"
        self._add(line, Text(_SIGNS[status], STATUS_COLOURS.get(status, "dim")), task, started and started[0], said)
        self._console.print(line)
        if rest and status == "failed" and self._failures_in_full:
            # Left for the terminal to wrap, so that a command in it can be copied.
            self._console.print(Text(indent(harmless(rest), "    ")), soft_wrap=True)

    def progress(self, task: str, text: str) -> None:
        with self._lock:
            self._running[task] = (self._running.get(task, (time.monotonic(), ""))[0], text)
        self._live.start()  # A task on its own has no run to start it.

    def note(self, task: str, text: str) -> None:
        self._console.print(Text(harmless(f"  {task}: {text}" if task else text), style="dim"))

    def run_ended(self) -> None:
        self._live.stop()
        self._running.clear()

    def _unfinished(self) -> RenderableType:
        with self._lock:
            running, pending = dict(self._running), list(self._pending)
        grid = self._grid(one_line_each=True)
        for task, (started, text) in running.items():
            self._add(grid, self._spinner, task, started, text)
        if pending:
            grid.add_row("", Text("next", "dim"), "", Text(some(pending), "dim"))
        return grid

    def _grid(self, one_line_each: bool = False) -> Table:
        grid = Table.grid(padding=(0, 1), expand=True)
        grid.add_column(width=1)
        grid.add_column(width=max(self._name_width, 7), no_wrap=True)
        grid.add_column(width=6, justify="right", style="dim")
        grid.add_column(ratio=1, no_wrap=one_line_each, overflow="ellipsis" if one_line_each else "fold")
        return grid

    def _add(self, grid: Table, sign: RenderableType, task: str, started: float | None, text: str) -> None:
        elapsed = str(Duration(time.monotonic() - started)) if started else ""
        grid.add_row(sign, Text(task), elapsed, Text(harmless(text)))
