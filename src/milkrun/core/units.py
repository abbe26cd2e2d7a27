"""Durations and sizes as people write them."""

import re
from typing import ClassVar, Self

_SECONDS = {
    name: seconds
    for seconds, names in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}
_BYTES = {"": 1, "b": 1} | {
    letter + ending: base**power
    for power, letter in enumerate("kmgt", 1)
    for ending, base in (("b", 1000), ("ib", 1024))
}
_AMOUNT = re.compile(r"(\d{1,15}(?:\.\d+)?)\s*([a-z]*)\s*")
_LONGEST_DURATION = 3660 * 86400


class Duration(float):
    """Seconds."""

    example: ClassVar[str] = "30s, 15m, 1h30m or 2d"

    @classmethod
    def read(cls, text: str) -> Self:
        if re.fullmatch(r"[\d. ]+M", text):
            raise ValueError(f'"{text}" could be minutes or months; write minutes as 15m, and months as 30d')
        parts = _AMOUNT.findall(text.lower())
        if len(parts) == 1 and not parts[0][1]:
            parts = [(parts[0][0], "s")]
        if not parts or _AMOUNT.sub("", text.lower()).strip() or any(unit not in _SECONDS for _, unit in parts):
            raise ValueError(f'"{text}" is not a duration; write it like {cls.example}')
        seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
        if seconds > _LONGEST_DURATION:
            raise ValueError(f'"{text}" is more than ten years; write a shorter duration')
        return cls(seconds)

    def __str__(self) -> str:
        if self < 60:
            return f"{round(self, 2 if self < 1 else 1):g}s"
        minutes, seconds = divmod(round(self), 60)
        hours, minutes = divmod(minutes, 60)
        parts = zip((*divmod(hours, 24), minutes, seconds), "dhms", strict=True)
        return "".join(f"{amount}{unit}" for amount, unit in parts if amount)


class ByteSize(int):
    example: ClassVar[str] = "500KB or 10MB"

    @classmethod
    def read(cls, text: str) -> Self:
        found = _AMOUNT.fullmatch(text.lower().strip())
        if not found or found[2] not in _BYTES:
            raise ValueError(f'"{text}" is not a size; write it like {cls.example}')
        return cls(round(float(found[1]) * _BYTES[found[2]]))

    def __str__(self) -> str:
        for unit in ("tb", "gb", "mb", "kb"):
            if self >= _BYTES[unit]:
                return f"{round(self / _BYTES[unit], 1):g} {unit.upper()}"
        return f"{int(self)} bytes"


class Margin:
    """An amount, or a share of something. It is kept as a fraction, so that 0.1% is exact."""

    example: ClassVar[str] = "5 or 0.5%"

    def __init__(self, text: str, number: str, *, is_share: bool) -> None:
        from fractions import Fraction

        self._text = text
        self.is_share = is_share
        self.amount = Fraction(number) / (100 if is_share else 1)

    @classmethod
    def read(cls, text: str) -> Self:
        found = re.fullmatch(r"(\d{1,18}|\d{0,18}\.\d{1,18})([eE]-\d\d?)? ?(%?)", text.replace("_", ""))
        if not found:
            raise ValueError(f'"{text}" is not an amount or a share; write it like {cls.example}')
        return cls(text, found[1] + (found[2] or ""), is_share=bool(found[3]))

    def __str__(self) -> str:
        return self._text


class Lookback:
    """A stretch of a cursor's values: of time if it has a unit, and otherwise of numbers."""

    example: ClassVar[str] = "10m, 2d or 1000"

    def __init__(self, amount: Duration | int) -> None:
        self.amount = amount

    @classmethod
    def read(cls, text: str) -> Self:
        digits = text.strip().replace("_", "")
        return cls(int(digits) if re.fullmatch(r"[0-9]{1,18}", digits) else Duration.read(text))

    def __str__(self) -> str:
        return str(self.amount)


class Rate:
    """So many in so many seconds."""

    example: ClassVar[str] = "14/s, 30/m or 500/h"

    def __init__(self, amount: int, seconds: float) -> None:
        self.amount = amount
        self.seconds = seconds

    @classmethod
    def read(cls, text: str) -> Self:
        found = re.fullmatch(r"\s*([1-9]\d{0,8})\s*/\s*([1-9]\d{0,5})?\s*([a-z]+)\s*", text.lower())
        if not found or found[3] not in _SECONDS:
            raise ValueError(f'"{text}" is not a rate; write it like {cls.example}')
        return cls(int(found[1]), int(found[2] or 1) * _SECONDS[found[3]])

    def __str__(self) -> str:
        return f"{self.amount}/{Duration(self.seconds)}"
