"""Filling a template: where rows and values go, and what follows them."""

import io
import re
from datetime import datetime, time

import msoffcrypto
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from python_calamine import load_workbook
from support.excel_templates import MAIN, MARKS, RELATIONSHIPS, claims, drawn, fill, filled, links, pack, rows, table
from support.workbooks import found_in, parts_of, rezipped, schema_errors

SHEET = "xl/worksheets/sheet1.xml"


def values(file, sheet="Data"):
    return [list(row) for row in openpyxl.load_workbook(file)[sheet].values]


def part(file, name=SHEET):
    return parts_of(file)[name].decode()


def test_a_burst_holds_no_sample_and_nothing_of_another_recipient(project):
    query = f"select *, 'P' || (claimed % 3) as owner from ({claims(30)})"
    query = f"select * replace (owner || '-secret-' || claim as claim) from ({query})"
    people = "select 'P' || n as owner from range(4) t(n)"
    keys = f"""burst: {{by: owner, recipients: "{people}"}}
      values: "select owner, owner || '-secret Ltd' as partner, 5 as budget from ({people})\""""
    fill(project, pack(), {"Claims": query}, keys)
    books = sorted(project.root.glob("reports/**/*.xlsx"))
    for number, book in enumerate(books):
        others = [f"P{other}-secret" for other in range(4) if other != number]
        assert found_in(book, *MARKS, *others) == [] and found_in(book, f"P{number}-secret Ltd")
    assert [sum("secret" in str(row[0]) for row in values(book)) for book in books] == [8, 11, 11, 0]


def test_a_reader_that_does_not_calculate_sees_no_result(project):
    book = filled(project, pack(), {"Claims": claims(2)}, "values: select 'Acme' as partner, 5 as budget")
    data, summary, pivot = (
        load_workbook(book).get_sheet_by_index(at, load_merged_cells=False).to_python(False) for at in range(3)
    )
    assert [row[:5] for row in data[3:6]] == [
        ["C0", "motor", datetime(2024, 1, 1).date(), 7, 0.25],
        ["C1", "home", datetime(2024, 1, 2).date(), 8, 1.25],
        ["Total", "", "", "", ""],
    ]
    assert [row[1] for row in summary] == ["Acme", "", "", "", "", "", 5, ""] and not any(pivot)
    assert 'fullCalcOnLoad="1"' in part(book, "xl/workbook.xml")


@pytest.mark.parametrize("count", [0, 1, 2, 9])
@pytest.mark.filterwarnings("ignore::UserWarning")  # openpyxl names the extensions that it cannot read.
def test_what_belongs_to_the_table_grows_and_what_is_under_it_moves(project, count):
    def draw(book, sheet):
        table(sheet)
        sheet.conditional_format("B2:B4", {"type": "data_bar", "data_bar_2010": True})
        sheet.conditional_format("A2:B4", {"type": "formula", "criteria": "=$B2>AVERAGE($B$2:$B$4)"})
        sheet.data_validation("A7", {"validate": "list", "source": "=$A$2:$A$4"})
        sheet.merge_range("A6:D6", "Note", None)
        sheet.set_row(5, 45)
        sheet.write_url("A8", "internal:Data!A6")
        sheet.write_comment("A6", "Stays")
        sheet.write_comment("A3", "SAMPLE")
        sheet.add_sparkline("B8", {"range": "Data!B2:B4"})
        sheet.insert_textbox("A10", "SAMPLE", {"textlink": "=$A$2", "height": 50})
        sheet.set_h_pagebreaks([3, 7])
        sheet.print_area("A1:D8")
        book.add_worksheet("It's").write_row("A1", ["=SUM(Data!B2:B4)", '=Data!A6&"A6"', "=SUM(Data!B:B)+LOG10(A6)"])

    book = filled(project, drawn(draw), {"T": rows(count)})
    last = 1 + max(count, 1)
    whole = openpyxl.load_workbook(book)
    sheet = whole["Data"]
    assert [row[:2] for row in values(book)[1:last]] == ([[f"n{n}", n] for n in range(count)] or [[None, None]])
    assert (sheet.tables["T"].ref, sheet.tables["T"].autoFilter.ref) == (f"A1:B{last}",) * 2
    assert str(sheet.merged_cells) == f"A{last + 2}:D{last + 2}" and sheet.row_dimensions[last + 2].height == 45
    assert sheet.cell(last + 2, 1).comment.text == "Stays" and sheet.print_area.endswith(f"$A$1:$D${last + 4}")
    assert sheet.cell(last + 4, 1).hyperlink.location == f"Data!A{last + 2}"
    assert [each.id for each in sheet.row_breaks.brk] == [last + 3]
    assert values(book, "It's") == [[f"=SUM(Data!B2:B{last})", f'=Data!A{last + 2}&"A6"', "=SUM(Data!B:B)+LOG10(A6)"]]
    expected = [f'sqref="B2:B{last}"', f"<xm:sqref>B2:B{last}<", f"$B2&gt;AVERAGE($B$2:$B${last})", f">$A$2:$A${last}<"]
    expected += [f'sqref="A{last + 3}"', f"<xm:f>Data!B2:B{last}</xm:f><xm:sqref>B{last + 4}<"]
    assert [text for text in expected if text not in part(book)] == []
    assert re.findall("<xdr:row>([0-9]+)", part(book, "xl/drawings/drawing1.xml")) == [str(last + 5), str(last + 7)]
    assert re.findall("<x:Row>([0-9]+)", part(book, "xl/drawings/vmlDrawing1.vml")) == [str(last + 1)]
    assert found_in(book, *MARKS) == [] and schema_errors(book) == []


