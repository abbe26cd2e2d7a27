import json
import shlex

import pytest
from support.approval import ANN, BASE, BOB, CFO, DAY, OWNER, Office, days_later
from support.mail import attachments
from support.project import eventually

import milkrun
from milkrun.delivery import approval_request


@pytest.fixture
def office(project, smtp, monkeypatch):
    monkeypatch.setattr(approval_request, "PAUSES_BEFORE_ANOTHER_TRY", ())
    return Office(project, smtp)


def test_the_approver_gets_the_report_and_the_command_that_they_are_given_sends_those_bytes(office, project, smtp):
    assert "waiting for approval" in office.cli("run").out.splitlines()[-1]
    assert office.mailed == {"cfo": 1}
    assert office.standing == ["unapproved"]
    assert "pack awaits approval" in project.cli("history").out
    assert {each["status"] for each in project.cli("deliveries", "--json").json} == {"withheld"}
    text = office.text(CFO)
    assert all(part in text for part in (ANN, BOB, "Subject: The pack"))

    project.sql("drop table t")
    command = next(line for line in text.splitlines() if line.startswith("milkrun approve"))
    project.cli(*shlex.split(command)[1:])
    assert attachments(smtp.mail_to(ANN)[0]) == attachments(smtp.mail_to(CFO)[0]) != {}
    assert office.standing == ["succeeded"]
    for delivery in project.cli("deliveries", "--json").json:
        assert delivery["status"] == "sent"
        assert delivery["approved_by"].endswith("(terminal)")
        assert delivery["approved_at"] < delivery["updated_at"]
    assert "waiting" not in office.cli("logs").text
    assert "approved by" in project.cli("deliveries").out
    assert [each["kind"] for each in project.cli("actions", "--json").json] == ["approve"]

    office.cli("approve")
    assert "is approved by" in office.cli("reject", "--reason", "late", code=2).err
    assert office.mailed == {"cfo": 1, "ann": 1, "bob": 1}


WAYS_TO_SEND = [
    ("run",),
    ("run", "--task", "pack"),
    ("run", "--resend", "all"),
    ("run", "--resend", ANN),
    ("retry", "--resend", "all"),
    ("retry", "--send"),
    ("send",),
    ("send", "--task", "pack"),
    ("send", "--to", ANN),
    ("send", "--all"),
    ("send", "--changed"),
    ("send", "--unknown"),
]


@pytest.mark.parametrize("standing", ["waiting", "rejected", "expired"])
def test_no_command_or_edit_gets_round_it_or_asks_twice(office, project, monkeypatch, standing):
    drop = {"stage": "partner"}
    office.settings(None, "stages: {partner: {url: partner}}")
    sends = [{"to": [ANN, BOB]}, drop]
    office.pipeline(send=sends)
    office.cli("run")
    if standing == "rejected":
        office.cli("reject", "--reason", "March is missing")
    elif standing == "expired":
        days_later(monkeypatch, 3)
    for keys in ({}, {"approve": None}):
        office.pipeline(send=sends, **keys)
        for words in WAYS_TO_SEND:
            office.cli(*words, code=None)
        project.cli("backfill", "p", "--from", DAY[1], "--to", DAY[1], "--all", "--send", code=None)
    assert not office.has_leaked
    assert project.files("partner") == []
    assert (office.mailed["cfo"], office.requests) == (1, [standing])

    office.change_rows()  # The key is still gone.
    office.cli("run")
    assert not office.has_leaked
    office.cli("approve")
    assert (office.figures(ANN), project.files("partner")) == ([[11, 2]], ["pack.csv"])


def test_a_send_that_is_kept_waiting_fails_and_says_why(office):
    office.cli("run")
    assert "waiting for approval by cfo@example.com" in office.cli("send", "--all", code=1).out
    assert "waiting for approval" in office.cli("run", "--resend", ANN, code=1).out.splitlines()[-1]


