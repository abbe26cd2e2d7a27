"""serve: the scheduler and the web page."""

import os
import sys

import click

from milkrun.cli.command import Call, command
from milkrun.cli.tables import harmless
from milkrun.config.environment import DEFAULT, Environment
from milkrun.core import clock
from milkrun.core.observer import Observer
from milkrun.core.redaction import hide
from milkrun.core.run import Run, TaskStatus
from milkrun.core.text import count, text_of, to_json


class _Log(Observer):
    """One pipeline's lines in the process's log."""

    def __init__(self, pipeline: str, as_json: bool) -> None:
        self._pipeline, self._as_json, self._run = pipeline, as_json, ""

    def run_started(self, run: Run, tasks: list[str]) -> None:
        self._run = run.id
        self._write("", "started", f"period {run.period}")

    def task_changed(self, task: str, status: TaskStatus, text: str) -> None:
        self._write(task, status, text)

    def note(self, task: str, text: str) -> None:
        self._write(task, "", text)

    def run_recorded(self, status: str, text: str) -> None:
        self._write("", status, text)

    def _write(self, task: str, status: str, text: str) -> None:
        at = text_of(clock.now(), to_the_second=True)
        if self._as_json:
            line = to_json(
                {"at": at, "pipeline": self._pipeline, "run": self._run, "task": task, "status": status, "text": text}
            )
        else:
            where = " ".join(filter(None, [self._pipeline, self._run, task]))
            line = harmless(f"{at} {': '.join(filter(None, [where, status, text]))}".replace("\n", "\n    "))
        click.echo(line, err=True)


@command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8377,
    show_default=True,
    help="The port of the web page; 0 takes any free one.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Any but loopback needs people, a proxy or $MILKRUN_TOKEN.",
)
def serve(call: Call, port: int, host: str) -> None:
    """Run the schedules, and serve the web page.

    Ctrl-C or SIGTERM lets the runs that are working end. With --json, the log is JSON lines.
    """
    from milkrun.runner.scheduler.heartbeat import Heartbeat
    from milkrun.runner.scheduler.loop import Scheduler
    from milkrun.web.server import WebServer

    # Taken out, so that no command task inherits it.
    if token := os.environ.pop("MILKRUN_TOKEN", None):
        hide(token)
    scheduler = Scheduler(call.project.environment, lambda pipeline: _Log(pipeline, call.as_json))
    with WebServer(call.project, scheduler, host, port, token) as server:
        log = _Log("", call.as_json)
        log.note("", f"serving {count(len(scheduler.catalog.pipelines()), 'pipeline')} at {server.url}")
        if server.key_note:
            log.note("", server.key_note)
        if server.has_key:
            log.note("", _how_to_sign_in(scheduler.catalog.environment))
        with Heartbeat(scheduler, lambda text: log.note("", text)):
            scheduler.serve(call.stop)
    log.note("", "stopped")


def _how_to_sign_in(environment: Environment) -> str:
    from milkrun.web.sessions import TICKET_MINUTES
    from milkrun.web.sign_in_address import sign_in_address

    # Other accounts may read a file or a journal.
    if sys.stderr.isatty():
        return f"sign in here, once and within {TICKET_MINUTES} minutes: {sign_in_address(environment.work_folder)}"
    option = "" if environment.name == DEFAULT else f" --env {environment.name}"
    return f"for an address that signs you in, run `milkrun sign-in{option}`"
