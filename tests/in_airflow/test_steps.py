"""What each Airflow task does, in the orders that clearing tasks and overlapping runs can bring about."""

from datetime import UTC, datetime, timedelta

import pytest

from milkrun import MilkrunError, Project, UsageError
from milkrun.core import clock
from milkrun.core.observer import Observer
from milkrun.integrations.airflow import protocol
from milkrun.integrations.airflow.execute import Skipped, execute
from milkrun.integrations.airflow.placement import refuse_local_storage
from milkrun.integrations.airflow.steps import Steps
from milkrun.integrations.airflow.trigger import trigger_of
from milkrun.resources import Resources

ROUND = """
    schedule: 0 6 * * *
    tasks:
      build: {sql: "create or replace table t as select {{ period.start }} as day, 1 as id"}
      verify: {after: build, check: {table: t, rules: [{not_null: id}]}}
      mail: {after: verify, report: {query: select * from t, send: {to: reader@example.com}}}
"""


class DagRun:
    def __init__(self, project, day=7, run_type="scheduled", **conf):
        self._project = Project(project.root)
        moment = datetime(2025, 1, day, 6, tzinfo=UTC)
        self._facts = protocol.DagRun(
            run_id=f"{run_type} {day}",
            run_type=run_type,
            logical_date=None if run_type == "manual" else moment,
            run_after=moment.replace(hour=15),
            data_interval_end=moment,
            conf=conf,
        )

    def step(self, method, *args):
        pipeline = self._project.pipeline("p")
        with Resources(self._project.environment()) as resources:
            steps = Steps(resources, pipeline, trigger_of(self._facts, pipeline), Observer(), self._project.stop)
            return getattr(steps, method)(*args)

    def as_airflow_does(self, task_id):
        execute(self._project, protocol.Step("p", task_id, "", self._facts, False, {}), print)

    def tasks(self, *names):
        self.step("start")
        return [self.step("carry_out", name).status for name in names]

    def whole(self):
        self.tasks("build", "verify", "mail")
        return self.step("finish")


@pytest.fixture(autouse=True)
def daily_round(project):
    project.pipeline(ROUND)


def test_a_backfill_sends_only_when_asked_and_every_kind_of_run_shares_one_record(project):
    assert DagRun(project, run_type="backfill").whole().succeeded
    assert project.outbox() == []
    assert DagRun(project, run_type="backfill", send=True).whole().succeeded
    assert len(project.outbox()) == 1
    assert DagRun(project, run_type="manual").whole().run_id == "2025-01-07"
    assert len(project.outbox()) == 1


def test_a_report_that_is_cleared_alone_stays_held_by_its_failed_check(project):
    project.pipeline(ROUND.replace("1 as id", "null::int as id"))
    run = DagRun(project)
    assert run.tasks("build", "verify") == ["succeeded", "failed"]
    assert run.tasks("mail") == ["held"]
    assert run.step("finish").status == "failed"
    assert project.files() == project.outbox() == []


@pytest.mark.parametrize(("command", "status"), [("cancel", "cancelled"), ("suspend", "held")])
def test_a_stop_between_two_steps_reaches_the_next_one_and_the_run_can_be_cleared_afterwards(project, command, status):
    run = DagRun(project)
    run.tasks("build", "verify")
    project.cli(command, "p")
    assert run.step("carry_out", "mail").status == status
    assert not run.step("finish").succeeded and project.outbox() == []
    project.cli("resume", "p")
    cleared = DagRun(project)
    assert cleared.step("carry_out", "mail").status == "succeeded" and cleared.step("finish").succeeded
    assert len(project.outbox()) == 1


def test_a_report_that_is_tried_again_repeats_its_checks(project):
    run = DagRun(project, send=False)
    assert run.whole().succeeded
    project.sql("update t set id = null")
    assert run.tasks("mail") == ["held"]
    assert run.step("finish").error == "verify failed"


@pytest.mark.parametrize("start_is_cleared_too", [True, False])
def test_clearing_a_task_between_a_check_and_a_report_repeats_the_check(project, start_is_cleared_too):
    project.pipeline(
        ROUND.replace("mail: {after: verify", "shape: {after: verify, sql: from u}\n      mail: {after: shape")
    )
    run = DagRun(project)
    assert run.tasks("build", "verify", "shape") == ["succeeded", "succeeded", "failed"]
    project.sql("update t set id = null; create table u (n int)")
    if start_is_cleared_too:
        run.step("start")
    assert [run.step("carry_out", name).status for name in ("shape", "mail")] == ["succeeded", "failed"]
    assert project.files() == project.outbox() == []


def test_a_check_made_on_the_way_to_a_report_is_not_repeated(project):
    project.pipeline("""
        schedule: 0 6 * * *
        tasks:
          fill: {sql: create or replace table staging as select 1}
          verify: {after: fill, check: {table: staging, rules: [row_count: {min: 1}]}}
          tidy: {after: verify, sql: truncate staging}
          mail: {after: tidy, report: {query: select 1}}
    """)
    run = DagRun(project)
    for _ in range(2):
        assert set(run.tasks("fill", "verify", "tidy", "mail")) == {"succeeded"}


def test_messages_speak_of_airflow_and_name_no_flag(project):
    project.pipeline(ROUND.replace("1 as id", "null::int as id") + "    on_failure: {to: owner@example.com}")
    DagRun(project).whole()
    assert "clear the failed tasks of the DAG run scheduled 7" in project.outbox()[0].get_body().get_content()
    with pytest.raises(UsageError, match=r"^a period needs both a start and an end"):
        DagRun(project, start="2025-01-01").step("start")
    early = DagRun(project)
    early._facts.data_interval_end = datetime(2999, 1, 1, tzinfo=UTC)
    with pytest.raises(UsageError, match=r'trigger it with {"send": false}$'):
        early.step("start")