@settings(max_examples=12)
@given(st.lists(st.integers(0, 9), min_size=3, max_size=3))
def test_tables_beside_and_under_each_other_keep_their_rows_and_their_totals(project, counts):
    def draw(book, sheet):
        for name, top, left in (("One", 0, 0), ("Two", 7, 0), ("Three", 1, 3)):
            table(sheet, name, top, left)
            column = "ABCDE"[left + 1]
            sheet.write_row(top + 4, left, [name, f"=SUM({column}{top + 2}:{column}{top + 4})"])
        sheet.write_column("H2", ["panel", None, None, None, None, None, "still the panel"])
        sheet.merge_range("A15:H15", "footer", None)

    book = filled(project, drawn(draw), dict(zip(("One", "Two", "Three"), map(rows, counts), strict=True)))
    sheet, ends = openpyxl.load_workbook(book)["Data"], []
    for name, count in zip(("One", "Two", "Three"), counts, strict=True):
        header, *body = sheet[sheet.tables[name].ref]
        assert [cell.value for cell in header] == ["Name", "Amount"]
        assert [row[1].value for row in body] == (list(range(count)) or [None])
        first, last = body[0][1], body[-1][1]
        assert last.offset(1, 0).value == f"=SUM({first.coordinate}:{last.coordinate})"
        ends.append(last.row + 1)
    assert (sheet["H2"].value, sheet["H8"].value) == ("panel", "still the panel")
    assert sheet.cell(sheet.max_row, 1).value == "footer" and sheet.max_row > max(ends)
    numbers = [int(number) for number in re.findall('<row r="([0-9]+)"', part(book))]
    assert numbers == sorted(set(numbers))


def test_a_chart_beside_the_rows_stays_and_two_signatures_move_together(project):
    def draw(book, sheet):
        table(sheet)
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=Data!$B$2:$B$4", "data_labels": {"value": True, "custom": [{"value": "SAMPLE"}]}})
        sheet.insert_chart("H8", chart)
        sheet.write_row("A9", ["Prepared", None, None, None, "Approved"])

    book = filled(project, drawn(draw), {"T": rows(13)})
    assert values(book)[18] == ["Prepared", None, None, None, "Approved"]
    assert "<xdr:row>7<" in part(book, "xl/drawings/drawing1.xml") and found_in(book, *MARKS) == []


