"""A pipeline as Snowflake's own tasks: their grammar, the statements inside them, and what is refused."""

import json
from contextlib import nullcontext
from datetime import date, datetime
from itertools import islice

import pytest
from support.grammar import assert_grammatical
from support.snowflake_scripting import AT, OFFLINE, STAGES, Walker, script_of, tasks_of
from support.snowflake_server import connected, fresh_warehouse

from milkrun import MilkrunError, Project
from milkrun.integrations.snowflake_tasks.compiler.schedule import moments_of
from milkrun.runner.identity import run_at
from milkrun.warehouses.types import Column, ColumnType, Rows, TableName

EVERYTHING = """
    schedule: 0 6 * * *
    tasks:
      arrived: {wait: {stage: inbox, pattern: "c_{{ run.date }}*.csv"}, timeout: 2h}
      load:
        after: arrived
        load: {stage: inbox, pattern: "*.csv", table: claims}
      model:
        after: load
        when: select count(*) > 0 from claims
        sql: delete from days; insert into days select {{ period.start }}, 'to {{ period.last }}'
      measure: {after: model, profile: {table: claims, columns: [id]}}
      verify:
        after: measure
        check:
          table: claims
          rules: [{unique: id}, {row_count: {min: 1}}, {range: {column: id, min: 2}, severity: warn}]
      one: {after: verify, report: {query: "select id, note from claims where id = 1"}}
      many:
        after: verify
        for_each: select name, query, '/p' as path from queries
        report: {query: "{{ row.query | sql }}", name: "{{ row.name }}", path: "{{ row.path }}"}
      tidy: {after: [one, many], always: true, sql: delete from days}
"""


@pytest.fixture
def tasks(project, warehouse):
    project.pipeline(EVERYTHING)
    warehouse.create_schema(TableName(("milkrun",)))
    return tasks_of(project)


def test_the_script_and_the_blocks_in_it_pass_snowflakes_grammar(project, warehouse):
    project.pipeline(EVERYTHING.replace("table: claims}", "table: claims, mode: merge, key: id, purge: true}"))
    printed = project.cli("snowflake", "compile", "p")
    assert "connecting to read the columns of claims" in printed.err
    assert 'FINALIZE = "P"' in printed.out
    assert "WHEN SYSTEM$GET_PREDECESSOR_RETURN_VALUE('P__MODEL__WHEN') = 'true'" in printed.out
    blocks = [script_of(task) for task in tasks_of(project).values()]
    blocks = [warehouse.value(f"SELECT {own[18:]}") if own.startswith("EXECUTE") else own for own in blocks]
    assert_grammatical([printed.out, *(f"{block};" for block in blocks)], "snowflake")


def test_a_load_takes_each_file_once_and_nothing_that_it_would_round(tasks, warehouse, inbox):
    walker = Walker(warehouse, AT)
    with pytest.raises(MilkrunError, match="no file in the stage inbox"):
        walker.run(tasks["P__LOAD"])
    inbox("old.csv", "id,note\n7,loaded by milkrun run\n")
    columns = "table_name VARCHAR, location VARCHAR, loaded_at DATE, purge VARCHAR"
    warehouse.execute(f"CREATE TABLE milkrun.loads ({columns})")
    warehouse.execute("INSERT INTO milkrun.loads VALUES ('claims', '@inbox/old.csv', '2999-01-02', '')")
    # That one was purged, so the next of its name is a new file.
    warehouse.execute("INSERT INTO milkrun.loads VALUES ('claims', '@inbox/a.csv', '2024-12-01', 'done')")
    inbox("a.csv", "id,note\n1,x\n2,y\n")
    walker.run(tasks["P__LOAD"])
    inbox("b.csv", "id,note\n2.5,z\n")
    with pytest.raises(MilkrunError, match=r'b\.csv: "2\.5" does not fit "id"'):
        walker.run(tasks["P__LOAD"])
    inbox("a.csv", "id,note\n1,z\n")
    with pytest.raises(MilkrunError, match=r"a\.csv: it has changed"):
        walker.run(tasks["P__LOAD"])
    assert warehouse.fetch("SELECT * FROM claims ORDER BY id").rows == [(1, "x", "a.csv"), (2, "y", "a.csv")]


