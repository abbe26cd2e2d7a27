"""Formats, sheets, number formats and formulas of workbooks."""

import io
import shutil
import subprocess
import zipfile
from datetime import date
from unittest.mock import Mock

import pytest
import xlsxwriter
from support.advice import load_as_advised
from support.files import workbook, zipped
from support.xlsb import xlsb

from milkrun.tasks.load.readers import workbook as workbook_reader
from milkrun.tasks.load.readers.cell_formats import passes_for_a_date

SALES = [["shop", "amount"], ["a", 10], ["b", 25]]
READ_ME = [["Read me"], ["These figures come from the tills."], ["Ask the finance team about them."]]
GLOSSARY = [["Field", "Meaning"], ["shop", "where it was sold"], ["amount", "in francs"]]


def sheets(**contents):
    def fill(book):
        book.remove(book.active)
        for name, rows in contents.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)

    return workbook([], fill)


def written(fill):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        fill(book.add_worksheet())
    return file.getvalue()


def francs(book):
    for cell, code in (("A2", "#,##0.00 CHF"), ("B2", "0.0 kWh"), ("C2", "0.0 pcs"), ("D2", "#,##0.00 EUR")):
        book.active[cell].number_format = code
    notes = book.create_sheet("Read me")
    for row in READ_ME:
        notes.append(row)


FRANCS = workbook([list("abcdef"), [1250.5] * 4 + [date(2024, 3, 1), "007"]], francs)


@pytest.fixture(scope="module")
def saved_as(tmp_path_factory):
    folder = tmp_path_factory.mktemp("office")
    (folder / "a.xlsx").write_bytes(FRANCS)

    def saved_as(ending):
        if not (folder / f"a.{ending}").exists():
            if not shutil.which("soffice"):
                pytest.skip("LibreOffice is not installed")
            command = ["soffice", f"-env:UserInstallation={(folder / 'profile').as_uri()}", "--headless"]
            subprocess.run([*command, "--convert-to", ending, "a.xlsx"], cwd=folder, check=True, capture_output=True)
        return (folder / f"a.{ending}").read_bytes()

    return saved_as


@pytest.fixture
def load(project):
    def load(content, *options, name="a.xlsx", code=0):
        result = project.cli("load", project.write(name, content), "--table", "t", *options, code=code)
        return result.err if code else project.sql("select * exclude (_file) from t")

    return load


@pytest.mark.parametrize("ending", ["xlsx", "xls", "ods"])
def test_amounts_with_a_unit_are_numbers_in_every_format(load, saved_as, ending):
    assert load(saved_as(ending), name=f"a.{ending}") == [("1250.5",) * 4 + ("2024-03-01", "007")]


def test_an_xls_format_whose_unit_is_not_quoted_is_a_number(load, saved_as):
    bare = saved_as("xls").replace(rb"yyyy\-mm\-dd", b"#,##0.00 CHF")
    assert load(bare, name="a.xls")[0][4] == 45352


@pytest.mark.parametrize(("code", "value"), [("#,##0.00 CHF", "1250.5"), ("yyyy-mm-dd hh:mm", "1903-06-03T12:00:00")])
def test_an_xlsb_workbook_loads(load, code, value):
    content = xlsb({(0, 0): "shop", (0, 1): "amount", (1, 0): "é", (1, 1): 1250.5}, code)
    assert load(content, name="a.xlsb") == [("é", value)]


def test_only_formats_of_numbers_are_made_plain():
    numbers = ["0 days", "CHF #,##0", "0.0 h", "0.00 ms", "Rs.0", "General m", "0 USD;-0 USD", "0.00 AMD", "0.0 km/h"]
    dates = ["mm:ss.00", "[h]:mm:ss.000", "yyyy-mm-01", "h:00", "yyyy-mm-dd 00:00:00", "[$-409]d-mmm", 'd"0"m;0']
    numbers += ["0 mm/h", "0 m-2", "m 0.0", "0.00 EUR"]
    dates += [r"hh:mm:ss\.000", r"yyyy\-mm\-01", r"hh\:00", "yyyy-mm-ddThh:mm:ss+0000", "01.mm.yyyy", "ss.00"]
    assert [code for code in numbers + dates if passes_for_a_date(code)] == numbers


