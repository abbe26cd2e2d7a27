"""Finds deliveries across all runs.

Texts are searched in `delivery_recipients`, which has one row for each recipient of a report however often it ran.
Indexes lead from there to the latest deliveries, so the length of the history does not count.
"""

import re
from typing import NamedTuple

import msgspec

from milkrun.core.errors import UsageError, suggest
from milkrun.state.database import Database
from milkrun.state.deliveries import SHOWN_STATUSES, Delivery, address_hash

# As the indexes spell it.
SHOWN_STATUS = """(CASE WHEN status <> 'sent' THEN status WHEN substr(detail, 1, 11) = 'written to ' THEN 'written'
    WHEN substr(detail, 1, 14) = 'redirected to ' THEN 'redirected' ELSE status END)"""
IS_THEIRS = """d.address_hash = r.address_hash AND d.burst_key = r.burst_key AND d.task = r.task AND d.item = r.item
    AND d.pipeline_key = r.environment || '/' || r.pipeline"""
# A common word fills a page from these, without a look at each of its many recipients.
NEAREST_DELIVERIES = 2000
_LONGEST_TEXT = 400
_LAST_POSITION = 2**62


def matching(environment: str, text: str, pipeline: str = "") -> tuple[str, list[str]]:
    """A condition on `delivery_recipients AS r`, and its values.

    Each word must be a part of the address, burst key, for_each row, task or pipeline, or the whole real address.
    """
    if len(text) > _LONGEST_TEXT:
        raise UsageError(f"a search has at most {_LONGEST_TEXT} characters; give a part of the address or name")
    text = text.encode(errors="replace").decode().replace("\0", " ")
    # As a mail program copies it: Ana Diaz <ana@example.com>.
    if named := re.fullmatch(r"[^<>]*<([^<>]+@[^<>]+)>\s*", text):
        text = named[1]
    conditions, values = ["r.environment = ?"], [environment]
    if pipeline:
        conditions.append("r.pipeline = ?")
        values.append(pipeline)
    for word in text.casefold().split():
        word = word.strip("\"'<>(),;").removeprefix("mailto:") if "@" in word else word
        conditions.append("(r.search_text LIKE ? ESCAPE '!' OR r.address_hash = ?)")
        values += ["%" + re.sub("[%_!]", r"!\g<0>", word) + "%", address_hash(word)]
    return " AND ".join(conditions), values


def require_status(status: str, known: tuple[str, ...] = SHOWN_STATUSES) -> None:
    if status and status not in known:
        raise UsageError(f'a delivery has no status "{status}"; {suggest(status, known)}')


class Hit(NamedTuple):
    # Deliveries are numbered as they first go on record.
    position: int
    delivery: Delivery


class DeliverySearch:
    def __init__(self, database: Database, environment: str) -> None:
        self._database = database
        self._environment = environment

    def find(
        self, text: str, *, pipeline: str = "", status: str = "", limit: int, before: int = 0, after: int = 0
    ) -> list[Hit]:
        """The latest first: of all, or of those next to the position that `before` or `after` gives."""
        require_status(status)
        matches, values = matching(self._environment, text, pipeline)
        order, within, end = ("ASC", "<=", _LAST_POSITION) if after else ("DESC", ">=", 0)
        wanted = f"d.position > {after:d}" if after else f"d.position < {before or _LAST_POSITION:d}"
        wanted += f" AND {SHOWN_STATUS} = '{status}'" if status else ""
        # As a value, a subquery is run for each row in turn, and Postgres cannot make it a join with all recipients.
        rows = self._database.rows(
            f"""SELECT * FROM (
                    SELECT * FROM deliveries AS d WHERE {wanted} ORDER BY position {order} LIMIT {NEAREST_DELIVERIES}
                ) AS d WHERE (SELECT 1 FROM delivery_recipients AS r WHERE {IS_THEIRS} AND {matches} LIMIT 1) = 1
                ORDER BY position {order} LIMIT {limit:d}""",
            *values,
        )
        beyond = f"SELECT 1 FROM deliveries AS d WHERE {wanted} ORDER BY position LIMIT 1 OFFSET {NEAREST_DELIVERIES}"
        if len(rows) < limit and self._database.rows(beyond):
            # The first N deliveries are among the first N of each of the N recipients who come first.
            theirs = f"SELECT position FROM deliveries AS d WHERE {IS_THEIRS} AND {wanted} ORDER BY position {order}"
            rows = self._database.rows(
                f"""WITH leaders AS MATERIALIZED (
                        SELECT r.*, ({theirs} LIMIT 1) AS head FROM delivery_recipients AS r WHERE {matches}
                        ORDER BY head {order} NULLS LAST LIMIT {limit:d}
                    ), bounded AS MATERIALIZED (
                        SELECT r.*, coalesce(({theirs} LIMIT 1 OFFSET {limit:d}), {end}) AS tail FROM leaders AS r
                    )
                    SELECT d.* FROM bounded AS r CROSS JOIN deliveries AS d
                    WHERE {IS_THEIRS} AND {wanted} AND d.position {within} r.tail
                    ORDER BY d.position + 0 {order} LIMIT {limit:d}""",
                *values,
            )
        hits = [Hit(row["position"], msgspec.convert(row, Delivery)) for row in rows]
        return hits[::-1] if after else hits
