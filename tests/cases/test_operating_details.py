"""Small things that mislead whoever is on call: labels, figures, output and warnings."""

import json
import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from html import unescape

import pytest
from support.project import eventually
from support.warehouses import ENGINES

from milkrun import Project
from milkrun.runner.scheduler import catalog
from milkrun.state.views import PastDetails
from milkrun.web.trends import trends_of

OWNER = "on_failure: {to: owner@example.com}"
SMTP = "channels: {real: {type: smtp, host: 127.0.0.1, from: a@example.com}}"


def checking(project, *rules, table="t"):
    project.pipeline(f"schedule: daily\ntasks: {{c: {{check: {{table: {table}, rules: [{', '.join(rules)}]}}}}}}")


def rules_of(outcome):
    return outcome.json["tasks"]["c"]["details"]["rules"]


def printing(project, script, **keys):
    project.write("tool.py", f"import os, sys\n{script}\nsys.exit(1)")
    project.pipeline(json.dumps({"tasks": {"tool": {"command": [sys.executable, "tool.py"], **keys}}}))


def test_rules_that_would_share_a_label_are_told_apart_wherever_they_stand(project):
    project.sql("create table t as select range n from range(10)")
    long = "select * from t where 'the same for more than sixty characters' is not null and n"
    rules = ["range: {column: n, min: 2}", "range: {column: n, max: 6}", "not_null: n"]
    expected = {"range n [min: 2]": 2, "range n [max: 6]": 3, "not_null n": 0}
    for order in (rules, rules[::-1]):
        checking(project, *order)
        project.run(code=1)
        assert dict(project.sql("select rule, failing_count from milkrun.checks")) == expected
    checking(project, f'sql: "{long} < 1"', f'sql: "{long} < 2"')
    first, second = (rule["rule"] for rule in rules_of(project.run(code=1)))
    assert second == f"{first} #2"


def test_stored_results_that_share_a_label_keep_both_their_figures():
    def run(day, *counts):
        rules = [{"rule": "range n", "status": "failed", "failing_count": count} for count in counts]
        return PastDetails(datetime(2024, 1, day, tzinfo=UTC), "c", json.dumps({"rules": rules}))

    trends = trends_of([run(1, 2, 30), run(2, 3, 40)])
    assert [[value for _, value in each.points] for each in trends] == [[2, 3], [30, 40]]


def test_a_rule_that_looks_back_does_not_take_what_its_twin_passed_for_good(project):
    project.sql("create table t as select 1 a")
    checking(project, "schema: {allow_new: true}", "{schema: unchanged, severity: warn}")
    project.run("--date", "2024-01-01")
    project.sql("alter table t add column b int")
    for date in ("2024-01-02", "2024-01-03"):
        assert [rule["status"] for rule in rules_of(project.run("--date", date))] == ["passed", "warned"]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("decimal", [f"{n / 10:.1f}" for n in range(11)]),
        ("decimal", [f"{n * 0.07 - 0.21:.2f}" for n in range(11)]),
        ("real", [repr(n / 10) for n in range(1, 12)]),
        ("double precision", [repr(n / 10) for n in range(11)]),
        ("double precision", [repr(n * 0.1) for n in range(11)] + ["0.7999999999999999"]),
        ("double precision", [repr(1e9 + n / 3000) for n in range(31)]),
    ],
)
def test_a_histogram_has_the_counts_that_sql_gives_for_its_printed_edges(site, engine, kind, values):
    exact, other = ("numeric", "float64") if engine == "bigquery" else ("decimal(38, 18)", kind)
    type_name = exact if kind == "decimal" else other
    site.write("inbox/a.csv", "n,text\n" + "".join(f"1,x{value}\n" for value in values) * 100)
    site.cli("load", site.root / "inbox/a.csv", "--table", "raw.texts")
    site.sql(f"create table raw.t as select cast(substr(text, 2) as {type_name}) as v from raw.texts")
    bins = site.cli("profile", "raw.t", "--json").json[0]["histogram"]
    counts = (
        f"count(case when v >= cast('{each['from']}' as {type_name}) "
        f"and v {'<=' if each is bins[-1] else '<'} cast('{each['to']}' as {type_name}) then 1 end) as n{at}"
        for at, each in enumerate(bins)
    )
    assert site.sql(f"select {', '.join(counts)} from raw.t") == [tuple(each["count"] for each in bins)]
    assert sum(each["count"] for each in bins) == 100 * len(values)
    if len(values) == 11:
        assert [each["count"] for each in bins] == [100] * 9 + [200]


