"""Moves rows out of a finished query, and into a scratch table."""

import tempfile
from collections.abc import Iterator
from datetime import datetime
from decimal import Context, Decimal
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
from google.cloud import bigquery

from milkrun.core.errors import MilkrunError
from milkrun.core.text import text_of, to_json
from milkrun.warehouses.bigquery.dialect import require_column_name, unsized_name
from milkrun.warehouses.bigquery.jobs import Jobs
from milkrun.warehouses.bigquery.scratch import empty_scratch, reference_to
from milkrun.warehouses.remote import arrow_type_of, python_values, scratch_columns
from milkrun.warehouses.types import Column, TableName

_EXACT = Context(prec=120)


def python_value(value: Any, column: Column, zone: ZoneInfo) -> Any:
    if isinstance(value, Decimal):
        padded = value.quantize(Decimal(1).scaleb(-column.type.scale), context=_EXACT)
        return padded if padded == value else value
    return value.astimezone(zone) if isinstance(value, datetime) and value.tzinfo else value


def in_one_schema(batches: Iterator[pa.RecordBatch], columns: list[Column]) -> Iterator[pa.RecordBatch]:
    """At least one batch."""
    schema, is_empty = _schema(columns), True
    for batch in batches:
        if batch.num_rows:
            is_empty = False
            yield pa.record_batch(list(map(_converted, batch.columns, columns)), schema=schema)
    if is_empty:
        yield pa.RecordBatch.from_pylist([], schema)


def upload(jobs: Jobs, rows: pa.RecordBatchReader) -> TableName:
    columns = scratch_columns(rows.schema)
    for column in columns:
        require_column_name(column.name)
    fields = [bigquery.SchemaField(column.name, unsized_name(column.type)) for column in columns]
    config = bigquery.LoadJobConfig(
        source_format="PARQUET",
        schema=fields,
        create_disposition="CREATE_NEVER",
        write_disposition="WRITE_APPEND",
        decimal_target_types=["NUMERIC", "BIGNUMERIC"],
        **jobs.options(),
    )
    with tempfile.TemporaryFile() as file:
        with pq.ParquetWriter(file, _schema(columns)) as writer:
            for batch in in_one_schema(iter(rows), columns):
                writer.write_batch(batch)
        name = empty_scratch(jobs, fields)
        table = reference_to(jobs, name)
        load = partial(jobs.client.load_table_from_file, file, table, rewind=True, job_config=config)
        jobs.run(load, writes=False)  # Another try takes another table.
    return name


def _schema(columns: list[Column]) -> pa.Schema:
    return pa.schema([(column.name, arrow_type_of(column.type)) for column in columns])


def _converted(values: pa.Array, column: Column) -> pa.Array:
    if pa.types.is_nested(values.type) or pa.types.is_interval(values.type):  # Arrow has no text for these.
        spell = to_json if pa.types.is_nested(values.type) else text_of
        return pa.array([None if value is None else spell(value) for value in python_values(values)], pa.string())
    try:
        return values.cast(arrow_type_of(column.type))
    except pa.ArrowInvalid as error:
        raise MilkrunError(
            f'a value of "{column.name}" does not fit {arrow_type_of(column.type)}, and milkrun does not round it; '
            "say in the query how many places it has, as in ROUND(x, 4), or cast it to STRING"
        ) from error
