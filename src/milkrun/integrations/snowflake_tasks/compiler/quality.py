"""The profile and check tasks."""

from collections.abc import Iterator
from functools import cached_property

from milkrun.config.model.quality import Check, Rule
from milkrun.core.errors import MilkrunError
from milkrun.core.kinds import RULES
from milkrun.integrations.snowflake_tasks.compiler.context import CompileContext
from milkrun.integrations.snowflake_tasks.compiler.results import own_rows, replacing
from milkrun.integrations.snowflake_tasks.compiler.script import fail, mark, text, when
from milkrun.tasks.check import task as check
from milkrun.tasks.check.labels import distinct_labels, named
from milkrun.tasks.check.rules.base import CheckContext, Expectation
from milkrun.tasks.check.rules.limits import read_bounds, read_number
from milkrun.tasks.profile import task as profile
from milkrun.tasks.profile.metrics import countable, figures_query
from milkrun.tasks.results import CHECKS_TABLE
from milkrun.tasks.subject import Subject, subject_of
from milkrun.warehouses.snowflake.dialect import SNOWFLAKE
from milkrun.warehouses.types import Column, ColumnType, Table, TableName

_NEED_NO_TYPES = ("not_null", "unique", "row_count", "sql")


def profile_body(context: CompileContext) -> list[str]:
    spec, catalog = context.task.profile, context.catalog
    assert spec
    names = list(dict.fromkeys(map(context.render, spec.table)))
    if any(name.endswith(".*") for name in names):
        raise MilkrunError('a task graph is fixed, and "table" names whatever a schema holds; list the tables')
    subjects = [subject_of(catalog.existing_table(name), spec.where, context, catalog) for name in names]
    columns = profile.chosen_columns(subjects, [context.render(name) for name in spec.columns or ()])
    into = SNOWFLAKE.new_table_name(TableName.read(context.render(spec.into or profile.METRICS_TABLE)))
    return replacing(context, into, profile.LAYOUT, (_metrics(*pair, samples=spec.samples) for pair in columns))


def _metrics(subject: Subject, column: Column, *, samples: bool) -> tuple[dict[str, str], str]:
    value, value_type = countable(SNOWFLAKE, column)
    counted = f"SELECT {value} AS v, COUNT(*) AS n FROM {subject.source()} GROUP BY 1"
    metrics, query = figures_query(SNOWFLAKE, counted, value_type)
    values = {"table_name": text(subject.name), "column_name": text(column.name), "data_type": text(column.type.native)}
    values |= {metric: metric for metric in metrics if samples or metric not in profile.SAMPLES}
    if samples:
        frequent = f"SELECT v, n FROM ({counted}) AS counted WHERE v IS NOT NULL ORDER BY n DESC, v LIMIT 10"
        entry = f"OBJECT_CONSTRUCT('value', {SNOWFLAKE.text('v', value_type)}, 'count', n)"
        values["top_ten_distinct_values"] = (
            f"(SELECT TO_JSON(ARRAY_AGG({entry}) WITHIN GROUP (ORDER BY n DESC, v)) FROM ({frequent}) AS frequent)"
        )
    if samples and value_type.is_number:
        # With NaN or infinity, which `as_float` makes NULL, there is no mean.
        number = SNOWFLAKE.as_float(value, value_type)
        spread = f"SELECT COUNT({number}) AS numbers, AVG({number}) AS mean, STDDEV_SAMP({number}) AS deviation"
        query = f"SELECT * FROM ({query}) AS figures CROSS JOIN ({spread} FROM {subject.source()}) AS spread"
        values["mean"] = "CASE WHEN numbers = not_null_count THEN mean END"
        values["stddev"] = "CASE WHEN numbers = not_null_count AND numbers > 1 THEN deviation END"
    return values | {"approximate": "FALSE"}, query