@pytest.mark.parametrize("step", ["1500 milliseconds", "7 milliseconds", "1 hour 1 second"])
def test_the_edges_of_a_histogram_of_times_are_those_that_were_counted_by(project, step):
    project.sql(
        f"create table t as select timestamp '2024-01-01 00:00:00.25' + range * interval '{step}' v from range(98)"
    )
    bins = project.cli("profile", "t", "--json").json[0]["histogram"]
    for each in bins:
        below = "<=" if each is bins[-1] else "<"
        where = f"v >= '{each['from']}' and v {below} '{each['to']}'"
        assert project.sql(f"select count(*) from t where {where}") == [(each["count"],)]
    assert sum(each["count"] for each in bins) == 98


def test_what_a_command_prints_is_clean_in_the_terminal_the_log_and_the_alert(project):
    project.settings(OWNER)
    printed = (
        "\x1b]0;title\x07\x1b[1;31mERROR\x1b(B\x1b[m in model\r\n10%\r50%\r\x1b[2K100%\r\n"
        "see \x1b]8;;https://example.com\x1b\\the docs\x1b]8;;\x1b\\\nwait |\b/\b-\x07\n\tlast\r"
    )
    printing(project, f"sys.stdout.buffer.write({printed.encode()!r})")
    clean = ["ERROR in model", "100%", "see the docs", "wait -", "\tlast"]
    terminal = project.cli("run", "p", code=1).text
    alert = project.outbox()[0].get_body(("plain",)).get_content()
    for text in (terminal, alert, project.cli("logs", "p").out):
        assert all(line in text for line in clean)
        assert not re.search(r"\x1b|x1b|50%|title", text)
    assert project.run(code=1).json["tasks"]["tool"]["details"] == {"output": clean}


@pytest.mark.parametrize(
    "printed",
    [
        r"key[:6] + '\x1b[31m' + key[6:]",
        r"'\x1b[' + key",
        r"key[:6] + '_\b' + key[6:]",
        "'.' * 9994 + key",
        r"'.' * 9991 + key[:6] + '\x1b[1;31m' + key[6:]",
    ],
)
def test_a_secret_stays_hidden_whatever_stands_in_the_middle_of_it(project, monkeypatch, printed):
    monkeypatch.setenv("API_KEY", "swordfish-quartz")
    printing(project, f"key = os.environ['KEY']\nprint({printed})", env={"KEY": "${API_KEY}"})
    text = project.run(code=1).text + project.cli("logs", "p").out
    assert "swordf" not in text and "quartz" not in text


def test_output_that_is_cut_says_so_and_names_a_command_that_shows_the_rest(project):
    printing(project, "for n in range(1, 251): print('line', n)")
    task = project.run(code=1).json["tasks"]["tool"]
    assert "the last 15 of 250 lines" in task["error"]
    said, command = task["details"]["output_cut"].split("; to read from the start: milkrun ")
    assert (said, task["details"]["output"][0]) == ("the last 200 of 250 lines", "line 51")
    assert "tool: line 1\n" in project.cli(*shlex.split(command)).out


@pytest.mark.parametrize(
    ("kind", "value", "note"),
    [
        ("line", "null::int", ": there is no value to draw."),
        ("pie", "-1", ": there is no value above zero to draw."),
        ("bar", "if(range > 35, 1, null)", ": there is no value in the first 30 rows to draw."),
        ("line", "if(range > 35, 1, null)", None),
    ],
)
def test_an_inline_chart_with_nothing_to_draw_leaves_a_note(project, kind, value, note):
    project.pipeline(f"""
        tasks:
          r:
            report:
              format: xlsx
              query: select range as x, {value} as y from range(40) order by x
              chart: {{type: {kind}, x: x, y: y}}
              inline: true
              send: {{to: a@example.com}}
    """)
    project.run()
    (mail,) = project.outbox()
    for form in ("plain", "html"):
        text = mail.get_body((form,)).get_content()
        assert note in text if note else "No chart" not in text
    assert ("image/png" in [part.get_content_type() for part in mail.walk()]) is (note is None)