@pytest.mark.parametrize("rename", ["task", "file", "both with the key gone", "file, with other rows and the key gone"])
def test_a_rename_does_not_free_a_report(office, project, rename):
    office.cli("run")
    name = "p" if rename == "task" else "q"
    (project.root / "pipelines/p.yml").unlink()
    keys = {"approve": None} if "gone" in rename else {}
    office.pipeline(name, "pack" if rename.startswith("file") else "board", **keys)
    if "other rows" in rename:
        office.change_rows()
    office.cli("run", name=name)
    assert not office.has_leaked
    assert office.requests.count("waiting") == 1
    office.cli("approve", name=name)
    assert office.figures(ANN) == office.figures(CFO)[-1:]


def test_a_report_that_was_only_built_still_needs_approval_when_its_task_is_gone(office, project):
    office.cli("run", "--no-send")
    project.pipeline("{schedule: 0 6 * * *, tasks: {other: {sql: select 1}}}")
    office.cli("send", "--task", "pack")
    assert office.mailed == {"cfo": 1}


def test_a_report_that_was_built_before_the_key_was_added_needs_approval(office):
    office.pipeline(approve=None)
    office.cli("run", "--no-send")
    office.pipeline()
    assert "waiting for approval" in office.cli("send").out
    assert office.mailed == {"cfo": 1}


def test_building_and_previewing_ask_nobody_and_leave_nothing_to_approve(office, project):
    office.cli("run", "--no-send")
    office.cli("preview")
    assert "nobody has been asked" in office.cli("approve", code=2).err
    assert office.mailed == {}
    office.pipeline(approve=None)
    office.cli("run")
    assert office.mailed == {"ann": 1, "bob": 1}


EDITS = {
    "rows": lambda office: office.change_rows(),
    "recipient": lambda office: office.pipeline(send={"to": [ANN, BOB, "eve@example.com"], "subject": "The pack"}),
    "text": lambda office: office.pipeline(send={"to": [ANN, BOB], "subject": "Final"}),
}


@pytest.mark.parametrize("edit", EDITS)
def test_another_build_voids_the_request(office, project, edit):
    office.cli("run")
    first = project.cli("approvals", "--json").json[0]["request"]
    EDITS[edit](office)
    office.cli("run", "--no-send")
    assert "is void" in office.cli("approve", code=2).err
    assert office.standing == ["unsent"]
    office.cli("send")
    assert "is void" in office.cli("approve", "--request", first, code=2).err
    assert (office.requests, office.mailed["cfo"], office.has_leaked) == (["replaced", "waiting"], 2, False)
    office.cli("approve")
    assert office.figures(ANN) == office.figures(CFO)[1:]


@pytest.mark.parametrize("edit", [*EDITS, "nothing", "only the query's text"])
def test_an_approval_that_could_not_be_carried_out_holds_only_for_the_same_report(office, project, edit):
    office.cli("run")
    project.cli("suspend", "p.pack")
    assert "suspended" in office.cli("approve", code=1).out
    project.cli("resume", "p.pack")
    assert office.standing == ["unsent"]
    if edit in EDITS:
        EDITS[edit](office)
    elif edit != "nothing":
        office.pipeline(query="select who, n from t order by 1")
    office.cli("run")
    assert (office.mailed["cfo"], office.has_leaked) == ((2, False) if edit in EDITS else (1, True))


def test_an_address_from_a_variable_is_approved_by_its_value_and_never_shown(office, project, monkeypatch):
    office.pipeline(send={"to": "${BOARD}"})
    monkeypatch.setenv("BOARD", ANN)
    office.cli("run")
    monkeypatch.setenv("BOARD", BOB)
    assert "has changed since it was asked about" in office.cli("approve", code=1).out
    office.cli("send")
    assert not office.has_leaked
    assert ANN not in office.text(CFO, 0)


def test_a_correction_needs_its_own_approval_and_a_resend_does_not(office, project, smtp):
    office.burst()
    office.cli("run")
    office.cli("approve")
    office.change_rows()
    office.cli("run")
    office.cli("send", "--to", ANN)
    assert office.mailed["cfo"] == 1

    office.cli("send", "--changed")
    assert "correction of" in office.text(CFO)
    assert BOB not in office.text(CFO)
    assert office.figures(ANN) == [[1], [1]]
    office.cli("approve")
    assert (office.figures(ANN), office.figures(BOB)) == ([[1], [1], [11]], [[2]])
    assert smtp.mail_to(ANN)[-1]["Subject"].startswith("Correction")


