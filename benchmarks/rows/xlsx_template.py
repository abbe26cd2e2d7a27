"""An Excel template filled with 100,000 rows, against openpyxl."""

from collections.abc import Iterator
from pathlib import Path

import duckdb
import openpyxl
import xlsxwriter

from benchmarks.comparison import Comparison, Side, milkrun
from benchmarks.workspace import installed, tpch, write_files

ROWS = 100_000
PIPELINE = """
tasks:
  pack:
    report:
      format: xlsx
      template: template.xlsx
      sheets: {Orders: select * from orders}
      values: select max(o_orderdate) as latest from orders
"""
PEER = """
from copy import copy

import duckdb
import openpyxl

warehouse = duckdb.connect("warehouse.duckdb")
rows = warehouse.sql("select * from orders").fetchall()
book = openpyxl.load_workbook("template.xlsx")
sheet = book["Data"]
styles = [cell._style for cell in sheet[2]]
for number, row in enumerate(rows, 2):
    for column, (value, style) in enumerate(zip(row, styles), 1):
        sheet.cell(number, column, value)._style = copy(style)
table = sheet.tables["Orders"]
table.ref = table.autoFilter.ref = f"A1:I{len(rows) + 1}"
book["Summary"]["B1"] = warehouse.sql("select max(o_orderdate) from orders").fetchall()[0][0]
book.save("peer.xlsx")
"""


def compare(folder: Path) -> Iterator[Comparison]:
    write_files(folder, {"milkrun.yml": "", "peer.py": PEER, "pipelines/pack.yml": PIPELINE})
    with duckdb.connect(folder / "warehouse.duckdb") as connection:
        connection.read_parquet(str(tpch("orders"))).limit(ROWS).create("orders")
        samples = connection.sql("select * from orders limit 3 offset 7")
        _design(folder / "template.xlsx", samples.columns, samples.fetchall())
    # With lxml, openpyxl writes sooner.
    python = installed("openpyxl", "openpyxl==3.1.*", "lxml", f"duckdb=={duckdb.__version__}") / "python"
    yield Comparison(
        f"Fill an Excel template with {ROWS:,} × 9",
        milkrun(folder, "run", "pack", result=lambda: _seen(*folder.glob("reports/**/*.xlsx")), outputs=["reports"]),
        Side("openpyxl 3.1", [python, "peer.py"], folder, lambda: _seen(folder / "peer.xlsx"), ["peer.xlsx"]),
        speedup=10,
    )


def _design(path: Path, headers: list[str], samples: list[tuple[object, ...]]) -> None:
    with xlsxwriter.Workbook(path) as book:
        money, day = book.add_format({"num_format": "#,##0.00"}), book.add_format({"num_format": "d mmm yyyy"})
        formats = {"o_totalprice": money, "o_orderdate": day}
        columns = [{"header": name, "format": formats.get(name)} for name in headers]
        summary, data = book.add_worksheet("Summary"), book.add_worksheet("Data")
        data.add_table(0, 0, len(samples), len(headers) - 1, {"name": "Orders", "data": samples, "columns": columns})
        summary.write_column("A1", ["Latest order", "Total"])
        summary.write_blank("B1", None, day)
        summary.write_formula("B2", "=SUM(Orders[o_totalprice])", money)
        book.define_name("latest", "=Summary!$B$1")


def _seen(path: Path) -> tuple[int, int, str]:
    """Each cell's value and number format, and the table's range."""
    book = openpyxl.load_workbook(path)
    cells = tuple((cell.value, cell.number_format) for sheet in book for row in sheet for cell in row)
    return len(cells), hash(cells), book["Data"].tables["Orders"].ref
