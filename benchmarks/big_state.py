"""A project with a long history, and the time that its pages take: `python -m benchmarks.big_state FOLDER [URL]`.

By default it has 100,000 runs of 40 pipelines, and a million deliveries. URL is a Postgres database for the state.
"""

import sys
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec

import milkrun
from benchmarks.serving import fetched, serving
from benchmarks.workspace import write_files
from milkrun.state.database import Database, stamp
from milkrun.state.deliveries import Recipient, make_searchable
from milkrun.state.reports import Build, ReportFile, ReportKey, Version
from milkrun.state.store import open_state

PIPELINE = """schedule: '{cron}'
tasks:
  model: {{sql: select 1}}
  statement: {{after: model, report: {{query: select 1 as n, send: {{to: team@example.com}}}}}}
"""
LAST_DAY = datetime.now(UTC).date() - timedelta(days=1)
# The first pipeline bursts to PARTNERS, and the others to a few each. The second's last run has LARGEST deliveries.
PARTNERS, LARGEST = 200, 10_000
_ROWS_IN_AN_INSERT = 500
_PAGES = {
    "Home": "/",
    "`/metrics`": "/metrics",
    "a pipeline": "/pipelines/partners",
    "a pipeline, far back": f"/pipelines/partners?before={LAST_DAY - timedelta(days=2400)}",
}


def fill(folder: Path, *, pipelines: int = 40, days: int = 2500, state_url: str = "") -> None:
    names = ["partners", "invoices", *(f"report_{number:02}" for number in range(2, pipelines))]
    cron = f"0 {(datetime.now(UTC).hour + 12) % 24} * * *"
    files = {f"pipelines/{name}.yml": PIPELINE.format(cron=cron) for name in names}
    write_files(folder, {"milkrun.yml": f"state: '{state_url}'" if state_url else "", **files})
    state = open_state(milkrun.Project(folder).environment())
    history = _History(state.runs._database)
    if not state_url:
        history.database.execute("PRAGMA cache_size = -500000")
    with state.transaction():
        for age in reversed(range(days)):
            for number, name in enumerate(names):
                size = LARGEST if (age, number) == (0, 1) else PARTNERS if number == 0 else 5 + (number < 4)
                history.add_run(name, LAST_DAY - timedelta(days=age), size, is_recent=age < 3)
            if age % 20 == 0:
                history.flush()
    if state_url:
        history.database.execute("ANALYZE")  # As autovacuum would have, over the years.
    state.close()


