"""Telling a template's samples from its totals, its balances and what is meant for everybody."""

import io

import openpyxl
import pytest
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.table import Table
from support.excel_templates import MARKS, claims, fill, filled, pack
from support.workbooks import found_in, rezipped

HEADER, SAMPLE = ["Region", "Product", "Units", "Price"], ["SAMPLE", "SAMPLE", 7654, 2]
OPENING = [["Opening", 100], [], [*HEADER, "Balance"]]
BURST = "burst: {by: region, recipients: \"select 'north' as region\"}"
RATES = [["Product", "Rate"], ["pet", 0.5], ["home", 0.25]]


def sales(count):
    return {"Data": f"select 'north' as region, 'pet' as product, n as units, 10 as price from range({count}) t(n)"}


def typed(rows, other=(), names=None, table=None):
    """A workbook with `rows` on the sheet Data, and `other` on a second, where they may be a table."""
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.title = "Data"
    for sheet, own in ((book.active, rows), (book.create_sheet("Other"), other)):
        for row in own:
            sheet.append(row)
    if table:
        book["Other"].add_table(Table(displayName=table, ref=book["Other"].dimensions))
    for name, place in (names or {}).items():
        book.defined_names[name] = DefinedName(name, attr_text=place)
    book.save(content)
    return content.getvalue()


def values(file, sheet="Data"):
    return [list(row) for row in openpyxl.load_workbook(file)[sheet].values]


def refusal(project, template, keys=""):
    error = fill(project, template, sales(3), keys, code=1).json["tasks"]["r"]["error"]
    assert project.files() == []
    return error


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([HEADER, [], SAMPLE, ["Total", None, "=SUM(C3:C3)"]], "Data!A3 looks like a sample"),
        ([HEADER, SAMPLE, SAMPLE, ["Sum", None, "=SUM(C2:C3)"], [None, *SAMPLE[1:]]], "Data!A5 looks like a sample"),
        ([HEADER, SAMPLE, SAMPLE, ["Total", None, "=C2+C3"]], "Data!C4 refers to C3, which is only some"),
        ([HEADER, [None, None, "pieces"], SAMPLE, SAMPLE, ["Total", None, "=SUM(C3:C4)"]], "(rows 2 to 4)"),
        ([*OPENING, ["Brought forward", *[None] * 3, "=B1"], [*SAMPLE, "=E4+C5"]], "Data!E4 leaves out its own row"),
        ([['=SUMIF(A3,"north",C3)'], HEADER, SAMPLE], "Data!A1 refers to A3, which could mean the first row"),
        ([["=SUMPRODUCT(C3,D3)"], HEADER, SAMPLE], "add a second sample row"),
    ],
)
def test_what_would_leave_a_sample_or_give_a_wrong_figure_is_refused(project, rows, expected):
    assert expected in refusal(project, typed(rows))


@pytest.mark.parametrize(("total", "expected"), [("=SUM(Units)",) * 2, ("=SUM(Data!C2:C3)", "=SUM(Data!C2:C5)")])
def test_a_total_is_known_however_it_names_its_rows(project, total, expected):
    template = typed([HEADER, SAMPLE, SAMPLE, ["Total", None, total]], names={"Units": "Data!$C$2:$C$3"})
    book = filled(project, template, sales(4))
    assert values(book)[5] == ["Total", None, expected, None]
    assert openpyxl.load_workbook(book).defined_names["Units"].attr_text == "Data!$C$2:$C$5"


def test_a_label_with_a_figure_under_the_rows_is_no_sample(project):
    rows = [HEADER, SAMPLE, [], ["Discount", None, 5], ["Budget", "all", 7654, 2]]
    book = filled(
        project, typed(rows, names={"cap": "Data!$C$5", "shared_fee": "Data!$D$5"}), sales(2), "values: select 9 cap"
    )
    assert values(book)[4:] == [["Discount", None, 5, None], ["Budget", "all", 9, 2]]


