"""What waits and loads tell their run while they pause."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest
from msgspec.structs import replace
from support.project import eventually
from support.tasks import execute, task_context

import milkrun
from milkrun.tasks.load.task import run_load, table_to_itself
from milkrun.tasks.wait import run_wait


@pytest.fixture
def context(project):
    project.settings("stages: {inbox: {url: inbox}}")
    with task_context(project) as context:
        yield context


def task_of(project, context, task):
    project.pipeline(f"tasks: {{w: {task}}}")
    return replace(context, task=milkrun.Project(project.root).pipeline("p").tasks["w"])


@contextmanager
def running(work, context):
    """Gives what the task has said so far. It has ended well when the block ends."""
    heard = []
    with ThreadPoolExecutor(1) as pool:
        task = pool.submit(work, replace(context, waiting=heard.append))
        try:
            yield heard
            task.result(60)
        finally:
            if not task.done():
                context.stop.request("the test has failed")


def whats(heard):
    return [waiting and waiting.what for waiting in heard]


def test_a_wait_names_what_is_still_missing_each_time_that_changes(project, context):
    wait = "{stage: inbox, pattern: ['a_*.csv', 'b_*.csv'], count: 2, fresh: false, interval: 0.01s}"
    with running(run_wait, task_of(project, context, f"{{wait: {wait}, timeout: 1h}}")) as heard:
        for number, name in enumerate(["a_1", "a_2", "b_1", "b_2"]):
            eventually(lambda number=number: len(heard) > number)
            project.write("draft", name).rename(project.write("inbox/.keep", "").with_name(f"{name}.csv"))
    assert whats(heard) == [
        "2 files like a_*.csv and 2 files like b_*.csv in inbox",
        "1 more file like a_*.csv and 2 files like b_*.csv in inbox",
        "2 files like b_*.csv in inbox",
        "1 more file like b_*.csv in inbox",
        None,
    ]
    assert {(each.kind, each.until) for each in heard[:-1]} == {("waiting", context.run.at + timedelta(hours=1))}


@pytest.mark.parametrize("wait", ["{stage: inbox, pattern: a.csv, fresh: false}", "{sql: select true}"])
def test_a_wait_that_need_not_pause_says_nothing(project, context, wait):
    project.write("inbox/a.csv", "x\n")
    with running(run_wait, task_of(project, context, f"{{wait: {wait}, timeout: 1h}}")) as heard:
        pass
    assert heard == []


def test_a_wait_for_a_condition_says_so_again_after_it_was_kept_from_the_warehouse(project, context):
    execute(context, "create table t as select false as done")
    task = task_of(project, context, "{wait: {sql: from t, interval: 0.05s}, timeout: 1h}")
    with running(run_wait, task) as heard:
        eventually(lambda: heard)
        with context.resources.warehouse("default").left_closed(context.stop, lambda _: None):
            eventually(lambda: len(heard) == 2)
        eventually(lambda: len(heard) == 4)
        execute(context, "update t set done = true")
    condition = '"from t" to be true'
    assert whats(heard) == [condition, "warehouse.duckdb, which a command is using", None, condition, None]


def test_a_load_says_which_file_is_not_yet_still(project, context):
    os.utime(project.write("inbox/a.csv", "x\n1\n"), (2**32,) * 2)
    task = task_of(project, context, "{load: {stage: inbox, pattern: a.csv, table: t, settle: 1s}}")
    with running(run_load, task) as heard:
        pass
    assert whats(heard) == ["a.csv in inbox to be still for 1s", None]
    assert heard[0].kind == "waiting" and heard[0].until > context.run.at


def test_a_load_behind_another_is_blocked(project, context):
    project.write("inbox/a.csv", "x\n1\n")
    task = task_of(project, context, "{load: {stage: inbox, pattern: a.csv, table: t}}")
    first = table_to_itself(task, task.task.load)
    first.__enter__()
    with running(run_load, task) as heard:
        eventually(lambda: heard)
        first.__exit__(None, None, None)
    assert heard == [("blocked", "another load into t", None), None]
