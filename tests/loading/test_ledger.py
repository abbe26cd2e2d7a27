import subprocess
import sys

import pytest

from milkrun.stages.folder import FolderStage

KILLED_BEFORE_THE_LEDGER = """
import os
from milkrun.cli.main import main
from milkrun.tasks.load.ledger import Ledger
Ledger.record = lambda *args, **keys: os._exit(9)
main()
"""


@pytest.fixture
def daily(inbox):
    inbox.pipeline("tasks: {l: {load: {stage: inbox, pattern: '*.csv', table: raw.t}}}")
    inbox.write("inbox/a.csv", "x\n1\n2\n")
    inbox.run()
    return inbox


def values(project):
    return [x for (x,) in project.sql("select x from raw.t order by x")]


def test_only_new_files_are_read(daily, monkeypatch):
    daily.write("inbox/a.csv", "x\n1\n2\n")
    daily.run()
    fetched, fetch = [], FolderStage.fetch
    monkeypatch.setattr(FolderStage, "fetch", lambda *args: fetched.append(args[1]) or fetch(*args))
    daily.write("inbox/b.csv", "x\n2\n1\n")
    daily.run()
    assert fetched == ["b.csv"]
    assert values(daily) == [1, 1, 2, 2]
    assert daily.sql("select table_name, file, row_count from milkrun.loads order by file") == [
        ("raw.t", "a.csv", 2),
        ("raw.t", "b.csv", 2),
    ]


def test_a_changed_file_fails_until_it_is_reloaded(daily):
    daily.write("inbox/a.csv", "x\n1\n3\n")
    assert "a.csv has changed" in daily.run(code=1).text
    assert values(daily) == [1, 2]
    daily.run("--reload")
    assert values(daily) == [1, 3]


def test_a_missing_table_is_loaded_again_and_an_emptied_one_is_not(daily):
    daily.sql("truncate raw.t")
    daily.run()
    assert values(daily) == []
    daily.sql("drop table raw.t")
    daily.run()
    assert values(daily) == [1, 2]


def test_a_reload_that_cannot_find_the_earlier_rows_is_refused(project, load):
    project.sql("create table t (x int)")
    load("x\n1\n")
    assert "could double them" in load("x\n1\n", "--reload", code=1).err


def test_a_file_is_the_same_by_hand_and_through_its_stage(daily):
    daily.write("inbox/b.csv", "x\n3\n")
    daily.cli("load", daily.root / "inbox/../inbox/a.csv", daily.root / "inbox/b.csv", "--table", "RAW.T")
    daily.run()
    assert daily.sql("select x, _file from raw.t order by x") == [(1, "a.csv"), (2, "a.csv"), (3, "b.csv")]


def test_moving_a_stage_loads_nothing_twice(daily):
    (daily.root / "inbox").rename(daily.root / "moved")
    daily.settings("stages: {inbox: {url: moved}}")
    daily.run()
    assert values(daily) == [1, 2]


def test_parallel_loads_keep_files_of_one_name_apart(project):
    project.settings("stages: {east: {url: east}, west: {url: west}}")
    project.pipeline("""
        tasks:
          east: {load: {stage: east, pattern: a.csv, table: raw.t}}
          again: {load: {stage: east, pattern: a.csv, table: raw.t}}
          west: {load: {stage: west, pattern: a.csv, table: raw.t}}
    """)
    project.write("east/a.csv", "x\n1\n")
    project.write("west/a.csv", "x\n2\n")
    project.run()
    project.run("--reload")
    assert values(project) == [1, 2]


def test_one_bad_file_keeps_every_file_out(daily):
    daily.write("inbox/b.csv", "x\n3\n")
    daily.write("inbox/c.csv", "x\nfour\n")
    assert "c.csv:2" in daily.run(code=1).text
    assert values(daily) == [1, 2]


def test_a_kill_between_the_rows_and_the_ledger_leaves_every_row_once(daily):
    daily.write("inbox/b.csv", "x\n3\n")
    killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_LEDGER, "run", "p"], cwd=daily.root)
    assert killed.returncode == 9
    assert values(daily) == [1, 2]
    daily.run()
    assert values(daily) == [1, 2, 3]


def test_two_processes_load_one_file_once(project):
    project.write("a.csv", "x\n" + "1\n" * 200_000)
    processes = [project.start("load", "a.csv", "--table", "t") for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert project.sql("select count(*) from t") == [(200_000,)]
