"""What the page calls its buttons, and how a message comes to name them instead of commands and flags."""

import re

from milkrun.runner.fixes import FixKind

BUTTONS: dict[FixKind, str] = {
    "retry": "Retry",
    "run": "Run again",
    "reload": "Reload files",
    "build": "Run without sending",
    "send": "Send to those waiting",
    "resend unknown": "Resend to unknown",
    "ask again": "Ask again",
}
EFFECTS: dict[FixKind, str] = {
    "retry": "It goes on from the tasks that did not succeed.",
    "run": "Every task runs again. Nobody gets a report twice.",
    "reload": "Every task runs again, and the files replace the rows that they gave before. Those who have the report "
    'get the new one only by "Send the correction".',
    "build": "Every task runs again, and the reports are built and kept.",
    "send": "The stored files go out, and no task runs.",
    "resend unknown": "The stored files go to them once more.",
    "ask again": "The approver gets a new request, and the earlier link stops working.",
}
# By the kind of an action.
ACTION_NAMES = {"reload": BUTTONS["reload"], "build": BUTTONS["build"], "resend": "Send", "request": "A request"}
GROUP_NAMES = {
    "unsent": "to those waiting",
    "changed": "the correction",
    "unknown": "again to unknown",
    "all": "again to everybody",
    "approved": "what was approved",
    "ask again": "a new request for approval",
}

# With the options that name a run, as Run.command_line writes them.
_ITS_RUN = r" [\w-]+(?: --(?:date|at|start|end|env|param) (?:'[^']*'|[^\s`,;)]+))+"
_PHRASES = [
    (rf"milkrun logs{_ITS_RUN} --task \S+", '"The whole log"'),
    (r", or add --task \S+ to send it anyway", ""),
    (r"name it with --task too", 'use "Run again"'),
    (r"with --task\b", 'with "Run this task"'),
    (r"add --no-send", "run it without sending"),
    (r"run it (again )?with --no-send", 'press "Run without sending"'),
    (r"run with --reload", 'press "Reload files"'),
    (r"with --reload", 'with "Reload files"'),
    (r"`--resend unknown`, or `send --unknown`", '"Resend to unknown"'),
    (r"`milkrun send` with `--to ADDRESS` or `--all`", 'a delivery\'s "Send", or "Resend to everybody"'),
    (rf"`milkrun send{_ITS_RUN} --to ADDRESS`", 'the delivery\'s "Send"'),
    (rf"`milkrun send{_ITS_RUN} --changed`", '"Send the correction"'),
    (rf"`milkrun send{_ITS_RUN} --ask-again`", '"Ask again"'),
    (rf"`milkrun send{_ITS_RUN}`", '"Send to those waiting"'),
    (r"`milkrun send`", '"Resend"'),
    (rf"milkrun run{_ITS_RUN} --no-send", '"Run without sending"'),
    (rf"milkrun run{_ITS_RUN}", '"Run again"'),
    (rf"milkrun retry{_ITS_RUN}|`milkrun retry`", '"Retry"'),
    (r"name one, as in --at \S+T(\d\d:\d\d)[^\s,]*", r"give a time too, such as \1"),
    (r"clear it with `milkrun resume [^`]+`", "clear it on the pipeline's page"),
    (r"`milkrun backfill`", '"Backfill"'),
]
_COMPILED = [(re.compile(pattern), words) for pattern, words in _PHRASES]


def with_buttons(message: str) -> str:
    """Messages are worded for the terminal, which is where most are read, and older ones are stored so."""
    for pattern, words in _COMPILED if "--" in message or "milkrun " in message else ():
        message = pattern.sub(words, message)
    return message
