"""Excel templates for tests. Each sample's text has SAMPLE in it, and each of its figures 7654."""

import io
import json
from datetime import date, datetime

import openpyxl
import xlsxwriter
from PIL import Image
from support.workbooks import rezipped

MARKS = ("SAMPLE", "7654")
SAMPLES = [
    ["SAMPLE-1", "SAMPLE motor", date(2019, 3, 1), 76541.5, 76540.25],
    ["SAMPLE-2", "SAMPLE home", date(2019, 3, 2), 76542.5, 76543.25],
    ["SAMPLE-3", "SAMPLE motor", date(2019, 3, 3), 76544.5, 76545.25],
]
MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"


def claims(rows):
    """A query for the pack, with its columns in another order and case than the table's."""
    return (
        "select (n % 7 + 0.25)::decimal(12,2) as PAID, 'C' || n as claim, ['motor', 'home', 'pet'][n % 3 + 1] as "
        f"product, date '2024-01-01' + (n % 300)::int as paid_on, n % 11 + 7 as claimed from range({rows}) t(n)"
    )


def drawn(draw, **options):
    """The workbook that `draw` makes of an empty one and its sheet Data."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, **options}) as book:
        book.set_properties({"created": datetime(2020, 1, 1)})
        draw(book, book.add_worksheet("Data"))
    return content.getvalue()


def picture():
    content = io.BytesIO()
    Image.new("RGB", (120, 36), "#0b5cad").save(content, "png")
    return {"image_data": content}


def _pack(book, data):
    money, day = book.add_format({"num_format": "#,##0.00"}), book.add_format({"num_format": "d mmm yyyy"})
    title, bold = book.add_format({"bold": True, "font_size": 16}), book.add_format({"bold": True})
    data.write("A1", "Claims", title)
    data.set_column("A:F", 14)
    columns = [
        {"header": "Claim", "total_string": "Total"},
        {"header": "Product"},
        {"header": "Paid on", "format": day},
        {"header": "Claimed", "format": money, "total_function": "sum", "total_value": 76547},
        {"header": "Paid", "format": money, "total_function": "sum", "total_value": 76548},
        {"header": "Open", "format": money, "formula": "=[@[Claimed]]-[@[Paid]]", "total_function": "sum"},
    ]
    data.add_table("A3:F7", {"name": "Claims", "data": SAMPLES, "columns": columns, "total_row": True})
    data.merge_range("A9:G9", "Amounts are in euros.", bold)
    data.write_formula("A10", "=E7", money, 76548)
    data.write_url("A4", "https://example.com/SAMPLE", string="SAMPLE-1")
    data.write_comment("B5", "About a SAMPLE")
    data.write_comment("A10", "The total again")
    data.print_area("A1:G10")
    summary = book.add_worksheet("Summary")
    summary.set_column("A:B", 18)
    summary.write_column("A1", ["Partner", "Paid", "Claims", "Motor", "Largest", "Open", "Budget", "Left"], bold)
    summary.write("B1", "SAMPLE partner")
    formulas = ["=SUM(Data!E4:E6)", "=COUNTA(Claims[Claim])", '=SUMIF(Data!$B$4:$B$6,"motor",Data!$E$4:$E$6)']
    for row, formula in enumerate([*formulas, "=MAX(Amounts)", "=Data!F7"], 1):
        summary.write_formula(row, 1, formula, money, 76549)
    summary.write("B7", 76546, money)
    summary.write_formula("B8", "=budget-B2", money, 76549)
    for name, place in {"partner": "Summary!$B$1", "budget": "Summary!$B$7", "Amounts": "Data!$E$4:$E$6"}.items():
        book.define_name(name, f"={place}")
    chart = book.add_chart({"type": "column"})
    chart.add_series({"name": "=Data!$E$3", "categories": "=Data!$A$4:$A$6", "values": "=Data!$E$4:$E$6"})
    summary.insert_chart("A11", chart)
    summary.insert_image("D1", "logo.png", picture())
    pivot = book.add_worksheet("Pivot")
    cells = [["Product", "Sum of Paid"], ["SAMPLE motor", 76541], ["SAMPLE home", 76543], ["Grand Total", 76548]]
    for row, values in enumerate(cells, 2):
        pivot.write_row(row, 0, values)


def links(*targets):
    listed = "".join(
        f'<Relationship Id="rId{at}" Type="{kind if "/" in kind else f"{RELATIONSHIPS}/{kind}"}" Target="{target}"/>'
        for at, (kind, target) in enumerate(targets, 1)
    )
    return (
        f'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">{listed}</Relationships>'
    )


def _with_pivot(workbook):
    """XlsxWriter makes none, so these parts are written by the standard's description."""
    numbers = '<sharedItems containsSemiMixedTypes="0" containsString="0" containsNumber="1" maxValue="76545.25"/>'
    items = {
        "Claim": "<sharedItems/>",
        "Product": '<sharedItems count="2"><s v="SAMPLE motor"/><s v="SAMPLE home"/></sharedItems>',
        **dict.fromkeys(("Paid on", "Claimed", "Paid", "Open"), numbers),
    }
    fields = "".join(f'<cacheField name="{name}" numFmtId="0">{own}</cacheField>' for name, own in items.items())
    records = "".join(
        f'<r><s v="{row[0]}"/><x v="{at % 2}"/><n v="43525"/><n v="{row[3]}"/><n v="{row[4]}"/><n v="1"/></r>'
        for at, row in enumerate(SAMPLES)
    )
    plain = '<pivotField showAll="0"/>'
    parts = {
        "pivotCache/pivotCacheDefinition": f"""<pivotCacheDefinition xmlns="{MAIN}" xmlns:r="{RELATIONSHIPS}"
            r:id="rId1" refreshedBy="SAMPLE" createdVersion="6" refreshedVersion="6" recordCount="3">
            <cacheSource type="worksheet"><worksheetSource ref="A3:F6" sheet="Data"/></cacheSource>
            <cacheFields count="6">{fields}</cacheFields></pivotCacheDefinition>""",
        "pivotCache/pivotCacheRecords": f'<pivotCacheRecords xmlns="{MAIN}" count="3">{records}</pivotCacheRecords>',
        "pivotTables/pivotTable": f"""<pivotTableDefinition xmlns="{MAIN}" name="ByProduct" cacheId="1"
            dataCaption="Values" createdVersion="6" updatedVersion="6">
            <location ref="A3:B6" firstHeaderRow="1" firstDataRow="1" firstDataCol="1"/>
            <pivotFields count="6">{plain}<pivotField axis="axisRow" showAll="0"><items count="3"><item x="0"/>
            <item n="SAMPLE house" x="1"/><item t="default"/></items></pivotField>{plain * 2}
            <pivotField dataField="1" showAll="0"/>{plain}</pivotFields><rowFields count="1"><field x="1"/></rowFields>
            <rowItems count="3"><i><x/></i><i><x v="1"/></i><i t="grand"><x/></i></rowItems>
            <colItems count="1"><i/></colItems>
            <dataFields count="1"><dataField name="Sum of Paid" fld="4" baseField="0" baseItem="0"/></dataFields>
            </pivotTableDefinition>""",
    }
    types = "".join(
        f'<Override PartName="/xl/{name}1.xml" ContentType="{_TYPE}.{name.partition("/")[2]}+xml"/>' for name in parts
    )
    cache = "pivotCache/pivotCacheDefinition1.xml"
    link = f'<Relationship Id="rId99" Type="{RELATIONSHIPS}/pivotCacheDefinition" Target="{cache}"/>'
    caches = '<pivotCaches><pivotCache cacheId="1" r:id="rId99"/></pivotCaches>'
    changes = {
        **{f"xl/{name}1.xml": text for name, text in parts.items()},
        "[Content_Types].xml": ("</Types>", f"{types}</Types>"),
        "xl/workbook.xml": ("</workbook>", f"{caches}</workbook>"),
        "xl/_rels/workbook.xml.rels": ("</Relationships>", f"{link}</Relationships>"),
        "xl/pivotCache/_rels/pivotCacheDefinition1.xml.rels": links(("pivotCacheRecords", "pivotCacheRecords1.xml")),
        "xl/pivotTables/_rels/pivotTable1.xml.rels": links(("pivotCacheDefinition", f"../{cache}")),
        "xl/worksheets/_rels/sheet3.xml.rels": links(("pivotTable", "../pivotTables/pivotTable1.xml")),
    }
    return rezipped(workbook, changes)


