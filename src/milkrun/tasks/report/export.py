"""One query to one file, on the report's own writers."""

import tempfile
from pathlib import Path

from milkrun.config.model.report import XLSX_ROWS, CsvOptions, Report
from milkrun.config.model.sheets import Sheet
from milkrun.core.errors import MilkrunError, UsageError
from milkrun.stages.folder import FolderStage
from milkrun.tasks.context import TaskContext
from milkrun.tasks.report.build import SheetBuilder
from milkrun.tasks.report.figures import Values
from milkrun.tasks.report.writers.base import EVERYBODY, Setting
from milkrun.tasks.report.writers.several import format_for
from milkrun.warehouses.base import Warehouse

_BY_ENDING = {
    ".csv": Report(),
    ".tsv": Report(csv=CsvOptions(delimiter="\t")),
    ".xlsx": Report(format=["xlsx"], split_rows=XLSX_ROWS),
    ".parquet": Report(format=["parquet"]),
}


def format_of(output: Path) -> Report:
    if output.suffix.lower() not in _BY_ENDING:
        raise UsageError(f"cannot tell the format of {output}; end its name with {', '.join(_BY_ENDING)}")
    return _BY_ENDING[output.suffix.lower()]


def export_query(context: TaskContext, warehouse: Warehouse, query: str, report: Report, output: Path) -> int:
    output.parent.mkdir(parents=True, exist_ok=True)
    form = format_for(report, Setting())
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".milkrun-") as scratch, warehouse.reading():
        builder = SheetBuilder(context, report, form, Path(scratch), Values())
        with builder.rows_of(warehouse, "", Sheet(query=query), query, None) as rows:
            sheet = builder.build(rows, None)
        file, *more = form.files([sheet], EVERYBODY)
        if more:
            raise MilkrunError(
                f"the query gives {sheet.cut_for(EVERYBODY).rows:,} rows, and a sheet holds {XLSX_ROWS:,}; "
                "write CSV or Parquet, or use a report task, which splits"
            )
        FolderStage(output.parent, Path.cwd()).put(file.make(Path(scratch, "made"), None), output.name)
    return sheet.cut_for(EVERYBODY).rows