def test_a_wait_needs_its_count_of_each_pattern(project, warehouse, inbox):
    project.pipeline("""
        tasks:
          w: {wait: {stage: inbox, pattern: [a*, b*], count: 2, fresh: false}}
          slow: {wait: {stage: inbox, pattern: "{{ run.date }}", interval: 5m}, timeout: 1h}
    """)
    tasks = tasks_of(project)
    assert "SYSTEM$WAIT(300)" in tasks["P__SLOW"]
    for name in ("a1", "a2", "b1"):
        inbox(name, "x")
    with pytest.raises(MilkrunError, match="fewer than 2 files"):
        Walker(warehouse, AT).run(tasks["P__W"])
    inbox("b2", "x")
    Walker(warehouse, AT).run(tasks["P__W"])


def test_a_dropped_table_gets_its_files_again_and_an_emptied_one_does_not(project, warehouse, inbox):
    project.pipeline("tasks: {l: {load: {stage: inbox, pattern: '*.csv', table: t, columns: {id: integer}}}}")
    inbox("a.csv", "id\n1\n")
    task, counts = tasks_of(project)["P__L"], []
    for before in ("SELECT 1", "SELECT 1", "DROP TABLE t", "DELETE FROM t"):
        warehouse.execute(before)
        Walker(warehouse, AT).run(task)
        counts.append(warehouse.value("SELECT COUNT(*) FROM t"))
    assert counts == [1, 1, 1, 0]


def test_a_changed_file_that_was_not_purged_is_not_added_to_its_old_rows(project, warehouse, inbox):
    project.pipeline("tasks: {l: {load: {stage: inbox, pattern: '*.csv', table: claims, purge: true}}}")
    inbox("a.csv", "id,note\n1,x\n")
    # This keeps a.csv from being removed.
    inbox("a.csv.bak", "x")
    task = tasks_of(project)["P__L"]
    Walker(warehouse, AT).run(task)
    inbox("a.csv", "id,note\n2,x\n")
    with pytest.raises(MilkrunError, match="has changed"):
        Walker(warehouse, AT).run(task)
    assert warehouse.value("SELECT COUNT(*) FROM claims") == 1


@pytest.mark.parametrize(("columns", "said"), [("{id: date}", '"columns" declares "id"'), ("{di: integer}", '"di"')])
def test_declared_columns_must_be_the_tables(project, warehouse, columns, said):
    project.pipeline(f"tasks: {{l: {{load: {{stage: inbox, pattern: a, table: claims, columns: {columns}}}}}}}")
    assert said in project.cli("snowflake", "compile", "p", code=2).err


def test_a_table_that_a_graph_has_loaded_is_not_loaded_by_hand(project, tasks, warehouse, inbox):
    inbox("a.csv", "id,note\n1,x\n")
    Walker(warehouse, AT).run(tasks["P__LOAD"])
    refusal = project.cli("load", project.write("a.csv", "id,note\n1,x\n"), "--table", "claims", code=1)
    assert "could double rows" in refusal.text
    assert warehouse.value("SELECT COUNT(*) FROM claims") == 1


def test_a_send_by_ses_is_left_to_the_lambda_handler(project):
    project.settings(STAGES, OFFLINE, "channels: {email: {type: ses, from: reports@example.com}}")
    project.pipeline("tasks: {t: {report: {query: select 1 as n, send: {to: a@example.com}}}}")
    assert "Lambda handler" in project.cli("snowflake", "compile", "p").err


def test_a_broken_rule_raises_and_the_results_are_kept(tasks, warehouse):
    walker = Walker(warehouse, AT)
    warehouse.execute("INSERT INTO claims (id) VALUES (1), (2)")
    walker.run(tasks["P__VERIFY"])
    warehouse.execute("INSERT INTO claims (id) VALUES (2), (NULL)")
    with pytest.raises(MilkrunError, match="unique id: found 2 rows"):
        walker.run(tasks["P__VERIFY"])
    statuses = warehouse.fetch("SELECT kind, status, run_id FROM milkrun.checks ORDER BY 1").rows
    assert [row[:2] for row in statuses] == [("range", "warned"), ("row_count", "passed"), ("unique", "failed")]
    assert statuses[0][2] == "2025-03-03"
    walker.run(tasks["P__MEASURE"])
    (row,) = warehouse.fetch("SELECT * FROM milkrun.metrics").dicts()
    assert (row["total_count"], row["null_count"], row["max_value"]) == (4, 1, "2")
    assert (row["mean"], row["stddev"]) == pytest.approx((5 / 3, (1 / 3) ** 0.5))
    assert json.loads(row["top_ten_distinct_values"]) == [{"value": "2", "count": 2}, {"value": "1", "count": 1}]


