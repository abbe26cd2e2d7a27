import json
import subprocess
import sys

import pytest
from support.mail import PASSWORD

import milkrun


def findings(project, code):
    found = project.cli("doctor", "--json", code=code).json["findings"]
    return {f"{each['kind']} {each['name']}": f"{each['status']}: {each['detail']}" for each in found}


def test_a_new_project_is_sound_and_nothing_is_created(project):
    project.settings("on_failure: {to: you@example.com}")
    assert [(each.kind, each.status) for each in milkrun.Project(project.root).doctor()] == [
        (kind, "ok") for kind in ("state", "warehouse", "stage", "channel")
    ]
    assert [path.name for path in project.root.iterdir()] == ["milkrun.yml"]


def test_it_logs_in_but_sends_and_changes_nothing(project, smtp, sftp_keys):
    project.settings(smtp.settings(), f"stages: {{partner: {json.dumps(sftp_keys)}}}")
    project.pipeline("tasks: {t: {sql: create table t as select 1}}")
    project.run()
    before = {name: (project.root / name).read_bytes() for name in project.files(".")}
    shown = project.cli("doctor").text
    assert "1 table" in shown and "listed sftp://" in shown and PASSWORD not in shown
    assert smtp.logins == 1 and not smtp.received
    assert {name: (project.root / name).read_bytes() for name in project.files(".")} == before


def test_every_fault_is_named_with_its_fix_and_no_secret(project, smtp, sftp_keys, monkeypatch):
    monkeypatch.setenv("SECRET", "a-wrong-password")
    stages = {
        "inbox": {"url": "arrivals"},
        "unset": {"url": "${NO_BASE}/${NO_FOLDER}"},
        "partner": {**sftp_keys, "password": "${SECRET}"},
    }
    project.settings(smtp.settings(password="${SECRET}"), f"stages: {json.dumps(stages)}")
    project.pipeline('tasks: {t: {wait: {stage: inbox, pattern: "*.csv"}}}')
    project.write("warehouse.duckdb", "not a database" * 2000)
    project.write(".milkrun/default/state.sqlite", "not a database" * 100)
    found = findings(project, code=1)
    assert found.pop("stage reports").startswith("ok") and found.pop("owner on_failure").startswith("warned")
    expected = {
        "state default": "cannot use the state",
        "warehouse default": "cannot open the warehouse",
        "stage inbox": "there is no folder arrivals",
        "stage unset": "NO_BASE, NO_FOLDER are not set",
        "stage partner": "was refused",
        "channel email": "refused the login",
    }
    assert set(found) == set(expected) and "a-wrong-password" not in str(found)
    for name, words in expected.items():
        assert found[name].startswith("failed") and words in found[name], found[name]


def test_a_missing_extra_is_named(project, sftp_keys, monkeypatch):
    monkeypatch.delitem(sys.modules, "milkrun.stages.sftp", raising=False)
    monkeypatch.setitem(sys.modules, "paramiko", None)
    project.settings(json.dumps({"stages": {"partner": sftp_keys}}))
    assert 'pip install "milkrun[sftp]"' in findings(project, code=1)["stage partner"]


@pytest.mark.parametrize(("bucket", "code", "words"), [("bucket", 0, "listed s3://"), ("absent", 1, "no such bucket")])
def test_a_bucket_is_listed(project, s3_keys, bucket, code, words):
    project.settings(json.dumps({"stages": {"reports": {**s3_keys, "url": f"s3://{bucket}/reports"}}}))
    assert words in findings(project, code)["stage reports"]


def test_it_does_not_wait_for_a_warehouse_that_another_process_holds(project):
    hold = "import duckdb; held = duckdb.connect('warehouse.duckdb'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], cwd=project.root, **pipes) as holder:
        holder.stdout.readline()
        assert f"(process {holder.pid}) is using" in findings(project, code=0)["warehouse default"]
        holder.communicate(b"\n")
