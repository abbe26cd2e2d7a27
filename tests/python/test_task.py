"""The python task, through the real command."""

import fcntl
import os
import signal
import subprocess
import sys

import pytest
from support.project import eventually

SECRET = "s3cret-" + "v" * 30
# It and a child of it hold a lock on "alive" for as long as either lives.
HOLDING = """
import ctypes, fcntl, os, pathlib, signal, subprocess, sys, time

def hold():
    alive = open("alive", "w")
    fcntl.flock(alive, fcntl.LOCK_EX)
    subprocess.Popen(["sleep", "600"], pass_fds=[alive.fileno()])
    pathlib.Path("started").touch()
"""


@pytest.fixture
def step(project):
    """Makes `code` the file steps.py of a task that calls its `step`, runs that, and gives the task's result."""

    def run(code, *arguments, keys="", exit_code=0):
        project.write("steps.py", code)
        project.pipeline(f"params: {{region: EU}}\ntasks:\n  t: {{python: 'steps:step', {keys}}}")
        return project.run("--date", "2024-01-02", *arguments, code=exit_code).json["tasks"]["t"]

    return run


def has_ended(project):
    with (project.root / "alive").open() as alive:
        try:
            fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def test_the_context_has_the_names_of_templates(step):
    code = """
        import decimal, os, sys, milkrun

        def step(context: milkrun.Context):
            assert isinstance(context, milkrun.Context) and "pyarrow" not in sys.modules
            print("one")
            context.log("two", 2)
            os.system("echo three >&2")
            return {
                "run": [context.run.date, context.run.at.year, context.run.id, context.run.pipeline, context.run.env],
                "period": [context.period.start, context.period.end, context.period.last],
                "names": [context.task.name, context.params.REGION, context.params["region"], os.environ["PLACE"]],
                "rest": [context.row, context.cursor, context.sends, decimal.Decimal("0.12345678901234567891"), 0.5],
            }
    """
    task = step(code, "--no-send", keys="env: {PLACE: 'in {{ params.region }}'}")
    assert task["details"] == {
        "output": ["one", "two 2", "three"],
        "result": {
            "run": ["2024-01-02", 2024, "20240102T000000Z", "p", "default"],
            "period": ["2024-01-01", "2024-01-02", "2024-01-01"],
            "names": ["t", "EU", "EU", "in EU"],
            "rest": [{}, None, False, "0.12345678901234567891", 0.5],
        },
    }


def test_sql_runs_on_the_open_file_and_values_stay_values(project, step):
    project.settings("warehouses: {default: {type: duckdb}, other: {type: duckdb, path: other.duckdb}}")
    project.sql("create table t (n bigint, text text, day date)")
    project.write("sql/add.sql", "insert into t values ({{ row.n }}, {{ text }}, {{ run.date }})")
    code = """
        import concurrent.futures, milkrun

        async def step(context):
            text = "'); drop table t; -- {{ run.id }} \\\\"
            assert context.row.get("N") == context.query('select {{ row.n }} as "N"')[0].n and "LONG" in context.row
            assert context.row.n == len(context.row.long) // 200_000
            assert context.execute("sql/add.sql", text=text) == 1
            assert context.query("select distinct text from t where n in {{ ns }}", ns=(1, 2)) == [{"text": text}]
            try:
                context.execute("delete from t; select missing")
            except milkrun.MilkrunError as error:
                assert "missing" in str(error)
            with concurrent.futures.ThreadPoolExecutor() as pool:
                answers = pool.map(lambda n: context.query("select {{ n }} as n", n=n)[0]["n"], range(20))
            assert list(answers) == list(range(20))
            context.execute("create or replace table o as select 1", warehouse="other")
    """
    step(code, keys="""warehouse: default, for_each: "select n, repeat('x', n * 200000) long from range(1, 3) r(n)" """)
    assert project.sql("select n, day from t order by n") == [(1, "2024-01-02"), (2, "2024-01-02")]
    assert project.cli("sql", "from o", "--warehouse", "other", "--json").json == [{"1": 1}]


