"""Runs a check's rules. Those that look at the table row by row share one scan of it."""

from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, NamedTuple

from milkrun.config.model.quality import Rule
from milkrun.core.errors import MilkrunError, Stopped
from milkrun.core.kinds import RULES
from milkrun.tasks.check.labels import distinct_labels, named
from milkrun.tasks.check.rules.base import CheckContext, Expectation, Failures, Finding
from milkrun.tasks.check.samples import sample_of
from milkrun.warehouses.types import TableName


class FailingRows:
    """A comment on the first column marks the table as this task's. No other table is ever replaced."""

    def __init__(self, name: str, checking: CheckContext) -> None:
        context, self._warehouse, self._dialect = checking.context, checking.warehouse, checking.dialect
        self._name = self._dialect.new_table_name(TableName.read(context.render(name)))
        self.identity = tuple(part.lower() for part in (self._dialect.default_schema, *self._name.parts)[-2:])
        owner = f"{context.run.pipeline}.{context.name}" + (f" [{context.item}]" if context.item else "")
        # With the table's name in it, the mark does not hold for a table that someone renamed to keep it.
        self._mark = f"milkrun replaces {self._name.parts[-1].lower()} with the failing rows of {owner}"

    def replace(self, query: str, expected_rows: int | None) -> None:
        warehouse, dialect = self._warehouse, self._dialect
        table = dialect.table(self._name)
        with warehouse.transaction():
            self._drop()
            if len(self._name.parts) > 1:
                warehouse.create_schema(TableName(self._name.parts[:-1]))
            warehouse.execute(f"CREATE TABLE {table} AS {query}")
            warehouse.comment_on_column(self._name, warehouse.columns_of(f"SELECT * FROM {table}")[0].name, self._mark)
            if expected_rows is not None and warehouse.value(f"SELECT COUNT(*) FROM {table}") != expected_rows:
                raise MilkrunError("the rows changed while they were checked; run the check after what changes them")

    def remove(self) -> None:
        """When the rows are unknown. A report must find neither an earlier run's rows, nor none as if all were well."""
        with self._warehouse.transaction():
            self._drop()

    def _drop(self) -> None:
        table = self._warehouse.describe(self._name)
        if table is None:
            return
        if self._mark not in self._warehouse.column_comments(table.name).values():
            raise MilkrunError(
                f'the table {self._name} was not made by this task, so "into" does not replace it; '
                "name another (with for_each, one per row), or drop that one"
            )
        self._warehouse.execute(f"DROP TABLE {self._dialect.table(table.name)}")


_WITHHELD = 'the warehouse gave an error, which "samples: false" hides because it may quote data'


class RuleResult(NamedTuple):
    rule: Rule
    label: str
    # None when the rule could not be evaluated. The finding then says why.
    expected: str | None
    finding: Finding
    failures: Failures | None = None
    # Its `into` does not hold its failing rows, so no report may follow, whatever the severity.
    blocks: bool = False
    # Where all its failing rows can be seen: in a table, and by a query that works outside the check.
    kept_in: str | None = None
    query: str | None = None


def evaluate(rules: list[Rule], checking: CheckContext) -> list[RuleResult]:
    tables = [FailingRows(rule.into, checking).identity for rule in rules if rule.into]
    if len(set(tables)) < len(tables):
        raise MilkrunError('two rules have the same "into"; give each a table of its own')
    with closing(checking):
        by_rule = _evaluated(rules, checking)
        results = [outcome for outcomes in by_rule for outcome in _kept(outcomes, checking)]
    return labelled(results, checking)


def labelled(results: list[RuleResult], checking: CheckContext) -> list[RuleResult]:
    labels = distinct_labels([(each.rule, each.label) for each in results], checking.spec)
    return [each._replace(label=label) for each, label in zip(results, labels, strict=True)]


def _evaluated(rules: list[Rule], checking: CheckContext) -> list[list[RuleResult]]:
    try:
        return _together(rules, checking)
    except MilkrunError as error:
        reason = reason_for(error, rules, checking)
    if len(rules) > 1:  # One faulty rule must not hide what the others find.
        return [outcomes for rule in rules for outcomes in _evaluated([rule], checking)]
    return [[RuleResult(rules[0], rules[0].name or rules[0].kind, None, Finding(False, reason))]]


