"""What a kind of rule is handed, and what it hands back.

A kind is a function from its YAML value to expectations. It only plans: the check runs the plans, and
computes the `aggregate` of all of them in one scan of the table.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from milkrun.config.model.quality import Check, Rule
from milkrun.core.errors import MilkrunError
from milkrun.core.text import count
from milkrun.tasks.check.samples import Sample
from milkrun.tasks.context import TaskContext
from milkrun.tasks.subject import Subject, subject_of
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import Column, TableName


class Finding(NamedTuple):
    passed: bool
    # Completes "found …".
    found: str
    failing_count: int | None = None
    sample: Sequence[Sample] = ()
    # Follows `found`, unless data values are to be kept out.
    evidence: str = ""
    # Where `failing_count` counts something other than rows.
    failing_rows: int | None = None
    # For a rule that looks back: what it watches, and what it saw this time.
    topic: str | None = None
    observed: Any = None
    # Shown as a warning, although the rule has passed.
    remark: str = ""

    @property
    def rows(self) -> int:
        """What `allow` limits, and `into` keeps."""
        return self.failing_rows or self.failing_count or 0


class Failures(NamedTuple):
    """Queries about the rows that break a rule. They run only when needed."""

    rows: str
    # The columns that lead in a sample.
    first: Sequence[Column] = ()
    # What is sampled, if not `rows`.
    summary: str | None = None
    # What a share is a share of, if not the table's rows.
    out_of: str | None = None
    # For a rule that each row meets or breaks by itself.
    condition: str | None = None


class Expectation(NamedTuple):
    # Such as "not_null claim_id".
    label: str
    # Completes "expected …".
    expected: str
    # Is given the value of `aggregate`, and may ask the warehouse for more.
    judge: Callable[[Any], Finding]
    aggregate: str | None = None
    failures: Failures | None = None


class CheckContext:
    """What a rule is handed: the check's table and warehouse, and helpers that build SQL for them."""

    def __init__(self, context: TaskContext, warehouse: Warehouse, spec: Check, copy: str | None = None) -> None:
        """`copy` names a table, as SQL, that is to be read wherever a rule means the check's own."""
        self._copy = copy
        self.context = context
        self.warehouse = warehouse
        self.dialect = warehouse.dialect
        self._spec = spec
        self._temporary_tables: list[str] = []

    @property
    def spec(self) -> Check:
        return self._spec

    @cached_property
    def subject(self) -> Subject:
        return self.rows_of(self.context.render(self._spec.table or ""), self._spec.where)

    def rows_of(self, name: str, where: str | None = None) -> Subject:
        table = self.warehouse.existing_table(name)
        subject = subject_of(table, where, self.context, self.warehouse)
        return subject._replace(table=self._copy) if self._copy and table.name == self._own_table else subject

    def query(self, source: str) -> str:
        """A rule's own query, filled in, for the check's warehouse."""
        query = self.context.query(source, self.warehouse)
        if self._copy is None:
            return query
        from milkrun.tasks.check.copies import reading_copy

        return reading_copy(query, self._own_table, self._copy, self.context, self.warehouse)

    @cached_property
    def _own_table(self) -> TableName:
        return self.warehouse.existing_table(self.context.render(self._spec.table or "")).name

    def column(self, name: str) -> Column:
        return self.subject.column(self.context.render(name))

    def shows_values(self, rule: Rule) -> bool:
        return self._spec.samples if rule.samples is None else rule.samples

    def count_of(self, query: str) -> int:
        return int(self.warehouse.value(f"SELECT COUNT(*) FROM ({query}) AS counted"))

    def rows_where(self, condition: str) -> str:
        return f"SELECT * FROM {self.subject.source()} WHERE {condition}"

    def no_row_where(self, condition: str, column: Column, label: str, expected: str, problem: str) -> Expectation:
        """For a rule that each row meets or breaks by itself. `problem` completes "3 rows …"."""

        def judge(number: int) -> Finding:
            return Finding(not number, f"{count(number, 'row')} {problem}", number)

        failures = Failures(self.rows_where(condition), first=[column], condition=condition)
        return Expectation(label, expected, judge, f"COUNT(CASE WHEN {condition} THEN 1 END)", failures)

    def temporary_table(self, declarations: Iterable[str]) -> str:
        """Only this connection sees it, until the check ends."""
        name = self.dialect.name(f"_milkrun_side_{os.urandom(6).hex()}")
        self.warehouse.execute(f"CREATE TEMPORARY TABLE {name} ({', '.join(declarations)})")
        self._temporary_tables.append(name)
        return name

    def outlasts(self, query: str) -> bool:
        """Whether the query still works once the check has ended."""
        return not any(name in query for name in self._temporary_tables)

    def close(self) -> None:
        for name in self._temporary_tables:
            with suppress(MilkrunError):  # A stopped connection is closed, and takes its tables along.
                self.warehouse.execute(f"DROP TABLE {name}")