def test_a_rejected_correction_leaves_the_delivered_run_as_it_was(office, project):
    office.cli("run")
    office.cli("approve")
    office.change_rows()
    assert "waiting for approval" in office.cli("run", "--resend", "changed").out
    office.cli("reject", "--reason", "the first was right")
    office.cli("send", "--all", code=1)
    assert (office.figures(ANN), office.standing) == ([[1, 2]], ["succeeded"])
    assert "the first was right" in office.text(OWNER)
    office.cli("send", "--ask-again")
    office.cli("approve")
    assert office.figures(ANN) == [[1, 2], [11, 2]]


def test_a_rejection_tells_the_owner_fails_the_run_and_can_be_asked_about_again(office, project):
    office.cli("run")
    office.cli("reject", "--reason", "  ", code=2)
    office.cli("reject", "--reason", "March is missing")
    assert office.mailed == {"cfo": 1, "owner": 1}
    assert all(part in office.text(OWNER) for part in ("March is missing", "--ask-again"))
    assert office.standing == ["failed"]
    assert "March is missing" in project.cli("deliveries").out
    assert "rejected" in office.cli("approve", code=2).err
    assert "--ask-again" in office.cli("retry", code=1).out

    office.cli("send", "--ask-again")
    office.cli("approve")
    assert (office.requests, office.standing, office.figures(ANN)) == (
        ["rejected", "approved"],
        ["succeeded"],
        [[1, 2]],
    )


def test_without_serve_the_next_run_of_any_pipeline_tells_the_owner_of_an_expiry_once(
    office, project, smtp, monkeypatch
):
    project.pipeline("tasks: {one: {sql: select 1}}", "q")
    office.cli("run")
    days_later(monkeypatch, 2.1)
    assert project.cli("history", "p", "--json").json[0]["status"] == "failed"
    smtp.refusals[OWNER].append("550 no")
    project.cli("run", "q")
    assert "owner" not in office.mailed
    days_later(monkeypatch, 0.1)
    for _ in range(2):
        project.cli("run", "q")
    assert "did not answer" in office.cli("approve", code=2).err
    assert office.mailed == {"cfo": 1, "owner": 1}
    assert "was not approved in time" in smtp.mail_to(OWNER)[0]["Subject"]


def test_a_request_that_is_refused_fails_the_run_and_a_retry_asks(office, project, smtp):
    smtp.refusals[CFO].append("550 no such user")
    result = office.cli("run", code=1)
    assert "the request for approval did not go through" in result.text
    assert "waiting" not in result.out.splitlines()[-1]
    assert office.mailed == {"owner": 1}
    office.cli("retry")
    assert (office.mailed["cfo"], office.standing, office.has_leaked) == (1, ["unapproved"], False)


def test_a_request_that_may_have_arrived_is_not_repeated_unasked_and_can_be_approved(office, smtp):
    smtp.after_data[CFO].append(smtp.DROP)
    assert "--ask-again" in office.cli("run", code=1).text
    office.cli("retry", code=1)
    office.cli("approve")
    assert (office.mailed["cfo"], office.figures(ANN), office.standing) == (1, [[1, 2]], ["succeeded"])


def test_of_several_approvers_only_the_one_who_lacks_the_request_is_mailed_again(office, smtp):
    office.pipeline(approve={"by": [CFO, "deputy@example.com"]})
    smtp.refusals[CFO].append("550 full")
    office.cli("run", code=1)
    office.cli("retry")
    assert (office.mailed["cfo"], office.mailed["deputy"], office.requests) == (1, 1, ["waiting"])


def test_a_request_that_went_to_an_outbox_is_made_again_once_the_channel_is_real(office, project):
    project.settings("")
    office.cli("run")
    assert [mail["To"] for mail in project.outbox()] == [CFO]
    office.settings()
    office.cli("run")
    assert office.mailed == {"cfo": 1}


def test_a_file_that_was_swapped_is_not_sent_even_as_a_link(office, project):
    office.settings(BASE)
    office.pipeline(send={"to": ANN, "attach": "link"})
    office.cli("run")
    (file,) = (project.root / "reports").rglob("*.csv")
    file.write_bytes(file.read_bytes().replace(b"ann,1", b"ann,9"))
    assert "was changed after it was built" in office.cli("approve", code=1).out
    assert not office.has_leaked


