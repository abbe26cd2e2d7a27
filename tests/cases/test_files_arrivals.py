"""Which files load, when, and in what order."""

import gzip
import os
import subprocess
import sys
import time

import pytest
from support.advice import load_as_advised

import milkrun
from milkrun.tasks.load.file_order import FileOrder

SALES = "id,amount\n1,100\n2,250\n"
MERGE = {"mode": "merge", "key": "id"}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who has a file open")


@pytest.fixture
def inbox(project):
    project.settings("stages: {inbox: {url: inbox}}")
    (project.root / "inbox").mkdir()
    return project


def arrive(project, name, text="", minute=0):
    """It was last changed in that minute of an hour long past."""
    path = project.write(f"inbox/{name}", text)
    os.utime(path, (1_700_000_000 + 60 * minute,) * 2)
    return path


def loading(project, keys="", pattern="*", task=""):
    project.pipeline(f"tasks: {{l: {{load: {{stage: inbox, pattern: '{pattern}', table: t, {keys}}}, {task}}}}}")


def total(project):
    return int(project.sql("select sum(amount) from t")[0][0])


def values(project):
    return dict(project.sql("select id, v from t"))


def refusal(project, files, **keys):
    with pytest.raises(milkrun.MilkrunError) as refused:
        milkrun.Project(project.root).load(files, "t", **keys)
    return str(refused.value)


# Copies


@pytest.mark.parametrize("when", ["later", "together", "after a purge"])
@pytest.mark.parametrize(("choice", "right"), [(0, 350), (1, 700)])
def test_a_copy_under_another_name_stops_the_load_and_each_advice_works(shop, when, choice, right):
    files = [arrive(shop, "sales.csv", SALES), arrive(shop, "sales (1).csv", SALES)]
    if when != "together":
        milkrun.Project(shop.root).load(files.pop(0), "t", purge=when == "after a purge")
    refused = shop.cli("load", *files, "--table", "t", code=1).err
    assert "sales (1).csv has the same contents as sales.csv" in refused and "duplicates: skip" in refused
    load_as_advised(shop, files, choice)
    assert total(shop) == right


@pytest.mark.parametrize("is_later", [False, True])
def test_a_file_that_comes_again_compressed_stops_the_load(shop, is_later):
    files = [arrive(shop, "sales.csv", SALES), arrive(shop, "sales.csv.gz", gzip.compress(SALES.encode()))]
    if is_later:
        milkrun.Project(shop.root).load(files.pop(0), "t")
    assert "sales.csv.gz may be sales.csv in another form" in refusal(shop, files)
    assert load_as_advised(shop, files) == {"duplicates": "load"} and total(shop) == 700


def test_numbered_parts_with_as_many_rows_are_no_copies(project):
    files = [arrive(project, "sales.001", SALES), arrive(project, "sales.002", "id,amount\n3,1\n4,2\n")]
    assert load_as_advised(project, files) == {} and total(project) == 353


def test_a_skipped_copy_is_mentioned_once_stays_out_of_a_reload_and_loads_once_it_is_corrected(shop):
    loading(shop, "duplicates: skip")
    arrive(shop, "sales.csv", SALES)
    arrive(shop, "sales (1).csv", SALES)
    assert "sales (1).csv was skipped" in shop.run().text
    assert "was skipped" not in shop.run().text + shop.run("--reload").text
    assert shop.sql("select distinct _file from t") == [("sales.csv",)] and total(shop) == 350
    arrive(shop, "sales (1).csv", "id,amount\n3,1\n")
    shop.run()
    assert total(shop) == 351


@pytest.mark.parametrize(("keys", "options"), [("", ["--reload"]), (", on_change: replace", [])])
@pytest.mark.parametrize(("is_stale", "right"), [(True, 351), (False, 701)])
def test_a_correction_stops_while_a_skipped_copy_holds_the_old_rows(inbox, keys, options, is_stale, right):
    loading(inbox, f"duplicates: skip{keys}")
    arrive(inbox, "sales.csv", SALES)
    copy = arrive(inbox, "sales (1).csv", SALES)
    inbox.run()
    arrive(inbox, "sales.csv", SALES.replace("250", "251"), 1)
    assert "sales (1).csv was skipped as a copy of sales.csv" in inbox.run(*options, code=1).text
    if is_stale:
        copy.unlink()
    else:
        loading(inbox, f"duplicates: load{keys}")
    inbox.run(*(options if is_stale else ["--reload"]))
    assert total(inbox) == right