class _CompiledCheck(CheckContext):
    @cached_property
    def subject(self) -> Subject:
        """Where the rules need only the columns that they name, the table need not exist yet."""
        spec, context = self._spec, self.context
        if any(rule.kind not in _NEED_NO_TYPES for rule in spec.rules):
            return super().subject
        names = [context.render(name) for rule in spec.rules for name in rule.not_null or rule.unique or ()]
        columns = [Column(name, ColumnType("other")) for name in dict.fromkeys(map(SNOWFLAKE.new_name, names))]
        name = SNOWFLAKE.new_table_name(TableName.read(context.render(spec.table or "")))
        return subject_of(Table(name, columns), spec.where, context, self.warehouse)


def check_body(context: CompileContext) -> list[str]:
    """The results are committed first. The task then fails unless each rule has left a row that lets it pass."""
    spec = context.task.check
    assert spec
    results = list(_results(context, spec, _CompiledCheck(context, context.catalog, spec)))
    own = own_rows(context, CHECKS_TABLE)
    failed = (
        f"""(SELECT COALESCE(LISTAGG("RULE" || ': found ' || "FOUND", '; '), '') FROM {own} AND "STATUS" = 'failed')"""
    )
    passed = f"""(SELECT COUNT(*) FROM {own} AND "STATUS" <> 'failed')"""
    verdict = when(f"{passed} <> {len(results)}", fail(f"the check failed: {mark('rules')}", {"rules": failed}))
    return [*replacing(context, CHECKS_TABLE, check.LAYOUT, results), verdict]


def _results(context: CompileContext, spec: Check, checking: CheckContext) -> Iterator[tuple[dict[str, str], str]]:
    planned = [(rule, each) for rule in spec.rules for each in RULES.get(rule.kind).plan(rule.settings, checking)]
    labels = distinct_labels([(rule, named(rule, each.label)) for rule, each in planned], spec)
    for (rule, expectation), label in zip(planned, labels, strict=True):
        severity = rule.severity or spec.severity
        query, passes = _test(context, rule, expectation, checking)
        # The words of a freshness rule name the time of one run.
        expected = f"a value at most {rule.freshness.max_age} old" if rule.freshness else expectation.expected
        values = {
            "table_name": text(spec.table and context.render(spec.table)),
            "rule": text(label),
            "kind": text(rule.kind),
            "severity": text(severity),
            "status": f"CASE WHEN {passes} THEN 'passed' ELSE '{'warned' if severity == 'warn' else 'failed'}' END",
            "expected": text(expected + (f" (allowing {rule.allow})" if rule.allow else "")),
            "found": "CAST(n AS VARCHAR) || " + text(" recent rows" if rule.freshness else " rows"),
        }
        yield values | ({"failing_count": "n"} if expectation.failures else {}), query


def _test(context: CompileContext, rule: Rule, expectation: Expectation, checking: CheckContext) -> tuple[str, str]:
    """A query that counts `n`, and what must hold of it."""
    if failures := expectation.failures:
        query, share = f"SELECT COUNT(*) AS n FROM ({failures.rows}\n) AS failing", rule.allow and rule.allow.amount
        if rule.allow and rule.allow.is_share and share:
            total = f"(SELECT COUNT(*) FROM {checking.subject.source()})"
            return query, f"n * {share.denominator} <= {total} * {share.numerator}"
        return query, f"n <= {share or 0}"
    query = f"SELECT COUNT(*) AS n FROM {checking.subject.source()}"
    if rule.freshness:
        column = checking.column(rule.freshness.column)
        oldest = f"DATEADD(SECOND, -{int(rule.freshness.max_age)}, {context.moments['run_at'].sql})"
        return f"{query} WHERE {SNOWFLAKE.name(column.name)} >= {SNOWFLAKE.cast(oldest, column.type)}", "n > 0"
    assert rule.row_count
    bounds = zip((">=", "<="), read_bounds(rule.row_count, context, read_number, "a number"), strict=True)
    return query, " AND ".join(f"n {sign} {text(limit)}" for sign, limit in bounds if limit is not None)
