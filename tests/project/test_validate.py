import jsonschema
import pytest
import yaml

GOOD = "tasks: {a: {sql: select 1}}"


def test_every_problem_is_listed_at_once_with_its_line_and_the_nearest_name(project):
    project.write("sql/model.sql", "select 1\nwhere {{ period.strat }} < 3")
    project.pipeline("""
        schedule: "0 25 * * *"
        timezone: Asia/Kolkatta
        tasks:
          a:
            sql: |
              select 'current_date',
                current_date
            retrys: 2
          b: {after: c, sql: sql/model.sql}
          c: {after: [b, aa], sql: sql/modle.sql}
          d:
            timeout: soon
            report: {query: "delete from t", stage: report, name: "{{ row.id }}"}
    """)
    lines = project.cli("validate", code=2).err.splitlines()
    for place, words in [
        ("pipelines/p.yml:1:", "bad hour"),
        ("pipelines/p.yml:2:", '"Asia/Kolkata"'),
        ("pipelines/p.yml:7:", "run.date"),
        ("pipelines/p.yml:8:", '"retries"'),
        ("sql/model.sql:2:", '"period.start"'),
        ("pipelines/p.yml:10:", "cycle"),
        ("pipelines/p.yml:10:", 'did you mean "a"'),
        ("pipelines/p.yml:10:", '"sql/model.sql"'),
        ("pipelines/p.yml:12:", "not a duration"),
        ("pipelines/p.yml:13:", "only reads"),
        ("pipelines/p.yml:13:", '"reports"'),
        ("pipelines/p.yml:13:", "for_each"),
    ]:
        assert any(line.startswith(place) and words in line for line in lines), (place, words, lines)
    assert lines[-1] == "12 problems"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tasks:\n\ta: {sql: select 1}", "spaces, not tabs"),
        ("tasks:\n  a:\n    sql: {{ params.q }}", "put quotes"),
        ("schedule: */5 * * * *\n" + GOOD, "put quotes"),
        ("tasks:\n  a: {sql: select 1}\n  a: {sql: select 2}", "appears twice"),
        ("tasks:\n  a:\n    sql: select 1\n    after:", "has no value"),
        ("tasks: {a: {sql: select 1, command: [ls]}}", "cannot stand together"),
        ("tasks: {a: {report: {query: select 1, path: ../up}}}", "leaves its stage"),
        ("tasks: {a: {report: {query: select 1, name: '${TOKEN}'}}}", "not read here"),
        ("tasks: {a: {report: {query: select 1}, for_each: [{n: 1}]}}", "same path"),
        ("tasks: {a: {report: {query: select 1}}, b: {report: {query: select 2, name: A}}}", "same path"),
        (
            "tasks: {c: {check: {rules: [{sql: select 1}]}}, x: {after: c, always: true, sql: select 1},"
            " r: {after: x, report: {query: select 1}}}",
            '"always" would let',
        ),
        ("", 'needs the key "tasks"'),
        ("tasks: {a: {sql: select 1}, b: {sql: select 1, depends_on: a}}", 'did you mean "after"'),
        ("tasks: {a: {report: {query: select 1, to: a@example.com}}}", 'under "send"'),
        ("tasks: {a: {report: {query: select 1, retries: 1}}}", "one level up"),
        ("tasks: {a: {report: {query: select 1, format: excel}}}", 'did you mean "xlsx"'),
        ("tasks: {a: {report: {query: select 1, send: {to: bob}}}}", "not a mail address"),
        ("on_failure: {to: bob}\n" + GOOD, "not a mail address"),
        ("schedule: every day at 6am\n" + GOOD, '"every day at 6am" is not a schedule'),
        ("schedule: business day 3 at 25:00\n" + GOOD, '"business day 3 at 25:00" is not'),
        ("schedule: 0 6 * * 1-5\nholidays: {country: US}\n" + GOOD, "has no effect"),
        ("schedule: every business day at 6:00\nholidays: {region: CA}\n" + GOOD, 'add "country"'),
        ("tasks: &a [*a]", "values"),
        ("# caf\xe9".encode("latin-1"), "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_problem_is_named_with_its_fix(project, text, message):
    project.pipeline(text)
    assert message in project.cli("validate", code=2).err


def test_a_file_managers_copy_of_a_pipeline_is_not_scheduled_beside_it(project):
    project.pipeline(GOOD, "p copy")
    assert "letters, digits" in project.cli("validate", code=2).err


def test_an_owner_who_could_never_be_told_is_a_problem_on_the_owners_line(project):
    project.settings("environments:\n  prod:\n    on_failure: {to: a@example.com}")
    assert "milkrun.yml:3: " in project.cli("validate", "--env", "prod", code=2).err
    project.settings("on_failure: {to: '{{ run.pipeline }}@example.com'}")
    assert 'unknown name "run"' in project.cli("validate", code=2).err


def test_files_as_editors_save_them_and_values_that_yaml_is_known_to_misread(project):
    text = """x-shared: &shared {retries: 1}
params: {country: no, zip: 00501, rate: 0.1, at: 1:30}
tasks:
  a:
    <<: *shared
    sql: create table t as select {{ params.country }} a, {{ params.zip }} b, {{ params.rate }} c, {{ params.at }} d
"""
    project.pipeline(text.replace("\n", "\r\n").encode("utf-8-sig"))
    project.run()
    assert project.sql("from t") == [("no", "00501", "0.1", "1:30")]


def test_a_list_as_a_key_of_a_merged_mapping_is_a_problem_like_any_other(project):
    project.pipeline("<<: {[]}")
    assert "p.yml:1: " in project.cli("validate", code=2).err


def test_the_wall_clock_is_allowed_where_the_line_says_so(project):
    project.pipeline("tasks:\n  a:\n    sql: select current_date, now() -- wall clock")
    assert "no problems" in project.cli("validate").out


def test_one_broken_pipeline_stops_no_other(project):
    project.pipeline(GOOD)
    project.pipeline("tasks: [", name="broken")
    assert project.run().json["status"] == "succeeded"
    listed = {each["name"]: each["problems"] for each in project.cli("list", "--json").json}
    assert listed["p"] == [] and "pipelines/broken.yml:1" in listed["broken"][0]
    assert "not valid YAML" in project.cli("run", "broken", code=2).err


def test_the_schemas_accept_the_demo_and_refuse_an_unknown_key(project, tmp_path):
    project.cli("demo", tmp_path / "demo")
    for model, file in [("project", "milkrun.yml"), ("pipeline", "pipelines/claims.yml")]:
        schema, document = project.cli("schema", model).json, yaml.safe_load((tmp_path / "demo" / file).read_text())
        jsonschema.validate(document, schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(document | {"shedule": 1}, schema)
