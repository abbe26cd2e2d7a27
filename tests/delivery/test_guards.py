import json
import threading

import pytest
from support.channels import configure, deliver
from support.http import HttpServer
from support.mail import MailServer, attachments

from milkrun.core.errors import Stopped
from milkrun.core.stop import Stop
from milkrun.core.units import Rate
from milkrun.delivery import rate_limit

A, B, QA = "a@example.com", "b@partner.test", "qa@example.com"


def send_to(project, keys, tasks=("r",), more=""):
    lines = "".join(f"  {name}: {{{more}report: {{query: select 1 as n, send: {{{keys}}}}}}}\n" for name in tasks)
    project.pipeline(f'schedule: "0 6 * * *"\ntasks:\n{lines}')


def deliveries(project):
    return {each["address"]: each for each in project.cli("deliveries", "--json").json}


def test_an_address_outside_the_allowed_domains_fails_alone_and_is_in_no_header(project, smtp):
    project.settings(smtp.settings() + '    allowed_domains: [Example.com, "*.corp.test"]')
    allowed = ["a@EXAMPLE.com", "b@eu.corp.test"]
    refused = ["c@corp.test", "d@sub.example.com", "e@notexample.com", "f@example.com.other.test", "g@xcorp.test"]
    send_to(project, f"to: {allowed + refused[:2]}, cc: {refused[2:4]}, bcc: {refused[4]}")
    assert "allowed_domains" in project.run(code=1).text
    assert [address for address, each in deliveries(project).items() if each["status"] == "failed"] == refused
    assert set(smtp.counts()) == set(allowed)
    assert not any(address in smtp.received[0][1].as_string() for address in refused)


@pytest.mark.parametrize(("keys", "reached"), [({"allowed_domains": "example.com"}, A), ({"redirect_to": QA}, QA)])
def test_alerts_are_guarded_too(project, smtp, keys, reached):
    project.settings(smtp.settings(**keys), f"on_failure: {{to: [{A}, {B}]}}")
    project.pipeline("tasks: {t: {sql: select * from missing}}")
    project.run(code=1)
    assert smtp.counts() == {reached: 1} and smtp.received[0][1]["To"] == reached


def test_a_redirected_mail_reaches_only_the_tester_and_is_not_said_to_be_sent(project, smtp):
    project.settings(smtp.settings(redirect_to=QA, allowed_domains="example.com"))
    send_to(project, f"to: {A}, cc: {B}, bcc: c@partner.test")
    shown = project.cli("run", "p").text + project.cli("run", "p").text + project.cli("deliveries").text
    assert f"redirected to {QA}" in shown and "sent" not in shown and "delivered" not in shown
    assert {each["diversion"] for each in deliveries(project).values()} == {"redirected"}
    ((envelope, mail),) = smtp.received
    assert (envelope, mail["To"], mail["Cc"]) == ([QA], QA, None) and A in mail["Subject"]
    for form in ("plain", "html"):
        assert f"meant for {A}, {B}, c@partner.test" in mail.get_body((form, "plain")).get_content()


def test_once_the_redirect_is_removed_the_recipient_gets_the_current_rows_as_a_first_mail(project, smtp):
    project.settings(smtp.settings(redirect_to=QA))
    project.sql("create table t as select 1 as n")
    project.pipeline(f'schedule: "0 6 * * *"\ntasks: {{r: {{report: {{query: from t, send: {{to: {A}}}}}}}}}')
    project.run()
    project.settings(smtp.settings())
    project.sql("update t set n = 2")
    for flags in (["--no-send"], [], []):
        project.run(*flags)
    (mail,) = smtp.mail_to(A)
    assert "Correction" not in mail["Subject"] and attachments(mail)["r.csv"].split()[-1] == b"2"


@pytest.mark.parametrize(("answer", "status"), [("250 OK", "sent"), (MailServer.DROP, "unknown")])
def test_a_redirected_resend_does_not_wipe_out_the_real_delivery(project, smtp, answer, status):
    project.settings(smtp.settings())
    send_to(project, f"to: {A}")
    smtp.after_data[A] = [answer]
    project.run(code=None)
    project.settings(smtp.settings(redirect_to=QA))
    project.run("--resend", "all")
    project.settings(smtp.settings())
    project.run(code=None)
    assert smtp.counts() == {A: 1, QA: 1} and deliveries(project)[A]["status"] == status


