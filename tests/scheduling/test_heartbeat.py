import threading
from types import SimpleNamespace

import pytest
from support.http import DROP, HttpServer
from support.project import eventually

from milkrun import Project
from milkrun.runner.scheduler.catalog import ProjectFiles
from milkrun.runner.scheduler.heartbeat import Heartbeat


def heartbeat_of(project, url, is_healthy=lambda: True):
    """And the list of what it has logged."""
    project.settings(f"serve: {{heartbeat: '{url}'}}")
    said, catalog = [], ProjectFiles(Project(project.root).environment)
    return Heartbeat(SimpleNamespace(catalog=catalog, is_healthy=is_healthy), said.append), said


def test_it_beats_once_a_minute_and_only_while_the_scheduler_is_healthy(project):
    with HttpServer() as monitor:
        heartbeat, said = heartbeat_of(project, monitor.url, lambda: not 100 <= second < 300)
        beats = []
        for second in range(0, 400, 10):
            heartbeat.step(second)
            beats += [second] * (len(monitor.requests) - len(beats))
    assert beats == [0, 60, 300, 360] and said == []


def test_serve_logs_an_outage_of_the_monitor_once_and_never_its_url(project, serve):
    with HttpServer() as monitor:
        monitor.planned = [DROP, (500, {}), (302, {}, {"Location": "/login"})]
        served = serve(CHECK="hunter22")
        project.settings(f"serve: {{heartbeat: '{monitor.url}/ping/${{CHECK}}', heartbeat_interval: 1s}}")
        eventually(lambda: "the heartbeat works again" in served.log.read_text())
    log = served.log.read_text()
    assert len(monitor.requests) >= 4 and {request.path for request in monitor.requests} == {"/ping/hunter22"}
    assert log.count("the heartbeat failed") == 1 and "hunter22" not in log and monitor.host not in log


def test_a_monitor_that_hangs_holds_up_neither_the_work_nor_its_end(project, monkeypatch):
    monkeypatch.setattr("milkrun.runner.scheduler.heartbeat._TIMEOUT_SECONDS", 120)
    released = threading.Event()
    with HttpServer(lambda _: released.wait() and DROP) as monitor:
        heartbeat, said = heartbeat_of(project, monitor.url)
        with heartbeat:
            eventually(lambda: monitor.requests)
        assert said == []
        released.set()


@pytest.mark.parametrize(
    ("value", "reason"),
    [(None, "PING is not set"), ("hunter22", "is not a URL"), ("http://[hunter22", "is not a URL")],
)
def test_a_variable_that_holds_no_url_is_explained(project, monkeypatch, value, reason):
    monkeypatch.setenv("PING", value) if value else monkeypatch.delenv("PING", raising=False)
    heartbeat, said = heartbeat_of(project, "${PING}")
    heartbeat.step(0)
    heartbeat.step(60)
    [line] = said
    assert reason in line and "hunter22" not in line
