import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest
import requests
from botocore.exceptions import ClientError
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support.http import DROP
from support.lambda_cloud import PIPELINE
from support.pictures import picture

from milkrun import MilkrunError
from milkrun.aws import handler
from milkrun.core import clock
from milkrun.integrations.aws_lambda import mail as mailing
from milkrun.integrations.aws_lambda.record import DeliveryEntry

DEPLOY = Path(__file__).parents[2] / "deploy" / "aws"
DAY = "yyyy=2025/mm=03/dd=04"
SALES = f"p/{DAY}/sales.csv"
THROTTLED = (429, {"message": "Maximum sending rate exceeded."}, {"x-amzn-ErrorType": "TooManyRequestsException"})


def attached(mail):
    return {part.get_filename(): part.get_payload(decode=True) for part in mail.iter_attachments()}


def test_moto_mails_a_file_once_though_its_event_arrives_twice(cloud):
    cloud.configure(endpoint=cloud.endpoint)
    ses = boto3.client("ses")
    ses.verify_email_identity(EmailAddress="sales@example.com")
    before, event = ses.get_send_quota()["SentLast24Hours"], cloud.put(SALES)
    assert handler(event)[0]["detail"].startswith("SES message")
    after = ses.get_send_quota()["SentLast24Hours"]
    assert handler(event)[0]["detail"] == "earlier"
    assert ses.get_send_quota()["SentLast24Hours"] == after > before


def test_the_same_bytes_go_once_and_other_bytes_go_as_a_correction(cloud):
    for content in (b"1", b"1", b"2", b"1"):
        handler(cloud.put(SALES, content))
    assert [(mail["Subject"], attached(mail)) for mail in cloud.mails] == [
        ("Sales of 2025-03-03", {"sales.csv": b"1"}),
        ("Correction: Sales of 2025-03-03", {"sales.csv": b"2"}),
        ("Correction: Sales of 2025-03-03", {"sales.csv": b"1"}),
    ]
    assert {(mail["From"], mail["To"]) for mail in cloud.mails} == {("sales@example.com", "ana@example.com")}


def test_an_event_that_comes_while_the_mail_is_leaving_sends_nothing(cloud):
    event, meanwhile = cloud.put(SALES), []

    def answer(request):
        cloud.ses.usual = lambda request: (200, {"MessageId": "m2"})
        with ThreadPoolExecutor() as pool:
            meanwhile.append(pool.submit(handler, event).exception())
        return 200, {"MessageId": "m1"}

    cloud.ses.usual = answer
    handler(event)
    assert "may have arrived" in str(meanwhile[0])
    assert handler(event)[0]["detail"] == "earlier" and len(cloud.mails) == 1


def test_of_two_invocations_that_both_found_no_entry_only_one_sends(cloud, monkeypatch):
    event, claim = cloud.put(SALES), DeliveryEntry.claim

    def overtaken(entry):
        monkeypatch.setattr(DeliveryEntry, "claim", claim)
        handler(event)
        claim(entry)

    monkeypatch.setattr(DeliveryEntry, "claim", overtaken)
    with pytest.raises(MilkrunError, match="another invocation"):
        handler(event)
    assert len(cloud.mails) == 1


def test_a_refusal_is_tried_again_and_an_unknown_outcome_only_on_request(cloud):
    event = cloud.put(SALES)
    cloud.ses.planned = [(400, {"message": "not verified"}, {"x-amzn-ErrorType": "MessageRejected"}), DROP]
    for said in ("not verified", "no answer", "may have arrived"):
        with pytest.raises(MilkrunError, match=said) as raised:
            handler(event)
    assert len(cloud.mails) == 2
    cloud.s3.delete_object(Bucket=cloud.bucket, Key=re.search(r"\.milkrun-mailed/\S+", str(raised.value))[0])
    handler(event)
    assert [mail["Subject"] for mail in cloud.mails] == ["Sales of 2025-03-03"] * 3


def test_what_a_run_wrote_is_left_to_the_run_whether_it_sends_or_withholds(cloud):
    cloud.project.run("--date", "2025-03-04", "--no-send")
    assert [result["status"] for result in handler(cloud.event(*cloud.keys()))] == ["ignored"] * 4
    assert not cloud.mails
    cloud.project.run("--date", "2025-03-04")
    handler(cloud.event(*cloud.keys()))
    assert sorted(cloud.recipients) == [f"{name}@example.com" for name in ("ana", "north", "partner", "south")]