@pytest.mark.parametrize(
    ("schedule", "period", "said"),
    [
        ("0 18 31 * *", "month", 'write L: "0 18 L * *"'),
        ("0 18 30 * *", "month", "no run reports on January"),
        ("0 18 29 * *", "month", 'write L: "0 18 L * *"'),
        ("0 6 * * 5#5", "month", "run it in every month"),
        ("every 31d", "month", "run it in every month"),
        ("0 6 1 1,4,7 *", "quarter", "the quarter from July"),
        ("0 6 1,8,15,22 * *", "week", "the week of"),
        ("0 6 * * 1-5", "day", "no run reports on Friday"),
        ("0 18 L * *", "month", None),
        ("0 18 28 * *", "month", None),
        ("0 18 31 * *", "quarter", None),
        ("0 6 1 */3 *", "month", None),
        ("business day 3 at 07:00", "month", None),
        ("0 6 * * 2-6", "day", None),
        ("0 6 * * 1", "day", None),
        ("daily", "year", None),
    ],
)
def test_validate_warns_of_periods_that_a_schedule_never_covers(project, schedule, period, said):
    project.settings(OWNER, "timezone: America/Santiago")
    project.pipeline(f"period: {period}\nschedule: '{schedule}'\ntasks: {{a: {{sql: select 1}}}}")
    printed = project.cli("validate")
    assert (printed.err.startswith("pipelines/p.yml:2: warning: ") and said in printed.err) if said else not printed.err


@pytest.mark.parametrize(
    ("settings", "own", "channel", "said"),
    [
        ("", "", "email", 'if a run failed; write "on_failure'),
        ("on_failure: {}", "", "email", 'add "to"'),
        (f"{OWNER}\n{SMTP}", "", "real", "alerts are only written to an outbox"),
        (OWNER, "", "email", None),
        ("", OWNER, "email", None),
        (f"{SMTP}\non_failure: {{to: a@example.com, channel: real}}", "", "real", None),
    ],
)
def test_validate_warns_when_nobody_would_be_told_of_a_failure(project, settings, own, channel, said):
    project.settings(settings)
    send = f"{{to: a@example.com, channel: {channel}}}"
    project.pipeline(f"{own}\ntasks: {{r: {{report: {{query: select 1 as n, send: {send}}}}}}}")
    found = project.cli("validate", "--json").json
    assert found["valid"]
    assert [said in each["message"] for each in found["warnings"]] == ([True] if said else [])


def test_doctor_names_the_pipelines_without_an_owner_and_does_not_fail(project):
    project.pipeline(f"{OWNER}\ntasks: {{a: {{sql: select 1}}}}", "owned")
    assert "Nothing to fix" in project.cli("doctor").out
    project.pipeline("tasks: {a: {sql: select 1}}", "stray")
    printed = project.cli("doctor").out
    assert "nobody would be told if a run of stray failed" in printed and "Nothing failed, 1 warning" in printed


def test_the_owner_that_init_writes_is_told_at_once(project):
    (project.root / "milkrun.yml").unlink()
    project.cli("init")
    project.pipeline("tasks: {a: {sql: select * from nowhere}}")
    assert project.cli("validate").err == ""
    project.run(code=1)
    assert [mail["To"] for mail in project.outbox()] == ["you@example.com"]


def test_the_demo_gives_no_warning(project):
    (project.root / "milkrun.yml").unlink()
    project.cli("demo")
    assert project.cli("validate").text == "1 pipeline, no problems\n"


