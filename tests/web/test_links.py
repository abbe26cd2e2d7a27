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
