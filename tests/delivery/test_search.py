"""`deliveries --find`, and the history that it shows."""

import json
import os
import random
import sqlite3
from contextlib import closing

import pytest
from support.channels import all_that_is_kept, configure, deliver
from support.http import HttpServer
from support.project import eventually
from upgrade.fixture import STATE_FILE, restore, write_settings

import milkrun
from milkrun.state import delivery_search
from milkrun.state.deliveries import Due, Recipient
from milkrun.state.reports import ReportKey
from milkrun.state.store import open_state

ANA, BO, CY = "Ana@acme.example", "bo_1@acme.example", "box1@other.example"
BURST = """
    schedule: daily
    tasks:
      TASK:
        report:
          query: select key, n from partners
          burst: {by: key, recipients: "select key, email from partners"}
          send: {to: "{{ row.email }}", subject: "For {{ row.key }}", body: "Dear **{{ row.key }}**"}
"""
DAY = ("--date", "2024-03-02")


@pytest.fixture(params=["sqlite", "postgres"])
def state_url(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None


@pytest.fixture
def partners(project, smtp, state_url, no_pauses):
    project.settings(smtp.settings(), f"state: {state_url}" if state_url else "")
    project.pipeline(BURST.replace("TASK", "statement"))
    rows = f"('Übersee', '{ANA}', 1), ('100%', '{BO}', 2), ('south', '{CY}', 3)"
    project.sql(f"create table partners as from (values {rows}) t(key, email, n)")
    return project


def find(project, text, *options):
    return project.cli("deliveries", "--find", text, "--json", *options).json


def addresses(project, text, *options):
    return sorted(each["address"] for each in find(project, text, *options))


def test_any_part_of_an_address_key_or_report_is_found_in_any_case_and_signs_are_plain_text(partners):
    partners.run(*DAY)
    expected = {
        "ACME.example": [ANA, BO],
        "Ana Diaz <ana@acme.example>": [ANA],
        "üBERSEE": [ANA],
        "bo_1": [BO],
        "%": [BO],
        "p.state other": [CY],
        "' or 1=1 --\\ ! ?": [],
    }
    for options in ((), DAY):
        assert {text: addresses(partners, text, *options) for text in expected} == expected
    assert 'no status "fialed"' in partners.cli("deliveries", "--status", "fialed", code=2).err


def test_a_search_covers_all_runs_the_latest_first_and_is_narrowed_by_status_and_pipeline(partners, smtp):
    partners.pipeline(BURST.replace("TASK", "statement"), "q")
    smtp.refusals[CY] = ["550 no such user"]
    partners.run(*DAY, code=1)
    partners.run("--date", "2024-03-03")
    partners.cli("run", "q", *DAY, "--no-send")

    def runs(*options):
        return [f"{each['pipeline']} {each['run_id'][-2:]}" for each in find(partners, CY, *options)]

    assert runs() == ["q 02", "p 03", "p 02"]
    assert (runs("p"), runs("--status", "failed"), runs("--limit", 1)) == (["p 03", "p 02"], ["p 02"], ["q 02"])
    assert "550 no such user" in partners.cli("deliveries", "--find", "south").out


def test_each_attempt_has_the_reply_and_the_message_that_the_server_got(partners, smtp):
    smtp.after_data[CY] = ["451 4.7.1 greylisted", "250 2.0.0 Ok: queued as 4F2A1", "250 2.0.0 Ok: queued as 77B09"]
    partners.run(*DAY)
    partners.sql("update partners set n = 30 where key = 'south'")
    partners.run(*DAY, "--resend", "changed")
    (delivery,) = find(partners, CY)
    assert [(each["status"], each["version"], each["reply"]) for each in delivery["history"]] == [
        ("failed", 1, "451 4.7.1 greylisted"),
        ("sent", 1, "250 2.0.0 Ok: queued as 4F2A1"),
        ("sent", 2, "250 2.0.0 Ok: queued as 77B09"),
    ]
    assert delivery["detail"] == "" and delivery["history"][2]["message"]["subject"] == "Correction: For south"
    for attempt, mail in zip(delivery["history"][1:], smtp.mail_to(CY), strict=True):
        copy = attempt["message"]
        headers = [copy["sender"], *copy["to"], copy["subject"], copy["message_id"]]
        assert headers == [mail[name].strip() for name in ("From", "To", "Subject", "Message-ID")]
        assert copy["text"].splitlines() == mail.get_body("plain").get_content().splitlines()
        (attached,) = mail.iter_attachments()
        assert (copy["files_were"], copy["files"][0]["name"]) == ("attached", attached.get_filename())
        assert (partners.root / "reports" / attempt["files"][0]["path"]).read_bytes() == attached.get_payload(
            decode=True
        )


def test_an_address_that_failed_and_was_replaced_is_still_found_and_can_come_back(partners, smtp):
    smtp.refusals[CY] = ["550 no such user"]
    partners.run(*DAY, code=1)
    partners.sql("update partners set email = 'new@other.example' where key = 'south'")
    assert CY not in [each["address"] for each in partners.run(*DAY).json["deliveries"]]
    partners.cli("send", "p", *DAY, "--all")
    (gone,) = find(partners, CY)
    assert (gone["status"], [each["reply"] for each in gone["history"]]) == ("withdrawn", ["550 no such user"])
    assert not smtp.counts()[CY]
    partners.sql(f"update partners set email = '{CY}' where key = 'south'")
    partners.run(*DAY)
    assert [each["status"] for each in find(partners, CY)[0]["history"]] == ["failed", "sent"]


def test_deliveries_are_found_under_the_new_name_of_their_task_and_pipeline(partners, smtp):
    partners.run(*DAY)
    partners.pipeline(BURST.replace("TASK", "invoice"))
    partners.run(*DAY)
    assert addresses(partners, "invoice") == [ANA, BO, CY]
    (partners.root / "pipelines/p.yml").rename(partners.root / "pipelines/billing.yml")
    partners.cli("run", "billing", *DAY)
    (moved,) = find(partners, "billing south", "billing")
    assert moved["history"][0]["message"]["subject"] == "For south" and smtp.counts()[CY] == 1


def test_the_search_and_the_messages_go_along_when_the_state_moves(project, postgres_url):
    project.pipeline("tasks: {r: {report: {query: select 1, send: {to: ann@example.com}}}}")
    project.run()
    before = find(project, "ann")
    project.settings(f"state: {postgres_url}")
    assert find(project, "ann") == before and before[0]["history"][0]["message"]


def test_an_address_from_a_variable_is_found_by_its_value_and_its_name_and_is_kept_nowhere(project, smtp, monkeypatch):
    monkeypatch.setenv("CFO", "Hidden Person <chief@private.example>")
    project.settings(smtp.settings())
    project.pipeline("tasks: {r: {report: {query: select 1, send: {to: '${CFO}', cc: ann@example.com}}}}")
    smtp.after_data["chief@private.example"] = ["250 queued for chief@private.example"]
    project.run()
    monkeypatch.delenv("CFO")
    assert addresses(project, "Chief@Private.example") == addresses(project, "${cfo}") == ["${CFO}"]
    message = find(project, "${CFO}")[0]["history"][0]["message"]
    assert (message["to"], message["cc"]) == (["${CFO}"], ["ann@example.com"])
    assert b"private.example" not in all_that_is_kept(project) and b"Hidden" not in all_that_is_kept(project)


def test_a_signed_link_is_kept_neither_from_the_message_nor_from_a_reply_that_quotes_it(project, smtp):
    project.settings(smtp.settings(), "serve: {base_url: 'https://reports.example.com'}")
    project.pipeline("tasks: {r: {report: {query: select 1, send: {to: ann@example.com, attach: link}}}}")
    project.run(*DAY)
    text = smtp.received[0][1].get_body("plain").get_content()
    link = next(word for word in text.split() if "/files/" in word)
    smtp.after_data["ann@example.com"] = [f"554 refused for {link}"]
    project.cli("send", "p", *DAY, "--all", code=1)
    first, second = find(project, "ann")[0]["history"]
    assert first["message"]["files_were"] == "linked" and second["reply"].startswith("554 refused for https")
    assert link.split("/")[4].encode() not in all_that_is_kept(project)


def test_a_webhook_is_on_record_with_its_status(project, no_pauses):
    with HttpServer() as hook:
        configure(project, {"type": "webhook", "url": hook.url})
        hook.planned = [(503, {}), (202, {})]
        deliver(project)
    assert [each["reply"] for each in find(project, "webhook")[0]["history"]] == ["HTTP 503", "HTTP 202"]


def test_the_copy_says_that_the_files_were_zipped(project):
    configure(project, {"type": "outbox", "max_size": "30KB"})
    deliver(project, to="ann@example.com", query="select repeat('a', 100) from range(2000)")
    message = find(project, "ann")[0]["history"][0]["message"]
    assert (message["files_were"], message["files"][0]["name"]) == ("zipped", "r.zip")


def test_a_redirected_attempt_stays_in_the_history_as_the_tester_got_it(project, smtp):
    project.pipeline("tasks: {r: {report: {query: select 1, send: {to: ann@example.com, subject: Hi}}}}")
    project.settings(smtp.settings(redirect_to="tester@example.com"))
    project.run(*DAY)
    assert addresses(project, "ann", "--status", "sent") == [] != addresses(project, "ann", "--status", "redirected")
    project.settings(smtp.settings())
    project.run(*DAY)
    history = find(project, "ann")[0]["history"]
    assert [(each["status"], each["message"]["to"], each["message"]["subject"]) for each in history] == [
        ("redirected", ["tester@example.com"], "[for ann@example.com] Hi"),
        ("sent", ["ann@example.com"], "Hi"),
    ]


@pytest.mark.slow
def test_a_process_that_is_killed_during_the_hand_over_leaves_the_message_id(project, smtp):
    project.settings(smtp.settings())
    project.pipeline("tasks: {r: {report: {query: select 1, send: {to: ann@example.com}}}}")
    started = []
    smtp.on_message = lambda: (os.kill(eventually(lambda: started)[0].pid, 9), started[0].wait())
    started.append(project.start("run", "p"))
    started[0].wait()
    (attempt,) = find(project, "ann")[0]["history"]
    assert (attempt["status"], attempt["message"]["message_id"]) == (
        "unknown",
        smtp.received[0][1]["Message-ID"].strip(),
    )


def test_records_of_commit_01d6a62_are_found_and_say_what_they_lack(project, smtp, state_url):
    write_settings(project, smtp, state_url)
    restore(project, state_url)
    listed, found = project.cli("deliveries", "--json").json, find(project, "", "--limit", 1000)
    histories = [each.pop("history") for each in found]
    assert sorted(map(json.dumps, found)) == sorted(map(json.dumps, listed))
    attempts = [attempt for history in histories for attempt in history]
    assert attempts and not any(each["has_full_record"] or each["message"] for each in attempts)
    assert addresses(project, "PARTNERS bob") == ["bob@example.com"] * 2


def test_a_delivery_that_an_earlier_milkrun_deleted_comes_back_from_its_attempts(project, smtp):
    write_settings(project, smtp, None)
    restore(project, None)
    with closing(sqlite3.connect(project.root / STATE_FILE)) as state, state:
        state.execute("delete from deliveries where status = 'failed'")
    (found,) = find(project, "cat@", "--status", "withdrawn")
    assert {each["status"] for each in found["history"]} == {"failed"}


def test_pages_in_both_directions_agree_with_a_plain_scan_however_far_back_the_matches_lie(
    project, state_url, monkeypatch
):
    monkeypatch.setattr(delivery_search, "NEAREST_DELIVERIES", 8)
    project.settings(f"state: {state_url}" if state_url else "")
    state, chance, written = open_state(milkrun.Project(project.root).environment()), random.Random(1), []
    for day in range(300):
        environment, pipeline = chance.choice(["default", "default", "other"]), chance.choice("pq")
        address = f"{chance.choice(['old', 'any'] if day < 100 else ['any'])}{chance.randrange(6)}@example.com"
        report, status = ReportKey(f"{environment}/{pipeline}/{day}", "r", ""), chance.choice(["sent", "failed"])
        state.deliveries.set_due(report, {Recipient.of("", "email", address): Due(address, 1, status)})
        written += [(str(day), pipeline, address, status)] * (environment == "default")
    for text, pipeline, status in [("", "", ""), ("old", "", ""), ("any3", "", "failed"), ("example", "q", "sent")]:
        expected = [
            day
            for day, its_pipeline, address, its_status in reversed(written)
            if text in address and pipeline in ("", its_pipeline) and status in ("", its_status)
        ]

        def page(text=text, pipeline=pipeline, status=status, **place):
            return state.delivery_search.find(text, pipeline=pipeline, status=status, limit=4, **place)

        pages = [page()]
        while following := page(before=pages[-1][-1].position):
            assert page(after=following[0].position) == pages[-1]
            pages.append(following)
        assert [hit.delivery.run_id for hits in pages for hit in hits] == expected and len(pages) > 1
    state.close()
