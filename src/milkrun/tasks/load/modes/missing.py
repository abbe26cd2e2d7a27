"""`delete_missing` takes a key that a snapshot lacks for gone, unless the snapshot looks broken."""

from milkrun.config.model.load import Load
from milkrun.core.text import count
from milkrun.core.units import Margin
from milkrun.tasks.load.advice import Advice, refusal
from milkrun.tasks.load.modes.arrived import Arrived

_USUAL_LIMIT = Margin.read("50%")


def require_plausible(rows: Arrived, spec: Load, missing: int, present: int) -> None:
    table, limit = rows.target.name, spec.delete_limit or _USUAL_LIMIT
    if not missing or (spec.allow_empty and not rows.count):
        return
    if not rows.count:
        raise refusal(
            f"{rows.source} gives no rows, so all {count(present, 'key')} of {table} would count as gone",
            [Advice("if that is right", {"allow_empty": True})],
        )
    if missing > limit.amount * (present if limit.is_share else 1):
        raise refusal(
            f"{rows.source} lacks {missing:,} of the {count(present, 'key')} of {table}, and no more than {limit} may "
            "go at once, so it may be cut short",
            [Advice("if it is whole", {"delete_limit": missing})],
        )
