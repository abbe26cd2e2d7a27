"""Write-audit-publish."""

import json
import threading

from sources.setups import load, loaded
from support.project import eventually


def test_rules_see_the_table_as_it_would_be(site):
    rules = [
        {"row_count": {"max": 2}},
        {"references": {"column": "parent", "to": "t.id"}},
        {"sql": "select t.id from t join t as other on other.id = t.id + 10"},
        {
            "reconcile": {
                "left": "select id from t",
                "right": {"warehouse": "other", "query": "from range(1, 3) r(id)"},
                "key": "id",
            },
            "severity": "warn",
        },
    ]
    for day, (number, parent, failed) in enumerate([(1, 1, 0), (11, 5, 2), (2, 1, 0), (3, 1, 1)], 1):
        load(site, query=f"select {number} as id, {parent} as parent", rules=rules)
        record = loaded(site, f"2024-01-0{day}", code=int(failed > 0))
        assert (
            (f"{failed} of 4 rules failed" in record["error"]) if failed else len(record["warnings"]) == (number == 1)
        )
    assert site.sql("select id from t order by 1") == [(1,), (2,)]


def test_a_first_load_that_fails_its_rules_leaves_no_table(site):
    load(site, query="select 1 as id", source="other", rules=[{"range": {"column": "id", "min": 2}}])
    assert "id=1" in loaded(site, code=1)["error"]
    site.cli("sql", "select * from t", code=1)


def test_a_view_is_either_up_to_date_or_refused(site, engine):
    load(site, {"v": {"after": "l", "sql": "create or replace view v as select * from t"}}, query="select 1 as id")
    loaded(site)
    load(site, query="select 2 as id", rules=[{"sql": "select * from v where id = 2"}])
    expected = "1 of 1 rule failed" if engine in ("duckdb", "postgres") else "does not show the new rows yet"
    assert expected in loaded(site, "2024-01-02", code=1)["error"]


def test_a_file_that_failed_is_neither_entered_nor_purged_and_rules_hold_with_nothing_new(project):
    project.settings("stages: {inbox: {url: inbox}}")
    keys = {"stage": "inbox", "pattern": "*.csv", "purge": True}
    load(project, **keys, rules=[{"unique": "id"}])
    project.write("inbox/a.csv", "id\n1\n1\n")
    loaded(project, code=1)
    assert project.files("inbox") == ["a.csv"]
    project.write("inbox/a.csv", "id\n1\n2\n")
    loaded(project)
    load(project, **keys, rules=[{"row_count": {"min": 3}}])
    assert "1 of 1 rule failed" in loaded(project, code=1)["error"]
    load(project, **keys | {"pattern": "none.csv", "if_missing": "continue"}, rules=[{"row_count": {"min": 3}}])
    assert "1 of 1 rule failed" in loaded(project, code=1)["error"]


def test_a_reader_never_sees_rows_that_are_being_judged(project, postgres_url):
    import psycopg

    project.settings(json.dumps({"warehouses": {"default": {"type": "postgres", "url": postgres_url}}}))
    load(project, query="select 1 as id", mode="replace")
    loaded(project)
    waits = "select id from t where pg_advisory_xact_lock(7) is not null"
    load(project, query="select 2 as id", mode="replace", rules=[{"sql": waits}])
    seen = []
    with psycopg.connect(postgres_url, autocommit=True) as reader:

        def read_while_the_rule_waits():
            try:
                eventually(lambda: reader.execute("select 1 from pg_locks where not granted").fetchall())
                seen.extend(reader.execute("select id from t").fetchall())
            finally:
                reader.execute("select pg_advisory_unlock(7)")

        reader.execute("select pg_advisory_lock(7)")
        thread = threading.Thread(target=read_while_the_rule_waits)
        thread.start()
        loaded(project, code=1)
        thread.join()
        assert seen == reader.execute("select id from t").fetchall() == [(1,)]


def test_a_query_on_the_way_to_a_report_loads_only_rows_that_pass_their_check(project):
    tasks = {
        "seed": {"sql": "create or replace table raw as select 1 as id"},
        "check": {"after": "seed", "check": {"table": "raw", "rules": [{"unique": "id"}]}},
        "report": {"after": "l", "report": {"query": "select * from t"}},
    }
    project.pipeline("tasks: {s: {sql: insert into raw values (1)}}", "spoil")
    load(project, tasks, {"after": "check"}, query="select * from raw", mode="replace")
    loaded(project)
    project.cli("run", "spoil")
    assert project.run("--date", "2024-01-01", "--task", "l", code=1).statuses["check"] == "failed"
    assert project.sql("select id from t") == [(1,)]