@pytest.mark.parametrize("value", ["", "nobody", B])
def test_a_redirect_that_cannot_be_followed_sends_nothing(project, smtp, monkeypatch, value):
    monkeypatch.setenv("TESTER", value)
    project.settings(smtp.settings(redirect_to="${TESTER}", allowed_domains="example.com"))
    send_to(project, f"to: {A}")
    assert "redirect_to" in project.run(code=1).text and not smtp.received


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("allowed_domains: '@example.com'", "not a domain"),
        ("redirect_to: []", "names no address"),
        ("redirect_to: qa", "names no mail address"),
        ("redirect_to: qa@example.com\n    live: true", "cannot stand together"),
        ("rate_limit: 30", "not a rate"),
        ("rate_limit: 0/s", "not a rate"),
    ],
)
def test_validate_refuses_a_faulty_safeguard(project, smtp, keys, words):
    project.settings(smtp.settings() + f"    {keys}")
    assert words in project.cli("validate", code=2).text


@pytest.mark.parametrize("keys", [{"type": "webhook", "url": "http://{}/"}, {"type": "apprise", "url": "json://{}/"}])
@pytest.mark.parametrize("from_variable", [False, True])
def test_a_channel_whose_url_is_its_destination_refuses_a_redirect(project, monkeypatch, keys, from_variable):
    with HttpServer() as server:
        monkeypatch.setenv("URL", url := keys["url"].format(server.host))
        configure(project, keys | {"url": "${URL}" if from_variable else url, "redirect_to": keys["type"]})
        send_to(project, "channel: c")
        result = project.run(code=None)
    assert result.code and "redirect_to" in result.text and not server.requests


def test_where_one_channel_is_redirected_no_report_leaves_by_another_unless_that_is_marked_live(project):
    with HttpServer() as hook:
        channels = {"email": {"type": "outbox", "redirect_to": QA}, "c": {"type": "webhook", "url": hook.url}}
        project.settings(json.dumps({"channels": channels}))
        send = f"[{{to: {A}}}, {{channel: c, to: customer}}]"
        project.pipeline(f"tasks: {{r: {{report: {{query: select 1, send: {send}}}}}}}")
        result = project.run(code=None)
        assert result.code and "real recipients" in result.text and not hook.requests and not project.outbox()
        channels["c"]["live"] = True
        project.settings(json.dumps({"channels": channels}))
        project.run()
    assert len(hook.requests) == len(project.outbox()) == 1


def test_tasks_share_a_rate_limit_and_a_timeout_ends_the_wait_with_the_mail_still_unsent(project, smtp):
    project.settings(smtp.settings(rate_limit="2/h"))
    send_to(project, f"to: {A}", tasks="xy")
    project.run()
    send_to(project, f"to: {A}", tasks="xyz", more="timeout: 3s, ")
    assert "timed out" in project.run(code=1).json["tasks"]["z"]["error"]
    assert [each["status"] for each in project.cli("deliveries", "--json").json] == ["sent", "sent", "pending"]
    assert smtp.counts() == {A: 2}


def test_ses_counts_recipients_and_no_message_holds_more_than_the_rate(project, monkeypatch):
    monkeypatch.setattr(rate_limit, "time", clock := FakeTime())
    monkeypatch.setattr(Stop, "sleep", lambda _, seconds: clock.sleep(seconds))
    with HttpServer(lambda request: (200, {"MessageId": "m"})) as ses:
        configure(project, {"type": "ses", "from": A, "endpoint": ses.url, "rate_limit": "2/m"})
        deliver(project, to=[f"p{number}@example.com" for number in range(5)])
    assert [len(request.fields["Destination"]["ToAddresses"]) for request in ses.requests] == [2, 2, 1]
    assert clock.now == 120


class FakeTime:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


def test_no_minute_holds_more_than_the_rate_and_none_is_wasted(monkeypatch):
    monkeypatch.setattr(rate_limit, "time", clock := FakeTime())
    limiter, starts = rate_limit.RateLimiter(Rate.read("5/m")), []
    for units in (2, 3, 1, 4, 1, 5):
        with limiter.turn(units, clock):
            starts.append(clock.now)
    assert starts == [0, 0, 60, 60, 120, 180]


def test_a_message_that_is_under_way_counts():
    limiter, stop = rate_limit.RateLimiter(Rate.read("1/h")), Stop()
    threading.Timer(0.01, stop.request, ["cancelled"]).start()
    with limiter.turn(1, stop), pytest.raises(Stopped), limiter.turn(1, stop):
        pass
