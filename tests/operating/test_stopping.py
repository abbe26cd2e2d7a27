"""A cancel or a suspension takes effect before the next task and the next message."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from support.browser import expect
from support.operating import DAILY, INBOX, OWNER, WAITS, Pause, burst, listed, once_idle, once_it_is, runs
from support.project import eventually

import milkrun
from milkrun.core import clock
from milkrun.core.observer import Observer
from milkrun.runner.scheduler.loop import Scheduler


@pytest.fixture
def waits(project):
    project.settings(INBOX)
    project.pipeline(WAITS)
    (project.root / "inbox").mkdir()
    return project


@pytest.mark.parametrize("target", ["p.out", "p"])
def test_a_suspension_while_the_run_waits_for_a_file_holds_its_report(waits, target):
    process = waits.start("run", "p")
    once_it_is(waits, "waiting")
    waits.cli("suspend", target)
    waits.write("inbox/sales.csv", "n\n1\n")
    assert process.wait() == 1 and not waits.outbox()
    (run,) = runs(waits)
    assert (run["status"], run["tasks"]["out"]["status"]) == ("partial", "held")
    waits.cli("resume", target)
    waits.cli("retry", "p")
    assert len(waits.outbox()) == 1 and listed(waits)["statuses"] == ["succeeded"]


def test_the_pages_suspend_holds_the_report_of_a_run_that_is_waiting(waits, serve, tab):
    served = serve()
    served.sign_in(tab)
    tab.goto(f"{served.url}/pipelines/p")
    tab.get_by_role("button", name="Run now").click()
    expect(tab.locator("#notes")).to_contain_text("arrive is waiting for sales.csv")
    tab.get_by_role("button", name="Suspend task out").click()
    expect(tab.locator("#notes")).to_contain_text("out is suspended by owner")
    waits.write("inbox/sales.csv", "n\n1\n")
    expect(tab.locator("#runs .status")).to_contain_text("partial")
    assert not waits.outbox()


def test_what_is_asked_for_after_a_suspension_of_the_pipeline_still_runs(project):
    project.pipeline(DAILY)
    project.cli("suspend", "p")
    project.run()
    project.cli("suspend", "p.out")
    project.run("--date", "2024-01-01", "--task", "out")
    assert len(project.outbox()) == 2


@pytest.mark.parametrize("sender", ["run", "send"])
@pytest.mark.parametrize("command", [["cancel", "p"], ["suspend", "p"], ["suspend", "p.out"]], ids=" ".join)
def test_in_a_burst_the_next_message_stays_and_the_rest_goes_later_once(project, smtp, sender, command):
    project.settings(smtp.settings())
    project.pipeline(burst(8))
    if sender == "send":
        project.run("--no-send")
    third_mail, process = Pause(smtp, 3), project.start(sender, "p")
    with third_mail:
        assert "is not running" not in project.cli(*command).out
    output = process.communicate()[0]
    assert process.returncode == 1 and len(smtp.received) == 3
    assert sender == "run" or "3 deliveries made" in output
    assert listed(project)["needs_attention"] and runs(project)[0]["undelivered"]
    project.cli("resume", command[1])
    project.cli("send", "p")
    assert smtp.counts() == {f"p{number}@example.com": 1 for number in range(8)}
    assert listed(project)["statuses"] == ["succeeded"]


def test_a_suspension_holds_the_next_row_of_a_task_and_a_retry_does_only_the_rest(project, smtp):
    project.settings(smtp.settings())
    project.pipeline("""
        tasks:
          out:
            for_each: [{n: 1}, {n: 2}, {n: 3}]
            report: {query: select 1, name: "r{{ row.n }}", send: {to: "p{{ row.n }}@example.com"}}
    """)
    first_mail, process = Pause(smtp, 1), project.start("run", "p")
    with first_mail:
        project.cli("suspend", "p.out")
    assert process.wait() == 1 and len(smtp.received) == 1 and runs(project)[0]["status"] == "partial"
    project.cli("resume", "p.out")
    project.cli("retry", "p")
    assert set(smtp.counts().values()) == {1} and len(smtp.received) == 3


def test_a_cancel_also_ends_a_run_that_waits_for_its_turn_and_no_later_one(waits):
    first = waits.start("run", "p")
    once_it_is(waits, "waiting")
    second = waits.start("run", "p")
    assert "waiting for another run" in second.stdout.readline()
    waits.cli("cancel", "p")
    assert (first.wait(), second.wait()) == (1, 1) and len(runs(waits)) == 1
    waits.write("inbox/sales.csv", "n\n1\n")
    waits.run()


def test_the_suspension_of_a_renamed_task_is_shown_as_stale_and_can_be_cleared(project, serve, tab):
    project.pipeline(DAILY)
    project.cli("suspend", "p.out")
    project.pipeline(DAILY.replace("out:", "mail:"))
    serve().sign_in(tab)
    expect(tab.locator("#p-p")).to_contain_text("there is no such task now, so nothing is held")
    tab.get_by_role("link", name="p", exact=True).click()
    tab.get_by_role("button", name="Clear the suspension of out").click()
    expect(tab.locator("#notes")).to_be_empty()
    assert listed(project)["suspended"] == []


def test_a_resend_from_a_suspended_task_is_held_and_the_page_says_so(project, serve, tab):
    project.pipeline(burst(3))
    run_id = project.run().json["run_id"]
    project.cli("suspend", "p.out")
    served = serve()
    served.sign_in(tab)
    tab.goto(f"{served.url}/pipelines/p/runs/{run_id}")
    tab.get_by_role("button", name="Resend to everybody").click()
    tab.get_by_role("button", name="Yes, send").click()
    expect(tab.locator("#notices")).to_contain_text("the task is suspended; resume it")
    expect(tab.locator("#notices")).not_to_contain_text("--task")
    assert len(project.outbox()) == 3


BREAKAGES = {
    "settings that are no YAML": lambda project: project.write("milkrun.yml", "stages: [}"),
    "an unknown key": lambda project: project.write("milkrun.yml", "timezon: UTC"),
    "a broken pipeline": lambda project: project.pipeline("tasks: [}"),
    "a removed pipeline": lambda project: (project.root / "pipelines/p.yml").unlink(),
}


@pytest.mark.parametrize("state", ["default", "file", "postgres"])
@pytest.mark.parametrize("breakage", BREAKAGES)
def test_the_commands_work_whatever_state_the_files_are_in(waits, request, monkeypatch, breakage, state):
    if state == "postgres":
        monkeypatch.setenv("STATE", request.getfixturevalue("postgres_url"))
    waits.settings(INBOX, {"default": "", "file": "state: kept/state.db", "postgres": "state: ${STATE}"}[state])
    settings, process = (waits.root / "milkrun.yml").read_text(), waits.start("run", "p")
    once_it_is(waits, "waiting")
    BREAKAGES[breakage](waits)
    assert waits.cli("suspend", "p.out").out == "p.out is suspended\n"
    assert "to stop" in waits.cli("cancel", "p").out
    assert process.wait() == 1
    waits.settings(settings)
    assert runs(waits)[0]["status"] == "cancelled" and listed(waits)["suspended"] == ["out"]


def test_a_password_in_the_states_url_is_noted_nowhere(project, postgres_url):
    project.settings(f"state: {postgres_url.replace('@', ':hunter2-secret@')}")
    project.cli("history")
    assert not any(b"hunter2" in path.read_bytes() for path in (project.root / ".milkrun").rglob("*") if path.is_file())


@pytest.mark.parametrize("breakage", ["settings that are no YAML", "a removed pipeline"])
def test_the_buttons_work_whatever_state_the_files_are_in(waits, serve, tab, breakage):
    served = serve()
    served.press("run")
    once_it_is(waits, "waiting")
    BREAKAGES[breakage](waits)
    eventually(lambda: any(sign in served.get("/").text for sign in ("its file is gone", "milkrun.yml:1")))
    served.sign_in(tab)
    tab.get_by_role("link", name="p", exact=True).click()
    tab.get_by_role("button", name="Suspend", exact=True).click()
    expect(tab.locator("#notes")).to_contain_text("p is suspended")
    tab.get_by_role("button", name="Cancel").click()
    expect(tab.locator("#runs .status")).to_contain_text("cancelled")


def test_with_state_and_warehouse_in_postgres_the_page_cancels_a_running_query(project, postgres_url, serve, tab):
    import psycopg

    project.settings(
        json.dumps({"state": postgres_url, "warehouses": {"default": {"type": "postgres", "url": postgres_url}}})
    )
    project.pipeline(burst(3).replace("from range(3)", "from generate_series(0, 2) as t(range)"), "mails")
    project.pipeline("tasks: {long: {sql: select pg_sleep(600)}, next: {after: long, sql: create table t as select 1}}")
    run_id = project.cli("run", "mails", "--json").json["run_id"]
    served = serve()
    served.sign_in(tab)
    tab.goto(f"{served.url}/pipelines/p")
    tab.get_by_role("button", name="Run now").click()
    with psycopg.connect(postgres_url, autocommit=True) as server:

        def sleepers():
            query = "select 1 from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"
            return server.execute(query).fetchall()

        eventually(sleepers)
        tab.get_by_role("button", name="Cancel").click()
        expect(tab.locator("#runs .status")).to_contain_text("cancelled")
        assert not sleepers() and server.execute("select to_regclass('t')").fetchone() == (None,)

    served.press("backfill", "mails", first="2024-01-01", last="2024-01-02")
    served.press("resend", "mails", run_id=run_id, who="all")
    once_idle(project, "mails")
    assert len(project.outbox()) == 6
    pages = {
        "/": "was cancelled",
        "/metrics": 'milkrun_pipeline_needs_attention{pipeline="p"} 1',
        "/pipelines/mails": "2 of 2 runs done",
        f"/pipelines/mails?before={run_id}": "2024-01-02",
        f"/pipelines/mails/runs/{run_id}": "3 deliveries made",
        "/deliveries?q=p1@example": "p1@example.com",
    }
    for path, text in pages.items():
        assert text in served.get(path).text, path


@pytest.fixture
def delivered(project, smtp):
    """Five partners have the report of a date that is not the latest."""
    project.settings(smtp.settings(), OWNER)
    project.pipeline(burst(5))
    project.run("--date", "2024-01-01")
    project.run("--date", "2024-01-02")
    smtp.received.clear()
    return project


@pytest.mark.parametrize("stop", ["cancel", "suspend", "kill"])
def test_what_is_left_of_a_resend_that_is_stopped_never_goes(delivered, smtp, stop):
    first_mail, process = Pause(smtp, 1), delivered.start("send", "p", "--date", "2024-01-01", "--all")
    with first_mail:
        process.kill() if stop == "kill" else delivered.cli(stop, "p")
    assert process.wait() != 0
    delivered.cli("resume", "p")
    # The message that the kill cut off is unknown.
    assert listed(delivered)["statuses"] == ["unsent" if stop == "kill" else "succeeded"]
    delivered.run("--date", "2024-01-01", code=None)
    assert sum(smtp.counts()[f"p{number}@example.com"] for number in range(5)) == 1


def test_a_resend_that_is_under_way_is_not_started_again(delivered, smtp, serve):
    served, first_mail = serve(), Pause(smtp, 1)
    served.press("resend", run_id="2024-01-01", who="all")
    with first_mail:
        assert "it is being sent" in served.press("resend", run_id="2024-01-01", who="all").text
    once_idle(delivered)
    assert len(smtp.received) == 5


@pytest.mark.parametrize("stop", ["kill", "suspend"])
def test_a_correction_that_is_cut_off_shows_and_the_owner_hears_of_it_only_then(delivered, smtp, serve, stop):
    delivered.pipeline(burst(5).replace("query: select range as id", "query: select 2 as n, range as id"))
    delivered.run("--date", "2024-01-01")
    served = serve()
    first_mail, process = Pause(smtp, 1), delivered.start("send", "p", "--date", "2024-01-01", "--changed")
    with first_mail:
        # The scheduler writes its digests in the step in which it logs this.
        delivered.pipeline("tasks: [}", "other")
        eventually(lambda: "is broken" in served.log.read_text())
        assert "did not deliver" not in served.log.read_text()
        process.kill() if stop == "kill" else delivered.cli("suspend", "p.out")
    process.wait()
    assert "unsent" in listed(delivered)["statuses"]
    eventually(lambda: any("did not deliver" in mail["Subject"] for mail in smtp.mail_to("owner@example.com")))


def test_a_time_that_is_cancelled_while_the_file_is_broken_is_missed_once_it_is_fixed(project, serve, monkeypatch):
    project.pipeline(DAILY)
    for days in (2, 0):
        with monkeypatch.context() as then:
            then.setattr(clock, "now", lambda days=days: datetime.now(UTC) - timedelta(days=days))
            Scheduler(milkrun.Project(project.root).environment, lambda _: Observer()).queue_what_is_due(clock.now())
    project.pipeline("tasks: [}")
    assert "dropped 2 queued runs" in project.cli("cancel", "p").out
    project.pipeline(DAILY)
    serve()
    eventually(lambda: [run["status"] for run in runs(project)] == ["missed"] * 2)
    assert not project.outbox()


def test_a_request_whose_scheduler_is_killed_leaves_a_notice(waits, serve):
    served = serve()
    served.press("run")
    once_it_is(waits, "waiting")
    served.process.kill()
    served.process.wait()
    served = serve()
    eventually(lambda: "It did not work: its process died" in served.get("/").text)
