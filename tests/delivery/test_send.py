"""`milkrun send`, and the stored versions that it sends."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import pytest
from support.mail import attached_rows, attachments

from milkrun import Project
from milkrun.core import clock
from milkrun.core.errors import MilkrunError
from milkrun.delivery import dispatch
from milkrun.stages.folder import FolderStage
from milkrun.state.runs import Runs

A, B = "a@example.com", "b@example.com"
DAY = ("--date", "2024-03-02")
FOLDER = "reports/p/yyyy=2024/mm=03/dd=02"
PIPELINE = """
    schedule: daily
    tasks:
      verify: {check: {table: t, rules: [not_null: n]}}
      r: {after: verify, report: {query: from t, if_empty: skip, send: {to: [a@example.com, b@example.com]}}}
"""
BURST = """
    schedule: daily
    tasks:
      r:
        report:
          query: from t
          if_empty: skip
          burst: {by: n, recipients: from people}
          send: {to: "{{ row.email }}", subject: "{{ row.note }}"}
"""


@pytest.fixture
def p(project, smtp, monkeypatch):
    monkeypatch.setattr(dispatch, "PAUSES_BEFORE_ANOTHER_TRY", ())
    project.settings(smtp.settings())
    project.sql("create table t as select 1 as n")
    project.pipeline(PIPELINE)
    return project


@pytest.fixture
def burst(p):
    p.sql("insert into t values (2)")
    p.sql(f"create table people as from (values (1, '{A}', 'first'), (2, '{B}', 'first')) v(n, email, note)")
    p.pipeline(BURST)
    return p


def send(project, *options, code=0):
    return project.cli("send", "p", *DAY, "--json", *options, code=code).json


def statuses(project):
    return {each["address"]: each["status"] for each in project.cli("deliveries", "--json").json}


def history(project):
    return project.cli("history", "--json").json[0]


def seen(smtp, address):
    """Of each mail: whether it is marked as a correction, its file's name, and its first figure."""
    return [
        ("Correction" in mail["Subject"], *attachments(mail), attached_rows(mail)[0]["n"])
        for mail in smtp.mail_to(address)
    ]


def test_a_version_that_replaces_an_unsent_one_is_no_correction_and_has_the_plain_name(p, smtp):
    p.run(*DAY, "--no-send")
    p.sql("update t set n = 2")
    assert "differs from the one that was built earlier" in p.run(*DAY).json["tasks"]["r"]["warnings"][0]
    p.sql("update t set n = 3")
    p.run(*DAY, "--no-send")
    assert send(p)["sent"] == 0
    assert send(p, "--changed", "--to", A)["sent"] == 1
    assert [name.rpartition("/")[2] for name in p.files()] == ["r.csv", "r_v2.csv", "r_v3.csv"]
    assert seen(smtp, A) == [(False, "r.csv", "2"), (True, "r_v3.csv", "3")]
    send(p, "--to", B)
    send(p, "--all")
    assert seen(smtp, B) == [(False, "r.csv", "2"), (False, "r.csv", "2"), (True, "r_v3.csv", "3")]


def test_rows_that_change_back_need_no_third_file_unless_the_second_went_out(p, smtp):
    for n in (1, 2, 1):
        p.sql(f"update t set n = {n}")
        result = p.run(*DAY)
    assert len(p.files()) == 2 and send(p, "--changed")["sent"] == 0
    assert "has changed" not in result.out
    for n in (2, 1):
        p.sql(f"update t set n = {n}")
        p.run(*DAY, "--resend", "changed")
    assert seen(smtp, A) == [(False, "r.csv", "1"), (True, "r_v2.csv", "2"), (True, "r_v3.csv", "1")]


def test_a_failed_correction_is_dropped_when_the_rows_change_back(p, smtp):
    p.run(*DAY)
    p.sql("update t set n = 2")
    smtp.refusals = {A: ["550 no"], B: ["550 no"]}
    p.run(*DAY, "--resend", "changed", code=1)
    p.sql("update t set n = 1")
    p.run(*DAY)
    assert smtp.counts() == {A: 1, B: 1} and statuses(p) == {A: "sent", B: "sent"}


