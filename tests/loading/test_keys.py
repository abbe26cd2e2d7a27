"""Bad rows, new columns, changed files, purging and settling."""

import os
import shlex
import textwrap
import time

import pytest

from milkrun.core.stop import Stop
from milkrun.tasks.load import prepare, write


@pytest.fixture
def run(inbox):
    inbox.settings("stages: {inbox: {url: inbox}}", "on_failure: {to: owner@example.com}")

    def run(keys, *arguments, code=0, pattern="*.csv", **files):
        for name, content in files.items():
            inbox.write(f"inbox/{name}.csv", content)
        inbox.pipeline(f"tasks: {{l: {{load: {{stage: inbox, pattern: '{pattern}', table: t, {keys}}}}}}}")
        return inbox.run(*arguments, code=code).json["tasks"]["l"]

    return run


def values(project):
    return [a for (a,) in project.sql("select a from t order by a")]


def rejects(project):
    return project.sql("select table_name, file, line, raw from milkrun.rejects order by file, line")


def test_continue_loads_the_good_rows_keeps_the_bad_and_tells_the_owner(project, run):
    task = run("on_error: continue", f="a,b\n1,2\n3,4,5\n6,7")
    assert values(project) == [1, 6] and rejects(project) == [("t", "f.csv", 3, "3,4,5")]
    assert (task["details"]["rows"], task["details"]["rejected"]) == (2, 1)
    assert project.sql("select row_count, rejected_count from milkrun.loads") == [(2, 1)]
    run("on_error: continue")
    (alert,) = project.outbox()
    assert "f.csv:3" in alert.get_body(["plain"]).get_content()


def test_values_that_do_not_fit_and_empty_keys_are_rejected_whole(project, run):
    keys = "on_error: continue, mode: merge, key: a, columns: {n: 'decimal(3,1)'}"
    run(keys, f='a;n;note\n1;2,55;"x;\n""y"\n;1;\n2;2,5;ok\n')
    assert rejects(project) == [("t", "f.csv", 2, '1;2,55;"x;\n""y"'), ("t", "f.csv", 4, ";1;")]
    reasons = [reason for (reason,) in project.sql("select reason from milkrun.rejects order by line")]
    assert 'column "n"' in reasons[0] and "key" in reasons[1]
    run(keys, "--reload")
    assert len(rejects(project)) == 2 and values(project) == [2]


def test_a_file_with_no_good_row_fails_even_under_continue(project, run):
    run("columns: {a: integer}", f="a\n1\n")
    assert "no good row" in run("on_error: continue", code=1, g="a\nx\ny\n", h="a\n2\n")["error"]
    assert values(project) == [1]


def test_a_skipped_file_leaves_no_trace_is_kept_and_loads_once_fixed(project, run, types):
    keys = "on_error: skip_file, purge: true"
    task = run(keys, f="a\n1\n", g="a,extra\n2.5,x\n1,2,3\n", h=b"a\n\xff\n", i="b\n1\n")
    assert task["details"]["skipped"] == ["g.csv", "h.csv", "i.csv"] == project.files("inbox")
    assert values(project) == [1] and types() == {"a": "BIGINT", "_file": "VARCHAR"}
    run(keys)
    assert [reject[1:3] for reject in rejects(project)] == [("g.csv", 3), ("h.csv", None), ("i.csv", None)]
    assert len(project.outbox()) == 1
    run(keys, g="a\n2\n", h="a\n3\n", i="a\n4\n")
    assert values(project) == [1, 2, 3, 4] and rejects(project) == project.files("inbox") == []


def test_skipping_every_file_never_empties_a_table(project, run):
    run("mode: replace", f="a,b\n1,1\n")
    run("mode: replace, on_error: skip_file", code=1, f="a,b\n1,1\n1,2,3\n")
    assert values(project) == [1]


def test_new_columns_fail_or_are_ignored(project, run, types):
    run("", f="a\n1\n")
    assert '"b"' in run("new_columns: fail", code=1, g="a,b\n2,x\n")["error"]
    assert 'left out: "b"' in run("new_columns: ignore")["warnings"]
    assert values(project) == [1, 2] and "b" not in types()


@pytest.mark.parametrize(("choice", "expected"), [("replace", [2, 9]), ("append", [1, 2, 9]), ("skip", [1, 9])])
def test_what_a_changed_file_does(project, run, choice, expected):
    run("", f="a\n1\n", other="a\n9\n")
    for _ in range(2):
        run(f"on_change: {choice}", f="a\n2\n")
        assert values(project) == expected


def test_after_a_purge_the_same_name_is_a_new_file_but_the_same_contents_are_not(project, run):
    run("purge: true", f="a\n1\n")
    run("purge: true", f="a\n2\n")
    assert "not loaded twice" in run("purge: true", f="a\n1\n")["warnings"][0]
    assert values(project) == [1, 2] and project.files("inbox") == []
    run("purge: true", "--reload", f="a\n3\n")
    assert values(project) == [1, 2, 3]
    assert run("purge: true")["details"]["rows"] == 0


def test_a_file_that_grows_after_it_was_read_is_not_purged(project, run, monkeypatch):
    def prepare_then_grow(*arguments):
        prepared = prepare.prepare(*arguments)
        project.write("inbox/f.csv", "a\n1\n2\n")
        return prepared

    monkeypatch.setattr(write, "prepare", prepare_then_grow)
    assert "was not purged" in run("purge: true", f="a\n1\n")["warnings"][0]
    monkeypatch.undo()
    assert "has changed" in run("purge: true", code=1)["error"]
    run("purge: true", "--reload")
    assert values(project) == [1, 2]


