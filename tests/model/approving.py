"""A team whose report needs approval, and what that adds to the promises."""

import re
from collections import defaultdict

from model.ledger import expect
from model.team import EVERYBODY, WEEKS, Team, prefer
from support.mail import attached_rows

APPROVER = "cfo@example.com"
APPROVAL_STEPS = {
    "approve": [WEEKS, ["the latest request", "the latest request", "the first request"]],
    "reject": [WEEKS],
    "ask_again": [WEEKS],
    "remove_the_key": [],
    "fail_next_request": [["refuse", "hang up"]],
}


class ApprovingTeam(Team):
    def __init__(self, *arguments):
        # By week: the requests that the approver has had, each as its id, its rows and its recipients.
        self.requests = defaultdict(list)
        # By week: (address, rows) that the approver has said yes to. Also the ids of those that had a no or a yes.
        self.approved, self.rejected, self.accepted = defaultdict(set), set(), set()
        # The weeks whose request may be made again, since something has happened.
        self.may_be_asked, self.has_key = set(), True
        super().__init__(*arguments)

    def approve(self, week, which="the latest request"):
        if not self.requests.get(week := prefer([each for each in self.requests if self.requests[each]], week)):
            return None
        request, rows, addresses = self.requests[week][0 if "first" in which else -1]
        new = {(address, rows) for address in addresses} - self.approved[week]
        self.approved[week] |= set() if request in self.rejected else new
        ending = super()._command(week, "approve", self.pipeline, "--date", self._date(week), "--request", request)
        if ending.code == 2:
            self.approved[week] -= new
        else:
            self.accepted.add(request)
            expect(ending.killed or request not in self.rejected, "a rejection stands", ending.text)
        return ending

    def reject(self, week):
        for request, _, _ in self.requests[week := prefer([it for it in self.requests if self.requests[it]], week)][
            -1:
        ]:
            words = ("reject", self.pipeline, "--date", self._date(week), "--request", request, "--reason", "no")
            if self._command(week, *words).code == 0:
                self.rejected.add(request)

    def ask_again(self, week):
        week = prefer(self.statuses, week)
        self._command(week, "send", self.pipeline, "--date", self._date(week), "--ask-again")

    def fail_next_request(self, way):
        self.fail_next_mail(way, APPROVER)

    def remove_the_key(self):
        """With another name and no key a report is a new one, so a team does only one of the two."""
        if self.pipeline == "p" and self.names["mail"] == "mail" and any(self.requests.values()):
            self.has_key = False
            self._save_pipeline()

    def rename_task(self, task):
        if self.has_key:
            super().rename_task(task)

    def rename_file(self):
        if self.has_key:
            super().rename_file()

    def _report_keys(self):
        self.may_be_asked |= set(WEEKS)
        return {"approve": {"by": APPROVER}} if self.has_key else {}

    def _deliver(self, week, rows):
        self.may_be_asked |= set(WEEKS) if rows else set()
        super()._deliver(week, rows)

    def _write(self, statements):
        self.may_be_asked |= set(WEEKS)
        super()._write(statements)

    def _command(self, week, *words):
        if "--ask-again" in words:
            self.may_be_asked.add(week)
        # The advice to approve is followed as the approver would: by the request that they have.
        if words[0] == "approve":
            self.send(week, None)  # So that every history tries to get past a request.
            return self.approve(week) or super()._command(week, *words)
        return super()._command(week, *words)

    def _is_kept_waiting(self, week):
        weeks = {run["run_key"]: run["period_start"] for run in self._records("history")}
        return any(
            each["status"] == "waiting" and weeks[each["run_key"]] == week for each in self._records("approvals")
        )

    def _new_mail(self):
        for address, message in super()._new_mail():
            week = re.search(r"\d{4}-\d\d-\d\d", message["Subject"])[0]
            rows = tuple(sorted(tuple(row.values()) for row in attached_rows(message)))
            if address == APPROVER:
                self._note_request(week, rows, message.get_body("plain").get_content())
                continue
            is_open = any(request not in self.accepted for request, _, _ in self.requests[week][-1:])
            is_free = not (self.has_key or is_open)
            expect(is_free or (address, rows) in self.approved[week], "only what was approved leaves", (address, rows))
            yield address, message

    def _note_request(self, week, rows, text):
        asked = re.search(r"--request (\w+)", text)[1], rows, frozenset(each for each in EVERYBODY if each in text)
        for earlier in self.requests[week][-1:]:
            is_new = earlier[0] != asked[0] and (earlier[1:] != asked[1:] or week in self.may_be_asked)
            expect(is_new, "the approver is asked once", f"{week}: {asked}")
        expect(all(row[2] for row in rows), "a mail holds checked rows", f"{APPROVER} got {rows}")
        self.may_be_asked.discard(week)
        self.requests[week].append(asked)
