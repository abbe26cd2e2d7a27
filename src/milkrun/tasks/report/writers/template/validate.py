"""What `milkrun validate` can know of a template: all but whether its headers fit the queries."""

from pathlib import Path

from milkrun.config.model.report import Report
from milkrun.tasks.report.writers.template.blank import BlankWorkbook
from milkrun.tasks.report.writers.template.columns import Placement
from milkrun.tasks.report.writers.template.opening import naming, open_template
from milkrun.tasks.report.writers.template.regions import find_region
from milkrun.tasks.report.writers.template.unfilled import require_no_unfilled_rows


def check_template(report: Report, root: Path) -> None:
    """Raises what is wrong with it. It is prepared as for a run, with no columns."""
    name, book = open_template(report, root)
    with naming(name):
        found = {key: find_region(book, key, None) for key in report.all_sheets}
        regions = [region for region in found.values() if region]
        # Where the rows of a sheet with no table are, only the run knows.
        unknown = {key.lower() or next(iter(book.sheets)) for key, region in found.items() if region is None}
        for title, sheet in book.sheets.items():
            if report.burst and title not in unknown:
                require_no_unfilled_rows(book, sheet, regions)
        BlankWorkbook(book, [Placement(region, {}) for region in regions], [], report)