def test_a_skipped_copy_is_purged_if_asked(inbox):
    loading(inbox, "duplicates: skip, purge: true")
    for name in ("a.csv", "b.csv"):
        arrive(inbox, name, SALES)
        inbox.run()
    assert total(inbox) == 350 and inbox.files("inbox") == []


@pytest.mark.parametrize("keys", ["", "duplicates: skip"])
def test_files_without_rows_are_never_copies(inbox, keys):
    loading(inbox, keys)
    for day in (["a.csv", "b.csv"], ["c.csv"]):
        for name in day:
            arrive(inbox, name, "id,amount\n")
        assert "same contents" not in inbox.run().text
    assert inbox.sql("select count(*) from milkrun.loads") == [(3,)]


def test_copies_that_are_in_the_table_stop_only_a_reload_and_skip_then_removes_one(inbox):
    loading(inbox, "duplicates: load")
    arrive(inbox, "a.csv", SALES)
    arrive(inbox, "b.csv", SALES)
    inbox.run()
    loading(inbox)
    arrive(inbox, "c.csv", "id,amount\n3,1\n")
    inbox.run()
    assert "duplicates" in inbox.run("--reload", code=1).text and total(inbox) == 701
    loading(inbox, "duplicates: skip")
    inbox.run("--reload")
    assert total(inbox) == 351


def test_the_copy_of_a_file_that_is_left_out_is_not_purged(inbox):
    loading(inbox, "duplicates: skip, purge: true, on_error: skip_file, columns: {amount: integer}")
    for name, text in {"a.csv": SALES, "b.csv": "id,amount\n1,x\n", "c.csv": "id,amount\n1,x\n"}.items():
        arrive(inbox, name, text)
    inbox.run()
    assert inbox.files("inbox") == ["b.csv", "c.csv"]


def test_a_replace_takes_yesterdays_contents_under_a_new_name_but_not_twice(inbox):
    loading(inbox, "mode: replace, purge: true")
    for name in ("a.csv", "b.csv"):
        arrive(inbox, name, SALES)
        inbox.run()
    arrive(inbox, "c.csv", SALES)
    arrive(inbox, "d.csv", SALES)
    assert "d.csv has the same contents as c.csv" in inbox.run(code=1).text
    assert total(inbox) == 350


@pytest.mark.parametrize(("choice", "right"), [(0, 350), (1, 700)])
def test_the_advice_for_alike_files_in_a_replace_works_again_and_again(inbox, choice, right):
    files = [arrive(inbox, name, SALES) for name in ("a.csv", "b.csv")]
    keys = load_as_advised(inbox, files, choice, mode="replace")
    assert total(inbox) == right
    assert load_as_advised(inbox, files, **keys) == keys
    assert total(inbox) == right


@pytest.mark.parametrize(("choice", "right"), [(0, 5), (1, 355)])
def test_the_advice_for_a_changed_file_works(inbox, choice, right):
    load_as_advised(inbox, arrive(inbox, "a.csv", SALES))
    load_as_advised(inbox, arrive(inbox, "a.csv", "id,amount\n3,5\n"), choice)
    assert total(inbox) == right


# The order of a merge

DATED = [
    ("x_31-12-2026.csv", "x_01-01-2027.csv"),
    ("x_12-31-2026.csv", "x_01-01-2027.csv"),
    ("x_2027-03-01.csv", "x_2027-03-02.csv"),
    ("x_20270301_2300.csv", "x_20270302_0100.csv"),
    ("x_2027-03-01T0900.csv", "x_2027-03-01T1000.csv"),
    ("x_2027-03-01_fixed.csv", "x_2027-03-02.csv"),
    ("x_31Jan2027.csv", "x_1Feb2027.csv"),
    ("x_2027-03-01_11-30-AM.csv", "x_2027-03-01_01-30-PM.csv"),
    ("x_2027-03-01 12.30 AM.csv", "x_2027-03-01 01.30 AM.csv"),
    ("x_30Sept2027.csv", "x_1Oct2027.csv"),
    ("x_12-2026.csv", "x_01-2027.csv"),
    ("x_2027030105_f.csv", "x_2027030205_ab3.csv"),
    ("2027/03/31/x.csv", "2027/04/01/x.csv"),
]
NUMBERED = [("part_9.csv", "part_10.csv"), ("claims.csv", "claims (1).csv"), ("x_jan.csv", "x_feb.csv")]
OLD, NEW = "id,v\n1,old\n2,only\n", "id,v\n1,new\n"
MERGED = {1: "new", 2: "only"}


