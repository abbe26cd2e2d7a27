"""What every command, and the Python API, promises."""

import json
import os
import subprocess
import sys
from datetime import date
from decimal import Decimal

import click
import pytest
import reference

import milkrun
from milkrun.cli.main import cli

PIPELINE = """
    schedule: "0 6 * * *"
    tasks:
      make: {sql: "create or replace table t as select 1.50 as n, {{ run.date }} as day"}
      tell: {after: make, report: {query: from t, send: {to: a@example.com}}}
"""
# In an order in which each succeeds.
ARGUMENTS = {
    "validate": [],
    "doctor": [],
    "run": ["p"],
    "retry": ["p"],
    "send": ["p"],
    "backfill": ["p", "--from", "2025-01-01", "--to", "2025-01-02"],
    "preview": ["p"],
    "cancel": ["p"],
    "suspend": ["p.tell"],
    "resume": ["p.tell"],
    "dismiss": ["p"],
    "actions": [],
    "list": [],
    "graph": ["p"],
    "history": [],
    "deliveries": [],
    "versions": ["p"],
    "approvals": [],
    "logs": ["p"],
    "sql": ["from t"],
    "load": ["data.csv", "--table", "u"],
    "profile": ["t"],
    "schema": [],
    "token": [],
    "airflow export": [],
    "init": ["new"],
    "demo": ["demo"],
}
# These need a server or a request, or never end, and have tests of their own.
OTHERS = {"serve": [], "snowflake compile": ["p"], "snowflake deploy": ["p"], "snowflake import": ["data.csv"]}
OTHERS |= {"sign-in": [], "approve": ["p"], "reject": ["p", "--reason", "no"]}


@pytest.fixture
def project(project, monkeypatch):
    project.pipeline(PIPELINE)
    project.write("data.csv", "n\n1\n")
    monkeypatch.chdir(project.root)
    return project


def test_no_command_is_left_out_here():
    contexts = reference.commands_under(click.Context(cli, info_name="milkrun"))
    names = {each.command_path.removeprefix("milkrun ") for each in contexts} - {"airflow", "snowflake"}
    assert names == {*ARGUMENTS, *OTHERS}


def test_with_json_every_command_prints_one_document_and_nothing_else(project):
    for name, arguments in ARGUMENTS.items():
        assert isinstance(project.cli(*name.split(), *arguments, "--json").json, dict | list), name


@pytest.mark.parametrize("name", [*ARGUMENTS, *OTHERS])
def test_a_wrong_command_line_or_project_exits_with_2_and_says_so_in_json_too(project, name):
    words = [*name.split(), *(ARGUMENTS | OTHERS)[name], "--json"]
    wrong_line = project.cli(*words, "--no-such-option", code=2)
    assert wrong_line.json["status"] == "error" and wrong_line.json["error"] in wrong_line.err
    if name not in ("init", "demo", "schema", "token"):
        project.settings("timezone: Nowhere")
        assert "milkrun.yml" in json.dumps(project.cli(*words, code=2).json)


@pytest.mark.parametrize("words", [["run", "p"], ["backfill", "p", "--from", "2025-01-01", "--to", "2025-01-01"]])
def test_a_failed_run_exits_with_1_and_so_does_its_retry(project, words):
    project.pipeline(PIPELINE.replace("from t", "from nowhere"))
    assert project.cli(*words, "--json", code=1).json["status"] == "failed"
    assert "milkrun retry p" in project.cli("retry", "p", code=1).out


def test_an_unset_shell_variable_does_not_choose_the_default_environment(project):
    assert "is empty" in project.cli("run", "p", "--env", "", code=2).err
    assert project.outbox() == []


def test_the_project_is_the_nearest_folder_above(project, monkeypatch):
    monkeypatch.chdir(project.root / "pipelines")
    assert milkrun.Project().root == project.root


def test_output_survives_a_terminal_that_lacks_a_letter(project):
    narrow = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "utf-8"}
    assert json.loads(project.start("sql", "select chr(20000) a", "--json", **narrow).communicate()[0]) == [{"a": "丠"}]
    assert "\\u4e20" in project.start("sql", "select chr(20000) a", **narrow).communicate()[0]


def test_a_table_is_aligned_and_its_data_cannot_drive_the_terminal(project):
    shown = project.cli("sql", "from (values (1, '丠', chr(27) || '[2J'), (100, null, 'a' || chr(10))) v(n, a, b)").out
    assert shown.splitlines() == ["  n  a     b", r"  1  丠    \x1b[2J", r"100  NULL  a\n"]


def test_sql_shows_what_python_cannot_hold_as_it_is(project):
    values = "interval 1 month, '2024-01-01 00:00:00.123456789'::timestamp_ns, 'infinity'::date, date '9999-12-31'"
    assert project.sql(f"select {values}, null::date") == [
        ("1 month", "2024-01-01 00:00:00.123456789", "infinity", "9999-12-31", None)
    ]
    assert project.sql("select range from range(3) order by 1 desc") == [(2,), (1,), (0,)]
    assert project.sql("describe select 1 as one")[0][:2] == ("one", "INTEGER")


def test_sql_prints_a_plan(project):
    assert "range" in project.cli("sql", "explain select * from range(3)").out.lower()


def test_logs_says_why_it_has_nothing_to_show(project):
    assert "has not run yet" in project.cli("logs", "p").err
    project.run()
    assert 'did you mean "make"' in project.cli("logs", "p", "--task", "mak", code=2).err


def test_python_runs_a_pipeline_and_reads_its_record(project):
    own = milkrun.Project(project.root)
    result = own.run("p", date=date(2025, 1, 31))
    assert result.succeeded and result.tasks["tell"].status == "succeeded"
    assert own.sql("from t") == [{"n": Decimal("1.50"), "day": date(2025, 1, 31)}]
    assert own.validate() == [] and own.retry("p") is None
    assert [each.run_id for each in own.backfill("p", "2025-01-30", "2025-01-31")] == ["2025-01-30"]
    with own.overview() as overview:
        latest, _ = overview.history("p")
        assert [(each.address, each.status) for each in overview.deliveries(latest)] == [("a@example.com", "sent")]
    assert milkrun.profile("data.csv")[0]["total_count"] == 1


@pytest.mark.parametrize(
    "which", [{"date": 20250131}, {"date": "31/01/2025"}, {"at": date(2025, 1, 31)}, {"tasks": "x"}]
)
def test_a_wrong_python_call_raises_a_usage_error(project, which):
    with pytest.raises(milkrun.UsageError):
        milkrun.Project(project.root).run("p", **which)


def test_the_lambda_handler_is_reached_from_the_package_alone():
    subprocess.run([sys.executable, "-c", "import milkrun; assert callable(milkrun.aws.handler)"], check=True)
