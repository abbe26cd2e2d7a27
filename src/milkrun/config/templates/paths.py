"""Templates of folders."""

import os
import re
from typing import Any

from milkrun.config.templates.sandbox import Sandbox, printable, render
from milkrun.config.templates.scope import Scope
from milkrun.core.text import text_of

# Before a value's own slash. One that stands first because the value before it is empty must still be refused.
_MARK = str(int.from_bytes(os.urandom(12)))
_FIRST_IN_ITS_STEP = re.compile(rf"(?:^|(?<=[/\\])){_MARK}[/\\]+")


def _printed(value: Any) -> str:
    text = text_of(printable(value), to_the_second=True)
    return _MARK + text if text.startswith(("/", "\\")) else text


_PATH = Sandbox(_printed)


def render_path_template(source: str, scope: Scope) -> str:
    return _FIRST_IN_ITS_STEP.sub("", render(_PATH, source, scope)).replace(_MARK, "")
