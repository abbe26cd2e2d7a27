"""What each recipient's files and messages may say of them: their `row`, their `values` and the title."""

from typing import Any

from milkrun.config.model.report import Report
from milkrun.config.templates.render import render_message
from milkrun.config.templates.scope import Names, Scope
from milkrun.core.errors import MilkrunError
from milkrun.state.reports import key_without_group
from milkrun.tasks.context import TaskContext
from milkrun.tasks.report.burst import Recipients
from milkrun.tasks.report.figures import Values
from milkrun.tasks.report.writers.base import EVERYBODY, Cover


class Covers:
    def __init__(
        self, context: TaskContext, report: Report, name: str, recipients: Recipients | None, values: Values
    ) -> None:
        self._context, self._report, self._name, self._values = context, report, name, values
        # By burst key. Several recipients may share one.
        self.rows: dict[str, list[Any]] = recipients.by_key if recipients else {EVERYBODY: [None]}
        self._made: dict[str, Cover] = {}

    def scope(self, key: str, row: dict[str, Any] | None) -> Scope:
        scope = self._context.scope_for(row)
        return (
            {**scope, "values": Names("values", self._values.of(key_without_group(key)).by_name)}
            if self._values.columns
            else scope
        )

    def of(self, key: str) -> Cover:
        if key not in self._made:
            rows, title = self.rows[key], self._report.title
            titles = {render_message(title, self.scope(key, row)).strip() if title else None for row in rows}
            if len(titles) > 1:
                raise MilkrunError(f'the recipients of "{key}" share files, but their titles differ; make them equal')
            # What differs between those who share the files belongs to none of them.
            common = {
                name: value for name, value in (rows[0] or {}).items() if all(row[name] == value for row in rows[1:])
            }
            period, values = str(self._context.run.period), self._values.of(key_without_group(key)).figures
            self._made[key] = Cover(self._name, titles.pop(), period, values, (self._context.row or {}) | common)
        return self._made[key]
