"""Each recipe is run in a copy, by the commands on its page."""

import io
import re
import shutil
from textwrap import indent

import openpyxl
import pytest
from docs.pages import ROOT, Reader, blocks, page, sections
from support.mail import attached_rows, attachments
from support.project import read_csv

RECIPES = {re.search(r"\.\./examples/([\w-]+)", text)[1]: text for text in sections(page("how-to/recipes.md"))}
# What somebody who tried a recipe in place has left there.
LEFT_BEHIND = shutil.ignore_patterns(
    *(line.rstrip("/").rpartition("/")[2] for line in (ROOT / "examples/.gitignore").read_text().split())
)


def follow(project, name, with_server=False):
    """Returns how many mails there were after each command. What needs a server stands under a subheading."""
    shutil.copytree(ROOT / "examples" / name, project.root, ignore=LEFT_BEHIND, dirs_exist_ok=True)
    for path in project.files("inbox"):
        project.write(f"inbox/{path}", (project.root / "inbox" / path).read_bytes())  # So that it has settled.
    text = RECIPES[name] if with_server else RECIPES[name].partition("\n### ")[0]
    reader, mails = Reader(project.root), []
    for block in blocks(text):
        for command, shown in block.commands:
            reader.type(command, shown)
            mails.append(len(project.outbox()))
    return mails


def rows_in(mail):
    return [tuple(row.values()) for row in attached_rows(mail)]


def sheets_in(mail):
    [content] = attachments(mail).values()
    return {sheet.title: list(sheet.values)[1:] for sheet in openpyxl.load_workbook(io.BytesIO(content))}


def change(project, path, old, new):
    text = (project.root / path).read_text()
    assert old in text
    project.write(path, text.replace(old, new))


def test_every_example_is_on_the_page():
    assert set(RECIPES) == {path.parent.name for path in ROOT.glob("examples/*/milkrun.yml")}


@pytest.mark.parametrize("name", RECIPES)
def test_the_excerpts_are_what_the_files_hold(name):
    excerpts = [block for block in blocks(RECIPES[name]) if block.language != "console"]
    assert excerpts
    for block in excerpts:
        whole = "\n" + (ROOT / "examples" / name / block.path).read_text()
        assert any("\n" + indent(block.text, " " * depth) in whole for depth in range(0, 10, 2)), block.text


def test_billing_is_mailed_only_on_a_day_with_exceptions(project):
    assert follow(project, "daily-exceptions") == [1, 1]
    [mail] = project.outbox()
    assert (mail["To"], mail["Subject"]) == ("billing@example.com", "Shipments without an invoice: 2")
    assert rows_in(mail) == [
        ("7002", "Birch Bakery", "2025-02-25", "1284.50"),
        ("7003", "Cedar Deli", "2025-02-27", "96.20"),
    ]
    assert "1,284.50" in mail.get_body(("html",)).get_content()


def test_each_partner_gets_their_own_week(project):
    assert follow(project, "partner-burst") == [0, 2]
    books = {mail["To"]: sheets_in(mail) for mail in project.outbox()}
    alder, birch = books["alder@example.com"], books["birch@example.com, accounts.birch@example.com"]
    assert alder["Summary"] == [(1, "Cream", 27.25), (1, "Milk", 80.5)]
    assert birch["Summary"] == [(2, "Butter", 215.5), (2, "Milk", 64)]
    assert [row[1] for row in alder["Sales"]] == [102, 104, 106]
    assert [row[1] for row in birch["Sales"]] == [103, 105, 107]

    change(project, "inbox/sales/2025-03.csv", "108,3,", "108,4,")
    outcome = project.cli("run", "statements", "--date", "2025-03-17", "--json", code=1)
    assert (outcome.statuses["verify"], outcome.statuses["statement"]) == ("failed", "held")
    assert [mail["To"] for mail in project.outbox()[2:]] == ["data-team@example.com"]


def test_the_dimension_keeps_its_history_and_takes_a_corrected_list(project):
    assert follow(project, "vendor-dimension") == [0, 0, 1]
    assert project.outbox()[0]["To"] == "data-team@example.com"
    assert project.sql("select count(*) from dim_product") == [(6,)]

    change(project, "inbox/prices_2025-03-04.csv", "2,69", "2,49")
    project.cli("run", "products", "--date", "2025-03-04")
    assert project.sql("select sku, name, price, _valid_from::date, _valid_to::date from dim_product order by 1") == [
        ("00101", "Milk 1 l", "1.19", "2025-03-03", None),
        ("00102", "Butter 250 g", "2.49", "2025-03-03", None),
        ("00103", "Milk churn", "1250.00", "2025-03-03", "2025-03-05"),
        ("00104", "Cream 200 ml", "0.99", "2025-03-05", None),
    ]