def test_every_record_is_handled_whatever_becomes_of_the_others(cloud):
    south = json.dumps(cloud.put(f"p/{DAY}/south.csv"))
    records = [
        *cloud.event("out/gone.csv")["Records"],
        {"body": "not JSON"},
        {"body": json.dumps({"Type": "Notification", "Message": south})},
        {"Sns": {"Message": json.dumps(cloud.put("misc/März a+b 100%.csv"))}},
    ]
    with pytest.raises(MilkrunError, match=r"(?s)gone\.csv.*removed.*not JSON"):
        handler({"Records": records})
    assert cloud.recipients == ["south@example.com", "desk@example.com"]
    assert attached(cloud.mails[1]) == {"März a+b 100%.csv": b"n\n7\n"}


def test_the_test_event_scratch_files_and_the_record_itself_send_nothing(cloud):
    assert handler({"Service": "Amazon S3", "Event": "s3:TestEvent"}) == []
    handler(cloud.put(SALES))
    for path in ("misc/", f"{SALES}.part", "misc/.a.csv", "misc/_temporary/0/a.csv"):
        cloud.put(path)
    assert sorted(result["status"] for result in handler(cloud.event(*cloud.keys()))) == ["ignored"] * 5 + ["sent"]
    assert len(cloud.mails) == 1


def test_a_file_whose_recipients_are_in_doubt_goes_to_nobody(cloud):
    cloud.project.pipeline(
        """
        tasks:
          twin: {report: {query: select 1, path: p, name: "{{ 'north' }}", send: {to: x@example.com}}}
          driven:
            for_each: select 'a' as name, 'a@example.com' as email
            report: {query: select 1, name: "{{ row.name }}", send: {to: "{{ row.email }}"}}
        """,
        name="q",
    )
    for path, said in {
        f"p/{DAY}/id=1/partners.csv": "depends on rows",
        f"q/{DAY}/a.csv": "depends on rows",
        f"p/{DAY}/north.csv": "p.regions and q.twin",
        f"p/{DAY}/sales_2024.csv": "no report writes",
        f"retired/{DAY}/id=1/partners.csv": "part of a burst",
        "p/yyyy=2025/mm=3/dd=4/north.csv": "faulty date",
        f"p/{DAY}/run=20250304T060000Z-0123456789/sales.csv": "which run",
    }.items():
        with pytest.raises(MilkrunError, match=said):
            handler(cloud.put(path))
    cloud.project.pipeline("tasks: [", name="q")
    with pytest.raises(MilkrunError, match=r"q\.yml"):
        handler(cloud.put("misc/a.csv"))
    assert not cloud.mails


def test_a_table_of_queries_is_mailed_where_only_the_name_comes_from_its_rows(cloud):
    cloud.project.pipeline(
        """
        tasks:
          driven:
            for_each: select 'a' as title
            report: {query: select 1, name: "daily_{{ row.title }}", send: {to: team@example.com}}
          unsent: {report: {query: select 1}}
        """
    )
    handler(cloud.put(f"p/{DAY}/run=20250304T101500Z/daily_stock.csv"))
    assert handler(cloud.put(f"p/{DAY}/unsent.csv"))[0]["status"] == "ignored"
    assert [(mail["To"], mail["Subject"]) for mail in cloud.mails] == [("team@example.com", "daily_stock: 2025-03-03")]


def test_allowed_domains_and_a_redirect_hold_here_too(cloud):
    event = cloud.put(SALES)
    cloud.configure(allowed_domains=["example.org"])
    with pytest.raises(MilkrunError, match="allowed_domains"):
        handler(event)
    for keys in ({"redirect_to": "tester@example.org"}, {}):
        cloud.configure(**keys)
        handler(event)
    assert cloud.recipients == ["tester@example.org", "ana@example.com"]


