"""Nobody is mailed twice after a rename, a moved schedule or a lost state; and a new report is still mailed."""

import shutil

import pytest
from support.mail import attached_rows, attachments
from support.project import eventually

from milkrun import Project
from milkrun.delivery import dispatch
from milkrun.resources import Resources
from milkrun.stages.folder import FolderStage

A, B = "a@example.com", "b@example.com"
DAY = ("--date", "2024-03-02")
PIPELINE = """
    schedule: daily
    tasks:
      r: {report: {query: from t, send: {to: [a@example.com, b@example.com]}}}
"""
EDITED = PIPELINE + "    # a note\n"
WEEKLY = PIPELINE.replace("daily", '"0 6 * * MON"\n    period: week')


@pytest.fixture
def p(project, smtp, monkeypatch):
    monkeypatch.setattr(dispatch, "PAUSES_BEFORE_ANOTHER_TRY", ())
    project.settings(smtp.settings())
    project.sql("create table t as select 1 as n")
    project.pipeline(PIPELINE)
    return project


def replace_by_q(project, text):
    (project.root / "pipelines/p.yml").unlink()
    project.pipeline(text, "q")


def runs(project):
    return sorted((each["pipeline"], each["run_id"]) for each in project.cli("history", "--json").json)


@pytest.mark.parametrize("state", ["sqlite", "postgres"])
def test_a_renamed_pipeline_keeps_its_runs_deliveries_and_suspensions(p, smtp, request, state):
    if state == "postgres":
        p.settings(smtp.settings(), f"state: {request.getfixturevalue('postgres_url')}")
    p.run("--date", "2024-03-01")
    smtp.refusals[B] = ["550 no"]
    p.run(*DAY, code=1)
    p.cli("suspend", "p")
    replace_by_q(p, PIPELINE)
    p.sql("update t set n = 2")
    p.cli("retry", "q")
    assert runs(p) == [("q", "2024-03-01"), ("q", "2024-03-02")]
    assert "has changed" in p.cli("run", "q", "--date", "2024-03-01").out
    assert smtp.counts() == {A: 2, B: 2} and attached_rows(smtp.mail_to(B)[1]) == [{"n": "1"}]
    assert p.cli("list", "--json").json[0]["suspended"] == [""]


def test_a_copy_is_its_own_pipeline_and_gets_the_earlier_reports_once_the_original_has_gone(p, smtp):
    p.run(*DAY)
    p.pipeline(PIPELINE, "q")
    p.cli("run", "q", "--date", "2024-03-03")
    assert runs(p) == [("p", "2024-03-02"), ("q", "2024-03-03")]
    (p.root / "pipelines/p.yml").unlink()
    p.cli("run", "q", *DAY)
    assert smtp.counts() == {A: 2, B: 2}


def test_a_rename_with_an_edit_is_recognised_by_the_contents_or_else_stops(p, smtp):
    for day in ("2024-03-01", "2024-03-02"):
        p.run("--date", day)
    replace_by_q(p, EDITED)
    p.cli("run", "q", "--date", "2024-03-01")
    p.sql("update t set n = 2")
    assert '"r" of the run p/2024-03-02' in p.cli("run", "q", *DAY, code=1).err
    p.cli("run", "q", *DAY, "--no-send")
    p.cli("run", "q", *DAY)
    assert smtp.counts() == {A: 2, B: 2}
    p.cli("send", "q", *DAY, "--all")
    assert smtp.counts() == {A: 3, B: 3}


@pytest.mark.parametrize(
    "text", [PIPELINE.replace("from t", "select 2 as other"), PIPELINE.replace("a@", "c@").replace("b@", "d@")]
)
def test_a_new_pipeline_on_the_schedule_of_a_deleted_one_is_mailed(p, smtp, text):
    p.run(*DAY)
    replace_by_q(p, text)
    p.cli("run", "q", *DAY)
    assert sum(smtp.counts().values()) == 4 and len(runs(p)) == 2


def test_files_that_differ_only_in_the_name_that_they_use_are_two_pipelines(p, smtp):
    text = PIPELINE.replace("[a@example.com, b@example.com]", '"{{ run.pipeline }}@example.com"')
    p.pipeline(text)
    p.run(*DAY)
    replace_by_q(p, text)
    p.cli("run", "q", *DAY)
    assert smtp.counts() == {"p@example.com": 1, "q@example.com": 1} and len(runs(p)) == 2


