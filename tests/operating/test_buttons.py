"""The page has a button for each fix, asks before it mails many, and tells truly what came of a press."""

import ast
import re
from pathlib import Path

import pytest
from support.browser import expect
from support.operating import DAILY, INBOX, burst, once_idle, runs
from support.project import eventually

import milkrun
from milkrun.web.wording import with_buttons

LOADS = """
    schedule: daily
    tasks:
      get: {load: {stage: inbox, pattern: sales.csv, table: sales}}
      out: {after: get, report: {query: select sum(n) as n from sales, send: {to: ann@example.com}}}
"""


@pytest.fixture
def visit(serve, tab):
    def start(path, **variables):
        served = serve(**variables)
        served.sign_in(tab)
        tab.goto(served.url + path)
        return served

    return start


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).first.click()


def test_after_a_changed_file_the_page_offers_the_reload_and_names_no_flag(project, visit, tab):
    project.settings(INBOX)
    project.pipeline(LOADS)
    project.write("inbox/sales.csv", "n\n1\n")
    project.run("--date", "2024-01-01")
    project.write("inbox/sales.csv", "n\n20\n")
    assert "--reload" in project.run("--date", "2024-01-02", code=1).json["tasks"]["get"]["error"]
    visit("/pipelines/p/runs/2024-01-02")
    expect(tab.locator("#fixes .primary")).to_have_text("Reload files")
    expect(tab.locator("#task")).to_contain_text('press "Reload files"')
    assert "--" not in tab.locator("main").text_content()
    press(tab, "Reload files")
    expect(tab.locator("#notices")).to_contain_text("that attempt succeeded")
    assert project.sql("select n from sales") == [(20,)] and len(project.outbox()) == 2


def test_a_corrected_file_is_taken_into_a_run_that_succeeded_and_the_correction_is_sent(project, visit, tab):
    project.settings(INBOX)
    project.pipeline(LOADS)
    project.write("inbox/sales.csv", "n\n1\n")
    project.run("--date", "2024-01-01")
    project.write("inbox/sales.csv", "n\n20\n")
    visit("/pipelines/p/runs/2024-01-01")
    tab.get_by_text("Correct this run").click()
    press(tab, "Reload files")
    expect(tab.locator("#notices")).to_contain_text("that attempt succeeded")
    assert len(project.outbox()) == 1 and "--" not in tab.locator("main").text_content()
    press(tab, "Send the correction")
    expect(tab.locator("#notices")).to_contain_text("1 delivery made")
    assert project.outbox()[1]["Subject"].startswith("Correction")


def test_a_time_of_day_is_run_without_sending(project, visit, tab):
    project.pipeline(DAILY.replace("daily", "hourly"))
    served = visit("/pipelines/p")
    tab.get_by_text("Run a date").click()
    tab.get_by_label("Date").fill("2024-01-01")
    tab.get_by_label("Time").fill("07:00")
    tab.get_by_label("Without sending").check()
    press(tab, "Run")
    expect(tab.locator("#notices")).to_contain_text("that attempt succeeded")
    assert [run["run_id"] for run in runs(project)] == ["20240101T070000Z"] and not project.outbox()
    refusal = served.press("run", date="2024-01-01").text
    assert "give a time too, such as 00:00" in refusal and "--at" not in refusal


def test_no_advice_makes_a_run_send_that_was_only_to_build(project, visit, tab):
    project.pipeline(DAILY.replace("select 1 as n", "from t"))
    project.run("--date", "2024-01-01", "--no-send", code=1)
    project.sql("create table t as select 1")
    visit("/pipelines/p/runs/2024-01-01")
    tab.get_by_text("Other ways").click()
    press(tab, "Run again")
    expect(tab.locator("#notices")).to_contain_text("that attempt succeeded")
    assert not project.outbox()


