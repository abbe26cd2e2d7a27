"""How many people a button would mail, as far as that can be known without opening a warehouse."""

from collections.abc import Collection, Iterator
from email.utils import getaddresses
from typing import NamedTuple

from milkrun.config.model.send import Send
from milkrun.config.pipelines import Pipeline
from milkrun.config.templates.render import render_with_variables
from milkrun.config.templates.scope import Scope, scope_of
from milkrun.core.errors import MilkrunError
from milkrun.core.run import Run
from milkrun.runner.undelivered import sending_reports
from milkrun.state.deliveries import HANDED_OVER, Recipient
from milkrun.state.store import State


class Audience(NamedTuple):
    deliveries: int
    people: int
    # False if the rows of a query decide. The figures then rest on the latest run that had any.
    is_exact: bool = True
    # Such reports that were never built. The figures leave them out.
    uncounted: tuple[str, ...] = ()

    @classmethod
    def of(cls, recipients: Collection[Recipient]) -> "Audience":
        return cls(len(recipients), len({who.address_hash for who in recipients}))

    @property
    def may_be_several(self) -> bool:
        return self.deliveries > 1 or not self.is_exact


def audience_of_run(
    state: State, pipeline: Pipeline, run: Run, tasks: Collection[str] = (), *, as_if_new: bool = False
) -> Audience:
    """Of a run that sends. Those who have its report already get nothing."""
    own = [] if as_if_new else state.deliveries.of_run(run.key)
    # Each with its task and for_each row.
    expected: set[tuple[str, str, Recipient]] = set()
    from_rows, uncounted = False, []
    for name in sorted(sending_reports(pipeline) & set(tasks or pipeline.tasks)):
        task, rows = pipeline.tasks[name], {("", "")}
        assert task.report
        if task.report.burst or task.for_each is not None or task.report.address_queries:
            latest = state.views.latest_with_deliveries(pipeline.name, name)
            known = [each for each in own if each.task == name]
            known = known or [each for each in (state.deliveries.of_run(latest) if latest else ()) if each.task == name]
            expected |= {(name, each.item, each.recipient) for each in known}
            from_rows, rows = True, {(each.item, each.burst_key) for each in known}
            uncounted += [] if known else [name]
        # Today's file may name more than the record does.
        sends = [send for send in task.report.send if send.to or send.cc or send.bcc or rows == {("", "")}]
        written = [who for send in sends for who in _written(send, scope_of(run, name, None))]
        expected |= {(name, item, who._replace(burst_key=key)) for item, key in rows for who in written}
    # What went to an outbox or a tester is sent again once the channel is real.
    reached = (each for each in own if each.status in HANDED_OVER and not each.diversion)
    expected -= {(each.task, each.item, each.recipient) for each in reached}
    return Audience.of([who for _, _, who in expected])._replace(is_exact=not from_rows, uncounted=tuple(uncounted))


def _written(send: Send, scope: Scope) -> Iterator[Recipient]:
    """Those that need no row. A drop, and a channel that needs no address, count as one."""
    if not (send.to or send.cc or send.bcc):
        yield Recipient.of("", send.channel, f"{send.stage} {send.path}")
    for template in send.written_addresses:
        try:
            text = render_with_variables(template, scope)
        except MilkrunError:
            continue
        addresses = getaddresses([text.replace(";", ",")]) if "@" in text else [("", each) for each in text.split(",")]
        yield from (Recipient.of("", send.channel, address.strip()) for _, address in addresses if address.strip())
