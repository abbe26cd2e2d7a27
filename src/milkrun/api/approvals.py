"""What `Project.approve` and `Project.reject` do."""

from collections.abc import Collection

from milkrun.config.pipelines import Pipeline
from milkrun.core import clock
from milkrun.core.errors import UsageError
from milkrun.core.observer import Observer
from milkrun.core.run import Run
from milkrun.core.stop import Stop
from milkrun.core.variables import SENDING_FORBIDDEN, sending_allowed
from milkrun.resources import Resources
from milkrun.runner.answering import Answer, checked_reason, record_answer, refusal, requests_meant
from milkrun.runner.controls import local_person
from milkrun.runner.entrances import Entrances
from milkrun.runner.send import SendResult
from milkrun.runner.unapproved import tell_of_unapproved
from milkrun.state.approvals import Approval
from milkrun.tasks.context import RunOptions


class Answering:
    """About one run, in the name of whoever is at the terminal."""

    def __init__(self, resources: Resources, pipeline: Pipeline, run: Run, observer: Observer, stop: Stop) -> None:
        self._resources = resources
        self._pipeline = pipeline
        self._run = run
        self._observer = observer
        self._stop = stop

    def approve(self, tasks: Collection[str], request: str | None) -> SendResult:
        """Approving once more sends only what the first time left unsent."""
        if not sending_allowed():
            raise UsageError(f"nothing is approved: {SENDING_FORBIDDEN}")
        approved = self._answer("approved", tasks, request)
        entrances = Entrances(self._resources, self._pipeline, RunOptions(), self._observer, self._stop)
        return entrances.after_approval(self._run, approved)

    def reject(self, tasks: Collection[str], request: str | None, reason: str) -> list[Approval]:
        return self._answer("rejected", tasks, request, checked_reason(reason))

    def _answer(self, answer: Answer, tasks: Collection[str], request: str | None, reason: str = "") -> list[Approval]:
        """It does not wait for the pipeline's turn, or it might answer for a build that nobody has seen."""
        state, run = self._resources.state, self._run
        try:
            meant = requests_meant(state, run, tasks, request)
            for approval in meant:
                record_answer(state, approval, answer, run.zone, local_person(), reason)
            meant = [state.approvals.get(each.request) or each for each in meant]
            if not (answered := [each for each in meant if each.status == answer]):
                raise refusal(meant[0], run)
            return answered
        finally:
            for outcome in tell_of_unapproved(self._resources, self._stop, clock.now()):
                self._observer.note("", outcome)