def test_a_button_that_mails_many_says_how_many_and_asks(project, visit, tab):
    project.pipeline(burst(7))
    project.run("--date", "2024-01-01")
    served = visit("/pipelines/p/runs/2024-01-01?task=out")
    press(tab, "Resend to everybody")
    expect(tab.get_by_role("heading")).to_have_text("Send to 7 people?")
    tab.get_by_role("link", name="No, go back").click()
    assert tab.url.endswith("/runs/2024-01-01?task=out")
    tab.goto(f"{served.url}/pipelines/p")
    press(tab, "Run now")
    expect(tab.get_by_role("heading")).to_have_text("Send to about 7 people?")
    assert len(project.outbox()) == 7 and not project.cli("actions", "--json").json
    press(tab, "Yes, send")
    expect(tab.locator("#notices")).to_contain_text("that attempt succeeded")
    assert len(project.outbox()) == 14


def test_the_question_counts_todays_file_and_admits_what_it_cannot_count(project, serve):
    def question():
        return re.search("<h1>(.*)</h1>", served.post("/pipelines/p", {"action": "run", "date": "2024-01-02"}).text)[1]

    project.pipeline(DAILY)
    project.run("--date", "2024-01-01")
    served = serve()
    project.pipeline(
        "    params: {who: 'a@example.com, b@example.com'}"
        + DAILY.replace("ann@example.com", "'{{ params.who }}', cc: c@example.com")
    )
    assert question() == "Send to 3 people?"
    project.pipeline(burst(4).replace("out:", "new:"))
    assert question() == "Send to an unknown number of people?"
    project.run("--date", "2024-01-01", "--no-send")
    project.pipeline(burst(4).replace("out:", "new:").replace("send: {", "send: {bcc: x@example.com, "))
    assert question() == "Send to about 5 people?"


def test_a_resend_does_not_reach_more_people_than_were_agreed_to(project, serve):
    project.pipeline(burst(2))
    project.run("--date", "2024-01-01", "--no-send")
    with milkrun.Project(project.root).controls() as controls:
        controls.ask_to_resend("p", "2024-01-01", "unsent", confirmed=2)
    project.pipeline(burst(5))
    project.run("--date", "2024-01-01", "--no-send")
    served = serve()
    eventually(lambda: "5 deliveries instead of 2" in served.get("/").text)
    assert not project.outbox()


def test_an_address_from_a_variable_is_resent_by_itself(project, monkeypatch, visit, tab):
    monkeypatch.setenv("PARTNER", "hidden@example.com")
    project.pipeline(DAILY.replace("ann@example.com", "['${PARTNER}', ann@example.com]"))
    project.run("--date", "2024-01-01")
    visit("/pipelines/p/runs/2024-01-01")
    tab.get_by_role("link", name="${PARTNER}").click()
    press(tab, "Resend")
    expect(tab.locator("#notices")).to_contain_text("1 delivery made")
    attempts = {each["address"]: each["attempts"] for each in project.cli("deliveries", "--json").json}
    assert attempts == {"${PARTNER}": 2, "ann@example.com": 1}


def test_a_notice_stays_until_it_is_read_and_belongs_to_its_run(project, smtp, visit, tab):
    project.settings(smtp.settings())
    project.pipeline(DAILY)
    for day in ("2024-01-01", "2024-01-02"):
        project.run("--date", day)
    smtp.refusals["ann@example.com"] = ["550 no such user"]
    served = visit("/pipelines/p/runs/2024-01-01")
    press(tab, "Resend to everybody")
    expect(tab.locator("#notices")).to_contain_text("no such user")
    assert "It did not work" not in served.get("/pipelines/p/runs/2024-01-02").text
    served.process.terminate()
    served.process.wait()
    visit("/")
    expect(tab.locator("#notices")).to_contain_text("It did not work: nothing went out")
    press(tab, "Mark as read")
    expect(tab.locator("#notices")).to_be_empty()


def test_a_press_that_changed_nothing_says_so(project, serve):
    project.pipeline(DAILY)
    served = serve()
    assert "nothing was running or queued" in served.press("cancel").text
    assert "it was not suspended" in served.press("resume").text


