"""A PDF statement for each of 1,000 recipients over SMTP, against loops of query, ReportLab or WeasyPrint, and smtplib.

Each statement has the logo, a title, 60 rows under a repeated header, a total, a footer and "Page x of y".
"""

import io
import re
from collections.abc import Iterator
from email import message_from_bytes
from functools import partial
from pathlib import Path

import duckdb
from PIL import Image, ImageDraw, ImageFont
from pypdf import PdfReader

from benchmarks.comparison import Comparison, Side, milkrun
from benchmarks.inbox import Inbox, open_inbox
from benchmarks.workspace import installed, tpch, write_files

STATEMENTS, ROWS = 1000, 60
SETTINGS = """
brand: {name: Acme, logo: logo.jpg, color: "#0b5cad", footer: "Questions? Reply to this mail."}
channels: {email: {type: smtp, host: 127.0.0.1, port: PORT, tls: none, from: milkrun@example.com}}
"""
PIPELINE = """tasks:
  statement:
    report:
      format: pdf
      title: "Statement for {{ row.name }}"
      query: select * from facts
      hide: [partner]
      totals: [amount]
      burst: {by: partner, recipients: select * from partners}
      send: {to: "{{ row.email }}"}
"""
LOOP = """
import smtplib, sys, duckdb
from email.message import EmailMessage

statement = __import__(f"with_{sys.argv[1]}").statement
HEADINGS = ["Order ID", "Ordered on", "Customer", "Priority", "Clerk", "Amount"]
warehouse = duckdb.connect("warehouse.duckdb")
with smtplib.SMTP("127.0.0.1", PORT) as server:
    for partner, name, address in warehouse.execute("select * from partners").fetchall():
        found = warehouse.execute("select * exclude (partner) from facts where partner = ?", [partner]).fetchall()
        rows = [[*map(str, row[:-1]), f"{row[-1]:,}"] for row in found]
        total = ["Total", "", "", "", "", f"{sum(row[-1] for row in found):,}"]
        mail = EmailMessage()
        mail["From"], mail["To"], mail["Subject"] = f"{sys.argv[1]}@example.com", address, "Your statement"
        mail.set_content("Here is your statement.")
        pdf = statement(f"Statement for {name}", HEADINGS, rows, total)
        mail.add_attachment(pdf, "application", "pdf", filename="statement.pdf")
        server.send_message(mail)
"""
# As quick as it can plainly be: a built-in font, cells that cannot wrap, given widths, and one pass.
REPORTLAB = """
import io
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Image, Paragraph, SimpleDocTemplate, Table, TableStyle

TITLE = getSampleStyleSheet()["Heading1"]
STYLE = TableStyle([
    ("FONT", (0, 0), (-1, -1), "Helvetica", 8.5, 9.3), ("LINEBELOW", (0, 1), (-1, -1), 0.4, "#dde2e8"),
    ("FONT", (0, 0), (-1, 0), "Helvetica-Bold", 8.5), ("FONT", (0, -1), (-1, -1), "Helvetica-Bold", 8.5),
    ("BACKGROUND", (0, 0), (-1, 0), "#0b5cad"), ("TEXTCOLOR", (0, 0), (-1, 0), "#ffffff"),
    ("BACKGROUND", (0, -1), (-1, -1), "#ebf2f8"), ("ALIGN", (-1, 0), (-1, -1), "RIGHT"),
])

class Numbered(Canvas):
    def save(self):
        self.beginForm("pages")
        self.setFont("Helvetica", 7.5)
        self.drawString(540, 30, str(self.getPageNumber() - 1))
        self.endForm()
        super().save()

def footer(canvas, document):
    canvas.setFont("Helvetica", 7.5)
    canvas.drawString(48, 30, "Questions? Reply to this mail.")
    canvas.drawRightString(538, 30, f"Page {document.page} of")
    canvas.doForm("pages")

def statement(title, headings, rows, total):
    file = io.BytesIO()
    table = Table([headings, *rows, total], [60, 70, 110, 85, 90, 70], style=STYLE, repeatRows=1)
    story = [Image("logo.jpg", 144, 36, hAlign="LEFT"), Paragraph(title, TITLE), table]
    document = SimpleDocTemplate(file, pagesize=A4, leftMargin=48, rightMargin=48, topMargin=48, bottomMargin=58)
    document.build(story, footer, footer, canvasmaker=Numbered)
    return file.getvalue()
"""
WEASYPRINT = '''
from html import escape
from weasyprint import CSS, HTML
from weasyprint.text.fonts import FontConfiguration

FONTS, PICTURES = FontConfiguration(), {}
STYLE = CSS(font_config=FONTS, string="""
    @page { size: A4; margin: 48pt 48pt 58pt; font: 7.5pt sans-serif;
            @bottom-left { content: "Questions? Reply to this mail." }
            @bottom-right { content: "Page " counter(page) " of " counter(pages) } }
    body { margin: 0; font: 8.5pt sans-serif } img { height: 36pt } h1 { font-size: 20pt }
    table { width: 100%; table-layout: fixed; border-spacing: 0; white-space: nowrap }
    td, th { padding: 2.5pt; text-align: left; border-bottom: 0.4pt solid #dde2e8 }
    th { background: #0b5cad; color: white } th:nth-child(3) { width: 110pt } tr > :last-child { text-align: right }
    tbody tr:last-child { font-weight: bold; background: #ebf2f8 }""")

def line(tag, cells):
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

def statement(title, headings, rows, total):
    body = "".join(line("td", row) for row in [*rows, total])
    table = f"<table><thead>{line('th', headings)}</thead><tbody>{body}</tbody></table>"
    page = HTML(string=f'<img src="logo.jpg"><h1>{escape(title)}</h1>{table}', base_url="./")
    return page.write_pdf(stylesheets=[STYLE], font_config=FONTS, cache=PICTURES)
'''
_VALUE = re.compile(r"Partner\d+\.|Customer#\d{9}|Clerk#\d{9}|\d{1,3}(?:,\d{3})*\.\d\d")


