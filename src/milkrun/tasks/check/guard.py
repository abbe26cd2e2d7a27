"""Makes sure that a task uses only rows that its checks pass, whoever has written since they ran."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TypeVar
from weakref import WeakKeyDictionary

from milkrun.core.errors import MilkrunError
from milkrun.core.text import some
from milkrun.resources import Resources
from milkrun.tasks.context import TaskContext
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.types import TableName

T = TypeVar("T")

_MOST_TRIES = 3
_COPY_FIRST = "copy the rows to a table of their own in a sql task first, and check and read that table"
# By pipeline and task: which checks were last seen to pass, and at which change token. The rows of a for_each share it.
_verified: WeakKeyDictionary[Resources, dict[tuple[str, str], object]] = WeakKeyDictionary()


def read_checked(context: TaskContext, warehouse: Warehouse, work: Callable[[], T]) -> T:
    """Calls `work` inside `warehouse.reading()`, on rows that pass `context.checks`, and returns its result.

    `work` may be called several times, and only the last result counts. So it must start afresh, and publish nothing.
    A native export creates its scratch table in `work`, which Snowflake and BigQuery allow while reading, and exports
    that table afterwards:

        with ExitStack() as tables:
            made = read_checked(context, warehouse, lambda: tables.enter_context(bulk.scratch(query)))
    """
    if not context.checks:
        with warehouse.reading():
            return work()
    key = (context.run.pipeline, context.name)
    verified = _verified.setdefault(context.resources, {})
    checks = [(check.run, check.task, check.row) for check in context.checks]
    for _ in range(_MOST_TRIES):
        token = _token(context, warehouse)
        if token is not None and verified.get(key) == (token, checks):
            with warehouse.reading():
                result = work()
            is_safe = False
        else:
            result = _checked_work(context, warehouse, work, check_afterwards=token is None)
            is_safe = warehouse.has_snapshots or token is None
        if token is not None and token == _token(context, warehouse):
            verified[key] = (token, checks)
            return result
        verified.pop(key, None)
        if is_safe:
            return result
    raise MilkrunError(
        f"the rows of {_shown_tables(context)} changed each of the {_MOST_TRIES} times that they "
        "were read, so they cannot be checked, and nothing was built; " + _COPY_FIRST
    )


def _token(context: TaskContext, warehouse: Warehouse) -> object | None:
    return warehouse.change_token(context.checked_tables) if context.checked_tables else None


def _shown_tables(context: TaskContext) -> str:
    return some([str(table) for table in context.checked_tables or ()])


def _checked_work(context: TaskContext, warehouse: Warehouse, work: Callable[[], T], *, check_afterwards: bool) -> T:
    with _all_planned(context, warehouse) as verify, warehouse.reading():
        verify()
        result = work()
        if check_afterwards and not warehouse.has_snapshots:
            verify()
    return result


@contextmanager
def verify_checks(context: TaskContext, warehouse: Warehouse) -> Iterator[Callable[[], None] | None]:
    """Around `run_script`. Gives the function for `ScriptWatch.before`, which raises if a check fails now.

    Without snapshots, the rows may still change while the script runs. If it is known not to write those tables itself,
    that is noticed and raised at the end of the block, when the script has committed.
    """
    if not context.checks:
        yield None
        return
    own, checked = context.footprint, {table for check in context.checks for table in check.footprint.reads}
    writes_them = own.writes_anything_in or checked.intersection(own.writes)
    token = None if warehouse.has_snapshots or writes_them else _token(context, warehouse)
    with _all_planned(context, warehouse) as verify:
        yield verify
    if token is not None and token != _token(context, warehouse):
        raise MilkrunError(
            f"the rows of {_shown_tables(context)} changed while this task read them, so it may have written rows that "
            f"were not checked; run it again, or {_COPY_FIRST}"
        )


@contextmanager
def _all_planned(context: TaskContext, warehouse: Warehouse) -> Iterator[Callable[[], None]]:
    with ExitStack() as stack:
        verifiers = [stack.enter_context(_verifier(check, context, warehouse)) for check in context.checks]
        named = [check.render(spec.table) for check in context.checks if (spec := check.task.check) and spec.table]
        stack.enter_context(warehouse.hold_tables({*(context.checked_tables or ()), *map(TableName.read, named)}))

        def verify() -> None:
            for verifier in verifiers:
                verifier()

        yield verify


@contextmanager
def _verifier(check: TaskContext, reader: TaskContext, warehouse: Warehouse) -> Iterator[Callable[[], None]]:
    # Most tasks have no checks, and need not import the rules.
    from msgspec.structs import replace

    from milkrun.core.observer import Observer
    from milkrun.tasks.check.evaluate import planned, reason_for
    from milkrun.tasks.check.rules.base import CheckContext
    from milkrun.tasks.check.task import explain_failures

    spec = check.task.check
    assert spec
    rules = [rule for rule in spec.rules if (rule.severity or spec.severity) == "error"]
    # The check has ended: its timeout no longer applies, and it has no progress to show.
    checking = CheckContext(replace(check, stop=reader.stop, observer=Observer()), warehouse, spec)
    name = f'the check "{check.name}"' + (f" [{check.item}]" if check.item else "")

    @contextmanager
    def errors() -> Iterator[None]:
        try:
            yield
        except MilkrunError as error:
            reason = reason_for(error, rules, checking)
            raise MilkrunError(
                f"{name} had passed, but cannot be evaluated now, so nothing was built: {reason}"
            ) from None

    def verify() -> None:
        with errors():
            outcomes = [outcome for by_rule in judge() for outcome in by_rule]
        if failures := explain_failures(outcomes, spec, check):
            headline = f"the rows changed after {name} had passed, so nothing was built; fix them and retry"
            raise MilkrunError("\n".join([headline, *failures]))

    with closing(checking):
        with errors():
            judge = planned(rules, checking)
        yield verify
