"""The workbook, the PDF file and the mail show one figure in one way."""

import json
import re

import pytest
from support.dashboards import build, built, sheet_of
from support.pdfs import only_pdf, text_of
from support.workbooks import converted, parts_of, schema_errors

ACCOUNTING = '_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_);_(@_)'
SCALED = '[>=1000000]0.0,,"M";[>=1000]0.0,"k";0'
MOMENT = "timestamp '2026-03-02 14:30:00.25'"
# A value, its format, and how it is shown.
CASES = [
    ("-5", '0.00 "Dr";0.00 "Cr"', "5.00 Cr"),
    ("0.125", "▲0.0%;▼0.0%", "▲12.5%"),
    ("-0.125", "▲0.0%;▼0.0%", "▼12.5%"),
    ("1234.5", "#,##0.00 zł", "1,234.50 zł"),
    ("-1234.5", "#,##0.00;#,##0.00-", "1,234.50-"),
    ("-1234.5", ACCOUNTING, "$(1,234.50)"),
    ("0", ACCOUNTING, "$-"),
    ("2500000", SCALED, "2.5M"),
    ("2500", SCALED, "2.5k"),
    ("25", SCALED, "25"),
    ("99950", "0.00E+00", "1.00E+05"),
    ("-0.00125", "0.0E+00", "-1.3E-03"),
    ("12345678", "000-00-0000", "012-34-5678"),
    ("5551234567", "(000) 000-0000", "(555) 123-4567"),
    ("1", '"Yes";"Yes";"No"', "Yes"),
    ("7", '0 "a;b"', "7 a;b"),
    ("1234", ";;;", ""),
    ("0", "0.00;-0.00;", ""),
    ("0.25", "0%;@", "25%"),
    ("1234.50", "General", "1234.5"),
    ("1.2649999999999999::double", "0.00", "1.27"),
    ("1.2649999999999999::double", None, "1.27"),
    ("-0.04321::double", None, "-0.0432"),
    ("0.00001::double", None, "1.00E-05"),
    (MOMENT, None, "2026-03-02 14:30:00"),
    (f"{MOMENT}::timestamptz", None, "2026-03-02 14:30:00"),
    (MOMENT, "yyyy-mm-ddThh:mm:ss.000", "2026-03-02T14:30:00.250"),
    (MOMENT, "[$-409]d-mmm-yy (ddd);@", "2-Mar-26 (Mon)"),
]


def marked(text):
    return ["".join(each.split()) for each in re.findall("<(.*?)>", text, re.DOTALL)]


def build_cases(project, format):
    sheets = {
        f"S{at}": {"query": f"select '<' as a, {value} as v, '>' as z", "formats": {"v": code} if code else {}}
        for at, (value, code, _) in enumerate(CASES)
    }
    build(project, format=format, title="Formats", sheets=sheets)
    return ["".join(shown.split()) for _, _, shown in CASES]


def test_a_pdf_file_follows_excels_number_formats(project):
    assert build_cases(project, "pdf") == marked(text_of(only_pdf(project)))


@pytest.mark.emulator
def test_libreoffice_shows_the_workbook_alike(project, tmp_path):
    expected = build_cases(project, "xlsx")
    assert marked(text_of(converted(built(project), tmp_path / "shown", "pdf")[0])) == expected


@pytest.mark.parametrize("code", ["# ?/8", "[h]:mm", "##0.0E+0"])
def test_a_format_that_a_pdf_file_cannot_show_is_refused(project, code):
    report = {"format": "pdf", "query": "select 1.5 as n", "formats": {"n": code}}
    project.pipeline(json.dumps({"tasks": {"r": {"report": report}}}))
    assert "a PDF file cannot show" in project.cli("validate", code=2).text


