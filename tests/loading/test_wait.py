from datetime import UTC, datetime, timedelta

import pytest

from milkrun.core import clock
from milkrun.core.stop import Stop


@pytest.mark.parametrize(
    ("selector", "files"),
    [
        ("pattern: '*.csv'", ["a.csv"]),
        ("pattern: '**/*.csv'", ["a.csv", "x/b.csv", "x/y/c.csv"]),
        ("pattern: 'x/?.csv'", ["x/b.csv"]),
        (r"regex: 'x/.*\.csv'", ["x/b.csv", "x/y/c.csv"]),
    ],
)
def test_patterns_choose_files_as_a_shell_would(inbox, selector, files):
    for name in ("a.csv", ".a.csv", "a.csv.part", "x/b.csv", "x/y/c.csv"):
        inbox.write(f"inbox/{name}", f"x\n{name}\n")
    inbox.pipeline(f"tasks: {{l: {{load: {{stage: inbox, {selector}, table: t}}}}}}")
    inbox.run()
    assert [file for (file,) in inbox.sql("select _file from t order by 1")] == files


def test_a_backslash_in_a_name_is_no_folder(inbox):
    inbox.write("inbox/a\\b.csv", "x\n1\n")
    inbox.pipeline("tasks: {l: {load: {stage: inbox, pattern: '*.csv', table: t}}}")
    inbox.run()
    assert inbox.sql("select x, _file from t") == [(1, "a\\b.csv")]


@pytest.mark.slow
def test_a_wait_ends_when_the_file_comes_and_leaves_the_warehouse_free_meanwhile(inbox):
    inbox.pipeline("tasks: {w: {wait: {stage: inbox, pattern: '*.csv'}, timeout: 1h}}")
    process = inbox.start("run", "p")
    assert any("waiting up to" in line for line in process.stdout)
    assert inbox.sql("select 1") == [(1,)]
    inbox.write("inbox/a.csv", "x\n")
    assert process.wait() == 0


def test_the_timeout_counts_from_the_scheduled_time(inbox):
    inbox.pipeline("tasks: {w: {wait: {stage: inbox, pattern: '{{ run.date }}.csv'}, timeout: 2h}}")
    failure = inbox.run("--date", "2024-03-01", code=1).text
    assert "2024-03-01.csv" in failure
    assert "2h after the scheduled time" in failure


@pytest.mark.parametrize("task", ["wait: {", "load: {table: t, "])
def test_an_optional_file_skips_what_follows(inbox, task):
    inbox.pipeline(f"""
        tasks:
          first: {{{task}stage: inbox, pattern: a.csv, if_missing: skip}}}}
          next: {{after: first, sql: select 1}}
    """)
    assert inbox.run().statuses == {"first": "skipped", "next": "skipped"}


def test_a_loaded_file_counts_as_present_after_it_is_gone(inbox):
    inbox.pipeline("""
        tasks:
          w: {wait: {stage: inbox, pattern: a.csv}}
          l: {after: w, load: {stage: inbox, pattern: a.csv, table: t}}
    """)
    path = inbox.write("inbox/a.csv", "x\n1\n")
    inbox.run("--date", "2024-03-01")
    path.unlink()
    assert inbox.run("--date", "2024-03-01").statuses == {"w": "succeeded", "l": "succeeded"}
    inbox.sql("drop table t")
    assert inbox.run("--date", "2024-03-01", code=1).statuses["l"] == "failed"


def test_a_wait_for_a_query_fails_until_it_is_true(project):
    project.sql("create table t (x int)")
    project.pipeline("tasks: {w: {wait: {sql: select count(*) > 0 from t}}}")
    assert "is not true" in project.run(code=1).text
    project.sql("insert into t values (1)")
    project.run()


def test_each_pattern_of_a_list_must_match_as_many_files_as_count_says(inbox):
    inbox.pipeline("tasks: {w: {wait: {stage: inbox, pattern: [a*, b*], count: 2}}}")
    inbox.write("inbox/a1", "x")
    failure = inbox.run("--date", "2024-03-01", code=1).json["tasks"]["w"]["error"]
    assert "only 1 of 2 files in" in failure and '"a*"' in failure
    assert "no file in" in failure and '"b*"' in failure
    for name in ("a2", "b1"):
        inbox.write(f"inbox/{name}", "x")
    failure = inbox.run("--date", "2024-03-01", code=1).json["tasks"]["w"]["error"]
    assert '"b*"' in failure and '"a*"' not in failure
    inbox.write("inbox/b2", "x")
    assert inbox.run("--date", "2024-03-02").json["tasks"]["w"]["details"]["files"] == ["a1", "a2", "b1", "b2"]


@pytest.mark.parametrize("awaited", ["stage: inbox, pattern: a", "sql: select false"])
def test_interval_is_the_pause_between_looks(inbox, monkeypatch, awaited):
    pauses = []
    monkeypatch.setattr(Stop, "sleep", lambda _, seconds: pauses.append(seconds))
    monkeypatch.setattr(clock, "now", lambda: datetime(2024, 3, 1, tzinfo=UTC) + timedelta(seconds=sum(pauses)))
    inbox.pipeline(f"tasks: {{w: {{wait: {{{awaited}, interval: 5m}}, timeout: 12m}}}}")
    inbox.run(code=1)
    assert pauses == [300, 300, 120]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("stage: inbox, pattern: []", "the list is empty"),
        ("stage: inbox, pattern: [a, ../b]", "leaves its stage"),
        ("stage: inbox, pattern: a, count: 0", "too small"),
        ("stage: inbox, pattern: a, interval: 0s", "more than 0"),
        ("sql: select true, count: 2", '"count" has no effect'),
        ("sql: select true, fresh: false", '"fresh" has no effect'),
    ],
)
def test_keys_that_cannot_work_are_refused(inbox, keys, said):
    inbox.pipeline(f"tasks: {{w: {{wait: {{{keys}}}}}}}")
    assert said in inbox.cli("validate", code=2).err