@pytest.mark.parametrize("gap", [0, 5])
@pytest.mark.parametrize(("older", "newer"), DATED + NUMBERED)
def test_the_newer_file_of_one_load_wins(inbox, older, newer, gap):
    assert load_as_advised(inbox, [arrive(inbox, older, OLD), arrive(inbox, newer, NEW, gap)], **MERGE) == MERGE
    assert values(inbox) == MERGED


@pytest.mark.parametrize(("older", "newer"), DATED)
def test_a_dated_file_that_comes_late_loads_only_its_other_rows(inbox, older, newer):
    load_as_advised(inbox, arrive(inbox, newer, NEW), **MERGE)
    result = milkrun.Project(inbox.root).load(arrive(inbox, older, OLD, 5), "t", **MERGE)
    assert result.warnings == [f"{older} came after the newer {newer}, so 1 row of it changed nothing"]
    assert values(inbox) == MERGED


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(("choice", "winner"), [(0, "new"), (1, "old")])
@pytest.mark.parametrize(
    ("older", "newer"),
    [
        *NUMBERED[:2],
        ("Q4_2026.csv", "Q1_2027.csv"),
        ("y_31.12.23.csv", "y_01.01.24.csv"),
        ("x_20270301_10117.csv", "x_20270301_15320.csv"),
    ],
)
def test_names_and_times_that_disagree_stop_a_merge_and_each_advice_works(shop, older, newer, choice, winner, together):
    files = [arrive(shop, newer, NEW), arrive(shop, older, OLD, 5)]
    if not together:
        load_as_advised(shop, files[0], **MERGE)
    assert "order_by" in load_as_advised(shop, files, choice, **MERGE)
    assert values(shop) == {1: winner, 2: "only"}


def test_doubt_stops_nothing_unless_the_files_differ_on_a_key(shop):
    files = [arrive(shop, "north.csv", "id,v\n1,x\n1,a\n2,b\n"), arrive(shop, "south.csv", "id,v,w\n1,a,9\n3,c,9\n")]
    assert load_as_advised(shop, files, **MERGE) == MERGE
    assert load_as_advised(shop, arrive(shop, "west.csv", "id,v\n2,b\n4,d\n", -5), **MERGE) == MERGE
    assert values(shop) == {1: "a", 2: "b", 3: "c", 4: "d"}


def test_a_date_that_reads_both_ways_is_in_doubt_until_another_name_settles_it(inbox):
    loading(inbox, "mode: merge, key: id")
    arrive(inbox, "x_01-04-2027.csv", NEW)
    arrive(inbox, "x_12-03-2027.csv", OLD)
    assert "order_by" in inbox.run(code=1).text
    arrive(inbox, "x_13-03-2027.csv", OLD)
    inbox.run()
    assert values(inbox) == MERGED


@pytest.mark.parametrize("keys", ["", "purge: true"])
@pytest.mark.parametrize("names", [["x.csv"] * 3, ["f3a.csv", "c0de.csv", "9b.csv"], ["270330", "270331", "270401"]])
def test_a_feed_whose_files_come_in_order_needs_no_key(inbox, names, keys):
    loading(inbox, f"mode: merge, key: id, format: csv, {keys}")
    for day, name in enumerate(names):
        arrive(inbox, name, f"id,v\n1,day {day}\n", day)
        inbox.run()
        assert values(inbox) == {1: f"day {day}"}


def test_serial_numbers_that_happen_to_look_like_dates_stay_numbers(inbox):
    loading(inbox, "mode: merge, key: id")
    for at, number in enumerate((10012099, 10015000, 10016000, 10017000)):
        arrive(inbox, f"x_{number}.csv", "id,v\n" + ("9,other\n" if at else "1,old\n"))
    inbox.run()
    arrive(inbox, "x_10021900.csv", NEW, 5)
    inbox.run()
    assert values(inbox)[1] == "new"


