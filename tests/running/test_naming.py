from datetime import UTC, date, datetime
from functools import partial

import pytest

import milkrun
from milkrun.core import clock

WEEKLY = """
    schedule: "0 6 * * 1"
    period: week
    timezone: Asia/Kolkata
    params: {least: 0}
    tasks:
      r:
        report:
          query: select {{ period.start }} a, {{ period.last }} b, {{ params.least }} c, current_setting('TimeZone') d
          send: {to: a@example.com}
"""


@pytest.fixture
def weekly(project, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: datetime(2024, 6, 12, 12, tzinfo=UTC))
    project.pipeline(WEEKLY)
    return project


def test_the_clock_a_date_and_a_time_all_name_one_run(weekly):
    first_line = weekly.cli("run", "p").err.splitlines()[0]
    assert first_line == "p: the run of 2024-06-10T06:00:00+05:30, period 2024-06-03 to 2024-06-09"
    weekly.run("--date", "2024-06-10")
    weekly.run("--at", "2024-06-10T00:30Z")
    assert len(weekly.outbox()) == len(weekly.cli("history", "--json").json) == 1
    text = (weekly.root / "reports/p/yyyy=2024/mm=06/dd=10/r.csv").read_text()
    assert text.endswith("2024-06-03,2024-06-09,0,Asia/Kolkata\n")


def test_moving_the_hour_of_a_schedule_mails_nobody_again(weekly):
    weekly.run()
    weekly.pipeline(WEEKLY.replace("0 6", "0 7"))
    weekly.run()
    assert len(weekly.outbox()) == 1


def test_params_or_a_period_make_a_separate_run(weekly):
    for own in ([], ["--param", "least=5"], ["--param", "least=5"], ["--start", "2024-01-01", "--end", "2024-01-31"]):
        weekly.run(*own)
    texts = [(weekly.root / "reports" / file).read_text() for file in weekly.files() if "/run=" in file]
    assert sorted(text.splitlines()[1][:23] for text in texts) == ["2024-01-01,2024-01-31,0", "2024-06-03,2024-06-09,5"]
    assert len(weekly.outbox()) == 3


def test_params_from_python_are_exact_or_refused_and_name_the_run_that_the_command_does(project):
    project.pipeline("""
        schedule: daily
        params: {names: [x], rate: 0.5}
        tasks: {a: {sql: "create or replace table t as select {{ params.rate }}::text"}}
    """)
    run = partial(milkrun.Project(project.root).run, "p", date="2024-01-05")
    from_python = run(params={"names": ["a", "b"], "rate": 1e-07})
    assert project.sql("from t") == [("0.0000001",)]
    typed = project.run("--date", "2024-01-05", "--param", "names=a,  b", "--param", "rate=0.0000001")
    assert typed.json["run_id"] == from_python.run_id
    for wrong in (["Smith, John"], None):
        with pytest.raises(milkrun.UsageError, match='"names" cannot be'):
            run(params={"names": wrong})


def test_a_backfill_to_the_far_future_ends_at_the_present(weekly):
    weekly.pipeline("schedule: every 1s\ntasks: {a: {sql: select 1}}")
    assert weekly.cli("backfill", "p", "--from", "2024-06-13", "--to", "2900-01-01", "--json").json["runs"] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--date", "2024-06-11"], "the nearest are 2024-06-10T06:00:00+05:30 and 2024-06-17"),
        (["--date", "10/06/2024"], "write it like"),
        (["--date", "2025-06-09"], "is not over"),
        (["--param", "lest=1"], 'did you mean "least"'),
        (["--param", "least=many"], "takes a value like 0"),
        (["--start", "2024-01-01"], "both"),
        (["--task", "q"], "no task"),
        (["--resend", "b@example.com"], "no delivery to"),
    ],
)
def test_a_wrong_request_runs_nothing(weekly, arguments, message):
    assert message in weekly.run(*arguments, code=2).err
    assert weekly.files() == []


def test_each_request_of_a_pipeline_without_a_schedule_is_a_run(project):
    project.pipeline("tasks: {r: {report: {query: select 1, send: {to: a@example.com}}}}")
    assert project.run().json["run_id"] != project.run().json["run_id"]
    assert len(project.outbox()) == 2


def test_a_backfill_withholds_until_asked_and_never_runs_the_future(weekly):
    def backfill(*more):
        runs = weekly.cli("backfill", "p", "--from", "2024-05-27", "--to", "2024-07-31", "--json", *more).json["runs"]
        return [run["date"] for run in runs]

    weekly.run("--date", "2024-06-03")
    assert backfill() == ["2024-05-27", "2024-06-10"]
    assert [each["status"] for each in weekly.cli("deliveries", "--json").json].count("withheld") == 2
    assert backfill() == [] and len(weekly.outbox()) == 1
    assert len(backfill("--send")) == 2 and len(weekly.outbox()) == 3
    assert len(backfill("--all", "--send")) == 3 and len(weekly.outbox()) == 3


def test_retrying_a_failed_backfill_still_withholds(weekly):
    weekly.pipeline(WEEKLY.replace(" d\n", " d from t\n"))
    weekly.cli("backfill", "p", "--from", "2024-06-03", "--to", "2024-06-03", code=1)
    weekly.sql("create table t as select 1")
    weekly.cli("retry", "p")
    assert len(weekly.files()) == 1 and weekly.outbox() == []


def test_a_preview_changes_and_sends_nothing(weekly):
    assert "a@example.com" in weekly.cli("preview", "p").out
    assert [name.rpartition(".")[2] for name in weekly.files("preview")] == ["eml", "html", "csv"]
    assert weekly.files() == weekly.outbox() == weekly.cli("history", "--json").json == []


def test_python_runs_the_same_run(weekly):
    project = milkrun.Project(weekly.root)
    result = project.run("p", date=date(2024, 6, 3))
    assert result.succeeded and result.tasks["r"].details["rows"] == 1
    weekly.run("--date", "2024-06-03")
    assert len(weekly.outbox()) == 1
    assert project.sql("select 1 as n") == [{"n": 1}]
    with pytest.raises(milkrun.UsageError, match="no pipeline"):
        project.run("q")


def test_a_param_equal_to_its_default_is_no_separate_run(weekly):
    assert weekly.run().json["run_id"] == weekly.run("--param", "least=0").json["run_id"]
    assert len(weekly.outbox()) == 1


@pytest.mark.parametrize("pipeline", [WEEKLY, WEEKLY.replace('schedule: "0 6 * * 1"', "")])
def test_a_period_that_is_asked_for_again_names_the_same_run_a_week_later(weekly, monkeypatch, pipeline):
    weekly.pipeline(pipeline)
    january = ("--start", "2024-01-01", "--end", "2024-01-31")
    first = weekly.run(*january).json["run_id"]
    monkeypatch.setattr(clock, "now", lambda: datetime(2024, 6, 19, 12, tzinfo=UTC))
    assert weekly.run(*january).json["run_id"] == first and len(weekly.outbox()) == 1
    weekly.run(*january, "--param", "least=1")
    weekly.run(*january, "--date", "2024-06-17")
    assert len(weekly.outbox()) == 3


def test_the_next_step_of_a_separate_run_names_its_params(weekly):
    weekly.pipeline(WEEKLY.replace("select ", "select missing, "))
    steps = [weekly.run("--param", f"least={n}", code=1).json["next_steps"][0] for n in (5, 6)]
    weekly.pipeline(WEEKLY)
    weekly.cli(*steps[0].partition(": milkrun ")[2].split())
    assert ",5," in (weekly.root / "reports" / weekly.files()[0]).read_text()
