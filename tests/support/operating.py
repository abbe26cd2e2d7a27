"""Pipelines that a test can hold at a chosen point, and what an operator asks about them."""

import threading

from support.project import eventually

INBOX = "stages: {inbox: {url: inbox}}"
OWNER = "on_failure: {to: owner@example.com}"
DAILY = """
    schedule: daily
    tasks:
      out: {report: {query: select 1 as n, send: {to: ann@example.com, subject: "{{ run.id }}"}}}
"""
WAITS = """
    tasks:
      arrive: {wait: {stage: inbox, pattern: sales.csv, settle: 0s, interval: 1s}, timeout: 1h}
      out: {after: arrive, report: {query: select 1 as n, send: {to: ann@example.com}}}
"""


def burst(partners, schedule="daily"):
    return f"""
        schedule: {schedule}
        tasks:
          out:
            report:
              query: select range as id from range({partners})
              burst: {{by: id, recipients: "select range as id, 'p' || range || '@example.com' as email from range({partners})"}}
              send: {{to: "{{{{ row.email }}}}"}}
    """  # noqa: E501


class Pause:
    """Keeps the mail server from answering its nth message until the `with` block has ended."""

    def __init__(self, smtp, nth):
        self._reached, self._released = threading.Event(), threading.Event()

        def on_message():
            if len(smtp.received) == nth:
                self._reached.set()
                self._released.wait(60)

        smtp.on_message = on_message

    def __enter__(self):
        assert self._reached.wait(60)

    def __exit__(self, *_):
        self._released.set()


def runs(project, name="p"):
    """The oldest first."""
    return project.cli("history", name, "--json", "--limit", "1000").json[::-1]


def listed(project, name="p"):
    return next(each for each in project.cli("list", "--json").json if each["name"] == name)


def once_it_is(project, status, name="p"):
    return eventually(lambda: status in (found := listed(project, name))["statuses"] and found)


def once_idle(project, name="p"):
    eventually(lambda: not {"running", "queued", "waiting", "blocked"} & set(listed(project, name)["statuses"]))


def body(mail):
    return mail.get_body("plain").get_content().replace("\r", "")