@pytest.mark.parametrize(("count", "expected"), [(0, ["=B1+C4"]), (3, ["=B1+C4", "=SUM(E4,C5)", "=SUM(E5,C6)"])])
def test_a_balance_may_use_sum_and_with_no_rows_is_the_opening_one(project, count, expected):
    book = filled(project, typed([*OPENING, [*SAMPLE, "=B1+C4"], [*SAMPLE, "=SUM(E4,C5)"]]), sales(count))
    assert [row[4] for row in values(book)[3:]] == expected and found_in(book, *MARKS) == []


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"other": [["Partner"], ["SAMPLE"]], "table": "Partners"}, 'the rows of the table "Partners"'),
        ({"other": RATES}, "the rows from Other!A2"),
        ({"other": [HEADER, SAMPLE]}, "the rows from Other!A2"),
        ({"other": [*RATES, ["SAMPLE", 1], ["SAMPLE", 2]], "names": {"shared_a": "Other!$A$1:$B$3"}}, "from Other!A4"),
    ],
)
def test_rows_that_no_query_replaces_stop_a_burst_and_no_other_report(project, options, expected):
    template = typed([HEADER, SAMPLE], **options)
    assert expected in refusal(project, template, BURST)
    assert expected in " ".join(project.cli("validate", code=2).text.split())
    assert values(filled(project, template, sales(1)), "Other") == options["other"]


def test_a_sample_far_under_a_named_range_stops_a_burst(project):
    template = typed([HEADER, SAMPLE, [], [], SAMPLE], names={"Data": "Data!$A$1:$D$2"})
    assert "no query replaces the rows from Data!A5" in refusal(project, template, BURST)


def test_a_named_figure_with_no_value_stops_any_report(project):
    template = typed([HEADER, SAMPLE], [["Claimed", 44444]], {"claimed": "Other!$B$1"})
    assert 'no value replaces what is typed in "claimed", at Other!B1' in refusal(project, template)


def test_a_named_cell_with_no_value_stops_a_burst(project):
    template = typed([HEADER, SAMPLE], [["For", "SAMPLE Ltd"]], {"partner": "Other!$B$1"})
    assert 'no value replaces what is typed in "partner", at Other!B1' in refusal(project, template, BURST)


@pytest.mark.parametrize(
    "options",
    [
        {"other": RATES, "table": "Shared_Rates"},
        {"other": RATES, "table": "Rates", "names": {"shared_rates": "Other!$A$2:$B$3"}},
        {"other": RATES, "names": {"shared_all": "Other!$A:$B"}},
        {"other": [["VAT", 0.2], ["Due", "=vat*SUM(Data!C:C)"], ["Terms", "30 days"]], "names": {"vat": "Other!$B$1"}},
    ],
)
def test_a_burst_keeps_what_is_marked_as_shared_and_the_inputs_of_formulas(project, options):
    book = filled(project, typed([HEADER, SAMPLE], **options), sales(1), BURST)
    assert values(book, "Other") == options["other"] and "no problems" in project.cli("validate").out


def test_a_burst_empties_a_pivot_table_whose_samples_were_deleted_without_a_refresh(project):
    template = rezipped(pack(), {"xl/pivotCache/pivotCacheDefinition1.xml": ('ref="A3:F6"', 'ref="K1:P2"')})
    keys = """burst: {by: product, recipients: "select 'motor' as product"}
      values: select 'motor' as product, 'Acme' as partner, 5 as budget"""
    assert found_in(filled(project, template, {"Claims": claims(1)}, keys), *MARKS) == []


def test_a_number_within_a_group_is_no_balance(project):
    book = filled(project, typed([[*HEADER, "No"], [*SAMPLE, "=1"], [*SAMPLE, "=IF(A3=A2,E2+1,1)"]]), sales(3))
    assert [row[4] for row in values(book)[1:]] == ["=1", "=IF(A3=A2,E2+1,1)", "=IF(A4=A3,E3+1,1)"]
