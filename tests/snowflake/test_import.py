import pytest
import yaml

TREE = r"""
-- The customer dimension; one run a minute.
create or replace file format semi type = csv field_delimiter = ';' skip_header = 1 trim_space = true;
CREATE OR REPLACE TASK Load_Customers WAREHOUSE = etl SCHEDULE = '1 MINUTE' AS
  COPY INTO stg_customer FROM @etl.public.my_stage/in/
  PATTERN = '.*customers.*\\.csv' PURGE = TRUE FILE_FORMAT = (FORMAT_NAME = 'semi');
create task if not exists "UPDATE_DIM" after load_customers as
  update dim_customer d set name = s.name, city = s.city from stg_customer s where d.id = s.id;
create task insert_dim as
  insert into dim_customer select id, name, city from stg_customer s
  where not exists (select 1 from dim_customer d where d.id = s.id) // no semicolon follows
create task clean after insert_dim as truncate table if exists stg_customer;
alter task insert_dim add after update_dim;
alter task load_customers resume;
"""


def imported(project, script, code=0):
    return project.cli("snowflake", "import", project.write("tasks.sql", script), "--json", code=code).json


def pipeline(project, name="p"):
    return yaml.safe_load((project.root / "pipelines" / f"{name}.yml").read_text())


def notes(result):
    return "\n".join(f"{note['line']}: {note['message']}" for note in result["notes"])


def create(project, *tables):
    project.pipeline("tasks: {make: {sql: '" + "; ".join(f"create table {each}" for each in tables) + "'}}", "setup")
    project.cli("run", "setup")


def test_an_imported_tree_runs_on_duckdb_and_gives_the_right_dimension(project):
    script = project.write("tasks.sql", b"\xef\xbb\xbf" + TREE.replace("\n", "\r\n").encode())
    said = project.cli("snowflake", "import", script)
    assert "tasks.sql:4: left out: WAREHOUSE" in said.err
    project.settings(said.out[said.out.index("stages:") :])
    project.cli("validate")
    assert pipeline(project, "load_customers")["schedule"] == "every 1m"
    create(project, *(f"{name} (id int, name text, city text)" for name in ("stg_customer", "dim_customer")))

    def run(minute):
        result = project.cli("run", "load_customers", "--at", f"2025-01-01T00:0{minute}", "--json")
        assert list(result.statuses.values()) == ["succeeded"] * 4

    run(0)  # No file has come yet, which is no fault in Snowflake either.
    project.write("data/my_stage/in/customers.csv", "Nr;Kunde;Ort\n1; Ann ;Oslo\n2;Bo, Jr;\\N\n")
    project.write("data/my_stage/in/customers_none.csv", "Nr;Kunde;Ort\n")
    project.write("data/my_stage/in/customers.csv.bak", "Nr;Kunde;Ort\n8;Not;Matched\n")
    project.write("data/my_stage/out/customers.csv", "Nr;Kunde;Ort\n9;Other;Folder\n")
    run(1)
    project.write("data/my_stage/in/customers.csv", 'city;id;name\n1;Ann;"Bergen\n\n3;"Total";\n')
    run(2)
    rows = project.sql("select * from dim_customer order by id")
    assert rows == [(1, "Ann", '"Bergen'), (2, "Bo, Jr", None), (3, '"Total"', None)]
    assert project.sql("select count(*) from stg_customer") == [(0,)]
    assert project.files("data/my_stage") == ["in/customers.csv.bak", "out/customers.csv"]


def test_a_block_is_cut_at_its_copy_and_an_emptied_table_is_loaded_again(project):
    project.settings("stages: {s: {url: in}}")
    project.write("in/a.txt", "x|1\n")
    create(project, "t (n int, other text, word text)", "log (n int)")
    imported(
        project,
        """
        create stage s file_format = (field_delimiter = '|');
        create task p as execute immediate $$ begin
          truncate t;
          copy into t (word, n) from @s;
          insert into log select case when n = 1 then 5 end from t;
        end; $$;
        """,
    )
    project.run("--date", "2025-01-01")
    project.run("--date", "2025-01-02")
    assert project.sql("select * from t") == [(1, None, "x")]
    assert project.sql("select * from log") == [(5,), (5,)]


