"""The rows in each version of an `only_new` report.

Who has seen a row is not stored. It follows from the delivery record, so the two cannot disagree.
"""

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from milkrun.state.database import Database
from milkrun.state.deliveries import HANDED_OVER, Diversion, Recipient, diversion_of
from milkrun.state.reports import OF_REPORT, ReportKey, VersionKey, key_without_group

# Hexadecimal digits. A version's ids are stored one after the other.
_ID = re.compile(".{32}")
# A burst key, and the hash of an address. It is the same in all runs, whatever the group or the date.
Person = tuple[str, str]


class Feed(NamedTuple):
    """The reports of one task, over all its runs."""

    pipeline: str
    task: str
    item: str

    @classmethod
    def of(cls, report: ReportKey) -> "Feed":
        return cls(report.run_key.split("/")[1], report.task, report.item)

    def report_in(self, environment: str, run_id: str) -> ReportKey:
        return ReportKey(f"{environment}/{self.pipeline}/{run_id}", self.task, self.item)


class SheetOrigin(NamedTuple):
    # Part of its rows' ids. It outlasts a change of the sheet's name.
    label: str
    query_digest: str


class FeedHistory(NamedTuple):
    signatures: set[str]
    run_ids: set[str]
    # By name: every sheet that it has had, as it last was.
    sheets: dict[str, SheetOrigin]


class VersionRows(NamedTuple):
    ids: list[str]
    # For an address that changes with the date, as a drop's folder may: by its hash, one that does not.
    aliases: dict[str, str]

    def person(self, who: Recipient) -> Person:
        return key_without_group(who.burst_key), self.aliases.get(who.address_hash, who.address_hash)


class HandOver(NamedTuple):
    person: Person
    channel: str
    diversion: Diversion | None


class ReportRows:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def add(
        self,
        report: ReportKey,
        signature: str,
        sheets: Mapping[str, SheetOrigin],
        rows: Mapping[VersionKey, VersionRows],
        sent: Container[VersionKey],
    ) -> None:
        """`signature` is that by which a renamed task is known. A `sent` version keeps its rows on record."""
        self._database.execute_many(
            f"DELETE FROM report_rows WHERE {OF_REPORT} AND burst_key = ? AND version = ?",
            [(*report, *version) for version in rows if version not in sent],
        )
        self._database.execute_many(
            "INSERT INTO report_rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            [
                (*report, *version, signature, _json(sheets), _json(own.aliases), "".join(own.ids))
                for version, own in rows.items()
                if own.ids
            ],
        )

    def of_report(self, report: ReportKey) -> dict[VersionKey, VersionRows]:
        found = self._database.rows(f"SELECT * FROM report_rows WHERE {OF_REPORT}", *report)
        return {
            (row["burst_key"], row["version"]): VersionRows(
                _ID.findall(row["row_ids"]), msgspec.json.decode(row["aliases"])
            )
            for row in found
        }

    def histories(self, item: str) -> dict[Feed, FeedHistory]:
        query = "SELECT DISTINCT task, signature, run_key, sheets FROM report_rows WHERE item = ? ORDER BY run_key"
        found: dict[Feed, FeedHistory] = {}
        for row in self._database.rows(query, item):
            environment, pipeline, run_id = row["run_key"].split("/")
            if environment == self._environment:
                history = found.setdefault(Feed(pipeline, row["task"], item), FeedHistory(set(), set(), {}))
                history.signatures.add(row["signature"])
                history.run_ids.add(run_id)
                history.sheets.update(msgspec.json.decode(row["sheets"], type=dict[str, SheetOrigin]))
        return found

    def handed_over(
        self, feeds: Iterable[Feed], but: ReportKey, wanted: Mapping[str, set[str]]
    ) -> Iterator[tuple[set[str], list[HandOver]]]:
        """Of each version that somebody has or may have: those of its rows that are `wanted` for its burst key.

        Only one run's are held at a time, and its deliveries are read only if it has such rows.
        """
        runs = """SELECT run_key FROM runs WHERE environment = ? AND pipeline = ? AND EXISTS (
                      SELECT 1 FROM report_rows WHERE report_rows.run_key = runs.run_key AND task = ? AND item = ?)"""
        for feed in feeds:
            for run in self._database.rows(runs, self._environment, *feed):
                if (report := ReportKey(run["run_key"], feed.task, feed.item)) != but:
                    yield from self._handed_over_by(report, wanted)

    def _handed_over_by(
        self, report: ReportKey, wanted: Mapping[str, set[str]]
    ) -> Iterator[tuple[set[str], list[HandOver]]]:
        found: dict[VersionKey, tuple[set[str], dict[str, str], list[HandOver]]] = {}
        query = f"SELECT burst_key, version, aliases, row_ids FROM report_rows WHERE {OF_REPORT}"
        for key, number, aliases, ids in map(dict.values, self._database.rows(query, *report)):
            if in_common := wanted.get(key_without_group(key), set()).intersection(_ID.findall(ids)):
                found[key, number] = in_common, msgspec.json.decode(aliases), []
        if not found:
            return
        query = " UNION ".join(
            f"""SELECT burst_key, version, channel, address_hash, detail FROM {table}
                WHERE {OF_REPORT} AND status IN {HANDED_OVER}"""
            for table in ("deliveries", "delivery_attempts")
        )
        for key, number, channel, address, detail in map(dict.values, self._database.rows(query, *report, *report)):
            if version := found.get((key, number)):
                _, aliases, hand_overs = version
                person = key_without_group(key), aliases.get(address, address)
                hand_overs.append(HandOver(person, channel, diversion_of(detail)))
        yield from ((in_common, hand_overs) for in_common, _, hand_overs in found.values() if hand_overs)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
