"""Templates that cannot be filled correctly, and what is said of them."""

import io
import zipfile

import pytest
from support.excel_templates import claims, describe, drawn, fill, pack, picture, rows, table
from support.workbooks import rezipped

SHEET, PIVOT = "xl/worksheets/sheet1.xml", "xl/pivotTables/pivotTable1.xml"


def with_table(more=lambda book, sheet: None):
    return drawn(lambda book, sheet: (table(sheet), more(book, sheet)))


def with_formula(formula):
    return with_table(lambda book, _: book.add_worksheet("Sums").write("A1", formula))


def message(outcome):
    return outcome.json["tasks"]["r"]["error"]


@pytest.mark.parametrize(
    ("query", "keys", "expected"),
    [
        ("select 'a' as name", "", 'the table "T" has the column "Amount", which the query lacks'),
        ("select 'a' as name, 1 as amount, 2 as more", "", 'the table "T" has no column for "more" of the query'),
        ("select 'a' as name, '1' as amount", "", 'the column "Amount" of the table "T" has numbers'),
        ("select 'a' as na_me, 'b' as n_ame, 1 as amount", "", 'several columns of the query fit the column "Name"'),
        ("select repeat('a', 40000) as name, 1 as amount", "", 'row 1, column "name" of the sheet "Data" has 40,000'),
        ("select 'a' as name, 1 as amount from range(1048572)", "", "would reach row 1,048,577"),
        (rows(1), "values: select 1 as totl", 'no cell named "totl" for that column of "values"'),
        (rows(1), "values: select 1 as total", "Data!A8, which has a formula"),
        (rows(1), "values: select 1 as inside", "a table's header or a sample row"),
        (rows(1), "values: select 1 as wide", "a value fills one cell"),
    ],
)
def test_a_query_that_does_not_fit_fails_the_task(project, query, keys, expected):
    def draw(book, sheet):
        sheet.write("A8", "=1+1")
        for name, place in {"total": "$A$8", "inside": "$B$2", "wide": "$A$6:$B$6"}.items():
            book.define_name(name, f"=Data!{place}")

    assert expected in message(fill(project, with_table(draw), {"T": query}, keys, code=1))
    assert project.files() == []


def test_a_calculated_column_is_not_overwritten(project):
    outcome = fill(project, pack(), {"Claims": f"select *, 1 as open from ({claims(1)})"}, code=1)
    assert 't.xlsx: the column "Open" of the table "Claims" has a formula' in message(outcome)


def test_a_value_for_the_mail_alone_needs_no_cell(project):
    keys = "values: select 41 as paid\n      send: {to: a@example.com, subject: 'Paid {{ values.paid }}'}"
    fill(project, with_table(), {"T": rows(1)}, keys)
    assert [mail["subject"] for mail in project.outbox()] == ["Paid 41"]


def uneven(book, sheet):
    sheet.write_row("A1", ["Name", "Amount", "Twice"])
    for row, factor in enumerate((2, 3, 3), 2):
        sheet.write_row(f"A{row}", ["a", 1, f"=B{row}*{factor}"])
    book.define_name("T", "=Data!$A$1:$C$4")


def bomb():
    content = io.BytesIO()
    with (
        zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("a", "w") as part,
    ):
        for _ in range(201):
            part.write(bytes(1_000_000))
    return content.getvalue()


def in_pack(part, old, new):
    return rezipped(pack(), {part: (old, new), "xl/tables/table1.xml": ('displayName="Claims"', 'displayName="T"')})


def side_by_side(book, sheet):
    sheet.write_column("C1", range(9))
    sheet.write("A9", "=SUM(B2:C4)")


