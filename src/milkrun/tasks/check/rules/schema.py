"""schema: the table has the columns and types that it had in the last good run."""

from collections.abc import Iterator

from milkrun.config.model.quality import Schema
from milkrun.core.text import count, some
from milkrun.tasks.check.rules.base import CheckContext, Expectation, Finding
from milkrun.tasks.check.rules.earlier import earlier_observations


def schema(spec: Schema | str, check: CheckContext) -> Iterator[Expectation]:
    keys = spec if isinstance(spec, Schema) else Schema()
    topic = f"schema {check.subject.name}"
    now = {column.name.lower(): column.type.native for column in check.subject.columns}

    def judge(_: None) -> Finding:
        earlier = earlier_observations(check, spec, "schema", topic, keys.since)
        if not earlier:
            remark = "there is no earlier run to compare with"
            return Finding(True, f"{count(len(now), 'column')}; {remark}", topic=topic, observed=now, remark=remark)
        before = earlier[-1][1]
        changes = [f'"{name}" is gone' for name in before if name not in now]
        changes += [f'"{name}" is {now[name]}, not {was}' for name, was in before.items() if now.get(name, was) != was]
        changes += [f'"{name}" is new' for name in now if name not in before and not keys.allow_new]
        found = f'{some(changes, 10)}; to accept this, set "since: {check.context.run.date}"'
        return Finding(not changes, found if changes else "no change", topic=topic, observed=now)

    yield Expectation("schema", "the columns of the last good run", judge)