def statement(book, sheet, samples=3):
    """No table: a title, merged cells, bands, a running balance, a share, and a sum under the rows."""
    bands = [book.add_format({"bg_color": color}) for color in ("#FFFFFF", "#EEEEEE")]
    sheet.write("A1", "Amount")
    sheet.merge_range("A3:B3", "Name", None)
    sheet.write_row("C3", ["Amount", "Balance", "Share", "So far"])
    for row in range(4, 4 + samples):
        sheet.merge_range(f"A{row}:B{row}", "SAMPLE", bands[row % 2])
        balance = f"=D{row - 1}+C{row}" if row > 4 else "=C4"
        formulas = [balance, f"=C{row}/C${4 + samples}", f"=SUM($C$4:C{row})"]
        sheet.write_row(f"C{row}", [7654, *formulas], bands[row % 2])
    sheet.write_row(f"B{4 + samples}", ["Total", f"=SUM(C4:C{3 + samples})"])
    book.define_name("Lines", f"=Data!$A$3:$F${4 + samples}")
    book.define_name("Body", f"=Data!$A$4:$F${3 + samples}")
    book.define_name("Head", "=Data!$A$3:$F$3")


@pytest.mark.parametrize(("key", "samples"), [("Data", 3), ("lines", 2), ("Body", 5), ("Head", 3)])
def test_a_sheet_or_a_name_is_filled_like_a_table(project, key, samples):
    book = filled(project, drawn(lambda book, sheet: statement(book, sheet, samples)), {key: rows(4)})
    assert values(book)[3:] == [
        ["n0", None, 0, "=C4", "=C4/C$8", "=SUM($C$4:C4)"],
        ["n1", None, 1, "=D4+C5", "=C5/C$8", "=SUM($C$4:C5)"],
        ["n2", None, 2, "=D5+C6", "=C6/C$8", "=SUM($C$4:C6)"],
        ["n3", None, 3, "=D6+C7", "=C7/C$8", "=SUM($C$4:C7)"],
        [None, "Total", "=SUM(C4:C7)", None, None, None],
    ]
    sheet = openpyxl.load_workbook(book)["Data"]
    assert sorted(map(str, sheet.merged_cells)) == [f"A{row}:B{row}" for row in range(3, 8)]
    assert [sheet.cell(row, 1).fill.fgColor.rgb for row in range(4, 8)] == ["FFFFFFFF", "FFEEEEEE"] * 2
    assert found_in(book, *MARKS) == [] and schema_errors(book) == []


def test_one_sample_stands_for_all_rows(project):
    def draw(book, sheet):
        sheet.write_row("A1", ["Name", "Amount", "Double"])
        sheet.write_row("A2", ["SAMPLE", 7654, "=B2*Rates!A2/B3"])
        sheet.write("B3", "=SUM(B2:B2)")
        book.add_worksheet("Rates").write_column("A1", ["=SUM(Data!B2)", 2, "=Data!A2"])
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=Data!$B$2"})
        book.add_chartsheet().set_chart(chart)

    book = filled(project, drawn(draw), {"Data": rows(3)})
    assert values(book)[3] == ["n2", 2, "=B4*Rates!A2/B5"]
    assert values(book, "Rates") == [["=SUM(Data!B2:B4)"], [2], ["=Data!A2"]]
    assert "Data!$B$2:$B$4<" in part(book, "xl/charts/chart1.xml")


def test_a_header_alone_is_enough_and_dates_get_a_format(project):
    template = drawn(lambda book, sheet: sheet.write_row("B2", ["Due\non", "AMOUNT (€)"]))
    project.write("t.xlsx", template)
    project.pipeline(
        """tasks: {r: {report: {format: xlsx, template: t.xlsx, labels: {n: Amount (€)}, hide: [x], query:
        "select 1 as x, 0.12345678901234567890 as n, date '2024-02-29' as due_on from range(2)"}}}"""
    )
    project.run()
    (book,) = project.root.glob("reports/**/*.xlsx")
    found = list(openpyxl.load_workbook(book, read_only=True)["Data"].values)
    assert found[2:] == [(None, datetime(2024, 2, 29), pytest.approx(0.123456789))] * 2


@pytest.mark.parametrize(("width", "expected"), [(None, [None, 12, None]), (5, [5, 12, 5]), (30, [30, 30, 30])])
def test_a_column_that_gets_a_date_format_is_wide_enough_for_it(project, width, expected):
    def draw(book, sheet):
        sheet.write("B1", "Day")
        if width:
            sheet.set_column("A:C", width)

    book = filled(project, drawn(draw), {"Data": "select date '2024-02-29' as day"})
    widths = {
        at: int(it.width)
        for it in openpyxl.load_workbook(book)["Data"].column_dimensions.values()
        for at in range(it.min, it.max + 1)
    }
    assert [widths.get(at) for at in (1, 2, 3)] == expected and schema_errors(book) == []