def test_a_large_file_goes_as_a_link_signed_by_lasting_keys_only(cloud, monkeypatch):
    cloud.configure(max_size="20KB")
    event = cloud.put(SALES, content := os.urandom(50_000))
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-the-role")
    monkeypatch.setattr(boto3, "DEFAULT_SESSION", None)
    with pytest.raises(MilkrunError, match="MILKRUN_LINK_SECRET"):
        handler(event)
    secret = json.dumps({"id": "LASTING", "secret": "a-lasting-key"})
    boto3.client("secretsmanager").create_secret(Name=cloud.bucket, SecretString=secret)
    monkeypatch.setenv("MILKRUN_LINK_SECRET", cloud.bucket)
    handler(event)
    (mail,) = cloud.mails
    link = re.search(r"http\S+", mail.get_body(["plain"]).get_content())[0]
    assert "Credential=LASTING" in link and "Expires=604800" in link and "Token" not in link
    assert requests.get(link).content == content and not attached(mail)


def with_dependencies(requirements):
    for each in map(Requirement, requirements):
        if not each.marker or each.marker.evaluate({"extra": ""}):
            yield canonicalize_name(each.name)
            yield from with_dependencies(metadata.requires(each.name) or [])


def test_a_real_handling_needs_only_what_the_package_holds_and_so_neither_duckdb_nor_arrow(cloud):
    cloud.project.pipeline(PIPELINE.replace("subject:", 'body: "**{{ run.date }}**", subject:'))
    listed = re.findall(r"(?m)^\w.*", (DEPLOY / "requirements.txt").read_text())
    packaged = {"milkrun", *with_dependencies(listed)}
    absent = {
        module
        for module, names in metadata.packages_distributions().items()
        if module not in sys.stdlib_module_names and packaged.isdisjoint(map(canonicalize_name, names))
    }
    assert {"duckdb", "pyarrow"} <= absent
    script = f"import json, sys; sys.modules.update(dict.fromkeys({absent})); import milkrun.aws as aws; "
    command = [sys.executable, "-c", script + "aws.handler(json.load(sys.stdin), None)"]
    subprocess.run(command, input=json.dumps(cloud.put(SALES)), text=True, check=True)
    assert len(cloud.mails) == 1


