"""One partner among 200 says "I never received it"."""

import csv
import hashlib
import html
import io
import re
from urllib.parse import parse_qs

import pytest
from itsdangerous import URLSafeSerializer
from support.project import read_csv
from upgrade.fixture import restore, write_settings

DAY = ("--date", "2024-03-02")
RUN = "/pipelines/p/runs/2024-03-02"
PIPELINE = """
    schedule: daily
    tasks:
      statement:
        report:
          query: select key, n from partners
          burst: {by: key, recipients: "select key, email, name from partners"}
          send: {to: "{{ row.email }}", subject: "For {{ row.name }}", body: "Dear **{{ row.name }}**"}
"""
HOSTILE = "<script>alert(1)</script><img src=x>"


def expect(target):
    from playwright.sync_api import expect

    return expect(target)


def visit(tab, served, path):
    served.sign_in(tab)
    return tab.goto(served.url + path)


def address(number):
    return f"ap@partner{number}.example"


@pytest.fixture
def partners(project, smtp, no_pauses):
    def create(number, settings=""):
        project.settings(smtp.settings(), settings)
        project.pipeline(PIPELINE)
        project.sql(f"""create table partners as select printf('P%03d', range) as key, range as n,
                            'ap@partner' || range || '.example' as email, '{HOSTILE}' as name from range({number})""")

    return create


def test_a_partner_is_found_and_their_page_has_each_attempt_the_message_and_the_file(
    project, partners, smtp, serve, tab
):
    partners(200)
    smtp.after_data[address(137)] = ["451 greylisted", "250 Ok: queued as 4F2A1", "250 Ok: queued as 77B09"]
    project.run(*DAY)
    project.sql("update partners set n = -1 where key = 'P137'")
    project.run(*DAY, "--resend", "changed")
    served = serve()
    visit(tab, served, "/deliveries")
    tab.get_by_label("Address, key or report").fill("PARTNER137")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("rowheader")).to_have_text([address(137)])
    tab.get_by_role("link", name=address(137)).click()

    expect(tab.locator(".attempt")).to_contain_text(["queued as 77B09", "queued as 4F2A1", "451 greylisted"])
    first, correction = smtp.mail_to(address(137))
    expect(tab.locator("#attempt-3")).to_contain_text(f"Correction: For {HOSTILE}")
    expect(tab.locator("#body-3")).to_contain_text(f"Dear {HOSTILE}")
    assert tab.locator("main :is(script, img, strong)").count() == 0
    for attempt, mail in ((tab.locator("#attempt-2"), first), (tab.locator("#attempt-3"), correction)):
        expect(attempt).to_contain_text(mail["Message-ID"].strip())
        with tab.expect_download() as download:
            attempt.get_by_role("link").click()
        assert download.value.path().read_bytes() == next(mail.iter_attachments()).get_payload(decode=True)

    with tab.expect_request(lambda request: request.method == "POST") as pressed:
        tab.get_by_role("button", name="Resend", exact=True).click()
    form = {name: value for name, (value,) in parse_qs(pressed.value.post_data).items()}
    (delivery,) = project.cli("deliveries", "--find", "P137", "--json").json
    named = [form[name] for name in ("action", "run_id", "report", "key", "channel", "address")]
    assert named == ["resend", "2024-03-02", "statement", "P137", "email", delivery["address_hash"]]


def test_paging_keeps_the_search_and_its_place_while_new_deliveries_arrive(project, partners, serve, tab):
    partners(200)
    project.run(*DAY, "--no-send")
    visit(tab, serve(), "/deliveries?q=ap%40&pipeline=p&status=withheld")
    rows = tab.get_by_role("rowheader")
    for start in (0, 50, 100):
        expect(rows).to_have_text([address(number) for number in range(start, start + 50)])
        if not start:
            project.run("--date", "2024-03-03", "--no-send")
        tab.get_by_role("link", name="Next").click()
    expect(rows.last).to_have_text(address(199))
    expect(tab.get_by_role("link", name="Next")).to_have_count(0)
    tab.get_by_role("link", name="Previous").click()
    expect(rows).to_have_text([address(number) for number in range(100, 150)])
    expect(tab.get_by_label("Pages of deliveries")).to_contain_text("101 to 150")
    expect(tab.get_by_label("Address, key or report")).to_have_value("ap@")
    expect(tab.get_by_label("Status", exact=True)).to_have_value("withheld")