def reason_for(error: MilkrunError, rules: list[Rule], checking: CheckContext) -> str:
    """Raises what is no fault of the rules."""
    if isinstance(error, Stopped):
        raise error
    # Only an error that wraps a driver's can quote data.
    hidden = error.__cause__ is not None and not all(map(checking.shows_values, rules))
    if error.retryable:
        raise MilkrunError(_WITHHELD if hidden else str(error), retryable=True) from None
    # What follows a blank line is the warehouse quoting SQL that the user did not write.
    return _WITHHELD if hidden else " ".join(str(error).partition("\n\n")[0].split())


def _together(rules: list[Rule], checking: CheckContext) -> list[list[RuleResult]]:
    judge = planned(rules, checking)
    with checking.warehouse.reading():
        return judge()


def planned(rules: list[Rule], checking: CheckContext) -> Callable[[], list[list[RuleResult]]]:
    """Call this outside a transaction, since it may fill a temporary table. What it returns only reads."""
    plans = [list(RULES.get(rule.kind).plan(rule.settings, checking)) for rule in rules]

    def judge() -> list[list[RuleResult]]:
        measured = _scan([each.aggregate for plan in plans for each in plan if each.aggregate], checking)
        return [
            [_outcome(rule, each, measured.get(each.aggregate or ""), checking) for each in plan]
            for rule, plan in zip(rules, plans, strict=True)
        ]

    return judge


def _scan(aggregates: list[str], checking: CheckContext) -> dict[str, object]:
    if not aggregates:
        return {}
    (row,) = checking.warehouse.fetch(f"SELECT {', '.join(aggregates)} FROM {checking.subject.source()}").rows
    return dict(zip(aggregates, row, strict=True))


def _outcome(rule: Rule, expectation: Expectation, measured: Any, checking: CheckContext) -> RuleResult:
    label, expected, failures = expectation.label, expectation.expected, expectation.failures
    checking.context.progress(label)
    finding = expectation.judge(measured)
    if rule.allow:
        expected += f" (allowing {rule.allow})"
    if rule.allow and failures and finding.rows:
        limit = rule.allow.amount
        if finding.failing_rows:
            finding = finding._replace(found=f"{finding.found} in {finding.failing_rows:,} rows")
        if rule.allow.is_share:
            total = checking.count_of(failures.out_of or f"SELECT 1 AS one FROM {checking.subject.source()}")
            limit *= total
            finding = finding._replace(found=f"{finding.found}, of {total:,}")
        finding = finding._replace(passed=finding.rows <= limit)
    if not checking.shows_values(rule):
        finding = finding._replace(sample=())
    elif failures and finding.rows:
        sample = sample_of(checking.warehouse, failures.summary or failures.rows, failures.first)
        finding = finding._replace(sample=sample)
    elif finding.evidence:
        finding = finding._replace(found=f"{finding.found}; {finding.evidence}")
    query = failures.rows if failures and finding.rows and checking.outlasts(failures.rows) else None
    return RuleResult(rule, named(rule, label), expected, finding, failures, query=query)


def _kept(outcomes: list[RuleResult], checking: CheckContext) -> list[RuleResult]:
    """Writes one rule's `into`."""
    if not outcomes or (into := outcomes[0].rule.into) is None:
        return outcomes
    rule, table = outcomes[0].rule, FailingRows(into, checking)
    failures = [outcome.failures for outcome in outcomes if outcome.failures]
    try:
        if not failures:
            table.remove()
        elif not any(outcome.finding.rows for outcome in outcomes):
            table.replace(f"SELECT * FROM ({failures[0].rows}) AS failing LIMIT 0", None)
        elif len(failures) == 1:
            table.replace(failures[0].rows, outcomes[0].finding.rows)
        else:  # A row that fails for several columns is kept once.
            table.replace(checking.rows_where(" OR ".join(f"({each.condition})" for each in failures)), None)
    except MilkrunError as error:
        finding = Finding(False, reason_for(error, [rule], checking))
        with suppress(MilkrunError):  # The outcome holds what follows in any case.
            table.remove()
        return [*outcomes, RuleResult(rule, f"into {checking.context.render(into)}", None, finding, blocks=True)]
    return [each._replace(kept_in=checking.context.render(into)) if each.finding.rows else each for each in outcomes]
