import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from support.approval import ANN, BASE, BOB, CFO, DAY, OWNER, Office
from support.browser import expect
from support.mail import attachments
from support.project import eventually, read_csv

from milkrun.core import clock


@pytest.fixture
def office(project, smtp):
    return Office(project, smtp, BASE)


def file_of(visitor, link):
    return re.search(r'href="([^"]+/files/[^"]+)"', visitor.get(link).text)[1]


def test_an_approver_with_no_account_reads_downloads_and_approves_on_a_phone(office, project, smtp, serve, tab):
    office.burst(inline=True, chart={"x": "who", "y": "n"})
    office.cli("run")
    served = serve()
    tab.set_viewport_size({"width": 360, "height": 740})
    tab.goto(served.url + office.link())
    expect(tab.get_by_role("heading", level=1)).to_have_text("Approve pack?")
    expect(tab.locator("#summary")).to_contain_text("these 2 files go to 2 recipients")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360
    tab.get_by_label("Find a recipient").fill("BOB")
    tab.get_by_role("button", name="Filter").click()
    expect(tab.locator(".pack")).to_have_count(1)
    expect(tab.locator(".pack")).to_contain_text("For bob")
    with tab.expect_download() as download:
        tab.get_by_role("link", name="pack.csv").click()
    assert read_csv(download.value.path()) == [["who", "n"], ["bob", "2"]]
    tab.get_by_role("link", name="See the whole message").click()
    expect(tab.get_by_role("cell", name="bob", exact=True)).to_be_visible()
    assert tab.get_by_role("img").evaluate("picture => picture.naturalWidth") > 0
    tab.go_back()
    tab.get_by_role("button", name="Reject").click()  # The browser asks for the reason.
    assert (office.requests, office.has_leaked) == (["waiting"], False)

    tab.get_by_role("button", name="Approve and send to all 2 recipients").click()
    expect(tab.locator("#progress")).to_have_text("It has gone to 2 recipients.")
    assert attachments(smtp.mail_to(BOB)[0]) == {"pack.csv": download.value.path().read_bytes()}
    assert tab.goto(served.url).status == 401

    served.sign_in(tab)
    tab.goto(f"{served.url}/pipelines/p/runs/{DAY[1]}")
    expect(tab.locator("#approvals")).to_contain_text(CFO)
    tab.get_by_role("link", name=ANN).click()
    expect(tab.locator("#approved")).to_contain_text(CFO)


def test_an_approver_rejects_and_an_operator_asks_again(office, serve, tab):
    office.cli("run")
    served = serve()
    tab.goto(served.url + office.link())
    tab.get_by_label("say what is wrong").fill("<b>March</b> is missing")
    tab.get_by_role("button", name="Reject").click()
    expect(tab.locator(".notice")).to_have_text("<b>March</b> is missing")
    eventually(lambda: office.mailed.get("owner"))
    assert f"rejected by {CFO}" in office.text(OWNER)

    served.sign_in(tab)
    tab.goto(f"{served.url}/pipelines/p/runs/{DAY[1]}")
    tab.get_by_role("button", name="Ask again").click()
    eventually(lambda: office.mailed["cfo"] == 2)
    assert not office.has_leaked