def test_shared_and_array_formulas_filters_and_prefixes_as_other_programs_write_them(project):
    cells = [
        '<c t="inlineStr"><is><t>Name</t></is></c><c t="str"><v>Amount</v></c><c t="str"><v>Twice</v></c>',
        '<c t="str"><v>SAMPLE</v></c><c><v>7654</v></c><c><f t="shared" ref="C2:C3" si="0">B2*2</f><v>7654</v></c>',
        '<c t="str"><v>SAMPLE</v></c><c><v>7654</v></c><c><f t="shared" si="0"/><v>7654</v></c>',
        '<c r="B4"><f t="shared" ref="B4:C4" si="1">SUM(B2:B3)</f><v>7654</v></c><c><f t="shared" si="1"/></c>',
        '<c><f t="array" ref="A5:C5">LARGE(B2:B3,{1,1,1})</f><v>7654</v></c><c><v>7654</v></c><c><v>7654</v></c>',
    ]
    data = "".join(f'<row hidden="{int(at == 1)}" new:more="1">{row}</row>' for at, row in enumerate(cells))
    only = '<autoFilter ref="A1:C3"><filterColumn colId="0"><filters><filter val="SAMPLE"/></filters></filterColumn>'
    body = re.sub("<(/?)", r"<\1x:", f"<sheetData>{data}</sheetData>{only}</autoFilter></worksheet>")
    compatibility = 'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006" mc:Ignorable="new"'
    sheet = f'<x:worksheet xmlns:x="{MAIN}" xmlns:new="urn:new" {compatibility}>{body}'
    book = filled(project, rezipped(drawn(lambda *_: None), {SHEET: sheet}), {"Data": rows(3)})
    *found, (array, *_) = values(book)
    assert found[1:] == [[f"n{n}", n, f"=B{n + 2}*2"] for n in range(3)] + [[None, "=SUM(B2:B4)", "=SUM(C2:C4)"]]
    assert (array.ref, array.text) == ("A6:C6", "=LARGE(B2:B4,{1,1,1})")
    assert 'hidden="1"' not in part(book) and '<autoFilter ref="A1:C4"/>' in part(book)
    assert found_in(book, *MARKS) == [] and schema_errors(book) == []


@pytest.mark.parametrize("from_1904", [False, True])
def test_rows_and_values_keep_their_types_in_either_calendar(project, from_1904):
    expected = {
        "date '2024-02-29'": datetime(2024, 2, 29),
        "timestamptz '2024-02-29 10:30:00+00'": datetime(2024, 2, 29, 10, 30),
        "time '13:05:09'": time(13, 5, 9),
        "date '1850-01-02'": "1850-01-02",
        "1234567890123457": "1234567890123457",
        "-12.50": -12.5,
        "'nan'::double": "nan",
        "' =1+1 <&> '": " =1+1 <&> ",
        "true": True,
        "null": None,
    }
    names = [f"v_{at}" for at in range(len(expected))]

    def draw(book, sheet):
        sheet.write_row("A3", names)
        for at, name in enumerate([*names, "title"]):
            book.define_name(name, f"=Data!${'ABCDEFGHIJK'[at]}$1")

    query = "select " + ", ".join(f"{value} as {name}" for value, name in zip(expected, names, strict=True))
    book = filled(project, drawn(draw, date_1904=from_1904), {"Data": query}, f'values: "{query}"\n      title: Mine')
    found = values(book)
    assert found[0] == [*expected.values(), "Mine"] and found[3][:-1] == list(expected.values())


