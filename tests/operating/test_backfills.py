"""A backfill is a job that can be watched, cancelled, paused and taken up again."""

import signal
from collections import Counter

import pytest
from support.browser import expect
from support.operating import DAILY, OWNER, Pause, body, listed, once_idle, once_it_is, runs
from support.project import eventually

RANGE = {"first": "2024-01-01", "last": "2024-02-28"}


@pytest.fixture
def daily(project, smtp):
    project.settings(smtp.settings())
    project.pipeline(DAILY)
    return project


def subjects(smtp):
    return Counter(mail["Subject"] for _, mail in smtp.received)


def test_on_the_page_it_asks_first_shows_its_progress_and_ends_when_cancelled(daily, smtp, serve, tab):
    served, third_mail = serve(), Pause(smtp, 3)
    served.sign_in(tab)
    tab.goto(f"{served.url}/pipelines/p")
    tab.get_by_text("Backfill", exact=True).click()
    tab.get_by_label("From").fill(RANGE["first"])
    tab.get_by_label("To", exact=True).fill(RANGE["last"])
    tab.get_by_label("Send the reports").check()
    tab.get_by_role("button", name="Start backfill").click()
    expect(tab.locator("#question")).to_contain_text("59 deliveries of p, over 59 runs")
    assert not runs(daily)
    tab.get_by_role("button", name="Yes, send").click()
    with third_mail:
        for text in ("2024-01-01 to 2024-02-28", "with sending", "2 of 59 runs done"):
            expect(tab.locator("#backfills")).to_contain_text(text)
        assert 'milkrun_backfill_runs_left{pipeline="p"} 57\n' in served.get("/metrics").text
        tab.get_by_role("button", name="Cancel backfill").click()
        expect(tab.locator("#backfills")).to_contain_text("cancelled")
    once_idle(daily)
    assert len(runs(daily)) == len(smtp.received) == 3
    expect(tab.locator("#activity")).to_contain_text("owner")


@pytest.mark.parametrize("way", ["serve", "command"])
def test_the_command_cancels_it_in_whichever_process_it_is(daily, smtp, serve, way):
    third_mail = Pause(smtp, 3)
    if way == "serve":
        serve().press("backfill", **RANGE, send="on")
    else:
        process = daily.start("backfill", "p", "--from", RANGE["first"], "--to", RANGE["last"], "--send")
    with third_mail:
        assert "ended the backfill of 2024-01-01 to 2024-02-28, with sending" in daily.cli("cancel", "p").out
    if way == "command":
        assert "stopped early: cancelled" in process.communicate()[0] and process.returncode == 1
    once_idle(daily)
    assert len(runs(daily)) == len(smtp.received) == 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_after_a_stop_or_a_kill_nothing_new_starts_and_the_next_serve_goes_on(daily, smtp, serve, number):
    served, third_mail = serve(), Pause(smtp, 3)
    served.press("backfill", first="2024-01-01", last="2024-01-10", send="on", everything="on")
    with third_mail:
        served.process.send_signal(number)
        eventually(lambda: served.process.poll() is not None or "stopping once" in served.log.read_text())
    served.process.wait()
    assert len(runs(daily)) == 3
    serve()
    eventually(lambda: len(runs(daily)) == 10)
    once_idle(daily)
    assert subjects(smtp) == {f"2024-01-{day:02}": 1 for day in range(1, 11)}
    # The mail that the kill cut off may have arrived, so it is not repeated.
    assert [run["run_id"] for run in runs(daily) if run["status"] != "succeeded"] == (
        ["2024-01-03"] if number == signal.SIGKILL else []
    )


def test_it_goes_on_under_the_pipelines_new_name(daily, smtp, serve):
    served, third_mail = serve(), Pause(smtp, 3)
    served.press("backfill", first="2024-01-01", last="2024-01-06", send="on")
    with third_mail:
        (daily.root / "pipelines/p.yml").rename(daily.root / "pipelines/q.yml")
        eventually(lambda: "its file is gone" in served.get("/").text)
    eventually(lambda: "6 of 6 runs done" in served.get("/pipelines/q").text)
    assert subjects(smtp) == {f"2024-01-0{day}": 1 for day in range(1, 7)}


