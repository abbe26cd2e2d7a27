"""A workbook that milkrun designs: title, brand, totals, colours, KPIs, charts and print."""

import io
import json
import re
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
from PIL import Image
from pypdf import PdfReader
from python_calamine import load_workbook
from support.dashboards import build, built, kpis_of, row_of, sheet_of
from support.workbooks import converted, found_in, parts_of, rezipped, schema_errors

CLAIMS = """select date '2026-01-05' + 7 * (range // 2)::int as week, ['Motor', 'Home'][range % 2 + 1] as product,
    (range * 10.5)::decimal(9,2) as paid, range / 8 as ratio, 900 + range as cost from range({})"""
EVERYTHING = {
    "kpis": {"paid": "sum", "week": "max"},
    "totals": {"paid": "sum", "ratio": "avg"},
    "hide": "cost",
    "highlight": {"when": "cost = 901", "color": "red"},
    "charts": [
        {"type": "column", "x": "week", "y": "paid", "series": "product", "stacked": True},
        {"type": "column", "x": "week", "y": "paid", "y2": "ratio"},
        {"type": "scatter", "x": "cost", "y": "paid", "series": "product"},
        {"type": "pie", "x": "product", "y": "paid"},
        {"type": "bar", "x": "product", "y": ["paid", "ratio"]},
        {"type": "area", "x": "week", "y": ["paid", "ratio"], "stacked": True},
        {"type": "line", "x": "week", "y": "cost"},
    ],
}


def brand(project, **keys):
    logo = io.BytesIO()
    Image.new("RGB", (400, 100), keys.pop("logo", "red")).save(logo, "PNG")
    project.write("logo.png", logo.getvalue())
    project.settings("brand: " + json.dumps({"name": "Acme", "logo": "logo.png", "color": "#0b5cad", **keys}))


def points(book, at=0):
    """Of each series of a chart: its name, x and values, read from the cells that it refers to."""
    workbook = openpyxl.load_workbook(book, data_only=True)

    def cells(reference):
        name, _, area = reference.rpartition("!")
        found = workbook[name.strip("'").replace("''", "'")][area.replace("$", "")]
        return [row[0].value for row in found] if ":" in area else found.value

    xml = openpyxl.xml.functions.fromstring(parts_of(book)[f"xl/charts/chart{at + 1}.xml"])
    return [tuple(cells(each.text) for each in series.iterfind(".//{*}f")) for series in xml.iterfind(".//{*}ser")]


@pytest.mark.parametrize("rows", [0, 1, 6])
def test_the_xml_is_valid(project, rows):
    brand(project, footer="Questions?")
    plain = {"query": CLAIMS.format(rows), "chart": {"x": "week", "y": "paid"}, "totals": "paid"}
    build(project, sheets={"Chart data": {"query": CLAIMS.format(rows), **EVERYTHING}, "It's A1": plain})
    (book,) = built(project)
    assert schema_errors(book) == []
    assert sum("charts/" in name for name in parts_of(book)) == (8 if rows else 0)
    assert load_workbook(book).sheet_names == ["Chart data", "It's A1", "Chart data_"][: 3 if rows else 2]


