"""Exact sums of text cells, in any usual spelling of an amount, and how much it proves that a figure equals one."""

import re
from decimal import Decimal
from functools import cached_property
from math import gcd, isqrt
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

# Figures are whole numbers of this many decimals, so that sums are exact.
_SCALE = 12
ONE: int = 10**_SCALE
# Later decimals are the noise of binary fractions.
MOST_DECIMALS = 6

# Python and Arrow read these alike.
_DECORATION = "[A-Z]{0,2}[$€£¥₹₩₽₺₪₫₴₦฿%]|^[A-Z]{3} | (?:[A-Z]{3}|kr\\.?|zł|Kč)$|[ \t\xa0\u202f\u2009'’+]"
_NEGATIVE = r"^(?:−(.*)|\((.*)\)|(.*)-)$"
_NUMBERS = {
    ".": r"^-?(?:(?:[0-9]{1,18}|[0-9]{1,3}(?:,[0-9]{2,3}){0,4},[0-9]{3})(?:\.[0-9]{1,30})?|\.[0-9]{1,30})$",
    ",": r"^-?(?:(?:[0-9]{1,18}|[0-9]{1,3}(?:\.[0-9]{3}){1,5})(?:,[0-9]{1,30})?|,[0-9]{1,30})$",
}
_GROUPING = {".": ",", ",": "."}
_DECORATED, _SIGNED = re.compile(_DECORATION), re.compile(_NEGATIVE)
_IS_NUMBER = {mark: re.compile(pattern).match for mark, pattern in _NUMBERS.items()}
_PLAIN = re.compile(r"-?[0-9]{1,18}(?:\.[0-9]{1,12})?")


class StatedFigure(NamedTuple):
    value: int
    decimals: int


def figure(cell: str, mark: str) -> StatedFigure | None:
    if mark != "." or not _PLAIN.fullmatch(cell):
        cell = _SIGNED.sub(r"-\1\2\3", _DECORATED.sub("", cell)) if len(cell) < 80 else ""
        if not _IS_NUMBER[mark](cell):
            return None
    whole, _, decimals = cell.replace(_GROUPING[mark], "").partition(mark)
    return StatedFigure(int(whole + decimals[:_SCALE].ljust(_SCALE, "0")), len(decimals))


def any_figure(cell: str) -> StatedFigure | None:
    return figure(cell, ".") or figure(cell, ",")


def is_count(cell: str, rows: int) -> bool:
    return any(figure(cell, mark) == (rows * ONE, 0) for mark in ".,")


class Reading(NamedTuple):
    """A column under one decimal mark. What is no number is null."""

    mark: str
    values: pa.ChunkedArray
    decimals: int


def readings(cells: pa.ChunkedArray, decimal: str | None = None) -> list[Reading]:
    """Under the mark that reads the most cells, or both if the column does not show which it has."""
    if pc.all(pc.ascii_is_decimal(cells)).as_py() and pc.max(pc.binary_length(cells)).as_py() <= 18:
        return [Reading(".", _exact(cells), 0)]
    if pc.any(pc.match_substring_regex(cells, r"[^-0-9.,]|-$")).as_py():
        cells = pc.replace_substring_regex(pc.replace_substring_regex(cells, _DECORATION, ""), _NEGATIVE, r"-\1\2\3")
    fits = {mark: pc.match_substring_regex(cells, pattern) for mark, pattern in _NUMBERS.items()}
    counts = {mark: pc.sum(fit).as_py() or 0 for mark, fit in fits.items()}
    marks = [mark for mark in fits if counts[mark] == max(counts.values())]
    found = []
    for mark in [decimal] if decimal in marks else marks:
        plain = pc.replace_substring(pc.if_else(fits[mark], cells, None), _GROUPING[mark], "")
        plain = pc.replace_substring(plain, ",", ".") if mark == "," else plain
        point = pc.find_substring(plain, ".")
        decimals = (
            pc.max(pc.subtract(pc.binary_length(plain), point).filter(pc.not_equal(point, -1))).as_py() or 1
        ) - 1
        if decimals > _SCALE:
            plain = pc.replace_substring_regex(plain, rf"(\.\d{{{_SCALE}}})\d+", r"\1")
        found.append(Reading(mark, _exact(plain), decimals))
    return found


def _exact(plain: pa.ChunkedArray) -> pa.ChunkedArray:
    whole = pa.decimal128(38, 0)
    return pa.chunked_array([chunk.view(whole) for chunk in plain.cast(pa.decimal128(38, _SCALE)).chunks], whole)


class Parts:
    """The figures that a total may be the sum of."""

    def __init__(self, reading: Reading, start: int = 0, end: int | None = None) -> None:
        self.mark, self.decimals = reading.mark, reading.decimals
        self._values = reading.values[start:end]
        self.count = len(self._values) - self._values.null_count
        self.sum = int(pc.sum(self._values).as_py() or 0)

    def __str__(self) -> str:
        text = f"{Decimal(f'{self.sum}e-{_SCALE}'):.{min(self.decimals, MOST_DECIMALS)}f}"
        return text.replace(".", self.mark)

    @cached_property
    def _sizes(self) -> pa.ChunkedArray:
        sizes = pc.abs(self._values)
        return sizes.filter(pc.not_equal(sizes, pa.scalar(0, sizes.type)))

    @cached_property
    def largest(self) -> int:
        return int(pc.max(self._sizes).as_py() or 0)

    @cached_property
    def have_both_signs(self) -> bool:
        return abs(self.sum) != int(pc.sum(self._sizes).as_py() or 0)

    def average_to(self, stated: StatedFigure) -> bool:
        last_digit: int = ONE // 10 ** min(stated.decimals, MOST_DECIMALS)
        return bool(stated.decimals) and 2 * abs(stated.value * self.count - self.sum) <= last_digit * self.count

    def surround(self, stated: StatedFigure) -> bool:
        """As they do an overall ratio, or their last balance."""
        low, high = pc.min_max(self._values).as_py().values()
        return bool(self.count and low <= stated.value <= high)

    def add_up_to(self, stated: StatedFigure) -> bool:
        """Each figure with decimals may have been rounded, but that never excuses as much as a whole row."""
        if not (difference := abs(stated.value - self.sum)):
            return True
        half_digits = [
            ONE // 10 ** min(decimals, MOST_DECIMALS) // 2 if decimals else 0
            for decimals in (stated.decimals, self.decimals)
        ]
        # Rounding errors mostly cancel out, and grow with the root of their number.
        slack = half_digits[0] + half_digits[1] * min(self.count, 3 * isqrt(self.count) + 3)
        return difference <= slack and difference < int(pc.min(self._sizes).as_py() or 0)

    def odds(self, stated: StatedFigure) -> float:
        """Roughly, the odds against a row of data being their sum: small for 1, 2, 3 and large for cents."""
        total = abs(stated.value)
        sizes = [int(size) for size in self._sizes[-100:].to_pylist()]
        if len(sizes) < 2 or not total or (total in sizes and abs(self.sum) <= self.largest):
            return 1  # Zeros, or a figure that repeats once reversals have cancelled out.
        step = gcd(*sizes)
        if total > 20 * step:  # Otherwise they are a few times one price, however many digits that has.
            step = gcd(step, 10 ** (len(str(step)) - len(str(step).rstrip("0"))))
        step = max(step, ONE // 10**MOST_DECIMALS)
        return total / max(step, 2 * abs(stated.value - self.sum)) * max(1, total / self.largest) ** 2