def test_the_owner_hears_of_a_deadline_while_the_task_still_works(project, monkeypatch):
    project.pipeline("""
        schedule: 0 6 * * *
        deadline: 1h
        on_failure: {to: owner@example.com}
        tasks:
          slow: {command: [sh, -c, "touch began; until ls outbox/*.eml; do sleep 0.02; done"], timeout: 60s}
    """)
    almost = datetime(2025, 1, 7, 6, 59, 59, 900_000, tzinfo=UTC)
    monkeypatch.setattr(clock, "now", lambda: almost + timedelta(seconds=(project.root / "began").exists()))
    assert DagRun(project, 6, "backfill").step("start") and project.outbox() == []
    run = DagRun(project)
    assert run.tasks("slow") == ["succeeded"] and run.step("finish").succeeded
    assert [mail["Subject"] for mail in project.outbox()] == ["[milkrun] p is late"]


def test_old_dag_runs_are_forgotten_but_not_what_they_sent(project, monkeypatch):
    old = DagRun(project, 6)
    old.whole()
    later = clock.now() + timedelta(days=91)
    monkeypatch.setattr(clock, "now", lambda: later)
    DagRun(project, 7).whole()
    with pytest.raises(MilkrunError, match="repeat all its tasks"):
        old.step("carry_out", "mail")
    assert old.whole().succeeded and len(project.outbox()) == 2


def test_a_task_that_never_ran_fails_the_run_even_after_an_earlier_success(project):
    assert DagRun(project).whole().succeeded
    again = DagRun(project, run_type="manual")
    again.tasks("build")
    assert again.step("finish").status == "failed"


def test_a_run_is_not_carried_on_with_the_tables_of_one_that_came_between(project):
    monday, tuesday = DagRun(project, 6), DagRun(project, 7)
    monday.tasks("build", "verify")
    tuesday.tasks("build")
    assert "has since overwritten t" in monday.step("carry_out", "mail").error
    assert project.outbox() == []


def test_a_check_that_fails_when_a_report_repeats_it_holds_all_that_follows_it(project):
    project.pipeline(f"""{ROUND}
      shape: {{after: verify, sql: select 1}}
      other: {{after: shape, report: {{query: select * from t, send: {{to: other@example.com}}}}}}
    """)
    run = DagRun(project)
    assert set(run.tasks("build", "verify", "shape", "mail")) == {"succeeded"}
    project.sql("update t set id = null")
    assert run.tasks("mail", "other") == ["held", "held"]
    assert [mail["To"] for mail in project.outbox()] == ["reader@example.com"]


def test_a_run_that_came_between_still_counts_once_it_is_started_afresh(project):
    monday = DagRun(project, 6)
    monday.tasks("build", "verify")
    DagRun(project, 7).tasks("build")
    DagRun(project, 7, "manual").step("start")
    assert monday.tasks("mail") == ["failed"]
    assert project.outbox() == []


def test_steps_keep_their_record_in_postgres(project, postgres_url):
    project.settings(f"state: {postgres_url}")
    monday, tuesday = DagRun(project, 6), DagRun(project, 7)
    monday.tasks("build", "verify")
    assert tuesday.whole().succeeded
    assert "has since overwritten t" in monday.step("carry_out", "mail").error
    assert monday.step("finish").status == "failed"
    assert tuesday.tasks("mail") == ["succeeded"]
    assert DagRun(project, run_type="manual").whole().succeeded
    assert len(project.outbox()) == 1
    assert monday.whole().succeeded
    assert len(project.outbox()) == 2
    assert not list(project.root.rglob("*.sqlite"))


def test_a_worker_with_a_state_of_its_own_does_nothing(project):
    with pytest.raises(MilkrunError, match="Postgres URL"):
        DagRun(project).step("carry_out", "build")


def test_a_misspelt_trigger_parameter_is_refused(project):
    with pytest.raises(UsageError, match="sned"):
        DagRun(project, sned=False).step("start")


def test_files_of_one_machine_are_refused_when_workers_are_on_several(project):
    def place(executors):
        refuse_local_storage(Project(project.root).environment(), Project(project.root).pipeline("p"), executors)

    for local in ("LocalExecutor", "SequentialExecutor", "here:a.b.LocalExecutor;team=CeleryExecutor"):
        place(local)
    with pytest.raises(UsageError, match=r"(?s)CeleryExecutor.*SQLite.*DuckDB.*folder"):
        place("CeleryExecutor,LocalExecutor")
    project.settings("""
        state: postgresql://127.0.0.1/state
        warehouses: {default: {type: postgres, url: "postgresql://127.0.0.1/data"}}
        stages: {reports: {url: "s3://bucket/reports"}}
    """)
    place("CeleryExecutor")


def test_a_report_that_awaits_approval_holds_no_worker_and_clearing_it_asks_nobody_twice(project):
    gated = ROUND.replace("send:", "approve: {by: cfo@example.com}, send:")
    project.pipeline(gated + "      tidy: {after: mail, sql: drop table t}\n")
    run = DagRun(project)
    for _ in range(2):
        assert run.tasks("build", "verify", "mail") == ["succeeded", "succeeded", "held"]
        assert run.step("finish").only_awaits_approval
    for name in ("mail", "tidy"):
        with pytest.raises(Skipped, match="waiting for approval"):
            run.as_airflow_does(name)
    run.as_airflow_does(protocol.FINISH)
    assert [mail["To"] for mail in project.outbox()] == ["cfo@example.com"]
    assert Project(project.root).approve("p", date="2025-01-07").run_status == "succeeded"
    assert project.outbox()[1]["To"] == "reader@example.com"