@pytest.mark.parametrize("target", ["p", "p.out"])
def test_a_suspension_pauses_it_and_resuming_goes_on(daily, smtp, serve, target):
    served, third_mail = serve(), Pause(smtp, 3)
    served.press("backfill", first="2024-01-01", last="2024-01-06", send="on")
    with third_mail:
        daily.cli("suspend", target)
    once_idle(daily)
    assert len(runs(daily)) == 3 and "is paused: 3 of 6 runs done" in daily.cli("list").out
    daily.cli("resume", target)
    eventually(lambda: len(smtp.received) == 6)
    assert set(subjects(smtp).values()) == {1}


@pytest.mark.parametrize("way", ["serve", "command"])
def test_scheduled_runs_get_their_turn_between_its_runs(project, serve, way):
    project.settings("serve: {max_runs: 1}")
    for name in ("p", "other"):
        project.pipeline("schedule: every 1s\ntasks: {a: {command: [sleep, '0.05']}}", name)
    served = serve()
    if way == "serve":
        served.press("backfill", first="2024-01-01", last="2024-01-01")
    else:
        project.start("backfill", "p", "--from", "2024-01-01", "--to", "2024-01-01")

    def ran(name, by):
        history = project.cli("history", name, "--json", "--limit", "100000").json
        return sorted(run["started_at"] for run in history if (run["started_by"], run["status"]) == (by, "succeeded"))

    began = eventually(lambda: ran("p", "backfill"))[0]
    for name in ("p", "other"):
        eventually(lambda name=name: sum(at > began for at in ran(name, "schedule")) >= 2)
    assert "of 86,400 runs done" in project.cli("list").out


def test_a_command_that_is_killed_leaves_a_notice_and_no_scheduler_takes_it_up(daily, smtp, serve):
    served, third_mail = serve(), Pause(smtp, 3)
    process = daily.start("backfill", "p", "--from", RANGE["first"], "--to", RANGE["last"], "--send")
    with third_mail:
        process.kill()
        process.wait()
    once_it_is(daily, "failed")
    assert "2 of 59 runs done; its process died" in served.get("/").text
    assert "running" not in listed(daily)["statuses"] and len(smtp.received) == 3


def test_a_range_with_too_many_runs_is_refused(project):
    project.pipeline("schedule: every 1s\ntasks: {a: {sql: select 1}}")
    assert (
        "more than 100,000 runs"
        in project.cli("backfill", "p", "--from", "1900-01-01", "--to", "2024-01-01", code=2).err
    )


EVERY_OTHER_FAILS = DAILY.replace("select 1 as n", "\"select if(day({{ run.date }}) % 2 = 1, 1, error('even')) as n\"")


def test_the_owner_hears_of_the_first_failure_and_at_the_end_and_the_page_keeps_a_notice(daily, smtp, serve):
    daily.settings(smtp.settings(), OWNER)
    daily.pipeline(EVERY_OTHER_FAILS)
    served = serve()
    served.press("backfill", first="2024-01-01", last="2024-01-09", send="on")
    eventually(lambda: "4 did not succeed" in served.get("/").text and len(smtp.mail_to("owner@example.com")) > 1)
    first, summary = smtp.mail_to("owner@example.com")
    assert "failed for 2024-01-02" in first["Subject"] and "4 runs did not succeed" in summary["Subject"]
    assert "milkrun backfill p --undelivered" in body(summary) and "It did not work" in served.get("/").text


@pytest.mark.parametrize("way", ["page", "command", "range"])
def test_catching_up_mails_the_undelivered_runs_and_no_dismissed_or_unasked_one(daily, smtp, serve, way):
    daily.pipeline(EVERY_OTHER_FAILS)
    for day in (2, 4, 6):
        daily.run("--date", f"2024-01-0{day}", code=1)
    daily.cli("dismiss", "p", "--date", "2024-01-04")
    daily.pipeline(DAILY)
    if way == "page":
        serve().press("backfill", undelivered="1")
        once_idle(daily)
    else:
        daily.cli(
            "backfill",
            "p",
            *(["--undelivered"] if way == "command" else ["--from", "2024-01-02", "--to", "2024-01-06", "--send"]),
        )
    assert subjects(smtp) == {f"2024-01-0{day}": 1 for day in ((2, 3, 5, 6) if way == "range" else (2, 6))}
    assert listed(daily)["statuses"] == ["succeeded"]
