"""What holds of every database that milkrun only reads."""

import threading
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from support.project import eventually

from milkrun.config.templates.render import render_sql
from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.stop import Stop

DIGITS = f"create table digits (n integer); insert into digits values {', '.join(f'({n})' for n in range(100))}"
ENDLESS = (
    "select sum(a.n + b.n + c.n + d.n + e.n + f.n) from digits a, digits b, digits c, digits d, digits e, digits f"
)
SERVERS = {
    "mysql": (
        "select id from information_schema.processlist where db = database() and id <> connection_id() "
        "and info like '{}'",
        "kill connection {}",
    ),
    "postgres": (
        "select pid from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid() "
        "and backend_type = 'client backend' and state = 'active' and query ilike '{}'",
        "select pg_terminate_backend({})",
    ),
}


@pytest.mark.parametrize(
    ("declared", "values", "lowest"),
    [
        ("bigint", ["9007199254740992", "9007199254740993", "9007199254740994"], 9007199254740993),
        ("decimal(9,2)", ["-0.2", "-0.1", "10"], Decimal("-0.10")),
        ("float(10)", ["0.6", "0.7", "0.8"], 0.7),
        ("date", ["'2024-01-01'", "'2024-01-02'", "'2024-01-03'"], date(2024, 1, 2)),
        ("varchar(9)", ["'A'", "'Z''s'", "'a'"], "Z's"),
        (
            "{timestamp}",
            ["'2024-01-01 00:00:00'", "'2024-01-02 00:00:00.000001'", "'2024-01-03 00:00:00'"],
            datetime(2024, 1, 2, 0, 0, 0, 1),
        ),
    ],
)
def test_rows_since_keeps_the_last_value_what_follows_it_and_null(read_only_database, declared, values, lowest):
    declared = declared.format(timestamp="datetime(6)" if read_only_database.keys["type"] == "mysql" else "timestamp")
    rows = ", ".join(f"({at}, {value})" for at, value in enumerate([*values, "null"]))
    read_only_database.run(f"create table t (id integer, seen {declared}); insert into t values {rows}")
    with read_only_database.connect("Europe/Berlin") as database:
        query = "with own as (select * from t) select * from own order by id"
        recent = database.rows_since(query, database.columns_of(query)[1], lowest)
        assert sorted(row[0] for row in database.fetch(recent).rows) == [1, 2, 3]


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Tokyo", "Pacific/Kiritimati"])
def test_rows_since_a_moment_in_mysql_with_its_zero_dates(mysql_source, zone):
    mysql_source.run(
        "create table t (id int, seen timestamp null); set time_zone = '+00:00'; insert into t values "
        "(0, '2024-07-01 11:59:59'), (1, '2024-07-01 12:00'), (2, '0000-00-00'), (3, null)"
    )
    with mysql_source.connect(zone) as database:
        column = database.columns_of("select * from t")[1]
        recent = database.rows_since("select * from t", column, datetime(2024, 7, 1, 12, tzinfo=UTC))
        assert sorted(row[0] for row in database.fetch(recent).rows) == [1, 2, 3]


def test_values_stay_values(read_only_database):
    text = "a'b\"c\\' -- %s :x ? \n/* é🥛"
    with read_only_database.connect() as database:
        template = "select {{ t }}, '<{{ t }}>', 1-{{ n }} where {{ d }} > '2024-01-01' and 'a' not in {{ empty }}"
        values = {"t": text, "n": -2, "d": date(2024, 1, 2), "empty": []}
        query = render_sql(template.replace(" where", " from (select 1) one where"), values, database.dialect.id)
        assert database.fetch(query).rows == [(text, f"<{text}>", 3)]


def test_all_queries_of_a_task_see_the_same_rows(read_only_database):
    read_only_database.run(DIGITS)
    with read_only_database.connect() as database, database.reading():
        assert database.value("select count(*) from digits") == 100
        read_only_database.run("delete from digits")
        assert database.value("select count(*) from digits") == 100


def test_rows_come_in_batches_of_one_schema(read_only_database):
    read_only_database.run(DIGITS)
    with read_only_database.connect() as database, database.reading():
        batches = list(
            database.stream("select a.n * 1000 + b.n * 10 + c.n from digits a, digits b, digits c where c.n < 10", 1000)
        )
    assert max(map(len, batches)) < 50_000
    assert len({batch.schema for batch in batches}) == 1
    assert sorted(n for batch in batches for n in batch[0].to_pylist()) == list(range(100_000))


