"""A team and its project. Each method in STEPS is one thing that can happen, and each command is judged at once."""

import itertools
import json
import re
from datetime import date, timedelta

import duckdb
from model.ledger import Ledger, expect
from model.shapes import THIS_WEEK
from support import other_program
from support.mail import attached_rows

WEEKS = ["2024-03-04", "2024-03-11", "2024-03-18"]
FOUNDERS, NEWCOMER = ["ann@example.com", "bob@example.com"], "cat@example.com"
EVERYBODY = [*FOUNDERS, NEWCOMER]
ADVICE = re.compile(
    r"milkrun ((?:run|retry|send) \w+"
    r"(?: --(?:date|at|task|to|resend) [\w@.:+-]*\w| --(?:unknown|changed|all|reload|send|ask-again)\b)*)"
)
MOST_ADVICE = 8

# The values that each argument of a step may take.
STEPS = {
    "run": [WEEKS],
    "run_without_sending": [WEEKS],
    "run_task": [WEEKS, ["build", "verify", "mail"]],
    "run_and_resend": [WEEKS, [*EVERYBODY, "changed"]],
    "retry": [WEEKS],
    "backfill": [WEEKS, [(), ("--send",), ("--all",), ("--all", "--send")]],
    "send": [WEEKS, [None, "unknown", "changed", "all"]],
    "send_to": [WEEKS, EVERYBODY],
    "suspend": [["build", "mail"]],
    "resume": [],
    "kill_next_command": [range(1, 100)],
    "fail_next_mail": [["refuse", "hang up"]],
    "late_row": [WEEKS],
    "bad_row": [WEEKS],
    "correct_rows": [WEEKS],
    "rename_task": [["build", "mail"]],
    "rename_file": [],
    "move_schedule": [],
    "add_recipient": [],
    "change_sql": [],
    "other_pipeline_writes": [],
    "other_program_spoils": [WEEKS],
    "other_program_cleans": [],
}


def prefer(weeks, week):
    """Few steps should be wasted on a week that they cannot apply to."""
    return week if week in weeks else min(weeks, default=week)


