"""Which rows of an `only_new` report have reached whom in other runs, and the guard against sending one twice."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache

from milkrun.config.environment import Environment
from milkrun.config.model.channels import MailSettings
from milkrun.delivery.channels.drop import DROP
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.context import SendContext
from milkrun.state.deliveries import Diversion, Recipient
from milkrun.state.report_rows import Feed, Person, ReportRows, VersionRows
from milkrun.state.reports import ReportKey, Version, VersionKey, key_without_group


def is_same_channel(environment: Environment, old: str, new: str) -> bool:
    """An address stays one recipient when its channel is renamed, or its mail leaves by another server."""
    is_gone = old not in environment.channels and old.removeprefix(DROP) not in environment.stages
    are_mail = all(isinstance(environment.channels.get(name), MailSettings) for name in (old, new))
    return old == new or is_gone or are_mail


def rows_seen(
    context: SendContext,
    channels: Channels,
    record: ReportRows,
    report: ReportKey,
    feeds: Iterable[Feed],
    offered: Mapping[Recipient, VersionRows],
) -> dict[Recipient, frozenset[str]]:
    """Those of the rows on offer to each recipient that another run has handed over to them.

    All who have seen the same share one set, or a long list of addresses would multiply time and memory.
    """
    people: dict[Person, list[Recipient]] = {}
    wanted: dict[str, set[str]] = {}
    for who, rows in offered.items():
        people.setdefault(rows.person(who), []).append(who)
    for key, rows in {(who.burst_key, id(rows)): rows for who, rows in offered.items()}.items():
        wanted.setdefault(key_without_group(key[0]), set()).update(rows.ids)
    # What each earlier version has of the rows on offer, and which of those each recipient got.
    shares: list[set[str]] = []
    got: dict[Recipient, list[int]] = {who: [] for who in offered}
    environment = context.resources.environment

    @cache
    def counts(old: str, diversion: Diversion | None, new: str) -> bool:
        """What went to an outbox or a tester stops counting once the channel leads elsewhere."""
        is_as_then = not diversion or (new in environment.channels and diversion == channels.get(new).diversion)
        return is_as_then and is_same_channel(environment, old, new)

    for in_common, hand_overs in record.handed_over(feeds, report, wanted):
        for person, channel, diversion in hand_overs:
            for who in people.get(person, ()):
                if counts(channel, diversion, who.channel):
                    got[who].append(len(shares))
        shares.append(in_common)
    distinct: dict[frozenset[str], frozenset[str]] = {}

    @cache
    def united(*positions: int) -> frozenset[str]:
        ids = frozenset[str]().union(*(shares[at] for at in positions))
        return distinct.setdefault(ids, ids)

    return {who: united(*positions) for who, positions in got.items()}


@contextmanager
def overtaken(
    context: SendContext,
    channels: Channels,
    report: ReportKey,
    versions: Mapping[Recipient, Version],
) -> Iterator[dict[Recipient, str | None]]:
    """Those whom another run has sent rows of their version since it was built. No other sends inside the block.

    Each comes with the reason why the message cannot go, or with None if they have all its rows.
    """
    state = context.resources.state
    if not (stored := state.report_rows.of_report(report)):
        yield {}
        return
    feed = Feed.of(report)
    with state.locks.hold(
        "/".join(["only_new", *feed]), context.stop, lambda: context.progress("waiting for its turn")
    ):
        # A resend or a correction repeats rows on purpose.
        exempt = state.deliveries.received(report)
        offered = {who: stored[it.key] for who, it in versions.items() if it.key in stored and who not in exempt}
        seen = rows_seen(context, channels, state.report_rows, report, [feed], offered)

        @cache
        def lacking(version: VersionKey, has: frozenset[str]) -> int:
            return sum(each not in has for each in stored[version].ids)

        left = {who: lacking(versions[who].key, has) for who, has in seen.items()}
        yield {
            who: _partly_seen(context, rows) if rows else None
            for who, rows in left.items()
            if rows < len(offered[who].ids)
        }


def _partly_seen(context: SendContext, lacking: int) -> str:
    run, send = map(context.run.command_line, ("run", "send"))
    return (
        f"another run has sent them some of these rows, and they lack {lacking:,}. "
        f"For only those: {run}. For all of them: `{send} --to ADDRESS`"
    )
