"""What `validate` finds in the Excel templates of a pipeline's reports."""

from collections.abc import Iterator
from pathlib import Path

from milkrun.config.pipelines import Pipeline
from milkrun.core.errors import MilkrunError, Problem


def workbook_template_problems(pipeline: Pipeline, root: Path) -> Iterator[Problem]:
    for name, task in pipeline.spec.tasks.items():
        if task.report and task.report.template_for("xlsx"):
            from milkrun.tasks.report.writers.template.validate import check_template

            try:
                check_template(task.report, root)
            except MilkrunError as error:
                yield pipeline.file.problem(("tasks", name, "report", "template"), str(error))
