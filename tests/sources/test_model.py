"""Random changes, reruns and kills, against what plain Python says the table must hold."""

import json
import sqlite3
import threading
from contextlib import closing
from datetime import date, datetime, timedelta
from itertools import count, groupby
from random import Random

import duckdb
import pytest
from faults.forks import Forks
from hypothesis import given, settings
from hypothesis import strategies as st
from support.postgres_server import fresh_warehouse
from support.project import ProjectFolder

FIRST = date(2024, 3, 1)
names = st.sampled_from(["a", "b", "", None])
snapshots = st.dictionaries(st.integers(1, 4), names)
days = st.integers(0, 4).map(lambda number: FIRST + timedelta(number))
# How far into its load a run is killed, if it is.
kills = st.none() | st.floats(0, 1)


@pytest.fixture(scope="module")
def forks(tmp_path_factory):
    server = Forks(tmp_path_factory.mktemp("forks"))
    yield server
    server.close()


class Team:
    """A project whose load reads from SQLite. Its table must always hold one of the `possible` results."""

    def __init__(self, folder, forks, warehouse, load):
        self.project, self._forks, self._warehouse = ProjectFolder(folder), forks, warehouse
        self.source = sqlite3.connect(folder / "ops.db", isolation_level=None)
        self.source.execute("create table items (id integer, name text, day text, changed integer)")
        ops = {"type": "sqlalchemy", "url": f"sqlite:///{folder}/ops.db"}
        self.project.settings(json.dumps({"warehouses": {"default": warehouse, "ops": ops}}))
        columns = {"id": "integer", "name": "text"} | load.pop("columns", {})
        load = {"from": "ops", "table": "t", "columns": columns} | load
        self.project.pipeline(json.dumps({"schedule": "0 0 * * *", "tasks": {"l": {"load": load}}}))
        self._calls = None
        self._options = ["--reload"] if load["mode"] == "history" else []

    def run(self, day, kill_share=None):
        """Whether it got to its end. The first run shows how many calls the load itself takes."""
        words = "run", "p", "--date", day, *self._options
        if kill_share is None or self._calls is None:
            ending = self._forks.run(self.project, *words, kill_at_call=None if self._calls else 10**9).expect(0)
            self._calls = self._calls or ending.milestones
            return True
        first, last = self._calls[1], self._calls[-1]
        ending = self._forks.run(self.project, *words, kill_at_call=round(first + kill_share * (last - first)))
        return not ending.killed and bool(ending.expect(0))

    def rows(self, selected):
        query = f"select {selected} from t"
        if self._warehouse["type"] == "duckdb":
            with duckdb.connect(str(self.project.root / "t.duckdb")) as connection:
                return sorted(connection.execute(query).fetchall(), key=repr)
        import psycopg

        with psycopg.connect(self._warehouse["url"]) as connection:
            return sorted(connection.execute(query).fetchall(), key=repr)


@pytest.fixture(params=["duckdb", "postgres"])
def new_team(request, tmp_path, forks):
    numbers, opened = count(), []

    def make(**load):
        warehouse = {"type": "duckdb", "path": "t.duckdb"}
        if request.param == "postgres":
            opened.append(fresh_warehouse(request))
            warehouse = opened[-1].__enter__()
        return Team(tmp_path / str(next(numbers)), forks, warehouse, load)

    yield make
    for each in opened:
        each.__exit__(None, None, None)


def settle(team, selected, model, changed, expected, is_done):
    """After a kill the table holds all of a load or nothing of it. Returns the model that it now agrees with."""
    found = team.rows(selected)
    if not is_done and found != sorted(expected(changed), key=repr):
        changed = model
    assert found == sorted(expected(changed), key=repr)
    return changed


def versions(loaded):
    """From a snapshot for each day."""
    ends = dict(zip(sorted(loaded), [*sorted(loaded)[1:], None], strict=True))
    for key in {key for snapshot in loaded.values() for key in snapshot}:
        for value, stretch in groupby(sorted(loaded), lambda day: loaded[day].get(key, ...)):  # noqa: B023
            held = list(stretch)
            if value is not ...:
                yield key, value, held[0], ends[held[-1]]


@settings(max_examples=8)
@given(st.lists(st.tuples(days, snapshots, kills), min_size=5, max_size=9))
def test_a_history_is_that_of_the_last_snapshot_of_each_day_in_any_order(new_team, steps):
    query = "select id, name from items where day = {{ run.date }}"
    team = new_team(query=query, mode="history", key="id", delete_missing=True, delete_limit="100%", allow_empty=True)
    as_days = ", ".join(f"cast({end} at time zone 'UTC' as date)" for end in ("_valid_from", "_valid_to"))
    loaded = {}
    for day, snapshot, kill in [(FIRST + timedelta(2), {1: "a"}, None), *steps]:
        team.source.execute("delete from items")
        team.source.executemany("insert into items values (?, ?, ?, 0)", [(*it, str(day)) for it in snapshot.items()])
        is_done = team.run(day, kill)
        # Were it left open whether a day that changes nothing was loaded, later steps could not be foretold.
        if not is_done and set(versions(loaded)) == set(versions(loaded | {day: snapshot})):
            is_done = team.run(day)
        loaded = settle(team, f"id, name, {as_days}", loaded, loaded | {day: snapshot}, versions, is_done)


