"""What all commands share: --project, --env, --json, errors without tracebacks, and exit codes."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, wraps
from typing import Any

import click

from milkrun.api.project import Project
from milkrun.cli.progress import terminal_observer
from milkrun.core.errors import MilkrunError, ProjectError, UsageError, describe
from milkrun.core.stop import CANCELLED, Stop
from milkrun.core.text import to_json

FAILED, WRONG = 1, 2

SHARED_OPTIONS = [
    click.Option(["--project"], metavar="DIR", help="The project. Default: the nearest folder above with milkrun.yml."),
    click.Option(["--env"], metavar="NAME", help="An environment of milkrun.yml. Default: $MILKRUN_ENV."),
    click.Option(["--json", "as_json"], is_flag=True, help="Print the result as JSON."),
]


class Call:
    """One call of the command. A command takes it as its first argument."""

    def __init__(self, project_path: str | None, env: str | None, as_json: bool) -> None:
        self.project_path = project_path
        self.env = env
        self.as_json = as_json
        self.observer = terminal_observer(as_json)
        self.stop = Stop()

    @cached_property
    def project(self) -> Project:
        project = Project(self.project_path, self.env, observer=self.observer)
        project.stop = self.stop
        return project

    def print_json(self, value: Any) -> None:
        self.observer.run_ended()
        _print_json(value)


def _print_json(value: Any) -> None:
    click.echo(to_json(value, indent=2).encode())  # UTF-8, whatever the locale.


def print_json_error(message: str, **more: Any) -> None:
    _print_json({"status": "error", "error": message, **more})


def command(name: str | None = None) -> Callable[[Callable[..., int | None]], click.Command]:
    """Makes a command of a function that takes a Call, and may return an exit code."""

    def decorate(function: Callable[..., int | None]) -> click.Command:
        @wraps(function)
        def call_it(project: str | None, env: str | None, as_json: bool, **arguments: Any) -> None:
            context = click.get_current_context()
            before = context.find_root().params
            if "" in (project, env, before["project"], before["env"]):  # As from an unset variable in a script.
                raise click.UsageError("--project or --env is empty; give it a value, or leave it out")
            call = Call(project or before["project"], env or before["env"], as_json or before["as_json"])
            try:
                with _stopping_on_signals(call.stop):
                    code = function(call, **arguments)
            except (click.ClickException, BrokenPipeError):
                raise
            except Exception as error:
                code = _report(call, error)
            call.observer.run_ended()
            context.exit(code or 0)

        made = click.command(name)(call_it)
        made.params += SHARED_OPTIONS
        return made

    return decorate


def _report(call: Call, error: Exception) -> int:
    call.observer.run_ended()
    message = describe(error)
    click.echo(message if isinstance(error, ProjectError) else f"error: {message}", err=True)
    if call.as_json:
        keys = error.details.get("keys") if isinstance(error, MilkrunError) else None
        print_json_error(message, **({"keys": keys} if keys else {}))
    return WRONG if isinstance(error, UsageError) else FAILED


@contextmanager
def _stopping_on_signals(stop: Stop) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM stops the work in good order; a second Ctrl-C ends the process."""

    def handle(number: int, frame: object) -> None:
        if stop.reason and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.request(CANCELLED)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