def test_another_process_can_have_the_file_between_a_functions_queries(step):
    step(
        """
        import duckdb, time

        def step(context):
            context.execute("create table t as select 1")
            while True:
                try:
                    return duckdb.connect("warehouse.duckdb").close()
                except duckdb.IOException:
                    time.sleep(0.05)
        """,
        keys="timeout: 60s",
    )


def test_a_query_gives_no_rows_that_changed_after_their_check(project):
    project.sql("create table t as select 1 as n")
    project.write("steps.py", "def step(context): context.query('from t')")
    spoil = f"[{sys.executable}, -m, milkrun, sql, 'insert into t values (null)']"
    project.pipeline(f"""
        tasks:
          verify: {{check: {{table: t, rules: [not_null: n]}}}}
          spoil: {{after: verify, command: {spoil}, warehouse: default, reads: [], writes: []}}
          step: {{after: spoil, python: "steps:step"}}
          mail: {{after: step, report: {{query: select 1 as n}}}}
    """)
    assert 'the rows changed after the check "verify" had passed' in project.run(code=1).json["tasks"]["step"]["error"]


@pytest.mark.parametrize(
    "ending", ["raise ValueError('x' * 4_950 + key)", "return {key: key}", "return 'x' * 190 + key"]
)
def test_a_secret_is_hidden_everywhere(project, step, monkeypatch, ending):
    monkeypatch.setenv("KEY", SECRET)
    task = step(f"def step(context): key = context.secret('KEY'); print(key); {ending}", exit_code=None)
    assert task["details"]["output"][0] == "${KEY}"
    stored = b"".join(path.read_bytes() for path in project.root.rglob("*") if path.is_file())
    assert "s3cret" not in str(task) and b"s3cret" not in stored and b"${KEY}" in stored


def test_the_error_shows_the_users_lines_and_the_log_those_of_libraries(project, step):
    project.write("lib/helper.py", "import json\ndef parse(text):\n    return json.loads(text)")
    code = """
        from lib.helper import parse

        async def step(context):
            try:
                context.query("select missing")
            except Exception:
                parse("{")
    """
    error = step(code, exit_code=1)["error"]
    assert error.startswith("steps:step raised JSONDecodeError at lib/helper.py:3: Expecting property name")
    assert 'File "steps.py", line 7, in step\n    parse("{")' in error and "decoder.py" not in error
    log = project.cli("logs", "p", "--date", "2024-01-02").out
    assert "decoder.py" in log and "tasks/python" not in log and "asyncio" not in log


@pytest.mark.parametrize(
    ("body", "words", "attempts"),
    [
        ("raise OSError('down')", "raised OSError at steps.py:3: down", 2),
        ("sys.exit()", "called sys.exit() at steps.py:3", 2),
        ("print('last words'); os._exit(0)", "exited with code 0 before the function had ended\nlast words", 2),
        ("atexit.register(os._exit, 3)", "exited with code 3 after the function had ended", 2),
        ("ctypes.string_at(0)", 'steps.py", line 3 in step', 1),
        ("raise milkrun.MilkrunError('no use')", "steps:step at steps.py:3: no use", 1),
        ("context.secret('NOT_SET')", "the environment variable NOT_SET is not set", 1),
        ("context.query('select 1', warehouse='defualt')", 'did you mean "default"?', 1),
        ("context.query('select {{ b }}', b=b'1')", 'the value "b" for the SQL is bytes', 1),
        ("context.params.regoin", 'did you mean "region"?', 2),
        ("yield {}", "it yields, so none of it has run", 1),
        ("return [{'n': 1}]", "returned a value of type list, and a task returns nothing, a text or a small dict", 1),
        ("return False", "returned a value of type bool", 1),
        ("return {'rows': list(range(10_000))}", "and the limit is 20,000", 1),
    ],
)
def test_a_failure_is_explained_and_retried_as_a_commands_is(step, body, words, attempts):
    code = f"import atexit, ctypes, milkrun, os, resource, sys\ndef step(context):\n    {body}"
    code += "\nresource.setrlimit(resource.RLIMIT_CORE, (0, 0))"
    task = step(code, keys="retries: 1, retry_delay: 0s", exit_code=1)
    assert words in task["error"] and "tasks/python" not in task["error"]
    assert task["attempts"] == attempts