def test_a_replace_whose_purge_was_cut_short_keeps_all_its_rows(project, run, monkeypatch):
    monkeypatch.setattr("milkrun.tasks.load.task.purge", lambda *_: ([], []))
    run("mode: replace, purge: true", f="a\n1\n", g="a\n2\n")
    monkeypatch.undo()
    (project.root / "inbox/f.csv").unlink()
    run("mode: replace, purge: true")
    assert values(project) == [1, 2] and project.files("inbox") == []


def test_a_file_is_read_only_once_it_is_still(project, run, monkeypatch):
    path = project.write("inbox/f.csv", "a\n1\n")
    os.utime(path)
    monkeypatch.setattr(Stop, "sleep", lambda *_: project.write("inbox/f.csv", "a\n1\n2\n"))
    run("settle: 30m")
    assert values(project) == [1, 2]


def test_a_file_dated_in_the_future_is_not_waited_for_forever(project, run):
    os.utime(project.write("inbox/f.csv", "a\n1\n"), (time.time() + 86400,) * 2)
    assert run("settle: 0.1s")["details"]["rows"] == 1


def test_endings_match_in_any_case_and_whole_patterns_on_request(project, run):
    project.write("inbox/day/DATA.CSV", "a\n1\n")
    project.write("inbox/DAY/data2.csv", "a\n2\n")
    assert run("", pattern="day/*.csv")["details"]["files"] == ["day/DATA.CSV"]
    assert run("ignore_case: true", pattern="Day/Data*.csv")["details"]["files"] == ["DAY/data2.csv"]


def test_without_a_header_columns_match_by_position(project, run):
    run("header: false, columns: {a: integer, b: text}", f="1,007\n")
    run("header: false", g="2,x\n")
    assert project.sql("select a, b from t") == [(1, "007"), (2, "x")]
    assert "by position" in run("header: false", code=1, h="1,2,3\n")["error"]


def test_a_dry_run_shows_what_was_understood_and_loads_nothing(project, load):
    content = "Sales report\n\nid;amount\n1;1.234,50\n"
    shown = load(content, "--dry-run", "--json").json
    assert shown["columns"] == {"id": "BIGINT", "amount": "DECIMAL(18,2)"}
    assert shown["first_rows"] == [{"id": 1, "amount": "1234.50"}]
    assert str(shown["files"][0]["header line"]) == "3"
    assert "delimiter" in project.cli("load", project.root / "a.csv", "--dry-run").out
    assert project.sql("from duckdb_tables()") == []


@pytest.mark.parametrize("options", [[], ["--table", "new_table", "--mode", "merge", "--key", "day"]])
def test_the_block_of_a_dry_run_loads_a_later_file_that_is_ambiguous_by_itself(inbox, options):
    first = inbox.write("inbox/bank [de]/giro_2024-03-25.csv", "day;amount;lat\n25/03/2024;1.234,50;48.1351\n")
    shown = inbox.cli("load", first, "--dry-run", *options).out
    block = shown[shown.index("load:") : shown.index("\nNothing was loaded")]
    first.unlink()
    inbox.write("inbox/bank [de]/giro_2024-04-03.csv", "day;amount;lat\n03/04/2024;1.234;53.551\n")
    inbox.pipeline("tasks:\n  giro:\n" + textwrap.indent(block + "  settle: 0s\n", "    "))
    inbox.run()
    assert inbox.sql("select day, amount, lat from new_table") == [("2024-04-03", 1234, "53.551")]


def test_a_refusal_on_the_command_line_names_its_options(project, load):
    content = "city;lat;price\nMuenchen;48.135;12,50\n"
    options = load(content, code=1).err.rpartition("that is: ")[2].split("; or ")
    load(content, *shlex.split(options[0]))
    assert project.sql("select lat, price from t") == [("48.135", "12.50")]


def test_a_replace_purges_nothing_while_a_file_is_skipped(project, run):
    keys = "mode: replace, on_error: skip_file, purge: true"
    run(keys, f="a,b\n1,1\n", g="a,b\n2,2\n1,2,3\n")
    run(keys, g="a,b\n2,2\n")
    assert values(project) == [1, 2] and project.files("inbox") == []


def test_a_reload_replaces_rows_even_where_changes_are_appended(project, run):
    run("", f="a\n1\n")
    run("on_change: append", "--reload", f="a\n1\n2\n")
    assert values(project) == [1, 2]


def test_merge_keys_are_never_made_equal_and_superseded_rows_are_counted(project, run):
    task = run("mode: merge, key: a, on_error: continue", f='a,b\n1.1,x\n1.10,y\n1.1,z\n"",w\n')
    assert project.sql("select a, b from t order by a") == [("1.1", "z"), ("1.10", "y")]
    assert "1 row superseded" in task["headline"] and len(rejects(project)) == 1


def test_the_result_says_how_many_rows_a_changed_file_replaced(project, run):
    assert "in place of" not in run("", f="a\n1\n2\n3\n", g="a\n9\n")["headline"]
    assert run("on_change: replace", f="a\n1\n")["headline"].endswith("in place of 3 rows loaded earlier")


def test_the_command_can_name_unquoted_columns_by_position(project, load):
    load('"x,1\n', "--no-quotes", "--no-header", "--column-order", "b", "--column-order", "a")
    assert project.sql("select a, b from t") == [(1, '"x')]


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        (["--no-header", "--column-order", "_file", "--column-order", "b"], 1, 'cannot be called "_file"'),
        (["--column", "b=integer", "--column", "B=text"], 2, "named twice"),
        (["--encoding", "undefined"], 2, "unknown encoding"),
        (["--delimiter", "\0"], 2, "the delimiter is one"),
    ],
)
def test_a_key_that_cannot_be_honoured_is_refused(load, options, code, said):
    assert said in load("a,b\nx,1\n", *options, code=code).err
