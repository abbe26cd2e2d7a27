"""One run's deliveries, counted and listed. A run may have very many, so only those that are shown are read whole."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec

from milkrun.state.database import Database
from milkrun.state.deliveries import HANDED_OVER, IS_WAITING, SHOWN_STATUSES, Delivery, is_outdated
from milkrun.state.delivery_search import IS_THEIRS, SHOWN_STATUS, matching, require_status
from milkrun.state.reports import OF_REPORT, Build

OUTDATED = "outdated"
_SAME_KEY = "{0}.run_key = d.run_key AND {0}.task = d.task AND {0}.item = d.item AND {0}.burst_key = d.burst_key"
# As in `Deliveries.received`. The first case spares most deliveries a look at their attempts.
_VERSION_HELD = f"""CASE WHEN d.status = 'sending' OR d.status IN {HANDED_OVER} AND d.attempts = 1 THEN d.version ELSE (
    SELECT max(a.version) FROM delivery_attempts AS a WHERE {_SAME_KEY.format("a")} AND a.channel = d.channel
        AND a.address_hash = d.address_hash AND a.status IN {HANDED_OVER}) END"""
_IS_NAMED = "CASE d.status WHEN 'withdrawn' THEN 0 ELSE d.is_named END"


class Standing(NamedTuple):
    """A delivery, and where it leaves its recipient."""

    delivery: Delivery
    # The newest version that they have, or may have.
    version_held: int | None
    is_outdated: bool
    # By the report's latest build.
    is_named: bool


class DeliveryCounts(NamedTuple):
    total: int
    # By shown status, and OUTDATED. None is zero.
    by_status: dict[str, int]
    # Whom a send is for: "unsent", "changed", "unknown" and "all".
    groups: dict[str, int]


class RunDeliveries:
    """It includes the withdrawn ones. Each delivery is known by its position."""

    def __init__(self, database: Database, environment: str, run_key: str) -> None:
        self._database = database
        self._environment = environment
        self._run_key = run_key

    def counts(self) -> DeliveryCounts:
        rows = self._database.rows(
            f"""SELECT {SHOWN_STATUS} AS shown, count(*) AS number, sum({_IS_NAMED}) AS named,
                    count(CASE WHEN {IS_WAITING} THEN 1 END) AS waiting
                FROM deliveries AS d WHERE run_key = ? GROUP BY 1""",
            self._run_key,
        )
        found = Counter({row["shown"]: row["number"] for row in rows})
        by_status = {status: found[status] for status in SHOWN_STATUSES} | {OUTDATED: len(self._outdated)}
        groups = {
            "unsent": sum(row["waiting"] for row in rows),
            "changed": sum(self._outdated.values()),
            "unknown": found["unknown"],
            "all": sum(row["named"] for row in rows),
        }
        return DeliveryCounts(found.total(), {word: number for word, number in by_status.items() if number}, groups)

    def positions(self, text: str = "", status: str = "") -> list[int]:
        """Of those that match, the failed and unknown ones first. `status` may also be OUTDATED."""
        require_status(status, (*SHOWN_STATUSES, OUTDATED))
        where, values = "run_key = ?", [self._run_key]
        if text:
            matches, its_values = matching(self._environment, text)
            where += f" AND (SELECT 1 FROM delivery_recipients AS r WHERE {IS_THEIRS} AND {matches} LIMIT 1) = 1"
            values += its_values
        if status in SHOWN_STATUSES:
            # With the ||, the index of all runs' deliveries by status is not used.
            where += f" AND {SHOWN_STATUS} || '' = '{status}'"
        rows = self._database.rows(
            f"""SELECT position FROM deliveries AS d WHERE {where}
                ORDER BY status NOT IN ('failed', 'unknown'), task, item, burst_key, channel, address""",
            *values,
        )
        return [row["position"] for row in rows if status != OUTDATED or row["position"] in self._outdated]

    def standings(self, positions: Sequence[int]) -> list[Standing]:
        rows = self._database.rows(
            f"""SELECT *, {_VERSION_HELD} AS held, {_IS_NAMED} AS named FROM deliveries AS d
                WHERE position IN ({", ".join(map(str, [0, *positions]))}) AND run_key || '' = ?""",
            self._run_key,
        )
        by_position = {row["position"]: row for row in rows}
        return [
            Standing(msgspec.convert(row, Delivery), row["held"], position in self._outdated, bool(row["named"]))
            for position in positions
            if (row := by_position.get(position))
        ]

    def standing(self, task: str, item: str, burst_key: str, channel: str, address_hash: str) -> Standing | None:
        rows = self._database.rows(
            f"SELECT position FROM deliveries WHERE {OF_REPORT} AND burst_key = ? AND channel = ? AND address_hash = ?",
            *(self._run_key, task, item, burst_key, channel, address_hash),
        )
        return next(iter(self.standings([row["position"] for row in rows])), None)

    @cached_property
    def _outdated(self) -> dict[int, bool]:
        """By position, whether the report still names them."""
        rows = self._database.rows(
            f"""SELECT d.task, d.item, d.burst_key, position, {_IS_NAMED} AS named,
                    held.digest AS held, other.version, other.digest
                FROM (SELECT DISTINCT run_key, task, item, burst_key FROM report_versions
                      WHERE run_key = ? AND version > 1) AS rebuilt
                CROSS JOIN deliveries AS d CROSS JOIN report_versions AS held CROSS JOIN report_versions AS other
                WHERE {_SAME_KEY.format("rebuilt")} AND {_SAME_KEY.format("held")} AND {_SAME_KEY.format("other")}
                    AND held.version = {_VERSION_HELD} AND other.version <> held.version AND d.run_key = ?""",
            *(self._run_key, self._run_key),
        )
        current = {report: self._current(*report) for report in {(row["task"], row["item"]) for row in rows}}
        return {
            row["position"]: bool(row["named"])
            for row in rows
            if current[row["task"], row["item"]].get(row["burst_key"]) == row["version"]
            and is_outdated(row["held"], row["digest"])
        }

    def _current(self, task: str, item: str) -> dict[str, int]:
        """By burst key, the versions of the latest build."""
        query = f"SELECT contents FROM report_builds WHERE {OF_REPORT} ORDER BY build DESC LIMIT 1"
        (latest,) = self._database.rows(query, self._run_key, task, item)
        return msgspec.json.decode(latest["contents"], type=Build).versions
