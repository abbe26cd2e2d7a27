"""What every warehouse must do alike, through the real command."""

import json
import re
import sys
from contextlib import nullcontext

import openpyxl
import pytest
from support.mail import attached_rows
from support.tasks import execute, reader_of, task_context

from milkrun.core.errors import MilkrunError
from milkrun.tasks.check import evaluate
from milkrun.tasks.check.guard import read_checked, verify_checks
from milkrun.tasks.load.ledger import Ledger
from milkrun.warehouses.base import RowsAdded, ScriptWatch
from milkrun.warehouses.types import TableName

DAY = ("--date", "2024-06-02")
TYPES = """id,amount,ratio,ok,day,moment,zoned,zip,note
1,1234.50,1.5e-7,true,2024-03-01,2024-03-01 06:00:00.25,2024-06-01T23:30:00Z,00501,"O'Brien \\ ""x"", é"
9007199254740993,-0.05,2.5,false,1850-01-02,2024-03-01 00:00:00,2024-01-01T00:00:00+05:30,02116,""
3,,,,,,,,
"""
AS_REPORTED = """id,amount,ratio,ok,day,moment,zoned,zip,note
1,1234.50,1.5e-07,true,2024-03-01,2024-03-01 06:00:00.25,2024-06-02 05:00:00+05:30,00501,"O'Brien \\ ""x"", é"
3,,,,,,,,
9007199254740993,-0.05,2.5,false,1850-01-02,2024-03-01 00:00:00,2024-01-01 00:00:00+05:30,02116,""
"""
METRICS = """column_name, total_count, not_null_count, null_count, blank_count, distinct_values_count, min_value,
    max_value, min_length, max_length, numeric_only_values_count, alphabets_only_values_count,
    alphanumeric_only_values_count, contains_special_char_count, top_ten_distinct_values, histogram"""


def run(site, tasks, *arguments, code=0, head="", **files):
    for name, content in files.items():
        site.write(f"inbox/{name}.csv", content.encode())
    site.pipeline(f"schedule: daily\n{head}\ntasks:\n" + "".join(f"  {task}\n" for task in tasks))
    return site.run(*DAY, *arguments, code=code).json["tasks"]


def load(keys="", pattern="*.csv", table="raw.t", name="load", beside=""):
    return f"{name}: {{load: {{stage: inbox, pattern: '{pattern}', table: {table}, {keys}}}, {beside}}}"


def report_text(site):
    return next((site.root / "reports").rglob("*.csv")).read_text()


def test_every_type_comes_back_as_it_was_loaded(site):
    query = "select id, amount, ratio, ok, day, moment, zoned, zip, note from raw.t order by id"
    run(site, [load(), f"r: {{after: load, report: {{query: '{query}'}}}}"], a=TYPES)
    assert report_text(site) == AS_REPORTED


def test_a_file_loads_once_with_its_rejects_and_its_ledger_entry(site):
    for _ in range(2):
        run(site, [load("on_error: continue")], a="A,b\n1,x\n2,y,z\n3,w\n")
    assert site.sql("select a, _file from raw.t order by a") == [(1, "a.csv"), (3, "a.csv")]
    assert site.sql("select file, row_count, rejected_count from milkrun.loads") == [("a.csv", 2, 1)]
    assert site.sql("select table_name, line, raw from milkrun.rejects") == [("raw.t", 3, "2,y,z")]


def test_rows_are_not_kept_without_their_ledger_entry(site, monkeypatch):
    run(site, [load()], a="a\n1\n")
    site.sql("drop table raw.t")

    def fail(*_, **__):
        raise OSError("cut off")

    for files, expected in (({}, [(1,)]), ({"b": "a\n2\n"}, [(1,), (2,)])):
        with monkeypatch.context() as patch:
            patch.setattr(Ledger, "record", fail)
            run(site, [load()], code=1, **files)
        run(site, [load()])
        assert site.sql("select a from raw.t order by a") == expected


def test_merge_replace_and_reload(site):
    merge = [load("mode: merge, key: id")]
    run(site, merge, a="id,v\n1,a\n2,b\n1,c\n")
    run(site, merge, b="V,ID\nd,2\ne,3\n")
    assert site.sql("select id, v from raw.t order by id") == [(1, "c"), (2, "d"), (3, "e")]
    run(site, [load("mode: replace", "b.csv")])
    run(site, [load("purge: true", "b.csv")], "--reload")
    assert site.sql("select id from raw.t order by id") == [(2,), (3,)] and site.files("inbox") == ["a.csv"]


