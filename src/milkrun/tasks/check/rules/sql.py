"""sql: each row that the query returns is a failure."""

from collections.abc import Iterator

from milkrun.core.text import count, shorten
from milkrun.tasks.check.rules.base import CheckContext, Expectation, Failures, Finding


def sql(source: str, check: CheckContext) -> Iterator[Expectation]:
    query = check.query(source)

    def judge(_: None) -> Finding:
        number = check.count_of(query)
        return Finding(not number, count(number, "row"), number)

    yield Expectation(f"sql {shorten(' '.join(source.split()), 60)}", "no rows", judge, failures=Failures(query))