@pytest.mark.parametrize(
    "task",
    [
        "sql: sql/a.sql",
        "report: {query: sql/a.sql}",
        "check: {rules: [sql: sql/a.sql]}",
        "sql: select 1, for_each: sql/a.sql",
    ],
)
def test_a_look_at_the_files_reads_only_the_pipeline_whose_sql_file_changed(project, monkeypatch, task):
    project.pipeline(f"tasks: {{a: {{{task}}}}}")
    project.pipeline("tasks: {a: {sql: sql/gone.sql}}", "broken")
    project.pipeline("tasks: {a: {sql: select 1}}", "fine")
    path = project.write("sql/a.sql", "select 1 as n")
    files, read, read_pipeline = catalog.ProjectFiles(Project(project.root).environment), [], catalog.read_pipeline

    def counted(environment, paths, **rest):
        read.append(paths[0].stem)
        return read_pipeline(environment, paths, **rest)

    def problem():
        files.refresh()
        files.refresh()
        return "".join(each.message for each in getattr(files.pipelines()["p"], "problems", ()))

    monkeypatch.setattr(catalog, "read_pipeline", counted)
    assert (problem(), read) == ("", [])
    path.unlink()
    assert 'no file "sql/a.sql"' in problem()
    path.write_text("select {{ nothing }}")
    assert "nothing" in problem()
    path.write_text("select 2 as n")
    assert (problem(), read) == ("", ["p"] * 3)


def test_serve_shows_a_pipeline_as_broken_while_its_sql_file_is_gone(project, serve):
    project.pipeline("tasks: {a: {sql: a.sql}}")
    path, served = project.write("a.sql", "select 1"), serve()
    path.unlink()
    eventually(lambda: 'no file "a.sql"' in unescape(served.get("/pipelines/p").text))
    project.write("a.sql", "select 1")
    eventually(lambda: 'no file "a.sql"' not in unescape(served.get("/pipelines/p").text))


@pytest.mark.parametrize("engine", ENGINES)
def test_the_terminal_leads_to_all_the_failing_rows(site):
    site.write("inbox/a.csv", "n,word\n" + "".join(f"{n},w\n" for n in range(20)))
    site.cli("load", site.root / "inbox/a.csv", "--table", "raw.t")
    checking(site, "accepted_values: {column: word, values: [x]}", table="raw.t")
    command = re.search("to list all failing rows: milkrun (.*)", site.cli("run", "p", code=1).err)[1]
    assert len(site.cli(*shlex.split(command), "--json").json) == 20


def test_the_terminal_names_into_and_offers_no_query_that_ended_with_the_check(project):
    project.settings("warehouses: {other: {type: duckdb, path: other.duckdb}}")
    project.sql("create table t as select range n from range(10)")
    sides = "left: select n from t, right: {query: select 99 as n, warehouse: other}"
    checking(project, "{range: {column: n, max: 0}, into: bad}", f"reconcile: {{{sides}, key: n}}")
    outcome = project.run(code=1)
    assert "all failing rows are in the table bad\n" in outcome.err
    assert outcome.err.endswith('add "into" to the rule\n') and rules_of(outcome)[1]["query"] is None


@pytest.fixture
def failing(project):
    printing(project, "print('the disk is full')")
    return project


def times_said(text):
    return text.count("exited with code 1"), text.count("the disk is full")


def test_a_failure_is_said_once_in_a_pipe_and_standard_error_alone_shows_why(failing):
    assert times_said(failing.start("run", "p").communicate()[0]) == (1, 1)
    out, err = failing.start("run", "p", stderr=subprocess.PIPE).communicate()
    assert (times_said(out), times_said(err)) == ((0, 0), (1, 1))
    assert "Failed\n  tool\n" in out
    printed = failing.run(code=1)
    assert times_said(printed.err) == times_said(printed.json["tasks"]["tool"]["error"]) == (1, 1)


@pytest.mark.parametrize("shared", [True, False])
def test_a_failure_is_said_once_in_each_log_file(failing, tmp_path, shared):
    with (tmp_path / "log").open("w") as log:
        failing.start("run", "p", stdout=log, stderr=log if shared else subprocess.DEVNULL).wait()
    assert times_said((tmp_path / "log").read_text()) == (1, 1)


def test_a_failure_is_said_once_on_a_terminal(project):
    project.pipeline("tasks: {a: {sql: \"select error('no ' || 'luck' || chr(10) || 'at ' || 'all')\"}}")
    screen, terminal = pty.openpty()
    project.start("run", "p", stdout=terminal, stderr=terminal, env={**os.environ, "COLUMNS": "200"})
    os.close(terminal)
    shown = b""
    with suppress(OSError), os.fdopen(screen, "rb", 0) as stream:  # Linux ends a terminal with an error.
        while piece := stream.read(4096):
            shown += piece
    assert (shown.count(b"no luck"), shown.count(b"at all")) == (1, 1), shown