def test_a_link_opens_only_its_own_request_and_only_a_post_answers_it(office, project, serve):
    office.pipeline(send={"to": ANN, "subject": "<script>x</script>", "attach": "link"})
    office.cli("run")
    first = office.link()
    project.run("--date", "2024-03-05")
    other_run = office.link()
    served = serve()
    visitor = served.stranger()

    for address in (first, f"{first}?answer=approve"):
        assert visitor.head(address).ok
        page = visitor.get(address)
        assert (page.ok, "<script>" in page.text, visitor.cookies) == (True, False, {})
    assert visitor.post(first, {}).status_code == visitor.post(first, {"answer": "reject"}).status_code == 400
    spliced = other_run.rsplit(".", 1)[0] + "." + first.rsplit(".", 1)[1]
    for wrong in (spliced, first[:-3], "/approvals/é"):
        assert visitor.get(wrong).status_code == visitor.post(wrong, {"answer": "approve"}).status_code == 404
    own = file_of(visitor, first)
    assert visitor.get(own).ok
    for wrong in (
        own.replace("pack.csv", "other.csv"),
        f"{first}/files/pack.csv",
        f"/files/{first.split('/')[2]}/pack.csv",
    ):
        assert visitor.get(wrong).status_code == 404
    # Nor do the buttons of somebody who has signed in get round it.
    for fields in ({"action": "resend", "who": "all"}, {"action": "resend", "who": "unsent"}, {"action": "run"}):
        served.press(**fields, run_id=DAY[1])
        eventually(lambda: project.cli("actions", "--json").json[0]["outcome"] in ("done", "failed"))
    assert (office.requests, office.has_leaked) == (["waiting", "waiting"], False)

    office.change_rows()
    office.cli("run")
    assert "replaced" in visitor.post(first, {"answer": "approve"}).text
    assert visitor.get(first).status_code == visitor.get(own).status_code == 410
    second = office.link()
    (file,) = (project.root / "reports").rglob("pack_v2.csv")
    built = file.read_bytes()
    file.write_bytes(built.replace(b"11", b"99"))
    assert visitor.get(file_of(visitor, second)).status_code == 410
    file.write_bytes(built)
    assert not office.has_leaked

    for form in ({"answer": "approve"}, {"answer": "approve"}, {"answer": "reject", "reason": "too late"}):
        assert "approved it" in visitor.post(second, form).text
    eventually(lambda: "It has gone" in visitor.get(second).text)
    download = re.search(rf"{BASE}(/files/\S+)", office.text(ANN))[1]
    assert (office.mailed["ann"], visitor.get(download).content) == (1, built)
    assert visitor.get(f"/approvals/{download.split('/')[2]}").status_code == 404
    assert second.split("/")[2] not in served.log.read_text()


def test_serve_tells_the_owner_of_an_expiry_and_the_link_then_approves_nothing(office, serve, monkeypatch):
    with monkeypatch.context() as patch:
        then = clock.now() - timedelta(3)
        patch.setattr(clock, "now", lambda: then)
        office.cli("run")
    visitor = serve().stranger()
    eventually(lambda: office.mailed.get("owner"))
    assert "did not answer" in office.text(OWNER, 0)
    answer = visitor.post(office.link(), {"answer": "approve"})
    assert (answer.status_code, office.requests, office.has_leaked) == (410, ["expired"], False)


def test_the_page_shows_blind_copies_a_rebuilt_file_and_a_correction_as_they_would_go(office, project, smtp, serve):
    office.pipeline(send={"to": ANN, "bcc": BOB, "subject": "The pack"})
    office.cli("run")
    next((project.root / "reports").rglob("*.csv")).unlink()
    office.cli("run")
    visitor = serve().stranger()
    assert f"Blind copy<dd>{BOB}" in visitor.get(office.link()).text
    assert visitor.get(file_of(visitor, office.link())).content == attachments(smtp.mail_to(CFO)[0])["pack.csv"]

    office.cli("approve")
    office.change_rows()
    office.cli("run", "--resend", "changed")
    shown = visitor.get(file_of(visitor, office.link())).headers["Content-Disposition"].rpartition("'")[2]
    office.cli("approve")
    assert [shown] == list(attachments(smtp.mail_to(ANN)[-1])) == list(attachments(smtp.mail_to(CFO)[-1]))
    assert f"Subject: {smtp.mail_to(ANN)[-1]['Subject']}" in office.text(CFO)


def test_of_answers_that_come_at_once_one_counts_and_no_owner_is_promised_who_is_not_there(
    office, project, smtp, serve
):
    project.settings(f"serve: {{base_url: '{BASE}'}}", smtp.settings())
    office.pipeline(approve={"by": [CFO, "deputy@example.com"]})
    office.cli("run")
    served, links = serve(), [office.link(), office.link("deputy@example.com")] * 3
    assert "owner is told" not in served.stranger().get(links[0]).text
    with ThreadPoolExecutor(len(links)) as pool:
        assert all(pool.map(lambda link: served.stranger().post(link, {"answer": "approve"}).ok, links))
    office.cli("approve")
    assert [each["kind"] for each in project.cli("actions", "--json").json].count("approve") == 1
    assert office.mailed == {"cfo": 1, "deputy": 1, "ann": 1, "bob": 1}
