"""What sending needs of its caller, which is a report task or `milkrun send`."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from milkrun.core.run import Run
from milkrun.core.stop import Stop
from milkrun.resources import Resources
from milkrun.stages.base import Stage
from milkrun.state.approvals import ApprovalTerms


class SendContext(NamedTuple):
    resources: Resources
    run: Run
    stop: Stop
    progress: Callable[[str], None]
    # Gives an empty folder that is removed afterwards.
    scratch: Callable[[], AbstractContextManager[Path]]
    # Raises Stopped if the run has been cancelled, or the task suspended.
    check_controls: Callable[[], None]
    # Sending adds a warning for each link that ends before its lifetime is over.
    short_links: list[str]
    # Gives what the report has under `approve` today. It takes the stored terms, for names that only a run knows.
    approval_terms: Callable[[ApprovalTerms | None], ApprovalTerms | None]
    # What the report's drops have under `encrypt` today, whatever they had when it was built.
    keys_by_stage: Mapping[str, list[str]] = {}

    def stage(self, name: str) -> Stage:
        return self.resources.stage(name).stopped_by(self.stop)