def test_a_fixed_address_or_subject_needs_no_new_file(p, smtp):
    p.run(*DAY, "--no-send")
    p.pipeline(PIPELINE.replace("b@example.com]", "c@example.com], subject: Fixed"))
    assert p.run(*DAY, "--no-send").json["tasks"]["r"]["warnings"] == []
    send(p)
    assert smtp.counts() == {A: 1, "c@example.com": 1} and len(p.files()) == 1
    assert smtp.mail_to(A)[0]["Subject"] == "Fixed"


def test_an_order_that_is_added_after_a_review_reaches_the_file(p, smtp):
    p.sql("insert into t values (2)")
    p.run(*DAY, "--no-send")
    p.pipeline(PIPELINE.replace("from t,", "from t order by n desc,"))
    p.run(*DAY)
    assert seen(smtp, A) == [(False, "r.csv", "2")]


def test_an_old_version_goes_with_the_text_that_it_had(burst, smtp):
    burst.run(*DAY)
    burst.sql("insert into t values (1); update people set note = 'second'")
    burst.run(*DAY)
    send(burst, "--to", A)
    send(burst, "--changed")
    assert [mail["Subject"] for mail in smtp.mail_to(A)] == ["first", "first", "Correction: second"]
    assert smtp.counts()[B] == 1


def test_rows_that_have_since_gone_are_sent_only_to_an_address_that_is_named(burst, smtp):
    burst.run(*DAY, "--no-send")
    burst.sql("delete from t where n = 2")
    burst.run(*DAY, "--no-send")
    assert "came out empty" in send(burst)["warnings"][0]
    assert statuses(burst) == {A: "sent", B: "withheld"}
    send(burst, "--to", B)
    assert seen(smtp, B) == [(False, "r.csv", "2")]


def test_a_report_that_fills_again_is_sent_by_the_next_run(p, smtp):
    smtp.refusals = {A: ["550 no"], B: ["550 no"]}
    p.run(*DAY, code=1)
    p.sql("delete from t")
    p.run(*DAY)
    p.sql("insert into t values (1)")
    p.run(*DAY)
    assert smtp.counts() == {A: 1, B: 1} and len(p.files()) == 1


def test_an_unsent_version_is_kept_back_once_a_later_attempt_has_failed_its_check(p, smtp):
    p.run(*DAY, "--no-send")
    p.sql("insert into t values (null)")
    p.run(*DAY, code=1)
    for options in ([], ["--all"], ["--to", A]):
        assert "did not pass verify" in send(p, *options, code=1)["error"]
    assert not smtp.received
    assert send(p, "--task", "r")["run_status"] == "failed"
    assert seen(smtp, A) == [(False, "r.csv", "1")]


def test_a_suspended_report_is_sent_only_by_name(p, smtp):
    p.run(*DAY)
    p.cli("suspend", "p.r")
    assert "suspended" in send(p, "--all", code=1)["error"]
    send(p, "--to", A, "--task", "r")
    assert smtp.counts() == {A: 2, B: 1}


def test_what_was_built_before_its_period_ended_is_not_sent_afterwards(p, smtp, monkeypatch):
    soon = ("--date", date.today() + timedelta(days=3))
    p.run(*soon, "--no-send")
    assert "is not over" in p.cli("send", "p", *soon, code=2).err
    monkeypatch.setattr(clock, "now", lambda: datetime.now(UTC) + timedelta(days=5))
    assert "built before its period was over" in p.cli("send", "p", *soon, "--task", "r", code=1).out
    p.run(*soon, "--no-send")
    p.cli("send", "p", *soon)
    assert smtp.counts() == {A: 1, B: 1}