def test_of_a_large_burst_the_approver_gets_one_mail_with_samples(office, project, smtp):
    project.sql("insert into t select 'p' || i, i from range(200) r(i)")
    office.burst()
    office.cli("run")
    (mail,) = smtp.mail_to(CFO)
    assert list(attachments(mail)) == ["ann_pack.csv", "bob_pack.csv", "p0_pack.csv"]
    assert all(part in office.text(CFO) for part in ("202 recipients", "and 182 more"))


def test_files_too_large_to_mail_do_not_keep_the_request_back(office, project, smtp):
    project.settings(smtp.settings(max_size="30KB"))
    office.pipeline(query="select md5(i::text) from range(9000) r(i)", send={"to": ANN, "attach": "none"})
    office.cli("run")
    assert not attachments(smtp.mail_to(CFO)[0])
    assert "pack.csv" in office.text(CFO)


def test_a_waiting_request_moves_with_the_state_to_postgres(office, project, postgres_url):
    office.cli("run")
    office.settings(None, f"state: '{postgres_url}'")
    office.cli("send", "--all", code=1)
    office.cli("reject", "--reason", "100% wrong?")
    office.change_rows()
    office.cli("run")
    office.cli("approve")
    assert (office.requests, office.figures(ANN)) == (["rejected", "approved"], [[11, 2]])
    assert "approved by" in project.cli("deliveries").out


def test_two_days_of_only_new_that_both_wait_bring_no_row_twice(office, project):
    office.pipeline(only_new={"key": "who"})
    office.cli("run")
    project.sql("insert into t values ('cat', 3)")
    project.run("--date", "2024-03-05")
    project.cli("approve", "p", "--date", "2024-03-05")
    office.cli("approve", code=None)
    assert office.figures(ANN) == [[1, 2, 3]]


def test_files_that_a_command_made_go_as_they_were_when_the_approver_saw_them(office, project, smtp):
    office.settings(None, "stages: {work: {url: work}}")
    project.write("work/deck.pptx", "first")
    office.pipeline(query=None, files={"stage": "work", "pattern": "*.pptx"})
    office.cli("run")
    project.write("work/deck.pptx", "other")
    office.cli("approve")
    assert attachments(smtp.mail_to(ANN)[0]) == attachments(smtp.mail_to(CFO)[0]) == {"deck.pptx": b"first"}


def test_a_locked_workbook_that_is_built_again_keeps_its_request_though_its_bytes_would_differ(office):
    office.pipeline(format="xlsx", password="open sesame")
    office.cli("run")
    office.cli("run")
    assert (office.mailed, office.requests) == ({"cfo": 1}, ["waiting"])


MARK = {"mark": {"after": "pack", "sql": "create table done as select 1 as n"}}


@pytest.mark.parametrize("task_keys", [{}, {"for_each": [{"id": "a"}, {"id": "b"}]}])
def test_the_tasks_after_a_report_run_once_it_is_approved_and_later_runs_do_not_wait(office, project, task_keys):
    office.pipeline(others=MARK, task_keys=task_keys, name="p", **({"path": "{{ row.id }}"} if task_keys else {}))
    result = office.cli("run", "--json")
    assert (result.json["status"], result.statuses) == ("partial", {"pack": "held", "mark": "held"})
    project.cli("backfill", "p", "--from", DAY[1], "--to", "2024-03-05", "--send")
    assert office.mailed == {"cfo": 4 if task_keys else 2}
    project.cli("sql", "select * from done", code=1)

    assert office.cli("approve", "--json").json["run_status"] == "succeeded"
    assert project.sql("select * from done") == [(1,)]
    assert office.mailed["ann"] == (2 if task_keys else 1)


def test_the_tasks_after_a_rejected_report_never_run(office, project):
    office.pipeline(others=MARK)
    office.cli("run")
    office.cli("reject", "--reason", "no")
    assert office.cli("retry", "--json", code=1).statuses == {"pack": "failed", "mark": "held"}


