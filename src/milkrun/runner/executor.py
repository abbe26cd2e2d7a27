"""Carries out a plan: starts each task once its parents have ended and its tables are free, several at a time."""

import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable
from functools import partial
from queue import Empty, SimpleQueue

from msgspec.structs import replace

from milkrun.core.errors import Stopped, Suspended, describe
from milkrun.core.run import TaskStatus
from milkrun.core.waiting import Waiting
from milkrun.runner.plan import Plan, held_or_skipped
from milkrun.runner.slots import Slot
from milkrun.runner.task import TaskExecution
from milkrun.state.claims import Claim
from milkrun.state.runs import TaskRecord
from milkrun.tasks.context import TaskContext
from milkrun.tasks.registry import task_kind

PARALLEL_TASKS = 8
_IDLE_SECONDS = 0.1


class Executor:
    """A run holds its slot, and its claim on tables, while it works. While it only waits, it holds the least it can."""

    def __init__(
        self,
        plan: Plan,
        context_of: Callable[[str], TaskContext],
        slot: Slot,
        claim: Claim,
        overwritten: Callable[[Collection[str]], dict[str, str]],
    ) -> None:
        """`overwritten` takes the tasks still to run, and says which would now read another run's rows, and why."""
        self.records: dict[str, TaskRecord] = {}
        self._plan = plan
        self._slot = slot
        self._claim = claim
        self._overwritten = overwritten
        self._context_of = context_of
        self._contexts = {name: context_of(name) for name in plan.graph.parents}
        self._sleepers = {name for name, each in self._contexts.items() if task_kind(each.task.kind).sleeps}
        # The tasks that will use tables, or still do.
        self._needing_tables = {
            name
            for name, context in self._contexts.items()
            if name not in self._sleepers and context.footprint.takes_turns
            if context.footprint.reads or context.footprint.all_writes
        }
        # The task that waits for tables, and the run that has them.
        self._blocked: tuple[str, str] | None = None
        self._holds_all = False
        self._refusals: dict[str, str] = {}
        self._waiting_for = {name: len(parents) for name, parents in plan.graph.parents.items()}
        self._ready = deque(name for name, parents in self._waiting_for.items() if not parents)
        self._queued: deque[str] = deque()
        self._working: set[str] = set()
        # Those that have started, and now only wait. Its lock also guards the slot.
        self._paused: dict[str, Waiting] = {}
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0
        self._started: SimpleQueue[str | None] = SimpleQueue()
        self._ended: SimpleQueue[TaskRecord] = SimpleQueue()

    def finish(self, when_idle: Callable[[], None], watch: Callable[[], None]) -> None:
        """Returns when every task has ended. `watch` is called at every turn."""
        try:
            while len(self.records) < len(self._contexts):
                watch()
                self._advance(when_idle)
        finally:
            self._claim.release()
            for _ in range(self._threads):
                self._started.put(None)

    def _advance(self, when_idle: Callable[[], None]) -> None:
        if self._ready:
            self._decide(self._ready.popleft())
        elif not (self._queued and self._take_from_queue()):
            try:
                self._note_end(self._ended.get(timeout=_IDLE_SECONDS))
                self._unfinished -= 1
            except Empty:
                when_idle()
                self._let_go()

    def _take_from_queue(self) -> bool:
        """Starts the first task, or passes it over. False if it has to wait."""
        name = self._queued[0]
        if len(self._working) >= PARALLEL_TASKS:
            return False
        if passed_over := self._stopped(name):
            record: TaskRecord | None = TaskRecord(name, status=passed_over[0], headline=passed_over[1])
        elif (name in self._needing_tables and not self._has_tables(name)) or not self._take_slot():
            return False
        else:
            record = TaskRecord(name, status="failed", error=self._refusals[name]) if name in self._refusals else None
        self._queued.popleft()
        self._note_blocked(None)
        if record:
            self._pass_over(record)
        else:
            self._working.add(name)
            self._start(name)
        return True

    def _take_slot(self) -> bool:
        with self._lock:
            return self._slot.try_to_take()

    def _has_tables(self, name: str) -> bool:
        if self._holds_all:
            return True
        obstacle = self._claim.try_for(*self._tables(self._needing_tables))
        self._note_blocked((name, obstacle) if obstacle else None)
        self._holds_all = obstacle is None
        if not obstacle:  # Others may have written while this run did not hold its tables.
            self._refusals = self._overwritten(self._contexts.keys() - self.records)
        return obstacle is None

    def _note_blocked(self, blocked: tuple[str, str] | None) -> None:
        if blocked != self._blocked:
            if self._blocked:
                self._record_waiting(self._blocked[0], None)
            if blocked:
                self._record_waiting(blocked[0], Waiting("blocked", f"{blocked[1]}, which uses the same tables"))
            self._blocked = blocked

    def _note_waiting(self, name: str, waiting: Waiting | None) -> None:
        """On the task's own thread."""
        with self._lock:
            before = self._paused.pop(name, None)
            if waiting:
                self._paused[name] = waiting
        if waiting != before:
            self._record_waiting(name, waiting)
        if before and not waiting and name not in self._sleepers:
            while not self._take_slot():
                self._contexts[name].stop.sleep(_IDLE_SECONDS / 2)
            self._contexts[name].check_controls()  # To whoever suspended it meanwhile, it had not begun.

    def _record_waiting(self, name: str, waiting: Waiting | None) -> None:
        context = self._contexts[name]
        context.resources.state.waiting.set(context.run.key, name, waiting)
        if waiting:
            context.note(waiting.in_words(context.run.zone))

    def _tables(self, tasks: Iterable[str]) -> tuple[set[str], set[str]]:
        """Those that they read, and those that they write."""
        footprints = [self._plan.footprints[name] for name in list(tasks)]
        return {table for each in footprints for table in each.reads}, {
            table for each in footprints for table in each.all_writes
        }

    def _tables_in_use(self) -> tuple[set[str], set[str]]:
        """While the run only waits: those that tasks before the wait have used, and that others still need."""
        waits = self._sleepers - self.records.keys()
        if any(self._plan.footprints[name].reads for name in waits):  # A wait on a query waits for other writers.
            return set(), set()
        earlier = self._plan.graph.ancestors(*waits) & self.records.keys()
        used = set().union(*self._tables(name for name in earlier if self._plan.footprints[name].takes_turns))
        reads, writes = self._tables(self._needing_tables)
        return reads & used, writes & used

    def _let_go(self) -> None:
        if not (self._working or self._queued):
            self._holds_all = False
            self._claim.narrow_to(*self._tables_in_use())
        elif self._holds_all:
            self._claim.narrow_to(*self._tables(self._needing_tables))
        with self._lock:
            could_start = self._queued and not self._blocked and len(self._working) < PARALLEL_TASKS
            if self._working <= self._paused.keys() and not could_start:
                self._slot.give_up()

    def _decide(self, name: str) -> None:
        if passed_over := self._reason_not_to_run(name):
            self._pass_over(TaskRecord(name, status=passed_over[0], headline=passed_over[1]))
        elif name not in self._sleepers:
            self._queued.append(name)
        elif stopped := self._stopped(name):
            self._pass_over(TaskRecord(name, status=stopped[0], headline=stopped[1]))
        else:  # It takes no place from the others.
            self._start(name)

    def _pass_over(self, record: TaskRecord) -> None:
        context = self._contexts[record.task]
        context.resources.state.runs.save_task(context.run.key, record)
        self._note_end(record)

    def _reason_not_to_run(self, name: str) -> tuple[TaskStatus, str] | None:
        context, decision = self._contexts[name], self._plan.decisions[name]
        if context.stop.reason:
            return "cancelled", context.stop.reason
        if decision.action == "hold":
            return "held", decision.reason
        parents = [] if context.task.always else [self.records[parent] for parent in self._plan.graph.parents[name]]
        return held_or_skipped(parents) or (("skipped", decision.reason) if decision.action == "skip" else None)

    def _stopped(self, name: str) -> tuple[TaskStatus, str] | None:
        """By a cancel or a suspension, which may come up to the moment at which the task starts."""
        context = self._contexts[name]
        try:
            context.stop.check()
            context.check_controls()
        except Stopped as reason:
            return "held" if isinstance(reason, Suspended) else "cancelled", str(reason)
        return None

    def _start(self, name: str) -> None:
        self._contexts[name].observer.task_changed(name, "running", "")
        self._unfinished += 1
        if self._unfinished > self._threads:  # A thread that has served before is measurably quicker.
            self._threads += 1
            threading.Thread(target=self._serve, daemon=True).start()
        self._started.put(name)

    def _serve(self) -> None:
        while name := self._started.get():
            self._carry_out(name)

    def _carry_out(self, name: str) -> None:
        waiting = partial(self._note_waiting, name)
        context = replace(
            self._contexts[name], release_tables=lambda: self._needing_tables.discard(name), waiting=waiting
        )

        def context_of(other: str) -> TaskContext:
            """When it evaluates another task's check, it is still this one that waits."""
            return replace(self._context_of(other), waiting=waiting)

        try:
            record = TaskExecution(context, self._plan.decisions[name], context_of).carry_out()
        except Exception as error:  # The state itself has failed.
            record = TaskRecord(name, status="failed", error=describe(error))
        self._ended.put(record)

    def _note_end(self, record: TaskRecord) -> None:
        name = record.task
        self.records[name] = record
        self._working.discard(name)
        if self._paused.pop(name, None):
            self._record_waiting(name, None)
        self._needing_tables.discard(name)
        for child in self._plan.graph.children[name]:
            self._waiting_for[child] -= 1
            if not self._waiting_for[child]:
                self._ready.append(child)
        self._contexts[name].observer.task_changed(name, record.status, record.error or record.headline)