def test_a_week_that_was_withheld_is_the_same_run_on_its_new_day(p, smtp):
    p.pipeline(WEEKLY)
    p.run("--date", "2024-03-04", "--no-send")
    p.pipeline(WEEKLY.replace("MON", "TUE"))
    assert p.cli("send", "p", "--date", "2024-03-05", "--json").json["run_id"] == "2024-03-04"
    p.run("--date", "2024-03-05")
    assert smtp.counts() == {A: 1, B: 1} and len(runs(p)) == 1


def test_a_week_that_failed_on_its_old_day_runs_on_the_new_one_and_is_mailed_once(p, smtp):
    p.pipeline(WEEKLY.replace("from t", "from late"))
    p.run("--date", "2024-03-04", code=1)
    p.pipeline(WEEKLY.replace("MON", "TUE"))
    assert p.run("--date", "2024-03-05").json["run_id"] == "2024-03-05"
    p.sql("update t set n = 2")
    assert p.cli("retry", "p", "--json").json["run_id"] == "2024-03-04"
    assert smtp.counts() == {A: 1, B: 1}


def test_a_daily_schedule_with_a_monthly_period_mails_every_day_also_when_it_moves(p, smtp):
    for day, hour in ((2, 6), (3, 6), (4, 7)):
        p.pipeline(PIPELINE.replace("daily", f'"0 {hour} * * *"\n    period: month'))
        p.run("--date", f"2024-03-0{day}")
    assert smtp.counts() == {A: 3, B: 3}


@pytest.mark.parametrize(
    ("query", "code", "mails"), [("from t", 0, 1), ("select n + 1 as n from t", 1, 1), ("select 1 as other", 0, 2)]
)
def test_a_task_under_a_new_name_is_the_same_report_may_be_or_is_another(p, smtp, query, code, mails):
    p.run(*DAY)
    p.sql("update t set n = 2")
    p.pipeline(PIPELINE.replace("r: ", "sales: ").replace("from t", query))
    p.run(*DAY, code=code)
    assert smtp.counts() == {A: mails, B: mails}


def test_an_address_has_had_its_report_whichever_mail_channel_brought_it(p, smtp):
    p.run(*DAY)
    p.settings(smtp.settings().replace("email", "post"))
    p.pipeline(PIPELINE.replace("send: {", "send: {channel: post, "))
    p.sql("update t set n = 2")
    p.run(*DAY)
    p.cli("send", "p", *DAY, "--to", A)
    assert smtp.counts() == {A: 2, B: 1} and attached_rows(smtp.mail_to(A)[1]) == [{"n": "1"}]


def test_what_the_outbox_got_is_sent_by_a_real_channel_of_another_name(p, smtp):
    p.settings("")
    p.run(*DAY)
    p.settings(smtp.settings().replace("email", "post"))
    p.pipeline(PIPELINE.replace("send: {", "send: {channel: post, "))
    p.run(*DAY)
    assert smtp.counts() == {A: 1, B: 1}


ROWS = """
    schedule: daily
    tasks:
      r:
        for_each: from shops order by name
        report: {query: "select n, {{ row.id }} as id from t", name: "{{ row.name }}", send: {to: a@example.com}}
"""


def test_a_renamed_row_is_not_mailed_again_and_a_new_one_is(p, smtp):
    p.sql("create table shops as from (values ('north', 1), ('south', 2)) v(name, id)")
    p.pipeline(ROWS)
    p.run(*DAY)
    p.sql("update shops set name = 'nord' where id = 1; update t set n = 2")
    p.run(*DAY)
    assert smtp.counts() == {A: 2}
    p.sql("insert into shops values ('east', 3)")
    p.run(*DAY)
    assert list(attachments(smtp.mail_to(A)[2])) == ["east.csv"]
    p.sql("update shops set name = 'west', id = 4 where id = 2")
    assert "may have been sent before" in p.run(*DAY, code=1).out
    assert smtp.counts() == {A: 3}


