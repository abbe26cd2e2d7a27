"""A DuckDB file that another program has open, and what a task says while it waits."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from msgspec.structs import replace
from support.other_program import __file__ as other_program
from support.project import eventually, read_csv
from support.tasks import execute, reader_of, task_context

from milkrun.config.model.pipeline import Task
from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.stop import Stop
from milkrun.tasks.check.guard import read_checked
from milkrun.tasks.command import run_command

HOLDER = """
import duckdb, sys
with duckdb.connect('warehouse.duckdb', read_only=sys.argv[1] == 'True'):
    print('open', flush=True)
    sys.stdin.read()
"""


@contextmanager
def held(project, *, read_only=True):
    """By another process, until the block ends or its `communicate` is called."""
    command = [sys.executable, "-c", HOLDER, str(read_only)]
    with subprocess.Popen(command, cwd=project.root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield holder


def other_process_can_write(project, statement="create or replace table other as select 1"):
    command = [sys.executable, other_program, "warehouse.duckdb", statement]
    return subprocess.run(command, cwd=project.root, capture_output=True).returncode == 0


@pytest.fixture
def filled(project):
    project.settings("stages: {inbox: {url: inbox}, reports: {url: reports}}")
    project.sql("create table t as select * from (values (1, 'a'), (2, 'b')) v(n, who); create sequence s")
    return project


@pytest.fixture
def context(filled):
    with task_context(filled) as context:
        yield context


@pytest.fixture
def pool(context):
    with ThreadPoolExecutor(4) as pool:
        yield pool
        context.stop.request("the test is over")


def listening(context):
    heard = []
    return replace(context, waiting=heard.append), heard


def kinds(heard):
    return [waiting and waiting.kind for waiting in heard]


def rows(context):
    with context.warehouse(only_reads=True) as warehouse:
        return warehouse.value("select count(*) from t")


def insert(context):
    execute(context, "insert into t values (3, 'c')")


def test_a_pipeline_that_only_reads_runs_beside_a_program_that_only_reads(filled):
    filled.write("inbox/a.csv", "x\n1\n")
    filled.pipeline("tasks: {l: {load: {stage: inbox, pattern: a.csv, table: loaded}}}", name="loads")
    filled.cli("run", "loads")
    filled.pipeline("""
        tasks:
          file: {wait: {stage: inbox, pattern: '*.csv'}, timeout: 1m}
          again: {load: {stage: inbox, pattern: a.csv, table: loaded}, timeout: 1m}
          ready: {wait: {sql: select count(*) = 2 from t}}
          look: {sql: "select * from t; from t", when: select count(*) > 0 from t, timeout: 1m}
          each: {sql: "select {{ row.n }}", for_each: select n from t, timeout: 1m}
          whole: {report: {query: select n from t order by n, format: csv}, when: {changed: t}, timeout: 1m}
          burst: {report: {query: from t, burst: {by: who, recipients: select who from t}}, timeout: 1m}
    """)
    with held(filled):
        assert set(filled.run().statuses.values()) == {"succeeded"}
    (whole,) = (name for name in filled.files() if "whole" in name)
    assert read_csv(filled.root / "reports" / whole) == [["n"], ["1"], ["2"]]
    assert len(filled.files()) == 3


def test_commands_that_only_read_go_on_too(filled):
    filled.pipeline("tasks: {r: {report: {query: from t}}}")
    path = filled.write("a.csv", "x\n1\n")
    with held(filled) as holder:
        assert filled.sql("select count(*) from t") == [(2,)]
        assert "who" in filled.cli("profile", "t").text
        filled.cli("preview", "p")
        filled.cli("load", path, "--table", "u", "--dry-run")
        found = filled.cli("doctor", "--json").text
    assert f"(process {holder.pid}) is using read-only, so tasks that write would wait" in found
    assert filled.files("preview")


@pytest.mark.parametrize(
    ("task", "written"),
    [
        ("sql: \"select 1; insert into t values (3, 'c')\"", "select count(*) = 3 from t"),
        ("sql: select nextval('s')", "select nextval('s') = 2"),
        ("check: {table: t, rules: [not_null: n]}", "select count(*) = 1 from milkrun.checks"),
        ("profile: {table: t}", "select count(*) = 2 from milkrun.metrics"),
        ("load: {stage: inbox, pattern: a.csv, table: u}", "select count(*) = 1 from u"),
    ],
)
def test_what_writes_waits_names_the_program_and_then_writes(filled, task, written):
    filled.write("inbox/a.csv", "x\n1\n")
    filled.pipeline(f"tasks:\n  w:\n    {task}")
    with held(filled) as holder:
        process = filled.start("run", "p")
        assert any(f"(process {holder.pid}) is using read-only" in line for line in process.stdout)
        assert filled.sql("select count(*) from t") == [(2,)]
    assert process.wait() == 0
    assert filled.sql(written) == [(True,)]


def test_a_program_that_writes_keeps_readers_out_and_they_say_so_once(filled, context, pool):
    reader, heard = listening(context)
    with held(filled, read_only=False) as holder:
        read = pool.submit(rows, reader)
        eventually(lambda: heard)
    assert read.result() == 2
    assert kinds(heard) == ["locked out", None]
    assert heard[0].what.startswith("warehouse.duckdb, which python")
    assert heard[0].what.endswith(f" (process {holder.pid}) is using")


@pytest.mark.parametrize("write", [insert, run_command])
def test_a_writer_lets_readers_share_until_the_program_has_gone_and_no_longer(filled, context, pool, write):
    command = [sys.executable, other_program, "warehouse.duckdb", "insert into t values (3, 'c')"]
    writer, heard = listening(replace(context, task=Task(command=command, warehouse="default")))
    late_reader, heard_by_reader = listening(context)
    with held(filled) as holder:
        assert rows(context) == 2
        with context.warehouse(only_reads=True):
            written = pool.submit(write, writer)
            eventually(lambda: heard)
            assert pool.submit(rows, context).result(60) == 2
            holder.communicate()
            read = pool.submit(rows, late_reader)
            eventually(lambda: heard_by_reader and heard[-1].kind == "blocked")
            assert rows(context) == 2  # A task may need a second connection to end.
            assert not other_process_can_write(filled)
    written.result()
    read.result()
    assert rows(context) == 3
    assert kinds(heard)[:3] == ["locked out", "blocked", None]
    assert kinds(heard_by_reader)[0] == "blocked"


def test_the_file_is_free_while_a_task_waits_for_its_place(filled, context, pool):
    heard = []

    def waiting(obstacle):
        heard.append(obstacle or other_process_can_write(filled, "delete from t"))

    with held(filled, read_only=False):
        read = pool.submit(rows, replace(context, waiting=waiting))
        eventually(lambda: heard)
    assert read.result() == 0
    assert heard[1:] == [True]


def test_a_writer_behind_another_is_blocked_and_has_no_turn_while_it_waits_for_its_place(context, pool):
    heard, place = [], threading.Event()

    def waiting(obstacle):
        heard.append(obstacle)
        assert obstacle or place.wait(60)

    with context.warehouse() as warehouse, warehouse.transaction():
        written = pool.submit(insert, replace(context, waiting=waiting))
        eventually(lambda: heard)
    eventually(lambda: None in heard)
    insert(context)
    assert rows(context) == 3
    place.set()
    written.result()
    assert heard == [("blocked", "warehouse.duckdb, which another task is using", None), None]
    assert rows(context) == 4


def test_a_writer_that_was_stopped_holds_up_no_reader(filled, context, pool):
    writer, heard = listening(replace(context, stop=Stop()))
    with held(filled) as holder, context.warehouse(only_reads=True):
        written = pool.submit(insert, writer)
        eventually(lambda: heard)
        writer.stop.request("timed out")
        assert isinstance(written.exception(), Stopped)
        holder.communicate()
        assert pool.submit(rows, context).result(60) == 2


def test_a_task_that_asked_only_to_read_fails_where_it_writes_and_does_not_wait_for_itself(filled, context):
    with held(filled), context.warehouse(only_reads=True) as warehouse:
        with pytest.raises(MilkrunError, match="read-only"):
            warehouse.execute("delete from t")
        with pytest.raises(MilkrunError, match="for reading only"), context.warehouse():
            pass


def test_a_write_between_two_shared_reads_is_noticed_by_the_checks(filled, context):
    reader = reader_of(context, "{table: t, rules: [not_null: n, reconcile: {left: from t, right: from t, key: who}]}")

    def read():
        with held(filled), reader.warehouse(only_reads=True) as warehouse:
            return read_checked(reader, warehouse, lambda: warehouse.value("select count(*) from t"))

    assert read() == 2
    context.resources.release_idle()
    assert other_process_can_write(filled, "insert into t values (null, 'c')")
    with pytest.raises(MilkrunError, match="the rows changed"):
        read()