def test_the_session_itself_refuses_to_write(read_only_database, monkeypatch):
    read_only_database.run(DIGITS)
    with read_only_database.connect() as database:
        with pytest.raises(MilkrunError, match="never changes"):
            database.fetch("delete from digits returning n")
        monkeypatch.setattr("milkrun.warehouses.read_only.require_no_write", lambda *_: None)
        with pytest.raises(MilkrunError, match=r"only reads a mysql|read-?only"):
            database.fetch("delete from digits returning n")
    assert len(read_only_database.streamed("select * from digits")) == 100


def test_a_function_cannot_write_either(mysql_source):
    mysql_source.run(f"{DIGITS}; create function wipe() returns int begin delete from digits; return 1; end")
    with pytest.raises(MilkrunError, match="only reads"):
        mysql_source.streamed("select wipe()")
    assert mysql_source.run("select count(*) from digits") == [(100,)]


def test_a_timeout_ends_a_report(project, read_only_database):
    read_only_database.run(DIGITS)
    project.settings(f"warehouses: {{default: {read_only_database.yaml}}}")
    project.pipeline(f"tasks: {{slow: {{timeout: 1s, report: {{query: '{ENDLESS}'}}}}}}")
    assert "timed out after 1s" in project.run(code=1).json["tasks"]["slow"]["error"]


@pytest.mark.parametrize("server", SERVERS)
def test_a_stop_ends_the_query_on_the_server(request, server):
    source, stop = request.getfixturevalue(f"{server}_source"), Stop()
    source.run(DIGITS)
    running = SERVERS[server][0].format("%sum(a.n%" if server == "mysql" else "fetch%")
    threading.Thread(target=lambda: (eventually(lambda: source.run(running)), stop.request("cancelled"))).start()
    with pytest.raises(Stopped), source.connect(stop=stop) as database, database.reading():
        list(database.stream(ENDLESS))
    eventually(lambda: not source.run(running))


@pytest.mark.parametrize("server", SERVERS)
def test_a_connection_that_dies_midway_never_passes_for_the_end(request, project, server):
    source, (find, kill) = request.getfixturevalue(f"{server}_source"), SERVERS[server]
    source.run(DIGITS)
    # Many rows are sent before the pause.
    pause = "sleep(600)" if server == "mysql" else "length(pg_sleep(600)::text)"
    query = (
        f"select a.n from digits a, digits b, digits c where c.n < 30 union all select {pause} from digits where n = 0"
    )
    asleep = find.format("%") + (" and state = 'User sleep'" if server == "mysql" else " and wait_event = 'PgSleep'")
    threading.Thread(target=lambda: source.run(kill.format(eventually(lambda: source.run(asleep))[0][0]))).start()
    project.settings(f"warehouses: {{default: {source.yaml}}}")
    project.pipeline(f"tasks: {{all: {{report: {{query: '{query}', send: {{to: a@example.com}}}}}}}}")
    assert "connection" in project.run(code=1).json["tasks"]["all"]["error"]
    assert not project.files()
    assert not project.outbox()


def test_a_timeout_ends_a_report_whose_rows_are_flowing(project, mysql_source):
    project.settings(f"warehouses: {{default: {mysql_source.yaml}}}")
    project.pipeline("tasks: {long: {timeout: 1s, report: {query: select md5(seq) from seq_1_to_9999999999}}}")
    assert "timed out after 1s" in project.run(code=1).json["tasks"]["long"]["error"]
    assert not project.files()


def test_an_error_after_many_rows_fails_the_report(project, mysql_source):
    project.settings(f"warehouses: {{default: {mysql_source.yaml}}}")
    query = "select if(seq < 500000, 1, (select 1 union select seq from seq_2_to_2)) from seq_1_to_500000"
    project.pipeline(f"tasks: {{all: {{report: {{query: '{query}'}}}}}}")
    assert "more than 1 row" in project.run(code=1).json["tasks"]["all"]["error"]
    assert not project.files()


def test_a_report_that_fails_before_its_last_row_tells_its_own_error(project, mysql_source):
    project.settings(f"warehouses: {{default: {mysql_source.yaml}}}")
    project.pipeline("""
        tasks:
          all:
            report:
              query: select 1 as k
              burst: {by: k, recipients: select cast(seq as signed) as k from seq_1_to_9999999999}
    """)
    assert "more than 1,000,000 rows" in project.run(code=1).json["tasks"]["all"]["error"]
