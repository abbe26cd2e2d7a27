"""`validate` finds syntax errors, and rejects nothing that a warehouse accepts."""

import json
from pathlib import Path

import pytest

from milkrun import Project

WAREHOUSES = {
    "duckdb": "{}",
    "postgres": "{type: postgres, url: '${UNSET}'}",
    "snowflake": "{type: snowflake, connection_name: none}",
    "bigquery": "{type: bigquery, project: none, dataset: d}",
}
EVERYWHERE = pytest.mark.parametrize("kind", WAREHOUSES)


def findings(project, sql, kind="duckdb", *, head=None, **task):
    """The lines and messages of the problems and the notes, with the SQL in a file."""
    project.settings(f"warehouses: {{default: {WAREHOUSES[kind]}}}")
    project.write("a.sql", sql.encode())
    project.pipeline(
        json.dumps(
            {
                "params": {"n": 1, "cols": ["a", "b"], "filter": ""},
                **(head or {}),
                "tasks": {"t": {"sql": "a.sql", **task}},
            }
        )
    )
    found = Project(project.root).findings()
    assert {each.file for each in found.problems + found.notes} <= {"a.sql"}, found
    return [[(each.line, each.message) for each in part] for part in (found.problems, found.notes)]


@EVERYWHERE
def test_inline_sql_is_reported_at_its_line_in_the_pipeline(project, kind):
    project.settings(f"warehouses: {{default: {WAREHOUSES[kind]}}}")
    project.pipeline("""
        tasks:
          a: {sql: selec * form nowhere}
          b: {report: {query: selec * form nowhere}}
          c:
            when: (select count(*) from t > 0
            sql: |
              select 'é;';
              select *
              form nowhere
          d: {check: {table: t, where: a = 1), rules: [{row_count: {min: 1}}]}, retrys: 1}
    """)
    problems = project.cli("validate", "--json", code=2).json["problems"]
    syntax = [(each["file"], each["line"]) for each in problems if "syntax error" in each["message"]]
    assert syntax == [("pipelines/p.yml", line) for line in (2, 3, 5, 9, 10)]
    assert len(problems) == 6
    assert not (project.root / "warehouse.duckdb").exists()


@EVERYWHERE
@pytest.mark.parametrize(
    ("sql", "line"),
    [
        ("-- ééééé\nselect 'ééééé',\n1;\n\ncraete table t (a int)", 5),
        ("select a,\n'b\nfrom t", 2),
        ("select a\nfrom t where x = {{ run.date }})", 2),
        ("select a\nfrom t\nwher {{ params.n }} = a and b = 2", 3),
        ("select\n{% for c in params.cols %}\n  {{ c | ident }},\n{% endfor %}\n1 from t)\nwhere true", 5),
        ("select 1;\nselec * from t where {{ params.filter | sql }}", 2),
    ],
)
def test_an_error_in_a_file_is_reported_at_its_line(project, kind, sql, line):
    problems, _ = findings(project, sql, kind)
    assert [each[0] for each in problems] == [line]


@EVERYWHERE
@pytest.mark.parametrize("rows", ["select 1", [{"t": "a", "n": 1}]])
def test_sql_that_uses_a_row_is_checked_too(project, kind, rows):
    assert findings(project, "select {{ row.n + 1 }}\nform t join {{ row.t | ident }} on true", kind, for_each=rows)[0]
    assert findings(project, "selec 1 from {{ row.t | sql }}", kind, for_each=rows)[0]


@pytest.mark.parametrize(
    "sql",
    [
        "{{ row.statement | sql }}",
        "select * from t where a in ({{ row.list | sql }}) and {{ params.filter | sql }}",
        "select * from {% if row.kind == 'a' %}a{% elif row.kind == 'b' %}b{% endif %} where true",
        "select date {{ row.day }} from t using sample {{ row.n }} rows",
        "select * from t where a is {{ row.flag }} and b in {{ row.list }}",
        "select {{ params.cols | ident }}, interval {{ params.n }} day, '{{ period.start }}' from t_{{ params.n }}",
        "select {{ period.start.hour }}",
        "from t select columns('a.*'), [x + 1 for x in l], total: 1",
        "load prql; from t | select {a}",
    ],
)
def test_what_duckdb_may_accept_is_no_problem(project, sql):
    assert findings(project, sql, for_each="select 1")[0] == []


@EVERYWHERE
def test_a_statement_may_be_cut_by_a_placeholder_anywhere(project, kind):
    sql = (
        "with a as (select x, 'two words' as \"y z\" from s where x not in (1, 2) /* why */ and y is not null)\n"
        "select cast(x as decimal(9, 2)), sum(x) over (order by x) from a left join b on a.x >= b.x group by 1"
    )
    cuts = {f"t{at}": {"sql": sql[:at] + "{{ params.rest | sql }}"} for at in range(len(sql))}
    del cuts["t0"]
    cuts = {name: task for name, task in cuts.items() if task["sql"].count("/*") == task["sql"].count("*/")}
    project.settings(f"warehouses: {{default: {WAREHOUSES[kind]}}}")
    project.pipeline(json.dumps({"params": {"rest": ""}, "tasks": cuts}))
    assert Project(project.root).findings()[:2] == ([], [])


@pytest.mark.parametrize(
    ("kind", "sql"),
    [
        ("postgres", "cluster t using i"),
        ("postgres", "create policy p on t for select using (a = 1)"),
        ("postgres", "select a from t for key share of t skip locked some future clause"),
        ("snowflake", "select a from t some future clause"),
        ("snowflake", "create alert a schedule = '1 minute' if (exists (select 1)) then call p()"),
        ("snowflake", "created := 1"),
        ("bigquery", "assert (select count(*) from t) > 0 as 'empty'"),
        ("bigquery", "while n < 3 do set n = n + 1"),
        ("duckdb", "export database 'a'"),
    ],
)
def test_what_only_our_parser_cannot_read_gets_a_note(project, kind, sql):
    problems, [(line, note)] = findings(project, f"select 1;\n{sql}", kind)
    assert (problems, line) == ([], 2)
    assert "may touch anything" in note and '"reads" and "writes"' in note
    printed = project.cli("validate")
    assert "a.sql:2: note: " in printed.err and "no problems" in printed.out
    assert findings(project, sql, kind, reads=[], writes=["t"]) == [[], []]


def test_sql_for_another_warehouse_is_judged_by_whether_it_can_be_translated(project):
    assert findings(project, "select 1 from t for update", "postgres", head={"dialect": "duckdb"}) == [[], []]
    assert findings(project, "select 1 2 3", "postgres", head={"dialect": "duckdb"})[0]
    problems, [(_, note)] = findings(project, "select a from t some future clause", head={"dialect": "snowflake"})
    assert not problems and "cannot be translated to duckdb" in note


def test_a_run_does_not_check_syntax(project):
    project.pipeline("tasks: {good: {sql: select 1}, bad: {sql: selec 1}}")
    assert project.run(code=1).statuses == {"good": "succeeded", "bad": "failed"}


REPOSITORY = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "settings",
    [*REPOSITORY.glob("examples/*/milkrun.yml"), *REPOSITORY.glob("src/milkrun/starters/*/milkrun.yml")],
    ids=lambda path: path.parent.name,
)
def test_the_examples_and_starters_have_nothing_to_note(settings):
    assert Project(settings.parent).findings()[:2] == ([], [])
