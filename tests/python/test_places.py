"""A function beside other warehouses, and under other schedulers."""

import sqlite3
from contextlib import closing

import pytest


def test_postgres_values_reach_the_function_and_go_back(project, postgres_url):
    project.settings(f"warehouses: {{default: {{type: postgres, url: '{postgres_url}'}}}}")
    project.write(
        "steps.py",
        """
        def step(context):
            [row] = context.query('''
                select 1.10 as amount, timestamptz '2024-01-01 01:00+01' as at, decode('ff', 'hex') as hex,
                    array[1] as list, int4range(1, 3) as span, '::1'::inet as host, md5('')::uuid as id
            ''')
            context.execute("create table t as select {{ amount }} as amount, {{ at }} as at", amount=row.amount,
                at=row.at)
            return row
        """,
    )
    project.pipeline("tasks: {t: {python: 'steps:step'}}")
    result = project.run().json["tasks"]["t"]["details"]["result"]
    assert [result[name] for name in ("hex", "list", "span", "host")] == ["ff", [1], "[1, 3)", "::1"]
    assert project.sql("select * from t") == [("1.10", "2024-01-01T00:00:00+00:00")]


def test_what_python_cannot_hold_of_postgres_comes_as_text(project, postgres_url):
    project.settings(f"warehouses: {{default: {{type: postgres, url: '{postgres_url}'}}}}")
    query = """select 'infinity'::date a, '-infinity'::timestamptz b, array['0044-03-15 BC'::date] c, '24:00'::time d,
        interval '1 month' e, '[0.5, 12345678901234567.89]'::jsonb f, date '2024-01-02' g, interval '1 day' h"""
    project.write("steps.py", f"def step(context): print(list(context.query({query!r})[0].values()))")
    project.pipeline("tasks: {t: {python: 'steps:step'}}")
    assert project.run().json["tasks"]["t"]["details"]["output"] == [
        "['infinity', '-infinity', ['0044-03-15 BC'], '24:00:00', '1 mon', [0.5, '12345678901234567.89'], "
        "datetime.date(2024, 1, 2), datetime.timedelta(days=1)]"
    ]


def test_a_database_that_is_only_read_answers_and_takes_no_statements(project):
    with closing(sqlite3.connect(project.root / "ops.db")) as database:
        database.executescript("create table t (n); insert into t values (7)")
    project.settings(f"warehouses: {{ops: {{type: sqlalchemy, url: 'sqlite:///{project.root}/ops.db'}}}}")
    project.write(
        "steps.py",
        """
        def step(context):
            print(context.query("select n from t", warehouse="ops"))
            context.execute("delete from t", warehouse="ops")
        """,
    )
    project.pipeline("tasks: {t: {python: 'steps:step'}}")
    task = project.run(code=1).json["tasks"]["t"]
    assert task["details"]["output"] == ["[{'n': 7}]"]
    assert "steps.py:3: `delete from t` is not a query that only reads" in task["error"]
    assert project.cli("sql", "select n from t", "--warehouse", "ops", "--json").json == [{"n": 7}]


@pytest.mark.parametrize("task", ["{python: 'steps:step'}", "{load: {python: 'steps:step', table: t}}"])
def test_a_dry_run_imports_nothing_and_snowflake_refuses(project, task):
    project.write("steps.py", "open('imported', 'w')\ndef step(context): return []")
    project.pipeline(f"tasks: {{t: {task}}}")
    assert project.run("--dry-run").json["tasks"]["t"]["action"] == "run"
    project.settings("warehouses: {default: {type: snowflake, account: a, user: u, password: p, database: d}}")
    assert '"python"' in project.cli("snowflake", "compile", "p", code=2).text
    assert not (project.root / "imported").exists()
