"""How many people a button would mail, as far as that can be known without opening a warehouse."""

from collections.abc import Collection, Iterator
from email.utils import getaddresses
from typing import NamedTuple

from milkrun.config.model.pipeline import Task
from milkrun.config.pipelines import Pipeline
from milkrun.runner.undelivered import sending_reports
from milkrun.state.deliveries import HANDED_OVER, Recipient
from milkrun.state.store import State


class Audience(NamedTuple):
    deliveries: int
    people: int
    # False if the rows of a query, or a variable, decide. The figures are then those of the latest run that had any.
    is_exact: bool = True

    @classmethod
    def of(cls, recipients: Collection[Recipient], *, is_exact: bool = True) -> "Audience":
        return cls(len(recipients), len({who.address_hash for who in recipients}), is_exact)

    @property
    def may_be_several(self) -> bool:
        return self.deliveries > 1 or not self.is_exact


def audience_of_run(state: State, pipeline: Pipeline, run_key: str | None, tasks: Collection[str] = ()) -> Audience:
    """Of a run that sends. Those who have its report already get nothing."""
    reports = {name: pipeline.tasks[name] for name in sending_reports(pipeline) if not tasks or name in tasks}
    own = state.deliveries.of_run(run_key) if run_key and reports else []
    # By task and for_each row.
    expected = {(name, "", who) for name, task in reports.items() if _is_fixed(task) for who in _written(task)}
    if open_ended := {name for name, task in reports.items() if not _is_fixed(task)}:
        earlier = state.views.latest_with_deliveries(pipeline.name)
        known = own or (state.deliveries.of_run(earlier) if earlier else [])
        expected |= {(each.task, each.item, each.recipient) for each in known if each.task in open_ended}
    # What went to an outbox or a tester is sent again once the channel is real.
    reached = (each for each in own if each.status in HANDED_OVER and not each.diversion)
    expected -= {(each.task, each.item, each.recipient) for each in reached}
    return Audience.of([who for _, _, who in expected], is_exact=not open_ended)


def _is_fixed(task: Task) -> bool:
    assert task.report
    texts = (text for send in task.report.send for text in (*send.to, *send.cc, *send.bcc))
    return task.for_each is None and not task.report.burst and not any("{" in text for text in texts)


def _written(task: Task) -> Iterator[Recipient]:
    """A drop, and a channel that needs no address, count as one."""
    assert task.report
    for number, send in enumerate(task.report.send):
        texts = [*send.to, *send.cc, *send.bcc]
        addresses = [address for _, address in getaddresses([text.replace(";", ",") for text in texts]) if address]
        yield from (Recipient.of("", send.channel, each) for each in addresses or [f"the send {number}"])