def test_a_corrected_or_reloaded_file_changes_only_the_rows_that_no_newer_file_has(site):
    loading(site, "mode: merge, key: id")
    first = arrive(site, "x_2027-03-01.csv", OLD)
    site.run()
    arrive(site, "x_2027-03-02.csv", NEW)
    site.run()
    arrive(site, first.name, "id,v\n1,corrected\n2,corrected\n3,added\n", 5)
    site.run()
    site.cli("load", first, "--table", "t", "--mode", "merge", "--key", "id", "--reload")
    assert values(site) == {1: "new", 2: "corrected", 3: "added"}


def test_with_a_column_a_late_file_never_overwrites_a_higher_value(site):
    loading(site, "mode: merge, key: id, order_by: seq")
    arrive(site, "a.csv", "id,v,seq\n1,new,10\n1,old,9\n2,old,1\n3,old,\n4,new,1\n5,old,1\n")
    site.run()
    arrive(site, "b.csv", "id,v,seq\n1,old,2\n2,new,2\n2,old,\n3,new,1\n4,old,\n5,new,1\n6,new,1\n")
    site.run()
    assert values(site) == dict.fromkeys(range(1, 7), "new")


def test_a_column_to_order_by_must_exist_and_not_be_text_by_accident(inbox):
    file = arrive(inbox, "a.csv", "id,v,seq\n1,new,b\n1,old,a\n")
    options = ("--table", "t", "--mode", "merge", "--key", "id", "--order-by", "sqe")
    assert '"order_by": the load has no column "sqe"' in inbox.cli("load", file, *options, code=1).err
    assert load_as_advised(inbox, file, order_by="seq", **MERGE)["columns"] == {"seq": "text"}
    assert values(inbox) == {1: "new"}


def test_by_modified_time_a_file_that_was_written_earlier_is_late(inbox):
    load_as_advised(inbox, arrive(inbox, "a.csv", NEW, 5), order_by="modified", **MERGE)
    load_as_advised(inbox, arrive(inbox, "b.csv", OLD), order_by="modified", **MERGE)
    assert values(inbox) == MERGED


def test_a_late_file_stops_where_no_column_tells_whose_rows_it_would_change(shop):
    shop.sql("create table t (id int, v text, day date)")
    load_as_advised(shop, arrive(shop, "x_2027-03-02.csv", "id,v,day\n1,new,2027-03-02\n"), **MERGE)
    late = arrive(shop, "x_2027-03-01.csv", "id,v,day\n1,old,2027-03-01\n2,only,2027-03-01\n", 5)
    assert load_as_advised(shop, late, **MERGE)["order_by"] == "day"
    assert values(shop) == MERGED


@pytest.mark.parametrize("last", ["b_2027-04-30.csv", "b_2027-02-01.csv"])
def test_a_backlog_is_not_compared_with_every_loaded_file_but_a_late_one_in_it_is_found(inbox, monkeypatch, last):
    inbox.sql("create table t (id int, v text)")
    march, april = (
        [arrive(inbox, f"a_2027-{month}-{day:02}.csv", f"id,v\n{day},{month}\n", 60 - day) for day in range(1, 30)]
        for month in ("03", "04")
    )
    load_as_advised(inbox, march, **MERGE)
    pairs, compare = [], FileOrder.compare
    monkeypatch.setattr(FileOrder, "compare", lambda *given: pairs.append(given) or compare(*given))
    monkeypatch.setattr("milkrun.tasks.load.merge._MOST_PAIRS", 0)
    files = [*april, arrive(inbox, last, "id,v\n1,b\n")]
    if "-04-" in last:
        load_as_advised(inbox, files, **MERGE)
        assert len(pairs) < 10 * len(files) and set(values(inbox).values()) == {"04", "b"}
    else:
        assert f"{last} may be older" in refusal(inbox, files[1:], **MERGE)