def test_a_table_of_queries_is_unloaded_to_dated_paths_though_one_fails(tasks, warehouse):
    warehouse.execute("CREATE TABLE queries (name VARCHAR, query VARCHAR)")
    warehouse.execute(
        """INSERT INTO queries VALUES ('bad', 'select * from nowhere'), ('none', 'select id from claims'),
           ('good', 'select {{ period.start }} as since, ''=1+1'' as note')"""
    )
    walker = Walker(warehouse, AT)
    walker.returned["P__VERIFY"] = "passed"
    with pytest.raises(MilkrunError, match=r"dd=03/bad\.csv"):
        walker.run(tasks["P__MANY"])
    folder = "@outbox/r/p/yyyy=2025/mm=03/dd=03"
    assert walker.unloaded == {f"{folder}/good.csv": [("2025-03-02", "'=1+1")], f"{folder}/none.csv": [("id",)]}


def test_a_time_may_stand_in_code_or_in_quotes(project, warehouse):
    sql = "create table t as select {{ period.start }} as a, 'to {{ period.last }}' as b"
    project.pipeline(f'schedule: 0 6 * * 1-5\ntasks: {{t: {{sql: "{sql}"}}}}')
    Walker(warehouse, AT).run(tasks_of(project)["P__T"])
    assert warehouse.fetch("SELECT * FROM t").rows == [(date(2025, 2, 28), "to 2025-03-02")]


def test_a_graph_gives_each_run_the_times_that_milkrun_does(offline, request):
    crons = ("0 6 * * 1-5", "0 0 * * 0,3", "30 23 * * *", "0 6 28 * *", "'*/20 * * * *'")
    heads = [f"schedule: {own}" for own in (*crons, "every 90m", "every 1d", "every 3d")]
    heads += [f"schedule: 0 0 * * *\nperiod: {unit}" for unit in ("hour", "day", "week", "month", "quarter", "year")]
    with fresh_warehouse(request) as keys, connected(keys, "Asia/Kolkata") as warehouse:
        for head in heads:
            offline.pipeline(f"{head}\ntimezone: Asia/Kolkata\ntasks: {{t: {{sql: select 1}}}}")
            pipeline = Project(offline.root).pipeline("p")
            moments = moments_of(pipeline)
            for at in islice(pipeline.schedule.times_after(datetime.fromisoformat("2025-02-26T20:00Z")), 0, 4, 3):
                run = run_at(pipeline, "default", at)
                expected = {"run_date": run.date, "run_id": run.id, "period_last": run.period.last}
                expected |= {"period_start": run.period.start, "period_end": run.period.end}
                query = ", ".join(f"{moments[name].sql} AS {name}" for name in expected)
                (found,) = warehouse.fetch(Walker(warehouse, at).bound(f"SELECT {query}")).dicts()
                assert found == expected, (head, at)