def allow_rewriting(site, patterns):
    settings = site.root / "milkrun.yml"
    settings.write_text(
        re.sub('"type": "(snowflake|bigquery)"', rf'\g<0>, "may_rewrite": {patterns}', settings.read_text())
    )


def test_a_table_gains_columns_and_widens_without_changing_a_value(site):
    allow_rewriting(site, "[RAW.*]")
    run(site, [load()], a="n,late\n1,\n")
    run(
        site,
        [load(), "r: {after: load, report: {query: 'select n, late, more from raw.t order by n'}}"],
        b="n,late,more\n2.25,7,x\n",
    )
    assert report_text(site) == "n,late,more\n1.00,,\n2.25,7,x\n"


def test_nothing_is_rounded_into_a_table_of_ones_own(site):
    site.sql("create schema if not exists raw; create table raw.t (n integer, d decimal(3, 1))")
    assert "a.csv:2" in run(site, [load()], code=1, a="n,d\n2.5,1.5\n")["load"]["error"]
    assert "a.csv:2" in run(site, [load()], code=1, a="n,d\n2,1.55\n")["load"]["error"]
    run(site, [load()], a="n,d\n2,1.5\n")
    assert site.sql("select n from raw.t") == [(2,)]


def test_a_script_is_one_transaction_and_its_values_stay_values(site):
    run(site, [load()], a="n,note,day\n1,a,2024-01-01\n")
    insert = "insert into raw.t (n, note, day) values (5-{{ params.n }}, {{ params.note }}, {{ run.date }})"
    head = "params: " + json.dumps({"n": -1, "note": "it's \\' ; -- \"x\"\n$$"})
    run(site, [f's: {{sql: "{insert}; insert into raw.nowhere values (1)"}}'], code=1, head=head)
    run(site, [f's: {{sql: "{insert}"}}'], head=head)
    assert site.sql("select n, note, day from raw.t where n > 1") == [(6, "it's \\' ; -- \"x\"\n$$", "2024-06-02")]


@pytest.fixture
def context(site):
    with task_context(site) as context:
        execute(context, "create table t (n int)", "insert into t values (1)", "create table u (n int)")
        yield context


def test_views_are_told_from_tables(context):
    execute(context, "create schema mart", "create view mart.V as select 70 as n")
    execute(context, "create view w as select n from mart.V where n < 80")
    names = map(TableName.read, ["mart.v", "w", "t", "v", "nowhere.t", "no.such.t", "it's"])
    with context.warehouse() as warehouse:
        found = warehouse.view_definitions(list(names))
        assert warehouse.view_definitions([]) == {}
    assert {str(name): re.findall("[78]0", sql) for name, sql in found.items()} == {"mart.v": ["70"], "w": ["80"]}


def watched(context, script, error=None, **watch):
    """The statements that may have added rows for good, and the rows that they have added to `u`."""
    in_doubt = set()

    def may_commit(position):
        with context.warehouse() as other:  # Told before the row can be seen.
            assert not other.value(f"select count(*) from u where n = {position}")
        in_doubt.add(position)

    inserts = [at for at, statement in enumerate(script) if statement.startswith("insert")]
    watch = ScriptWatch(inserts=inserts, may_commit=may_commit, undone=in_doubt.remove, **watch)
    with context.warehouse() as warehouse, pytest.raises(error) if error else nullcontext() as caught:
        warehouse.run_script(script, watch)
    if error is RowsAdded:
        assert caught.value.position in watch.must_add_nothing and not caught.value.retryable
    with context.warehouse() as warehouse:
        rows = {n for (n,) in warehouse.fetch("select n from u").rows}
        warehouse.run_script(["delete from u where true"])
    return in_doubt, rows


def add(position):
    return f"insert into u values ({position})"


ADD_NOTHING, FAIL = "insert into u select n from t where n < 0", "delete from nowhere where true"


def test_a_script_tells_which_inserts_may_have_been_committed(context):
    assert watched(context, [add(0)]) == ({0}, {0})
    assert watched(context, [ADD_NOTHING]) == (set(), set())
    assert watched(context, [add(0), add(1), FAIL], MilkrunError) == (set(), set())
    assert watched(context, ["create table a (n int)", FAIL, add(2)], MilkrunError) == (set(), set())
    assert watched(context, ["begin transaction", add(1), "commit", FAIL], MilkrunError) == ({1}, {1})
    in_doubt, rows = watched(context, [add(0), "create table b (n int)", FAIL], MilkrunError)
    assert in_doubt == rows  # Where DDL commits, both hold the row.


