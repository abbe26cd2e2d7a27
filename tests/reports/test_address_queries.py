"""Recipients from a query."""

import pytest
from support.outbox import mails

A, B, C = "a@example.com", "b@example.com", "c@example.com"
DAY = ("--date", "2024-03-02")


@pytest.fixture
def p(project):
    project.sql("create table t as from (values (1, 10), (2, 20)) as t(id, amount)")
    rows = f"(1, '{A}'), (1, ' {A}'), (2, '{B}'), (2, NULL), (NULL, '{C}')"
    project.sql(f"create table people as from (values {rows}) as t(id, email)")
    return project


def report(project, send, burst=""):
    project.pipeline(f"{{schedule: daily, tasks: {{r: {{report: {{query: from t, send: {send}{burst}}}}}}}}}")


def test_everybody_gets_it_once_and_a_send_needs_no_warehouse(p):
    report(p, "{to: {query: select email from people}, cc: [boss@example.com]}")
    p.run(*DAY, "--no-send")
    p.sql("drop table people")
    p.cli("send", "p", *DAY)
    assert sorted(mail.to for mail in mails(p)) == [A, B, "boss@example.com", C]
    assert len(p.outbox()) == 1


def test_a_rerun_reaches_only_somebody_new(p):
    report(p, "{to: {query: select email from people where id = 1}}")
    p.run(*DAY)
    p.sql("update people set id = 1 where id = 2")
    p.run(*DAY)
    assert [mail.to for mail in mails(p)] == [A, B]


def test_in_a_burst_the_key_says_whose_an_address_is(p):
    send = '{to: {query: "select email, id from people"}, bcc: {query: "select id, \'audit@example.com\' from t"}}'
    report(p, send, ", burst: {by: id, recipients: select id from t}")
    p.run(*DAY)
    assert sorted((mail.to, mail.rows[0][0]) for mail in mails(p)) == [
        (A, "1"), ("audit@example.com", "1"), ("audit@example.com", "2"), (B, "2"),
    ]  # fmt: skip


def test_in_a_burst_a_list_for_everybody_is_refused(p):
    report(p, "{to: {query: select email from people}}", ", burst: {by: id, recipients: select id from t}")
    assert "has no column" in p.run(*DAY, code=1).text
    assert not mails(p)


@pytest.mark.parametrize(
    ("query", "message"), [("select email from people where false", "come out empty"), ("from people", "2 columns")]
)
def test_a_query_that_gives_no_addresses_fails(p, query, message):
    report(p, f"{{to: {{query: {query}}}, cc: boss@example.com}}")
    assert message in p.run(*DAY, code=1).text
    assert not mails(p)


def test_an_address_from_a_row_is_no_template(p, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    p.sql("create table odd as select '$' || '{SECRET}@example.com' as email")
    report(p, "{to: {query: from odd}}")
    p.run(*DAY, code=None)
    assert all("hunter2" not in mail.to for mail in mails(p))
