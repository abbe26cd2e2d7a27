"""An axis of numbers, with round ones at its lines."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import NamedTuple

from milkrun.core.formats import formatted
from milkrun.delivery.render.chart_data import LARGEST


class Axis(NamedTuple):
    ticks: list[float]
    labels: list[str]

    def between(self, start: float, end: float) -> Callable[[float], float]:
        low, high = self.ticks[0], self.ticks[-1]
        return lambda value: start + (value - low) / (high - low) * (end - start)


def axis_for(
    values: Sequence[float],
    codes: set[str | None],
    can_write: Callable[[str], bool],
    *,
    from_zero: bool,
    steps: int | None = None,
) -> Axis:
    """`steps` makes a second axis share the lines of the first."""
    low, high = min(values, default=0), max(values, default=0)
    if from_zero or high - low <= abs(high) * 1e-9:
        low, high = min(low, 0), max(high, 0)
    ticks = _ticks(Decimal(repr(low)), Decimal(repr(high if high - low > 1 / LARGEST else low + 1)), steps)
    is_plain = abs((ticks[1] - ticks[0]).adjusted()) < 13
    labels = [f"{tick:,f}" if is_plain else f"{tick:g}" for tick in ticks]
    if len(codes) == 1 and (code := next(iter(codes))):
        shown = [formatted(f"{tick:f}", "decimal", code) for tick in ticks]
        # A format that rounds would put a wrong figure beside a line.
        if all(
            _significant(text) == _significant(f"{tick:f}") and len(text) < 24 and can_write(text)
            for text, tick in zip(shown, ticks, strict=True)
        ):
            labels = shown
    return Axis([float(tick) for tick in ticks], labels)


def _ticks(low: Decimal, high: Decimal, steps: int | None) -> list[Decimal]:
    rough = (high - low) / (steps or 5)
    for factor in (1, 2, 5, 10, 20, 50):
        step = Decimal(factor).scaleb(rough.adjusted()).normalize()
        first, last = math.floor(low / step), math.ceil(high / step)
        if step >= rough and last - first <= (steps or last - first):
            break
    return [step * number for number in range(first, max(last, first + (steps or 0)) + 1)]


def _significant(text: str) -> str:
    return "".join(filter(str.isdigit, text)).strip("0")
