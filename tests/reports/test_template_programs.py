"""One template, as three programs save it: filled, recalculated by LibreOffice, and held against the schemas."""

import shutil
from collections import Counter

import pytest
from python_calamine import load_workbook
from support.excel_templates import MARKS, claims, filled, flat_pivot, pack, saved_by_openpyxl
from support.project import ProjectFolder
from support.workbooks import converted, found_in, parts_of, schema_errors

pytestmark = pytest.mark.emulator
PROGRAMS = ("XlsxWriter", "openpyxl", "LibreOffice")
SIZES = (0, 1, 100_000)
each_file = pytest.mark.parametrize(("program", "rows"), [(program, rows) for program in PROGRAMS for rows in SIZES])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds each template, and each filled workbook as PROGRAM-ROWS.xlsx."""
    folder = tmp_path_factory.mktemp("programs") / "project"
    project = ProjectFolder(folder)
    first = project.write("XlsxWriter.xlsx", pack())
    project.write("openpyxl.xlsx", saved_by_openpyxl(pack()))
    shutil.move(*converted([first], folder.parent / "saved"), folder / "LibreOffice.xlsx")
    tasks = (
        f"""
        {program}-{rows}:
          report:
            format: xlsx
            template: {program}.xlsx
            sheets: {{Claims: "{claims(rows)}"}}
            values: select 'Acme & Sons' as partner, 1000.5 as budget"""
        for program in PROGRAMS
        for rows in SIZES
    )
    project.pipeline("tasks:" + "".join(tasks))
    project.run()
    for file in list(folder.glob("reports/**/*.xlsx")):
        file.rename(folder / file.name)
    return folder


@pytest.fixture(scope="module")
def recalculated(folder):
    return {file.stem: file for file in converted(sorted(folder.glob("*-*.xlsx")), folder.parent / "recalculated")}


@each_file
def test_libreoffice_comes_to_the_right_figures(recalculated, program, rows):
    book = load_workbook(recalculated[f"{program}-{rows}"])
    data, summary, pivot = (book.get_sheet_by_index(at, load_merged_cells=False).to_python(False) for at in range(3))
    paid, claimed = [n % 7 + 0.25 for n in range(rows)], sum(n % 11 + 7 for n in range(rows))
    by_product = Counter()
    for n, amount in enumerate(paid):
        by_product[("motor", "home", "pet")[n % 3]] += amount
    total, still_open = sum(paid), claimed - sum(paid)
    figures = [
        "Acme & Sons",
        total,
        rows,
        by_product["motor"],
        max(paid, default=0),
        still_open,
        1000.5,
        1000.5 - total,
    ]
    assert [row[1] for row in summary] == figures
    end = 3 + max(rows, 1)
    assert [row[5] for row in data[3 : 3 + rows]] == [n % 11 + 7 - paid[n] for n in range(rows)]
    assert data[end][:6] == ["Total", "", "", claimed, total, still_open]
    assert [row[0] for row in data[end + 1 :]] == ["", "Amounts are in euros.", total]
    if rows:
        assert {row[0]: row[1] for row in pivot[3:-1]} == by_product and pivot[-1][1] == total


@each_file
def test_no_sample_is_left_and_the_chart_and_the_picture_are(folder, program, rows):
    template, filled = folder / f"{program}.xlsx", folder / f"{program}-{rows}.xlsx"
    assert len({name for name, _ in found_in(template, *MARKS)}) >= 6
    # Among so many rows, one is number 7654.
    assert found_in(filled, *(MARKS if rows < 7654 else ("SAMPLE", "76543.25"))) == []
    before, after = parts_of(template), parts_of(filled)
    assert after["xl/media/image1.png"] == before["xl/media/image1.png"]
    assert ("$E$4:$E$100003<" if rows > 1 else "$E$4:$E$4<").encode() in after["xl/charts/chart1.xml"]


@each_file
def test_the_xml_is_valid(folder, program, rows):
    assert schema_errors(folder / f"{program}-{rows}.xlsx") == []


def test_a_pivot_table_that_libreoffice_made_adds_up_a_calculated_column(project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "own.fods").write_text(flat_pivot())
    (template,) = converted([folder / "own.fods"], folder / "saved")
    assert any("pivotCache" in name for name, _ in found_in(template.read_bytes(), "SAMPLE"))
    query = "select 'n' || n % 2 as name, n as amount from range(7) t(n)"
    book = filled(project, template.read_bytes(), {"Data": query})
    assert found_in(book, *MARKS) == [] and schema_errors(book) == []
    (recalculated,) = converted([book], folder / "recalculated")
    pivot = load_workbook(recalculated).get_sheet_by_name("Pivot", load_merged_cells=False).to_python()
    assert [row[1] for row in pivot[1:]] == [24, 18, 42] and [row[0] for row in pivot[1:3]] == ["n0", "n1"]