def pack():
    """A table with totals and a calculated column, a summary with a chart and a logo, and a pivot table."""
    return _with_pivot(drawn(_pack))


def flat_pivot():
    """A flat OpenDocument spreadsheet, of which LibreOffice works out the pivot table and writes all its parts."""
    text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    figures = '<table:table-cell office:value-type="float" office:value="7654"/><table:table-cell table:formula="{}"/>'
    lines = ["".join(map(text, ("Name", "Amount", "Twice")))]
    lines += [text(f"SAMPLE {row}") + figures.format(f"of:=[.B{row}]*2") for row in (2, 3, 4)]
    data = "".join(f"<table:table-row>{line}</table:table-row>" for line in lines)
    spaces = {"office": "office:1.0", "table": "table:1.0", "text": "text:1.0", "of": "of:1.2"}
    declared = " ".join(f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{end}"' for name, end in spaces.items())
    return f"""<?xml version="1.0" encoding="UTF-8"?>
        <office:document {declared} office:version="1.2"
            office:mimetype="application/vnd.oasis.opendocument.spreadsheet"><office:body><office:spreadsheet>
        <table:table table:name="Data">{data}</table:table><table:table table:name="Pivot"/>
        <table:data-pilot-tables><table:data-pilot-table table:name="ByName" table:show-filter-button="false"
            table:target-range-address="Pivot.A1:Pivot.B5">
        <table:source-cell-range table:cell-range-address="Data.A1:Data.C4"/>
        <table:data-pilot-field table:source-field-name="Name" table:orientation="row"/>
        <table:data-pilot-field table:source-field-name="Twice" table:orientation="data" table:function="sum"/>
        </table:data-pilot-table></table:data-pilot-tables></office:spreadsheet></office:body></office:document>"""


def saved_by_openpyxl(workbook):
    content = io.BytesIO()
    book = openpyxl.load_workbook(io.BytesIO(workbook))
    # A picture that it has only read, it writes against the schema.
    book["Summary"]._images = [openpyxl.drawing.image.Image(picture()["image_data"])]
    book.save(content)
    return content.getvalue()


def table(sheet, name="T", top=0, left=0):
    """Two columns and three samples, for `rows`."""
    options = {"name": name, "data": [["SAMPLE", 7654]] * 3, "columns": [{"header": "Name"}, {"header": "Amount"}]}
    sheet.add_table(top, left, top + 3, left + 1, options)


def rows(count):
    return f"select n as amount, 'n' || n as name from range({count}) t(n)"


def describe(project, template, sheets, keys="", name="t.xlsx", formats="xlsx"):
    project.write(name, template)
    lines = [f"format: {formats}", f"template: {name}", f"sheets: {json.dumps(sheets)}", keys]
    project.pipeline("tasks:\n  r:\n    report:\n" + "".join(f"      {line}\n" for line in lines) + "schedule: daily")


def fill(project, *description, code=0, **options):
    describe(project, *description, **options)
    return project.run("--date", "2024-01-02", code=code)


def filled(project, *description):
    fill(project, *description)
    (book,) = project.root.glob("reports/**/*.xlsx")
    return book
