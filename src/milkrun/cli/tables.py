"""Tables and status words for the terminal. Piped output is plain, and never cut."""

import re
import sys
from collections.abc import Collection, Sequence
from operator import add
from unicodedata import east_asian_width

import click

from milkrun.core.run import Run
from milkrun.core.text import text_of

STATUS_COLOURS = {
    **dict.fromkeys(["succeeded", "ok", "sent", "written"], "green"),
    **dict.fromkeys(["failed", "unknown", "broken", "late", "blocked"], "red"),
    **dict.fromkeys(["waiting", "unsent"], "yellow"),
    **dict.fromkeys(["held", "cancelled", "partial", "withheld", "missed", "suspended", "redirected"], "yellow"),
    **dict.fromkeys(["running", "sending"], "cyan"),
}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def harmless(text: str) -> str:
    """Data must not be able to drive the terminal."""
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text)


def coloured(status: str, text: str | None = None) -> str:
    return click.style(status if text is None else text, fg=STATUS_COLOURS.get(status))


def print_table(headers: Sequence[str], rows: Sequence[Sequence[object]], right: Collection[str] = ()) -> None:
    """Columns named in `right` are aligned as numbers. A column called "status" is coloured."""
    columns = [_column(cells, is_right=cells[0] in right) for cells in zip(headers, *rows, strict=True)]
    heading, *lines = ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
    click.echo("\n".join([click.style(heading, bold=True, underline=sys.stdout.isatty()), *lines]))


def _column(cells: Sequence[object], *, is_right: bool) -> list[str]:
    """Its header and cells, each padded to the same width."""
    texts = list(map(text_of, cells))
    whole = "".join(texts)
    if not whole.isprintable():
        texts = [harmless(text).replace("\n", "\\n").replace("\t", "\\t") for text in texts]
    widths = list(map(len if whole.isascii() else _width, texts))
    if texts[0] == "status":
        texts[1:] = (coloured(text.partition(",")[0], text) for text in texts[1:])
    widest = max(widths)
    paddings = (" " * (widest - width) for width in widths)
    return list(map(add, paddings, texts) if is_right else map(add, texts, paddings))


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (east_asian_width(letter) in "WF") for letter in text)


def run_heading(run: Run) -> str:
    where = "" if run.environment == "default" else f" in {run.environment}"
    return f"{run.pipeline}{where}: the run of {text_of(run.local_time)}, period {run.period}"
