"""Data values, with what the eye would miss made visible."""

import re
from unicodedata import name

from markupsafe import Markup

# One space between words is as it seems. Others, and any character outside ASCII, need a closer look.
_DOUBTFUL = re.compile(r"(\A +| {2,}| \Z|[^ -~])")
_SIGNS = {" ": ("·", "space"), "\t": ("→", "tab"), "\n": ("↵", "line feed"), "\r": ("␍", "carriage return")}


def visible(text: str | None) -> Markup:
    if not text:
        return Markup('<i class="muted">{}</i>').format("NULL" if text is None else "empty")
    parts = _DOUBTFUL.split(text)
    return Markup().join(_marked(part) if at % 2 else part for at, part in enumerate(parts))


def _marked(run: str) -> str:
    """`run` is one character, or several spaces."""
    if run[0] != " " and run.isprintable():
        return run
    sign, title = _SIGNS.get(run[0]) or (f"U+{ord(run):04X}", name(run, "control character").lower())
    return Markup('<mark title="{}">{}</mark>').format(title, sign * len(run))
