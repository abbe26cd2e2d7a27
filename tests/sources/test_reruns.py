"""A date that is run again, or out of order."""

from datetime import date, timedelta

import pytest
from sources.feeds import csv_of, row
from sources.setups import load, loaded

MON, TUE, WED = "2024-03-04", "2024-03-05", "2024-03-06"
HISTORY = {"mode": "history", "key": "id"}


@pytest.fixture
def warehouse_keys():
    return {"type": "duckdb"}


@pytest.mark.parametrize("source", ["duckdb", "python"])
def test_reload_replaces_the_rows_that_its_run_appended(feed):
    feed.load()
    feed.run(MON, [row(1)])
    feed.run(TUE, [row(2)])
    assert feed.run(MON, [row(3)])["headline"].startswith("done earlier")
    feed.run(MON, None, "--reload")
    assert feed.rows() == [row(2), row(3)]


@pytest.mark.parametrize("source", ["duckdb"])
def test_a_trial_before_its_time_does_not_stand_for_the_run(feed):
    feed.load()
    later = str(date.today() + timedelta(3))
    feed.run(later, [row(1)])
    feed.run(later, [row(1), row(2)])
    assert feed.rows() == [row(1), row(2)]


@pytest.mark.parametrize("options", [["--start", "2023-12-30", "--end", "2024-01-02"], ["--param", "to=me"]])
def test_a_separate_run_does_not_append_a_period_again(project, options):
    query = "select {{ period.start }} as day"
    text = "schedule: 0 0 * * *\nparams: {to: you}\ntasks: {l: {load: {query: '%s', table: t}}}"
    project.pipeline(text % query)
    loaded(project)
    assert "would be there twice" in project.run("--date", "2024-01-01", *options, code=1).text
    assert project.sql("select count(*) from t") == [(1,)]

    project.pipeline(text % f"{query} where {{{{ params.to }}}} is not null")
    project.run("--date", "2024-01-01", "--param", "to=them")
    assert project.sql("select count(*) from t") == [(2,)]


def test_a_renamed_task_or_pipeline_appends_nothing_again(project):
    text = "schedule: 0 0 * * *\ntasks: {l: {load: {query: select 1 as a, table: t}}}"
    project.pipeline(text)
    loaded(project)
    project.pipeline(text.replace("{l:", "{m:"))
    project.run("--date", "2024-01-01")
    (project.root / "pipelines/p.yml").unlink()
    project.pipeline(text, "q")
    project.cli("run", "q", "--date", "2024-01-01")
    assert project.sql("select count(*) from t") == [(1,)]


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_an_append_does_not_pass_for_done_once_a_late_file_has_come(project, mode):
    project.settings("stages: {inbox: {url: inbox}}")
    files = {"files": {"load": {"stage": "inbox", "pattern": "*.csv", "table": "raw", "mode": mode}}}
    load(project, files, {"after": "files"}, query="select * from raw")
    project.write("inbox/a.csv", "id\n1\n")
    loaded(project)
    assert loaded(project)["headline"].startswith("done earlier")
    project.write("inbox/b.csv", "id\n2\n")
    assert "the query now gives other rows" in loaded(project, code=1)["error"]
    loaded(project, "2024-01-01", "--reload")
    assert project.sql("select id, _file from t order by 1") == [(1, "a.csv"), (2, "b.csv")]


@pytest.mark.parametrize("source", ["duckdb"])
def test_the_present_is_never_written_into_an_earlier_date_of_a_history(feed):
    feed.load(**HISTORY, delete_missing=True)
    feed.run(MON, [row(1)])
    feed.run(WED, [row(1, "b")])
    assert feed.run(MON, [row(1, "c")])["headline"].startswith("done earlier")
    assert feed.run(WED)["headline"].startswith("done earlier")
    for day, options in [(TUE, []), (TUE, ["--reload"])]:
        assert f"the later run {WED} has loaded" in feed.run(day, None, *options, code=1)["error"]
    for stamp in ["select *, 1 as one from items -- {{ run.date }}", "select *, {{ run.id }} as one from items"]:
        feed.load(**HISTORY, delete_missing=True, query=stamp)
        assert feed.run(MON, None, "--reload")["headline"].startswith("done earlier")
    assert feed.versions() == [(1, "a", MON, WED), (1, "b", WED, None)]


