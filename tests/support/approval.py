"""A project whose report needs approval, and the mail that it has sent."""

import json
import re
from datetime import timedelta

from support.mail import attached_rows

from milkrun.core import clock

DAY = ("--date", "2024-03-04")
CFO, OWNER, ANN, BOB = (f"{name}@example.com" for name in ("cfo", "owner", "ann", "bob"))
BASE = "https://reports.example.com"


class Office:
    def __init__(self, project, smtp, base_url=None):
        self.project, self.smtp = project, smtp
        self.settings(base_url)
        project.sql("create table t as from (values ('ann', 1), ('bob', 2)) t(who, n)")
        self.pipeline()

    def settings(self, base_url=None, *more):
        serve = f"serve: {{base_url: '{base_url}'}}" if base_url else ""
        self.project.settings(f"on_failure: {{to: {OWNER}}}", serve, self.smtp.settings(), *more)

    def pipeline(self, name="p", task="pack", task_keys=None, others=None, **keys):
        """A key that is None is left out."""
        report = {
            "query": "select * from t order by who",
            "approve": {"by": CFO, "within": "2d"},
            "send": {"to": [ANN, BOB], "subject": "The pack"},
            **keys,
        }
        own = {"report": {key: value for key, value in report.items() if value is not None}, **(task_keys or {})}
        self.project.pipeline(json.dumps({"schedule": "0 6 * * *", "tasks": {task: own, **(others or {})}}), name)

    def burst(self, **keys):
        burst = {"by": "who", "recipients": "select distinct who from t"}
        self.pipeline(burst=burst, send={"to": "{{ row.who }}@example.com", "subject": "For {{ row.who }}"}, **keys)

    def cli(self, command, *options, code=0, name="p"):
        return self.project.cli(command, name, *DAY, *options, code=code)

    def change_rows(self):
        self.project.sql("update t set n = n + 10 where who = 'ann'")

    def text(self, address, at=-1):
        return self.smtp.mail_to(address)[at].get_body("plain").get_content().replace("\r\n", "\n")

    def link(self, address=CFO, at=-1):
        return re.search(r"/approvals/\S+", self.text(address, at))[0]

    def figures(self, address):
        """Of each mail."""
        return [[int(row["n"]) for row in attached_rows(mail)] for mail in self.smtp.mail_to(address)]

    @property
    def mailed(self):
        """How many mails each person has had, by the first part of their address."""
        return {address.partition("@")[0]: number for address, number in self.smtp.counts().items()}

    @property
    def has_leaked(self):
        return bool(self.mailed.keys() - {"cfo", "owner"})

    @property
    def requests(self):
        return [each["status"] for each in self.project.cli("approvals", "--json").json]

    @property
    def standing(self):
        return self.project.cli("list", "--json").json[0]["statuses"]


def days_later(monkeypatch, days):
    now = clock.now
    monkeypatch.setattr(clock, "now", lambda: now() + timedelta(days))
