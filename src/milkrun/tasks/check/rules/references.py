"""references: each key is found in another table. A key with a NULL part passes, as in a foreign key."""

from collections.abc import Iterator

from milkrun.config.model.quality import References
from milkrun.core.errors import MilkrunError
from milkrun.core.text import count
from milkrun.tasks.check.rules.base import CheckContext, Expectation, Failures, Finding
from milkrun.tasks.check.rules.comparison import common_type, compared
from milkrun.warehouses.types import TableName


def references(spec: References, check: CheckContext) -> Iterator[Expectation]:
    dialect = check.dialect
    table, key_names = _target(spec, check)
    parent = check.rows_of(table)
    columns, keys = [*map(check.column, spec.column)], [*map(parent.column, key_names)]
    present, equal = [], []
    for column, key in zip(columns, keys, strict=True):
        common, own = common_type(column, key, as_key=True), f"child.{dialect.name(column.name)}"
        theirs = compared(f"parent.{dialect.name(key.name)}", key.type, common, dialect)
        present.append(f"{own} IS NOT NULL")
        equal.append(f"{compared(own, column.type, common, dialect)} = {theirs}")
    orphans = f"""SELECT * FROM (SELECT * FROM {check.subject.source()}) AS child WHERE {" AND ".join(present)}
        AND NOT EXISTS (SELECT 1 FROM {parent.table} AS parent WHERE {" AND ".join(equal)})"""

    def judge(_: None) -> Finding:
        number = check.count_of(orphans)
        return Finding(not number, f"{count(number, 'row')} with no match", number)

    label = f"references {', '.join(column.name for column in columns)}"
    expected = f"each value in {parent.name} ({', '.join(key.name for key in keys)})"
    yield Expectation(label, expected, judge, failures=Failures(orphans, first=columns))


def _target(spec: References, check: CheckContext) -> tuple[str, list[str]]:
    render = check.context.render
    if spec.to is None:
        return render(spec.table or ""), [render(name) for name in spec.key or spec.column]
    *table, key = TableName.read(to := render(spec.to)).parts
    if not table:
        raise MilkrunError(f'"to" is "{to}"; write it as table.column')
    return str(TableName(tuple(table))), [key]
