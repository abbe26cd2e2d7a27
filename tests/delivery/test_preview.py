"""`preview` writes the messages that a run would send."""

from email import message_from_bytes, policy

from support.mail import attachments
from support.pictures import picture

from milkrun import Project

BURST = """
    schedule: "0 6 * * *"
    tasks:
      r:
        report:
          query: select range % 2 as id, range as n, {{ period.start }} as day from range(4)
          inline: true
          chart: {x: n, y: n}
          burst: {by: id, recipients: "select range as id, 'p' || range || '@example.com' as email from range(2)"}
          send: {to: "{{ row.email }}", bcc: b@example.com, reply_to: f@example.com, attachments: terms.pdf}
"""


def essence(mail):
    parts = [(part.get_filename(), part.get_payload(decode=True)) for part in mail.walk() if not part.is_multipart()]
    return [mail[name] for name in ("From", "To", "Bcc", "Reply-To", "Subject")], parts


def mail_at(path):
    return message_from_bytes(path.read_bytes(), policy=policy.default)


def test_each_mail_is_written_as_a_run_then_sends_it(project, smtp):
    project.settings(smtp.settings(), "brand: {logo: logo.jpg}")
    project.write("logo.jpg", picture(kind="JPEG"))
    project.write("terms.pdf", b"terms")
    project.pipeline(BURST)
    messages = project.cli("preview", "p", "--date", "2024-06-02", "--json").json["messages"]
    assert not smtp.logins and not project.files() and not project.cli("deliveries", "--json").json
    page = (project.root / messages[1]["page"]).read_text()
    assert "p1@example.com" in page and "p0@" not in page and "cid:" not in page and "data:image/jpeg" in page
    project.run("--date", "2024-06-02")
    previewed = [essence(mail_at(project.root / each["eml"])) for each in messages]
    assert previewed == [essence(mail) for _, mail in smtp.received] and len(previewed) == 2


def test_it_takes_a_period_and_replaces_the_last_preview(project):
    project.write("terms.pdf", b"terms")
    project.pipeline(BURST)
    assert "messages/001-r-0-p0.html" in project.cli("preview", "p", "--start", "2024-01-01", "--end", "2024-03-31").out
    assert "2024-03-31" in mail_at(project.root / "preview/p/messages/001-r-0-p0.eml")["Subject"]
    first, _ = Project(project.root).preview("p", start="2023-02-01", end="2023-02-28").messages
    assert b"2023-02-01" in attachments(mail_at(project.root / first.eml))["r.csv"]
    assert len(project.files("preview/p/messages")) == 4 and not project.outbox()


def test_it_warns_of_a_mail_that_would_fail_and_signs_no_link(project):
    small = "channels: {email: {type: outbox, max_size: 20KB}}"
    project.settings(small)
    project.pipeline(
        "tasks: {r: {report: {query: select md5(range::text) from range(9000), send: {to: a@example.com}}}}"
    )
    assert "the message to a@example.com would fail" in project.cli("preview", "p").out
    project.settings(small, "serve: {base_url: 'http://127.0.0.1:1'}")
    (message,) = project.cli("preview", "p", "--json").json["messages"]
    page = (project.root / message["page"]).read_text()
    assert 'href="file://' in page and "127.0.0.1" not in page


def test_a_message_of_another_channel_is_a_page_alone(project):
    project.settings("channels: {hook: {type: webhook, url: 'http://127.0.0.1:1/'}}")
    project.pipeline("tasks: {r: {report: {query: select 1, send: {channel: hook, subject: Hello}}}}")
    (message,) = project.cli("preview", "p", "--json").json["messages"]
    assert message["eml"] is None and "Hello" in (project.root / message["page"]).read_text()
