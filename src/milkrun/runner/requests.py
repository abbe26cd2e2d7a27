"""What people have asked the scheduler to do."""

from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from milkrun.state.backfills import Backfill
from milkrun.state.deliveries import Recipient
from milkrun.state.reports import ReportKey
from milkrun.state.requests import QueuedRequest
from milkrun.state.store import State

if TYPE_CHECKING:
    from milkrun.delivery.recipients import Selection


class RequestArguments(Struct, omit_defaults=True):
    """As a queued request keeps them."""

    # Empty for a run that is named by its time.
    run_key: str = ""
    # None: a run sends, and a retry does as the attempt before it.
    send: bool | None = None
    reload: bool = False
    tasks: tuple[str, ...] = ()
    # "unsent", "ask again", or what --resend takes.
    resend: tuple[str, ...] = ()
    # One delivery: its task, for_each row, burst key, channel and the hash of its address.
    delivery: tuple[str, str, str, str, str] | None = None
    # The number of deliveries that the person has agreed to.
    at_most: int | None = None
    # A request for approval, all of which is to be sent.
    approval: str = ""

    @classmethod
    def of(cls, request: QueuedRequest) -> "RequestArguments":
        return msgspec.convert(request.arguments, cls)

    def selection(self) -> "Selection":
        from milkrun.delivery.recipients import Selection  # A run with no report loads no channel.

        if self.delivery:
            return Selection(one=(ReportKey(self.run_key, *self.delivery[:2]), Recipient(*self.delivery[2:])))
        if self.resend in (("unsent",), ("ask again",)):
            return Selection(unsent=True, asks_again=self.resend != ("unsent",))
        return Selection.of_resend(self.resend)


def runnable_backfills(state: State) -> list[Backfill]:
    """Those that the scheduler carries out, unless their pipeline has been suspended since."""
    jobs = [job for job in state.backfills.running() if not job.ticket]
    return [job for job in jobs if not job.is_paused_by(state.suspensions.of(job.pipeline).values())]