ENTITIES = '<!DOCTYPE a [<!ENTITY a "aaaaaaaa"><!ENTITY b "&a;&a;&a;&a;">]><worksheet'
REFUSED = {
    'no table, defined name or sheet "T"': lambda: drawn(lambda _, sheet: table(sheet, "Other")),
    "Sums!A1 refers to Data!B3, which is only some of the sample rows": lambda: with_formula("=Data!B3"),
    "Sums!A1 refers to Data!B2:B3, which is only some": lambda: with_formula("=SUM(Data!B2:B3)"),
    "has Data!B2:B4 as text": lambda: with_formula('=SUM(INDIRECT("Data!B2:B4"))'),
    "moves on only some of these sheets": lambda: with_formula("=SUM(Data:Sums!B9)"),
    "Sums!A1 reads another workbook": lambda: with_formula("='[1]Last year'!B9"),
    "only some columns move": lambda: with_table(side_by_side),
    'different formulas in the column "Twice"': lambda: drawn(uneven),
    "the total in Data!E7 is typed in": lambda: in_pack(SHEET, "<f>SUBTOTAL(109,[Paid])</f>", ""),
    "has a cell for each sample": lambda: with_table(lambda _, it: it.write_array_formula("E1:E3", "=B2:B4*2")),
    "the row at Data!A5 looks like a sample": lambda: with_table(lambda _, it: it.write_row("A5", ["left over", 1])),
    'turn on its "Total Row"': lambda: with_table(lambda _, it: it.write("B4", "=SUM(B2:B3)")),
    "lies on a sample row": lambda: with_table(lambda _, it: it.insert_image("A3", "a.png", picture())),
    "sparkline in Data!C2": lambda: with_table(lambda _, it: it.add_sparkline("C2", {"range": "Data!A2:B2"})),
    'has a filter on items of "Product"': lambda: in_pack(PIVOT, '<item x="0"/>', '<item h="1" x="0"/>'),
    "with one sample": lambda: in_pack(PIVOT, 'fld="4"', 'fld="4" showDataAs="percent"'),
    "from a connection": lambda: rezipped(
        with_table(), {"xl/tables/table1.xml": (" ref", ' tableType="queryTable" ref')}
    ),
    "it is no workbook": lambda: b"name,amount\n",
    "encrypted, or an old .xls": lambda: b"\xd0\xcf\x11\xe0" + bytes(600),
    "is damaged": lambda: rezipped(with_table(), {SHEET: ("</worksheet>", "")}),
    "not built as a workbook should be": lambda: rezipped(with_table(), {SHEET: ('r="A2"', 'r="2A"')}),
    "has a DOCTYPE": lambda: rezipped(with_table(), {SHEET: ("<worksheet", ENTITIES)}),
    "more XML tags than the limit": lambda: rezipped(with_table(), {SHEET: ("<c ", "<c/>" * 5_000_000 + "<c ")}),
    "unpacks to more than the limit": bomb,
}


@pytest.mark.parametrize("expected", REFUSED)
def test_validate_refuses_what_would_come_out_wrong(project, expected):
    describe(project, REFUSED[expected](), {"T": rows(1)})
    text = " ".join(project.cli("validate", code=2).text.split())
    assert "pipelines/p.yml:5: t.xlsx: " in text and expected in text


@pytest.mark.parametrize(
    ("keys", "sheets", "expected"),
    [
        ("split_rows: 10", ["T"], 'remove "split_rows"'),
        ("", ["T", "Data"], '"T" and "Data" under "sheets" both fill the table "T"'),
    ],
)
def test_keys_that_do_not_suit_the_template_are_refused_by_validate_and_by_a_run(project, keys, sheets, expected):
    assert expected in message(fill(project, with_table(), dict.fromkeys(sheets, rows(1)), keys, code=1))
    assert expected in project.cli("validate", code=2).text


def test_a_sample_after_a_blank_row_is_not_sent(project):
    def draw(book, sheet):
        for row, cells in {1: ["Name", "Amount"], 2: ["a", 1], 4: ["b", 2]}.items():
            sheet.write_row(f"A{row}", cells)

    assert "Data!A4 looks like a sample" in message(fill(project, drawn(draw), {"Data": rows(1)}, code=1))


def test_a_sound_template_passes(project):
    describe(project, pack(), {"Claims": claims(1)})
    assert "no problems" in project.cli("validate").out
