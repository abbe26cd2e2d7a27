import html
import re

from support.project import eventually


def test_a_broken_pipeline_shows_its_problems_as_text(project, serve):
    project.pipeline("tasks: {one: {sql: select 1, '<i>': 2}}")
    served = serve()
    for path in ("/", "/pipelines/p"):
        text = served.get(path).text
        assert "pipelines/p.yml:1" in text and "&lt;i&gt;" in text and "<i>" not in text
    assert 'milkrun_pipeline_broken{pipeline="p"} 1\n' in served.get("/metrics").text


def test_a_wrong_request_is_explained(project, claims, serve):
    served = serve()
    for path in ("/pipelines/q", "/pipelines/p/runs/never", "/nowhere"):
        assert served.get(path).status_code == 404
    assert served.get("/?page=-²&q=%00").ok
    refused = served.press("backfill", first="2026-02-02", last="2026-02-01")
    assert refused.status_code == 400 and "not before it" in refused.text
    assert {served.press(action).status_code for action in ("retry", "dance", "")} == {400}
    assert served.press("run", date="soon").status_code == 400


def test_a_backfill_gives_history_trends_and_metrics(project, claims, serve):
    served = serve()
    served.press("backfill", first="2026-02-01", last="2026-02-03")
    eventually(lambda: served.get("/pipelines/p").text.partition('id="runs"')[2].count('"status failed"') == 3)
    assert "failures of not_null" in served.get("/pipelines/p").text
    assert 'milkrun_last_run_succeeded{pipeline="p"} 0\n' in served.get("/metrics").text


def test_a_task_is_suspended_and_resumed(project, claims, serve):
    served = serve()
    assert "out is suspended" in served.press("suspend", task="out").text
    assert "out is suspended" in served.get("/").text
    assert "is suspended" not in served.press("resume", task="out").text


def test_a_form_that_is_posted_twice_resends_once(project, claims, serve):
    claims()
    run_id = project.run().json["run_id"]
    served = serve()
    for _ in range(2):
        served.press("resend", run_id=run_id, who="ann@example.com", mark="1")
        eventually(lambda: len(project.outbox()) > 1 and 'data-refresh="10"' in served.get("/pipelines/p").text)
    assert len(project.outbox()) == 2


def test_a_withheld_report_shows_what_it_was_built_from_and_is_sent_as_it_was_built(project, serve):
    project.pipeline("""
        schedule: daily
        tasks:
          model: {sql: "create or replace table t as select '<b>' as n"}
          verify: {after: model, check: {table: t, rules: [not_null: n]}}
          out: {after: verify, report: {query: select n from t, send: {to: ann@example.com}}}
    """)
    run_id = project.run("--no-send").json["run_id"]
    project.sql("drop table t")
    served = serve()
    build = served.get(f"/pipelines/p/runs/{run_id}").text.partition("out, build 1")[2].partition("</details>")[0]
    assert "&lt;b&gt;" in build and "not_null" in build and "select n from t" in build
    served.press("resend", run_id=run_id, who="unsent")
    eventually(project.outbox)


def test_only_a_file_that_the_run_built_is_served(project, claims, serve):
    claims()
    run = f"/pipelines/p/runs/{project.run().json['run_id']}"
    built = project.root / "reports" / project.files()[0]
    project.write("reports/other.csv", "private")
    served = serve()
    link = html.unescape(re.search(r'href="([^"]*/file\?[^"]*)', served.get(run).text)[1])
    assert served.get(link).content == built.read_bytes()
    for path in ("other.csv", "../milkrun.yml"):
        assert served.get(f"{run}/file", params={"stage": "reports", "path": path}).status_code == 404
    built.write_text("changed")
    assert served.get(link).status_code == 410


def test_a_run_shows_its_sql_files_rejects_metrics_and_rows(project, serve):
    project.settings("stages: {inbox: {url: inbox}}")
    project.write("inbox/a.csv", "id\n1\nodd\n")
    project.pipeline("""
        tasks:
          arrived: {wait: {stage: inbox, pattern: "*.csv"}}
          get: {load: {stage: inbox, pattern: "*.csv", table: t, columns: {id: integer}, on_error: continue}}
          measure: {after: get, profile: {table: t}}
          each: {for_each: [{n: 41}, {n: 42}], sql: "select {{ row.n }} as answer"}
    """)
    run = f"/pipelines/p/runs/{project.run().json['run_id']}"
    served = serve()
    assert "<li>a.csv" in served.get(f"{run}?task=arrived").text
    loaded = served.get(f"{run}?task=get").text
    assert "<li>a.csv" in loaded and "1 rejected" in loaded and "a.csv:3" in loaded
    assert "Distinct" in served.get(f"{run}?task=measure").text
    assert "select 42 as answer" in served.get(f"{run}?task=each").text


def test_many_pipelines_are_paged_and_searched(project, serve):
    for number in range(60):
        project.pipeline("tasks: {one: {sql: select 1}}", f"p{number:02}")
    served = serve()
    listed = [re.findall(r'id="p-(\w+)', served.get(path).text) for path in ("/", "/?page=2", "/?q=P07")]
    assert listed[0] + listed[1] == [f"p{number:02}" for number in range(60)]
    assert (len(listed[0]), listed[2]) == (50, ["p07"])


def test_a_failed_run_can_be_run_from_the_start_once_its_sql_is_fixed(project, serve):
    mistaken = """
        description: The day's <ids>.
        schedule: daily
        tasks:
          build: {sql: create or replace table t as select null::int as id}
          verify: {after: build, check: {table: t, rules: [not_null: id]}}
    """
    project.pipeline(mistaken)
    project.run("--date", "2024-01-05", code=1)
    project.pipeline(mistaken.replace("null::int", "1"))
    served = serve()
    text = served.get("/pipelines/p/runs/2024-01-05").text
    assert "Period 2024-01-04 ·" in text and "&lt;ids&gt;" in served.get("/pipelines/p").text
    served.press("run", run_id="2024-01-05")
    eventually(lambda: project.cli("history", "--json").json[0]["status"] == "succeeded")
    assert len(project.cli("history", "--json").json) == 1


def test_a_problem_in_the_settings_is_shown(project, serve):
    served = serve()
    project.settings("timezon: UTC")
    eventually(lambda: "milkrun.yml:1" in served.get("/").text)


def test_resend_does_not_release_a_report_whose_period_is_not_over(project, claims, serve):
    claims()
    run_id = project.run("--date", "2100-01-01", "--no-send").json["run_id"]
    served = serve()
    assert "is not over" in served.press("resend", run_id=run_id, who="all").text
    assert project.outbox() == []


def test_once_there_is_a_second_version_each_delivery_says_which_one_it_was(project, claims, serve):
    claims()
    project.run("--date", "2024-03-02")
    project.sql("update claims set partner = 'c'")
    run_id = project.run("--date", "2024-03-02").json["run_id"]
    text = serve().get(f"/pipelines/p/runs/{run_id}").text
    assert "· v1" in text.partition("Who got what")[2]
