"""The owner's sign-in, and what answers without one."""

import os
import pty
import re
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from itsdangerous import TimestampSigner
from prometheus_client.parser import text_string_to_metric_families
from support.project import ProjectFolder
from support.serve import Served

NOBODY = 65534


def key_of(project):
    return project.root / ".milkrun/default/access.key"


def restarted(served, serve, **variables):
    """A client of the next `serve`, with the cookies that `served` has."""
    served.process.terminate()
    served.process.wait()
    client = serve(**variables).stranger()
    client.cookies = served.cookies
    return client


def test_another_site_can_neither_read_nor_press(project, claims, serve):
    served = serve()
    cookie = {"Cookie": "; ".join(f"{name}={value}" for name, value in served.cookies.items())}
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "127.0.0.1.other.example"},
    ):
        assert served.get("/", headers=headers | cookie).status_code == 403
        assert served.press("suspend", headers=headers | cookie).status_code == 403
        assert served.post("/sign-out", headers=headers | cookie).status_code == 403
    assert "is suspended" not in served.get("/pipelines/p?action=suspend").text
    assert "is suspended" in served.press("suspend", headers={"Origin": served.url}).text
    assert "default-src 'none'" in served.get("/").headers["Content-Security-Policy"]


def test_without_a_sign_in_only_health_and_local_metrics_answer(project, claims, serve):
    claims()
    run_id = project.run().json["run_id"]
    served = serve()
    stranger = served.stranger()
    for path in ("/", "/pipelines/p", f"/pipelines/p/runs/{run_id}/file", "/healthzz", "/metrics/", "/sign-in"):
        answer = stranger.get(path)
        assert answer.status_code == 401 and "milkrun sign-in" in answer.text, path
    assert stranger.press("suspend").status_code == 401
    assert "is suspended" not in served.get("/pipelines/p").text
    assert stranger.get("/healthz").text == "ok\n" and stranger.get("/metrics").ok
    for headers in ({"X-Forwarded-For": "192.0.2.1"}, {"X-Forwarded-Proto": "https"}, {"Host": "192.0.2.1"}):
        assert stranger.get("/metrics", headers=headers).status_code == 401
    for cut_link in ("/files", "/files/", "/files/abc", "/files/abc/"):
        assert stranger.get(cut_link).status_code == 404


def test_prometheus_reads_the_metrics(project, claims, serve):
    project.pipeline("schedule: 0 6 * * *\ntasks: {one: {sql: select 1}}", "daily")
    project.pipeline("tasks: 1", 'odd "name\\')
    project.run(code=1)
    families = list(text_string_to_metric_families(serve().stranger().get("/metrics").text))
    assert len({family.name for family in families}) == len(families)
    assert all(family.documentation and family.type != "unknown" for family in families)
    values = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert len(values) == sum(len(family.samples) for family in families)
    assert values["milkrun_scheduler_healthy",] == 1
    assert values["milkrun_last_run_succeeded", "p"] == 0
    assert values["milkrun_pipeline_broken", 'odd "name\\'] == 1


@pytest.mark.slow
def test_on_a_terminal_serve_prints_an_address_that_signs_in(project):
    screen, terminal = pty.openpty()
    process = project.start("serve", "--port", 0, stdout=terminal)
    os.close(terminal)
    with os.fdopen(screen) as lines:
        url, address = (lines.readline().split()[-1] for _ in range(2))
        home = Served(url, None, process, None).get(address)
    assert home.ok and home.url == f"{url}/"


def test_a_log_file_gets_the_command_and_no_address(project, serve):
    project.settings("environments: {prod: {}}")
    served = serve(MILKRUN_ENV="prod")
    served.process.terminate()
    served.process.wait()
    assert "`milkrun sign-in --env prod`" in served.log.read_text() and "ticket" not in served.log.read_text()
    assert 'has not run here in the environment "default"' in project.cli("sign-in", code=1).err
    assert project.cli("sign-in", "--env", "prod", "--json").json["url"].startswith(f"{served.url}/sign-in?")
    assert "write it like https://" in project.cli("sign-in", "--url", "example.com", code=2).err


def test_an_address_works_once_even_across_a_restart(project, serve):
    served = serve().stranger()
    path = served.new_address().removeprefix(served.url)
    assert served.get(path[:-9]).status_code == 401
    assert served.get(path).ok
    assert served.get(path).url == f"{served.url}/"
    assert "works once" in served.stranger().get(path).text
    assert restarted(served, serve).stranger().get(path).status_code == 401


@pytest.mark.parametrize(("minutes", "status"), [(10, 200), (16, 401)])
def test_an_address_expires(project, serve, monkeypatch, minutes, status):
    served = serve().stranger()
    monkeypatch.setattr(TimestampSigner, "get_timestamp", lambda _: int(time.time()) - minutes * 60)
    assert served.get(served.new_address()).status_code == status