@pytest.mark.slow
def test_the_template_passes_cfn_lint():
    template = DEPLOY / "template.yaml"
    linted = subprocess.run([Path(sys.executable).with_name("cfn-lint"), template], capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")


def test_a_date_at_the_end_of_the_calendar_is_refused_plainly(cloud):
    with pytest.raises(MilkrunError, match="check the date"):
        handler(cloud.put("p/yyyy=9999/mm=12/dd=31/sales.csv"))


@pytest.mark.parametrize(("schedule", "time"), [('schedule: "0 6 * * *"', "060000"), ("", "000000")])
def test_one_file_of_one_run_is_mailed_once_with_or_without_a_run_folder(cloud, schedule, time):
    cloud.project.pipeline(PIPELINE.replace('schedule: "0 6 * * *"', schedule))
    twin = f"p/{DAY}/run=20250304T{time}Z/sales.csv"
    handler(cloud.put(SALES, b"1"))
    stale = cloud.put(twin, b"1")
    assert handler(stale)[0]["detail"] == "earlier"
    handler(cloud.put(SALES, b"2"))
    with pytest.raises(MilkrunError, match=f"was mailed from .*{SALES}"):
        handler(stale)
    assert [attached(mail)["sales.csv"] for mail in cloud.mails] == [b"1", b"2"]


def test_each_run_of_a_day_is_mailed_though_its_bytes_are_the_same(cloud):
    cloud.project.pipeline(PIPELINE.replace("0 6 * * *", "0 * * * *"))
    for hour in ("06", "07"):
        handler(cloud.put(f"p/{DAY}/run=20250304T{hour}0000Z/sales.csv"))
    assert len(cloud.mails) == 2


@pytest.mark.parametrize(
    ("when", "folder"),
    [
        ('schedule: "0 6 * * *"', DAY),
        ('schedule: "0 6 * * *"\nperiod: month', DAY),
        ('schedule: "0 * * * *"', "yyyy=2025/mm=03/dd=03/run=20250303T130000Z"),
    ],
)
def test_a_file_dated_ahead_is_refused_until_its_run_is_due(cloud, monkeypatch, when, folder):
    cloud.project.pipeline(PIPELINE.replace('schedule: "0 6 * * *"', when))
    event = cloud.put(f"p/{folder}/sales.csv")
    monkeypatch.setattr(clock, "now", lambda: datetime(2025, 3, 3, 12, tzinfo=UTC))
    with pytest.raises(MilkrunError, match="dated ahead"):
        handler(event)
    assert not cloud.mails
    monkeypatch.setattr(clock, "now", lambda: datetime(2025, 3, 4, 1, tzinfo=UTC))
    assert handler(event)[0]["status"] == "sent"


def test_the_default_route_does_not_pass_a_redirect_on_another_channel(cloud):
    cloud.project.pipeline("tasks: {t: {sql: select 1}}")
    settings = json.loads((cloud.project.root / "milkrun.yml").read_text())
    settings["channels"]["other"] = {"type": "outbox", "redirect_to": "tester@example.org"}
    cloud.project.settings(json.dumps(settings))
    with pytest.raises(MilkrunError, match="real recipients"):
        handler(cloud.put("misc/a.csv"))
    assert not cloud.mails


def test_a_late_event_for_an_earlier_version_mails_nothing(cloud):
    late = cloud.put(SALES, b"1")
    second = cloud.put(SALES.replace(".csv", "_v2.csv"), b"2")
    handler(second)
    with pytest.raises(MilkrunError, match="a later version was mailed"):
        handler(late)
    handler(cloud.put(SALES.replace(".csv", "_v3.csv"), b"3"))
    handler(second)
    assert [attached(mail) for mail in cloud.mails] == [{"sales_v2.csv": b"2"}, {"sales_v3.csv": b"3"}]


def addressed_to(cloud, number):
    everybody = [f"p{each}@example.com" for each in range(number)]
    cloud.project.pipeline(PIPELINE.replace("to: ana@example.com", f"to: {json.dumps(everybody)}"))
    return everybody


def test_throttling_is_waited_out_and_only_the_mail_that_it_dropped_goes_again(cloud):
    everybody, event = addressed_to(cloud, 51), cloud.put(SALES)
    cloud.ses.planned = [(200, {"MessageId": "m1"}), *[THROTTLED] * 4]
    assert [(each["to"], each["status"]) for each in handler(event)] == [(each, "sent") for each in everybody]
    del cloud.ses.requests[1:5]
    assert {each["detail"] for each in handler(event)} == {"earlier"} and cloud.recipients == everybody


@pytest.mark.parametrize(
    ("refusal", "tries"), [(THROTTLED, 7), ((429, {"message": "Daily message quota exceeded."}, THROTTLED[2]), 1)]
)
def test_throttling_that_lasts_fails_the_event_and_its_repeat_sends_the_correction_once(cloud, refusal, tries):
    handler(cloud.put(SALES, b"1"))
    event, cloud.ses.planned = cloud.put(SALES, b"2"), [refusal] * tries
    with pytest.raises(MilkrunError, match=r"failed: .*exceeded"):
        handler(event)
    assert len(cloud.mails) == 1 + tries
    handler(event)
    handler(event)
    assert [mail["Subject"] for mail in cloud.mails[1 + tries :]] == ["Correction: Sales of 2025-03-03"]


def test_an_event_that_comes_during_a_pause_sends_and_the_throttled_one_gives_way(cloud, monkeypatch):
    event, cloud.ses.planned = cloud.put(SALES), [THROTTLED]
    monkeypatch.setattr("milkrun.core.stop.Stop.sleep", lambda *_: handler(event))
    with pytest.raises(MilkrunError, match="another invocation"):
        handler(event)
    assert handler(event)[0]["detail"] == "earlier" and len(cloud.mails) == 2


def test_a_function_that_runs_out_of_time_ends_with_no_claim_held(cloud, monkeypatch):
    monkeypatch.setattr(mailing, "PAUSES_BEFORE_ANOTHER_TRY", [3600])
    event, cloud.ses.planned = cloud.put(SALES), [THROTTLED]
    with pytest.raises(MilkrunError, match="timed out"):
        handler(event, SimpleNamespace(get_remaining_time_in_millis=lambda: 1500))
    cloud.ses.planned = []
    assert handler(event)[0]["detail"] == "SES message m1"


def test_a_claim_that_fails_for_one_address_frees_the_others(cloud, monkeypatch):
    everybody, event, claim = addressed_to(cloud, 3), cloud.put(SALES), DeliveryEntry.claim

    def refused_for_the_last(entry):
        if entry.address == everybody[-1]:
            raise ClientError({"Error": {"Code": "SlowDown"}}, "PutObject")
        claim(entry)

    monkeypatch.setattr(DeliveryEntry, "claim", refused_for_the_last)
    with pytest.raises(MilkrunError, match=r"failed: An error occurred \(SlowDown"):
        handler(event)
    monkeypatch.setattr(DeliveryEntry, "claim", claim)
    handler(event)
    assert cloud.recipients == everybody


def test_a_claim_that_boto3_writes_twice_is_still_its_own(cloud, monkeypatch):
    event, session = cloud.put(SALES), boto3.Session()
    # As after a lost answer: the write has happened, and is made again at once.
    session.events.register("needs-retry.s3.PutObject", lambda attempts, **_: 0 if attempts == 1 else None)
    monkeypatch.setattr(boto3, "DEFAULT_SESSION", session)
    handler(event)
    assert handler(event)[0]["detail"] == "earlier" and len(cloud.mails) == 1


def test_the_entries_of_a_released_function_are_understood(cloud):
    cloud.bucket = "released-record"
    cloud.s3.create_bucket(Bucket=cloud.bucket)
    cloud.configure()
    addressed_to(cloud, 3)
    handed_over = {"handed_over": hashlib.sha256(b"1").hexdigest(), "version": 1, "sent_before": []}
    # Names and fields as the first release wrote them.
    names = [
        "bef5a17cdc2363e38ef95b480d1b64b4f2cf1b99a90ef8aec90d4d313eb51096",
        "8608f904bf883331df80b95dfe05c952c9977c2a50cec6d1a2fecef035556598",
        "d8e05150edb2858b147f923cf815a6c256a821a921cc30bd73e600705081b37b",
    ]
    entries = [handed_over | {"status": "sent"}, handed_over | {"status": "sending"}, {"status": "failed"}]
    for number, (name, facts) in enumerate(zip(names, entries, strict=True)):
        about = {"file": f"s3://{cloud.bucket}/out/{SALES}", "address": f"p{number}@example.com"}
        body = json.dumps(about | {"at": "2025-03-04T06:00:00+00:00"} | facts)
        cloud.s3.put_object(Bucket=cloud.bucket, Key=f".milkrun-mailed/{name}.json", Body=body)
    with pytest.raises(MilkrunError, match=r"^\S+ p1@example.com: unknown: it may have arrived.*$"):
        handler(cloud.put(SALES, b"1"))
    assert cloud.recipients == ["p2@example.com"]


@pytest.mark.parametrize("folder", ["", "id=1/"])
def test_the_file_of_a_report_that_needs_approval_is_never_mailed(cloud, folder):
    burst = {"burst": {"by": "id", "recipients": "select 1 as id"}} if folder else {}
    report = {"query": "select 1 as id", "approve": {"by": "cfo@example.com"}, "send": {"to": "a@example.com"}, **burst}
    cloud.project.pipeline(json.dumps({"schedule": "0 6 * * *", "tasks": {"sales": {"report": report}}}))
    (result,) = handler(cloud.put(f"p/{DAY}/{folder}sales.csv"))
    assert (result["status"], cloud.mails) == ("ignored", [])
    assert "needs approval" in str(result)


def test_a_mail_has_the_brand_the_title_and_reply_to_and_attachments_are_refused(cloud):
    project, logo = cloud.project, picture()
    settings = json.loads((project.root / "milkrun.yml").read_text())
    project.settings(json.dumps(settings | {"brand": {"logo": "logo.png", "footer": "Acme Ltd"}}))
    project.write("logo.png", logo)
    report = {"query": "select 1", "title": "Sales {{ run.date }}", "send": {"to": "a@example.com"}}

    def mail(day, **send):
        tasks = {"sales": {"report": report | {"send": report["send"] | send}}}
        project.pipeline(json.dumps({"schedule": "0 6 * * *", "tasks": tasks}))
        return handler(cloud.put(SALES.replace("dd=04", f"dd={day}")))

    mail("04", reply_to="f@example.com")
    (sent,) = cloud.mails
    assert (sent["Subject"], sent["Reply-To"]) == ("Sales 2025-03-04", "f@example.com")
    assert "Acme Ltd" in sent.get_body(["html"]).get_content()
    assert logo in [part.get_payload(decode=True) for part in sent.walk()]
    with pytest.raises(MilkrunError, match='cannot send "attachments"'):
        mail("05", attachments="logo.png")
    assert len(cloud.mails) == 1
