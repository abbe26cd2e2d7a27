import json
import subprocess
import sys

import pytest

from milkrun.config.model.quality import RULE_KINDS
from milkrun.core.kinds import RULES

CLAIMS = """select * from (values
    (1, 'a', 10.50, date '2024-01-01'),
    (2, null, -3.00, date '2024-01-02'),
    (2, 'O''Brien', null, date '2024-01-09')
) v(id, partner, amount, day)"""


def prepare(project, rules, table=CLAIMS, keys=""):
    project.cli("sql", f"create or replace table t as {table}")
    project.pipeline(f"""
        params: {{least: 0}}
        tasks:
          verify:
            check: {{table: t, {keys} rules: [{rules}]}}
          next: {{after: verify, sql: select 1}}
    """)


def check(project, rules, table=CLAIMS, keys="", code=1):
    prepare(project, rules, table, keys)
    return project.run("--date", "2024-01-05", code=code)


def stored(project, columns="status, failing_count"):
    return project.sql(f"select {columns} from milkrun.checks")


def test_every_key_of_a_rule_has_a_planner():
    assert set(RULE_KINDS) <= set(RULES.built_in)


def test_a_failed_check_explains_each_rule_and_holds_what_follows(project):
    outcome = check(
        project,
        """not_null: [ID, partner], unique: id, row_count: {min: 4}, range: {column: amount, min: 0},
           {name: late, sql: "select id from t where day > {{ run.date }}"}""",
    )
    assert outcome.statuses == {"verify": "failed", "next": "held"}
    assert outcome.json["tasks"]["verify"]["error"].splitlines() == [
        "5 of 6 rules failed on t",
        "not_null partner: expected no NULL, found 1 row with NULL",
        "  partner=NULL, id=2, amount=-3.00, day=2024-01-02",
        "unique id: expected each value once, found 1 repeated value",
        "  id=2, times=2",
        "row_count: expected at least 4, found 3 rows",
        "range amount: expected at least 0, found 1 row outside",
        "  amount=-3.00, id=2, partner=NULL, day=2024-01-02",
        "late (sql select id from t where day > {{ run.date }}): expected no rows, found 1 row",
        "  id=2",
    ]
    assert [row[0] for row in stored(project)] == ["passed"] + ["failed"] * 5
    assert json.loads(stored(project, "sample")[2][0]) == [{"id": "2", "times": "2"}]
    assert outcome.json["tasks"]["verify"]["details"]["rules"][2]["sample"] == [{"id": "2", "times": "2"}]


def test_the_owner_is_mailed_the_failed_rule(project):
    project.settings("on_failure: {to: owner@example.com}")
    check(project, "unique: id")
    (alert,) = project.outbox()
    assert "id=2, times=2" in alert.get_body(["plain"]).get_content()


def test_a_run_repeated_after_the_fix_replaces_its_results(project):
    check(project, "unique: id")
    check(project, "unique: id", "select 1 id", code=0)
    assert stored(project) == [("passed", 0)]


@pytest.mark.parametrize(("rules", "keys"), [("{unique: id, severity: warn}", ""), ("unique: id", "severity: warn,")])
def test_a_warning_lets_the_run_go_on(project, rules, keys):
    outcome = check(project, rules, keys=keys, code=0)
    assert outcome.statuses["next"] == "succeeded"
    assert "found 1 repeated value" in outcome.json["tasks"]["verify"]["warnings"][0]
    assert stored(project) == [("warned", 1)]


def test_where_narrows_the_rules(project):
    rules = "unique: id, not_null: amount, row_count: {min: 2, max: 2}"
    check(project, rules, keys='where: "day < {{ run.date }} or false -- early",', code=0)
    assert [row[0] for row in stored(project)] == ["passed"] * 3


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ("not_null: partnr", 'did you mean "partner"?'),
        ("sql: select * from gone", "gone"),
        ("sql: select * from t where partner::int > 0", "Could not convert"),
        ("range: {column: partner, min: 0}", "range needs numbers, dates or times"),
        ("range: {column: amount, max: nan}", "not a number"),
        ("range: {column: amount, max: 1e999999999}", "not a number"),
        ("range: {column: day, max: 5}", "not a date"),
        ("row_count: {min: '{{ run.date }}'}", "not a number"),
    ],
)
def test_a_rule_that_cannot_be_evaluated_has_failed_and_the_others_still_run(project, rule, reason):
    error = check(project, f"not_null: id, {{{rule}}}, row_count: {{max: 3}}").json["tasks"]["verify"]["error"]
    assert "could not be evaluated" in error
    assert reason in error
    assert [row[0] for row in stored(project)] == ["passed", "failed", "passed"]