def compare(folder: Path) -> Iterator[Comparison]:
    with open_inbox() as inbox:
        yield from _compare(folder, inbox)


def _compare(folder: Path, inbox: Inbox) -> Iterator[Comparison]:
    files = {"milkrun.yml": SETTINGS, "pipelines/burst.yml": PIPELINE, "loop.py": LOOP}
    write_files(folder, {name: text.replace("PORT", str(inbox.port)) for name, text in files.items()})
    write_files(folder, {"with_reportlab.py": REPORTLAB, "with_weasyprint.py": WEASYPRINT})
    _prepare(folder)
    python = installed("pdf", "reportlab[accel]", "weasyprint", f"duckdb=={duckdb.__version__}") / "python"
    for peer, speedup in (("ReportLab", 2), ("WeasyPrint", 10)):
        command = [python, "loop.py", peer.lower()]
        yield Comparison(
            f"Burst of {STATEMENTS:,} PDF statements, {ROWS} × 6 each, over SMTP",
            milkrun(folder, "run", "burst", result=partial(inbox.digests, "milkrun", _digest), outputs=["reports"]),
            Side(f"a {peer} loop", command, folder, partial(inbox.digests, peer.lower(), _digest), []),
            speedup,
        )


def _prepare(folder: Path) -> None:
    logo = Image.new("RGB", (600, 150), "white")
    ImageDraw.Draw(logo).text((0, 10), "Acme", "#0b5cad", ImageFont.load_default(120))
    logo.save(folder / "logo.jpg", quality=90)
    with duckdb.connect(folder / "warehouse.duckdb") as connection:
        connection.read_parquet(str(tpch("orders"))).select(
            f"""row_number() over () % {STATEMENTS} as partner, o_orderkey as order_id, o_orderdate as ordered_on,
            printf('Customer#%09d', o_custkey) as customer, o_orderpriority as priority, o_clerk as clerk,
            o_totalprice as amount"""
        ).limit(STATEMENTS * ROWS).create("facts")
        connection.execute(
            f"""create table partners as select range as partner, 'Partner' || range || '.' as name,
            range || '@example.com' as email from range({STATEMENTS})"""
        )


def _digest(mail: bytes) -> int:
    """The title's name, and then each customer, clerk and amount in the order of the text, with the total."""
    parts = message_from_bytes(mail).walk()
    (pdf,) = (part.get_payload(decode=True) for part in parts if (part.get_filename() or "").endswith(".pdf"))
    name, *values = _VALUE.findall("\n".join(page.extract_text() for page in PdfReader(io.BytesIO(pdf)).pages))
    values = [value for value in values if value != name]
    assert len(values) == 3 * ROWS + 1, values
    return hash((name, *values))
