"""What a program prints, as lines of plain text with no secret in them."""

import re
from collections.abc import Callable, Iterator
from typing import IO

from milkrun.core.redaction import redact

_LONGEST_LINE = 10_000
# The end of a longer line waits for the next piece, so that no secret is cut in two.
_HELD_BACK = 1_000
# ECMA-48: a control sequence such as a colour; a string such as a link or a title; any other escape.
_ESCAPE = re.compile(r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\x9c]*[\x07\x9c]?|\x1b[ -/]*[0-~]")
_UNFINISHED_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,200}|\][^\x07\x1b]{0,500}|[ -/]?)\Z")
_CONTROL = re.compile(r"[\x00-\x07\x0a-\x1f\x7f-\x9f]")


def lines_of(stream: IO[str], progress: Callable[[str], None]) -> Iterator[str]:
    """The stream must keep its line endings. Of a line that is drawn again and again, only the last state is given."""
    drawn = carried = ""
    while piece := stream.readline(_LONGEST_LINE):
        text, carried = carried + piece, ""
        if len(piece) == _LONGEST_LINE and piece[-1] not in "\r\n":
            cut = found.start() if (found := _UNFINISHED_ESCAPE.search(text)) else len(text)
            clean = _plain(text[:cut])
            carried, drawn = clean[-_HELD_BACK:] + text[cut:], ""
            if clean[:-_HELD_BACK]:
                yield clean[:-_HELD_BACK]
        elif piece[-1] == "\r":
            drawn = _plain(text).rstrip() or drawn
            progress(drawn)
        else:
            yield _plain(text).rstrip() or drawn
            drawn = ""
    if rest := _plain(carried).rstrip() or drawn:
        yield rest


def _plain(text: str) -> str:
    # An escape may swallow a secret's first letter, or stand in the middle of it. So secrets are sought twice.
    first, *after_backspaces = _CONTROL.sub("", _ESCAPE.sub("", redact(text))).split("\b")
    for part in after_backspaces:
        first = first[:-1] + part
    return redact(first)