def test_a_dashboard_has_its_title_and_figures_above_a_filtered_table_with_live_totals_outside_it(project):
    brand(project)
    build(project, query=CLAIMS.format(4), title="Week of {{ values.n }}", values="select 5 as n", **EVERYTHING)
    (book,) = built(project)
    sheet, formulas = sheet_of(book), sheet_of(book, formulas=True)
    assert (sheet["A1"].value, sheet["A2"].value, len(sheet._images)) == ("Week of 5", "2024-01-01", 1)
    assert kpis_of(sheet) == {"Paid": 63, "Week (maximum)": datetime(2026, 1, 12)}
    assert (sheet.auto_filter.ref, sheet.print_title_rows, sheet.freeze_panes) == ("A11:D15", "$11:$11", None)
    assert [cell.value for cell in sheet[11]] == ["Week", "Product", "Paid", "Ratio"]
    assert sheet["A11"].fill.fgColor.rgb == "FF0B5CAD" and not any(cell.value for cell in sheet[16])
    assert row_of(sheet, "Total") == ["Total", None, 63, 0.1875] and sheet["D18"].value == "average"
    assert row_of(formulas, "Total")[2:] == ["=SUBTOTAL(109,C12:C15)", "=SUBTOTAL(101,D12:D15)"]
    assert [cell.row for cell in sheet["B"] if cell.fill.fgColor.rgb == "FFFBD9D9"] == [13]
    first, second = datetime(2026, 1, 5), datetime(2026, 1, 12)
    assert points(book) == [("Motor", [first, second], [0, 21]), ("Home", [first, second], [10.5, 31.5])]
    assert [values for _, _, values in points(book, 1)] == [[0, 10.5, 21, 31.5], [0, 0.125, 0.25, 0.375]]
    assert points(book, 2)[1] == ("Home", [900, 901, 902, 903], [None, 10.5, None, 31.5])
    assert points(book, 6)[0][::2] == ("Cost", [900, 901, 902, 903])
    parts = parts_of(book)
    assert b'"stacked"' in parts["xl/charts/chart1.xml"] and parts["xl/charts/chart2.xml"].count(b"<c:valAx>") == 2
    # No page break can cut a chart that lies within a row.
    assert all(chart.anchor._from.row == chart.anchor.to.row for chart in sheet._charts)


def test_a_plain_export_keeps_its_first_row_and_names_whatever_the_brand(project):
    keys = {"query": "select 1 as paid_on, 2 as n", "chart": {"x": "paid_on", "y": "n"}, "send": {"to": "a@b.example"}}
    build(project, **keys)
    brand(project, footer="Questions?")
    build(project, **keys)
    (book,) = built(project)
    assert list(sheet_of(book).values) == [("paid_on", "n"), (1, 2)] and len(project.outbox()) == 1
    build(project, "--no-send", **keys, name="other")
    assert found_in(built(project, "other")[0], "Acme", "0B5CAD", "Questions", "logo") == []


def test_another_logo_makes_another_version_and_the_same_logo_does_not(project):
    for colour, versions in ("red", 1), ("red", 1), ("blue", 2):
        brand(project, logo=colour)
        build(project, query="select 1 as n", title="T", send={"to": "a@b.example"}, code=None)
        assert len(built(project)) == versions


def test_the_first_highlight_that_holds_decides_and_text_stays_readable_on_it(project):
    rules = [{"when": "n > 1", "color": "#000080", "columns": "t"}, {"when": "n > 0", "color": "green"}]
    build(project, query="select nullif(range, 3) as n, null::text as t from range(4)", highlight=rules)
    sheet = sheet_of(built(project)[0])
    fills = [[cell.fill.fill_type and cell.fill.fgColor.rgb[2:] for cell in row] for row in sheet.iter_rows(2)]
    assert fills == [[None, None], ["D6F0DC", "D6F0DC"], ["D6F0DC", "000080"], [None, None]]
    assert sheet["B4"].font.color.rgb == "FFFFFFFF"


def test_floats_show_two_decimals_unless_that_would_say_nothing(project):
    build(project, query="select unnest([168.2222, 0, -0.04321, 0.0012, 3e-9, 2e15]::double[]) as f")
    formats = [cell.number_format for cell in sheet_of(built(project)[0])["A"][1:]]
    assert formats == ["#,##0.00", "#,##0.00", "0.00##", "0.00###", "0.00E+00", "0.00E+00"]


def test_numbers_written_as_text_count_in_totals_and_charts(project):
    query = "select 'a' as t, unnest([1234567890123456789, -1234567890123456784, 1]) as n, 9e14::bigint + 1 as big"
    build(project, query=query, totals=["n", "big"], chart={"x": "t", "y": "n"})
    (book,) = built(project)
    assert row_of(sheet_of(book, formulas=True), "Total") == ["Total", 6, "2,700,000,000,000,003"]
    assert points(book)[0][2] == pytest.approx([1.234567890123456789e18, -1.234567890123456784e18, 1])


def test_no_rows_give_totals_without_a_formula(project):
    build(project, query=CLAIMS.format(0), **EVERYTHING)
    sheet = sheet_of(built(project)[0], formulas=True)
    assert row_of(sheet, "There are no rows.") and row_of(sheet, "Total") == ["Total", None, 0, None]
    assert kpis_of(sheet) == {"Paid": 0, "Week (maximum)": "–"}


