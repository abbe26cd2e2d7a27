"""Copies a report's `attachments` beside its files, so that a later message carries the same bytes."""

import shutil

from milkrun.config.model.report import Report
from milkrun.config.model.send import LARGEST_ATTACHMENT, attachment_name
from milkrun.config.project_files import project_file
from milkrun.core.errors import MilkrunError
from milkrun.delivery.message import sha256_of
from milkrun.state.reports import ReportFile
from milkrun.tasks.context import TaskContext

# Programs that read a folder of partitions pass over a name that starts so.
_FOLDER = "_attachments"


def freeze_attachments(context: TaskContext, report: Report) -> dict[str, ReportFile]:
    """By the path as it is written. A copy is named by its contents, so all runs share it and none replaces it."""
    paths = dict.fromkeys(path for send in report.send for path in send.attachments)
    return {path: _frozen(context, report.stage, path) for path in paths}


def _frozen(context: TaskContext, stage_name: str, path: str) -> ReportFile:
    stage, source = (
        context.stage(stage_name),
        project_file(context.resources.environment.root, path, LARGEST_ATTACHMENT),
    )
    try:
        digest, size = sha256_of(source), source.stat().st_size
        file = ReportFile(stage_name, f"{_FOLDER}/{digest[:20]}/{attachment_name(path)}", None, size, digest)
        if not ((there := stage.stat(file.path)) and stage.is_same_size(there.size, size)):
            with context.scratch() as scratch:
                copy = shutil.copyfile(source, scratch / "attachment")
                if sha256_of(copy) != digest:
                    raise MilkrunError(f'"{path}" changed while it was read; run again', retryable=True)
                stage.put(copy, file.path)
    except OSError as error:
        raise MilkrunError(f'the attachment "{path}" cannot be copied: {error.strerror}') from None
    return file
