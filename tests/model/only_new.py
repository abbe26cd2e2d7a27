"""A team whose report lists the rows of all weeks under `only_new`, and the promises that hold for that."""

from collections import defaultdict

import duckdb
from model.ledger import Ledger, expect
from model.team import FOUNDERS, WEEKS, Team

LATER_WEEK = "2024-03-25"


class RowLedger(Ledger):
    def __init__(self):
        super().__init__()
        # By address: the ids of the rows that have reached it.
        self.seen = defaultdict(set)

    def note_mail(self, address, week, rows, is_correction, same_again):
        key, ids = (address, week), [row[1] for row in rows]
        mail = f"{address} got {ids} for {week}, after {sorted(self.seen[address])}"
        is_asked = key in self.asked or (key in self.asked_for_correction and is_correction)
        expect(len(set(ids)) == len(ids), "no row is doubled", mail)
        expect(all(row[2] for row in rows), "a mail holds checked rows", mail)
        expect(is_asked or self.seen[address].isdisjoint(ids), "nobody has a row twice unasked", mail)
        expect(is_asked or key not in self.received, "nobody has a report twice unasked", mail)
        self.seen[address].update(ids)
        self.received[key] = rows
        self.asked.discard(key)
        self.asked_for_correction.discard(key)

    def compare_records(self, history, deliveries, addresses):
        """A run may end well with no mail, if later ones have brought its rows."""
        super().compare_records(history, deliveries, [])


class OnlyNewTeam(Team):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.ledger = RowLedger()

    # A task that is renamed and gets other SQL at once is a new one, so a team does only one of the two.

    def change_sql(self):
        if self.pipeline == "p" and self.names["mail"] == "mail":
            super().change_sql()

    def rename_task(self, task):
        if not self.revision:
            super().rename_task(task)

    def rename_file(self):
        if not self.revision:
            super().rename_file()

    def _report_keys(self):
        return {
            "query": "select week, id, n, REVISION as revision from t where week > '2000-01-01'",
            "only_new": {"key": "id"},
        }

    def _lacking(self, week):
        return []

    def _note_input(self, week, words, is_resend):
        """A mail may hold the rows of any week."""

    def _follow_advice(self, week):
        """Whatever has become of the earlier runs, one more brings everybody the rest."""
        if week != WEEKS[-1]:
            return
        self.rows[LATER_WEEK] = {}
        self.late_row(LATER_WEEK)
        self.other_program_cleans()
        ending = self.run(LATER_WEEK)
        expect(ending.code == 0, "a new run gets through", ending.text)
        with duckdb.connect(self.project.root / "warehouse.duckdb", read_only=True) as warehouse:
            ids = {each for (each,) in warehouse.execute("select id::text from t where week > '2000-01-01'").fetchall()}
        # A process that dies between the claim and the hand-over leaves a mail that only its owner can send again.
        for each in sorted({week for _, week in self.unknown}):
            self.send(each, "unknown")
        for each in sorted(self.statuses):  # What is still stored for them has been overtaken.
            self.send(each, None)
        for address in FOUNDERS:
            lacking = sorted(ids - self.ledger.seen[address])
            expect(not lacking, "no row is lost", f"{address} lacks {lacking}")