def test_an_equal_row_of_a_doubtful_file_does_not_open_the_way_for_an_older_one(shop):
    load_as_advised(shop, arrive(shop, "part_10.csv", NEW), **MERGE)
    load_as_advised(shop, arrive(shop, "part_5.csv", NEW + "3,x\n", 1), **MERGE)
    assert "part_7.csv and part_10.csv" in refusal(shop, arrive(shop, "part_7.csv", OLD, 2), **MERGE)
    assert values(shop) == {1: "new", 3: "x"}


def test_a_merge_into_a_table_that_repeats_the_key_stops(site):
    site.sql("create table t (id int, v text); insert into t values (1, 'a'), (1, 'b')")
    loading(site, "mode: merge, key: id")
    arrive(site, "a.csv", NEW)
    assert "already has 2 rows with id = 1" in site.run(code=1).text.lower()
    assert site.sql("select v from t order by v") == [("a",), ("b",)]


def test_a_header_alone_empties_a_table_only_if_that_is_allowed(shop):
    empty = arrive(shop, "empty.csv", "id,amount\n")
    for file in (empty, empty, arrive(shop, "a.csv", SALES)):
        assert load_as_advised(shop, file, mode="replace") == {"mode": "replace"}
    shop.cli("load", empty, "--table", "t", "--mode", "replace", code=1)
    assert total(shop) == 350
    assert load_as_advised(shop, empty, mode="replace")["allow_empty"]
    assert shop.sql("select count(*) from t") == [(0,)]


# Markers


@pytest.mark.parametrize(("ready", "marker"), [("{name}.done", "a.csv.done"), ("ok_{stem}", "ok_a"), ("_OK", "_OK")])
@pytest.mark.parametrize("pattern", ["*", "a*.csv"])
def test_a_file_loads_once_its_marker_is_there_and_both_are_purged(inbox, ready, marker, pattern):
    loading(inbox, f"ready: '{ready}', purge: true", pattern)
    arrive(inbox, "a.csv", SALES, 1)
    assert f"a.csv lacks {marker}" in inbox.run(code=1).text
    arrive(inbox, marker, "", 0)
    assert "older than the file" in inbox.run(code=1).text
    arrive(inbox, marker, "", 1)
    inbox.run()
    assert total(inbox) == 350 and inbox.files("inbox") == []


def test_a_control_file_is_awaited_is_no_data_and_goes_with_its_file(inbox):
    loading(inbox, "control_file: '{stem}.ctl', purge: true")
    arrive(inbox, "a.csv", SALES, 1)
    arrive(inbox, "tomorrow.ctl", "7")
    assert "a.csv lacks a.ctl" in inbox.run(code=1).text
    arrive(inbox, "a.ctl", "2")
    inbox.run()
    assert total(inbox) == 350 and inbox.files("inbox") == ["tomorrow.ctl"]


def test_a_marker_stays_while_another_file_needs_it(inbox):
    loading(inbox, "ready: '{stem}.ok', purge: true", "*.csv")
    for name in ("a.csv", "a.json", "a.ok"):
        arrive(inbox, name, SALES)
    inbox.run()
    assert inbox.files("inbox") == ["a.json", "a.ok"]


@pytest.mark.parametrize(("mode", "status"), [("append", "succeeded"), ("replace", "skipped")])
def test_an_optional_file_without_its_marker_is_named_and_never_leaves_half_a_replace(inbox, mode, status):
    loading(inbox, f"ready: '{{name}}.done', if_missing: skip, mode: {mode}")
    for name, text in {"a.csv": SALES, "a.csv.done": "", "b.csv": "id,amount\n3,1\n"}.items():
        arrive(inbox, name, text)
    run = inbox.run()
    assert run.statuses == {"l": status} and "b.csv lacks b.csv.done" in run.text
    assert mode == "replace" or total(inbox) == 350


def test_a_file_that_is_loaded_needs_no_marker_and_markers_named_by_hand_are_no_data(inbox):
    old = arrive(inbox, "a.csv", SALES)
    inbox.cli("load", old, "--table", "t")
    files = [old, arrive(inbox, "b.csv", "id,amount\n3,1\n")]
    assert "b.csv lacks" in inbox.cli("load", *files, "--table", "t", "--ready", "{name}.done", code=1).err
    inbox.cli("load", *files, arrive(inbox, "b.csv.done"), "--table", "t", "--ready", "{name}.done")
    assert total(inbox) == 351


