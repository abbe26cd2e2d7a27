"""The rows in each version of an `only_new` report.

Who has seen a row is not stored. It follows from the delivery record, so the two cannot disagree.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from milkrun.state.database import Database
from milkrun.state.deliveries import HANDED_OVER, Diversion, Recipient, diversion_of
from milkrun.state.reports import OF_REPORT, ReportKey, VersionKey

# In hexadecimal digits. A version's ids are stored one after the other.
ID_LENGTH = 32


class Feed(NamedTuple):
    """The reports of one task, over all its runs."""

    pipeline: str
    task: str
    item: str

    @classmethod
    def of(cls, report: ReportKey) -> "Feed":
        return cls(report.run_key.split("/")[1], report.task, report.item)


class VersionRows(NamedTuple):
    ids: list[str]
    # For an address that changes with the date, as a drop's folder may: by its hash, one that does not.
    aliases: dict[str, str]

    def alias(self, who: Recipient) -> str:
        return self.aliases.get(who.address_hash, who.address_hash)


class HandOver(NamedTuple):
    who: Recipient
    diversion: Diversion | None


class ReportRows:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def add(self, report: ReportKey, signature: str, rows: Mapping[VersionKey, VersionRows]) -> None:
        """`signature` stands for the report's queries, by which a renamed task is known."""
        self._database.execute_many(
            f"DELETE FROM report_rows WHERE {OF_REPORT} AND burst_key = ? AND version = ?",
            [(*report, *version) for version in rows],
        )
        self._database.execute_many(
            "INSERT INTO report_rows VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [
                (*report, *version, signature, msgspec.json.encode(own.aliases).decode(), "".join(own.ids))
                for version, own in rows.items()
                if own.ids
            ],
        )

    def of_report(self, report: ReportKey) -> dict[VersionKey, VersionRows]:
        found = self._database.rows(f"SELECT * FROM report_rows WHERE {OF_REPORT}", *report)
        return {(row["burst_key"], row["version"]): _decoded(row["row_ids"], row["aliases"]) for row in found}

    def signatures(self, item: str) -> dict[Feed, set[str]]:
        query = """SELECT DISTINCT pipeline, task, signature FROM report_rows JOIN runs USING (run_key)
                   WHERE item = ? AND environment = ?"""
        found: dict[Feed, set[str]] = {}
        for row in self._database.rows(query, item, self._environment):
            found.setdefault(Feed(row["pipeline"], row["task"], item), set()).add(row["signature"])
        return found

    def handed_over(self, feeds: Iterable[Feed], but: ReportKey) -> Iterator[tuple[VersionRows, list[HandOver]]]:
        """Each version that somebody has, or may have. Only one run's are held at a time."""
        joined = " UNION ".join(
            f"""SELECT run_key, burst_key, version, channel, address_hash, {table}.detail
                FROM report_rows JOIN runs USING (run_key) JOIN {table} USING (run_key, task, item, burst_key, version)
                WHERE environment = ? AND pipeline = ? AND task = ? AND item = ? AND {table}.status IN {HANDED_OVER}"""
            for table in ("deliveries", "delivery_attempts")
        )
        for feed in feeds:
            by_run: dict[str, dict[VersionKey, list[HandOver]]] = {}
            for row in self._database.rows(joined, *(self._environment, *feed) * 2):
                who = Recipient(row["burst_key"], row["channel"], row["address_hash"])
                versions = by_run.setdefault(row["run_key"], {})
                versions.setdefault((who.burst_key, row["version"]), []).append(
                    HandOver(who, diversion_of(row["detail"]))
                )
            for run_key, versions in by_run.items():
                if (report := ReportKey(run_key, feed.task, feed.item)) != but:
                    yield from (
                        (rows, versions[key]) for key, rows in self.of_report(report).items() if key in versions
                    )


def _decoded(ids: str, aliases: str) -> VersionRows:
    return VersionRows([ids[at : at + ID_LENGTH] for at in range(0, len(ids), ID_LENGTH)], msgspec.json.decode(aliases))