def test_a_wrong_call_sends_nothing(p, smtp, monkeypatch):
    assert "has no run 2024-03-02" in send(p, code=2)["error"]
    p.run(*DAY, "--task", "verify")
    assert "--no-send" in send(p, code=2)["error"]
    p.run(*DAY, "--no-send")
    assert f'did you mean "{A}"' in send(p, "--to", B, "--to", "a@exampel.com", code=2)["error"]
    assert 'no report "verify"' in send(p, "--task", "verify", code=2)["error"]
    assert "did you mean --all" in send(p, "--to", "all", code=2)["error"]
    monkeypatch.setenv("MILKRUN_SEND", "false")
    assert "MILKRUN_SEND" in send(p, code=2)["error"]
    assert not smtp.received


def test_a_failed_send_shows_on_the_delivery_and_leaves_the_run_as_it_was(p, smtp):
    p.run(*DAY)
    before, smtp.refusals[A] = history(p), ["550 full"]
    assert "550 full" in p.cli("send", "p", *DAY, "--to", A, code=1).out
    assert statuses(p) == {A: "failed", B: "sent"} and history(p) == before | {"undelivered": "untold"}
    send(p, "--to", B)
    send(p)
    assert smtp.counts() == {A: 2, B: 2}


@pytest.mark.parametrize(("more", "status"), [("", "succeeded"), ("      z: {after: r, sql: select 1}", "partial")])
def test_clearing_the_deliveries_that_failed_a_task_clears_the_run(p, smtp, more, status):
    p.pipeline(PIPELINE + more)
    smtp.refusals[A], smtp.after_data[B] = ["550 no"], [smtp.DROP]
    p.run(*DAY, code=1)
    assert send(p, code=1)["run_status"] == "failed"
    assert statuses(p) == {A: "sent", B: "unknown"}
    assert send(p, "--unknown")["run_status"] == history(p)["status"] == status
    assert history(p)["tasks"]["r"]["status"] == "succeeded"


def test_clearing_the_rows_of_a_for_each_clears_its_task(p, smtp):
    p.pipeline(f"""
        schedule: daily
        tasks:
          r:
            for_each: [{{to: {A}}}, {{to: {B}}}]
            report: {{query: from t, name: "{{{{ row.to }}}}", send: {{to: "{{{{ row.to }}}}"}}}}
    """)
    smtp.refusals = {A: ["550 no"], B: ["550 no"]}
    p.run(*DAY, code=1)
    assert [send(p, "--to", address)["run_status"] for address in (A, B)] == ["failed", "succeeded"]


def test_a_resend_does_not_hide_that_the_last_build_failed(p):
    p.run(*DAY)
    p.pipeline(PIPELINE.replace("from t,", "from missing,"))
    p.run(*DAY, code=1)
    assert send(p, "--all")["run_status"] == "failed"


@pytest.mark.parametrize("command", ["run", "send"])
def test_a_process_killed_during_the_hand_over_is_cleared_by_a_send(p, smtp, command):
    if command == "send":
        p.run(*DAY, "--no-send")
    process = p.start(command, "p", *DAY)
    smtp.on_message = lambda: (process.kill(), process.wait())
    process.wait()
    assert statuses(p) == {A: "unknown", B: "unknown"}
    send(p, code=1)
    assert send(p, "--unknown")["run_status"] == "succeeded"
    assert smtp.counts() == {A: 2, B: 2}


def test_two_sends_send_once_between_them(p, smtp):
    p.run(*DAY, "--no-send")
    assert [process.wait() for process in [p.start("send", "p", *DAY) for _ in range(2)]] == [0, 0]
    assert smtp.counts() == {A: 1, B: 1}


@pytest.mark.parametrize("way", ["mail", "drop"])
def test_a_file_that_was_edited_is_refused_though_its_size_is_the_same(p, smtp, way):
    if way == "drop":
        p.settings("stages: {partner: {url: out}}")
        p.pipeline(PIPELINE.replace("to: [a@example.com, b@example.com]", "stage: partner"))
    p.run(*DAY, "--no-send")
    file = p.root / FOLDER / "r.csv"
    file.write_bytes(file.read_bytes().replace(b"1", b"7"))
    assert "was changed after it was built" in send(p, code=1)["error"]
    file.unlink()
    assert "r.csv" in send(p, code=1)["error"]
    assert not smtp.received and not p.files("out")
    p.run(*DAY)
    assert p.files("out") == ["r.csv"] if way == "drop" else seen(smtp, A) == [(False, "r.csv", "1")]