def test_an_insert_that_must_add_nothing_is_rolled_back(context):
    assert watched(context, [ADD_NOTHING], must_add_nothing=[0]) == (set(), set())
    assert watched(context, [ADD_NOTHING, add(1)], must_add_nothing=[0]) == ({1}, {1})
    for script in (
        [add(0)],
        [add(0), add(1)],
        ["create table a (n int)", add(1)],
        ["create table b (n int)", "begin transaction", add(2)],
    ):
        assert watched(context, script, RowsAdded, must_add_nothing=[len(script) - 1]) == (set(), set())


def test_a_change_token_changes_with_the_rows(context):
    def token():
        with context.warehouse() as warehouse:
            return warehouse.change_token([TableName(("t",)), TableName(("missing",))])

    seen = [token()]
    for change in ("update t set n = 2 where true", "insert into t values (3)", "truncate table t"):
        assert seen[-1] is not None and token() == seen[-1]
        execute(context, change)
        assert token() not in seen
        seen.append(token())


def checked_sum(reader, writes=()):
    """Another connection makes one of the `writes` each time that the rules have passed and the rows are to be read."""
    writes = list(writes)

    def work():
        if writes:
            execute(reader, writes.pop(0))
        return warehouse.value("select sum(n) from t")

    with reader.warehouse() as warehouse:
        return read_checked(reader, warehouse, work)


NOT_NEGATIVE = "{table: t, rules: [range: {column: n, min: 0}]}"
SPOIL = "insert into t values (-70)"


def test_rows_that_changed_after_their_check_are_checked_again(context):
    reader = reader_of(context, NOT_NEGATIVE)
    execute(context, "insert into t values (2)")
    assert checked_sum(reader) == 3
    execute(context, SPOIL)
    with pytest.raises(MilkrunError, match=r'(?s)changed after the check "c0".*nothing was built.*n=-70') as caught:
        checked_sum(reader)
    assert not caught.value.retryable


@pytest.mark.parametrize("tables", [["t"], None])
def test_a_write_between_the_rules_and_the_query_is_not_read(context, engine, tables):
    reader = reader_of(context, NOT_NEGATIVE, tables=tables)
    if engine in ("duckdb", "postgres"):
        assert checked_sum(reader, [SPOIL]) == 1
    else:
        with pytest.raises(MilkrunError, match="changed after the check"):
            checked_sum(reader, [SPOIL])


def test_rows_that_keep_changing_are_read_from_a_snapshot_or_not_at_all(context, engine):
    reader, writes = reader_of(context, NOT_NEGATIVE), ["insert into t values (1)"] * 3
    if engine in ("duckdb", "postgres"):
        assert checked_sum(reader, writes) == 1
    else:
        assert checked_sum(reader, writes[1:]) == 3
        with pytest.raises(MilkrunError, match=r"rows of t changed each of the 3 times.*copy the rows"):
            checked_sum(reader, writes)


def test_checks_are_not_evaluated_again_while_nothing_changes(context, monkeypatch):
    evaluations = []
    monkeypatch.setattr(
        evaluate, "planned", lambda *given, real=evaluate.planned: evaluations.append(1) or real(*given)
    )
    context.resources.release_idle()
    for _ in range(3):
        assert checked_sum(reader_of(context, NOT_NEGATIVE)) == 1
        context.resources.release_idle()
    assert len(evaluations) == 1
    with pytest.raises(MilkrunError, match="changed after the check"):
        checked_sum(reader_of(context, NOT_NEGATIVE), [SPOIL])


def test_a_script_copies_no_row_that_its_check_would_fail(context, engine):
    reader = reader_of(context, NOT_NEGATIVE)

    def publish(after_the_rules):
        with reader.warehouse() as warehouse, verify_checks(reader, warehouse) as verify:
            watch = ScriptWatch(before=lambda: (verify(), after_the_rules()))
            return warehouse.run_script(["insert into u select n from t"], watch)

    if engine == "duckdb":  # No other writer gets a turn during a script.
        assert publish(lambda: None) == 1
        execute(context, SPOIL)
    elif engine == "postgres":
        assert publish(lambda: execute(context, SPOIL)) == 1
    else:
        with pytest.raises(MilkrunError, match="changed while this task read them"):
            publish(lambda: execute(context, SPOIL))
    execute(context, "delete from u where true")
    with pytest.raises(MilkrunError, match="changed after the check"):
        publish(lambda: None)
    with context.warehouse() as warehouse:
        assert warehouse.value("select count(*) from u") == 0


