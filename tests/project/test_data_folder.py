"""Projects that are read-only, and `data_folder`."""

import shutil
import subprocess
import sys

import pytest
from support.project import ProjectFolder
from support.read_only import make_read_only

from milkrun import MilkrunError, Project
from milkrun.core.observer import Observer
from milkrun.runner.scheduler.loop import Scheduler

ROUND = """
    schedule: daily
    tasks:
      load: {load: {stage: inbox, pattern: a.csv, table: t}}
      mail: {after: load, report: {query: select * from t, send: {to: reader@example.com}}}
"""
INBOX = "stages: {inbox: {url: inbox}}"


@pytest.fixture
def data(project, tmp_path):
    project.settings(INBOX)
    project.pipeline(ROUND)
    project.write("inbox/a.csv", "n\n1\n")
    return ProjectFolder(tmp_path / "data")


def read_only(project, *args, code=0):
    command = [*make_read_only(project.root), sys.executable, "-m", "milkrun", *args, "--project", project.root]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_a_read_only_project_keeps_what_must_last_in_the_data_folder(project, data):
    project.settings(INBOX, f"data_folder: {data.root}")
    for command in ("run", "run", "preview"):
        read_only(project, command, "p")
    assert len(data.outbox()) == len(data.files()) == len(data.files("preview/p/reports")) == 1
    assert data.sql("select n from t") == [(1,)]


def elsewhere(folder):
    return {
        "state": f"state: {folder}/state.sqlite",
        "warehouse": f"warehouses: {{default: {{type: duckdb, path: {folder}/w.duckdb}}}}",
        "reports": f"stages: {{inbox: {{url: inbox}}, reports: {{url: {folder}/reports}}}}",
        "outbox": f"channels: {{email: {{type: outbox, path: {folder}/outbox}}}}",
    }


def test_scratch_files_and_caches_need_no_data_folder(project, data):
    project.settings(*elsewhere(data.root).values())
    read_only(project, "run", "p")
    assert len(data.outbox()) == 1


@pytest.mark.parametrize("left", ["state", "warehouse", "reports", "outbox"])
def test_what_must_last_is_never_put_elsewhere_unasked(project, data, left):
    project.settings(*(elsewhere(data.root) | {left: INBOX if left == "reports" else ""}).values())
    assert 'the project folder is read-only; set "data_folder"' in read_only(project, "run", "p", code=1)
    assert data.outbox() == []


def test_a_data_folder_that_is_not_mounted_is_not_created(project, data):
    project.settings(INBOX, f"data_folder: {data.root}/volume")
    project.pipeline("tasks: {a: {sql: create table u as select 1}}", "q")
    project.cli("validate")
    assert "volume is not there; mount it" in project.run(code=1).err
    assert "volume is not there; mount it" in project.cli("sql", "select 1", code=1).err
    assert not (data.root / "volume").exists()


def test_nor_does_a_preview_create_it_though_it_opens_neither_the_state_nor_a_file(project, data, postgres_url):
    warehouse = f"warehouses: {{default: {{type: postgres, url: '{postgres_url}'}}}}"
    project.settings(warehouse, f"data_folder: {data.root}/volume")
    project.pipeline("tasks: {a: {report: {query: select 1 as n}}}")
    assert "volume is not there; mount it" in project.cli("preview", "p", code=1).err
    assert not (data.root / "volume").exists()


def test_the_state_and_the_warehouse_are_not_left_behind_in_either_direction(project, data):
    project.run()
    project.settings(INBOX, f"data_folder: {data.root}")
    assert f"state.sqlite is still in {project.root}" in project.run(code=1).err
    shutil.move(project.root / ".milkrun", data.root)
    assert f"warehouse.duckdb is still in {project.root}" in project.run(code=1).err
    for name in ("warehouse.duckdb", "reports"):
        shutil.move(project.root / name, data.root)
    project.run()
    assert data.outbox() == []

    project.settings(INBOX)
    assert f"state.sqlite is still in {data.root}" in project.run(code=1).err
    assert len(project.outbox()) == 1


def test_doctor_fails_the_state_of_a_data_folder_that_is_not_mounted(project, data):
    project.settings(INBOX, f"data_folder: {data.root / 'volume'}")
    (state,) = [each for each in project.cli("doctor", "--json", code=1).json["findings"] if each["kind"] == "state"]
    assert state["status"] == "failed" and "mount it" in state["detail"]
    assert not (data.root / "volume").exists()


def test_the_scheduler_starts_with_no_empty_state_either(project, data):
    project.run()
    for folder, error in [(data.root / "volume", "is not there; mount it"), (data.root, "state.sqlite is still in")]:
        project.settings(INBOX, f"data_folder: {folder}")
        with pytest.raises(MilkrunError, match=error):
            Scheduler(Project(project.root).environment, lambda _: Observer())
    assert not list(data.root.rglob("state.sqlite"))


def test_a_suspension_reaches_the_data_folder_while_the_settings_are_broken(project, data):
    project.settings(INBOX, f"data_folder: {data.root}")
    project.run()
    project.settings("stages: [")
    project.cli("suspend", "p")
    project.settings(INBOX, f"data_folder: {data.root}")
    assert "suspended" in project.cli("list").text


def test_a_data_folder_cannot_depend_on_the_shell(project):
    project.settings('data_folder: "${DATA}"')
    assert "milkrun.yml:1:" in project.cli("validate", code=2).text


def test_a_command_says_that_a_release_has_taken_the_project_folder(project, data):
    project.settings(f"data_folder: {data.root}")
    release = f"[mv, {project.root}, {data.root / 'old'}]"
    project.pipeline(f"tasks: {{release: {{command: {release}}}, next: {{after: release, command: [ls]}}}}")
    assert "is gone, as after a new release" in project.run(code=1).json["tasks"]["next"]["error"]