@pytest.mark.parametrize("source", ["duckdb"])
def test_a_trial_of_a_future_date_does_not_block_a_history(feed):
    feed.load(**HISTORY)
    feed.run(str(date.today() + timedelta(30)), [row(1)])
    feed.run(str(date.today() + timedelta(2)), [row(1, "b")])
    assert feed.project.sql("select name from mart.items where _valid_to is null") == [("b",)]


@pytest.mark.parametrize("source", ["folder"])
def test_a_key_that_a_corrected_file_lacks_gets_its_earlier_version_back(feed):
    feed.load(**HISTORY)
    feed.run(MON, [row(1), row(2)])
    feed.run(TUE, [row(1, "b"), row(2, "wrong"), row(9)])
    assert "2 withdrawn" in feed.run(TUE, [row(1, "b")])["headline"]
    assert feed.versions() == [(1, "a", MON, TUE), (1, "b", TUE, None), (2, "a", MON, None)]


def test_corrections_keep_to_an_index_of_current_versions_and_to_surrogate_keys(project, postgres_url, postgres_source):
    postgres_source.run(
        """create table t (own serial, id int, name text, _valid_from timestamptz, _valid_to timestamptz);
        create unique index on t (id) where _valid_to is null"""
    )
    project.settings(f"warehouses: {{default: {{type: postgres, url: '{postgres_url}'}}}}")

    def give(day, name):
        query = f"select 1 as id, '{name}' as name where {{{{ run.date }}}} is not null"
        load(project, query=query, **HISTORY, delete_missing=True)
        loaded(project, day, "--reload")
        return postgres_source.run("select own, name from t order by _valid_from")

    give(MON, "a")
    give(WED, "b")
    assert give(WED, "c") == [(1, "a"), (2, "c")]
    assert give(WED, "a") == [(1, "a")]
    assert [name for _, name in give(TUE, "d")] == ["a", "d", "a"]


def test_a_dated_query_with_a_cursor_does_not_undo_a_merge_either(project):
    query = "select 1 as id, {{ run.date }} as day where {{ run.date }} is not null"
    load(project, query=query, mode="merge", key="id", cursor="day")
    loaded(project, TUE)
    assert "the later run" in loaded(project, MON, code=1)["error"]


def test_a_separate_run_does_not_replace_a_period_unasked(project):
    load(
        project, query="select {{ period.start }} as day, {{ period.end }} as until", mode="period", period_column="day"
    )
    loaded(project, TUE)
    assert "its own period or params" in project.run("--start", MON, "--end", WED, code=1).text
    assert project.sql("select until from t") == [(TUE,)]


def test_rows_that_a_failed_run_left_in_a_staging_table_are_not_published_by_the_next(project):
    publish = "create table if not exists final as from t limit 0; insert into final from t; truncate t"
    load(project, {"publish": {"after": "l", "sql": publish}}, query="select {{ run.date }} as day")
    loaded(project, MON)
    assert project.run("--date", MON, code=1).statuses["publish"] == "failed"
    assert f"still holds rows of the run {MON}" in loaded(project, TUE, code=1)["error"]
    assert project.sql("select day from final") == [(MON,)]


@pytest.mark.parametrize(
    "keys", [{"mode": "period", "period_column": "day"}, {"mode": "merge", "key": "id", "delete_missing": True}]
)
def test_the_rows_of_another_pipeline_are_not_removed_unasked(project, keys):
    load(project, query="select 1 as id, {{ period.start }} as day", **keys)
    loaded(project, TUE)
    project.pipeline(f"tasks: {{s: {{sql: \"insert into t values (2, '{MON}')\"}}}}", "other")
    project.cli("run", "other")

    assert "has put rows into t too" in loaded(project, TUE, code=1)["error"]
    assert project.sql("select id from t order by 1") == [(1,), (2,)]
    loaded(project, TUE, "--reload")
    loaded(project, WED)
    assert project.sql("select distinct id from t") == [(1,)]


