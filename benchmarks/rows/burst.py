"""A workbook for each of 1,000 recipients over SMTP, against a loop of query, pandas and smtplib."""

import io
from collections.abc import Iterator
from email import message_from_bytes
from pathlib import Path

import duckdb
from python_calamine import load_workbook

from benchmarks.comparison import Comparison, Side, milkrun
from benchmarks.inbox import Inbox, open_inbox
from benchmarks.workspace import installed, tpch, write_files

SETTINGS = "channels: {email: {type: smtp, host: 127.0.0.1, port: PORT, tls: none, from: milkrun@example.com}}"
PIPELINE = """tasks:
  partners:
    report:
      format: xlsx
      query: select * from facts
      burst: {by: partner, recipients: select * from partners}
      send: {to: "{{ row.email }}"}
"""
LOOP = """
import io, smtplib, duckdb
from email.message import EmailMessage

warehouse = duckdb.connect("warehouse.duckdb")
with smtplib.SMTP("127.0.0.1", PORT) as server:
    for partner, address in warehouse.execute("select * from partners").fetchall():
        book, mail = io.BytesIO(), EmailMessage()
        warehouse.execute("select * from facts where partner = ?", [partner]).df().to_excel(book, index=False)
        mail["From"], mail["To"], mail["Subject"] = "loop@example.com", address, "Your report"
        mail.set_content("Here is your report.")
        mail.add_attachment(book.getvalue(), "application", "octet-stream", filename="partners.xlsx")
        server.send_message(mail)
"""


def compare(folder: Path) -> Iterator[Comparison]:
    with open_inbox() as inbox:
        yield from _compare(folder, inbox)


def _compare(folder: Path, inbox: Inbox) -> Iterator[Comparison]:
    files = {"milkrun.yml": SETTINGS, "pipelines/burst.yml": PIPELINE, "loop.py": LOOP}
    write_files(folder, {name: text.replace("PORT", str(inbox.port)) for name, text in files.items()})
    with duckdb.connect(folder / "warehouse.duckdb") as connection:
        orders = connection.read_parquet(str(tpch("orders")))
        orders.select("row_number() over () % 1000 as partner, *").limit(500_000).create("facts")
        connection.execute(
            "create table partners as select range as partner, range || '@example.com' as email from range(1000)"
        )
    python = installed("pandas", "pandas", "xlsxwriter", f"duckdb=={duckdb.__version__}") / "python"
    yield Comparison(
        "Burst to 1,000 recipients, 500 × 10 each, XLSX over SMTP",
        milkrun(folder, "run", "burst", result=lambda: inbox.digests("milkrun", _digest), outputs=["reports"]),
        Side("a pandas loop", [python, "loop.py"], folder, lambda: inbox.digests("loop", _digest), []),
        speedup=10,
    )


def _digest(mail: bytes) -> int:
    (book,) = (part.get_payload(decode=True) for part in message_from_bytes(mail).walk() if part.get_filename())
    rows = load_workbook(io.BytesIO(book)).get_sheet_by_index(0, load_merged_cells=False).to_python()
    return hash(tuple(map(tuple, rows)))
