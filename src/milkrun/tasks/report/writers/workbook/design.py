"""What the sheets of one workbook share."""

from typing import NamedTuple

from milkrun.config.model.sheets import PrintSetup
from milkrun.delivery.render.brand import Look
from milkrun.tasks.report.writers.workbook.points import PointSheet
from milkrun.tasks.report.writers.workbook.styles import StyleTable


class BookDesign(NamedTuple):
    look: Look
    # None: as a plain export has always been printed.
    setup: PrintSetup | None
    styles: StyleTable
    points: PointSheet