@pytest.mark.parametrize(
    ("values", "keys", "shown"),
    [
        ("[1, 2]", {"totals": {"n": "avg"}, "chart": {"x": "n", "y": "n"}}, "avg 1.50"),
        ("[1, 2]", {"totals": "n", "kpis": {"n": "sum(n) / 2"}}, "N 1.50"),
        ("[0.1, 0.2, -0.3]::double[]", {"totals": "n"}, "-0.30 0.00"),
        ("[1e-20, 2e-20]::double[]", {"totals": "n"}, "3.00E-20"),
        ("[1234567.9, 1234567.9]::real[]", {"totals": "n"}, "1,234,567.90 2,469,135.80"),
        ("[1234567.9]::real[]", {"kpis": "n"}, "N 1,234,567.90 N"),
        ("[1000, 2000]::decimal(20,0)[]", {"totals": "n"}, "2,000 3,000"),
        ("[2, 3]", {"query": "select 'x' as _burst_key, unnest([2, 3]) as n", "totals": "n"}, "Total 5"),
        ("[-25]", {"formats": {"n": SCALED}}, "N -25"),
        ("[1]", {"kpis": {"target": "1000"}}, "Target 1,000"),
    ],
)
def test_a_figure_agrees_with_its_rows(project, values, keys, shown):
    build(project, format="pdf", **{"query": f"select unnest({values}) as n", **keys})
    assert shown in text_of(only_pdf(project))


@pytest.mark.parametrize(
    ("values", "code", "marks"),
    [
        ("[1, 2]", None, "#,##0.0"),
        ("[5e-324, 1e-323]", "0,,", "0.000000000000000,,"),
        ("[1000, 1002]", None, "#,##0"),
        ("[0.01, 0.02]", "0%", "0.0%"),
        ("[1e6, 2e6]", '0,,"M"', "0.0,,&quot;M&quot;"),
        ("[10.5, 900.5]", "[$€-407]#,##0.00", "[$€-407]#,##0"),
    ],
)
def test_no_mark_of_an_axis_is_rounded(project, values, code, marks):
    chart = {"type": "column", "x": "x", "y": "n"}
    build(project, query=f"select 'a' as x, unnest({values}) as n", charts=chart, formats=code and {"n": code})
    xml = parts_of(built(project)[0])["xl/charts/chart1.xml"].decode()
    assert re.search('<c:valAx>.*formatCode="(.*?)"', xml)[1] == marks


def test_each_part_of_a_plain_export_has_a_chart_of_all_its_own_rows(project):
    query = "select date '2000-01-01' + range::int as day, range as n from range(45002)"
    build(project, query=query, chart={"x": "day", "y": "n"}, split_rows=22_500)
    for book, last in zip(built(project), (22_501, 22_501, 3), strict=True):
        parts = parts_of(book)
        assert "xl/worksheets/sheet2.xml" not in parts
        assert f"<c:f>Report!$B$2:$B${last}</c:f></c:numRef>" in parts["xl/charts/chart1.xml"].decode()
    assert schema_errors(book) == []


def test_a_later_part_caches_its_own_points(project):
    build(project, query="select 'a' as x, 70 + range as n from range(3)", chart={"x": "x", "y": "n"}, split_rows=2)
    charts = [parts_of(book)["xl/charts/chart1.xml"].decode() for book in built(project)]
    assert [re.findall(r"<c:v>(7\d)", xml) for xml in charts] == [["70", "71"], ["72"]]


def test_capitals_long_headings_and_a_wordy_negative_format_get_room(project):
    name = "NORTHWESTERN MUTUAL WAREHOUSE COMPANY GMBH"
    query = f"select '{name}' as a, '{name} & CO KG' as b, -1234567.5 as c, 1 as d"
    build(project, title="T", query=query, formats={"c": '0.00;0.00 "in your favour"'}, labels={"d": "Long " * 15})
    sheet = sheet_of(built(project)[0])
    assert sheet.column_dimensions["A"].width > 56 and sheet["B5"].alignment.wrap_text
    assert sheet.column_dimensions["C"].width > len("1234567.50 in your favour") + 2
    assert sheet["D4"].alignment.wrap_text and sheet.row_dimensions[4].height > 30


@pytest.mark.parametrize(
    ("figure", "words"),
    [
        ("sum(sum(n)) -- of all\n over ()", "no window function"),
        ("sum(n) / (from range(5) select count(*))", "no subquery"),
        ("unnest(list(n))", "or an aggregate"),
    ],
)
def test_a_figure_that_is_not_of_one_recipients_rows_is_refused(project, figure, words):
    assert words in build(project, query="select 1 as n", kpis={"share": figure}, code=1).text


def test_a_condition_takes_no_subquery(project):
    assert (
        "no subquery" in build(project, query="select 1 as n", highlight={"when": "n in (from range(5))"}, code=1).text
    )
