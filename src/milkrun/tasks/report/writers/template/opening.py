"""Opens a report's template, and names it in whatever goes wrong with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from milkrun.config.model.report import Report
from milkrun.config.project_files import read_project_file
from milkrun.core.errors import MilkrunError
from milkrun.tasks.report.writers.template.book import TemplateBook
from milkrun.tasks.report.writers.template.package import LARGEST_TEMPLATE, Package, Unfillable


@contextmanager
def naming(template: str) -> Iterator[None]:
    try:
        yield
    except Unfillable as error:
        raise MilkrunError(f"{template}: {error}") from error
    # Well-formed XML can still lack any element or attribute that the standard demands.
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise MilkrunError(
            f"{template}: it is not built as a workbook should be ({type(error).__name__}: {error}); "
            "open it in Excel, and save it again"
        ) from error


def open_template(report: Report, root: Path) -> tuple[str, TemplateBook]:
    """Its name, and what it holds."""
    template = report.template_for("xlsx") or ""
    if report.split_rows:
        raise MilkrunError('a template\'s totals and charts would be wrong for a part of the rows; remove "split_rows"')
    content = read_project_file(root, template, LARGEST_TEMPLATE)
    with naming(template):
        book = TemplateBook(Package(content))
        if book.package.of_kind("vbaProject") and not template.strip().lower().endswith("m"):
            raise Unfillable("it has macros, which Excel refuses under this ending; rename it to .xlsm")
        return template, book
