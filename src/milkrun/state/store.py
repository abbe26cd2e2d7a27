"""All of one environment's records."""

import re
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from types import ModuleType

from milkrun.config.environment import Environment
from milkrun.core.errors import MilkrunError
from milkrun.core.extras import import_extra
from milkrun.core.paths import explaining_read_only
from milkrun.core.variables import expand
from milkrun.state import sqlite
from milkrun.state.actions import Actions
from milkrun.state.alerts import AlertRecords
from milkrun.state.approvals import Approvals
from milkrun.state.backfills import Backfills
from milkrun.state.changes import Changes
from milkrun.state.claims import Claim
from milkrun.state.data_folder import follow_data_folder, sqlite_path
from milkrun.state.database import Database
from milkrun.state.deliveries import Deliveries
from milkrun.state.delivery_history import DeliveryHistory
from milkrun.state.delivery_search import DeliverySearch
from milkrun.state.drop_receipts import DropReceipts
from milkrun.state.external_runs import ExternalRuns
from milkrun.state.locks import Locks
from milkrun.state.logs import Logs
from milkrun.state.move import move, refuse_if_moved
from milkrun.state.queue import RunQueue
from milkrun.state.renames import Renames
from milkrun.state.report_rows import ReportRows
from milkrun.state.reports import Reports
from milkrun.state.requests import Requests
from milkrun.state.runs import Runs
from milkrun.state.schedules import Schedules, Suspensions
from milkrun.state.undelivered import Undelivered
from milkrun.state.views import Views
from milkrun.state.waiting import WaitingTasks
from milkrun.state.waits import Waits
from milkrun.state.writes import Writes

_SHARED = "postgresql://…"
# In a URL, and not given as ${VAR}.
_PASSWORD = re.compile(r"://[^/@:]*:(?!\$\{\w+\}@)[^@]*@|password=(?!\$\{\w+\}(&|$))")


class State:
    def __init__(self, database: Database, locks: Locks, environment: str) -> None:
        self.runs = Runs(database, environment)
        self.reports = Reports(database, environment)
        self.report_rows = ReportRows(database, environment)
        self.renames = Renames(database, environment)
        self.deliveries = Deliveries(database, environment)
        self.approvals = Approvals(database, environment)
        self.delivery_history = DeliveryHistory(database, environment)
        self.delivery_search = DeliverySearch(database, environment)
        self.drop_receipts = DropReceipts(database, environment)
        self.writes = Writes(database, environment)
        self.changes = Changes(database, environment)
        self.alerts = AlertRecords(database, environment)
        self.logs = Logs(database, environment)
        self.external_runs = ExternalRuns(database, environment)
        self.schedules = Schedules(database, environment)
        self.suspensions = Suspensions(database, environment)
        self.requests = Requests(database, environment)
        self.views = Views(database, environment)
        self.waits = Waits(database, environment)
        self.waiting = WaitingTasks(database, environment)
        self.actions = Actions(database, environment)
        self.backfills = Backfills(database, environment)
        self.undelivered = Undelivered(database, environment)
        self.locks = locks
        self.queue = RunQueue(database, self.locks, environment)
        self.claim = partial(Claim, database, locks, environment)
        self.transaction = database.transaction
        self.close = database.close

    def prune(self, before: datetime) -> None:
        for records in (self.logs, self.runs, self.writes, self.external_runs):
            records.prune(before)


def open_state(environment: Environment) -> State:
    follow_data_folder(environment)
    with ExitStack() as on_failure:
        database, locks = _open_postgres(environment) if is_shared(environment) else _open_sqlite(environment)
        on_failure.callback(database.close)
        refuse_if_moved(database, environment.name)
        _follow_the_setting(environment, database)
        if is_shared(environment):
            _note_the_url(environment)
        on_failure.pop_all()
    return State(database, locks, environment.name)


def _open_postgres(environment: Environment) -> tuple[Database, Locks]:
    postgres = _postgres()
    database = postgres.PostgresDatabase(environment.state)
    return database, postgres.PostgresLocks(database)


def _open_sqlite(environment: Environment) -> tuple[Database, Locks]:
    path = sqlite_path(environment)
    with explaining_read_only(environment.root, path.parent):
        return sqlite.SqliteDatabase(path), sqlite.FileLocks(path.with_name(f"{path.stem}-locks"))


def _follow_the_setting(environment: Environment, database: Database) -> None:
    """A file notes the last "state" that this folder used, unless that is the default. It never holds a URL."""
    note = environment.work_folder / "last-state"
    last = note.read_text("utf-8") if note.exists() else ""
    present = _SHARED if is_shared(environment) else environment.state or ""
    if last == present:
        return
    earlier = environment._replace(state=last)
    try:
        path = sqlite_path(earlier)
    except MilkrunError:  # It was Postgres, or a variable that no longer names the file.
        raise MilkrunError(
            f'"state" has changed, and the record of what was sent cannot be fetched from {last}; set "state" as it '
            f"was, or delete {note} to go on without that record"
        ) from None
    if path.exists() and (present == _SHARED or not path.samefile(sqlite_path(environment))):
        old, its_locks = _open_sqlite(earlier)
        with closing(old):
            move(old, its_locks, database, environment.name)
    with suppress(OSError):  # Workers may have the project read-only.
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(present, "utf-8")


def _note_the_url(environment: Environment) -> None:
    """As it is written, unless that shows a password."""
    note, setting = environment.work_folder / "last-state-url", environment.state or ""
    with suppress(OSError):
        if _PASSWORD.search(setting):
            note.unlink(missing_ok=True)
        elif not (note.exists() and note.read_text("utf-8") == setting):
            note.write_text(setting, "utf-8")


def last_used_state(work_folder: Path) -> str | None:
    """The "state" setting that this folder last used, for when milkrun.yml cannot be read. None if it is not known."""
    last, url = (work_folder / name for name in ("last-state", "last-state-url"))
    setting = last.read_text("utf-8") if last.exists() else ""
    if setting == _SHARED:
        return url.read_text("utf-8") if url.exists() else None
    return setting if work_folder.exists() else None


def probe_state(environment: Environment) -> str:
    """Neither creates nor upgrades it."""
    follow_data_folder(environment)
    if is_shared(environment):
        return str(_postgres().probe(environment.state))
    path = sqlite_path(environment)
    with explaining_read_only(environment.root, path.parent):
        return sqlite.probe(path)


def is_shared(environment: Environment) -> bool:
    """Whether several machines can reach it."""
    return expand(environment.state or "").startswith(("postgresql://", "postgres://"))


def _postgres() -> ModuleType:
    return import_extra("milkrun.state.postgres", "postgres", "state in Postgres")