def test_no_report_leaves_after_an_outside_write_that_its_check_forbids(site):
    site.sql("create table t (n int); insert into t values (1); create view v as select n from t")
    outsider = json.dumps([sys.executable, "-m", "milkrun", "sql", SPOIL])
    tasks = [
        f"c: {{check: {NOT_NEGATIVE}}}",
        f"outsider: {{after: c, command: {outsider}, reads: [], writes: [elsewhere]}}",
        "r: {after: outsider, report: {query: select n from v, send: {to: a@example.com}}, retries: 2}",
    ]
    report = run(site, tasks, code=1)["r"]
    assert 'changed after the check "c"' in report["error"] and report["attempts"] == 1
    assert not site.outbox() and not site.files()


def test_a_script_may_empty_the_table_that_was_checked_for_it(site):
    site.sql("create table t (n int); insert into t values (1); create table u (n int)")
    publish = "insert into u select n from t; delete from t where true"
    run(site, ["c: {check: {table: t, rules: [row_count: {min: 1}]}}", f"s: {{after: c, sql: '{publish}'}}"])
    assert site.sql("select n from u") == [(1,)]


def test_the_connection_is_in_the_pipelines_time_zone(site):
    run(site, ["r: {report: {query: 'select cast({{ run.at }} as date) as day'}}"])
    assert report_text(site) == "day\n2024-06-02\n"


def test_the_profile_equals_duckdbs(site):
    words = ["a", "B", "é", "12", " 7 ", "a1", "  ", "a-b", "Z z", "a", "line\nbreak"]
    more = "word,n\n" + "".join(f'"{word}",{at * at - 5}\n' for at, word in enumerate(words))
    tasks = []
    for warehouse in ("default", "other"):
        tasks += [
            load("", f"{name}.csv", f"raw.{name}", f"{name}_{warehouse}", f"warehouse: {warehouse}") for name in "ab"
        ]
        after = f"after: [a_{warehouse}, b_{warehouse}], warehouse: {warehouse}"
        tasks.append(f"p_{warehouse}: {{{after}, profile: {{table: raw.*}}}}")
    for _ in range(2):
        run(site, tasks, a=TYPES, b=more)
    query = f"select {METRICS} from milkrun.metrics where column_name <> 'ratio'"
    ours, duckdbs = (site.cli("sql", query, "--json", "--warehouse", name).json for name in ("default", "other"))
    assert sorted(ours, key=str) == sorted(duckdbs, key=str) and len(ours) == 12


def test_every_rule_finds_its_failures(site):
    rules = [
        "{not_null: note, into: audit.missing}",
        "{unique: id}",
        "{row_count: {min: 4}}",
        "{range: {column: amount, min: 0}}",
        "{accepted_values: {column: note, values: [ab]}}",
        "{pattern: {column: note, regex: 'a[a-z]'}}",
        "{references: {column: id, table: raw.keys}}",
        "{freshness: {column: day, max_age: 1d}}",
        "{sql: select id from raw.t where id = 2}",
        "{anomaly: {metric: total_count}}",
        "{schema: unchanged}",
    ]
    check = f"c: {{after: [load, keys], check: {{table: RAW.T, rules: [{', '.join(rules)}]}}}}"
    rows = "id,amount,note,day\n1,1.50,ab,2024-01-01\n1,-2.00,abc,2024-01-02\n2,3.00,,2024-01-03\n"
    tasks = [load("", "a.csv"), load("", "k.csv", "raw.keys", "keys"), check]
    found = run(site, tasks, code=1, a=rows, k="id\n1\n")["c"]["details"]["rules"]
    assert [(rule["status"], rule["failing_count"]) for rule in found] == [
        *(("failed", count) for count in (1, 1, None, 1, 1, 1, 1, None, 1)),
        *[("passed", None)] * 2,
    ]
    assert all(rule["expected"] for rule in found) and found[3]["sample"][0]["amount"] == "-2.00"
    assert site.sql("select id from audit.missing") == [(2,)]
    assert site.sql("select count(*) from milkrun.checks") == [(11,)]


@pytest.mark.parametrize("checked_on", ["default", "other"])
def test_reconciliation_across_two_warehouses(site, checked_on):
    sides = ", ".join(
        f"{side}: {{query: 'select id, amount from raw.t', warehouse: {name}}}"
        for side, name in (("left", "default"), ("right", "other"))
    )
    rule = f"{{reconcile: {{{sides}, key: id}}, into: audit.breaks, severity: warn}}"
    check = f"c: {{after: [load, right], warehouse: {checked_on}, check: {{rules: [{rule}]}}}}"
    tasks = [load("", "a.csv"), load("", "b.csv", name="right", beside="warehouse: other"), check]
    run(site, tasks, a="id,amount\n1,1.50\n2,2.50\n3,3.50\n", b="id,amount\n1,1.50\n2,2.51\n4,4.50\n")
    breaks = site.cli("sql", "select * from audit.breaks order by id", "--json", "--warehouse", checked_on).json
    assert [(each["id"], each["break"]) for each in breaks] == [
        (2, "different"),
        (3, "missing on the right"),
        (4, "missing on the left"),
    ]