def test_a_variable_is_read_when_sending_and_a_row_is_never_taken_for_one(burst, smtp, monkeypatch):
    burst.pipeline(BURST.replace('"{{ row.email }}"', '"{{ row.email }}", bcc: "${COPY}"'))
    burst.sql("update people set email = '${LURE}' where n = 2")
    monkeypatch.setenv("COPY", "first.copy@example.com")
    monkeypatch.setenv("LURE", "lure@example.com")
    burst.run(*DAY, "--no-send")
    monkeypatch.setenv("COPY", "second.copy@example.com")
    assert "not a mail address" in send(burst, code=1)["error"]
    send(burst, "--to", "${COPY}")
    assert smtp.counts() == {A: 1, "second.copy@example.com": 4}
    assert not any(b".copy@" in file.read_bytes() for file in (burst.root / ".milkrun").rglob("state.sqlite*"))


def test_without_a_schedule_the_latest_run_is_meant(p, smtp):
    p.pipeline(PIPELINE.replace("schedule: daily", "params: {k: 1}"))
    p.run(*DAY, "--no-send")
    first = p.run("--no-send").json["run_id"]
    second = p.run("--no-send", "--param", "k=2").json["run_id"]
    assert Project(p.root).send("p").run_id == first
    assert Project(p.root).send("p", params={"k": 2}, to=A).run_id == second
    assert smtp.counts() == {A: 2, B: 1}


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_each_version_shows_what_it_was_built_from(project):
    project.settings("stages: {inbox: {url: in}}")
    project.write("in/a.csv", "n\n1\n")
    project.pipeline("""
        schedule: daily
        tasks:
          load: {load: {stage: inbox, pattern: "*.csv", table: raw}}
          model: {after: load, sql: "create or replace table t as select n, {{ run.date }} as day from raw"}
          verify: {after: model, check: {table: t, rules: [not_null: n]}}
          aside: {sql: select 1}
          r: {after: verify, report: {query: "from t where day = {{ run.date }}", send: {to: a@example.com}}}
    """)
    git = ["git", "-C", project.root, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "first"], check=True)
    project.run(*DAY)
    project.write("in/b.csv", "n\n2\n")
    project.run(*DAY)
    first, second = project.cli("versions", "p", *DAY, "--json").json
    assert first["commit"] == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert "2024-03-02" in first["queries"][""]
    assert (first["version"], first["deliveries"][0]["address"], second["deliveries"]) == (1, A, [])
    load, model, verify = first["upstream"]
    assert (load["files"], second["upstream"][0]["files"]) == (["a.csv"], ["b.csv"])
    assert "2024-03-02" in model["sql"] and verify["rules"][0]["status"] == "passed"
    assert "r_v2.csv" in project.cli("versions", "p").out


def test_a_report_that_nobody_is_sent_is_replaced_in_place(p):
    p.pipeline("schedule: daily\ntasks: {r: {report: {query: from t}}}")
    p.run(*DAY)
    p.sql("update t set n = 2")
    assert p.run(*DAY).json["tasks"]["r"]["warnings"] == []
    shutil.rmtree(p.root / ".milkrun")
    p.run(*DAY)
    assert len(p.files()) == 1 and (p.root / FOLDER / "r.csv").read_text().split() == ["n", "2"]


def test_another_try_of_the_task_sends_what_the_first_built(p, smtp):
    p.pipeline(
        PIPELINE.replace("r: {", "r: {retries: 1, retry_delay: 0s, ").replace("from t,", "select random() as n,")
    )
    smtp.refusals = {A: ["451 later"], B: ["451 later"]}
    assert p.run(*DAY).json["tasks"]["r"]["attempts"] == 2
    assert len(p.files()) == 1 and smtp.counts() == {A: 1, B: 1}


