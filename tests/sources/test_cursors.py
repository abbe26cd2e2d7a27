import json
from datetime import UTC, datetime, timedelta

import pytest
from sources.feeds import row
from sources.setups import load, loaded

MON, TUE, WED = "2024-03-04", "2024-03-05", "2024-03-06"


@pytest.fixture
def warehouse_keys():
    return {"type": "duckdb"}


def empty(feed):
    feed.project.pipeline("tasks: {s: {sql: delete from mart.items}}", "tidy")
    feed.project.cli("run", "tidy")


@pytest.mark.parametrize("source", ["same warehouse", "mysql", "sqlite", "python"])
def test_a_time_in_the_future_does_not_hide_the_rows_before_it(feed):
    feed.load(mode="merge", key="id", cursor="changed")
    rows = [row(1), row(2, changed="2207-01-01 00:00:00")]
    feed.run(MON, rows)
    feed.run(TUE, rows := [*rows, row(3, changed="2024-03-02 00:00:00")])
    assert feed.rows() == rows


@pytest.mark.parametrize("source", ["duckdb"])
def test_by_default_a_query_looks_back_15_minutes_or_1000_numbers(feed):
    for cursor, first, late, too_late in [
        ("changed", row(1), row(2, changed="2024-03-01 09:45:00"), row(3, changed="2024-03-01 09:44:59")),
        ("id", row(2000), row(1000), row(999)),
        ("day", row(1), row(2, day="2024-02-29"), row(3, day="2024-02-28")),
    ]:
        feed.load(mode="append", cursor=cursor)
        feed.run(MON, [first])
        feed.run(TUE, [first, late, too_late])
        assert feed.rows() == sorted([first, late])
        empty(feed)


@pytest.mark.parametrize("source", ["duckdb"])
def test_the_hour_that_a_clock_repeats_is_read_again(feed):
    feed.project.settings((feed.project.root / "milkrun.yml").read_text().replace("Asia/Kolkata", "Europe/Berlin"))
    feed.load(mode="append", cursor="changed")
    feed.run(MON, rows := [row(1, changed="2023-10-29 02:55:00")])
    feed.run(TUE, rows := [*rows, row(2, changed="2023-10-29 02:05:00")])
    assert feed.rows() == rows


@pytest.mark.parametrize("source", ["duckdb"])
def test_an_emptied_table_or_another_query_starts_again_and_doubles_nothing(feed):
    feed.load(mode="append", cursor="changed", query="select * from items where id > 1")
    feed.run(
        MON, rows := [row(1, changed="2020-01-01 00:00:00"), row(2, changed="2021-01-01 00:00:00"), row(3), row(3)]
    )
    feed.load(mode="append", cursor="changed")
    feed.run(TUE)
    assert feed.rows() == rows
    empty(feed)
    feed.run(WED, rows := [*rows, row(3)])
    feed.run(WED, rows := [*rows, row(3)])
    assert feed.rows() == rows


@pytest.mark.parametrize("source", ["same warehouse"])
@pytest.mark.parametrize(("before", "after"), [(row(1), row(1, "b")), (row(1, changed=None), row(1))])
def test_a_row_that_has_changed_is_not_appended_again(feed, before, after):
    feed.load(mode="append", cursor="changed")
    feed.run(MON, [before])
    assert "use the mode merge" in feed.run(TUE, [after], code=1)["error"]
    feed.run(TUE, None, "--reload", code=1)
    assert feed.rows() == [before]


@pytest.mark.parametrize("source", ["python"])
def test_nor_is_that_of_a_function(feed):
    feed.load(mode="append", cursor="changed")
    feed.run(MON, [row(1)])
    assert "use the mode merge" in feed.run(TUE, [row(1, "b")], code=1)["error"]


@pytest.mark.parametrize("source", ["duckdb"])
def test_reload_fills_a_new_column_and_keeps_the_rows_that_the_source_has_lost(feed):
    feed.load(mode="append", cursor="day")
    feed.run(MON, [row(1), row(2), row(3, day=None), row(4)])
    feed.load(mode="append", cursor="day", query="select *, nullif(id, 4) as more from items")
    for _ in range(2):
        feed.run(TUE, [row(1), row(4)], "--reload")
        assert feed.project.sql("select id, more from mart.items order by 1") == [
            (1, 1),
            (2, None),
            (3, None),
            (4, None),
        ]


def test_rows_that_differ_only_in_a_later_column_are_told_apart(project):
    for day, rows in enumerate(["(1) t(id)", "(2, 'a') t(id, ref)", "(2, 'b'), (2, 'a') t(id, ref)"], 1):
        values, _, name = rows.rpartition(" t(")
        load(project, query=f"from (values {values}) t({name}", mode="append", cursor="id", new_columns="add")
        loaded(project, f"2024-01-0{day}")
    assert project.sql("select id, ref from t order by all") == [(1, None), (2, "a"), (2, "b")]


@pytest.mark.parametrize("source", ["duckdb"])
def test_a_replace_starts_the_cursor_again(feed):
    feed.load(mode="merge", key="id", cursor="id", lookback=0)
    feed.run(MON, rows := [row(1), row(2), row(3)])
    feed.load(mode="replace", query="select * from items where id = 1")
    feed.run(TUE)
    feed.load(mode="merge", key="id", cursor="id", lookback=0)
    feed.run(WED)
    assert feed.rows() == rows