def test_who_pressed_what_is_on_record_and_a_viewer_has_no_buttons(project, serve, tab):
    tokens = {name: project.cli("token", "--json").json for name in ("olga", "vic")}
    project.settings(f"""
        serve:
          people:
            olga: {{role: operator, token_hash: "{tokens["olga"]["hash"]}"}}
            vic: {{role: viewer, token_hash: "{tokens["vic"]["hash"]}"}}
    """)
    project.pipeline(DAILY)
    served = serve()
    served.stranger().press("run", date="2024-01-01", headers={"Authorization": f"Bearer {tokens['olga']['token']}"})
    once_idle(project)
    (action,) = project.cli("actions", "p", "--json").json
    assert (action["person"], action["kind"], action["run_id"]) == ("olga", "run", "2024-01-01")
    tab.goto(served.url)
    tab.get_by_label("Token").fill(tokens["vic"]["token"])
    tab.keyboard.press("Enter")
    expect(tab.locator("#person")).to_have_text("vic (viewer)")
    for path in ("/pipelines/p", "/pipelines/p/runs/2024-01-01"):
        tab.goto(served.url + path)
        expect(tab.locator("#activity")).to_contain_text("olga")
        expect(tab.locator("main form[method=post]")).to_have_count(0)


def test_paging_and_search_keep_the_readers_place(project, visit, tab):
    project.pipeline("schedule: daily\ntasks: {a: {sql: select 1}}")
    project.cli("backfill", "p", "--from", "2024-01-01", "--to", "2024-04-30")
    tab.set_viewport_size({"width": 900, "height": 400})
    served = visit("/pipelines/p")
    tab.get_by_role("link", name="Next").click()
    first = tab.locator("#runs").get_by_role("rowheader").first
    expect(first).to_have_text("2024-03-11")
    assert tab.evaluate("scrollY") > 0
    project.run("--date", "2024-05-01")
    tab.reload()
    expect(first).to_have_text("2024-03-11")
    tab.get_by_role("link", name="Previous").click()
    expect(first).to_have_text("2024-04-30")

    tab.goto(f"{served.url}/?status=succeeded")
    tab.get_by_label("Find a pipeline").fill("p")
    tab.keyboard.press("Enter")
    tab.wait_for_url("**/?status=succeeded&q=p")
    tab.get_by_role("link", name="in all").click()
    expect(tab.get_by_label("Find a pipeline")).to_have_value("p")


def test_no_message_that_a_task_can_store_names_a_flag_on_the_page():
    source = Path(milkrun.__file__).parent
    files = [*source.glob("tasks/**/*.py"), *source.glob("delivery/**/*.py")]
    files += [source / f"runner/{name}.py" for name in ("staging", "overwrites", "plan")]
    filled = {"send": "milkrun send p --date 2024-01-01", "run.pipeline": "p"}
    filled["context.run.command_line('logs')"] = "milkrun logs p --date 2024-01-01"
    messages = []
    for tree in (ast.parse(path.read_text(encoding="utf-8")) for path in files):
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        parts = {part for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for part in node.values}
        for node in set(ast.walk(tree)) - docstrings - parts:
            if isinstance(node, ast.JoinedStr | ast.Constant):
                pieces = getattr(node, "values", [node])
                texts = (
                    str(each.value) if isinstance(each, ast.Constant) else filled.get(ast.unparse(each.value), "x")
                    for each in pieces
                )
                messages.append("".join(texts).replace("retry p x", "retry p --date 2024-01-01"))
    with_flags = [each for each in messages if re.search(r"[ `]--[a-z]|`milkrun (send|retry|run)", each)]
    assert len(with_flags) > 8
    assert [
        each for each in map(with_buttons, with_flags) if re.search(r"--[a-z]|`milkrun (send|retry|run)", each)
    ] == []
