import io
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import openpyxl
import pytest
from docs.pages import Reader, blocks, page, shows
from support.mail import attachments


def test_the_tutorial_does_what_it_says(project, tmp_path):
    *steps, last = blocks(page("tutorial/first-pipeline.md"))
    reader, mails_after_each_run = Reader(tmp_path), []
    project.root = tmp_path / "shop"
    for block in steps:
        if block.language != "console":
            earlier = (project.root / block.path).read_text() if "to the end of" in block.lead else ""
            project.write(block.path, (earlier + block.text).encode())
            continue
        for command, shown in block.commands:
            reader.type(command, shown)
            if command.startswith("milkrun run"):
                mails_after_each_run.append(len(project.outbox()))

    assert mails_after_each_run == [0, 1, 3, 3]
    alert, recovery = [mail for mail in project.outbox() if mail["To"] == "you@example.com"]
    assert "failed" in alert["Subject"] and "recovered" in recovery["Subject"]
    [report] = [mail for mail in project.outbox() if mail["To"] == "sales@example.com"]
    assert report["Subject"] == "Sales on 2025-03-03"
    assert "80.50" in report.get_body(("html",)).get_content()
    assert "image/png" in [part.get_content_type() for part in report.walk()]
    sheet = openpyxl.load_workbook(io.BytesIO(attachments(report)["sales.xlsx"])).active
    assert list(sheet.values) == [("product", "amount"), ("Butter", 18), ("Cream", 27.25), ("Milk", 80.5)]

    [(command, shown)] = last.commands
    # The page's own port may be taken.
    first_line = project.start(*command.split()[1:], "--port", 0).stdout.readline()
    assert shows(shown.replace(":8377", ":…"), first_line), first_line
    assert "default: 8377" in " ".join(project.cli("serve", "--help").out.split())
    address = project.cli("sign-in").out.strip()
    with build_opener(ProxyHandler({}), HTTPCookieProcessor()).open(address) as home:
        assert "orders" in home.read().decode()


@pytest.mark.parametrize(
    ("shown", "agrees"),
    [("a 1\nb 2\n", True), ("a …\n…\n", True), ("…\nb 2\n…\n", True), ("a 1\n", False), ("…\nb 3\n", False),
     ("a … 2\n", False), ("…\nb 2\n…\na 1\n…\n", False), ("", False)],
)  # fmt: skip
def test_only_an_ellipsis_lets_a_page_differ_from_the_output(shown, agrees):
    assert shows(shown, "a 1\nb 2\n") is agrees
