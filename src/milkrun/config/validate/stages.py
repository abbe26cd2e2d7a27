"""What a task cannot ask of a mailbox or a web server."""

import re
from collections.abc import Iterator

from milkrun.config.model.inboxes import MailboxSettings, WebSettings, download_problem
from milkrun.config.model.pipeline import Task
from milkrun.config.model.stages import StageSettings
from milkrun.config.yaml import KeyPath

_TEMPLATE_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)


def stage_use_problems(
    name: str, stage: StageSettings, task: Task | None, path: KeyPath
) -> Iterator[tuple[KeyPath, str]]:
    """`path` is that of the key that names the stage."""
    if not (task and stage.is_read_only):
        return
    if task.report:
        yield path, f'milkrun only reads the {stage.parts()[0]}:// stage "{name}"; write to a folder, a bucket or SFTP'
    if not (files := task.load or task.wait):
        return
    patterns: list[str | None] = [*files.pattern] if isinstance(files.pattern, list) else [files.pattern]
    for pattern in (each and _TEMPLATE_TAG.sub("x", each) for each in patterns):
        if isinstance(stage, MailboxSettings) and "/" in (pattern or "").removeprefix("**/"):
            yield (*path[:-1], "pattern"), "in a mailbox a pattern matches an attachment's name, which holds no /"
        is_download = isinstance(stage, WebSettings) and (pattern is not None or files.regex is not None)
        if is_download and (found := download_problem(pattern, ignore_case=files.ignore_case)):
            yield (*path[:-1], found[0]), found[1]
    if isinstance(stage, WebSettings) and task.load and task.load.purge:
        yield (*path[:-1], "purge"), 'milkrun deletes nothing from a web server; remove "purge"'
