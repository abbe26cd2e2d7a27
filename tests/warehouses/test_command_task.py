"""What a command can rely on: the DuckDB file that it names, and knowing whether the run sends."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace
from support.project import eventually
from support.tasks import execute, task_context

from milkrun.config.model.pipeline import Task
from milkrun.core.errors import Stopped
from milkrun.core.observer import Observer
from milkrun.core.stop import Stop
from milkrun.core.variables import sending_allowed
from milkrun.tasks.command import run_command

# It holds the file until "go" exists.
HOLDER = """
import duckdb, os, time
with duckdb.connect('warehouse.duckdb') as connection:
    connection.sql('insert into t values (1)')
    open('started', 'w').close()
    while not os.path.exists('go'):
        time.sleep(0.01)
"""


class Notes(Observer):
    def __init__(self):
        self.text = ""

    def note(self, task, text):
        self.text += text


@pytest.fixture
def context(project):
    with task_context(project) as context:
        execute(context, "create table t (n int)")
        task = Task(command=[sys.executable, "-c", HOLDER], warehouse="default")
        context.task, context.observer = task, Notes()
        yield context


@pytest.fixture
def pool(context):
    with ThreadPoolExecutor() as pool:
        yield pool
        context.stop.request("the test is over")


def until_noted(context, words):
    eventually(lambda: f"waiting for warehouse.duckdb, which {words} is using" in context.observer.text)


def test_commands_and_tasks_take_turns_at_the_file(project, context, pool):
    with context.warehouse():
        commands = [pool.submit(run_command, context) for _ in range(2)]
        until_noted(context, "another task")
        execute(context, "insert into t values (1)")  # A task may need a second connection to end.
        assert not (project.root / "started").exists()
    eventually((project.root / "started").exists)
    task = pool.submit(execute, context, "insert into t values (1)")
    until_noted(context, "a command")
    project.write("go", "")
    for each in (*commands, task):
        each.result()
    assert project.sql("select count(*) from t") == [(4,)]


def test_a_command_waits_for_another_process(project, context, pool):
    context.resources.release_idle()
    with subprocess.Popen([sys.executable, "-c", HOLDER], cwd=project.root) as holder:
        try:
            eventually((project.root / "started").exists)
            command = pool.submit(run_command, context)
            eventually(lambda: f"(process {holder.pid}) is using" in context.observer.text)
        finally:
            project.write("go", "")
    command.result()
    assert project.sql("select count(*) from t") == [(2,)]


def test_a_stop_ends_the_wait_and_frees_the_file(project, context, pool):
    running, waiting = (replace(context, stop=Stop()) for _ in range(2))
    first = pool.submit(run_command, running)
    eventually((project.root / "started").exists)
    second = pool.submit(run_command, waiting)
    until_noted(context, "another task")
    for stopped, command in ((waiting, second), (running, first)):
        stopped.stop.request("timed out")
        assert isinstance(command.exception(), Stopped)
    execute(context, "delete from t")


def test_a_command_beside_a_sql_task_finds_the_file_free(project):
    project.sql("create table t (n int)")
    project.write("go", "")
    project.pipeline(f"""
        tasks:
          slow: {{sql: "create table u as select sum(hash(range)) from range(100000000)"}}
          tool: {{command: {json.dumps([sys.executable, "-c", HOLDER])}, warehouse: default}}
    """)
    project.run()


@pytest.mark.parametrize(
    ("arguments", "inherited", "env", "expected"),
    [
        ((), None, "{}", "true"),
        (("--no-send",), None, "{}", "false"),
        (("--no-send",), "true", "{MILKRUN_SEND: 'true'}", "false"),
        ((), "false", "{}", "false"),
    ],
)
def test_a_command_is_told_whether_the_run_sends(project, monkeypatch, arguments, inherited, env, expected):
    if inherited:
        monkeypatch.setenv("MILKRUN_SEND", inherited)
    assert sending_allowed() == (inherited != "false")
    project.pipeline(f"tasks: {{c: {{command: [printenv, MILKRUN_SEND], env: {env}}}}}")
    assert project.run(*arguments).json["tasks"]["c"]["details"]["output"] == [expected]


def test_a_run_that_a_command_starts_sends_only_if_the_outer_run_does(project):
    def running(name):
        return f"tasks: {{c: {{command: {json.dumps([sys.executable, '-m', 'milkrun', 'run', name])}}}}}"

    project.pipeline(running("middle"))
    project.pipeline(running("inner"), name="middle")
    project.pipeline("tasks: {r: {report: {query: select 1 as n, send: {to: a@example.com}}}}", name="inner")
    assert "MILKRUN_SEND is false" in "".join(project.run("--no-send").json["tasks"]["c"]["details"]["output"])
    assert project.files() and not project.outbox()
    project.run()
    assert len(project.outbox()) == 1
