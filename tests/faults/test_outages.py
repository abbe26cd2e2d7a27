"""A warehouse, stage or mail server that goes away in the middle of a run, and databases that others hold."""

import random
import sqlite3
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import duckdb
import pytest
from faults.daily_round import DailyRound
from faults.forks import SEED, TRIES
from faults.relay import relay_to
from support.project import eventually


@contextmanager
def mail_server(request, project, smtp):
    with relay_to(smtp.port) as relay:
        daily = DailyRound(project, smtp)
        daily.configure(channel=smtp.settings(port=relay.port))
        yield daily, relay


@contextmanager
def postgres_warehouse(request, project, smtp):
    url = request.getfixturevalue("postgres_url")
    with relay_to(port := urlsplit(url).port) as relay:
        daily = DailyRound(project, smtp, postgres_url=url)
        daily.configure(warehouses={"default": {"type": "postgres", "url": url.replace(f":{port}", f":{relay.port}")}})
        yield daily, relay


@contextmanager
def postgres_state(request, project, smtp):
    url = request.getfixturevalue("postgres_url")
    with relay_to(port := urlsplit(url).port) as relay:
        daily = DailyRound(project, smtp, state_url=url)
        daily.configure(state=url.replace(f":{port}", f":{relay.port}"))
        yield daily, relay


@contextmanager
def sftp_stages(request, project, smtp):
    server, keys = request.getfixturevalue("sftp_server"), request.getfixturevalue("sftp_keys")
    folders = {name: server.folder / keys["url"].rpartition("/")[2] / name for name in ("inbox", "reports", "partner")}
    for folder in folders.values():
        folder.mkdir()
    with relay_to(server.port) as relay:
        daily, url = (
            DailyRound(project, smtp, folders=folders),
            keys["url"].replace(f":{server.port}", f":{relay.port}"),
        )
        daily.configure(stages={name: keys | {"url": f"{url}/{name}"} for name in folders})
        yield daily, relay


@pytest.mark.parametrize("site", [mail_server, postgres_warehouse, postgres_state, sftp_stages])
def test_a_server_that_goes_away_fails_the_run_plainly_and_nothing_is_lost(request, project, forks, smtp, site):
    chance, failures = random.Random(SEED), 0
    with site(request, project, smtp) as (daily, relay):
        for _ in range(2):  # The second day is like those that follow.
            daily.next_day()
            relay.cut_after(None)
            assert not daily.inspect_finished(forks.run(project, *daily.command()))
        whole = relay.carried

        for number in range(TRIES):
            daily.next_day()
            relay.cut_after(int((number + chance.random()) / TRIES * whole))
            ending = forks.run(project, *daily.command())
            print(f"cut at {relay.budget} of {whole} bytes")
            relay.drain()
            relay.cut_after(None)
            failures += daily.recover(forks, ending, chance)

    assert failures >= TRIES / 2


def test_a_run_waits_for_a_duckdb_file_that_is_held_and_says_so(project, smtp, tmp_path):
    daily, log = DailyRound(project, smtp), tmp_path / "log"
    daily.next_day()
    (project.root / "warehouse").mkdir()
    with duckdb.connect(project.root / "warehouse/w.duckdb"), log.open("w") as file:
        process = project.start(*daily.command(), stdout=file)
        eventually(lambda: "waiting for w.duckdb, which python" in log.read_text(), 300)
        assert process.poll() is None and not smtp.received

    assert process.wait() == 0, log.read_text()
    assert daily.inspect().run == "succeeded"


def test_a_timeout_ends_the_wait_for_a_duckdb_file(project, forks):
    project.pipeline("tasks: {s: {sql: create table t as select 1 as n, timeout: 1s}}")
    with duckdb.connect(project.root / "warehouse.duckdb"):
        ending = forks.run(project, "run", "p", "--json").expect(1)

    assert ending.statuses == {"s": "failed"} and "timed out" in ending.err
    assert project.sql("select count(*) from duckdb_tables() where table_name = 't'") == [(0,)]


@pytest.mark.parametrize("moment", ["before the run", "as the first mail arrives"])
def test_a_state_that_stays_locked_stops_the_run_and_nobody_is_mailed_twice(project, smtp, forks, monkeypatch, moment):
    monkeypatch.setattr("milkrun.state.sqlite._BUSY_SECONDS", 0.2)
    daily = DailyRound(project, smtp)
    daily.next_day()
    project.cli("history")

    def lock():
        smtp.on_message = None
        other.execute("begin immediate")

    path = project.root / "state/state.sqlite"
    with closing(sqlite3.connect(path, timeout=120, isolation_level=None, check_same_thread=False)) as other:
        smtp.on_message = lock
        if moment == "before the run":
            lock()
        ending = project.cli(*daily.command(), code=1)

    assert "state.sqlite" in ending.text and "locked" in ending.text
    assert bool(smtp.received) == (moment != "before the run") and daily.inspect().run != "succeeded"
    daily.inspect_finished(forks.run(project, *daily.command()))
