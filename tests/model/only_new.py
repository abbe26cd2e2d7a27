"""A team whose report lists the rows of all weeks under `only_new`, and the promises that hold for that."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing
from operator import itemgetter

import duckdb
from model.ledger import Ledger, expect
from model.team import FOUNDERS, WEEKS, Team
from support.project import read_csv

LATER_WEEK = "2024-03-25"
OPEN_ROWS = "from t where week > '2000-01-01' and id not in (from closed)"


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
        self._write("create table closed (id bigint)")
        # By address and week: the rows of a mail that was to go and did not.
        self.unsent = {}

    def close_rows(self, week):
        """They leave the query, as cases do that have been settled."""
        self._write(f"insert into closed select id from t where week <= '{week}'")

    def _command(self, week, *words):
        ending = super()._command(week, *words)
        if "--no-send" in words or (words[0] == "backfill" and "--send" not in words):
            # That gives up rows that have left the query. Those of a mail that is still due are noted again below.
            self.unsent.clear()
        weeks = {run["run_key"]: run["period_start"] for run in self._records("history")}
        for each in self._records("deliveries"):
            key = each["address"], weeks[each["run_key"]]
            if each["status"] in ("failed", "pending"):
                self.unsent[key] = self.unsent.get(key, set()) | self._ids_in(each)
            elif each["status"] == "withheld":
                self.unsent.pop(key, None)
        return ending

    def _ids_in(self, delivery):
        query = "select contents from report_versions where (run_key, task, burst_key, version) = (?, ?, ?, ?)"
        with closing(sqlite3.connect(self.project.root / ".milkrun/default/state.sqlite")) as state:
            (contents,) = state.execute(
                query, itemgetter("run_key", "task", "burst_key", "version")(delivery)
            ).fetchone()
        return {
            row[1] for row in read_csv(self.project.root / "reports" / json.loads(contents)["files"][0]["path"])[1:]
        }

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
            "query": f"select week, id, n, REVISION as revision {OPEN_ROWS}",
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
            ids = {each for (each,) in warehouse.execute(f"select id::text {OPEN_ROWS}").fetchall()}
        # A process that dies between the claim and the hand-over leaves a mail that only its owner can send again.
        for each in sorted({week for _, week in self.unknown}):
            self.send(each, "unknown")
        for each in sorted(self.statuses):  # What is still stored for them has been overtaken.
            self.send(each, None)
        for address, each in list(self.unsent):
            if not self.unsent.get((address, each), set()) <= self.ledger.seen[address]:
                self.run(each)  # It takes over what was built under a former name.
                self.send(each, address)
        for address in FOUNDERS:
            unsent = ids.union(*(rows for (whose, _), rows in self.unsent.items() if whose == address))
            lacking = sorted(unsent - self.ledger.seen[address])
            expect(not lacking, "no row is lost", f"{address} lacks {lacking}")
