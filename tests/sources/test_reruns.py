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


def test_an_append_does_not_pass_for_done_once_a_late_file_has_come(project):
    project.settings("stages: {inbox: {url: inbox}}")
    files = {"files": {"load": {"stage": "inbox", "pattern": "*.csv", "table": "raw"}}}
    load(project, files, {"after": "files"}, query="select * from raw")
    project.write("inbox/a.csv", "id\n1\n")
    loaded(project)
    project.write("inbox/b.csv", "id\n2\n")
    assert "files has loaded files since" in loaded(project, code=1)["error"]
    loaded(project, "2024-01-01", "--reload")
    assert project.sql("select id, _file from t order by 1") == [(1, "a.csv"), (2, "b.csv")]


@pytest.mark.parametrize("source", ["duckdb"])
def test_the_present_is_never_written_into_an_earlier_date_of_a_history(feed):
    feed.load(**HISTORY, delete_missing=True)
    feed.run(MON, [row(1)])
    feed.run(WED, [row(1, "b")])
    assert feed.run(MON, [row(1, "c")])["headline"].startswith("done earlier")
    assert feed.run(WED)["headline"].startswith("done earlier")
    for day, options in [(TUE, []), (TUE, ["--reload"]), (MON, ["--reload"])]:
        assert f"the later run {WED} has loaded" in feed.run(day, None, *options, code=1)["error"]
    assert feed.versions() == [(1, "a", MON, WED), (1, "b", WED, None)]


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
