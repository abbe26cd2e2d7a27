"""Load jobs and EXPORT DATA on Cloud Storage."""

import re
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from google.cloud import bigquery

from milkrun.config.model.load import Load
from milkrun.core.errors import MilkrunError
from milkrun.core.sqltext import literal
from milkrun.warehouses.bigquery.dialect import unsized_name
from milkrun.warehouses.bigquery.scratch import reference_to, scratch_from
from milkrun.warehouses.bulk import Bulk
from milkrun.warehouses.types import ColumnType, TableName

if TYPE_CHECKING:
    from milkrun.warehouses.bigquery.adapter import BigQuery


class BigQueryBulk(Bulk):
    warehouse: "BigQuery"

    def create_scratch(self, query: str) -> TableName:
        return scratch_from(self.warehouse.jobs, query)

    def load_text(self, table: TableName, columns: Sequence[str], location: str, spec: Load) -> None:
        jobs, uri = self.warehouse.jobs, _on_gcs(location)
        config = bigquery.LoadJobConfig(
            source_format="CSV",
            schema=[bigquery.SchemaField(name, "STRING") for name in columns],
            skip_leading_rows=0,
            field_delimiter=spec.delimiter or ",",
            allow_quoted_newlines=True,
            preserve_ascii_control_characters=True,
            max_bad_records=0,
            create_disposition="CREATE_NEVER",
            write_disposition="WRITE_APPEND",
            **jobs.options(),
        )
        into = reference_to(jobs, table)
        load = partial(jobs.client.load_table_from_uri, uri, into, job_config=config, **jobs.patience)
        jobs.run(load, writes=False)  # Another try takes another table.

    def try_cast(self, text: str, column_type: ColumnType) -> str:
        return f"SAFE_CAST({text} AS {unsized_name(column_type)})"

    def export(self, query: str, location: str, delimiter: str, *, header: bool) -> None:
        uri = _numbered(_on_gcs(location), "*")
        options = {"uri": uri, "format": "CSV", "overwrite": True, "header": header, "field_delimiter": delimiter}
        spelled = ", ".join(f"{key} = {literal(value, 'bigquery')}" for key, value in options.items())
        self.warehouse.execute(f"EXPORT DATA OPTIONS ({spelled}) AS {query}")

    def first_part(self, path: str) -> str:
        return _numbered(path, "0" * 12)

    def is_part(self, file: str, path: str) -> bool:
        return re.sub(r"_\d{12}\.csv$", "_*.csv", file) == _numbered(path, "*")


def _numbered(path: str, number: str) -> str:
    return f"{path.removesuffix('.csv')}_{number}.csv"


def _on_gcs(location: str) -> str:
    if not location.startswith("gs://"):
        raise MilkrunError(f'BigQuery cannot reach {location} by itself; use a gs:// stage, or remove "native"')
    if "*" in location:
        raise MilkrunError(f"BigQuery would take the * in {location} for a wildcard; choose a name without one")
    return location