def test_after_a_lost_state_the_way_on_keeps_the_files_and_mails_only_on_request(p, smtp):
    p.run(*DAY)
    (file,) = (p.root / "reports").rglob("*.csv")
    delivered = file.read_bytes()
    shutil.rmtree(p.root / ".milkrun")
    p.sql("update t set n = 2")
    assert "--no-send" in p.run(*DAY, code=1).json["tasks"]["r"]["error"]
    p.cli("preview", "p", *DAY)
    p.run(*DAY, "--no-send")
    p.sql("update t set n = 3")
    assert "may have it already" in p.run(*DAY).out
    p.cli("send", "p", *DAY)
    assert smtp.counts() == {A: 1, B: 1} and file.read_bytes() == delivered
    p.cli("send", "p", *DAY, "--to", B)
    assert smtp.counts() == {A: 1, B: 2} and list(attachments(smtp.mail_to(B)[1])) == ["r.csv"]


def test_an_older_state_does_not_overwrite_the_correction_that_it_never_saw(p, smtp, tmp_path_factory):
    p.run(*DAY)
    backup = shutil.copytree(p.root / ".milkrun", tmp_path_factory.mktemp("backup") / "state")
    p.sql("update t set n = 2")
    p.run(*DAY, "--resend", "changed")
    shutil.rmtree(p.root / ".milkrun")
    shutil.copytree(backup, p.root / ".milkrun")
    assert "r_v2.csv is there already" in p.run(*DAY, "--resend", "changed", code=1).out
    assert smtp.counts() == {A: 2, B: 2}


def test_a_file_that_was_written_but_never_recorded_is_this_reports_own(p, smtp, monkeypatch):
    put = FolderStage.put

    def put_and_fail(stage, source, path):
        put(stage, source, path)
        raise OSError("gone")

    with monkeypatch.context() as patch:
        patch.setattr(FolderStage, "put", put_and_fail)
        p.run(*DAY, code=1)
    assert len(p.files()) == 1
    p.run(*DAY)
    assert len(p.files()) == 1 and smtp.counts() == {A: 1, B: 1}


def test_serve_follows_a_rename_during_which_both_files_were_there(p, smtp):
    p.run(*DAY)
    p.pipeline(PIPELINE, "q")
    process = p.start("serve", "--port", 0)
    eventually(lambda: followed(p) == {"p", "q"})
    (p.root / "pipelines/p.yml").unlink()
    with Project(p.root).controls() as controls:
        controls.ask_to_run("q", date=DAY[1], send=True, confirmed=2)
    eventually(lambda: [each["attempts"] for each in p.cli("history", "q", "--json").json if each["ended_at"]] == [2])
    process.terminate()
    assert runs(p) == [("q", "2024-03-02")] and smtp.counts() == {A: 1, B: 1}


def followed(project):
    with Resources(Project(project.root).environment()) as resources:
        return resources.state.schedules.followed()


def test_rows_with_equal_contents_each_keep_their_own_deliveries_through_a_rename(p, smtp):
    text = """
        schedule: daily
        tasks:
          r:
            for_each: [{who: b}, {who: a}]
            report:
              name: "{{ row.who }}"
              query: select 1 as n
              send: {to: "{{ row.who }}@example.com", cc: boss@example.com}
    """
    p.pipeline(text)
    p.run("--date", "2024-03-02")
    before = smtp.counts()
    (p.root / "pipelines/p.yml").unlink()
    p.pipeline(text.replace("daily", "daily  # edited"), "q")
    p.cli("run", "q", "--date", "2024-03-02")
    assert smtp.counts() == before


def test_a_report_with_equal_rows_for_others_does_not_take_over_a_renamed_pipelines_unsent_one(project):
    for name in ("north", "south"):
        report = f"{{query: select 1 as n, send: {{to: {name}@example.com}}}}"
        project.pipeline(f"schedule: daily\ntasks: {{out: {{report: {report}}}}}", name)
    project.cli("run", "north", *DAY, "--no-send")
    (project.root / "pipelines/north.yml").rename(project.root / "pipelines/north2.yml")
    project.cli("run", "south", *DAY)
    project.cli("send", "north2", *DAY)
    assert [mail["To"] for mail in project.outbox()] == ["south@example.com", "north@example.com"]