def test_the_owner_can_sign_in_while_the_settings_are_broken(project, serve):
    served = serve().stranger()
    project.settings("timezone: [")
    assert served.get(project.cli("sign-in").out.strip()).ok


def test_a_sign_in_survives_a_restart_and_so_does_a_sign_out(project, serve):
    served = restarted(serve(), serve)
    assert served.get("/").ok
    copy = served.stranger()
    copy.cookies = served.cookies.copy()
    assert served.post("/sign-out").status_code == 401 and not served.cookies
    assert restarted(copy, serve).get("/").status_code == 401


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda key: key.chmod(0o640), "was open to other accounts"),
        (lambda key: key.write_bytes(b""), "was damaged"),
        (lambda key: os.chown(key, NOBODY, NOBODY), "belonged to another account"),
    ],
)
def test_a_key_that_others_may_know_is_replaced(project, serve, spoil, said):
    served, key = serve(), key_of(project)
    before = key.read_bytes()
    try:
        spoil(key)
    except PermissionError:
        pytest.skip("only root can give a file away")
    served = restarted(served, serve)
    assert served.get("/").status_code == 401
    assert key.read_bytes() != before and key.stat().st_mode & 0o777 == 0o600
    served.process.terminate()
    served.process.wait()
    assert said in served.log.read_text()


@pytest.mark.slow
def test_where_no_key_can_be_written_a_token_still_signs_in(project):
    (key_of(project) / "in the way").mkdir(parents=True)
    process = project.start("serve", "--port", 0, env=os.environ | {"MILKRUN_TOKEN": "correct-horse"})
    served = Served(process.stdout.readline().split()[-1], None, process, None)
    assert "only tokens can sign in" in process.stdout.readline()
    assert served.post("/", {"token": "correct-horse"}).ok


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("curl"), reason="needs root, to be another account, and curl")
def test_another_account_can_read_the_project_but_not_the_key_and_gets_the_sign_in():
    def as_nobody(*words):
        return subprocess.run(
            words, user=NOBODY, group=NOBODY, extra_groups=[], env={"PATH": os.defpath}, capture_output=True, text=True
        )

    # pytest's own folder is private, which would hide the key whatever its mode.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        project = ProjectFolder(Path(folder) / "project")
        for path in (project.root.parent, project.root):
            path.chmod(0o755)
        try:
            url = project.start("serve", "--port", 0, umask=0o022).stdout.readline().split()[-1]
            assert as_nobody("cat", key_of(project).with_name("last-url")).stdout == url
            assert "Permission denied" in as_nobody("cat", key_of(project)).stderr
            assert re.match(r"(?s)HTTP/1.1 401.*<h1>Sign in", as_nobody("curl", "-si", url).stdout)
        finally:
            project.end_processes()


def test_a_token_guards_everything_but_health_and_is_never_shown(project, claims, serve):
    served = serve(MILKRUN_TOKEN="correct-horse").stranger()
    assert served.get("/healthz").text == "ok\n"
    for headers in (
        {},
        {"Authorization": "Bearer wrong"},
        {"Authorization": "Bearer é"},
        {"Authorization": "Bearer key"},
    ):
        assert [served.get(path, headers=headers).status_code for path in ("/", "/metrics")] == [401, 401]
        assert served.press("run", headers=headers).status_code == 401
    assert served.get("/metrics", headers={"Authorization": "Bearer correct-horse"}).ok
    assert served.post("/", {"token": "wrong"}).status_code == 401
    assert served.post("/", {"token": "correct-horse"}, headers={"Host": "other.example"}).status_code == 403
    assert served.post("/", {"token": "x" * 20_000}).status_code == 413
    assert served.post("/", {"token": "correct-horse"}).ok
    assert served.get("/pipelines/p").ok
    assert "correct-horse" not in served.log.read_text() + str(served.cookies)

    served = restarted(served, serve, MILKRUN_TOKEN="correct-horse")
    assert served.get("/").ok
    assert restarted(served, serve, MILKRUN_TOKEN="another-horse").get("/").status_code == 401


def test_signing_in_leads_back_to_the_page_with_its_query_and_never_to_another_site(project, claims, serve):
    served = serve(MILKRUN_TOKEN="correct-horse").stranger()
    # The second is posted by somebody who has signed in meanwhile, in another tab.
    for asked, back in ("/pipelines/p?q=a%2Bb%40c&n=2",) * 2, ("//other.example/?q=1", "/other.example/?q=1"):
        assert served.post(asked, {"token": "correct-horse"}, allow_redirects=False).headers["Location"] == back


def test_an_open_address_needs_a_token(project, monkeypatch):
    monkeypatch.delenv("MILKRUN_TOKEN", raising=False)
    assert "MILKRUN_TOKEN" in project.cli("serve", "--host", "0.0.0.0", "--port", 0, code=2).err


def test_a_port_that_is_taken_is_explained(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "choose another --port" in project.cli("serve", "--port", taken.getsockname()[1], code=1).err