@pytest.mark.parametrize("options", [["--to", A], ["--all", "--to", A]], ids=" ".join)
def test_what_only_the_outbox_got_is_not_the_version_that_an_address_was_given(p, smtp, options):
    p.settings("")
    p.run(*DAY)
    p.sql("update t set n = 2")
    p.run(*DAY)
    p.settings(smtp.settings())
    send(p, *options)
    assert seen(smtp, A) == [(False, "r_v2.csv", "2")] and statuses(p) == {A: "sent", B: "withheld"}


@pytest.mark.parametrize("command", ["run", "retry"])
def test_a_resend_to_all_does_not_repeat_the_old_figures_when_the_new_ones_could_not_be_built(p, smtp, command):
    p.run(*DAY)
    p.sql("update t set n = null")
    p.run(*DAY, code=1)
    said = p.cli(command, "p", *DAY, "--resend", "all", code=1).text
    assert smtp.counts() == {A: 1, B: 1} and "Not resent" in said


def test_an_address_that_was_taken_out_after_the_review_is_not_mailed(p, smtp):
    p.run(*DAY, "--no-send")
    p.pipeline(PIPELINE.replace(B, "c@example.com"))
    assert f"no longer names {B}" in send(p, code=1)["error"]
    assert smtp.counts() == {A: 1} and statuses(p) == {A: "sent", B: "withheld"}
    send(p, "--to", B)
    assert smtp.counts() == {A: 1, B: 1}


def test_a_message_is_not_left_in_the_default_outbox_because_its_channel_was_renamed(burst, smtp):
    burst.run(*DAY, "--no-send")
    burst.settings(smtp.settings().replace("email:", "post:"))
    burst.pipeline(BURST.replace("send: {", "send: {channel: post, "))
    assert "--no-send" in send(burst, code=1)["error"] and not burst.outbox()
    burst.run(*DAY, "--no-send")
    send(burst)
    assert smtp.counts() == {A: 1, B: 1}


def test_each_row_of_a_for_each_reads_and_stores_no_more_than_its_share(p, smtp, monkeypatch):
    rows, decoded, read = 40, [], Runs._tasks
    each = f"for_each: select range as n from range({rows})"
    p.pipeline(f"""
        schedule: daily
        tasks:
          model: {{sql: "select '{"x" * 10_000}'"}}
          fill: {{after: model, {each}, sql: select 1}}
          r: {{after: fill, {each}, report: {{name: "r{{{{ row.n }}}}", query: from t, send: {{to: {A}}}}}}}
    """)
    monkeypatch.setattr(Runs, "_tasks", lambda *given: decoded.extend(found := read(*given)) or found)
    p.run(*DAY, "--no-send")
    assert send(p)["sent"] == rows
    assert len(decoded) < rows * 20
    with closing(sqlite3.connect(next(p.root.rglob("state.sqlite")))) as state:
        assert sum("x" * 10_000 in line for line in state.iterdump()) == 2  # The task's record, and the builds'.
    assert all("x" * 10_000 in each["upstream"][0]["sql"] for each in p.cli("versions", "p", "--json").json)


def test_another_try_of_an_export_removes_the_parts_that_the_first_could_not(p, monkeypatch):
    p.pipeline("{schedule: daily, tasks: {r: {retries: 1, retry_delay: 0s, report: {query: from t, split_rows: 1}}}}")
    p.sql("insert into t values (2)")
    p.run(*DAY)
    p.sql("delete from t where n = 1")
    delete = FolderStage.delete

    def fail_once(*_):
        monkeypatch.setattr(FolderStage, "delete", delete)
        raise MilkrunError("the stage is busy", retryable=True)

    monkeypatch.setattr(FolderStage, "delete", fail_once)
    p.run(*DAY)
    assert len(p.files()) == 1