@pytest.mark.parametrize(("first", "left"), [("", 2), ("truncate t;", 0)])
def test_copies_three_decimals_and_a_header_alone_load_as_in_snowflake(project, first, left):
    project.settings("stages: {s: {url: in}}")
    create(project, "t (word text, n decimal(9,3))")
    copy = "copy into t from @s purge = true file_format = (field_delimiter = ';' skip_header = 1)"
    imported(project, f"create task p as execute immediate $$ begin {first} {copy}; end; $$;")
    project.cli("validate")
    for name in "ab":
        project.write(f"in/{name}.csv", "word;n\nx;1.250\n")
    project.run("--date", "2025-01-01")
    assert project.sql("select n from t") == [("1.250",)] * 2
    project.write("in/c.csv", "word;n\n")
    project.run("--date", "2025-01-02")
    assert project.sql("select count(*) from t") == [(left,)]


def test_template_signs_and_spaces_in_sql_stay_text(project):
    text = "{{ 1 }}; {% endraw %} {{{# ${X}\n    end"
    script = f"create task p as\n  create table t as select '{text}' a, $${text}$$ b, current_date is null c;"
    assert "today's date is kept" in notes(imported(project, script.encode()))
    project.run()
    assert project.sql("select * from t") == [(text, text, False)]


def test_an_idle_root_and_its_prefix_go_and_a_finalizer_comes_last(project):
    result = imported(
        project,
        """
        create task P schedule = 'USING CRON 0 6 * * MON Europe/Paris' timezone = 'Europe/Paris'
          task_auto_retry_attempts = 2 as select 1;
        create task P__LAST finalize = P as select 4;
        create task P__A after P as begin select 1; select ';'; end;
        create task P__B user_task_timeout_ms = 60000 after P when 1 = 1 as select 2;
        create task P__C after P__A, P__B as select 3;
        create task other as select 1;
        """,
    )
    assert (result["files"], result["notes"]) == (["pipelines/p.yml", "pipelines/other.yml"], [])
    assert pipeline(project) == {
        "schedule": "0 6 * * MON",
        "timezone": "Europe/Paris",
        "dialect": "snowflake",
        "tasks": {
            "a": {"sql": "select 1;\nselect ';'", "retries": 2},
            "b": {"when": "SELECT 1 = 1", "sql": "select 2", "retries": 2, "timeout": "60s"},
            "c": {"after": ["a", "b"], "sql": "select 3", "retries": 2},
            "last": {"after": ["c"], "always": True, "sql": "select 4", "retries": 2},
        },
    }


def test_a_compiled_condition_transaction_and_date_come_back_and_run(project):
    project.settings("environments: {prod: {warehouses: {default: {type: snowflake, connection_name: none}}}}")
    project.pipeline(
        """
        timezone: Asia/Tokyo
        dialect: snowflake
        tasks:
          make: {sql: "create table t (d date); insert into t select {{ run.date }}; create table u as select * from t"}
          never: {after: make, when: "select count(*) = 0 from u", sql: "drop table u"}
        """
    )
    script = project.cli("snowflake", "compile", "p", "--env", "prod").out
    (project.root / "pipelines/p.yml").unlink()
    imported(project, script)
    assert project.run("--date", "2025-03-04").statuses == {"make": "succeeded", "never": "skipped"}
    assert project.sql("select * from u") == [("2025-03-04",)]
    assert "description" not in str(pipeline(project))