def test_when_changed_and_for_each(site):
    each = (
        "e: {after: load, when: {changed: raw.t}, for_each: select n from raw.t, command: [touch, 'seen-{{ row.n }}']}"
    )
    statuses = [run(site, [load(), each], **files)["e"]["status"] for files in ({"a": "n\n1\n"}, {}, {"b": "n\n2\n"})]
    assert statuses == ["succeeded", "skipped", "succeeded"] and len(list(site.root.glob("seen-*"))) == 2


def test_a_burst_and_an_empty_report(site):
    burst = "burst: {by: k, recipients: 'select distinct k from raw.t'}, send: {to: 'p{{ row.k }}@example.com'}"
    totals = "select k, sum(amount) as total, count(*) as n from raw.t group by k"
    tasks = [load(), f"r: {{after: load, report: {{query: '{totals}', {burst}}}}}"]
    tasks.append("none: {after: load, report: {query: 'select k, amount from raw.t where k < 0'}}")
    for _ in range(2):
        run(site, tasks, a="k,amount\n1,1.25\n2,5.50\n1,2.25\n")
    assert [(mail["To"], attached_rows(mail)) for mail in sorted(site.outbox(), key=lambda mail: mail["To"])] == [
        ("p1@example.com", [{"k": "1", "total": "3.50", "n": "2"}]),
        ("p2@example.com", [{"k": "2", "total": "5.50", "n": "1"}]),
    ]
    assert next(site.root.rglob("none.csv")).read_text() == "k,amount\n"


def test_widening_rewrites_no_table_unasked(site, engine):
    allow_rewriting(site, "[t, raw.other]")
    run(site, [load()], a="k,amount,day\n1,1,2024-01-01\n")
    site.sql("update raw.t set k = 2 where k = 1")
    steps = {
        "b": ("3,1.5,2024-01-01", ["snowflake"]),
        "c": ("4,1.2345678,2024-01-01", ["snowflake"]),
        "d": ("5,1,2024-01-01 06:00:00", ["snowflake", "bigquery"]),
    }
    rows = [(2,)]
    for name, (row, refusing) in steps.items():
        task = run(site, [load("", f"{name}.csv")], code=int(engine in refusing), **{name: f"k,amount,day\n{row}\n"})
        assert ('"may_rewrite"' in (task["load"].get("error") or "")) == (engine in refusing)
        rows += [] if engine in refusing else [(int(row[0]),)]
    assert site.sql("select k from raw.t order by k") == rows


def test_a_float_can_be_a_merge_key(site):
    merge = [load("mode: merge, key: x, columns: {x: float}")]
    run(site, merge, a="x,v\n0.1,a\n0.10,b\n0.0,c\n-0.0,d\n")
    run(site, merge, b="x,v\n1e-1,e\n")
    assert site.sql("select v from raw.t order by v") == [("d",), ("e",)]


def test_a_wrong_query_fails_plainly_and_is_not_retried(site):
    task = run(site, ["r: {report: {query: select * from raw.nowhere}, retries: 3}"], code=1)["r"]
    assert task["attempts"] == 1 and "nowhere" in task["error"].lower()
    assert "pg_tables" not in site.cli("sql", "select * from tables_x", code=1).text


def test_the_demo_gives_the_same_workbooks_and_metrics(project, warehouse_keys, tmp_path):
    project.root = tmp_path / "demo"
    project.cli("demo")
    there = {
        "warehouses": {"default": warehouse_keys | ({"path": "x.duckdb"} if warehouse_keys["type"] == "duckdb" else {})}
    }
    there |= {
        "stages": {"inbox": {"url": "data/inbox"}, "reports": {"url": "there"}},
        "channels": {"email": {"type": "outbox"}},
    }
    with (project.root / "milkrun.yml").open("a") as settings:
        settings.write(f"environments: {json.dumps({'there': there})}\n")
    project.cli("run", "claims", "--env", "there")

    def cells(folder):
        books = map(openpyxl.load_workbook, sorted((project.root / folder).rglob("*.xlsx")))
        return [[(cell.value, cell.number_format) for sheet in book for row in sheet for cell in row] for book in books]

    assert project.files("there") == project.files("reports") and cells("there") == cells("reports")
    query = f"select {METRICS} from milkrun.metrics order by column_name"
    assert project.cli("sql", query, "--json", "--env", "there").json == project.cli("sql", query, "--json").json