def test_the_quality_history_singles_out_the_bad_day(project):
    assert follow(project, "quality-history") == [0, 1, 1]
    assert "1,535" in project.outbox()[0].get_body(("plain",)).get_content()
    days = {}
    for day, _, takings in read_csv(project.root / "inbox/takings.csv")[1:]:
        days.setdefault(day, []).append(takings)
    stored = project.sql("select min_value from milkrun.metrics where column_name = 'takings' order by run_at")
    assert len(days) == 14 and stored == [(min(takings, key=float),) for takings in days.values()]
    assert project.sql(
        "select kind, (run_at at time zone 'UTC')::date from milkrun.checks where status = 'failed'"
    ) == [("anomaly", "2025-03-15")]
    assert "14 runs" in (project.root / "takings.html").read_text(encoding="utf-8")


BREAKS = [
    ("502", "different", "75.50", "57.50"),
    ("503", "missing on the right", "amount=310.00", ""),
    ("599", "missing on the left", "", "amount=8.00"),
]


def test_finance_is_mailed_the_breaks_and_the_owner_an_unreadable_ledger(project):
    assert follow(project, "reconciliation") == [0, 1, 1]
    [mail] = project.outbox()
    assert (mail["To"], rows_in(mail)) == ("finance@example.com", BREAKS)

    (project.root / "ledger.duckdb").unlink()
    project.cli("run", "books", "--date", "2025-03-06", code=1)
    assert [mail["To"] for mail in project.outbox()[1:]] == ["data-team@example.com"]


def test_a_ledger_in_postgres_gives_the_same_breaks(project, postgres_url, monkeypatch):
    monkeypatch.setenv("LEDGER_URL", postgres_url)
    assert follow(project, "reconciliation", with_server=True) == [0, 1, 1, 1, 2]
    mail = project.outbox()[-1]
    assert (mail["To"], rows_in(mail)) == ("finance@example.com", BREAKS)

    with pytest.importorskip("psycopg").connect(postgres_url) as ledger:
        ledger.execute("update postings set amount = 24 where reference = 505")
    project.cli("run", "books", "--date", "2025-03-05", "--env", "postgres")
    assert rows_in(project.outbox()[-1]) == [("505", "different", "42.00", "24.00")]


def expect_the_pack(project, folder):
    assert project.files(folder) == ["2025-03/pack_balances.csv", "2025-03/pack_journal.csv"]
    balances = b"account,lines,movement\nBank,3,850.25\nRent,1,800.00\nSales,2,-1650.25\n"
    assert (folder / "2025-03/pack_balances.csv").read_bytes() == balances
    assert [row[0] for row in read_csv(folder / "2025-03/pack_journal.csv")] == ["entry_id", *"223344"]
    mail = project.outbox()[-1]
    assert (mail["To"], mail["Subject"]) == ("controller@example.com", "The auditor has the pack for March 2025")
    assert not attachments(mail)


def test_the_pack_is_dropped_once_and_only_if_it_balances(project):
    assert follow(project, "month-end-pack") == [1, 1]
    expect_the_pack(project, project.root / "auditor")

    shutil.rmtree(project.root / "auditor/2025-03")
    project.cli("run", "month_end", "--date", "2025-04-03")
    change(project, "inbox/journal.csv", "5,2025-04-01,Rent,800.00", "5,2025-04-01,Rent,80.00")
    assert project.cli("run", "month_end", "--date", "2025-05-05", "--json", code=1).statuses["pack"] == "held"
    assert project.files("auditor") == []
    assert [mail["To"] for mail in project.outbox()] == ["controller@example.com", "data-team@example.com"]


def test_the_pack_reaches_an_sftp_server(project, sftp_server, sftp_keys, monkeypatch):
    for key, value in sftp_keys.items():
        monkeypatch.setenv(f"SFTP_{key.upper()}", value)
    assert follow(project, "month-end-pack", with_server=True) == [1, 1, 1, 2]
    expect_the_pack(project, sftp_server.folder / sftp_keys["url"].rpartition("/")[2])


def test_only_the_farm_whose_rows_changed_gets_a_correction(project):
    assert follow(project, "reissue") == [2, 2, 2, 3]
    *originals, correction = project.outbox()
    assert {mail["To"]: [row[2] for row in rows_in(mail)] for mail in originals} == {
        "ash@example.com": ["1200", "1150"],
        "elm@example.com": ["890", "91", "91"],
    }
    assert correction["To"] == "elm@example.com"
    assert correction["Subject"] == "Correction: Elm Farm: collections in March 2025"
    assert rows_in(correction) == [("elm", "2025-03-10", "890"), ("elm", "2025-03-24", "910")]
    delivered = project.root / "reports/statements/yyyy=2025/mm=04/dd=01/farm=elm/statement.csv"
    assert [row[2] for row in read_csv(delivered)[1:]] == ["890", "91", "91"]
