"""Write-audit-publish: a load's rules are judged on the table as it would be, before anything is committed."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

from milkrun.config.model.load import Load
from milkrun.config.model.quality import Check
from milkrun.core.errors import MilkrunError
from milkrun.tasks.context import TaskContext, TaskResult
from milkrun.tasks.load.target import Target
from milkrun.warehouses.base import Warehouse

if TYPE_CHECKING:
    from milkrun.tasks.check.evaluate import RuleResult


class Audit:
    """Without rules it does nothing, and imports none."""

    def __init__(self, context: TaskContext, spec: Load, target: Target) -> None:
        self._context = context
        self._target = target
        self._check = Check(rules=spec.rules, table=spec.table, samples=spec.decrypt is None)
        self._outcomes: list[RuleResult] = []
        self._verdict: TaskResult | None = None

    @contextmanager
    def around(self, warehouse: Warehouse) -> Iterator[None]:
        """Around the transaction, since what the rules found is kept even if that is rolled back."""
        try:
            yield
        except MilkrunError:
            with suppress(MilkrunError):  # The first error says more.
                self._store(warehouse)
                self._drop_if_new(warehouse)
            raise
        self._store(warehouse)

    def judge(self, warehouse: Warehouse) -> None:
        """Inside the transaction, after the last change to the table. Raises if a rule fails."""
        if not self._check.rules:
            return
        from milkrun.tasks.check.evaluate import labelled, planned, reason_for
        from milkrun.tasks.check.rules.base import CheckContext
        from milkrun.tasks.check.task import verdict_on

        rules, kept = self._check.rules, "the new rows were not published"
        with (
            warehouse.as_committed(self._target.place) as copy,
            closing(CheckContext(self._context, warehouse, self._check, copy)) as checking,
        ):
            try:
                found = [each for outcomes in planned(rules, checking)() for each in outcomes]
            except MilkrunError as error:
                reason = reason_for(error, rules, checking)
                raise MilkrunError(f"a rule could not be evaluated, so {kept}: {reason}") from None
            # A rule's query would not find the rows afterwards.
            self._outcomes = [each._replace(query=None) for each in labelled(found, checking)]
        try:
            self._verdict = verdict_on(self._outcomes, self._check, self._context)
        except MilkrunError as error:
            headline, _, explained = str(error).partition("\n")
            raise MilkrunError(f"{headline}, so {kept}\n{explained}", details=error.details) from None

    def judge_unchanged(self) -> None:
        """With nothing new the rules hold all the same, or a feed that has stopped would pass `freshness`."""
        if self._check.rules:
            from milkrun.tasks.check.evaluate import evaluate
            from milkrun.tasks.check.rules.base import CheckContext
            from milkrun.tasks.check.task import verdict_on

            with self._context.warehouse() as warehouse:
                self._outcomes = evaluate(self._check.rules, CheckContext(self._context, warehouse, self._check))
                self._store(warehouse)
            self._verdict = verdict_on(self._outcomes, self._check, self._context)

    def added_to(self, result: TaskResult) -> TaskResult:
        if self._verdict:
            result.headline += f"; {self._verdict.headline.replace(f' on {self._target.name}', '')}"
            result.details |= self._verdict.details
            result.warnings[:0] = self._verdict.warnings
        return result

    def _store(self, warehouse: Warehouse) -> None:
        if self._outcomes:
            from milkrun.tasks.check.task import store_outcomes

            store_outcomes(self._outcomes, self._check, self._context, warehouse)

    def _drop_if_new(self, warehouse: Warehouse) -> None:
        """Where a rollback does not undo its creation, a report would take the empty table for the result."""
        if not self._outcomes or self._verdict or self._target.existing or warehouse.has_transactional_ddl:
            return
        table = warehouse.dialect.table(self._target.place)
        if not warehouse.value(f"SELECT 1 FROM {table} LIMIT 1"):
            warehouse.execute(f"DROP TABLE {table}")
