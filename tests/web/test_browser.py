import sys

from support.browser import expect
from support.project import read_csv


def test_a_person_finds_the_failed_check_reads_the_bad_rows_retries_and_downloads(project, claims, serve, tab):
    project.pipeline("tasks: {one: {sql: select 1}}", "a_fine_one")
    project.run(code=1)
    serve().sign_in(tab)
    expect(tab.get_by_role("heading")).to_have_text("1 pipeline needs attention")
    expect(tab.get_by_role("rowheader")).to_have_text(["p", "a_fine_one"])
    tab.locator(".strip a.failed").click()
    expect(tab.locator(".sample tr").last.get_by_role("cell")).to_have_text(["NULL", "2", "<b>bold</b>"])
    expect(tab.get_by_label("out: held")).to_be_visible()

    claims()
    tab.get_by_role("button", name="Retry", exact=True).press("Enter")
    expect(tab.get_by_role("heading", level=1)).to_contain_text("succeeded")
    expect(tab.locator("#deliveries")).to_contain_text("ann@example.com")
    with tab.expect_download() as download:
        tab.get_by_role("link", name="out.csv").click()
    assert download.value.suggested_filename == "out.csv"
    assert read_csv(download.value.path()) == [["id", "partner"], ["1", "a"], ["2", "b"]]


def test_a_refresh_keeps_focus_and_what_was_typed_and_a_run_can_be_cancelled(project, serve, tab):
    project.pipeline(f"tasks: {{slow: {{command: ['{sys.executable}', -c, 'import time; time.sleep(120)']}}}}")
    served = serve()
    served.sign_in(tab)
    tab.goto(f"{served.url}/pipelines/p")
    tab.get_by_role("button", name="Run now").click()
    expect(tab.locator("#runs")).to_contain_text("running")
    tab.get_by_text("Backfill", exact=True).click()
    tab.get_by_label("From").fill("2026-01-05")
    tab.get_by_label("From").focus()
    served.press("cancel")
    expect(tab.locator("#runs .status")).to_contain_text("cancelled")
    expect(tab.get_by_label("From")).to_be_focused()
    expect(tab.get_by_label("From")).to_have_value("2026-01-05")


def test_the_token_is_typed_once_and_no_page_is_wider_than_a_phone(project, claims, serve, tab):
    run_id = project.run(code=1).json["run_id"]
    served = serve(MILKRUN_TOKEN="correct-horse")
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.goto(f"{served.url}/pipelines/p")
    tab.get_by_label("Token").fill("correct-horse")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("button", name="Run now")).to_be_visible()
    for path in ("/", "/pipelines/p", f"/pipelines/p/runs/{run_id}"):
        assert tab.goto(served.url + path).status == 200
        assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_a_stranger_gets_the_sign_in_and_the_owners_address_leaves_the_address_bar(project, claims, serve, tab):
    served = serve()
    assert tab.goto(served.url).status == 401
    expect(tab.get_by_role("heading")).to_have_text("Sign in")
    expect(tab.locator("main")).to_contain_text("milkrun sign-in")

    address = project.cli("sign-in").out.strip()
    tab.goto(address)
    expect(tab.get_by_role("link", name="p", exact=True).first).to_be_visible()
    assert tab.url == f"{served.url}/" and tab.evaluate("document.cookie") == ""

    strangers = tab.context.browser.new_page()
    assert strangers.goto(address).status == 401
    expect(strangers.get_by_role("alert")).to_contain_text("works once")


def test_a_persons_token_leads_to_the_very_address_that_they_opened(project, claims, serve, tab):
    token = project.cli("token", "--json").json
    project.settings(f"serve: {{people: {{ann: {{token_hash: '{token['hash']}'}}}}}}")
    address = f"{serve().url}/pipelines/p?q=a%40example.com#history"
    tab.goto(address)
    tab.get_by_label("Token").fill("wrong")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("alert")).to_contain_text("not known")
    tab.get_by_label("Token").fill(token["token"])
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("navigation", name="Breadcrumb")).to_be_visible()
    assert tab.url == address