def test_a_missing_table_fails_and_is_recorded(project):
    project.cli("sql", "create table claims as select 1 id")
    project.pipeline("tasks: {verify: {check: {table: claim, rules: [row_count: {min: 0}]}}}")
    assert 'did you mean "claims"?' in project.run(code=1).json["tasks"]["verify"]["error"]
    assert stored(project) == [("failed", None)]


def test_a_rule_cannot_write(project):
    project.cli("sql", "create sequence ids")
    assert "read-only" in check(project, "sql: select 1 where nextval('ids') < 0").out
    assert project.sql("select nextval('ids')") == [(1,)]


@pytest.mark.parametrize(
    ("values", "limits", "failing"),
    [
        ("['1', 'nan', null]::double[]", "min: 0", 1),
        ("['1', 'nan', 'inf']::double[]", "max: 5", 2),
        ("[0.1]::float[]", "min: 0.1, max: 0.1", 0),
        ("[0, 24]", "min: 0, max: 24", 0),
        ("[2, 3]", "max: 2.5", 1),
        ("[9007199254740993]", "max: 9007199254740992", 1),
        ("[-1, 0]", "min: '{{ params.least }}'", 1),
        ("['2024-01-05', '2024-01-06']::date[]", "max: '{{ run.date }}'", 1),
        ("['2024-01-05 23:59', '2024-01-06 00:00']::timestamp[]", "max: '{{ run.date }}'", 1),
        ("['2024-01-05 00:00Z', '2024-01-05 00:01Z']::timestamptz[]", "max: '{{ run.at }}'", 1),
        ("['08:59', '09:00']::time[]", "min: '09:00'", 1),
    ],
)
def test_a_range_counts_exactly_the_values_outside_it(project, values, limits, failing):
    check(project, f"range: {{column: x, {limits}}}", f"select unnest({values}) x", code=min(failing, 1))
    assert stored(project, "failing_count") == [(failing,)]


def test_no_rows_is_a_count_like_any_other(project):
    check(project, "row_count: {max: 24}, row_count: {max: 0}, row_count: {min: 1}", "select 1 x limit 0")
    assert [row[0] for row in stored(project)] == ["passed", "passed", "failed"]


def test_a_list_is_one_key_and_only_a_wholly_null_key_may_repeat(project):
    rows = "from (values (1, 1), (1, 2), (null, null), (null, null), (3, null), (3, null)) v(a, times)"
    check(project, "unique: [a, times]", rows)
    assert json.loads(stored(project, "sample")[0][0]) == [{"a": "3", "times": None, "times_2": "2"}]


def test_samples_stay_small_and_on_one_line(project):
    rows = "select null::int x, 'a' || chr(10) || repeat('b', 5000) note from range(1000)"
    error = check(project, "not_null: x", rows).json["tasks"]["verify"]["error"]
    assert "found 1,000 rows" in error
    assert len(error.splitlines()) == 6
    assert len(stored(project, "sample")[0][0]) < 1000


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("rules: [unique: id]", "needs a table"),
        ("table: t, rules: []", '"rules" is empty'),
        ("table: t, rules: [not_null: []]", '"not_null" is empty'),
        ("table: t, rules: [{unique: a, not_null: a}]", "cannot stand together"),
        ("table: t, rules: [range: {column: a}]", "there is no limit"),
        ("table: t, rules: [row_count: {min: many}]", "not a number of rows"),
        ("table: t, rules: [row_count: {min: '{{ params.nope }}'}]", "params.nope"),
        ("where: a > 1, rules: [sql: select 1]", "does not reach a sql rule"),
    ],
)
def test_validate_refuses_a_check_that_would_check_nothing_or_cannot_run(project, keys, message):
    project.pipeline(f"tasks: {{verify: {{check: {{{keys}}}}}}}")
    assert message in project.cli("validate", code=2).text


def test_a_second_check_imports_neither_arrow_nor_the_sql_parser(project):
    prepare(project, "{unique: id, severity: warn}, row_count: {min: 1}")
    project.run()
    script = (
        "import milkrun, sys; status = milkrun.Project('.').run('p').status;"
        "print(status, {'pyarrow', 'sqlglot'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=project.root, capture_output=True, text=True)
    assert done.stdout == "succeeded set()\n", done.stderr