def test_a_split_dashboard_opens_with_figures_of_all_rows_and_ends_with_their_totals(project):
    keys = {"kpis": "n", "totals": "n", "charts": {"x": "t", "y": "n"}}
    build(project, query="select 'a' as t, range as n from range(5)", split_rows=2, **keys)
    books = built(project)
    sheets = [sheet_of(book, formulas=True) for book in books]
    assert [kpis_of(sheet) for sheet in sheets] == [{"N": 10}, {}, {}] and points(books[0])[0][2] == [0, 1, 2, 3, 4]
    assert [row_of(sheet, "Total") and row_of(sheet, "Total")[1] for sheet in sheets] == [None, None, 10]
    assert row_of(sheets[2], "The totals are of all 3 files.") and sheets[1]["A2"].value.endswith("Part 2 of 3")


def test_a_chart_says_what_it_leaves_out(project):
    long = {"query": "select range as x, range as y from range(20001)", "hide": "y", "charts": {"x": "x", "y": "y"}}
    loss = {"query": "select 'a' as x, unnest([5, -3]) as y", "charts": {"type": "pie", "x": "x", "y": "y"}}
    build(project, sheets={"Long": long, "Loss": loss})
    (book,) = built(project)
    assert len(found_in(book, "(first 20,000 of 20,001)", "(without 1 below zero)")) == 4
    assert points(book, 1)[0][2] == [5, None]


def test_a_recipients_workbook_is_the_same_whoever_else_gets_one(project):
    rows = """select range // 2 as k, 'product-' || k || repeat('!', 30 * k) as product, range as x,
        (range + 1) * 1000 ** (3 * k - 1) as paid, 'unseen' as note, 424242 as cost from range({})"""
    keys = {
        "title": "For {{ row.name }}",
        "hide": ["k", "note", "cost"],
        "kpis": {"paid": "sum", "product": "max"},
        "totals": "paid",
        "highlight": {"when": "cost > 0 and note = 'unseen'"},
        "charts": {"x": "x", "y": "paid", "series": "product"},
        "burst": {"by": "k", "recipients": "select range as k, 'name-' || k as name, 'unseen' as word from range(2)"},
    }
    build(project, query=rows.format(2), name="alone", **keys)
    (alone,) = map(parts_of, built(project, "k=0/alone"))
    build(project, query=rows.format(4), **keys)
    first, second = built(project, "r")
    assert parts_of(first) == alone
    assert found_in(first, "product-1", "name-1", "unseen", "424242") == []
    assert found_in(second, "product-0", "name-0", "unseen", "424242") == [] != found_in(second, "product-1")


def test_titles_labels_and_footers_stay_text(project):
    odd = '=A!B1 &P <b>"_x0041_"</b>'
    brand(project, footer=f"9 {odd}")
    labels, chart = {"n": odd, "all": f"{odd}2"}, {"x": "t", "y": "n", "title": odd}
    keys = {"labels": labels, "kpis": {"all": "max(t)"}, "charts": [chart, {"x": "n", "y": "n", "series": "t"}]}
    build(project, query="select '=1+1' || chr(1) as t, 1 as n", title=odd, **keys)
    (book,) = built(project)
    sheet = sheet_of(book, formulas=True)
    assert (sheet["A1"].value, row_of(sheet, "T")[1], list(kpis_of(sheet))) == (odd, odd, [f"{odd}2"])
    assert not any(cell.data_type == "f" for row in sheet.iter_rows() for cell in row)
    assert sheet._charts[0].title.tx.rich.p[0].r[0].t == odd and schema_errors(book) == []
    assert b"Regular&quot;9 =A!B1 &amp;&amp;P" in parts_of(book)["xl/worksheets/sheet1.xml"]


def test_a_footer_too_long_for_excel_is_printed_below_the_table(project):
    brand(project, footer="R&D " * 60)
    build(project, query="select 1 as n", title="😀&" * 200)
    (book,) = built(project)
    sheet, xml = sheet_of(book), openpyxl.xml.functions.fromstring(parts_of(book)["xl/worksheets/sheet1.xml"])
    assert len(xml.findtext(".//{*}oddFooter").encode("utf-16-le")) <= 2 * 255
    assert sheet.cell(sheet.max_row, 1).value == "R&D " * 60 and sheet.print_area.endswith(f"${sheet.max_row}")