@pytest.mark.parametrize(
    ("pipeline", "named"),
    [
        pytest.param(json.dumps({"tasks": {f"t{at}": {"sql": "select 1"} for at in range(101)}}), "100", id="wide"),
        ("tasks: {t: {command: [ls]}}", '"command"'),
        ("tasks: {t: {load: {stage: inbox, regex: 'a(?!b).*', table: t, format: xlsx}}}", "not xlsx"),
        ("tasks: {t: {load: {stage: inbox, pattern: '*.json', table: t, new_columns: ignore}}}", 'set "format"'),
        ("tasks: {t: {wait: {stage: inbox, regex: 'a(?!b).*', fresh: false}}}", 'have no "(?!"'),
        ("tasks: {t: {report: {query: select 1, send: {to: a@example.com, channel: email}}}}", '"send"'),
        (
            "tasks: {t: {report: {query: select 1, approve: {by: c@example.com}, send: {to: a@example.com}}}}",
            '"approve"',
        ),
        ("tasks: {t: {wait: {stage: inbox, pattern: ['{{ run.date }}', '*.csv']}}}", '"fresh: false"'),
        ("tasks: {t: {wait: {stage: inbox, pattern: '{{ run.date }}', fresh: true}}}", '"fresh"'),
        ("tasks: {t: {load: {stage: inbox, pattern: a, table: t, duplicates: skip}}}", '"duplicates"'),
        ("tasks: {t: {load: {stage: inbox, pattern: a, table: t, mode: merge, key: a, order_by: b}}}", '"order_by"'),
        ("tasks: {t: {load: {stage: inbox, pattern: a, table: t, trailer: END}}}", '"trailer"'),
        ("tasks: {t: {load: {query: select 1 as a, table: t}}}", '"query"'),
        ("tasks: {t: {load: {stage: inbox, pattern: a, table: t, mode: history, key: a}}}", "the mode history"),
        ("tasks: {t: {wait: {stage: inbox, pattern: a, ready: b}}}", '"ready"'),
        ("tasks: {t: {sql: select 1, retries: 2}, u: {sql: select 1}}", '"retries"'),
        ("tasks: {t: {sql: 'insert into t select 1; drop table u', retries: 2}}", "repeat an INSERT"),
        ("tasks: {t: {check: {table: t, rules: [{unique: a, into: x}]}}}", '"into"'),
        ("tasks: {t: {sql: 'select {{ run.date.year }}'}}", "run.date.year"),
        ("tasks: {t: {sql: 'create view v as select {{ run.date }} as d'}}", "a view"),
        ("tasks: {a: {sql: select 1}, b: {sql: select 1, after: a, always: true}, c: {sql: select 1}}", '"always"'),
        ("timezone: Europe/Berlin\nschedule: 30 2 * * *\ntasks: {t: {sql: select 1}}", "clock change"),
        ("schedule: 0 6 1,15 * *\ntasks: {t: {sql: 'select {{ period.start }}'}}", 'set "period"'),
    ],
)
def test_what_snowflake_cannot_do_is_refused_by_name(offline, pipeline, named):
    offline.pipeline(pipeline)
    refusal = offline.cli("snowflake", "compile", "p", code=2)
    assert named in refusal.err
    assert refusal.out == ""


def test_compiling_and_importing_gives_the_graph_back(offline):
    offline.pipeline("""
        schedule: 0 6 * * 1
        timezone: Asia/Kolkata
        tasks:
          a: {sql: "insert into t values ('x;y')"}
          b: {sql: "delete from u;\\ninsert into u select * from t", after: a}
          c: {sql: truncate table v}
          d: {sql: update t set n = 1, after: [b, c]}
    """)

    def graph():
        found = Project(offline.root).pipeline("p")
        tasks = {name: (task.sql.replace(";\n", "; ").strip("; \n"), task.after) for name, task in found.tasks.items()}
        return found.spec.schedule, found.zone.key, tasks

    before, script = graph(), offline.write("p.sql", offline.cli("snowflake", "compile", "p").out.encode())
    (offline.root / "pipelines/p.yml").unlink()
    offline.cli("snowflake", "import", script)
    assert graph() == before


@pytest.fixture
def account(project, warehouse, monkeypatch):
    """fakesnow has no tasks: statements about them are recorded, and queries about them answered from here."""
    account, adapter = {"tasks": [], "history": {}, "sent": []}, type(warehouse)

    def fetch(_, query):
        rows = account["tasks"] if query.startswith("SHOW") else account["history"].get(query.split("'")[1], [])
        columns = [Column(name, ColumnType("text")) for name in (rows[0] if rows else ())]
        return Rows(columns, [tuple(row.values()) for row in rows])

    monkeypatch.setattr(adapter, "fetch", fetch)
    monkeypatch.setattr(adapter, "execute", lambda _, sql: account["sent"].append(sql.partition("\n")[0]))
    project.pipeline("schedule: every 15m\ntasks: {a: {sql: select 1}, b: {sql: select 2, after: a}}")
    account["tasks"] = [{"name": name, "comment": "milkrun pipeline p"} for name in ("P", "P__A", "P__OLD")]
    return account


