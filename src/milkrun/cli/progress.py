"""Shows work in progress on standard error: live on a terminal, as plain lines when piped."""

import sys
import time

import click

from milkrun.cli.tables import harmless, run_heading
from milkrun.core.observer import Observer
from milkrun.core.run import Run, TaskStatus

_SECONDS_BETWEEN_PROGRESS_LINES = 10


def terminal_observer(as_json: bool) -> Observer:
    """It says why a task failed, at once and in full. With --json the command adds all but the first line itself."""
    in_full = not as_json
    if sys.stderr.isatty():
        from milkrun.cli.live import LiveObserver

        return LiveObserver(in_full)
    return LineObserver(in_full)


class LineObserver(Observer):
    def __init__(self, failures_in_full: bool) -> None:
        self._failures_in_full = failures_in_full
        self._last_heard: dict[str, float] = {}

    def run_started(self, run: Run, tasks: list[str]) -> None:
        click.echo(run_heading(run), err=True)

    def task_changed(self, task: str, status: TaskStatus, text: str) -> None:
        lines = text.splitlines()[: None if status == "failed" and self._failures_in_full else 1]
        self.note(task, f"{status}: " + "\n    ".join(lines) if lines else status)

    def progress(self, task: str, text: str) -> None:
        now = time.monotonic()
        if now - self._last_heard.setdefault(task, now) > _SECONDS_BETWEEN_PROGRESS_LINES:
            self.note(task, text)

    def note(self, task: str, text: str) -> None:
        self._last_heard[task] = time.monotonic()
        click.echo(harmless(f"  {task}: {text}" if task else text), err=True)
