"""The check task: records what the rules found, and fails if one that matters is broken."""

import shlex
from collections.abc import Iterable
from typing import Any

from milkrun.config.model.quality import Check
from milkrun.config.templates.scope import is_template
from milkrun.core.errors import MilkrunError
from milkrun.core.run import DEFAULT_ENVIRONMENT
from milkrun.core.text import count
from milkrun.tasks.check.evaluate import RuleResult, evaluate
from milkrun.tasks.check.rules.base import CheckContext
from milkrun.tasks.check.rules.reconcile import DESCRIPTION
from milkrun.tasks.check.samples import sample_line
from milkrun.tasks.context import TaskContext, TaskResult
from milkrun.tasks.results import CHECKS_TABLE, ResultColumns, replace_results
from milkrun.warehouses.base import Warehouse

LAYOUT: ResultColumns = {
    "table_name": "text",
    "rule": "text",
    "kind": "text",
    "severity": "text",
    "status": "text",
    "expected": "text",
    "found": "text",
    "failing_count": "integer",
    "sample": "nested",
    "topic": "text",
    "observed": "nested",
}
_SAMPLES_IN_A_MESSAGE = 3
_LONGEST_QUERY_IN_A_MESSAGE = 400


def run_check(context: TaskContext) -> TaskResult:
    spec = context.task.check
    assert spec
    with context.warehouse() as warehouse:
        outcomes = evaluate(spec.rules, CheckContext(context, warehouse, spec))
        store_outcomes(outcomes, spec, context, warehouse)
    return verdict_on(outcomes, spec, context)


def store_outcomes(outcomes: list[RuleResult], spec: Check, context: TaskContext, warehouse: Warehouse) -> None:
    results = [_result(outcome, spec, context) for outcome in outcomes]
    replace_results(context, warehouse, warehouse.own(CHECKS_TABLE), LAYOUT, results)


def verdict_on(outcomes: list[RuleResult], spec: Check, context: TaskContext) -> TaskResult:
    """Raises if a rule that matters is broken."""
    on_table = f" on {context.render(spec.table)}" if spec.table else ""
    result = _verdict([_result(outcome, spec, context) for outcome in outcomes], on_table)
    result.warnings += [f"{outcome.label}: {outcome.finding.remark}" for outcome in outcomes if outcome.finding.remark]
    return result


def explain_failures(outcomes: Iterable[RuleResult], spec: Check, context: TaskContext) -> list[str]:
    """As a failed check explains them."""
    return _explained(_result(outcome, spec, context) for outcome in outcomes if not outcome.finding.passed)


def _result(outcome: RuleResult, spec: Check, context: TaskContext) -> dict[str, Any]:
    finding = outcome.finding
    severity = "error" if outcome.blocks else outcome.rule.severity or spec.severity
    return {
        "table_name": spec.table and context.render(spec.table),
        "rule": outcome.label,
        "kind": outcome.rule.kind,
        "severity": severity,
        "status": "passed" if finding.passed else "warned" if severity == "warn" else "failed",
        "expected": outcome.expected,
        "found": finding.found,
        "failing_count": finding.failing_count,
        "sample": list(finding.sample),
        "topic": finding.topic,
        "observed": finding.observed,
        "into": outcome.kept_in,
        "query": outcome.query,
        "command": _command(outcome, context),
        **({"of_a_load": True} if context.task.load else {}),
    }


def _command(outcome: RuleResult, context: TaskContext) -> str | None:
    """One line that lists all the failing rows, if the query is fit for that."""
    query = outcome.query
    if not query or len(query) > _LONGEST_QUERY_IN_A_MESSAGE or not query.isprintable() or is_template(query):
        return None
    words = ["milkrun", "sql", query]
    words += ["--warehouse", context.task.warehouse] if context.task.warehouse else []
    words += ["--env", context.run.environment] if context.run.environment != DEFAULT_ENVIRONMENT else []
    return shlex.join(words)


def _verdict(results: list[dict[str, Any]], on_table: str) -> TaskResult:
    failed = [result for result in results if result["status"] == "failed"]
    warned = [result for result in results if result["status"] == "warned"]
    details, rules = {"rules": results}, count(len(results), "rule")
    if failed:
        lines = [f"{len(failed):,} of {rules} failed{on_table}", *_explained(failed)]
        lines += [f"warning: {warning}" for warning in _explained(warned)]
        raise MilkrunError("\n".join(lines), details=details)
    if warned:
        headline = f"{len(results) - len(warned):,} of {rules} passed{on_table}, {len(warned):,} warned"
        return TaskResult(headline, details, _explained(warned))
    return TaskResult(f"{rules} passed{on_table}", details)


def _explained(results: Iterable[dict[str, Any]]) -> list[str]:
    def explain(result: dict[str, Any]) -> str:
        if result["expected"] is None:
            return f"{result['rule']}: could not be evaluated: {result['found']}"
        optional = DESCRIPTION if result["kind"] == "reconcile" else ()
        samples = (f"\n  {sample_line(sample, optional)}" for sample in result["sample"][:_SAMPLES_IN_A_MESSAGE])
        is_cut = (result["failing_count"] or 0) > len(result["sample"][:_SAMPLES_IN_A_MESSAGE])
        rows = "".join(samples) + (f"\n  {_way_to_all_rows(result)}" if is_cut else "")
        return f"{result['rule']}: expected {result['expected']}, found {result['found']}{rows}"

    return [explain(result) for result in results]


def _way_to_all_rows(result: dict[str, Any]) -> str:
    if result["into"]:
        return f"all failing rows are in the table {result['into']}"
    if result.get("of_a_load"):
        return 'to look at all failing rows, load them into another table without "rules"'
    if result["command"]:
        return f"to list all failing rows: {result['command']}"
    shown = "; their query is on the run's page, and in the JSON result" if result["query"] else ""
    return f'to keep all failing rows in a table, add "into" to the rule{shown}'
