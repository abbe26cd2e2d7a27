"""Whole pipelines, as their users would run them."""

import csv
import os
import pty
import re
import sys
from contextlib import suppress

from support.mail import attached_rows
from support.project import shared_file

STRIKES = """
    schedule: "0 6 1 * *"
    period: month
    tasks:
      load: {load: {stage: inbox, pattern: "*.csv", table: raw.strikes}}
      measure: {after: load, profile: {table: raw.strikes}}
      verify:
        after: measure
        check: {table: raw.strikes, rules: [{not_null: COLUMN}, {range: {column: Cost Total $, min: 0}}]}
      airlines:
        after: verify
        report:
          query: |
            select * from raw.strikes
            where "Flight Date" >= {{ period.start }} and "Flight Date" < {{ period.end }}
          if_empty: skip
          burst:
            by: Aircraft Airline Operator
            recipients: |
              select distinct "Aircraft Airline Operator",
                regexp_replace(lower("Aircraft Airline Operator"), '[^a-z]', '', 'g') || '@example.com' as email
              from raw.strikes
          send: {to: "{{ row.email }}"}
"""


def strikes(project, smtp, required_column):
    project.write("inbox/strikes.csv", shared_file("birdstrikes.csv").read_bytes())
    project.settings(smtp.settings(), "stages: {inbox: {url: inbox}}", "on_failure: {to: owner@example.com}")
    project.pipeline(STRIKES.replace("COLUMN", required_column))


def test_each_airline_is_mailed_its_own_strikes_once(project, smtp):
    strikes(project, smtp, "Flight Date")
    project.run("--date", "2001-10-01")
    assert project.sql('select count(*), sum("Cost Total $") from raw.strikes') == [(10_000, 40_545_276)]
    assert project.sql("select null_count from milkrun.metrics where column_name like 'Speed%'") == [(2836,)]
    rows = [(address, row) for (address,), mail in smtp.received for row in attached_rows(mail)]
    assert (len(smtp.received), len(rows), sum(int(row["Cost Total $"]) for _, row in rows)) == (28, 130, 65_340)
    for address, row in rows:
        assert address == re.sub("[^a-z]", "", row["Aircraft Airline Operator"].lower()) + "@example.com"
    assert smtp.logins == 1

    again = project.run("--date", "2001-10-01").json
    assert again["tasks"]["load"]["details"]["rows"] == 0 and len(smtp.received) == 28
    assert project.sql("select count(*) from raw.strikes") == [(10_000,)]


def test_a_failing_check_lets_no_report_out_and_alerts_the_owner_once(project, smtp):
    strikes(project, smtp, "Speed IAS in knots")
    for _ in range(2):
        assert project.run("--date", "2001-10-01", code=1).statuses["airlines"] == "held"
    assert smtp.counts() == {"owner@example.com": 1} and project.files() == []
    assert "2,836" in smtp.received[0][1].get_body(["plain"]).get_content()


def test_a_table_drives_a_set_of_reports_and_retry_repeats_only_the_broken_one(project, smtp):
    project.settings(smtp.settings())
    project.sql("""
        create table reports as from (values
            ('sales', 'finance/daily', 'select {' || '{ run.date }} as day', 'a@example.com, b@example.com'),
            ('stock', 'ops', 'select * from nowhere', 'c@example.com'),
            ('staff', 'hr', 'select 3 as n;', 'd@example.com')) v(name, path, query, recipients)
    """)
    project.pipeline("""
        schedule: "0 6 * * *"
        tasks:
          each:
            for_each: select * from reports
            report:
              query: "{{ row.query | sql }}"
              name: "{{ row.name }}"
              path: "{{ row.path }}"
              send: {to: "{{ row.recipients }}"}
    """)
    first = project.run("--date", "2024-01-02", code=1).json["tasks"]["each"]
    assert "1 of 3 rows failed: stock" in first["error"]
    assert set(smtp.counts()) == {"a@example.com", "b@example.com", "d@example.com"}
    assert attached_rows(smtp.mail_to("a@example.com")[0]) == [{"day": "2024-01-02"}]

    project.sql("update reports set query = if(name = 'stock', 'select 2', 'select error(''repeated'')')")
    project.cli("retry", "p")
    assert sorted(smtp.counts().values()) == [1, 1, 1, 1]
    assert "finance/daily/yyyy=2024/mm=01/dd=02/sales.csv" in project.files()


def test_the_demo_runs_names_files_that_exist_and_can_run_again(project, tmp_path):
    folder = tmp_path / "demo"
    shown = project.cli("demo", folder).out.partition("Open these")[2].partition("Then try")[0]
    named = re.findall(rf"{re.escape(str(folder))}\S+", shown)
    assert len(named) == 4 and all(map(os.path.isfile, named))
    project.cli("demo", folder)
    assert len(list((folder / "outbox").iterdir())) == 4
    with next((folder / "data/inbox/claims").iterdir()).open() as file:
        assert len(list(csv.reader(file))) > 100


def test_the_demo_needs_no_pdf_engine(project, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "typst", None)
    project.cli("demo", tmp_path / "demo")
    assert {path.suffix for path in (tmp_path / "demo/reports").rglob("claims.*")} == {".xlsx"}
    assert "milkrun[pdf]" in (tmp_path / "demo/pipelines/claims.yml").read_text()


def test_init_writes_a_project_that_runs_and_replaces_nothing(project):
    (project.root / "milkrun.yml").unlink()
    project.cli("init")
    project.cli("run", "hello")
    assert len(project.outbox()) == 1
    assert "already has" in project.cli("init", code=2).err


def test_a_terminal_gets_the_live_view_and_a_pipe_gets_plain_lines(project):
    project.pipeline("tasks: {first: {sql: select 1}, second: {after: first, command: [sleep, '0.3']}}")
    assert "\x1b" not in project.start("run", "p").communicate()[0]
    screen, terminal = pty.openpty()
    process = project.start("run", "p", stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # Linux ends a terminal's output with an error.
        while piece := os.read(screen, 4096):
            shown += piece
    assert process.wait() == 0 and shown.decode().count("✓") == 2