def test_a_change_is_not_asked_about_twice_and_counts_again_if_it_is_rejected(office, project):
    def status_on(day):
        return project.run("--date", f"2024-03-0{day}").statuses["pack"]

    office.pipeline(task_keys={"when": {"changed": "t"}})
    assert [status_on(4), status_on(5)] == ["succeeded", "skipped"]
    office.cli("reject", "--reason", "not yet")
    assert status_on(6) == "succeeded"
    project.cli("approve", "p", "--date", "2024-03-06")
    assert (status_on(7), office.mailed["cfo"], office.mailed["ann"]) == ("skipped", 2, 1)


def test_with_two_reports_waiting_the_command_must_name_one_and_sends_no_other(office, project):
    other = {"query": "select 5 as n", "approve": {"by": CFO}, "send": {"to": BOB}}
    office.pipeline(send={"to": ANN}, others={"other": {"report": other}})
    office.cli("run")
    assert "other, pack" in office.cli("approve", code=2).err
    office.cli("approve", "--task", "pack")
    assert office.mailed == {"cfo": 2, "ann": 1}


def test_a_command_of_a_run_that_does_not_send_cannot_approve(office, monkeypatch):
    office.cli("run")
    monkeypatch.setenv("MILKRUN_SEND", "false")
    office.cli("approve", code=2)
    assert office.requests == ["waiting"]


def test_the_python_api_approves_and_rejects(office, project):
    api = milkrun.Project(project.root)
    (asked,) = api.run("p", date=DAY[1]).approvals
    (rejected,) = api.reject("p", date=DAY[1], reason="look again", request=asked.request)
    assert (rejected.status, rejected.reason) == ("rejected", "look again")
    api.send("p", date=DAY[1], ask_again=True)
    result = api.approve("p", date=DAY[1])
    assert (result.sent, [each.status for each in result.approvals]) == (2, ["rejected", "approved"])


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"approve": {"by": []}}, "nobody would be asked"),
        ({"approve": {"by": CFO, "within": "1s"}}, "from a minute to 90 days"),
        ({"approve": {"by": CFO, "channel": "mial"}}, "mial"),
        ({"send": None}, "goes to nobody"),
        ({"native": True}, "approve"),
    ],
)
def test_validate_finds_what_is_wrong_with_it(office, project, keys, complaint):
    office.pipeline(**keys)
    assert complaint in project.cli("validate", code=2).text


@pytest.mark.parametrize("others", [None, MARK])
def test_an_approved_report_that_bounces_fails_its_run_and_the_owner_hears_why(office, project, smtp, others):
    office.pipeline(others=others)
    office.cli("run")
    smtp.refusals[ANN].append("550 no such user")
    assert office.cli("approve", "--json", code=1).json["run_status"] == "failed"
    assert office.standing == ["failed"]
    assert all(part in office.text(OWNER) for part in (ANN, "550 no such user", "milkrun send p"))

    office.cli("approve")
    assert (office.standing, office.mailed) == (["succeeded"], {"cfo": 1, "owner": 1, "ann": 1, "bob": 1})


def test_a_delivery_that_is_unknown_after_the_approval_fails_the_run_unless_it_is_a_correction(office, smtp):
    office.pipeline(send={"to": ANN})
    for options, status in (((), "failed"), (("--resend", "changed"), "succeeded")):
        office.change_rows()
        office.cli("run", *options)
        smtp.after_data[ANN].append(smtp.DROP)
        assert office.cli("approve", "--json", code=1).json["run_status"] == status
        office.cli("send", "--unknown")


def test_the_owner_hears_why_an_approved_report_was_kept_back(office, project):
    office.cli("run")
    project.cli("suspend", "p.pack")
    office.cli("approve", code=1)
    assert "suspended" in office.text(OWNER)


@pytest.mark.parametrize("others", [{}, MARK])
def test_a_rejection_that_comes_while_other_tasks_run_fails_the_run(office, project, others):
    slow = {"command": ["sh", "-c", "until test -f go; do sleep 0.05; done"], "writes": []}
    office.pipeline(others={"slow": slow, **others})
    process = project.start("run", "p", *DAY)
    eventually(lambda: "waiting for approval" in office.cli("logs", code=None).text)
    office.cli("reject", "--reason", "March is missing")
    project.write("go", "")
    assert "March is missing" in process.communicate()[0]
    assert (process.returncode, office.standing) == (1, ["failed"])


