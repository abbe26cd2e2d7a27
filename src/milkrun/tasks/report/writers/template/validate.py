"""What `milkrun validate` can know of a template: all but whether its headers fit the queries."""

from pathlib import Path

from milkrun.config.model.report import Report
from milkrun.tasks.report.writers.template.blank import BlankWorkbook
from milkrun.tasks.report.writers.template.columns import Placement
from milkrun.tasks.report.writers.template.opening import naming, open_template
from milkrun.tasks.report.writers.template.regions import find_region


def check_template(report: Report, root: Path) -> None:
    """Raises what is wrong with it. It is prepared as for a run, with no columns."""
    name, book = open_template(report, root)
    with naming(name):
        regions = [find_region(book, key, None) for key in report.all_sheets]
        BlankWorkbook(book, [Placement(region, {}) for region in regions if region], [], "xlsx")