class _History:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._rows: dict[str, list[dict[str, Any]]] = {}
        self._position = 0
        self._searchable: set[tuple[str, int]] = set()

    def add_run(self, pipeline: str, day: date, size: int, *, is_recent: bool) -> None:
        """One delivery in a thousand has failed. A recent run was built again, and one report in ten changed."""
        key, at = f"default/{pipeline}/{day}", stamp(datetime.combine(day, time(6), UTC))
        report, times = ReportKey(key, "statement", ""), {"started_at": at, "ended_at": at}
        self._add(
            "runs", run_key=key, environment="default", pipeline=pipeline, run_id=str(day), scheduled_at=at,
            run_date=str(day), period_start=str(day - timedelta(days=1)), period_end=str(day), overrides="{}",
            status="succeeded", attempts=1, started_by="schedule", sends=1, live=1, **times,
        )  # fmt: skip
        for position, task in enumerate(["model", "statement"]):
            self._add(
                "tasks", run_key=key, task=task, item="", position=position, status="succeeded", attempts=1,
                headline="done", warnings="[]", details="{}", **times,
            )  # fmt: skip
        addresses = {f"P{number:05}": _address(pipeline, number) for number in range(size)}
        recipients = {Recipient.of(burst_key, "email", address): address for burst_key, address in addresses.items()}
        if (pipeline, size) not in self._searchable:
            self._searchable.add((pipeline, size))
            make_searchable(self.database, report, recipients)
        for who, address in reversed(recipients.items()):
            self._position += 1
            has_failed = self._position % 997 == 0
            both = {**report._asdict(), **who._asdict(), "address": address, "version": 1}
            both |= {"status": "failed" if has_failed else "sent", "detail": "the server answered 550" * has_failed}
            pipeline_key = f"default/{pipeline}"
            self._add(
                "deliveries", **both, attempts=1, updated_at=at, pipeline_key=pipeline_key, position=self._position
            )
            self._add("delivery_attempts", **both, ended_at=at)
        if is_recent:
            self._add_versions(report, list(addresses), datetime.fromisoformat(at))

    def _add_versions(self, report: ReportKey, keys: list[str], at: datetime) -> None:
        current = {key: 2 if place % 10 == 0 else 1 for place, key in enumerate(keys)}
        for number, versions in enumerate([dict.fromkeys(keys, 1), current], 1):
            build = Build(number=number, built_at=at, versions=versions)
            self._add("report_builds", **report._asdict(), build=number, contents=_json(build))
            for key in (key for key in keys if versions[key] == number):
                file = ReportFile("reports", f"{report.run_key}/key={key}/statement_v{number}.csv", 500, 20_000)
                version = Version(key, number, f"{number:064}.{0:064}", 500, [file], build=number)
                self._add(
                    "report_versions", **report._asdict(), burst_key=key, version=number, digest=version.digest,
                    contents=_json(version),
                )  # fmt: skip

    def _add(self, table: str, **row: Any) -> None:
        self._rows.setdefault(table, []).append(row)

    def flush(self) -> None:
        for table, rows in self._rows.items():
            for start in range(0, len(rows), _ROWS_IN_AN_INSERT):
                batch, one = rows[start : start + _ROWS_IN_AN_INSERT], f"({', '.join('?' * len(rows[0]))})"
                self.database.execute(
                    f"INSERT INTO {table} ({', '.join(rows[0])}) VALUES {', '.join([one] * len(batch))}",
                    *(value for row in batch for value in row.values()),
                )
        self._rows = {}


def _address(pipeline: str, number: int) -> str:
    return f"{pipeline}.{number}@partner{number}.example"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def delivery_pages() -> dict[str, str]:
    """Paths by name."""
    largest, one = f"/pipelines/invoices/runs/{LAST_DAY}", Recipient.of("P00010", "email", _address("invoices", 10))
    delivery = {"report": "statement", "key": one.burst_key, "channel": one.channel, "address": one.address_hash}
    return {
        "all deliveries": "/deliveries",
        "a rare word": "/deliveries?q=partner9137.example",
        "one partner": "/deliveries?q=partners.137@",
        "a common word": "/deliveries?q=example",
        "a common word, far back": "/deliveries?q=example&before=5000&page=19000",
        "a common word that is not among the latest": "/deliveries?q=report_",
        "no match": "/deliveries?q=nobody",
        "a common word and a rare status": "/deliveries?q=example&status=failed",
        "a common word and a pipeline": "/deliveries?q=example&pipeline=partners&status=sent",
        "a run with 200 deliveries": f"/pipelines/partners/runs/{LAST_DAY}",
        "a run with 10,000 deliveries": largest,
        "its outdated ones, filtered": f"{largest}?status=outdated&find=partner1",
        "one delivery": f"{largest}/delivery?{urlencode(delivery)}",
    }


def time_paths(folder: Path, paths: Mapping[str, str]) -> Iterator[tuple[str, float]]:
    """The median seconds for each, by name."""
    with serving(folder) as (url, _):
        for name, path in paths.items():
            yield name, fetched(url + path)[0]


if __name__ == "__main__":
    project = Path(sys.argv[1]).resolve()
    if not (project / "milkrun.yml").exists():
        fill(project, state_url="".join(sys.argv[2:]))
    for page, seconds in time_paths(project, _PAGES | delivery_pages()):
        print(f"{seconds * 1000:6.0f} ms  {page}")