def with_ones(ods, rows):
    with zipfile.ZipFile(io.BytesIO(ods)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    cell = b'<table:table-cell table:number-columns-repeated="90" office:value-type="float" office:value="1"/>'
    row = b'<table:table-row table:number-rows-repeated="%d">%s</table:table-row>' % (rows, cell)
    return zipped(
        members | {"content.xml": members["content.xml"].replace(b"<table:table-row", row + b"<table:table-row", 1)}
    )


@pytest.mark.parametrize("corner", [(1_000_000, 16_000), (1_000_000, 90)])
def test_a_tiny_xlsb_file_with_a_vast_sheet_is_refused(load, corner):
    assert "more than the limit of" in load(xlsb({(0, 0): "a", corner: 1}), name="a.xlsb", code=1)


def test_a_tiny_ods_file_with_a_vast_sheet_is_refused(load, saved_as):
    assert "more than the limit of" in load(with_ones(saved_as("ods"), 1_000_000), name="a.ods", code=1)
    assert len(load(with_ones(saved_as("ods"), 2), "--no-header", "--sheet", "Sheet", name="b.ods")) == 4


@pytest.mark.parametrize("ending", ["xls", "ods"])
def test_half_a_workbook_is_refused(load, saved_as, ending):
    assert "damaged" in load(saved_as(ending)[:3000], name=f"a.{ending}", code=1)


@pytest.mark.parametrize("results", [(0, 0), (0, 6)])
def test_formulas_that_were_all_saved_as_zero_stop_the_load(load, results):
    def fill(sheet):
        sheet.write_column(0, 0, ["n", 0, 3])
        sheet.write(0, 1, "twice")
        for row, result in enumerate(results, 1):
            sheet.write_formula(row, 1, f"=A{row + 1}*2", None, result)

    if any(results):
        assert load(written(fill)) == [(0, 0), (3, 6)]
    else:
        assert "every formula was saved as 0" in load(written(fill), code=1)


def test_the_only_table_among_notes_starts_a_table_whose_names_then_pick_the_sheet(load):
    assert load(sheets(Notes=READ_ME, March=SALES)) == [("a", 10), ("b", 25)]
    april = sheets(Notes=GLOSSARY, April=[SALES[0], ["c", 7]])
    assert load(april, name="b.xlsx")[2:] == [("c", 7)]
    assert len(load(april, "--sheet", "April", name="b.xlsx")) == 3
    assert "takes a file once" in load(april, "--sheet", "Notes", name="b.xlsx", code=1)


def test_another_sheet_does_not_stand_in_for_the_usual_one_that_is_empty(project):
    project.cli("load", project.write("a.xlsx", sheets(Data=SALES)), "--table", "t")
    later = project.write("b.xlsx", sheets(Data=[], Old=SALES))
    assert '"Data", which earlier files' in project.cli("load", later, "--table", "t", code=1).err


def test_declared_columns_pick_the_sheet(load):
    assert len(load(sheets(Notes=[["a", "b"], ["c", "d"]], March=SALES), "--column", "amount=integer")) == 2


@pytest.mark.parametrize(
    "other", [SALES, [["Shop", "Net"], ["c", "x"]], [["c", 1], ["d", 2]]], ids=["same", "renamed", "no header"]
)
def test_a_second_sheet_that_may_hold_rows_stops_the_load(project, load, other):
    load(sheets(March=SALES))
    assert 'data in the sheets "April", "March"' in load(sheets(April=other, March=SALES), name="b.xlsx", code=1)
    assert load_as_advised(project, [project.root / "b.xlsx"]) == {"sheet": "March"}


@pytest.mark.parametrize(
    ("main", "other"),
    [
        ([["a", "b"], ["x", "y"]], [["r", "s"], ["t", "u"]]),
        ([["shop", "n", "note"], ["a", 1, "new"]], [["c", 3], ["d", 4]]),
        ([["March"], [], *SALES[:2]], [["store", "net"], ["d", 4]]),
    ],
    ids=["all text", "an empty column", "one row"],
)
def test_rows_that_go_on_in_another_sheet_stop_the_load(load, main, other):
    load(sheets(One=main))
    assert 'data in the sheets "One", "Two"' in load(sheets(One=main, Two=other), name="b.xlsx", code=1)


def test_a_long_column_of_sentences_may_be_the_table(load):
    comments = [["comment"], *[["the parcel came too late"]] * 30]
    assert "data in the sheets" in load(sheets(Comments=comments, Shops=SALES), code=1)


def test_a_number_under_a_text_format_with_a_unit_stays_a_number(load):
    def unit(book):
        book.active["A2"].number_format = "@ CHF"

    assert load(workbook([["a"], [1250]], unit)) == [(1250,)]


def test_a_workbook_is_opened_once_for_all_its_sheets(project, monkeypatch):
    spy = Mock(wraps=workbook_reader.CalamineWorkbook)
    monkeypatch.setattr(workbook_reader, "CalamineWorkbook", spy)
    load_as_advised(project, [project.write("a.xlsx", sheets(March=SALES, Notes=READ_ME, More=READ_ME))])
    assert spy.from_filelike.call_count == 1


def with_totals_row(sheet):
    columns = [{"header": "shop", "total_string": "Mean"}, {"header": "amount", "total_function": "average"}]
    sheet.add_table("B2:C5", {"data": SALES[1:], "columns": columns, "total_row": True})
    sheet.write_formula("C5", "=SUBTOTAL(101,[amount])", None, 17.5)


def test_the_totals_row_of_an_excel_table_is_left_out(load):
    assert load(written(with_totals_row)) == [("a", 10), ("b", 25)]


def with_formula(formula):
    def fill(sheet):
        for row, cells in enumerate([*SALES, ["x"]]):
            sheet.write_row(row, 0, cells)
        sheet.write_formula("B4", formula, None, 35)

    return fill


def beside_other_data(sheet):
    with_totals_row(sheet)
    sheet.write_column("D2", ["other", 1, 2, 4])


@pytest.mark.parametrize(
    ("fill", "lines"),
    [
        (with_totals_row, [5]),
        (beside_other_data, []),
        (with_formula("=SUBTOTAL(9,B2:B3)"), [4]),
        (with_formula("=SUBTOTAL(9,B2:B3)*2"), []),
        (with_formula("=SUM(B2:B3)"), []),
    ],
)
def test_only_rows_that_are_totals_for_certain_are_marked(project, monkeypatch, fill, lines):
    marked, tidied = [], workbook_reader.tidied

    def noting(*arguments, **marks):
        marked.append(marks["marked_totals"])
        return tidied(*arguments, **marks)

    monkeypatch.setattr(workbook_reader, "tidied", noting)
    project.cli("load", project.write("a.xlsx", written(fill)), "--table", "t", code=None)
    assert marked == [lines]


def summed(*groups, blank_lines=0):
    def fill(sheet):
        sheet.write_row(0, 0, ["team", "people"])
        line = 1
        for group in groups:
            for at, people in enumerate(group, line):
                sheet.write_row(at, 0, ["abcdefghijklmnop"[at], people])
            first, last = line + 1, line + len(group)
            line = last + blank_lines + 1
            sheet.write(line - 1, 0, "Summe")
            sheet.write_formula(line - 1, 1, f"=SUM(B{first}:B{last})", None, sum(group))

    return written(fill)


@pytest.mark.parametrize("groups", [[[1, 2]], [[3, 5, 2]], [[1, 2], [2, 2]]])
def test_a_sum_formula_stops_the_load_however_plain_its_figures(project, load, groups):
    assert "looks like a total" in load(summed(*groups), code=1)
    assert load_as_advised(project, [project.root / "a.xlsx"]) == {"totals": "drop"}
    assert project.sql("select people from t") == [(people,) for group in groups for people in group]


def test_a_sum_formula_below_a_blank_line_is_left_out(load):
    assert load(summed([1, 2], blank_lines=1)) == [("b", 1), ("c", 2)]