def test_an_approval_that_comes_during_a_send_is_not_asked_for_again(office, project, smtp):
    office.burst()
    office.cli("run")
    office.cli("approve")
    office.change_rows()
    office.cli("run", "--resend", "changed")
    approving = []

    def approve_meanwhile():
        smtp.on_message = None
        approving.append(project.start("approve", "p", *DAY))
        assert any("waiting for another run" in line for line in approving[0].stdout)

    smtp.on_message = approve_meanwhile
    office.cli("send", "--all", code=None)
    assert approving[0].wait() == 0
    assert (office.requests, office.figures(ANN)) == (["approved", "approved"], [[1], [11]])


def test_tasks_whose_tables_a_later_run_has_overwritten_do_not_run_and_no_retry_is_advised(office, project):
    build = {"sql": "create or replace table t as select 'x' as who, day(date '{{ run.date }}') as n"}
    mark = {"after": "pack", "sql": "create table done as select * from t"}
    office.pipeline(task_keys={"after": "build"}, others={"build": build, "mark": mark})
    office.cli("run")
    project.run("--date", "2024-03-05")
    assert "milkrun retry" not in office.cli("approve", code=1).out
    project.cli("sql", "select * from done", code=1)
    assert (office.figures(ANN), office.mailed["owner"]) == ([[4]], 1)
    assert "has since overwritten t" in office.text(OWNER)


def test_a_reason_is_kept_as_plain_text_whatever_the_terminal_gave(office):
    office.cli("run")
    assert office.cli("reject", "--reason", "M\udce4rz\0\x1bfehlt", "--json").json[0]["reason"] == "M rz fehlt"


def test_an_approver_who_never_got_the_request_is_not_blamed_for_its_expiry(office, smtp, monkeypatch):
    smtp.refusals[CFO].append("550 no such user")
    office.cli("run", code=1)
    days_later(monkeypatch, 3)
    office.cli("approve", code=2)
    assert "had not reached cfo@example.com" in office.text(OWNER)


def test_the_request_quotes_a_mail_also_if_a_drop_comes_first(office, smtp):
    office.project.settings(smtp.settings() + "  work_mail: {type: outbox}", "stages: {partner: {url: partner}}")
    office.pipeline(send=[{"stage": "partner"}, {"channel": "work_mail", "to": ANN, "subject": "The pack"}])
    office.cli("run")
    assert "Subject: The pack" in office.text(CFO)


@pytest.mark.parametrize("clearing", ["delete from t", "truncate t", "update t set n = 0 where n > 0"])
def test_a_table_that_would_be_cleared_only_after_the_approval_is_refused_before_anything_runs(office, clearing):
    tasks = {"copy": {"sql": "create or replace table batch as select * from t"}, "clear": {"sql": clearing}}
    tasks["clear"]["after"] = "pack"
    office.pipeline(query="select * from batch", task_keys={"after": "copy"}, others=tasks)
    assert " t only once pack is approved" in office.cli("run", code=1).err
    assert office.mailed == {}

    tasks["clear"]["after"], tasks["tidy"] = "copy", {"after": "pack", "sql": "delete from batch"}
    office.pipeline(query="select * from batch", task_keys={"after": "clear"}, others=tasks)
    office.cli("run")
    office.cli("approve")
    assert (office.figures(ANN), office.standing) == ([[1, 2]], ["succeeded"])


@pytest.mark.parametrize("others", [{}, MARK])
def test_a_run_that_only_waits_ends_a_series_of_failures(office, project, others):
    office.pipeline(others=others)
    file = project.root / "pipelines/p.yml"
    project.pipeline(json.dumps({**json.loads(file.read_text()), "suspend_after": 2}))
    for day, code in ((4, 1), (5, 0), (6, 1)):
        project.sql("alter table t rename to u" if code else "alter table u rename to t")
        project.run("--date", f"2024-03-0{day}", code=code)
    assert "suspended" not in office.standing
    subjects = [mail["Subject"] for mail in office.smtp.mail_to(OWNER)]
    assert [("recovered" in each, "failed" in each) for each in subjects] == [(0, 1), (1, 0), (0, 1)]
