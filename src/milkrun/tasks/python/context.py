"""What a Python function is handed. It lives in the function's process, and asks milkrun for the rest."""

import datetime
from collections.abc import Callable
from typing import Any, NamedTuple

from milkrun.core.errors import MilkrunError, suggest
from milkrun.core.variables import read_variable
from milkrun.tasks.python.pipe import Invocation, SecretRead, SqlRequest
from milkrun.tasks.python.values import for_sql


class RunValues(NamedTuple):
    date: datetime.date
    # The scheduled time, in the pipeline's zone.
    at: datetime.datetime
    id: str
    pipeline: str
    env: str


class PeriodValues(NamedTuple):
    """Both ends are dates, or both are times in the pipeline's zone. `end` is excluded, and `last` is the last day."""

    start: datetime.date
    end: datetime.date
    last: datetime.date


class TaskValues(NamedTuple):
    name: str


class NamedValues(dict[str, Any]):
    """A dict that can also be read as a template reads it: `row.name`, whatever the case of the name."""

    def __missing__(self, name: str) -> Any:
        for known, value in self.items():
            if known.lower() == str(name).lower():
                return value
        raise KeyError(name)

    def __contains__(self, name: object) -> bool:
        return str(name).lower() in map(str.lower, self)

    def get(self, name: str, default: Any = None, /) -> Any:
        """A dict's own would give None for every name from Snowflake, which writes them in capitals."""
        return self[name] if name in self else default  # noqa: SIM401

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f'no value named "{name}"; {suggest(name, self)}') from None


class Context:
    """The one argument of a function that is a `python` task, or the source of a `load`."""

    run: RunValues
    period: PeriodValues
    task: TaskValues
    params: NamedValues
    row: NamedValues
    """The row of `for_each`. Empty without one."""
    cursor: Any
    """For a load with a `cursor`: give the rows with this value or a higher one. None at first, and with --reload."""
    sends: bool
    """False under `--no-send`, and in a backfill without `--send`. A function that sends something should then not."""

    def __init__(self, invocation: Invocation, ask: Callable[[object], Any]) -> None:
        scope = invocation.scope
        self.run = RunValues(**scope["run"])
        self.period = PeriodValues(**scope["period"])
        self.task = TaskValues(**scope["task"])
        self.params = NamedValues(scope["params"])
        self.row = NamedValues(scope.get("row", {}))
        self.cursor = invocation.cursor
        self.sends = invocation.sends
        self._ask = ask
        self._hidden: set[SecretRead] = set()

    def secret(self, name: str) -> str:
        """The value of an environment variable. From now on logs, errors and results show `${NAME}` in its place."""
        secret = SecretRead(name, read_variable(name))
        if secret not in self._hidden:
            self._ask(secret)
            self._hidden.add(secret)
        return secret.value

    def log(self, *values: object) -> None:
        """Adds a line to the task's log, as `print` does."""
        print(*values, flush=True)

    def query(self, sql: str, /, *, warehouse: str | None = None, **values: Any) -> list[NamedValues]:
        """The rows of one query that only reads. It may be the path of a `.sql` file.

        Pass values by name, and never format them in: `query("select * from t where id = {{ id }}", id=7)`.
        """
        return list(map(NamedValues, self._sql(sql, warehouse, values, is_query=True)))

    def execute(self, sql: str, /, *, warehouse: str | None = None, **values: Any) -> int:
        """Runs statements in one transaction, and commits it. Returns how many rows they changed.

        Values are passed as for `query`. The source of a load cannot call it.
        """
        changed: int = self._sql(sql, warehouse, values, is_query=False)
        return changed

    def _sql(self, sql: object, warehouse: object, values: dict[str, Any], *, is_query: bool) -> Any:
        if not isinstance(sql, str) or not isinstance(warehouse, str | None):
            raise MilkrunError("give the SQL, and the name of its warehouse, as text")
        plain = {name: for_sql(value, name) for name, value in values.items()}
        return self._ask(SqlRequest(for_sql(sql, "sql"), for_sql(warehouse, "warehouse"), plain, is_query))