def test_a_renamed_and_edited_task_doubles_no_row(project):
    load(project, query="select 1 as id", mode="append", cursor="id")
    loaded(project)
    (project.root / "pipelines/p.yml").unlink()
    task = "{for_each: [n: 1], load: {query: select 1 as id where true, table: t, mode: append, cursor: id}}"
    project.pipeline(f"tasks: {{m: {task}}}", "q")
    for _ in range(2):
        project.cli("run", "q")
    assert project.sql("select count(*) from t") == [(1,)]


def test_a_text_time_later_today_does_not_hide_the_rows_before_it(project):
    later = f"{datetime.now(UTC) + timedelta(minutes=30):%FT%TZ}"
    load(
        project,
        query=f"from (values ('{later}'), ('2024-01-01T00:00:00Z')) t(changed)",
        mode="append",
        cursor="changed",
    )
    assert loaded(project)["details"]["cursor"] == "2024-01-01T00:00:00Z"


def test_times_with_a_zone_in_a_process_of_its_own(project, mysql_source):
    """There the command keeps pandas from being imported."""
    mysql_source.run("create table src (changed timestamp); insert into src values ('2024-01-01 12:00')")
    project.settings(json.dumps({"warehouses": {"default": {"type": "duckdb"}, "ops": mysql_source.keys}}))
    load(project, query="select * from src", source="ops", mode="append", cursor="changed")
    for words in (["run", "p"], ["sql", "--warehouse", "ops", "select * from src"]):
        process = project.start(*words)
        assert "06:30:00" in process.communicate()[0] and process.returncode == 0


@pytest.mark.parametrize("source", ["duckdb"])
def test_a_column_that_is_added_doubles_no_row(feed):
    feed.load(mode="append", cursor="changed")
    feed.run(MON, [row(1)])
    feed.load(mode="append", cursor="changed", query="select *, 1 as more from items", new_columns="add")
    feed.run(TUE, [row(1), row(2)])
    feed.run(WED, [row(1), row(2), row(3)])
    assert feed.project.sql("select id, more from mart.items order by 1") == [(1, None), (2, 1), (3, 1)]


def test_shards_that_fill_one_table_keep_their_equal_rows(project):
    shards = {"for_each": [{"shard": "north"}, {"shard": "south"}]}
    load(project, task=shards, query="select 1 as id where {{ row.shard }} <> ''", mode="append", cursor="id")
    loaded(project, MON)
    loaded(project, TUE)
    assert project.sql("select _run from t order by 1") == [(f"p.l [{each}] {MON}",) for each in ("north", "south")]


def test_a_function_gets_its_cursor_as_it_gave_it(project):
    project.write(
        "feeds.py",
        """
        def rows(context):
            yield {"id": 1, "at": "2024-03-01T10:00:00.5Z", "since": context.cursor or "the start"}
            yield {"id": 1, "at": "2024-03-01T09:00:00Z", "since": "an older row"}
        """,
    )
    for lookback, options, since in [
        ("0", [], "the start"),
        ("0", [], "2024-03-01T10:00:00.5Z"),
        ("1h", [], "2024-03-01T09:00:00Z"),
        ("1h", ["--reload"], "the start"),
    ]:
        load(project, python="feeds:rows", mode="merge", key="id", cursor="at", lookback=lookback)
        loaded(project, MON, *options)
        assert project.sql("select since from t") == [(since,)]


def test_a_table_that_each_run_empties_takes_no_cursor(project):
    load(project, {"tidy": {"after": "l", "sql": "truncate t"}}, query="select 1 as id", mode="append", cursor="id")
    assert "every run would bring all rows" in loaded(project, code=1)["error"]


def test_one_task_copies_fifty_tables(project, mysql_source):
    start = datetime(2024, 1, 1, tzinfo=UTC)
    mysql_source.run(
        "".join(
            f"""create table t{n} (a int, b int, c{n} datetime);
                insert into t{n} values (1, 1, '{start - timedelta(9):%F}'), (1, 2, '{start:%F}');"""
            for n in range(50)
        )
    )
    project.settings(json.dumps({"warehouses": {"default": {"type": "duckdb"}, "ops": mysql_source.keys}}))
    project.pipeline(
        """
        tasks:
          copy:
            for_each:
              warehouse: ops
              query: >
                select table_name as name, 'a, b' as id, column_name as changed from information_schema.columns
                where table_schema = database() and data_type = 'datetime'
            load:
              from: ops
              query: select * from {{ row.name | ident }}
              table: raw.{{ row.name }}
              mode: merge
              key: "{{ row.id }}"
              cursor: "{{ row.changed }}"
        """
    )
    project.run()
    mysql_source.run("insert into t7 values (2, 1, '2024-01-02')")
    assert project.run().json["tasks"]["copy"]["headline"] == "ran for 50 rows"
    assert project.sql("select (select count(*) from raw.t7), (select count(*) from raw.t49)") == [(3, 2)]
    assert project.sql("select sum(row_count) from milkrun.batches") == [(100 + 51,)]