class Team:
    def __init__(self, project, shape, forks, smtp, has_send, milestones=()):
        self.project, self.shape, self.forks, self.smtp = project, shape, forks, smtp
        self.has_send, self.milestones = has_send, milestones
        self.ledger, self.log, self.ids = Ledger(), [], itertools.count(1)
        self.pipeline, self.tasks = "p", dict(shape.tasks)
        self.names = {task: task for task in [*shape.tasks, "mail"]}
        self.weekday, self.revision, self.addresses = 1, 0, FOUNDERS
        self.suspended, self.statuses, self.unknown, self.kill_at_call = set(), {}, set(), None
        self.rows, self.stock_week = {week: {} for week in WEEKS}, WEEKS[0]
        for planned in (smtp.received, smtp.refusals, smtp.after_data):
            planned.clear()
        project.settings("stages: {inbox: {url: inbox}}", smtp.settings())
        columns = "week date, id bigint, n bigint, _file text"
        self._write(f"create table source ({columns}); create table t ({columns})")
        self._save_pipeline()
        for week in WEEKS:
            self.late_row(week)

    # Commands

    def run(self, week, *options):
        return self._command(week, "run", self.pipeline, "--date", self._date(week), *options)

    def run_without_sending(self, week):
        self.run(week, "--no-send")

    def run_task(self, week, task, *options):
        # To begin a run with one task is to ask for the tables as they are.
        if (week := prefer(self.statuses, week)) in self.statuses:
            self.run(week, "--task", self.names[task], *options)

    def run_and_resend(self, week, who):
        self.run(week, "--resend", who)

    def retry(self, week):
        week = prefer([each for each, status in self.statuses.items() if status != "succeeded"], week)
        self._command(week, "retry", self.pipeline, "--date", self._date(week))

    def backfill(self, week, options):
        last = week if self.shape.feed == "one file" else WEEKS[-1]
        self._command(week, "backfill", self.pipeline, "--from", self._date(week), "--to", self._date(last), *options)

    def send(self, week, who):
        week = prefer(self.statuses, week)
        if self.has_send:
            options = ["--to", who] if who in EVERYBODY else [f"--{who}"] if who else []
            self._command(week, "send", self.pipeline, "--date", self._date(week), *options)
        else:
            self.run_task(week, "mail", *(["--resend", who] if who else []))

    send_to = send

    def suspend(self, task):
        self.suspended.add(target := f"{self.pipeline}.{self.names[task]}")
        self._call("suspend", target).expect(0)

    def resume(self):
        while self.suspended:
            self._call("resume", self.suspended.pop()).expect(0)

    # Accidents

    def kill_next_command(self, percent):
        """Each stretch between two lines of progress has the same share, or a short task would seldom be hit."""
        stretch, part = divmod(percent * (len(self.milestones) - 1), 100)
        first, last = self.milestones[stretch : stretch + 2]
        self.kill_at_call = first + (last - first) * part // 100

    def fail_next_mail(self, way, address=FOUNDERS[0]):
        if way == "refuse":
            self.smtp.refusals[address].append("550 no")
        else:
            self.smtp.after_data[address].append(self.smtp.DROP)

    # The input

    def late_row(self, week):
        self._deliver(week, {next(self.ids): 1})

    def bad_row(self, week):
        self._deliver(week, {next(self.ids): ""})

    def correct_rows(self, week):
        if self.shape.feed != "final files":
            # A file of another size is seen to have changed, whatever its time.
            self._deliver(week, {id: f"{n}2" for id, n in self.rows[week].items()})

    # Edits. With another file, task name and rows a report is new to anybody, so a team renames only one of the two.

    def rename_task(self, task):
        if task == "mail" and self.pipeline != "p":
            return
        self.resume()
        self.names[task] += "x"
        self._save_pipeline()

    def rename_file(self):
        if self.names["mail"] != "mail":
            return
        self.resume()
        (self.project.root / f"pipelines/{self.pipeline}.yml").unlink()
        self.pipeline += "x"
        self._save_pipeline()

    def move_schedule(self):
        self.weekday = self.weekday % 5 + 1
        self._save_pipeline()

    def add_recipient(self):
        self.addresses = EVERYBODY
        self._save_pipeline()

    def change_sql(self):
        self.revision += 1
        self._save_pipeline()

    # Other writers

    def other_pipeline_writes(self):
        row = f"insert into t (week, id, n) values ('1999-01-04', {next(self.ids)}, 1)"
        sql = row if self.shape.keeps_weeks else f"delete from t where true; {row}"
        self.project.pipeline(json.dumps({"tasks": {"write": {"sql": sql}}}), "other")
        self._call("run", "other", "--date", date(2020, 1, 1) + timedelta(next(self.ids))).expect(0)

    def other_program_spoils(self, week):
        self._write(f"insert into {self.shape.checked} (week, id) values ('{week}', {next(self.ids)})")

    def other_program_cleans(self):
        self._write(f"delete from {self.shape.checked} where n is null")

    # The end

    def catch_up(self):
        """Once every cause is gone, doing as milkrun says must get each report to each of the first recipients."""
        self.log.append("# every cause of failure is fixed")
        self.kill_at_call = None
        self.smtp.refusals.clear()
        self.smtp.after_data.clear()
        self.resume()
        self.other_program_cleans()
        for week in WEEKS:
            if "" in self.rows[week].values():
                self.correct_rows(week)
        for week in WEEKS:
            self._follow_advice(week)

    def _follow_advice(self, week):
        said, tried = "", []
        advice = [f"run {self.pipeline} --date {self._date(week)}"]
        while self._lacking(week):
            if not advice and "repeatable" in said and self.shape.guarded not in (None, self.tasks["build"]):
                self.log.append("# the INSERT is given a guard")
                self.tasks["build"] = self.shape.guarded
                self._save_pipeline()
                advice, tried = tried[:1], []
            expect(advice and len(tried) < MOST_ADVICE, "the advice gets each report out", f"{week}\n{said}")
            tried.append(advice.pop(0))
            if "--reload" in tried[-1]:  # That would bring the bad row back, so even a final file is corrected.
                self._deliver(week, {id: 2 for id, n in self.rows[week].items() if n == ""})
            named = re.search(r"\d{4}-\d\d-\d\d", tried[-1])
            ending = self._command(self._week(named[0]) if named else week, *tried[-1].split())
            said += ending.text
            advice += [each for each in dict.fromkeys(ADVICE.findall(ending.text)) if each not in tried + advice]
            if "not_null" in ending.text:  # A file that is never corrected has brought its bad row only now.
                self.other_program_cleans()
                advice = [each for each in advice if each.startswith("retry")] or tried[-1:]
            elif ending.code == 0 and self._is_kept_waiting(week):
                advice = [f"approve {self.pipeline} --date {self._date(week)}"]
            elif ending.code == 0 and tried[-1] != tried[0]:  # Another run may have been in the way.
                advice = tried[:1]

    # Judging a command

    def _command(self, week, *words):
        who = next((b for a, b in itertools.pairwise(words) if a == "--resend"), None)
        if words[0] == "send":
            who = next((word.removeprefix("--") for word in words[4:] if word != "--to"), None)
        self._note_input(week, words, is_resend=who in EVERYBODY)
        asked = self._ask(week, who)
        kill, self.kill_at_call = self.kill_at_call, None
        ending = self._call(*words, kill_at_call=kill)
        if not ending.killed:
            expect("Traceback" not in ending.text and "a fault in" not in ending.text, "no crash", ending.text)
        history, deliveries = (self._records(kind) for kind in ("history", "deliveries"))

        withholds = "--no-send" in words or (words[0] == "backfill" and "--send" not in words)
        is_held = self.suspended and words[0] != "send" and "--task" not in words and not who
        for address, message in self._new_mail():
            mailed_week = re.search(r"\d{4}-\d\d-\d\d", message["Subject"])[0]
            key, rows = (address, mailed_week), sorted(tuple(row.values()) for row in attached_rows(message))
            same_again = who == address and key not in self.unknown | self.ledger.asked_for_correction
            self.ledger.note_mail(*key, rows, "Correction" in message["Subject"], same_again)
            expect(not withholds, "a command that does not send mails nobody", key)
            expect(not (is_held and self._is_suspended("mail")), "a suspended report stays", key)
            expect(who not in EVERYBODY or who == address, "a resend to one address mails no other", key)
        if ending.code == 0 and not self._is_kept_waiting(week):
            self.ledger.asked -= asked
            if words[0] == "run" and len(words) == 4 and not self.suspended:
                lacking = self._lacking(week)
                expect(not lacking, "a run that ends well has delivered", f"{lacking} lack {week}")
        self.ledger.compare_records(history, deliveries, FOUNDERS)
        weeks = {run["run_key"]: run["period_start"] for run in history}
        self.statuses = {run["period_start"]: run["status"] for run in history}
        self.unknown = {(each["address"], weeks[each["run_key"]]) for each in deliveries if each["status"] == "unknown"}
        with duckdb.connect(self.project.root / "warehouse.duckdb", read_only=True) as warehouse:
            doubled = warehouse.execute("select week::text, id from t group by all having count(*) > 1").fetchall()
        expect(not doubled, "no row is doubled", f"t holds {doubled} twice")
        return ending

    def _lacking(self, week):
        return [address for address in FOUNDERS if (address, week) not in self.ledger.received]

    def _is_kept_waiting(self, week):
        return False

    def _note_input(self, week, words, is_resend):
        if self.shape.feed == "one file" and not is_resend and words[0] in ("run", "retry", "backfill"):
            self.stock_week = week  # Whoever builds a week puts its file in place first.
            self._deliver(week, {})
        for each in WEEKS[WEEKS.index(week) :] if words[0] == "backfill" else [week]:
            read = self.stock_week if self.shape.feed == "one file" else each
            self.ledger.note_input(each, [(read, str(id), str(n)) for id, n in self.rows[read].items()])

    def _ask(self, week, who):
        """Returns the requests that are new."""
        keys = {(address, week) for address in EVERYBODY}
        if who == "changed":
            self.ledger.asked_for_correction |= keys
        asked = {"all": keys, "unknown": keys & self.unknown}.get(who, keys & {(who, week)}) - self.ledger.asked
        self.ledger.asked |= asked
        return asked

    def _new_mail(self):
        while self.smtp.received:
            addresses, message = self.smtp.received.pop(0)
            yield from ((address, message) for address in addresses)

    def _records(self, kind):
        return [
            each for each in self.forks.run(self.project, kind, "--json").expect(0).json if each["pipeline"] != "other"
        ]

    def _is_suspended(self, task):
        return f"{self.pipeline}.{self.names[task]}" in self.suspended

    # The project

    def _call(self, *words, **options):
        ending = self.forks.run(self.project, *words, **options)
        self.log.append(
            f"milkrun {' '.join(map(str, words))}  # {'killed' if ending.killed else f'exit {ending.code}'}"
        )
        return ending

    def _date(self, week):
        return str(date.fromisoformat(week) + timedelta(6 + self.weekday))

    def _week(self, run_date):
        day = date.fromisoformat(run_date)
        return str(day - timedelta(7 + day.weekday()))

    def _write(self, statements):
        other_program.execute(str(self.project.root / "warehouse.duckdb"), statements)

    def _deliver(self, week, rows):
        self.rows[week] |= rows
        for id, n in rows.items():
            if self.shape.feed == "table":
                row = f"('{week}', {id}, {n or 'null'})"
                self._write(f"delete from source where id = {id}; insert into source (week, id, n) values {row}")
            elif self.shape.feed != "one file":
                self.project.write(f"inbox/{week}_{id}.csv", f"week,id,n\n{week},{id},{n}\n")
        if self.shape.feed == "one file":
            lines = [f"{self.stock_week},{id},{n}\n" for id, n in self.rows[self.stock_week].items()]
            self.project.write("inbox/stock.csv", "week,id,n\n" + "".join(lines))

    def _report_keys(self):
        return {}

    def _save_pipeline(self):
        query = (
            f"select week, id, n, REVISION as revision from t where {THIS_WEEK if self.shape.keeps_weeks else 'true'}"
        )
        send = {"to": self.addresses, "subject": "{{ period.start }}"}
        mail = {"report": {"query": query, "send": send, **self._report_keys()}}
        names = list(self.names.values())
        tasks = {
            names[place]: {**task, "after": names[:place][-1:]}
            for place, task in enumerate([*self.tasks.values(), mail])
        }
        text = json.dumps({"schedule": f"0 6 * * {self.weekday}", "period": "week", "tasks": tasks})
        self.project.pipeline(text.replace("REVISION", str(self.revision)), self.pipeline)