def test_a_crash_ends_the_forks_that_keep_its_pipe_open(project, step):
    task = step(HOLDING + "    os.fork() and os._exit(1)\n    time.sleep(600)\nstep = lambda _: hold()", exit_code=1)
    assert "exited with code 1" in task["error"] and has_ended(project)


def test_a_fork_cannot_speak_for_the_function(step):
    code = """
        import os

        def step(context):
            if not os.fork():
                context.query("select 1")
            os.wait()
            if not os.fork():
                return "the fork"
            os.wait()
            return "the function"
    """
    task = step(code)
    assert task["headline"] == "the function" and "only the function's own process" in task["details"]["output"][-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("busy", "number"),
    [
        ("while True: pass", signal.SIGTERM),
        ("signal.signal(signal.SIGTERM, signal.SIG_IGN); ctypes.PyDLL(None).sleep(600)", signal.SIGTERM),
        ("ctypes.PyDLL(None).sleep(600)", signal.SIGKILL),
    ],
)
def test_it_and_its_children_end_with_a_cancelled_or_killed_milkrun(project, busy, number):
    project.write("steps.py", f"{HOLDING}    {busy}\nstep = lambda _: hold()")
    project.pipeline("tasks: {t: {python: 'steps:step'}}")
    process = project.start("run", "p")
    eventually((project.root / "started").exists)
    assert not has_ended(project)
    process.send_signal(number)
    assert number == signal.SIGKILL or "cancelled" in process.communicate()[0]
    eventually(lambda: has_ended(project))


@pytest.mark.parametrize(
    "busy", ["while True: pass", "context.query('select sum(hash(range)) from range(1e13::int8)')"]
)
def test_a_timeout_stops_it(step, busy):
    task = step(f"def step(context):\n    {busy}", keys="timeout: 1s, retries: 1", exit_code=1)
    assert (task["error"], task["attempts"]) == ("timed out after 1s", 1)


def test_an_edit_is_picked_up_even_if_a_pyc_file_looks_fresh(project, step):
    helper = project.write("lib/helper.py", "WORD = 'old'")
    subprocess.run([sys.executable, "-m", "compileall", "-q", helper], check=True)
    then = helper.stat().st_mtime_ns
    os.utime(project.write("lib/helper.py", "WORD = 'new'"), ns=(then, then))
    assert step("from lib.helper import WORD\ndef step(context): return WORD")["headline"] == "new"
    assert not (project.root / "__pycache__").exists()


def test_files_named_like_libraries_break_nothing(project):
    for name in ("pickle", "socket", "json", "decimal", "asyncio", "msgspec", "click", "yaml", "milkrun_other"):
        project.write(f"{name}.py", "raise SystemExit('the wrong one')")
    project.write("holidays.py", "WORD = 'ours'")
    project.write("email.py", "import email.message, holidays\nasync def send(context): return {'w': holidays.WORD}")
    project.write("duckdb/steps.py", "import duckdb\ndef step(context): return duckdb.__name__")
    project.pipeline("tasks: {a: {python: 'email:send', env: {PYTHONPATH: .}}, b: {python: 'duckdb.steps:step'}}")
    process = project.start("run", "p", "--json", stderr=subprocess.PIPE)
    out, err = process.communicate()
    assert process.returncode == 0 and '"w": "ours"' in out and '"duckdb"' in out, err


@pytest.mark.slow
def test_serve_outlives_a_crash_and_sees_the_fix(project, serve):
    def status():
        return [run["status"] for run in project.cli("history", "p", "--json").json]

    project.write("steps.py", "import os\ndef step(context): os._exit(0)")
    project.pipeline("tasks: {t: {python: 'steps:step'}}")
    page = serve()
    page.press("run")
    eventually(lambda: status() == ["failed"])
    project.write("steps.py", "def other(context): pass")
    eventually(lambda: "steps.py has no function" in page.get("/pipelines/p").text)
    project.write("steps.py", "def step(context): return {'rules': '<b>seven</b>'}")
    eventually(lambda: "steps.py has no function" not in page.get("/pipelines/p").text)
    page.press("run")
    eventually(lambda: "succeeded" in status())