def test_deploying_suspends_replaces_drops_and_resumes_the_root_last(project, account):
    account["tasks"].append({"name": "P__THEIRS", "comment": ""})
    project.cli("snowflake", "deploy", "p")
    assert account["sent"] == [
        'ALTER TASK IF EXISTS "P" SUSPEND',
        'DROP TASK IF EXISTS "P__OLD"',
        *(f'CREATE OR REPLACE TASK "{name}"' for name in ("P", "P__A", "P__B")),
        *(f'ALTER TASK "{name}" RESUME' for name in ("P__B", "P__A", "P")),
    ]
    account["tasks"].append({"name": "P__B", "comment": "made by hand"})
    assert "other tasks called P__B" in project.cli("snowflake", "deploy", "p", code=1).err


def test_history_shows_a_failed_child_and_not_its_roots_success(project, account):
    for name, state in (("P", "SUCCEEDED"), ("P__A", "FAILED_AND_AUTO_SUSPENDED")):
        row = {"name": name, "state": state, "attempt_number": 1, "graph_run_group_id": "g"}
        account["history"][name] = [row | {"scheduled_time": datetime.fromisoformat(AT), "error_message": "no"}]
    rows = project.cli("history", "p", "--snowflake", "--json").json
    assert [(row["task"], row["status"]) for row in rows] == [("a", "failed")]


@pytest.mark.parametrize(("day", "answer"), [("2025-03-02", "true"), ("2025-03-01", "false")])
def test_a_condition_in_another_dialect_hands_its_answer_on(project, warehouse, day, answer):
    when = f"select {{{{ period.start }}}} = date '{day}'"
    project.pipeline(f'dialect: duckdb\ntasks: {{t: {{sql: select 1, when: "{when}"}}}}')
    walker = Walker(warehouse, AT)
    walker.run(tasks_of(project)["P__T__WHEN"])
    assert walker.values["answer"] == answer


@pytest.mark.parametrize(
    ("rule", "passes"),
    [
        ("freshness: {column: day, max_age: 2d}", True),
        ("freshness: {column: day, max_age: 1d}", False),
        ("references: {column: id, table: claims}", False),
        ("{not_null: id, allow: 50%}", True),
        ("{not_null: id, allow: 49%}", False),
        ("sql: 'select * from t where day < {{ period.start }}'", False),
    ],
)
def test_each_kind_of_rule_judges_as_it_does_in_a_run(project, warehouse, rule, passes):
    warehouse.create_schema(TableName(("milkrun",)))
    warehouse.execute("CREATE TABLE t (id INT, day DATE)")
    warehouse.execute("INSERT INTO t VALUES (1, '2025-03-01'), (NULL, '2025-03-01')")
    project.pipeline(f"schedule: 0 6 * * *\ntasks: {{t: {{check: {{table: t, rules: [{rule}]}}}}}}")
    with nullcontext() if passes else pytest.raises(MilkrunError, match="the check failed"):
        Walker(warehouse, AT).run(tasks_of(project)["P__T"])
    project.run("--date", "2025-03-03", code=0 if passes else 1)


def test_a_merge_keeps_the_later_files_row_and_a_report_reads_it(project, warehouse, inbox):
    project.pipeline("""
        schedule: every 15m
        tasks:
          load:
            load: {stage: inbox, pattern: "*.csv", table: t, mode: merge, key: id, columns: {id: integer, note: text}}
          out: {after: load, report: {query: "select note, minute({{ period.start }}) as since from t"}}
    """)
    inbox("a.csv", "id,note\n1,first\n")
    inbox("b.CSV", "id,note\n1,second\n")
    inbox(".c.csv", "id,note\n1,hidden\n")
    walker, tasks = Walker(warehouse, "2025-03-03 06:07:00+00:00"), tasks_of(project)
    walker.run(tasks["P__LOAD"])
    walker.run(tasks["P__OUT"])
    path = "@outbox/r/p/yyyy=2025/mm=03/dd=03/run=20250303T060000Z/out.csv"
    assert walker.unloaded == {path: [("second", "45")]}