def test_a_wait_counts_only_files_with_markers(inbox):
    inbox.pipeline("tasks: {w: {wait: {stage: inbox, pattern: '*', ready: '{name}.done'}}}")
    arrive(inbox, "a.csv", SALES)
    arrive(inbox, "b.csv.done")
    assert "a.csv lacks a.csv.done" in inbox.run(code=1).text
    arrive(inbox, "a.csv.done")
    assert "found a.csv" in inbox.run().text


def says(process, words):
    return any(words in line for line in process.stdout)


def test_a_load_with_a_timeout_waits_for_the_marker(inbox):
    loading(inbox, "ready: '{name}.done'", task="timeout: 5m")
    arrive(inbox, "a.csv", SALES)
    run = inbox.start("run", "p")
    assert says(run, "a.csv lacks a.csv.done")
    arrive(inbox, "a.csv.done")
    assert run.wait() == 0 and total(inbox) == 350


def test_a_load_that_times_out_names_the_file_and_its_marker(inbox):
    loading(inbox, "ready: '{name}.done'", task="timeout: 2s")
    arrive(inbox, "a.csv", SALES)
    task = inbox.run(code=1).json["tasks"]["l"]
    assert task["status"] == "failed"
    assert task["error"] == "timed out after 2s, waiting for markers in inbox: a.csv lacks a.csv.done"


# Files that are open


@on_linux
@pytest.mark.parametrize("way", ["wait", "load", "by hand"])
def test_a_file_is_not_read_or_purged_while_its_writer_pauses(inbox, way):
    loading(inbox, "purge: true")
    if way == "wait":
        inbox.pipeline("tasks: {w: {wait: {stage: inbox, pattern: '*'}}}")
    path = arrive(inbox, "a.csv", "id,amount\n1,100\n2,2")
    with path.open("a") as writer:
        run = inbox.start(*(("load", path, "--table", "t") if way == "by hand" else ("run", "p")))
        assert says(run, f"(process {os.getpid()}) to finish writing a.csv")
        assert path.exists() and run.poll() is None
        writer.write("50\n")
        writer.flush()
        os.utime(path, (time.time() - 60,) * 2)
    assert run.wait() == 0
    assert way == "wait" or total(inbox) == 350


@on_linux
def test_a_loaded_file_that_is_open_again_is_not_purged(inbox):
    loading(inbox)
    path = arrive(inbox, "a.csv", SALES)
    inbox.run()
    loading(inbox, "purge: true")
    with path.open("a"):
        assert "has it open for writing" in inbox.run().text
    with path.open("r"):
        inbox.run()
    assert not path.exists()


@on_linux
def test_a_program_does_not_wait_for_itself(inbox):
    with arrive(inbox, "a.csv", SALES).open("a") as file:
        milkrun.Project(inbox.root).load(file.name, "t")
    assert total(inbox) == 350


AS_ANOTHER_ACCOUNT = """
import fcntl, os, sys
from milkrun.stages.open_files import writers_of
os.chdir(sys.argv[1])
os.setuid(65534)
print(*writers_of(["a.csv"]).get("a.csv", ["nobody"]))
"""


@on_linux
@pytest.mark.skipif(sys.platform == "linux" and os.getuid() != 0, reason="only root can take another account")
@pytest.mark.parametrize(
    ("owner", "writer", "seen"), [(65534, 0, "another process"), (0, 65534, "cat (process"), (0, 0, "nobody")]
)
def test_a_writer_is_seen_if_the_file_or_the_process_is_of_this_account(inbox, owner, writer, seen):
    path = arrive(inbox, "a.csv", SALES)
    os.chown(path, owner, -1)
    with path.open("a") as file:
        process = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file, user=writer)
    with process:
        looked = subprocess.check_output([sys.executable, "-c", AS_ANOTHER_ACCOUNT, path.parent], text=True)
    assert looked.startswith(seen)


def test_a_hash_sign_in_a_name_is_no_number(project):
    files = [arrive(project, "claim#.csv", "id,v\n1,old\n"), arrive(project, "claim2.csv", "id,v\n1,new\n", minute=5)]
    load_as_advised(project, files, **MERGE)
    assert values(project) == {1: "new"}
