import io
import re
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import msoffcrypto
import openpyxl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from python_calamine import load_workbook
from support.workbooks import converted


def report(project, keys, code=0):
    project.pipeline(f"schedule: daily\ntimezone: Asia/Kolkata\ntasks:\n  r:\n    report: {{format: xlsx, {keys}}}")
    return project.run("--date", "2024-01-02", code=code)


def books(project):
    return sorted((project.root / "reports").rglob("*.xlsx"))


def by_openpyxl(file, sheet=0):
    return [list(row) for row in openpyxl.load_workbook(file).worksheets[sheet].values]


def by_calamine(file):
    return load_workbook(file).get_sheet_by_index(0, load_merged_cells=False).to_python(False)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("1234567890123457", "1234567890123457"),
        ("-999999999999999", -999999999999999),
        ("timestamptz '2024-06-01 23:30:00+00'", datetime(2024, 6, 2, 5)),
        ("0::decimal(38,20)", 0),
        ("1.5::decimal(38,20)", 1.5),
        ("12345678901234.567", "12345678901234.567"),
        ("-12.50", -12.5),
        ("'=1+1'", "=1+1"),
        ("''", ""),
        ("'None'", "None"),
        ("'  <a> & _x0041_ '", "  <a> & _x0041_ "),
        ("date '1850-01-02'", "1850-01-02"),
        ("date '1900-02-28'", "1900-02-28"),
        ("'inf'::double", "inf"),
        ("'nan'::double", "nan"),
        ("time '13:05:09'", time(13, 5, 9)),
        ("{'a': [1]}", '{"a":[1]}'),
    ],
)
def test_both_readers_get_the_value_back(project, value, expected):
    project.write("q.sql", f"select {value} as v, null::text as nothing, true as yes")
    report(project, "query: q.sql")
    (book,) = books(project)
    assert by_openpyxl(book)[1] == [expected, None, True]
    assert by_calamine(book)[1] == [expected, "", True]
    assert openpyxl.load_workbook(book).active["A2"].data_type != "f"


_COLUMNS = {
    "text": st.text(
        st.one_of(st.sampled_from("_x041<&\r\n\t \x01"), st.characters(codec="utf-8", max_codepoint=0xFFFD))
    ),
    "bigint": st.integers(-(2**63), 2**63 - 1),
    "decimal(20,4)": st.decimals(-(10**15), 10**15, places=4),
    "double": st.floats(allow_nan=False, allow_infinity=False),
    "boolean": st.booleans(),
    "date": st.dates(),
    "timestamp": st.datetimes().map(lambda moment: moment.replace(microsecond=0)),
}


def same(written, read):
    if isinstance(written, str | bool) or written is None:
        return read == written
    if isinstance(written, date):
        as_time = [datetime.fromisoformat(str(value)) for value in (written, read)]
        return abs(as_time[0] - as_time[1]) < timedelta(milliseconds=1)
    if isinstance(written, float):
        return float(read) == written
    return Decimal(str(read)) == written


@settings(max_examples=40)
@given(st.data(), st.lists(st.sampled_from(list(_COLUMNS)), min_size=1, max_size=5))
def test_random_typed_tables_come_back_through_two_readers(project, data, types):
    rows = data.draw(st.lists(st.tuples(*(st.none() | _COLUMNS[name] for name in types)), max_size=6))
    with duckdb.connect(project.root / "warehouse.duckdb") as warehouse:
        warehouse.execute(f"create or replace table t ({', '.join(f'c{at} {name}' for at, name in enumerate(types))})")
        for row in rows:
            warehouse.execute(f"insert into t values ({', '.join('?' * len(row))})", row)
    report(project, "query: 'select *, 1 as last from t'")
    (book,) = books(project)
    for row, first, second in zip(rows, by_openpyxl(book)[1:], by_calamine(book)[1:], strict=True):
        for written, one, other in zip(row, first, second, strict=False):
            # openpyxl leaves the escapes of control characters to its caller, and calamine has no NULL.
            escaped = isinstance(written, str) and re.sub(
                "[\0-\x08\v\f\x0e-\x1f]", lambda c: f"_x{ord(c[0]):04X}_", written
            )
            assert same(escaped or written, one)
            assert same("" if written is None else written, other)


@pytest.mark.parametrize("value", ["repeat('x', 40000)", "[repeat('x', 40000)]", "repeat('😀', 17000)"])
def test_a_cell_that_is_too_long_fails_and_is_named(project, value):
    project.write("q.sql", f"select 1 as a, case when range = 9000 then {value} end as note from range(9001)")
    assert 'row 9,001, column "note"' in report(project, "query: q.sql", code=1).json["tasks"]["r"]["error"]
    assert books(project) == []


def test_sheets_have_a_frozen_filtered_header_fitted_widths_and_formats(project):
    one = "{query: \"select 0.256 as Ratio, repeat('w', 30) as words, 1234567.5 as sum\", formats: {ratio: 0.0%}}"
    report(project, f"sheets: {{One: {one}, Two: select 1 as n where false}}")
    first, second = openpyxl.load_workbook(books(project)[0]).worksheets
    assert (first.title, first.freeze_panes, first.auto_filter.ref, first["A1"].font.bold) == (
        "One",
        "A2",
        "A1:C2",
        True,
    )
    assert [cell.number_format for cell in first[2]] == ["0.0%", "General", "#,##0.0"]
    assert first.column_dimensions["B"].width > 30 and first.column_dimensions["C"].width > len("1,234,567.5")
    assert list(second.values) == [("n",)]


