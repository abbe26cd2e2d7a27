import json
import re
from datetime import timedelta

import pytest

from milkrun.core import clock

BASE = "https://reports.example.com"


def mailed_links(project, stage):
    project.settings(f"serve: {{base_url: '{BASE}/'}}", f"stages: {{reports: {json.dumps(stage)}}}")
    project.pipeline("""
        tasks:
          out:
            report:
              query: select * from (values ('a', 1), ('b', 2)) t(who, n)
              burst: {by: who, recipients: "select unnest(['a', 'b']) as who"}
              send: {to: "{{ row.who }}@example.com", attach: link, link_lifetime: 1h}
    """)
    project.run()
    mails = sorted(project.outbox(), key=lambda mail: mail["to"])
    return [re.search(rf"{BASE}(\S+)", mail.get_body("plain").get_content())[1] for mail in mails]


@pytest.mark.parametrize("kind", ["folder", "sftp"])
def test_a_link_needs_no_token_and_opens_only_its_own_file(project, serve, request, kind):
    first, second = mailed_links(project, request.getfixturevalue(f"{kind}_keys"))
    served = serve(MILKRUN_TOKEN="correct-horse").stranger()
    assert [served.get(link).content.split()[1] for link in (first, second)] == [b"a,1", b"b,2"]
    spliced = second.rsplit(".", 2)[0] + "." + first.split(".", first.count(".") - 1)[-1]
    for wrong in (spliced, first.replace("out.csv", "other.csv"), "/files/é/out.csv"):
        assert served.get(wrong).status_code == 404
    assert served.get("/").status_code == 401
    assert first.split("/")[2] not in served.log.read_text()

    (key,) = project.root.rglob("links.key")
    assert key.stat().st_mode & 0o777 == 0o600
    key.unlink()
    assert served.get(first).status_code == 404


def test_a_link_expires(project, serve, folder_keys, monkeypatch):
    earlier = clock.now() - timedelta(minutes=61)
    monkeypatch.setattr(clock, "now", lambda: earlier)
    link, _ = mailed_links(project, folder_keys)
    assert serve().get(link).status_code == 410


def test_a_public_address_without_a_token_serves_links_and_no_page(project, serve, folder_keys):
    link, _ = mailed_links(project, folder_keys)
    served = serve().stranger()
    assert served.get(link).ok
    assert [served.get(path).status_code for path in ("/", "/metrics")] == [401, 401]


def test_a_cut_link_says_that_it_is_incomplete(project, serve, folder_keys):
    link, _ = mailed_links(project, folder_keys)
    served = serve()
    for cut in ("/files/", "/files/abc", link[:40], link.removesuffix("/out.csv"), link[:-7], link[:-2]):
        answer = served.get(cut)
        assert answer.status_code == 404 and "This link is incomplete" in answer.text and "Copy all" in answer.text


def test_an_old_link_tells_of_a_correction_once_that_is_sent_and_gives_only_its_own_file(project, smtp, serve, tab):
    project.pipeline("""
        schedule: daily
        tasks:
          out:
            report:
              query: from t
              burst: {by: who, recipients: "select who from t"}
              send: {to: "{{ row.who }}@example.com", attach: link}
    """)
    project.settings(f"serve: {{base_url: '{BASE}'}}", smtp.settings())
    project.sql("create table t as from (values ('a', 1), ('b', 2)) t(who, n)")
    project.run("--date", "2024-03-02")
    served = serve()

    def link(who, number):
        text = smtp.mail_to(f"{who}@example.com")[number].get_body("plain").get_content()
        return re.search(rf"{BASE}(\S+)", text)[1]

    project.sql("update t set n = 10 where who = 'a'")
    smtp.refusals["a@example.com"] = ["550 full"]
    project.run("--date", "2024-03-02", "--resend", "changed", code=1)
    assert served.get(link("a", 0)).content.split()[1] == b"a,1"

    project.cli("send", "p", "--date", "2024-03-02")
    assert [served.get(each).content.split()[1] for each in (link("a", 1), link("b", 0))] == [b"a,10", b"b,2"]
    assert tab.goto(served.url + link("a", 0)).status == 409
    sent_at = project.cli("deliveries", "--find", "a@", "--json").json[0]["updated_at"]
    assert f"was sent on {sent_at[:10]} at {sent_at[11:16]} UTC" in tab.inner_text("main")
    with tab.expect_download() as download:
        tab.get_by_role("link").click()
    assert download.value.path().read_bytes().split()[1] == b"a,1"