def test_a_task_that_is_removed_keeps_its_rows(project):
    north = {"north": {"load": {"query": "select 'north' as shop", "table": "t"}}}
    load(project, north, query="select 'south' as shop")
    loaded(project)
    load(project, query="select 'south' as shop")
    loaded(project, "2024-01-01", "--reload")
    assert project.sql("select shop from t order by 1") == [("north",), ("south",)]


def test_a_renamed_table_does_not_get_a_run_twice(project):
    load(project, query="select 1 as id")
    loaded(project)
    project.pipeline("tasks: {s: {sql: alter table t rename to u}}", "rename")
    project.cli("run", "rename")
    load(project, query="select 1 as id", table="u")
    assert "before it was renamed" in loaded(project, code=1)["error"]


def test_two_loads_whose_conditions_both_hold_do_not_erase_each_other(project):
    keys = {"query": "select {{ period.start }} as day", "table": "t", "mode": "period", "period_column": "day"}
    load(project, {"first": {"load": keys}}, {"after": "first", "when": "1 = 1"}, **keys)
    assert "first has loaded t in this run" in loaded(project, code=1)["error"]


@pytest.mark.parametrize("source", ["folder"])
def test_a_late_date_that_has_only_some_keys_stops_if_it_would_change_one(feed):
    feed.load(**HISTORY)
    feed.run(MON, [row(1), row(2)])
    feed.run(WED, [row(1)])
    assert "it is unknown how long those changes held" in feed.run(TUE, [row(1, "b")], code=1)["error"]
    feed.run(TUE, [row(2)])
    assert feed.versions() == [(1, "a", MON, None), (2, "a", MON, None)]


@pytest.mark.parametrize("source", ["python"])
@pytest.mark.parametrize("keys", [{}, {"delete_missing": True}])
def test_an_earlier_date_does_not_undo_a_merge_unasked(feed, keys):
    feed.load(mode="merge", key="id", **keys)
    feed.run(TUE, [row(1, "new")])
    assert f"the later run {TUE}" in feed.run(MON, [row(1, "old")], code=1)["error"]
    assert feed.rows() == [row(1, "new")]
    feed.run(MON, None, "--reload")
    assert feed.rows() == [row(1, "old")]


