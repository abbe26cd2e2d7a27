"""Text with holes in it, which are filled for each recipient. That is far quicker than writing XML trees again."""

import re
import secrets
from collections.abc import Callable, Mapping
from typing import NamedTuple

from milkrun.tasks.report.writers.template.layout import RowCounts


class Filling(NamedTuple):
    counts: RowCounts
    # By name, all of a named cell that follows its style.
    values: Mapping[str, str]


class Stencil:
    def __init__(self, pieces: list[str | Callable[[Filling], object]]) -> None:
        self._pieces = pieces

    @property
    def size(self) -> int:
        """Roughly, if its holes are for addresses."""
        return sum(len(piece.encode()) if isinstance(piece, str) else 24 for piece in self._pieces)

    def __call__(self, filling: Filling) -> str:
        return "".join([piece if isinstance(piece, str) else str(piece(filling)) for piece in self._pieces])


class Holes:
    def __init__(self) -> None:
        # No template can hold it, and XML leaves it as it is.
        self.mark = f"hole{secrets.token_hex(8)}"
        self._pattern = re.compile(rf"{self.mark}-([0-9]+)-")
        self._fillers: list[Callable[[Filling], object]] = []

    def add(self, filler: Callable[[Filling], object]) -> str:
        """The text to put where the filler's result belongs. That result is not escaped."""
        self._fillers.append(filler)
        return f"{self.mark}-{len(self._fillers) - 1}-"

    def stencil(self, text: str) -> Stencil:
        pieces = self._pattern.split(text)
        return Stencil([self._fillers[int(piece)] if at % 2 else piece for at, piece in enumerate(pieces) if piece])
