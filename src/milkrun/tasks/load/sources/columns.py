"""Compares a source's columns with the table's, so that a change in the source is noticed before it is loaded."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError, suggest
from milkrun.core.text import some
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.target import RUN_COLUMN, Target


class SourceLoad(NamedTuple):
    """One load from a query or a function, before any row is read."""

    spec: Load
    target: Target
    # For messages, such as "the query".
    source: str
    # The columns that its last load filled, in lower case.
    filled: Sequence[str]
    reload: bool


def require_distinct(names: Sequence[str], source: str) -> None:
    for name, times in Counter(map(str.lower, names)).items():
        if times > 1:
            raise MilkrunError(f'{source} has {times} columns named "{name}"; give each a name of its own')
        if not name.strip() or name.startswith("_milkrun"):
            raise MilkrunError(f'{source} has a column named "{name}"; give it another name')


def columns_to_load(load: SourceLoad, names: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Those among `names`, by name in lower case, and warnings."""
    spec, target, source = load.spec, load.target, load.source
    brought = {name.lower(): name for name in names}
    if spec.mode == "append":  # As in `select *` from a table that was itself appended to.
        brought.pop(RUN_COLUMN, None)
    if spec.python:  # An API may leave a field out of every row.
        brought |= {name.lower(): name for name in spec.columns if name.lower() not in brought}
    named = {"columns": list(spec.columns), "key": spec.key, "cursor": [spec.cursor] if spec.cursor else []}
    for by, wanted in named.items():
        for name in (each for each in wanted if each.lower() not in brought):
            raise MilkrunError(f'"{by}" names "{name}", which {source} does not give; {suggest(name, names)}')
    lost = [target.columns[key].name for key in load.filled if key in target.columns and key not in brought]
    new = [name for key, name in brought.items() if target.existing and key not in target.columns]
    if lost and not (load.reload and spec.mode == "replace"):
        way = 'if it is optional, declare its type in "columns"' if spec.python else "to keep it, select NULL as it"
        raise MilkrunError(
            f"{source} no longer gives {_listed(lost)}{f', and now gives {_listed(new)}' if new else ''}. "
            f"Rename or drop the column in {target.name}; {way}"
        )
    if not new:
        return brought, []
    policy = spec.new_columns or ("add" if load.reload else "fail")
    if policy == "fail":
        raise refusal(
            f"{source} now gives {_listed(new)}, which {target.name} does not have. To add it and read the rows "
            "again, run with --reload",
            [
                Advice("to add new columns as they come", {"new_columns": "add"}),
                Advice("to leave them out", {"new_columns": "ignore"}),
            ],
            needs_reload=True,
        )
    if policy == "ignore":
        return {key: name for key, name in brought.items() if name not in new}, [f"left out: {_listed(new)}"]
    earlier = "; earlier rows have NULL there until you run with --reload" if spec.cursor and not load.reload else ""
    return brought, [f"added to {target.name}: {_listed(new)}{earlier}"]


def _listed(names: Sequence[str]) -> str:
    return some([f'"{name}"' for name in names])