def test_macros_survive_and_what_else_was_made_of_the_samples_does_not(project):
    link = f"""<externalLink xmlns="{MAIN}" xmlns:r="{RELATIONSHIPS}"><externalBook r:id="rId1"><sheetDataSet>
        <sheetData sheetId="0"><row r="1"><cell r="A1"><v>7654</v></cell></row></sheetData></sheetDataSet>
        </externalBook></externalLink>"""
    slicer = """<slicerCacheDefinition xmlns="urn:slicers"><pivotTables><pivotTable name="ByProduct"/></pivotTables>
        <items count="2"><i x="1" s="1"/><i x="0" s="1"/></items></slicerCacheDefinition>"""

    def linked(*targets):
        return "</Relationships>", links(*targets).partition(">")[2].replace("rId", "more")

    kinds = {"vbaProject": "vbaProject.bin", "calcChain": "chain.xml", "externalLink": "link.xml"}
    changes = {
        "xl/vbaProject.bin": b"\xd0\xcf macros",
        "xl/chain.xml": "<calcChain/>",
        "xl/link.xml": link,
        "xl/slicer.xml": slicer,
        "xl/orphan.xml": "SAMPLE",
        "docProps/thumbnail.jpeg": "SAMPLE",
        "_rels/.rels": linked(("thumbnail", "docProps/thumbnail.jpeg")),
        "xl/_rels/workbook.xml.rels": linked(*kinds.items(), ("slicerCache", "slicer.xml")),
    }
    keys = "values: select 'Acme' as partner, 5 as budget"
    fill(project, rezipped(pack(), changes), {"Claims": claims(2)}, keys, name="t.xltm")
    (book,) = project.root.glob("reports/**/r.xlsm")
    parts = parts_of(book)
    assert (
        parts["xl/vbaProject.bin"] == b"\xd0\xcf macros" and b"sheet.macroEnabled.main" in parts["[Content_Types].xml"]
    )
    assert b'<items count="1"><i x="0" s="1"/></items>' in parts["xl/slicer.xml"]
    assert found_in(book, *MARKS, "calcChain", "pivotCacheRecords", "thumbnail") == []


def test_a_pivot_table_that_groups_dates_keeps_its_groups_but_not_the_samples_days(project):
    months = "".join(f'<s v="{name}"/>' for name in ("&lt;1/3/7654", "Jan", "Feb", "&gt;3/3/7654"))
    field = f"""<sharedItems containsDate="1" minDate="7654-03-01T00:00:00"><d v="7654-03-01T00:00:00"/></sharedItems>
        <fieldGroup base="0"><rangePr groupBy="months" startDate="7654-03-01T00:00:00" endDate="7654-03-04T00:00:00"/>
        <groupItems count="4">{months}</groupItems></fieldGroup>"""
    cache = "xl/pivotCache/pivotCacheDefinition1.xml"
    template = rezipped(pack(), {cache: ("<sharedItems/>", field)})
    book = filled(project, template, {"Claims": claims(5)}, "values: select 'Acme' as partner, 5 as budget")
    assert all(text in part(book, cache) for text in ('ref="A3:F8"', '<s v="Feb"/>', 'refreshOnLoad="1"'))
    assert found_in(book, *MARKS) == [] and schema_errors(book) == []


def test_a_password_encrypts_it_and_a_second_format_gets_the_same_rows(project):
    fill(project, drawn(lambda _, sheet: table(sheet)), {"T": rows(2)}, "password: s3cret-word")
    (book,) = project.root.glob("reports/**/*.xlsx")
    file, plain = msoffcrypto.OfficeFile(io.BytesIO(book.read_bytes())), io.BytesIO()
    file.load_key(password="s3cret-word")
    file.decrypt(plain)
    assert values(plain)[1:] == [["n0", 0], ["n1", 1]]
    fill(project, drawn(lambda _, sheet: table(sheet)), {"T": rows(1)}, formats="[csv, xlsx]")
    assert values(book)[1:] == [["n0", 0]] and book.with_suffix(".csv").read_text().endswith("0,n0\n")


def test_another_template_makes_another_version(project):
    project.settings("channels: {email: {type: outbox}}")
    for top in (0, 0, 1):
        template = drawn(lambda _, sheet, top=top: table(sheet, top=top))
        fill(project, template, {"T": rows(2)}, "send: {to: a@example.com}", code=None)
    assert [name.rpartition("/")[2] for name in project.files()] == ["r.xlsx", "r_v2.xlsx"]
