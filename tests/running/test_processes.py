import os
import signal

import duckdb
import pytest
from support.project import eventually

import milkrun

GATED = """
    schedule: "0 6 * * *"
    tasks:
      a:
        command: [sh, -c, "echo $MILKRUN_RUN_DATE >> log; for i in $(seq 3000); do [ -e open ] || sleep 0.02; done"]
      b: {after: a, sql: select 1}
"""


def start_and_reach_the_gate(project, day="2024-01-05"):
    project.pipeline(GATED)
    process = project.start("run", "p", "--date", day)
    eventually((project.root / "log").exists)
    return process


def read_until(process, words):
    assert any(words in line for line in process.stdout), f"it never said {words}"


def test_runs_take_turns_across_processes_and_the_oldest_goes_first(project):
    processes = [start_and_reach_the_gate(project)]
    for day in ("2024-01-04", "2024-01-01", "2024-01-03"):
        processes.append(project.start("run", "p", "--date", day))
        read_until(processes[-1], "waiting for another run")
    processes.pop().kill()
    project.write("open", "")
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert (project.root / "log").read_text().split() == ["2024-01-05", "2024-01-01", "2024-01-04"]


def test_a_killed_run_is_noticed_and_can_run_again_at_once(project):
    project.settings("on_failure: {to: owner@example.com}")
    process = start_and_reach_the_gate(project)
    assert project.cli("history", "--json").json[0]["status"] == "running"
    process.kill()
    process.wait()
    project.write("open", "")
    run = project.cli("history", "--json").json[0]
    assert (run["status"], run["tasks"]["b"]["status"]) == ("failed", "held")
    assert "may have taken effect" in run["tasks"]["a"]["error"]
    project.run("--date", "2024-01-06")
    assert ["failed for 2024-01-05" in mail["Subject"] for mail in project.outbox()] == [True]
    assert project.cli("retry", "p", "--json").json["date"] == "2024-01-05"


def test_ctrl_c_cancels_in_good_order(project):
    process = start_and_reach_the_gate(project)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 1
    run = project.cli("history", "--json").json[0]
    assert {run["status"], *(task["status"] for task in run["tasks"].values())} == {"cancelled"}


def test_a_second_process_waits_for_the_duckdb_file_and_says_so(project):
    with duckdb.connect(project.root / "warehouse.duckdb"):
        process = project.start("sql", "select 42")
        read_until(process, "waiting for warehouse.duckdb")
    assert process.wait() == 0 and "42" in process.stdout.read()


# The child keeps the FIFO open for as long as it lives, and a reader sees it end.
STUBBORN = """
    tasks:
      a:
        command: [sh, -c, "echo heard; (trap '' TERM; exec 3> alive; echo up >&3; sleep 120; echo survived >&3) & wait"]
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_commands_children_do_not_outlive_milkrun(project, number):
    project.pipeline(STUBBORN)
    os.mkfifo(project.root / "alive")
    process = project.start("run", "p")
    with (project.root / "alive").open() as child:
        assert child.readline() == "up\n"
        # Its output is read only once it is watched, and a kill before that is a stated limit.
        eventually(lambda: "heard" in project.cli("logs", "p").out)
        process.send_signal(number)
        assert child.read() == ""


def test_a_run_can_be_cancelled_while_its_file_is_broken(project):
    process = start_and_reach_the_gate(project)
    with milkrun.Project(project.root).controls() as controls:
        controls.ask_to_run("p", send=False, confirmed=None)
    project.pipeline("tasks: [")
    assert project.cli("cancel", "p", "--json").json == {"cancelling": ["2024-01-05"], "dropped": 1, "backfills": []}
    assert process.wait() == 1


def test_the_alert_of_a_death_is_tried_again_if_it_could_not_be_sent(project, smtp):
    project.settings(smtp.settings(), "on_failure: {to: owner@example.com}")
    process = start_and_reach_the_gate(project)
    process.kill()
    process.wait()
    project.write("open", "")
    smtp.refusals["owner@example.com"] = ["550 no"]
    for day in ("2024-01-06", "2024-01-07", "2024-01-08"):
        project.run("--date", day)
    assert smtp.counts() == {"owner@example.com": 1}