@pytest.mark.parametrize("kind", ["line", "column", "bar", "area", "pie"])
def test_a_chart_is_native_and_covers_exactly_the_recipients_rows(project, kind):
    series = "A" if kind == "pie" else "[A, b]"
    query = "select range // 5 as k, range as x, 1 as a, 2 as b from range(8)"
    burst = "burst: {by: k, recipients: select range as k from range(2)}"
    report(project, f"query: '{query}', chart: {{type: {kind}, x: x, y: {series}, title: '=A!B1'}}, {burst}")
    for book, last in zip(books(project), (6, 4), strict=True):
        (chart,) = openpyxl.load_workbook(book).active._charts
        columns = "C" if kind == "pie" else "CD"
        assert [each.val.numRef.f for each in chart.series] == [f"Report!${at}$2:${at}${last}" for at in columns]
        assert chart.title.tx.strRef is None and zipfile.ZipFile(book).getinfo("xl/charts/chart1.xml").file_size < 9999


def test_a_long_sheet_is_split_and_a_short_one_is_not_repeated(project):
    report(project, "sheets: {Summary: select 1 as n, Detail: from range(500001)}")
    first, second = (load_workbook(book) for book in books(project))
    assert [book.name for book in books(project)] == ["r_001.xlsx", "r_002.xlsx"]
    assert (first.sheet_names, second.sheet_names) == (["Summary", "Detail"], ["Detail"])
    assert second.get_sheet_by_index(0, load_merged_cells=False).to_python() == [["range"], [500000]]


def test_each_recipients_password_really_encrypts(project):
    burst = "burst: {by: k, recipients: \"select range as k, 'open-sesame-' || range as word from range(2)\"}"
    shown = report(project, f"query: select range as k from range(2), password: '{{{{ row.word }}}}', {burst}").text
    assert "open-sesame" not in shown
    for number, book in enumerate(books(project)):
        assert b"worksheets" not in book.read_bytes()
        locked, plain = msoffcrypto.OfficeFile(io.BytesIO(book.read_bytes())), io.BytesIO()
        with pytest.raises(msoffcrypto.exceptions.InvalidKeyError):
            locked.load_key(password=f"open-sesame-{1 - number}", verify_password=True)
        locked.load_key(password=f"open-sesame-{number}")
        locked.decrypt(plain, verify_integrity=True)
        assert by_openpyxl(plain) == [["k"], [number]]


@pytest.mark.parametrize(
    ("keys", "code", "message"),
    [
        ("sheets: {'a/b': select 1}", 2, "Excel refuses"),
        ("sheets: {A: select 1, a: select 1}", 2, "Excel refuses"),
        ("query: select 1, split_rows: 2000000", 2, "at most"),
        ("query: select 1, password: secret-word, inline: true", 2, "would show"),
        ("query: select 1, password: ''", 1, "1 to 255"),
        ("query: select 1 as ratio, formats: {ration: '0'}", 1, "did you mean"),
        ("query: \"select 'a' as t\", chart: {x: t, y: t}", 1, "needs numbers"),
    ],
)
def test_what_cannot_work_is_refused(project, keys, code, message):
    assert message in report(project, keys, code=code).text


def test_parquet_keeps_types_and_sql_writes_every_format(project, tmp_path):
    query = "select sum(1) as n, 1.50 as n, [date '2024-01-02'] as days, interval 1 day as span"
    project.pipeline(f'tasks: {{r: {{report: {{format: parquet, query: "{query}"}}}}}}')
    project.run()
    expected = [{"n": 1, "n_2": Decimal("1.50"), "days": [date(2024, 1, 2)], "span": "1 day"}]
    assert pq.ParquetFile(next(project.root.rglob("r.parquet"))).read().to_pylist() == expected
    project.cli("sql", query + " where false group by all having false", "--output", tmp_path / "none.parquet")
    assert pq.read_table(tmp_path / "none.parquet").shape == (0, 4)
    project.cli("sql", "select 1 as a", "--output", tmp_path / "one.xlsx")
    assert by_openpyxl(tmp_path / "one.xlsx") == [["a"], [1]]
    assert "a sheet holds" in project.cli("sql", "from range(1048576)", "--output", tmp_path / "x.xlsx", code=1).err


def test_milkrun_loads_its_own_workbooks(project, tmp_path):
    project.cli("sql", "select '007' as a, null::int as b, date '2024-01-02' as c", "--output", tmp_path / "t.xlsx")
    project.cli("load", tmp_path / "t.xlsx", "--table", "t")
    assert project.sql("select a, b, c from t") == [("007", None, "2024-01-02")]


@pytest.mark.emulator
def test_libreoffice_opens_the_demo_workbook(project, tmp_path):
    project.cli("demo", tmp_path / "demo")
    book = next((tmp_path / "demo").rglob("claims.xlsx"))
    (saved,) = converted([book], tmp_path / "saved")
    ours, theirs = (openpyxl.load_workbook(each).worksheets[0] for each in (book, saved))
    assert ours["A1"].value == theirs["A1"].value and ours.auto_filter.ref == theirs.auto_filter.ref
    assert len(ours._charts) == len(theirs._charts) > 0


def test_parquet_holds_as_text_what_it_has_no_type_for(project):
    output = project.root / "out.parquet"
    project.cli("sql", "select [interval 1 day] as spans, ['10:00:00+02'::timetz] as times", "--output", output)
    assert project.sql(f"from '{output}'") == [('["1 day"]', '["10:00:00+02"]')]