@pytest.mark.parametrize("state", ["sqlite", "postgres"])
def test_a_run_lists_all_who_are_outdated_and_offers_the_groups_that_apply(
    project, partners, smtp, serve, tab, request, state
):
    partners(200, f"state: {request.getfixturevalue('postgres_url')}" if state == "postgres" else "")
    smtp.refusals[address(190)] = ["550 no such user"]
    smtp.after_data[address(191)] = [smtp.DROP]
    project.run(*DAY, code=1)
    project.sql("update partners set n = -1 where n < 60")
    project.sql("update partners set email = 'new@partner0.example' where key = 'P000'")
    project.run(*DAY, "--no-send", code=None)
    served = serve()
    visit(tab, served, f"{RUN}?task=statement")
    card = tab.locator("#deliveries")
    groups = ["those waiting 2 ", "the correction 59 ", "to unknown 1 ", "to everybody 200 "]
    expect(card.locator("#resend form")).to_have_text([re.compile(each.replace(" ", r"\s*")) for each in groups])

    card.get_by_role("link", name="60 outdated").click()
    expect(card.get_by_role("rowheader")).to_have_text([address(number) for number in range(50)])
    card.get_by_role("link", name="Next").click()
    expect(card.locator(".badge")).to_have_text(["outdated"] * 10)
    with tab.expect_download() as download:
        card.get_by_role("link", name="Download 60 rows as CSV").click()
    assert [row[0] for row in read_csv(download.value.path())[1:]] == [address(number) for number in range(60)]

    card.get_by_role("link", name="201 in all").click()
    tab.get_by_label("Find a recipient").fill("p190")
    tab.keyboard.press("Enter")
    expect(card.get_by_role("rowheader")).to_have_text([address(190)])
    expect(card.get_by_role("row").get_by_role("button")).to_have_text("Send")
    expect(card).to_be_in_viewport()
    assert "task=statement" in tab.url

    before = smtp.counts()
    project.cli("send", "p", *DAY, "--changed", code=None)
    assert (smtp.counts() - before).total() == 59

    tab.set_viewport_size({"width": 360, "height": 700})
    for path in (RUN, "/deliveries", card.get_by_role("link", name=address(190)).get_attribute("href")):
        assert visit(tab, served, path).status == 200
        assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_the_download_holds_no_formula(project, partners, serve):
    partners(1)
    project.sql("""update partners set key = '=1+1', email = '+x@example.com'""")
    project.run(*DAY)
    text = serve().get(f"{RUN}/deliveries.csv").content.decode("utf-8-sig")
    assert [(row["address"], row["key"]) for row in csv.DictReader(io.StringIO(text))] == [("'+x@example.com", "'=1+1")]


def delivery_page(served, query):
    return served.get(html.unescape(re.search(r'href="([^"]*/delivery\?[^"]*)', served.get(query).text)[1])).text


def test_a_withdrawn_delivery_keeps_its_page_and_bad_input_gets_an_answer(project, partners, smtp, serve):
    partners(1)
    smtp.refusals[address(0)] = ["550 no such user"]
    project.run(*DAY, code=1)
    project.sql("update partners set email = 'new@example.com'")
    project.run(*DAY)
    served = serve()
    page = delivery_page(served, "/deliveries?q=partner0")
    assert "was withdrawn" in page and "550 no such user" in page and 'value="resend"' not in page
    answers = {
        "/deliveries?q=%00%ff&before=x&after=%C2%B2&page=99999999999999999999&pipeline=%00": 200,
        "/deliveries?status=lost": 400,
        f"/deliveries?q={'a' * 401}": 400,
        f"{RUN}/delivery?report=statement": 404,
    }
    assert {path: served.get(path).status_code for path in answers} == answers


def test_an_attempt_of_commit_01d6a62_says_what_is_not_known(project, smtp, serve):
    write_settings(project, smtp, None)
    restore(project, None)
    page = delivery_page(serve(), "/deliveries?q=sales&status=sent")
    assert "It kept no copy of the message" in page and "/file?" in page


def test_a_link_that_commit_01d6a62_mailed_tells_only_of_a_correction_that_was_sent(project, smtp, serve):
    write_settings(project, smtp, None)
    restore(project, None)
    key = "k" * 32
    signing = {"digest_method": hashlib.sha256, "key_derivation": "hmac"}
    signer, served = URLSafeSerializer(key, salt="default", signer_kwargs=signing), serve(MILKRUN_LINK_KEY=key)

    def opened(day):
        path = f"sales/yyyy=2024/mm=03/dd={day}/mail.csv"
        grant = ["reports", path, (project.root / "reports" / path).stat().st_size, 2**32]
        return served.get(f"/files/{signer.dumps(grant)}/mail.csv").status_code

    # Both days have a second version, and only the first day's went out.
    assert [opened("02"), opened("03")] == [409, 200]