@pytest.mark.parametrize(
    ("rest", "code", "said"),
    [
        ("as copy into t from @s on_error = skip_file_3", 1, "ON_ERROR = skip_file_3"),
        ("as copy into t from @s file_format = elsewhere", 1, "ELSEWHERE is unknown"),
        ("as copy into t from @s file_format = (field_delimiter = '||')", 1, "one ASCII character"),
        ("as copy into t from @s force = true", 1, "the same files in each run"),
        ("as copy into t from 's3://b' credentials = (aws_secret_key = 'hush')", 1, "named stage"),
        ("as copy into @s from t", 1, "write a report"),
        ("after elsewhere as select 2", 1, "ELSEWHERE, which the script does not create"),
        ("when system$get_predecessor_return_value() = 'x' as select 2", 1, "RETURN_VALUE"),
        ("when system$stream_has_data('s') as select 2", 0, "only Snowflake has streams"),
        ("as insert overwrite into t select 1", 0, "only on Snowflake: INSERT OVERWRITE"),
        ("as select hash(1)", 0, "only on Snowflake: hash()"),
        ("as call refresh()", 0, "only on Snowflake"),
        ("as declare n int; begin if (n > 0) then select 1; end if; end", 0, "only on Snowflake"),
    ],
)
def test_what_cannot_run_here_is_listed_with_its_line_and_fails(project, rest, code, said):
    result = imported(project, f"create task p\n{rest};\ncreate task child after p as select 1;", code)
    assert any(note["line"] <= 2 and said in note["message"] for note in result["notes"]), notes(result)
    assert "hush" not in f"{result}{pipeline(project)}"
    assert project.run(code=1).statuses == {"p": "failed", "child": "held"}


def test_snowflakes_names_for_encodings_are_understood(project):
    names = {"WINDOWS874": "cp874", "ISO885915": "iso8859-15", "UTF16LE": "utf-16le", "KOI8R": "koi8-r"}
    copies = "".join(f"copy into t from @s file_format = (encoding = '{name}');" for name in names)
    imported(project, f"create task p as begin {copies} end;")
    assert [task["load"]["encoding"] for task in pipeline(project)["tasks"].values()] == list(names.values())


def test_a_stage_is_known_by_its_schema_and_not_by_its_spelling(project):
    script = """use schema etl.raw;
        create task p as copy into a from @s;
        create task same after p as copy into b from @etl.raw.s;
        use schema etl.mart;
        create task q as copy into c from @s;"""
    assert '5: @ETL.MART.S is the stage "s_2"' in notes(imported(project, script))
    tasks = pipeline(project)["tasks"] | pipeline(project, "q")["tasks"]
    assert [task["load"]["stage"] for task in tasks.values()] == ["s", "s", "s_2"]


def test_a_truncate_in_another_graph_is_listed(project):
    script = "create task p as copy into t from @s;\ncreate task nightly as truncate table t;"
    assert "1: line 2 empties this table" in notes(imported(project, script))


def test_a_task_is_changed_by_the_script_and_not_by_a_body(project):
    script = """create task old as select 2;
        create task p schedule = '5 minute' as select 3
        drop task old;
        create task slow after p as alter task p set schedule = '60 minute';"""
    result = imported(project, script, 1)
    assert result["files"] == ["pipelines/p.yml"]
    assert pipeline(project)["schedule"] == "every 5m"
    assert "steers one of Snowflake's own tasks" in notes(result)


def test_names_stay_inside_pipelines_and_no_file_is_overwritten(project):
    script = 'create task "../a" as select 1; create task "..\\a" as select 2;'
    assert imported(project, script)["files"] == ["pipelines/_a.yml", "pipelines/_a_2.yml"]
    project.cli("validate")
    assert "nothing was written" in imported(project, "create task b as select 1;" + script, 2)["error"]
    assert project.files("pipelines") == ["_a.yml", "_a_2.yml"]


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("select 1;\ncreate task p as select 'x;", ":2: a quote"),
        ("select 1;\ncreate task p as begin select 1;", ":2: a block"),
        ("create task a after b as select 1;\ncreate task b after a as select 1;", ":2: left out: B is in or below"),
        ("", "no CREATE TASK"),
    ],
)
def test_a_broken_script_writes_nothing(project, script, said):
    assert said in imported(project, script, 2)["error"]
    assert project.files("pipelines") == []