@pytest.mark.parametrize(
    ("columns", "setup", "expected"),
    [
        (3, None, (9, "portrait", True)),
        (12, None, (9, "landscape", True)),
        (12, {"paper": "letter", "orientation": "portrait"}, (1, "portrait", True)),
        (60, None, (9, "landscape", False)),
    ],
)
def test_the_page_is_turned_for_a_wide_table_and_a_wider_one_is_not_shrunk_to_dust(project, columns, setup, expected):
    build(project, query="select " + ", ".join(f"1 as column_{at}" for at in range(columns)), title="T", print=setup)
    sheet = sheet_of(built(project)[0])
    page = sheet.page_setup
    assert (page.paperSize, page.orientation, sheet.sheet_properties.pageSetUpPr.fitToPage) == expected
    assert sheet.freeze_panes == "A5"


def test_rows_that_leave_no_room_for_the_totals_are_refused(project):
    outcome = build(project, query="from range(1048575) t(n)", totals="n", split_rows=1048575, code=1)
    assert "1,048,000 or less" in outcome.text


@pytest.mark.emulator
def test_libreoffice_comes_to_the_same_totals_and_prints_numbered_pages_with_the_header(project, tmp_path):
    brand(project, footer="R&D &P")
    query = f"select *, if(cost % 3 = 0, null, '') as note from ({CLAIMS.format(90)})"
    totals = {"week": "max", "product": "count", "paid": "sum", "ratio": "avg", "note": "count"}
    build(project, query=query, title="Claims", **EVERYTHING | {"totals": totals})
    (book,) = built(project)
    # Without the saved results, it has to work them out.
    sheet, blanks = re.subn(r"</f><v>[^<]*</v>", "</f>", parts_of(book)["xl/worksheets/sheet1.xml"].decode())
    blank = tmp_path / "blank.xlsx"
    blank.write_bytes(rezipped(book, {"xl/worksheets/sheet1.xml": sheet}))
    (again,), (printed,) = converted([blank], tmp_path / "again"), converted([book], tmp_path / "printed", "pdf")
    expected = [datetime(2026, 11, 9), 90, 42052.5, 5.5625, 60]
    assert (
        blanks == 4 and [[cell.value for cell in sheet_of(each)[103][:5]] for each in (book, again)] == [expected] * 2
    )
    texts = [page.extract_text() for page in PdfReader(printed).pages]
    assert len(texts) > 1 and "42,052.50" in texts[0] and "42,052.50" in texts[-1]
    assert all(f"Page {at} of {len(texts)}" in text and "R&D &P" in text for at, text in enumerate(texts, 1))
    assert all(re.search(r"Week\s*Product\s*Paid\s*Ratio", text) for text in texts[1:])


def test_only_a_long_text_makes_its_row_tall_and_its_column_wide(project):
    build(project, query="select unnest(['a', null, repeat('word ', 30), e'a\\nb']) as t, null::text as u", title="T")
    sheet = sheet_of(built(project)[0])
    xml = parts_of(built(project)[0])["xl/worksheets/sheet1.xml"]
    assert re.findall(rb'<row ht="(\d+)"', xml) == [b"19", b"19", b"45", b"32"]
    assert [bool(cell.alignment.wrap_text) for cell in sheet["A"][4:]] == [False, False, True, True]
    assert sheet.column_dimensions["B"].width < 25


def test_the_example_in_the_docs_runs(project):
    example = re.search(
        r"```yaml\n(.*?)```", (Path(__file__).parents[2] / "docs/how-to/dashboards.md").read_text(), re.S
    )
    rows = "select 1 as partner_id, 7 as claim_id, date '2026-01-05' as week, week as paid_on, 'Motor' as product"
    for table in "claims", "claims_by_week":
        project.cli("sql", f"create schema if not exists mart; create table mart.{table} as {rows}, 8 claimed, 2 paid")
    project.cli("sql", "create table partners as select 1 as partner_id, 'Ann' as name, 'ann@example.com' as email")
    project.pipeline(example[1])
    project.run()
    assert kpis_of(sheet_of(built(project)[0])) == {"Paid": 2, "Payout ratio": 0.25} and len(project.outbox()) == 1
