import csv
import io

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.mail import attached_rows
from support.project import read_csv

DAY = "reports/p/yyyy=2024/mm=01/dd=02"


def report(project, keys, code=0, timezone="UTC"):
    project.pipeline(f'schedule: "0 6 * * *"\ntimezone: {timezone}\ntasks:\n  r:\n    report: {{{keys}}}')
    return project.run("--date", "2024-01-02", code=code)


def line_of(project, values, keys="", **options):
    project.write("q.sql", f"select {values}")
    report(project, f"query: q.sql, {keys}", **options)
    return (project.root / DAY / "r.csv").read_bytes().decode().splitlines()[-1]


@pytest.mark.parametrize(
    ("values", "line"),
    [
        ("null, '', 'None'", ',"",None'),
        (
            "-12.50, '=1+1', '-5', '+44 20 7946', '-2+3', '@a', '＝1'",
            """-12.50,"'=1+1",-5,+44 20 7946,"'-2+3","'@a","'＝1\"""",
        ),
        ("0::decimal(38,20), 0.5::decimal(2,2), 1234567890123457", f"0.{'0' * 20},0.50,1234567890123457"),
        ("true, date '1850-01-02', [1, 2], 'a\"b', ' c '", 'true,1850-01-02,"[1,2]","a""b", c '),
    ],
)
def test_values_are_written_exactly(project, values, line):
    assert line_of(project, values) == line


def test_a_time_has_its_offset_and_fractions(project):
    line = line_of(project, "timestamptz '2024-06-01 23:30:00.25+00' as t", timezone="Asia/Kolkata")
    assert line == "2024-06-02 05:00:00.25+05:30"


def test_the_csv_options(project):
    keys = "csv: {delimiter: ';', null_text: 'NULL', escape_formulas: false}"
    assert line_of(project, "null, 'NULL', '=1', 'a;b', 'a,b'", keys) == 'NULL;"NULL";=1;"a;b";a,b'


def test_the_byte_order_mark_is_for_people(project):
    report(project, "query: select 1 as n")
    assert (project.root / DAY / "r.csv").read_bytes() == b"n\n1\n"
    report(project, "query: select 1 as n, send: {to: a@example.com}")
    assert (project.root / DAY / "r.csv").read_bytes() == b"\xef\xbb\xbfn\n1\n"


@settings(max_examples=25)
@given(st.lists(st.tuples(st.text(st.characters(codec="utf-8", min_codepoint=1)), st.integers(-9, 9)), max_size=30))
def test_any_text_is_read_back_by_another_reader(project, rows):
    with duckdb.connect(project.root / "warehouse.duckdb") as warehouse:
        warehouse.execute("create or replace table t (a text, b int)")
        for row in rows:
            warehouse.execute("insert into t values (?, ?)", row)
    report(project, "query: from t, csv: {escape_formulas: false}")
    text = (project.root / DAY / "r.csv").read_bytes().decode()
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["a", "b"], *([a, str(b)] for a, b in rows)]


def test_split_files_keep_the_order_and_a_rerun_leaves_no_stale_part(project):
    report(project, "query: select range as n from range(50000) order by n desc, split_rows: 20000")
    parts = [read_csv(project.root / DAY / f"r_00{number}.csv") for number in (1, 2, 3)]
    assert [part[0] for part in parts] == [["n"]] * 3
    assert [int(n) for part in parts for (n,) in part[1:]] == list(range(49999, -1, -1))
    report(project, "query: from range(20000), split_rows: 20000")
    assert project.files(DAY) == ["r_001.csv"]


def test_a_query_that_fails_late_leaves_the_earlier_file_whole(project):
    report(project, "query: select 1 as n")
    report(project, "query: \"select if(range < 900000, 1, error('late')) from range(1000000)\"", code=1)
    assert project.files(DAY) == ["r.csv"] and read_csv(project.root / DAY / "r.csv") == [["n"], ["1"]]


def test_sheets_are_a_file_each_and_repeated_names_are_kept(project):
    report(project, "sheets: {One: 'select 1 as a, 2 as a', Two/2: select 3 as b}")
    assert project.files(DAY) == ["r_One.csv", "r_Two_2.csv"]
    assert read_csv(project.root / DAY / "r_One.csv") == [["a", "a"], ["1", "2"]]


def test_an_empty_report_is_skipped_or_says_that_it_is_empty(project):
    keys = "query: select 1 as n where false, send: {to: a@example.com, body: Here it is.}"
    report(project, keys + ", if_empty: skip")
    assert project.files() == project.outbox() == []
    report(project, keys)
    (mail,) = project.outbox()
    assert "no rows" in mail.get_body(["plain"]).get_content() and attached_rows(mail) == []


@pytest.mark.parametrize("keys", ["path: '{{ \"../up\" }}'", "path: '{{ \"/../up\" }}'", "name: '{{ \"../up\" }}'"])
def test_a_path_never_leaves_its_stage(project, keys):
    report(project, f"query: select 1, {keys}", code=1)
    assert list(project.root.rglob("*.csv")) == []


def test_two_reports_that_turn_out_to_share_a_path_are_refused(project):
    project.pipeline("""
        tasks:
          r:
            for_each: [{id: 1, name: same}, {id: 2, name: SAME}]
            report: {query: "select {{ row.id }} as n", name: "{{ row.name }}"}
    """)
    assert "same path" in project.run(code=1).text
    assert [read_csv(path) for path in project.root.rglob("*.csv")] == [[["n"], ["1"]]]


def test_sql_prints_or_writes_a_result(project, tmp_path):
    query = "select 1.50 as a, date '2024-01-02' as d, null as n"
    assert project.cli("sql", query, "--json").json == [{"a": "1.50", "d": "2024-01-02", "n": None}]
    project.cli("sql", query, "--output", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "a,d,n\n1.50,2024-01-02,\n"