@settings(max_examples=5)
@given(
    st.lists(st.tuples(days, st.lists(st.tuples(st.integers(1, 2), names), max_size=3), kills), min_size=4, max_size=7)
)
def test_each_period_has_the_rows_of_its_last_run(new_team, steps):
    query = "select id, name, day from items where day >= {{ period.start }} and day < {{ period.end }}"
    team = new_team(query=query, mode="period", period_column="day", allow_empty=True, columns={"day": "date"})

    def expected(loaded):
        return [(*each, day) for day, rows in loaded.items() for each in rows]

    loaded = {}
    for day, rows, kill in [(FIRST, [(1, "a")], None), *steps]:
        team.source.execute("delete from items where day = ?", [str(day)])
        team.source.executemany("insert into items values (?, ?, ?, 0)", [(*each, str(day)) for each in rows])
        is_done = team.run(day + timedelta(1), kill)
        loaded = settle(team, "id, name, day", loaded, loaded | {day: rows}, expected, is_done)


# A key, its new name, and how long before the present its cursor is; None for no cursor.
changes = st.tuples(st.integers(1, 6), names, st.none() | st.integers(0, 5))


@settings(max_examples=5)
@given(st.lists(st.tuples(days, st.lists(changes, max_size=4), st.integers(0, 9), kills), min_size=4, max_size=7))
def test_an_incremental_merge_holds_what_its_source_does(new_team, steps):
    team = new_team(query="select id, name, changed from items", mode="merge", key="id", cursor="changed", lookback=5)
    source, loaded, now = {}, {}, 100
    for day, changed, passed, kill in [(FIRST, [(1, "a", 0)], 0, None), *steps, (FIRST, [], 0, None)]:
        now += passed
        source = source | {key: (key, name, None if late is None else now - late) for key, name, late in changed}
        team.source.execute("delete from items")
        team.source.executemany("insert into items values (?, ?, NULL, ?)", source.values())
        loaded = settle(team, "id, name, changed", loaded, source, dict.values, team.run(day, kill))


@pytest.mark.parametrize("source", ["mysql", "postgres"])
@pytest.mark.parametrize("keys", [{"mode": "merge", "key": "id"}, {"mode": "append"}], ids=["merge", "append"])
def test_a_copy_taken_while_others_write_converges(project, request, source, keys):
    if source == "mysql":
        database = request.getfixturevalue("mariadb_database")
        ops, connect, time_type = database.keys, database.connect, "datetime(6)"
    else:
        import psycopg

        ops, time_type = {"type": "postgres", "url": request.getfixturevalue("postgres_url")}, "timestamp"

        def connect():
            return psycopg.connect(ops["url"], autocommit=True)

    with closing(connect()) as connection:
        connection.cursor().execute(f"create table items (id bigint primary key, n bigint, changed {time_type})")
    project.settings(json.dumps({"warehouses": {"default": {"type": "duckdb"}, "ops": ops}}))
    load = {"from": "ops", "query": "select * from items", "table": "t", "cursor": "changed", "lookback": "1000s"}
    project.pipeline(json.dumps({"tasks": {"l": {"load": load | keys}}}))
    done, ticks = threading.Event(), count()

    def write(writer):
        """Its clock ticks once for each row, and a commit comes up to 500 ticks after the time in its rows."""
        chance, own = Random(writer), []
        with closing(connect()) as connection:
            cursor = connection.cursor()
            while not done.wait(0.002):
                cursor.execute("begin")
                for _ in range(chance.randint(1, 5)):
                    tick = next(ticks)
                    changed = datetime(2024, 1, 1) + timedelta(seconds=tick - chance.randint(0, 500))
                    if "key" in keys and own and chance.random() < 0.5:
                        values = tick, changed, chance.choice(own)
                        cursor.execute("update items set n = %s, changed = %s where id = %s", values)
                    else:
                        own.append(tick)
                        cursor.execute("insert into items values (%s, %s, %s)", (tick, tick, changed))
                cursor.execute("commit")
                try:
                    together.wait()
                except threading.BrokenBarrierError:
                    return

    # No writer may fall further behind than the lookback allows.
    together = threading.Barrier(2)
    writers = [threading.Thread(target=write, args=[number]) for number in range(2)]
    for writer in writers:
        writer.start()
    try:
        copied = []
        while len(copied) < 6 or next(ticks) < 3000:
            copied.append(project.run().json["tasks"]["l"]["details"]["rows"])
    finally:
        done.set()
        together.abort()
        for writer in writers:
            writer.join()
    project.run()
    with closing(connect()) as connection:
        cursor = connection.cursor()
        cursor.execute("select id, n from items order by id")
        assert project.sql("select id, n from t order by id") == list(cursor.fetchall())
    assert sum(map(bool, copied)) > 3