@pytest.mark.parametrize("source", ["folder"])
class TestSnapshotFiles:
    @staticmethod
    def put(feed, **files):
        for name, rows in files.items():
            feed.project.write(f"inbox/{name}.csv", rows if isinstance(rows, str) else csv_of(rows))

    def test_each_is_of_the_date_in_its_name_whenever_it_comes(self, feed):
        feed.load(**HISTORY, delete_missing=True, pattern="*.csv", ignore_changes="changed")
        self.put(feed, p_20240304=[row(1), row(2)], p_20240306=[row(1), row(2, "c", changed=None)])
        feed.run("2024-04-01")
        self.put(feed, p_20240305=[row(1, "b"), row(2, "c")])
        feed.run("2024-04-02")
        assert feed.versions() == [
            *[(1, "a", MON, TUE), (1, "b", TUE, WED), (1, "a", WED, None)],
            *[(2, "a", MON, TUE), (2, "c", TUE, None)],
        ]

    def test_a_part_that_comes_late_completes_its_snapshot(self, feed):
        feed.load(**HISTORY, delete_missing=True, pattern="*.csv")
        self.put(feed, north_20240304=[row(1), row(2)], south_20240304=[row(3)], north_20240305=[row(1), row(2)])
        feed.run(TUE)
        self.put(feed, south_20240305=[row(3)])
        feed.run(TUE)
        assert feed.versions() == [(number, "a", MON, None) for number in (1, 2, 3)]

        (feed.project.root / "inbox/south_20240305.csv").unlink()
        self.put(feed, west_20240305=[row(4)])
        assert "south_20240305.csv, which is no longer there" in feed.run(TUE, code=1)["error"]

    def test_files_with_no_date_are_one_snapshot(self, feed):
        feed.load(mode="merge", key="id", delete_missing=True, pattern="*.csv")
        self.put(feed, north=[row(1), row(2), row(3)], south=[row(4)])
        feed.run(MON)
        self.put(feed, north=[row(1), row(2)])
        feed.run(TUE)
        assert feed.rows() == [row(1), row(2), row(4)]
        self.put(feed, west=[row(4, "b")])
        assert "south.csv and west.csv are of one time" in feed.run(WED, code=1)["error"]
        assert "may be newer than this run" in feed.run(MON, code=1)["error"]

    def test_an_older_one_changes_nothing_in_a_merge(self, feed):
        feed.load(mode="merge", key="id", delete_missing=True)
        feed.run(TUE, [row(1, "new")])
        assert "changed nothing" in feed.run(MON, [row(1, "old"), row(2)])["warnings"][0]
        assert feed.rows() == [row(1, "new")]

    def test_a_column_may_be_lacking_only_before_it_was_added(self, feed):
        feed.load(**HISTORY, delete_missing=True, pattern="*.csv", columns={})
        self.put(feed, p_20240305="id,name\n1,a\n")
        feed.run(WED)
        self.put(feed, p_20240304="id\n1\n")
        feed.run(WED)
        self.put(feed, p_20240306="id\n1\n")
        assert 'lacks the column "name"' in feed.run(WED, code=1)["error"]
        assert feed.versions() == [(1, None, MON, TUE), (1, "a", TUE, None)]

    def test_a_date_that_can_be_read_in_two_ways_stops(self, feed):
        feed.load(**HISTORY, pattern="*.csv")
        self.put(feed, **{"p_03-04-2024": [row(1)]})
        assert "may be 2024-03-04 or 2024-04-03" in feed.run(WED, code=1)["error"]

    def test_a_date_far_ahead_stops_and_says_what_was_loaded(self, feed):
        feed.load(**HISTORY, delete_missing=True, pattern="*.csv")
        self.put(feed, p_20720304=[row(1)])
        assert "more than a week ahead" in feed.run(WED, code=1)["error"]
        (feed.project.root / "inbox/p_20720304.csv").unlink()
        self.put(feed, p_20240304_0001=[row(1)], p_20240304_0002=[row(2)], p_20240305=[])
        assert feed.run(WED, code=1)["error"].startswith("loaded 1 earlier snapshot, and stopped at p_20240305.csv")
        assert feed.versions() == [(1, "a", MON, None), (2, "a", MON, None)]

    def test_an_older_one_does_not_fill_a_table_that_a_snapshot_has_emptied(self, feed):
        feed.load(mode="merge", key="id", delete_missing=True, allow_empty=True)
        feed.run(MON, [row(1)])
        feed.run(WED, [])
        feed.run(TUE, [row(1)])
        assert feed.rows() == []

    def test_from_the_command_line(self, feed):
        self.put(feed, p_20240304=[row(1), row(2)], p_20240305=[row(3)])
        files = sorted((feed.project.root / "inbox").iterdir())
        words = "load", *files, "--table", "mart.items", "--mode", "history", "--key", "id", "--delete-missing"
        assert "--delete-limit 2" in feed.project.cli(*words, code=1).text
        feed.project.cli(*words, "--delete-limit", "2")
        assert feed.versions() == [(1, "a", MON, TUE), (2, "a", MON, TUE), (3, "a", TUE, None)]


@pytest.mark.parametrize("source", ["folder"])
def test_a_late_file_does_not_push_a_purged_one_out_of_its_period(feed):
    feed.load(mode="period", period_column="day", pattern="*.csv", purge=True)
    feed.project.write("inbox/a.csv", csv_of([row(1, day=MON)]))
    feed.run(TUE)
    feed.project.write("inbox/b.csv", csv_of([row(2, day=MON)]))
    assert "the period has rows of a.csv" in feed.run(TUE, code=1)["error"]
    assert feed.rows() == [row(1, day=MON)]
