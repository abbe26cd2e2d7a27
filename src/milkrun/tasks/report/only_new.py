"""`only_new`: leaves each recipient the rows that no other run has brought them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from datetime import UTC, datetime
from functools import partial
from itertools import count

import pyarrow as pa

from milkrun.config.model.report import Report
from milkrun.config.templates.scope import scope_of
from milkrun.core.errors import MilkrunError
from milkrun.core.period import Period
from milkrun.core.text import some, to_json
from milkrun.delivery.channels.pool import Channels
from milkrun.delivery.envelope import envelopes_of
from milkrun.delivery.recipients import disregard_diverted
from milkrun.delivery.seen_rows import is_same_channel, rows_seen
from milkrun.state.deliveries import AFTER_APPROVAL, Recipient
from milkrun.state.report_rows import Feed, VersionRows
from milkrun.state.reports import ReportKey, VersionKey, group_key, key_without_group
from milkrun.tasks.context import TaskContext
from milkrun.tasks.report.addressing import Addressing, addressed
from milkrun.tasks.report.build import SheetRows
from milkrun.tasks.report.covers import Covers
from milkrun.tasks.report.deliver import send_context
from milkrun.tasks.report.feeds import digest, feeds_of, sheet_origins
from milkrun.warehouses.duckdb.dialect import DUCKDB
from milkrun.warehouses.types import Column

_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)
# By burst key: the id of each row, and its position in the sheet.
_Ids = dict[str | None, dict[str, int]]


class NewRows:
    """Recipients who lack the same rows form a group, and share files as those of one burst key do."""

    def __init__(
        self, context: TaskContext, report: Report, channels: Channels, covers: Covers, addressing: Addressing
    ) -> None:
        self._context, self._channels, self._covers, self._addressing = context, channels, covers, addressing
        self._report, self._key = report, ReportKey(context.run.key, context.name, context.item)
        self._sending, self._state = send_context(context), context.resources.state
        queries = [sheet.query for sheet in report.all_sheets.values()]
        # The same query gives other rows in another warehouse, or with other params.
        source = [queries, context.task.queried_warehouse, context.pipeline and context.pipeline.spec.params]
        self._row_key = sorted(report.row_key, key=str.lower)
        self.signature = digest(*source, self._row_key)
        feeds = feeds_of(context, Feed.of(self._key), self.signature)
        self._feeds, self.sheets = list(feeds), sheet_origins(report, feeds)
        # By group.
        self.rows: dict[str, VersionRows] = {}
        # The groups that have all their rows from other runs.
        self.caught_up: set[str] = set()
        self.warnings: list[str] = []

    def narrowed(self, to_open: Sequence[AbstractContextManager[SheetRows]], tables: ExitStack) -> list[SheetRows]:
        """The sheets with each group's rows under its key. They last as long as `tables`."""
        sheets = []
        for opening in to_open:
            # Read to its end, since a connection gives one result at a time.
            sheet = tables.enter_context(opening)
            table = tables.enter_context(sheet.engine.temporary_table(f"SELECT * FROM {sheet.relation}"))
            sheets.append(sheet._replace(relation=table))
        kept = {sheet.name: sheet.relation for sheet in sheets if not sheet.view.spec.shared}
        ids = {
            sheet.name: self._ids(sheet, kept[sheet.name], self.sheets[sheet.name].label)
            for sheet in sheets
            if sheet.name in kept
        }
        self._form_groups({key: [it for own in ids.values() for it in own.get(key, ())] for key in self._covers.rows})
        return [
            sheet._replace(relation=self._cut(sheet, kept[sheet.name], ids[sheet.name], tables), is_cut=True)
            if sheet.name in kept
            else sheet
            for sheet in sheets
        ]

    def _ids(self, sheet: SheetRows, table: str, label: str) -> _Ids:
        view, key = sheet.view, self._row_key
        positions = [view.position(name) for name in key] or list(range(len(view.columns)))
        texts = ", ".join(_identity(f"c{view.order[at]}", view.all_columns[at]) for at in positions)
        # With no key, equal rows are told apart by counting them.
        repeat = "1" if key else "row_number() OVER (PARTITION BY _burst_key, texts ORDER BY position)"
        rows = f"SELECT _burst_key, CAST(to_json([{texts}]) AS TEXT) AS texts, rowid AS position FROM {table}"
        # With the key's names, or after a change of key the order 7 would pass for the shipment 7.
        kind = to_json([label, *map(str.lower, key)])
        identity = f"md5(concat_ws(' ', {repeat}, texts, {DUCKDB.literal(kind)}))"
        query = f"SELECT _burst_key, {identity}, position FROM ({rows})"
        found: _Ids = {}
        repeated = None
        for batch in sheet.engine.stream(query):
            for burst_key, row_id, position in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                if found.setdefault(burst_key, {}).setdefault(row_id, position) != position:
                    repeated = position
        if repeated is not None:
            values = sheet.engine.fetch(f"SELECT {texts} FROM {table} WHERE rowid = {repeated}").rows[0]
            shown = (f"{name} {'NULL' if it is None else it}" for name, it in zip(key, values, strict=True))
            raise MilkrunError(
                f"{view.where} has two rows with {' and '.join(shown)}, so a later one would pass for sent; "
                'add columns to the "key" of "only_new" until it tells all rows apart'
            )
        return found

    def _form_groups(self, ids: dict[str, list[str]]) -> None:
        offered: dict[Recipient, VersionRows] = {}
        for key, own in ids.items():
            named = envelopes_of(self._sending, self._channels, key, self._addressing.messages(key))
            offered |= dict.fromkeys(named, VersionRows(own, dict(self._aliases(key))))
        record = self._context.resources.real.state.report_rows
        self._take_over(self._feeds[1:])
        seen_of = partial(rows_seen, self._sending, self._channels, record, self._key, self._feeds)
        seen = seen_of(offered)
        groups, lacking = self._served_groups(offered)
        built = self._state.report_rows.of_report(self._key)
        losing = self._guard_unsent_rows(ids, built, seen_of)
        waiting: dict[tuple[str, frozenset[str]], set[Recipient]] = {}
        for who in offered:
            if who in lacking:
                waiting.setdefault((who.burst_key, seen[who]), set()).add(who)
        left_out = {group: frozenset().union(*{seen[who] for who in own}) for group, own in groups.items()}
        # By group, the latest version that was handed over. No other group may take its key.
        received = self._state.deliveries.received(self._key).items()
        taken = dict(sorted((who.burst_key, numbers[-1]) for who, numbers in received))
        stored = {version: set(rows.ids) for version, rows in built.items()}
        # Whoever joins such a group is sent that version, so it must hold what they lack.
        alike = {
            (key, has): group
            for group, has in left_out.items()
            if stored.get((group, taken[group]), set()) == set(ids[key := key_without_group(group)]) - has
        }
        for (key, has), members in waiting.items():
            names = (group_key(key, number) for number in count(1))
            group = alike.get((key, has))
            group = next(name for name in names if name not in groups and name not in taken) if group is None else group
            groups.setdefault(group, set()).update(members)
            left_out[group] = has
        self._hand_out(ids, offered, groups, left_out)
        self.caught_up -= losing

    def _guard_unsent_rows(
        self,
        ids: dict[str, list[str]],
        built: dict[VersionKey, VersionRows],
        seen_of: Callable[[dict[Recipient, VersionRows]], dict[Recipient, frozenset[str]]],
    ) -> set[str]:
        """A stored message may be the last copy of rows that have left the query. Returns the groups with such."""
        received = self._state.deliveries.received(self._key)
        unsent = {
            each.recipient: each
            for each in self._state.deliveries.of_report(self._key)
            if each.recipient not in received and (each.burst_key, each.version) in built
        }
        gone: dict[VersionKey, VersionRows] = {}
        for key, number in {(each.burst_key, each.version) for each in unsent.values()}:
            rows, present = built[key, number], set(ids.get(key_without_group(key), ()))
            gone[key, number] = rows._replace(ids=[each for each in rows.ids if each not in present])
        at_stake = {who: rows for who, each in unsent.items() if (rows := gone[who.burst_key, each.version]).ids}
        seen = seen_of(at_stake) if at_stake else {}
        losing = [unsent[who] for who, rows in at_stake.items() if not seen[who].issuperset(rows.ids)]
        if not losing:
            return set()
        # What was withheld has been open to review, and its rows may have been taken out on purpose.
        due = [each for each in losing if each.status != "withheld" or each.detail == AFTER_APPROVAL]
        names = some(list(dict.fromkeys(each.address for each in due or losing)))
        fact = (
            f"the report that was built earlier has not reached {names}, and holds rows that the query no longer gives"
        )
        if due and self._context.options.send:
            send = self._context.run.command_line("send")
            raise MilkrunError(
                f"{fact}. A new one would lose them, so nothing was built.\n"
                f"`{send}` sends the stored report. To give those rows up, run it with --no-send",
                details={"needs_send": True},
            )
        self.warnings.append(f"{fact}. Its files stay, and no later run will send those rows")
        return {each.burst_key for each in losing}

    def _take_over(self, former: list[Feed]) -> None:
        """What this run built under a former name is its own. As another run's, it would leave this one empty."""
        state, run = self._state, self._context.run
        for report in (feed.report_in(run.environment, run.id) for feed in former):
            if state.reports.versions(report) and not state.reports.versions(self._key):
                state.renames.move_report(report, self._key)

    def _served_groups(self, offered: dict[Recipient, VersionRows]) -> tuple[dict[str, set[Recipient]], set[Recipient]]:
        """Whoever has this run's report stays in their group, as the record knows them by its key. Also the others."""
        disregard_diverted(self._sending, self._channels, self._key)
        served: dict[tuple[str, str], list[Recipient]] = {}
        for who in self._state.deliveries.received(self._key):
            served.setdefault((key_without_group(who.burst_key), who.address_hash), []).append(who)
        groups: dict[str, set[Recipient]] = {}
        environment, others = self._context.resources.environment, set()
        for who in offered:
            earlier = sorted(
                served.get((who.burst_key, who.address_hash), ()), key=lambda it: it.channel != who.channel
            )
            if earlier and is_same_channel(environment, earlier[0].channel, who.channel):
                groups.setdefault(earlier[0].burst_key, set()).add(who)
            else:
                others.add(who)
        return groups, others

    def _hand_out(
        self,
        ids: dict[str, list[str]],
        offered: dict[Recipient, VersionRows],
        groups: dict[str, set[Recipient]],
        left_out: dict[str, frozenset[str]],
    ) -> None:
        rows_by_key = dict(self._covers.rows)
        for key in {key_without_group(group) for group in groups} - groups.keys():
            del self._covers.rows[key]
        split = {key_without_group(group) for group in groups if group not in ids}
        for group, members in groups.items():
            key = key_without_group(group)
            self._covers.rows[group] = rows_by_key[key]
            aliases = offered[next(iter(members))].aliases
            self.rows[group] = VersionRows([each for each in ids[key] if each not in left_out[group]], aliases)
            if ids[key] and not self.rows[group].ids:
                self.caught_up.add(group)
            if key in split:
                self._addressing.members[group] = members

    def _cut(self, sheet: SheetRows, table: str, ids: _Ids, tables: ExitStack) -> str:
        keys: list[str | None] = []
        positions: list[int] = []
        served = set()
        for group, rows in self.rows.items():
            served.add(key := key_without_group(group))
            own = ids.get(key, {})
            positions += (own[each] for each in rows.ids if each in own)
            keys += [group] * (len(positions) - len(keys))
        # Rows for nobody stay, to be complained of.
        for other in ids.keys() - served:
            positions += ids[other].values()
            keys += [other] * len(ids[other])
        chosen = pa.table({"position": pa.array(positions, pa.int64()), "key": pa.array(keys, pa.string())})
        with sheet.engine.arrow_relation(chosen) as relation:
            query = f"""SELECT kept.* REPLACE (chosen.key AS _burst_key)
                        FROM {table} AS kept JOIN {relation} AS chosen ON kept.rowid = chosen.position
                        ORDER BY chosen.position"""
            return tables.enter_context(sheet.engine.temporary_table(query))

    def _aliases(self, key: str) -> Iterator[tuple[str, str]]:
        """A drop's folder may hold the date. It is one recipient all the same."""
        context, day = self._context, _ANY_TIME.date()
        timeless = context.run._replace(at=_ANY_TIME, period=Period(day, day))
        for send in (send for send in self._report.send if send.stage):
            for row in self._covers.rows[key]:
                scope = context.scope_for(row)
                fixed = scope | {name: it for name, it in scope_of(timeless, "").items() if name in ("run", "period")}
                (own,), (lasting,) = (
                    envelopes_of(self._sending, self._channels, key, [addressed(send, it)]) for it in (scope, fixed)
                )
                yield own.address_hash, lasting.address_hash


def _identity(value: str, column: Column) -> str:
    """A text that outlasts a change of the time zone, or of a number's type."""
    if column.type.kind == "timestamptz":
        return f"CAST(timezone('UTC', {value}) AS TEXT)"
    text = DUCKDB.text(value, column.type)
    return rf"regexp_replace({text}, '\.0*$|(\.\d*[1-9])0+$', '\1')" if column.type.is_number else text
